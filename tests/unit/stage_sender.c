// SPDX-License-Identifier: GPL-2.0
/* The stage's sending host. */
#include "stage.h"

#define MAX_DATAGRAM 65507

struct outgoing {
	struct flowsig_tx_packet tx;
	struct stage_stream *stream;
	struct parcel *parcel;
	bool has_trailer;
};

static struct outgoing *outgoing_of(const struct flowsig_tx_packet *packet)
{
	return container_of(packet, struct outgoing, tx);
}

static struct outgoing *outgoing_new(struct stage_stream *stream, u32 number, size_t len)
{
	struct outgoing *packet = calloc(1, sizeof(*packet));

	assert_non_null(packet);
	packet->stream = stream;
	packet->parcel = parcel_resize(&(struct parcel){ .ends = stream->ends, .number = number },
				       len, 0);
	packet->tx.size = STAGE_OVERHEAD + len;
	return packet;
}

static int append(struct flowsig_tx_host *host, struct flowsig_tx_packet *tx, const u8 *proof,
		  size_t len)
{
	bool footer = stage.tx_policy.trailer == FLOWSIG_TRAILER_PAYLOAD;
	struct outgoing *packet = outgoing_of(tx);
	struct parcel *bare = packet->parcel;
	size_t added = flowsig_trailer_len(footer, bare->len, len);

	if (stage_fails(&stage.failures.append))
		return -ENOMEM;
	assert_true(len && !packet->has_trailer && (int)added <= tx->most);
	assert_true((int)added <= tx->spare ||
		    stage.tx_policy.oversize == FLOWSIG_OVERSIZE_FRAGMENT);
	packet->has_trailer = true;
	packet->parcel = parcel_resize(bare, bare->len + footer * added, !footer * added);
	flowsig_tx_host_write_trailer(host, packet->parcel->bytes, bare->len, proof, len);
	free(bare);
	return 0;
}

static struct flowsig_tx_packet *make_control(struct flowsig_tx_host *host,
					      const struct flowsig_tx_packet *like,
					      const u8 *message, size_t len)
{
	const struct outgoing *model = outgoing_of(like);
	struct outgoing *packet;

	assert_non_null(like);
	if (stage_fails(&stage.failures.control))
		return NULL;
	packet = outgoing_new(model->stream, model->parcel->number, len);
	packet->parcel->control = true;
	put_unaligned_be16(FLOWSIG_CONTROL_PORT, packet->parcel->ends.port);
	memcpy(packet->parcel->bytes, message, len);
	packet->stream->bytes += packet->tx.size;
	return &packet->tx;
}

static bool can_leave(struct flowsig_tx_host *host, const struct flowsig_tx_packet *packet)
{
	return outgoing_of(packet)->parcel->number >= stage.unroutable_below;
}

void stage_sender_init(void)
{
	stage.tx.append = append;
	stage.tx.control = make_control;
	stage.tx.can_leave = can_leave;
	for (unsigned int i = 0; i < STAGE_STREAMS; i++) {
		struct stage_stream *stream = &stage.streams[i];

		stream->ends = (struct flowsig_endpoints){
			.source = { 0xfd, [15] = 1 + i },
			.group = { 0xff, 0x3e, [15] = i / 2 },
			.source_port = { 0x80, i },
		};
		put_unaligned_be16(STAGE_PORT, stream->ends.port);
		flowsig_tx_init(&stream->tx, 7 + i, stage.clock);
	}
}

/* Reads the clocks, and has the rows of timed keys ready, as the module's worker would. */
static struct flowsig_tx_env *env_now(void)
{
	struct flowsig_tx_env *env = &stage.tx.env;
	struct flowsig_session_entry *signers[] = { env->current_session, env->successor };

	env->now = stage_time(stage.tx_skew);
	for (size_t i = 0; i < ARRAY_SIZE(signers); i++)
		if (signers[i] && signers[i]->timed)
			rig_prepare(&container_of(signers[i], struct stage_session, signer)->rig,
				    flowsig_session_signing_time(signers[i], &env->now));
	return env;
}

static void count(const struct outgoing *packet)
{
	const struct flowsig_tx_packet *tx = &packet->tx;
	const struct parcel *parcel = packet->parcel;

	assert_true(tx->verdict == FLOWSIG_SIGNED || tx->verdict == FLOWSIG_UNSIGNED ||
		    tx->verdict == FLOWSIG_DROPPED);
	assert_true(tx->verdict == FLOWSIG_SIGNED || !packet->has_trailer);
	assert_int_equal(tx->outgoing.datagram.len + tx->added, parcel->len + parcel->surplus);
	stage.tx_counters[tx->verdict]++;
}

static void take_output(struct stage_stream *stream)
{
	struct flowsig_tx_packet *tx;

	stage_assert_no_loans();
	stage.tx_overflows += stage.tx.env.overflows;
	while ((tx = flowsig_tx_host_next(&stage.tx, &stream->tx))) {
		struct outgoing *packet = outgoing_of(tx);

		assert_int_equal(tx->control, packet->parcel->control);
		stream->bytes -= tx->size;
		if (!tx->control)
			count(packet);
		if (tx->control && tx->verdict == FLOWSIG_DROPPED)
			free(packet->parcel);
		else
			stage.ops->sent(packet->parcel, tx);
		free(packet);
	}
	assert_int_equal(stream->tx.bytes, stream->bytes);
}

struct flowsig_tx_packet *stage_packet(unsigned int stream, size_t len)
{
	struct outgoing *packet = outgoing_new(&stage.streams[stream], stage.written++, len);
	struct parcel *parcel = packet->parcel;

	payload_write(parcel->bytes, parcel->number, len);
	packet->tx.outgoing.datagram = (struct flowsig_datagram){
		parcel->ends, parcel->bytes, len
	};
	packet->tx.room = stage.room;
	packet->tx.spare = (int)stage.room - (int)len;
	packet->tx.most = MAX_DATAGRAM - len;
	return &packet->tx;
}

void stage_push(unsigned int index, struct flowsig_tx_packet *packet)
{
	struct stage_stream *stream = &stage.streams[index];
	size_t size = packet->size;

	stream->bytes += size;
	flowsig_tx_push(&stream->tx, env_now(), packet);
	take_output(stream);
	assert_true(stream->bytes <= FLOWSIG_TX_STREAM_MAX_BYTES + size + U16_MAX);
}

void stage_tick(unsigned int index)
{
	flowsig_tx_tick(&stage.streams[index].tx, env_now());
	take_output(&stage.streams[index]);
}

void stage_hand_over(unsigned int index)
{
	flowsig_tx_hand_over(&stage.streams[index].tx, env_now());
	take_output(&stage.streams[index]);
}

void stage_flush(unsigned int index)
{
	struct stage_stream *stream = &stage.streams[index];

	flowsig_tx_flush(&stream->tx, env_now());
	take_output(stream);
	assert_int_equal(stream->bytes, 0);
	assert_int_equal(stream->tx.deadline, U64_MAX);
}
