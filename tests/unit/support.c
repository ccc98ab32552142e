// SPDX-License-Identifier: GPL-2.0
#include <sodium.h>

#include "support.h"

struct platform_control platform;

typeof(flowsig_random) __wrap_flowsig_random;
typeof(flowsig_alloc) __wrap_flowsig_alloc, __real_flowsig_alloc;
typeof(flowsig_free) __wrap_flowsig_free, __real_flowsig_free;
typeof(flowsig_key_alloc) __wrap_flowsig_key_alloc, __real_flowsig_key_alloc;
typeof(flowsig_hash_short) __wrap_flowsig_hash_short, __real_flowsig_hash_short;

int platform_reset(void **state)
{
	const char *seed = getenv("FLOWSIG_TEST_SEED");

	platform = (struct platform_control){
		.random_state = (seed ? strtoull(seed, NULL, 0) : 1) << 32,
	};
	return sodium_init() < 0;
}

void __wrap_flowsig_random(void *out, size_t len)
{
	u8 seed[randombytes_SEEDBYTES] = {};

	if (platform.random_stuck) {
		memset(out, 0, len);
		return;
	}
	put_unaligned_be64(platform.random_state++, seed);
	randombytes_buf_deterministic(out, len, seed);
}

static bool allocation_fails(void)
{
	return platform.fail_in && !--platform.fail_in;
}

void *__wrap_flowsig_alloc(size_t size)
{
	if (allocation_fails())
		return NULL;
	platform.allocations++;
	return __real_flowsig_alloc(size);
}

void __wrap_flowsig_free(void *ptr)
{
	platform.frees += !!ptr;
	__real_flowsig_free(ptr);
}

void *__wrap_flowsig_key_alloc(size_t size)
{
	return allocation_fails() ? NULL : __real_flowsig_key_alloc(size);
}

void __wrap_flowsig_hash_short(u8 block[FLOWSIG_HASH_BLOCK], size_t len)
{
	platform.short_hashes++;
	__real_flowsig_hash_short(block, len);
}

u32 random_below(u32 limit)
{
	u8 bytes[8];

	flowsig_random(bytes, sizeof(bytes));
	return get_unaligned_be64(bytes) % limit;
}

void shuffle(unsigned int *items, size_t count)
{
	for (; count > 1; count--) {
		unsigned int *pick = items + random_below(count), last = items[count - 1];

		items[count - 1] = *pick;
		*pick = last;
	}
}

bool all_zero(const void *bytes, size_t len)
{
	return sodium_is_zero(bytes, len);
}

u8 *exact_copy(const void *bytes, size_t len)
{
	u8 *copy = malloc(len);

	if (!copy)
		abort();
	return memcpy(copy, bytes, len);
}
