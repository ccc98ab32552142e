// SPDX-License-Identifier: GPL-2.0
/*
 * Every frame takes a slot in the output queue, and keeps its place and time. Blocks
 * open and close by capture time; only the dates that are signed come from the
 * real clock.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "capture/link.h"
#include "capture/signer_block.h"

static bool is_signed(const struct flowsig_capture_signer *signer, const struct flowsig_udp *udp)
{
	const u8 *payload = udp->datagram.payload, *proof;
	size_t len = udp->datagram.len, proof_len;
	struct flowsig_header header;

	if (flowsig_surplus_read(&proof, payload + len, udp->surplus, len))
		return true;
	/* The first would be read as a control message, and the second is one at another port. */
	if (get_unaligned_be16(udp->datagram.ends.port) == signer->flow->control_port &&
	    len >= FLOWSIG_MAGIC_LEN && !memcmp(payload, FLOWSIG_MAGIC, FLOWSIG_MAGIC_LEN))
		return true;
	if (flowsig_control_kind(payload, len) >= FLOWSIG_KIND_ANNOUNCEMENT)
		return true;
	proof_len = flowsig_footer_read(&proof, payload, len);
	return proof_len && flowsig_header_read(&header, proof, proof_len) &&
	       flowsig_scheme_by_kind(header.kind);
}

static void pass(struct flowsig_capture_signer *signer, const struct flowsig_frame *frame)
{
	struct flowsig_udp udp = { .frame = *frame };

	need(signer, flowsig_output_queue_add(&signer->queue, &udp, FLOWSIG_SLOT_PASS));
}

static void refuse_snapped(struct flowsig_capture_signer *signer, const struct flowsig_frame *frame)
{
	fail(signer, -EINVAL,
	     "packet %" PRIu64 " was cut to %zu of %zu bytes by the capture's snap length",
	     frame->number, frame->len, frame->wire_len);
}

/* Returns false if there is no place in it for a proof, or no telling where it ends. */
static bool take_datagram(struct flowsig_capture_signer *signer, const struct flowsig_udp *udp)
{
	const struct flowsig_endpoints *ends = &udp->datagram.ends;
	struct flowsig_signed_stream_key key;
	struct flowsig_signed_stream *stream;

	if (udp->damage == FLOWSIG_SNAPPED)
		refuse_snapped(signer, &udp->frame);
	else if (!udp->damage && is_signed(signer, udp))
		fail(signer, -EINVAL,
		     "the capture is already signed (packet %" PRIu64 "); %s", udp->frame.number,
		     "'flowsig verify --write' gives back the originals");
	/*
	 * No offload finishes a fragmented datagram, so a bad sum means that two have been
	 * joined.
	 */
	if (signer->err || udp->damage || udp->surplus ||
	    (udp->reassembled && !flowsig_udp_checksum_holds(udp))) {
		signer->totals.counters[FLOWSIG_UNSIGNED]++;
		return false;
	}
	memcpy(key.source, ends->source, sizeof(key.source));
	memcpy(key.group, ends->group, sizeof(key.group));
	memcpy(key.port, ends->port, sizeof(key.port));
	stream = flowsig_map_get(&signer->streams, &key);
	if (stream)
		flowsig_block_gather(signer, stream, udp);
	else
		fail(signer, -E2BIG, "the capture has more than %d multicast streams",
		     FLOWSIG_MAX_STREAMS);
	return true;
}

static void settle_fragments(struct flowsig_partial *partial, enum flowsig_slot_state state)
{
	for (struct flowsig_slot *slot = partial->owner; slot; slot = slot->sibling)
		slot->state = state;
}

static void on_completed(struct flowsig_reassembly *reassembly, struct flowsig_partial *partial,
			 const struct flowsig_udp *whole)
{
	bool taken = take_datagram(container_of(reassembly, struct flowsig_capture_signer,
						reassembly),
				   whole);

	settle_fragments(partial, taken ? FLOWSIG_SLOT_GONE : FLOWSIG_SLOT_PASS);
}

static void on_given_up(struct flowsig_reassembly *reassembly, struct flowsig_partial *partial)
{
	struct flowsig_capture_signer *signer = container_of(reassembly,
							     struct flowsig_capture_signer,
							     reassembly);

	signer->totals.counters[FLOWSIG_UNSIGNED]++;
	settle_fragments(partial, FLOWSIG_SLOT_PASS);
}

static void take_fragment(struct flowsig_capture_signer *signer, const struct flowsig_udp *udp)
{
	struct flowsig_partial *partial = flowsig_reassembly_find(&signer->reassembly, udp);
	struct flowsig_slot *slot;

	slot = partial ? flowsig_output_queue_add(&signer->queue, udp,
						     FLOWSIG_SLOT_FRAGMENT) :
			 NULL;
	need(signer, slot);
	if (!slot)
		return;
	slot->awaits = partial;
	slot->sibling = partial->owner;
	partial->owner = slot;
	need(signer, !flowsig_reassembly_add(&signer->reassembly, partial, udp));
}

/* Writes what it can, and ends the wait of a slot that has held up the rest for long enough. */
static int drain(struct flowsig_capture_signer *signer, struct flowsig_error *error)
{
	struct flowsig_slot *slot;

	while (!signer->err && (slot = flowsig_output_queue_write(&signer->queue))) {
		u64 waited = flowsig_time_apart(signer->clock, slot->udp.frame.time);
		bool forced = flowsig_output_queue_is_full(&signer->queue);

		if (slot->state == FLOWSIG_SLOT_FRAGMENT) {
			if (!forced && waited <= FLOWSIG_REASSEMBLY_TIME)
				break;
			flowsig_reassembly_give_up(&signer->reassembly, slot->awaits);
		} else if (forced) {
			flowsig_blocks_hurry(signer);
		} else {
			break;
		}
	}
	if (signer->err)
		*error = signer->error;
	return signer->err;
}

int flowsig_capture_signer_take(struct flowsig_capture_signer *signer,
				const struct flowsig_frame *frame, struct flowsig_error *error)
{
	struct flowsig_udp udp;

	flowsig_blocks_advance(signer, frame->time);
	switch (flowsig_link_parse(&udp, frame)) {
	case FLOWSIG_UDP_OTHER:
		if (flowsig_frame_is_stub(frame))
			refuse_snapped(signer, frame);
		signer->totals.other++;
		pass(signer, frame);
		break;
	case FLOWSIG_UDP_FRAGMENT:
		take_fragment(signer, &udp);
		break;
	case FLOWSIG_UDP_DATAGRAM:
		flowsig_link_drop_fcs(&udp);
		if (!take_datagram(signer, &udp))
			pass(signer, frame);
	}
	return drain(signer, error);
}

int flowsig_capture_signer_finish(struct flowsig_capture_signer *signer,
				  struct flowsig_signed_totals *totals, struct flowsig_error *error)
{
	flowsig_reassembly_flush(&signer->reassembly);
	flowsig_blocks_finish(signer);
	if (drain(signer, error))
		return signer->err;

	*totals = signer->totals;
	totals->streams = signer->streams.count;
	totals->counters[FLOWSIG_FRAGMENTED] = signer->queue.fragmented;
	return 0;
}

struct flowsig_capture_signer *flowsig_capture_signer_new(struct flowsig_offline *session,
							  const struct flowsig_flow *flow,
							  size_t mtu,
							  struct flowsig_writer *writer)
{
	struct flowsig_capture_signer *signer = calloc(1, sizeof(*signer));

	if (!signer)
		return NULL;
	signer->flow = flow;
	flowsig_blocks_init(signer, session);
	flowsig_output_queue_init(&signer->queue, mtu, writer);
	flowsig_reassembly_init(&signer->reassembly);
	signer->reassembly.completed = on_completed;
	signer->reassembly.given_up = on_given_up;
	return signer;
}

void flowsig_capture_signer_free(struct flowsig_capture_signer *signer)
{
	if (!signer)
		return;
	flowsig_reassembly_flush(&signer->reassembly);
	flowsig_blocks_finish(signer);
	flowsig_output_queue_uninit(&signer->queue);
	flowsig_map_uninit(&signer->streams);
	free(signer);
}
