// SPDX-License-Identifier: GPL-2.0
#include <linux/genetlink.h>
#include <stdio.h>
#include <stdlib.h>

#include "kernel/module.h"

#define DUMP_TRIES 16

int flowsig_module_init(struct flowsig_module *module)
{
	module->family = 0;
	return flowsig_netlink_init(&module->netlink);
}

void flowsig_module_uninit(struct flowsig_module *module)
{
	flowsig_netlink_uninit(&module->netlink);
}

static bool file_says(const char *path, const char *word)
{
	FILE *file = fopen(path, "re");
	char line[64];
	bool found;

	if (!file)
		return false;
	found = fgets(line, sizeof(line), file) && strstr(line, word);
	fclose(file);
	return found;
}

static bool kernel_wants_signatures(void)
{
	return file_says("/sys/module/module/parameters/sig_enforce", "Y") ||
	       file_says("/sys/kernel/security/lockdown", "[integrity]") ||
	       file_says("/sys/kernel/security/lockdown", "[confidentiality]");
}

static int absent(struct flowsig_module *module)
{
	if (kernel_wants_signatures())
		return flowsig_error_set(&module->netlink.error, -ENOPKG, "%s; %s, then run: %s",
					 "the flowsig module is not loaded, and unsigned ones are refused",
					 "sign it for Secure Boot with a key that mokutil has enrolled",
					 "modprobe flowsig");
	return flowsig_error_set(&module->netlink.error, -ENOPKG,
				 "the flowsig module is not loaded; run: %s",
				 "modprobe flowsig (or insmod build/flowsig.ko)");
}

static struct nlmsghdr *begin(struct flowsig_module *module, enum flowsig_cmd command, u16 flags)
{
	return flowsig_netlink_begin(&module->netlink, module->family, command, flags);
}

static int transact(struct flowsig_module *module, flowsig_netlink_reader reader, void *context)
{
	struct flowsig_netlink *netlink = &module->netlink;
	int err;

	if (!module->family) {
		explicit_bzero(netlink->request, netlink->request->nlmsg_len);
		return absent(module);
	}
	err = flowsig_netlink_send(netlink, reader, context);
	if (err == -EPERM)
		return flowsig_error_set(&netlink->error, err, FLOWSIG_NEEDS_PRIVILEGE);
	/* The module explains each refusal; a bare one is netlink's, for a family that is gone. */
	if (err == -ENOENT && !strcmp(netlink->error.text, strerror(ENOENT)))
		return absent(module);
	return err;
}

static int read_family(const struct nlmsghdr *message, void *context)
{
	const struct nlattr *attrs[CTRL_ATTR_MAX + 1], *fields[CTRL_ATTR_MCAST_GRP_MAX + 1], *group;
	struct flowsig_module *module = context;

	flowsig_netlink_parse(attrs, ARRAY_SIZE(attrs), message);
	module->family = flowsig_attr_number(attrs[CTRL_ATTR_FAMILY_ID]);
	if (!attrs[CTRL_ATTR_MCAST_GROUPS])
		return 0;
	mnl_attr_for_each_nested(group, attrs[CTRL_ATTR_MCAST_GROUPS]) {
		const char *name;

		flowsig_netlink_index(fields, ARRAY_SIZE(fields), mnl_attr_get_payload(group),
				      mnl_attr_get_payload_len(group));
		name = flowsig_attr_string(fields[CTRL_ATTR_MCAST_GRP_NAME]);
		if (!strcmp(name, FLOWSIG_MCGRP_EVENTS))
			module->events = flowsig_attr_number(fields[CTRL_ATTR_MCAST_GRP_ID]);
		else if (!strcmp(name, FLOWSIG_MCGRP_LISTED))
			module->listed = flowsig_attr_number(fields[CTRL_ATTR_MCAST_GRP_ID]);
	}
	return 0;
}

int flowsig_module_find(struct flowsig_module *module)
{
	struct flowsig_netlink *netlink = &module->netlink;
	struct flowsig_info info;
	int err;

	module->family = 0;
	module->listed = 0;
	mnl_attr_put_strz(flowsig_netlink_begin(netlink, GENL_ID_CTRL, CTRL_CMD_GETFAMILY, 0),
			  CTRL_ATTR_FAMILY_NAME, FLOWSIG_GENL_NAME);
	err = flowsig_netlink_send(netlink, read_family, module);
	if (err == -ENOENT)
		return absent(module);

	err = err ?: flowsig_module_get_info(module, &info);
	if (!err && info.version != FLOWSIG_GENL_VERSION)
		err = flowsig_error_set(&netlink->error, -EPROTO,
					"the module has interface version %u and this program %d; %s",
					info.version, FLOWSIG_GENL_VERSION,
					"install both from one release, and reload the module");
	if (err)
		module->family = 0;
	return err;
}

static int read_info(const struct nlmsghdr *message, void *context)
{
	const struct nlattr *attrs[FLOWSIG_A_MAX + 1];
	struct flowsig_info *info = context;

	flowsig_netlink_parse(attrs, ARRAY_SIZE(attrs), message);
	info->version = flowsig_attr_number(attrs[FLOWSIG_A_API_VERSION]);
	info->mark_mask = flowsig_attr_number(attrs[FLOWSIG_A_MARK_MASK]);
	info->block_period_us = flowsig_attr_number(attrs[FLOWSIG_A_BLOCK_PERIOD_US]);
	info->block_size = flowsig_attr_number(attrs[FLOWSIG_A_BLOCK_SIZE]);
	info->raw_time = flowsig_attr_number(attrs[FLOWSIG_A_RAW_TIME]);
	info->wall_time = flowsig_attr_number(attrs[FLOWSIG_A_WALL_TIME]);
	info->generation = flowsig_attr_number(attrs[FLOWSIG_A_GENERATION]);
	info->no_fork_notice = attrs[FLOWSIG_A_NO_FORK_NOTICE];
	info->control_age_ms = attrs[FLOWSIG_A_CONTROL_AGE_MS] ?
			       flowsig_attr_number(attrs[FLOWSIG_A_CONTROL_AGE_MS]) : U64_MAX;
	flowsig_attr_copy(info->counters, sizeof(info->counters), attrs[FLOWSIG_A_COUNTERS]);
	return 0;
}

int flowsig_module_get_info(struct flowsig_module *module, struct flowsig_info *info)
{
	*info = (struct flowsig_info){};
	begin(module, FLOWSIG_CMD_INFO_GET, 0);
	return transact(module, read_info, info);
}

int flowsig_module_flush(struct flowsig_module *module)
{
	begin(module, FLOWSIG_CMD_FLUSH, 0);
	return transact(module, NULL, NULL);
}

/* These three leave out an attribute that has nothing to say. */

static void put_flag(struct nlmsghdr *request, u16 type, bool set)
{
	if (set)
		mnl_attr_put(request, type, 0, "");
}

static void put_nonzero(struct nlmsghdr *request, u16 type, u32 value)
{
	if (value)
		mnl_attr_put_u32(request, type, value);
}

static void put_array(struct nlmsghdr *request, u16 type, const void *items, size_t count,
		      size_t size)
{
	if (count)
		mnl_attr_put(request, type, count * size, items);
}

static struct nlmsghdr *begin_flow(struct flowsig_module *module, enum flowsig_cmd command,
				   const struct flowsig_flow *flow)
{
	struct nlmsghdr *request = begin(module, command, 0);

	mnl_attr_put_strz(request, FLOWSIG_A_NAME, flow->name);
	mnl_attr_put_u8(request, FLOWSIG_A_DIRECTION, flow->direction);
	return request;
}

int flowsig_module_set_flow(struct flowsig_module *module, const struct flowsig_flow *flow,
			    u32 index, u32 count)
{
	struct nlmsghdr *request = begin_flow(module, FLOWSIG_CMD_FLOW_SET, flow);

	/* What the first release's module lacks is left out at its default. */
	if (count > 1) {
		mnl_attr_put_u32(request, FLOWSIG_A_OFFSET, index);
		mnl_attr_put_u32(request, FLOWSIG_A_SIZE, count);
	}
	if (flow->release)
		mnl_attr_put_u8(request, FLOWSIG_A_RELEASE, flow->release);
	mnl_attr_put_u16(request, FLOWSIG_A_CONTROL_PORT, flow->control_port);
	put_array(request, FLOWSIG_A_GROUPS, flow->groups, flow->group_count,
		  sizeof(*flow->groups));
	put_nonzero(request, FLOWSIG_A_MARK, flow->mark);
	put_flag(request, FLOWSIG_A_FORWARD, flow->interfaces.forward);
	put_array(request, FLOWSIG_A_INTERFACES, flow->interfaces.at, flow->interfaces.count,
		  sizeof(*flow->interfaces.at));
	put_array(request, FLOWSIG_A_SOURCES, flow->sources, flow->source_count,
		  sizeof(*flow->sources));
	if (flow->direction == FLOWSIG_SIGN) {
		mnl_attr_put_u32(request, FLOWSIG_A_ANNOUNCE_INTERVAL_US,
				 flow->announce_interval_us);
		put_nonzero(request, FLOWSIG_A_BLOCK_PERIOD_US, flow->block_period_us);
		put_nonzero(request, FLOWSIG_A_BLOCK_SIZE, flow->block_size);
		put_nonzero(request, FLOWSIG_A_MTU, flow->mtu);
		mnl_attr_put_u8(request, FLOWSIG_A_TRAILER, flow->trailer);
		mnl_attr_put_u8(request, FLOWSIG_A_OVERSIZE, flow->oversize);
		mnl_attr_put_u8(request, FLOWSIG_A_COPIES, flow->copies);
	} else {
		mnl_attr_put_u32(request, FLOWSIG_A_MAX_AGE_US, flow->max_age_us);
		put_nonzero(request, FLOWSIG_A_CLOCK_ERROR_US, flow->clock_error_us);
		mnl_attr_put_u8(request, FLOWSIG_A_MODE, flow->mode);
		mnl_attr_put_u8(request, FLOWSIG_A_VERIFY_LEVEL, flow->verify_level);
		mnl_attr_put_u8(request, FLOWSIG_A_CLOCK, flow->clock);
		put_flag(request, FLOWSIG_A_CLOCK_UNTRUSTED, flow->clock_untrusted);
		put_nonzero(request, FLOWSIG_A_SIGNATURES, flow->minimum.signatures);
		if (flow->minimum.modulus)
			mnl_attr_put_u16(request, FLOWSIG_A_MODULUS, flow->minimum.modulus);
		put_flag(request, FLOWSIG_A_PORT_GUARD, flow->port_guard);
		put_flag(request, FLOWSIG_A_KEEP_PROOFS, flow->keeps_proofs);
		put_flag(request, FLOWSIG_A_UNBOUND, flow->unbound);
		put_array(request, FLOWSIG_A_TRUST, flow->trust, flow->trust_count,
			  sizeof(*flow->trust));
		put_array(request, FLOWSIG_A_AUTHORITIES, flow->authorities, flow->authority_count,
			  sizeof(*flow->authorities));
		put_array(request, FLOWSIG_A_ALLOW_UNSIGNED, flow->allow, flow->allow_count,
			  sizeof(*flow->allow));
	}
	return transact(module, NULL, NULL);
}

int flowsig_module_del_flow(struct flowsig_module *module, const struct flowsig_flow *flow)
{
	begin_flow(module, FLOWSIG_CMD_FLOW_DEL, flow);
	return transact(module, NULL, NULL);
}

int flowsig_module_set_mode(struct flowsig_module *module, const char *name,
			    enum flowsig_mode mode)
{
	struct nlmsghdr *request = begin(module, FLOWSIG_CMD_FLOW_MODE, 0);

	mnl_attr_put_strz(request, FLOWSIG_A_NAME, name);
	mnl_attr_put_u8(request, FLOWSIG_A_MODE, mode);
	return transact(module, NULL, NULL);
}

/* Points into the message, perhaps unaligned: fit only to be copied. */
static void *borrow_array(const struct nlattr *attr, size_t *count, size_t size)
{
	*count = attr ? mnl_attr_get_payload_len(attr) / size : 0;
	return attr ? mnl_attr_get_payload(attr) : NULL;
}

static int read_flow(const struct nlmsghdr *message, void *context)
{
	const struct nlattr *attrs[FLOWSIG_A_MAX + 1];
	struct flowsig_flow flow = {};

	flowsig_netlink_parse(attrs, ARRAY_SIZE(attrs), message);
	flowsig_attr_copy(flow.name, sizeof(flow.name) - 1, attrs[FLOWSIG_A_NAME]);
	flow.direction = flowsig_attr_number(attrs[FLOWSIG_A_DIRECTION]);
	flow.groups = borrow_array(attrs[FLOWSIG_A_GROUPS], &flow.group_count,
				   sizeof(*flow.groups));
	flow.mark = flowsig_attr_number(attrs[FLOWSIG_A_MARK]);
	flow.interfaces.forward = attrs[FLOWSIG_A_FORWARD];
	flow.interfaces.at = borrow_array(attrs[FLOWSIG_A_INTERFACES], &flow.interfaces.count,
					  sizeof(*flow.interfaces.at));
	flow.sources = borrow_array(attrs[FLOWSIG_A_SOURCES], &flow.source_count,
				    sizeof(*flow.sources));
	flow.keeps_proofs = attrs[FLOWSIG_A_KEEP_PROOFS];
	flow.unprotected_from = flowsig_attr_number(attrs[FLOWSIG_A_IFINDEX]);
	flow.control_port = flowsig_attr_number(attrs[FLOWSIG_A_CONTROL_PORT]);
	flow.announce_interval_us = flowsig_attr_number(attrs[FLOWSIG_A_ANNOUNCE_INTERVAL_US]);
	flow.block_period_us = flowsig_attr_number(attrs[FLOWSIG_A_BLOCK_PERIOD_US]);
	flow.block_size = flowsig_attr_number(attrs[FLOWSIG_A_BLOCK_SIZE]);
	flow.release = flowsig_attr_number(attrs[FLOWSIG_A_RELEASE]);
	flow.mtu = flowsig_attr_number(attrs[FLOWSIG_A_MTU]);
	flow.trailer = flowsig_attr_number(attrs[FLOWSIG_A_TRAILER]);
	flow.oversize = flowsig_attr_number(attrs[FLOWSIG_A_OVERSIZE]);
	flow.copies = flowsig_attr_number(attrs[FLOWSIG_A_COPIES]);
	flow.mode = flowsig_attr_number(attrs[FLOWSIG_A_MODE]);
	flow.port_guard = attrs[FLOWSIG_A_PORT_GUARD];
	flow.unbound = attrs[FLOWSIG_A_UNBOUND];
	flow.verify_level = flowsig_attr_number(attrs[FLOWSIG_A_VERIFY_LEVEL]);
	flow.clock = flowsig_attr_number(attrs[FLOWSIG_A_CLOCK]);
	flow.clock_untrusted = attrs[FLOWSIG_A_CLOCK_UNTRUSTED];
	flow.minimum.signatures = flowsig_attr_number(attrs[FLOWSIG_A_SIGNATURES]);
	flow.minimum.modulus = flowsig_attr_number(attrs[FLOWSIG_A_MODULUS]);
	flow.max_age_us = flowsig_attr_number(attrs[FLOWSIG_A_MAX_AGE_US]);
	flow.clock_error_us = flowsig_attr_number(attrs[FLOWSIG_A_CLOCK_ERROR_US]);
	flow.trust = borrow_array(attrs[FLOWSIG_A_TRUST], &flow.trust_count, sizeof(*flow.trust));
	flow.authorities = borrow_array(attrs[FLOWSIG_A_AUTHORITIES], &flow.authority_count,
					sizeof(*flow.authorities));
	flow.allow = borrow_array(attrs[FLOWSIG_A_ALLOW_UNSIGNED], &flow.allow_count,
				  sizeof(*flow.allow));
	flowsig_attr_copy(flow.counters, sizeof(flow.counters), attrs[FLOWSIG_A_COUNTERS]);
	flow.added_bytes = flowsig_attr_number(attrs[FLOWSIG_A_ADDED_BYTES]);
	flow.delay_us = flowsig_attr_number(attrs[FLOWSIG_A_DELAY_US]);
	return flowsig_flows_add(context, &flow);
}

int flowsig_module_get_flows(struct flowsig_module *module, struct flowsig_flows *flows)
{
	int err = -EAGAIN;

	*flows = (struct flowsig_flows){};
	for (int i = 0; err == -EAGAIN && i < DUMP_TRIES; i++) {
		begin(module, FLOWSIG_CMD_FLOW_GET, NLM_F_DUMP);
		err = transact(module, read_flow, flows);
		if (err)
			flowsig_flows_uninit(flows);
	}
	return err;
}

static int stage(struct flowsig_module *module, const u8 *data, size_t size)
{
	int err = 0;

	for (size_t offset = 0; !err && offset < size; offset += FLOWSIG_MAX_KEY) {
		struct nlmsghdr *request = begin(module, FLOWSIG_CMD_STAGE, 0);

		mnl_attr_put_u32(request, FLOWSIG_A_SIZE, size);
		mnl_attr_put_u32(request, FLOWSIG_A_OFFSET, offset);
		mnl_attr_put(request, FLOWSIG_A_DATA, min_t(size_t, size - offset, FLOWSIG_MAX_KEY),
			     data + offset);
		err = transact(module, NULL, NULL);
	}
	return err;
}

static struct nlmsghdr *begin_session(struct flowsig_module *module,
				      enum flowsig_direction direction,
				      const struct flowsig_session_params *params, const u8 *key,
				      size_t key_len)
{
	struct nlmsghdr *request = begin(module, FLOWSIG_CMD_SESSION_ADD, 0);

	mnl_attr_put_u8(request, FLOWSIG_A_DIRECTION, direction);
	mnl_attr_put(request, FLOWSIG_A_HASH, sizeof(params->hash), params->hash);
	mnl_attr_put(request, FLOWSIG_A_IDENTITY, sizeof(params->identity), params->identity);
	mnl_attr_put_u8(request, FLOWSIG_A_SCHEME, params->scheme);
	mnl_attr_put_u16(request, FLOWSIG_A_DEGREE, params->degree);
	mnl_attr_put_u8(request, FLOWSIG_A_SIGNATURE, params->signature);
	mnl_attr_put(request, FLOWSIG_A_PUBLIC_KEY, key_len, key);
	mnl_attr_put_u64(request, FLOWSIG_A_NOT_BEFORE, params->not_before);
	mnl_attr_put_u64(request, FLOWSIG_A_NOT_AFTER, params->not_after);
	put_flag(request, FLOWSIG_A_UNBOUND, params->unbound);
	put_flag(request, FLOWSIG_A_WIDE, params->wide);
	put_flag(request, FLOWSIG_A_BLAKE3, params->blake3);
	mnl_attr_put(request, FLOWSIG_A_PATTERN, sizeof(params->pattern), &params->pattern);
	put_array(request, FLOWSIG_A_GROUPS, params->groups, params->group_count,
		  sizeof(*params->groups));
	return request;
}

int flowsig_module_add_signing(struct flowsig_module *module,
			       const struct flowsig_module_session *session,
			       const struct flowsig_key_source *key, const u8 *announcement,
			       size_t announcement_len)
{
	bool staged = key->secret_len > FLOWSIG_MAX_KEY;
	int err = staged ? stage(module, key->secret_key, key->secret_len) : 0;
	struct nlmsghdr *request;

	if (err)
		return err;
	request = begin_session(module, FLOWSIG_SIGN, &session->params, key->public_key,
				key->public_len);
	mnl_attr_put_strz(request, FLOWSIG_A_NAME, session->name);
	put_flag(request, FLOWSIG_A_STAGED, staged);
	if (!staged)
		mnl_attr_put(request, FLOWSIG_A_SECRET_KEY, key->secret_len, key->secret_key);
	if (session->timed) {
		mnl_attr_put_u64(request, FLOWSIG_A_RAW_TIME, session->raw_origin);
		mnl_attr_put_u32(request, FLOWSIG_A_GENERATION, session->generation);
	}
	mnl_attr_put(request, FLOWSIG_A_ANNOUNCEMENT, announcement_len, announcement);
	put_nonzero(request, FLOWSIG_A_LEAD_US, session->lead_us);
	return transact(module, NULL, NULL);
}

static void put_grants(struct nlmsghdr *request, const struct flowsig_grants *grants)
{
	if (!grants)
		return;
	put_array(request, FLOWSIG_A_GRANTS, grants->at, grants->count, sizeof(*grants->at));
	put_array(request, FLOWSIG_A_REVOCATIONS, grants->revocations, grants->revocation_count,
		  sizeof(*grants->revocations));
}

int flowsig_module_set_subject(struct flowsig_module *module, const u8 identity[FLOWSIG_HASH_LEN],
			       const struct flowsig_grants *grants)
{
	struct nlmsghdr *request = begin(module, FLOWSIG_CMD_SUBJECT_SET, 0);

	mnl_attr_put(request, FLOWSIG_A_IDENTITY, FLOWSIG_HASH_LEN, identity);
	put_grants(request, grants);
	return transact(module, NULL, NULL);
}

int flowsig_module_publish_credentials(struct flowsig_module *module, const char *flow,
				       const struct flowsig_credentials *credentials)
{
	int err = stage(module, credentials->bytes, credentials->len);
	struct nlmsghdr *request;

	if (err)
		return err;
	request = begin(module, FLOWSIG_CMD_FLOW_PUBLISH, 0);
	mnl_attr_put_strz(request, FLOWSIG_A_NAME, flow);
	put_flag(request, FLOWSIG_A_STAGED, credentials->len);
	err = transact(module, NULL, NULL);
	return err == -EOPNOTSUPP && !credentials->len ? 0 : err;
}

int flowsig_module_add_verifying(struct flowsig_module *module,
				 const struct flowsig_announcement *announcement,
				 const struct flowsig_grants *grants,
				 struct flowsig_clock_choice clock)
{
	struct nlmsghdr *request = begin_session(module, FLOWSIG_VERIFY, &announcement->params,
						 announcement->key, announcement->key_len);

	mnl_attr_put_u64(request, FLOWSIG_A_HORIZON, announcement->params.horizon);
	mnl_attr_put_u8(request, FLOWSIG_A_CLOCK,
			clock.sync ? FLOWSIG_CLOCK_SYNC : FLOWSIG_CLOCK_SYSTEM);
	put_nonzero(request, FLOWSIG_A_CLOCK_ERROR_US, clock.error_us);
	put_grants(request, grants);
	return transact(module, NULL, NULL);
}

static struct nlmsghdr *begin_named(struct flowsig_module *module, enum flowsig_cmd command,
				    const u8 hash[FLOWSIG_HASH_LEN])
{
	struct nlmsghdr *request = begin(module, command, 0);

	mnl_attr_put(request, FLOWSIG_A_HASH, FLOWSIG_HASH_LEN, hash);
	return request;
}

int flowsig_module_publish(struct flowsig_module *module, const u8 hash[FLOWSIG_HASH_LEN],
			   const u8 *messages, size_t count, size_t len, u32 gap_us)
{
	int err = stage(module, messages, count * len);
	struct nlmsghdr *request;

	if (err)
		return err;
	request = begin_named(module, FLOWSIG_CMD_SESSION_PUBLISH, hash);
	put_flag(request, FLOWSIG_A_STAGED, true);
	mnl_attr_put_u16(request, FLOWSIG_A_PIECE_LEN, len);
	mnl_attr_put_u32(request, FLOWSIG_A_PIECE_GAP_US, gap_us);
	return transact(module, NULL, NULL);
}

int flowsig_module_checkpoint(struct flowsig_module *module, const u8 hash[FLOWSIG_HASH_LEN],
			      const u8 *checkpoint, size_t len)
{
	int err = stage(module, checkpoint, len);

	if (err)
		return err;
	put_flag(begin_named(module, FLOWSIG_CMD_SESSION_CHECKPOINT, hash), FLOWSIG_A_STAGED, true);
	return transact(module, NULL, NULL);
}

int flowsig_module_set_bound(struct flowsig_module *module, const u8 hash[FLOWSIG_HASH_LEN],
			     enum flowsig_sync sync, const struct flowsig_bound *bound,
			     u32 generation)
{
	struct nlmsghdr *request = begin_named(module, FLOWSIG_CMD_SESSION_BOUND, hash);

	mnl_attr_put_u8(request, FLOWSIG_A_SYNC, sync);
	if (bound) {
		mnl_attr_put(request, FLOWSIG_A_BOUND, sizeof(*bound), bound);
		mnl_attr_put_u32(request, FLOWSIG_A_GENERATION, generation);
	}
	return transact(module, NULL, NULL);
}

int flowsig_module_del_session(struct flowsig_module *module, const u8 hash[FLOWSIG_HASH_LEN])
{
	begin_named(module, FLOWSIG_CMD_SESSION_DEL, hash);
	return transact(module, NULL, NULL);
}

static void read_timing(struct flowsig_module_session *session, const struct nlattr **attrs)
{
	u8 key[FLOWSIG_HORS_PUBLIC_LEN];
	size_t len = flowsig_attr_copy(key, sizeof(key), attrs[FLOWSIG_A_PUBLIC_KEY]);

	session->clock.sync = flowsig_attr_number(attrs[FLOWSIG_A_CLOCK]) == FLOWSIG_CLOCK_SYNC;
	session->clock.error_us = flowsig_attr_number(attrs[FLOWSIG_A_CLOCK_ERROR_US]);
	session->sync = flowsig_attr_number(attrs[FLOWSIG_A_SYNC]);
	session->has_bound = flowsig_attr_copy(&session->bound, sizeof(session->bound),
					       attrs[FLOWSIG_A_BOUND]);
	session->timed = flowsig_hors_params_read(&session->hors, key, len);
	session->ready = attrs[FLOWSIG_A_READY];
	session->size = flowsig_attr_number(attrs[FLOWSIG_A_SIZE]);
}

static int read_session(const struct nlmsghdr *message, void *context)
{
	const struct nlattr *attrs[FLOWSIG_A_MAX + 1];
	struct flowsig_module_sessions *sessions = context;
	struct flowsig_module_session *session;
	struct flowsig_session_params *params;

	session = reallocarray(sessions->at, sessions->count + 1, sizeof(*session));
	if (!session)
		return -ENOMEM;
	sessions->at = session;
	session += sessions->count++;
	*session = (struct flowsig_module_session){};
	params = &session->params;

	flowsig_netlink_parse(attrs, ARRAY_SIZE(attrs), message);
	session->direction = flowsig_attr_number(attrs[FLOWSIG_A_DIRECTION]);
	flowsig_attr_copy(session->name, sizeof(session->name) - 1, attrs[FLOWSIG_A_NAME]);
	session->waiting = attrs[FLOWSIG_A_LEAD_US];
	session->lead_us = flowsig_attr_number(attrs[FLOWSIG_A_LEAD_US]);
	session->params.horizon = flowsig_attr_number(attrs[FLOWSIG_A_HORIZON]);
	session->source.len = attrs[FLOWSIG_A_SOURCE] ? 128 : 0;
	flowsig_attr_copy(session->source.addr, sizeof(session->source.addr),
			  attrs[FLOWSIG_A_SOURCE]);
	session->unannounced_us = flowsig_attr_number(attrs[FLOWSIG_A_UNANNOUNCED_US]);
	session->longest_gap_us = flowsig_attr_number(attrs[FLOWSIG_A_ANNOUNCE_INTERVAL_US]);
	read_timing(session, attrs);
	flowsig_attr_copy(params->hash, sizeof(params->hash), attrs[FLOWSIG_A_HASH]);
	flowsig_attr_copy(params->identity, sizeof(params->identity), attrs[FLOWSIG_A_IDENTITY]);
	params->not_before = flowsig_attr_number(attrs[FLOWSIG_A_NOT_BEFORE]);
	params->not_after = flowsig_attr_number(attrs[FLOWSIG_A_NOT_AFTER]);
	params->unbound = attrs[FLOWSIG_A_UNBOUND];
	params->wide = attrs[FLOWSIG_A_WIDE];
	params->blake3 = attrs[FLOWSIG_A_BLAKE3];
	flowsig_attr_copy(&params->pattern, sizeof(params->pattern), attrs[FLOWSIG_A_PATTERN]);
	params->scheme = flowsig_attr_number(attrs[FLOWSIG_A_SCHEME]);
	params->degree = flowsig_attr_number(attrs[FLOWSIG_A_DEGREE]);
	params->signature = flowsig_attr_number(attrs[FLOWSIG_A_SIGNATURE]);
	params->modulus = flowsig_attr_number(attrs[FLOWSIG_A_MODULUS]);
	params->group_count = flowsig_attr_copy(params->groups, sizeof(params->groups),
					       attrs[FLOWSIG_A_GROUPS]) / sizeof(*params->groups);
	return 0;
}

int flowsig_module_get_sessions(struct flowsig_module *module,
				struct flowsig_module_sessions *sessions)
{
	int err = -EAGAIN;

	*sessions = (struct flowsig_module_sessions){};
	for (int i = 0; err == -EAGAIN && i < DUMP_TRIES; i++) {
		begin(module, FLOWSIG_CMD_SESSION_GET, NLM_F_DUMP);
		err = transact(module, read_session, sessions);
		if (err) {
			free(sessions->at);
			*sessions = (struct flowsig_module_sessions){};
		}
	}
	return err;
}

static int read_subject(const struct nlmsghdr *message, void *context)
{
	const struct nlattr *attrs[FLOWSIG_A_MAX + 1];
	struct flowsig_grant grants[FLOWSIG_MAX_GRANTS];
	struct flowsig_known_subject *known;
	u8 identity[FLOWSIG_HASH_LEN] = {};
	size_t len;

	flowsig_netlink_parse(attrs, ARRAY_SIZE(attrs), message);
	flowsig_attr_copy(identity, sizeof(identity), attrs[FLOWSIG_A_IDENTITY]);
	known = flowsig_subjects_get(context, identity);
	if (!known)
		return -ENOMEM;
	len = flowsig_attr_copy(known->revocations, sizeof(known->revocations),
				attrs[FLOWSIG_A_REVOCATIONS]);
	known->grants.revocation_count = len / sizeof(*known->revocations);
	len = flowsig_attr_copy(grants, sizeof(grants), attrs[FLOWSIG_A_GRANTS]);
	for (size_t i = 0; i < len / sizeof(*grants); i++)
		flowsig_subject_add_grant(known, &grants[i], 0);
	return 0;
}

int flowsig_module_get_subjects(struct flowsig_module *module, struct flowsig_map *subjects)
{
	int err;

	flowsig_subjects_init(subjects);
	begin(module, FLOWSIG_CMD_SUBJECT_GET, NLM_F_DUMP);
	err = transact(module, read_subject, subjects);
	return err == -EOPNOTSUPP ? 0 : err;
}

static int read_stream(const struct nlmsghdr *message, void *context)
{
	const struct nlattr *attrs[FLOWSIG_A_MAX + 1];
	struct flowsig_module_streams *streams = context;
	struct flowsig_module_stream *stream;

	stream = reallocarray(streams->at, streams->count + 1, sizeof(*stream));
	if (!stream)
		return -ENOMEM;
	streams->at = stream;
	stream += streams->count++;
	flowsig_netlink_parse(attrs, ARRAY_SIZE(attrs), message);
	*stream = (struct flowsig_module_stream){
		.direction = flowsig_attr_number(attrs[FLOWSIG_A_DIRECTION]),
	};
	flowsig_attr_copy(&stream->info, sizeof(stream->info), attrs[FLOWSIG_A_STREAM]);
	flowsig_attr_copy(stream->flow, sizeof(stream->flow) - 1, attrs[FLOWSIG_A_NAME]);
	flowsig_attr_copy(stream->counters, sizeof(stream->counters), attrs[FLOWSIG_A_COUNTERS]);
	return 0;
}

int flowsig_module_get_streams(struct flowsig_module *module,
			       struct flowsig_module_streams *streams)
{
	int err;

	*streams = (struct flowsig_module_streams){};
	begin(module, FLOWSIG_CMD_STREAM_GET, NLM_F_DUMP);
	err = transact(module, read_stream, streams);
	streams->unknown = err == -EOPNOTSUPP;
	return streams->unknown ? 0 : err;
}
