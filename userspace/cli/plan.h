/* SPDX-License-Identifier: GPL-2.0 */
/* The planner's answer, and its two printed forms. */
#ifndef FLOWSIG_CLI_PLAN_H
#define FLOWSIG_CLI_PLAN_H

#include "cli/commands.h"
#include "plan/search.h"
#include "plan/survey.h"

#define FLOWSIG_MAX_FORECASTS 16

struct flowsig_advice {
	struct flowsig_question question;
	struct flowsig_survey survey;	/* of no packets if there was no capture */
	struct flowsig_forecast forecasts[FLOWSIG_MAX_FORECASTS];
	size_t count;
	const struct flowsig_forecast *best;
};

void flowsig_advice_print(const struct flowsig_advice *advice);
/* Returns NULL if memory runs out. */
json_t *flowsig_advice_json(const struct flowsig_advice *advice);

#endif
