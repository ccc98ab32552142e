// SPDX-License-Identifier: GPL-2.0
/*
 * A sweep over the ports. Between two ports at which some range starts or ends,
 * the prefixes in play are fixed, and any two of them are nested or apart. The
 * widest ones on which all voters agree are kept, and each is stretched for as
 * long as it stays so.
 */
#include <stdlib.h>

#include "kernel/nft.h"
#include "kernel/nft/cover.h"

#define NO_CLAIM	U32_MAX
#define GROWTH		1024

/* A voter's wish to have a range in the cover. */
struct claim {
	const struct flowsig_range *range;
	u32 voter;
	u16 kept_min, kept_max;		/* the stretch being kept; 0 for none */
};

/* A claim, or with NO_CLAIM a range on which the voter has a say, starts or ends. */
struct edge {
	u32 port;
	u32 claim;
	u32 voter;
	bool starts;
};

struct voter {
	u32 ranges;	/* that give it a say on this port */
	u32 enclosing;	/* its claims on the stack */
};

struct sweep {
	struct flowsig_cover *cover;
	struct claim *claims;	/* each prefix ahead of those inside it */
	struct edge *edges;
	struct voter *voters;
	u64 *live;		/* a bit for each claim that includes this port */
	struct claim **stack;	/* the claims around the current one */
	size_t claim_count, edge_count;
	u32 quorum;		/* voters with a say on this port */
};

static int claim_compare(const void *left, const void *right)
{
	const struct flowsig_prefix *a = &((const struct claim *)left)->range->prefix;
	const struct flowsig_prefix *b = &((const struct claim *)right)->range->prefix;
	int order = memcmp(a->addr, b->addr, sizeof(a->addr));

	return order ? order : a->len - b->len;
}

static int edge_compare(const void *left, const void *right)
{
	return (int)((const struct edge *)left)->port - (int)((const struct edge *)right)->port;
}

static void add_edges(struct sweep *sweep, const struct flowsig_range *range, u32 claim, u32 voter)
{
	sweep->edges[sweep->edge_count++] = (struct edge){ range->port_min, claim, voter, true };
	sweep->edges[sweep->edge_count++] =
		(struct edge){ range->port_max + 1, claim, voter, false };
}

static void add_claims(struct sweep *sweep, const struct flowsig_range *ranges, size_t count,
		       u32 voter, bool ipv4)
{
	for (size_t i = 0; i < count; i++)
		if (flowsig_addr_is_ipv4(ranges[i].prefix.addr) == ipv4)
			sweep->claims[sweep->claim_count++] =
				(struct claim){ .range = &ranges[i], .voter = voter };
}

/* Groups are a plain union, so they share one voter. Exemptions need each guarding flow. */
static void add_flow(struct sweep *sweep, const struct flowsig_flow *flow, u32 index,
		     enum flowsig_cover_kind kind, bool ipv4)
{
	u32 voter = 0;

	if (kind == FLOWSIG_COVER_EXEMPT) {
		if (!flowsig_flow_guards_ports(flow))
			return;
		voter = index;
		add_claims(sweep, flow->allow, flow->allow_count, voter, ipv4);
	} else {
		if (flow->direction != FLOWSIG_VERIFY ||
		    flowsig_flow_enforces(flow) != (kind == FLOWSIG_COVER_ENFORCED))
			return;
		add_claims(sweep, flow->groups, flow->group_count, voter, ipv4);
	}
	for (size_t i = 0; i < flow->group_count; i++)
		add_edges(sweep, &flow->groups[i], NO_CLAIM, voter);
}

static int claim_flush(struct flowsig_cover *cover, const struct claim *claim)
{
	if (!claim->kept_min)
		return 0;
	if (cover->count == FLOWSIG_NFT_MAX_RANGES)
		return -E2BIG;
	if (cover->count % GROWTH == 0) {
		void *grown = reallocarray(cover->at, cover->count + GROWTH, sizeof(*cover->at));

		if (!grown)
			return -ENOMEM;
		cover->at = grown;
	}
	cover->at[cover->count++] =
		(struct flowsig_range){ claim->range->prefix, claim->kept_min, claim->kept_max };
	return 0;
}

static int claim_keep(struct flowsig_cover *cover, struct claim *claim, u16 min, u16 max)
{
	int err = 0;

	if (!claim->kept_min || claim->kept_max + 1 != min) {
		err = claim_flush(cover, claim);
		claim->kept_min = min;
	}
	claim->kept_max = max;
	return err;
}

static bool claim_encloses(const struct claim *outer, const struct claim *inner)
{
	return flowsig_prefix_covers(&outer->range->prefix, inner->range->prefix.addr);
}

static int sweep_ports(struct sweep *sweep, u16 min, u16 max)
{
	size_t depth = 0;
	u32 votes = 0;
	int err = 0;

	for (size_t word = 0; word < DIV_ROUND_UP(sweep->claim_count, 64); word++) {
		for (u64 bits = sweep->live[word]; bits && !err; bits &= bits - 1) {
			struct claim *claim = &sweep->claims[word * 64 + __builtin_ctzll(bits)];
			struct voter *voter = &sweep->voters[claim->voter];

			if (!voter->ranges)
				continue;
			while (depth && !claim_encloses(sweep->stack[depth - 1], claim))
				votes -= !--sweep->voters[sweep->stack[--depth]->voter].enclosing;
			if (votes == sweep->quorum)
				continue;	/* inside one that is kept */
			sweep->stack[depth++] = claim;
			votes += !voter->enclosing++;
			if (votes == sweep->quorum)
				err = claim_keep(sweep->cover, claim, min, max);
		}
	}
	while (depth)
		sweep->voters[sweep->stack[--depth]->voter].enclosing = 0;
	return err;
}

static void sweep_cross(struct sweep *sweep, const struct edge *edge)
{
	struct voter *voter = &sweep->voters[edge->voter];

	if (edge->claim != NO_CLAIM)
		sweep->live[edge->claim / 64] ^= 1ULL << edge->claim % 64;
	else if (edge->starts)
		sweep->quorum += !voter->ranges++;
	else
		sweep->quorum -= !--voter->ranges;
}

static int sweep_run(struct sweep *sweep)
{
	int err = 0;

	qsort(sweep->claims, sweep->claim_count, sizeof(*sweep->claims), claim_compare);
	for (size_t i = 0; i < sweep->claim_count; i++)
		add_edges(sweep, sweep->claims[i].range, i, sweep->claims[i].voter);
	qsort(sweep->edges, sweep->edge_count, sizeof(*sweep->edges), edge_compare);

	for (size_t i = 0; i + 1 < sweep->edge_count && !err; i++) {
		const struct edge *edge = &sweep->edges[i];

		sweep_cross(sweep, edge);
		if (sweep->quorum && edge[1].port != edge->port)
			err = sweep_ports(sweep, edge->port, edge[1].port - 1);
	}
	for (size_t i = 0; i < sweep->claim_count && !err; i++)
		err = claim_flush(sweep->cover, &sweep->claims[i]);
	return err;
}

int flowsig_cover_build(struct flowsig_cover *cover, const struct flowsig_flow *flows,
			size_t count, enum flowsig_cover_kind kind, bool ipv4)
{
	struct sweep sweep = { .cover = cover };
	size_t ranges = 1;
	int err = -ENOMEM;

	for (size_t i = 0; i < count; i++)
		ranges += flows[i].group_count + flows[i].allow_count;

	sweep.claims = calloc(ranges, sizeof(*sweep.claims));
	sweep.edges = calloc(4 * ranges, sizeof(*sweep.edges));
	sweep.voters = calloc(count + 1, sizeof(*sweep.voters));
	sweep.live = calloc(DIV_ROUND_UP(ranges, 64), sizeof(*sweep.live));
	sweep.stack = calloc(ranges, sizeof(*sweep.stack));
	if (sweep.claims && sweep.edges && sweep.voters && sweep.live && sweep.stack) {
		for (size_t i = 0; i < count; i++)
			add_flow(&sweep, &flows[i], i, kind, ipv4);
		err = sweep.claim_count ? sweep_run(&sweep) : 0;
	}
	free(sweep.stack);
	free(sweep.live);
	free(sweep.voters);
	free(sweep.edges);
	free(sweep.claims);
	return err;
}
