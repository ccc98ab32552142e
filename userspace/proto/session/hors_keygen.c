// SPDX-License-Identifier: GPL-2.0 OR MIT
#include "proto/session/hors_keygen.h"

static size_t checkpoints_len(const struct flowsig_hors_params *params)
{
	return flowsig_hors_checkpoint_count(params) * flowsig_hors_checkpoint_len(params);
}

/* @rows holds epochs from @first on, each at its lane. Copies them if they are wanted. */
static void take_snapshots(struct flowsig_chains *chains, const struct flowsig_hors_layout *layout,
			   const struct flowsig_hors_row *rows, u32 first)
{
	const struct flowsig_hors_params *params = &chains->params;
	u32 interval = flowsig_hors_checkpoint_interval(params), lanes = params->lanes;

	if (first > lanes && (first - lanes) % layout->segment == 0) {
		struct flowsig_hors_row *anchor = (void *)chains->anchors;

		anchor += (size_t)((first - lanes) / layout->segment - 1) * lanes;
		for (u32 i = 0; i < lanes; i++)
			anchor[i] = rows[(first + i) % lanes];
	}
	if (first % interval == 0 && first / interval < flowsig_hors_checkpoint_count(params)) {
		u8 *to = flowsig_chains_checkpoint(chains, first / interval);
		u32 last = first + lanes - 1;

		put_unaligned_be32(last, to);
		to = mempcpy(to + 4, rows[last % lanes].salt, sizeof(rows->salt));
		for (u32 i = 0; i < lanes; i++)
			to = mempcpy(to, rows[(first + i) % lanes].values, sizeof(rows->values));
	}
}

int flowsig_chains_init(struct flowsig_chains *chains, const struct flowsig_hors_params *params)
{
	const struct flowsig_hors_layout layout = flowsig_hors_layout(params);
	u32 lanes = params->lanes, first = lanes + layout.segments * layout.segment;
	struct flowsig_hors_row *rows = flowsig_key_alloc(lanes * sizeof(*rows));
	struct flowsig_sha_shorts walk;

	chains->params = *params;
	chains->anchors = flowsig_key_alloc(layout.secret_len);
	chains->checkpoints = flowsig_key_alloc(checkpoints_len(params));
	if (!rows || !chains->anchors || !chains->checkpoints) {
		flowsig_key_free(rows, lanes * sizeof(*rows));
		flowsig_chains_uninit(chains);
		return -ENOMEM;
	}
	flowsig_random(chains->params.id, sizeof(chains->params.id));

	/* The seeds are the values of one last row in each lane, and the last salt. */
	flowsig_random(rows, lanes * sizeof(*rows));
	for (u32 epoch = first + lanes - 1; epoch > first; epoch--) {
		u8 *salt = rows[(epoch - 1) % lanes].salt;

		memcpy(salt, rows[epoch % lanes].salt, sizeof(rows->salt));
		flowsig_hors_step_salt(salt, &chains->params, epoch);
	}
	take_snapshots(chains, &layout, rows, first);
	while (first--) {
		flowsig_hors_step_row(&rows[first % lanes], &chains->params, first,
				      &rows[(first + 1) % lanes], &rows[first % lanes], &walk);
		take_snapshots(chains, &layout, rows, first);
	}
	flowsig_key_free(rows, lanes * sizeof(*rows));
	return 0;
}

struct flowsig_key_source flowsig_chains_source(const struct flowsig_chains *chains,
						u8 params[FLOWSIG_HORS_PUBLIC_LEN])
{
	flowsig_hors_params_write(params, &chains->params);
	return (struct flowsig_key_source){
		params, FLOWSIG_HORS_PUBLIC_LEN, chains->anchors,
		flowsig_hors_layout(&chains->params).secret_len,
	};
}

void flowsig_chains_drop_anchors(struct flowsig_chains *chains)
{
	if (chains->anchors)
		flowsig_key_free(chains->anchors, flowsig_hors_layout(&chains->params).secret_len);
	chains->anchors = NULL;
}

void flowsig_chains_uninit(struct flowsig_chains *chains)
{
	flowsig_chains_drop_anchors(chains);
	if (chains->checkpoints)
		flowsig_key_free(chains->checkpoints, checkpoints_len(&chains->params));
	chains->checkpoints = NULL;
}
