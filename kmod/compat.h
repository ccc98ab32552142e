/* SPDX-License-Identifier: GPL-2.0 */
/* Every difference between the supported kernels, 6.1 and later. */
#ifndef FLOWSIG_COMPAT_H
#define FLOWSIG_COMPAT_H

#include <linux/atomic.h>
#include <linux/errno.h>
#include <linux/hrtimer.h>
#include <linux/kernel.h>
#include <linux/list.h>
#include <linux/math64.h>
#include <linux/netdevice.h>
#include <linux/string.h>
#include <linux/types.h>
#include <linux/version.h>
#include <net/genetlink.h>

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 1, 0)
#error "flowsig needs Linux 6.1 or later"
#endif

#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 12, 0)
#include <linux/unaligned.h>
#else
#include <asm/unaligned.h>
#endif

#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 4, 10)
#include <net/gso.h>
#endif

/* Sysctl tables here end with an empty entry, which later kernels must not be shown. */
#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 6, 0)
#define register_net_sysctl_sz(net, path, table, size) register_net_sysctl(net, path, table)
#endif

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 11, 0)
#define compat_ctl_table struct ctl_table
#else
#define compat_ctl_table const struct ctl_table
#endif

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 10, 0)
static inline void compat_no_setup(struct net_device *dev)
{
}

#define alloc_netdev_dummy(private_len) \
	alloc_netdev(private_len, "dummy#", NET_NAME_UNKNOWN, compat_no_setup)
#endif

#ifndef GENL_MCAST_CAP_NET_ADMIN
#define GENL_MCAST_CAP_NET_ADMIN GENL_UNS_ADMIN_PERM
#endif

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 13, 0)
#define hrtimer_setup compat_hrtimer_setup
static inline void hrtimer_setup(struct hrtimer *timer,
				 enum hrtimer_restart (*function)(struct hrtimer *),
				 clockid_t clock, enum hrtimer_mode mode)
{
	hrtimer_init(timer, clock, mode);
	timer->function = function;
}
#endif

#endif
