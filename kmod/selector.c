// SPDX-License-Identifier: GPL-2.0
/*
 * Destinations and marks share one hash table. The administrator chooses its
 * keys, so the hash needs no secret.
 */
#include <linux/hash.h>
#include <linux/slab.h>

#include "core/base/range.h"
#include "selector.h"

struct flowsig_selector_entry {
	struct flowsig_selector_entry *next;
	const struct flowsig_policy *policy;
	const struct flowsig_range *range;	/* NULL for a mark */
};

static struct flowsig_selector_entry **bucket(const struct flowsig_selector *selector, u64 key)
{
	return &selector->buckets[hash_64(key, selector->bucket_bits)];
}

static u64 destination_key(const u8 prefix[16], struct flowsig_selector_class class, u16 port)
{
	u64 key = get_unaligned_be64(prefix) * GOLDEN_RATIO_64 + get_unaligned_be64(prefix + 8);

	key = (key ^ key >> 32) * GOLDEN_RATIO_64 + class.prefix_len;
	return class.one_port ? key + ((u64)port << 8) : key;
}

static void add_entry(struct flowsig_selector *selector, u64 key,
		      const struct flowsig_policy *policy, const struct flowsig_range *range)
{
	struct flowsig_selector_entry *entry = &selector->entries[selector->entry_count++];
	struct flowsig_selector_entry **head = bucket(selector, key);

	*entry = (struct flowsig_selector_entry){ *head, policy, range };
	*head = entry;
}

static void add_class(struct flowsig_selector *selector, struct flowsig_selector_class class)
{
	for (unsigned int i = 0; i < selector->class_count; i++)
		if (selector->classes[i].prefix_len == class.prefix_len &&
		    selector->classes[i].one_port == class.one_port)
			return;
	selector->classes[selector->class_count++] = class;
}

static void add_policy(struct flowsig_selector *selector, const struct flowsig_policy *policy)
{
	for (unsigned int i = 0; i < policy->group_count; i++) {
		const struct flowsig_range *range = &policy->groups[i];
		struct flowsig_selector_class class = {
			.prefix_len = range->prefix.len,
			.one_port = range->port_min == range->port_max,
		};

		add_class(selector, class);
		add_entry(selector, destination_key(range->prefix.addr, class, range->port_min),
			  policy, range);
		if (policy->port_guard)
			bitmap_set(selector->guarded_ports, range->port_min,
				   range->port_max - range->port_min + 1);
	}
	if (policy->mark) {
		add_entry(selector, policy->mark, policy, NULL);
		selector->flows.has_marks = true;
	}
	if (policy->port_guard)
		selector->guards[selector->guard_count++] = policy;
	__set_bit(policy->control_port, selector->control_ports);
	selector->flows.tolerance = max(selector->flows.tolerance, policy->rx.tolerance);
	selector->flows.has_unbound |= policy->rx.unbound;
	selector->enforcing |= !policy->monitor;
}

struct flowsig_selector *flowsig_selector_build(struct flowsig_net *fn,
						enum flowsig_direction direction,
						const struct flowsig_net_flow *without,
						const struct flowsig_policy *with)
{
	unsigned int flows = fn->flow_count[direction] + 1, bits;
	unsigned int entries = flows + (with ? with->group_count : 0);
	struct flowsig_selector *selector;
	struct flowsig_net_flow *flow;

	lockdep_assert_held(&fn->lock);
	list_for_each_entry(flow, &fn->flows, link)
		if (flow->direction == direction)
			entries += flowsig_flow_next_policy(flow)->group_count;
	bits = order_base_2(entries) + 1;

	selector = kvzalloc(struct_size(selector, storage, BIT(bits) + flows) +
			    entries * sizeof(*selector->entries), GFP_KERNEL);
	if (!selector)
		return NULL;
	selector->mark_mask = fn->mark_mask;
	selector->bucket_bits = bits;
	selector->buckets = (void *)selector->storage;
	selector->guards = (void *)(selector->buckets + BIT(bits));
	selector->entries = (void *)(selector->guards + flows);

	list_for_each_entry(flow, &fn->flows, link)
		if (flow->direction == direction && flow != without)
			add_policy(selector, flowsig_flow_next_policy(flow));
	if (with)
		add_policy(selector, with);
	return selector;
}

void flowsig_selector_publish(struct flowsig_net *fn, enum flowsig_direction direction,
			      struct flowsig_selector *selector)
{
	selector = rcu_replace_pointer(fn->selector[direction], selector,
				       lockdep_is_held(&fn->lock));
	if (selector)
		kvfree_rcu(selector, rcu);
}

void flowsig_selector_note_modes(struct flowsig_net *fn)
{
	struct flowsig_net_flow *flow;
	bool enforcing = false;

	list_for_each_entry(flow, &fn->flows, link)
		if (flow->direction == FLOWSIG_VERIFY)
			enforcing |= !flowsig_flow_policy(flow)->monitor;
	WRITE_ONCE(flowsig_selector(fn, FLOWSIG_VERIFY)->enforcing, enforcing);
}

static const struct flowsig_policy *cover(const struct flowsig_selector *selector,
					  const u8 group[16], u16 port)
{
	const struct flowsig_selector_entry *entry;
	u8 prefix[16];

	for (unsigned int i = 0; i < selector->class_count; i++) {
		flowsig_addr_mask(prefix, group, selector->classes[i].prefix_len);
		entry = *bucket(selector, destination_key(prefix, selector->classes[i], port));
		for (; entry; entry = entry->next)
			if (entry->range && flowsig_ranges_cover(entry->range, 1, group, port))
				return entry->policy;
	}
	return NULL;
}

const struct flowsig_rx_policy *flowsig_host_policy(struct flowsig_rx_env *env, const u8 group[16],
						    u16 port)
{
	const struct flowsig_selector *selector = flowsig_selector(flowsig_rx_net(env),
								   FLOWSIG_VERIFY);
	const struct flowsig_policy *policy = selector ? cover(selector, group, port) : NULL;

	return policy ? &policy->rx : NULL;
}

const struct flowsig_rx_flows *flowsig_selector_flows(struct flowsig_net *fn)
{
	const struct flowsig_selector *selector = flowsig_selector(fn, FLOWSIG_VERIFY);
	static const struct flowsig_rx_flows none;

	return selector ? &selector->flows : &none;
}

const struct flowsig_policy *flowsig_selector_find(const struct flowsig_selector *selector,
						   const struct flowsig_packet *packet)
{
	u32 mark = packet->skb->mark & selector->mark_mask;
	const struct flowsig_selector_entry *entry;
	const struct flowsig_policy *policy;

	if (!packet->multicast)
		return NULL;
	policy = cover(selector, packet->datagram.ends.group, flowsig_packet_port(packet));
	if (policy || !mark || !selector->flows.has_marks)
		return policy;
	for (entry = *bucket(selector, mark); entry; entry = entry->next)
		if (entry->policy->mark == mark)
			return entry->policy;
	return NULL;
}

static bool policy_guards(const struct flowsig_policy *policy, const struct flowsig_packet *packet)
{
	u16 port = flowsig_packet_port(packet);

	for (unsigned int i = 0; i < policy->group_count; i++)
		if (port >= policy->groups[i].port_min && port <= policy->groups[i].port_max)
			return packet->misdirected ||
			       !flowsig_ranges_cover(policy->allow, policy->allow_count,
						     packet->datagram.ends.group, port);
	return false;
}

const struct flowsig_policy *flowsig_selector_guard(const struct flowsig_selector *selector,
						    const struct flowsig_packet *packet)
{
	const struct flowsig_policy *monitoring = NULL;

	if (!test_bit(flowsig_packet_port(packet), selector->guarded_ports))
		return NULL;
	for (unsigned int i = 0; i < selector->guard_count; i++) {
		const struct flowsig_policy *policy = selector->guards[i];

		if (!policy_guards(policy, packet))
			continue;
		if (!READ_ONCE(policy->monitor))
			return policy;
		monitoring = monitoring ?: policy;
	}
	return monitoring;
}
