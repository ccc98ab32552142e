// SPDX-License-Identifier: GPL-2.0 OR MIT
#include "rx_control.h"
#include "timers.h"

/*
 * For announcements, for pieces, for those of either that were listed, and for credentials.
 * Each costs up to one signature check. The burst lets every flow start at once.
 */
#define PASSED_PER_SECOND	2000
#define PASSED_BURST		FLOWSIG_MAX_FLOWS
/* What each source may pass beyond that, so that one which floods shuts out no other. */
#define SOURCE_PER_SECOND	16
#define SOURCE_BURST		16
/* No checkpoint is cut finer than this. */
#define MIN_PIECE		1024
#define REPORT_INTERVAL		NSEC_PER_SEC
/* Under the second in which a sender repeats a list, so that no round of it is skipped. */
#define CREDENTIAL_INTERVAL	(900 * NSEC_PER_MSEC)

enum flowsig_control_class flowsig_control_classify(const struct flowsig_datagram *message)
{
	u8 kind = flowsig_control_kind(message->payload, message->len);
	bool fits = message->len <= FLOWSIG_MAX_CONTROL;

	if (flowsig_kind_is_of_block(kind))
		return FLOWSIG_CONTROL_OF_BLOCK;
	switch (kind) {
	case FLOWSIG_KIND_ANNOUNCEMENT:
	case FLOWSIG_KIND_PART:
		return fits ? FLOWSIG_CONTROL_ANNOUNCEMENT : FLOWSIG_CONTROL_MALFORMED;
	case FLOWSIG_KIND_PIECE:
	case FLOWSIG_KIND_BEACON:
	case FLOWSIG_KIND_DIGESTS:
		return fits ? FLOWSIG_CONTROL_OF_TIMED_KEY : FLOWSIG_CONTROL_MALFORMED;
	case FLOWSIG_KIND_CERTIFICATE:
	case FLOWSIG_KIND_LIST_HEAD:
	case FLOWSIG_KIND_LIST_PART:
		return fits ? FLOWSIG_CONTROL_CREDENTIAL : FLOWSIG_CONTROL_MALFORMED;
	}
	/* No release will use version 0 or kind 0. Only this version says how long one must be. */
	if (kind || (message->len > FLOWSIG_MAGIC_LEN &&
		     message->payload[FLOWSIG_MAGIC_LEN] > FLOWSIG_WIRE_VERSION))
		return FLOWSIG_CONTROL_UNKNOWN;
	return FLOWSIG_CONTROL_MALFORMED;
}

static bool is_within_rate(u64 *clock, u64 now)
{
	const u64 cost = NSEC_PER_SEC / PASSED_PER_SECOND;

	return flowsig_rate_take(clock, now, cost, cost * PASSED_BURST);
}

static bool source_is_within_rate(struct flowsig_intake *intake, const u8 source[16], u64 now)
{
	u32 hash = (get_unaligned_be32(source + 4) ^ get_unaligned_be32(source + 12)) * 0x9e3779b1;
	const u64 cost = NSEC_PER_SEC / SOURCE_PER_SECOND;

	return flowsig_rate_take(&intake->source_clocks[(hash >> 16) % ARRAY_SIZE(intake->source_clocks)],
				 now, cost, cost * SOURCE_BURST) &&
	       is_within_rate(&intake->spare_clock, now);
}

/* Each stream repeats its certificate, and each sender the same list. */
static enum flowsig_intake_action take_credential(struct flowsig_rx_env *env,
						  const struct flowsig_datagram *message)
{
	enum flowsig_intake_action action = FLOWSIG_INTAKE_MISS;
	u64 now = env->now.monotonic, digest;
	struct flowsig_intake *intake;
	struct flowsig_passed *passed;

	if (!env->flows->has_authorities)
		return FLOWSIG_INTAKE_DONE;
	digest = flowsig_control_digest(message->payload, message->len);
	intake = flowsig_host_intake_get(env);
	passed = &intake->credentials[(u32)digest % ARRAY_SIZE(intake->credentials)];
	if (passed->digest == digest && now < passed->until) {
		action = FLOWSIG_INTAKE_DONE;
	} else if (is_within_rate(&intake->credential_clock, now) ||
		   source_is_within_rate(intake, message->ends.source, now)) {
		*passed = (struct flowsig_passed){ digest, now + CREDENTIAL_INTERVAL };
		action = FLOWSIG_INTAKE_PASS;
	}
	flowsig_host_intake_put(env);
	return action;
}

static enum flowsig_intake_action pass_on(struct flowsig_rx_env *env,
					  const struct flowsig_datagram *message, bool is_piece)
{
	u64 digest = flowsig_control_digest(message->payload, message->len);
	struct flowsig_intake *intake = flowsig_host_intake_get(env);
	enum flowsig_intake_action action = FLOWSIG_INTAKE_MISS;
	u64 now = env->now.monotonic;

	if (flowsig_expected_take(&intake->expected, digest) &&
	    is_within_rate(&intake->listed_clock, now))
		action = FLOWSIG_INTAKE_PASS_LISTED;
	else if (is_within_rate(is_piece ? &intake->piece_clock : &intake->announcement_clock,
				now) ||
		 (env->flows->has_authorities &&
		  source_is_within_rate(intake, message->ends.source, now)))
		action = FLOWSIG_INTAKE_PASS;
	flowsig_host_intake_put(env);
	return action;
}

static bool is_due_again(struct flowsig_session_entry *session,
			 const struct flowsig_datagram *message, u64 now)
{
	const u8 domain = FLOWSIG_DOMAIN_ANNOUNCEMENT;
	u8 hash[FLOWSIG_HASH_LEN];

	if (now < READ_ONCE(session->reported) + REPORT_INTERVAL)
		return false;
	flowsig_hash(hash, NULL, &domain, 1, message->payload + FLOWSIG_BODY_AT,
		     message->len - FLOWSIG_BODY_AT);
	if (memcmp(hash, session->params.hash, sizeof(hash)))
		return false;
	WRITE_ONCE(session->reported, now);
	return true;
}

/* Only for telling the operator, so it is not checked, and a race does no harm. */
static void note_heard(struct flowsig_session_entry *session, u64 now)
{
	u64 last = READ_ONCE(session->heard);

	if (last && now > last + READ_ONCE(session->longest_gap))
		WRITE_ONCE(session->longest_gap, now - last);
	WRITE_ONCE(session->heard, now);
}

/*
 * A daemon that has been restarted must learn again which sessions need checkpoints
 * or time. A part cannot be matched with a session's hash, so it counts against the rate.
 */
static enum flowsig_intake_action take_announcement(struct flowsig_rx_env *env,
						    struct flowsig_session_entry *session,
						    const struct flowsig_datagram *message,
						    bool whole)
{
	if (session)
		note_heard(session, env->now.monotonic);
	if (session && !session->synced && !session->timed)
		return FLOWSIG_INTAKE_DONE;
	if (!session || !whole)
		return pass_on(env, message, false);
	return is_due_again(session, message, env->now.monotonic) ? FLOWSIG_INTAKE_PASS :
								    FLOWSIG_INTAKE_DONE;
}

static bool take_beacon(struct flowsig_rx_env *env, struct flowsig_session_entry *session,
			const struct flowsig_datagram *message, u64 bound)
{
	u64 digest = flowsig_control_digest(message->payload, message->len);
	bool listed = flowsig_expected_take(&flowsig_host_intake_get(env)->expected, digest);
	bool genuine;

	flowsig_host_intake_put(env);
	flowsig_key_get(session);
	genuine = session->timed->take_beacon(session->core.key, message->payload + FLOWSIG_BODY_AT,
					      message->len - FLOWSIG_BODY_AT, listed, bound,
					      &env->work->scratch.signature);
	flowsig_key_put(session);
	return genuine;
}

static bool take_digests(struct flowsig_rx_env *env, struct flowsig_session_entry *session,
			 const struct flowsig_datagram *message, u64 bound)
{
	enum flowsig_counter verdict;

	flowsig_key_get(session);
	verdict = flowsig_digests_verify(message->payload, message->len, &session->core,
					 &session->newest_list, bound,
					 &env->work->scratch.signature);
	flowsig_key_put(session);
	if (verdict != FLOWSIG_VERIFIED)
		return verdict == FLOWSIG_REPLAYED;
	flowsig_expected_add(&flowsig_host_intake_get(env)->expected, message->payload,
			     message->len);
	flowsig_host_intake_put(env);
	return true;
}

enum flowsig_intake_action flowsig_intake_take(struct flowsig_rx_env *env,
					       const struct flowsig_datagram *message, bool *loaded)
{
	u8 kind = flowsig_control_kind(message->payload, message->len);
	struct flowsig_session_entry *session;
	bool taken;
	u64 bound;

	*loaded = false;
	if (flowsig_kind_is_credential(kind))
		return take_credential(env, message);
	if (kind == FLOWSIG_KIND_PIECE)
		return message->len < MIN_PIECE ? FLOWSIG_INTAKE_REFUSE : pass_on(env, message,
										  true);
	session = flowsig_host_session(env, flowsig_control_session(message->payload));
	if (kind == FLOWSIG_KIND_ANNOUNCEMENT || kind == FLOWSIG_KIND_PART) {
		*loaded = session;
		return take_announcement(env, session, message, kind == FLOWSIG_KIND_ANNOUNCEMENT);
	}

	if (!session || !session->timed || !flowsig_session_upper_bound(session, &env->now, &bound))
		return FLOWSIG_INTAKE_REFUSE;
	if (kind == FLOWSIG_KIND_BEACON)
		taken = take_beacon(env, session, message, bound);
	else
		taken = take_digests(env, session, message, bound);
	return taken ? FLOWSIG_INTAKE_DONE : FLOWSIG_INTAKE_REFUSE;
}
