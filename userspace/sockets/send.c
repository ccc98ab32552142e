// SPDX-License-Identifier: GPL-2.0
/* flowsig send: datagrams from a local port or standard input, signed and sent to a group. */
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "sockets/commands.h"
#include "sockets/program.h"
#include "sockets/socket.h"

#define DEFAULT_SIZE	1316
#define MAX_SIZE	65507
/* Standard input waits while this many are held, which is more than pacing needs. */
#define MAX_HELD	4096
/* From one read of standard input. More would only leave in a longer burst. */
#define READ_DATAGRAMS	256

enum { OWN_FROM, OWN_SIZE, OWN_INTERFACE, OWN_TTL };
enum { POLL_INPUT, POLL_TIME, POLL_JOB, POLL_COUNT };

static const char help[] =
"Signs datagrams and sends them to a multicast group, with no kernel module.\n"
"\n"
"  --identity FILE       the key, from 'flowsig keygen'\n"
"  --certificate FILE    from 'flowsig certify'; SIGHUP rereads it, and --revocations FILE\n"
"  --from ADDRESS:PORT   take datagrams on this local UDP port\n"
"  --size BYTES          without --from, cut standard input to this size (1316)\n"
"  --interface NAME      send on this interface, not by the group's route\n"
"  --ttl HOPS            the packets' TTL or hop limit (1)\n"
"  --KEY VALUE           a key of a [sign] section, such as --scheme or --block-period\n"
"\n"
"The option trailer needs CAP_NET_RAW. Without that, the default is --scheme manifest,\n"
"and other schemes need --trailer payload.\n";

struct sender {
	struct flowsig_command_line line;
	struct flowsig_options *options;
	struct flowsig_signer *signer;
	struct flowsig_message like;	/* each datagram */
	unsigned int size, ttl;
	struct flowsig_outbox group, replies;
	uint64_t held, most_held;
	uint64_t warn_at;
	int status;

	struct flowsig_job *job;	/* while its thread runs */
	pthread_t thread;
	int job_fd;
	int job_err;

	bool input_ended;
	size_t stream_len;
	uint8_t stream[READ_DATAGRAMS * DEFAULT_SIZE];
	struct flowsig_inbox input, requests;
};

static int own_options_read(struct sender *sender)
{
	const char *const *own = sender->line.own;
	struct flowsig_address *from = &sender->input.destination;

	sender->size = DEFAULT_SIZE;
	sender->ttl = 1;
	if (own[OWN_FROM] && own[OWN_SIZE])
		return flowsig_refusal("--size is for standard input; --from keeps each datagram's size");
	if ((own[OWN_FROM] && flowsig_read_address(from, "--from", own[OWN_FROM], true)) ||
	    (own[OWN_SIZE] &&
	     flowsig_read_number(&sender->size, "--size", own[OWN_SIZE], MAX_SIZE)) ||
	    (own[OWN_TTL] && flowsig_read_number(&sender->ttl, "--ttl", own[OWN_TTL], UINT8_MAX)) ||
	    (own[OWN_INTERFACE] &&
	     flowsig_read_interface(&sender->like.interface, own[OWN_INTERFACE])))
		return FLOWSIG_STATUS_USAGE;
	if (!flowsig_command_line_find(&sender->line, "identity"))
		return flowsig_refusal("usage: %s", sender->line.usage);
	return 0;
}

static bool option_is(const struct sender *sender, const char *key, const char *value)
{
	return !strcmp(flowsig_options_get(sender->options, key, 0), value);
}

/* Leaves the raw socket as the group's if the stream needs it. */
static int options_make(struct sender *sender)
{
	struct flowsig_command_line *line = &sender->line;
	int raw = flowsig_socket_open(sender->group.family, SOCK_RAW);
	char error[FLOWSIG_ERROR_SIZE];

	if (raw < 0 && !flowsig_command_line_find(line, "scheme") &&
	    !flowsig_command_line_find(line, "trailer"))
		flowsig_command_line_add(line, "scheme", "manifest");
	if (flowsig_options_build(&sender->options, "sign", line->pairs, error))
		return flowsig_refusal("%s", error);
	sender->group.raw = !option_is(sender, "scheme", "manifest") &&
			    option_is(sender, "trailer", "option");
	if (sender->group.raw && raw < 0)
		return flowsig_refusal("an ordinary socket cannot send the option trailer, which needs CAP_NET_RAW; use --trailer payload or --scheme manifest");
	sender->group.fd = raw;
	if (!sender->group.raw && raw >= 0)
		close(raw);
	return 0;
}

/* A packet waits only a second for a TV-HORS key, so half a second's worth may be held. */
static uint64_t most_held(const struct sender *sender)
{
	const char *rate = flowsig_options_get(sender->options, "rate", 0);
	const char *size = flowsig_options_get(sender->options, "block_size", 0);
	uint64_t block = option_is(sender, "scheme", "each") ? 1 : MIN(size ? atoi(size) : 32, 32);

	return rate ? MIN(MAX_HELD, MAX(1, atoi(rate) * block / 2)) : MAX_HELD;
}

static int multicast_set(const struct sender *sender, int fd)
{
	const struct ip_mreqn interface = { .imr_ifindex = sender->like.interface };

	if (sender->group.family == AF_INET6)
		return flowsig_socket_set(fd, IPPROTO_IPV6, IPV6_MULTICAST_IF, sender->like.interface) ?:
			       flowsig_socket_set(fd, IPPROTO_IPV6, IPV6_MULTICAST_HOPS,
						  sender->ttl);
	return setsockopt(fd, IPPROTO_IP, IP_MULTICAST_IF, &interface, sizeof(interface)) ?:
	       flowsig_socket_set(fd, IPPROTO_IP, IP_MULTICAST_TTL, sender->ttl);
}

/* Proofs cover the source, so it is fixed first. Connecting sends nothing. */
static int source_find(struct sender *sender)
{
	int fd = flowsig_socket_open(sender->group.family, SOCK_DGRAM);
	union flowsig_sockaddr address;
	socklen_t len = flowsig_sockaddr_set(&address, sender->group.family, &sender->line.group,
					     sender->like.interface);

	if (fd < 0 || multicast_set(sender, fd) || connect(fd, &address.any, len) ||
	    getsockname(fd, &address.any, &len))
		return flowsig_failure("cannot reach the group; add a route to it, or give --interface");
	close(fd);
	if (address.any.sa_family == AF_INET && !address.v4.sin_addr.s_addr)
		return flowsig_refusal("the group's interface has no address to send from");
	if (address.any.sa_family == AF_INET6 && !sender->like.interface)
		sender->like.interface = address.v6.sin6_scope_id;
	sender->like.source = flowsig_sockaddr_address(&address);
	sender->like.source.port = 0;
	return 0;
}

/* Beside a raw socket, the ordinary one only keeps the source port taken. */
static int group_open(struct sender *sender)
{
	int fd = flowsig_socket_open(sender->group.family, SOCK_DGRAM);
	struct flowsig_address source = sender->like.source;

	if (!sender->group.raw)
		sender->group.fd = fd;
	if (fd < 0 || flowsig_socket_bind(fd, &sender->like.source, sender->like.interface) ||
	    (sender->group.raw && flowsig_socket_bind(sender->group.fd, &source,
						      sender->like.interface)) ||
	    multicast_set(sender, sender->group.fd))
		return flowsig_failure("cannot open a socket to the group");
	/* Neither is ever read. */
	flowsig_socket_set(fd, SOL_SOCKET, SO_RCVBUF, 0);
	flowsig_socket_set(sender->group.fd, SOL_SOCKET, SO_RCVBUF, 0);
	sender->like.destination = sender->line.group;
	sender->like.flags = sender->group.raw ? FLOWSIG_WRAP : 0;
	return 0;
}

/* The port is announced, so any will do if the control port is taken. */
static int time_service_open(struct sender *sender)
{
	const char *named = flowsig_options_get(sender->options, "time_service", 0);
	struct flowsig_address *own = &sender->requests.destination;
	int fd;

	sender->requests.fd = -1;
	if (!strcmp(named, "off"))
		return 0;
	*own = sender->like.source;
	if (strcmp(named, "auto") && flowsig_read_address(own, "--time-service", named, false))
		return FLOWSIG_STATUS_USAGE;
	sender->replies.family = flowsig_address_family(own);
	fd = flowsig_socket_open(sender->replies.family, SOCK_DGRAM);
	own->port = atoi(flowsig_options_get(sender->options, "control_port", 0));
	if (fd < 0 || flowsig_socket_bind(fd, own, sender->like.interface)) {
		own->port = 0;
		if (fd < 0 || flowsig_socket_bind(fd, own, sender->like.interface))
			return flowsig_failure("cannot open the time service");
	}
	sender->requests.fd = fd;
	sender->replies.fd = fd;
	sender->replies.quiet = true;
	/* Replies to forged addresses wait for ARP or ND, and must not hold up the stream. */
	return ioctl(fd, FIONBIO, &(int){ 1 }) ? flowsig_failure("cannot open the time service") :
						 0;
}

static int input_open(struct sender *sender)
{
	struct flowsig_inbox *input = &sender->input;

	input->fd = STDIN_FILENO;
	if (!sender->line.own[OWN_FROM])
		return 0;
	if (flowsig_address_is_multicast(&input->destination))
		return flowsig_refusal("--from takes an address of this host, not a group");
	input->fd = flowsig_socket_open(flowsig_address_family(&input->destination), SOCK_DGRAM);
	if (input->fd < 0 || flowsig_socket_bind(input->fd, &input->destination, 0))
		return flowsig_failure("cannot listen on the --from address");
	/* A wildcard would take the group's own packets, and sign them again without end. */
	flowsig_socket_only_joined(input->fd);
	if (!flowsig_address_is_loopback(&input->destination))
		warnx("warning: --from is no loopback address; whoever can reach it gets signatures");
	return 0;
}

static int signer_make(struct sender *sender)
{
	char error[FLOWSIG_ERROR_SIZE];
	struct flowsig_clocks now;
	struct flowsig_job *job;
	int err;

	flowsig_clocks_read(&now);
	err = flowsig_signer_new(&sender->signer, sender->options, &sender->requests.destination,
				 &now, error);
	while (!err && (job = flowsig_signer_take_job(sender->signer))) {
		flowsig_job_run(job);
		flowsig_clocks_read(&now);
		err = flowsig_signer_finish_job(sender->signer, job, &now, error);
	}
	if (err)
		return flowsig_refusal("%s", error);
	sender->job_fd = eventfd(0, EFD_CLOEXEC);
	if (flowsig_module_is_loaded())
		warnx("note: the module is loaded; if a [sign] flow has this group, it signs these packets again, and receivers must trust its key");
	return sender->job_fd < 0 ? flowsig_failure("cannot make an eventfd") : 0;
}

static void *job_run(void *context)
{
	struct sender *sender = context;

	flowsig_job_run(sender->job);
	eventfd_write(sender->job_fd, 1);
	return NULL;
}

static void job_finish(struct sender *sender)
{
	char error[FLOWSIG_ERROR_SIZE];
	struct flowsig_clocks now;
	int err;

	flowsig_clocks_read(&now);
	err = flowsig_signer_finish_job(sender->signer, sender->job, &now, error);
	if (err && err != sender->job_err)
		warnx("%s; packets leave unsigned once this session ends", error);
	sender->job_err = err;
	sender->job = NULL;
}

static void jobs_tend(struct sender *sender, bool done)
{
	eventfd_t count;

	if (done) {
		eventfd_read(sender->job_fd, &count);
		pthread_join(sender->thread, NULL);
		job_finish(sender);
	}
	if (sender->job)
		return;
	sender->job = flowsig_signer_take_job(sender->signer);
	if (sender->job && pthread_create(&sender->thread, NULL, job_run, sender))
		job_finish(sender);
}

static size_t stream_read(struct sender *sender, struct flowsig_message *batch, size_t *used)
{
	size_t most = MIN(READ_DATAGRAMS, sender->most_held - sender->held);
	size_t room = MIN(most, sizeof(sender->stream) / sender->size) * sender->size;
	ssize_t len =
		read(STDIN_FILENO, sender->stream + sender->stream_len, room - sender->stream_len);
	size_t count = 0;

	if (len < 0 && (errno == EINTR || errno == EAGAIN))
		return 0;
	if (len < 0)
		sender->status = flowsig_failure("cannot read standard input");
	sender->input_ended = len <= 0;
	sender->stream_len += MAX(len, 0);
	while (sender->stream_len - *used >= (sender->input_ended ? 1 : sender->size)) {
		batch[count] = sender->like;
		batch[count].payload = sender->stream + *used;
		batch[count].payload_len = MIN(sender->size, sender->stream_len - *used);
		*used += batch[count++].payload_len;
	}
	return count;
}

static size_t datagrams_read(struct sender *sender, struct flowsig_message *batch)
{
	flowsig_inbox_read(&sender->input);
	for (size_t i = 0; i < sender->input.count; i++) {
		batch[i] = sender->like;
		batch[i].payload = sender->input.messages[i].payload;
		batch[i].payload_len = sender->input.messages[i].payload_len;
	}
	return sender->input.count;
}

static void put_out(struct sender *sender, const struct flowsig_message *out, size_t count)
{
	for (size_t i = 0; i < count; i++)
		sender->held -= out[i].verdict < FLOWSIG_IS_OTHER;
	flowsig_outbox_send(&sender->group, out, count, FLOWSIG_SEND, false);
	flowsig_outbox_send(&sender->replies, out, count, FLOWSIG_SEND, true);
}

static void credentials_tend(struct sender *sender, const struct flowsig_clocks *now)
{
	struct flowsig_options *options;
	char error[FLOWSIG_ERROR_SIZE];
	uint64_t warning, end;
	const char *text;

	if (flowsig_wants_reload()) {
		if (flowsig_options_build(&options, "sign", sender->line.pairs, error) ||
		    flowsig_signer_reload(sender->signer, options, error))
			warnx("%s; the earlier files stay in force", error);
		else
			warnx("reloaded");
		flowsig_options_free(options);
	}
	if (now->monotonic < sender->warn_at)
		return;
	sender->warn_at = now->monotonic + FLOWSIG_SECOND;
	for (size_t i = 0; (text = flowsig_signer_expiry(sender->signer, i, &warning, &end)); i++)
		flowsig_warn_once(text, warning, now->wall);
}

static void turn(struct sender *sender, const struct pollfd *fds)
{
	static struct flowsig_message batch[READ_DATAGRAMS + FLOWSIG_INBOX_SIZE];
	const struct flowsig_message *out;
	size_t count = 0, used = 0;
	struct flowsig_clocks now;

	if (fds[POLL_INPUT].revents)
		count = sender->line.own[OWN_FROM] ? datagrams_read(sender, batch) :
						     stream_read(sender, batch, &used);
	sender->held += count;
	if (fds[POLL_TIME].revents) {
		flowsig_inbox_read(&sender->requests);
		for (size_t i = 0; i < sender->requests.count; i++) {
			batch[count] = sender->requests.messages[i];
			batch[count++].interface = sender->like.interface;
		}
	}
	flowsig_clocks_read(&now);
	count = flowsig_signer_run(sender->signer, batch, count, &now, &out);
	put_out(sender, out, count);
	sender->stream_len -= used;
	memmove(sender->stream, sender->stream + used, sender->stream_len);
	jobs_tend(sender, fds[POLL_JOB].revents);
	credentials_tend(sender, &now);
}

static void serve(struct sender *sender)
{
	struct pollfd fds[POLL_COUNT] = {
		[POLL_TIME].fd = sender->requests.fd, [POLL_JOB].fd = sender->job_fd,
	};
	const struct flowsig_message *out;
	struct flowsig_clocks now;
	int count;

	sender->most_held = sender->line.own[OWN_FROM] ? UINT64_MAX : most_held(sender);
	flowsig_catch_signals();
	flowsig_catch_reloads(&sender->line);
	while (!sender->input_ended || sender->held) {
		bool reads = !sender->input_ended && sender->held < sender->most_held;

		fds[POLL_INPUT].fd = reads ? sender->input.fd : -1;
		if (!flowsig_wait(fds, POLL_COUNT, flowsig_signer_deadline(sender->signer)))
			break;
		turn(sender, fds);
	}
	flowsig_clocks_read(&now);
	count = flowsig_signer_flush(sender->signer, &now, &out);
	put_out(sender, out, count);
}

static int report(const struct sender *sender)
{
	bool failed = sender->group.failed;
	const char *name;
	uint64_t value;

	for (size_t i = 0; (name = flowsig_signer_counter(sender->signer, i, &value)); i++) {
		fprintf(stderr, "%s %" PRIu64 ", ", name, value);
		failed |= value && (!strcmp(name, "dropped") || !strcmp(name, "unsigned"));
	}
	fprintf(stderr, "send_errors %" PRIu64 "\n", sender->group.failed);
	if (failed)
		warnx("some packets were not sent, or not signed; see the messages above and, for hors, --rate");
	return sender->status ?: failed ? FLOWSIG_STATUS_FAILED : 0;
}

int flowsig_send_main(char **words)
{
	static struct sender sender;
	int status;

	sender.line = (struct flowsig_command_line){
		.usage = "flowsig send --identity FILE [--from ADDRESS:PORT] [OPTION...] GROUP:PORT",
		.help = help,
		.own_names = { "from", "size", "interface", "ttl" },
	};
	status = flowsig_command_line_read(&sender.line, words);
	if (status >= 0)
		return status;
	/* No core dump or debugger of the same user gets its keys. */
	prctl(PR_SET_DUMPABLE, 0);
	sender.group.family = flowsig_address_family(&sender.line.group);
	status = own_options_read(&sender) ?: options_make(&sender) ?: source_find(&sender) ?:
		 input_open(&sender) ?: group_open(&sender) ?: time_service_open(&sender) ?:
		 signer_make(&sender);
	if (!status) {
		serve(&sender);
		status = report(&sender);
	}
	if (sender.job) {
		pthread_join(sender.thread, NULL);
		job_finish(&sender);
	}
	flowsig_signer_free(sender.signer);
	flowsig_options_free(sender.options);
	return status;
}
