// SPDX-License-Identifier: GPL-2.0
/*
 * Proofs and seals of the graphs. No script may deliver a forgery or stop a genuine
 * packet. A seal signed afresh must verify if and only if docs/protocol.md allows it.
 */
#include "script.h"

#define SIGNED_AFRESH 0x80

static const struct setup setups[] = { EMSS(2, 3, 1), AUGCHAIN(2, 3, 1), PIGGYBACK(2, 2, 1, 1) };
static struct host *hosts[ARRAY_SIZE(setups)];

static bool is_allowed(const struct host *host, const u8 *seal, size_t links_len)
{
	u64 block = get_unaligned_be64(seal + BLOCK_AT), time = get_unaligned_be64(seal + TIME_AT);
	size_t count = get_unaligned_be16(seal + COUNT_AT);
	size_t link_len = host->link->session.wide ? 33 : 17;

	return count >= 1 && count <= 256 && ~block >= count &&
	       links_len % link_len == 0 && links_len / link_len <= 127 &&
	       time >= host->link->terms.earliest && time <= host->link->terms.latest;
}

static void try_signed_afresh(struct host *host, const u8 *bytes, size_t len)
{
	size_t start = SEAL_SIGNATURE_AT + host->link->session.key->signature_len;
	struct frame seal = *host->controls[0];

	if (len < start)
		return;
	seal.proof = exact_copy(bytes, len);
	seal.len = len;
	memcpy(seal.proof, host->controls[0]->proof, BLOCK_AT);
	host_sign_seal(host, &seal);
	for (unsigned int i = 0; i < host->sent; i += 2)
		host_receive(host, host->packets[i]);
	require((host_receive(host, &seal) == FLOWSIG_VERIFIED) ==
		is_allowed(host, seal.proof, len - start));
	for (unsigned int i = 0; i < host->sent; i++)
		host_receive(host, host->packets[i]);
	host_forget(host);
	free(seal.proof);
}

void target_run(const u8 *input, size_t len)
{
	struct host *host;

	if (!len)
		return;
	host = hosts[(input[0] & ~SIGNED_AFRESH) % ARRAY_SIZE(hosts)];
	if (input[0] & SIGNED_AFRESH)
		try_signed_afresh(host, input + 1, len - 1);
	else
		script_run(host, input + 1, len - 1);
}

void target_init(void)
{
	static u8 input[1 + FLOWSIG_MAX_SEAL];

	for (unsigned int i = 0; i < ARRAY_SIZE(hosts); i++) {
		hosts[i] = script_host(&setups[i], 6, i == 1, i == 2);
		script_seed(hosts[i], i);
		input[0] = i | SIGNED_AFRESH;
		memcpy(input + 1, hosts[i]->controls[0]->proof, hosts[i]->controls[0]->len);
		target_seed(input, 1 + hosts[i]->controls[0]->len);
	}
}
