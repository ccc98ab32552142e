// SPDX-License-Identifier: GPL-2.0
/* flowsig receive: joins a group, and passes on the payloads that verify. */
#include <inttypes.h>
#include <linux/filter.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>

#include "sockets/commands.h"
#include "sockets/lists.h"
#include "sockets/program.h"
#include "sockets/socket.h"

#define EXPLAIN_INTERVAL (2 * FLOWSIG_SECOND)

enum { OWN_TO, OWN_INTERFACE, OWN_SOURCE, OWN_STATE };
/* The first three have the group. */
enum { CONTROL, DATA, TRAILERS, REPLIES, INBOXES };

static const char help[] =
"Joins a multicast group, and passes on what a trusted key has signed, with no kernel module.\n"
"\n"
"  --trust KEY           a sender's public key; repeatable, as is --trust-file FILE\n"
"  --authority FILE      instead or as well: an OpenSSH key that certifies senders\n"
"  --state DIR           where its revocation lists are kept (~/.local/state/flowsig)\n"
"  --to ADDRESS:PORT     send each payload there, not to standard output\n"
"  --interface NAME      join on this interface, not by the group's route\n"
"  --source ADDRESS      join only this sender (SSM)\n"
"  --KEY VALUE           a key of a [verify] section, such as --max-age or --clock\n"
"\n"
"It reads manifests and 'trailer = payload'. The option trailer needs CAP_NET_RAW.\n";

struct receiver {
	struct flowsig_command_line line;
	struct flowsig_options *options;
	struct flowsig_verifier *verifier;
	struct flowsig_lists lists;
	int family;
	unsigned int ifindex;
	struct flowsig_address to, source;
	struct flowsig_outbox out, requests;
	bool output_closed;
	int status;

	uint64_t explain_at;
	uint64_t delivered, delivered_before;
	char explained[4096];

	struct flowsig_inbox inboxes[INBOXES];
};

static int options_make(struct receiver *receiver)
{
	struct flowsig_command_line *line = &receiver->line;
	const char *const *own = line->own;
	char error[FLOWSIG_ERROR_SIZE];

	if ((own[OWN_TO] && flowsig_read_address(&receiver->to, "--to", own[OWN_TO], true)) ||
	    (own[OWN_INTERFACE] &&
	     flowsig_read_interface(&receiver->ifindex, own[OWN_INTERFACE])) ||
	    (own[OWN_SOURCE] &&
	     flowsig_read_address(&receiver->source, "--source", own[OWN_SOURCE], false)))
		return FLOWSIG_STATUS_USAGE;
	if (own[OWN_SOURCE] && (flowsig_address_family(&receiver->source) != receiver->family ||
				flowsig_address_is_multicast(&receiver->source)))
		return flowsig_refusal("--source takes a host's address, of the group's IP version");
	if (own[OWN_TO] && !memcmp(&receiver->to, &line->group, sizeof(line->group)))
		return flowsig_refusal("--to must not be the group itself");
	if (flowsig_options_build(&receiver->options, "verify", line->pairs, error))
		return flowsig_refusal("%s", error);
	return 0;
}

static int join(const struct receiver *receiver, int fd)
{
	struct group_source_req narrow = { .gsr_interface = receiver->ifindex };
	struct group_req wide = { .gr_interface = receiver->ifindex };
	int level = receiver->family == AF_INET ? IPPROTO_IP : IPPROTO_IPV6;

	flowsig_socket_only_joined(fd);
	flowsig_sockaddr_set((void *)&wide.gr_group, receiver->family, &receiver->line.group, 0);
	if (!receiver->line.own[OWN_SOURCE])
		return setsockopt(fd, level, MCAST_JOIN_GROUP, &wide, sizeof(wide));
	narrow.gsr_group = wide.gr_group;
	flowsig_sockaddr_set((void *)&narrow.gsr_source, receiver->family, &receiver->source, 0);
	return setsockopt(fd, level, MCAST_JOIN_SOURCE_GROUP, &narrow, sizeof(narrow));
}

/*
 * Gives a raw socket the packets that have more after their datagram, and an ordinary one the
 * rest. A raw socket cannot take all: it would get a run of merged datagrams as one.
 */
static int filter_set(const struct flowsig_inbox *inbox, int family)
{
	const uint32_t if_whole = inbox->raw ? 0 : UINT32_MAX;
	struct sock_filter code[] = {
		/*
		 * The length of the IP headers. Any further ones of IPv6 count as something more.
		 */
		BPF_STMT(BPF_LDX | BPF_B | BPF_MSH, SKF_NET_OFF),
		/* UDP's length, and the same as IP would state it. */
		BPF_STMT(BPF_LD | BPF_H | BPF_IND, SKF_NET_OFF + 4),
		BPF_STMT(BPF_ALU | BPF_ADD | BPF_X, 0),
		BPF_STMT(BPF_MISC | BPF_TAX, 0),
		BPF_STMT(BPF_LD | BPF_H | BPF_ABS, SKF_NET_OFF + (family == AF_INET ? 2 : 4)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_X, 0, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, if_whole),
		BPF_STMT(BPF_RET | BPF_K, ~if_whole),
	};
	const struct sock_fprog program = { sizeof(code) / sizeof(*code), code };

	if (family == AF_INET6) {
		code[0] = (struct sock_filter)BPF_STMT(BPF_LDX | BPF_IMM, 40);
		code[2] = (struct sock_filter)BPF_STMT(BPF_ALU | BPF_ADD | BPF_K, 0);
	}
	return setsockopt(inbox->fd, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof(program));
}

static int inbox_open(struct receiver *receiver, struct flowsig_inbox *inbox, uint16_t port)
{
	struct flowsig_address address = receiver->line.group;
	bool filtered = receiver->inboxes[TRAILERS].raw && inbox != &receiver->inboxes[CONTROL];

	address.port = port;
	inbox->destination = address;
	if (!inbox->raw)
		inbox->fd = flowsig_socket_open(receiver->family, SOCK_DGRAM);
	if (inbox->fd < 0 || flowsig_socket_set(inbox->fd, SOL_SOCKET, SO_REUSEADDR, 1) ||
	    flowsig_socket_set(inbox->fd, SOL_SOCKET, SO_TIMESTAMPNS, 1) ||
	    (filtered && filter_set(inbox, receiver->family)))
		return flowsig_failure("cannot open a socket");
	if (flowsig_socket_bind(inbox->fd, &address, receiver->ifindex)) {
		if (errno == EADDRINUSE)
			return flowsig_refusal("another program has UDP port %u to itself, as flowsigd has the control port of a [sign] flow; stop it, or give this stream another port",
					       port);
		return flowsig_failure("cannot listen to the group%s",
				       errno == EINVAL ? "; a link-local one needs --interface" :
							 "");
	}
	if (join(receiver, inbox->fd))
		return flowsig_failure("cannot join the group; add a route to it, or give --interface");
	/* Until it was bound, a raw socket took every datagram that came to this host. */
	for (int i = 0; inbox->raw && i < UINT16_MAX; i++)
		if (recv(inbox->fd, inbox->buffers, 1, MSG_DONTWAIT) < 0)
			break;
	return 0;
}

static int group_open(struct receiver *receiver)
{
	struct flowsig_inbox *inboxes = receiver->inboxes, *trailers = &inboxes[TRAILERS];

	trailers->fd = flowsig_socket_open(receiver->family, SOCK_RAW);
	trailers->raw = trailers->fd >= 0;
	return inbox_open(receiver, &inboxes[CONTROL],
			  atoi(flowsig_options_get(receiver->options, "control_port", 0))) ?:
	       inbox_open(receiver, &inboxes[DATA], receiver->line.group.port) ?:
	       (trailers->raw ? inbox_open(receiver, trailers, 0) : 0);
}

static int outputs_open(struct receiver *receiver)
{
	int fd = flowsig_socket_open(receiver->family, SOCK_DGRAM);

	/* The socket gets a port only with its first request. */
	receiver->requests = (struct flowsig_outbox){ fd, receiver->family, .quiet = true };
	receiver->inboxes[REPLIES].fd = fd;
	if (fd < 0 || ioctl(fd, FIONBIO, &(int){ 1 }))
		return flowsig_failure("cannot open a socket");
	if (!receiver->line.own[OWN_TO]) {
		static char buffer[1 << 17];

		setvbuf(stdout, buffer, _IOFBF, sizeof(buffer));
		return 0;
	}
	receiver->out.family = flowsig_address_family(&receiver->to);
	receiver->out.to = &receiver->to;
	receiver->out.fd = flowsig_socket_open(receiver->out.family, SOCK_DGRAM);
	return receiver->out.fd < 0 ? flowsig_failure("cannot open a socket for --to") : 0;
}

static int verifier_make(struct receiver *receiver)
{
	char error[FLOWSIG_ERROR_SIZE];
	struct flowsig_clocks now;

	flowsig_clocks_read(&now);
	receiver->explain_at = now.monotonic + EXPLAIN_INTERVAL;
	if (flowsig_verifier_new(&receiver->verifier, receiver->options, &now, error))
		return flowsig_refusal("%s", error);
	flowsig_lists_init(&receiver->lists, receiver->line.own[OWN_STATE]);
	return flowsig_lists_sync(&receiver->lists, receiver->verifier);
}

static void reload(struct receiver *receiver, const struct flowsig_clocks *now)
{
	struct flowsig_options *options;
	char error[FLOWSIG_ERROR_SIZE];

	if (flowsig_options_build(&options, "verify", receiver->line.pairs, error) ||
	    flowsig_verifier_reload(receiver->verifier, options, now, error))
		warnx("%s; the earlier files stay in force", error);
	else if (!flowsig_lists_sync(&receiver->lists, receiver->verifier))
		warnx("reloaded");
	flowsig_options_free(options);
}

static void warn_of_ends(struct receiver *receiver, uint64_t wall)
{
	uint64_t warning, end;
	const char *text;

	for (size_t i = 0; (text = flowsig_verifier_expiry(receiver->verifier, i, &warning, &end));
	     i++)
		flowsig_warn_once(text, warning, wall);
}

static void put_out(struct receiver *receiver, const struct flowsig_message *out, size_t count)
{
	flowsig_outbox_send(&receiver->requests, out, count, FLOWSIG_SEND, true);
	if (receiver->out.to)
		flowsig_outbox_send(&receiver->out, out, count, FLOWSIG_DELIVER, false);
	for (size_t i = 0; i < count; i++) {
		receiver->delivered += out[i].verdict == FLOWSIG_IS_VERIFIED ||
				       out[i].verdict == FLOWSIG_IS_UNSIGNED_FROM;
		if (!receiver->out.to && !receiver->output_closed &&
		    (out[i].flags & FLOWSIG_DELIVER))
			fwrite_unlocked(out[i].payload, 1, out[i].payload_len, stdout);
	}
	if (receiver->output_closed || (!fflush(stdout) && !ferror(stdout)))
		return;
	/* A player that has been closed is no failure. */
	if (errno != EPIPE && errno != EINTR)
		receiver->status = flowsig_failure("cannot write to standard output");
	receiver->output_closed = true;
	__fpurge(stdout);
	clearerr(stdout);
}

static bool has_next(const struct flowsig_inbox *inbox)
{
	return inbox->next < inbox->count;
}

/* The one of the group's sockets whose next datagram came first, or NULL. */
static struct flowsig_inbox *earliest(struct flowsig_inbox *inboxes)
{
	struct flowsig_inbox *first = NULL;

	for (struct flowsig_inbox *inbox = inboxes; inbox < &inboxes[REPLIES]; inbox++)
		if (has_next(inbox) &&
		    (!first || inbox->arrived[inbox->next] < first->arrived[first->next]))
			first = inbox;
	return first;
}

/* Whether no other socket can still have a datagram that came before the next of @first. */
static bool is_in_turn(const struct flowsig_inbox *inboxes, const struct flowsig_inbox *first)
{
	for (const struct flowsig_inbox *other = inboxes; other < &inboxes[REPLIES]; other++)
		if (other->fd >= 0 && !has_next(other) &&
		    (other->count == FLOWSIG_INBOX_SIZE || other->serial < first->serial))
			return false;
	return true;
}

/*
 * Takes datagrams in the order that they came. That is the stream's order, and keeps manifests,
 * of which a verifier holds only so many, from running ahead of their packets.
 */
static size_t merge(struct flowsig_inbox *inboxes, const struct pollfd *fds,
		    struct flowsig_message *batch)
{
	struct flowsig_inbox *first;
	size_t count = 0;

	for (size_t i = 0; i < INBOXES; i++)
		if (fds[i].revents && !has_next(&inboxes[i]))
			flowsig_inbox_read(&inboxes[i]);
	for (size_t i = 0; i < REPLIES && earliest(inboxes); i++)
		if (inboxes[i].fd >= 0 && !has_next(&inboxes[i]))
			flowsig_inbox_read(&inboxes[i]);
	while ((first = earliest(inboxes)) && is_in_turn(inboxes, first))
		batch[count++] = first->messages[first->next++];
	return count;
}

static void turn(struct receiver *receiver, const struct pollfd *fds, struct flowsig_clocks *now)
{
	static struct flowsig_message batch[INBOXES * FLOWSIG_INBOX_SIZE];
	struct flowsig_inbox *inboxes = receiver->inboxes, *replies = &inboxes[REPLIES];
	const struct flowsig_message *out;
	size_t count;

	count = merge(inboxes, fds, batch);
	while (has_next(replies))
		batch[count++] = replies->messages[replies->next++];
	for (size_t i = 0; i < count; i++) {
		batch[i].interface = receiver->ifindex;
		batch[i].flags = inboxes[TRAILERS].raw ? FLOWSIG_WHOLE : 0;
	}
	flowsig_clocks_read(now);
	count = flowsig_verifier_run(receiver->verifier, batch, count, now, &out);
	put_out(receiver, out, count);
}

/* Says why nothing has verified since the last call, unless that is what it said last. */
static void explain(struct receiver *receiver)
{
	const char *text = flowsig_verifier_explain(receiver->verifier);
	bool arriving = receiver->delivered > receiver->delivered_before;

	receiver->delivered_before = receiver->delivered;
	if (arriving)
		text = "";
	if (*text && strncmp(text, receiver->explained, sizeof(receiver->explained) - 1)) {
		warnx("%.*s", (int)strlen(text) - 1, text);
		if (flowsig_module_is_loaded())
			warnx("the module is loaded: if it has any [verify] flow, it takes that flow's control packets, to whatever group, and guards its port. Use another control port and port, or let the module verify");
	}
	snprintf(receiver->explained, sizeof(receiver->explained), "%s", text);
}

static void serve(struct receiver *receiver)
{
	struct flowsig_inbox *inboxes = receiver->inboxes;
	const struct flowsig_message *out;
	struct pollfd fds[INBOXES];
	struct flowsig_clocks now;
	int count;

	for (size_t i = 0; i < INBOXES; i++)
		fds[i].fd = inboxes[i].fd;
	flowsig_catch_signals();
	flowsig_catch_reloads(&receiver->line);
	while (!receiver->output_closed) {
		uint64_t deadline = MIN(flowsig_verifier_deadline(receiver->verifier),
					receiver->explain_at);

		if (earliest(inboxes))
			deadline = 0;
		if (!flowsig_wait(fds, INBOXES, deadline))
			break;
		turn(receiver, fds, &now);
		flowsig_lists_keep(&receiver->lists, receiver->verifier,
				   now.monotonic >= receiver->explain_at);
		if (flowsig_wants_reload())
			reload(receiver, &now);
		if (now.monotonic >= receiver->explain_at) {
			warn_of_ends(receiver, now.wall);
			explain(receiver);
			receiver->explain_at = now.monotonic + EXPLAIN_INTERVAL;
		}
	}
	flowsig_clocks_read(&now);
	count = flowsig_verifier_flush(receiver->verifier, &now, &out);
	put_out(receiver, out, count);
}

static int report(struct receiver *receiver)
{
	const char *name;
	uint64_t value;

	if (!receiver->delivered && !*receiver->explained)
		explain(receiver);
	for (size_t i = 0; (name = flowsig_verifier_counter(receiver->verifier, i, &value)); i++)
		fprintf(stderr, "%s %" PRIu64 ", ", name, value);
	fprintf(stderr, "send_errors %" PRIu64 "\n", receiver->out.failed);
	return receiver->status ?: receiver->delivered ? 0 : FLOWSIG_STATUS_FAILED;
}

int flowsig_receive_main(char **words)
{
	static struct receiver receiver;
	int status;

	receiver.line = (struct flowsig_command_line){
		.usage = "flowsig receive --trust KEY [--to ADDRESS:PORT] [OPTION...] GROUP:PORT",
		.help = help,
		.own_names = { "to", "interface", "source", "state" },
	};
	status = flowsig_command_line_read(&receiver.line, words);
	if (status >= 0)
		return status;
	receiver.family = flowsig_address_family(&receiver.line.group);
	status = options_make(&receiver) ?: verifier_make(&receiver) ?: outputs_open(&receiver) ?:
		 group_open(&receiver);
	if (!status) {
		serve(&receiver);
		status = report(&receiver);
	}
	flowsig_verifier_free(receiver.verifier);
	flowsig_options_free(receiver.options);
	return status;
}
