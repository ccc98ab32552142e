// SPDX-License-Identifier: GPL-2.0 OR MIT
/* proto/fss.h's operations, on the root of a shape's tree. */
#include <assert.h>
#include <sodium.h>

#include "shape.h"

/* Deeper than the nodes and the libraries below them go. Those leave secrets on the stack. */
#define STACK_WIPE	32768

static_assert(2 * FLOWSIG_FSS_MAX_CONSTRUCTIONS + 1 <= FLOWSIG_FSS_MAX_SHAPE, "the longest shape");

bool flowsig_fss_import(struct flowsig_fss *fss, const u8 *shape, size_t len)
{
	struct flowsig_fss_tree tree;
	struct flowsig_fss imported = { .shape_len = len };

	if (flowsig_fss_build(&tree, shape, len, NULL))
		return false;
	memcpy(imported.shape, shape, len);
	imported.periods = tree.root->periods;
	imported.secret_len = tree.root->secret_len;
	imported.signature_len = tree.root->signature_len;
	*fss = imported;
	return true;
}

const char *flowsig_fss_base_name(const struct flowsig_fss *fss)
{
	return flowsig_fss_base_of(fss->shape[fss->shape_len - 1])->name;
}

/* NULL unless the scheme has @period. */
static const struct flowsig_fss_node *root_for(struct flowsig_fss_tree *tree,
					       const struct flowsig_fss *fss, u32 period)
{
	if (flowsig_fss_build(tree, fss->shape, fss->shape_len, NULL))
		return NULL;
	return period < tree->root->periods ? tree->root : NULL;
}

/* Under another shape, a thief could give a period of theirs an earlier number. */
static void bind_shape(u8 *out, enum flowsig_domain domain, const struct flowsig_fss *fss,
		       const u8 *value)
{
	u8 head[1 + FLOWSIG_FSS_MAX_SHAPE] = { domain };

	memcpy(head + 1, fss->shape, fss->shape_len);
	flowsig_hash(out, NULL, head, 1 + fss->shape_len, value, FLOWSIG_FSS_LEN);
}

int flowsig_fss_keygen(const struct flowsig_fss *fss, u8 *secret,
		       u8 public_key[FLOWSIG_FSS_PUBLIC_LEN], const u8 seed[FLOWSIG_FSS_SEED_LEN])
{
	u8 root_seed[FLOWSIG_FSS_LEN], key[FLOWSIG_FSS_LEN];
	struct flowsig_fss_tree tree;
	const struct flowsig_fss_node *root = root_for(&tree, fss, 0);
	int err;

	if (!root)
		return -EINVAL;
	bind_shape(root_seed, FLOWSIG_DOMAIN_FSS_SEED, fss, seed);
	err = root->ops->make(root, secret, key, root_seed, 0);
	if (!err)
		bind_shape(public_key, FLOWSIG_DOMAIN_FSS_KEY, fss, key);
	memzero_explicit(root_seed, sizeof(root_seed));
	sodium_stackzero(STACK_WIPE);
	return err;
}

int flowsig_fss_update(const struct flowsig_fss *fss, u8 *secret, u32 from, u32 to)
{
	struct flowsig_fss_tree tree;
	const struct flowsig_fss_node *root = root_for(&tree, fss, to);
	int err;

	if (!root || to < from)
		return -EINVAL;
	err = to == from ? 0 : root->ops->update(root, secret, from, to);
	sodium_stackzero(STACK_WIPE);
	return err;
}

int flowsig_fss_sign(const struct flowsig_fss *fss, const u8 *secret, u32 period,
		     const u8 digest[FLOWSIG_HASH_LEN], u8 *signature)
{
	struct flowsig_fss_statement statement;
	struct flowsig_fss_message message;
	struct flowsig_fss_tree tree;
	const struct flowsig_fss_node *root = root_for(&tree, fss, period);
	int err;

	if (!root)
		return -EINVAL;
	message = flowsig_fss_state(&statement, FLOWSIG_DOMAIN_FSS_MESSAGE, period, digest);
	err = root->ops->sign(root, secret, period, message, signature);
	sodium_stackzero(STACK_WIPE);
	return err ?: (int)root->ops->length(root, period);
}

bool flowsig_fss_verify(const struct flowsig_fss *fss, const u8 public_key[FLOWSIG_FSS_PUBLIC_LEN],
			u32 period, const u8 digest[FLOWSIG_HASH_LEN], const u8 *signature,
			size_t len)
{
	u8 key[FLOWSIG_FSS_LEN], bound[FLOWSIG_FSS_PUBLIC_LEN];
	struct flowsig_fss_statement statement;
	struct flowsig_fss_message message;
	struct flowsig_fss_tree tree;
	const struct flowsig_fss_node *root = root_for(&tree, fss, period);

	if (!root || len != root->ops->length(root, period))
		return false;
	message = flowsig_fss_state(&statement, FLOWSIG_DOMAIN_FSS_MESSAGE, period, digest);
	if (!root->ops->recover(root, key, period, message, signature))
		return false;
	bind_shape(bound, FLOWSIG_DOMAIN_FSS_KEY, fss, key);
	return !memcmp(bound, public_key, sizeof(bound));
}
