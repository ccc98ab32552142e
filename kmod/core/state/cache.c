// SPDX-License-Identifier: GPL-2.0 OR MIT
#include "cache.h"

#define MIN_BLOCK_SIZE 1024

struct flowsig_block *flowsig_cache_find(const struct flowsig_cache *cache, u64 number)
{
	struct flowsig_block *block = cache->newest;

	while (block && block->number > number)
		block = block->older;
	return block && block->number == number ? block : NULL;
}

static void uncharge(struct flowsig_cache *cache, size_t size)
{
	atomic64_sub(size, &cache->budget->used);
	if (cache->quota)
		atomic64_sub(size, &cache->quota->cached);
}

static struct flowsig_block *block_alloc(struct flowsig_cache *cache, size_t size)
{
	s64 limit = cache->budget->limit;
	struct flowsig_block *block = NULL;
	bool fits = true;

	if (cache->count >= FLOWSIG_CACHE_MIN_BLOCKS)
		limit -= cache->budget->reserve;
	if (cache->quota)
		fits = atomic64_add_return(size, &cache->quota->cached) * FLOWSIG_QUOTA_PARTS <=
		       limit;
	if (atomic64_add_return(size, &cache->budget->used) <= limit && fits)
		block = flowsig_alloc(size);
	if (!block) {
		uncharge(cache, size);
		return NULL;
	}
	block->size = size;
	return block;
}

static void block_free(struct flowsig_cache *cache, struct flowsig_block *block)
{
	uncharge(cache, block->size);
	flowsig_free(block);
}

static struct flowsig_block *unlink_oldest(struct flowsig_cache *cache)
{
	struct flowsig_block *block = cache->oldest;

	if (cache->recent == block)
		cache->recent = NULL;
	cache->oldest = block->newer;
	if (cache->oldest)
		cache->oldest->older = NULL;
	else
		cache->newest = NULL;
	cache->bytes -= block->size;
	cache->count--;
	return block;
}

static void link_in_order(struct flowsig_cache *cache, struct flowsig_block *block)
{
	block->newer = NULL;
	block->older = cache->newest;
	while (block->older && block->older->number > block->number) {
		block->newer = block->older;
		block->older = block->older->older;
	}
	*(block->newer ? &block->newer->older : &cache->newest) = block;
	*(block->older ? &block->older->newer : &cache->oldest) = block;
	cache->bytes += block->size;
	cache->count++;
}

/* Evicts the oldest block. Returns @spare, or that block's memory if it is wanted and will do. */
static struct flowsig_block *evict(struct flowsig_cache *cache, struct flowsig_block *spare,
				   size_t size)
{
	struct flowsig_block *block = unlink_oldest(cache);

	if (!spare && block->size == size)
		return block;
	block_free(cache, block);
	return spare;
}

static bool oldest_is_spent(const struct flowsig_cache *cache, const struct flowsig_replay *window,
			    u64 earliest)
{
	const struct flowsig_block *block = cache->oldest;

	return (!block->unseen && cache->count >= FLOWSIG_CACHE_MIN_BLOCKS) ||
	       block->time < earliest ||
	       flowsig_replay_is_behind(window, block->number + block->count - 1);
}

struct flowsig_block *flowsig_cache_add(struct flowsig_cache *cache,
					const struct flowsig_header *header, unsigned int count,
					size_t data_len, const struct flowsig_replay *window,
					u64 earliest)
{
	struct flowsig_block *block = NULL;
	size_t size = MIN_BLOCK_SIZE;

	/* The allocator rounds up anyway, and like sizes can take each other's place. */
	while (size < sizeof(*block) + data_len)
		size *= 2;

	while (cache->oldest && (cache->bytes + size > FLOWSIG_CACHE_MAX_BYTES ||
				 oldest_is_spent(cache, window, earliest)))
		block = evict(cache, block, size);
	if (!block)
		block = block_alloc(cache, size);
	while (!block && cache->oldest)
		block = evict(cache, NULL, size) ?: block_alloc(cache, size);
	if (!block)
		return NULL;

	block->number = header->block;
	block->time = header->time;
	block->kind = header->kind;
	block->count = count;
	block->unseen = count;
	block->used = 0;
	link_in_order(cache, block);
	return block;
}

void flowsig_cache_clear(struct flowsig_cache *cache)
{
	while (cache->oldest)
		block_free(cache, unlink_oldest(cache));
}
