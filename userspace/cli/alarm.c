// SPDX-License-Identifier: GPL-2.0
/* A list of alarms, and its printed forms. */
#include <stdarg.h>

#include "cli/health.h"

#define CAUSE_NAME(id, name) \
	[FLOWSIG_CAUSE_##id] = name,

const char *flowsig_cause_name(enum flowsig_cause cause)
{
	static const char *const names[] = { FLOWSIG_CAUSES(CAUSE_NAME) };

	return names[cause];
}

void flowsig_alarm(struct flowsig_health *health, enum flowsig_cause cause,
		   const struct flowsig_flow *flow, const char *format, ...)
{
	struct flowsig_alarm *alarm;
	va_list args;

	if (health->counts[cause]++ >= FLOWSIG_MAX_ALARMS)
		return;
	alarm = &health->at[health->count++];
	alarm->cause = cause;
	alarm->direction = flow ? flowsig_direction_name(flow->direction) : NULL;
	alarm->flow = flowsig_name_text(flow ? flow->name : "");
	va_start(args, format);
	vsnprintf(alarm->text.text, sizeof(alarm->text.text), format, args);
	va_end(args);
	flowsig_line_disarm(alarm->text.text);
}

void flowsig_health_print(const struct flowsig_health *health, const char *indent)
{
	for (const struct flowsig_alarm *alarm = health->at; alarm < health->at + health->count;
	     alarm++) {
		printf("%s%s: ", indent, flowsig_cause_name(alarm->cause));
		if (alarm->direction)
			printf("[%s %s] ", alarm->direction, alarm->flow.s);
		puts(alarm->text.text);
	}
	for (int cause = 0; cause < FLOWSIG_CAUSE_COUNT; cause++)
		if (health->counts[cause] > FLOWSIG_MAX_ALARMS)
			printf("%s%s: and %zu more\n", indent, flowsig_cause_name(cause),
			       health->counts[cause] - FLOWSIG_MAX_ALARMS);
}

json_t *flowsig_health_json(const struct flowsig_health *health)
{
	json_t *array = json_array();

	/* A path in the text may not be UTF-8. */
	for (const struct flowsig_alarm *alarm = health->at; alarm < health->at + health->count;
	     alarm++)
		array = flowsig_json_append(array, json_pack(
			"{s:s, s:s?, s:s?, s:o}", "cause", flowsig_cause_name(alarm->cause),
			"direction", alarm->direction, "flow", alarm->direction ? alarm->flow.s : NULL,
			"text", json_string(alarm->text.text) ?: json_string("")));
	return array;
}
