// SPDX-License-Identifier: GPL-2.0 OR MIT
#include <stdlib.h>

#include "proto/flow.h"

#define COUNTER_ROW(id, name, directions, ...) \
	[FLOWSIG_##id] = { name, directions },
#define NET_COUNTER_ROW(id, name, ...) \
	[FLOWSIG_NET_##id] = name,

const char *flowsig_counter_name(const struct flowsig_flow *flow, enum flowsig_counter counter)
{
	static const struct {
		const char *name;
		unsigned int directions;
	} rows[] = { FLOWSIG_COUNTERS(COUNTER_ROW) };
	unsigned int own = flow->direction == FLOWSIG_SIGN ? FLOWSIG_ON_SIGN : FLOWSIG_ON_VERIFY;

	return rows[counter].directions & own ? rows[counter].name : NULL;
}

const char *flowsig_net_counter_name(enum flowsig_net_counter counter)
{
	static const char * const names[] = { FLOWSIG_NET_COUNTERS(NET_COUNTER_ROW) };

	return names[counter];
}

const char *flowsig_direction_name(enum flowsig_direction direction)
{
	return direction == FLOWSIG_SIGN ? "sign" : "verify";
}

const char *flowsig_mode_name(enum flowsig_mode mode)
{
	return mode == FLOWSIG_ENFORCE ? "enforce" : "monitor";
}

const char *flowsig_clock_name(enum flowsig_clock clock)
{
	if (clock == FLOWSIG_CLOCK_AUTO)
		return "auto";
	return clock == FLOWSIG_CLOCK_SYNC ? "sync" : "system";
}

const char *flowsig_release_name(enum flowsig_release release)
{
	if (release == FLOWSIG_RELEASE_PACED)
		return "paced";
	return release == FLOWSIG_RELEASE_BURST ? "burst" : "immediate";
}

struct flowsig_rx_policy flowsig_flow_rx_policy(const struct flowsig_flow *flow)
{
	return (struct flowsig_rx_policy){
		.trust = flow->trust,
		.trust_count = flow->trust_count,
		.authorities = flow->authorities,
		.authority_count = flow->authority_count,
		.unsigned_from = flow->sources,
		.unsigned_from_count = flow->source_count,
		.minimum = flow->minimum,
		.unbound = flow->unbound,
		.level = flow->verify_level,
		.clock = flow->clock,
		.clock_untrusted = flow->clock_untrusted,
		.tolerance = flowsig_flow_tolerance(flow),
	};
}

struct flowsig_tx_policy flowsig_flow_tx_policy(const struct flowsig_flow *flow)
{
	return (struct flowsig_tx_policy){
		.announce_interval = flow->announce_interval_us * NSEC_PER_USEC,
		.trailer = flow->trailer,
		.oversize = flow->oversize,
		.release = flow->release,
		.copies = flow->copies,
	};
}

bool flowsig_flow_has_group(const struct flowsig_flow *flow, const u8 group[16])
{
	for (size_t i = 0; i < flow->group_count; i++)
		if (flowsig_prefix_covers(&flow->groups[i].prefix, group))
			return true;
	return flow->mark && flowsig_addr_is_multicast(group);
}

bool flowsig_flow_has_authority(const struct flowsig_flow *flow,
				const struct flowsig_authority *authority)
{
	const struct flowsig_rx_policy policy = flowsig_flow_rx_policy(flow);

	return flowsig_policy_has_authority(&policy, authority);
}

void flowsig_flow_uninit(struct flowsig_flow *flow)
{
	free(flow->authorities);
	free(flow->groups);
	free(flow->trust);
	free(flow->allow);
	free(flow->interfaces.at);
	free(flow->sources);
	memset(flow, 0, sizeof(*flow));
}

/* No element has padding, so its bytes are its value. */
static bool same_array(const void *a, size_t a_count, const void *b, size_t b_count, size_t size)
{
	return a_count == b_count && (!a_count || !memcmp(a, b, a_count * size));
}

static bool same_sources(const struct flowsig_flow *a, const struct flowsig_flow *b)
{
	return same_array(a->sources, a->source_count, b->sources, b->source_count,
			  sizeof(*a->sources));
}

bool flowsig_flow_selects_same(const struct flowsig_flow *a, const struct flowsig_flow *b)
{
	const struct flowsig_interfaces *x = &a->interfaces, *y = &b->interfaces;

	return a->mark == b->mark && x->forward == y->forward &&
	       same_array(x->at, x->count, y->at, y->count, sizeof(*x->at)) &&
	       (a->direction == FLOWSIG_VERIFY || same_sources(a, b)) &&
	       same_array(a->groups, a->group_count, b->groups, b->group_count, sizeof(*a->groups));
}

struct flowsig_flow flowsig_flow_selecting(const struct flowsig_flow *flow,
					   const struct flowsig_flow *other)
{
	static const struct flowsig_flow none;
	struct flowsig_flow result = *flow;

	other = other ?: &none;
	result.groups = other->groups;
	result.group_count = other->group_count;
	result.mark = other->mark;
	result.interfaces = other->interfaces;
	if (flow->direction == FLOWSIG_SIGN) {
		result.sources = other->sources;
		result.source_count = other->source_count;
	}
	return result;
}

bool flowsig_flow_equal(const struct flowsig_flow *a, const struct flowsig_flow *b)
{
	return !strcmp(a->name, b->name) && a->direction == b->direction &&
	       flowsig_flow_selects_same(a, b) && a->control_port == b->control_port &&
	       a->release == b->release && a->mtu == b->mtu && same_sources(a, b) &&
	       a->keeps_proofs == b->keeps_proofs &&
	       a->announce_interval_us == b->announce_interval_us &&
	       a->block_period_us == b->block_period_us && a->block_size == b->block_size &&
	       a->trailer == b->trailer && a->oversize == b->oversize && a->copies == b->copies &&
	       a->mode == b->mode && a->port_guard == b->port_guard && a->unbound == b->unbound &&
	       a->verify_level == b->verify_level && a->max_age_us == b->max_age_us &&
	       a->clock == b->clock && a->clock_error_us == b->clock_error_us &&
	       a->clock_untrusted == b->clock_untrusted &&
	       a->minimum.signatures == b->minimum.signatures &&
	       a->minimum.modulus == b->minimum.modulus &&
	       same_array(a->trust, a->trust_count, b->trust, b->trust_count, sizeof(*a->trust)) &&
	       same_array(a->authorities, a->authority_count, b->authorities, b->authority_count,
			  sizeof(*a->authorities)) &&
	       same_array(a->allow, a->allow_count, b->allow, b->allow_count, sizeof(*a->allow));
}

const char *flowsig_flow_interface_key(const struct flowsig_flow *flow)
{
	return flow->interfaces.forward ? "forward_from" : "interface";
}

const char *flowsig_flow_source_key(const struct flowsig_flow *flow)
{
	return flow->direction == FLOWSIG_SIGN ? "source" : "unsigned_from";
}

/* Never of size 0, so that NULL means only failure. */
static void *copy_array(const void *from, size_t count, size_t size)
{
	void *to = calloc(count ?: 1, size);

	return to && count ? memcpy(to, from, count * size) : to;
}

int flowsig_flows_add(struct flowsig_flows *flows, const struct flowsig_flow *flow)
{
	struct flowsig_flow copy = *flow, *at;

	copy.groups = copy_array(flow->groups, flow->group_count, sizeof(*flow->groups));
	copy.trust = copy_array(flow->trust, flow->trust_count, sizeof(*flow->trust));
	copy.allow = copy_array(flow->allow, flow->allow_count, sizeof(*flow->allow));
	copy.interfaces.at = copy_array(flow->interfaces.at, flow->interfaces.count,
					sizeof(*flow->interfaces.at));
	copy.sources = copy_array(flow->sources, flow->source_count, sizeof(*flow->sources));
	copy.authorities = copy_array(flow->authorities, flow->authority_count,
				      sizeof(*flow->authorities));
	if (!copy.groups || !copy.trust || !copy.allow || !copy.interfaces.at || !copy.sources ||
	    !copy.authorities)
		goto err_copy;
	at = reallocarray(flows->at, flows->count + 1, sizeof(*at));
	if (!at)
		goto err_copy;
	flows->at = at;
	at[flows->count++] = copy;
	return 0;

err_copy:
	flowsig_flow_uninit(&copy);
	return -ENOMEM;
}

struct flowsig_flow *flowsig_flows_find(const struct flowsig_flows *flows, const char *name,
					enum flowsig_direction direction)
{
	for (size_t i = 0; i < flows->count; i++)
		if (flows->at[i].direction == direction && !strcmp(flows->at[i].name, name))
			return &flows->at[i];
	return NULL;
}

void flowsig_flows_uninit(struct flowsig_flows *flows)
{
	for (size_t i = 0; i < flows->count; i++)
		flowsig_flow_uninit(&flows->at[i]);
	free(flows->at);
	*flows = (struct flowsig_flows){};
}
