// SPDX-License-Identifier: GPL-2.0
#include "capture/result.h"

static const char *const reasons[FLOWSIG_COUNTER_COUNT + 1] = {
	[FLOWSIG_UNSIGNED] = "has no proof, and no manifest in the capture lists it",
	[FLOWSIG_MALFORMED] = "has a proof that is damaged or does not parse",
	[FLOWSIG_FORGED] = "does not match its proof",
	[FLOWSIG_REPLAYED] = "is genuine, but was seen before or is far out of order",
	[FLOWSIG_STALE] = "is dated outside its session, or more than --max-age from its capture time",
	[FLOWSIG_UNKNOWN_SESSION] = "is from a session that the capture does not announce in time",
	[FLOWSIG_UNVERIFIABLE] = "found no room among the capture's streams",
	[FLOWSIG_PENDING] = "needs packets that the capture does not have",
};

const char *flowsig_verdict_reason(enum flowsig_counter verdict)
{
	return reasons[verdict];
}

void flowsig_recent_note(struct flowsig_recent *table, u64 mark, u64 time, const u8 *digest,
			 struct flowsig_result *result)
{
	struct flowsig_recent *recent = &table[mark % FLOWSIG_RECENT_PACKETS];

	if (result->verdict == FLOWSIG_VERIFIED) {
		recent->mark = mark;
		recent->time = time;
		if (digest)
			memcpy(recent->digest, digest, sizeof(recent->digest));
	} else if (result->verdict == FLOWSIG_REPLAYED) {
		result->captured_twice = recent->mark == mark &&
					  flowsig_time_apart(recent->time, time) <=
					  FLOWSIG_TWICE_WITHIN;
	}
}

void flowsig_recent_judge(struct flowsig_recent *table, u64 mark, u64 time, const u8 *digest,
			  struct flowsig_result *result)
{
	const struct flowsig_recent *recent = &table[mark % FLOWSIG_RECENT_PACKETS];

	if (recent->mark != mark) {
		/* One that has waited keeps the reason that it waited for. */
		if (!result->waiter)
			find_for(result, FLOWSIG_REPLAYED,
				 "has a number that is used or long past, and may be genuine or altered");
	} else if (memcmp(recent->digest, digest, sizeof(recent->digest))) {
		find_for(result, FLOWSIG_FORGED, "differs from the genuine packet with its number");
	} else {
		find_for(result, FLOWSIG_REPLAYED, NULL);
		flowsig_recent_note(table, mark, time, digest, result);
	}
}
