/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * A scheme is a tree of nodes, each a forward-secure scheme made of smaller
 * ones. A base signature is a scheme of one period. See docs/papers/constructions.md.
 */
#ifndef FLOWSIG_PROTO_FSS_NODE_H
#define FLOWSIG_PROTO_FSS_NODE_H

#include "core/base/wire.h"
#include "proto/fss.h"

/* Of every seed, and of every node's public key. */
#define FLOWSIG_FSS_LEN		32

struct flowsig_fss_node;

struct flowsig_fss_message {
	const u8 *bytes;
	size_t len;
};

/* Those that return int give 0 or -ENOMEM. Callers keep periods within the node's. */
struct flowsig_fss_ops {
	/* Goes straight to @period, and fills @secret. If that is NULL, finds only the key. */
	int (*make)(const struct flowsig_fss_node *node, u8 *secret, u8 *key, const u8 *seed,
		    u32 period);
	/* Leaves the very bytes that make() gives for @to, which is above @from. */
	int (*update)(const struct flowsig_fss_node *node, u8 *secret, u32 from, u32 to);
	size_t (*length)(const struct flowsig_fss_node *node, u32 period);
	int (*sign)(const struct flowsig_fss_node *node, const u8 *secret, u32 period,
		    struct flowsig_fss_message message, u8 *signature);
	/* Finds the one key under which length() bytes verify. Only the root's is compared. */
	bool (*recover)(const struct flowsig_fss_node *node, u8 *key, u32 period,
			struct flowsig_fss_message message, const u8 *signature);
};

/* As above. A signature carries the full public key, and is a function of the inputs alone. */
struct flowsig_fss_base {
	const char *name;
	size_t secret_len;
	size_t signature_len;
	unsigned int make_us;	/* roughly, to refuse what is too slow */
	int (*make)(const struct flowsig_fss_base *base, u8 *secret, u8 *key, const u8 *seed);
	int (*sign)(const struct flowsig_fss_base *base, const u8 *secret,
		    struct flowsig_fss_message message, u8 *signature);
	bool (*recover)(const struct flowsig_fss_base *base, u8 *key,
			struct flowsig_fss_message message, const u8 *signature);
};

/* What the nodes of one scheme share. */
struct flowsig_fss_suite {
	const struct flowsig_fss_base *base;
	void (*hash)(u8 *out, enum flowsig_domain domain, const u8 *bytes, size_t len);
};

struct flowsig_fss_node {
	const struct flowsig_fss_ops *ops;
	const struct flowsig_fss_suite *suite;
	const struct flowsig_fss_node *first, *second;
	/* A product's scheme for @period. Sets its epoch, and leaves the period within that. */
	const struct flowsig_fss_node *(*locate)(const struct flowsig_fss_node *node, u32 *epoch,
						 u32 *period);
	u64 periods;
	size_t secret_len;
	size_t signature_len;	/* the longest */
	u64 key_cost;		/* base keys made to find the public key */
	u64 make_cost;		/* and at most, by make() or update() */
};

extern const struct flowsig_fss_base flowsig_fss_ed25519, flowsig_fss_ecdsa_p256;
extern const struct flowsig_fss_base flowsig_fss_rsa_2048, flowsig_fss_rsa_3072;

struct flowsig_fss_node flowsig_fss_leaf(const struct flowsig_fss_suite *suite);
struct flowsig_fss_node flowsig_fss_sum(const struct flowsig_fss_node *left,
					const struct flowsig_fss_node *right);
struct flowsig_fss_node flowsig_fss_product(const struct flowsig_fss_node *top,
					    const struct flowsig_fss_node *bottom);
/* One level of the tree. */
struct flowsig_fss_node flowsig_fss_bellare_miner(const struct flowsig_fss_node *child);
/* @last is the last epoch's scheme: an iterated sum of @epochs - 1 levels over the first's. */
struct flowsig_fss_node flowsig_fss_mmm(const struct flowsig_fss_node *last, unsigned int epochs);

/* Of the lowest binary tree with at least @leaves. */
static inline unsigned int flowsig_fss_levels(u32 leaves)
{
	return leaves > 1 ? 32 - __builtin_clz(leaves - 1) : 0;
}

void flowsig_fss_sha256(u8 *out, enum flowsig_domain domain, const u8 *bytes, size_t len);
/* The @index-th string of secret bytes that a base draws from @seed. */
void flowsig_fss_expand(u8 *out, size_t len, const u8 *seed, u64 index);

/* All that a base key ever signs. The domain tells a message from a certificate. */
struct flowsig_fss_statement {
	u8 bytes[1 + 4 + FLOWSIG_FSS_LEN];
};

struct flowsig_fss_message flowsig_fss_state(struct flowsig_fss_statement *statement,
					     enum flowsig_domain domain, u32 number,
					     const u8 *value);

#endif
