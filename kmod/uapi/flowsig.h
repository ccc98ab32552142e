/* SPDX-License-Identifier: (GPL-2.0 WITH Linux-syscall-note) OR MIT */
/*
 * The generic netlink interface of flowsig.ko.
 *
 * Every command needs CAP_NET_ADMIN in the initial user namespace and acts on
 * the caller's network namespace. A command refuses attributes that it does
 * not list, and each refusal carries extended-ack text. Integers are in host
 * order. Times are nanoseconds since the Unix epoch.
 *
 * FLOWSIG_CMD_INFO_GET
 *	Replies with API_VERSION, MARK_MASK, BLOCK_PERIOD_US, BLOCK_SIZE (the
 *	sysctls), COUNTERS (enum flowsig_net_counter), RAW_TIME, WALL_TIME,
 *	GENERATION, [NO_FORK_NOTICE] and, once a control packet has come, CONTROL_AGE_MS.
 *	The generation changes on suspend, resume and a fork of the virtual
 *	machine, any of which ends the sessions that rest on the raw clock.
 *
 * FLOWSIG_CMD_FLOW_SET
 *	Creates the flow (NAME, DIRECTION) or replaces its settings. Counters,
 *	sessions, replay windows and held packets survive a replacement.
 *	  both:   NAME, DIRECTION, CONTROL_PORT, [GROUPS or MARK], [RELEASE],
 *		  [OFFSET and SIZE], [INTERFACES, and with them FORWARD], [SOURCES]
 *	  sign:   ANNOUNCE_INTERVAL_US, [BLOCK_PERIOD_US], [BLOCK_SIZE],
 *		  [TRAILER], [OVERSIZE], [COPIES], [MTU]
 *	  verify: MAX_AGE_US, [CLOCK_ERROR_US], [MODE], [TRUST], [PORT_GUARD],
 *		  [ALLOW_UNSIGNED], [UNBOUND], [VERIFY_LEVEL], [CLOCK],
 *		  [SIGNATURES], [MODULUS], [CLOCK_UNTRUSTED], [KEEP_PROOFS],
 *		  [AUTHORITIES]
 *	A flow takes what this host sends or receives: on any link, or on its
 *	INTERFACES. With FORWARD it takes instead all that enters by them, before
 *	that is bridged, routed or delivered, and signs only what is from SOURCES.
 *	A verify flow lets packets from its SOURCES pass without a proof.
 *	Flows of one direction may not share a mark. Where they could take the
 *	same packet, the destination of one must lie inside the other's, and then
 *	wins; both or neither must have FORWARD (EEXIST).
 *	A flow with neither GROUPS nor MARK selects nothing.
 *	With OFFSET and SIZE, it is number OFFSET, from 0, of SIZE replacements
 *	that take effect together with the last. So destinations can pass between
 *	flows with no gap. Those flows must exist and have one direction. Any other
 *	change to the flows in between, or a refusal, ends the series (ESTALE).
 *
 * FLOWSIG_CMD_FLOW_DEL		NAME, DIRECTION
 * FLOWSIG_CMD_FLOW_MODE	NAME, MODE; verify flows only
 * FLOWSIG_CMD_FLOW_GET (dump)
 *	One message per flow: what FLOW_SET took, COUNTERS (enum
 *	flowsig_counter), ADDED_BYTES, DELAY_US and [IFINDEX], by which the last
 *	unprotected packet entered. Read with a buffer of FLOWSIG_MAX_MESSAGE bytes.
 * FLOWSIG_CMD_FLOW_PUBLISH	NAME, [STAGED]; sign flows only
 *	Has the flow's streams carry the staged control messages, or none. Each
 *	follows its length, a big-endian u16. Certificates come first, and go with
 *	every announcement. The rest are revocation lists, which are sent in a loop.
 * FLOWSIG_CMD_STREAM_GET (dump)
 *	One message per counted stream: STREAM, COUNTERS, and its flow's NAME and
 *	DIRECTION. One without those two counts refused manifests and seals.
 * FLOWSIG_CMD_FLUSH
 *	Removes every flow and session.
 *
 * FLOWSIG_CMD_SESSION_ADD
 *	  both:   DIRECTION, HASH, IDENTITY, SCHEME, DEGREE, SIGNATURE,
 *		  PUBLIC_KEY, NOT_BEFORE, NOT_AFTER, [UNBOUND], [GROUPS], [WIDE], [BLAKE3],
 *		  [PATTERN]
 *	  sign:   NAME, SECRET_KEY or STAGED, ANNOUNCEMENT, [LEAD_US]; for
 *		  TV-HORS also RAW_TIME, as of NOT_BEFORE, and GENERATION
 *	  verify: HORIZON, [CLOCK] (sync or system), [CLOCK_ERROR_US],
 *		  [GRANTS], [REVOCATIONS] (as for SUBJECT_SET)
 *	A signing session belongs to the flow NAME. It is announced at once and
 *	takes over after LEAD_US, or as soon as the flow has no other session
 *	that is valid. It replaces a successor that is still waiting.
 *	A verifying session belongs to the namespace, and each flow's TRUST and
 *	AUTHORITIES decide whether it counts there. Adding it again changes nothing.
 *	An identity with grants may have only its quota of sessions (EDQUOT).
 *	Sessions with the same eFFS PUBLIC_KEY share one copy of the key.
 *
 * FLOWSIG_CMD_SUBJECT_SET	IDENTITY, [GRANTS], [REVOCATIONS]
 *	Replaces what authorities have said of an identity that has a verifying
 *	session (or ENOENT). The caller has checked their signatures.
 * FLOWSIG_CMD_SUBJECT_GET (dump)
 *	The same, for each identity that has any.
 *
 * FLOWSIG_CMD_STAGE		SIZE, OFFSET, DATA
 *	Uploads what is too large for one attribute, in order from OFFSET 0.
 *	The socket's next command with STAGED takes it. A namespace stages one
 *	thing at a time, and wipes it after 10 idle seconds.
 * FLOWSIG_CMD_SESSION_PUBLISH	HASH, STAGED, PIECE_LEN, PIECE_GAP_US
 *	Has every stream of a signing session send the staged control messages
 *	once, PIECE_GAP_US apart. Streams that start later send them too.
 * FLOWSIG_CMD_SESSION_CHECKPOINT	HASH, STAGED
 *	Gives a verifying session a checkpoint that the caller has checked.
 * FLOWSIG_CMD_SESSION_BOUND	HASH, SYNC, [BOUND, GENERATION]
 *	Says how time sync stands for a verifying session whose CLOCK is sync.
 *	GENERATION is from before the nonce was sent. The tighter bound stays.
 *
 * FLOWSIG_CMD_SESSION_DEL	HASH; verifying sessions only
 * FLOWSIG_CMD_SESSION_GET (dump)
 *	One message per session: DIRECTION, HASH, IDENTITY, SCHEME, DEGREE,
 *	SIGNATURE, NOT_BEFORE, NOT_AFTER, [UNBOUND], [GROUPS], [WIDE], [BLAKE3], [PATTERN];
 *	for signing also NAME and, while it waits to take over, LEAD_US; for
 *	verifying HORIZON, CLOCK, CLOCK_ERROR_US and [SOURCE] (of the last
 *	signature that held), UNANNOUNCED_US, ANNOUNCE_INTERVAL_US (the longest
 *	heard), and under sync SYNC and [BOUND]. For eFFS also
 *	MODULUS. For TV-HORS also PUBLIC_KEY, SIZE (its memory) and [READY].
 *
 * FLOWSIG_CMD_ANNOUNCEMENT (event, to FLOWSIG_MCGRP_EVENTS)
 *	ANNOUNCEMENT: an unchecked announcement, or a part of one, that names a
 *	session which is not loaded; SOURCE and IFINDEX: where it came from.
 *	Senders repeat it, so a lost event needs no recovery. For a loaded session
 *	that needs checkpoints or time it comes with LOADED: a whole one once a
 *	second, and every part.
 * FLOWSIG_CMD_PIECE (event)
 *	DATA: an unchecked piece of a checkpoint; SOURCE and IFINDEX likewise.
 * FLOWSIG_CMD_CREDENTIAL (event)
 *	DATA: an unchecked certificate, or a part of a revocation list; SOURCE and
 *	IFINDEX likewise. The same one comes about once a second at most.
 *
 * An event whose message a running session has listed goes to
 * FLOWSIG_MCGRP_LISTED instead, if anyone listens there. A socket for that
 * group alone is not filled by junk.
 */
#ifndef _UAPI_FLOWSIG_H
#define _UAPI_FLOWSIG_H

#include <linux/types.h>

#define FLOWSIG_GENL_NAME	"flowsig"
#define FLOWSIG_GENL_VERSION	1
#define FLOWSIG_MCGRP_EVENTS	"events"
#define FLOWSIG_MCGRP_LISTED	"listed"

/* Netfilter priority of the module's hooks; rules go just before and after. */
#define FLOWSIG_HOOK_PRIORITY	1000
/* In the bridge family, where it must come ahead of br_netfilter. */
#define FLOWSIG_BRIDGE_HOOK_PRIORITY	(-5)

#define FLOWSIG_MAX_NAME		63	/* bytes, without the NUL */
#define FLOWSIG_MAX_FLOWS		2048	/* per namespace */
#define FLOWSIG_MAX_NET_GROUPS		8192	/* per namespace and direction */
#define FLOWSIG_MAX_GROUPS		1024	/* per flow */
#define FLOWSIG_MAX_TRUST		512	/* per flow */
#define FLOWSIG_MAX_ALLOW		256	/* per flow */
#define FLOWSIG_MAX_INTERFACES		64	/* per flow */
#define FLOWSIG_MAX_SOURCES		256	/* per flow */
#define FLOWSIG_MAX_AUTHORITIES		16	/* per flow */
#define FLOWSIG_MAX_GRANTS		8	/* per identity */
#define FLOWSIG_MAX_GRANT_GROUPS	16
#define FLOWSIG_MAX_GRANT_SOURCES	8
#define FLOWSIG_MAX_CERTIFICATES	4	/* per sign flow */
#define FLOWSIG_MAX_CREDENTIALS		(256 << 10)	/* bytes, per sign flow */
#define FLOWSIG_MAX_COUNTED_STREAMS	4096	/* per namespace */
#define FLOWSIG_MAX_SESSION_GROUPS	8
#define FLOWSIG_MAX_SESSIONS		8192	/* verifying, per namespace */
#define FLOWSIG_MAX_SECRET_KEYS		256	/* per namespace */
#define FLOWSIG_MAX_STREAMS		16384	/* per namespace and direction */
#define FLOWSIG_MAX_ANNOUNCEMENT	(16 * 1024)
#define FLOWSIG_MAX_CONTROL		1452	/* a message for the daemon, in one packet */
#define FLOWSIG_MAX_PIECE		1232
#define FLOWSIG_MAX_KEY			(60 * 1024)
#define FLOWSIG_MAX_STAGED		(64 << 20)
#define FLOWSIG_MAX_TIMED_MIB		512	/* in TV-HORS keys, per namespace */
#define FLOWSIG_MAX_PIECES		256
#define FLOWSIG_MAX_MESSAGE		(128 * 1024)

#define FLOWSIG_MIN_BLOCK_PERIOD_US	10
#define FLOWSIG_MAX_BLOCK_PERIOD_US	1000000
#define FLOWSIG_MAX_BLOCK_SIZE		1024
#define FLOWSIG_MAX_COPIES		6
#define FLOWSIG_MIN_ANNOUNCE_US		10000
#define FLOWSIG_MAX_ANNOUNCE_US		60000000
#define FLOWSIG_MIN_AGE_US		1000
#define FLOWSIG_MAX_AGE_US		600000000	/* and clock error */
#define FLOWSIG_MAX_LEAD_US		60000000
#define FLOWSIG_MIN_PATH_MTU		1280
#define FLOWSIG_MAX_PATH_MTU		65535

#define FLOWSIG_DEFAULT_BLOCK_PERIOD_US	20000
#define FLOWSIG_DEFAULT_BLOCK_SIZE	64
#define FLOWSIG_DEFAULT_COPIES		3
#define FLOWSIG_DEFAULT_IPV4_MTU	1500
#define FLOWSIG_DEFAULT_IPV6_MTU	1280
#define FLOWSIG_DEFAULT_MARK_MASK	0x3ff00000

enum flowsig_cmd {
	FLOWSIG_CMD_UNSPEC,
	FLOWSIG_CMD_INFO_GET,
	FLOWSIG_CMD_FLOW_SET,
	FLOWSIG_CMD_FLOW_DEL,
	FLOWSIG_CMD_FLOW_MODE,
	FLOWSIG_CMD_FLOW_GET,
	FLOWSIG_CMD_FLUSH,
	FLOWSIG_CMD_SESSION_ADD,
	FLOWSIG_CMD_SESSION_DEL,
	FLOWSIG_CMD_SESSION_GET,
	FLOWSIG_CMD_ANNOUNCEMENT,
	FLOWSIG_CMD_STAGE,
	FLOWSIG_CMD_SESSION_PUBLISH,
	FLOWSIG_CMD_SESSION_CHECKPOINT,
	FLOWSIG_CMD_SESSION_BOUND,
	FLOWSIG_CMD_PIECE,
	FLOWSIG_CMD_FLOW_PUBLISH,
	FLOWSIG_CMD_SUBJECT_SET,
	FLOWSIG_CMD_SUBJECT_GET,
	FLOWSIG_CMD_STREAM_GET,
	FLOWSIG_CMD_CREDENTIAL,
	__FLOWSIG_CMD_COUNT
};

enum flowsig_attr {
	FLOWSIG_A_UNSPEC,
	FLOWSIG_A_PAD,
	FLOWSIG_A_API_VERSION,		/* u32: FLOWSIG_GENL_VERSION */
	FLOWSIG_A_MARK_MASK,		/* u32 */
	FLOWSIG_A_COUNTERS,		/* u64[], unaligned; later versions append */
	FLOWSIG_A_NAME,			/* NUL-terminated, not empty */
	FLOWSIG_A_DIRECTION,		/* u8: enum flowsig_direction */
	FLOWSIG_A_GROUPS,		/* struct flowsig_range[], multicast */
	FLOWSIG_A_MARK,			/* u32: not 0, no bit outside the mask */
	FLOWSIG_A_CONTROL_PORT,		/* u16 */
	FLOWSIG_A_BLOCK_PERIOD_US,	/* u32; absent: the sysctl */
	FLOWSIG_A_BLOCK_SIZE,		/* u32; absent: the sysctl */
	FLOWSIG_A_ANNOUNCE_INTERVAL_US,	/* u32 */
	FLOWSIG_A_MODE,			/* u8: enum flowsig_mode */
	FLOWSIG_A_TRUST,		/* struct flowsig_trust[] */
	FLOWSIG_A_PORT_GUARD,		/* flag */
	FLOWSIG_A_ALLOW_UNSIGNED,	/* struct flowsig_range[] */
	FLOWSIG_A_UNBOUND,		/* flag: bind_addresses = off */
	FLOWSIG_A_MAX_AGE_US,		/* u32 */
	FLOWSIG_A_CLOCK_ERROR_US,	/* u32 */
	FLOWSIG_A_VERIFY_LEVEL,		/* u8; absent or 0: all */
	FLOWSIG_A_HASH,			/* u8[32]: the announcement hash */
	FLOWSIG_A_IDENTITY,		/* u8[32]: the identity's fingerprint */
	FLOWSIG_A_SCHEME,		/* u8: as on the wire */
	FLOWSIG_A_DEGREE,		/* u16 */
	FLOWSIG_A_SIGNATURE,		/* u8: as on the wire */
	FLOWSIG_A_PUBLIC_KEY,		/* binary: as on the wire */
	FLOWSIG_A_SECRET_KEY,		/* binary: wiped, and never returned */
	FLOWSIG_A_NOT_BEFORE,		/* u64 */
	FLOWSIG_A_NOT_AFTER,		/* u64 */
	FLOWSIG_A_HORIZON,		/* u64: compared with flowsig_trust.until */
	FLOWSIG_A_ANNOUNCEMENT,		/* binary: a whole control message */
	FLOWSIG_A_LEAD_US,		/* u32 */
	FLOWSIG_A_TRAILER,		/* u8: enum flowsig_trailer */
	FLOWSIG_A_OVERSIZE,		/* u8: enum flowsig_oversize */
	FLOWSIG_A_COPIES,		/* u8; absent: FLOWSIG_DEFAULT_COPIES */
	FLOWSIG_A_CLOCK,		/* u8: enum flowsig_clock */
	FLOWSIG_A_RAW_TIME,		/* u64: CLOCK_MONOTONIC_RAW of the initial namespace */
	FLOWSIG_A_WALL_TIME,		/* u64: read together with RAW_TIME */
	FLOWSIG_A_GENERATION,		/* u32 */
	FLOWSIG_A_SIZE,			/* u32: bytes, or flows */
	FLOWSIG_A_OFFSET,		/* u32 */
	FLOWSIG_A_DATA,			/* binary; wiped if it was staged */
	FLOWSIG_A_STAGED,		/* flag */
	FLOWSIG_A_PIECE_LEN,		/* u16 */
	FLOWSIG_A_PIECE_GAP_US,		/* u32 */
	FLOWSIG_A_SYNC,			/* u8: enum flowsig_sync */
	FLOWSIG_A_BOUND,		/* u64[3]: sender's time, raw time sent, round trip */
	FLOWSIG_A_READY,		/* flag: chains prepared, or a checkpoint loaded */
	FLOWSIG_A_SOURCE,		/* u8[16] */
	FLOWSIG_A_IFINDEX,		/* u32 */
	FLOWSIG_A_LOADED,		/* flag */
	FLOWSIG_A_WIDE,			/* flag: node_size = 32 */
	FLOWSIG_A_PATTERN,		/* u8[5]: as on the wire; absent: zeros */
	FLOWSIG_A_ADDED_BYTES,		/* u64: in trailers, and in control packets sent */
	FLOWSIG_A_DELAY_US,		/* u64: summed over signed or verified packets */
	FLOWSIG_A_SIGNATURES,		/* u32: 1 << SIGNATURE for each taken; absent: all */
	FLOWSIG_A_MODULUS,		/* u16: bits in an eFFS key; of a flow, the least */
	FLOWSIG_A_CLOCK_UNTRUSTED,	/* flag: trust_clock = off */
	FLOWSIG_A_RELEASE,		/* u8: enum flowsig_release */
	FLOWSIG_A_MTU,			/* u32; absent: the default for each IP version */
	FLOWSIG_A_INTERFACES,		/* struct flowsig_interface[] */
	FLOWSIG_A_FORWARD,		/* flag: they are forward_from, not interface */
	FLOWSIG_A_SOURCES,		/* struct flowsig_prefix[]: source, or unsigned_from */
	FLOWSIG_A_KEEP_PROOFS,		/* flag: strip = off */
	FLOWSIG_A_AUTHORITIES,		/* struct flowsig_authority[] */
	FLOWSIG_A_GRANTS,		/* struct flowsig_grant[] */
	FLOWSIG_A_REVOCATIONS,		/* struct flowsig_revocation[] */
	FLOWSIG_A_STREAM,		/* struct flowsig_stream_info */
	FLOWSIG_A_UNANNOUNCED_US,	/* u64: from the last announcement to the last signature */
	FLOWSIG_A_CONTROL_AGE_MS,	/* u64 */
	FLOWSIG_A_BLAKE3,		/* flag: hash = blake3 */
	FLOWSIG_A_NO_FORK_NOTICE,	/* flag: the kernel is not told when its VM is copied */
	__FLOWSIG_A_COUNT
};

#define FLOWSIG_A_MAX (__FLOWSIG_A_COUNT - 1)

enum flowsig_direction {
	FLOWSIG_SIGN,
	FLOWSIG_VERIFY,
};

enum flowsig_mode {
	FLOWSIG_ENFORCE,
	FLOWSIG_MONITOR,
};

enum flowsig_clock {
	FLOWSIG_CLOCK_AUTO,	/* sync for TV-HORS, otherwise system */
	FLOWSIG_CLOCK_SYSTEM,
	FLOWSIG_CLOCK_SYNC,
};

enum flowsig_sync {
	FLOWSIG_SYNC_ASKING,
	FLOWSIG_SYNC_ANSWERED,
	FLOWSIG_SYNC_NO_SERVICE,
	FLOWSIG_SYNC_NO_ROUTE,
	FLOWSIG_SYNC_NO_REPLY,
	FLOWSIG_SYNC_BAD_REPLY,
};

enum flowsig_trailer {
	FLOWSIG_TRAILER_OPTION,
	FLOWSIG_TRAILER_PAYLOAD,
};

enum flowsig_oversize {
	FLOWSIG_OVERSIZE_MANIFEST,
	FLOWSIG_OVERSIZE_FRAGMENT,
};

enum flowsig_release {
	FLOWSIG_RELEASE_PACED,
	FLOWSIG_RELEASE_BURST,
	FLOWSIG_RELEASE_IMMEDIATE,	/* sign flows only */
};

/*
 * IPv4 is written as ::ffff:a.b.c.d with 96 added to the length, and no IPv6
 * prefix covers it. Bits past the length and reserved fields are zero.
 */
struct flowsig_prefix {
	__u8 addr[16];
	__u8 len;
	__u8 reserved[3];
};

struct flowsig_range {
	struct flowsig_prefix prefix;
	__u16 port_min;
	__u16 port_max;
};

/* Not empty, and padded with at least one NUL. The interface need not exist. */
struct flowsig_interface {
	char name[16];
};

#define FLOWSIG_TRUST_FROM	0x1	/* only for sources inside @from */

struct flowsig_trust {
	__u8 identity[32];
	struct flowsig_prefix from;
	__u32 flags;
	__u64 until;		/* the latest horizon, and wall time, accepted; ~0 for any */
};

struct flowsig_authority {
	__u8 fingerprint[32];	/* SHA-256 of its OpenSSH public key */
};

#define FLOWSIG_GRANT_UNBOUND	0x1	/* also sessions that bind no addresses */

/* What one certificate allows an identity. Unused elements are zero. */
struct flowsig_grant {
	struct flowsig_authority authority;
	char name[FLOWSIG_MAX_NAME + 1];
	__u64 not_before;
	__u64 not_after;
	__u32 flags;
	__u16 group_count;
	__u16 source_count;	/* 0: any source */
	struct flowsig_range groups[FLOWSIG_MAX_GRANT_GROUPS];
	struct flowsig_prefix sources[FLOWSIG_MAX_GRANT_SOURCES];
};

struct flowsig_revocation {
	struct flowsig_authority authority;
	__u64 since;		/* matters only to captures */
};

/* Ages are in milliseconds, and ~0 for never. */
struct flowsig_stream_info {
	__u8 source[16];
	__u8 group[16];
	__u32 ifindex;
	__u16 port;
	__u16 failure;		/* the last, as enum flowsig_counter */
	__u64 age;
	__u64 passed_age;	/* since a packet was signed or verified */
	__u64 failed_age;
	__s64 offset;		/* the date on the last to fail, less the wall clock; or 0 */
	__u8 signer[8];		/* the start of the last verified packet's IDENTITY */
};

#endif
