// SPDX-License-Identifier: GPL-2.0
/*
 * Two chains stand around the module, and sort incoming UDP alike:
 *
 *  1. by destination, if a verify flow's groups cover it;
 *  2. by mark, if it is multicast with a verify flow's value;
 *  3. by port, if a flow guards it and the destination is not exempt.
 *
 * "select" marks what needs the module's verdict, the module clears the mark
 * of what it passes, and "guard" drops the rest. The guard sorts again, instead
 * of trusting the mark, because other software sets the same bits.
 *
 * A third chain, "fragments", sees to it that they read the bytes that UDP will.
 */
#include <stdio.h>
#include <stdlib.h>
#include <netinet/in.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/udp.h>

#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/rtnetlink.h>

#include "kernel/nft.h"
#include "kernel/nft/batch.h"
#include "kernel/nft/cover.h"

#define PORTS		65536
#define SET_NAME_SIZE	32
#define KEY_SIZE	20	/* an IPv6 address and a padded port */
#define GUARDED_PORTS	"guarded_ports"
#define DEFRAG_PRIORITY	(-400)	/* NF_IP6_PRI_CONNTRACK_DEFRAG */

struct family {
	u8 nfproto;
	u8 digit;
	u8 addr_offset, addr_len;
	u8 multicast_mask, multicast;	/* in the first byte of an address */
	enum flowsig_nft_type type;
};

enum { IPV4, IPV6, FAMILIES };

static const struct family families[FAMILIES] = {
	[IPV4] = { NFPROTO_IPV4, 4, offsetof(struct iphdr, daddr), 4, 0xf0, 0xe0,
		   FLOWSIG_NFT_IPV4 },
	[IPV6] = { NFPROTO_IPV6, 6, offsetof(struct ip6_hdr, ip6_dst), 16, 0xff, 0xff,
		   FLOWSIG_NFT_IPV6 },
};

static const char * const cover_names[FLOWSIG_COVER_KINDS] = {
	[FLOWSIG_COVER_ENFORCED] = "enforced",
	[FLOWSIG_COVER_MONITORED] = "monitored",
	[FLOWSIG_COVER_EXEMPT] = "exempt",
};

static const char * const mark_sets[] = {
	[FLOWSIG_ENFORCE] = "enforced_marks",
	[FLOWSIG_MONITOR] = "monitored_marks",
};

enum action { LEAVE, MARK, DROP };

/* The optional nft expressions that a kernel has. Each step down touches more traffic. */
enum support { NEITHER, NOTRACK, NOTRACK_AND_FIB };

struct nft_table {
	struct flowsig_nft_batch batch;
	const struct flowsig_flow *flows;
	size_t count;
	u32 mask;
	enum support support;
	const char *chain;	/* the one being written */

	/* Which sets exist. An empty one is left out, and so are its rules. */
	bool has_cover[FLOWSIG_COVER_KINDS][FAMILIES][2];	/* single, ranges */
	bool has_marks[ARRAY_SIZE(mark_sets)];
	bool has_ports;
	bool mask_is_a_mark;
};

static void cover_set_name(char name[SET_NAME_SIZE], int kind, int family, bool ranges)
{
	snprintf(name, SET_NAME_SIZE, "%s%u%s", cover_names[kind], families[family].digit,
		 ranges ? "_ranges" : "");
}

static bool range_is_wide(const struct flowsig_range *range)
{
	return range->prefix.len < 128 || range->port_min != range->port_max;
}

static void add_range(struct flowsig_nft_batch *batch, const struct family *family,
		      const struct flowsig_range *range)
{
	u8 first[KEY_SIZE] = {}, last[KEY_SIZE] = {}, netmask[16];
	unsigned int skip = sizeof(netmask) - family->addr_len;

	memset(netmask, 0xff, sizeof(netmask));
	flowsig_addr_mask(netmask, netmask, range->prefix.len);
	for (unsigned int i = 0; i < family->addr_len; i++) {
		first[i] = range->prefix.addr[skip + i];
		last[i] = first[i] | ~netmask[skip + i];
	}
	put_unaligned_be16(range->port_min, first + family->addr_len);
	put_unaligned_be16(range->port_max, last + family->addr_len);
	flowsig_set_add(batch, first, range_is_wide(range) ? last : NULL, 0);
}

/* Single destinations are hashed, so that only true ranges pay for a range lookup. */
static void add_cover_set(struct nft_table *table, const struct flowsig_cover *cover, int kind,
			  int family, bool ranges)
{
	char name[SET_NAME_SIZE];
	u32 size = 0;

	for (size_t i = 0; i < cover->count; i++)
		size += range_is_wide(&cover->at[i]) == ranges;
	if (!size)
		return;

	table->has_cover[kind][family][ranges] = true;
	cover_set_name(name, kind, family, ranges);
	flowsig_set_begin(&table->batch, &(struct flowsig_nft_set){
		name, families[family].type, ranges, ranges ? 0 : size });
	for (size_t i = 0; i < cover->count; i++)
		if (range_is_wide(&cover->at[i]) == ranges)
			add_range(&table->batch, &families[family], &cover->at[i]);
	flowsig_set_end(&table->batch);
}

static void add_cover_sets(struct nft_table *table, int kind, int family)
{
	struct flowsig_cover cover = {};
	int err = flowsig_cover_build(&cover, table->flows, table->count, kind, family == IPV4);

	if (err) {
		table->batch.err = err;
	} else {
		add_cover_set(table, &cover, kind, family, false);
		add_cover_set(table, &cover, kind, family, true);
	}
	free(cover.at);
}

static bool flow_has_mark(const struct flowsig_flow *flow, enum flowsig_mode mode)
{
	return flow->direction == FLOWSIG_VERIFY && flow->mode == mode && flow->mark;
}

static void add_mark_set(struct nft_table *table, enum flowsig_mode mode)
{
	struct flowsig_nft_set set = { .name = mark_sets[mode], .type = FLOWSIG_NFT_MARK };

	for (size_t i = 0; i < table->count; i++)
		set.size += flow_has_mark(&table->flows[i], mode);
	if (!set.size)
		return;

	table->has_marks[mode] = true;
	flowsig_set_begin(&table->batch, &set);
	for (size_t i = 0; i < table->count; i++) {
		if (!flow_has_mark(&table->flows[i], mode))
			continue;
		flowsig_set_add(&table->batch, &table->flows[i].mark, NULL, 0);
		table->mask_is_a_mark |= table->flows[i].mark == table->mask;
	}
	flowsig_set_end(&table->batch);
}

static void add_port_set(struct nft_table *table)
{
	/* How many more ranges cover each port than the one before it. */
	int *steps = calloc(PORTS + 1, sizeof(*steps));
	int depth = 0;

	if (!steps) {
		table->batch.err = -ENOMEM;
		return;
	}
	for (const struct flowsig_flow *flow = table->flows; flow < table->flows + table->count;
	     flow++) {
		if (!flowsig_flow_guards_ports(flow))
			continue;
		table->has_ports = true;
		for (size_t i = 0; i < flow->group_count; i++) {
			steps[flow->groups[i].port_min]++;
			steps[flow->groups[i].port_max + 1]--;
		}
	}
	if (!table->has_ports)
		goto out;

	/* An interval ends at the first port outside it; the last may stay open. */
	flowsig_set_begin(&table->batch, &(struct flowsig_nft_set){
		.name = GUARDED_PORTS, .type = FLOWSIG_NFT_PORT, .ranges = true });
	for (u32 port = 0; port < PORTS; port++) {
		bool was_inside = depth;
		u16 key = htons(port);

		depth += steps[port];
		if (!port || was_inside != !!depth)
			flowsig_set_add(&table->batch, &key, NULL,
					depth ? 0 : NFT_SET_ELEM_INTERVAL_END);
	}
	flowsig_set_end(&table->batch);
out:
	free(steps);
}

static void match_meta(struct flowsig_nft_batch *batch, u32 key, u32 op, u8 value)
{
	flowsig_rule_meta(batch, key);
	flowsig_rule_compare(batch, op, &value, sizeof(value));
}

static void match_family(struct flowsig_nft_batch *batch, int family)
{
	match_meta(batch, NFT_META_NFPROTO, NFT_CMP_EQ, families[family].nfproto);
}

static void match_udp(struct flowsig_nft_batch *batch)
{
	match_meta(batch, NFT_META_L4PROTO, NFT_CMP_EQ, IPPROTO_UDP);
}

static void load_destination(struct flowsig_nft_batch *batch, int family)
{
	flowsig_rule_payload(batch, NFT_PAYLOAD_NETWORK_HEADER, families[family].addr_offset,
			     families[family].addr_len, 0);
}

static void load_port(struct flowsig_nft_batch *batch, u32 word)
{
	flowsig_rule_payload(batch, NFT_PAYLOAD_TRANSPORT_HEADER, offsetof(struct udphdr, dest),
			     sizeof(u16), word);
}

static void load_masked_mark(struct nft_table *table)
{
	u32 zero = 0;

	flowsig_rule_meta(&table->batch, NFT_META_MARK);
	flowsig_rule_bitwise(&table->batch, &table->mask, &zero, sizeof(zero));
}

static void match_multicast(struct flowsig_nft_batch *batch, int family)
{
	u8 mask[16] = { families[family].multicast_mask }, zero[16] = {};
	u8 value[16] = { families[family].multicast };

	load_destination(batch, family);
	flowsig_rule_bitwise(batch, mask, zero, families[family].addr_len);
	flowsig_rule_compare(batch, NFT_CMP_EQ, value, families[family].addr_len);
}

/* Matches IPv6 fragments whose offset compares with zero as @op says. */
static void match_fragment(struct flowsig_nft_batch *batch, u32 op)
{
	u16 mask = IP6F_OFF_MASK, zero = 0;

	match_family(batch, IPV6);
	flowsig_rule_extension(batch, IPPROTO_FRAGMENT, offsetof(struct ip6_frag, ip6f_offlg),
			       sizeof(mask), 0);
	flowsig_rule_bitwise(batch, &mask, &zero, sizeof(mask));
	flowsig_rule_compare(batch, op, &zero, sizeof(zero));
}

static struct flowsig_nft_batch *rule_begin(struct nft_table *table)
{
	flowsig_rule_begin(&table->batch, table->chain);
	return &table->batch;
}

static void rule_end(struct nft_table *table, enum action action)
{
	if (action == MARK) {
		u32 others = ~table->mask;

		flowsig_rule_meta(&table->batch, NFT_META_MARK);
		flowsig_rule_bitwise(&table->batch, &others, &table->mask, sizeof(others));
		flowsig_rule_store_mark(&table->batch);
	} else if (action == DROP) {
		flowsig_rule_counter(&table->batch);
	}
	flowsig_rule_end(&table->batch, action == DROP ? NF_DROP : NF_ACCEPT);
}

static void add_cover_rules(struct nft_table *table, int kind, enum action action)
{
	for (int ranges = 0; ranges < 2; ranges++) {
		for (int family = 0; family < FAMILIES; family++) {
			struct flowsig_nft_batch *batch;
			char name[SET_NAME_SIZE];

			if (!table->has_cover[kind][family][ranges])
				continue;
			cover_set_name(name, kind, family, ranges);
			batch = rule_begin(table);
			match_family(batch, family);
			/* Spares unicast the slower kind of lookup. */
			if (ranges && kind != FLOWSIG_COVER_EXEMPT)
				match_multicast(batch, family);
			match_udp(batch);
			load_destination(batch, family);
			load_port(batch, families[family].addr_len / NFT_REG32_SIZE);
			flowsig_rule_lookup(batch, name);
			rule_end(table, action);
		}
	}
}

static void add_mark_rules(struct nft_table *table, enum flowsig_mode mode, enum action action)
{
	if (!table->has_marks[mode])
		return;
	for (int family = 0; family < FAMILIES; family++) {
		struct flowsig_nft_batch *batch = rule_begin(table);

		match_family(batch, family);
		match_multicast(batch, family);
		match_udp(batch);
		load_masked_mark(table);
		flowsig_rule_lookup(batch, mark_sets[mode]);
		rule_end(table, action);
	}
}

static void end_port_rule(struct nft_table *table, enum action action)
{
	match_udp(&table->batch);
	load_port(&table->batch, 0);
	flowsig_rule_lookup(&table->batch, GUARDED_PORTS);
	rule_end(table, action);
}

static void add_port_rules(struct nft_table *table, enum action action)
{
	if (!table->has_ports)
		return;
	add_cover_rules(table, FLOWSIG_COVER_EXEMPT, LEAVE);

	/*
	 * Where a flow's value is the whole mask, marking multicast would hand it
	 * to that flow. The module would only count it and drop it, so drop it here.
	 */
	if (action == MARK && table->mask_is_a_mark) {
		for (int family = 0; family < FAMILIES; family++) {
			match_family(rule_begin(table), family);
			match_multicast(&table->batch, family);
			end_port_rule(table, DROP);
		}
	}
	rule_begin(table);
	end_port_rule(table, action);
}

static bool guards_ipv6(const struct nft_table *table)
{
	const bool *groups = table->has_cover[FLOWSIG_COVER_ENFORCED][IPV6];

	return table->has_ports || table->has_marks[FLOWSIG_ENFORCE] || groups[0] || groups[1];
}

/*
 * A first fragment can end inside its extension headers, and so hide its
 * protocol and port from every rule. RFC 8200 forbids that, but the kernel
 * reassembles it. It is refused wherever it could be something that we guard.
 */
static void add_hidden_port_rules(struct nft_table *table, enum action action)
{
	u16 zero = 0;

	if (!guards_ipv6(table))
		return;
	/* Knowing that it is UDP is not enough: the fragment may end just there. */
	match_udp(rule_begin(table));
	load_port(&table->batch, 0);
	flowsig_rule_compare(&table->batch, NFT_CMP_NEQ, &zero, sizeof(zero));
	rule_end(table, LEAVE);

	match_fragment(rule_begin(table), NFT_CMP_EQ);
	if (!table->has_ports)
		match_multicast(&table->batch, IPV6);
	rule_end(table, action);
}

static void add_chain(struct nft_table *table, const char *name, int priority, enum action action)
{
	table->chain = name;
	flowsig_nft_batch_chain(&table->batch, name, NF_INET_LOCAL_IN, priority);

	if (action == DROP) {
		u32 zero = 0;

		rule_begin(table);
		load_masked_mark(table);
		flowsig_rule_compare(&table->batch, NFT_CMP_EQ, &zero, sizeof(zero));
		rule_end(table, LEAVE);
	}
	/* A packet whose protocol is not known fails this match too, and goes on. */
	match_meta(rule_begin(table), NFT_META_L4PROTO, NFT_CMP_NEQ, IPPROTO_UDP);
	rule_end(table, LEAVE);

	/*
	 * Without the module, IPv6 comes here in fragments. A datagram cannot
	 * complete without its first. The others have no port, and a match on
	 * one would read the flow label instead.
	 */
	match_fragment(rule_begin(table), NFT_CMP_NEQ);
	rule_end(table, LEAVE);

	add_cover_rules(table, FLOWSIG_COVER_ENFORCED, action);
	add_cover_rules(table, FLOWSIG_COVER_MONITORED, LEAVE);
	/* The user's rule has marked these, and the module needs that value. */
	add_mark_rules(table, FLOWSIG_ENFORCE, action == MARK ? LEAVE : action);
	add_mark_rules(table, FLOWSIG_MONITOR, LEAVE);
	add_port_rules(table, action);
	add_hidden_port_rules(table, action);
}

static void match_first_header(struct flowsig_nft_batch *batch, u32 op, u8 type)
{
	flowsig_rule_payload(batch, NFT_PAYLOAD_NETWORK_HEADER, offsetof(struct ip6_hdr, ip6_nxt),
			     sizeof(type), 0);
	flowsig_rule_compare(batch, op, &type, sizeof(type));
}

static void match_after_hop_by_hop(struct flowsig_nft_batch *batch, u32 op, u8 type)
{
	flowsig_rule_extension(batch, IPPROTO_HOPOPTS, offsetof(struct ip6_hbh, ip6h_nxt),
			       sizeof(type), 0);
	flowsig_rule_compare(batch, op, &type, sizeof(type));
}

static void match_routed_onward(struct flowsig_nft_batch *batch, u32 flags)
{
	u32 type = RTN_UNICAST;

	flowsig_rule_route_type(batch, flags);
	flowsig_rule_compare(batch, NFT_CMP_EQ, &type, sizeof(type));
}

/*
 * If a destination or routing header precedes the fragment header, conntrack's
 * reassembly makes the stack read the fragments' body as that header. A rule can
 * then see TCP where a socket gets UDP. Untracked fragments skip that reassembly,
 * and reach the other two chains as they would on a host without conntrack.
 */
static void add_fragment_chain(struct nft_table *table)
{
	struct flowsig_nft_batch *batch = &table->batch;
	u8 missing = 0;

	table->chain = "fragments";
	flowsig_nft_batch_chain(batch, table->chain, NF_INET_PRE_ROUTING, DEFRAG_PRIORITY - 1);
	match_family(rule_begin(table), IPV4);
	rule_end(table, LEAVE);

	match_family(rule_begin(table), IPV6);
	match_first_header(batch, NFT_CMP_NEQ, IPPROTO_HOPOPTS);
	match_first_header(batch, NFT_CMP_NEQ, IPPROTO_DSTOPTS);
	match_first_header(batch, NFT_CMP_NEQ, IPPROTO_ROUTING);
	rule_end(table, LEAVE);

	match_family(rule_begin(table), IPV6);
	match_first_header(batch, NFT_CMP_EQ, IPPROTO_HOPOPTS);
	match_after_hop_by_hop(batch, NFT_CMP_NEQ, IPPROTO_DSTOPTS);
	match_after_hop_by_hop(batch, NFT_CMP_NEQ, IPPROTO_ROUTING);
	rule_end(table, LEAVE);

	/*
	 * nft may give up on a long run of headers that conntrack follows. So "no
	 * fragment header" counts only if the search for the protocol got to the
	 * end, which it does not try past AH.
	 */
	match_family(rule_begin(table), IPV6);
	match_meta(batch, NFT_META_L4PROTO, NFT_CMP_NEQ, IPPROTO_AH);
	flowsig_rule_extension(batch, IPPROTO_FRAGMENT, 0, sizeof(missing), NFT_EXTHDR_F_PRESENT);
	flowsig_rule_compare(batch, NFT_CMP_EQ, &missing, sizeof(missing));
	rule_end(table, LEAVE);

	/* The second lookup knows the addresses of an interface that is in a VRF. */
	if (table->support == NOTRACK_AND_FIB) {
		match_routed_onward(rule_begin(table), 0);
		match_routed_onward(batch, NFTA_FIB_F_IIF);
		rule_end(table, LEAVE);
	}

	rule_begin(table);
	if (table->support != NEITHER)
		flowsig_rule_notrack(batch);
	rule_end(table, table->support == NEITHER ? DROP : LEAVE);
}

static void add_table(struct nft_table *table)
{
	flowsig_nft_batch_table(&table->batch);
	for (int kind = 0; kind < FLOWSIG_COVER_KINDS; kind++)
		for (int family = 0; family < FAMILIES; family++)
			add_cover_sets(table, kind, family);
	add_mark_set(table, FLOWSIG_ENFORCE);
	add_mark_set(table, FLOWSIG_MONITOR);
	add_port_set(table);
	add_chain(table, "select", FLOWSIG_HOOK_PRIORITY - 1, MARK);
	add_chain(table, "guard", FLOWSIG_HOOK_PRIORITY + 1, DROP);
	if (guards_ipv6(table))
		add_fragment_chain(table);
}

int flowsig_nft_apply(const struct flowsig_flow *flows, size_t count, u32 mark_mask)
{
	/* Remembered, since asking for a missing expression runs modprobe each time. */
	static enum support known = NOTRACK_AND_FIB;
	bool needed = false;

	for (size_t i = 0; i < count; i++)
		if (flowsig_flow_enforces(&flows[i]) && (flows[i].group_count || flows[i].mark))
			needed = true;
	/* With no bit to set, the guard would drop nothing. */
	if (needed && !mark_mask)
		return -EINVAL;

	for (enum support support = known;; support--) {
		struct nft_table table = {
			.flows = flows, .count = count, .mask = mark_mask, .support = support,
		};
		int err;

		flowsig_nft_batch_init(&table.batch);
		if (needed)
			add_table(&table);
		err = flowsig_nft_batch_commit(&table.batch);
		if (!err)
			known = support;
		if (err != -ENOENT || support == NEITHER)
			return err;
	}
}

int flowsig_nft_remove(void)
{
	return flowsig_nft_apply(NULL, 0, 0);
}
