// SPDX-License-Identifier: GPL-2.0
/* Offline verification of a capture of 1 GB in memory, beside reading it and taking its SHA-256. */
#include <openssl/evp.h>
#include <pcap/pcap.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "capture/file.h"
#include "capture/signer.h"
#include "capture/verifier.h"
#include "config/keys.h"
#include "measure.h"
#include "parts.h"

#define ROUNDS		5
#define PAYLOAD_LEN	1024
#define PACKETS		(64 * 10500)
#define PACKET_GAP	(10 * NSEC_PER_USEC)
#define TARGET		500000
#define DIGEST_TARGET	0.75

struct memory {
	struct flowsig_writer writer;
	pcap_dumper_t *dumper;
	int fd;
};

static void memory_put(struct flowsig_writer *writer, const struct flowsig_frame *frame)
{
	struct pcap_pkthdr head = {
		.ts = { frame->time / NSEC_PER_SEC, frame->time % NSEC_PER_SEC / NSEC_PER_USEC },
		.caplen = frame->len,
		.len = frame->len,
	};

	pcap_dump((u8 *)container_of(writer, struct memory, writer)->dumper, &head, frame->data);
}

static void session_open(struct flowsig_offline *session, struct flowsig_draft *draft)
{
	char folder[] = "/tmp/flowsig-bench-XXXXXX", path[64];
	struct flowsig_identity *identity;
	struct flowsig_error error;

	if (!mkdtemp(folder))
		err(2, "cannot make %s", folder);
	snprintf(path, sizeof(path), "%s/identity", folder);
	if (flowsig_identity_create(&identity, path, NULL, &error) ||
	    flowsig_draft_begin(draft, &error) || flowsig_draft_set(draft, "degree", "2", &error) ||
	    flowsig_offline_open(session, &draft->section, identity, NULL, &error))
		errx(2, "%s", error.text);
	flowsig_identity_close(identity);
	unlink(path);
	rmdir(folder);
}

static void capture_make(struct memory *memory, struct flowsig_offline *session,
			 const struct flowsig_flow *flow)
{
	static u8 bytes[42 + PAYLOAD_LEN] = {
		[12] = 0x08, [14] = 0x45, [23] = 17, [26] = 10, [30] = 239, [36] = 0x13,
	};
	struct flowsig_frame frame = { 0, 0, bytes, sizeof(bytes), sizeof(bytes), DLT_EN10MB, 0 };
	pcap_t *dead = pcap_open_dead(DLT_EN10MB, FLOWSIG_MAX_FRAME);
	struct flowsig_capture_signer *signer;
	struct flowsig_signed_totals totals;
	struct flowsig_error error;

	memory->writer.put = memory_put;
	memory->fd = memfd_create("capture", 0);
	memory->dumper = pcap_dump_fopen(dead, fdopen(dup(memory->fd), "w"));
	signer = flowsig_capture_signer_new(session, flow, FLOWSIG_DEFAULT_MTU, &memory->writer);
	put_unaligned_be16(28 + PAYLOAD_LEN, bytes + 16);
	put_unaligned_be16(8 + PAYLOAD_LEN, bytes + 38);
	for (; frame.number < PACKETS; frame.number++, frame.time += PACKET_GAP) {
		put_unaligned_be64(frame.number, bytes + 42);
		if (flowsig_capture_signer_take(signer, &frame, &error))
			errx(2, "%s", error.text);
	}
	if (flowsig_capture_signer_finish(signer, &totals, &error))
		errx(2, "%s", error.text);
	flowsig_capture_signer_free(signer);
	pcap_dump_close(memory->dumper);
	pcap_close(dead);
}

static void input_open(struct flowsig_input *input, const struct memory *memory)
{
	static char path[32];
	struct flowsig_error error;

	snprintf(path, sizeof(path), "/proc/self/fd/%d", memory->fd);
	if (flowsig_input_open(input, &(const char *){ path }, 1, &error))
		errx(2, "%s", error.text);
}

static double time_reading(const struct memory *memory)
{
	struct flowsig_frame frames[FLOWSIG_RX_BATCH];
	struct flowsig_input input;
	struct flowsig_error error;
	double took;

	input_open(&input, memory);
	lap(1);
	while (flowsig_input_read(&input, frames, ARRAY_SIZE(frames), &error) > 0)
		;
	took = lap(PACKETS);
	flowsig_input_close(&input);
	return took;
}

/* What openssl dgst does. */
static double time_digest(const struct memory *memory)
{
	EVP_MD_CTX *context = EVP_MD_CTX_new();
	static u8 buffer[8192];
	ssize_t len;

	need(context && EVP_DigestInit(context, EVP_sha256()));
	lap(1);
	for (off_t at = 0; (len = pread(memory->fd, buffer, sizeof(buffer), at)) > 0; at += len)
		need(EVP_DigestUpdate(context, buffer, len));
	EVP_MD_CTX_free(context);
	return lap(PACKETS);
}

static double time_verifying(const struct memory *memory, const struct flowsig_flow *flow)
{
	struct flowsig_frame frames[FLOWSIG_RX_BATCH];
	struct flowsig_capture_verifier *verifier;
	struct flowsig_input input;
	struct flowsig_error error;
	const u64 *counters;
	double took;
	int got;

	input_open(&input, memory);
	verifier = flowsig_capture_verifier_new(flow, NULL);
	lap(1);
	while ((got = flowsig_input_read(&input, frames, ARRAY_SIZE(frames), &error)) > 0)
		flowsig_capture_verifier_take(verifier, frames, got);
	flowsig_capture_verifier_finish(verifier);
	took = lap(PACKETS);
	counters = verifier->tally.counters;
	if (counters[FLOWSIG_VERIFIED] != PACKETS || counters[FLOWSIG_BLOCKS] != PACKETS / 64 ||
	    counters[FLOWSIG_MANIFESTS])
		errx(2, "a genuine capture did not verify as trees of 64");
	flowsig_capture_verifier_free(verifier);
	flowsig_input_close(&input);
	return took;
}

void part_captures(json_t *report)
{
	struct flowsig_draft draft = { .flow.direction = FLOWSIG_SIGN, .path = "" };
	struct flowsig_trust trust = { .until = U64_MAX };
	const struct flowsig_flow flow = {
		.control_port = FLOWSIG_CONTROL_PORT,
		.trust = &trust,
		.trust_count = 1,
	};
	static double reading[ROUNDS], verifying[ROUNDS], ratios[ROUNDS];
	static struct flowsig_offline session;
	double read_rate, verify_rate, ratio;
	struct memory memory;
	bool met;

	session_open(&session, &draft);
	capture_make(&memory, &session, &draft.flow);
	memcpy(trust.identity, session.entry.params.identity, sizeof(trust.identity));
	for (int round = 0; round < ROUNDS; round++) {
		reading[round] = time_reading(&memory);
		verifying[round] = time_verifying(&memory, &flow);
		ratios[round] = verifying[round] / time_digest(&memory);
	}
	close(memory.fd);
	flowsig_offline_close(&session);

	read_rate = NSEC_PER_SEC / median(reading, ROUNDS);
	verify_rate = NSEC_PER_SEC / median(verifying, ROUNDS);
	printf("\nCapture in memory, thousands of packets a second\n%-34s %8.0f\n",
	       "read alone", read_rate / 1000);
	met = report_target("read and verify", verify_rate / 1000, "at least", TARGET / 1000,
			    verify_rate >= TARGET);
	ratio = median(ratios, ROUNDS);
	met &= report_target("over the file's SHA-256", ratio, "at most", DIGEST_TARGET,
			     ratio <= DIGEST_TARGET);
	report_set(report, "captures", json_pack("{s:f, s:f, s:f, s:b}", "read_per_second", read_rate,
						 "verify_per_second", verify_rate,
						 "verify_vs_sha256", ratio, "met", met));
}
