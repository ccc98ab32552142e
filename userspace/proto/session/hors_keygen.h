/* SPDX-License-Identifier: GPL-2.0 OR MIT */
#ifndef FLOWSIG_PROTO_SESSION_HORS_KEYGEN_H
#define FLOWSIG_PROTO_SESSION_HORS_KEYGEN_H

#include "proto/session/hors_params.h"

/* A session's hash chains. Both parts are secret, and in locked memory. */
struct flowsig_chains {
	struct flowsig_hors_params params;
	u8 *anchors;		/* the secret key, as flowsig_hors.import() takes it */
	u8 *checkpoints;	/* end to end; each becomes public in its time */
};

/*
 * Draws the id and the seeds, and walks every chain. The origin is left for
 * the caller to set. Slow, and safe in any thread. Returns 0 or -ENOMEM.
 */
int flowsig_chains_init(struct flowsig_chains *chains, const struct flowsig_hors_params *params);
/* The key pair, which borrows the anchors and has its public half written to @params. */
struct flowsig_key_source flowsig_chains_source(const struct flowsig_chains *chains,
						u8 params[FLOWSIG_HORS_PUBLIC_LEN]);
void flowsig_chains_drop_anchors(struct flowsig_chains *chains);
void flowsig_chains_uninit(struct flowsig_chains *chains);

static inline u8 *flowsig_chains_checkpoint(const struct flowsig_chains *chains, u32 index)
{
	return chains->checkpoints + index * flowsig_hors_checkpoint_len(&chains->params);
}

#endif
