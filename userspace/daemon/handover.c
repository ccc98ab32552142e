// SPDX-License-Identifier: GPL-2.0
/*
 * A sign flow can take on a destination only once it has a session that covers it,
 * and a key takes a while to make. Until then the sign flows keep what they select,
 * and those that the config has dropped go on signing.
 */
#include "base/lock.h"
#include "daemon/daemon.h"
#include "daemon/reconcile.h"

void flowsig_known_refresh(struct flowsig_daemon *daemon)
{
	struct flowsig_flows flows;

	if (!daemon->installed || flowsig_module_get_flows(&daemon->module, &flows))
		return;
	flowsig_flows_uninit(&daemon->known);
	daemon->known = flows;
}

static const struct flowsig_flow *sign_flow(const struct flowsig_flows *flows,
					    const struct flowsig_flow *like)
{
	return flowsig_flows_find(flows, like->name, FLOWSIG_SIGN);
}

/* Whether some sign flow of @flows selects otherwise in @others, or is not there. */
static bool has_moved(const struct flowsig_flows *flows, const struct flowsig_flows *others)
{
	for (const struct flowsig_flow *flow = flows->at; flow < flows->at + flows->count; flow++)
		if (flow->direction == FLOWSIG_SIGN &&
		    !(sign_flow(others, flow) &&
		      flowsig_flow_selects_same(flow, sign_flow(others, flow))))
			return true;
	return false;
}

/* Whether a flow is to take some of the packets of a wider one. */
static bool overrides(const struct flowsig_flows *wanted, const struct flowsig_flows *now)
{
	for (const struct flowsig_flow *flow = wanted->at; flow < wanted->at + wanted->count;
	     flow++) {
		if (flow->direction != FLOWSIG_SIGN || sign_flow(now, flow))
			continue;
		for (size_t i = 0; i < now->count; i++)
			if (now->at[i].direction == FLOWSIG_SIGN &&
			    flowsig_ranges_overlap(flow->groups, flow->group_count,
						   now->at[i].groups, now->at[i].group_count))
				return true;
	}
	return false;
}

int flowsig_handover_plan(struct flowsig_flows *interim, const struct flowsig_flows *now,
			  const struct flowsig_flows *wanted)
{
	int err = 0;

	*interim = (struct flowsig_flows){};
	if (!has_moved(wanted, now) || !(has_moved(now, wanted) || overrides(wanted, now)))
		return 0;
	for (size_t i = 0; !err && i < wanted->count; i++) {
		struct flowsig_flow flow = wanted->at[i];

		if (flow.direction == FLOWSIG_SIGN)
			flow = flowsig_flow_selecting(&flow, sign_flow(now, &flow));
		err = flowsig_flows_add(interim, &flow);
	}
	for (size_t i = 0; !err && i < now->count; i++)
		if (now->at[i].direction == FLOWSIG_SIGN && !sign_flow(wanted, &now->at[i]))
			err = flowsig_flows_add(interim, &now->at[i]);
	if (err || interim->count > FLOWSIG_MAX_FLOWS)
		flowsig_flows_uninit(interim);
	return err ? flowsig_fail(err, "out of memory") : 0;
}

/* From what the kernel has now, so as to undo no "flowsig mode" or "flowsig flush". */
void flowsig_handover_finish(struct flowsig_daemon *daemon)
{
	const struct flowsig_flows *known = &daemon->known;
	int lock = flowsig_lock_changes(), err = 0;
	struct flowsig_flows final = {};

	flowsig_known_refresh(daemon);
	for (size_t i = 0; !err && i < known->count; i++) {
		const struct flowsig_flow *flow = &known->at[i];

		if (flow->direction == FLOWSIG_SIGN)
			flow = sign_flow(&daemon->runtime.config.flows, flow);
		err = flow ? flowsig_flows_add(&final, flow) : 0;
	}
	if (err || flowsig_reconcile(&daemon->module, known, &final))
		flowsig_error("the sign flows keep their former groups; send SIGHUP to try again");
	daemon->handover_at = 0;
	flowsig_known_refresh(daemon);
	flowsig_flows_uninit(&final);
	flowsig_unlock(lock);
}

void flowsig_handover_cover(const struct flowsig_daemon *daemon, const struct flowsig_flow *flow,
			    struct flowsig_session_params *params)
{
	const struct flowsig_flow *running = sign_flow(&daemon->known, flow);
	struct flowsig_range both[2 * FLOWSIG_MAX_SESSION_GROUPS];
	size_t count;

	flowsig_params_cover(params, flow->groups, flow->group_count);
	if (!daemon->handover_at || !running || flow->mark)
		return;
	count = params->group_count;
	memcpy(both, params->groups, count * sizeof(*both));
	flowsig_params_cover(params, running->groups, running->group_count);
	for (size_t i = 0; i < params->group_count; i++)
		if (!memmem(both, count * sizeof(*both), &params->groups[i], sizeof(*both)))
			both[count++] = params->groups[i];
	flowsig_params_cover(params, both, running->mark ? 0 : count);
}
