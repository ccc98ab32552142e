// SPDX-License-Identifier: GPL-2.0
#include <linux/memcontrol.h>
#include <linux/local_lock.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>

#include "workspace.h"

struct cpu_state {
	local_lock_t lock;	/* covers the rest */
	struct mem_cgroup *outer;
	struct flowsig_workspace *work;
};

static DEFINE_PER_CPU(struct cpu_state, cpus) = { .lock = INIT_LOCAL_LOCK(lock) };

void flowsig_workspace_lock(struct flowsig_net *fn)
{
	local_lock(&cpus.lock);
	__this_cpu_write(cpus.outer, compat_set_active_memcg(rcu_dereference(fn->memcg)));
}

void flowsig_workspace_unlock(void)
{
	(void)compat_set_active_memcg(__this_cpu_read(cpus.outer));
	local_unlock(&cpus.lock);
}

struct flowsig_workspace *flowsig_workspace(void)
{
	lockdep_assert_held(this_cpu_ptr(&cpus.lock));
	return __this_cpu_read(cpus.work);
}

void flowsig_memcg_adopt(struct flowsig_net *fn)
{
	struct mem_cgroup *ours = get_mem_cgroup_from_mm(current->mm), *former;

	former = rcu_replace_pointer(fn->memcg, ours, lockdep_is_held(&fn->lock));
	if (former && former != ours)
		synchronize_rcu_expedited();
	mem_cgroup_put(former);
}

void flowsig_memcg_uninit(struct flowsig_net *fn)
{
	mem_cgroup_put(rcu_access_pointer(fn->memcg));
}

void flowsig_workspaces_uninit(void)
{
	int cpu;

	for_each_possible_cpu(cpu)
		kvfree(per_cpu(cpus.work, cpu));
}

int flowsig_workspaces_init(void)
{
	int cpu;

	for_each_possible_cpu(cpu) {
		per_cpu(cpus.work, cpu) = kvmalloc_node(sizeof(struct flowsig_workspace),
							GFP_KERNEL, cpu_to_node(cpu));
		if (!per_cpu(cpus.work, cpu)) {
			flowsig_workspaces_uninit();
			return -ENOMEM;
		}
	}
	return 0;
}
