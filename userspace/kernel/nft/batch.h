/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Builds one nf_tables transaction on our tables. The first failure sticks, and
 * is reported by flowsig_nft_batch_commit(), so callers need not check each step.
 */
#ifndef FLOWSIG_KERNEL_NFT_BATCH_H
#define FLOWSIG_KERNEL_NFT_BATCH_H

#include "core/base/platform.h"

#define FLOWSIG_NFT_TABLE "flowsig"

/*
 * The sequence number of all our messages. The event that ends a transaction
 * repeats it, which lets a watcher tell ours from a firewall reload that brings
 * back an old copy of the table. It guards against accidents, not against root.
 */
#define FLOWSIG_NFT_SEQ 0xf516f516

#define FLOWSIG_NFT_NO_HOOK U32_MAX

struct flowsig_nft_batch {
	struct nftnl_batch *pages;
	struct nftnl_set *set;
	struct nftnl_rule *rule;
	u8 family;	/* of the table being written */
	u32 set_id;
	u32 key_len;
	u32 pending;	/* elements in @set */
	int err;
};

/* nft's numbers for data types. It needs them to print a set. */
enum flowsig_nft_type {
	FLOWSIG_NFT_IPV4 = 7,
	FLOWSIG_NFT_IPV6 = 8,
	FLOWSIG_NFT_PORT = 13,
	FLOWSIG_NFT_MARK = 19,
};

struct flowsig_nft_set {
	const char *name;
	enum flowsig_nft_type type;	/* an address is followed by a port */
	bool ranges;
	u32 size;			/* if known, gets the faster, fixed hash table */
};

void flowsig_nft_batch_init(struct flowsig_nft_batch *batch);
/* Sends it and frees it. Returns 0 or a negative errno. */
int flowsig_nft_batch_commit(struct flowsig_nft_batch *batch);

/* Removes our table of that family, which is the one that the next calls write. */
void flowsig_nft_batch_clear(struct flowsig_nft_batch *batch, u8 family);
void flowsig_nft_batch_table(struct flowsig_nft_batch *batch);
/* With FLOWSIG_NFT_NO_HOOK, one to jump to. */
void flowsig_nft_batch_chain(struct flowsig_nft_batch *batch, const char *name, u32 hook,
			     int priority);

void flowsig_set_begin(struct flowsig_nft_batch *batch, const struct flowsig_nft_set *set);
/* @last is NULL except in ranges of address and port. @flags are NFT_SET_ELEM_*. */
void flowsig_set_add(struct flowsig_nft_batch *batch, const void *key, const void *last, u32 flags);
void flowsig_set_end(struct flowsig_nft_batch *batch);

/* All but flowsig_rule_payload() work on the first register. */
void flowsig_rule_begin(struct flowsig_nft_batch *batch, const char *chain);
void flowsig_rule_meta(struct flowsig_nft_batch *batch, u32 key);
void flowsig_rule_payload(struct flowsig_nft_batch *batch, u32 base, u32 offset, u32 len, u32 word);
/* Reads an IPv6 extension header. @flags are NFT_EXTHDR_F_*. */
void flowsig_rule_extension(struct flowsig_nft_batch *batch, u8 type, u32 offset, u32 len,
			    u32 flags);
/* Loads the RTN_* type of the destination. @flags are further NFTA_FIB_F_*. */
void flowsig_rule_route_type(struct flowsig_nft_batch *batch, u32 flags);
void flowsig_rule_bitwise(struct flowsig_nft_batch *batch, const void *mask, const void *xor,
			  u32 len);
void flowsig_rule_compare(struct flowsig_nft_batch *batch, u32 op, const void *value, u32 len);
void flowsig_rule_lookup(struct flowsig_nft_batch *batch, const char *set);
void flowsig_rule_store_mark(struct flowsig_nft_batch *batch);
void flowsig_rule_counter(struct flowsig_nft_batch *batch);
void flowsig_rule_notrack(struct flowsig_nft_batch *batch);
void flowsig_rule_end(struct flowsig_nft_batch *batch, int verdict);
void flowsig_rule_end_jump(struct flowsig_nft_batch *batch, const char *chain);

/* watch.c. False also if the kernel cannot say. */
bool flowsig_nft_table_exists(u8 family);

#endif
