// SPDX-License-Identifier: GPL-2.0 OR MIT
/* From a shape's bytes to its nodes. */
#include "shape.h"

struct builder {
	struct flowsig_fss_tree *tree;
	const u8 *next, *end;
	unsigned int constructions;
	int err;
};

const struct flowsig_fss_base *flowsig_fss_base_of(unsigned int number)
{
	static const struct flowsig_fss_base *const bases[] = {
		NULL, &flowsig_fss_ed25519, &flowsig_fss_ecdsa_p256, &flowsig_fss_rsa_2048,
		&flowsig_fss_rsa_3072,
	};

	return number < ARRAY_SIZE(bases) ? bases[number] : NULL;
}

/* Since every node is within the limits, no arithmetic on two of them overflows. */
static const struct flowsig_fss_node *add(struct builder *builder, struct flowsig_fss_node node)
{
	struct flowsig_fss_tree *tree = builder->tree;

	if (node.periods > FLOWSIG_FSS_MAX_PERIODS) {
		builder->err = -ERANGE;
		return NULL;
	}
	if (node.signature_len > FLOWSIG_FSS_MAX_SIGNATURE) {
		builder->err = -EMSGSIZE;
		return NULL;
	}
	tree->nodes[tree->count] = node;
	return &tree->nodes[tree->count++];
}

/* The two halves of a level are one node, so 2^n periods take n of them. */
static const struct flowsig_fss_node *iterate(struct builder *builder, enum flowsig_fss_kind kind,
					      const struct flowsig_fss_node *node,
					      unsigned int levels)
{
	while (node && levels--)
		node = add(builder, kind == FLOWSIG_FSS_BELLARE_MINER ?
				    flowsig_fss_bellare_miner(node) : flowsig_fss_sum(node, node));
	return node;
}

static const struct flowsig_fss_node *read_node(struct builder *builder)
{
	const struct flowsig_fss_node *first, *second;
	unsigned int kind, number;

	if (builder->next == builder->end)
		return NULL;
	kind = *builder->next >> FLOWSIG_FSS_NUMBER_BITS;
	number = *builder->next++ & FLOWSIG_FSS_MAX_NUMBER;
	if (kind == FLOWSIG_FSS_BASE)
		return number == builder->end[-1] ? builder->tree->nodes : NULL;
	if (kind >= FLOWSIG_FSS_KINDS || (kind >= FLOWSIG_FSS_ITERATED_SUM) != (number > 0) ||
	    ++builder->constructions > FLOWSIG_FSS_MAX_CONSTRUCTIONS)
		return NULL;
	first = read_node(builder);
	if (!first)
		return NULL;

	switch (kind) {
	case FLOWSIG_FSS_SUM:
		second = read_node(builder);
		return second ? add(builder, flowsig_fss_sum(first, second)) : NULL;
	case FLOWSIG_FSS_PRODUCT:
		second = read_node(builder);
		return second ? add(builder, flowsig_fss_product(first, second)) : NULL;
	case FLOWSIG_FSS_MMM:
		second = iterate(builder, FLOWSIG_FSS_ITERATED_SUM, first, number - 1);
		return second ? add(builder, flowsig_fss_mmm(second, number)) : NULL;
	default:
		return iterate(builder, kind, first, number);
	}
}

int flowsig_fss_build(struct flowsig_fss_tree *tree, const u8 *shape, size_t len,
		      const struct flowsig_fss_base *base)
{
	struct builder builder = { .tree = tree, .next = shape, .err = -EINVAL };

	/* Every shape ends in its base. */
	if (!len || !flowsig_fss_base_of(shape[len - 1]))
		return -EINVAL;
	builder.end = shape + len;
	tree->suite.base = base ?: flowsig_fss_base_of(shape[len - 1]);
	tree->suite.hash = flowsig_fss_sha256;
	tree->nodes[0] = flowsig_fss_leaf(&tree->suite);
	tree->count = 1;
	tree->root = read_node(&builder);
	return tree->root && builder.next == builder.end ? 0 : builder.err;
}
