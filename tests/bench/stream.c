// SPDX-License-Identifier: GPL-2.0
/* The least host that every scheme runs on: a link that loses nothing and keeps the order. */
#include "contenders.h"
#include "core/crypto/effs.h"
#include "core/scheme/manifest.h"
#include "plan/setup.h"

#define ROOM		1472	/* for a payload and its trailer */
#define CONTROL_HEADS	28	/* IPv4 and UDP */
#define MAX_FRAMES	(8 * PACKETS)

struct stream {
	struct contender contender;
	struct stream_settings settings;
	struct stream_counts counts;
	struct flowsig_session session;
	const struct flowsig_scheme *scheme;	/* the session's, or a manifest */
	struct flowsig_sender sender;
	struct flowsig_sink sink;
	struct flowsig_batch batch;
	struct flowsig_budget budget;
	struct flowsig_receiver receiver;
	struct flowsig_pending_index pending;
	struct flowsig_claim claim;
	unsigned int verified;
};

/* What was sent in this round. */
static struct {
	struct frame {
		struct packet *packet;	/* NULL for a control packet */
		struct flowsig_datagram control;
	} frames[MAX_FRAMES];
	unsigned int count;
	size_t added_bytes;
	size_t control_len;
	u8 control_bytes[MAX_FRAMES * ROOM / 2];
} wire;

static size_t allocations;

typeof(flowsig_alloc) __wrap_flowsig_alloc, __real_flowsig_alloc;

void *__wrap_flowsig_alloc(size_t size)
{
	allocations++;
	return __real_flowsig_alloc(size);
}

static struct stream *stream_of(struct contender *contender)
{
	return container_of(contender, struct stream, contender);
}

static void put_packet(struct flowsig_sink *sink, struct flowsig_outgoing *out, const u8 *proof,
		       size_t len)
{
	struct packet *packet = container_of(out, struct packet, out);

	need(wire.count < MAX_FRAMES);
	packet->surplus_len = 0;
	if (len)
		packet_append_trailer(packet, proof, len);
	wire.added_bytes += packet->surplus_len;
	wire.frames[wire.count++].packet = packet;
}

static void put_control(struct flowsig_sink *sink, const u8 *message, size_t len, u64 delay)
{
	u8 *copy = wire.control_bytes + wire.control_len;

	need(wire.count < MAX_FRAMES && len <= sizeof(wire.control_bytes) - wire.control_len);
	memcpy(copy, message, len);
	wire.control_len += len;
	wire.added_bytes += CONTROL_HEADS + len;
	wire.frames[wire.count++] = (struct frame){ .control = { .payload = copy, .len = len } };
}

static void stream_prepare(struct contender *contender)
{
	packets_fill(contender->count, stream_of(contender)->settings.payload_len);
	wire.count = 0;
	wire.added_bytes = 0;
	wire.control_len = 0;
}

/* Unless its rate is given, a stream just fills a block of the default size and period. */
static double announcements(const struct stream *stream)
{
	unsigned int rate = stream->settings.rate ?:
						    FLOWSIG_DEFAULT_BLOCK_SIZE * USEC_PER_SEC /
					    FLOWSIG_DEFAULT_BLOCK_PERIOD_US;

	return flowsig_announcement_share(flowsig_effs_public_len(2048, 128), ANNOUNCE_INTERVAL_US,
					  rate, false);
}

static void stream_sign(struct contender *contender)
{
	struct stream *stream = stream_of(contender);
	struct flowsig_batch *batch = &stream->batch;
	unsigned int hold = flowsig_session_hold(&stream->session, batch->block_size);
	u64 blocks = stream->sender.blocks;

	if (stream->scheme == &flowsig_manifest)
		hold = min_t(unsigned int, hold,
			     flowsig_manifest_capacity(&stream->session, batch->room));
	for (unsigned int done = 0; done < contender->count;) {
		batch->first = &packets[done].out;
		batch->count = min_t(unsigned int, hold, contender->count - done);
		batch->deadline = batch->clock + batch->period;
		for (unsigned int i = 1; i <= batch->count; i++, done++)
			packets[done].out.next = i < batch->count ? &packets[done + 1].out : NULL;
		need(!stream->scheme->sign(&stream->sender, batch));
	}
	batch->first = NULL;
	batch->count = 0;
	while (stream->sender.wake_at) {
		batch->clock = stream->sender.wake_at;
		flowsig_sender_wake(&stream->sender, batch);
	}
	stream->counts.blocks = stream->sender.blocks - blocks;
	contender->added_bytes = (double)wire.added_bytes / contender->count;
	contender->session_bytes = announcements(stream);
}

static void judge_message(struct stream *stream)
{
	enum flowsig_counter verdict = flowsig_message_check(&stream->claim, &stream->receiver);

	if (verdict == FLOWSIG_VERIFIED)
		verdict = flowsig_message_accept(&stream->claim, &stream->receiver);
	stream->counts.signature_checks += stream->claim.signature_checked;
	need(verdict == FLOWSIG_VERIFIED || verdict == FLOWSIG_REPLAYED ||
	     verdict == FLOWSIG_PENDING);
}

static void take_control(struct stream *stream, const struct flowsig_datagram *control)
{
	struct flowsig_claim *claim = &stream->claim;

	claim->datagram = control;
	claim->proof = control->payload + FLOWSIG_MAGIC_LEN;
	claim->proof_len = control->len - FLOWSIG_MAGIC_LEN;
	claim->waiter = NULL;
	need(flowsig_header_read(&claim->header, claim->proof, claim->proof_len));
	judge_message(stream);
}

static void take_untouched(struct stream *stream, const struct packet *packet)
{
	u8 digest[FLOWSIG_HASH_LEN];
	struct flowsig_search search = {
		.session = &stream->session,
		.terms = stream->claim.terms,
		.digest = digest,
		.tries = FLOWSIG_MANIFEST_TRIES,
	};

	if (flowsig_prehash_is_of(packet->prehash, &packet->out.datagram, NULL))
		search.digest = packet->prehash->hashes[0];
	else
		flowsig_datagram_digest(digest, &packet->out.datagram,
					flowsig_form_of(&stream->session));
	stream->verified += flowsig_manifest_guess(&search, &stream->receiver) ||
			    flowsig_manifest_search(&search, &stream->receiver) == FLOWSIG_VERIFIED;
}

static void take_proof(struct stream *stream, struct packet *packet)
{
	struct flowsig_claim *claim = &stream->claim;
	size_t payload_len = packet->out.datagram.len;
	int len = flowsig_surplus_read(&claim->proof, packet->bytes + payload_len,
				       packet->surplus_len, payload_len);
	enum flowsig_counter verdict;

	claim->datagram = &packet->out.datagram;
	claim->proof_len = len;
	claim->waiter = packet->waiter;
	claim->prehash = packet->waiter ? NULL : packet->prehash;
	need(len > 0 && flowsig_header_read(&claim->header, claim->proof, len));
	verdict = flowsig_claim_check(claim, stream->settings.uncached ? NULL : &stream->receiver);
	if (verdict == FLOWSIG_VERIFIED && !stream->settings.uncached)
		verdict = flowsig_claim_accept(claim, &stream->receiver);
	stream->counts.signature_checks += claim->signature_checked;
	stream->verified += verdict == FLOWSIG_VERIFIED;
	if (packet->waiter) {
		flowsig_waiter_free(packet->waiter);
		packet->waiter = NULL;
	} else if (verdict == FLOWSIG_PENDING) {
		need(!flowsig_claim_enter(claim, packet, &packet->waiter));
		if (flowsig_pending_gather(&stream->pending, claim))
			judge_message(stream);
	}
}

/*
 * Of the packets from @frame on, as many as a host would have at once. Returns the frame after
 * them.
 */
static const struct frame *prehash(struct stream *stream, const struct frame *frame)
{
	static struct flowsig_prehashes all;

	all.count = 0;
	for (; frame < wire.frames + wire.count &&
	       all.count < (stream->settings.batch ?: FLOWSIG_RX_BATCH);
	     frame++) {
		struct packet *packet = frame->packet;
		const struct flowsig_datagram *datagram;
		const u8 *proof;
		int len;

		if (!packet)
			continue;
		datagram = &packet->out.datagram;
		len = flowsig_surplus_find(&proof, packet->bytes + datagram->len,
					   packet->surplus_len, datagram->len);
		packet->prehash =
			len ? flowsig_prehash_add(&all, datagram, &stream->session, proof, len) :
			      flowsig_prehash_add_untouched(&all, datagram,
							    flowsig_form_of(&stream->session));
	}
	flowsig_prehash_run(&all, &scratch);
	return frame;
}

static void stream_verify(struct contender *contender)
{
	struct stream *stream = stream_of(contender);
	const struct frame *hashed = wire.frames;
	struct packet *released;

	allocations = 0;
	stream->verified = 0;
	stream->counts.signature_checks = 0;
	for (const struct frame *frame = wire.frames; frame < wire.frames + wire.count; frame++) {
		if (frame == hashed)
			hashed = prehash(stream, frame);
		if (!frame->packet)
			take_control(stream, &frame->control);
		else if (frame->packet->surplus_len)
			take_proof(stream, frame->packet);
		else
			take_untouched(stream, frame->packet);
		while (!stream->session.scheme->prompt &&
		       (released = flowsig_pending_next(&stream->pending)))
			take_proof(stream, released);
	}
	need(stream->verified == contender->count);
	stream->counts.packets = contender->count;
	stream->counts.allocations = allocations;
}

static void stream_uninit(struct contender *contender)
{
	struct stream *stream = stream_of(contender);

	flowsig_sender_finish(&stream->sender, &stream->batch);
	flowsig_receiver_uninit(&stream->receiver);
}

/* The config's own reader supplies the defaults. */
static void setup_read(struct flowsig_setup *setup, const struct stream_settings *settings)
{
	struct flowsig_error error;

	if (settings->scheme)
		flowsig_setup_set(setup, "scheme", "%s", settings->scheme);
	if (settings->block_size)
		flowsig_setup_set(setup, "block_size", "%u", settings->block_size);
	if (settings->degree)
		flowsig_setup_set(setup, "degree", "%u", settings->degree);
	if (flowsig_setup_finish(setup, &error))
		errx(2, "%s", error.text);
}

static const struct flowsig_scheme *choose_scheme(const struct stream *stream)
{
	const struct flowsig_scheme *scheme = stream->session.scheme;
	size_t len = stream->settings.payload_len;

	if (!stream->settings.within_mtu)
		return scheme;
	len += flowsig_surplus_len(len,
				   scheme->proof_len(&stream->session, stream->batch.block_size));
	return len <= ROOM ? scheme : &flowsig_manifest;
}

struct contender *stream_new(const struct stream_settings *settings)
{
	struct stream *stream = contender_new(sizeof(*stream), &(struct contender){
		.prepare = stream_prepare,
		.run = { stream_sign, stream_verify },
		.uninit = stream_uninit,
		.warm_rounds = FLOWSIG_CACHE_MIN_BLOCKS,
	});
	struct flowsig_setup setup = {};
	unsigned int block;

	setup_read(&setup, settings);
	stream->settings = *settings;
	stream->session = (struct flowsig_session){
		.scheme = setup.session_config.scheme,
		.key = settings->key ?:
		       effs_key(setup.session_config.modulus, setup.session_config.levels),
		.not_after = U64_MAX,
		.degree = setup.session_config.degree,
		.pattern = setup.session_config.pattern,
		.blake3 = settings->blake3,
	};
	stream->sink = (struct flowsig_sink){ .packet = put_packet, .control = put_control };
	stream->batch = (struct flowsig_batch){
		.session = &stream->session,
		.copies = setup.flow.copies,
		.clock = 1,
		.block_size = setup.flow.block_size,
		.period = setup.flow.block_period_us * NSEC_PER_USEC,
		.room = ROOM,
		.sink = &stream->sink,
		.scratch = &scratch,
	};
	stream->claim = (struct flowsig_claim){
		.session = &stream->session,
		.terms.latest = U64_MAX,
		.scratch = &scratch,
		.pending = &stream->pending,
	};
	stream->budget.limit = FLOWSIG_CACHE_MAX_BYTES;
	flowsig_receiver_init(&stream->receiver, &stream->budget);
	flowsig_pending_init(&stream->pending);
	stream->scheme = choose_scheme(stream);
	/* Whole blocks. Small ones are slow, and their turns should be no longer than others'. */
	block = min_t(unsigned int, stream->batch.block_size, stream->scheme->max_block);
	stream->contender.count = settings->packets ?:
					  block * min_t(unsigned int, PACKETS / block, 32);
	return &stream->contender;
}

const struct flowsig_scheme *stream_scheme(const struct contender *contender)
{
	return stream_of((struct contender *)contender)->scheme;
}

struct stream_counts stream_counts(const struct contender *contender)
{
	return stream_of((struct contender *)contender)->counts;
}
