// SPDX-License-Identifier: GPL-2.0
#include "daemon/keygen.h"
#include "proto/session/effs_keygen.h"

int flowsig_keygen_init(struct flowsig_keygen *keygen)
{
	*keygen = (struct flowsig_keygen){};
	return flowsig_worker_init(&keygen->worker);
}

void flowsig_keygen_uninit(struct flowsig_keygen *keygen)
{
	flowsig_worker_uninit(&keygen->worker);
}

static void keygen_run(void *context)
{
	struct flowsig_keygen *keygen = context;
	u64 start = flowsig_clock_ns(CLOCK_MONOTONIC);

	if (keygen->session_config.signature == &flowsig_hors)
		keygen->err = flowsig_chains_init(&keygen->chains, &keygen->session_config.hors);
	else
		keygen->err = flowsig_effs_keygen(&keygen->key, keygen->session_config.modulus,
						  keygen->session_config.levels);
	keygen->took = flowsig_clock_ns(CLOCK_MONOTONIC) - start;
}

int flowsig_keygen_start(struct flowsig_keygen *keygen,
			 const struct flowsig_session_config *session_config, u32 generation)
{
	int err;

	keygen->session_config = *session_config;
	keygen->generation = generation;
	err = flowsig_worker_start(&keygen->worker, keygen_run, keygen);
	keygen->busy = !err;
	return err;
}

int flowsig_keygen_finish(struct flowsig_keygen *keygen)
{
	flowsig_worker_finish(&keygen->worker);
	keygen->busy = false;
	if (keygen->session_config.signature->timed)
		keygen->slowest_chains = max_t(u64, keygen->slowest_chains, keygen->took);
	return keygen->err;
}

void flowsig_keygen_discard(struct flowsig_keygen *keygen)
{
	flowsig_key_source_free(&keygen->key);
	flowsig_chains_uninit(&keygen->chains);
}
