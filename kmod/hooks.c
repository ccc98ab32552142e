// SPDX-License-Identifier: GPL-2.0
#include <linux/netfilter_bridge.h>

#include "fragments.h"
#include "hooks.h"

#define IP_HOOKS(function, number, order)						\
	{ .hook = function, .pf = NFPROTO_IPV4, .hooknum = number, .priority = order },	\
	{ .hook = function, .pf = NFPROTO_IPV6, .hooknum = number, .priority = order }
#define BRIDGE_HOOK(function, number, order)						\
	{ .hook = function, .pf = NFPROTO_BRIDGE, .hooknum = number, .priority = order }

static const struct nf_hook_ops sign_hooks[] = {
	IP_HOOKS(flowsig_output_hook, NF_INET_LOCAL_OUT, FLOWSIG_HOOK_PRIORITY),
};

static const struct nf_hook_ops verify_hooks[] = {
	IP_HOOKS(flowsig_early_input_hook, NF_INET_LOCAL_IN, INT_MIN),
	IP_HOOKS(flowsig_input_hook, NF_INET_LOCAL_IN, FLOWSIG_HOOK_PRIORITY),
};

static const struct nf_hook_ops forward_hooks[] = {
	IP_HOOKS(flowsig_forward_hook, NF_INET_FORWARD, INT_MAX),
#ifdef CONFIG_NETFILTER_FAMILY_BRIDGE
	BRIDGE_HOOK(flowsig_forward_hook, NF_BR_FORWARD, INT_MAX),
#endif
};

/* Only what has passed the nft guard is signed. */
static const struct nf_hook_ops gateway_hooks[] = {
	IP_HOOKS(flowsig_gather_hook, NF_INET_PRE_ROUTING, INT_MIN + 1),
	IP_HOOKS(flowsig_gateway_verify_hook, NF_INET_PRE_ROUTING, FLOWSIG_HOOK_PRIORITY),
	IP_HOOKS(flowsig_gateway_sign_hook, NF_INET_PRE_ROUTING, FLOWSIG_HOOK_PRIORITY + 2),
#ifdef CONFIG_NETFILTER_FAMILY_BRIDGE
	BRIDGE_HOOK(flowsig_gather_hook, NF_BR_PRE_ROUTING, INT_MIN + 1),
	BRIDGE_HOOK(flowsig_gateway_verify_hook, NF_BR_PRE_ROUTING, FLOWSIG_BRIDGE_HOOK_PRIORITY),
	BRIDGE_HOOK(flowsig_gateway_sign_hook, NF_BR_PRE_ROUTING, FLOWSIG_BRIDGE_HOOK_PRIORITY + 2),
	BRIDGE_HOOK(flowsig_fragment_hook, NF_BR_PRE_ROUTING, FLOWSIG_BRIDGE_HOOK_PRIORITY + 3),
	BRIDGE_HOOK(flowsig_pass_up_hook, NF_BR_LOCAL_IN, INT_MAX),
#endif
};

enum { FORWARD_SET = FLOWSIG_DIRECTIONS, GATEWAY_SET };

static const struct {
	const struct nf_hook_ops *ops;
	unsigned int count;
} sets[] = {
	[FLOWSIG_SIGN] = { sign_hooks, ARRAY_SIZE(sign_hooks) },
	[FLOWSIG_VERIFY] = { verify_hooks, ARRAY_SIZE(verify_hooks) },
	[FORWARD_SET] = { forward_hooks, ARRAY_SIZE(forward_hooks) },
	[GATEWAY_SET] = { gateway_hooks, ARRAY_SIZE(gateway_hooks) },
};

static int add_set(struct flowsig_net *fn, unsigned int set)
{
	int err;

	if (fn->hook_sets & BIT(set))
		return 0;
	err = nf_register_net_hooks(fn->net, sets[set].ops, sets[set].count);
	if (!err)
		fn->hook_sets |= BIT(set);
	return err;
}

int flowsig_hooks_add(struct flowsig_net *fn, enum flowsig_direction direction, bool gateway)
{
	int err = add_set(fn, direction) ?: add_set(fn, FORWARD_SET);

	if (!err && gateway)
		err = add_set(fn, GATEWAY_SET);
	if (err)
		flowsig_hooks_trim(fn);
	return err;
}

/* A packet may be held at a gateway's hook after its flow has changed, so those stay to the end. */
void flowsig_hooks_trim(struct flowsig_net *fn)
{
	unsigned int flows = fn->flow_count[FLOWSIG_SIGN] + fn->flow_count[FLOWSIG_VERIFY];

	lockdep_assert_held(&fn->lock);
	for (unsigned int set = 0; set < ARRAY_SIZE(sets); set++) {
		if (!(fn->hook_sets & BIT(set)) ||
		    (set < FLOWSIG_DIRECTIONS ? fn->flow_count[set] : flows))
			continue;
		nf_unregister_net_hooks(fn->net, sets[set].ops, sets[set].count);
		fn->hook_sets &= ~BIT(set);
	}
}
