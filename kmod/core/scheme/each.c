// SPDX-License-Identifier: GPL-2.0 OR MIT
/* A signature on every packet. The digest is whole, so it needs no salt. */
#include "receiver.h"

static size_t each_proof_len(const struct flowsig_session *session, unsigned int count)
{
	return FLOWSIG_HEADER_LEN + session->key->signature_len;
}

static int each_sign(struct flowsig_sender *sender, const struct flowsig_batch *batch)
{
	u8 *proof = batch->scratch->proof;
	u8 digest[FLOWSIG_HASH_LEN];
	int err;

	flowsig_batch_header(proof, FLOWSIG_KIND_EACH, sender, batch);
	flowsig_datagram_digest(digest, &batch->first->datagram, flowsig_form_of(batch->session));
	err = flowsig_batch_sign(proof + FLOWSIG_HEADER_LEN, sender, batch, proof,
				 FLOWSIG_HEADER_LEN, digest, sizeof(digest));
	if (!err)
		batch->sink->packet(batch->sink, batch->first, proof,
				    each_proof_len(batch->session, 1));
	return err;
}

static bool each_parse(struct flowsig_claim *claim)
{
	claim->count = 1;
	claim->sequence = claim->header.block;
	return claim->proof_len == each_proof_len(claim->session, 1) && claim->sequence < U64_MAX;
}

static enum flowsig_counter each_check(struct flowsig_claim *claim,
				       struct flowsig_receiver *receiver)
{
	flowsig_claim_digest(claim);
	return flowsig_claim_verify(claim, claim->proof + FLOWSIG_HEADER_LEN, claim->proof,
				    FLOWSIG_HEADER_LEN, claim->digest, sizeof(claim->digest));
}

const struct flowsig_scheme flowsig_each = {
	.kind = FLOWSIG_KIND_EACH,
	.name = "each",
	.prompt = true,
	.max_block = 1,
	.proof_len = each_proof_len,
	.sign = each_sign,
	.parse = each_parse,
	.check = each_check,
};
