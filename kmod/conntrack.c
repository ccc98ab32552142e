// SPDX-License-Identifier: GPL-2.0
/* Only inline helpers are used, so the module does not depend on nf_conntrack. */
#include <linux/netfilter_ipv4.h>
#include <net/netfilter/nf_conntrack.h>
#include <net/netfilter/nf_conntrack_zones.h>

#include "conntrack.h"
#include "packet.h"

/* Ample for a packet that is released to pass the hooks that confirm its entry. */
#define CONFIRM_TIME (100 * NSEC_PER_MSEC)

static bool same_connection(const struct nf_conn *a, const struct nf_conn *b)
{
	return nf_ct_tuple_equal(&a->tuplehash[IP_CT_DIR_ORIGINAL].tuple,
				 &b->tuplehash[IP_CT_DIR_ORIGINAL].tuple) &&
	       nf_ct_zone_equal_any(a, nf_ct_zone(b));
}

/*
 * No packet of a first block has left yet, so each has its own unconfirmed entry
 * and masquerading could give each its own port. The later ones take the first's.
 */
void flowsig_conntrack_share(struct flowsig_conntrack_memo *memo, struct sk_buff *skb, u64 taken)
{
	enum ip_conntrack_info info;
	struct nf_conn *own = nf_ct_get(skb, &info);

	/* From this packet on, conntrack has found them by itself. */
	if (memo->count && taken > memo->added + CONFIRM_TIME)
		flowsig_conntrack_memo_uninit(memo);
	if (!own || nf_ct_is_confirmed(own) || nf_ct_is_template(own))
		return;
	for (unsigned int i = 0; i < memo->count; i++) {
		struct nf_conn *first = memo->entries[i];

		if (nf_ct_is_confirmed(first) && !nf_ct_is_dying(first) &&
		    same_connection(first, own)) {
			nf_conntrack_get(&first->ct_general);
			nf_reset_ct(skb);
			nf_ct_set(skb, first, info);
			return;
		}
	}
	if (memo->count < ARRAY_SIZE(memo->entries)) {
		nf_conntrack_get(&own->ct_general);
		memo->entries[memo->count++] = own;
		memo->added = ktime_get_ns();
	}
}

void flowsig_conntrack_memo_uninit(struct flowsig_conntrack_memo *memo)
{
	while (memo->count)
		nf_conntrack_put(&memo->entries[--memo->count]->ct_general);
}

/* Control packets skip the chains ahead of ours, but NAT and filters need them tracked. */
bool flowsig_conntrack_track(struct sk_buff *skb, struct nf_hook_state *state)
{
	const struct nf_hook_entries *entries = flowsig_hook_entries(state);

	for (unsigned int i = 0; entries && i < entries->num_hook_entries; i++) {
		const struct nf_hook_ops *ops = READ_ONCE(nf_hook_entries_get_hook_ops(entries)[i]);

		if (ops->priority == NF_IP_PRI_CONNTRACK &&
		    compat_hook_is_builtin(ops))
			return nf_hook_entry_hookfn(&entries->hooks[i], skb, state) == NF_ACCEPT;
	}
	return true;
}
