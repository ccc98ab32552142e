/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* Reads and writes the fields of a message in turn. Numbers are big-endian. */
#ifndef FLOWSIG_PROTO_CONTROL_CURSOR_H
#define FLOWSIG_PROTO_CONTROL_CURSOR_H

#include "core/base/range.h"

/* A place in a message. Once it has run past the end it stays failed, and moves no bytes. */
struct cursor {
	size_t at;
	size_t len;
	bool failed;
};

static inline bool cursor_advance(struct cursor *cursor, size_t len)
{
	cursor->failed |= len > cursor->len - cursor->at;
	if (!cursor->failed)
		cursor->at += len;
	return !cursor->failed;
}

static inline void put_bytes(u8 *message, struct cursor *cursor, const void *bytes, size_t len)
{
	if (cursor_advance(cursor, len))
		memcpy(message + cursor->at - len, bytes, len);
}

static inline void put_number(u8 *message, struct cursor *cursor, u64 value, size_t len)
{
	u8 bytes[8];

	put_unaligned_be64(value, bytes);
	put_bytes(message, cursor, bytes + sizeof(bytes) - len, len);
}

static inline const u8 *get_bytes(const u8 *message, struct cursor *cursor, size_t len)
{
	return cursor_advance(cursor, len) ? message + cursor->at - len : NULL;
}

static inline void get_copy(void *to, const u8 *message, struct cursor *cursor, size_t len)
{
	if (cursor_advance(cursor, len))
		memcpy(to, message + cursor->at - len, len);
}

static inline u64 get_number(const u8 *message, struct cursor *cursor, size_t len)
{
	const u8 *bytes = get_bytes(message, cursor, len);
	u64 value = 0;

	for (size_t i = 0; bytes && i < len; i++)
		value = value << 8 | bytes[i];
	return value;
}

static inline void put_prefix(u8 *message, struct cursor *cursor,
			      const struct flowsig_prefix *prefix)
{
	put_bytes(message, cursor, prefix->addr, sizeof(prefix->addr));
	put_number(message, cursor, prefix->len, 1);
}

static inline void put_range(u8 *message, struct cursor *cursor, const struct flowsig_range *range)
{
	put_prefix(message, cursor, &range->prefix);
	put_number(message, cursor, range->port_min, 2);
	put_number(message, cursor, range->port_max, 2);
}

static inline void get_prefix(struct flowsig_prefix *prefix, const u8 *message,
			      struct cursor *cursor)
{
	get_copy(prefix->addr, message, cursor, sizeof(prefix->addr));
	prefix->len = get_number(message, cursor, 1);
}

static inline void get_range(struct flowsig_range *range, const u8 *message, struct cursor *cursor)
{
	get_prefix(&range->prefix, message, cursor);
	range->port_min = get_number(message, cursor, 2);
	range->port_max = get_number(message, cursor, 2);
}

#endif
