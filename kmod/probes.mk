# SPDX-License-Identifier: GPL-2.0
# What this kernel has, for compat.h. Vendors backport too much for a version number to tell.

# Usage: probe NAME, PATTERN, FILES. A pattern can span lines.
probe = $(if $(shell grep -lszE '$(strip $(2))' $(3)),-DHAVE_$(1))
header = $(srctree)/include/$(1).h

FLOWSIG_HAVE := \
	$(call probe,LINUX_UNALIGNED, get_unaligned, $(call header,linux/unaligned)) \
	$(call probe,NET_GSO, __skb_gso_segment, $(call header,net/gso)) \
	$(call probe,CONST_CTL_TABLE, proc_handler.const struct, $(call header,linux/sysctl)) \
	$(call probe,SYSCTL_SIZE, register_net_sysctl_sz, $(call header,net/net_namespace)) \
	$(call probe,HRTIMER_SETUP, void hrtimer_setup\b, $(call header,linux/hrtimer)) \
	$(call probe,NETDEV_DUMMY, alloc_netdev_dummy, $(call header,linux/netdevice)) \
	$(call probe,NAPI_WEIGHT, netif_napi_add_weight, $(call header,linux/netdevice)) \
	$(call probe,DELIVERY_TIME, skb_set_delivery_time, $(call header,linux/skbuff)) \
	$(call probe,DROP_REASON, SKB_DROP_REASON_NETFILTER_DROP, \
		$(call header,linux/skbuff) $(call header,net/dropreason*)) \
	$(call probe,HOOK_TYPE, hook_ops_type, $(call header,linux/netfilter)) \
	$(call probe,RESV_START_OP, resv_start_op, $(call header,net/genetlink)) \
	$(call probe,GROUP_FLAGS, struct genl_multicast_group \{[^}]*flags;, \
		$(call header,net/genetlink)) \
	$(call probe,VMFORK, register_random_vmfork_notifier, $(call header,linux/random)) \
	$(call probe,FPU_MASK, kernel_fpu_begin_mask, $(srctree)/arch/x86/include/asm/fpu/api.h) \
	$(call probe,NEON_BUFFER, kernel_neon_begin.struct, $(srctree)/arch/arm64/include/asm/neon.h) \
	$(call probe,ACTIVE_MEMCG, int_active_memcg, $(objtree)/Module.symvers)
