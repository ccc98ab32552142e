// SPDX-License-Identifier: GPL-2.0
/*
 * TV-HORS streams over a simulated network, between drifting clocks. The network
 * loses and reorders packets, pieces, beacons and the time exchange alike. The
 * receiver knows only what crosses it, and must verify every packet that does.
 */
#include "core/scheme/manifest.h"
#include "link.h"
#include "rig.h"

#define timed flowsig_hors.timed

#define TICK		(250 * NSEC_PER_USEC)
#define LEAD		(3 * NSEC_PER_SEC)	/* from a session's announcement to its start */
#define LOSS_PERCENT	30
#define SESSIONS	3

struct scenario {
	const struct flowsig_scheme *scheme;
	unsigned int degree;
	unsigned int block;
	u32 rate;
	u32 slack_ms;
	int drift_ppm;		/* of the sender's clock; the receiver's drifts the other way */
	u32 seconds;		/* of traffic in each session */
	u32 idle_seconds;	/* in the middle of the second */
};

struct session {
	struct rig rig;
	struct service service;
	struct link *link;
	u64 idle_from, idle_to, end;
	u64 next_block, next_beacon, next_piece, next_ask;
	u32 checkpoint;
	unsigned int piece;
	u8 *pieces;

	struct flowsig_collector collector;
	struct flowsig_asker asker;
	struct flowsig_bound bound;
	unsigned int verified, reordered, checkpoints;
	const struct packet *newest;
};

struct flight;
typedef void land_fn(struct session *session, const struct flight *flight);

struct flight {
	struct flight *next;
	u64 arrives;
	land_fn *land;
	struct session *session;
	const struct packet *packet;
	size_t len;
	u8 bytes[FLOWSIG_MAX_PIECE];
};

static const struct scenario *scenario;
static struct session sessions[SESSIONS], *sealing;
static struct flight *flights;
static u64 true_time;

static u64 sender_clock(void)
{
	return RIG_ORIGIN - LEAD + true_time + (s64)true_time * scenario->drift_ppm / 1000000;
}

static u64 receiver_clock(void)
{
	return 7 * NSEC_PER_SEC + true_time - (s64)true_time * scenario->drift_ppm / 1000000;
}

static u64 upper_bound(const struct session *session)
{
	u64 bound = flowsig_bound_at(&session->bound, receiver_clock());

	assert_true(session->bound.sent);
	assert_in_range(bound, sender_clock(),
			sender_clock() + flowsig_bound_width(&session->bound, receiver_clock()));
	return bound;
}

/* Three quarters of the slack is for the network, and the rest for the bound's width. */
static u32 longest_delay(void)
{
	return scenario->slack_ms * NSEC_PER_MSEC * 3 / 4;
}

static bool is_lost(void)
{
	return random_below(100) < LOSS_PERCENT;
}

static void transmit(struct session *session, land_fn *land, u64 delay,
		     const struct packet *packet, const u8 *bytes, size_t len)
{
	struct flight *flight, **at = &flights;

	if (is_lost())
		return;
	flight = test_malloc(sizeof(*flight));
	*flight = (struct flight){ NULL, true_time + delay, land, session, packet, len, {} };
	assert_true(len <= sizeof(flight->bytes));
	if (len)
		memcpy(flight->bytes, bytes, len);
	while (*at && (*at)->arrives <= flight->arrives)
		at = &(*at)->next;
	flight->next = *at;
	*at = flight;
}

static void land_reply(struct session *session, const struct flight *flight)
{
	assert_int_equal(flowsig_asker_take_reply(&session->asker, &session->bound,
						  &session->service.service_key, flight->bytes,
						  flight->len, receiver_clock()),
			 0);
}

static void land_request(struct session *session, const struct flight *flight)
{
	u8 reply[FLOWSIG_TIME_REQUEST_LEN];
	size_t len = service_answer(&session->service, reply, flight->bytes, sender_clock());

	transmit(session, land_reply, random_below(NSEC_PER_MSEC), NULL, reply, len);
}

static void land_piece(struct session *session, const struct flight *flight)
{
	struct flowsig_collector *collector = &session->collector;
	int done = flowsig_collector_add(collector, &session->service.service_key, flight->bytes,
					 flight->len);

	assert_in_range(done, 0, 1);
	if (done)
		assert_false(timed->checkpoint(session->rig.verifier, collector->shares,
					       collector->len));
	session->checkpoints += done;
}

static void land_beacon(struct session *session, const struct flight *flight)
{
	assert_true(timed->take_beacon(session->rig.verifier, flight->bytes, flight->len, false,
				       upper_bound(session), &rig_scratch));
}

static struct link *receiving(struct session *session, const struct packet *packet)
{
	struct link *link = session->link;
	u64 now = upper_bound(session);

	link->session.key = session->rig.verifier;
	link->terms = (struct flowsig_terms){ now, now - LINK_TOLERANCE, now + LINK_TOLERANCE, 0 };
	if (session->newest && packet < session->newest)
		session->reordered++;
	else
		session->newest = packet;
	return link;
}

static void land_packet(struct session *session, const struct flight *flight)
{
	assert_verdict(receiving(session, flight->packet), flight->packet, VERIFIED);
	session->verified++;
}

/* Its packets are taken to have been held for it. */
static void land_manifest(struct session *session, const struct flight *flight)
{
	struct link *link = receiving(session, flight->packet);
	struct packet carrier = *flight->packet;
	enum flowsig_counter verdict;
	struct flowsig_claim claim;

	carrier.proof = (u8 *)flight->bytes + FLOWSIG_MAGIC_LEN;
	carrier.proof_len = flight->len - FLOWSIG_MAGIC_LEN;
	assert_true(link_claim(link, &claim, &carrier));
	verdict = flowsig_message_check(&claim, &link->receiver);
	if (verdict == FLOWSIG_REPLAYED)
		return;
	assert_int_equal(verdict, FLOWSIG_VERIFIED);
	assert_int_equal(flowsig_message_accept(&claim, &link->receiver), FLOWSIG_VERIFIED);
	for (unsigned int i = 0; i < scenario->block; i++) {
		u8 digest[FLOWSIG_HASH_LEN];
		struct flowsig_search search = {
			.session = &link->session, .terms = link->terms, .digest = digest,
			.tries = FLOWSIG_MANIFEST_TRIES,
		};

		if (is_lost())
			continue;
		flowsig_datagram_digest(digest, &flight->packet[i].out.datagram, false);
		assert_int_equal(flowsig_manifest_search(&search, &link->receiver),
				 FLOWSIG_VERIFIED);
		session->verified++;
	}
}

static void send_manifest(struct flowsig_sink *sink, const u8 *message, size_t len, u64 delay)
{
	transmit(sealing, land_manifest, delay + random_below(longest_delay()),
		 sealing->link->packets + sealing->link->sent, message, len);
}

static void send_block(struct session *session, u64 now)
{
	struct link *link = session->link;
	struct packet *first;

	link->session.key = session->rig.signer;
	link->now = now;
	sealing = session;
	assert_int_equal(timed->delay(session->rig.signer, now), 0);
	first = link_send(link, scenario->block);
	for (unsigned int i = 0; first->proof && i < scenario->block; i++)
		transmit(session, land_packet, random_below(longest_delay()), first + i, NULL, 0);
}

static void send_piece(struct session *session, u64 now)
{
	const struct flowsig_hors_params *params = &session->rig.params;
	struct flowsig_erasure code = flowsig_pieces_code(session->collector.len);
	size_t len = flowsig_piece_len(&code);

	if (!session->pieces) {
		const u8 *checkpoint;

		if (session->checkpoint == flowsig_hors_checkpoint_count(params) ||
		    now < flowsig_hors_checkpoint_time(params, session->checkpoint))
			return;
		checkpoint = flowsig_chains_checkpoint(&session->rig.chains, session->checkpoint++);
		session->pieces = flowsig_pieces_make(&session->service.service_key,
						      session->service.secret, checkpoint,
						      session->collector.len);
		session->piece = 0;
	}
	transmit(session, land_piece, random_below(longest_delay()), NULL,
		 session->pieces + session->piece * len, len);
	if (++session->piece == code.total) {
		free(session->pieces);
		session->pieces = NULL;
	}
}

static bool is_due(u64 *next, u64 now, u64 period)
{
	if (now < *next)
		return false;
	*next = *next ? *next + period : now + period;
	return true;
}

static void session_tick(struct session *session, u64 now)
{
	bool idle = now >= session->idle_from && now < session->idle_to;
	u8 message[FLOWSIG_TIME_REQUEST_LEN];

	if (now + LEAD < session->rig.params.origin || now >= session->end)
		return;
	if (is_due(&session->next_block, now, NSEC_PER_SEC / scenario->rate) && !idle)
		send_block(session, now);
	if (is_due(&session->next_piece, now, 5 * NSEC_PER_MSEC))
		send_piece(session, now);
	if (is_due(&session->next_ask, now, 200 * NSEC_PER_MSEC)) {
		flowsig_asker_ask(&session->asker, message, &session->service.service_key,
				  receiver_clock());
		transmit(session, land_request, random_below(NSEC_PER_MSEC), NULL, message,
			 sizeof(message));
	}
	/* The host prepares as seldom as it may. */
	if (is_due(&session->next_beacon, now, 100 * NSEC_PER_MSEC)) {
		rig_prepare(&session->rig, now);
		if (idle)
			transmit(session, land_beacon, random_below(longest_delay()), NULL, message,
				 timed->beacon(session->rig.signer, message, now));
	}
}

static void session_init(struct session *session, u64 origin, u32 idle_seconds)
{
	u32 seconds = scenario->seconds + idle_seconds;

	*session = (struct session){
		.link = link_new(scenario->scheme, scenario->degree,
				 (scenario->seconds * scenario->rate + 1) * scenario->block),
		.idle_from = origin + scenario->seconds * NSEC_PER_SEC / 2,
		.end = origin + seconds * NSEC_PER_SEC,
		.next_block = origin,
	};
	session->idle_to = session->idle_from + idle_seconds * NSEC_PER_SEC;
	session->link->sink.control = send_manifest;
	service_init(&session->service);
	rig_init(&session->rig, rig_derive(scenario->rate, scenario->slack_ms, seconds), origin);
	session->collector.len = flowsig_hors_checkpoint_len(&session->rig.params);
}

static void session_finish(struct session *session)
{
	unsigned int sent = session->link->sent;

	assert_true(sent >= (scenario->seconds * scenario->rate - 1) * scenario->block);
	assert_in_range(100 * session->verified / sent, 100 - LOSS_PERCENT - 10,
			100 - LOSS_PERCENT + 10);
	assert_true(session->reordered > scenario->rate / 2);
	assert_true(flowsig_hors_layout(&session->rig.params).segments > 1);
	assert_true(session->checkpoints >
		    (session->idle_to - session->idle_from) / (12 * NSEC_PER_SEC));
	free(session->pieces);
	flowsig_collector_uninit(&session->collector);
	link_free(session->link);
	rig_uninit(&session->rig);
}

static void play(const struct scenario *next)
{
	scenario = next;
	flights = NULL;
	for (int i = 0; i < SESSIONS; i++)
		session_init(&sessions[i], i ? sessions[i - 1].end : RIG_ORIGIN,
			     i == 1 ? scenario->idle_seconds : 0);

	true_time = 0;
	for (u64 tick = 0; flights || sender_clock() < sessions[SESSIONS - 1].end; tick += TICK) {
		while (flights && flights->arrives <= tick) {
			struct flight *flight = flights;

			flights = flight->next;
			true_time = flight->arrives;
			flight->land(flight->session, flight);
			test_free(flight);
		}
		true_time = tick;
		for (int i = 0; i < SESSIONS; i++)
			session_tick(&sessions[i], sender_clock());
	}
	for (int i = 0; i < SESSIONS; i++)
		session_finish(&sessions[i]);
}

static void a_thousand_a_second_from_a_fast_clock_with_an_idle_minute(void **state)
{
	play(&(struct scenario){ &flowsig_each, 0, 1, 1000, 20, 100, 3, 60 });
}

static void a_thousand_a_second_from_a_slow_clock(void **state)
{
	play(&(struct scenario){ &flowsig_each, 0, 1, 1000, 20, -100, 3, 0 });
}

static void blocks_under_trees_stars_and_manifests(void **state)
{
	play(&(struct scenario){ &flowsig_tree, 2, 16, 60, 100, -100, 3, 60 });
	play(&(struct scenario){ &flowsig_star, flowsig_star.min_degree, 8, 200, 100, 100, 3, 0 });
	play(&(struct scenario){ &flowsig_manifest, 0, 8, 200, 100, -100, 3, 0 });
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		unit_test_case(a_thousand_a_second_from_a_fast_clock_with_an_idle_minute),
		unit_test_case(a_thousand_a_second_from_a_slow_clock),
		unit_test_case(blocks_under_trees_stars_and_manifests),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
