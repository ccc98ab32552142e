// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * SAIDA, after Park, Chong and Siegel: the block's manifest is erasure-coded, and
 * each packet carries a share. A packet is delivered because its entry is in the
 * signed manifest, never because its shares decoded.
 */
#include "manifest.h"
#include "shares.h"

/* Shares with no packet to ride in take this many of their own, or more if they must. */
#define CARRIERS	4
#define CARRIER_BYTES	1024

static size_t full_share_len(const struct flowsig_session *session)
{
	size_t len = flowsig_manifest_len(session, session->pattern.saida.n_less_one + 1);

	return DIV_ROUND_UP(flowsig_coded_len(len), session->pattern.saida.m_less_one + 1);
}

bool flowsig_saida_sends(const struct flowsig_session *session,
			 const struct flowsig_wait_key *wait_key)
{
	return wait_key->share_len == full_share_len(session) &&
	       wait_key->needed <= session->pattern.saida.m_less_one + 1;
}

static struct flowsig_spread spread_of(const struct flowsig_session *session, unsigned int count)
{
	unsigned int m = session->pattern.saida.m_less_one + 1;
	unsigned int n = session->pattern.saida.n_less_one + 1;
	size_t len = flowsig_coded_len(flowsig_manifest_len(session, count));
	struct flowsig_spread spread = { .riders = count };
	unsigned int extra;

	if (count >= n) {
		spread.needed = min_t(unsigned int, DIV_ROUND_UP(count * m, n), U8_MAX);
		spread.share_len = DIV_ROUND_UP(len, spread.needed);
		return spread;
	}
	/* A short block keeps a full one's share size, and its ratio of shares sent to needed. */
	spread.share_len = full_share_len(session);
	spread.needed = DIV_ROUND_UP(len, spread.share_len);
	extra = max_t(unsigned int, DIV_ROUND_UP(spread.needed * n, m), count) - count;
	if (!extra)
		return spread;
	spread.per_carrier = min_t(size_t, DIV_ROUND_UP(extra, CARRIERS),
				   min_t(size_t, CARRIER_BYTES / spread.share_len ?: 1,
					 FLOWSIG_MAX_SHARES_CARRIED));
	while (count + DIV_ROUND_UP(extra, spread.per_carrier) * spread.per_carrier >
	       FLOWSIG_MAX_SHARES)
		spread.per_carrier--;
	spread.carriers = DIV_ROUND_UP(extra, spread.per_carrier);
	return spread;
}

static size_t saida_proof_len(const struct flowsig_session *session, unsigned int count)
{
	struct flowsig_spread spread = spread_of(session, count);

	return flowsig_spread_len(&spread, false);
}

/* Below a quarter, shares would outgrow the receiver's limit, and a manifest costs less. */
static bool saida_takes(const struct flowsig_pattern *pattern)
{
	unsigned int m = pattern->saida.m_less_one + 1, n = pattern->saida.n_less_one + 1;

	return m <= n && m <= U8_MAX && 4 * m >= n && !pattern->numbers[2] && !pattern->pieces &&
	       !pattern->distance;
}

static void send_carriers(const struct flowsig_spread *spread, const struct flowsig_batch *batch,
			  unsigned int from, unsigned int to)
{
	u8 *message = batch->scratch->proof;

	for (unsigned int i = from; i < to; i++)
		batch->sink->control(batch->sink, message,
				     flowsig_spread_write(message, spread, spread->riders + i), 0);
}

static int saida_sign(struct flowsig_sender *sender, const struct flowsig_batch *batch)
{
	struct flowsig_spread spread = spread_of(batch->session, batch->count);
	struct flowsig_outgoing *packet = batch->first, *next;
	u8 *proof = batch->scratch->proof;
	int err;

	flowsig_batch_digests(batch->scratch->deferred.digests, batch);
	err = flowsig_manifest_write(proof, sender, batch, &packet->datagram.ends,
				     batch->scratch->deferred.digests);
	if (err)
		return err;
	flowsig_spread_encode(&spread, batch->scratch, proof,
			      flowsig_manifest_len(batch->session, batch->count));

	send_carriers(&spread, batch, 0, spread.carriers / 2);
	for (unsigned int i = 0; i < batch->count; i++, packet = next) {
		next = packet->next;
		batch->sink->packet(batch->sink, packet, proof,
				    flowsig_spread_write(proof, &spread, i));
	}
	send_carriers(&spread, batch, spread.carriers / 2, spread.carriers);
	return 0;
}

static bool saida_parse(struct flowsig_claim *claim)
{
	return flowsig_shares_parse(claim) && flowsig_claim_number(claim);
}

/* Once the manifest is known, a packet's share and path no longer matter. */
static enum flowsig_counter saida_check(struct flowsig_claim *claim,
					struct flowsig_receiver *receiver)
{
	const struct flowsig_block *block = claim->block;

	flowsig_claim_digest(claim);
	if (!block)
		return flowsig_shares_wait(claim);
	claim->count = block->count;
	if (claim->header.time != block->time || claim->index >= block->count ||
	    !flowsig_manifest_has(block, claim->session, claim->index, claim->digest))
		return FLOWSIG_FORGED;
	return FLOWSIG_VERIFIED;
}

static void saida_remember(struct flowsig_claim *claim, struct flowsig_receiver *receiver)
{
	claim->first_of_block = claim->block->unseen-- == claim->block->count;
}

const struct flowsig_scheme flowsig_saida = {
	.kind = FLOWSIG_KIND_SAIDA,
	.name = "saida",
	.max_block = FLOWSIG_MAX_DEFERRED_BLOCK,
	.takes = saida_takes,
	.proof_len = saida_proof_len,
	.sign = saida_sign,
	.parse = saida_parse,
	.check = saida_check,
	.remember = saida_remember,
};
