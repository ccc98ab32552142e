// SPDX-License-Identifier: GPL-2.0
/* Sends with sendmmsg(), and lets the kernel or the card cut runs of equal datagrams apart. */
#include <netinet/udp.h>
#include <string.h>

#include "sockets/program.h"
#include "sockets/socket.h"

/* What every kernel with UDP_SEGMENT takes. */
#define MAX_SEGMENTS	64
#define MAX_RUN_BYTES	65000
#define MAX_DATAGRAMS	1024

struct run {
	union flowsig_sockaddr to;
	size_t bytes;
	size_t control[CMSG_SPACE(sizeof(uint16_t)) / sizeof(size_t)];
};

struct batch {
	size_t count;
	size_t datagrams;
	struct mmsghdr headers[MAX_DATAGRAMS];
	struct run runs[MAX_DATAGRAMS];
	struct iovec vectors[MAX_DATAGRAMS];
};

static void note_failure(struct flowsig_outbox *outbox)
{
	int cause = errno;

	if (cause != outbox->last_errno && !outbox->quiet)
		warn("cannot send a datagram");
	outbox->last_errno = cause;
	outbox->failed++;
}

/* A run fails whole where a single datagram would be fragmented, or have its checksum made. */
static void send_singly(struct flowsig_outbox *outbox, const struct msghdr *run)
{
	for (size_t i = 0; i < run->msg_iovlen; i++) {
		if (sendto(outbox->fd, run->msg_iov[i].iov_base, run->msg_iov[i].iov_len, 0,
			   run->msg_name, run->msg_namelen) < 0)
			note_failure(outbox);
	}
}

static void batch_send(struct flowsig_outbox *outbox, struct batch *batch)
{
	for (size_t done = 0; done < batch->count;) {
		int sent = sendmmsg(outbox->fd, batch->headers + done, batch->count - done, 0);

		if (sent > 0) {
			done += sent;
		} else if (errno != EINTR) {
			outbox->no_segments |= errno == EIO;
			send_singly(outbox, &batch->headers[done++].msg_hdr);
		}
	}
	batch->count = 0;
	batch->datagrams = 0;
}

static bool run_extend(struct msghdr *header, struct run *run, const union flowsig_sockaddr *to,
		       size_t len)
{
	uint16_t size = header->msg_iov->iov_len;
	struct cmsghdr *control = (struct cmsghdr *)run->control;

	if (!len || len != size || header->msg_iovlen == MAX_SEGMENTS ||
	    run->bytes + len > MAX_RUN_BYTES || memcmp(to, &run->to, header->msg_namelen))
		return false;
	*control = (struct cmsghdr){ CMSG_LEN(sizeof(size)), SOL_UDP, UDP_SEGMENT };
	memcpy(CMSG_DATA(control), &size, sizeof(size));
	header->msg_control = control;
	header->msg_controllen = sizeof(run->control);
	header->msg_iovlen++;
	run->bytes += len;
	return true;
}

static void batch_add(const struct flowsig_outbox *outbox, struct batch *batch,
		      const struct flowsig_message *message)
{
	struct flowsig_address destination = outbox->to ? *outbox->to : message->destination;
	struct iovec *vector = &batch->vectors[batch->datagrams++];
	union flowsig_sockaddr to = {};
	size_t last = batch->count - 1;
	socklen_t to_len;

	*vector = (struct iovec){ (void *)message->payload, message->payload_len };
	/* A raw socket makes the IP header, and has no ports. */
	if (outbox->raw) {
		vector->iov_base = (void *)(message->payload - sizeof(struct udphdr));
		vector->iov_len =
			message->packet + message->packet_len - (uint8_t *)vector->iov_base;
		destination.port = 0;
	}
	to_len = flowsig_sockaddr_set(&to, outbox->family, &destination, message->interface);
	if (batch->count && !outbox->raw && !outbox->no_segments &&
	    run_extend(&batch->headers[last].msg_hdr, &batch->runs[last], &to, vector->iov_len))
		return;
	batch->runs[batch->count] = (struct run){ .to = to, .bytes = vector->iov_len };
	batch->headers[batch->count].msg_hdr = (struct msghdr){
		.msg_name = &batch->runs[batch->count].to, .msg_namelen = to_len,
		.msg_iov = vector, .msg_iovlen = 1,
	};
	batch->count++;
}

void flowsig_outbox_send(struct flowsig_outbox *outbox, const struct flowsig_message *messages,
			 size_t count, uint32_t flag, bool time)
{
	static struct batch batch;

	for (size_t i = 0; i < count; i++) {
		if (!(messages[i].flags & flag) || (messages[i].verdict == FLOWSIG_IS_TIME) != time)
			continue;
		batch_add(outbox, &batch, &messages[i]);
		if (batch.datagrams == MAX_DATAGRAMS)
			batch_send(outbox, &batch);
	}
	batch_send(outbox, &batch);
}
