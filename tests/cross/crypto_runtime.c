// SPDX-License-Identifier: GPL-2.0
/* What the tests need from the parts of libcrypto that `sysroot powerpc` does not build. */
#define OPENSSL_API_COMPAT 10101

#include <openssl/crypto.h>
#include <openssl/err.h>
#include <openssl/rand.h>
#include <openssl/sha.h>
#include <sodium.h>

unsigned char *SHA256(const unsigned char *bytes, size_t len, unsigned char *out)
{
	SHA256_CTX ctx;

	SHA256_Init(&ctx);
	SHA256_Update(&ctx, bytes, len);
	SHA256_Final(out, &ctx);
	return out;
}

void *CRYPTO_malloc(size_t len, const char *file, int line)
{
	return malloc(len);
}

void *CRYPTO_zalloc(size_t len, const char *file, int line)
{
	return calloc(1, len);
}

void *CRYPTO_secure_zalloc(size_t len, const char *file, int line)
{
	return calloc(1, len);
}

void CRYPTO_free(void *ptr, const char *file, int line)
{
	free(ptr);
}

void CRYPTO_clear_free(void *ptr, size_t len, const char *file, int line)
{
	free(ptr);
}

void CRYPTO_secure_clear_free(void *ptr, size_t len, const char *file, int line)
{
	free(ptr);
}

int RAND_bytes_ex(OSSL_LIB_CTX *ctx, unsigned char *out, size_t len, unsigned int strength)
{
	randombytes_buf(out, len);
	return 1;
}

int RAND_priv_bytes_ex(OSSL_LIB_CTX *ctx, unsigned char *out, size_t len, unsigned int strength)
{
	return RAND_bytes_ex(ctx, out, len, strength);
}

/* Nothing reads the queue of errors: each function also returns its failure. */
void ERR_new(void)
{
}

void ERR_set_debug(const char *file, int line, const char *function)
{
}

void ERR_set_error(int library, int reason, const char *format, ...)
{
}
