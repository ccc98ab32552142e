// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Entry i of a manifest stands for sequence number block + i, and the replay
 * window alone says whether it has been used. So identical payloads have one
 * entry each, and no further copy of a manifest can refill it.
 */
#include "manifest.h"

#define COUNT_AT	FLOWSIG_HEADER_LEN
#define SALT_AT		(COUNT_AT + 2)
#define PORT_AT		(SALT_AT + FLOWSIG_SALT_LEN)
#define FIELDS_LEN	(PORT_AT + 2)
#define SIGNATURE_AT	FIELDS_LEN

/* Below this, signatures would cost more than fragments do. */
#define MIN_CAPACITY	8

static size_t entries_at(const struct flowsig_session *session)
{
	return SIGNATURE_AT + session->key->signature_len;
}

unsigned int flowsig_manifest_capacity(const struct flowsig_session *session, size_t room)
{
	size_t fixed = FLOWSIG_MAGIC_LEN + entries_at(session);
	size_t count = room > fixed ? (room - fixed) / flowsig_node_len(session) : 0;

	return min_t(size_t, max_t(size_t, count, MIN_CAPACITY), FLOWSIG_MAX_BLOCK_SIZE);
}

size_t flowsig_manifest_len(const struct flowsig_session *session, unsigned int count)
{
	return entries_at(session) + count * flowsig_node_len(session);
}

/* An entry is the start of this. */
static void hash_entry(u8 out[FLOWSIG_HASH_LEN], const struct flowsig_hash_prefix *context,
		       const u8 digest[FLOWSIG_HASH_LEN])
{
	flowsig_hash(out, context, digest, FLOWSIG_HASH_LEN, digest, 0);
}

/* The first index from @from on that holds @entry, or @count. */
static unsigned int find_entry(const u8 *entries, unsigned int from, unsigned int count,
			       const u8 *entry, size_t len)
{
	while (from < count && !flowsig_node_equal(entries + from * len, entry, len))
		from++;
	return from;
}

int flowsig_manifest_write(u8 *to, struct flowsig_sender *sender, const struct flowsig_batch *batch,
			   const struct flowsig_endpoints *ends, u8 digests[][FLOWSIG_HASH_LEN])
{
	const struct flowsig_session *session = batch->session;
	struct flowsig_sha_batch *hashes = &batch->scratch->hashes;
	u8 context[FLOWSIG_HASH_BLOCK];
	int err;

	flowsig_batch_header(to, FLOWSIG_KIND_MANIFEST, sender, batch);
	put_unaligned_be16(batch->count, to + COUNT_AT);
	flowsig_random(to + SALT_AT, FLOWSIG_SALT_LEN);
	memcpy(to + PORT_AT, ends->port, sizeof(ends->port));
	flowsig_context_write(context, FLOWSIG_DOMAIN_ENTRY, to, to + SALT_AT);

	flowsig_sha_start(hashes, context, flowsig_node_len(session));
	for (unsigned int i = 0; i < batch->count; i++)
		flowsig_sha_add(hashes, to + flowsig_manifest_len(session, i), 0, digests[i],
				FLOWSIG_HASH_LEN);
	flowsig_sha_flush(hashes);
	err = flowsig_message_sign(to, flowsig_manifest_len(session, batch->count), SIGNATURE_AT,
				   ends, sender, batch);
	if (!err)
		sender->sequence += batch->count;
	return err;
}

int flowsig_manifest_send(struct flowsig_sender *sender, const struct flowsig_batch *batch,
			  const struct flowsig_endpoints *ends, u8 digests[][FLOWSIG_HASH_LEN])
{
	size_t len = FLOWSIG_MAGIC_LEN + flowsig_manifest_len(batch->session, batch->count);
	u8 *message = batch->scratch->proof;
	int err;

	memcpy(message, FLOWSIG_MAGIC, FLOWSIG_MAGIC_LEN);
	err = flowsig_manifest_write(message + FLOWSIG_MAGIC_LEN, sender, batch, ends, digests);
	for (unsigned int i = 0; !err && i < batch->copies; i++)
		batch->sink->control(batch->sink, message, len, i * (u64)FLOWSIG_MANIFEST_SPACING);
	return err;
}

static int manifest_sign(struct flowsig_sender *sender, const struct flowsig_batch *batch)
{
	struct flowsig_outgoing *packet = batch->first, *next;
	int err;

	/* This may be a graph's packet with no room for links. A block's numbers have no gaps. */
	flowsig_sender_close(sender, batch);
	flowsig_batch_digests(batch->scratch->digests, batch);
	err = flowsig_manifest_send(sender, batch, &packet->datagram.ends, batch->scratch->digests);
	for (unsigned int i = 0; !err && i < batch->count; i++, packet = next) {
		next = packet->next;
		batch->sink->packet(batch->sink, packet, NULL, 0);
	}
	return err;
}

static size_t manifest_proof_len(const struct flowsig_session *session, unsigned int count)
{
	return 0;
}

/* A manifest is never a trailer. */
static bool manifest_parse(struct flowsig_claim *claim)
{
	return false;
}

const struct flowsig_scheme flowsig_manifest = {
	.kind = FLOWSIG_KIND_MANIFEST,
	.name = "manifest",
	.prompt = true,
	.max_block = FLOWSIG_MAX_BLOCK_SIZE,
	.proof_len = manifest_proof_len,
	.sign = manifest_sign,
	.parse = manifest_parse,
};

bool flowsig_manifest_port(u16 *port, const u8 *message, size_t len)
{
	if (len < FLOWSIG_MAGIC_LEN + FIELDS_LEN)
		return false;
	*port = get_unaligned_be16(message + FLOWSIG_MAGIC_LEN + PORT_AT);
	return true;
}

enum flowsig_counter flowsig_manifest_check(struct flowsig_claim *claim,
					    struct flowsig_receiver *receiver)
{
	const u8 *manifest = claim->proof;
	enum flowsig_counter verdict;

	if (claim->proof_len < entries_at(claim->session))
		return FLOWSIG_MALFORMED;
	claim->count = get_unaligned_be16(manifest + COUNT_AT);
	claim->port = get_unaligned_be16(manifest + PORT_AT);
	if (claim->count > FLOWSIG_MAX_BLOCK_SIZE ||
	    claim->proof_len != flowsig_manifest_len(claim->session, claim->count))
		return FLOWSIG_MALFORMED;
	verdict = flowsig_message_verify(claim, receiver, SIGNATURE_AT);
	if (verdict == FLOWSIG_VERIFIED)
		flowsig_context_init(&claim->context, FLOWSIG_DOMAIN_ENTRY, manifest,
				     manifest + SALT_AT);
	return verdict;
}

enum flowsig_counter flowsig_manifest_accept(struct flowsig_claim *claim,
					     struct flowsig_receiver *receiver)
{
	size_t len = claim->count * flowsig_node_len(claim->session);
	enum flowsig_counter verdict;

	receiver->has_manifests = true;
	verdict = flowsig_message_cache(claim, receiver, FIELDS_LEN + len);
	if (verdict != FLOWSIG_VERIFIED)
		return verdict;
	claim->block->context = claim->context;
	/* The fields come first, as in a tree's block, so that no trailer matches this one. */
	memcpy(claim->block->data, claim->proof, FIELDS_LEN);
	memcpy(claim->block->data + FIELDS_LEN, claim->proof + entries_at(claim->session), len);
	return FLOWSIG_VERIFIED;
}

bool flowsig_manifest_has(const struct flowsig_block *block, const struct flowsig_session *session,
			  unsigned int index, const u8 digest[FLOWSIG_HASH_LEN])
{
	size_t len = flowsig_node_len(session);
	u8 entry[FLOWSIG_HASH_LEN];

	hash_entry(entry, &block->context, digest);
	return flowsig_node_equal(entry, block->data + FIELDS_LEN + index * len, len);
}

bool flowsig_manifest_lists(const struct flowsig_claim *claim, const u8 digest[FLOWSIG_HASH_LEN],
			    struct flowsig_matches *matches)
{
	const u8 *entries = claim->proof + entries_at(claim->session);
	size_t len = flowsig_node_len(claim->session);
	u8 entry[FLOWSIG_HASH_LEN];
	bool listed = false;

	hash_entry(entry, &claim->context, digest);
	for (unsigned int i = 0;
	     (i = find_entry(entries, i, claim->count, entry, len)) < claim->count; i++) {
		listed = true;
		if (!(matches->bits[i / 8] & BIT(i % 8))) {
			matches->bits[i / 8] |= BIT(i % 8);
			matches->count++;
			break;
		}
	}
	return listed;
}

static enum flowsig_counter try_block(struct flowsig_search *search,
				      struct flowsig_receiver *receiver,
				      struct flowsig_block *block, enum flowsig_counter verdict)
{
	size_t len = flowsig_node_len(search->session);
	u8 entry[FLOWSIG_HASH_LEN];
	const u8 *entries;

	if (!block || block->kind != FLOWSIG_KIND_MANIFEST || verdict == FLOWSIG_VERIFIED)
		return verdict;
	entries = block->data + FIELDS_LEN;
	hash_entry(entry, &block->context, search->digest);
	/* Packets mostly come in order, so the first try is right. */
	for (unsigned int i = block->used;
	     (i = find_entry(entries, i, block->count, entry, len)) < block->count; i++) {
		if (!flowsig_terms_allow(&search->terms, search->session, block->time))
			return FLOWSIG_STALE;
		verdict = FLOWSIG_REPLAYED;
		if (flowsig_replay_is_new(&receiver->window, block->number + i)) {
			search->lost = flowsig_replay_accept(&receiver->window, block->number + i);
			search->sequence = block->number + i;
			search->time = block->time;
			search->first_of_block = block->unseen-- == block->count;
			receiver->cache.recent = block;
			block->used += i == block->used;
			return FLOWSIG_VERIFIED;
		}
	}
	if (find_entry(entries, 0, block->used, entry, len) == block->used)
		return verdict;
	return flowsig_terms_allow(&search->terms, search->session, block->time) ?
		       FLOWSIG_REPLAYED :
		       FLOWSIG_STALE;
}

static struct flowsig_block *if_unfinished(struct flowsig_block *block)
{
	return block && block->unseen ? block : NULL;
}

/* Packets come in the order of their manifests, and usually just behind the newest. */
bool flowsig_manifest_guess(struct flowsig_search *search, struct flowsig_receiver *receiver)
{
	struct flowsig_cache *cache = &receiver->cache;
	struct flowsig_block *recent = cache->recent,
			     *next = recent ? recent->newer : cache->oldest;
	enum flowsig_counter verdict = FLOWSIG_UNSIGNED;

	if (search->block)
		verdict = try_block(search, receiver, flowsig_cache_find(cache, *search->block),
				    verdict);
	verdict = try_block(search, receiver, if_unfinished(recent), verdict);
	verdict = try_block(search, receiver, if_unfinished(next), verdict);
	if (cache->newest != recent && cache->newest != next)
		verdict = try_block(search, receiver, if_unfinished(cache->newest), verdict);
	return verdict == FLOWSIG_VERIFIED;
}

/* Outwards from the block that matched last, to the newer and the older ones in turn. */
enum flowsig_counter flowsig_manifest_search(struct flowsig_search *search,
					     struct flowsig_receiver *receiver)
{
	struct flowsig_block *older = receiver->cache.recent ?: receiver->cache.newest;
	struct flowsig_block *newer = older ? older->newer : NULL;
	enum flowsig_counter verdict = FLOWSIG_UNSIGNED;

	for (bool up = false; (older || newer) && search->tries && verdict != FLOWSIG_VERIFIED;
	     up = !up) {
		struct flowsig_block *block = (up && newer) || !older ? newer : older;

		if (block == newer)
			newer = newer->newer;
		else
			older = older->older;
		search->tries -= block->kind == FLOWSIG_KIND_MANIFEST;
		verdict = try_block(search, receiver, block, verdict);
	}
	return verdict;
}
