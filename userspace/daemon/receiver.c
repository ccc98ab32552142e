// SPDX-License-Identifier: GPL-2.0
/* Checks the announcements that the module hears, and loads the good ones. */
#include <stdlib.h>

#include "daemon/daemon.h"
#include "proto/control/assembly.h"

/* Events read in one turn of the loop; a flood must not hold up a roll-over. */
#define BATCH		64
/* Room for every flow of a large sender to be announced at once. */
#define SOCKET_BUFFER	(4 << 20)

#define UNTIMELY "not valid now; it is a replay, or one of the two clocks is wrong"

static const struct flowsig_grants *grants_of(struct flowsig_daemon *daemon, const u8 *identity)
{
	return flowsig_cert_store_grants(&daemon->certificates, identity);
}

/* In the certificate that came last; empty if it has none. */
static struct flowsig_text name_of(struct flowsig_daemon *daemon,
				   const struct flowsig_announcement *announcement)
{
	const struct flowsig_grants *grants = grants_of(daemon, announcement->params.identity);

	return flowsig_name_text(grants->count ? grants->at[grants->count - 1].name : "");
}

static void notice(struct flowsig_daemon *daemon, enum flowsig_notice kind,
		   const struct flowsig_announcement *announcement, const char *text)
{
	struct flowsig_text name;

	if (!flowsig_notice_is_due(&daemon->notices, kind, announcement->identity.fingerprint))
		return;
	name = name_of(daemon, announcement);
	flowsig_log(kind == FLOWSIG_NOTICE_ACCEPTED ? LOG_INFO : LOG_WARNING,
		    "announcement from %s%s%s: %s", name.s, *name.s ? ", " : "",
		    flowsig_pubkey_text(&announcement->identity).s, text);
}

static void notice_malformed(struct flowsig_daemon *daemon)
{
	static const u8 nobody[FLOWSIG_HASH_LEN];

	if (flowsig_notice_is_due(&daemon->notices, FLOWSIG_NOTICE_MALFORMED, nobody))
		flowsig_warn("an announcement is malformed, or from a newer flowsig");
}

/* Only now is the length of the sender's sessions known. */
static void notice_accepted(struct flowsig_daemon *daemon,
			    const struct flowsig_announcement *announcement, u64 until)
{
	const struct flowsig_session_params *params = &announcement->params;
	struct flowsig_error text = { "accepted" };

	if (until != U64_MAX) {
		u64 first = flowsig_until_first_refusal(&announcement->identity, until,
							params->not_after - params->not_before);

		flowsig_error_set(&text, 0, "accepted; its 'until' refuses such sessions from %s",
				  flowsig_time_text(first).s);
	}
	notice(daemon, FLOWSIG_NOTICE_ACCEPTED, announcement, text.text);
}

static void load(struct flowsig_daemon *daemon, const struct flowsig_announcement *announcement,
		 const struct flowsig_trusted *trusted, struct flowsig_clock_choice clock,
		 const struct flowsig_origin *origin)
{
	const u8 *identity = announcement->params.identity;
	int err = flowsig_module_add_verifying(&daemon->module, announcement,
					       grants_of(daemon, identity), clock);
	struct flowsig_peer *peer;

	if (err == -ENOPKG)
		return;
	if (err) {
		flowsig_status_refused(daemon, announcement, FLOWSIG_NOT_REFUSED,
				       name_of(daemon, announcement).s, origin->source);
		notice(daemon, FLOWSIG_NOTICE_REFUSED, announcement,
		       flowsig_module_error(&daemon->module));
		return;
	}
	peer = flowsig_peer_heard(daemon, announcement, clock.sync, origin);
	if (peer && clock.sync)
		flowsig_peer_ask(peer, announcement, origin);
	flowsig_status_accepted(daemon, identity);
	if (announcement->params.unbound && !trusted->unbound)
		notice(daemon, FLOWSIG_NOTICE_UNBOUND, announcement,
		       "its packets need 'bind_addresses = off' here too");
	else
		notice_accepted(daemon, announcement, trusted->until);
}

static void take_announcement(struct flowsig_daemon *daemon, const u8 *message, size_t len,
			      const struct flowsig_origin *origin)
{
	static const struct {
		enum flowsig_notice kind;
		const char *text;
	} notices[FLOWSIG_REFUSAL_COUNT] = {
		[FLOWSIG_REFUSED_UNTRUSTED] = { FLOWSIG_NOTICE_UNTRUSTED,
			"untrusted identity (anyone can claim one; check with the sender)" },
		[FLOWSIG_REFUSED_OFFLINE] = { FLOWSIG_NOTICE_OFFLINE,
			"made by 'flowsig sign' for a capture, and never accepted live" },
		[FLOWSIG_REFUSED_RETIRED] = { FLOWSIG_NOTICE_RETIRED,
			"the key's 'until' has passed, or its session or period ends after that" },
		[FLOWSIG_REFUSED_CERT_DATES] = { FLOWSIG_NOTICE_CERTIFICATE,
			"by this host's clock, its certificate has ended or not begun" },
		[FLOWSIG_REFUSED_CERT_UNBOUND] = { FLOWSIG_NOTICE_CERTIFICATE,
			"its certificate does not allow 'bind_addresses = off'" },
		[FLOWSIG_REFUSED_CERT_GROUP] = { FLOWSIG_NOTICE_CERTIFICATE,
			"its certificate is for other groups" },
		[FLOWSIG_REFUSED_REVOKED] = { FLOWSIG_NOTICE_REVOKED, "the key is revoked" },
		[FLOWSIG_REFUSED_WEAK] = { FLOWSIG_NOTICE_WEAK,
			"its session's key is below 'signatures' or 'min_modulus'" },
		[FLOWSIG_REFUSED_LONG_PAST] = { FLOWSIG_NOTICE_UNTIMELY,
			"ended over 7 days ago; " UNTIMELY " (see 'trust_clock')" },
		[FLOWSIG_REFUSED_UNTIMELY] = { FLOWSIG_NOTICE_UNTIMELY, UNTIMELY },
		[FLOWSIG_REFUSED_BAD_SIGNATURE] = { FLOWSIG_NOTICE_FORGED, "bad signature" },
	};
	struct flowsig_announcement announcement;
	struct flowsig_clock_choice clock;
	struct flowsig_trusted trusted;
	enum flowsig_refusal refusal;

	if (!flowsig_announcement_parse(&announcement, message, len)) {
		notice_malformed(daemon);
		return;
	}
	refusal = flowsig_trust_store_admit(&daemon->runtime.trust, &announcement,
					    grants_of(daemon, announcement.params.identity),
					    flowsig_clock_ns(CLOCK_REALTIME), &trusted, &clock);
	if (!refusal) {
		load(daemon, &announcement, &trusted, clock, origin);
		return;
	}
	notice(daemon, notices[refusal].kind, &announcement, notices[refusal].text);
	if (refusal != FLOWSIG_REFUSED_BAD_SIGNATURE)
		flowsig_status_refused(daemon, &announcement, refusal,
				       name_of(daemon, &announcement).s, origin->source);
}

static void take_message(struct flowsig_daemon *daemon, const u8 *message, int len,
			 const struct flowsig_origin *origin)
{
	static struct flowsig_assemblies assemblies;

	if (flowsig_control_kind(message, len) == FLOWSIG_KIND_PART)
		len = flowsig_assemblies_add(&assemblies, message, len, &message);
	if (len < 0)
		notice_malformed(daemon);
	else if (len)
		take_announcement(daemon, message, len, origin);
}

static int read_event(const struct nlmsghdr *message, void *context)
{
	const struct nlattr *attrs[FLOWSIG_A_MAX + 1], *bytes;
	struct flowsig_daemon *daemon = context;
	struct flowsig_origin origin = {};

	/* A group's number may pass to another family once the module is gone. */
	if (message->nlmsg_type != daemon->module.family)
		return 0;
	flowsig_netlink_parse(attrs, ARRAY_SIZE(attrs), message);
	flowsig_attr_copy(origin.source, sizeof(origin.source), attrs[FLOWSIG_A_SOURCE]);
	origin.ifindex = flowsig_attr_number(attrs[FLOWSIG_A_IFINDEX]);
	origin.loaded = attrs[FLOWSIG_A_LOADED];

	bytes = attrs[FLOWSIG_A_ANNOUNCEMENT];
	if (bytes && flowsig_netlink_command(message) == FLOWSIG_CMD_ANNOUNCEMENT)
		take_message(daemon, mnl_attr_get_payload(bytes), mnl_attr_get_payload_len(bytes),
			     &origin);
	bytes = attrs[FLOWSIG_A_DATA];
	if (bytes && flowsig_netlink_command(message) == FLOWSIG_CMD_PIECE)
		flowsig_peer_piece(daemon, mnl_attr_get_payload(bytes),
				   mnl_attr_get_payload_len(bytes));
	if (bytes && flowsig_netlink_command(message) == FLOWSIG_CMD_CREDENTIAL)
		flowsig_credential_take(daemon, mnl_attr_get_payload(bytes),
					mnl_attr_get_payload_len(bytes));
	return 0;
}

static int on_events(sd_event_source *source, int fd, u32 events, void *context)
{
	struct flowsig_daemon *daemon = context;
	bool listed = fd == mnl_socket_get_fd(daemon->listed.socket);
	int err = 0;

	/* Senders repeat themselves, so lost events need no recovery. */
	for (int i = 0; i < BATCH && (!err || err == -ENOBUFS); i++)
		err = flowsig_netlink_read_event(listed ? &daemon->listed : &daemon->announcements,
						 read_event, daemon);
	return 0;
}

static int events_init(struct flowsig_daemon *daemon, struct flowsig_netlink *netlink)
{
	int err = flowsig_netlink_init(netlink), size = SOCKET_BUFFER, fd;

	if (err)
		return flowsig_fail(err, "%s", netlink->error.text);
	fd = mnl_socket_get_fd(netlink->socket);
	/* If this fails, a burst takes a few more repeats to get through. */
	setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &size, sizeof(size));
	err = sd_event_add_io(daemon->loop, NULL, fd, EPOLLIN, on_events, daemon);
	return err < 0 ? flowsig_fail(err, "cannot wait for announcements: %s", strerror(-err)) : 0;
}

static int on_prune(sd_event_source *source, u64 time, void *context)
{
	flowsig_sessions_prune(context);
	return 0;
}

int flowsig_announcements_init(struct flowsig_daemon *daemon)
{
	int err = events_init(daemon, &daemon->announcements) ?:
		  events_init(daemon, &daemon->listed);

	if (!err && sd_event_add_time(daemon->loop, &daemon->prune_timer, CLOCK_REALTIME, U64_MAX,
				      1000, on_prune, daemon) < 0)
		err = flowsig_fail(-ENOMEM, "cannot make a timer");
	if (err)
		flowsig_announcements_uninit(daemon);
	return err;
}

int flowsig_announcements_join(struct flowsig_daemon *daemon)
{
	int err = flowsig_netlink_join(&daemon->announcements, daemon->module.events);

	if (err)
		return flowsig_fail(err, "%s", daemon->announcements.error.text);
	err = daemon->module.listed ? flowsig_netlink_join(&daemon->listed, daemon->module.listed) :
				      0;
	return err ? flowsig_fail(err, "%s", daemon->listed.error.text) : 0;
}

void flowsig_announcements_uninit(struct flowsig_daemon *daemon)
{
	daemon->prune_timer = sd_event_source_unref(daemon->prune_timer);
	flowsig_netlink_uninit(&daemon->listed);
	flowsig_netlink_uninit(&daemon->announcements);
}

void flowsig_untils_explain(struct flowsig_daemon *daemon)
{
	const struct flowsig_config *config = &daemon->runtime.config;
	u64 now = flowsig_clock_ns(CLOCK_REALTIME);
	struct flowsig_error text;

	for (size_t i = 0; i < config->flows.count; i++) {
		const struct flowsig_flow *flow = &config->flows.at[i];

		for (size_t j = 0; j < flow->trust_count; j++) {
			const struct flowsig_trust *trust = &flow->trust[j];
			const struct flowsig_pubkey *key = &config->sections[i].trusted[j];
			bool at_once;

			if (trust->until == U64_MAX || trust->until < now ||
			    !flowsig_notice_is_due(&daemon->notices, FLOWSIG_NOTICE_RETIRING,
						   trust->identity))
				continue;
			at_once = flowsig_until_explain(&text, key, trust->until, now);
			flowsig_log(at_once ? LOG_WARNING : LOG_INFO, "[verify %s] %s: %s",
				    flow->name, flowsig_pubkey_text(key).s, text.text);
		}
	}
}
