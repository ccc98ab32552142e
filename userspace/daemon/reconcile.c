// SPDX-License-Identifier: GPL-2.0
/*
 * The kernel lets no two flows share a destination or mark even for a moment, and
 * a packet that finds no flow is lost. So new flows start with nothing, old ones
 * end with nothing, and in between all change in one step.
 */
#include <stdlib.h>

#include "daemon/reconcile.h"

struct changes {
	struct flowsig_module *module;
	const struct flowsig_flows *now;
	const struct flowsig_flows *wanted;
	struct flowsig_flow *at;	/* they borrow their arrays */
	size_t count;
};

static int report(const struct flowsig_module *module, const struct flowsig_flow *flow, int err)
{
	if (err)
		flowsig_error("[%s %s] %s", flowsig_direction_name(flow->direction), flow->name,
			      flowsig_module_error(module));
	return err;
}

static const struct flowsig_flow *namesake(const struct flowsig_flows *flows,
					   const struct flowsig_flow *flow)
{
	return flowsig_flows_find(flows, flow->name, flow->direction);
}

static void changes_list(struct changes *changes, enum flowsig_direction direction)
{
	changes->count = 0;
	for (size_t i = 0; i < changes->now->count; i++) {
		const struct flowsig_flow *flow = &changes->now->at[i];

		if (flow->direction == direction && !namesake(changes->wanted, flow))
			changes->at[changes->count++] = flowsig_flow_selecting(flow, NULL);
	}
	for (size_t i = 0; i < changes->wanted->count; i++) {
		const struct flowsig_flow *flow = &changes->wanted->at[i];
		const struct flowsig_flow *old = namesake(changes->now, flow);

		if (flow->direction == direction && !(old && flowsig_flow_equal(old, flow)))
			changes->at[changes->count++] = *flow;
	}
}

static int set_empty(struct flowsig_module *module, const struct flowsig_flow *flow)
{
	const struct flowsig_flow empty = flowsig_flow_selecting(flow, NULL);

	return flowsig_module_set_flow(module, &empty, 0, 1);
}

static int set_together(const struct changes *changes)
{
	int err = 0;

	for (size_t i = 0; !err && i < changes->count; i++)
		if (!namesake(changes->now, &changes->at[i]))
			err = set_empty(changes->module, &changes->at[i]);
	for (size_t i = 0; !err && i < changes->count; i++)
		err = flowsig_module_set_flow(changes->module, &changes->at[i], i, changes->count);
	return err;
}

static int delete_unwanted(const struct changes *changes)
{
	int err = 0;

	for (const struct flowsig_flow *flow = changes->at;
	     !err && flow < changes->at + changes->count; flow++)
		if (!namesake(changes->wanted, flow))
			err = report(changes->module, flow,
				     flowsig_module_del_flow(changes->module, flow));
	return err;
}

/* Loses the packets of the flows whose groups change, for a moment. */
static int set_singly(const struct changes *changes)
{
	int err = delete_unwanted(changes);

	for (size_t i = 0; !err && changes->count > 1 && i < changes->count; i++) {
		const struct flowsig_flow *flow = &changes->at[i];
		const struct flowsig_flow *old = namesake(changes->now, flow);

		if (old && namesake(changes->wanted, flow) && !flowsig_flow_selects_same(old, flow))
			err = report(changes->module, old, set_empty(changes->module, old));
	}
	for (const struct flowsig_flow *flow = changes->at;
	     !err && flow < changes->at + changes->count; flow++)
		if (namesake(changes->wanted, flow))
			err = report(changes->module, flow,
				     flowsig_module_set_flow(changes->module, flow, 0, 1));
	return err;
}

/*
 * The one step fails under the first release's module, and if there is no room for
 * old and new flows side by side. Any other cause shows again, with its flow's name.
 */
static int changes_make(const struct changes *changes)
{
	if (changes->count > 1 && changes->now->count && !set_together(changes))
		return delete_unwanted(changes);
	return set_singly(changes);
}

int flowsig_reconcile(struct flowsig_module *module, const struct flowsig_flows *now,
		      const struct flowsig_flows *wanted)
{
	struct changes changes = {
		.module = module, .now = now, .wanted = wanted,
		.at = calloc(now->count + wanted->count + 1, sizeof(*changes.at)),
	};
	enum flowsig_direction first = FLOWSIG_VERIFY;
	long growth = 0;
	int err = 0;

	if (!changes.at)
		return flowsig_fail(-ENOMEM, "out of memory");
	/* The direction that loses flows makes room for the other's. */
	for (size_t i = 0; i < now->count; i++)
		growth -= now->at[i].direction == first;
	for (size_t i = 0; i < wanted->count; i++)
		growth += wanted->at[i].direction == first;
	for (int turn = 0; !err && turn < 2; turn++) {
		changes_list(&changes, turn == (growth > 0) ? first : FLOWSIG_SIGN);
		err = changes_make(&changes);
	}
	free(changes.at);
	return err;
}
