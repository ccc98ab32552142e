// SPDX-License-Identifier: GPL-2.0
/*
 * Wipes whatever libcrypto frees. It computes with eFFS primes and with RSA and
 * ECDSA keys, and makes no promise to clear its own temporary copies.
 */
#include <malloc.h>
#include <openssl/crypto.h>

#include "base/log.h"

static void *heap_alloc(size_t size, const char *file, int line)
{
	return malloc(size);
}

static void heap_free(void *ptr, const char *file, int line)
{
	if (ptr)
		explicit_bzero(ptr, malloc_usable_size(ptr));
	free(ptr);
}

/* realloc() would leave the old bytes behind when it moves them. */
static void *heap_realloc(void *old, size_t size, const char *file, int line)
{
	void *new = size ? malloc(size) : NULL;

	if (size && !new)
		return NULL;
	if (old && new)
		memcpy(new, old, min_t(size_t, size, malloc_usable_size(old)));
	heap_free(old, file, line);
	return new;
}

/* libcrypto takes these only before its first allocation. */
__attribute__((constructor)) static void heap_init(void)
{
	if (!CRYPTO_set_mem_functions(heap_alloc, heap_realloc, heap_free))
		flowsig_warn("libcrypto is already in use, so what it frees may not be wiped");
}
