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

#include <linux/if_ether.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/rtnetlink.h>

#include "kernel/nft/rules.h"

#define PORTS		65536
#define KEY_SIZE	20	/* an IPv6 address and a padded port */
#define DEFRAG_PRIORITY	(-400)	/* NF_IP6_PRI_CONNTRACK_DEFRAG */

struct family {
	u8 nfproto;
	u16 ethertype;
	u8 digit;
	u8 addr_offset, addr_len;
	u8 multicast_mask, multicast;	/* in the first byte of an address */
	enum flowsig_nft_type type;
};

enum { IPV4, IPV6, FAMILIES };

static const struct family families[FAMILIES] = {
	[IPV4] = { NFPROTO_IPV4, ETH_P_IP, 4, offsetof(struct iphdr, daddr), 4, 0xf0, 0xe0,
		   FLOWSIG_NFT_IPV4 },
	[IPV6] = { NFPROTO_IPV6, ETH_P_IPV6, 6, offsetof(struct ip6_hdr, ip6_dst), 16, 0xff, 0xff,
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

static struct flowsig_text set_name(const struct flowsig_rules *rules, const char *name)
{
	struct flowsig_text text;

	snprintf(text.s, sizeof(text.s), "%.32s%.32s", name, rules->suffix);
	return text;
}

static struct flowsig_text cover_set_name(const struct flowsig_rules *rules, int kind, int family,
					  bool ranges)
{
	struct flowsig_text text;

	snprintf(text.s, sizeof(text.s), "%s%u%s", cover_names[kind], families[family].digit,
		 ranges ? "_ranges" : "");
	return set_name(rules, text.s);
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
static void add_cover_set(struct flowsig_rules *rules, const struct flowsig_cover *cover, int kind,
			  int family, bool ranges)
{
	u32 size = 0;

	for (size_t i = 0; i < cover->count; i++)
		size += range_is_wide(&cover->at[i]) == ranges;
	if (!size)
		return;

	rules->has_cover[kind][family][ranges] = true;
	flowsig_set_begin(rules->batch, &(struct flowsig_nft_set){
		cover_set_name(rules, kind, family, ranges).s, families[family].type, ranges,
		ranges ? 0 : size });
	for (size_t i = 0; i < cover->count; i++)
		if (range_is_wide(&cover->at[i]) == ranges)
			add_range(rules->batch, &families[family], &cover->at[i]);
	flowsig_set_end(rules->batch);
}

static void add_cover_sets(struct flowsig_rules *rules, int kind, int family)
{
	struct flowsig_cover cover = {};
	int err = flowsig_cover_build(&cover, rules->flows, rules->count, kind, family == IPV4);

	if (err) {
		rules->batch->err = err;
	} else {
		add_cover_set(rules, &cover, kind, family, false);
		add_cover_set(rules, &cover, kind, family, true);
	}
	free(cover.at);
}

/* A set takes each mark once, and the flows of a broken config may repeat one. */
static bool adds_mark(const struct flowsig_rules *rules, size_t index, enum flowsig_mode mode)
{
	const struct flowsig_flow *flow = &rules->flows[index];

	for (size_t i = 0; flow->mark && i < index; i++)
		if (rules->flows[i].mark == flow->mark && rules->flows[i].mode == mode)
			return false;
	return flow->mode == mode && flow->mark;
}

static void add_mark_set(struct flowsig_rules *rules, enum flowsig_mode mode)
{
	const struct flowsig_text name = set_name(rules, mark_sets[mode]);
	struct flowsig_nft_set set = { .name = name.s, .type = FLOWSIG_NFT_MARK };

	for (size_t i = 0; i < rules->count; i++)
		set.size += adds_mark(rules, i, mode);
	if (!set.size)
		return;

	rules->has_marks[mode] = true;
	flowsig_set_begin(rules->batch, &set);
	for (size_t i = 0; i < rules->count; i++) {
		if (!adds_mark(rules, i, mode))
			continue;
		flowsig_set_add(rules->batch, &rules->flows[i].mark, NULL, 0);
		rules->mask_is_a_mark |= rules->flows[i].mark == rules->mask;
	}
	flowsig_set_end(rules->batch);
}

static void add_port_set(struct flowsig_rules *rules)
{
	/* How many more ranges cover each port than the one before it. */
	int *steps = calloc(PORTS + 1, sizeof(*steps));
	int depth = 0;

	if (!steps) {
		rules->batch->err = -ENOMEM;
		return;
	}
	for (const struct flowsig_flow *flow = rules->flows; flow < rules->flows + rules->count;
	     flow++) {
		if (!flowsig_flow_guards_ports(flow))
			continue;
		rules->has_ports = true;
		for (size_t i = 0; i < flow->group_count; i++) {
			steps[flow->groups[i].port_min]++;
			steps[flow->groups[i].port_max + 1]--;
		}
	}
	if (!rules->has_ports)
		goto out;

	/* An interval ends at the first port outside it; the last may stay open. */
	flowsig_set_begin(rules->batch,
			  &(struct flowsig_nft_set){ .name = set_name(rules, "guarded_ports").s,
						     .type = FLOWSIG_NFT_PORT,
						     .ranges = true });
	for (u32 port = 0; port < PORTS; port++) {
		bool was_inside = depth;
		u16 key = htons(port);

		depth += steps[port];
		if (!port || was_inside != !!depth)
			flowsig_set_add(rules->batch, &key, NULL,
					depth ? 0 : NFT_SET_ELEM_INTERVAL_END);
	}
	flowsig_set_end(rules->batch);
out:
	free(steps);
}

static void match_meta(struct flowsig_nft_batch *batch, u32 key, u32 op, u8 value)
{
	flowsig_rule_meta(batch, key);
	flowsig_rule_compare(batch, op, &value, sizeof(value));
}

static void match_ethertype(struct flowsig_nft_batch *batch, u16 type)
{
	type = htons(type);
	flowsig_rule_meta(batch, NFT_META_PROTOCOL);
	flowsig_rule_compare(batch, NFT_CMP_EQ, &type, sizeof(type));
}

static void match_family(struct flowsig_nft_batch *batch, int family)
{
	if (batch->family == NFPROTO_BRIDGE)
		match_ethertype(batch, families[family].ethertype);
	else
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

static void load_masked_mark(struct flowsig_rules *rules)
{
	u32 zero = 0;

	flowsig_rule_meta(rules->batch, NFT_META_MARK);
	flowsig_rule_bitwise(rules->batch, &rules->mask, &zero, sizeof(zero));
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

static struct flowsig_nft_batch *rule_begin(struct flowsig_rules *rules)
{
	flowsig_rule_begin(rules->batch, rules->chain);
	return rules->batch;
}

static void rule_end(struct flowsig_rules *rules, enum action action)
{
	if (action == MARK) {
		u32 others = ~rules->mask;

		flowsig_rule_meta(rules->batch, NFT_META_MARK);
		flowsig_rule_bitwise(rules->batch, &others, &rules->mask, sizeof(others));
		flowsig_rule_store_mark(rules->batch);
	} else if (action == DROP) {
		flowsig_rule_counter(rules->batch);
	}
	/* The flows of other interfaces, or of all, may have more to say. */
	if (action == LEAVE && *rules->suffix)
		flowsig_rule_end(rules->batch, NFT_RETURN);
	else
		flowsig_rule_end(rules->batch, action == DROP ? NF_DROP : NF_ACCEPT);
}

static void add_cover_rules(struct flowsig_rules *rules, int kind, enum action action)
{
	for (int ranges = 0; ranges < 2; ranges++) {
		for (int family = 0; family < FAMILIES; family++) {
			struct flowsig_nft_batch *batch;

			if (!rules->has_cover[kind][family][ranges])
				continue;
			batch = rule_begin(rules);
			match_family(batch, family);
			/* Spares unicast the slower kind of lookup. */
			if (ranges && kind != FLOWSIG_COVER_EXEMPT)
				match_multicast(batch, family);
			match_udp(batch);
			load_destination(batch, family);
			load_port(batch, families[family].addr_len / NFT_REG32_SIZE);
			flowsig_rule_lookup(batch, cover_set_name(rules, kind, family, ranges).s);
			rule_end(rules, action);
		}
	}
}

static void add_mark_rules(struct flowsig_rules *rules, enum flowsig_mode mode, enum action action)
{
	if (!rules->has_marks[mode])
		return;
	for (int family = 0; family < FAMILIES; family++) {
		struct flowsig_nft_batch *batch = rule_begin(rules);

		match_family(batch, family);
		match_multicast(batch, family);
		match_udp(batch);
		load_masked_mark(rules);
		flowsig_rule_lookup(batch, set_name(rules, mark_sets[mode]).s);
		rule_end(rules, action);
	}
}

static void end_port_rule(struct flowsig_rules *rules, enum action action)
{
	match_udp(rules->batch);
	load_port(rules->batch, 0);
	flowsig_rule_lookup(rules->batch, set_name(rules, "guarded_ports").s);
	rule_end(rules, action);
}

static void add_port_rules(struct flowsig_rules *rules, enum action action)
{
	if (!rules->has_ports)
		return;
	add_cover_rules(rules, FLOWSIG_COVER_EXEMPT, LEAVE);

	/*
	 * Where a flow's value is the whole mask, marking multicast would hand it
	 * to that flow. The module would only count it and drop it, so drop it here.
	 */
	if (action == MARK && rules->mask_is_a_mark) {
		for (int family = 0; family < FAMILIES; family++) {
			match_family(rule_begin(rules), family);
			match_multicast(rules->batch, family);
			end_port_rule(rules, DROP);
		}
	}
	rule_begin(rules);
	end_port_rule(rules, action);
}

bool flowsig_rules_guard_ipv6(const struct flowsig_rules *rules)
{
	const bool *groups = rules->has_cover[FLOWSIG_COVER_ENFORCED][IPV6];

	return rules->has_ports || rules->has_marks[FLOWSIG_ENFORCE] || groups[0] || groups[1];
}

/*
 * A first fragment can end inside its extension headers, and so hide its
 * protocol and port from every rule. RFC 8200 forbids that, but the kernel
 * reassembles it. It is refused wherever it could be something that we guard.
 */
static void add_hidden_port_rules(struct flowsig_rules *rules, enum action action)
{
	bool bridge = rules->batch->family == NFPROTO_BRIDGE;
	u16 zero = 0;

	if (!flowsig_rules_guard_ipv6(rules) && !bridge)
		return;
	/* Knowing that it is UDP is not enough: the fragment may end just there. */
	match_udp(rule_begin(rules));
	load_port(rules->batch, 0);
	flowsig_rule_compare(rules->batch, NFT_CMP_NEQ, &zero, sizeof(zero));
	rule_end(rules, LEAVE);

	/* A gateway also passes on headers that this host would drop, and a laxer stack may not. */
	for (int family = bridge ? IPV4 : IPV6; family < FAMILIES; family++) {
		if (rules->forward)
			match_family(rule_begin(rules), family);
		else
			match_fragment(rule_begin(rules), NFT_CMP_EQ);
		if (!rules->has_ports)
			match_multicast(rules->batch, family);
		rule_end(rules, action);
	}
}

/* In a bridge, nft would follow such headers past the packet's end, into the frame's padding. */
static void add_buried_header_rules(struct flowsig_rules *rules, enum action action)
{
	static const u8 headers[] = {
		IPPROTO_HOPOPTS, IPPROTO_DSTOPTS, IPPROTO_ROUTING, IPPROTO_FRAGMENT,
	};

	for (size_t i = 0; flowsig_rules_guard_ipv6(rules) && i < sizeof(headers); i++) {
		match_fragment(rule_begin(rules), NFT_CMP_EQ);
		flowsig_rule_extension(rules->batch, IPPROTO_FRAGMENT,
				       offsetof(struct ip6_frag, ip6f_nxt), sizeof(*headers), 0);
		flowsig_rule_compare(rules->batch, NFT_CMP_EQ, &headers[i], sizeof(*headers));
		if (!rules->has_ports)
			match_multicast(rules->batch, IPV6);
		rule_end(rules, action);
	}
}

static void match_bytes(struct flowsig_nft_batch *batch, u32 offset, const void *bytes, u32 len)
{
	flowsig_rule_payload(batch, NFT_PAYLOAD_NETWORK_HEADER, offset, len, 0);
	flowsig_rule_compare(batch, NFT_CMP_EQ, bytes, len);
}

/* nft does not find IP behind a second VLAN tag or in LLC. The module does, and clears the mark. */
static void add_wrapped_rules(struct flowsig_rules *rules, enum action action)
{
	static const u16 tags[] = { ETH_P_8021Q, ETH_P_8021AD };
	static const u8 ouis[] = { 0, 0xf8 };
	u8 snap[8] = { 0xaa, 0xaa, 3 };
	u16 arp = htons(ETH_P_ARP);

	for (size_t i = 0; i < ARRAY_SIZE(tags); i++) {
		/* In the other order, "nft list ruleset" aborts. */
		match_bytes(rule_begin(rules), 2, &arp, sizeof(arp));
		match_ethertype(rules->batch, tags[i]);
		rule_end(rules, LEAVE);
		match_ethertype(rule_begin(rules), tags[i]);
		rule_end(rules, action);
	}
	for (size_t i = 0; i < FAMILIES * sizeof(ouis); i++) {
		snap[5] = ouis[i / FAMILIES];
		put_unaligned_be16(families[i % FAMILIES].ethertype, snap + 6);
		match_bytes(rule_begin(rules), 0, snap, sizeof(snap));
		match_ethertype(rules->batch, ETH_P_802_2);
		rule_end(rules, action);
	}
}

static void match_later_ipv4_fragment(struct flowsig_nft_batch *batch)
{
	u16 mask = htons(IP_OFFMASK), zero = 0;

	match_family(batch, IPV4);
	flowsig_rule_payload(batch, NFT_PAYLOAD_NETWORK_HEADER, offsetof(struct iphdr, frag_off),
			     sizeof(mask), 0);
	flowsig_rule_bitwise(batch, &mask, &zero, sizeof(mask));
	flowsig_rule_compare(batch, NFT_CMP_NEQ, &zero, sizeof(zero));
}

static void fill_chain(struct flowsig_rules *rules, const char *name, enum action action)
{
	rules->chain = name;
	if (action == DROP) {
		u32 zero = 0;

		rule_begin(rules);
		load_masked_mark(rules);
		flowsig_rule_compare(rules->batch, NFT_CMP_EQ, &zero, sizeof(zero));
		rule_end(rules, LEAVE);
	}
	if (rules->batch->family == NFPROTO_BRIDGE)
		add_buried_header_rules(rules, action);
	/* A packet whose protocol is not known fails this match too, and goes on. */
	match_meta(rule_begin(rules), NFT_META_L4PROTO, NFT_CMP_NEQ, IPPROTO_UDP);
	rule_end(rules, LEAVE);

	/*
	 * Without the module, IPv6 comes here in fragments. A datagram cannot
	 * complete without its first. The others have no port, and a match on
	 * one would read the flow label instead.
	 */
	match_fragment(rule_begin(rules), NFT_CMP_NEQ);
	rule_end(rules, LEAVE);
	if (rules->forward) {
		match_later_ipv4_fragment(rule_begin(rules));
		rule_end(rules, LEAVE);
	}

	add_cover_rules(rules, FLOWSIG_COVER_ENFORCED, action);
	add_cover_rules(rules, FLOWSIG_COVER_MONITORED, LEAVE);
	/* The user's rule has marked these, and the module needs that value. */
	add_mark_rules(rules, FLOWSIG_ENFORCE, action == MARK ? LEAVE : action);
	add_mark_rules(rules, FLOWSIG_MONITOR, LEAVE);
	add_port_rules(rules, action);
	add_hidden_port_rules(rules, action);
	if (rules->batch->family == NFPROTO_BRIDGE)
		add_wrapped_rules(rules, action);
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
void flowsig_fragment_chain_add(struct flowsig_nft_batch *batch, enum flowsig_nft_support support)
{
	struct flowsig_rules *rules =
		&(struct flowsig_rules){ .batch = batch, .chain = "fragments" };
	u8 missing = 0;

	flowsig_nft_batch_chain(batch, rules->chain, NF_INET_PRE_ROUTING, DEFRAG_PRIORITY - 1);
	match_family(rule_begin(rules), IPV4);
	rule_end(rules, LEAVE);

	match_family(rule_begin(rules), IPV6);
	match_first_header(batch, NFT_CMP_NEQ, IPPROTO_HOPOPTS);
	match_first_header(batch, NFT_CMP_NEQ, IPPROTO_DSTOPTS);
	match_first_header(batch, NFT_CMP_NEQ, IPPROTO_ROUTING);
	rule_end(rules, LEAVE);

	match_family(rule_begin(rules), IPV6);
	match_first_header(batch, NFT_CMP_EQ, IPPROTO_HOPOPTS);
	match_after_hop_by_hop(batch, NFT_CMP_NEQ, IPPROTO_DSTOPTS);
	match_after_hop_by_hop(batch, NFT_CMP_NEQ, IPPROTO_ROUTING);
	rule_end(rules, LEAVE);

	/*
	 * nft may give up on a long run of headers that conntrack follows. So "no
	 * fragment header" counts only if the search for the protocol got to the
	 * end, which it does not try past AH.
	 */
	match_family(rule_begin(rules), IPV6);
	match_meta(batch, NFT_META_L4PROTO, NFT_CMP_NEQ, IPPROTO_AH);
	flowsig_rule_extension(batch, IPPROTO_FRAGMENT, 0, sizeof(missing), NFT_EXTHDR_F_PRESENT);
	flowsig_rule_compare(batch, NFT_CMP_EQ, &missing, sizeof(missing));
	rule_end(rules, LEAVE);

	/* The second lookup knows the addresses of an interface that is in a VRF. */
	if (support == FLOWSIG_NFT_NOTRACK_AND_FIB) {
		match_routed_onward(rule_begin(rules), 0);
		match_routed_onward(batch, NFTA_FIB_F_IIF);
		rule_end(rules, LEAVE);
	}

	rule_begin(rules);
	if (support != FLOWSIG_NFT_NEITHER)
		flowsig_rule_notrack(batch);
	rule_end(rules, support == FLOWSIG_NFT_NEITHER ? DROP : LEAVE);
}

void flowsig_rules_add(struct flowsig_rules *rules, const char *select, const char *guard)
{
	for (int kind = 0; kind < FLOWSIG_COVER_KINDS; kind++)
		for (int family = 0; family < FAMILIES; family++)
			add_cover_sets(rules, kind, family);
	add_mark_set(rules, FLOWSIG_ENFORCE);
	add_mark_set(rules, FLOWSIG_MONITOR);
	add_port_set(rules);
	fill_chain(rules, select, MARK);
	fill_chain(rules, guard, DROP);
}
