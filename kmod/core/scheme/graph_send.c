// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * A block of a graph may take many batches, whose packets leave at once. Only
 * their digests stay, until the block is full or its deadline comes. Its seal then
 * goes to an outbox, from which copies or shares leave between later packets.
 */
#include "graph.h"
#include "shares.h"

struct flowsig_open_block {
	struct flowsig_span span;
	struct flowsig_pattern pattern;	/* a copy, since the block may outlive its session */
	struct flowsig_header header;	/* with the last packet's time */
	struct flowsig_endpoints ends;
	u8 session[FLOWSIG_HASH_LEN];
	u64 deadline;
	u8 digests[FLOWSIG_MAX_DEFERRED_BLOCK][FLOWSIG_HASH_LEN];
};

/* Messages leave @distance packets or @gap nanoseconds apart, whichever is sooner. */
struct flowsig_outbox {
	unsigned int count;
	unsigned int sent;
	unsigned int pieces;	/* which leave together at first, and so have no gap */
	unsigned int distance;
	unsigned int packets;	/* since the last message */
	u64 gap;
	u64 due;
	size_t stride;		/* 0 if they are all the same */
	u16 lens[FLOWSIG_MAX_SEAL_PIECES * FLOWSIG_MAX_COPIES];
	u8 messages[];
};

bool flowsig_graph_takes(const struct flowsig_pattern *pattern)
{
	return pattern->pieces && pattern->pieces <= FLOWSIG_MAX_SEAL_PIECES && pattern->distance;
}

size_t flowsig_graph_proof_len(const struct flowsig_session *session, unsigned int count)
{
	return FLOWSIG_GRAPH_LINKS_AT +
	       session->scheme->graph->most_links(&session->pattern) * flowsig_link_len(session);
}

unsigned int flowsig_session_hold(const struct flowsig_session *session, unsigned int block_size)
{
	const struct flowsig_scheme *scheme = session->scheme;

	if (scheme->graph && scheme->graph->hold)
		block_size =
			min_t(unsigned int, block_size, scheme->graph->hold(&session->pattern));
	return min_t(unsigned int, block_size, scheme->max_block);
}

static void outbox_send(struct flowsig_sender *sender, const struct flowsig_batch *batch)
{
	struct flowsig_outbox *outbox = sender->outbox;

	batch->sink->control(batch->sink, outbox->messages + outbox->sent * outbox->stride,
			     outbox->lens[outbox->sent], 0);
	outbox->packets = 0;
	outbox->due = batch->clock + outbox->gap;
	if (++outbox->sent < outbox->count)
		return;
	flowsig_free(outbox);
	sender->outbox = NULL;
}

static void outbox_send_due(struct flowsig_sender *sender, const struct flowsig_batch *batch)
{
	const struct flowsig_outbox *outbox;

	while ((outbox = sender->outbox) &&
	       (outbox->sent < outbox->pieces || outbox->packets >= outbox->distance ||
		batch->clock >= outbox->due))
		outbox_send(sender, batch);
}

static void outbox_empty(struct flowsig_sender *sender, const struct flowsig_batch *batch)
{
	while (sender->outbox)
		outbox_send(sender, batch);
}

/* A seal that would fragment is cut into more pieces than the pattern asks for. */
static struct flowsig_spread plan_pieces(const struct flowsig_batch *batch, size_t len)
{
	struct flowsig_spread spread = {
		.per_carrier = 1,
		.needed = batch->session->pattern.pieces,
	};

	if (spread.needed == 1 && len <= batch->room)
		return (struct flowsig_spread){ .needed = 1, .carriers = batch->copies };
	for (;; spread.needed++) {
		spread.carriers = spread.needed * batch->copies;
		spread.share_len = DIV_ROUND_UP(flowsig_coded_len(len - FLOWSIG_MAGIC_LEN),
						spread.needed);
		if (flowsig_spread_len(&spread, true) <= batch->room ||
		    spread.needed == FLOWSIG_MAX_SEAL_PIECES)
			return spread;
	}
}

/* Sends what the last seal has left, and starts on the one of @len bytes in the scratch. */
static void post_seal(struct flowsig_sender *sender, const struct flowsig_batch *batch, size_t len)
{
	struct flowsig_spread spread = plan_pieces(batch, len);
	size_t stride = spread.share_len ? flowsig_spread_len(&spread, true) : 0;
	const u8 *seal = batch->scratch->seal;
	struct flowsig_outbox *outbox;

	outbox_empty(sender, batch);
	outbox = flowsig_alloc(sizeof(*outbox) + (stride ? spread.carriers * stride : len));
	if (!outbox) {
		batch->sink->control(batch->sink, seal, len, 0);
		return;
	}
	*outbox = (struct flowsig_outbox){
		.count = spread.carriers,
		.pieces = spread.needed,
		.distance = DIV_ROUND_UP(batch->session->pattern.distance, spread.needed),
		.gap = div_u64(batch->period, spread.carriers),
		.stride = stride,
	};
	if (stride)
		flowsig_spread_encode(&spread, batch->scratch, seal + FLOWSIG_MAGIC_LEN,
				      len - FLOWSIG_MAGIC_LEN);
	else
		memcpy(outbox->messages, seal, len);
	for (unsigned int i = 0; i < outbox->count; i++)
		outbox->lens[i] = stride ? flowsig_spread_write(outbox->messages + i * stride,
								&spread, i) : len;
	sender->outbox = outbox;
	outbox_send_due(sender, batch);
}

static u8 *write_links(u8 *to, const struct flowsig_open_block *block,
		       const struct flowsig_session *session, const u8 *links, unsigned int count)
{
	for (unsigned int i = 0; i < count; i++, to += flowsig_link_len(session)) {
		*to = links[i];
		flowsig_node_copy(to + 1, block->digests[links[i]], flowsig_node_len(session));
	}
	return to;
}

/* Writes the seal into the scratch. Returns its length, or an error. */
static int sign_block(struct flowsig_sender *sender, const struct flowsig_batch *batch)
{
	const struct flowsig_session *session = batch->session;
	const struct flowsig_open_block *block = sender->open;
	u8 *seal = batch->scratch->seal + FLOWSIG_MAGIC_LEN, *end;
	struct flowsig_header header = block->header;
	u8 links[FLOWSIG_MAX_LINKS];
	unsigned int count = session->scheme->graph->seal_links(links, &block->span);
	int err;

	memcpy(batch->scratch->seal, FLOWSIG_MAGIC, FLOWSIG_MAGIC_LEN);
	header.kind = FLOWSIG_KIND_SEAL;
	flowsig_header_write(seal, &header);
	put_unaligned_be16(block->span.count, seal + FLOWSIG_SEAL_COUNT_AT);
	memcpy(seal + FLOWSIG_SEAL_PORT_AT, block->ends.port, sizeof(block->ends.port));
	end = write_links(seal + FLOWSIG_SEAL_SIGNATURE_AT + session->key->signature_len, block,
			  session, links, count);
	err = flowsig_message_sign(seal, end - seal, FLOWSIG_SEAL_SIGNATURE_AT, &block->ends,
				   sender, batch);
	return err ?: end - batch->scratch->seal;
}

static void forget_block(struct flowsig_sender *sender)
{
	flowsig_free(sender->open);
	sender->open = NULL;
}

static void set_wake_time(struct flowsig_sender *sender)
{
	sender->wake_at = sender->outbox ? sender->outbox->due : 0;
	if (sender->open && (!sender->outbox || sender->open->deadline < sender->wake_at))
		sender->wake_at = sender->open->deadline;
}

const u8 *flowsig_sender_owes(const struct flowsig_sender *sender)
{
	return sender->open ? sender->open->session : NULL;
}

static bool is_of_session(const struct flowsig_open_block *block,
			  const struct flowsig_session *session)
{
	/* Whoever loads a session states its hash, so that alone does not fix the graph. */
	return session && !memcmp(block->session, session->hash, FLOWSIG_HASH_LEN) &&
	       block->header.kind == session->scheme->kind &&
	       !memcmp(&block->pattern, &session->pattern, sizeof(block->pattern));
}

void flowsig_sender_close(struct flowsig_sender *sender, const struct flowsig_batch *batch)
{
	int len;

	if (!sender->open)
		return;
	len = is_of_session(sender->open, batch->session) ? sign_block(sender, batch) : -ENOKEY;
	forget_block(sender);
	if (len > 0)
		post_seal(sender, batch, len);
	set_wake_time(sender);
}

void flowsig_sender_wake(struct flowsig_sender *sender, const struct flowsig_batch *batch)
{
	if (sender->open && batch->clock >= sender->open->deadline)
		flowsig_sender_close(sender, batch);
	outbox_send_due(sender, batch);
	set_wake_time(sender);
}

void flowsig_sender_finish(struct flowsig_sender *sender, const struct flowsig_batch *batch)
{
	flowsig_sender_close(sender, batch);
	outbox_empty(sender, batch);
	sender->wake_at = 0;
}

static int open_block(struct flowsig_sender *sender, const struct flowsig_batch *batch)
{
	struct flowsig_open_block *block = flowsig_alloc(sizeof(*block));

	if (!block)
		return -ENOMEM;
	block->pattern = batch->session->pattern;
	block->span = (struct flowsig_span){ .pattern = &block->pattern };
	flowsig_random(block->span.dice, sizeof(block->span.dice));
	block->header = flowsig_batch_header_of(batch->session->scheme->kind, sender, batch);
	block->ends = batch->first->datagram.ends;
	memcpy(block->session, batch->session->hash, sizeof(block->session));
	block->deadline = batch->deadline;
	sender->open = block;
	return 0;
}

/* Writes the proof of a packet at hand into the scratch, and returns its length. */
static size_t write_proof(const struct flowsig_open_block *block, const struct flowsig_batch *batch,
			  unsigned int index)
{
	const struct flowsig_session *session = batch->session;
	u8 *proof = batch->scratch->proof, links[FLOWSIG_MAX_LINKS];

	flowsig_header_write(proof, &block->header);
	proof[FLOWSIG_GRAPH_INDEX_AT] = index;
	memcpy(proof + FLOWSIG_GRAPH_RANDOMIZER_AT,
	       batch->scratch->deferred.randomizers + index * FLOWSIG_RANDOMIZER_LEN,
	       FLOWSIG_RANDOMIZER_LEN);
	return write_links(proof + FLOWSIG_GRAPH_LINKS_AT, block, session, links,
			   session->scheme->graph->packet_links(links, &block->span, index)) -
	       proof;
}

static void hash_batch(struct flowsig_open_block *block, const struct flowsig_batch *batch)
{
	struct flowsig_scratch *scratch = batch->scratch;
	struct flowsig_span *span = &block->span;

	span->first = span->count;
	span->count += batch->count;
	block->header.time = batch->now;
	flowsig_random(scratch->deferred.randomizers + span->first * FLOWSIG_RANDOMIZER_LEN,
		       batch->count * FLOWSIG_RANDOMIZER_LEN);
	flowsig_batch_digests(scratch->deferred.digests + span->first, batch);
	for (unsigned int step = 0; step < batch->count; step++) {
		unsigned int i = batch->session->scheme->graph->order(span, step);

		flowsig_graph_digest(block->digests[i], scratch->deferred.digests[i],
				     scratch->proof, write_proof(block, batch, i));
	}
}

/* Patterns count on every batch but a block's last being as large as they asked. */
static bool ends_block(const struct flowsig_open_block *block, const struct flowsig_batch *batch)
{
	const struct flowsig_graph *graph = batch->session->scheme->graph;

	return !graph->hold || batch->count != graph->hold(&batch->session->pattern) ||
	       batch->clock >= block->deadline ||
	       block->span.count + batch->count >
	       min_t(unsigned int, batch->block_size, FLOWSIG_MAX_DEFERRED_BLOCK);
}

int flowsig_graph_sign(struct flowsig_sender *sender, const struct flowsig_batch *batch)
{
	struct flowsig_outgoing *packet = batch->first, *next;
	struct flowsig_open_block *block = sender->open;
	int seal_len = 0;

	if (block && (!is_of_session(block, batch->session) || batch->clock >= block->deadline))
		flowsig_sender_close(sender, batch);
	if (!sender->open && open_block(sender, batch))
		return -ENOMEM;
	block = sender->open;

	hash_batch(block, batch);
	if (ends_block(block, batch))
		seal_len = sign_block(sender, batch);
	if (seal_len < 0) {
		forget_block(sender);
		set_wake_time(sender);
		return seal_len;
	}
	sender->sequence += batch->count;

	/* A seal that is ready in time goes ahead, so that its packets need not wait. */
	if (seal_len && !block->span.first)
		post_seal(sender, batch, seal_len);
	for (unsigned int i = block->span.first; i < block->span.count; i++, packet = next) {
		next = packet->next;
		batch->sink->packet(batch->sink, packet, batch->scratch->proof,
				    write_proof(block, batch, i));
		if (sender->outbox)
			sender->outbox->packets++;
		outbox_send_due(sender, batch);
	}
	if (seal_len && block->span.first)
		post_seal(sender, batch, seal_len);
	if (seal_len)
		forget_block(sender);
	set_wake_time(sender);
	return 0;
}
