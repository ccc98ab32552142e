// SPDX-License-Identifier: GPL-2.0 OR MIT
#include <arpa/inet.h>
#include <ctype.h>
#include <inttypes.h>
#include <sodium.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"
#include "base/text_guess.h"

#define DIGITS		"0123456789"
#define LAST_SECOND	7258118399LL	/* of 2199; its nanoseconds fit in 63 bits */
#define BLANKS		" \t"

static const struct {
	u64 us;
	const char *names[7];	/* the first is printed */
} units[] = {
	{ 86400 * USEC_PER_SEC, { "d", "day", "days" } },
	{ 3600 * USEC_PER_SEC, { "h", "hr", "hour", "hours" } },
	{ 60 * USEC_PER_SEC, { "m", "min", "mins", "minute", "minutes" } },
	{ USEC_PER_SEC, { "s", "sec", "secs", "second", "seconds" } },
	{ 1000, { "ms", "msec", "millisecond", "milliseconds" } },
	{ 1, { "us", "usec", "microsecond", "microseconds", "\u00b5s", "\u03bcs" } },
};

static FLOWSIG_PRINTF(1, 2) struct flowsig_text text_of(const char *format, ...)
{
	struct flowsig_text text;
	va_list args;

	va_start(args, format);
	vsnprintf(text.s, sizeof(text.s), format, args);
	va_end(args);
	return text;
}

static int refuse(const char *text, const char *cause, struct flowsig_error *error)
{
	return flowsig_error_set(error, -EINVAL, FLOWSIG_QUOTED " %s", text, cause);
}

static const char *number_advice(const char *text)
{
	if (isdigit((u8)*text) && strpbrk(text, ",._'" BLANKS) &&
	    !text[strspn(text, DIGITS ",._'" BLANKS)])
		return "; write one whole number, with no separators";
	if (strpbrk(text, DIGITS) && strpbrk(text, "abcdef") &&
	    !text[strspn(text, DIGITS "abcdef")])
		return "; hexadecimal needs 0x before it";
	return "";
}

int flowsig_number_parse(u64 *value, const char *text, u64 min, u64 max,
			 struct flowsig_error *error)
{
	bool hex = !strncmp(text, "0x", 2);
	const char *digits = hex ? text + 2 : text;

	/* strtoull() alone would take signs and spaces. */
	if (*digits && !digits[strspn(digits, hex ? DIGITS "abcdefABCDEF" : DIGITS)]) {
		errno = 0;
		*value = strtoull(digits, NULL, hex ? 16 : 10);
		if (!errno && *value >= min && *value <= max)
			return 0;
	}
	return flowsig_error_set(error, -EINVAL,
				 FLOWSIG_QUOTED " is not a number from %" PRIu64 " to %" PRIu64
						"%s",
				 text, min, max, number_advice(text));
}

/* Returns 0 if there is no such unit, and then @guess has the nearest. */
static u64 unit_find(struct flowsig_guess *guess)
{
	for (size_t i = 0; i < ARRAY_SIZE(units); i++) {
		for (const char *const *name = units[i].names; *name; name++) {
			if (!strcmp(guess->word, *name))
				return units[i].us;
			/* One letter tells short names apart, so a guess would mislead. */
			if (strlen(*name) > 3)
				flowsig_guess_offer(guess, *name);
		}
	}
	return 0;
}

static int refuse_duration(const char *text, const struct flowsig_guess *unit,
			   struct flowsig_error *error)
{
	const char *rest = unit->word;

	if (*rest == ',')
		return refuse(text, "has a comma, which may mark decimals or thousands; write 1.5s or 1500ms",
			      error);
	if (*text == '-')
		return refuse(text, "is negative", error);
	if (rest > text && !*rest)
		return refuse(text, "has no unit; add us, ms, s, m, h or d", error);
	if (rest > text && isalpha((u8)*rest) && strpbrk(rest, DIGITS))
		return refuse(text, "has several parts; use one unit, as in 90m or 1.5h", error);
	return flowsig_error_set(error, -EINVAL,
				 FLOWSIG_QUOTED
				 " is not a number with a unit (us, ms, s, m, h or d)%s",
				 text, rest > text ? flowsig_guess_text(unit).s : "");
}

int flowsig_duration_parse(u64 *us, const char *text, u64 min, u64 max, struct flowsig_error *error)
{
	size_t whole = strspn(text, DIGITS), places = 0;
	const char *name = text + whole;
	struct flowsig_guess guess = {};
	u64 unit, scale = 1;
	bool overflow = false;

	if (*name == '.') {
		places = strspn(name + 1, DIGITS);
		name += places ? 1 + places : 0;
	}
	guess.word = name + strspn(name, BLANKS);
	unit = strcmp(text, "0") ? unit_find(&guess) : 1;
	if (!(whole + places) || !unit)
		return refuse_duration(text, &guess, error);

	*us = 0;
	for (const char *c = text; c < name; c++)
		if (*c != '.')
			overflow |= __builtin_mul_overflow(*us, 10, us) ||
				    __builtin_add_overflow(*us, *c - '0', us);
	while (places--)
		overflow |= __builtin_mul_overflow(scale, 10, &scale);
	if (overflow || __builtin_mul_overflow(*us, unit, us) || *us / scale < min ||
	    *us / scale > max)
		return flowsig_error_set(error, -EINVAL, FLOWSIG_QUOTED " is not from %s to %s",
					 text, flowsig_duration_text(min).s,
					 flowsig_duration_text(max).s);
	if (*us % scale)
		return refuse(text, "is finer than a microsecond", error);
	*us /= scale;
	return 0;
}

struct flowsig_text flowsig_duration_text(u64 us)
{
	size_t i = 0;

	if (!us)
		return text_of("0");
	while (us % units[i].us)
		i++;
	return text_of("%" PRIu64 "%s", us / units[i].us, units[i].names[0]);
}

static bool calendar_parse(s64 *seconds, const char *text, const char *format)
{
	struct tm tm = {}, given;
	const char *end = strptime(text, format, &tm);

	if (!end || *end)
		return false;
	given = tm;
	*seconds = timegm(&tm) - given.tm_gmtoff;
	/* timegm() turns 30 February into a day of March. */
	return tm.tm_mday == given.tm_mday;
}

int flowsig_time_parse(u64 *ns, const char *text, struct flowsig_error *error)
{
	s64 seconds;

	if (*text == '@' && !flowsig_number_parse(ns, text + 1, 0, LAST_SECOND, error))
		seconds = *ns;
	else if (calendar_parse(&seconds, text, "%Y-%m-%dT%H:%M:%S"))
		return refuse(text, "has no time zone; add Z for UTC, or an offset like +01:00",
			      error);
	else if (!calendar_parse(&seconds, text, "%Y-%m-%d") &&
		 !calendar_parse(&seconds, text, "%Y-%m-%dT%H:%M:%S%z"))
		return refuse(text, "is not a time like 2030-01-31 or 2030-01-31T12:00:00Z", error);
	if (seconds < 0 || seconds > LAST_SECOND)
		return refuse(text, "is not in the years 1970 to 2199", error);
	*ns = seconds * NSEC_PER_SEC;
	return 0;
}

struct flowsig_text flowsig_time_text(u64 ns)
{
	time_t seconds = ns / NSEC_PER_SEC;
	struct flowsig_text text;
	struct tm tm;

	strftime(text.s, sizeof(text.s), "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&seconds, &tm));
	return text;
}

static const char *address_fault(const char *text)
{
	if (strchr(text, '%'))
		return "names an interface; leave that out, since a flow covers them all";
	if (!text[strspn(text, DIGITS ".")])
		for (const char *c = text; *c; c++)
			if (*c == '0' && (c == text || c[-1] == '.') && isdigit((u8)c[1]))
				return "has a leading zero, which some programs read as octal";
	return "is not an IP address";
}

int flowsig_prefix_parse(struct flowsig_prefix *prefix, const char *text,
			 struct flowsig_error *error)
{
	struct flowsig_text address = text_of("%s", text);
	char *length = strchr(address.s, '/');
	unsigned int offset = 0;
	u64 len;

	if (strlen(text) >= sizeof(address.s))
		return refuse(text, "is too long for an address", error);
	if (length)
		*length++ = '\0';

	*prefix = (struct flowsig_prefix){ .addr = { [10] = 0xff, [11] = 0xff } };
	if (inet_pton(AF_INET, address.s, prefix->addr + 12) == 1)
		offset = FLOWSIG_IPV4_PREFIX;
	else if (inet_pton(AF_INET6, address.s, prefix->addr) != 1)
		return refuse(address.s, address_fault(address.s), error);
	else if (flowsig_addr_is_ipv4(prefix->addr))
		return flowsig_error_set(error, -EINVAL, "write '%s' as plain IPv4", address.s);

	if (length && strchr(length, '.'))
		return refuse(text, "has a netmask; give a length, as in 10.0.0.0/8", error);
	len = 128 - offset;
	if (length && flowsig_number_parse(&len, length, 0, 128 - offset, error))
		return flowsig_error_wrap(error, -EINVAL, "prefix length");
	prefix->len = offset + len;
	if (flowsig_prefix_is_valid(prefix))
		return 0;
	flowsig_addr_mask(prefix->addr, prefix->addr, prefix->len);
	return flowsig_error_set(error, -EINVAL,
				 "'%s' has bits set past its length; the prefix is %s",
				 text, flowsig_prefix_text(prefix).s);
}

struct flowsig_text flowsig_prefix_text(const struct flowsig_prefix *prefix)
{
	bool ipv4 = flowsig_addr_is_ipv4(prefix->addr);
	char address[INET6_ADDRSTRLEN];

	inet_ntop(ipv4 ? AF_INET : AF_INET6, prefix->addr + (ipv4 ? 12 : 0), address,
		  sizeof(address));
	if (prefix->len == 128)
		return text_of("%s", address);
	return text_of("%s/%d", address, prefix->len - (ipv4 ? FLOWSIG_IPV4_PREFIX : 0));
}

static int ports_parse(struct flowsig_range *range, char *text, struct flowsig_error *error)
{
	char *last = strchr(text, '-');
	u64 min, max;

	if (last)
		*last++ = '\0';
	if (flowsig_number_parse(&min, text, 1, U16_MAX, error) ||
	    flowsig_number_parse(&max, last ?: text, min, U16_MAX, error))
		return flowsig_error_wrap(error, -EINVAL, "port");
	range->port_min = min;
	range->port_max = max;
	return 0;
}

int flowsig_interface_parse(struct flowsig_interface *interface, const char *text,
			    struct flowsig_error *error)
{
	const char *cause = NULL;

	if (strpbrk(text, ", \t"))
		cause = "give each on a line of its own";
	else if (strchr(text, '*'))
		cause = "there are no wildcards";
	else if (strchr(text, ':'))
		cause = "leave out the label after ':'";
	else if (strlen(text) >= sizeof(interface->name))
		cause = "one has at most 15 characters";
	else if (!text[strspn(text, ".")] || strpbrk(text, "/#;='") ||
		 strcmp(flowsig_name_text(text).s, text))
		cause = "see 'ip link'";
	if (cause)
		return flowsig_error_set(error, -EINVAL,
					 FLOWSIG_QUOTED " is not the name of an interface; %s",
					 text, cause);
	*interface = (struct flowsig_interface){};
	memcpy(interface->name, text, strlen(text));
	return 0;
}

int flowsig_range_parse(struct flowsig_range *range, const char *text, bool need_ports,
			struct flowsig_error *error)
{
	struct flowsig_text copy = text_of("%s", text);
	char *prefix = copy.s, *ports = strchr(prefix, ':');

	if (strlen(text) >= sizeof(copy.s))
		return refuse(text, "is too long for an address", error);
	if (strpbrk(text, ",;" BLANKS))
		return refuse(text, "is not one destination: give each its own line, with no spaces",
			      error);
	if (strstr(text, "://"))
		return refuse(text, "is a URL; give only the address and port", error);

	if (*prefix == '[') {
		char *close = strchr(++prefix, ']');

		if (!close)
			return refuse(text, "lacks its ']'", error);
		/* [ADDRESS]/LENGTH means the same as [ADDRESS/LENGTH]. */
		if (close[1] && close[1] != ':' && close[1] != '/')
			return refuse(text, "needs ':' after ']'", error);
		memmove(close, close + 1, strlen(close));
		ports = strchr(close, ':');
	} else if (ports != strrchr(prefix, ':')) {
		ports = NULL;	/* the colons are IPv6's */
	}

	if (ports)
		*ports++ = '\0';
	else if (need_ports)
		return refuse(text, "needs a port, as in 239.1.1.1:5004 or [ff3e::1]:5004",
			      error);
	range->port_min = 1;
	range->port_max = U16_MAX;
	if (flowsig_prefix_parse(&range->prefix, prefix, error))
		return -EINVAL;
	return ports ? ports_parse(range, ports, error) : 0;
}

struct flowsig_text flowsig_ports_text(const struct flowsig_range *range)
{
	if (range->port_min == range->port_max)
		return text_of("%d", range->port_min);
	return text_of("%d-%d", range->port_min, range->port_max);
}

struct flowsig_text flowsig_range_text(const struct flowsig_range *range)
{
	struct flowsig_text prefix = flowsig_prefix_text(&range->prefix);

	if (range->port_min == 1 && range->port_max == U16_MAX)
		return prefix;
	return text_of(flowsig_addr_is_ipv4(range->prefix.addr) ? "%s:%s" : "[%s]:%s", prefix.s,
		       flowsig_ports_text(range).s);
}

struct flowsig_text flowsig_hex_text(const u8 *bytes, size_t len)
{
	struct flowsig_text text;

	sodium_bin2hex(text.s, sizeof(text.s), bytes, len);
	return text;
}

struct flowsig_text flowsig_name_text(const char *name)
{
	struct flowsig_text text;

	for (const char *at = name; *at; at++)
		if (*at <= ' ' || *at > '~' || *at == '"' || *at == '\\')
			return flowsig_hex_text((const u8 *)name, strlen(name));
	snprintf(text.s, sizeof(text.s), "%s", name);
	return text;
}

bool flowsig_name_is_valid(const char *name)
{
	size_t len = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-");

	return len && len <= FLOWSIG_MAX_NAME && !name[len] && *name != '-';
}

struct flowsig_text flowsig_age_text(u64 ns)
{
	u64 s = ns / NSEC_PER_SEC;
	struct flowsig_text text;

	if (s < 60)
		snprintf(text.s, sizeof(text.s), "%" PRIu64 "s", s);
	else if (s < 3600)
		snprintf(text.s, sizeof(text.s), "%" PRIu64 "m %" PRIu64 "s", s / 60, s % 60);
	else if (s < 2 * 86400)
		snprintf(text.s, sizeof(text.s), "%" PRIu64 "h %" PRIu64 "m", s / 3600,
			 s / 60 % 60);
	else
		snprintf(text.s, sizeof(text.s), "%" PRIu64 "d %" PRIu64 "h", s / 86400,
			 s / 3600 % 24);
	return text;
}
