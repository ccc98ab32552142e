// SPDX-License-Identifier: GPL-2.0
#include <search.h>
#include <stdlib.h>

#include "base/map.h"

/* tsearch() gives its comparison no context. */
static __thread size_t key_len;

static int compare(const void *a, const void *b)
{
	return memcmp(a, b, key_len);
}

void *flowsig_map_find(const struct flowsig_map *map, const void *key)
{
	void **node;

	key_len = map->key_len;
	node = tfind(key, &map->root, compare);
	return node ? *node : NULL;
}

void *flowsig_map_get(struct flowsig_map *map, const void *key)
{
	void *item = flowsig_map_find(map, key);

	if (item || map->count == map->limit)
		return item;
	map->items = map->items ?: reallocarray(NULL, map->limit, sizeof(*map->items));
	item = map->items ? calloc(1, map->item_len) : NULL;
	if (!item || !tsearch(memcpy(item, key, map->key_len), &map->root, compare)) {
		free(item);
		return NULL;
	}
	map->items[map->count++] = item;
	return item;
}

void flowsig_map_uninit(struct flowsig_map *map)
{
	tdestroy(map->root, free);
	free(map->items);
	*map = (struct flowsig_map){};
}
