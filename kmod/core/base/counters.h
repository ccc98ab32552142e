/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* Every counter's number, name and meaning. Numbers are ABI: only append. */
#ifndef FLOWSIG_CORE_BASE_COUNTERS_H
#define FLOWSIG_CORE_BASE_COUNTERS_H

#include "platform.h"

#define FLOWSIG_ON_SIGN		1
#define FLOWSIG_ON_VERIFY	2
#define FLOWSIG_ON_BOTH		(FLOWSIG_ON_SIGN | FLOWSIG_ON_VERIFY)

/* Per flow. */
#define FLOWSIG_COUNTERS(X)							\
	X(SIGNED, "signed", FLOWSIG_ON_SIGN, "sent with a proof")		\
	X(DROPPED, "dropped", FLOWSIG_ON_SIGN,					\
	  "not sent: a queue was full, memory short or the interface gone")	\
	X(VERIFIED, "verified", FLOWSIG_ON_VERIFY, "proved genuine")		\
	X(UNSIGNED, "unsigned", FLOWSIG_ON_BOTH, "had no proof")		\
	X(MALFORMED, "malformed", FLOWSIG_ON_VERIFY,				\
	  "had lengths or a trailer that do not parse")				\
	X(FORGED, "forged", FLOWSIG_ON_VERIFY, "did not match its proof")	\
	X(REPLAYED, "replayed", FLOWSIG_ON_VERIFY,				\
	  "had been seen before, or fell behind the replay window")		\
	X(STALE, "stale", FLOWSIG_ON_VERIFY,					\
	  "was dated too far from now, or outside its session")			\
	X(UNKNOWN_SESSION, "unknown_session", FLOWSIG_ON_VERIFY,		\
	  "named no session that this flow trusts")				\
	X(UNVERIFIABLE, "unverifiable", FLOWSIG_ON_VERIFY,			\
	  "given up: what would prove it did not come, or there was no room")	\
	X(PORT_GUARD, "port_guard", FLOWSIG_ON_VERIFY,				\
	  "came to the flow's port at an address that no flow covers")		\
	X(BLOCKS, "blocks", FLOWSIG_ON_BOTH, "blocks signed or verified")	\
	X(FRAGMENTED, "fragmented", FLOWSIG_ON_BOTH,				\
	  "signed or verified packets that travelled in fragments")		\
	X(LOST, "lost", FLOWSIG_ON_VERIFY,					\
	  "sequence numbers skipped and not filled since")			\
	X(SIGNATURE_CHECKS, "signature_checks", FLOWSIG_ON_VERIFY,		\
	  "public-key operations, failed ones included")			\
	X(MANIFESTS, "manifests", FLOWSIG_ON_BOTH,				\
	  "blocks that went under a manifest")					\
	X(UNSIGNED_FROM, "unsigned_from", FLOWSIG_ON_VERIFY,			\
	  "had no proof, and passed because of its source")			\
	X(UNPROTECTED, "unprotected", FLOWSIG_ON_BOTH,				\
	  "copies forwarded from an interface that no forward_from names")

/* Per namespace. A gauge gives the present amount, not a running total. */
#define FLOWSIG_NET_COUNTERS(X)							\
	X(CONTROL_SENT, "control_sent", false, "control packets sent")		\
	X(CONTROL_RECEIVED, "control_received", false,				\
	  "control packets received")						\
	X(CONTROL_REFUSED, "control_refused", false,				\
	  "control packets that were malformed, forged, stale or unknown")	\
	X(ANNOUNCEMENTS, "announcements", false,				\
	  "announcements, checkpoint pieces and credentials passed on")		\
	X(ANNOUNCEMENTS_MISSED, "announcements_missed", false,			\
	  "those over the rate limit, or with no daemon to read them")	\
	X(FRAGMENTS_REFUSED, "fragments_refused", false,			\
	  "fragments and frames that could not be checked")			\
	X(NETLINK_REFUSED, "netlink_refused", false, "netlink requests refused") \
	X(STREAM_LIMIT, "stream_limit", false,					\
	  "packets that found a stream table full")				\
	X(QUEUE_LIMIT, "queue_limit", false, "packets lost to a full queue")	\
	X(SIGN_STREAMS, "sign_streams", true, "streams being signed")		\
	X(VERIFY_STREAMS, "verify_streams", true, "replay windows")		\
	X(VERIFY_SESSIONS, "verify_sessions", true, "verifying sessions")	\
	X(HELD_BYTES, "held_bytes", true, "memory in held packets")		\
	X(CACHE_BYTES, "cache_bytes", true, "memory in verified blocks")	\
	X(UNCOUNTED, "uncounted", false,					\
	  "packets of streams that have no counters of their own, for want of room")

#define FLOWSIG_COUNTER_ID(id, ...) FLOWSIG_##id,
enum flowsig_counter {
	FLOWSIG_COUNTERS(FLOWSIG_COUNTER_ID)
	FLOWSIG_COUNTER_COUNT
};

/* Each data packet ends in exactly one of these. */
static inline bool flowsig_counter_is_outcome(enum flowsig_counter counter)
{
	return counter <= FLOWSIG_PORT_GUARD || counter == FLOWSIG_UNSIGNED_FROM;
}

/* Not a verdict: the host holds the packet, and asks again when more is known. */
#define FLOWSIG_PENDING FLOWSIG_COUNTER_COUNT

#define FLOWSIG_NET_COUNTER_ID(id, ...) FLOWSIG_NET_##id,
enum flowsig_net_counter {
	FLOWSIG_NET_COUNTERS(FLOWSIG_NET_COUNTER_ID)
	FLOWSIG_NET_COUNTER_COUNT
};

#endif
