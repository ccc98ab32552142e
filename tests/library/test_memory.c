// SPDX-License-Identifier: GPL-2.0
/* Each allocation of the library fails in turn, and ASan looks for leaks and worse. */
#include <openssl/crypto.h>
#include <search.h>
#include <sodium.h>
#include <stdio.h>

#include "library/pair.h"

static struct pair pair;
static size_t allocations, failing;	/* the second counts from 1 */
static bool in_libcrypto;

static bool fails(void)
{
	if (++allocations != failing)
		return false;
	errno = ENOMEM;
	return true;
}

typeof(malloc) __wrap_malloc, __real_malloc;
typeof(calloc) __wrap_calloc, __real_calloc;
typeof(reallocarray) __wrap_reallocarray, __real_reallocarray;
typeof(strdup) __wrap_strdup, __real_strdup;
typeof(tsearch) __wrap_tsearch, __real_tsearch;
typeof(fmemopen) __wrap_fmemopen, __real_fmemopen;
typeof(open_memstream) __wrap_open_memstream, __real_open_memstream;
typeof(asprintf) __wrap_asprintf;
typeof(sodium_malloc) __wrap_sodium_malloc, __real_sodium_malloc;

void *__wrap_malloc(size_t size)
{
	return fails() ? NULL : __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size)
{
	return fails() ? NULL : __real_calloc(count, size);
}

void *__wrap_reallocarray(void *old, size_t count, size_t size)
{
	return fails() ? NULL : __real_reallocarray(old, count, size);
}

char *__wrap_strdup(const char *text)
{
	return fails() ? NULL : __real_strdup(text);
}

void *__wrap_tsearch(const void *key, void **root, int (*compare)(const void *, const void *))
{
	return fails() ? NULL : __real_tsearch(key, root, compare);
}

FILE *__wrap_fmemopen(void *bytes, size_t len, const char *mode)
{
	return fails() ? NULL : __real_fmemopen(bytes, len, mode);
}

FILE *__wrap_open_memstream(char **bytes, size_t *len)
{
	return fails() ? NULL : __real_open_memstream(bytes, len);
}

__attribute__((format(printf, 2, 3)))
int __wrap_asprintf(char **text, const char *format, ...)
{
	va_list args;
	int len;

	va_start(args, format);
	len = fails() ? -1 : vasprintf(text, format, args);
	va_end(args);
	return len;
}

void *__wrap_sodium_malloc(size_t size)
{
	return fails() ? NULL : __real_sodium_malloc(size);
}

static void *crypto_malloc(size_t size, const char *file, int line)
{
	return in_libcrypto && fails() ? NULL : __real_malloc(size);
}

static void *crypto_realloc(void *old, size_t size, const char *file, int line)
{
	return realloc(old, size);
}

static void crypto_free(void *old, const char *file, int line)
{
	free(old);
}

/* Returns whether the failure was reached. Whatever it cost, the stream must recover. */
static bool run(const struct pair *settings, size_t fail_at)
{
	struct flowsig_options *options;
	size_t delivered = 0;
	bool reached;

	platform_reset(NULL);
	pair = *settings;
	allocations = 0;
	failing = fail_at;
	if (pair_init(&pair)) {
		assert_non_null(strstr(pair.error, "memory"));
		return true;
	}
	pair_stream(&pair, 6, PAIR_MS);
	pair_wait(&pair, 300 * PAIR_MS);
	if (!pair_verify_options(&pair, &options, "", NULL))
		flowsig_verifier_reload(pair.verifier, options, &pair.now, NULL);
	flowsig_options_free(options);
	pair_wait(&pair, strstr(pair.sign_keys, "hors") ? 0 : 20 * NSEC_PER_SEC);
	assert_int_equal(pair.left, pair.sent);
	reached = allocations >= failing;
	failing = 0;

	for (int tries = 0; tries < 30 && (!tries || delivered == pair.delivered); tries++) {
		delivered = pair.delivered;
		pair_stream(&pair, 1, 300 * PAIR_MS);
	}
	assert_true(pair.delivered > delivered);
	for (size_t i = 0; i < pair.sent; i++)
		assert_true(pair.times_delivered[i] <= 1);
	pair_uninit(&pair);
	return reached;
}

static void each_allocation_fails(void **state)
{
	static const struct pair settings[] = {
		{ .sign_keys = "block_size = 4" },
		{ .sign_keys = "scheme = manifest\nrelease = immediate\nblock_size = 4", .datagrams = true },
		{ .sign_keys = "scheme = saida\nblock_size = 4\ntrailer = payload", .ipv6 = true },
		{ .sign_keys = "scheme = emss\nsignature_packet = erasure" },
		{ .sign_keys = "scheme = each\nsignature = hors\nrate = 20\nsession_lifetime = 20s" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(settings); i++) {
		size_t at = 1;

		run(&settings[i], 0);
		while (run(&settings[i], at))
			at++;
		assert_true(at > 50);
	}
}

/* A search for primes goes round many times, so only its first rounds fail. */
static void making_a_key_fails(void **state)
{
	size_t failures = 0;

	pair_makes_keys = true;
	for (size_t at = 1; at <= 60; at++) {
		struct flowsig_job *job;

		pair = (struct pair){ .no_jobs = true };
		assert_int_equal(pair_init(&pair), 0);
		job = flowsig_signer_take_job(pair.signer);
		in_libcrypto = true;
		failing = allocations + at;
		flowsig_job_run(job);
		in_libcrypto = false;
		failing = 0;
		failures += flowsig_signer_finish_job(pair.signer, job, &pair.now, NULL) == -ENOMEM;
		pair_uninit(&pair);
	}
	pair_makes_keys = false;
	assert_true(failures > 50);
}

static size_t prompt, costly;

static bool watch(struct pair *unused, const struct flowsig_message *message)
{
	const struct flowsig_message *out;
	size_t before = allocations;

	if (message->verdict != FLOWSIG_IS_SIGNED)
		return true;
	assert_int_equal(flowsig_verifier_run(pair.verifier, message, 1, &pair.now, &out), 1);
	assert_int_equal(out->verdict, FLOWSIG_IS_VERIFIED);
	assert_ptr_equal(out->payload, message->payload);
	prompt++;
	costly += allocations > before;
	return false;
}

/* A stream's cache of blocks is allocated as it first fills. */
static void a_packet_that_verifies_on_arrival_is_not_copied_and_allocates_nothing(void **state)
{
	static const char *const keys[] = { "", "scheme = star", "scheme = each",
					    "scheme = manifest" };

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		pair = (struct pair){ .sign_keys = keys[i], .wire = watch };
		assert_int_equal(pair_init(&pair), 0);
		pair_stream(&pair, 1000, PAIR_MS);
		prompt = 0;
		costly = 0;
		pair_stream(&pair, 500, PAIR_MS);
		assert_in_range(prompt, 450, 550);
		assert_int_equal(costly, 0);
		pair_uninit(&pair);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		unit_test_case(a_packet_that_verifies_on_arrival_is_not_copied_and_allocates_nothing),
		unit_test_case(each_allocation_fails),
		unit_test_case(making_a_key_fails),
	};

	if (!CRYPTO_set_mem_functions(crypto_malloc, crypto_realloc, crypto_free))
		return 1;
	return cmocka_run_group_tests(tests, NULL, NULL);
}
