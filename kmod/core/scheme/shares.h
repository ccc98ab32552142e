/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * A signed message, erasure-coded over several packets: a distillation code. The
 * packets are the leaves of an unsigned tree, and each carries its path. Only
 * those with one root are decoded together, so a forged share spoils no others.
 */
#ifndef FLOWSIG_CORE_SCHEME_SHARES_H
#define FLOWSIG_CORE_SCHEME_SHARES_H

#include "../crypto/erasure.h"
#include "receiver.h"

/* In one control packet. This bounds the decoding that one forged packet can cause. */
#define FLOWSIG_MAX_SHARES_CARRIED 16

/*
 * The first @riders shares travel one to a data packet, whose datagram digests
 * are in the scratch. The others go @per_carrier to a control packet.
 */
struct flowsig_spread {
	unsigned int riders;
	unsigned int carriers;
	unsigned int per_carrier;
	unsigned int needed;
	size_t share_len;

	struct flowsig_scratch *scratch;
	u8 header[FLOWSIG_HEADER_LEN];
};

/* What is coded of a message of @len bytes, counted from its header. */
static inline size_t flowsig_coded_len(size_t len)
{
	return 2 + len - FLOWSIG_HEADER_LEN;
}

/* The longest proof of a rider, or control message of a carrier. */
size_t flowsig_spread_len(const struct flowsig_spread *spread, bool carrier);
/* The caller has set the first five fields. @message may lie in the scratch's proof. */
void flowsig_spread_encode(struct flowsig_spread *spread, struct flowsig_scratch *scratch,
			   const u8 *message, size_t len);
/* Writes a rider's proof or a carrier's control message, and returns its length. */
size_t flowsig_spread_write(u8 *to, const struct flowsig_spread *spread, unsigned int leaf);

/* Whether a short block of this session could have a carrier with this wait key. */
bool flowsig_saida_sends(const struct flowsig_session *session,
			 const struct flowsig_wait_key *wait_key);

/* For a rider or a carrier. Sets the claim's index. */
bool flowsig_shares_parse(struct flowsig_claim *claim);
/* Gives a claim that has parsed its wait key. */
enum flowsig_counter flowsig_shares_wait(struct flowsig_claim *claim);

#endif
