/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * Graphs of digests. A packet carries links: the digests of other packets of its
 * block. So does the block's seal, which is signed. graph_send.c and
 * graph_receive.c are the engine, and a pattern only says which links go where.
 */
#ifndef FLOWSIG_CORE_SCHEME_GRAPH_H
#define FLOWSIG_CORE_SCHEME_GRAPH_H

#include "receiver.h"

/* A packet's digest can be short because its payload is fixed before this is known. */
#define FLOWSIG_RANDOMIZER_LEN		16

#define FLOWSIG_GRAPH_INDEX_AT		FLOWSIG_HEADER_LEN
#define FLOWSIG_GRAPH_RANDOMIZER_AT	(FLOWSIG_GRAPH_INDEX_AT + 1)
#define FLOWSIG_GRAPH_LINKS_AT		(FLOWSIG_GRAPH_RANDOMIZER_AT + FLOWSIG_RANDOMIZER_LEN)

#define FLOWSIG_SEAL_COUNT_AT		FLOWSIG_HEADER_LEN
#define FLOWSIG_SEAL_PORT_AT		(FLOWSIG_SEAL_COUNT_AT + 2)
#define FLOWSIG_SEAL_SIGNATURE_AT	(FLOWSIG_SEAL_PORT_AT + 2)

/* An index, then a digest. */
static inline size_t flowsig_link_len(const struct flowsig_session *session)
{
	return 1 + flowsig_node_len(session);
}

/* A block as far as it has got. Its packets from @first to @count are still at hand. */
struct flowsig_span {
	const struct flowsig_pattern *pattern;
	unsigned int first;
	unsigned int count;
	u8 dice[FLOWSIG_MAX_EMSS_HASHES];	/* random, for each block */
};

struct flowsig_graph {
	/* Optional: how many packets the sender gathers at a time, if not the whole block. */
	unsigned int (*hold)(const struct flowsig_pattern *pattern);
	/* The most links in one packet. */
	unsigned int (*most_links)(const struct flowsig_pattern *pattern);
	/* Which packet at hand is hashed @step-th, so that each comes after its links. */
	unsigned int (*order)(const struct flowsig_span *span, unsigned int step);
	/* Both list indices in @links and return how many, FLOWSIG_MAX_LINKS at most. */
	unsigned int (*packet_links)(u8 *links, const struct flowsig_span *span,
				     unsigned int index);
	unsigned int (*seal_links)(u8 *links, const struct flowsig_span *span);
};

/* How many bursts a class of piggybacked packets survives. */
unsigned int flowsig_piggyback_bursts(const struct flowsig_pattern *pattern, unsigned int class);

/* For the patterns. */

bool flowsig_graph_takes(const struct flowsig_pattern *pattern);
size_t flowsig_graph_proof_len(const struct flowsig_session *session, unsigned int count);
int flowsig_graph_sign(struct flowsig_sender *sender, const struct flowsig_batch *batch);
bool flowsig_graph_parse(struct flowsig_claim *claim);
enum flowsig_counter flowsig_graph_check(struct flowsig_claim *claim,
					 struct flowsig_receiver *receiver);
void flowsig_graph_remember(struct flowsig_claim *claim, struct flowsig_receiver *receiver);

#define FLOWSIG_GRAPH_OPERATIONS			\
	.max_block = FLOWSIG_MAX_DEFERRED_BLOCK,	\
	.proof_len = flowsig_graph_proof_len,		\
	.sign = flowsig_graph_sign,			\
	.parse = flowsig_graph_parse,			\
	.check = flowsig_graph_check,			\
	.remember = flowsig_graph_remember

/* For the engine's two halves, and message.c. */

static inline void flowsig_graph_digest(u8 out[FLOWSIG_HASH_LEN],
					const u8 datagram[FLOWSIG_HASH_LEN], const u8 *proof,
					size_t len)
{
	u8 head[1 + FLOWSIG_HASH_LEN] = { FLOWSIG_DOMAIN_LINK };

	memcpy(head + 1, datagram, FLOWSIG_HASH_LEN);
	flowsig_hash(out, NULL, head, sizeof(head), proof, len);
}

enum flowsig_counter flowsig_seal_check(struct flowsig_claim *claim,
					struct flowsig_receiver *receiver);
enum flowsig_counter flowsig_seal_accept(struct flowsig_claim *claim,
					 struct flowsig_receiver *receiver);

#endif
