/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * The engine's sending half in a program, for one thread. The user fills in @env,
 * calls flowsig_tx_push() and the rest with it, and takes what is on env.out.
 */
#ifndef FLOWSIG_HOST_SENDER_H
#define FLOWSIG_HOST_SENDER_H

#include "core/engine/tx.h"

/* The calls are those of core/engine/host.h. Without the last, every packet can leave. */
struct flowsig_tx_host {
	struct flowsig_tx_env env;
	int (*append)(struct flowsig_tx_host *host, struct flowsig_tx_packet *packet,
		      const u8 *proof, size_t len);
	struct flowsig_tx_packet *(*control)(struct flowsig_tx_host *host,
					     const struct flowsig_tx_packet *like,
					     const u8 *message, size_t len);
	bool (*can_leave)(struct flowsig_tx_host *host, const struct flowsig_tx_packet *packet);
};

/* The next packet that the last call on @tx is done with, or NULL. It is the caller's again. */
struct flowsig_tx_packet *flowsig_tx_host_next(struct flowsig_tx_host *host, struct flowsig_tx *tx);
/* Writes the policy's kind of trailer after @len bytes of payload. Returns its length. */
size_t flowsig_tx_host_write_trailer(const struct flowsig_tx_host *host, u8 *payload, size_t len,
				     const u8 *proof, size_t proof_len);

#endif
