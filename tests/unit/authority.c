// SPDX-License-Identifier: GPL-2.0
#include "authority.h"
#include "proto/control/cursor.h"
#include "stage.h"

static void put_string(u8 *to, struct cursor *c, const void *bytes, size_t len)
{
	put_number(to, c, len, 4);
	put_bytes(to, c, bytes, len);
}

static void put_text(u8 *to, struct cursor *c, const char *text)
{
	put_string(to, c, text, strlen(text));
}

struct authority authority_new(u8 seed)
{
	struct authority authority = { .line = "ssh-ed25519 " };
	struct cursor c = { .len = sizeof(authority.blob) };
	u8 key[crypto_sign_PUBLICKEYBYTES];
	size_t at = strlen(authority.line);

	crypto_sign_seed_keypair(key, authority.secret, (u8[crypto_sign_SEEDBYTES]) { seed });
	put_text(authority.blob, &c, "ssh-ed25519");
	put_string(authority.blob, &c, key, sizeof(key));
	sodium_bin2base64(authority.line + at, sizeof(authority.line) - at, authority.blob, c.at,
			  sodium_base64_VARIANT_ORIGINAL);
	crypto_hash_sha256(authority.id.fingerprint, authority.blob, c.at);
	return authority;
}

static void put_terms(u8 *to, struct cursor *c, const char *namespace)
{
	put_text(to, c, namespace);
	put_text(to, c, "");
	put_text(to, c, "sha256");
}

/* Returns the new length. */
static size_t sign(const struct authority *authority, const char *namespace, u8 *message,
		   size_t len)
{
	struct cursor c = { .at = len, .len = FLOWSIG_MAX_PIECE }, d = { .at = 6, .len = 128 };
	u8 data[128] = "SSHSIG", digest[FLOWSIG_HASH_LEN], signature[crypto_sign_BYTES];

	crypto_hash_sha256(digest, message, len);
	put_terms(data, &d, namespace);
	put_string(data, &d, digest, sizeof(digest));
	crypto_sign_detached(signature, NULL, data, d.at, authority->secret);

	put_bytes(message, &c, "SSHSIG\0\0\0\1", 10);
	put_string(message, &c, authority->blob, sizeof(authority->blob));
	put_terms(message, &c, namespace);
	put_number(message, &c, 4 + strlen("ssh-ed25519") + 4 + sizeof(signature), 4);
	put_text(message, &c, "ssh-ed25519");
	put_string(message, &c, signature, sizeof(signature));
	return c.at;
}

size_t authority_certify(const struct authority *authority, u8 *to, const u8 *identity,
			 const struct flowsig_grant *grant)
{
	u8 *message = to + FLOWSIG_LENGTH_LEN;
	size_t len = sign(authority, FLOWSIG_CERTIFICATE_NAMESPACE, message,
			  flowsig_certificate_write(message, identity, grant));

	put_unaligned_be16(len, to);
	return FLOWSIG_LENGTH_LEN + len;
}

size_t authority_revoke(const struct authority *authority, u8 *to, u64 serial, const u8 *identity,
			size_t others)
{
	struct flowsig_list *list = calloc(1, sizeof(*list) + (others + 1) * sizeof(*list->keys));
	size_t len;

	list->terms = (struct flowsig_list_terms){
		.serial = serial, .issued = STAGE_WALL, .next_update = STAGE_WALL + SECONDS(9000),
		.count = others + !!identity,
	};
	for (size_t i = 0; i < others; i++)
		flowsig_random(list->keys[i].identity, FLOWSIG_HASH_LEN);
	if (identity)
		memcpy(list->keys[others].identity, identity, FLOWSIG_HASH_LEN);
	flowsig_list_draft(list);
	list->head_len = sign(authority, FLOWSIG_LIST_NAMESPACE, list->head, list->head_len);
	len = flowsig_list_write(to, list);
	free(list);
	return len;
}
