// SPDX-License-Identifier: GPL-2.0 OR MIT
#include <assert.h>
#include <sodium.h>

#include "core/base/wire.h"
#include "proto/identity/pubkey.h"

#define PLAIN_AT	2
#define PLAIN_LEN	(PLAIN_AT + crypto_sign_PUBLICKEYBYTES)

#define START_AT	2
#define PERIOD_AT	6
#define ROOT_AT		10
#define SHAPE_AT	(ROOT_AT + FLOWSIG_FSS_PUBLIC_LEN)

/* In 2262. No start and length of 32 bits put the end of a first period past it. */
#define LAST_SECOND	(INT64_MAX / NSEC_PER_SEC)

#define TEXT_PREFIX	"fsig1"
#define TEXT_CHECK	3
#define TEXT_BASE64	sodium_base64_VARIANT_URLSAFE_NO_PADDING

static_assert(SHAPE_AT + FLOWSIG_FSS_MAX_SHAPE <= FLOWSIG_MAX_PUBLIC_IDENTITY, "key length");

static bool scheme_import(struct flowsig_fss *fss, const u8 *bytes, size_t len)
{
	return len > SHAPE_AT && bytes[1] == FLOWSIG_PUBKEY_EVOLVING &&
	       flowsig_fss_import(fss, bytes + SHAPE_AT, len - SHAPE_AT);
}

bool flowsig_pubkey_import(struct flowsig_pubkey *key, const u8 *bytes, size_t len)
{
	const u8 domain = FLOWSIG_DOMAIN_IDENTITY;
	struct flowsig_fss fss;

	if (len < PLAIN_LEN || len > sizeof(key->bytes) || bytes[0] != FLOWSIG_PUBKEY_VERSION)
		return false;
	*key = (struct flowsig_pubkey){ .len = len, .periods = 1 };
	if (scheme_import(&fss, bytes, len)) {
		key->start_s = get_unaligned_be32(bytes + START_AT);
		key->period_s = get_unaligned_be32(bytes + PERIOD_AT);
		if (!key->period_s)
			return false;
		key->periods = min_t(u64, fss.periods,
				     (LAST_SECOND - key->start_s) / key->period_s);
	} else if (len != PLAIN_LEN || bytes[1] != FLOWSIG_PUBKEY_PLAIN) {
		return false;
	}
	memcpy(key->bytes, bytes, len);
	flowsig_hash(key->fingerprint, NULL, &domain, 1, bytes, len);
	return true;
}

void flowsig_pubkey_make_plain(struct flowsig_pubkey *key, const u8 ed25519[32])
{
	u8 bytes[PLAIN_LEN] = { FLOWSIG_PUBKEY_VERSION, FLOWSIG_PUBKEY_PLAIN };

	memcpy(bytes + PLAIN_AT, ed25519, crypto_sign_PUBLICKEYBYTES);
	flowsig_pubkey_import(key, bytes, sizeof(bytes));
}

void flowsig_pubkey_make(struct flowsig_pubkey *key, const struct flowsig_fss *fss, u32 start_s,
			 u32 period_s, const u8 root[FLOWSIG_FSS_PUBLIC_LEN])
{
	u8 bytes[FLOWSIG_MAX_PUBLIC_IDENTITY] = { FLOWSIG_PUBKEY_VERSION, FLOWSIG_PUBKEY_EVOLVING };

	put_unaligned_be32(start_s, bytes + START_AT);
	put_unaligned_be32(period_s, bytes + PERIOD_AT);
	memcpy(bytes + ROOT_AT, root, FLOWSIG_FSS_PUBLIC_LEN);
	memcpy(bytes + SHAPE_AT, fss->shape, fss->shape_len);
	flowsig_pubkey_import(key, bytes, SHAPE_AT + fss->shape_len);
}

int flowsig_pubkey_parse(struct flowsig_pubkey *key, const char *text, struct flowsig_error *error)
{
	u8 bytes[FLOWSIG_MAX_PUBLIC_IDENTITY + TEXT_CHECK] = { FLOWSIG_PUBKEY_VERSION };
	const size_t skip = strlen(TEXT_PREFIX);
	size_t len;

	if (strncmp(text, TEXT_PREFIX, skip))
		return flowsig_error_set(error, -EINVAL,
					 "'%s' is not a public key; 'flowsig pubkey FILE' prints one",
					 text);
	if (sodium_base642bin(bytes + 1, sizeof(bytes) - 1, text + skip, strlen(text + skip), NULL,
			      &len, NULL, TEXT_BASE64) ||
	    len <= TEXT_CHECK || !flowsig_pubkey_import(key, bytes, 1 + len - TEXT_CHECK) ||
	    memcmp(key->fingerprint, bytes + key->len, TEXT_CHECK))
		return flowsig_error_set(error, -EINVAL,
					 "'%s' is mistyped, cut short or from a newer flowsig",
					 text);
	return 0;
}

struct flowsig_text flowsig_pubkey_text(const struct flowsig_pubkey *key)
{
	u8 bytes[FLOWSIG_MAX_PUBLIC_IDENTITY + TEXT_CHECK];
	struct flowsig_text text = { TEXT_PREFIX };
	const size_t skip = strlen(TEXT_PREFIX);

	memcpy(bytes, key->bytes, key->len);
	memcpy(bytes + key->len, key->fingerprint, TEXT_CHECK);
	sodium_bin2base64(text.s + skip, sizeof(text.s) - skip, bytes + 1,
			  key->len - 1 + TEXT_CHECK, TEXT_BASE64);
	return text;
}

bool flowsig_pubkey_scheme(const struct flowsig_pubkey *key, struct flowsig_fss *fss)
{
	return scheme_import(fss, key->bytes, key->len);
}

static u64 period_start(const struct flowsig_pubkey *key, u32 period)
{
	return (key->start_s + (u64)period * key->period_s) * NSEC_PER_SEC;
}

bool flowsig_pubkey_period(const struct flowsig_pubkey *key, u32 period, u64 *start, u64 *end)
{
	if (period >= key->periods)
		return false;
	*start = period_start(key, period);
	*end = key->period_s ? period_start(key, period + 1) : U64_MAX;
	return true;
}

u64 flowsig_pubkey_expiry(const struct flowsig_pubkey *key)
{
	return key->period_s ? period_start(key, key->periods) : U64_MAX;
}

u32 flowsig_pubkey_period_at(const struct flowsig_pubkey *key, u64 now)
{
	u64 seconds = now / NSEC_PER_SEC;

	if (!key->period_s || seconds < key->start_s)
		return 0;
	return min_t(u64, (seconds - key->start_s) / key->period_s, key->periods);
}

bool flowsig_pubkey_verify(const struct flowsig_pubkey *key, u32 period,
			   const u8 digest[FLOWSIG_HASH_LEN], const u8 *signature, size_t len)
{
	struct flowsig_fss fss;

	if (period >= key->periods)
		return false;
	if (key->period_s)
		return flowsig_pubkey_scheme(key, &fss) &&
		       flowsig_fss_verify(&fss, key->bytes + ROOT_AT, period, digest, signature,
					  len);
	return len == crypto_sign_BYTES &&
	       !crypto_sign_verify_detached(signature, digest, FLOWSIG_HASH_LEN,
					    key->bytes + PLAIN_AT);
}
