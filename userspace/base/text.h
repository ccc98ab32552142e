/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* Numbers, durations, times and addresses, to and from the text that people write. */
#ifndef FLOWSIG_BASE_TEXT_H
#define FLOWSIG_BASE_TEXT_H

#include <time.h>

#include "base/log.h"
#include "core/base/range.h"

#define USEC_PER_SEC	1000000ULL

/* A format for input in a message: however long it is, the cause after it must fit. */
#define FLOWSIG_QUOTED	"'%.128s'"

/* Returned by value, so that flowsig_x_text(x).s serves as an argument. */
struct flowsig_text {
	char s[128];
};

/* Each parser takes the whole string, and returns 0 or -EINVAL. */
int flowsig_number_parse(u64 *value, const char *text, u64 min, u64 max,
			 struct flowsig_error *error);
int flowsig_duration_parse(u64 *us, const char *text, u64 min, u64 max,
			   struct flowsig_error *error);
int flowsig_time_parse(u64 *ns, const char *text, struct flowsig_error *error);
int flowsig_prefix_parse(struct flowsig_prefix *prefix, const char *text,
			 struct flowsig_error *error);
int flowsig_interface_parse(struct flowsig_interface *interface, const char *text,
			    struct flowsig_error *error);
/* Without @need_ports, a bare prefix stands for all of its ports. */
int flowsig_range_parse(struct flowsig_range *range, const char *text, bool need_ports,
			struct flowsig_error *error);

struct flowsig_text flowsig_duration_text(u64 us);
/* In whole seconds. */
struct flowsig_text flowsig_time_text(u64 ns);
struct flowsig_text flowsig_prefix_text(const struct flowsig_prefix *prefix);
struct flowsig_text flowsig_ports_text(const struct flowsig_range *range);
struct flowsig_text flowsig_range_text(const struct flowsig_range *range);
/* Of at most 63 bytes. */
struct flowsig_text flowsig_hex_text(const u8 *bytes, size_t len);
/* For a flow or a certificate. */
#define FLOWSIG_NAME_RULE "1 to 63 of A-Z a-z 0-9 _ . - (not first)"
bool flowsig_name_is_valid(const char *name);
/* To the second below a minute, and in two units above. */
struct flowsig_text flowsig_age_text(u64 ns);
/*
 * The kernel takes any bytes for the name of a flow or an interface. One that would need
 * quoting anywhere, which no config can give, comes out in hexadecimal.
 */
struct flowsig_text flowsig_name_text(const char *name);

static inline u64 flowsig_clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * NSEC_PER_SEC + now.tv_nsec;
}

#endif
