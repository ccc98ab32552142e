// SPDX-License-Identifier: GPL-2.0
#include "network.h"

#define RECENT		256
#define LATENCY		MS(1)
#define HORS_SECONDS	6
/* Each costs its hash chains. */
#define HORS_SESSIONS	3
#define GROUPS		3
/* The longest wait, one expiry, and the time that a backlog takes to leave. */
#define LONGEST_WAIT	(FLOWSIG_PROOF_WAIT + MS(750))

struct record {
	u16 len;
	u8 stream;
	u8 verdict;	/* the sender's; FLOWSIG_PENDING while it has the packet */
	u8 delivered;	/* a bit for each interface and group */
};

/* What the receiver's daemon is about to do for a session. 0 is never. */
struct errands {
	u64 load_at;
	u64 checkpoint_at;
	bool retired;
};

static struct network {
	u64 dice;
	enum network_weather weather;
	struct session_setup setup;
	u32 loss;		/* these three in a thousand */
	u32 reordering;
	u32 duplication;
	u32 load_time;		/* the longest, in ms */
	unsigned int to_lose;
	u64 next_delay;
	struct list_head in_flight;
	struct parcel *recent[RECENT];
	unsigned int recent_count;
	struct errands errands[STAGE_SESSIONS];
	struct record *records;
	size_t record_room;
	u32 next_sent[STAGE_STREAMS];	/* the lowest number that is in order */
	u32 next_delivered[STAGE_STREAMS];
} net;

struct network_totals network_totals;

/* The prompt schemes first. Each has two forms. */
static const struct setup setups[][2] = {
	{ { .scheme = &flowsig_tree }, { .scheme = &flowsig_tree } },
	{ { .scheme = &flowsig_star }, { .scheme = &flowsig_star } },
	{ { .scheme = &flowsig_each }, { .scheme = &flowsig_each } },
	{ { .scheme = &flowsig_manifest }, { .scheme = &flowsig_manifest } },
	{ SAIDA(4, 8), SAIDA(12, 16) },
	{ EMSS(2, 3, 1), EMSS(3, 5, 3) },
	{ AUGCHAIN(2, 3, 1), AUGCHAIN(3, 4, 2) },
	{ PIGGYBACK(2, 2, 1, 1), PIGGYBACK(2, 3, 2, 2) },
};

/* SplitMix64. The platform's generator would take most of the time. */
u32 network_random(u32 limit)
{
	u64 z = net.dice += 0x9e3779b97f4a7c15;

	z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
	z = (z ^ z >> 27) * 0x94d049bb133111eb;
	return (z ^ z >> 31) % limit;
}

#define ONE_OF(...) ({							\
	static const u32 choices_[] = { __VA_ARGS__ };			\
	choices_[network_random(ARRAY_SIZE(choices_))];			\
})

static bool happens(u32 in_a_thousand)
{
	return in_a_thousand && network_random(1000) < in_a_thousand;
}

static struct parcel *copy_of(const struct parcel *parcel)
{
	return parcel_resize(parcel, parcel->len, parcel->surplus);
}

static void launch(const struct parcel *original)
{
	struct parcel *parcel = copy_of(original);
	struct list_head *before = net.in_flight.prev;

	parcel->due = stage.clock + LATENCY + net.next_delay;
	net.next_delay = 0;
	if (happens(net.reordering))
		parcel->due += network_random(MS(ONE_OF(1, 10, 400)));
	while (before != &net.in_flight &&
	       list_entry(before, struct parcel, link)->due > parcel->due)
		before = before->prev;
	list_add(&parcel->link, before);
}

static void note_sent(const struct parcel *parcel, enum flowsig_counter verdict)
{
	struct record *record = &net.records[parcel->number];

	assert_int_equal(record->verdict, FLOWSIG_PENDING);
	record->verdict = verdict;
	if (net.weather != NETWORK_FOUL)
		assert_int_equal(verdict, FLOWSIG_SIGNED);
	if (verdict == FLOWSIG_DROPPED)
		return;
	assert_true(parcel->number >= net.next_sent[record->stream]);
	net.next_sent[record->stream] = parcel->number + 1;
}

static void on_sent(struct parcel *parcel, const struct flowsig_tx_packet *packet)
{
	struct parcel **slot = &net.recent[net.recent_count % RECENT];

	if (!parcel->control)
		note_sent(parcel, packet->verdict);
	if (packet->verdict == FLOWSIG_DROPPED) {
		free(parcel);
		return;
	}
	free(*slot);
	*slot = parcel;
	net.recent_count++;
	if (stage_fails(&net.to_lose) || happens(net.loss))
		return;
	launch(parcel);
	if (happens(net.duplication))
		launch(parcel);
}

/* It goes by the bytes that the application would get, and by nothing that the engine says. */
static void deliver(const struct flowsig_rx_packet *packet)
{
	const struct flowsig_datagram *datagram = &packet->datagram;
	u8 way = BIT(packet->ifindex * GROUPS + datagram->ends.group[15]);
	size_t len = datagram->len - packet->result.footer_len;
	static u8 genuine[U16_MAX];
	struct record *record;
	u32 number;

	assert_in_range(len, sizeof(number), datagram->len);
	number = get_unaligned_be32(datagram->payload);
	assert_true(number < stage.written);
	record = &net.records[number];
	assert_int_equal(record->verdict, FLOWSIG_SIGNED);
	assert_int_equal(len, record->len);
	payload_write(genuine, number, len);
	assert_false(memcmp(genuine, datagram->payload, len));
	assert_true(net.setup.unbound ||
		    !memcmp(&datagram->ends, &stage.streams[record->stream].ends,
			    sizeof(datagram->ends)));
	assert_false(record->delivered & way);
	record->delivered |= way;

	if (net.weather == NETWORK_CLEAN)
		assert_true(number >= net.next_delivered[record->stream]);
	net.next_delivered[record->stream] = number + 1;
}

static void on_decided(const struct parcel *parcel, const struct flowsig_rx_packet *packet)
{
	assert_true(stage.rx.env.now.monotonic <= packet->arrival.monotonic + LONGEST_WAIT);
	if (parcel->control || packet->result.verdict != FLOWSIG_VERIFIED)
		return;
	deliver(packet);
	network_totals.timed_deliveries += network_is_timed();
	network_totals.successor_deliveries +=
		stage_session_find(packet->result.header.session) != stage.sessions[0];
}

/* The daemon takes any message that names a session for that session's genuine one. */
static void hear(const struct parcel *parcel)
{
	int action = stage_hear(parcel);

	if (action != FLOWSIG_INTAKE_PASS && action != FLOWSIG_INTAKE_PASS_LISTED)
		return;
	for (unsigned int i = 0; i < stage.session_count; i++) {
		struct errands *errands = &net.errands[i];

		if (stage.sessions[i] != stage_session_find(flowsig_control_session(parcel->bytes)))
			continue;
		if (flowsig_control_kind(parcel->bytes, parcel->len) == FLOWSIG_KIND_PIECE)
			errands->checkpoint_at = errands->checkpoint_at ?:
						 stage.clock + network_random(MS(20));
		else if (!stage.sessions[i]->loaded && !errands->load_at && !errands->retired)
			errands->load_at = stage.clock + network_random(MS(net.load_time));
	}
}

static bool is_due(u64 *at, u64 *next)
{
	if (*at > stage.clock)
		*next = min_t(u64, *next, *at);
	if (!*at || *at > stage.clock)
		return false;
	*at = 0;
	return true;
}

/* Does what is due in the network and at the daemon. Returns when more will be. */
static u64 run_errands(void)
{
	struct parcel *parcel;
	u64 next = U64_MAX;

	while ((parcel = list_first_entry_or_null(&net.in_flight, struct parcel, link))) {
		if (!is_due(&parcel->due, &next))
			break;
		list_del(&parcel->link);
		hear(parcel);
		free(parcel);
	}
	for (unsigned int i = 0; i < stage.session_count; i++) {
		struct stage_session *session = stage.sessions[i];

		if (is_due(&net.errands[i].load_at, &next)) {
			stage_load(session);
			if (session->verifier.synced)
				stage_bound(session);
		}
		if (is_due(&net.errands[i].checkpoint_at, &next) && session->verifier.timed)
			stage_checkpoint(session);
	}
	return next;
}

static void pass(u64 duration)
{
	u64 until = stage.clock + duration, next;

	while (next = run_errands(), stage.clock < until)
		stage_step(min_t(u64, next, until));
}

static void send_one(unsigned int stream, size_t len)
{
	if (stage.written == net.record_room) {
		net.record_room = 2 * net.record_room + 1024;
		net.records = reallocarray(net.records, net.record_room, sizeof(*net.records));
		assert_non_null(net.records);
	}
	net.records[stage.written] = (struct record){ len, stream, FLOWSIG_PENDING, 0 };
	stage_push(stream, stage_packet(stream, len));
}

/* Most are short. The longest leave no room for a proof. */
static size_t size_of(u8 code)
{
	return code < 250 ? 4 + code % 64 : STAGE_ROOM - 60 * (255 - code);
}

static void session_ready(struct stage_session *session)
{
	if (session->signer.timed)
		stage_post_pieces(session, STAGE_PIECES);
	if (stage.rx_policy.clock == FLOWSIG_CLOCK_SYNC)
		session->verifier.synced = true;
	if (stage.rx_policy.clock == FLOWSIG_CLOCK_SYSTEM) {
		session->verifier.synced = false;
		session->verifier.clock_error_us = 10000;
	}
}

/* In turn: a successor is made, the sender drops the old session, and the receiver does. */
static void roll(struct network_step step)
{
	struct flowsig_tx_env *env = &stage.tx.env;
	unsigned int count = stage.session_count;
	struct session_setup setup = net.setup;

	if (env->successor) {
		env->current_session = env->successor;
		env->successor = NULL;
	} else if (count > 1 && !net.errands[count - 2].retired) {
		net.errands[count - 2] = (struct errands){ .retired = true };
		stage.sessions[count - 2]->loaded = false;
	} else if (count < (network_is_timed() ? HORS_SESSIONS : STAGE_SESSIONS)) {
		if (step.b >= 128 && !network_is_timed())
			setup.setup = setups[step.b % ARRAY_SIZE(setups)][step.c % 2];
		session_ready(stage_successor_new(&setup, MS(step.a)));
	}
}

static struct parcel *recent(u8 back)
{
	return back < net.recent_count ? net.recent[(net.recent_count - 1 - back) % RECENT] : NULL;
}

static void hear_and_free(struct parcel *parcel)
{
	hear(parcel);
	free(parcel);
}

static struct parcel *altered(const struct parcel *genuine, u8 where, u8 how)
{
	size_t total = genuine->len + genuine->surplus;
	size_t at = where < 128 ? where % total : (where - 128) * total / 128;
	struct parcel *parcel;

	if (how == 0)
		return parcel_resize(genuine, genuine->len, 0);
	if (how < 16)
		return parcel_resize(genuine, min_t(size_t, at, genuine->len),
				     at - min_t(size_t, at, genuine->len));
	if (how < 24)
		return parcel_resize(genuine, genuine->len + how % 2,
				     genuine->surplus + how / 2 % 2);
	parcel = copy_of(genuine);
	parcel_alter(parcel, at, how < 128 ? BIT(how % 8) : how);
	return parcel;
}

static struct parcel *moved(const struct parcel *genuine, u8 how)
{
	struct parcel *parcel = copy_of(genuine);

	parcel->ends.source[15] ^= how & 3;
	parcel->ends.source_port[1] ^= how >> 2 & 1;
	parcel->ends.port[1] ^= how >> 3 & 1;
	parcel->ifindex = how >> 4 & 1;
	if (how >> 5 == 7)
		parcel->ends.group[15] = (parcel->ends.group[15] + 1) % GROUPS;
	return parcel;
}

/* Random bytes: alone, as a control message, or in a trailer that may name a genuine session. */
static void junk(u8 likeness, size_t len)
{
	const u8 *id = stage.sessions[network_random(stage.session_count)]->signer.core.hash;
	u8 bytes[2 * STAGE_ROOM], proof[FLOWSIG_HEADER_LEN + 200];
	size_t proof_len = FLOWSIG_LEAD_LEN + network_random(sizeof(proof) - FLOWSIG_LEAD_LEN);

	for (size_t i = 0; i < max_t(size_t, len, FLOWSIG_BODY_AT); i++)
		bytes[i] = network_random(256);
	for (size_t i = 0; i < proof_len; i++)
		proof[i] = network_random(256);
	flowsig_lead_write(proof, 1 + network_random(10), likeness & 4 ? id : bytes);
	switch (likeness % 4) {
	case 0:
		network_inject(bytes, len - len / 2, len / 2, likeness & 4);
		break;
	case 1:
		flowsig_control_write(bytes, ONE_OF(0, 4, 9, 10, 77, 128, 129, 130, 133, 134),
				      proof + FLOWSIG_BLOCK_NAME_AT);
		network_inject(bytes, len, 0, true);
		break;
	case 2:
		flowsig_surplus_write(bytes + len, len, proof, proof_len);
		network_inject(bytes, len, flowsig_surplus_len(len, proof_len), false);
		break;
	default:
		flowsig_footer_write(bytes + len, proof, proof_len);
		network_inject(bytes, len + proof_len + FLOWSIG_FOOTER_LEN, 0, false);
	}
}

void network_inject(const u8 *bytes, size_t len, size_t surplus, bool control)
{
	const struct parcel like = { .ends = stage.streams[0].ends, .control = control };
	struct parcel *parcel = parcel_resize(&like, len, surplus);

	memcpy(parcel->bytes, bytes, len + surplus);
	hear_and_free(parcel);
}

static void set_failure(u8 kind, u8 count)
{
	unsigned int *const failures[] = {
		&platform.fail_in, &stage.failures.append, &stage.failures.control,
		&stage.failures.hold,
	};

	loans.streams_full = kind == 255;
	loans.flow_gone = kind == 254;
	if (kind == 253)
		stage.unroutable_below = stage.written;
	*failures[kind % ARRAY_SIZE(failures)] = 1 + count % 8;
}

static void step_clock(struct network_step step)
{
	static const s64 units[] = { 0, 0, MS(1), MS(100) };
	s64 skew = (step.b - 128) * units[step.c % ARRAY_SIZE(units)];

	/* Up to here the receiver's timers have run by the old time. */
	stage_receiver_advance();
	*(step.a % 2 ? &stage.tx_skew : &stage.rx_skew) = skew;
}

static void reload(struct stage_session *session)
{
	if (session->loaded)
		stage_load(session);
}

void network_do(struct network_step step)
{
	const struct parcel *parcel = recent(step.a);

	switch (step.action % NETWORK_ACTIONS) {
	case NETWORK_SEND:
		for (int i = 0; i <= step.c % 32; i++)
			send_one(step.a % STAGE_STREAMS, size_of(step.b));
		break;
	case NETWORK_WAIT:
		pass(step.a * NSEC_PER_USEC * 4 << step.b % 13);
		break;
	case NETWORK_REPEAT:
		if (parcel)
			hear(parcel);
		break;
	case NETWORK_ALTER:
		if (parcel)
			hear_and_free(altered(parcel, step.b, step.c));
		break;
	case NETWORK_MOVE:
		if (parcel)
			hear_and_free(moved(parcel, step.b));
		break;
	case NETWORK_JUNK:
		for (int i = 0; i <= step.c % 8; i++)
			junk(step.a, size_of(step.b));
		break;
	case NETWORK_ROLL:
		roll(step);
		break;
	case NETWORK_LOSE:
		net.to_lose = step.a % 32;
		break;
	case NETWORK_DELAY:
		net.next_delay = MS(step.a) << step.b % 6;
		break;
	case NETWORK_STALL:
		stage.clock += MS(step.a);
		break;
	case NETWORK_STEP_CLOCK:
		step_clock(step);
		break;
	case NETWORK_FAIL:
		set_failure(step.a, step.b);
		break;
	case NETWORK_EVICT:
		network_totals.evictions += stage_evict();
		break;
	case NETWORK_RELOAD:
		reload(stage.sessions[step.a % stage.session_count]);
		break;
	}
}

bool network_is_timed(void)
{
	return net.setup.hors_seconds;
}

static void choose_foul_weather(void)
{
	net.loss = ONE_OF(0, 10, 50, 300);
	net.reordering = ONE_OF(0, 10, 200);
	net.duplication = ONE_OF(0, 10, 200);
	net.load_time = ONE_OF(1, 200, 1200);
	stage.rx_policy.tolerance = MS(ONE_OF(200, 5000));
	stage.rx.flows.tolerance = stage.rx_policy.tolerance;
	stage.limits.second_look = happens(250);
	stage.limits.ordered = happens(750);
	stage.limits.waits_end_early = stage.limits.ordered;
	if (happens(500))
		return;
	stage.limits.own_bytes = 2 << 10;
	stage.limits.max_bytes = ONE_OF(4, 16, 64) << 10;
	stage.limits.shared_bytes = ONE_OF(8, 128) << 10;
	stage.limits.manifest_tries = ONE_OF(2, 64);
	stage.rx.budget.limit = ONE_OF(8, 256) << 10;
	stage.rx.budget.reserve = stage.rx.budget.limit / 2;
}

void network_start(u64 seed, enum network_weather weather)
{
	static const struct stage_ops ops = { on_sent, on_decided };
	const struct setup *forms = setups[seed % ARRAY_SIZE(setups)];

	net = (struct network){ .dice = seed, .weather = weather, .load_time = 200 };
	INIT_LIST_HEAD(&net.in_flight);
	platform.random_state = seed << 24;
	net.setup.setup = forms[network_random(2)];
	net.setup.unbound = seed & 16;
	net.setup.wide = happens(250);
	net.setup.hors_seconds = seed & 32 && forms->scheme->prompt ? HORS_SECONDS : 0;
	net.setup.announcement_len = ONE_OF(200, 200, 3000);
	stage_init(&ops, &net.setup);

	stage.tx_policy.trailer = seed & 8 ? FLOWSIG_TRAILER_PAYLOAD : FLOWSIG_TRAILER_OPTION;
	stage.tx_policy.oversize = happens(250) ? FLOWSIG_OVERSIZE_FRAGMENT :
						  FLOWSIG_OVERSIZE_MANIFEST;
	stage.tx_policy.copies = ONE_OF(1, 2, 3);
	stage.tx_policy.release = ONE_OF(FLOWSIG_RELEASE_PACED, FLOWSIG_RELEASE_BURST);
	if (forms->scheme == &flowsig_manifest && happens(500))
		stage.tx_policy.release = FLOWSIG_RELEASE_IMMEDIATE;
	stage.rx_policy.paced = happens(500);
	stage.tx_policy.announce_interval = MS(ONE_OF(100, 1000));
	stage.tx.env.block_size = ONE_OF(3, 16, 16, 64);
	stage.tx.env.block_period = MS(ONE_OF(2, 10, 40));
	stage.rx_policy.clock = ONE_OF(FLOWSIG_CLOCK_AUTO, FLOWSIG_CLOCK_SYSTEM,
				       FLOWSIG_CLOCK_SYNC);
	if (weather == NETWORK_FOUL)
		choose_foul_weather();
	session_ready(stage.sessions[0]);
}

static void add_totals(void)
{
	network_totals.written += stage.written;
	network_totals.arrived += stage.arrived;
	network_totals.overflows += stage.rx.env.overflows;
	for (int i = 0; i < FLOWSIG_COUNTER_COUNT; i++) {
		network_totals.tx[i] += stage.tx_counters[i];
		network_totals.rx[i] += stage.rx_counters[i];
	}
}

void network_finish(void)
{
	struct parcel *parcel, *next;

	/* Junk makes no state: there is a window only for a genuine stream, on each way in. */
	assert_true(stage.rx.streams.count <= stage.session_count * STAGE_STREAMS * 2 * GROUPS);
	/* Otherwise both ends are stopped with their hands full. */
	if (net.weather != NETWORK_FOUL || happens(500)) {
		pass(MS(500));
		for (unsigned int i = 0; i < STAGE_STREAMS; i++)
			stage_flush(i);
		while (!list_empty(&net.in_flight))
			pass(MS(100));
		pass(LONGEST_WAIT);
		assert_int_equal(stage.held, 0);
	}
	stage_uninit();
	for (u32 i = 0; i < stage.written && net.weather != NETWORK_FOUL; i++)
		if (!(net.records[i].delivered &
		      BIT(stage.streams[net.records[i].stream].ends.group[15])))
			fail_msg("packet %u of %u was not delivered", i, stage.written);
	add_totals();

	list_for_each_entry_safe(parcel, next, &net.in_flight, link)
		free(parcel);
	for (unsigned int i = 0; i < RECENT; i++)
		free(net.recent[i]);
	free(net.records);
}
