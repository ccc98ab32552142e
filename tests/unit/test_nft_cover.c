// SPDX-License-Identifier: GPL-2.0
/* The ranges that go into nft sets, against the rules applied to every address and port. */
#include "support.h"

#include "kernel/nft/cover.c"

#define FLOWS		4
#define RANGES		6
#define ADDRESSES	16
#define PORTS		12
#define FIRST_PORT	(U16_MAX - PORTS + 1)

static void address_of(u8 addr[16], bool ipv4, u8 number)
{
	static const u8 bases[2][16] = { { 0xff, 0x3e }, { [10] = 0xff, 0xff, 239 } };

	memcpy(addr, bases[ipv4], sizeof(bases[ipv4]));
	addr[15] = number;
}

static struct flowsig_range random_range(void)
{
	struct flowsig_range range = { .port_min = FIRST_PORT + random_below(PORTS) };
	bool ipv4 = random_below(2);

	range.port_max = range.port_min + random_below(U16_MAX + 1 - range.port_min);
	range.prefix.len = random_below(8) ? 128 - random_below(5) : ipv4 * FLOWSIG_IPV4_PREFIX;
	address_of(range.prefix.addr, ipv4, random_below(ADDRESSES));
	flowsig_addr_mask(range.prefix.addr, range.prefix.addr, range.prefix.len);
	return range;
}

static bool belongs(const struct flowsig_flow *flows, int kind, const u8 addr[16], u16 port)
{
	bool any = false;

	for (const struct flowsig_flow *flow = flows; flow < flows + FLOWS; flow++) {
		bool enforces = flow->mode == FLOWSIG_ENFORCE, on_port = false;

		if (flow->direction != FLOWSIG_VERIFY)
			continue;
		if (kind != FLOWSIG_COVER_EXEMPT) {
			any |= enforces == (kind == FLOWSIG_COVER_ENFORCED) &&
			       flowsig_ranges_cover(flow->groups, flow->group_count, addr, port);
			continue;
		}
		for (size_t i = 0; i < flow->group_count; i++)
			if (flow->groups[i].port_min <= port && port <= flow->groups[i].port_max)
				on_port = true;
		if (!on_port || !enforces || !flow->port_guard)
			continue;
		if (!flowsig_ranges_cover(flow->allow, flow->allow_count, addr, port))
			return false;
		any = true;
	}
	return any;
}

static void check_cover(const struct flowsig_flow *flows, int kind, bool ipv4)
{
	struct flowsig_cover cover = {};
	u8 addr[16];

	assert_int_equal(flowsig_cover_build(&cover, flows, FLOWS, kind, ipv4), 0);
	for (u32 number = 0; number <= ADDRESSES; number++) {
		address_of(addr, ipv4, number);
		for (u32 port = FIRST_PORT - 1; port <= U16_MAX; port++) {
			unsigned int hits = 0;

			for (size_t i = 0; i < cover.count; i++)
				hits += flowsig_ranges_cover(&cover.at[i], 1, addr, port);
			assert_int_equal(hits, belongs(flows, kind, addr, port));
		}
	}
	free(cover.at);
}

static void covers_each_member_once_and_nothing_else(void **state)
{
	struct flowsig_range groups[FLOWS][RANGES], allow[FLOWS][RANGES];
	struct flowsig_flow flows[FLOWS];

	for (int round = 0; round < 500; round++) {
		for (int i = 0; i < FLOWS; i++) {
			flows[i] = (struct flowsig_flow){
				.direction = random_below(8) ? FLOWSIG_VERIFY : FLOWSIG_SIGN,
				.mode = random_below(4) ? FLOWSIG_ENFORCE : FLOWSIG_MONITOR,
				.port_guard = random_below(4),
				.groups = groups[i],
				.group_count = random_below(RANGES / 2 + 1),
				.allow = allow[i],
				.allow_count = random_below(RANGES + 1),
			};
			for (int j = 0; j < RANGES; j++) {
				groups[i][j] = random_range();
				allow[i][j] = random_range();
			}
		}
		for (int kind = 0; kind < FLOWSIG_COVER_KINDS; kind++) {
			check_cover(flows, kind, false);
			check_cover(flows, kind, true);
		}
	}
}

/* Each exemption is cut into one piece per guarded port. */
static void refuses_more_than_its_limit(void **state)
{
	static struct flowsig_range groups[FLOWSIG_NFT_MAX_RANGES / FLOWSIG_MAX_ALLOW + 1];
	static struct flowsig_range allow[FLOWSIG_MAX_ALLOW];
	struct flowsig_flow flow = {
		.direction = FLOWSIG_VERIFY,
		.port_guard = true,
		.groups = groups,
		.allow = allow,
		.allow_count = ARRAY_SIZE(allow),
	};

	for (size_t i = 0; i < ARRAY_SIZE(groups); i++) {
		groups[i] = (struct flowsig_range){ { .len = 128 }, 2 * i + 1, 2 * i + 1 };
		address_of(groups[i].prefix.addr, true, 0);
	}
	for (size_t i = 0; i < ARRAY_SIZE(allow); i++) {
		allow[i] = (struct flowsig_range){ { .len = 128 }, 1, U16_MAX };
		address_of(allow[i].prefix.addr, true, i);
	}
	for (int over = 0; over < 2; over++) {
		struct flowsig_cover cover = {};

		flow.group_count = ARRAY_SIZE(groups) - 1 + over;
		assert_int_equal(flowsig_cover_build(&cover, &flow, 1, FLOWSIG_COVER_EXEMPT, true),
				 over ? -E2BIG : 0);
		assert_int_equal(cover.count, FLOWSIG_NFT_MAX_RANGES);
		free(cover.at);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		unit_test_case(covers_each_member_once_and_nothing_else),
		unit_test_case(refuses_more_than_its_limit),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
