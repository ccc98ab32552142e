// SPDX-License-Identifier: GPL-2.0 OR MIT
#include "range.h"

static u64 top_bits(int count)
{
	if (count <= 0)
		return 0;
	return count >= 64 ? U64_MAX : U64_MAX << (64 - count);
}

void flowsig_addr_mask(u8 out[16], const u8 addr[16], unsigned int len)
{
	put_unaligned_be64(get_unaligned_be64(addr) & top_bits(len), out);
	put_unaligned_be64(get_unaligned_be64(addr + 8) & top_bits((int)len - 64), out + 8);
}

bool flowsig_prefix_covers(const struct flowsig_prefix *prefix, const u8 addr[16])
{
	u8 masked[16];

	flowsig_addr_mask(masked, addr, prefix->len);
	return !memcmp(masked, prefix->addr, sizeof(masked)) &&
	       flowsig_addr_is_ipv4(addr) == flowsig_addr_is_ipv4(prefix->addr);
}

bool flowsig_sources_cover(const struct flowsig_prefix *sources, size_t count,
			   const struct flowsig_endpoints *ends)
{
	for (size_t i = 0; i < count; i++)
		if (flowsig_prefix_covers(&sources[i], ends->source))
			return flowsig_addr_is_ipv4(ends->source) ==
			       flowsig_addr_is_ipv4(ends->group);
	return false;
}

bool flowsig_prefix_is_valid(const struct flowsig_prefix *prefix)
{
	return prefix->len <= 128 && flowsig_prefix_covers(prefix, prefix->addr) &&
	       !(prefix->reserved[0] | prefix->reserved[1] | prefix->reserved[2]);
}

bool flowsig_prefix_is_multicast(const struct flowsig_prefix *prefix)
{
	unsigned int shortest = flowsig_addr_is_ipv4(prefix->addr) ? FLOWSIG_IPV4_PREFIX + 4 : 8;

	return flowsig_addr_is_multicast(prefix->addr) && prefix->len >= shortest;
}

bool flowsig_range_is_valid(const struct flowsig_range *range)
{
	return flowsig_prefix_is_valid(&range->prefix) && range->port_min &&
	       range->port_min <= range->port_max;
}

bool flowsig_range_overlaps(const struct flowsig_range *a, const struct flowsig_range *b)
{
	return a->port_min <= b->port_max && b->port_min <= a->port_max &&
	       (flowsig_prefix_covers(&a->prefix, b->prefix.addr) ||
		flowsig_prefix_covers(&b->prefix, a->prefix.addr));
}

bool flowsig_ranges_overlap(const struct flowsig_range *a, size_t a_count,
			    const struct flowsig_range *b, size_t b_count)
{
	for (size_t i = 0; i < a_count; i++)
		for (size_t j = 0; j < b_count; j++)
			if (flowsig_range_overlaps(&a[i], &b[j]))
				return true;
	return false;
}

bool flowsig_ranges_cover(const struct flowsig_range *ranges, size_t count, const u8 addr[16],
			  u16 port)
{
	for (size_t i = 0; i < count; i++)
		if (port >= ranges[i].port_min && port <= ranges[i].port_max &&
		    flowsig_prefix_covers(&ranges[i].prefix, addr))
			return true;
	return false;
}
