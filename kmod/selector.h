/* SPDX-License-Identifier: GPL-2.0 */
/* Which flow a packet belongs to: one direction's flows, rebuilt at each change. */
#ifndef FLOWSIG_SELECTOR_H
#define FLOWSIG_SELECTOR_H

#include "flow.h"
#include "packet.h"

#define FLOWSIG_PORTS (U16_MAX + 1)

/* Destinations that one probe of the table can find. */
struct flowsig_selector_class {
	u8 prefix_len;
	bool one_port;
};

/* The narrowest first. */
struct flowsig_selector_classes {
	unsigned int count;
	struct flowsig_selector_class at[2 * 129];
};

struct flowsig_selector {
	struct rcu_head rcu;
	struct flowsig_rx_flows flows;
	bool enforcing;		/* some flow of this host's is; the one field that changes */
	bool has_gateways;
	u32 mark_mask;

	struct flowsig_selector_classes classes;
	struct flowsig_selector_classes address_classes;	/* of gateway flows */
	unsigned int bucket_bits;
	struct flowsig_selector_entry **buckets;
	struct flowsig_selector_entry *entries;
	unsigned int entry_count;

	const struct flowsig_policy **guards;
	unsigned int guard_count;
	DECLARE_BITMAP(guarded_ports, FLOWSIG_PORTS);
	DECLARE_BITMAP(control_ports, FLOWSIG_PORTS);	/* of this host's own flows */

	void *storage[];
};

/* NULL if the direction has no flow. */
static inline struct flowsig_selector *flowsig_selector(struct flowsig_net *fn,
							enum flowsig_direction direction)
{
	return rcu_dereference_check(fn->selector[direction], lockdep_is_held(&fn->lock));
}

const struct flowsig_rx_flows *flowsig_selector_flows(struct flowsig_net *fn);

/* From the flows as they are, less @without and with @with; either may be NULL. */
struct flowsig_selector *flowsig_selector_build(struct flowsig_net *fn,
						enum flowsig_direction direction,
						const struct flowsig_net_flow *without,
						const struct flowsig_policy *with);
void flowsig_selector_publish(struct flowsig_net *fn, enum flowsig_direction direction,
			      struct flowsig_selector *selector);
void flowsig_selector_note_modes(struct flowsig_net *fn);

/*
 * Of the flows that apply where the packet is, the narrowest that covers its destination,
 * or else the one that its mark names. The second asks all flows.
 */
const struct flowsig_policy *flowsig_selector_find(const struct flowsig_selector *selector,
						   const struct flowsig_packet *packet);
const struct flowsig_policy *flowsig_selector_find_anywhere(const struct flowsig_selector *selector,
							    const struct flowsig_packet *packet);
/*
 * A gateway flow that could take a packet to this address, at any port. If @control_port
 * is not 0 it has that one, and keeps proofs if any does. Otherwise it enforces if any does.
 */
const struct flowsig_policy *flowsig_selector_at_address(const struct flowsig_selector *selector,
							 const struct flowsig_packet *packet,
							 u16 control_port);
/* Whether a gateway flow could take or guard the packet, if it came by the right interface. */
bool flowsig_selector_may_concern(const struct flowsig_selector *selector,
				  const struct flowsig_packet *packet);
/* The gateway flow whose mark the packet still has, past the hook that would have cleared it. */
const struct flowsig_policy *flowsig_selector_missed(const struct flowsig_selector *selector,
						     const struct flowsig_packet *packet);
/* The flow whose port guard stops a packet of no flow; an enforcing one if any does. */
const struct flowsig_policy *flowsig_selector_guard(const struct flowsig_selector *selector,
						    const struct flowsig_packet *packet);

#endif
