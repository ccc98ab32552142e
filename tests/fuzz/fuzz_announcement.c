// SPDX-License-Identifier: GPL-2.0
/*
 * An announcement, as the daemon reads it, and its key, as the module imports it.
 * Only a genuine one may verify, and one that parses must be written back the same.
 */
#include "core/base/range.h"
#include "proto/control/announcement.h"
#include "target.h"

enum { ID_AT = 6, BODY_AT = 14 };

static struct {
	u8 message[FLOWSIG_MAX_ANNOUNCEMENT];
	int len;
} samples[FLOWSIG_KIND_PIGGYBACK];

static bool is_genuine(const u8 *message, size_t len)
{
	for (size_t i = 0; i < ARRAY_SIZE(samples); i++)
		if ((size_t)samples[i].len == len && !memcmp(samples[i].message, message, len))
			return true;
	return false;
}

static void check_terms(const struct flowsig_session_params *params)
{
	require(params->not_before < params->not_after);
	require(params->not_after - params->not_before <= FLOWSIG_MAX_VALIDITY);
	require(flowsig_scheme_takes_degree(flowsig_scheme_by_kind(params->scheme),
					    params->degree));
	require(flowsig_scheme_takes_pattern(flowsig_scheme_by_kind(params->scheme),
					     &params->pattern));
	require(params->group_count <= FLOWSIG_MAX_SESSION_GROUPS);
	for (size_t i = 0; i < params->group_count; i++) {
		const struct flowsig_range *group = &params->groups[i];

		require(flowsig_addr_is_multicast(group->prefix.addr) && group->prefix.len <= 128);
		require(group->port_min && group->port_min <= group->port_max);
	}
}

/* The terms follow the identity, after its size, and the period. */
static const u8 *terms_of(const u8 *message)
{
	return message + BODY_AT + 2 + get_unaligned_be16(message + BODY_AT) + 4;
}

static void write_back(const struct flowsig_announcement *parsed, const u8 *message)
{
	size_t terms_len = parsed->body + parsed->body_len - terms_of(message);
	struct flowsig_session_params params = parsed->params;
	u8 again[FLOWSIG_MAX_ANNOUNCEMENT];
	int len = flowsig_announcement_build(again, &params, &parsed->contact, parsed->key,
					     parsed->key_len, target_identity());

	/* The input's signature may be shorter than a real one, and leave more room for a key. */
	if (len < 0)
		require(terms_len > FLOWSIG_MAX_ANNOUNCEMENT - 1024);
	else
		require(!memcmp(terms_of(again), terms_of(message), terms_len));
}

static void import_key(const struct flowsig_announcement *parsed)
{
	const struct flowsig_signature *ops = flowsig_signature_by_id(parsed->params.signature);
	u8 *bytes = exact_copy(parsed->key, parsed->key_len);
	struct flowsig_key_source source = { .public_key = bytes, .public_len = parsed->key_len };
	const char *error = NULL;
	struct flowsig_key *key;

	if (ops->import(&key, &source, &error)) {
		require(error);
	} else {
		require(key->signature_len <= FLOWSIG_MAX_SIGNATURE);
		ops->free(key);
	}
	free(bytes);
}

/* If the first byte is odd, the message after it is given the id that its hash asks for. */
void target_run(const u8 *input, size_t len)
{
	const u8 domain = FLOWSIG_DOMAIN_ANNOUNCEMENT;
	struct flowsig_announcement parsed;
	u8 hash[FLOWSIG_HASH_LEN], *message;
	bool verified = false;

	if (!len--)
		return;
	message = exact_copy(input + 1, len);
	if (input[0] & 1 && len >= BODY_AT) {
		flowsig_hash(hash, NULL, &domain, 1, message + BODY_AT, len - BODY_AT);
		memcpy(message + ID_AT, hash, FLOWSIG_SESSION_ID_LEN);
	}
	if (flowsig_announcement_parse(&parsed, message, len)) {
		check_terms(&parsed.params);
		write_back(&parsed, message);
		import_key(&parsed);
		verified = flowsig_announcement_verify(&parsed);
	}
	require(verified == is_genuine(message, len));
	free(message);
}

void target_init(void)
{
	static const struct flowsig_range groups[] = {
		{ { { [10] = 0xff, 0xff, 239, 1 }, 112, {} }, 5004, 5010 },
		{ { { 0xff, 0x3e, [15] = 1 }, 128, {} }, 1, U16_MAX },
	};
	static const struct flowsig_pattern patterns[1 + ARRAY_SIZE(samples)] = {
		[FLOWSIG_KIND_SAIDA] = { .saida = { 31, 63 } },
		[FLOWSIG_KIND_EMSS] = { .emss = { 3, 30 }, .pieces = 1, .distance = 16 },
		[FLOWSIG_KIND_AUGCHAIN] = { .augchain = { 4, 8 }, .pieces = 2, .distance = 16 },
		[FLOWSIG_KIND_PIGGYBACK] = { .piggyback = { 8, 8, 2 }, .pieces = 1, .distance = 1 },
	};
	static const struct flowsig_contact contact = { { 1 }, { 0xfd, [15] = 1 }, 4780 };
	const struct flowsig_key_source *pair = target_key_pair();
	u8 input[1 + FLOWSIG_MAX_ANNOUNCEMENT];

	for (size_t i = 0; i < ARRAY_SIZE(samples); i++) {
		struct flowsig_session_params params = {
			.not_before = NSEC_PER_SEC,
			.not_after = NSEC_PER_SEC + (FLOWSIG_MAX_VALIDITY >> i),
			.unbound = i & 1,
			.scheme = i + 1,
			.degree = flowsig_scheme_by_kind(i + 1)->min_degree,
			.pattern = patterns[i + 1],
			.signature = FLOWSIG_SIGNATURE_EFFS,
			.group_count = i * FLOWSIG_MAX_SESSION_GROUPS / (ARRAY_SIZE(samples) - 1),
		};

		for (size_t j = 0; j < params.group_count; j++)
			params.groups[j] = groups[j % ARRAY_SIZE(groups)];
		samples[i].len = flowsig_announcement_build(samples[i].message, &params, &contact,
							    pair->public_key, pair->public_len,
							    target_identity());
		require(samples[i].len > 0);
		memcpy(input + 1, samples[i].message, samples[i].len);
		for (input[0] = 0; input[0] < 2; input[0]++)
			target_seed(input, 1 + samples[i].len);
	}
}
