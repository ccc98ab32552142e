/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* The verdict on one inbound packet, as far as it can be given now. rxq.h holds the rest. */
#ifndef FLOWSIG_CORE_ENGINE_VERIFY_H
#define FLOWSIG_CORE_ENGINE_VERIFY_H

#include "host.h"
#include "pacer.h"

/* Where hosts differ on purpose. docs/protocol.md gives the values. */
struct flowsig_rx_limits {
	u64 session_wait;
	u64 manifest_wait;
	bool waits_end_early;		/* by up to 50 ms; otherwise late by as much */
	unsigned int manifest_tries;	/* manifests that may pass a waiting packet */
	/*
	 * A queue can always hold the first, and up to the second while all hold under the third.
	 */
	size_t own_bytes;
	size_t max_bytes;
	s64 shared_bytes;
	bool ordered;		/* it pauses for a lost manifest, and takes a backlog in short runs */
	bool second_look;	/* spends work to tell an altered packet from a late or repeated one */
};

/* What a host's verify flows have in common. */
struct flowsig_rx_flows {
	u64 tolerance;		/* the widest */
	bool has_marks;		/* some do not select by destination */
	bool has_unbound;
	bool has_authorities;
};

/* What one call needs. */
struct flowsig_rx_env {
	struct flowsig_time now;
	const struct flowsig_rx_limits *limits;
	const struct flowsig_rx_flows *flows;
	u64 generation;		/* of the session table; what is newer stays out of sight */
	struct flowsig_workspace *work;
	/* Optional: whether a packet that would wait for a manifest is known to need none. */
	bool (*is_settled)(struct flowsig_rx_env *env, struct flowsig_rx_packet *packet);

	/* The queue's results, which the host sets up and empties. */
	struct list_head given_up;
	unsigned int overflows;		/* of those, for want of room */
};

struct flowsig_stream_key {
	u8 session[FLOWSIG_SESSION_ID_LEN];
	u32 stream;
	int ifindex;
	u8 group[16];
} __aligned(8);

/* All that an untouched packet says about its stream. Unbound, source and port are zero. */
struct flowsig_path {
	u8 source[16];
	u8 group[16];
	int ifindex;
	u32 port;
} __aligned(8);

/* It belongs to no flow and no loaded session, so that reloading either leaves its window. */
struct flowsig_rx_stream {
	struct flowsig_stream_key key;
	u64 used;		/* monotonic, at the last thing accepted */
	u64 first_block;	/* that was accepted */
	u64 session_serial;	/* of the session that filled the cache */
	struct flowsig_receiver receiver;
};

struct flowsig_result {
	enum flowsig_counter verdict;	/* while it waits, what it is if nothing comes */
	enum flowsig_refusal refusal;
	bool has_proof;			/* or its path has manifests, so it should be signed */
	unsigned int footer_len;	/* payload that is really a trailer */
	struct flowsig_header header;	/* of its proof; of its manifest, in part, if it is @listed */
	bool listed;			/* the verdict comes from a manifest's entry */
	bool overtakes;			/* as in struct flowsig_claim */

	/* For flowsig_result_count(). */
	u8 signature_checks;
	bool first_of_block;
	s64 lost;
	u8 signer[8];			/* the start of its identity, if it is verified */

	/* Under second_look. */
	u64 sequence;			/* if it is @listed, only once it is verified */
	u8 digest[FLOWSIG_HASH_LEN];	/* of its datagram, if it is that or its scheme is not prompt */
	bool unproven;			/* it repeats a number, and its block is gone */
	bool bad_shares;		/* it is one of those that decoded to nothing genuine */
	u64 twin_arrived;		/* monotonic, of a waiting packet that it is a copy of */
};

/* What a pending packet lacks. */
struct flowsig_wait {
	bool for_session;	/* that of its header, or a bound or checkpoint for that */
	bool for_manifest;
	bool for_proof;		/* which later packets carry */
	bool for_queue;		/* it has not been looked at, since its scheme needs one */
	bool listed;		/* in the manifest of @block */
	u8 hashed;		/* a bit for each of @digest that there is */
	bool once;		/* it waited with a session, so later packets will not wait as long */
	u8 looks;		/* second ones that it has had */
	unsigned int tries;	/* manifests that have come since, and did not list it */
	u64 block;
	u64 due;
	struct flowsig_waiter *waiter;		/* if it is or was in a pending index */
	u8 digest[FLOWSIG_FORMS][FLOWSIG_HASH_LEN];
};

/* Whether the packet has a digest with this binding, by either hash. */
static inline bool flowsig_wait_is_hashed(const struct flowsig_wait *wait, bool unbound)
{
	unsigned int form = unbound ? FLOWSIG_FORM_UNBOUND : 0;

	return wait->hashed & (BIT(form) | BIT(form | FLOWSIG_FORM_BLAKE3));
}

/* The host embeds this in its own record of a packet, and zeroes what it does not set. */
struct flowsig_rx_packet {
	const struct flowsig_rx_policy *policy;	/* NULL for a control message about a block */
	struct flowsig_datagram datagram;	/* with no payload if that could not be read */
	unsigned int surplus;			/* bytes that follow the payload */
	bool bad_length;
	int ifindex;
	struct flowsig_time arrival;
	const struct flowsig_prehash *prehash;	/* optional */
	unsigned int size;			/* of memory, once it is held */

	/* Set by the engine. */
	struct list_head link;
	struct flowsig_paced paced;
	struct flowsig_result result;
	struct flowsig_wait wait;
};

/*
 * For a host that has several data packets at once. It adds each to a batch that has room,
 * calls flowsig_prehash_run(), and then verifies each in turn with the prehash that this
 * gave, which may be NULL. @surplus is as in struct flowsig_rx_packet.
 */
const struct flowsig_prehash *flowsig_rx_prehash(struct flowsig_rx_env *env,
						 struct flowsig_prehashes *all,
						 const struct flowsig_datagram *datagram,
						 unsigned int surplus, int ifindex);

/*
 * Sets the packet's result, and returns its verdict or FLOWSIG_PENDING. Only a
 * queue has a @pending index; without one, verify again there what is pending.
 */
enum flowsig_counter flowsig_verify(struct flowsig_rx_env *env, struct flowsig_rx_packet *packet,
				    struct flowsig_pending_index *pending);
/* Adds to @counters all but the verdict. */
void flowsig_result_count(u64 *counters, const struct flowsig_result *result);

/* Whether the host may evict a stream, and what it must do first for its session, if loaded. */
bool flowsig_rx_stream_is_idle(const struct flowsig_rx_stream *stream, u64 now, u64 tolerance);
void flowsig_rx_stream_forget(const struct flowsig_rx_stream *stream,
			      struct flowsig_session_entry *session);

struct flowsig_stream_key flowsig_stream_key_of(const struct flowsig_rx_packet *packet,
						const struct flowsig_header *header);
struct flowsig_path flowsig_path_at(const struct flowsig_endpoints *ends, int ifindex, u16 port,
				    bool unbound);

static inline struct flowsig_path flowsig_path_of(const struct flowsig_rx_packet *packet, u16 port,
						  bool unbound)
{
	return flowsig_path_at(&packet->datagram.ends, packet->ifindex, port, unbound);
}

/*
 * For rxq.c, and the packet last verified, which has just entered its pending index.
 * Verifies the message whose shares it completes, or returns FLOWSIG_PENDING.
 */
enum flowsig_counter flowsig_verify_shares(struct flowsig_rx_env *env,
					   struct flowsig_rx_packet *packet);

#endif
