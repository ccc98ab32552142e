// SPDX-License-Identifier: GPL-2.0 OR MIT
#include "proto/authority/certificate.h"
#include "proto/control/cursor.h"

size_t flowsig_certificate_write(u8 message[FLOWSIG_MAX_PIECE], const u8 identity[FLOWSIG_HASH_LEN],
				 const struct flowsig_grant *grant)
{
	struct cursor c = { .at = FLOWSIG_BODY_AT, .len = FLOWSIG_MAX_PIECE };

	flowsig_control_write(message, FLOWSIG_KIND_CERTIFICATE, identity);
	put_number(message, &c, FLOWSIG_CREDENTIAL_VERSION, 1);
	put_bytes(message, &c, identity, FLOWSIG_HASH_LEN);
	put_number(message, &c, grant->not_before, 8);
	put_number(message, &c, grant->not_after, 8);
	put_number(message, &c, grant->flags, 1);
	put_number(message, &c, strlen(grant->name), 1);
	put_bytes(message, &c, grant->name, strlen(grant->name));
	put_number(message, &c, grant->group_count, 1);
	for (size_t i = 0; i < grant->group_count; i++)
		put_range(message, &c, &grant->groups[i]);
	put_number(message, &c, grant->source_count, 1);
	for (size_t i = 0; i < grant->source_count; i++)
		put_prefix(message, &c, &grant->sources[i]);
	return c.at;
}

static bool grant_parse(struct flowsig_grant *grant, const u8 *message, struct cursor *c)
{
	size_t name_len;

	grant->not_before = get_number(message, c, 8);
	grant->not_after = get_number(message, c, 8);
	grant->flags = get_number(message, c, 1);
	name_len = get_number(message, c, 1);
	if (name_len > FLOWSIG_MAX_NAME)
		return false;
	get_copy(grant->name, message, c, name_len);
	grant->group_count = get_number(message, c, 1);
	for (size_t i = 0; i < grant->group_count && i < FLOWSIG_MAX_GRANT_GROUPS; i++)
		get_range(&grant->groups[i], message, c);
	grant->source_count = get_number(message, c, 1);
	for (size_t i = 0; i < grant->source_count && i < FLOWSIG_MAX_GRANT_SOURCES; i++)
		get_prefix(&grant->sources[i], message, c);
	return !c->failed && flowsig_grant_is_valid(grant) && strlen(grant->name) == name_len &&
	       flowsig_name_is_valid(grant->name);
}

bool flowsig_certificate_parse(struct flowsig_certificate *certificate, const u8 *message,
			       size_t len)
{
	struct cursor c = { .at = FLOWSIG_BODY_AT, .len = len };

	memset(certificate, 0, sizeof(*certificate));
	if (flowsig_control_kind(message, len) != FLOWSIG_KIND_CERTIFICATE ||
	    get_number(message, &c, 1) != FLOWSIG_CREDENTIAL_VERSION)
		return false;
	get_copy(certificate->identity, message, &c, sizeof(certificate->identity));
	if (!grant_parse(&certificate->grant, message, &c) ||
	    !flowsig_ssh_signature_parse(&certificate->signature, message + c.at, len - c.at,
					 FLOWSIG_CERTIFICATE_NAMESPACE))
		return false;
	certificate->grant.authority = certificate->signature.authority;
	certificate->message = message;
	certificate->signed_len = c.at;
	return true;
}

bool flowsig_certificate_verify(const struct flowsig_certificate *certificate)
{
	return flowsig_ssh_signature_verify(&certificate->signature, certificate->message,
					    certificate->signed_len);
}
