// SPDX-License-Identifier: GPL-2.0
/*
 * Every frame takes a slot in the lineup, and keeps its place and time. Blocks
 * open and close by capture time; only the dates that are signed come from the
 * real clock.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "capture/sealer_block.h"

static bool is_signed(const struct flowsig_sealer *sealer, const struct flowsig_udp *udp)
{
	const u8 *payload = udp->datagram.payload, *proof;
	size_t len = udp->datagram.len, proof_len;
	struct flowsig_header header;

	if (flowsig_surplus_read(&proof, payload + len, udp->surplus, len))
		return true;
	/* The first would be read as a control message, and the second is one at another port. */
	if (get_unaligned_be16(udp->datagram.ends.port) == sealer->flow->control_port &&
	    len >= FLOWSIG_MAGIC_LEN && !memcmp(payload, FLOWSIG_MAGIC, FLOWSIG_MAGIC_LEN))
		return true;
	if (flowsig_control_kind(payload, len) >= FLOWSIG_KIND_ANNOUNCEMENT)
		return true;
	proof_len = flowsig_footer_read(&proof, payload, len);
	return proof_len && flowsig_header_read(&header, proof, proof_len) &&
	       flowsig_scheme_by_kind(header.kind);
}

static void pass(struct flowsig_sealer *sealer, const struct flowsig_frame *frame)
{
	struct flowsig_udp udp = { .frame = *frame };

	need(sealer, flowsig_lineup_insert(&sealer->lineup, NULL, &udp, FLOWSIG_SLOT_PASS));
}

static void refuse_snapped(struct flowsig_sealer *sealer, const struct flowsig_frame *frame)
{
	fail(sealer, -EINVAL,
	     "packet %" PRIu64 " was cut to %zu of %zu bytes by the capture's snap length",
	     frame->number, frame->len, frame->wire_len);
}

/* Returns false if there is no place in it for a proof, or no telling where it ends. */
static bool take_datagram(struct flowsig_sealer *sealer, const struct flowsig_udp *udp)
{
	const struct flowsig_endpoints *ends = &udp->datagram.ends;
	struct flowsig_sealing_key key;
	struct flowsig_sealing *stream;

	if (udp->damage == FLOWSIG_SNAPPED)
		refuse_snapped(sealer, &udp->frame);
	else if (!udp->damage && is_signed(sealer, udp))
		fail(sealer, -EINVAL,
		     "the capture is already signed (packet %" PRIu64 "); %s", udp->frame.number,
		     "'flowsig verify --write' gives back the originals");
	/* No offload finishes a fragmented datagram, so a bad sum means that two have been joined. */
	if (sealer->err || udp->damage || udp->surplus ||
	    (udp->reassembled && !flowsig_udp_checksum_holds(udp))) {
		sealer->sealed.counters[FLOWSIG_UNSIGNED]++;
		return false;
	}
	memcpy(key.source, ends->source, sizeof(key.source));
	memcpy(key.group, ends->group, sizeof(key.group));
	memcpy(key.port, ends->port, sizeof(key.port));
	stream = flowsig_map_get(&sealer->streams, &key);
	if (stream)
		flowsig_block_gather(sealer, stream, udp);
	else
		fail(sealer, -E2BIG, "the capture has more than %d multicast streams",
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
	bool taken = take_datagram(container_of(reassembly, struct flowsig_sealer, reassembly),
				   whole);

	settle_fragments(partial, taken ? FLOWSIG_SLOT_GONE : FLOWSIG_SLOT_PASS);
}

static void on_given_up(struct flowsig_reassembly *reassembly, struct flowsig_partial *partial)
{
	struct flowsig_sealer *sealer = container_of(reassembly, struct flowsig_sealer, reassembly);

	sealer->sealed.counters[FLOWSIG_UNSIGNED]++;
	settle_fragments(partial, FLOWSIG_SLOT_PASS);
}

static void take_fragment(struct flowsig_sealer *sealer, const struct flowsig_udp *udp)
{
	struct flowsig_partial *partial = flowsig_reassembly_find(&sealer->reassembly, udp);
	struct flowsig_slot *slot;

	slot = partial ? flowsig_lineup_insert(&sealer->lineup, NULL, udp, FLOWSIG_SLOT_FRAGMENT) :
			 NULL;
	need(sealer, slot);
	if (!slot)
		return;
	slot->awaits = partial;
	slot->sibling = partial->owner;
	partial->owner = slot;
	need(sealer, !flowsig_reassembly_add(&sealer->reassembly, partial, udp));
}

/* Writes what it can, and ends the wait of a slot that has held up the rest for long enough. */
static int drain(struct flowsig_sealer *sealer, bool ended, struct flowsig_why *why)
{
	struct flowsig_slot *slot;

	while (!sealer->err && (slot = flowsig_lineup_write(&sealer->lineup))) {
		u64 waited = flowsig_time_apart(sealer->clock, slot->udp.frame.time);
		bool forced = ended || flowsig_lineup_is_full(&sealer->lineup);

		if (slot->state == FLOWSIG_SLOT_FRAGMENT) {
			if (!forced && waited <= FLOWSIG_REASSEMBLY_TIME)
				break;
			flowsig_reassembly_give_up(&sealer->reassembly, slot->awaits);
		} else {
			if (!forced && waited < sealer->block_period)
				break;
			flowsig_block_seal(sealer, slot->awaits);
		}
	}
	if (sealer->err)
		*why = sealer->why;
	return sealer->err;
}

int flowsig_sealer_take(struct flowsig_sealer *sealer, const struct flowsig_frame *frame,
			struct flowsig_why *why)
{
	struct flowsig_udp udp;

	flowsig_blocks_advance(sealer, frame->time);
	switch (flowsig_udp_parse(&udp, sealer->reassembly.link_type, frame)) {
	case FLOWSIG_UDP_OTHER:
		if (flowsig_frame_is_stub(frame))
			refuse_snapped(sealer, frame);
		sealer->sealed.other++;
		pass(sealer, frame);
		break;
	case FLOWSIG_UDP_FRAGMENT:
		take_fragment(sealer, &udp);
		break;
	case FLOWSIG_UDP_DATAGRAM:
		if (!take_datagram(sealer, &udp))
			pass(sealer, frame);
	}
	return drain(sealer, false, why);
}

int flowsig_sealer_finish(struct flowsig_sealer *sealer, struct flowsig_sealed *sealed,
			  struct flowsig_why *why)
{
	if (drain(sealer, true, why))
		return sealer->err;
	flowsig_blocks_finish(sealer);
	if (drain(sealer, true, why))
		return sealer->err;
	flowsig_lineup_finish(&sealer->lineup);

	*sealed = sealer->sealed;
	sealed->streams = sealer->streams.count;
	sealed->counters[FLOWSIG_FRAGMENTED] = sealer->lineup.fragmented;
	for (size_t i = 0; i < sealer->streams.count; i++)
		sealed->counters[FLOWSIG_BLOCKS] +=
			((struct flowsig_sealing *)sealer->streams.items[i])->sender.blocks;
	return 0;
}

struct flowsig_sealer *flowsig_sealer_new(const struct flowsig_offline *session,
					  const struct flowsig_flow *flow, size_t mtu, int link_type,
					  struct flowsig_outlet *outlet)
{
	struct flowsig_sealer *sealer = calloc(1, sizeof(*sealer));

	if (!sealer)
		return NULL;
	sealer->session = session;
	sealer->flow = flow;
	sealer->block_period = (flow->block_period_us ?: FLOWSIG_DEFAULT_BLOCK_PERIOD_US) *
			       NSEC_PER_USEC;
	sealer->block_size = min_t(unsigned int, flow->block_size ?: FLOWSIG_DEFAULT_BLOCK_SIZE,
				   session->core.scheme->max_block);
	sealer->batch_size = flowsig_session_hold(&session->core, sealer->block_size);
	sealer->pace = 1;
	TAILQ_INIT(&sealer->alarms);
	sealer->streams = FLOWSIG_MAP(struct flowsig_sealing, FLOWSIG_MAX_STREAMS);
	flowsig_parts_init(&sealer->parts, session->announcement, session->announcement_len);
	flowsig_lineup_init(&sealer->lineup, mtu, outlet);
	flowsig_reassembly_init(&sealer->reassembly, link_type);
	sealer->reassembly.completed = on_completed;
	sealer->reassembly.given_up = on_given_up;
	return sealer;
}

void flowsig_sealer_free(struct flowsig_sealer *sealer)
{
	if (!sealer)
		return;
	flowsig_reassembly_flush(&sealer->reassembly);
	flowsig_blocks_finish(sealer);
	flowsig_lineup_uninit(&sealer->lineup);
	for (size_t i = 0; i < sealer->streams.count; i++)
		free((void *)((struct flowsig_sealing *)sealer->streams.items[i])->model.frame.data);
	flowsig_map_uninit(&sealer->streams);
	free(sealer);
}
