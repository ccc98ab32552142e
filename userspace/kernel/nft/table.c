// SPDX-License-Identifier: GPL-2.0
/*
 * Lays out the tables. A pair of chains (see rules.c) stands around each hook of the
 * module's that has enforcing flows. The flows of an interface have a pair of their own,
 * which the first jumps to. A packet is dropped if any chain that it passes says so.
 */
#include <stdio.h>
#include <stdlib.h>

#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>

#include "kernel/nft.h"
#include "kernel/nft/rules.h"

struct hook {
	u8 family;
	bool forward;
	u32 number;	/* a bridge's prerouting has the same as IP's */
	int priority;	/* the module's */
	const char *select, *guard;
};

static const struct hook input = {
	NFPROTO_INET, false, NF_INET_LOCAL_IN, FLOWSIG_HOOK_PRIORITY, "select", "guard",
};

static const struct hook router = {
	NFPROTO_INET, true, NF_INET_PRE_ROUTING, FLOWSIG_HOOK_PRIORITY, "forward_select",
	"forward_guard",
};

static const struct hook bridge = {
	NFPROTO_BRIDGE, true, NF_INET_PRE_ROUTING, FLOWSIG_BRIDGE_HOOK_PRIORITY, "forward_select",
	"forward_guard",
};

/* A user's rule at priority 0 marks too late for a bridge's hook, which must not pass for safe. */
#define LATE_GUARD "late_guard"

struct tables {
	struct flowsig_nft_batch batch;
	const struct flowsig_flow *flows;
	size_t count;
	u32 mask;
	struct flowsig_flow *chosen;	/* room for @count; they borrow their arrays */
	unsigned int pairs;
	bool guards_ipv6;
};

static bool is_at(const struct flowsig_flow *flow, const struct hook *hook)
{
	return flow->direction == FLOWSIG_VERIFY && flow->interfaces.forward == hook->forward;
}

static bool needs_rules(const struct flowsig_flow *flow, const struct hook *hook)
{
	return is_at(flow, hook) && flowsig_flow_enforces(flow) &&
	       (flow->group_count || flow->mark);
}

static bool hook_needs_rules(const struct tables *tables, const struct hook *hook)
{
	for (size_t i = 0; i < tables->count; i++)
		if (needs_rules(&tables->flows[i], hook))
			return true;
	return false;
}

/* For the flows that name @interface, or that name none. Returns false if none enforces. */
static bool rules_init(struct flowsig_rules *rules, struct tables *tables, const struct hook *hook,
		       const struct flowsig_interface *interface)
{
	bool needed = false;

	*rules = (struct flowsig_rules){
		.batch = &tables->batch, .flows = tables->chosen, .mask = tables->mask,
		.forward = hook->forward,
	};
	for (const struct flowsig_flow *flow = tables->flows; flow < tables->flows + tables->count;
	     flow++) {
		bool ours = interface ? flowsig_interfaces_have(&flow->interfaces, interface) :
					!flow->interfaces.count;

		if (!is_at(flow, hook) || (!ours && !flow->mark))
			continue;
		tables->chosen[rules->count] = *flow;
		/* The mark of another interface's flow must reach the module as it is. */
		if (!ours)
			tables->chosen[rules->count].mode = FLOWSIG_MONITOR;
		rules->count++;
		needed |= ours && needs_rules(flow, hook);
	}
	if (interface || hook->forward)
		snprintf(rules->suffix, sizeof(rules->suffix), "_%u", ++tables->pairs);
	return needed;
}

static void add_jump(struct flowsig_nft_batch *batch, const char *from, const char *to, u32 key,
		     const struct flowsig_interface *interface)
{
	flowsig_rule_begin(batch, from);
	if (interface) {
		flowsig_rule_meta(batch, key);
		flowsig_rule_compare(batch, NFT_CMP_EQ, interface->name, sizeof(interface->name));
	}
	flowsig_rule_end_jump(batch, to);
}

static void add_jumps(struct tables *tables, const struct hook *hook, const char *from,
		      const char *to, const struct flowsig_interface *interface)
{
	add_jump(&tables->batch, from, to, NFT_META_IIFNAME, interface);
	/* By the input hook, a packet in a VRF has that for its interface. */
	if (!hook->forward)
		add_jump(&tables->batch, from, to, NFT_META_SDIFNAME, interface);
}

static void add_pair(struct tables *tables, const struct hook *hook,
		     const struct flowsig_interface *interface)
{
	struct flowsig_text select, guard;
	struct flowsig_rules rules;

	if (!rules_init(&rules, tables, hook, interface))
		return;
	snprintf(select.s, sizeof(select.s), "%s%s", hook->select, rules.suffix);
	snprintf(guard.s, sizeof(guard.s), "%s%s", hook->guard, rules.suffix);
	if (*rules.suffix) {
		flowsig_nft_batch_chain(&tables->batch, select.s, FLOWSIG_NFT_NO_HOOK, 0);
		flowsig_nft_batch_chain(&tables->batch, guard.s, FLOWSIG_NFT_NO_HOOK, 0);
		add_jumps(tables, hook, hook->select, select.s, interface);
		add_jumps(tables, hook, hook->guard, guard.s, interface);
	}
	flowsig_rules_add(&rules, select.s, guard.s);
	if (hook == &bridge && rules.has_marks[FLOWSIG_ENFORCE]) {
		flowsig_nft_batch_chain(&tables->batch, LATE_GUARD, hook->number,
					FLOWSIG_HOOK_PRIORITY + 1);
		add_jumps(tables, hook, LATE_GUARD, guard.s, interface);
	}
	tables->guards_ipv6 |= flowsig_rules_guard_ipv6(&rules);
}

static void add_hook(struct tables *tables, const struct hook *hook)
{
	struct flowsig_interface names[FLOWSIG_MAX_GUARDED_INTERFACES];
	struct flowsig_interfaces done = { .at = names };
	struct flowsig_nft_batch *batch = &tables->batch;

	if (!hook_needs_rules(tables, hook))
		return;
	flowsig_nft_batch_table(batch);
	flowsig_nft_batch_chain(batch, hook->select, hook->number, hook->priority - 1);
	flowsig_nft_batch_chain(batch, hook->guard, hook->number, hook->priority + 1);
	for (const struct flowsig_flow *flow = tables->flows; flow < tables->flows + tables->count;
	     flow++) {
		for (size_t i = 0; needs_rules(flow, hook) && i < flow->interfaces.count; i++) {
			if (flowsig_interfaces_have(&done, &flow->interfaces.at[i]))
				continue;
			if (done.count == ARRAY_SIZE(names)) {
				batch->err = -E2BIG;
				return;
			}
			names[done.count++] = flow->interfaces.at[i];
			add_pair(tables, hook, &flow->interfaces.at[i]);
		}
	}
	add_pair(tables, hook, NULL);
}

static int write_tables(struct tables tables, enum flowsig_nft_support support)
{
	flowsig_nft_batch_init(&tables.batch);
	flowsig_nft_batch_clear(&tables.batch, NFPROTO_INET);
	add_hook(&tables, &input);
	add_hook(&tables, &router);
	if (tables.guards_ipv6)
		flowsig_fragment_chain_add(&tables.batch, support);
	/* Only a gateway needs a kernel that has this family. */
	if (hook_needs_rules(&tables, &bridge) || flowsig_nft_table_exists(NFPROTO_BRIDGE))
		flowsig_nft_batch_clear(&tables.batch, NFPROTO_BRIDGE);
	add_hook(&tables, &bridge);
	return flowsig_nft_batch_commit(&tables.batch);
}

int flowsig_nft_apply(const struct flowsig_flow *flows, size_t count, u32 mark_mask)
{
	/* Remembered, since asking for a missing expression runs modprobe each time. */
	static enum flowsig_nft_support known = FLOWSIG_NFT_NOTRACK_AND_FIB;
	struct tables tables = { .flows = flows, .count = count, .mask = mark_mask };
	enum flowsig_nft_support support = known;
	int err;

	/* With no bit to set, the guard would drop nothing. */
	if (!mark_mask && (hook_needs_rules(&tables, &input) || hook_needs_rules(&tables, &router)))
		return -EINVAL;
	tables.chosen = calloc(count + 1, sizeof(*tables.chosen));
	if (!tables.chosen)
		return -ENOMEM;
	while ((err = write_tables(tables, support)) == -ENOENT && support != FLOWSIG_NFT_NEITHER)
		support--;
	if (!err)
		known = support;
	free(tables.chosen);
	return err;
}

int flowsig_nft_remove(void)
{
	return flowsig_nft_apply(NULL, 0, 0);
}
