// SPDX-License-Identifier: GPL-2.0
/* Which sessions a receiving daemon goes on tending when its table is full. */
#include "daemon/peer.c"
#include "support.h"

static struct flowsig_daemon flowsigd;

static struct flowsig_peer *find(u64 id)
{
	u8 message[FLOWSIG_BODY_AT];

	flowsig_control_write(message, FLOWSIG_KIND_PIECE, (const u8 *)&id);
	return flowsig_peer_find(&flowsigd.peers, message, sizeof(message));
}

static struct flowsig_peer *announce(u64 id)
{
	struct flowsig_announcement announcement = {};

	memcpy(announcement.params.hash, &id, sizeof(id));
	flowsig_peer_heard(&flowsigd, &announcement, true, &(struct flowsig_origin){});
	return find(id);
}

static void replays_push_out_only_replays(void **state)
{
	flowsig_peer_set_live(announce(0));
	for (u64 id = 1; id <= MAX_PEERS + 1; id++)
		assert_non_null(announce(id));
	assert_non_null(find(0));
	assert_null(find(1));
	assert_non_null(find(2));
	flowsig_peers_uninit(&flowsigd.peers);
}

static void the_least_recently_announced_gives_way_to_a_live_one(void **state)
{
	for (u64 id = 0; id < MAX_PEERS; id++)
		flowsig_peer_set_live(announce(id));
	announce(0);
	announce(MAX_PEERS);
	assert_non_null(find(1));
	flowsig_peer_set_live(find(MAX_PEERS));
	assert_null(find(1));
	assert_non_null(find(0));
	flowsig_peers_uninit(&flowsigd.peers);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		unit_test_case(replays_push_out_only_replays),
		unit_test_case(the_least_recently_announced_gives_way_to_a_live_one),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
