// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>

#include "capture/order.h"

#define ALL_INTERFACES	(-1)
/* That a later packet can still fill. Past either, the oldest stay counted as they are. */
#define MAX_RUN_GAPS	4096
#define MAX_GAPS	(1 << 20)

/* One stream within one session, on one interface or on all. */
struct flowsig_run {
	struct flowsig_stream_key key;
	struct flowsig_run *all;
	u64 highest;
	u64 frame;	/* of that on one interface, and on all the earliest; 0 before the first */

	/* The rest are of all. */
	struct flowsig_sequence_faults *faults;
	u64 lowest;
	u64 first_signed;
	u64 last_signed;
	size_t gap_count;
	struct gap {
		u64 start;
		u64 end;
	} *gaps;	/* in order */
};

void flowsig_order_init(struct flowsig_order *order)
{
	*order = (struct flowsig_order){ .runs = FLOWSIG_MAP(struct flowsig_run,
							     2 * FLOWSIG_MAX_STREAMS) };
}

void flowsig_order_uninit(struct flowsig_order *order)
{
	for (size_t i = 0; i < order->runs.count; i++)
		free(((struct flowsig_run *)order->runs.items[i])->gaps);
	flowsig_map_uninit(&order->runs);
}

static struct flowsig_run *run_of(struct flowsig_order *order,
				  const struct flowsig_rx_packet *packet)
{
	struct flowsig_stream_key key = flowsig_stream_key_of(packet, &packet->result.header);
	struct flowsig_run *run = order->last;

	if (!run || !flowsig_key_equal(&run->key, &key, sizeof(key)))
		run = flowsig_map_get(&order->runs, &key);
	key.ifindex = ALL_INTERFACES;
	if (run && !run->all)
		run->all = flowsig_map_get(&order->runs, &key);
	order->last = run;
	return run && run->all ? run : NULL;
}

static void gap_remove(struct flowsig_order *order, struct flowsig_run *run, size_t at)
{
	memmove(run->gaps + at, run->gaps + at + 1, (--run->gap_count - at) * sizeof(*run->gaps));
	order->gap_count--;
}

static void gap_insert(struct flowsig_order *order, struct flowsig_run *run, size_t at,
		       struct gap gap)
{
	struct gap *gaps;

	if (gap.start == gap.end)
		return;
	if (run->gap_count == MAX_RUN_GAPS || order->gap_count == MAX_GAPS) {
		if (!at--)
			return;
		gap_remove(order, run, 0);
	}
	gaps = reallocarray(run->gaps, run->gap_count + 1, sizeof(*gaps));
	if (!gaps)
		return;
	run->gaps = gaps;
	memmove(gaps + at + 1, gaps + at, (run->gap_count++ - at) * sizeof(*gaps));
	gaps[at] = gap;
	order->gap_count++;
}

/* Returns how many more are missing. */
static s64 number_add(struct flowsig_order *order, struct flowsig_run *run, u64 sequence)
{
	size_t at = run->gap_count;
	struct gap gap;

	if (sequence > run->highest) {
		gap = (struct gap){ run->highest + 1, sequence };
		run->highest = sequence;
	} else if (sequence < run->lowest) {
		gap = (struct gap){ sequence + 1, run->lowest };
		run->lowest = sequence;
		at = 0;
	} else {
		while (at && run->gaps[at - 1].start > sequence)
			at--;
		if (!at-- || run->gaps[at].end <= sequence)
			return 0;
		gap = run->gaps[at];
		gap_remove(order, run, at);
		gap_insert(order, run, at, (struct gap){ sequence + 1, gap.end });
		gap_insert(order, run, min_t(size_t, at, run->gap_count),
			   (struct gap){ gap.start, sequence });
		return -1;
	}
	gap_insert(order, run, at, gap);
	return gap.end - gap.start;
}

/* Packets that had to wait are decided late, so it is their frames that give the order. */
bool flowsig_order_note(struct flowsig_order *order, const struct flowsig_rx_packet *packet,
			u64 number, struct flowsig_sequence_faults *faults)
{
	u64 sequence = packet->result.sequence, time = packet->result.header.time;
	struct flowsig_run *run = run_of(order, packet), *all;

	if (!run)
		return false;
	all = run->all;
	if (!all->faults) {
		all->faults = faults;
		all->lowest = sequence;
		all->highest = sequence;
		all->first_signed = time;
	}
	all->faults->missing += number_add(order, all, sequence);
	all->first_signed = min_t(u64, all->first_signed, time);
	all->last_signed = max_t(u64, all->last_signed, time);
	if (!number)
		return true;
	all->frame = min_t(u64, all->frame ?: number, number);
	if (run->frame)
		faults->reordered += (sequence > run->highest) != (number > run->frame);
	if (!run->frame || sequence > run->highest) {
		run->highest = sequence;
		run->frame = number;
	}
	return true;
}

static int by_stream_and_time(const void *first, const void *second)
{
	const struct flowsig_run *a = *(void *const *)first, *b = *(void *const *)second;

	if (a->faults != b->faults)
		return (uintptr_t)a->faults < (uintptr_t)b->faults ? -1 : 1;
	return (a->first_signed > b->first_signed) - (a->first_signed < b->first_signed);
}

/* A stream's numbers go on from one session to the next, and a new stream's start at 0. */
void flowsig_order_close(struct flowsig_order *order)
{
	const struct flowsig_run *before = NULL;

	if (order->runs.count)
		qsort(order->runs.items, order->runs.count, sizeof(void *), by_stream_and_time);
	for (size_t i = 0; i < order->runs.count; i++) {
		const struct flowsig_run *run = order->runs.items[i];
		bool same = before && before->faults == run->faults;

		if (run->faults && same && before->last_signed <= run->first_signed) {
			bool goes_on = run->key.stream == before->key.stream &&
				       run->lowest > before->highest;

			run->faults->missing += run->lowest - (goes_on ? before->highest + 1 : 0);
			run->faults->restarts += !goes_on;
			run->faults->reordered += run->frame && run->frame < before->frame;
		}
		if (!same || run->last_signed >= before->last_signed)
			before = run;
	}
}
