// SPDX-License-Identifier: GPL-2.0 OR MIT
/* The way of a packet through a signer, and its table of streams. */
#include <stdlib.h>

#include "config/expiry.h"
#include "library/signer.h"

/* A manifest has the headers of one of its packets, and must reach whoever got the others. */
struct stream_key {
	u8 source[16];
	u8 group[16];
	u32 interface;
	u8 port[2];
	u8 hop_limit;
	bool is_ip;
};

struct stream {
	struct stream_key key;
	struct flowsig_tx tx;
	struct flowsig_timer timer;	/* due at 0 if it is not set */
};

/* The last step of every call on a stream. */
static void take_output(struct flowsig_signer *signer, struct stream *stream, size_t bytes_before)
{
	struct flowsig_tx_env *env = &signer->host.env;
	u64 due = stream->tx.deadline == U64_MAX ? 0 : stream->tx.deadline ?: 1;
	struct flowsig_tx_packet *packet;

	while ((packet = flowsig_tx_host_next(&signer->host, &stream->tx)))
		flowsig_signer_packet_put(signer, packet);
	env->host_bytes += (s64)stream->tx.bytes - (s64)bytes_before;
	signer->counters.net[FLOWSIG_NET_QUEUE_LIMIT] += env->overflows;
	if (stream->timer.due == due)
		return;
	if (stream->timer.due)
		list_del(&stream->timer.link);
	stream->timer.due = 0;
	if (due)
		flowsig_timers_add(&signer->timers, &stream->timer, due);
}

static bool stream_end(void *item, void *context)
{
	struct flowsig_signer *signer = context;
	struct stream *stream = item;
	size_t bytes = stream->tx.bytes;

	flowsig_tx_flush(&stream->tx, &signer->host.env);
	stream->tx.deadline = U64_MAX;
	take_output(signer, stream, bytes);
	return true;
}

static bool stream_ends(void *item, void *context)
{
	const struct flowsig_tx *tx = &((struct stream *)item)->tx;
	const struct flowsig_signer *signer = context;

	return !tx->bytes &&
	       flowsig_tx_is_idle(tx, signer->host.env.now.monotonic, signer->streams.count) &&
	       stream_end(item, context);
}

static struct stream *stream_for(struct flowsig_signer *signer, const struct flowsig_message *in,
				 const struct flowsig_udp *udp)
{
	const struct flowsig_endpoints *ends = &udp->datagram.ends;
	struct stream_key key = {
		.interface = in->interface,
		.hop_limit = in->packet ? in->packet[udp->ipv6 ? 7 : 8] : in->hop_limit,
		.is_ip = in->packet || (in->flags & FLOWSIG_WRAP),
	};
	struct stream *stream;

	memcpy(key.source, ends->source, sizeof(key.source));
	memcpy(key.group, ends->group, sizeof(key.group));
	memcpy(key.port, ends->port, sizeof(key.port));
	stream = flowsig_map_get(&signer->streams, &key);
	if (!stream)
		signer->counters.net[FLOWSIG_NET_STREAM_LIMIT]++;
	else if (!stream->tx.last_packet)
		flowsig_tx_init(&stream->tx, signer->next_stream++, signer->host.env.now.monotonic);
	return stream;
}

static void give_back(struct flowsig_signer *signer, const struct flowsig_message *in,
		      const struct flowsig_udp *udp, enum flowsig_counter verdict)
{
	signer->counters.flow[verdict]++;
	flowsig_output_echo(&signer->output, in, udp, flowsig_verdict_of(verdict),
			    verdict == FLOWSIG_DROPPED ? 0 : FLOWSIG_SEND);
}

/* What cannot be signed leaves unsigned, so that plain receivers stay on air. */
static void sign(struct flowsig_signer *signer, const struct flowsig_message *in,
		 const struct flowsig_udp *udp)
{
	const struct flowsig_flow *flow = signer->options->flow;
	struct flowsig_tx_packet *packet;
	struct stream *stream = NULL;
	size_t bytes;

	if (udp->datagram.payload &&
	    (!flow->source_count ||
	     flowsig_sources_cover(flow->sources, flow->source_count, &udp->datagram.ends)))
		stream = stream_for(signer, in, udp);
	/* Only what has the form that the caller expects can leave as it came. */
	if (!stream) {
		give_back(signer, in, udp,
			  in->packet || (udp->datagram.payload && !(in->flags & FLOWSIG_WRAP)) ?
			  FLOWSIG_UNSIGNED : FLOWSIG_DROPPED);
		return;
	}
	packet = flowsig_signer_packet_new(signer, in, udp);
	if (!packet) {
		give_back(signer, in, udp, FLOWSIG_DROPPED);
		return;
	}
	bytes = stream->tx.bytes;
	flowsig_tx_push(&stream->tx, &signer->host.env, packet);
	take_output(signer, stream, bytes);
}

static void take(struct flowsig_signer *signer, const struct flowsig_message *in)
{
	struct flowsig_udp udp;
	const struct flowsig_datagram *datagram = &udp.datagram;
	enum flowsig_udp_kind kind = flowsig_message_parse(&udp, in);

	if (kind == FLOWSIG_UDP_OTHER)
		flowsig_output_echo(&signer->output, in, NULL, FLOWSIG_IS_OTHER, 0);
	else if (flowsig_options_cover(signer->options, datagram->ends.group,
				       udp.offset ? -1 : get_unaligned_be16(datagram->ends.port)))
		sign(signer, in, &udp);
	else if (!flowsig_addr_is_multicast(datagram->ends.group) &&
		 flowsig_time_request_is_valid(datagram->payload, datagram->len))
		flowsig_signer_time_request(signer, datagram, in->interface);
	else
		flowsig_output_echo(&signer->output, in, &udp, FLOWSIG_IS_OTHER, 0);
}

/* Each stream once, since a tick may leave it due again. */
static void tick(struct flowsig_signer *signer)
{
	struct flowsig_tx_env *env = &signer->host.env;
	struct flowsig_timer *timer;

	for (size_t left = signer->streams.count;
	     left && (timer = flowsig_timers_pop(&signer->timers, env->now.monotonic)); left--) {
		struct stream *stream = container_of(timer, struct stream, timer);
		size_t bytes = stream->tx.bytes;

		timer->due = 0;
		flowsig_tx_tick(&stream->tx, env);
		take_output(signer, stream, bytes);
	}
	if (env->now.monotonic >= signer->sweep_at) {
		flowsig_map_sweep(&signer->streams, stream_ends, signer);
		signer->sweep_at = env->now.monotonic + NSEC_PER_SEC;
	}
}

int flowsig_signer_run(struct flowsig_signer *signer, const struct flowsig_message *in,
		       size_t count, const struct flowsig_clocks *now,
		       const struct flowsig_message **out)
{
	int err = flowsig_messages_check(in, count);

	if (err)
		return err;
	flowsig_output_clear(&signer->output);
	flowsig_signer_advance(signer, now);
	tick(signer);
	for (size_t i = 0; i < count; i++)
		take(signer, &in[i]);
	flowsig_signer_time_answer(signer);
	*out = signer->output.at;
	return signer->output.count;
}

int flowsig_signer_flush(struct flowsig_signer *signer, const struct flowsig_clocks *now,
			 const struct flowsig_message **out)
{
	flowsig_output_clear(&signer->output);
	flowsig_signer_advance(signer, now);
	flowsig_map_sweep(&signer->streams, stream_end, signer);
	*out = signer->output.at;
	return signer->output.count;
}

uint64_t flowsig_signer_deadline(const struct flowsig_signer *signer)
{
	u64 due = min_t(u64, flowsig_signer_time_deadline(signer),
			flowsig_signer_sessions_deadline(signer));

	return min_t(u64, due, flowsig_timers_deadline(&signer->timers));
}

const char *flowsig_signer_counter(const struct flowsig_signer *signer, size_t index,
				   uint64_t *value)
{
	return flowsig_counters_get(&signer->counters, signer->options->flow, index, value);
}

const char *flowsig_signer_expiry(struct flowsig_signer *signer, size_t index, uint64_t *warning,
				  uint64_t *end)
{
	struct flowsig_expiry expiry;

	if (!flowsig_section_expiry(&expiry, signer->certified->section, index))
		return NULL;
	*warning = expiry.warning;
	*end = expiry.end;
	signer->expiry = flowsig_expiry_text(&expiry, signer->host.env.now.wall);
	return signer->expiry.text;
}

static int credentials_use(struct flowsig_signer *signer, struct flowsig_options *options,
			   struct flowsig_error *error)
{
	const struct flowsig_credentials *credentials = &options->section->credentials;
	int err = flowsig_config_check_certified(&options->config,
						 options->section - options->config.sections,
						 &signer->identity, error) ?:
		  flowsig_options_hold(options, FLOWSIG_SIGN, error);

	if (err)
		return err;
	flowsig_options_free(signer->certified);
	signer->certified = options;
	signer->host.env.credentials = credentials->len ? credentials : NULL;
	return 0;
}

int flowsig_signer_reload(struct flowsig_signer *signer, struct flowsig_options *options,
			  char *error)
{
	struct flowsig_error cause;

	return flowsig_error_give(error, credentials_use(signer, options, &cause), &cause);
}

static void engine_init(struct flowsig_signer *signer, const struct flowsig_flow *flow)
{
	signer->policy = flowsig_flow_tx_policy(flow);
	signer->policy.idle_announcements = true;
	signer->host.env = (struct flowsig_tx_env){
		.policy = &signer->policy,
		.block_period = (flow->block_period_us ?: FLOWSIG_DEFAULT_BLOCK_PERIOD_US) *
				NSEC_PER_USEC,
		.block_size = flow->block_size ?: FLOWSIG_DEFAULT_BLOCK_SIZE,
		.work = &signer->work,
		.counters = signer->counters.flow,
	};
	flowsig_signer_packets_init(&signer->host);
	signer->streams = FLOWSIG_MAP(struct stream, FLOWSIG_MAX_STREAMS);
	flowsig_timers_init(&signer->timers);
}

int flowsig_signer_new(struct flowsig_signer **made, struct flowsig_options *options,
		       const struct flowsig_address *time_service, const struct flowsig_clocks *now,
		       char *error)
{
	struct flowsig_signer *signer = calloc(1, sizeof(*signer));
	struct flowsig_error cause = { "out of memory" };
	int err = signer ? flowsig_options_hold(options, FLOWSIG_SIGN, &cause) : -ENOMEM;

	*made = NULL;
	if (!err) {
		signer->options = options;
		engine_init(signer, options->flow);
		err = flowsig_output_init(&signer->output) ?:
		      flowsig_signer_sessions_init(signer, time_service, now, &cause) ?:
		      credentials_use(signer, options, &cause);
	}
	if (err)
		flowsig_signer_free(signer);
	else
		*made = signer;
	return flowsig_error_give(error, err, &cause);
}

void flowsig_signer_free(struct flowsig_signer *signer)
{
	if (!signer)
		return;
	flowsig_output_clear(&signer->output);
	flowsig_signer_sessions_uninit(signer);
	flowsig_map_sweep(&signer->streams, stream_end, signer);
	flowsig_map_uninit(&signer->streams);
	flowsig_output_uninit(&signer->output);
	flowsig_options_free(signer->certified);
	flowsig_options_free(signer->options);
	/* Signing leaves its working in the workspace. */
	explicit_bzero(signer, sizeof(*signer));
	free(signer);
}
