// SPDX-License-Identifier: GPL-2.0 OR MIT
#include "replay.h"

static unsigned int word_of(u64 sequence)
{
	return sequence % FLOWSIG_REPLAY_WINDOW / 64;
}

static u64 bit_of(u64 sequence)
{
	return 1ULL << (sequence % 64);
}

bool flowsig_replay_is_new(const struct flowsig_replay *window, u64 sequence)
{
	if (sequence >= window->next)
		return true;
	return !flowsig_replay_is_behind(window, sequence) &&
	       !(window->seen[word_of(sequence)] & bit_of(sequence));
}

/* The skipped numbers take over the bits of those that leave the window. */
static void skip(struct flowsig_replay *window, u64 from, u64 count)
{
	count = min_t(u64, count, FLOWSIG_REPLAY_WINDOW);
	while (count) {
		unsigned int run = min_t(u64, count, 64 - from % 64);
		u64 bits = run < 64 ? (1ULL << run) - 1 : U64_MAX;

		window->seen[word_of(from)] &= ~(bits << (from % 64));
		from += run;
		count -= run;
	}
}

s64 flowsig_replay_accept(struct flowsig_replay *window, u64 sequence)
{
	s64 missing = -1;

	if (!window->next) {
		window->lowest = sequence;
		window->next = sequence;
	}
	if (sequence >= window->next) {
		missing = sequence - window->next;
		skip(window, window->next, sequence - window->next);
		window->next = sequence + 1;
	} else if (sequence < window->lowest) {
		missing = window->lowest - sequence - 1;
		window->lowest = sequence;
	}
	window->seen[word_of(sequence)] |= bit_of(sequence);
	return missing;
}
