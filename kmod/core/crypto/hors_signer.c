// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Signing with TV-HORS, and having its rows ready in time.
 *
 * One segment is used from its first row up while the next is rebuilt from its
 * last row down, into the slots that the first gives back. So little more than
 * one segment is in memory, and the work is one row for each epoch that passes.
 */
#include "hors_key.h"

/* What to wait for a row that the host has not had time to prepare. */
#define RETRY_DELAY NSEC_PER_MSEC
#define CACHE_LINE 64

/* Its rows from @low up are in slots, and those from @used up are still wanted. */
struct segment {
	u32 number;
	u32 low;
	u32 used;
	u16 *slot;
};

struct signer {
	struct flowsig_hors_key key;
	struct flowsig_hors_layout layout;
	u32 next;		/* every epoch before this one is spent */
	u8 spent_salt[FLOWSIG_HORS_SALT_LEN];	/* of the last of them */

	struct segment segments[2];	/* by the parity of their number */
	struct segment *scheduled;	/* whose row @low - 1 is being prepared */
	u16 *free_slots;
	u32 free_count;
	const struct flowsig_hors_row *anchors;
	struct flowsig_hors_row *rows;
	struct flowsig_sha_shorts walk;	/* for flowsig_hors_prepare() alone */
	u16 storage[];
};

static struct signer *signer_of(const struct flowsig_key *key)
{
	return container_of(key, struct signer, key.base);
}

size_t flowsig_hors_signer_size(const struct flowsig_hors_params *params,
				const struct flowsig_hors_layout *layout)
{
	return sizeof(struct signer) + (2 * layout->segment + layout->slots) * sizeof(u16) +
	       layout->slots * sizeof(struct flowsig_hors_row) + layout->secret_len;
}

static void segment_start(struct signer *signer, struct segment *segment, u32 number)
{
	segment->number = number;
	segment->low = signer->layout.segment;
	segment->used = 0;
}

static u32 square_root(u32 value)
{
	u32 root = 0;

	for (u32 bit = BIT(15); bit; bit >>= 1)
		if ((root | bit) * (root | bit) <= value)
			root |= bit;
	return root;
}

/*
 * Anchors take lanes * epochs / segment rows, and the ready ones a segment and a
 * quarter, so their sum is least at the square root below. A segment lasts at
 * least two seconds, which gives the host half a second to fall behind by.
 */
struct flowsig_hors_layout flowsig_hors_layout(const struct flowsig_hors_params *params)
{
	u32 signing = params->epochs - params->lanes;
	struct flowsig_hors_layout layout = { 0 };

	layout.segment = max_t(u32, square_root(signing * params->lanes / 5 * 4),
			       (u32)(2 * NSEC_PER_SEC) / params->epoch_ns);
	layout.segment = max_t(u32, layout.segment, 8 * params->lanes);
	layout.segments = DIV_ROUND_UP(signing, layout.segment);
	layout.slots = layout.segment + layout.segment / 4;
	layout.secret_len = (size_t)layout.segments * params->lanes *
			    sizeof(struct flowsig_hors_row);
	layout.signer_bytes = flowsig_hors_signer_size(params, &layout);
	layout.verifier_bytes = flowsig_hors_verifier_size(params);
	return layout;
}

void flowsig_hors_signer_init(struct flowsig_hors_key *key, const u8 *secret)
{
	struct signer *signer = container_of(key, struct signer, key);
	const struct flowsig_hors_layout layout = flowsig_hors_layout(&key->params);

	signer->layout = layout;
	signer->next = key->params.lanes;
	for (u32 i = 0; i < 2; i++) {
		signer->segments[i].slot = signer->storage + i * layout.segment;
		segment_start(signer, &signer->segments[i], i);
	}
	signer->free_slots = signer->storage + 2 * layout.segment;
	for (; signer->free_count < layout.slots; signer->free_count++)
		signer->free_slots[signer->free_count] = signer->free_count;
	signer->rows = (void *)(signer->free_slots + layout.slots);
	signer->anchors = memcpy(signer->rows + layout.slots, secret, layout.secret_len);
}

/* NULL unless it is ready. */
static const struct flowsig_hors_row *row_of(const struct signer *signer, u32 epoch)
{
	u32 number = (epoch - signer->key.params.lanes) / signer->layout.segment;
	u32 index = (epoch - signer->key.params.lanes) % signer->layout.segment;
	const struct segment *segment = &signer->segments[number % 2];

	if (segment->number != number || index < segment->low || index < segment->used)
		return NULL;
	return &signer->rows[segment->slot[index]];
}

/* The first unspent epoch that is at most @credit before @present. */
static u32 first_within(const struct signer *signer, u32 present, u32 credit)
{
	return max_t(u32, signer->next, present > credit ? present - credit : 0);
}

static void spend(struct signer *signer, u8 *head, u32 epoch, const struct flowsig_hors_row *row)
{
	signer->next = epoch + 1;
	memcpy(signer->spent_salt, row->salt, sizeof(row->salt));
	put_unaligned_be32(epoch, head);
	memcpy(head + 4, row->salt, sizeof(row->salt));
}

u64 flowsig_hors_delay(const struct flowsig_key *key, u64 now)
{
	const struct signer *signer = signer_of(key);
	const struct flowsig_hors_params *params = &signer->key.params;
	u32 present = flowsig_hors_epoch_at(params, now);
	u32 epoch = first_within(signer, present, params->burst);

	if (epoch > present)
		return flowsig_hors_epoch_start(params, epoch) - now;
	return epoch >= params->epochs || row_of(signer, epoch) ? 0 : RETRY_DELAY;
}

bool flowsig_hors_has_spare(const struct flowsig_key *key, u64 now)
{
	const struct signer *signer = signer_of(key);
	const struct flowsig_hors_params *params = &signer->key.params;

	return signer->next + params->burst <= flowsig_hors_epoch_at(params, now) &&
	       !flowsig_hors_delay(key, now);
}

bool flowsig_hors_signer_is_ready(const struct flowsig_key *key, u64 now)
{
	const struct signer *signer = signer_of(key);
	const struct flowsig_hors_params *params = &signer->key.params;

	return row_of(signer, first_within(signer, flowsig_hors_epoch_at(params, now),
					   params->burst));
}

/* The digest is fixed before the epoch is chosen, and no epoch signs twice. */
int flowsig_hors_sign(struct flowsig_key *key, const u8 digest[FLOWSIG_HASH_LEN], u8 *signature,
		      u64 now, struct flowsig_signature_scratch *scratch)
{
	struct signer *signer = signer_of(key);
	const struct flowsig_hors_params *params = &signer->key.params;
	u32 present = flowsig_hors_epoch_at(params, now), epoch;
	const struct flowsig_hors_row *row;
	u8 chains[FLOWSIG_HORS_PICKS];

	if (!signer->key.signs)
		return -EINVAL;
	epoch = first_within(signer, present, params->burst);
	if (epoch >= params->epochs)
		return -ERANGE;
	row = epoch <= present ? row_of(signer, epoch) : NULL;
	if (!row)
		return -EAGAIN;

	/* The row was made seconds ago. Fetch it from memory while the picks are hashed. */
	for (size_t at = 0; at < sizeof(*row); at += CACHE_LINE)
		__builtin_prefetch((const u8 *)row + at);
	spend(signer, signature, epoch, row);
	flowsig_hors_pick(chains, params, signature, digest);
	signature += FLOWSIG_HORS_HEAD_LEN;
	for (size_t i = 0; i < FLOWSIG_HORS_PICKS; i++)
		memcpy(signature + i * FLOWSIG_HORS_VALUE_LEN, row->values[chains[i]],
		       FLOWSIG_HORS_VALUE_LEN);
	return 0;
}

/* Releases the newest salt whose epoch no signature can use any more. */
size_t flowsig_hors_beacon(struct flowsig_key *key, u8 beacon[FLOWSIG_MAX_BEACON], u64 now)
{
	struct signer *signer = signer_of(key);
	const struct flowsig_hors_params *params = &signer->key.params;
	u32 usable = first_within(signer, flowsig_hors_epoch_at(params, now), params->burst);
	const struct flowsig_hors_row *row = NULL;

	if (usable > signer->next && usable <= params->epochs)
		row = row_of(signer, usable - 1);
	if (row) {
		spend(signer, beacon, usable - 1, row);
	} else if (signer->next > params->lanes) {
		put_unaligned_be32(signer->next - 1, beacon);
		memcpy(beacon + 4, signer->spent_salt, sizeof(signer->spent_salt));
	} else {
		return 0;
	}
	return FLOWSIG_HORS_HEAD_LEN;
}

static void release_below(struct signer *signer, struct segment *segment, u32 index)
{
	for (u32 i = max_t(u32, segment->low, segment->used); i < index; i++)
		signer->free_slots[signer->free_count++] = segment->slot[i];
	segment->used = max_t(u32, segment->used, index);
}

static bool segment_lacks_rows(const struct signer *signer, const struct segment *segment)
{
	return segment->number < signer->layout.segments && segment->low > segment->used;
}

bool flowsig_hors_schedule(struct flowsig_key *key, u64 now)
{
	struct signer *signer = signer_of(key);
	const struct flowsig_hors_params *params = &signer->key.params;
	/* One epoch more than a signature can reach back, for the beacon. */
	u32 wanted = first_within(signer, flowsig_hors_epoch_at(params, now), params->burst + 1) -
		     params->lanes;
	u32 number = wanted / signer->layout.segment;
	struct segment *segment;

	if (signer->scheduled)
		signer->scheduled->low--;
	signer->scheduled = NULL;

	for (u32 n = number; n < number + 2; n++) {
		segment = &signer->segments[n % 2];
		if (segment->number < n) {
			release_below(signer, segment, signer->layout.segment);
			segment_start(signer, segment, n);
		}
	}
	/* A clock that was set back asks for rows that are gone. They stay gone. */
	segment = &signer->segments[signer->segments[1].number < signer->segments[0].number];
	if (segment->number == number)
		release_below(signer, segment, wanted % signer->layout.segment);

	if (!segment_lacks_rows(signer, segment))
		segment = &signer->segments[(segment->number + 1) % 2];
	if (!segment_lacks_rows(signer, segment) || !signer->free_count)
		return false;
	segment->slot[segment->low - 1] = signer->free_slots[--signer->free_count];
	signer->scheduled = segment;
	return true;
}

/* Row @index of a segment, or of its anchor if that is past the end. */
static const struct flowsig_hors_row *source_row(const struct signer *signer,
						 const struct segment *segment, u32 index)
{
	if (index < signer->layout.segment)
		return &signer->rows[segment->slot[index]];
	return &signer->anchors[segment->number * signer->key.params.lanes + index -
				signer->layout.segment];
}

/*
 * Only flowsig_hors_schedule() moves rows, and no signature can reach the one made here before
 * it.
 */
void flowsig_hors_prepare(struct flowsig_key *key)
{
	struct signer *signer = signer_of(key);
	const struct flowsig_hors_params *params = &signer->key.params;
	const struct segment *segment = signer->scheduled;
	u32 index = segment->low - 1;

	flowsig_hors_step_row(&signer->rows[segment->slot[index]], params,
			      params->lanes + segment->number * signer->layout.segment + index,
			      source_row(signer, segment, index + 1),
			      source_row(signer, segment, index + params->lanes), &signer->walk);
}
