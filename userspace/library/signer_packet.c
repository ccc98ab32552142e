// SPDX-License-Identifier: GPL-2.0 OR MIT
/* A signer's copies of packets: IP packets, or the payloads of datagrams. */
#include <netinet/in.h>
#include <netinet/ip.h>

#include "library/signer.h"

struct packet {
	struct flowsig_tx_packet tx;
	struct flowsig_udp udp;	/* with offsets only if it @is_ip */
	u64 tag;
	u32 interface;
	bool is_ip;
	bool is_unfinished;	/* its lengths and checksums are yet to be set */
	size_t head_len;
	size_t room;		/* for a trailer, in @own */
	u8 *bytes;		/* @own, or a longer buffer */
	u8 own[];
};

static struct packet *packet_of(const struct flowsig_tx_packet *tx)
{
	return container_of(tx, struct packet, tx);
}

static struct flowsig_signer *signer_of(struct flowsig_tx_host *host)
{
	return container_of(host, struct flowsig_signer, host);
}

static size_t usual_ip_len(bool ipv6)
{
	return ipv6 ? FLOWSIG_IPV6_HEAD_LEN : sizeof(struct iphdr);
}

/* The caller writes the headers. */
static struct packet *packet_new(struct flowsig_signer *signer, const struct flowsig_udp *udp,
				 size_t head_len, size_t room)
{
	size_t size = sizeof(struct packet) + head_len + udp->datagram.len + udp->surplus + room;
	struct packet *packet = flowsig_output_alloc(&signer->output, size);

	if (!packet)
		return NULL;
	*packet = (struct packet){
		.tx = { .outgoing.datagram = udp->datagram, .size = size },
		.udp = *udp,
		.is_ip = head_len,
		.head_len = head_len,
		.room = room,
		.bytes = packet->own,
	};
	packet->tx.outgoing.datagram.payload = memcpy(packet->own + head_len, udp->datagram.payload,
						      udp->datagram.len + udp->surplus);
	return packet;
}

static void headers_write(struct packet *packet, u8 hop_limit)
{
	const struct flowsig_endpoints *ends = &packet->udp.datagram.ends;
	u8 *ip = memset(packet->own, 0, packet->head_len), *udp;

	packet->udp.body_at = usual_ip_len(packet->udp.ipv6);
	if (packet->udp.ipv6) {
		ip[0] = 0x60;
		ip[6] = IPPROTO_UDP;
		ip[7] = hop_limit;
		memcpy(mempcpy(ip + 8, ends->source, 16), ends->group, 16);
	} else {
		ip[0] = 0x45;
		put_unaligned_be16(IP_DF, ip + 6);
		ip[8] = hop_limit;
		ip[9] = IPPROTO_UDP;
		memcpy(mempcpy(ip + 12, ends->source + 12, 4), ends->group + 12, 4);
	}
	udp = ip + packet->udp.body_at;
	memcpy(mempcpy(udp, ends->source_port, 2), ends->port, 2);
	/* Zero would say that it is to have no checksum. */
	udp[6] = 1;
	packet->is_unfinished = true;
}

/* That of a full block, which is the usual one. */
static size_t likely_trailer_len(const struct flowsig_signer *signer)
{
	const struct flowsig_tx_env *env = &signer->host.env;
	const struct flowsig_session *session;

	if (!env->current_session || env->current_session->params.scheme == FLOWSIG_KIND_MANIFEST)
		return 0;
	session = &env->current_session->core;
	return flowsig_surplus_len(1, session->scheme->proof_len(session,
				   flowsig_session_hold(session, env->block_size)));
}

struct flowsig_tx_packet *flowsig_signer_packet_new(struct flowsig_signer *signer,
						    const struct flowsig_message *in,
						    const struct flowsig_udp *udp)
{
	int headers = (in->packet ? udp->body_at : usual_ip_len(udp->ipv6)) + FLOWSIG_UDP_HEAD_LEN;
	int mtu = signer->options->flow->mtu ?: udp->ipv6 ? FLOWSIG_DEFAULT_IPV6_MTU :
							    FLOWSIG_DEFAULT_IPV4_MTU;
	bool is_ip = in->packet || (in->flags & FLOWSIG_WRAP);
	int len = headers + udp->datagram.len;
	int most = U16_MAX + (udp->ipv6 ? FLOWSIG_IPV6_HEAD_LEN : 0) - len;
	struct packet *packet;

	if (most < 0 || udp->ipv6 == flowsig_addr_is_ipv4(udp->datagram.ends.source))
		return NULL;
	/* A socket would drop an option trailer, so such a block goes under a manifest. */
	if (!is_ip && signer->policy.trailer == FLOWSIG_TRAILER_OPTION)
		most = 0;
	packet =
		packet_new(signer, udp, is_ip ? headers : 0, most ? likely_trailer_len(signer) : 0);
	if (!packet)
		return NULL;
	if (in->packet)
		memcpy(packet->own, in->packet, headers);
	else if (is_ip)
		headers_write(packet, in->hop_limit ?: 1);
	packet->tag = in->tag;
	packet->interface = in->interface;
	packet->tx.room = max_t(int, mtu - headers, 0);
	packet->tx.spare = mtu - len;
	packet->tx.most = most;
	packet->tx.unsignable = udp->surplus;
	return &packet->tx;
}

static struct flowsig_tx_packet *control_new(struct flowsig_tx_host *host,
					     const struct flowsig_tx_packet *like,
					     const u8 *message, size_t len)
{
	const struct packet *template = packet_of(like);
	struct flowsig_signer *signer = signer_of(host);
	struct flowsig_udp udp = template->udp;
	struct packet *packet;

	udp.datagram.payload = message;
	udp.datagram.len = len;
	udp.surplus = 0;
	put_unaligned_be16(signer->options->flow->control_port, udp.datagram.ends.port);
	if (template->is_ip && !flowsig_udp_can_hold(&udp, len))
		return NULL;
	packet = packet_new(signer, &udp, template->head_len, 0);
	if (!packet)
		return NULL;
	packet->interface = template->interface;
	if (packet->is_ip) {
		memcpy(packet->own, template->own, packet->head_len);
		memcpy(packet->own + udp.body_at + 2, udp.datagram.ends.port, 2);
		packet->is_unfinished = true;
	}
	return &packet->tx;
}

static int append(struct flowsig_tx_host *host, struct flowsig_tx_packet *tx, const u8 *proof,
		  size_t proof_len)
{
	bool footer = host->env.policy->trailer == FLOWSIG_TRAILER_PAYLOAD;
	struct packet *packet = packet_of(tx);
	size_t len = packet->udp.datagram.len, added = flowsig_trailer_len(footer, len, proof_len);

	if (added > packet->room) {
		u8 *longer = flowsig_output_alloc(&signer_of(host)->output,
						  packet->head_len + len + added);

		if (!longer)
			return -ENOMEM;
		packet->bytes = memcpy(longer, packet->own, packet->head_len + len);
	}
	flowsig_tx_host_write_trailer(host, packet->bytes + packet->head_len, len, proof,
				      proof_len);
	if (footer)
		packet->udp.datagram.len += added;
	else
		packet->udp.surplus = added;
	packet->is_unfinished = packet->is_ip;
	return 0;
}

void flowsig_signer_packet_put(struct flowsig_signer *signer, struct flowsig_tx_packet *tx)
{
	struct packet *packet = packet_of(tx);
	struct flowsig_udp *udp = &packet->udp;
	bool leaves = tx->verdict != FLOWSIG_DROPPED;
	struct flowsig_message *message;

	flowsig_output_lend(&signer->output, packet);
	if (packet->bytes != packet->own)
		flowsig_output_lend(&signer->output, packet->bytes);
	if (tx->control && !leaves)
		return;
	if (tx->control)
		signer->counters.net[FLOWSIG_NET_CONTROL_SENT]++;
	else
		signer->counters.flow[tx->verdict]++;
	if (packet->is_unfinished)
		flowsig_udp_finish(packet->bytes, udp, udp->datagram.len, udp->surplus);

	message = flowsig_output_add(&signer->output,
				     tx->control ? FLOWSIG_IS_CONTROL : flowsig_verdict_of(tx->verdict),
				     leaves ? FLOWSIG_SEND : 0);
	udp->datagram.payload = packet->bytes + packet->head_len;
	flowsig_message_set_datagram(message, &udp->datagram);
	message->interface = packet->interface;
	message->tag = packet->tag;
	if (packet->is_ip) {
		message->packet = packet->bytes;
		message->packet_len = packet->head_len + udp->datagram.len + udp->surplus;
	}
}

void flowsig_signer_packets_init(struct flowsig_tx_host *host)
{
	host->append = append;
	host->control = control_new;
}
