// SPDX-License-Identifier: GPL-2.0
/* What people use instead: a group key, or Ed25519 on every packet. Each key is set up once. */
#define OPENSSL_API_COMPAT 10101

#include <openssl/core_names.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <sodium.h>

#include "contenders.h"

#define KEY_LEN		32
#define GCM_IV_LEN	12
#define GCM_TAG_LEN	16
#define ED25519_CALLS	16

struct rival {
	struct contender contender;
	size_t len;
	u8 key[KEY_LEN];
	void (*mac)(struct rival *rival, const u8 *payload, u8 *tag);

	struct hmac_ctx_st *hmac;
	struct evp_mac_ctx_st *evp;
	SHA256_CTX inner, outer;
	struct evp_cipher_ctx_st *gcm[SIDES];
	u8 public[crypto_sign_PUBLICKEYBYTES], secret[crypto_sign_SECRETKEYBYTES];
};

#define for_each_packet(packet, contender) \
	for (struct packet *packet = packets; packet < packets + (contender)->count; packet++)

static struct rival *rival_of(struct contender *contender)
{
	return container_of(contender, struct rival, contender);
}

static void rival_prepare(struct contender *contender)
{
	packets_fill(contender->count, rival_of(contender)->len);
}

static void rival_uninit(struct contender *contender)
{
	struct rival *rival = rival_of(contender);

	HMAC_CTX_free(rival->hmac);
	EVP_MAC_CTX_free(rival->evp);
	EVP_CIPHER_CTX_free(rival->gcm[SIGN]);
	EVP_CIPHER_CTX_free(rival->gcm[VERIFY]);
}

static struct rival *rival_new(size_t len, size_t tag_len, void (*sign)(struct contender *),
			       void (*verify)(struct contender *))
{
	struct rival *rival = contender_new(sizeof(*rival), &(struct contender){
		.prepare = rival_prepare,
		.run = { sign, verify },
		.uninit = rival_uninit,
		.count = PACKETS,
		.added_bytes = tag_len,
	});

	rival->len = len;
	flowsig_random(rival->key, KEY_LEN);
	return rival;
}

static void mac_sign(struct contender *contender)
{
	struct rival *rival = rival_of(contender);

	for_each_packet(packet, contender)
		rival->mac(rival, packet->bytes, packet->bytes + rival->len);
}

static void mac_verify(struct contender *contender)
{
	struct rival *rival = rival_of(contender);
	u8 tag[SHA256_DIGEST_LENGTH];

	for_each_packet(packet, contender) {
		rival->mac(rival, packet->bytes, tag);
		need(!crypto_verify_32(tag, packet->bytes + rival->len));
	}
}

/* Also checks it against OpenSSL's one-shot function, twice since it reuses its state. */
static struct contender *mac_finish(struct rival *rival,
				    void (*mac)(struct rival *rival, const u8 *payload, u8 *tag))
{
	u8 tag[SHA256_DIGEST_LENGTH], expected[SHA256_DIGEST_LENGTH];

	need(HMAC(EVP_sha256(), rival->key, KEY_LEN, packets->bytes, rival->len, expected, NULL));
	for (int i = 0; i < 2; i++) {
		mac(rival, packets->bytes, tag);
		need(!memcmp(tag, expected, sizeof(tag)));
	}
	rival->mac = mac;
	return &rival->contender;
}

static void hmac_ctx(struct rival *rival, const u8 *payload, u8 *tag)
{
	need(HMAC_Init_ex(rival->hmac, NULL, 0, NULL, NULL) &&
	     HMAC_Update(rival->hmac, payload, rival->len) && HMAC_Final(rival->hmac, tag, NULL));
}

struct contender *hmac_ctx_new(size_t len)
{
	struct rival *rival = rival_new(len, SHA256_DIGEST_LENGTH, mac_sign, mac_verify);

	rival->hmac = HMAC_CTX_new();
	need(rival->hmac && HMAC_Init_ex(rival->hmac, rival->key, KEY_LEN, EVP_sha256(), NULL));
	return mac_finish(rival, hmac_ctx);
}

static void hmac_evp(struct rival *rival, const u8 *payload, u8 *tag)
{
	size_t len;

	need(EVP_MAC_init(rival->evp, NULL, 0, NULL) &&
	     EVP_MAC_update(rival->evp, payload, rival->len) &&
	     EVP_MAC_final(rival->evp, tag, &len, SHA256_DIGEST_LENGTH));
}

struct contender *hmac_evp_new(size_t len)
{
	struct rival *rival = rival_new(len, SHA256_DIGEST_LENGTH, mac_sign, mac_verify);
	OSSL_PARAM params[] = {
		OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, "SHA256", 0),
		OSSL_PARAM_END,
	};
	EVP_MAC *mac = EVP_MAC_fetch(NULL, "HMAC", NULL);

	need(mac);
	rival->evp = EVP_MAC_CTX_new(mac);
	need(rival->evp && EVP_MAC_init(rival->evp, rival->key, KEY_LEN, params));
	EVP_MAC_free(mac);
	return mac_finish(rival, hmac_evp);
}

static void hmac_bare(struct rival *rival, const u8 *payload, u8 *tag)
{
	SHA256_CTX ctx = rival->inner;

	SHA256_Update(&ctx, payload, rival->len);
	SHA256_Final(tag, &ctx);
	ctx = rival->outer;
	SHA256_Update(&ctx, tag, SHA256_DIGEST_LENGTH);
	SHA256_Final(tag, &ctx);
}

static void absorb_key(SHA256_CTX *ctx, const u8 *key, u8 pad)
{
	u8 block[SHA256_CBLOCK];

	for (size_t i = 0; i < sizeof(block); i++)
		block[i] = (i < KEY_LEN ? key[i] : 0) ^ pad;
	SHA256_Init(ctx);
	SHA256_Update(ctx, block, sizeof(block));
}

struct contender *hmac_bare_new(size_t len)
{
	struct rival *rival = rival_new(len, SHA256_DIGEST_LENGTH, mac_sign, mac_verify);

	absorb_key(&rival->inner, rival->key, 0x36);
	absorb_key(&rival->outer, rival->key, 0x5c);
	return mac_finish(rival, hmac_bare);
}

/* In place. After the payload come the IV, which is the packet's serial number, and the tag. */
static void gcm_run(struct rival *rival, enum side side)
{
	EVP_CIPHER_CTX *ctx = rival->gcm[side];
	int len;

	for_each_packet(packet, &rival->contender) {
		u8 *iv = packet->bytes + rival->len, *tag = iv + GCM_IV_LEN;

		if (side == SIGN)
			memcpy(iv, packet->bytes, GCM_IV_LEN);
		need(EVP_CipherInit_ex(ctx, NULL, NULL, NULL, iv, -1) &&
		     EVP_CipherUpdate(ctx, packet->bytes, &len, packet->bytes, rival->len));
		if (side == VERIFY)
			need(EVP_CIPHER_CTX_ctrl(ctx, EVP_CTRL_AEAD_SET_TAG, GCM_TAG_LEN, tag));
		need(EVP_CipherFinal_ex(ctx, tag, &len));
		if (side == SIGN)
			need(EVP_CIPHER_CTX_ctrl(ctx, EVP_CTRL_AEAD_GET_TAG, GCM_TAG_LEN, tag));
	}
}

static void gcm_seal(struct contender *contender)
{
	gcm_run(rival_of(contender), SIGN);
}

static void gcm_open(struct contender *contender)
{
	gcm_run(rival_of(contender), VERIFY);
}

struct contender *gcm_new(size_t len)
{
	struct rival *rival = rival_new(len, GCM_IV_LEN + GCM_TAG_LEN, gcm_seal, gcm_open);

	for (int side = 0; side < SIDES; side++) {
		rival->gcm[side] = EVP_CIPHER_CTX_new();
		need(rival->gcm[side] && EVP_CipherInit_ex(rival->gcm[side], EVP_aes_128_gcm(),
							   NULL, rival->key, NULL, side == SIGN));
	}
	return &rival->contender;
}

static void ed25519_sign(struct contender *contender)
{
	const struct rival *rival = rival_of(contender);

	for_each_packet(packet, contender)
		crypto_sign_detached(packet->bytes + rival->len, NULL, packet->bytes, rival->len,
				     rival->secret);
}

static void ed25519_verify(struct contender *contender)
{
	const struct rival *rival = rival_of(contender);

	for_each_packet(packet, contender)
		need(!crypto_sign_verify_detached(packet->bytes + rival->len, packet->bytes,
						  rival->len, rival->public));
}

struct contender *ed25519_new(size_t len)
{
	struct rival *rival = rival_new(len, crypto_sign_BYTES, ed25519_sign, ed25519_verify);

	rival->contender.count = ED25519_CALLS;
	crypto_sign_keypair(rival->public, rival->secret);
	return &rival->contender;
}
