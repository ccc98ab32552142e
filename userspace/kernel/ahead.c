// SPDX-License-Identifier: GPL-2.0
#include <jansson.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/lock.h"
#include "kernel/ahead.h"

#define NAME	"ahead"
#define VERSION	1

/* Returns NULL if memory runs out. */
static char *aheads_text(const struct flowsig_aheads *aheads)
{
	json_t *flows = json_object(), *root;
	char *text;
	int err = 0;

	for (size_t i = 0; i < aheads->count; i++)
		err |= json_object_set_new(flows, aheads->at[i].flow,
					   json_integer(aheads->at[i].until));
	root = json_pack("{s:i, s:o}", "version", VERSION, "flows", flows);
	text = root && !err ? json_dumps(root, 0) : NULL;
	json_decref(root);
	return text;
}

int flowsig_aheads_publish(const struct flowsig_aheads *aheads)
{
	char path[FLOWSIG_RUN_PATH_LEN], *text;
	int err = flowsig_run_path(path, NAME);

	if (err)
		return err;
	if (!aheads->count)
		return unlink(path) && errno != ENOENT ? -errno : 0;
	text = aheads_text(aheads);
	err = text ? flowsig_file_publish(path, text, strlen(text), true) : -ENOMEM;
	free(text);
	return err;
}

void flowsig_aheads_read(struct flowsig_aheads *aheads)
{
	char path[FLOWSIG_RUN_PATH_LEN];
	json_t *root, *flows, *until;
	const char *name;
	int version;

	*aheads = (struct flowsig_aheads){};
	root = flowsig_run_path(path, NAME) ? NULL : json_load_file(path, 0, NULL);
	if (!root || json_unpack(root, "{s:i, s:o}", "version", &version, "flows", &flows) ||
	    version != VERSION)
		goto out;
	aheads->at = calloc(json_object_size(flows) + 1, sizeof(*aheads->at));
	if (!aheads->at)
		goto out;
	json_object_foreach(flows, name, until) {
		struct flowsig_ahead *ahead = &aheads->at[aheads->count++];

		snprintf(ahead->flow, sizeof(ahead->flow), "%s", name);
		ahead->until = max_t(json_int_t, json_integer_value(until), 0);
	}
out:
	json_decref(root);
}
