// SPDX-License-Identifier: GPL-2.0
/* flowsig check. Its output is itself a config, with remarks as comments. */
#include <unistd.h>

#include "cli/commands.h"
#include "config/expiry.h"
#include "kernel/forwarding.h"
#include "proto/control/pieces.h"

/* What flowsigd would say if it started now. */
static void warn_of_clock(const struct flowsig_identity *identity)
{
	struct flowsig_moment now = flowsig_moment_at(flowsig_clock_ns(CLOCK_REALTIME));
	const struct flowsig_pubkey *key = flowsig_identity_pubkey(identity);
	const char *path = flowsig_identity_path(identity);
	struct flowsig_moment believed = {};
	struct flowsig_error error;

	if (flowsig_moment_judge(&believed, &now, key, flowsig_identity_period(identity), path,
				 &error))
		flowsig_warn("%s", error.text);
	else
		flowsig_pubkey_warn_of_end(key, path, now.wall);
}

static int check_identities(const struct flowsig_config *config)
{
	for (size_t i = 0; i < config->flows.count; i++) {
		struct flowsig_identity *identity;
		struct flowsig_error error;
		int err;

		if (config->flows.at[i].direction != FLOWSIG_SIGN)
			continue;
		err = flowsig_config_open_identity(config, i, &identity, &error);
		/*
		 * What root may not read, as inside the unit's sandbox, the daemon cannot either.
		 */
		if (err == -EACCES && geteuid()) {
			flowsig_warn("%s; the identity is not checked", error.text);
			continue;
		}
		if (err)
			return flowsig_fail(err, "%s", error.text);
		warn_of_clock(identity);
		err = flowsig_config_check_certified(config, i, flowsig_identity_pubkey(identity),
						     &error);
		flowsig_identity_close(identity);
		if (err)
			return flowsig_fail(err, "%s", error.text);
	}
	return 0;
}

static bool repeats_ports(const struct flowsig_flow *flow, size_t at)
{
	for (size_t i = 0; i < at; i++)
		if (flow->groups[i].port_min == flow->groups[at].port_min &&
		    flow->groups[i].port_max == flow->groups[at].port_max)
			return true;
	return false;
}

static void explain_port_guard(const struct flowsig_flow *flow)
{
	if (!flow->port_guard) {
		puts("# No port guard: a socket bound to the wildcard address also gets unsigned\n"
		     "# unicast, broadcast and other groups on its port.");
		return;
	}
	printf("# The port guard %s UDP, over IPv4 and IPv6, to port",
	       flow->mode == FLOWSIG_ENFORCE ? "blocks" : "would block");
	for (size_t i = 0; i < flow->group_count; i++)
		if (!repeats_ports(flow, i))
			printf("%s %s", i ? "," : "", flowsig_ports_text(&flow->groups[i]).s);
	puts("\n# at every address that no verify flow covers: unicast, broadcast and other groups.");
	for (size_t i = 0; i < flow->allow_count; i++)
		printf("# It lets through %s.\n", flowsig_range_text(&flow->allow[i]).s);
}

static void explain_hors(const struct flowsig_flow *flow,
			 const struct flowsig_session_config *session_config)
{
	const struct flowsig_hors_params *params = &session_config->hors;
	struct flowsig_key key = { .signature_len = FLOWSIG_HORS_SIGNATURE_LEN };
	struct flowsig_session session = {
		.key = &key, .degree = session_config->degree, .wide = session_config->wide,
	};
	unsigned int block = min_t(u32, flow->block_size ?: FLOWSIG_DEFAULT_BLOCK_SIZE,
				   session_config->scheme->max_block);
	size_t proof = session_config->scheme->proof_len(&session, block);
	size_t len = flowsig_hors_checkpoint_len(params);
	struct flowsig_hors_layout layout = flowsig_hors_layout(params);
	u64 epoch_us = params->epoch_ns / NSEC_PER_USEC;

	printf("# TV-HORS: epoch %s, %d lanes, bursts of %d, slack %s, %d bits of security.\n",
	       flowsig_duration_text(epoch_us).s, params->lanes, params->burst + 1,
	       flowsig_duration_text(flowsig_hors_slack(params) / NSEC_PER_USEC).s,
	       FLOWSIG_HORS_SECURITY_BITS);
	if (proof)
		printf("# A packet grows by at most %zu bytes. ",
		       flow->trailer == FLOWSIG_TRAILER_OPTION ? flowsig_surplus_len(1, proof) :
								 proof + FLOWSIG_FOOTER_LEN);
	else
		printf("# Packets are untouched. ");
	printf("A checkpoint of %zu bytes goes out in %u pieces every %s.\n", len,
	       flowsig_pieces_code(len).total,
	       flowsig_duration_text(flowsig_hors_checkpoint_interval(params) * epoch_us).s);
	printf("# A session takes %zu KiB of kernel memory here, and %zu KiB at each receiver.\n",
	       layout.signer_bytes >> 10, layout.verifier_bytes >> 10);
	if (session_config->scheme->max_block > 1)
		puts("# The rate counts blocks: allow for one in each block period, in every stream.");
}

static void explain_deferred(const struct flowsig_session_config *session_config)
{
	struct flowsig_text promise = flowsig_pattern_promise(&session_config->pattern,
							      session_config->scheme);

	if (promise.s[0])
		printf("# %s\n", promise.s);
	puts("# Receivers hold packets until later ones verify them. Blocks that do not fill cost\n"
	     "# far more bytes; 'flowsig plan' recommends a block_period.");
}

static void explain_untils(const struct flowsig_flow *flow, const struct flowsig_pubkey *keys)
{
	u64 now = flowsig_clock_ns(CLOCK_REALTIME);
	struct flowsig_error text;

	for (size_t i = 0; i < flow->trust_count; i++) {
		u64 until = flow->trust[i].until;

		if (until == U64_MAX || until < now)
			continue;
		if (flowsig_until_explain(&text, &keys[i], until, now))
			flowsig_warn("[verify %s] %s", flow->name, text.text);
		printf("# %s.\n", text.text);
	}
}

static void explain_forwarding(const struct flowsig_forwarding *forwarding,
			       const struct flowsig_flows *flows, const struct flowsig_flow *flow)
{
	struct flowsig_finding finding;

	if (flow->interfaces.forward)
		puts("# The flow covers all that enters by those interfaces, and nothing else.");
	if (flowsig_find_unprotected(&finding, forwarding, flows, flow) ||
	    flowsig_find_open_bridge(&finding, forwarding, flows, flow))
		printf("# On this host, %s.\n# %s\n", finding.cause.text, finding.remedy);
}

static void explain_credentials(const struct flowsig_flow *flow,
				const struct flowsig_section *section)
{
	u64 now = flowsig_clock_ns(CLOCK_REALTIME);
	struct flowsig_expiry expiry;

	for (size_t i = 0; i < flow->authority_count; i++)
		printf("# Authority: %s\n", flowsig_authority_text(&flow->authorities[i]).s);
	for (size_t i = 0; flowsig_section_expiry(&expiry, section, i); i++) {
		printf("# The %s of %s lasts until %s.\n",
		       expiry.is_list ? "revocation list" : "certificate", expiry.name,
		       flowsig_time_text(expiry.end).s);
		if (now >= expiry.warning)
			flowsig_warn("%s", flowsig_expiry_text(&expiry, now).text);
	}
	flowsig_section_warn_of_certificates(section, flow);
}

static void explain(const struct flowsig_flow *flow, const struct flowsig_section *section)
{
	explain_credentials(flow, section);
	if (flow->direction == FLOWSIG_SIGN) {
		if (section->session_config.signature == &flowsig_hors)
			explain_hors(flow, &section->session_config);
		if (!section->session_config.scheme->prompt)
			explain_deferred(&section->session_config);
		if (!flow->mtu)
			puts("# mtu is 1500 for IPv4 and 1280 for IPv6, or the link's if that is less.");
		if (!flow->block_period_us)
			puts("# block_period follows the sysctl net.flowsig.block_period_us.");
		if (!flow->block_size)
			puts("# block_size follows the sysctl net.flowsig.block_size.");
		if (flow->mark)
			puts("# Your own rules must set this mark: what they miss leaves unsigned.");
		return;
	}
	for (size_t i = section->own_trust_count; i < flow->trust_count; i++)
		flowsig_trust_print("# From a file: ", &flow->trust[i], &section->trusted[i],
				    stdout);
	explain_untils(flow, section->trusted);
	if (!flow->trust_count && !flow->authority_count)
		puts("# No key is trusted, so nothing is verified.");
	if (flow->clock == FLOWSIG_CLOCK_SYSTEM && !flow->clock_error_us)
		puts("# With no clock_error, TV-HORS packets are dropped.");
	if (flowsig_flow_tolerance(flow) <= FLOWSIG_MAX_BLOCK_PERIOD_US * NSEC_PER_USEC)
		puts("# max_age must be longer than the sender's block_period, or packets go stale.");
	if (flow->source_count)
		puts("# Anyone can claim an address in unsigned_from, and then needs no key.");
	if (flow->mode == FLOWSIG_MONITOR)
		puts("# Monitor mode counts, but drops nothing.");
	if (flow->mark)
		puts("# This flow is only as closed as your own rules: what they do not mark is\n"
		     "# delivered unchecked, and it has no port guard.");
	else
		explain_port_guard(flow);
}

int flowsig_cli_check(const struct flowsig_call *call)
{
	struct flowsig_forwarding forwarding;
	struct flowsig_config config;
	struct flowsig_error error;
	int err;

	if (flowsig_config_load(&config, call->args[0], &error))
		return flowsig_fail(FLOWSIG_EXIT_USAGE, "%s", error.text);
	err = check_identities(&config);
	if (err)
		goto out_config;

	/* The host that is to run this config may have another mask. */
	if (flowsig_config_check_marks(&config, FLOWSIG_DEFAULT_MARK_MASK, &error))
		flowsig_warn("%s, unless that sysctl is changed first", error.text);
	flowsig_config_warn_of_ports(&config);
	flowsig_forwarding_read(&forwarding);
	flowsig_forwarding_warn(&forwarding, &config.flows);
	if (!config.flows.count)
		puts("# No flows: flowsigd would remove any that are installed.");
	for (size_t i = 0; i < config.flows.count; i++) {
		if (i)
			putchar('\n');
		flowsig_config_print(&config, i, stdout);
		explain(&config.flows.at[i], &config.sections[i]);
		explain_forwarding(&forwarding, &config.flows, &config.flows.at[i]);
	}
	flowsig_forwarding_uninit(&forwarding);
out_config:
	flowsig_config_uninit(&config);
	return err ? FLOWSIG_EXIT_USAGE : 0;
}
