/* SPDX-License-Identifier: GPL-2.0 */
/* A signer and a verifier of the public interface, joined by a wire, on a simulated clock. */
#ifndef FLOWSIG_TESTS_PAIR_H
#define FLOWSIG_TESTS_PAIR_H

#include <flowsig.h>

#include "proto/identity.h"
#include "unit/support.h"

#define PAIR_MAX_SENT	65536
#define PAIR_MS		NSEC_PER_MSEC

struct pair {
	/* The test sets these. Keys are lines of a config, which get a group and a key. */
	const char *sign_keys, *verify_keys;
	const char *identity;	/* NULL for a plain one */
	bool ipv6;
	bool datagrams;		/* and not IP packets */
	bool no_return;		/* time requests are lost */
	bool no_jobs;
	/* Sees each message on its way to the verifier, and returns whether it goes on. */
	bool (*wire)(struct pair *pair, const struct flowsig_message *message);

	struct flowsig_signer *signer;
	struct flowsig_verifier *verifier;
	struct flowsig_clocks now;
	char error[FLOWSIG_ERROR_SIZE];
	int job_err;		/* the last */
	size_t sent, left, delivered, reordered;
	size_t verdicts[FLOWSIG_IS_TIME + 1];	/* the verifier's */
	u32 last;
	u8 times_delivered[PAIR_MAX_SENT];
};

/* Unless this is set, every eFFS key is the same, and takes no time to make. */
extern bool pair_makes_keys;

/* In a folder that goes when the program ends. */
const char *pair_path(const char *name);
/* Each returns 0, or an error with its text in the pair. A @trusted of NULL is the pair's own. */
int pair_verify_options(struct pair *pair, struct flowsig_options **options, const char *keys,
			const char *trusted);
int pair_init(struct pair *pair);
void pair_uninit(struct pair *pair);

struct flowsig_message pair_datagram(const struct pair *pair, const void *payload, size_t len);
/* These two pass on all that comes out. Whatever is delivered must have been sent. */
void pair_sign(struct pair *pair, const struct flowsig_message *in, size_t count);
void pair_verify(struct pair *pair, const struct flowsig_message *in, size_t count);
/* Sends the next numbered datagram, of at least 4 bytes. */
void pair_send(struct pair *pair, size_t len);
void pair_wait(struct pair *pair, u64 time);
/* Sends @count of 200 bytes, @gap apart. */
void pair_stream(struct pair *pair, size_t count, u64 gap);
u64 pair_counter(const struct pair *pair, const char *name);

#endif
