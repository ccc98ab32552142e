// SPDX-License-Identifier: GPL-2.0
/*
 * TV-HORS: a public key, a signature, a beacon, a checkpoint or a digest list, by the first byte.
 * Only what the signer released may verify, and nothing else may stop it verifying.
 */
#include "core/scheme/digests.h"
#include "target.h"
#include "unit/rig.h"

#define timed flowsig_hors.timed

enum { KEY, SIGNATURE, BEACON, CHECKPOINT, LIST, KINDS, LANES = 3, NOW = 12 };

static struct rig rig;
/* One for each epoch that is open at NOW. */
static struct signed_digest genuine[LANES];
/* Signed in the epoch after those. */
static struct flowsig_digests list;
static size_t list_len;

static void try_key(const u8 *bytes, size_t len)
{
	struct flowsig_key_source source = { .public_key = bytes, .public_len = len };
	u8 again[FLOWSIG_HORS_PUBLIC_LEN];
	struct flowsig_hors_params params;
	const char *error = NULL;
	struct flowsig_key *key;

	if (flowsig_hors.import(&key, &source, &error)) {
		require(error);
		return;
	}
	require(key->size <= 1 << 20);
	require(flowsig_hors_params_read(&params, bytes, len));
	require(flowsig_hors_layout(&params).slots <= U16_MAX + 1);
	require(flowsig_pieces_code(flowsig_hors_checkpoint_len(&params)).total <=
		FLOWSIG_MAX_SHARES);
	flowsig_hors_params_write(again, &params);
	require(!memcmp(again, bytes, len));
	flowsig_hors.free(key);
}

static void try_signature(const u8 *bytes, u64 now)
{
	bool is_genuine = false;

	for (size_t i = 0; i < LANES; i++)
		is_genuine |= !memcmp(bytes, &genuine[i], sizeof(*genuine));
	require((rig_verify(&rig, (const void *)bytes, now) == FLOWSIG_VERIFIED) == is_genuine);
}

static void try_beacon(const u8 *bytes, size_t len, u64 now)
{
	u8 head[FLOWSIG_HORS_HEAD_LEN];
	bool is_genuine = false;

	memcpy(head, genuine[LANES - 1].signature, sizeof(head));
	for (u32 epoch = NOW; epoch >= LANES - 1; epoch--) {
		put_unaligned_be32(epoch, head);
		is_genuine |= len == sizeof(head) && !memcmp(bytes, head, len);
		flowsig_hors_step_salt(head + 4, &rig.params, epoch);
	}
	require(timed->take_beacon(rig.verifier, bytes, len, false, now, &rig_scratch) ==
		is_genuine);
}

/* The host vouches for a checkpoint, so a false one may stop packets, but must do no worse. */
static void try_checkpoint(const u8 *bytes, size_t len, u64 now)
{
	if (!timed->checkpoint(rig.verifier, bytes, len))
		require(len == flowsig_hors_checkpoint_len(&rig.params));
	else
		require(rig_verify(&rig, genuine, now) == FLOWSIG_VERIFIED);
	for (size_t i = 0; i < LANES; i++) {
		struct signed_digest altered = genuine[i];

		altered.digest[0] ^= 1;
		require(rig_verify(&rig, &altered, now) != FLOWSIG_VERIFIED);
	}
}

static void try_list(const u8 *bytes, size_t len)
{
	static struct flowsig_expected expected;
	const struct flowsig_session session = { .key = rig.verifier };
	bool is_genuine = len == list_len && !memcmp(bytes + FLOWSIG_BODY_AT,
						     list.message + FLOWSIG_BODY_AT,
						     len - FLOWSIG_BODY_AT);
	u32 newest = 0;

	require((flowsig_digests_verify(bytes, len, &session, &newest, rig_time(&rig, NOW + 1),
					&rig_scratch) == FLOWSIG_VERIFIED) == is_genuine);
	require(newest == (is_genuine ? NOW + 1 : 0));
	if (is_genuine)
		flowsig_expected_add(&expected, bytes, len);
}

void target_run(const u8 *input, size_t len)
{
	u64 now = rig_time(&rig, NOW);

	if (!len--)
		return;
	if (input[0] % KINDS == KEY) {
		try_key(input + 1, len);
		return;
	}
	rig_forget(&rig);
	rig_checkpoint(&rig, 0);
	if (input[0] % KINDS == CHECKPOINT) {
		try_checkpoint(input + 1, len, now);
		return;
	}
	if (input[0] % KINDS == LIST) {
		try_list(input + 1, len);
		return;
	}
	if (input[0] % KINDS == BEACON)
		try_beacon(input + 1, len, now);
	else
		for (size_t at = 0; at + sizeof(*genuine) <= len; at += sizeof(*genuine))
			try_signature(input + 1 + at, now);
	for (size_t i = 0; i < LANES; i++)
		require(rig_verify(&rig, &genuine[i], now) == FLOWSIG_VERIFIED);
}

static void seed(u8 kind, const void *bytes, size_t len)
{
	static u8 input[1 + LANES * sizeof(struct flowsig_hors_row)];

	input[0] = kind;
	memcpy(input + 1, bytes, len);
	target_seed(input, 1 + len);
}

void target_init(void)
{
	const struct flowsig_hors_params params = {
		.epoch_ns = NSEC_PER_SEC, .epochs = 20, .lanes = LANES,
	};
	u8 public[FLOWSIG_HORS_PUBLIC_LEN];

	rig_init(&rig, params, RIG_ORIGIN);
	for (size_t i = 0; i < LANES; i++)
		genuine[i] = rig_sign(&rig, NOW + 1 - LANES + i);
	flowsig_digests_add(&list, 1);
	rig_prepare(&rig, rig_time(&rig, NOW + 1));
	list_len = flowsig_digests_sign(&list, &(struct flowsig_session){ .key = rig.signer },
					rig_time(&rig, NOW + 1), &rig_scratch);
	require(list_len <= sizeof(list.message));
	seed(LIST, list.message, list_len);
	flowsig_hors_params_write(public, &rig.params);
	seed(KEY, public, sizeof(public));
	seed(SIGNATURE, genuine, sizeof(*genuine));
	seed(SIGNATURE, genuine, sizeof(genuine));
	seed(BEACON, genuine->signature, FLOWSIG_HORS_HEAD_LEN);
	for (u32 i = 0; i < 2; i++)
		seed(CHECKPOINT, flowsig_chains_checkpoint(&rig.chains, i),
		     flowsig_hors_checkpoint_len(&rig.params));
}
