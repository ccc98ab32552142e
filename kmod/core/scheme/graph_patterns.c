// SPDX-License-Identifier: GPL-2.0 OR MIT
/* EMSS, the augmented chain and piggybacking. docs/schemes.md says what each promises. */
#include "graph.h"

/*
 * EMSS, after Perrig, Canetti, Tygar and Song: a packet links to earlier ones, at
 * distances drawn for each block. The seal lists as many last packets as the
 * longest distance, so with no loss every packet is reached.
 */

static bool emss_takes(const struct flowsig_pattern *pattern)
{
	return pattern->emss.hashes && pattern->emss.hashes <= FLOWSIG_MAX_EMSS_HASHES &&
	       pattern->emss.signed_hashes >= pattern->emss.hashes &&
	       pattern->emss.signed_hashes <= FLOWSIG_MAX_LINKS && !pattern->numbers[2] &&
	       flowsig_graph_takes(pattern);
}

static unsigned int emss_hold(const struct flowsig_pattern *pattern)
{
	return 1;
}

static unsigned int emss_most_links(const struct flowsig_pattern *pattern)
{
	return pattern->emss.hashes;
}

static unsigned int in_order(const struct flowsig_span *span, unsigned int step)
{
	return span->first + step;
}

/* One distance from each equal part of the range, so that they seldom fall in one burst. */
static unsigned int emss_packet_links(u8 *links, const struct flowsig_span *span,
				      unsigned int index)
{
	unsigned int hashes = span->pattern->emss.hashes, range = span->pattern->emss.signed_hashes;
	unsigned int count = 0;

	for (unsigned int i = 0; i < hashes; i++) {
		unsigned int low = i * range / hashes, high = (i + 1) * range / hashes;
		unsigned int distance = 1 + low + span->dice[i] * (high - low) / 256;

		if (distance <= index)
			links[count++] = index - distance;
	}
	return count;
}

static unsigned int emss_seal_links(u8 *links, const struct flowsig_span *span)
{
	unsigned int count = min_t(unsigned int, span->pattern->emss.signed_hashes, span->count);

	for (unsigned int i = 0; i < count; i++)
		links[i] = span->count - count + i;
	return count;
}

const struct flowsig_scheme flowsig_emss = {
	.kind = FLOWSIG_KIND_EMSS,
	.name = "emss",
	.takes = emss_takes,
	.graph = &(const struct flowsig_graph){
		.hold = emss_hold,
		.most_links = emss_most_links,
		.order = in_order,
		.packet_links = emss_packet_links,
		.seal_links = emss_seal_links,
	},
	FLOWSIG_GRAPH_OPERATIONS,
};

/*
 * The augmented chain, after Golle and Modadugu. Every p-th packet is on the
 * chain, and is linked from the next one there and from the a-th next. Those
 * between form nested pairs, each linked from both of the pair around it. One
 * burst cannot cut a packet off on both sides.
 */

static bool augchain_takes(const struct flowsig_pattern *pattern)
{
	return pattern->augchain.a >= 2 && pattern->augchain.a <= FLOWSIG_MAX_LINKS - 2 &&
	       pattern->augchain.p && !pattern->numbers[2] && flowsig_graph_takes(pattern);
}

static unsigned int augchain_hold(const struct flowsig_pattern *pattern)
{
	return pattern->augchain.p;
}

static unsigned int augchain_most_links(const struct flowsig_pattern *pattern)
{
	return 2 + 2 * min_t(unsigned int, pattern->augchain.p - 1, 2);
}

/* From the innermost pair outwards, and the chain's packet last. */
static unsigned int augchain_order(const struct flowsig_span *span, unsigned int step)
{
	unsigned int outside = span->count - span->first - 1 - step;

	return outside & 1 ? span->count - 1 - outside / 2 : span->first + outside / 2;
}

/* Appends the pair that lies just inside @left and @right. */
static unsigned int link_inside(u8 *links, unsigned int count, unsigned int left,
				unsigned int right)
{
	if (left + 1 < right)
		links[count++] = left + 1;
	if (left + 2 < right)
		links[count++] = right - 1;
	return count;
}

static unsigned int augchain_packet_links(u8 *links, const struct flowsig_span *span,
					  unsigned int index)
{
	unsigned int a = span->pattern->augchain.a, p = span->pattern->augchain.p;
	unsigned int mirror = span->first + span->count - index;
	unsigned int count = link_inside(links, 0, min_t(unsigned int, index, mirror),
					 max_t(unsigned int, index, mirror));

	if (index != span->first || !index)
		return count;
	count = link_inside(links, count, index - p, index);
	links[count++] = index - p;
	if (index >= a * p)
		links[count++] = index - a * p;
	return count;
}

/* The seal stands in for the chain's next a packets. */
static unsigned int augchain_seal_links(u8 *links, const struct flowsig_span *span)
{
	unsigned int p = span->pattern->augchain.p, last = (span->count - 1) / p * p;
	unsigned int count = link_inside(links, 0, last, span->count);

	for (unsigned int i = 0; i < span->pattern->augchain.a && i * p <= last; i++)
		links[count++] = last - i * p;
	return count;
}

const struct flowsig_scheme flowsig_augchain = {
	.kind = FLOWSIG_KIND_AUGCHAIN,
	.name = "augchain",
	.takes = augchain_takes,
	.graph = &(const struct flowsig_graph){
		.hold = augchain_hold,
		.most_links = augchain_most_links,
		.order = augchain_order,
		.packet_links = augchain_packet_links,
		.seal_links = augchain_seal_links,
	},
	FLOWSIG_GRAPH_OPERATIONS,
};

/*
 * Piggybacking, after Miner and Staddon. Packet j is of class j mod r, and only
 * class 0 carries links. Each packet is linked from one more of the nearest
 * earlier carriers than its class's bursts can take. The seal goes first, and
 * stands in for carriers before the block.
 */

unsigned int flowsig_piggyback_bursts(const struct flowsig_pattern *pattern, unsigned int class)
{
	unsigned int classes = pattern->piggyback.classes;

	return DIV_ROUND_UP(pattern->piggyback.bursts * (classes - class), classes);
}

static unsigned int carriers_of(const struct flowsig_pattern *pattern, unsigned int class)
{
	return 1 + flowsig_piggyback_bursts(pattern, class) *
		   DIV_ROUND_UP(pattern->piggyback.burst, pattern->piggyback.classes);
}

static unsigned int piggyback_most_links(const struct flowsig_pattern *pattern)
{
	unsigned int count = 0;

	for (unsigned int class = 0; class < pattern->piggyback.classes; class++)
		count += carriers_of(pattern, class);
	return count;
}

static bool piggyback_takes(const struct flowsig_pattern *pattern)
{
	return pattern->piggyback.classes && pattern->piggyback.burst &&
	       pattern->piggyback.bursts && piggyback_most_links(pattern) <= FLOWSIG_MAX_LINKS &&
	       flowsig_graph_takes(pattern);
}

static unsigned int backwards(const struct flowsig_span *span, unsigned int step)
{
	return span->count - 1 - step;
}

/* The links of the carrier at @from, which for the seal lies before the block. */
static unsigned int links_from(u8 *links, const struct flowsig_span *span, int from)
{
	int classes = span->pattern->piggyback.classes;
	unsigned int count = 0;

	for (int class = 0; class < classes; class++) {
		int next = from + (class ?: classes);

		for (unsigned int i = carriers_of(span->pattern, class); i; i--, next += classes)
			if (next >= 0 && next < (int)span->count)
				links[count++] = next;
	}
	return count;
}

static unsigned int piggyback_packet_links(u8 *links, const struct flowsig_span *span,
					   unsigned int index)
{
	return index % span->pattern->piggyback.classes ? 0 : links_from(links, span, index);
}

static unsigned int piggyback_seal_links(u8 *links, const struct flowsig_span *span)
{
	return links_from(links, span, -span->pattern->piggyback.classes);
}

const struct flowsig_scheme flowsig_piggyback = {
	.kind = FLOWSIG_KIND_PIGGYBACK,
	.name = "piggyback",
	.takes = piggyback_takes,
	.graph = &(const struct flowsig_graph){
		.most_links = piggyback_most_links,
		.order = backwards,
		.packet_links = piggyback_packet_links,
		.seal_links = piggyback_seal_links,
	},
	FLOWSIG_GRAPH_OPERATIONS,
};
