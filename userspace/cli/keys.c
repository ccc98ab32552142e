// SPDX-License-Identifier: GPL-2.0
/* flowsig keygen, flowsig pubkey */
#include "cli/commands.h"

static int print_and_close(const struct flowsig_call *call, struct flowsig_identity *identity)
{
	const struct flowsig_pubkey *key = flowsig_identity_pubkey(identity);
	struct flowsig_text fingerprint = flowsig_hex_text(key->fingerprint, FLOWSIG_HASH_LEN);
	struct flowsig_text text = flowsig_pubkey_text(key);

	flowsig_identity_close(identity);
	if (call->json)
		return flowsig_json_print(json_pack("{ss ss}", "public_key", text.s,
						    "fingerprint", fingerprint.s));
	puts(text.s);
	return 0;
}

int flowsig_cli_keygen(const struct flowsig_call *call)
{
	struct flowsig_identity *identity;
	struct flowsig_why why;

	if (flowsig_identity_create(&identity, call->args[0], NULL, &why))
		return flowsig_fail(FLOWSIG_EXIT_USAGE, "%s", why.text);
	return print_and_close(call, identity);
}

int flowsig_cli_pubkey(const struct flowsig_call *call)
{
	struct flowsig_identity *identity;
	struct flowsig_why why;

	if (flowsig_identity_open(&identity, call->args[0], &why))
		return flowsig_fail(FLOWSIG_EXIT_USAGE, "%s", why.text);
	return print_and_close(call, identity);
}
