// SPDX-License-Identifier: GPL-2.0
/*
 * A capture: a byte for its link type and scheme, then frames, each after its length,
 * how much the snap length cut, and the time since the last. The verifier may pass on
 * only what was signed; and whatever the signer signs must verify.
 */
#include <pcap/dlt.h>

#include "capture/link.h"
#include "capture/signer.h"
#include "capture/verifier.h"
#include "target.h"

#define HEAD_LEN	4
#define PACKETS		3
#define PAYLOAD_LEN	40
/* In 2100. The signer never dates a block before its session, so every run signs alike. */
#define START		(4102444800 * NSEC_PER_SEC)

static const int links[] = { DLT_RAW, DLT_EN10MB, DLT_LINUX_SLL, DLT_LINUX_SLL2 };
static const struct flowsig_session_params paramss[] = {
	{ .scheme = FLOWSIG_KIND_TREE, .degree = 2 },
	{ .scheme = FLOWSIG_KIND_SAIDA, .pattern = { .saida = { 7, 15 } } },
	{ .scheme = FLOWSIG_KIND_EMSS, .pattern = { .emss = { 1, 2 }, 2, 1 } },
	{ .scheme = FLOWSIG_KIND_AUGCHAIN, .pattern = { .augchain = { 2, 2 }, 1, 1 } },
};
static struct flowsig_offline sessions[ARRAY_SIZE(paramss)], *session;
static struct flowsig_trust trust = { .until = U64_MAX };
static struct flowsig_flow flow = {
	.control_port = FLOWSIG_CONTROL_PORT,
	.announce_interval_us = 250000,
	.copies = 1,
	.trust = &trust,
	.trust_count = 1,
};

static struct flowsig_endpoints genuine[2];	/* by whether it is IPv6 */
static struct flowsig_capture_verifier *verifier;
static u8 seed[20000];
static size_t seed_len;

static void check_genuine(struct flowsig_writer *writer, const struct flowsig_frame *frame)
{
	struct flowsig_udp udp;

	require(flowsig_link_parse(&udp, frame) == FLOWSIG_UDP_DATAGRAM);
	require(!udp.damage && !udp.surplus && udp.datagram.len == PAYLOAD_LEN);
	require(!memcmp(&udp.datagram.ends, &genuine[udp.ipv6], sizeof(udp.datagram.ends)));
	require(udp.datagram.payload[0] < PACKETS &&
		all_zero(udp.datagram.payload + 1, PAYLOAD_LEN - 1));
}

static void verify_signed(struct flowsig_writer *writer, const struct flowsig_frame *frame)
{
	require(!flowsig_capture_verifier_take(verifier, frame, 1));
}

/* Gives the frames to @signer or, without one, to the verifier. Returns the first error. */
static int feed(struct flowsig_capture_signer *signer, int link, const u8 *input, size_t len)
{
	struct flowsig_frame frame = { .link_type = link };
	struct flowsig_error error;
	int err = 0;

	for (size_t at = 1; !err && at + HEAD_LEN <= len; at += HEAD_LEN + frame.len) {
		u8 *bytes;

		frame.number++;
		frame.len = min_t(size_t, get_unaligned_be16(input + at), len - at - HEAD_LEN);
		frame.wire_len = frame.len + input[at + 2];
		frame.time += input[at + 3] * input[at + 3] * NSEC_PER_MSEC;
		bytes = exact_copy(input + at + HEAD_LEN, frame.len);
		frame.data = bytes;
		err = signer ? flowsig_capture_signer_take(signer, &frame, &error) :
			       flowsig_capture_verifier_take(verifier, &frame, 1);
		free(bytes);
	}
	return err;
}

static void run_signer(int link, const u8 *input, size_t len)
{
	struct flowsig_writer writer = { verify_signed };
	struct flowsig_signed_totals totals = {};
	struct flowsig_capture_signer *signer;
	struct flowsig_error error;
	int err;

	/* Another key stream, so that none of these blocks has a seed's salt. */
	platform.random_state = 1;
	verifier = flowsig_capture_verifier_new(&flow, NULL);
	signer = flowsig_capture_signer_new(session, &flow, FLOWSIG_MIN_MTU, &writer);
	err = feed(signer, link, input, len) ?:
					       flowsig_capture_signer_finish(signer, &totals, &error);
	require(!flowsig_capture_verifier_finish(verifier));
	/*
	 * What passes unsigned, a stray fragment or a tunnel, may spoil or repeat a signed
	 * datagram.
	 */
	if (!err && !totals.counters[FLOWSIG_UNSIGNED] && !totals.other)
		require(verifier->tally.counters[FLOWSIG_VERIFIED] ==
			totals.counters[FLOWSIG_SIGNED]);
	flowsig_capture_signer_free(signer);
	flowsig_capture_verifier_free(verifier);
}

void target_run(const u8 *input, size_t len)
{
	struct flowsig_writer writer = { check_genuine };
	int link = links[len ? input[0] % ARRAY_SIZE(links) : 0];

	session = &sessions[len ? input[0] / ARRAY_SIZE(links) % ARRAY_SIZE(sessions) : 0];
	verifier = flowsig_capture_verifier_new(&flow, &writer);
	require(!feed(NULL, link, input, len) && !flowsig_capture_verifier_finish(verifier));
	flowsig_capture_verifier_free(verifier);
	run_signer(link, input, len);
}

static void seed_put(struct flowsig_writer *writer, const struct flowsig_frame *frame)
{
	require(seed_len + HEAD_LEN + frame->len <= sizeof(seed));
	put_unaligned_be32(frame->len << 16, seed + seed_len);
	memcpy(seed + seed_len + HEAD_LEN, frame->data, frame->len);
	seed_len += HEAD_LEN + frame->len;
}

/* Seeds the packets as they are, whole or in fragments, and then signed. */
static void seed_stream(bool ipv6, size_t mtu, bool fragments)
{
	u8 ipv4_bytes[28 + PAYLOAD_LEN] = {
		0x45, [3] = 28 + PAYLOAD_LEN, [9] = 17, [12] = 10, [16] = 239, [22] = 0x13,
		[25] = 8 + PAYLOAD_LEN,
	};
	u8 ipv6_bytes[48 + PAYLOAD_LEN] = {
		0x60, [5] = 8 + PAYLOAD_LEN, 17, [8] = 0xfd, [24] = 0xff, [42] = 0x13,
		[45] = 8 + PAYLOAD_LEN,
	};
	size_t len = ipv6 ? sizeof(ipv6_bytes) : sizeof(ipv4_bytes), plain_len;
	u8 *bytes = ipv6 ? ipv6_bytes : ipv4_bytes, room[100], *plain;
	struct flowsig_frame frame = { 0, 0, bytes, len, len, DLT_RAW, 0 };
	struct flowsig_writer writer = { seed_put };
	struct flowsig_capture_signer *signer;
	struct flowsig_signed_totals totals;
	struct flowsig_error error;
	struct flowsig_udp udp;

	require(flowsig_link_parse(&udp, &frame) == FLOWSIG_UDP_DATAGRAM);
	genuine[ipv6] = udp.datagram.ends;
	seed[0] = (session - sessions) * ARRAY_SIZE(links);
	seed_len = 1;
	for (u8 i = 0; i < PACKETS; i++) {
		bytes[len - PAYLOAD_LEN] = i;
		if (fragments)
			flowsig_udp_fragment(&udp, len - 16, i, room, &writer);
		else
			seed_put(&writer, &frame);
	}
	target_seed(seed, seed_len);

	plain = exact_copy(seed, seed_len);
	plain_len = seed_len;
	seed_len = 1;
	signer = flowsig_capture_signer_new(session, &flow, mtu, &writer);
	require(!feed(signer, DLT_RAW, plain, plain_len) &&
		!flowsig_capture_signer_finish(signer, &totals, &error));
	require(totals.counters[FLOWSIG_SIGNED] == PACKETS);
	flowsig_capture_signer_free(signer);
	free(plain);
	target_seed(seed, seed_len);
}

/* The last seed, inside VXLAN, inside ERSPAN, inside GRE with MPLS. */
static void seed_tunnels(void)
{
	static const u8 heads[] = {
		0x45, [9] = 47, [22] = 0x88, 0x47, [26] = 1,
		[28] = 0x45, [37] = 47, [48] = 0x10, [50] = 0x88, 0xbe, [76] = 0x08,
		[78] = 0x45, [87] = 17, [100] = 0x12, 0xb5, [126] = 0x86, 0xdd,
	};
	u8 *plain = exact_copy(seed, seed_len), bytes[1000];
	struct flowsig_frame frame = { .data = bytes };
	size_t plain_len = seed_len;

	seed_len = 1;
	for (size_t at = 1, len; at < plain_len; at += HEAD_LEN + len) {
		len = get_unaligned_be16(plain + at);
		require(sizeof(heads) + len <= sizeof(bytes));
		memcpy(mempcpy(bytes, heads, sizeof(heads)), plain + at + HEAD_LEN, len);
		frame.len = sizeof(heads) + len;
		seed_put(NULL, &frame);
	}
	free(plain);
	target_seed(seed, seed_len);
}

static void seed_session(const struct flowsig_session_params *params)
{
	const struct flowsig_key_source *pair = target_key_pair();
	const struct flowsig_contact contact = {};
	struct flowsig_key *key;
	const char *cause;
	int len;

	session->entry.params = *params;
	session->entry.params.not_before = START;
	session->entry.params.not_after = START + NSEC_PER_SEC;
	session->entry.params.offline = true;
	session->entry.params.signature = FLOWSIG_SIGNATURE_EFFS;
	len = flowsig_announcement_build(session->announcement, &session->entry.params, &contact,
					 pair->public_key, pair->public_len, target_identity());
	require(len > 0);
	require(!flowsig_effs.import(&key, pair, &cause));
	flowsig_session_set_announcement(&session->entry, session->announcement, len);
	session->entry.serial = 1;
	flowsig_session_set_key(&session->entry, key);
	memcpy(trust.identity, session->entry.params.identity, sizeof(trust.identity));

	for (int ipv6 = 0; ipv6 < 2; ipv6++) {
		flow.trailer = ipv6 ? FLOWSIG_TRAILER_OPTION : FLOWSIG_TRAILER_PAYLOAD;
		seed_stream(ipv6, FLOWSIG_DEFAULT_MTU, false);
		/* Too small for a trailer: a manifest, in fragments. */
		seed_stream(ipv6, 300, true);
	}
	seed_tunnels();
}

void target_init(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(sessions); i++) {
		session = &sessions[i];
		seed_session(&paramss[i]);
	}
}
