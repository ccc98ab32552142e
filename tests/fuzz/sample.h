/* SPDX-License-Identifier: GPL-2.0 */
/* A session with a real key, and the one block that it has signed. */
#ifndef FLOWSIG_TESTS_FUZZ_SAMPLE_H
#define FLOWSIG_TESTS_FUZZ_SAMPLE_H

#include "core/scheme/manifest.h"
#include "target.h"

#define SAMPLE_MAX_PACKETS	11
#define SAMPLE_MAX_PAYLOAD	40

struct sample_packet {
	struct flowsig_outgoing out;
	u8 payload[SAMPLE_MAX_PAYLOAD];
	u8 *proof;
	size_t proof_len;
};

struct sample {
	const struct flowsig_scheme *scheme;
	unsigned int degree;
	unsigned int count;
	bool unbound;

	/* Set by sample_seal(). */
	struct flowsig_session session;
	struct flowsig_sink sink;
	struct sample_packet packets[SAMPLE_MAX_PACKETS];
	u8 *manifest;		/* without the magic */
	size_t manifest_len;
};

extern const struct flowsig_terms sample_terms;
extern struct flowsig_scratch sample_scratch;

void sample_seal(struct sample *sample);
/* Fails if the header does not parse, or names another session. */
bool sample_claim(const struct sample *sample, struct flowsig_claim *claim,
		  const struct flowsig_datagram *datagram, const u8 *proof, size_t len);

void sample_receiver_init(struct flowsig_receiver *receiver);
/* Also requires that the cache gave back all its memory. */
void sample_receiver_uninit(struct flowsig_receiver *receiver);

#endif
