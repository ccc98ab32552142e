/* SPDX-License-Identifier: GPL-2.0 */
/* What packets that are signed need so that NAT treats them as it would have without us. */
#ifndef FLOWSIG_CONNTRACK_H
#define FLOWSIG_CONNTRACK_H

#include <linux/netfilter.h>

/* The new connections among a stream's held packets: one per sending socket. */
struct flowsig_conntrack_memo {
	struct nf_conn *entries[8];
	unsigned int count;
	u64 added;	/* monotonic, when the last was released */
};

/* Call it for each packet just before it is released, with the time when it was taken. */
void flowsig_conntrack_share(struct flowsig_conntrack_memo *memo, struct sk_buff *skb, u64 taken);
void flowsig_conntrack_memo_uninit(struct flowsig_conntrack_memo *memo);
/* Shows a packet of our own making to conntrack. Returns false if it is to be dropped. */
bool flowsig_conntrack_track(struct sk_buff *skb, struct nf_hook_state *state);

#endif
