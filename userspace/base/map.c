// SPDX-License-Identifier: GPL-2.0 OR MIT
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

static void item_free(struct flowsig_map *map, void *item)
{
	key_len = map->key_len;
	tdelete(item, &map->root, compare);
	free(item);
}

void flowsig_map_sweep(struct flowsig_map *map, bool (*ends)(void *item, void *context),
		       void *context)
{
	size_t kept = 0;

	for (size_t i = 0; i < map->count; i++) {
		if (ends(map->items[i], context))
			item_free(map, map->items[i]);
		else
			map->items[kept++] = map->items[i];
	}
	map->count = kept;
}

void flowsig_map_remove(struct flowsig_map *map, size_t at)
{
	item_free(map, map->items[at]);
	memmove(map->items + at, map->items + at + 1, (--map->count - at) * sizeof(*map->items));
}

void flowsig_map_uninit(struct flowsig_map *map)
{
	tdestroy(map->root, free);
	free(map->items);
	*map = (struct flowsig_map){};
}
