// SPDX-License-Identifier: GPL-2.0
/*
 * A shape's length, the shape, a period and a signature. Only a genuine one may
 * verify, and a shape's text must lead back to the shape.
 */
#include "proto/fss.h"
#include "target.h"

static const char *const schemes[][2] = {
	{ "product(iterated-sum(2),iterated-sum(1))", "ed25519" },
	{ "sum(bellare-miner(1),mmm(3))", "ed25519" },
	{ "mmm(2)", "ecdsa-p256" },
	{ "base", "rsa-2048" },
};

static struct genuine {
	u8 key[FLOWSIG_FSS_PUBLIC_LEN];
	u8 bytes[1024];
	size_t len;
} genuine[ARRAY_SIZE(schemes)];

static const u8 digest[FLOWSIG_HASH_LEN] = { 1 };

static void check_text(const struct flowsig_fss *fss)
{
	struct flowsig_fss again;
	struct flowsig_error error;

	if (flowsig_fss_choose(&again, flowsig_fss_text(fss).s, flowsig_fss_base_name(fss),
			       fss->periods, &error))
		require(strstr(error.text, "minutes"));
	else
		require(again.shape_len == fss->shape_len &&
			!memcmp(again.shape, fss->shape, fss->shape_len));
}

void target_run(const u8 *input, size_t len)
{
	static u8 padded[FLOWSIG_FSS_MAX_SIGNATURE];
	const struct genuine *own = genuine;
	struct flowsig_fss fss;
	size_t at;
	u32 period;

	if (!len || len < 1U + input[0] + 4 || !flowsig_fss_import(&fss, input + 1, input[0]))
		return;
	require(fss.periods && fss.periods <= FLOWSIG_FSS_MAX_PERIODS);
	require(fss.signature_len <= FLOWSIG_FSS_MAX_SIGNATURE);
	check_text(&fss);

	at = 1 + input[0] + 4;
	period = get_unaligned_be32(input + at - 4);
	for (size_t i = 0; i < ARRAY_SIZE(genuine); i++)
		if (!memcmp(genuine[i].bytes, input, 1 + input[0]))
			own = &genuine[i];
	require(flowsig_fss_verify(&fss, own->key, period, digest, input + at, len - at) ==
		(len == own->len && !memcmp(input, own->bytes, len)));

	/* A new shape seldom comes with a signature of its length. */
	memset(padded, 0, fss.signature_len);
	memcpy(padded, input + at, min_t(size_t, len - at, fss.signature_len));
	require(!flowsig_fss_verify(&fss, digest, period % fss.periods, digest, padded,
				    fss.signature_len));
}

void target_init(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(schemes); i++) {
		u8 secret[1024], seed[FLOWSIG_FSS_SEED_LEN] = { i }, *to = genuine[i].bytes;
		struct flowsig_error error;
		struct flowsig_fss fss;
		u32 period;
		int len;

		require(!flowsig_fss_choose(&fss, schemes[i][0], schemes[i][1], 1, &error));
		period = fss.periods / 2;
		require(!flowsig_fss_keygen(&fss, secret, genuine[i].key, seed));
		require(!flowsig_fss_update(&fss, secret, 0, period));
		*to++ = fss.shape_len;
		to = mempcpy(to, fss.shape, fss.shape_len);
		put_unaligned_be32(period, to);
		len = flowsig_fss_sign(&fss, secret, period, digest, to + 4);
		require(len > 0);
		genuine[i].len = to + 4 + len - genuine[i].bytes;
	}
	for (size_t i = 0; i < ARRAY_SIZE(genuine); i++)
		target_seed(genuine[i].bytes, genuine[i].len);
}
