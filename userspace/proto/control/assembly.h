/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* Announcements being put together from their parts, which anyone may have sent. */
#ifndef FLOWSIG_PROTO_CONTROL_ASSEMBLY_H
#define FLOWSIG_PROTO_CONTROL_ASSEMBLY_H

#include "core/base/parts.h"

#define FLOWSIG_MAX_ASSEMBLIES 128

/* All zero is an empty table. When it is full, the one that has waited longest gives way. */
struct flowsig_assemblies {
	u64 parts_taken;
	struct flowsig_assembly {
		struct flowsig_parts parts;
		u32 present;
		u64 touched;	/* 0: free */
		u8 message[FLOWSIG_MAX_ANNOUNCEMENT];
	} at[FLOWSIG_MAX_ASSEMBLIES];
};

/*
 * Takes a part. If it was the last one missing, returns the length of the unchecked
 * announcement at @whole, which lasts until the next call. Otherwise 0, or -EBADMSG.
 */
int flowsig_assemblies_add(struct flowsig_assemblies *table, const u8 *message, size_t len,
			   const u8 **whole);

#endif
