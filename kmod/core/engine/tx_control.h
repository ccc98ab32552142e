/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* For tx.c: a stream's control packets. */
#ifndef FLOWSIG_CORE_ENGINE_TX_CONTROL_H
#define FLOWSIG_CORE_ENGINE_TX_CONTROL_H

#include "tx.h"

/* How long a stream with a timed key may go without a signature or a beacon. */
#define FLOWSIG_BEACON_INTERVAL (100 * NSEC_PER_MSEC)

static inline struct flowsig_tx_packet *flowsig_tx_first_open(struct flowsig_tx *tx)
{
	return list_first_entry_or_null(&tx->open, struct flowsig_tx_packet, link);
}

/* Whose headers a control packet takes, if there is anyone's. */
static inline struct flowsig_tx_packet *flowsig_tx_template(struct flowsig_tx *tx)
{
	return flowsig_tx_first_open(tx) ?: tx->template;
}

/* Has @message leave @delay from now. Returns its packet, or NULL for want of room or memory. */
struct flowsig_tx_packet *flowsig_tx_send_control(struct flowsig_tx_env *env, const u8 *message,
						  size_t len, u64 delay);

enum flowsig_occasion {
	FLOWSIG_AS_DATA_COMES,
	FLOWSIG_AS_DATA_LEAVES,		/* all that is in the open block */
	FLOWSIG_AS_TIME_PASSES,
};

/* Sends what is due about the sessions. */
void flowsig_tx_announce(struct flowsig_tx_env *env, enum flowsig_occasion occasion);
/* When time alone will next make something due; U64_MAX for never. */
u64 flowsig_tx_announce_due(const struct flowsig_tx_env *env);
/* From the first packet of the open block. */
void flowsig_tx_renew_template(struct flowsig_tx_env *env);
void flowsig_tx_drop_template(struct flowsig_tx_env *env);

#endif
