/* SPDX-License-Identifier: GPL-2.0 */
/* A sender and a receiver of one stream, joined as a host joins them, under a mock signature. */
#ifndef FLOWSIG_TESTS_LINK_H
#define FLOWSIG_TESTS_LINK_H

#include "core/scheme/receiver.h"
#include "support.h"

#define LINK_START	(1000 * NSEC_PER_SEC)
#define LINK_TOLERANCE	(5 * NSEC_PER_SEC)
#define MAX_PAYLOAD	48
/* The mock has two levels of this size, each a hash of what precedes it. */
#define MOCK_LEVEL_LEN	32

/* Offsets in a proof, from docs/protocol.md. */
enum {
	KIND_AT = 1,
	BLOCK_AT = 14,
	TIME_AT = 22,
	COUNT_AT = 30,
	SALT_AT = 32,
	INDEX_AT = 48,
	SIGNATURE_AT = 50,
	PATH_AT = SIGNATURE_AT + 2 * MOCK_LEVEL_LEN,
};

struct packet {
	struct flowsig_outgoing out;
	u8 payload[MAX_PAYLOAD];
	u8 *proof;
	size_t proof_len;
};

struct link {
	struct flowsig_session session;
	struct flowsig_sender sender;
	struct flowsig_receiver receiver;
	struct flowsig_budget budget;
	struct flowsig_terms terms;
	struct flowsig_key mock;
	struct flowsig_sink sink;
	u64 now;			/* the sender's clock */
	int sign_error;			/* what the mock returns */
	u8 signed_digest[FLOWSIG_HASH_LEN];
	unsigned int checks;		/* signature checks that claims have reported */
	unsigned int mock_checks;	/* and those that the mock has made */
	unsigned int mock_steps;	/* of those, the ones that went on from a lower level */
	s64 lost;
	struct packet *packets;		/* all that were sent, in order */
	unsigned int sent;
	unsigned int room;
};

/* Writes both levels. */
void mock_signature(u8 *out, const u8 digest[FLOWSIG_HASH_LEN]);

/* With room to send @room packets. */
struct link *link_new(const struct flowsig_scheme *scheme, unsigned int degree, unsigned int room);
/* Also asserts that the cache gave back all its memory. */
void link_free(struct link *link);
/* Gives the link a receiver that has seen nothing. */
void link_forget(struct link *link);

/* Seals @count packets of random length and content. */
int link_try_send(struct link *link, unsigned int count);
/* The same, asserting success. Returns the first. */
struct packet *link_send(struct link *link, unsigned int count);

/* Fails if the header does not parse. */
bool link_claim(struct link *link, struct flowsig_claim *claim, const struct packet *packet);
/* Also asserts that a refusal by the first step changed and allocated nothing. */
enum flowsig_counter link_receive(struct link *link, const struct packet *packet);

#define assert_verdict(link, packet, verdict) \
	assert_int_equal(link_receive(link, packet), FLOWSIG_##verdict)

#endif
