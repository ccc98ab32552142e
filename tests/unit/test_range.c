// SPDX-License-Identifier: GPL-2.0
#include <arpa/inet.h>

#include "core/base/range.h"
#include "support.h"

static struct flowsig_range range(const char *addr, u8 len, u16 first, u16 last)
{
	struct flowsig_range made = { .prefix.len = len, .port_min = first, .port_max = last };

	assert_int_equal(inet_pton(AF_INET6, addr, made.prefix.addr), 1);
	return made;
}

static void a_prefix_covers_what_shares_its_bits(void **state)
{
	for (unsigned int len = 0; len <= 128; len++) {
		struct flowsig_prefix prefix = { .len = len };
		u8 addr[16];

		flowsig_random(addr, sizeof(addr));
		flowsig_addr_mask(prefix.addr, addr, len);
		assert_true(flowsig_prefix_is_valid(&prefix));
		for (unsigned int bit = 0; bit < 128; bit++) {
			u8 flip = 0x80 >> bit % 8;

			addr[bit / 8] ^= flip;
			assert_int_equal(flowsig_prefix_covers(&prefix, addr), bit >= len);
			addr[bit / 8] ^= flip;
			prefix.addr[bit / 8] ^= flip;
			assert_int_equal(flowsig_prefix_is_valid(&prefix), bit < len);
			prefix.addr[bit / 8] ^= flip;
		}
	}
}

static void the_ip_versions_do_not_cover_each_other(void **state)
{
	struct flowsig_range all6 = range("::", 0, 1, 9), all4 = range("::ffff:0.0.0.0", 96, 1, 9);
	struct flowsig_range one6 = range("1::ffff:239.1.1.1", 128, 1, 9);
	struct flowsig_range one4 = range("::ffff:239.1.1.1", 128, 1, 9);

	assert_true(flowsig_prefix_covers(&all6.prefix, one6.prefix.addr));
	assert_true(flowsig_prefix_covers(&all4.prefix, one4.prefix.addr));
	assert_false(flowsig_prefix_covers(&all6.prefix, one4.prefix.addr));
	assert_false(flowsig_prefix_covers(&all4.prefix, one6.prefix.addr));
	assert_false(flowsig_range_overlaps(&all6, &all4));
}

static void multicast_prefixes_hold_nothing_else(void **state)
{
	static const struct {
		const char *addr;
		u8 len;
		bool multicast;
	} cases[] = {
		{ "::ffff:224.0.0.0", 100, true }, { "::ffff:224.0.0.0", 99, false },
		{ "::ffff:239.255.255.255", 128, true }, { "::ffff:240.0.0.0", 128, false },
		{ "::ffff:223.255.255.255", 128, false }, { "::239.1.1.1", 128, false },
		{ "ff00::", 8, true }, { "ff00::", 7, false }, { "fe80::", 16, false },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct flowsig_range made = range(cases[i].addr, cases[i].len, 1, 1);

		assert_int_equal(flowsig_prefix_is_multicast(&made.prefix), cases[i].multicast);
	}
}

static void invalid_ranges_are_refused(void **state)
{
	struct flowsig_range good = range("ff3e::", 16, 1, 1), bad[] = {
		range("ff3e::", 129, 1, 1), range("ff3e::1", 16, 1, 1), range("ff3e::", 16, 0, 1),
		range("ff3e::", 16, 2, 1), range("::ffff:0.0.0.0", 95, 1, 1),
	};

	assert_true(flowsig_range_is_valid(&good));
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_false(flowsig_range_is_valid(&bad[i]));
	for (size_t i = 0; i < sizeof(good.prefix.reserved); i++) {
		good.prefix.reserved[i] = 1;
		assert_false(flowsig_range_is_valid(&good));
		good.prefix.reserved[i] = 0;
	}
}

/* Within eight addresses and six ports, so that every destination can be tried. */
static struct flowsig_range small_range(void)
{
	struct flowsig_range made = range("ff3e::", 125 + random_below(4), 1 + random_below(4), 0);

	made.port_max = made.port_min + random_below(3);
	made.prefix.addr[15] = random_below(8) & 0xff << (128 - made.prefix.len);
	return made;
}

static bool holds(const struct flowsig_range *made, unsigned int last_byte, unsigned int port)
{
	unsigned int first = made->prefix.addr[15];

	return last_byte >= first && last_byte < first + (1 << (128 - made->prefix.len)) &&
	       port >= made->port_min && port <= made->port_max;
}

static void ranges_overlap_if_they_share_a_destination(void **state)
{
	for (int round = 0; round < 2000; round++) {
		struct flowsig_range two[] = { small_range(), small_range() };
		u8 addr[16] = { 0xff, 0x3e };
		bool shared = false;

		for (; addr[15] < 9; addr[15]++) {
			for (u16 port = 0; port < 8; port++) {
				int holders = holds(&two[0], addr[15], port) +
					      holds(&two[1], addr[15], port);

				assert_int_equal(flowsig_ranges_cover(two, 2, addr, port),
						 holders > 0);
				shared |= holders == 2;
			}
		}
		assert_int_equal(flowsig_range_overlaps(&two[0], &two[1]), shared);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		unit_test_case(a_prefix_covers_what_shares_its_bits),
		unit_test_case(the_ip_versions_do_not_cover_each_other),
		unit_test_case(multicast_prefixes_hold_nothing_else),
		unit_test_case(invalid_ranges_are_refused),
		unit_test_case(ranges_overlap_if_they_share_a_destination),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
