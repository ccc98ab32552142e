// SPDX-License-Identifier: GPL-2.0
/* Answers receivers' nonces, on each sign flow's control port. */
#include <netinet/in.h>
#include <unistd.h>

#include "daemon/daemon.h"
#include "proto/control/timesync.h"

/* Room for some thousands of receivers to start together. */
#define SOCKET_BUFFER		(4 << 20)
/* Replies to forged addresses wait for ARP or ND, and count against this until that fails. */
#define SEND_BUFFER		(32 << 20)
/* After this many batches, requests gather for the rest of this time, and share signatures. */
#define PROMPT_BATCHES		4
#define GATHER_US		2000

struct request {
	u8 bytes[FLOWSIG_TIME_REQUEST_LEN + 1];
	struct sockaddr_in6 from;
	u8 control[CMSG_SPACE(sizeof(struct in6_pktinfo))] __aligned(sizeof(size_t));
	struct iovec vector;
	bool open;
};

struct batch {
	struct request requests[FLOWSIG_TIME_BATCH];
	struct mmsghdr headers[FLOWSIG_TIME_BATCH];
	struct flowsig_answer answer;
	int count;
};

static void batch_read(struct batch *batch, int fd)
{
	for (int i = 0; i < FLOWSIG_TIME_BATCH; i++) {
		struct request *request = &batch->requests[i];

		request->vector = (struct iovec){ request->bytes, sizeof(request->bytes) };
		batch->headers[i].msg_hdr = (struct msghdr){
			.msg_name = &request->from,
			.msg_namelen = sizeof(request->from),
			.msg_iov = &request->vector,
			.msg_iovlen = 1,
			.msg_control = request->control,
			.msg_controllen = sizeof(request->control),
		};
	}
	batch->count = recvmmsg(fd, batch->headers, FLOWSIG_TIME_BATCH, MSG_DONTWAIT, NULL);
	for (int i = 0; i < batch->count; i++)
		batch->requests[i].open = flowsig_time_request_is_valid(batch->requests[i].bytes,
									batch->headers[i].msg_len);
}

/* From the address that was asked, so that the receiver's firewall knows it for a reply. */
static void reply_send(int fd, struct msghdr *header, size_t len)
{
	struct cmsghdr *control = CMSG_FIRSTHDR(header);

	if (control)
		((struct in6_pktinfo *)CMSG_DATA(control))->ipi6_ifindex = 0;
	header->msg_iov->iov_len = len;
	sendmsg(fd, header, MSG_DONTWAIT);
}

/* Answers request @first, and the later ones for the same session. */
static void answer_session(struct flowsig_services *services, struct batch *batch, int first,
			   const struct flowsig_info *info, int fd)
{
	const u8 *id = flowsig_control_session(batch->requests[first].bytes);
	const struct flowsig_service *service = flowsig_service_find(services, id);
	int members[FLOWSIG_TIME_BATCH];
	u64 time;

	if (!service || !service->tells_time || !flowsig_service_time(service, info, &time))
		return;
	batch->answer.count = 0;
	for (int i = first; i < batch->count; i++) {
		struct request *request = &batch->requests[i];

		if (!request->open ||
		    memcmp(flowsig_control_session(request->bytes), id, FLOWSIG_SESSION_ID_LEN))
			continue;
		request->open = false;
		if (flowsig_answer_admit(&batch->answer, request->bytes, &services->reply_clock,
					 info->raw_time))
			members[batch->answer.count - 1] = i;
	}
	if (!batch->answer.count)
		return;

	flowsig_answer_sign(&batch->answer, &service->service_key,
			    flowsig_service_secret(service), time);
	for (unsigned int i = 0; i < batch->answer.count; i++)
		reply_send(fd, &batch->headers[members[i]].msg_hdr,
			   flowsig_answer_write(batch->requests[members[i]].bytes, &batch->answer,
						&service->service_key, i));
}

static int on_requests(sd_event_source *source, int fd, u32 events, void *context)
{
	struct flowsig_daemon *daemon = context;
	static struct batch batch;
	struct flowsig_info info;

	batch_read(&batch, fd);
	/* The clock is read only now. An earlier reading could give a receiver too low a bound. */
	if (batch.count <= 0 || flowsig_module_get_info(&daemon->module, &info))
		return 0;
	for (int i = 0; i < batch.count; i++)
		if (batch.requests[i].open)
			answer_session(&daemon->services, &batch, i, &info, fd);
	return 0;
}

static int set_option(int fd, int level, int name, int value)
{
	return setsockopt(fd, level, name, &value, sizeof(value));
}

/* The port is announced, so any will do if this one is taken. */
static int bind_first(int fd, struct flowsig_time_port *port)
{
	struct sockaddr_in6 address = { .sin6_family = AF_INET6, .sin6_port = htons(port->wanted) };
	socklen_t len = sizeof(address);

	if (bind(fd, (struct sockaddr *)&address, len)) {
		address.sin6_port = 0;
		if (bind(fd, (struct sockaddr *)&address, len) ||
		    getsockname(fd, (struct sockaddr *)&address, &len))
			return -errno;
		flowsig_warn("UDP port %u is not free; the time service is on port %u",
			     port->wanted, ntohs(address.sin6_port));
	}
	port->bound = ntohs(address.sin6_port);
	return 0;
}

/*
 * The default VRF's socket shares its port only for this moment, so that nobody else can have it.
 */
static int bind_beside(int fd, const struct flowsig_time_port *port)
{
	struct sockaddr_in6 address = { .sin6_family = AF_INET6, .sin6_port = htons(port->bound) };
	int first = sd_event_source_get_io_fd(port->sources[0]), err;

	set_option(first, SOL_SOCKET, SO_REUSEADDR, 1);
	set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
	err = bind(fd, (struct sockaddr *)&address, sizeof(address)) ? -errno : 0;
	set_option(fd, SOL_SOCKET, SO_REUSEADDR, 0);
	set_option(first, SOL_SOCKET, SO_REUSEADDR, 0);
	return err;
}

static int socket_serve(struct flowsig_daemon *daemon, struct flowsig_time_port *port,
			unsigned int place, int fd)
{
	int err;

	set_option(fd, SOL_SOCKET, SO_RCVBUFFORCE, SOCKET_BUFFER);
	set_option(fd, SOL_SOCKET, SO_SNDBUFFORCE, SEND_BUFFER);
	/* Multicast on this port is the module's, or other software's. */
	if (set_option(fd, IPPROTO_IPV6, IPV6_RECVPKTINFO, 1) ||
	    set_option(fd, IPPROTO_IPV6, IPV6_MULTICAST_ALL, 0) ||
	    set_option(fd, IPPROTO_IP, IP_MULTICAST_ALL, 0))
		return -errno;
	err = (place ? bind_beside(fd, port) : bind_first(fd, port)) ?:
		      sd_event_add_io(daemon->loop, &port->sources[place], fd, EPOLLIN, on_requests,
				      daemon);
	if (err < 0)
		return err;
	sd_event_source_set_io_fd_own(port->sources[place], true);
	sd_event_source_set_ratelimit(port->sources[place], GATHER_US, PROMPT_BATCHES);
	return 0;
}

static int port_open(struct flowsig_daemon *daemon, struct flowsig_time_port *port,
		     unsigned int place)
{
	int fd = flowsig_vrf_socket(&daemon->vrfs, place);
	int err = fd < 0 ? fd : socket_serve(daemon, port, place, fd);

	if (!err)
		return 0;
	if (fd >= 0)
		close(fd);
	flowsig_warn("cannot offer the time on UDP port %u%s: %s", port->wanted,
		     place ? " in a VRF" : "", strerror(-err));
	return err;
}

void flowsig_time_server_reopen(struct flowsig_daemon *daemon, unsigned int place)
{
	for (size_t i = 0; i < daemon->services.port_count; i++) {
		struct flowsig_time_port *port = &daemon->services.ports[i];

		port->sources[place] = sd_event_source_unref(port->sources[place]);
		if (daemon->vrfs.ifindex[place])
			port_open(daemon, port, place);
	}
}

/* Returns 0 if there is none. */
static u16 port_for(struct flowsig_daemon *daemon, u16 wanted)
{
	struct flowsig_services *services = &daemon->services;
	struct flowsig_time_port *port = services->ports;

	for (; port < services->ports + services->port_count; port++)
		if (port->wanted == wanted)
			return port->bound;
	if (services->port_count == FLOWSIG_MAX_TIME_PORTS)
		return services->ports[0].bound;
	port->wanted = wanted;
	if (port_open(daemon, port, 0))
		return 0;
	services->port_count++;
	for (unsigned int place = 1; place < FLOWSIG_MAX_VRFS; place++)
		if (daemon->vrfs.ifindex[place])
			port_open(daemon, port, place);
	return port->bound;
}

/* Whether this host has an address to send to @prefix from. Nothing is sent. */
static bool source_for(u8 source[16], const struct flowsig_vrfs *vrfs,
		       const struct flowsig_prefix *prefix, u16 port)
{
	struct sockaddr_in6 address = { .sin6_family = AF_INET6, .sin6_port = htons(port) };
	int fd = flowsig_vrf_socket(vrfs, 0);
	socklen_t len = sizeof(address);
	bool found;

	if (fd < 0)
		return false;
	memcpy(&address.sin6_addr, prefix->addr, 16);
	found = !connect(fd, (struct sockaddr *)&address, len) &&
		!getsockname(fd, (struct sockaddr *)&address, &len);
	if (found)
		memcpy(source, &address.sin6_addr, 16);
	close(fd);
	return found;
}

/* To a receiver on another link. */
static bool is_of_no_use(const u8 bytes[16])
{
	struct in6_addr address;

	memcpy(&address, bytes, sizeof(address));
	if (flowsig_addr_is_ipv4(bytes))
		return !bytes[12] || bytes[12] == IN_LOOPBACKNET;
	return IN6_IS_ADDR_LINKLOCAL(&address) || IN6_IS_ADDR_LOOPBACK(&address);
}

/* Receivers otherwise ask where the stream comes from, which for a gateway is its appliance. */
static bool own_address(u8 address[16], const struct flowsig_vrfs *vrfs,
			const struct flowsig_flow *flow)
{
	if (flow->group_count &&
	    source_for(address, vrfs, &flow->groups[0].prefix, flow->groups[0].port_min) &&
	    !(flow->interfaces.forward && is_of_no_use(address)))
		return true;
	for (size_t i = 0; i < flow->source_count; i++)
		if (source_for(address, vrfs, &flow->sources[i], flow->control_port) &&
		    !is_of_no_use(address))
			return true;
	return false;
}

void flowsig_time_server_offer(struct flowsig_daemon *daemon, const struct flowsig_signer *signer,
			       struct flowsig_contact *contact)
{
	const struct flowsig_section *section = signer->section;

	if (section->no_time_service)
		return;
	contact->port = port_for(daemon, signer->flow->control_port);
	if (section->time_address.len)
		memcpy(contact->address, section->time_address.addr, sizeof(contact->address));
	else if (!own_address(contact->address, &daemon->vrfs, signer->flow) &&
		 signer->flow->interfaces.forward && section->session_config.signature->timed)
		flowsig_warn("[sign %s] %s; give it one, or set 'time_service'", signer->flow->name,
			     "this gateway has no address at which receivers could ask for the time");
}
