/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* One stream's verified blocks, in order of block number. */
#ifndef FLOWSIG_CORE_STATE_CACHE_H
#define FLOWSIG_CORE_STATE_CACHE_H

#include "../base/wire.h"
#include "replay.h"

#define FLOWSIG_CACHE_MAX_BYTES	((size_t)1 << 20)	/* per stream */
/* Blocks that are kept when finished, to tell a late altered copy from a replay. */
#define FLOWSIG_CACHE_MIN_BLOCKS 4

/* Memory that several caches share. */
struct flowsig_budget {
	atomic64_t used;
	s64 limit;
	s64 reserve;	/* of the limit, kept for the first few blocks of each cache */
};

/* One certified sender's part of a host's sessions, streams and memory is one in this many. */
#define FLOWSIG_QUOTA_PARTS 4

/* What it has of the last two. */
struct flowsig_quota {
	atomic64_t streams;
	atomic64_t cached;
};

struct flowsig_block {
	struct flowsig_block *older;
	struct flowsig_block *newer;
	u64 number;
	u64 time;
	size_t size;
	size_t checked_len;	/* of its signature */
	u16 count;
	u16 unseen;		/* packets still to be accepted */
	u16 nodes;		/* in a tree's table */
	u16 used;		/* a manifest's entries before this one are */
	u8 kind;
	struct flowsig_hash_prefix context;
	u8 data[];		/* the scheme's */
};

struct flowsig_cache {
	struct flowsig_block *newest;
	struct flowsig_block *oldest;
	struct flowsig_block *recent;	/* for the scheme; NULL once it is evicted */
	struct flowsig_budget *budget;
	struct flowsig_quota *quota;	/* or NULL; changes only while it is empty */
	size_t bytes;
	unsigned int count;
};

struct flowsig_block *flowsig_cache_find(const struct flowsig_cache *cache, u64 number);
/*
 * Adds a block, which the caller has verified and not found, with @data_len
 * bytes to fill in. Makes room at the old end, starting with blocks that are
 * finished, behind @window or dated before @earliest. Returns NULL if there is
 * no memory. That costs a tree only further signature checks.
 */
struct flowsig_block *flowsig_cache_add(struct flowsig_cache *cache,
					const struct flowsig_header *header, unsigned int count,
					size_t data_len, const struct flowsig_replay *window,
					u64 earliest);
void flowsig_cache_clear(struct flowsig_cache *cache);

#endif
