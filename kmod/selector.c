// SPDX-License-Identifier: GPL-2.0
/*
 * Destinations, marks and the addresses of gateway flows share one hash table. The
 * administrator chooses its keys, so the hash needs no secret.
 */
#include <linux/hash.h>
#include <linux/slab.h>

#include "selector.h"

struct flowsig_selector_entry {
	struct flowsig_selector_entry *next;
	const struct flowsig_policy *policy;
	const struct flowsig_range *range;	/* NULL for a mark */
	bool any_port;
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

static u64 address_key(const u8 prefix[16], u8 prefix_len)
{
	return ~destination_key(prefix, (struct flowsig_selector_class){ prefix_len }, 0);
}

static void add_entry(struct flowsig_selector *selector, u64 key,
		      const struct flowsig_policy *policy, const struct flowsig_range *range,
		      bool any_port)
{
	struct flowsig_selector_entry *entry = &selector->entries[selector->entry_count++];
	struct flowsig_selector_entry **head = bucket(selector, key);

	*entry = (struct flowsig_selector_entry){ *head, policy, range, any_port };
	*head = entry;
}

static unsigned int narrowness(struct flowsig_selector_class class)
{
	return 2 * class.prefix_len + class.one_port;
}

static void add_class(struct flowsig_selector_classes *classes, struct flowsig_selector_class class)
{
	struct flowsig_selector_class *at = classes->at, *end = at + classes->count;

	while (at < end && narrowness(*at) > narrowness(class))
		at++;
	if (at < end && narrowness(*at) == narrowness(class))
		return;
	memmove(at + 1, at, (end - at) * sizeof(*at));
	*at = class;
	classes->count++;
}

/* A mark could be on a packet to any address, which is the prefix of no bits. */
static void add_address(struct flowsig_selector *selector, const struct flowsig_policy *policy,
			const struct flowsig_range *range)
{
	static const struct flowsig_prefix any;
	const struct flowsig_prefix *prefix = range ? &range->prefix : &any;

	if (!policy->interfaces.forward)
		return;
	add_class(&selector->address_classes, (struct flowsig_selector_class){ prefix->len });
	add_entry(selector, address_key(prefix->addr, prefix->len), policy, range, true);
}

static unsigned int entries_of(const struct flowsig_policy *policy)
{
	return (policy->group_count + 1) * (policy->interfaces.forward ? 2 : 1);
}

static bool enforces_locally(const struct flowsig_policy *policy)
{
	return !policy->monitor && !policy->interfaces.forward;
}

static void add_policy(struct flowsig_selector *selector, const struct flowsig_policy *policy)
{
	for (unsigned int i = 0; i < policy->group_count; i++) {
		const struct flowsig_range *range = &policy->groups[i];
		struct flowsig_selector_class class = {
			.prefix_len = range->prefix.len,
			.one_port = range->port_min == range->port_max,
		};

		add_class(&selector->classes, class);
		add_entry(selector, destination_key(range->prefix.addr, class, range->port_min),
			  policy, range, false);
		add_address(selector, policy, range);
		if (policy->port_guard)
			bitmap_set(selector->guarded_ports, range->port_min,
				   range->port_max - range->port_min + 1);
	}
	if (policy->mark) {
		add_entry(selector, policy->mark, policy, NULL, false);
		add_address(selector, policy, NULL);
		selector->flows.has_marks = true;
	}
	if (policy->port_guard)
		selector->guards[selector->guard_count++] = policy;
	if (!policy->interfaces.forward)
		__set_bit(policy->control_port, selector->control_ports);
	selector->flows.tolerance = max(selector->flows.tolerance, policy->rx.tolerance);
	selector->flows.has_unbound |= policy->rx.unbound;
	selector->flows.has_authorities |= policy->rx.authority_count > 0;
	selector->has_gateways |= policy->interfaces.forward;
	selector->enforcing |= enforces_locally(policy);
}

struct flowsig_selector *flowsig_selector_build(struct flowsig_net *fn,
						enum flowsig_direction direction,
						const struct flowsig_net_flow *without,
						const struct flowsig_policy *with)
{
	unsigned int flows = fn->flow_count[direction] + 1, bits;
	unsigned int entries = with ? entries_of(with) : 1;
	struct flowsig_selector *selector;
	struct flowsig_net_flow *flow;

	lockdep_assert_held(&fn->lock);
	list_for_each_entry(flow, &fn->flows, link)
		if (flow->direction == direction)
			entries += entries_of(flowsig_flow_next_policy(flow));
	bits = order_base_2(entries) + 1;

	selector = kvzalloc(struct_size(selector, storage, BIT(bits) + flows) +
			    entries * sizeof(*selector->entries), GFP_KERNEL_ACCOUNT);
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
			enforcing |= enforces_locally(flowsig_flow_policy(flow));
	WRITE_ONCE(flowsig_selector(fn, FLOWSIG_VERIFY)->enforcing, enforcing);
}

/*
 * Interfaces go by name, so they can come and go. A verify flow also keeps the one
 * that it last saw under a name, or renaming that would open it. A sign flow does not,
 * since it would then sign for whatever had the name for a moment.
 */
static bool applies(const struct flowsig_policy *policy, const struct flowsig_packet *packet)
{
	const struct flowsig_interfaces *interfaces = &policy->interfaces;

	if (interfaces->forward != flowsig_packet_at_gateway(packet))
		return false;
	for (size_t i = 0; i < interfaces->count; i++) {
		bool known = READ_ONCE(policy->named[i]) == packet->ifindex;

		if (flowsig_interface_equal(&interfaces->at[i], &packet->interface)) {
			if (!known)
				WRITE_ONCE(policy->named[i], packet->ifindex);
			return true;
		}
		if (known && policy->flow->direction == FLOWSIG_VERIFY)
			return true;
	}
	return !interfaces->count;
}

static unsigned int ports_in(const struct flowsig_selector_entry *entry)
{
	return entry->range->port_max - entry->range->port_min;
}

/* Groups that overlap are nested, so the narrowest is in the first class that has any. */
static const struct flowsig_policy *cover(const struct flowsig_selector *selector,
					  const struct flowsig_packet *where, const u8 group[16],
					  u16 port)
{
	const struct flowsig_selector_entry *entry, *best = NULL;
	u8 prefix[16];

	for (unsigned int i = 0; !best && i < selector->classes.count; i++) {
		struct flowsig_selector_class class = selector->classes.at[i];

		flowsig_addr_mask(prefix, group, class.prefix_len);
		entry = *bucket(selector, destination_key(prefix, class, port));
		for (; entry; entry = entry->next)
			if (entry->range && entry->range->prefix.len == class.prefix_len &&
			    !entry->any_port && class.one_port == !ports_in(entry) &&
			    flowsig_ranges_cover(entry->range, 1, group, port) &&
			    (!best || ports_in(entry) < ports_in(best)) &&
			    (!where || applies(entry->policy, where)))
				best = entry;
	}
	return best ? best->policy : NULL;
}

const struct flowsig_rx_policy *flowsig_host_policy(struct flowsig_rx_env *env, const u8 group[16],
						    u16 port)
{
	const struct flowsig_rx_ctx *ctx = container_of(env, struct flowsig_rx_ctx, env);
	const struct flowsig_selector *selector = flowsig_selector(ctx->fn, FLOWSIG_VERIFY);
	const struct flowsig_policy *policy = selector ? cover(selector, ctx->packet, group, port) :
							 NULL;

	return policy ? &policy->rx : NULL;
}

const struct flowsig_rx_flows *flowsig_selector_flows(struct flowsig_net *fn)
{
	const struct flowsig_selector *selector = flowsig_selector(fn, FLOWSIG_VERIFY);
	static const struct flowsig_rx_flows none;

	return selector ? &selector->flows : &none;
}

static const struct flowsig_policy *find(const struct flowsig_selector *selector,
					 const struct flowsig_packet *packet,
					 const struct flowsig_packet *where)
{
	u32 mark = packet->skb->mark & selector->mark_mask;
	const struct flowsig_selector_entry *entry;
	const struct flowsig_policy *policy;

	if (!packet->multicast)
		return NULL;
	policy = cover(selector, where, packet->datagram.ends.group, flowsig_packet_port(packet));
	if (policy || !mark || !selector->flows.has_marks)
		return policy;
	for (entry = *bucket(selector, mark); entry; entry = entry->next)
		if (entry->policy->mark == mark && (!where || applies(entry->policy, where)))
			return entry->policy;
	return NULL;
}

const struct flowsig_policy *flowsig_selector_find(const struct flowsig_selector *selector,
						   const struct flowsig_packet *packet)
{
	return find(selector, packet, packet);
}

const struct flowsig_policy *flowsig_selector_find_anywhere(const struct flowsig_selector *selector,
							    const struct flowsig_packet *packet)
{
	return find(selector, packet, NULL);
}

const struct flowsig_policy *flowsig_selector_missed(const struct flowsig_selector *selector,
						     const struct flowsig_packet *packet)
{
	const struct flowsig_policy *policy;

	if (!selector->has_gateways || !selector->flows.has_marks)
		return NULL;
	policy = find(selector, packet, NULL);
	return policy && policy->mark && policy->interfaces.forward ? policy : NULL;
}

static const struct flowsig_policy *at_address(const struct flowsig_selector *selector,
					       const struct flowsig_packet *packet,
					       const struct flowsig_packet *where, u16 control_port)
{
	const u8 *group = packet->datagram.ends.group;
	const struct flowsig_selector_entry *entry;
	const struct flowsig_policy *found = NULL;
	u8 prefix[16];

	for (unsigned int i = 0; packet->multicast && i < selector->address_classes.count; i++) {
		u8 len = selector->address_classes.at[i].prefix_len;

		flowsig_addr_mask(prefix, group, len);
		for (entry = *bucket(selector, address_key(prefix, len)); entry;
		     entry = entry->next) {
			const struct flowsig_policy *policy = entry->policy;

			if (!entry->any_port ||
			    (control_port && control_port != policy->control_port) ||
			    (entry->range &&
			     !flowsig_prefix_covers(&entry->range->prefix, group)) ||
			    (where && !applies(policy, where)))
				continue;
			if (control_port ? policy->keeps_proofs : !READ_ONCE(policy->monitor))
				return policy;
			found = policy;
		}
	}
	return found;
}

const struct flowsig_policy *flowsig_selector_at_address(const struct flowsig_selector *selector,
							 const struct flowsig_packet *packet,
							 u16 control_port)
{
	return at_address(selector, packet, packet, control_port);
}

bool flowsig_selector_may_concern(const struct flowsig_selector *selector,
				  const struct flowsig_packet *packet)
{
	return packet->hides_port ||
	       test_bit(flowsig_packet_port(packet), selector->guarded_ports) ||
	       at_address(selector, packet, NULL, 0);
}

static bool policy_guards(const struct flowsig_policy *policy, const struct flowsig_packet *packet)
{
	u16 port = flowsig_packet_port(packet);

	if (!applies(policy, packet))
		return false;
	if (packet->hides_port)
		return true;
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

	if (!packet->hides_port && !test_bit(flowsig_packet_port(packet), selector->guarded_ports))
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
