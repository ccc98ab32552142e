/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* Address prefixes and port ranges, as the module and the programs both judge them. */
#ifndef FLOWSIG_CORE_BASE_RANGE_H
#define FLOWSIG_CORE_BASE_RANGE_H

#include "../../uapi/flowsig.h"
#include "wire.h"

#define FLOWSIG_IPV4_PREFIX 96

static inline bool flowsig_addr_is_ipv4(const u8 addr[16])
{
	return !get_unaligned_be64(addr) && get_unaligned_be32(addr + 8) == 0xffff;
}

static inline bool flowsig_addr_is_multicast(const u8 addr[16])
{
	return flowsig_addr_is_ipv4(addr) ? addr[12] >> 4 == 0xe : addr[0] == 0xff;
}

/* Copies the first @len bits of @addr, and zeroes the rest. */
void flowsig_addr_mask(u8 out[16], const u8 addr[16], unsigned int len);

bool flowsig_prefix_is_valid(const struct flowsig_prefix *prefix);
bool flowsig_prefix_is_multicast(const struct flowsig_prefix *prefix);
bool flowsig_prefix_covers(const struct flowsig_prefix *prefix, const u8 addr[16]);
/* Whether they cover the source. An IPv6 packet cannot borrow an IPv4 address. */
bool flowsig_sources_cover(const struct flowsig_prefix *sources, size_t count,
			   const struct flowsig_endpoints *ends);

bool flowsig_range_is_valid(const struct flowsig_range *range);
bool flowsig_range_overlaps(const struct flowsig_range *a, const struct flowsig_range *b);
bool flowsig_ranges_overlap(const struct flowsig_range *a, size_t a_count,
			    const struct flowsig_range *b, size_t b_count);
bool flowsig_ranges_cover(const struct flowsig_range *ranges, size_t count, const u8 addr[16],
			  u16 port);

#endif
