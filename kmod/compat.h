/* SPDX-License-Identifier: GPL-2.0 */
/* Every difference between the supported kernels, 5.10 and later. probes.mk finds them. */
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

#if LINUX_VERSION_CODE < KERNEL_VERSION(5, 10, 0)
#error "flowsig needs Linux 5.10 or later"
#endif

#ifdef HAVE_LINUX_UNALIGNED
#include <linux/unaligned.h>
#else
#include <asm/unaligned.h>
#endif

#ifdef HAVE_NET_GSO
#include <net/gso.h>
#endif

/* Sysctl tables here end with an empty entry, which later kernels must not be shown. */
#ifndef HAVE_SYSCTL_SIZE
#define register_net_sysctl_sz(net, path, table, size) register_net_sysctl(net, path, table)
#endif

#ifdef HAVE_CONST_CTL_TABLE
#define compat_ctl_table const struct ctl_table
#else
#define compat_ctl_table struct ctl_table
#endif

#ifndef HAVE_NETDEV_DUMMY
static inline void compat_no_setup(struct net_device *dev)
{
}

#define alloc_netdev_dummy(private_len) \
	alloc_netdev(private_len, "dummy#", NET_NAME_UNKNOWN, compat_no_setup)
#endif

#ifndef HAVE_NAPI_WEIGHT
#define netif_napi_add_weight netif_napi_add
#endif

#ifndef HAVE_DELIVERY_TIME
#define skb_set_delivery_time(skb, time, type) ((skb)->tstamp = (time))
#endif

#ifndef HAVE_DROP_REASON
#define kfree_skb_reason(skb, reason) kfree_skb(skb)
#endif

/* Otherwise it is a chain of the user's. */
#ifdef HAVE_HOOK_TYPE
#define compat_hook_is_builtin(ops) ((ops)->hook_ops_type == NF_HOOK_OP_UNDEFINED)
#else
#define compat_hook_is_builtin(ops) (!(ops)->priv)
#endif

#ifdef HAVE_RESV_START_OP
#define COMPAT_RESV_START_OP(command) .resv_start_op = (command),
#else
#define COMPAT_RESV_START_OP(command)
#endif

/* Without it any user can listen to the events, which hold only what was multicast. */
#ifdef GENL_MCAST_CAP_NET_ADMIN
#define COMPAT_GROUP_FOR_ADMIN .flags = GENL_MCAST_CAP_NET_ADMIN
#elif defined(HAVE_GROUP_FLAGS)
#define COMPAT_GROUP_FOR_ADMIN .flags = GENL_UNS_ADMIN_PERM
#else
#define COMPAT_GROUP_FOR_ADMIN
#endif

#ifndef NL_SET_ERR_ATTR_MISS
#define NL_SET_ERR_ATTR_MISS(extack, nest, type) do { } while (0)
#endif

#ifndef HAVE_HRTIMER_SETUP
static inline void hrtimer_setup(struct hrtimer *timer,
				 enum hrtimer_restart (*function)(struct hrtimer *),
				 clockid_t clock, enum hrtimer_mode mode)
{
	hrtimer_init(timer, clock, mode);
	timer->function = function;
}
#endif

#ifdef HAVE_VMFORK
#define COMPAT_NOTICES_FORKS IS_ENABLED(CONFIG_VMGENID)
#else
#define COMPAT_NOTICES_FORKS 0
#define register_random_vmfork_notifier(block)		((void)(block), 0)
#define unregister_random_vmfork_notifier(block)	do { } while (0)
#endif

#ifdef HAVE_FPU_MASK
/* Integer code reads neither the x87 control word nor MXCSR. */
#define compat_fpu_begin() kernel_fpu_begin_mask(0)
#else
#define compat_fpu_begin() kernel_fpu_begin()
#endif

/*
 * A softirq saves the registers of the task that it interrupts in @saved, and a preempted task
 * its own. With preemption off, one for each CPU is enough.
 */
#ifdef HAVE_NEON_BUFFER
#define compat_neon_begin(saved) \
	do { preempt_disable(); kernel_neon_begin(this_cpu_ptr(saved)); } while (0)
#define compat_neon_end(saved) \
	do { kernel_neon_end(this_cpu_ptr(saved)); preempt_enable(); } while (0)
#else
#define compat_neon_begin(saved)	kernel_neon_begin()
#define compat_neon_end(saved)		kernel_neon_end()
#endif

/* Without it, what packets make the module allocate is charged to no cgroup. */
#ifdef HAVE_ACTIVE_MEMCG
#define compat_set_active_memcg set_active_memcg
#else
#define compat_set_active_memcg(memcg) (memcg)
#endif

#endif
