/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* A flow, as FLOWSIG_CMD_FLOW_SET takes it and FLOWSIG_CMD_FLOW_GET returns it. */
#ifndef FLOWSIG_PROTO_FLOW_H
#define FLOWSIG_PROTO_FLOW_H

#include "core/base/counters.h"
#include "core/base/interfaces.h"
#include "core/engine/trust.h"
#include "core/engine/tx.h"

#define FLOWSIG_MAX_GUARDED_INTERFACES 256	/* that verify flows name, in all */

/* Owns its arrays. Settings of the other direction are zero. */
struct flowsig_flow {
	char name[FLOWSIG_MAX_NAME + 1];
	enum flowsig_direction direction;
	struct flowsig_range *groups;
	size_t group_count;
	u32 mark;		/* 0: none */
	u16 control_port;
	enum flowsig_release release;
	struct flowsig_interfaces interfaces;
	struct flowsig_prefix *sources;		/* "source", or "unsigned_from" */
	size_t source_count;

	u32 announce_interval_us;
	u32 block_period_us;	/* 0: the sysctl */
	u32 block_size;		/* 0: the sysctl */
	u32 mtu;		/* 0: the default */
	enum flowsig_trailer trailer;
	enum flowsig_oversize oversize;
	u8 copies;

	enum flowsig_mode mode;
	bool port_guard;
	bool keeps_proofs;
	bool unbound;
	u8 verify_level;
	enum flowsig_clock clock;
	bool clock_untrusted;
	struct flowsig_minimum minimum;
	u32 max_age_us;
	u32 clock_error_us;
	struct flowsig_trust *trust;
	size_t trust_count;
	struct flowsig_authority *authorities;
	size_t authority_count;
	struct flowsig_range *allow;
	size_t allow_count;

	u64 counters[FLOWSIG_COUNTER_COUNT];
	u64 added_bytes;
	u64 delay_us;
	int unprotected_from;	/* the interface of the last such packet, or 0 */
};

/* Owns its flows. All zero is an empty list. */
struct flowsig_flows {
	struct flowsig_flow *at;
	size_t count;
};

/* Returns NULL for a counter of the other direction. */
const char *flowsig_counter_name(const struct flowsig_flow *flow, enum flowsig_counter counter);
const char *flowsig_net_counter_name(enum flowsig_net_counter counter);
const char *flowsig_direction_name(enum flowsig_direction direction);
const char *flowsig_mode_name(enum flowsig_mode mode);
const char *flowsig_clock_name(enum flowsig_clock clock);
const char *flowsig_release_name(enum flowsig_release release);

static inline bool flowsig_flow_enforces(const struct flowsig_flow *flow)
{
	return flow->direction == FLOWSIG_VERIFY && flow->mode == FLOWSIG_ENFORCE;
}

/* How far from now a block may be dated, in nanoseconds. */
static inline u64 flowsig_flow_tolerance(const struct flowsig_flow *flow)
{
	return ((u64)flow->max_age_us + flow->clock_error_us) * NSEC_PER_USEC;
}

/* What the engine needs of a flow. The first borrows its lists. */
struct flowsig_rx_policy flowsig_flow_rx_policy(const struct flowsig_flow *flow);
struct flowsig_tx_policy flowsig_flow_tx_policy(const struct flowsig_flow *flow);

/* At any port. A mark could be on a packet to any group. */
bool flowsig_flow_has_group(const struct flowsig_flow *flow, const u8 group[16]);
bool flowsig_flow_has_authority(const struct flowsig_flow *flow,
				const struct flowsig_authority *authority);

void flowsig_flow_uninit(struct flowsig_flow *flow);
/* Whether the two take the same packets. */
bool flowsig_flow_selects_same(const struct flowsig_flow *a, const struct flowsig_flow *b);
/* @flow as it would take the packets of @other, whose lists it borrows; none if that is NULL. */
struct flowsig_flow flowsig_flow_selecting(const struct flowsig_flow *flow,
					   const struct flowsig_flow *other);
/* Whether all but their counters and costs are the same. */
bool flowsig_flow_equal(const struct flowsig_flow *a, const struct flowsig_flow *b);
/* The keys of the config that give its interfaces and its sources. */
const char *flowsig_flow_interface_key(const struct flowsig_flow *flow);
const char *flowsig_flow_source_key(const struct flowsig_flow *flow);

/* Appends a deep copy. Returns 0 or -ENOMEM. */
int flowsig_flows_add(struct flowsig_flows *flows, const struct flowsig_flow *flow);
struct flowsig_flow *flowsig_flows_find(const struct flowsig_flows *flows, const char *name,
					enum flowsig_direction direction);
void flowsig_flows_uninit(struct flowsig_flows *flows);

#endif
