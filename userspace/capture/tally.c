// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>

#include "capture/tally.h"
#include "core/base/range.h"

/* A destination with no source, or a source and group with no port, that should be signed. */
struct signed_range {
	struct flowsig_account_key key;
};

void flowsig_tally_init(struct flowsig_tally *tally)
{
	tally->streams = FLOWSIG_MAP(struct flowsig_account, FLOWSIG_MAX_STREAMS);
	tally->claims = FLOWSIG_MAP(struct signed_range, 2 * FLOWSIG_MAX_STREAMS);
	flowsig_order_init(&tally->order);
	/* Nothing can show that these are unrelated. */
	tally->overflow.is_signed = true;
	tally->control.is_signed = true;
}

void flowsig_tally_uninit(struct flowsig_tally *tally)
{
	for (size_t i = 0; i < tally->streams.count; i++)
		free(((struct flowsig_account *)tally->streams.items[i])->failures);
	free(tally->overflow.failures);
	free(tally->control.failures);
	flowsig_map_uninit(&tally->streams);
	flowsig_map_uninit(&tally->claims);
	flowsig_order_uninit(&tally->order);
}

static struct flowsig_account_key key_of(const u8 *group, const u8 *source, u16 port)
{
	struct flowsig_account_key key = { .port = port };

	memcpy(key.group, group, sizeof(key.group));
	if (source)
		memcpy(key.source, source, sizeof(key.source));
	return key;
}

/* Keeps the earliest failures in order, though packets that waited are decided late. */
static void failure_insert(struct flowsig_failure *list, size_t *count,
			   const struct flowsig_failure *failure)
{
	size_t at = *count;

	while (at && list[at - 1].packet > failure->packet)
		at--;
	if (at == FLOWSIG_MAX_FAILURES)
		return;
	*count = min_t(size_t, *count + 1, FLOWSIG_MAX_FAILURES);
	memmove(list + at + 1, list + at, (*count - 1 - at) * sizeof(*list));
	list[at] = *failure;
}

static void account_fail(struct flowsig_tally *tally, struct flowsig_account *account,
			 const struct flowsig_udp *udp, enum flowsig_counter verdict,
			 const char *reason)
{
	struct flowsig_failure failure = {
		udp->frame.number, udp->frame.time, reason, verdict, account,
	};
	struct flowsig_failure *list = account->failures;

	account->failed++;
	account->snapped += udp->damage == FLOWSIG_SNAPPED;
	tally->snapped += udp->damage == FLOWSIG_SNAPPED;
	if (account->failure_count < FLOWSIG_MAX_FAILURES)
		list = reallocarray(list, account->failure_count + 1, sizeof(*list));
	if (!list)
		return;
	account->failures = list;
	failure_insert(list, &account->failure_count, &failure);
}

static bool signs_alike(const struct flowsig_announced *a, const struct flowsig_announced *b)
{
	const struct flowsig_session_params *x = &a->entry.params, *y = &b->entry.params;

	return a == b || (!memcmp(x->identity, y->identity, sizeof(x->identity)) &&
			  !x->offline && !y->offline && x->unbound == y->unbound &&
			  a->partly_checked == b->partly_checked);
}

static void account_add_signer(struct flowsig_account *account,
			       const struct flowsig_announced *session)
{
	for (size_t i = 0; i < account->signer_count; i++)
		if (signs_alike(account->signers[i], session))
			return;
	if (account->signer_count < FLOWSIG_MAX_SIGNERS)
		account->signers[account->signer_count++] = session;
	else
		account->more_signers = true;
}

static void account_note_place(struct flowsig_tally *tally, struct flowsig_account *account,
			       const struct flowsig_udp *udp,
			       const struct flowsig_capture_result *result)
{
	const struct flowsig_rx_packet *packet = result->packet;
	u64 time = packet->result.header.time;

	account->first_signed = min_t(u64, account->first_signed ?: time, time);
	account->last_signed = max_t(u64, account->last_signed, time);
	if (!flowsig_order_note(&tally->order, packet, result->repeats ? 0 : udp->frame.number,
				&account->faults))
		account_fail(tally, account, udp, FLOWSIG_UNVERIFIABLE,
			     "found no room among the capture's streams");
}

void flowsig_tally_data(struct flowsig_tally *tally, const struct flowsig_udp *udp,
			const struct flowsig_capture_result *result)
{
	const struct flowsig_endpoints *ends = &udp->datagram.ends;
	struct flowsig_account_key key = key_of(ends->group, ends->source,
						get_unaligned_be16(ends->port));
	struct flowsig_account *account = tally->last;

	if (!account || memcmp(&account->key, &key, sizeof(key)))
		account = flowsig_map_get(&tally->streams, &key) ?: &tally->overflow;
	tally->last = account;
	/* Also for a copy that has verified on an interface of its own. */
	if (result->packet && result->packet->result.verdict == FLOWSIG_VERIFIED)
		account_note_place(tally, account, udp, result);
	tally->counters[result->verdict]++;
	account->counters[result->verdict]++;
	account->packets++;
	account->is_signed |= result->claims_proof;
	if (result->verdict == FLOWSIG_VERIFIED) {
		tally->counters[FLOWSIG_FRAGMENTED] += udp->reassembled;
		account_add_signer(account, result->session);
	} else if (result->verdict == FLOWSIG_REPLAYED && result->captured_twice) {
		tally->captured_twice++;
		account->captured_twice++;
	} else {
		account_fail(tally, account, udp, result->verdict, result->reason);
	}
}

void flowsig_tally_refuse_control(struct flowsig_tally *tally, const struct flowsig_udp *udp,
				  enum flowsig_counter verdict, const char *reason)
{
	account_fail(tally, &tally->control, udp, verdict, reason);
}

void flowsig_tally_claim_sender(struct flowsig_tally *tally, const struct flowsig_endpoints *ends)
{
	struct flowsig_account_key key = key_of(ends->group, ends->source, 0);

	/* The other half of the table is for flowsig_tally_close(). */
	if (tally->claims.count < FLOWSIG_MAX_STREAMS)
		flowsig_map_get(&tally->claims, &key);
}

static bool is_claimed(const struct flowsig_tally *tally,
		       const struct flowsig_session_table *sessions,
		       const struct flowsig_account_key *key)
{
	struct flowsig_account_key destination = key_of(key->group, NULL, key->port);
	struct flowsig_account_key sender = key_of(key->group, key->source, 0);

	return flowsig_map_find(&tally->claims, &destination) ||
	       flowsig_map_find(&tally->claims, &sender) ||
	       flowsig_session_table_covers(sessions, key->group, key->port);
}

/* Also notes which of those it shows to be present. */
static bool is_required(struct flowsig_tally *tally, const struct flowsig_account *account)
{
	bool required = false;

	for (size_t i = 0; i < tally->required_count; i++) {
		if (!flowsig_ranges_cover(&tally->required[i].range, 1, account->key.group,
					  account->key.port))
			continue;
		tally->required[i].present |= !!account->counters[FLOWSIG_VERIFIED];
		required = true;
	}
	return required;
}

static void account_close(struct flowsig_tally *tally, struct flowsig_account *account)
{
	if (!account->is_signed) {
		account->failed = 0;
		return;
	}
	tally->failed += account->failed;
	tally->faults.missing += account->faults.missing;
	tally->faults.reordered += account->faults.reordered;
	tally->spoilt_by_snap |= account->snapped > 0;
	for (size_t i = 0; i < account->failure_count; i++)
		failure_insert(tally->failures, &tally->failure_count, &account->failures[i]);
}

void flowsig_tally_close(struct flowsig_tally *tally, const struct flowsig_session_table *sessions)
{
	flowsig_order_close(&tally->order);
	/* An application gets whatever comes to its group and port, from any source. */
	for (size_t i = 0; i < tally->streams.count; i++) {
		const struct flowsig_account *account = tally->streams.items[i];
		struct flowsig_account_key key =
			key_of(account->key.group, NULL, account->key.port);

		if (account->is_signed)
			flowsig_map_get(&tally->claims, &key);
	}
	for (size_t i = 0; i < tally->streams.count; i++) {
		struct flowsig_account *account = tally->streams.items[i];

		account->is_signed = is_required(tally, account) || account->is_signed ||
				     is_claimed(tally, sessions, &account->key);
		account_close(tally, account);
	}
	for (size_t i = 0; i < tally->required_count; i++)
		tally->absent += !tally->required[i].present;
	account_close(tally, &tally->overflow);
	account_close(tally, &tally->control);
	tally->spoilt_by_snap |= tally->snapped && !tally->counters[FLOWSIG_VERIFIED];
}
