// SPDX-License-Identifier: GPL-2.0
/* Announcements, and the destinations that they list. */
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "core/base/range.h"
#include "proto/control/announcement.h"
#include "support.h"

enum { ID_AT = 6, BODY_AT = 14, KEY_LEN = 100 };

#define HOUR	(3600 * NSEC_PER_SEC)
#define START	(1000 * HOUR)

static struct flowsig_identity *identity;
static struct flowsig_contact contact;
static u8 key[FLOWSIG_MAX_ANNOUNCEMENT], message[FLOWSIG_MAX_ANNOUNCEMENT + 1];

/* It has eight periods from START, and is in the second. */
static int make_identity(void **state)
{
	const struct flowsig_identity_options options = { .lifetime_s = 7 * 3600, .now = START };
	char folder[] = "/tmp/flowsig-unit-XXXXXX", path[PATH_MAX];
	struct flowsig_error error;

	if (platform_reset(state) || !mkdtemp(folder))
		return -1;
	snprintf(path, sizeof(path), "%s/identity", folder);
	return flowsig_identity_create(&identity, path, &options, &error) ||
	       flowsig_identity_advance(identity, START + HOUR, &error) || unlink(path) ||
	       rmdir(folder);
}

static int close_identity(void **state)
{
	flowsig_identity_close(identity);
	return 0;
}

static struct flowsig_range random_group(void)
{
	struct flowsig_range group = { .port_min = 1 + random_below(U16_MAX) };
	u8 addr[16];

	flowsig_random(addr, sizeof(addr));
	if (random_below(2)) {
		memcpy(addr, "\0\0\0\0\0\0\0\0\0\0\xff\xff", 12);
		addr[12] = 224 + random_below(16);
		group.prefix.len = 100 + random_below(29);
	} else {
		addr[0] = 0xff;
		group.prefix.len = 8 + random_below(121);
	}
	flowsig_addr_mask(group.prefix.addr, addr, group.prefix.len);
	group.port_max = group.port_min + random_below(U16_MAX - group.port_min + 1);
	return group;
}

static struct flowsig_session_params random_params(size_t groups)
{
	const struct flowsig_scheme *scheme = flowsig_scheme_by_kind(1 + random_below(4));
	struct flowsig_session_params params = {
		.not_before = START + HOUR + random_below(3600) * NSEC_PER_SEC,
		.unbound = random_below(2),
		.wide = random_below(2),
		.offline = random_below(2),
		.scheme = scheme->kind,
		.degree = random_below(2) ? scheme->min_degree : scheme->max_degree,
		.signature = FLOWSIG_SIGNATURE_EFFS,
		.group_count = groups,
	};

	if (!random_below(3)) {
		params.scheme = FLOWSIG_KIND_PIGGYBACK;
		params.degree = 0;
		params.pattern = (struct flowsig_pattern){
			.piggyback = { 8, 1 + random_below(8), 2 },
			.pieces = 1 + random_below(16),
			.distance = 1 + random_below(255),
		};
	}
	params.not_after = params.not_before + (random_below(2) ? 1 : FLOWSIG_MAX_VALIDITY);
	for (size_t i = 0; i < groups; i++)
		params.groups[i] = random_group();
	return params;
}

static size_t build(struct flowsig_session_params *params, size_t key_len)
{
	int len;

	flowsig_random(key, key_len);
	flowsig_random(&contact, sizeof(contact));
	contact.address[0] = 0xfd;
	len = flowsig_announcement_build(message, params, &contact, key, key_len, identity);
	assert_true(len > 0);
	return len;
}

static bool is_accepted(size_t len)
{
	struct flowsig_announcement parsed;
	u8 *copy = exact_copy(message, len);
	bool accepted = flowsig_announcement_parse(&parsed, copy, len) &&
			flowsig_announcement_verify(&parsed);

	free(copy);
	return accepted;
}

/* Anyone can do this, so the id alone protects nothing. */
static void mend_id(size_t len)
{
	u8 hash[FLOWSIG_HASH_LEN];

	flowsig_hash(hash, NULL, "\x22", 1, message + BODY_AT, len - BODY_AT);
	memcpy(message + ID_AT, hash, FLOWSIG_SESSION_ID_LEN);
}

static void what_is_built_reads_back_the_same(void **state)
{
	for (unsigned int round = 0; round < 90; round++) {
		struct flowsig_session_params sent = random_params(round % 9);
		size_t key_len = 1 + random_below(800), len = build(&sent, key_len);
		struct flowsig_announcement parsed;
		const struct flowsig_session_params *got = &parsed.params;

		assert_true(flowsig_announcement_parse(&parsed, message, len));
		assert_true(flowsig_announcement_verify(&parsed));
		assert_memory_equal(got->hash, sent.hash, FLOWSIG_HASH_LEN);
		assert_memory_equal(got->identity, flowsig_identity_pubkey(identity)->fingerprint,
				    FLOWSIG_HASH_LEN);
		assert_int_equal(got->not_before, sent.not_before);
		assert_int_equal(got->not_after, sent.not_after);
		assert_int_equal(parsed.params.horizon,
				 max_t(u64, sent.not_after, START + 2 * HOUR));
		assert_int_equal(got->wide, sent.wide);
		assert_int_equal(got->offline, sent.offline);
		assert_int_equal(got->unbound, sent.unbound);
		assert_int_equal(got->scheme, sent.scheme);
		assert_int_equal(got->degree, sent.degree);
		assert_memory_equal(&got->pattern, &sent.pattern, sizeof(sent.pattern));
		assert_int_equal(got->group_count, sent.group_count);
		assert_memory_equal(got->groups, sent.groups, sizeof(sent.groups));
		assert_memory_equal(&parsed.contact, &contact, sizeof(contact));
		assert_int_equal(parsed.key_len, key_len);
		assert_memory_equal(parsed.key, key, key_len);

		contact.key[0]++;
		assert_true(flowsig_announcement_build(message, &sent, &contact, key, key_len,
						       identity) > 0);
		assert_memory_not_equal(got->hash, sent.hash, FLOWSIG_SESSION_ID_LEN);
	}
}

static void no_flipped_byte_is_accepted(void **state)
{
	struct flowsig_session_params params = random_params(2);
	size_t len = build(&params, KEY_LEN);

	for (size_t at = 0; at < len; at++) {
		u8 bit = 1 << random_below(8);

		message[at] ^= bit;
		assert_false(is_accepted(len));
		if (at >= BODY_AT) {
			mend_id(len);
			assert_false(is_accepted(len));
		}
		message[at] ^= bit;
		mend_id(len);
	}
	assert_true(is_accepted(len));
}

static void no_other_size_is_accepted(void **state)
{
	struct flowsig_session_params params = random_params(2);
	size_t whole = build(&params, KEY_LEN);

	for (size_t len = 0; len <= 2 * whole; len++) {
		if (len >= BODY_AT)
			mend_id(len);
		assert_int_equal(is_accepted(len), len == whole);
	}
}

static void a_signature_does_not_excuse_bad_terms(void **state)
{
	struct flowsig_session_params good = random_params(1), bad[10];

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		bad[i] = good;
	bad[0].not_after = good.not_before;
	bad[1].not_after = good.not_before + FLOWSIG_MAX_VALIDITY + 1;
	bad[2].scheme = 0;
	bad[3].degree = 1;
	bad[4].signature = 0;
	bad[5].groups->port_min = 0;
	bad[6].groups->prefix.len = 129;
	bad[7].groups->prefix.len = 7;
	bad[8].groups->prefix = (struct flowsig_prefix){ .addr = { 0xfd }, .len = 8 };
	bad[9].pattern.pieces = FLOWSIG_MAX_SEAL_PIECES + 1;
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_false(is_accepted(build(&bad[i], KEY_LEN)));
	assert_false(is_accepted(build(&good, 0)));
	assert_true(is_accepted(build(&good, KEY_LEN)));

	/* A time service at a group would turn each receiver's request into many. */
	contact.address[0] = 0xff;
	assert_false(is_accepted(flowsig_announcement_build(message, &good, &contact, key, KEY_LEN,
							    identity)));
}

/* A thief with this period's key may date a session as it likes, and state any period. */
static void a_session_starts_inside_the_period_that_signs_it(void **state)
{
	static const u64 starts[] = { START + HOUR - 1, START + HOUR, START + 2 * HOUR - 1,
				      START + 2 * HOUR };
	size_t period_at = BODY_AT + 2 + flowsig_identity_pubkey(identity)->len;

	for (size_t i = 0; i < ARRAY_SIZE(starts); i++) {
		struct flowsig_session_params params = random_params(1);
		struct flowsig_announcement parsed;
		u8 digest[FLOWSIG_HASH_LEN];
		size_t len;

		params.not_before = starts[i];
		params.not_after = starts[i] + HOUR;
		len = build(&params, KEY_LEN);
		assert_int_equal(is_accepted(len), i == 1 || i == 2);

		put_unaligned_be32((starts[i] - START) / HOUR, message + period_at);
		mend_id(len);
		assert_true(flowsig_announcement_parse(&parsed, message, len));
		flowsig_hash(digest, NULL, "\x21", 1, parsed.body, parsed.body_len);
		assert_int_equal(flowsig_identity_sign(identity, digest, (u8 *)parsed.signature,
						       parsed.signature_len), parsed.signature_len);
		mend_id(len);
		assert_int_equal(is_accepted(len), i == 1 || i == 2);
	}
}

static void a_message_too_long_is_not_built(void **state)
{
	struct flowsig_session_params params = random_params(FLOWSIG_MAX_SESSION_GROUPS);
	size_t room = FLOWSIG_MAX_ANNOUNCEMENT - build(&params, 0);
	u8 *exact = exact_copy(message, FLOWSIG_MAX_ANNOUNCEMENT);

	assert_true(is_accepted(build(&params, room)));
	for (size_t len = room + 1; len <= sizeof(key); len++)
		assert_int_equal(flowsig_announcement_build(exact, &params, &contact, key, len,
							    identity), -EMSGSIZE);
	free(exact);
}

static bool contains(const struct flowsig_range *wide, const struct flowsig_range *group)
{
	return wide->prefix.len <= group->prefix.len &&
	       flowsig_prefix_covers(&wide->prefix, group->prefix.addr) &&
	       wide->port_min <= group->port_min && wide->port_max >= group->port_max;
}

static void many_groups_widen_to_eight_that_cover_them(void **state)
{
	static struct flowsig_range groups[FLOWSIG_MAX_GROUPS];

	for (size_t round = 0; round <= 60; round++) {
		size_t count = round < 60 ? round : ARRAY_SIZE(groups);
		struct flowsig_session_params params = random_params(0);

		for (size_t i = 0; i < count; i++)
			groups[i] = random_group();
		flowsig_params_cover(&params, groups, count);
		assert_int_equal(params.group_count, min_t(size_t, count, 8));
		for (size_t i = 0; i < count; i++) {
			bool covered = false, kept = false;

			for (size_t j = 0; j < params.group_count; j++) {
				covered |= contains(&params.groups[j], &groups[i]);
				kept |= !memcmp(&params.groups[j], &groups[i], sizeof(*groups));
			}
			assert_true(count > 8 ? covered : kept);
		}
		assert_true(is_accepted(build(&params, KEY_LEN)));
	}
}

static void widening_joins_the_closest_groups(void **state)
{
	struct flowsig_range groups[9];
	struct flowsig_session_params params;

	for (u8 i = 0; i < ARRAY_SIZE(groups); i++)
		groups[i] = (struct flowsig_range){ { { 0xff, 0x3e, i }, 128, {} }, 5004, 5004 };
	groups[8].prefix.addr[2] = 3;
	groups[8].prefix.addr[15] = 1;
	flowsig_params_cover(&params, groups, ARRAY_SIZE(groups));
	groups[3].prefix.len = 127;
	assert_memory_equal(params.groups, groups, sizeof(params.groups));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		unit_test_case(what_is_built_reads_back_the_same),
		unit_test_case(no_flipped_byte_is_accepted),
		unit_test_case(no_other_size_is_accepted),
		unit_test_case(a_signature_does_not_excuse_bad_terms),
		unit_test_case(a_session_starts_inside_the_period_that_signs_it),
		unit_test_case(a_message_too_long_is_not_built),
		unit_test_case(many_groups_widen_to_eight_that_cover_them),
		unit_test_case(widening_joins_the_closest_groups),
	};

	return cmocka_run_group_tests(tests, make_identity, close_identity);
}
