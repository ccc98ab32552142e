/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * A bounded set of items that each start with a key of fixed length. It is a
 * balanced tree, so no choice of keys can make it slow.
 */
#ifndef FLOWSIG_BASE_MAP_H
#define FLOWSIG_BASE_MAP_H

#include "core/base/platform.h"

/* The user sets the first three, and zeroes the rest. */
struct flowsig_map {
	size_t key_len;
	size_t item_len;
	size_t limit;
	size_t count;
	void **items;	/* in the order that they were added */
	void *root;
};

void *flowsig_map_find(const struct flowsig_map *map, const void *key);
/* Finds the item, or adds one that is zero after its key. NULL if there is no room. */
void *flowsig_map_get(struct flowsig_map *map, const void *key);
/* Frees each item for which @ends returns true, having released what the item owns. */
void flowsig_map_sweep(struct flowsig_map *map, bool (*ends)(void *item, void *context),
		       void *context);
/* Frees the item at this place in @items. */
void flowsig_map_remove(struct flowsig_map *map, size_t at);
void flowsig_map_uninit(struct flowsig_map *map);

#define FLOWSIG_MAP(type, most) ((struct flowsig_map){					\
	.key_len = sizeof(((type *)0)->key), .item_len = sizeof(type), .limit = (most),	\
})

#endif
