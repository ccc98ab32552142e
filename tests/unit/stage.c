// SPDX-License-Identifier: GPL-2.0
/* The stage's policies, clocks and sessions. */
#include "stage.h"

#define HORS_RATE	50
#define HORS_SLACK_MS	100

struct stage stage;

static void policies_init(void)
{
	stage.tx_policy = (struct flowsig_tx_policy){
		.announce_interval = SECONDS(1),
		.release = FLOWSIG_RELEASE_BURST,
		.copies = 1,
		.idle_announcements = true,
	};
	stage.tx.env = (struct flowsig_tx_env){
		.policy = &stage.tx_policy,
		.block_period = MS(5),
		.block_size = 4,
		.work = &host_work,
		.counters = stage.tx_counters,
	};
	stage.room = STAGE_ROOM;

	stage.trust = (struct flowsig_trust){ .identity = { 1 }, .until = U64_MAX };
	stage.rx_policy = (struct flowsig_rx_policy){
		.trust = &stage.trust,
		.trust_count = 1,
		.tolerance = SECONDS(5),
	};
	stage.limits = flowsig_live_limits;
}

void stage_init(const struct stage_ops *ops, const struct session_setup *setup)
{
	memset(&stage, 0, offsetof(struct stage, rx));
	loans = (struct loans){};
	platform.allocations = 0;
	platform.frees = 0;
	platform.fail_in = 0;
	stage.ops = ops;
	stage.clock = STAGE_START;
	policies_init();
	stage.rx_policy.unbound = setup->unbound;
	stage_sender_init();
	flowsig_rx_host_init(&stage.rx, &stage_rx_ops, &stage.rx_policy, &stage.limits, &host_work);
	stage.rx.intake = &stage.intake;
	stage_receiver_advance();
	stage.tx.env.current_session = &stage_session_new(setup)->signer;
}

void stage_uninit(void)
{
	const u64 *counters = stage.tx_counters;

	for (unsigned int i = 0; i < STAGE_STREAMS; i++)
		stage_flush(i);
	assert_int_equal(counters[FLOWSIG_SIGNED] + counters[FLOWSIG_UNSIGNED] +
			 counters[FLOWSIG_DROPPED], stage.written);

	flowsig_rx_host_uninit(&stage.rx);
	assert_int_equal(stage.decided, stage.arrived);
	assert_int_equal(stage.held, 0);
	assert_int_equal(atomic64_read(&stage.rx.held_bytes), 0);
	assert_int_equal(atomic64_read(&stage.rx.budget.used), 0);
	assert_int_equal(platform.allocations, platform.frees);

	while (stage.session_count) {
		struct stage_session *session = stage.sessions[--stage.session_count];

		if (session->signer.timed)
			rig_uninit(&session->rig);
		free(session);
	}
	stage.ops = NULL;
}

void stage_assert_no_loans(void)
{
	assert_false(loans.keys || loans.streams || loans.intakes);
}

struct flowsig_time stage_time(s64 skew)
{
	u64 passed = stage.clock - STAGE_START;

	return (struct flowsig_time){ stage.clock, STAGE_WALL + passed + skew, STAGE_RAW + passed };
}

void stage_step(u64 until)
{
	for (unsigned int i = 0; i < STAGE_STREAMS; i++)
		until = min_t(u64, until, stage.streams[i].tx.deadline);
	stage.clock = max_t(u64, stage.clock, until);
	stage_receiver_advance();
	for (unsigned int i = 0; i < STAGE_STREAMS; i++) {
		/* One tick may make a second due, but a timer must not spin. */
		for (int ticks = 0; stage.streams[i].tx.deadline <= stage.clock; ticks++) {
			assert_in_range(ticks, 0, 1);
			stage_tick(i);
		}
	}
}

void stage_wait(u64 duration)
{
	u64 until = stage.clock + duration;

	do
		stage_step(until);
	while (stage.clock < until);
}

static int mock_sign(struct flowsig_key *key, const u8 digest[FLOWSIG_HASH_LEN], u8 *signature,
		     u64 now, struct flowsig_signature_scratch *unused)
{
	mock_signature(signature, digest);
	return container_of(key, struct stage_session, mock)->sign_error;
}

static size_t mock_checked_len(const struct flowsig_key *key, unsigned int level)
{
	return level == 1 ? MOCK_LEVEL_LEN : key->signature_len;
}

static enum flowsig_counter mock_verify(struct flowsig_key *key, const u8 digest[FLOWSIG_HASH_LEN],
					const u8 *signature, unsigned int level, u64 now,
					struct flowsig_signature_scratch *unused)
{
	u8 genuine[2 * MOCK_LEVEL_LEN];

	stage.signature_checks++;
	mock_signature(genuine, digest);
	return memcmp(genuine, signature, mock_checked_len(key, level)) ? FLOWSIG_FORGED :
									  FLOWSIG_VERIFIED;
}

/* Unlike a link's, it serves any number of streams and clocks. A flow must keep to one level. */
static const struct flowsig_signature mock = {
	.name = "mock",
	.sign = mock_sign,
	.checked_len = mock_checked_len,
	.verify = mock_verify,
};

static void announcement_init(struct stage_session *session, size_t len, u8 hash[FLOWSIG_HASH_LEN])
{
	const u8 domain = FLOWSIG_DOMAIN_ANNOUNCEMENT;
	u8 *body = session->announcement + FLOWSIG_BODY_AT;

	assert_true(len <= sizeof(session->announcement));
	flowsig_random(body, len - FLOWSIG_BODY_AT);
	flowsig_hash(hash, NULL, &domain, 1, body, len - FLOWSIG_BODY_AT);
	flowsig_control_write(session->announcement, FLOWSIG_KIND_ANNOUNCEMENT, hash);
	flowsig_session_set_announcement(&session->signer, session->announcement, len);
}

struct stage_session *stage_session_new(const struct session_setup *setup)
{
	const struct flowsig_scheme *scheme = setup->setup.scheme ?: &flowsig_tree;
	struct stage_session *session = malloc(sizeof(*session));
	struct flowsig_time now = stage_time(stage.tx_skew);
	unsigned int hors = setup->hors_seconds;
	struct flowsig_session_params params = {
		.identity = { 1 },
		.not_before = now.wall - (hors ? 0 : SECONDS(100)),
		.not_after = now.wall + SECONDS(hors ?: 3600),
		.unbound = setup->unbound,
		.wide = setup->wide,
		.blake3 = setup->blake3,
		.scheme = scheme->kind,
		.degree = scheme->min_degree,
		.pattern = setup->setup.pattern,
		.signature = hors ? FLOWSIG_SIGNATURE_HORS : FLOWSIG_SIGNATURE_EFFS,
	};

	assert_true(session && stage.session_count < STAGE_SESSIONS);
	assert_null(flowsig_params_fault(&params));
	memset(session, 0, offsetof(struct stage_session, announcement));
	stage.sessions[stage.session_count++] = session;
	announcement_init(session, setup->announcement_len ?: 200, params.hash);
	params.horizon = params.not_after;
	session->signer.params = params;
	session->signer.serial = stage.session_count;
	session->signer.raw_origin = now.raw;
	session->verifier.params = params;
	session->verifier.synced = hors;
	session->bound = (struct flowsig_bound){ .sender_time = now.wall, .sent = now.raw };
	session->mock = (struct flowsig_key){ .ops = &mock, .signature_len = 2 * MOCK_LEVEL_LEN };

	if (hors) {
		unsigned int fail_in = platform.fail_in;

		platform.fail_in = 0;
		rig_init(&session->rig, rig_derive(HORS_RATE, HORS_SLACK_MS, hors), now.wall);
		platform.fail_in = fail_in;
	}
	flowsig_session_set_key(&session->signer, session->rig.signer ?: &session->mock);
	flowsig_session_set_key(&session->verifier, session->rig.verifier ?: &session->mock);
	assert_int_equal(session->signer.prepared, !hors);
	session->signer.prepared = true;
	return session;
}

struct stage_session *stage_successor_new(const struct session_setup *setup, u64 lead)
{
	struct stage_session *session = stage_session_new(setup);

	session->signer.starts = stage.clock + lead;
	stage.tx.env.successor = &session->signer;
	return session;
}

struct stage_session *stage_session_find(const u8 *id)
{
	for (unsigned int i = 0; i < stage.session_count; i++)
		if (!memcmp(stage.sessions[i]->signer.core.hash, id, FLOWSIG_SESSION_ID_LEN))
			return stage.sessions[i];
	return NULL;
}

void stage_post_pieces(struct stage_session *session, unsigned int count)
{
	static u64 serial;

	flowsig_random(session->pieces, count * STAGE_PIECE_LEN);
	for (unsigned int i = 0; i < count; i++)
		flowsig_control_write(session->pieces[i], FLOWSIG_KIND_PIECE,
				      session->signer.core.hash);
	serial++;
	session->batch = (struct flowsig_control_batch){
		.serial = serial,
		.gap = MS(2),
		.count = count,
		.len = STAGE_PIECE_LEN,
		.messages = session->pieces[0],
	};
	flowsig_control_batch_hash(&session->batch);
	session->signer.batch = &session->batch;
}

static void make_ready(struct stage_session *session)
{
	stage_receiver_advance();
	flowsig_rx_host_session_ready(&stage.rx, &session->verifier);
	stage_receiver_advance();
}

void stage_load(struct stage_session *session)
{
	session->loaded = true;
	session->verifier.serial = 0;
	make_ready(session);
}

void stage_bound(struct stage_session *session)
{
	session->verifier.bound = &session->bound;
	make_ready(session);
}

void stage_checkpoint(struct stage_session *session)
{
	rig_checkpoint(&session->rig, 0);
	make_ready(session);
}

struct parcel *parcel_resize(const struct parcel *like, size_t len, size_t surplus)
{
	struct parcel *parcel = calloc(1, sizeof(*parcel) + len + surplus);

	assert_non_null(parcel);
	memcpy(parcel, like, sizeof(*parcel) + min_t(size_t, like->len + like->surplus,
						     len + surplus));
	parcel->len = len;
	parcel->surplus = surplus;
	return parcel;
}

void parcel_alter(struct parcel *parcel, size_t at, u8 bits)
{
	u8 *surplus = parcel->bytes + parcel->len;
	const u8 *proof;
	int len = flowsig_surplus_read(&proof, surplus, parcel->surplus, parcel->len);

	parcel->bytes[at] ^= bits;
	if (len > 0 && parcel->bytes + at >= proof) {
		u8 *changed = exact_copy(proof, len);

		flowsig_surplus_write(surplus, parcel->len, changed, len);
		free(changed);
	}
}

void payload_write(u8 *to, u32 number, size_t len)
{
	memset(to, number * 37 + 1, len);
	put_unaligned_be32(number, to);
}
