// SPDX-License-Identifier: GPL-2.0 OR MIT
/* The list of schemes, and which of them takes each control message about a block. */
#include "graph.h"
#include "manifest.h"
#include "shares.h"

static const struct flowsig_scheme *const schemes[] = {
	&flowsig_tree,
	&flowsig_star,
	&flowsig_each,
	&flowsig_manifest,
	&flowsig_saida,
	&flowsig_emss,
	&flowsig_augchain,
	&flowsig_piggyback,
};

const struct flowsig_scheme *flowsig_scheme_by_kind(unsigned int kind)
{
	for (size_t i = 0; i < ARRAY_SIZE(schemes); i++)
		if (schemes[i]->kind == kind)
			return schemes[i];
	return NULL;
}

const struct flowsig_scheme *flowsig_scheme_by_name(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(schemes); i++)
		if (!strcmp(schemes[i]->name, name))
			return schemes[i];
	return NULL;
}

/* A few small carriers of a larger code than the sender's would make for dear decoding. */
static bool suits_session(const struct flowsig_claim *claim)
{
	const struct flowsig_wait_key *wait_key = &claim->wait_key;

	if (!claim->session->scheme->graph)
		return flowsig_saida_sends(claim->session, wait_key);
	return wait_key->len == wait_key->share_len && wait_key->needed <= FLOWSIG_MAX_SEAL_PIECES;
}

/* Shares prove nothing by themselves, so they are never accepted: they wait, or are refused. */
static enum flowsig_counter carrier_check(struct flowsig_claim *claim,
					  struct flowsig_receiver *receiver)
{
	if (claim->session->scheme->prompt || !flowsig_shares_parse(claim) || !suits_session(claim))
		return FLOWSIG_MALFORMED;
	if (!flowsig_terms_allow(&claim->terms, claim->session, claim->header.time))
		return FLOWSIG_STALE;
	if (receiver && flowsig_cache_find(&receiver->cache, claim->header.block))
		return FLOWSIG_REPLAYED;
	memset(claim->digest, 0, sizeof(claim->digest));
	return flowsig_shares_wait(claim);
}

enum flowsig_counter flowsig_message_check(struct flowsig_claim *claim,
					   struct flowsig_receiver *receiver)
{
	flowsig_claim_reset(claim);
	switch (claim->header.kind) {
	case FLOWSIG_KIND_MANIFEST:
		return flowsig_manifest_check(claim, receiver);
	case FLOWSIG_KIND_SEAL:
		return flowsig_seal_check(claim, receiver);
	case FLOWSIG_KIND_SHARES:
		return carrier_check(claim, receiver);
	}
	return FLOWSIG_MALFORMED;
}

enum flowsig_counter flowsig_message_accept(struct flowsig_claim *claim,
					    struct flowsig_receiver *receiver)
{
	if (claim->header.kind == FLOWSIG_KIND_SEAL)
		return flowsig_seal_accept(claim, receiver);
	return flowsig_manifest_accept(claim, receiver);
}
