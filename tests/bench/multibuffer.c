// SPDX-License-Identifier: GPL-2.0
/* The fastest rivals, which also take many packets at once, and the payload hash by itself. */
#include <openssl/hmac.h>
#include <sodium.h>

#include "contenders.h"

#define KEY_LEN		32
#define GCM_IV_LEN	12
#define GCM_TAG_LEN	16

#ifdef __x86_64__
#include <intel-ipsec-mb.h>

struct multibuffer {
	struct contender contender;
	size_t len;
	IMB_MGR *manager;
	u8 pads[2][FLOWSIG_HASH_LEN];
	u8 tags[PACKETS][FLOWSIG_HASH_LEN];
	struct gcm_key_data *gcm;
};

static struct multibuffer *multibuffer_of(struct contender *contender)
{
	return container_of(contender, struct multibuffer, contender);
}

static void multibuffer_prepare(struct contender *contender)
{
	packets_fill(contender->count, multibuffer_of(contender)->len);
}

static void multibuffer_uninit(struct contender *contender)
{
	free_mb_mgr(multibuffer_of(contender)->manager);
	free(multibuffer_of(contender)->gcm);
}

static struct multibuffer *multibuffer_new(size_t len, size_t tag_len,
					   void (*sign)(struct contender *),
					   void (*verify)(struct contender *))
{
	struct multibuffer *rival = contender_new(sizeof(*rival), &(struct contender){
		.prepare = multibuffer_prepare,
		.run = { sign, verify },
		.uninit = multibuffer_uninit,
		.count = PACKETS,
		.added_bytes = tag_len,
	});

	rival->len = len;
	rival->manager = alloc_mb_mgr(flowsig_tuned_is_on(FLOWSIG_SHA_NI) ? 0 : IMB_FLAG_SHANI_OFF);
	need(rival->manager);
	if (flowsig_tuned_is_on(FLOWSIG_SHA_AVX512))
		init_mb_mgr_avx512(rival->manager);
	else if (flowsig_tuned_is_on(FLOWSIG_SHA_AVX2))
		init_mb_mgr_avx2(rival->manager);
	else
		init_mb_mgr_sse(rival->manager);
	return rival;
}

/* A tag follows its payload. To verify, it is made again elsewhere. */
static void hmac_run(struct multibuffer *rival, enum side side)
{
	unsigned int done = 0;
	IMB_JOB *job;

	for (unsigned int i = 0; i < rival->contender.count; i++) {
		job = IMB_GET_NEXT_JOB(rival->manager);
		job->cipher_mode = IMB_CIPHER_NULL;
		job->cipher_direction = IMB_DIR_ENCRYPT;
		job->chain_order = IMB_ORDER_HASH_CIPHER;
		job->hash_alg = IMB_AUTH_HMAC_SHA_256;
		job->src = packets[i].bytes;
		job->hash_start_src_offset_in_bytes = 0;
		job->msg_len_to_hash_in_bytes = rival->len;
		job->auth_tag_output = side == SIGN ? packets[i].bytes + rival->len :
						      rival->tags[i];
		job->auth_tag_output_len_in_bytes = FLOWSIG_HASH_LEN;
		job->u.HMAC._hashed_auth_key_xor_ipad = rival->pads[0];
		job->u.HMAC._hashed_auth_key_xor_opad = rival->pads[1];
		for (job = IMB_SUBMIT_JOB_NOCHECK(rival->manager); job;
		     job = IMB_GET_COMPLETED_JOB(rival->manager))
			done += job->status == IMB_STATUS_COMPLETED;
	}
	while ((job = IMB_FLUSH_JOB(rival->manager)))
		done += job->status == IMB_STATUS_COMPLETED;
	need(done == rival->contender.count);
}

static void hmac_sign(struct contender *contender)
{
	hmac_run(multibuffer_of(contender), SIGN);
}

static void hmac_verify(struct contender *contender)
{
	struct multibuffer *rival = multibuffer_of(contender);

	hmac_run(rival, VERIFY);
	for (unsigned int i = 0; i < contender->count; i++)
		need(!crypto_verify_32(rival->tags[i], packets[i].bytes + rival->len));
}

static struct contender *hmac_new(size_t len, bool sse)
{
	struct multibuffer *rival = multibuffer_new(len, FLOWSIG_HASH_LEN, hmac_sign, hmac_verify);
	u8 key[KEY_LEN], block[FLOWSIG_HASH_BLOCK], expected[FLOWSIG_HASH_LEN];

	if (sse)
		init_mb_mgr_sse(rival->manager);
	flowsig_random(key, sizeof(key));
	for (int pad = 0; pad < 2; pad++) {
		for (size_t i = 0; i < sizeof(block); i++)
			block[i] = (i < KEY_LEN ? key[i] : 0) ^ (pad ? 0x5c : 0x36);
		IMB_SHA256_ONE_BLOCK(rival->manager, block, rival->pads[pad]);
	}
	hmac_run(rival, VERIFY);
	need(HMAC(EVP_sha256(), key, KEY_LEN, packets->bytes, len, expected, NULL) &&
	     !memcmp(expected, rival->tags[0], sizeof(expected)));
	return &rival->contender;
}

/* Version 1.3 has the SHA extensions only among its SSE routines, which can then be the fastest. */
struct contender *mb_hmac_new(size_t len)
{
	struct contender *both[] = { hmac_new(len, false), hmac_new(len, true) }, *faster;

	contest_run(both, ARRAY_SIZE(both), 21);
	faster = hmac_new(len, contender_faster(both[0], both[1]) == both[1]);
	contest_free(both, ARRAY_SIZE(both));
	return faster;
}

/* In place. After the payload come the IV, which is the packet's serial number, and the tag. */
static void gcm_seal(struct contender *contender)
{
	struct multibuffer *rival = multibuffer_of(contender);
	struct gcm_context_data context;

	for (struct packet *packet = packets; packet < packets + contender->count; packet++) {
		u8 *iv = memcpy(packet->bytes + rival->len, packet->bytes, GCM_IV_LEN);

		IMB_AES128_GCM_ENC(rival->manager, rival->gcm, &context, packet->bytes,
				   packet->bytes, rival->len, iv, NULL, 0, iv + GCM_IV_LEN,
				   GCM_TAG_LEN);
	}
}

static void gcm_open(struct contender *contender)
{
	struct multibuffer *rival = multibuffer_of(contender);
	struct gcm_context_data context;
	u8 tag[GCM_TAG_LEN];

	for (struct packet *packet = packets; packet < packets + contender->count; packet++) {
		const u8 *iv = packet->bytes + rival->len;

		IMB_AES128_GCM_DEC(rival->manager, rival->gcm, &context, packet->bytes,
				   packet->bytes, rival->len, iv, NULL, 0, tag, GCM_TAG_LEN);
		need(!crypto_verify_16(tag, iv + GCM_IV_LEN));
	}
}

struct contender *mb_gcm_new(size_t len)
{
	struct multibuffer *rival =
		multibuffer_new(len, GCM_IV_LEN + GCM_TAG_LEN, gcm_seal, gcm_open);
	u8 key[KEY_LEN];

	need(!posix_memalign((void **)&rival->gcm, 64, sizeof(*rival->gcm)));
	flowsig_random(key, sizeof(key));
	IMB_AES128_GCM_PRE(rival->manager, key, rival->gcm);
	return &rival->contender;
}
#else
struct contender *mb_hmac_new(size_t len)
{
	errx(2, "intel-ipsec-mb runs only on x86-64");
}

struct contender *mb_gcm_new(size_t len)
{
	return mb_hmac_new(len);
}
#endif

struct payload_hash {
	struct contender contender;
	size_t len;
	bool blake3;
};

static void payload_hash_prepare(struct contender *contender)
{
	packets_fill(contender->count,
		     container_of(contender, struct payload_hash, contender)->len);
}

static void payload_hash_run(struct contender *contender)
{
	const struct payload_hash *hash = container_of(contender, struct payload_hash, contender);

	flowsig_blake3_start(&scratch.payload_hashes, flowsig_payload_key);
	flowsig_sha_start(&scratch.hashes, NULL, FLOWSIG_HASH_LEN);
	for (unsigned int i = 0; i < contender->count; i++) {
		if (hash->blake3)
			flowsig_blake3_add(&scratch.payload_hashes, scratch.payloads[i],
					   packets[i].bytes, hash->len);
		else
			flowsig_sha_add(&scratch.hashes, scratch.payloads[i], 0, packets[i].bytes,
					hash->len);
	}
	flowsig_blake3_flush(&scratch.payload_hashes);
	flowsig_sha_flush(&scratch.hashes);
}

struct contender *payload_hash_new(size_t len, bool blake3)
{
	struct payload_hash *hash = contender_new(sizeof(*hash), &(struct contender){
		.prepare = payload_hash_prepare,
		.run = { payload_hash_run, payload_hash_run },
		.count = PACKETS,
	});

	hash->len = len;
	hash->blake3 = blake3;
	return &hash->contender;
}
