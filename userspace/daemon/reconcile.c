// SPDX-License-Identifier: GPL-2.0
/*
 * The kernel lets no two flows share a destination or mark even for a moment.
 * So flows first give up what others are to get, and only then take their own.
 */
#include "daemon/reconcile.h"

static int report(const struct flowsig_module *module, const struct flowsig_flow *flow, int err)
{
	if (err)
		flowsig_error("[%s %s] %s", flowsig_direction_name(flow->direction), flow->name,
			      flowsig_module_error(module));
	return err;
}

static bool is_claimed(const struct flowsig_flow *part, const struct flowsig_flow *heir,
		       const struct flowsig_flows *wanted)
{
	for (size_t i = 0; i < wanted->count; i++)
		if (&wanted->at[i] != heir && flowsig_flow_conflicts(part, &wanted->at[i]))
			return true;
	return false;
}

/* Keeps what no other flow wants, so that those streams go on undisturbed. */
static int give_up(struct flowsig_module *module, const struct flowsig_flow *flow,
		   const struct flowsig_flow *heir, const struct flowsig_flows *wanted)
{
	struct flowsig_range kept[FLOWSIG_MAX_GROUPS];
	struct flowsig_flow narrow = *flow;

	if (flowsig_flow_selects_same(flow, heir) || !is_claimed(flow, heir, wanted))
		return 0;
	narrow.mark = 0;
	narrow.groups = kept;
	narrow.group_count = 0;
	for (size_t i = 0; i < flow->group_count && i < ARRAY_SIZE(kept); i++) {
		const struct flowsig_flow part = {
			.direction = flow->direction,
			.groups = &flow->groups[i],
			.group_count = 1,
		};

		if (!is_claimed(&part, heir, wanted))
			kept[narrow.group_count++] = flow->groups[i];
	}
	return flowsig_module_set_flow(module, &narrow);
}

static int set_changed(struct flowsig_module *module, const struct flowsig_flows *now,
		       const struct flowsig_flows *wanted, bool growing)
{
	int err = 0;

	for (size_t i = 0; !err && i < wanted->count; i++) {
		const struct flowsig_flow *flow = &wanted->at[i];
		const struct flowsig_flow *old = flowsig_flows_find(now, flow->name,
								    flow->direction);

		if (growing == (!old || flow->group_count > old->group_count) &&
		    !(old && flowsig_flow_equal(old, flow)))
			err = report(module, flow, flowsig_module_set_flow(module, flow));
	}
	return err;
}

int flowsig_reconcile(struct flowsig_module *module, const struct flowsig_flows *now,
		      const struct flowsig_flows *wanted)
{
	int err = 0;

	for (size_t i = 0; !err && i < now->count; i++) {
		const struct flowsig_flow *flow = &now->at[i];
		const struct flowsig_flow *heir = flowsig_flows_find(wanted, flow->name,
								     flow->direction);

		err = report(module, flow, heir ? give_up(module, flow, heir, wanted) :
						  flowsig_module_del_flow(module, flow));
	}
	/* Shrinking before growing keeps the total within the limit on the way. */
	return err ?: set_changed(module, now, wanted, false) ?:
	       set_changed(module, now, wanted, true);
}
