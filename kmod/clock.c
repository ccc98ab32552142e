// SPDX-License-Identifier: GPL-2.0
#include <linux/notifier.h>
#include <linux/random.h>
#include <linux/suspend.h>

#include "clock.h"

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
