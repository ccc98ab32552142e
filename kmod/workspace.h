/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Each CPU's working memory, and the lock that every call into the engine is made under.
 * On PREEMPT_RT, having bottom halves off does not keep another task on this CPU out.
 */
#ifndef FLOWSIG_WORKSPACE_H
#define FLOWSIG_WORKSPACE_H

#include "net.h"
#include "packet.h"

int flowsig_workspaces_init(void);
void flowsig_workspaces_uninit(void);

/*
 * Under RCU with bottom halves off, and ahead of any other lock of ours. It also covers this
 * CPU's counters of a flow, and has allocations charged to the cgroup that configured @fn.
 * It is let go while a packet is resumed, so nothing in the workspace outlasts that.
 */
void flowsig_workspace_lock(struct flowsig_net *fn);
void flowsig_workspace_unlock(void);
struct flowsig_workspace *flowsig_workspace(void);

/*
 * flowsig_skb_resume() for whoever has the lock. A tunnel or a local receiver can lead back here.
 */
static inline bool flowsig_workspace_resume(struct flowsig_net *fn, struct sk_buff *skb,
					    nf_hookfn *hook, struct nf_hook_state *state)
{
	bool resumed;

	flowsig_workspace_unlock();
	resumed = flowsig_skb_resume(skb, hook, state);
	flowsig_workspace_lock(fn);
	return resumed;
}

/* From now on that is the calling process's cgroup. The first needs fn->lock. */
void flowsig_memcg_adopt(struct flowsig_net *fn);
void flowsig_memcg_uninit(struct flowsig_net *fn);

#endif
