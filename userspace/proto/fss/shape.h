/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* A shape is a composition in prefix order, a byte to each part: its kind, then a number. */
#ifndef FLOWSIG_PROTO_FSS_SHAPE_H
#define FLOWSIG_PROTO_FSS_SHAPE_H

#include "node.h"

#define FLOWSIG_FSS_NUMBER_BITS		5
#define FLOWSIG_FSS_MAX_NUMBER		(BIT(FLOWSIG_FSS_NUMBER_BITS) - 1)
/* So that any shape's text fits a struct flowsig_text. */
#define FLOWSIG_FSS_MAX_CONSTRUCTIONS	7

enum flowsig_fss_kind {
	FLOWSIG_FSS_BASE,
	/* Two operands, and no number. */
	FLOWSIG_FSS_SUM,
	FLOWSIG_FSS_PRODUCT,
	/* A number, and one operand. */
	FLOWSIG_FSS_ITERATED_SUM,
	FLOWSIG_FSS_BELLARE_MINER,
	FLOWSIG_FSS_MMM,
	FLOWSIG_FSS_KINDS
};

/* It points into itself, so it stays where it was built. */
struct flowsig_fss_tree {
	struct flowsig_fss_suite suite;
	const struct flowsig_fss_node *root;
	size_t count;
	struct flowsig_fss_node nodes[1 + FLOWSIG_FSS_MAX_CONSTRUCTIONS * FLOWSIG_FSS_MAX_NUMBER];
};

/* Bases are numbered from 1. NULL if there is none. */
const struct flowsig_fss_base *flowsig_fss_base_of(unsigned int number);
/*
 * Takes untrusted bytes. @base, if not NULL, stands in for the shape's own. Returns
 * 0, -EINVAL, -ERANGE for too many periods, or -EMSGSIZE for too long a signature.
 */
int flowsig_fss_build(struct flowsig_fss_tree *tree, const u8 *shape, size_t len,
		      const struct flowsig_fss_base *base);

#endif
