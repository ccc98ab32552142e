// SPDX-License-Identifier: GPL-2.0 OR MIT
#include <assert.h>
#include <stdlib.h>

#include "proto/control/announcement.h"
#include "proto/control/cursor.h"

#define FLAG_UNBOUND	0x01
#define FLAG_WIDE	0x02
#define FLAG_OFFLINE	0x04
#define FLAG_BLAKE3	0x08
#define KNOWN_FLAGS	(FLAG_UNBOUND | FLAG_WIDE | FLAG_OFFLINE | FLAG_BLAKE3)

static void tagged_hash(u8 out[FLOWSIG_HASH_LEN], u8 domain, const u8 *bytes, size_t len)
{
	flowsig_hash(out, NULL, &domain, 1, bytes, len);
}

static int range_compare(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct flowsig_range));
}

/* The length of the longest prefix that covers both. */
static unsigned int shared_bits(const struct flowsig_prefix *a, const struct flowsig_prefix *b)
{
	unsigned int len = min_t(unsigned int, a->len, b->len);

	for (unsigned int i = 0; i < sizeof(a->addr); i++)
		if (a->addr[i] != b->addr[i])
			return min_t(unsigned int, len,
				     8 * i + __builtin_clz(a->addr[i] ^ b->addr[i]) - 24);
	return len;
}

void flowsig_params_cover(struct flowsig_session_params *params, const struct flowsig_range *groups,
			  size_t count)
{
	struct flowsig_range all[FLOWSIG_MAX_GROUPS];

	count = min_t(size_t, count, ARRAY_SIZE(all));
	params->group_count = 0;
	if (!count)
		return;
	memcpy(all, groups, count * sizeof(*all));
	qsort(all, count, sizeof(*all), range_compare);

	/*
	 * Joins the closest neighbours. Two groups of one IP version share at
	 * least their multicast bits, and two of different versions share none,
	 * so the result is multicast and of one version.
	 */
	while (count > FLOWSIG_MAX_SESSION_GROUPS) {
		struct flowsig_range *best = all;
		unsigned int longest = 0;

		for (size_t i = 0; i + 1 < count; i++) {
			unsigned int len = shared_bits(&all[i].prefix, &all[i + 1].prefix);

			if (len > longest) {
				longest = len;
				best = &all[i];
			}
		}
		best->prefix.len = longest;
		flowsig_addr_mask(best->prefix.addr, best->prefix.addr, longest);
		best->port_min = min_t(u16, best->port_min, best[1].port_min);
		best->port_max = max_t(u16, best->port_max, best[1].port_max);
		memmove(best + 1, best + 2, (all + count - (best + 2)) * sizeof(*all));
		count--;
	}
	memcpy(params->groups, all, count * sizeof(*all));
	params->group_count = count;
}

int flowsig_announcement_build(u8 message[FLOWSIG_MAX_ANNOUNCEMENT],
			       struct flowsig_session_params *params,
			       const struct flowsig_contact *contact, const u8 *key, size_t key_len,
			       const struct flowsig_identity *identity)
{
	const struct flowsig_pubkey *pubkey = flowsig_identity_pubkey(identity);
	struct cursor c = { .at = FLOWSIG_BODY_AT, .len = FLOWSIG_MAX_ANNOUNCEMENT };
	u8 digest[FLOWSIG_HASH_LEN];
	int len;

	put_number(message, &c, pubkey->len, 2);
	put_bytes(message, &c, pubkey->bytes, pubkey->len);
	put_number(message, &c, flowsig_identity_period(identity), 4);
	put_number(message, &c, params->not_before, 8);
	put_number(message, &c, params->not_after, 8);
	put_number(message, &c, (params->unbound ? FLAG_UNBOUND : 0) |
		   (params->wide ? FLAG_WIDE : 0) | (params->offline ? FLAG_OFFLINE : 0) |
		   (params->blake3 ? FLAG_BLAKE3 : 0), 1);
	put_number(message, &c, params->scheme, 1);
	put_number(message, &c, params->degree, 2);
	put_bytes(message, &c, &params->pattern, sizeof(params->pattern));
	put_number(message, &c, params->signature, 1);
	put_number(message, &c, key_len, 2);
	put_bytes(message, &c, key, key_len);
	put_bytes(message, &c, contact->key, sizeof(contact->key));
	put_bytes(message, &c, contact->address, sizeof(contact->address));
	put_number(message, &c, contact->port, 2);
	put_number(message, &c, params->group_count, 1);
	for (size_t i = 0; i < params->group_count; i++)
		put_range(message, &c, &params->groups[i]);
	tagged_hash(digest, FLOWSIG_DOMAIN_ANNOUNCEMENT_BODY, message + FLOWSIG_BODY_AT,
		    c.at - FLOWSIG_BODY_AT);

	if (!cursor_advance(&c, 2))
		return -EMSGSIZE;
	len = flowsig_identity_sign(identity, digest, message + c.at, c.len - c.at);
	if (len < 0)
		return len;
	put_unaligned_be16(len, message + c.at - 2);
	len += c.at;

	tagged_hash(params->hash, FLOWSIG_DOMAIN_ANNOUNCEMENT, message + FLOWSIG_BODY_AT,
		    len - FLOWSIG_BODY_AT);
	memcpy(params->identity, pubkey->fingerprint, sizeof(params->identity));
	flowsig_control_write(message, FLOWSIG_KIND_ANNOUNCEMENT, params->hash);
	return len;
}

static bool contact_parse(struct flowsig_contact *contact, const u8 *message, struct cursor *c)
{
	get_copy(contact->key, message, c, sizeof(contact->key));
	get_copy(contact->address, message, c, sizeof(contact->address));
	contact->port = get_number(message, c, 2);
	return !flowsig_addr_is_multicast(contact->address);
}

static bool groups_parse(struct flowsig_session_params *params, const u8 *message, struct cursor *c)
{
	params->group_count = get_number(message, c, 1);
	if (params->group_count > FLOWSIG_MAX_SESSION_GROUPS)
		return false;
	for (size_t i = 0; i < params->group_count; i++) {
		struct flowsig_range *group = &params->groups[i];

		get_range(group, message, c);
		if (!flowsig_range_is_valid(group) || !flowsig_prefix_is_multicast(&group->prefix))
			return false;
	}
	return true;
}

static bool params_are_valid(const struct flowsig_session_params *params)
{
	return flowsig_scheme_by_kind(params->scheme) &&
	       flowsig_signature_by_id(params->signature) &&
	       !flowsig_params_fault(params) &&
	       params->not_after - params->not_before <= FLOWSIG_MAX_VALIDITY;
}

/*
 * A session starts inside the period that signs it, or a thief could backdate.
 * And it is only as safe as that period's key, which lives to the period's end.
 */
static bool set_horizon(struct flowsig_announcement *announcement)
{
	struct flowsig_session_params *params = &announcement->params;
	u64 start, end;

	if (!flowsig_pubkey_period(&announcement->identity, announcement->period, &start, &end))
		return false;
	params->horizon = max_t(u64, params->not_after, end == U64_MAX ? 0 : end);
	return params->not_before >= start && params->not_before < end;
}

bool flowsig_announcement_parse(struct flowsig_announcement *announcement, const u8 *message,
				size_t len)
{
	struct flowsig_session_params *params = &announcement->params;
	struct cursor c = { .at = FLOWSIG_BODY_AT, .len = len };
	u8 lead[FLOWSIG_LEAD_LEN], flags;
	size_t identity_len;
	const u8 *identity;

	memset(announcement, 0, sizeof(*announcement));
	if (len < FLOWSIG_BODY_AT || len > FLOWSIG_MAX_ANNOUNCEMENT ||
	    memcmp(message, FLOWSIG_MAGIC, FLOWSIG_MAGIC_LEN))
		return false;

	identity_len = get_number(message, &c, 2);
	identity = get_bytes(message, &c, identity_len);
	announcement->period = get_number(message, &c, 4);
	params->not_before = get_number(message, &c, 8);
	params->not_after = get_number(message, &c, 8);
	flags = get_number(message, &c, 1);
	params->unbound = flags & FLAG_UNBOUND;
	params->wide = flags & FLAG_WIDE;
	params->blake3 = flags & FLAG_BLAKE3;
	params->offline = flags & FLAG_OFFLINE;
	params->scheme = get_number(message, &c, 1);
	params->degree = get_number(message, &c, 2);
	get_copy(&params->pattern, message, &c, sizeof(params->pattern));
	params->signature = get_number(message, &c, 1);
	announcement->key_len = get_number(message, &c, 2);
	announcement->key = get_bytes(message, &c, announcement->key_len);
	if (!contact_parse(&announcement->contact, message, &c) ||
	    !groups_parse(params, message, &c))
		return false;
	announcement->body = message + FLOWSIG_BODY_AT;
	announcement->body_len = c.at - FLOWSIG_BODY_AT;
	announcement->signature_len = get_number(message, &c, 2);
	announcement->signature = get_bytes(message, &c, announcement->signature_len);

	if (c.failed || c.at != len || flags & ~KNOWN_FLAGS || !announcement->key_len ||
	    !params_are_valid(params) ||
	    !flowsig_pubkey_import(&announcement->identity, identity, identity_len) ||
	    !set_horizon(announcement))
		return false;
	memcpy(params->identity, announcement->identity.fingerprint, sizeof(params->identity));
	params->modulus = flowsig_key_modulus(params->signature, announcement->key,
					      announcement->key_len);

	tagged_hash(params->hash, FLOWSIG_DOMAIN_ANNOUNCEMENT, announcement->body,
		    len - FLOWSIG_BODY_AT);
	flowsig_lead_write(lead, FLOWSIG_KIND_ANNOUNCEMENT, params->hash);
	return !memcmp(message + FLOWSIG_MAGIC_LEN, lead, sizeof(lead));
}

bool flowsig_announcement_verify(const struct flowsig_announcement *announcement)
{
	u8 digest[FLOWSIG_HASH_LEN];

	tagged_hash(digest, FLOWSIG_DOMAIN_ANNOUNCEMENT_BODY, announcement->body,
		    announcement->body_len);
	return flowsig_pubkey_verify(&announcement->identity, announcement->period, digest,
				     announcement->signature, announcement->signature_len);
}
