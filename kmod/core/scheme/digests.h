/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * Digest lists. An announcement or a piece costs the daemon a public-key check,
 * so only so many are passed to it, and junk can use up that rate. A running
 * TV-HORS session therefore signs the digests of the control messages that it is
 * about to send, and a receiver that is in step knows those by their hash.
 *
 * A list vouches for nothing else: what it lists is still checked in full.
 */
#ifndef FLOWSIG_CORE_SCHEME_DIGESTS_H
#define FLOWSIG_CORE_SCHEME_DIGESTS_H

#include "scheme.h"

#define FLOWSIG_MAX_DIGESTS	128
#define FLOWSIG_EXPECTED_SLOTS	32768

/* 64 bits, since a second preimage would only pass one message to the daemon. */
u64 flowsig_control_digest(const u8 *message, size_t len);

/* A list being written. */
struct flowsig_digests {
	unsigned int count;
	u8 message[FLOWSIG_MAX_PIECE];
};

/* Start with a count of 0. Returns false if the list is full. */
bool flowsig_digests_add(struct flowsig_digests *list, u64 digest);
/* Returns the length of list->message, or the signature's error. */
int flowsig_digests_sign(struct flowsig_digests *list, const struct flowsig_session *session,
			 u64 now, struct flowsig_signature_scratch *scratch);

/*
 * Verifies a list that names the timed @session. @newest is that session's, and starts
 * at 0. One that is no newer than the last is FLOWSIG_REPLAYED, so it lists nothing twice.
 */
enum flowsig_counter flowsig_digests_verify(const u8 *message, size_t len,
					    const struct flowsig_session *session, u32 *newest,
					    u64 now, struct flowsig_signature_scratch *scratch);

/* The listed messages that have not come yet. A new one may push out an old one. */
struct flowsig_expected {
	u64 slots[FLOWSIG_EXPECTED_SLOTS];
};

/* Takes a list that has verified. */
void flowsig_expected_add(struct flowsig_expected *expected, const u8 *message, size_t len);
/* True once for each time that @digest has been listed. */
bool flowsig_expected_take(struct flowsig_expected *expected, u64 digest);

#endif
