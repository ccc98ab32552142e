// SPDX-License-Identifier: GPL-2.0
/* The core's platform in the kernel. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <crypto/hash.h>
#include <linux/kmod.h>
#include <linux/random.h>
#include <linux/slab.h>

#include "net.h"

static struct crypto_shash *sha256_tfm;

void flowsig_hash_prefix_init(struct flowsig_hash_prefix *prefix,
			      const u8 block[FLOWSIG_HASH_BLOCK])
{
	SHASH_DESC_ON_STACK(desc, sha256_tfm);

	desc->tfm = sha256_tfm;
	WARN_ON_ONCE(crypto_shash_init(desc) ||
		     crypto_shash_update(desc, block, FLOWSIG_HASH_BLOCK) ||
		     crypto_shash_export(desc, prefix->state));
}

void flowsig_hash(u8 out[FLOWSIG_HASH_LEN], const struct flowsig_hash_prefix *prefix,
		  const void *head, size_t head_len, const void *tail, size_t tail_len)
{
	SHASH_DESC_ON_STACK(desc, sha256_tfm);
	int err;

	desc->tfm = sha256_tfm;
	err = prefix ? crypto_shash_import(desc, prefix->state) : crypto_shash_init(desc);
	err = err ?: crypto_shash_update(desc, head, head_len);
	err = err ?: crypto_shash_finup(desc, tail, tail_len, out);
	shash_desc_zero(desc);
	/* No software hash fails. Should a driver, its result must match nothing. */
	if (WARN_ON_ONCE(err))
		get_random_bytes(out, FLOWSIG_HASH_LEN);
}

void flowsig_hash_short(u8 block[FLOWSIG_HASH_BLOCK], size_t len)
{
	if (WARN_ON_ONCE(crypto_shash_tfm_digest(sha256_tfm, block, len, block)))
		get_random_bytes(block, FLOWSIG_HASH_LEN);
}

void flowsig_random(void *out, size_t len)
{
	get_random_bytes(out, len);
}

void *flowsig_alloc(size_t size)
{
	return kmalloc(size, GFP_ATOMIC | __GFP_NOWARN | __GFP_ACCOUNT);
}

void flowsig_free(void *ptr)
{
	kfree(ptr);
}

void *flowsig_key_alloc(size_t size)
{
	return kvzalloc(size, GFP_KERNEL_ACCOUNT);
}

void flowsig_key_free(void *ptr, size_t size)
{
	kvfree_sensitive(ptr, size);
}

void flowsig_platform_uninit(void)
{
	crypto_free_shash(sha256_tfm);
}

int flowsig_platform_init(void)
{
	/* The generic driver is built in, so nothing else asks for the faster ones. */
	request_module("crypto-sha256");
	sha256_tfm = crypto_alloc_shash("sha256", 0, 0);
	if (IS_ERR(sha256_tfm)) {
		pr_err("the kernel has no SHA-256\n");
		return PTR_ERR(sha256_tfm);
	}
	if (crypto_shash_statesize(sha256_tfm) > sizeof(struct flowsig_hash_prefix)) {
		pr_err("cannot use the SHA-256 driver %s\n", crypto_shash_driver_name(sha256_tfm));
		crypto_free_shash(sha256_tfm);
		return -EOPNOTSUPP;
	}
	return 0;
}
