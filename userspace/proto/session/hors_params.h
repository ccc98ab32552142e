/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* From an operator's rate and slack to the parameters of TV-HORS. */
#ifndef FLOWSIG_PROTO_SESSION_HORS_PARAMS_H
#define FLOWSIG_PROTO_SESSION_HORS_PARAMS_H

#include "base/log.h"
#include "core/crypto/hors.h"

/* Rows become public this long after their epochs close, for receivers on the wall clock. */
#define FLOWSIG_CHECKPOINT_LAG NSEC_PER_SEC

/* Leaves the id and the origin zero. A refusal names the nearest settings that work. */
int flowsig_hors_derive(struct flowsig_hors_params *params, u32 rate, u64 slack_us, u64 lifetime_us,
			struct flowsig_error *error);

/* Epochs from one checkpoint to the next, and how many checkpoints a session has. */
u32 flowsig_hors_checkpoint_interval(const struct flowsig_hors_params *params);
u32 flowsig_hors_checkpoint_count(const struct flowsig_hors_params *params);
/* The last epoch in checkpoint @index, and when that may be published. */
u32 flowsig_hors_checkpoint_epoch(const struct flowsig_hors_params *params, u32 index);
u64 flowsig_hors_checkpoint_time(const struct flowsig_hors_params *params, u32 index);

#endif
