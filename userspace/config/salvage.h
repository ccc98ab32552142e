/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What a config would protect, read in spite of its mistakes. The result is verify flows with
 * only the settings that the nft table needs. They may overlap, share a name or have none.
 */
#ifndef FLOWSIG_CONFIG_SALVAGE_H
#define FLOWSIG_CONFIG_SALVAGE_H

#include <stdio.h>

#include "proto/flow.h"

/* Above a config's limits, since exceeding those is one of the mistakes. The rest is left out. */
#define FLOWSIG_SALVAGE_MAX_FLOWS	(2 * FLOWSIG_MAX_FLOWS)
#define FLOWSIG_SALVAGE_MAX_GROUPS	(2 * FLOWSIG_MAX_NET_GROUPS)

/*
 * Both fill an empty @flows, which keeps what was read even after an error. The first
 * overwrites the @len bytes of @text and one more. The second reads only a regular file.
 */
int flowsig_salvage_read(struct flowsig_flows *flows, char *text, size_t len);
int flowsig_salvage_load(struct flowsig_flows *flows, const char *path);
/* Writes the verify flows of a valid config, in a form that those two read back the same. */
void flowsig_salvage_print(const struct flowsig_flows *flows, FILE *out);

/*
 * Fills an empty @all with the verify flows of @now and of the config that ran @earlier.
 * @whole says that @now comes from a config that parsed, so that it lacks no monitor flow.
 */
int flowsig_salvage_merge(struct flowsig_flows *all, const struct flowsig_flows *now, bool whole,
			  const struct flowsig_flows *earlier);

#endif
