// SPDX-License-Identifier: GPL-2.0
#include "core/scheme/manifest.h"
#include "host.h"

struct held {
	struct held *next;
	struct frame frame;
	struct flowsig_waiter *waiter;
};

struct flowsig_scratch host_scratch;

static const struct flowsig_endpoints ends = { { 0xfd, 1 }, { 0xff, 0x3e }, { 1, 2 }, { 3, 4 } };

static struct frame *add_frame(struct host *host, const u8 *proof, size_t len)
{
	struct frame *frame = &host->frames[host->frame_count++];

	assert_true(host->frame_count <= HOST_MAX_FRAMES);
	*frame = (struct frame){
		.ends = ends,
		.proof = len ? exact_copy(proof, len) : NULL,
		.len = len,
		.clock = host->batch.clock,
	};
	return frame;
}

static void take_packet(struct flowsig_sink *sink, struct flowsig_outgoing *out, const u8 *proof,
			size_t len)
{
	struct host *host = container_of(sink, struct host, sink);
	struct frame *frame = add_frame(host, proof, len);

	assert_int_equal(get_unaligned_be32(out->datagram.payload), host->sent);
	assert_true(len <= host->link->session.scheme->proof_len(&host->link->session,
								 host->batch.count));
	memcpy(frame->payload, out->datagram.payload, HOST_PAYLOAD_LEN);
	host->packets[host->sent++] = frame;
	/* A host may free the packet here. */
	memset(out, 0, sizeof(*out));
}

static void take_control(struct flowsig_sink *sink, const u8 *message, size_t len, u64 delay)
{
	struct host *host = container_of(sink, struct host, sink);
	struct frame *frame = add_frame(host, message + FLOWSIG_MAGIC_LEN, len - FLOWSIG_MAGIC_LEN);

	assert_true(flowsig_kind_is_of_block(flowsig_control_kind(message, len)));
	frame->control = true;
	host->controls[host->control_count++] = frame;
}

struct host *host_new(const struct setup *setup, unsigned int block_size)
{
	struct host *host = test_calloc(1, sizeof(*host));

	assert_true(flowsig_scheme_takes_pattern(setup->scheme, &setup->pattern));
	host->link = link_new(setup->scheme, 0, 1);
	host->link->session.pattern = setup->pattern;
	host->sink = (struct flowsig_sink){ .packet = take_packet, .control = take_control };
	host->batch = (struct flowsig_batch){
		.session = &host->link->session,
		.copies = 2,
		.now = LINK_START,
		.clock = 1,
		.block_size = block_size,
		.period = HOST_PERIOD,
		.room = 1452,
		.sink = &host->sink,
		.scratch = &host_scratch,
	};
	flowsig_pending_init(&host->pending);
	flowsig_receiver_init(&host->elsewhere, &host->link->budget);
	return host;
}

void host_forget(struct host *host)
{
	while (host->held) {
		struct held *held = host->held;

		host->held = held->next;
		flowsig_waiter_free(held->waiter);
		free(held->frame.proof);
		free(held);
	}
	assert_true(all_zero(host->pending.buckets, sizeof(host->pending.buckets)));
	flowsig_receiver_uninit(&host->elsewhere);
	flowsig_receiver_init(&host->elsewhere, &host->link->budget);
	link_forget(host->link);
	memset(host->delivered, 0, sizeof(host->delivered));
	host->waiting = 0;
	host->deliveries = 0;
	host->disordered = false;
}

void host_restart(struct host *host)
{
	flowsig_sender_finish(&host->link->sender, &host->batch);
	host_forget(host);
	while (host->frame_count)
		free(host->frames[--host->frame_count].proof);
	host->sent = 0;
	host->control_count = 0;
}

void host_free(struct host *host)
{
	host_restart(host);
	link_free(host->link);
	test_free(host);
	assert_int_equal(platform.allocations, platform.frees);
}

int host_try_batch(struct host *host, const struct flowsig_scheme *scheme, unsigned int count)
{
	static u8 payloads[FLOWSIG_MAX_DEFERRED_BLOCK][HOST_PAYLOAD_LEN];
	unsigned int before = host->sent;
	int err;

	assert_true(before + count <= HOST_MAX_PACKETS);
	flowsig_random(payloads, count * sizeof(*payloads));
	for (unsigned int i = 0; i < count; i++) {
		put_unaligned_be32(before + i, payloads[i]);
		host->outgoing[i] = (struct flowsig_outgoing){
			.next = i + 1 < count ? &host->outgoing[i + 1] : NULL,
			.datagram = { ends, payloads[i], HOST_PAYLOAD_LEN },
		};
	}
	host->batch.first = host->outgoing;
	host->batch.count = count;
	host->batch.deadline = host->batch.clock + host->batch.period;
	err = scheme->sign(&host->link->sender, &host->batch);
	host->batch.first = NULL;
	host->batch.count = 0;
	assert_int_equal(host->sent, before + (err ? 0 : count));
	return err;
}

void host_send(struct host *host, unsigned int count)
{
	const struct flowsig_session *session = &host->link->session;
	unsigned int hold = flowsig_session_hold(session, host->batch.block_size), step;

	for (; count; count -= step) {
		step = min_t(unsigned int, hold, count);
		assert_int_equal(host_try_batch(host, session->scheme, step), 0);
	}
}

void host_idle(struct host *host)
{
	struct flowsig_sender *sender = &host->link->sender;

	while (sender->wake_at) {
		assert_true(sender->wake_at > host->batch.clock);
		host->batch.clock = sender->wake_at;
		flowsig_sender_wake(sender, &host->batch);
	}
	assert_null(sender->open);
	assert_null(sender->outbox);
}

void host_sign_seal(struct host *host, struct frame *seal)
{
	assert_int_equal(flowsig_message_sign(seal->proof, seal->len, SEAL_SIGNATURE_AT, &seal->ends,
					      &host->link->sender, &host->batch), 0);
}

static struct flowsig_receiver *receiver_for(struct host *host, const struct frame *frame)
{
	return frame->elsewhere ? &host->elsewhere : &host->link->receiver;
}

static void deliver(struct host *host, const struct frame *frame)
{
	u32 number = get_unaligned_be32(frame->payload);

	assert_true(number < host->sent);
	assert_false(memcmp(frame->payload, host->packets[number]->payload, HOST_PAYLOAD_LEN));
	assert_true(host->link->session.unbound || !memcmp(&frame->ends, &ends, sizeof(ends)));
	assert_false(host->delivered[frame->elsewhere][number]);
	host->delivered[frame->elsewhere][number] = true;
	if (frame->elsewhere)
		return;
	host->disordered |= host->deliveries++ && number < host->latest;
	host->latest = number;
}

static enum flowsig_counter check_and_accept(struct host *host, struct flowsig_claim *claim,
					     struct flowsig_receiver *receiver, bool message)
{
	struct flowsig_block *block = flowsig_cache_find(&receiver->cache, claim->header.block);
	bool is_ours = claim->header.stream == host->link->sender.stream &&
		       !memcmp(claim->datagram->ends.group, ends.group, sizeof(ends.group));
	static u8 block_before[FLOWSIG_CACHE_MAX_BYTES];
	size_t allocations = platform.allocations;
	struct flowsig_receiver before;
	enum flowsig_counter verdict;

	memcpy(&before, receiver, sizeof(before));
	if (block)
		memcpy(block_before, block, block->size);
	verdict = (message ? flowsig_message_check : flowsig_claim_check)(claim,
									  is_ours ? receiver : NULL);
	assert_false(memcmp(&before, receiver, sizeof(before)));
	assert_false(block && memcmp(block_before, block, block->size));
	assert_int_equal(platform.allocations, allocations);
	assert_int_equal(claim->has_wait_key, verdict == FLOWSIG_PENDING);
	host->link->checks += claim->signature_checked;
	if (verdict != FLOWSIG_VERIFIED)
		return verdict;
	/* Only an unbound session's messages, or those that a test has signed, get here. */
	if (!is_ours) {
		assert_true(message);
		return FLOWSIG_UNKNOWN_SESSION;
	}
	return (message ? flowsig_message_accept : flowsig_claim_accept)(claim, receiver);
}

/* A packet that has no proof looks in the manifests. */
static enum flowsig_counter search(struct host *host, const struct flowsig_datagram *datagram)
{
	u8 digest[FLOWSIG_HASH_LEN];
	struct flowsig_search search = {
		.session = &host->link->session,
		.terms = host->link->terms,
		.digest = digest,
		.tries = FLOWSIG_MANIFEST_TRIES,
	};

	flowsig_datagram_digest(digest, datagram, search.session->unbound);
	return flowsig_manifest_search(&search, &host->link->receiver);
}

static enum flowsig_counter judge(struct host *host, struct flowsig_claim *claim,
				  const struct frame *frame, const struct flowsig_waiter *waiter)
{
	static struct flowsig_datagram datagram;
	enum flowsig_counter verdict;

	datagram = (struct flowsig_datagram){ frame->ends, frame->payload, HOST_PAYLOAD_LEN };
	/* A host sets only these fields. */
	memset(claim, 0x01, sizeof(*claim));
	claim->session = &host->link->session;
	claim->datagram = &datagram;
	claim->proof = frame->proof;
	claim->proof_len = frame->len;
	claim->terms = host->link->terms;
	claim->scratch = &host_scratch;
	claim->pending = &host->pending;
	claim->waiter = waiter;
	claim->ifindex = frame->elsewhere;

	if (!frame->proof && !frame->control && !frame->elsewhere)
		verdict = search(host, &datagram);
	else if (!flowsig_header_read(&claim->header, frame->proof, frame->len))
		verdict = FLOWSIG_MALFORMED;
	else if (memcmp(claim->header.session, claim->session->hash, FLOWSIG_SESSION_ID_LEN))
		verdict = FLOWSIG_UNKNOWN_SESSION;
	else
		verdict = check_and_accept(host, claim, receiver_for(host, frame), frame->control);
	if (verdict == FLOWSIG_VERIFIED && !frame->control)
		deliver(host, frame);
	return verdict;
}

static enum flowsig_counter hold(struct host *host, struct flowsig_claim *claim,
				 const struct frame *frame)
{
	struct held *held = calloc(1, sizeof(*held));
	int err = flowsig_claim_enter(claim, held, &held->waiter);

	if (err) {
		free(held);
		return err == -EEXIST ? FLOWSIG_REPLAYED : FLOWSIG_UNVERIFIABLE;
	}
	held->frame = *frame;
	held->frame.proof = exact_copy(frame->proof, frame->len);
	held->next = host->held;
	host->held = held;
	host->waiting++;
	if (!flowsig_pending_gather(&host->pending, claim))
		return FLOWSIG_PENDING;
	return check_and_accept(host, claim, receiver_for(host, frame), true);
}

enum flowsig_counter host_receive(struct host *host, const struct frame *frame)
{
	struct flowsig_claim claim;
	enum flowsig_counter verdict = judge(host, &claim, frame, NULL);
	struct held *held;

	if (verdict == FLOWSIG_PENDING)
		verdict = hold(host, &claim, frame);
	while ((held = flowsig_pending_next(&host->pending))) {
		assert_true(flowsig_waiter_is_released(held->waiter));
		host->waiting--;
		if (verdict == FLOWSIG_VERIFIED || verdict == FLOWSIG_REPLAYED)
			judge(host, &claim, &held->frame, held->waiter);
	}
	return verdict;
}

void host_receive_all(struct host *host, const bool *lost)
{
	for (const struct frame *frame = host->frames; frame < host->frames + host->frame_count;
	     frame++)
		if (frame->control || !lost || !lost[get_unaligned_be32(frame->payload)])
			host_receive(host, frame);
}
