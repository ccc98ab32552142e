// SPDX-License-Identifier: GPL-2.0
#include <linux/notifier.h>
#include <linux/random.h>
#include <linux/suspend.h>

#include "session.h"

/* Odd from before a suspend until after the resume, so that no packet slips in between. */
static atomic_t generation;

static int on_power(struct notifier_block *block, unsigned long event, void *unused)
{
	atomic_or(1, &generation);
	if (event == PM_POST_SUSPEND || event == PM_POST_HIBERNATION || event == PM_POST_RESTORE)
		atomic_inc(&generation);
	return NOTIFY_DONE;
}

static int on_fork(struct notifier_block *block, unsigned long event, void *unused)
{
	atomic_add(2, &generation);
	return NOTIFY_DONE;
}

static struct notifier_block power_notifier = { .notifier_call = on_power };
static struct notifier_block fork_notifier = { .notifier_call = on_fork };

u32 flowsig_clock_generation(void)
{
	return atomic_read(&generation);
}

bool flowsig_clock_generation_is_current(u32 then)
{
	return then == flowsig_clock_generation() && !(then & 1);
}

bool flowsig_clock_is_void(const struct flowsig_net_session *session)
{
	return (session->synced || flowsig_session_timed(session)) &&
	       !flowsig_clock_generation_is_current(session->generation);
}

struct flowsig_moment flowsig_moment_for(const struct flowsig_net_session *session)
{
	return (struct flowsig_moment){
		.wall = ktime_get_real_ns(),
		.raw = session->synced ? ktime_get_raw_ns() : 0,
	};
}

/*
 * Some receivers bound the raw clock, through time replies, and others the wall
 * clock. A timed key must release nothing before both have reached its time.
 */
u64 flowsig_clock_signing(const struct flowsig_net_session *session, u64 wall)
{
	if (!flowsig_session_timed(session))
		return wall;
	return min(wall, session->core.not_before + (ktime_get_raw_ns() - session->raw_origin));
}

bool flowsig_clock_sender(const struct flowsig_net_session *session,
			  const struct flowsig_moment *moment, u64 *time)
{
	const struct flowsig_held_bound *held;

	if (!session->synced) {
		*time = moment->wall;
		return true;
	}
	held = rcu_dereference(session->bound);
	if (held)
		*time = flowsig_bound_at(&held->bound, moment->raw);
	return held;
}

bool flowsig_clock_bound(const struct flowsig_net_session *session,
			 const struct flowsig_moment *moment, u64 *time)
{
	if (session->synced)
		return flowsig_clock_sender(session, moment, time);
	*time = moment->wall + (u64)session->clock_error_us * NSEC_PER_USEC;
	return session->clock_error_us;
}

int flowsig_clock_init(void)
{
	int err = register_pm_notifier(&power_notifier);

	if (err)
		return err;
	err = register_random_vmfork_notifier(&fork_notifier);
	if (err)
		unregister_pm_notifier(&power_notifier);
	return err;
}

void flowsig_clock_uninit(void)
{
	unregister_random_vmfork_notifier(&fork_notifier);
	unregister_pm_notifier(&power_notifier);
}
