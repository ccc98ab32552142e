// SPDX-License-Identifier: GPL-2.0 OR MIT
#include <sodium.h>

#include "proto/authority/ssh.h"
#include "proto/control/cursor.h"

#define MAGIC		"SSHSIG"
#define VERSION		1
#define PLAIN		"ssh-ed25519"
#define TOKEN		"sk-ssh-ed25519@openssh.com"
#define TOKEN_STATE_LEN	5

struct string {
	const u8 *at;
	size_t len;
};

static struct string get_string(const u8 *bytes, struct cursor *c)
{
	size_t len = get_number(bytes, c, 4);
	const u8 *at = get_bytes(bytes, c, len);

	return (struct string){ at, at ? len : 0 };
}

static void put_string(u8 *to, struct cursor *c, const void *bytes, size_t len)
{
	put_number(to, c, len, 4);
	put_bytes(to, c, bytes, len);
}

static bool says(struct string string, const char *text)
{
	return string.at && string.len == strlen(text) && !memcmp(string.at, text, string.len);
}

static bool is_used_up(const struct cursor *c)
{
	return !c->failed && c->at == c->len;
}

static bool key_parse(struct flowsig_ssh_signature *out, struct string blob)
{
	struct cursor c = { .len = blob.len };
	struct string type = get_string(blob.at, &c), key = get_string(blob.at, &c);

	if (says(type, TOKEN)) {
		struct string application = get_string(blob.at, &c);

		out->application = application.at;
		out->application_len = application.len;
	} else if (!says(type, PLAIN)) {
		return false;
	}
	out->key = key.at;
	crypto_hash_sha256(out->authority.fingerprint, blob.at, blob.len);
	return is_used_up(&c) && key.len == crypto_sign_PUBLICKEYBYTES;
}

int flowsig_authority_parse(struct flowsig_authority *authority, const char *line,
			    struct flowsig_error *error)
{
	struct string type = { (const u8 *)line, strcspn(line, " \t") };
	const char *text = line + type.len + strspn(line + type.len, " \t");
	struct flowsig_ssh_signature key = {};
	u8 blob[FLOWSIG_MAX_SSH_SIGNATURE];
	size_t len;

	/* No message quotes the line, which may be a secret. */
	if (strstr(line, "PRIVATE KEY"))
		return flowsig_error_set(error, -EINVAL,
					 "this is a private key; receivers need only its .pub file");
	if (strstr(line, "SSH2 PUBLIC KEY"))
		return flowsig_error_set(error, -EINVAL,
					 "this is not OpenSSH's format; convert it with: ssh-keygen -i -f FILE");
	if (!says(type, PLAIN) && !says(type, TOKEN))
		return flowsig_error_set(error, -EINVAL,
					 "an authority is a line that starts with " PLAIN " or " TOKEN
					 "; make one with: ssh-keygen -t ed25519");
	if (sodium_base642bin(blob, sizeof(blob), text, strcspn(text, " \t"), NULL, &len, NULL,
			      sodium_base64_VARIANT_ORIGINAL) ||
	    !key_parse(&key, (struct string){ blob, len }))
		return flowsig_error_set(error, -EINVAL,
					 "the key is damaged, or broken across lines");
	*authority = key.authority;
	return 0;
}

struct flowsig_text flowsig_authority_text(const struct flowsig_authority *authority)
{
	struct flowsig_text text = { "SHA256:" };
	size_t at = strlen(text.s);

	sodium_bin2base64(text.s + at, sizeof(text.s) - at, authority->fingerprint,
			  sizeof(authority->fingerprint),
			  sodium_base64_VARIANT_ORIGINAL_NO_PADDING);
	return text;
}

static bool signature_parse(struct flowsig_ssh_signature *out, struct string blob)
{
	struct cursor c = { .len = blob.len };
	struct string type = get_string(blob.at, &c), signature = get_string(blob.at, &c);

	out->signature = signature.at;
	if (out->application)
		out->token_state = get_bytes(blob.at, &c, TOKEN_STATE_LEN);
	return is_used_up(&c) && says(type, out->application ? TOKEN : PLAIN) &&
	       signature.len == crypto_sign_BYTES;
}

bool flowsig_ssh_signature_parse(struct flowsig_ssh_signature *out, const u8 *bytes, size_t len,
				 const char *namespace)
{
	struct cursor c = { .len = len };
	const u8 *magic = get_bytes(bytes, &c, strlen(MAGIC));
	u32 version = get_number(bytes, &c, 4);
	struct string key = get_string(bytes, &c), purpose = get_string(bytes, &c);
	struct string reserved = get_string(bytes, &c), hash = get_string(bytes, &c);
	struct string signature = get_string(bytes, &c);

	*out = (struct flowsig_ssh_signature){ .namespace = namespace,
					       .sha512 = says(hash, "sha512") };
	return is_used_up(&c) && len <= FLOWSIG_MAX_SSH_SIGNATURE &&
	       !memcmp(magic, MAGIC, strlen(MAGIC)) && version == VERSION &&
	       says(purpose, namespace) && !reserved.len && (out->sha512 || says(hash, "sha256")) &&
	       key_parse(out, key) && signature_parse(out, signature);
}

bool flowsig_ssh_signature_verify(const struct flowsig_ssh_signature *signature, const u8 *message,
				  size_t len)
{
	u8 digest[crypto_hash_sha512_BYTES], data[FLOWSIG_MAX_SSH_SIGNATURE];
	u8 by_token[2 * crypto_hash_sha256_BYTES + TOKEN_STATE_LEN];
	const char *hash = signature->sha512 ? "sha512" : "sha256";
	struct cursor c = { .len = sizeof(data) };

	(signature->sha512 ? crypto_hash_sha512 : crypto_hash_sha256)(digest, message, len);
	put_bytes(data, &c, MAGIC, strlen(MAGIC));
	put_string(data, &c, signature->namespace, strlen(signature->namespace));
	put_string(data, &c, "", 0);
	put_string(data, &c, hash, strlen(hash));
	put_string(data, &c, digest, signature->sha512 ? sizeof(digest) : crypto_hash_sha256_BYTES);
	if (!signature->application)
		return !crypto_sign_verify_detached(signature->signature, data, c.at,
						    signature->key);

	/* A token signs as FIDO does (PROTOCOL.u2f). */
	crypto_hash_sha256(by_token, signature->application, signature->application_len);
	memcpy(by_token + crypto_hash_sha256_BYTES, signature->token_state, TOKEN_STATE_LEN);
	crypto_hash_sha256(by_token + crypto_hash_sha256_BYTES + TOKEN_STATE_LEN, data, c.at);
	return !crypto_sign_verify_detached(signature->signature, by_token, sizeof(by_token),
					    signature->key);
}
