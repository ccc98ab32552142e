// SPDX-License-Identifier: GPL-2.0 OR MIT
/* A base signature as a scheme of one period, and what all nodes share. */
#include <sodium.h>

#include "node.h"

void flowsig_fss_sha256(u8 *out, enum flowsig_domain domain, const u8 *bytes, size_t len)
{
	u8 tag = domain;

	flowsig_hash(out, NULL, &tag, 1, bytes, len);
}

void flowsig_fss_expand(u8 *out, size_t len, const u8 *seed, u64 index)
{
	u8 nonce[crypto_stream_chacha20_NONCEBYTES];

	put_unaligned_be64(index, nonce);
	crypto_stream_chacha20(out, len, nonce, seed);
}

struct flowsig_fss_message flowsig_fss_state(struct flowsig_fss_statement *statement,
					     enum flowsig_domain domain, u32 number,
					     const u8 *value)
{
	statement->bytes[0] = domain;
	put_unaligned_be32(number, statement->bytes + 1);
	memcpy(statement->bytes + 5, value, FLOWSIG_FSS_LEN);
	return (struct flowsig_fss_message){ statement->bytes, sizeof(statement->bytes) };
}

static int leaf_make(const struct flowsig_fss_node *node, u8 *secret, u8 *key, const u8 *seed,
		     u32 period)
{
	return node->suite->base->make(node->suite->base, secret, key, seed);
}

static size_t leaf_length(const struct flowsig_fss_node *node, u32 period)
{
	return node->signature_len;
}

static int leaf_sign(const struct flowsig_fss_node *node, const u8 *secret, u32 period,
		     struct flowsig_fss_message message, u8 *signature)
{
	return node->suite->base->sign(node->suite->base, secret, message, signature);
}

static bool leaf_recover(const struct flowsig_fss_node *node, u8 *key, u32 period,
			 struct flowsig_fss_message message, const u8 *signature)
{
	return node->suite->base->recover(node->suite->base, key, message, signature);
}

/* One period has nothing to update to. */
static const struct flowsig_fss_ops leaf_ops = {
	.make = leaf_make,
	.length = leaf_length,
	.sign = leaf_sign,
	.recover = leaf_recover,
};

struct flowsig_fss_node flowsig_fss_leaf(const struct flowsig_fss_suite *suite)
{
	return (struct flowsig_fss_node){
		.ops = &leaf_ops,
		.suite = suite,
		.periods = 1,
		.secret_len = suite->base->secret_len,
		.signature_len = suite->base->signature_len,
		.key_cost = 1,
		.make_cost = 1,
	};
}
