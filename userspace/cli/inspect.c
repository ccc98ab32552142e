// SPDX-License-Identifier: GPL-2.0
/* flowsig inspect */
#include <inttypes.h>

#include "cli/state.h"
#include "host/frame.h"
#include "proto/authority/file.h"

static json_t *certificate_json(const struct flowsig_certificate *certificate)
{
	const struct flowsig_grant *grant = &certificate->grant;
	json_t *groups = json_array(), *sources = json_array();

	for (size_t i = 0; i < grant->group_count; i++)
		groups = flowsig_json_append(groups,
					     json_string(flowsig_range_text(&grant->groups[i]).s));
	for (size_t i = 0; i < grant->source_count; i++)
		sources = flowsig_json_append(sources,
					      json_string(flowsig_prefix_text(&grant->sources[i]).s));
	return json_pack("{s:s, s:s, s:s, s:s, s:s, s:s, s:o, s:o, s:b}", "kind", "certificate",
			 "name", grant->name,
			 "identity", flowsig_hex_text(certificate->identity, FLOWSIG_HASH_LEN).s,
			 "authority", flowsig_authority_text(&grant->authority).s,
			 "not_before", flowsig_time_text(grant->not_before).s,
			 "not_after", flowsig_time_text(grant->not_after).s, "groups", groups,
			 "from", sources, "bind_addresses", !(grant->flags & FLOWSIG_GRANT_UNBOUND));
}

static json_t *list_json(const struct flowsig_list *list)
{
	json_t *keys = json_array();

	for (size_t i = 0; i < list->terms.count; i++) {
		u64 since = flowsig_revoked_since(&list->keys[i]);

		keys = flowsig_json_append(keys, json_pack("{s:s, s:s?}", "identity",
			flowsig_hex_text(list->keys[i].identity, FLOWSIG_HASH_LEN).s,
			"since", since ? flowsig_time_text(since).s : NULL));
	}
	return json_pack("{s:s, s:s, s:I, s:s, s:s, s:o}", "kind", "revocations",
			 "authority", flowsig_authority_text(&list->authority).s,
			 "serial", (json_int_t)list->terms.serial,
			 "issued", flowsig_time_text(list->terms.issued).s,
			 "next_update", flowsig_time_text(list->terms.next_update).s, "revoked", keys);
}

static void print_end(const char *label, u64 end)
{
	u64 now = flowsig_clock_ns(CLOCK_REALTIME);

	printf("  %s: %s (%s%s%s)\n", label, flowsig_time_text(end).s, end > now ? "in " : "",
	       flowsig_age_text(flowsig_time_apart(end, now)).s, end > now ? "" : " ago");
}

static void certificate_print(const struct flowsig_certificate *certificate)
{
	const struct flowsig_grant *grant = &certificate->grant;

	printf("certificate of %s\n  identity: %s\n  authority: %s\n", grant->name,
	       flowsig_hex_text(certificate->identity, FLOWSIG_HASH_LEN).s,
	       flowsig_authority_text(&grant->authority).s);
	for (size_t i = 0; i < grant->group_count; i++)
		printf("  group: %s\n", flowsig_range_text(&grant->groups[i]).s);
	for (size_t i = 0; i < grant->source_count; i++)
		printf("  from: %s\n", flowsig_prefix_text(&grant->sources[i]).s);
	if (grant->flags & FLOWSIG_GRANT_UNBOUND)
		puts("  bind addresses: on or off");
	printf("  starts: %s\n", flowsig_time_text(grant->not_before).s);
	print_end("ends", grant->not_after);
}

static void list_print(const struct flowsig_list *list)
{
	printf("revocation list with %zu keys\n  authority: %s\n  serial: %" PRIu64
	       "\n  issued: %s\n",
	       list->terms.count, flowsig_authority_text(&list->authority).s, list->terms.serial,
	       flowsig_time_text(list->terms.issued).s);
	print_end("to be replaced by", list->terms.next_update);
	for (size_t i = 0; i < list->terms.count; i++) {
		u64 since = flowsig_revoked_since(&list->keys[i]);

		printf("  revoked: %s%s%s\n",
		       flowsig_hex_text(list->keys[i].identity, FLOWSIG_HASH_LEN).s,
		       since ? " since " : "", since ? flowsig_time_text(since).s : "");
	}
}

int flowsig_cli_inspect(const struct flowsig_call *call)
{
	struct flowsig_credential credential;
	struct flowsig_error error;
	int status = 0;

	if (flowsig_credential_load(&credential, call->args[0], FLOWSIG_WANT_EITHER, &error))
		return flowsig_fail(FLOWSIG_EXIT_USAGE, "%s", error.text);
	if (call->json)
		status = flowsig_json_print(credential.list ?
						    list_json(credential.list) :
						    certificate_json(&credential.certificate));
	else if (credential.list)
		list_print(credential.list);
	else
		certificate_print(&credential.certificate);
	flowsig_credential_uninit(&credential);
	return status;
}
