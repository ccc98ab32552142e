// SPDX-License-Identifier: GPL-2.0 OR MIT
#include <sys/timex.h>

#include "proto/identity/clock.h"

#define DAY		(FLOWSIG_DAY_S * NSEC_PER_SEC)
/* What a wrong clock can cost at any time, and what it can with some evidence on its side. */
#define ANY_LEAP	DAY
#define LONGEST_LEAP	(62 * DAY)

struct flowsig_moment flowsig_moment_at(u64 wall)
{
	struct timex status = {};
	int state = adjtimex(&status);

	return (struct flowsig_moment){
		.wall = wall,
		.boot = flowsig_clock_ns(CLOCK_BOOTTIME),
		.synchronised = state >= 0 && state != TIME_ERROR,
	};
}

int flowsig_moment_check_erased(u64 wall, const struct flowsig_pubkey *key, u32 period,
				const char *path, struct flowsig_error *error)
{
	u64 start, end;

	if (!flowsig_pubkey_period(key, period, &start, &end))
		return flowsig_error_set(error, -EKEYEXPIRED,
					 "%s ran out at %s, and has been erased; replace it", path,
					 flowsig_time_text(flowsig_pubkey_expiry(key)).s);
	if (wall < start)
		return flowsig_error_set(error, -ETIME,
					 "%s cannot sign until %s: it never goes back, and the clock says %s",
					 path, flowsig_time_text(start).s,
					 flowsig_time_text(wall).s);
	return 0;
}

static bool leap_is_credible(const struct flowsig_moment *believed,
			     const struct flowsig_moment *now, u64 leap)
{
	u64 expected = believed->wall + (now->boot - believed->boot);

	return leap <= ANY_LEAP ||
	       (leap <= LONGEST_LEAP && (now->synchronised || now->wall <= expected + ANY_LEAP));
}

int flowsig_moment_judge(struct flowsig_moment *believed, const struct flowsig_moment *now,
			 const struct flowsig_pubkey *key, u32 period, const char *path,
			 struct flowsig_error *error)
{
	int err = flowsig_moment_check_erased(now->wall, key, period, path, error);
	u64 start, end, expiry = flowsig_pubkey_expiry(key);

	/* A gap that is there from the start is time spent switched off. */
	if (!believed->boot)
		*believed = *now;
	if (err)
		return err;
	if (now->wall >= expiry)
		return flowsig_error_set(error, -EKEYEXPIRED,
					 "%s ran out at %s, and the clock says %s; if that is right, replace the key, and erase it for good with: flowsig evolve %s",
					 path, flowsig_time_text(expiry).s,
					 flowsig_time_text(now->wall).s, path);
	flowsig_pubkey_period(key, period, &start, &end);
	if (now->wall > end && !leap_is_credible(believed, now, now->wall - end))
		return flowsig_error_set(error, -ERANGE,
					 "the clock says %s, far ahead of %s, whose period ended at %s; if the clock is right, run: flowsig evolve %s",
					 flowsig_time_text(now->wall).s, path,
					 flowsig_time_text(end).s, path);
	*believed = *now;
	return 0;
}

u64 flowsig_pubkey_warning_time(const struct flowsig_pubkey *key)
{
	u64 life = (u64)key->periods * key->period_s * NSEC_PER_SEC;

	return flowsig_pubkey_expiry(key) - min_t(u64, life / 10, FLOWSIG_YEAR_S * NSEC_PER_SEC);
}

void flowsig_pubkey_warn_of_end(const struct flowsig_pubkey *key, const char *path, u64 wall)
{
	u64 expiry = flowsig_pubkey_expiry(key);

	if (wall >= flowsig_pubkey_warning_time(key) && wall < expiry)
		flowsig_warn("%s runs out at %s; make a new identity, and have receivers trust it",
			     path, flowsig_time_text(expiry).s);
}
