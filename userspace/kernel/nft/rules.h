/* SPDX-License-Identifier: GPL-2.0 */
/* The sets and rules for the verify flows of one place: an interface, or all of them. */
#ifndef FLOWSIG_KERNEL_NFT_RULES_H
#define FLOWSIG_KERNEL_NFT_RULES_H

#include "base/text.h"
#include "kernel/nft/batch.h"
#include "kernel/nft/cover.h"

/* The optional nft expressions that a kernel has. Each step down touches more traffic. */
enum flowsig_nft_support {
	FLOWSIG_NFT_NEITHER,
	FLOWSIG_NFT_NOTRACK,
	FLOWSIG_NFT_NOTRACK_AND_FIB,
};

struct flowsig_rules {
	struct flowsig_nft_batch *batch;
	const struct flowsig_flow *flows;
	size_t count;
	u32 mask;
	bool forward;		/* the chains are in prerouting */
	char suffix[32];	/* of the sets' names; empty only in chains that no rule jumps to */

	/* The rest starts as zero. A set that would be empty is left out, and so are its rules. */
	const char *chain;	/* the one being written */
	bool has_cover[FLOWSIG_COVER_KINDS][2][2];	/* by IP version; single, ranges */
	bool has_marks[2];				/* by mode */
	bool has_ports;
	bool mask_is_a_mark;
};

/* Appends to two chains that exist. */
void flowsig_rules_add(struct flowsig_rules *rules, const char *select, const char *guard);
/* After that: whether they need the chain that the next call adds. */
bool flowsig_rules_guard_ipv6(const struct flowsig_rules *rules);
void flowsig_fragment_chain_add(struct flowsig_nft_batch *batch, enum flowsig_nft_support support);

#endif
