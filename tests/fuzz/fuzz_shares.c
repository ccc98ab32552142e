// SPDX-License-Identifier: GPL-2.0
/*
 * Riders and carriers, through the pending index. No script may deliver a forgery or stop a
 * genuine packet. Any message in a well-formed tree must be gathered as it was coded.
 */
#include "core/scheme/manifest.h"
#include "core/scheme/shares.h"
#include "script.h"

#define OWN_TREE 0x80

struct tree {
	u8 needed;
	u8 per_carrier;
	u8 spares;
	u8 first;	/* the leaf that arrives first */
	u8 body[];
};

static const struct setup setups[] = { SAIDA(3, 6), SAIDA(4, 8), SAIDA(2, 8), EMSS(1, 2, 3) };
static const unsigned int counts[] = { 6, 2, 1, 3 };
static struct host *hosts[ARRAY_SIZE(setups)];

/* Only a code that the session could have is let into the pending index. */
static bool choose_code(struct flowsig_spread *spread, const struct flowsig_session *session,
			const struct tree *tree, size_t coded_len)
{
	unsigned int m = session->pattern.saida.m_less_one + 1;
	unsigned int n = session->pattern.saida.n_less_one + 1;

	if (session->scheme != &flowsig_saida) {
		spread->per_carrier = 1;
		spread->needed = 1 + tree->needed % 16;
		spread->share_len = DIV_ROUND_UP(coded_len, spread->needed);
		return true;
	}
	spread->per_carrier = 1 + tree->per_carrier % FLOWSIG_MAX_SHARES_CARRIED;
	spread->share_len = DIV_ROUND_UP(flowsig_coded_len(flowsig_manifest_len(session, n)), m);
	spread->needed = DIV_ROUND_UP(coded_len, spread->share_len);
	return spread->needed <= m;
}

static void try_tree(struct host *host, const struct tree *tree, size_t body_len)
{
	static u8 message[FLOWSIG_HEADER_LEN + FLOWSIG_MAX_CODED];
	size_t len = FLOWSIG_HEADER_LEN + body_len;
	static struct flowsig_scratch scratch;
	struct frame frame = { .ends = host->frames->ends, .control = true };
	struct flowsig_spread spread = {};
	unsigned int enough, total;

	if (!choose_code(&spread, &host->link->session, tree, flowsig_coded_len(len)))
		return;
	enough = DIV_ROUND_UP(spread.needed, spread.per_carrier);
	spread.carriers = enough + tree->spares;
	total = spread.carriers * spread.per_carrier;
	if (total > FLOWSIG_MAX_SHARES || spread.needed * spread.share_len > FLOWSIG_MAX_CODED ||
	    total * spread.share_len > FLOWSIG_MAX_SHARE_BYTES ||
	    flowsig_spread_len(&spread, true) > sizeof(scratch.proof))
		return;
	memcpy(message, host->frames->proof, FLOWSIG_HEADER_LEN);
	memcpy(message + FLOWSIG_HEADER_LEN, tree->body, body_len);
	flowsig_spread_encode(&spread, &scratch, message, len);

	frame.proof = scratch.proof + FLOWSIG_MAGIC_LEN;
	for (unsigned int i = 0; i < enough; i++) {
		frame.len = flowsig_spread_write(scratch.proof, &spread,
						 (tree->first + i) % spread.carriers) -
			    FLOWSIG_MAGIC_LEN;
		require((host_receive(host, &frame) == FLOWSIG_PENDING) == (i + 1 < enough));
	}
	require(!host->waiting);
	require(!memcmp(host_work.scratch.proof + FLOWSIG_HEADER_LEN, tree->body, body_len));
	host_receive_all(host, NULL);
	require(host->deliveries == host->sent);
	host_forget(host);
}

void target_run(const u8 *input, size_t len)
{
	struct host *host;

	if (len < 1 + sizeof(struct tree))
		return;
	host = hosts[(input[0] & ~OWN_TREE) % ARRAY_SIZE(hosts)];
	if (input[0] & OWN_TREE)
		try_tree(host, (const void *)(input + 1), len - 1 - sizeof(struct tree));
	else
		script_run(host, input + 1, len - 1);
}

void target_init(void)
{
	static u8 input[1 + sizeof(struct tree) + FLOWSIG_MAX_CODED - 2];

	for (unsigned int i = 0; i < ARRAY_SIZE(hosts); i++) {
		size_t len;

		hosts[i] = script_host(&setups[i], counts[i], i == 1, i == 2);
		/* The scratch still holds the genuine message, which anyone could code afresh. */
		len = get_unaligned_be16(host_work.scratch.deferred.shares);
		memcpy(input, (u8[]){ i | OWN_TREE, 5, 1, 2, 3 }, 1 + sizeof(struct tree));
		memcpy(input + 1 + sizeof(struct tree), host_work.scratch.deferred.shares + 2, len);
		target_seed(input, 1 + sizeof(struct tree) + len);
		script_seed(hosts[i], i);
	}
	/* The largest, which mutation would hardly reach. */
	memcpy(input, (u8[]){ 3 | OWN_TREE, 15, 0, 12, 12 }, 1 + sizeof(struct tree));
	target_seed(input, sizeof(input));
}
