// SPDX-License-Identifier: GPL-2.0
/* A piece of a checkpoint. Only a genuine one may count, and no other may spoil the rest. */
#include "target.h"
#include "unit/rig.h"

static u8 checkpoint[1500];
static struct flowsig_erasure code;
static struct service service;
static u8 *pieces;

void target_run(const u8 *input, size_t len)
{
	struct flowsig_collector collector = { .len = sizeof(checkpoint) };
	size_t piece_len = flowsig_piece_len(&code);
	bool is_genuine = false;
	int result;

	for (unsigned int i = 0; i < code.total; i++)
		is_genuine |= len == piece_len && !memcmp(input, pieces + i * piece_len, len);
	result = flowsig_collector_add(&collector, &service.service_key, input, len);
	require(result == (is_genuine ? 0 : -EBADMSG));
	require(collector.count == is_genuine && !!collector.shares == is_genuine);

	for (unsigned int i = code.total; result != 1; i--) {
		require(i);
		result = flowsig_collector_add(&collector, &service.service_key,
					       pieces + (i - 1) * piece_len, piece_len);
	}
	require(!memcmp(collector.shares, checkpoint, sizeof(checkpoint)));
	flowsig_collector_uninit(&collector);
}

void target_init(void)
{
	service_init(&service);
	flowsig_random(checkpoint, sizeof(checkpoint));
	code = flowsig_pieces_code(sizeof(checkpoint));
	pieces = flowsig_pieces_make(&service.service_key, service.secret, checkpoint,
				     sizeof(checkpoint));
	require(pieces);
	for (unsigned int i = 0; i < code.total; i++)
		target_seed(pieces + i * flowsig_piece_len(&code), flowsig_piece_len(&code));
}
