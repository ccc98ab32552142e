// SPDX-License-Identifier: GPL-2.0 OR MIT
#include "proto/control/pieces.h"
#include "proto/control/publisher.h"

/* Until a session has taken over, its first checkpoint is repeated this often. */
#define FIRST_REPEAT		(1500 * NSEC_PER_MSEC)
#define MIN_PIECE_GAP_US	2000
#define MAX_PIECES_SPAN_US	800000
/* The wall and raw clocks may drift apart by this part of the slack. */
#define DRIFT_SHARE		4

static bool is_due_again(const struct flowsig_publisher *publisher, u64 now)
{
	const struct flowsig_hors_params *params = &publisher->chains.params;
	u64 repeat = (u64)flowsig_hors_checkpoint_interval(params) * params->epoch_ns;

	if (publisher->published_at <= params->origin + publisher->lead + FIRST_REPEAT)
		repeat = FIRST_REPEAT;
	/* The tick's own lateness must not make a repeat come just ahead of the next one. */
	return now >= publisher->published_at + repeat + 2 * FLOWSIG_PUBLISHER_TICK;
}

int flowsig_publisher_make(const struct flowsig_publisher *publisher, struct flowsig_pieces *pieces,
			   const struct flowsig_service_key *service_key,
			   const u8 secret[FLOWSIG_SERVICE_SECRET_LEN], u64 now)
{
	const struct flowsig_hors_params *params = &publisher->chains.params;
	u32 gap_us = max_t(u32, params->epoch_ns / NSEC_PER_USEC, MIN_PIECE_GAP_US);
	size_t len = flowsig_hors_checkpoint_len(params);
	struct flowsig_erasure code;
	u32 next = publisher->next;

	while (next < flowsig_hors_checkpoint_count(params) &&
	       flowsig_hors_checkpoint_time(params, next) <= now)
		next++;
	if (!next || (next == publisher->next && !is_due_again(publisher, now)))
		return 0;
	code = flowsig_pieces_code(len);
	gap_us = min_t(u32, gap_us, MAX_PIECES_SPAN_US / code.total);
	*pieces = (struct flowsig_pieces){
		.checkpoint = next - 1,
		.messages = flowsig_pieces_make(service_key, secret,
						flowsig_chains_checkpoint(&publisher->chains, next - 1),
						len),
		.count = code.total,
		.len = flowsig_piece_len(&code),
		.gap_us = gap_us,
	};
	return pieces->messages ? 1 : -ENOMEM;
}

bool flowsig_publisher_has_drifted(const struct flowsig_publisher *publisher, u64 wall, u64 raw)
{
	const struct flowsig_hors_params *params = &publisher->chains.params;
	u64 drift = wall < raw ? raw - wall : wall - raw;

	return drift > flowsig_hors_slack(params) / DRIFT_SHARE &&
	       raw > params->origin + publisher->lead;
}
