/* SPDX-License-Identifier: GPL-2.0 */
/* Measures the busiest multicast stream of a capture. */
#ifndef FLOWSIG_PLAN_SURVEY_H
#define FLOWSIG_PLAN_SURVEY_H

#include "base/log.h"
#include "capture/tunnel.h"

#define FLOWSIG_SURVEY_MAX_FRAMES	500000
#define FLOWSIG_SURVEY_MAX_STREAMS	256

struct flowsig_survey {
	struct flowsig_endpoints ends;
	bool ipv6;
	u64 packets;
	size_t size;		/* of its longest payload */
	double rate;		/* 0 if all its packets have one time */
	const char *numbering;	/* "rtp" or "flowsig"; NULL if loss cannot be seen */
	double loss;
	double burst;		/* 1 if nothing was lost */
	bool cut_short;		/* by one of the two limits */
	u64 hidden[FLOWSIG_HIDDEN_COUNT];
};

int flowsig_survey_read(struct flowsig_survey *survey, const char *const *paths, size_t count,
			struct flowsig_error *error);

#endif
