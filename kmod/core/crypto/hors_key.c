// SPDX-License-Identifier: GPL-2.0 OR MIT
/* A TV-HORS key's life, as a signer's or a verifier's. */
#include "hors_key.h"

static int hors_import(struct flowsig_key **base, const struct flowsig_key_source *source,
		       const char **error)
{
	struct flowsig_hors_params params;
	struct flowsig_hors_layout layout;
	struct flowsig_hors_key *key;
	size_t size;

	if (!flowsig_hors_params_read(&params, source->public_key, source->public_len)) {
		*error = "the TV-HORS parameters are not valid";
		return -EINVAL;
	}
	layout = flowsig_hors_layout(&params);
	if (source->secret_key && source->secret_len != layout.secret_len) {
		*error = "the TV-HORS secret key does not fit its parameters";
		return -EINVAL;
	}
	size = source->secret_key ? layout.signer_bytes : layout.verifier_bytes;
	key = flowsig_key_alloc(size);
	if (!key)
		return -ENOMEM;
	key->base.ops = &flowsig_hors;
	key->base.signature_len = FLOWSIG_HORS_SIGNATURE_LEN;
	key->base.size = size;
	key->params = params;
	key->signs = source->secret_key;
	if (key->signs)
		flowsig_hors_signer_init(key, source->secret_key);
	else
		flowsig_hors_verifier_init(key);
	*base = &key->base;
	return 0;
}

static void hors_free(struct flowsig_key *key)
{
	flowsig_key_free(key, key->size);
}

static size_t hors_checked_len(const struct flowsig_key *key, unsigned int level)
{
	return key->signature_len;
}

static bool hors_is_ready(const struct flowsig_key *base, u64 now)
{
	const struct flowsig_hors_key *key =
		container_of(base, const struct flowsig_hors_key, base);

	return key->signs ? flowsig_hors_signer_is_ready(base, now) :
			    flowsig_hors_verifier_is_ready(base);
}

static const struct flowsig_timed hors_timed = {
	.is_ready	= hors_is_ready,
	.delay		= flowsig_hors_delay,
	.has_spare	= flowsig_hors_has_spare,
	.schedule		= flowsig_hors_schedule,
	.prepare	= flowsig_hors_prepare,
	.beacon		= flowsig_hors_beacon,
	.take_beacon	= flowsig_hors_take_beacon,
	.checkpoint	= flowsig_hors_checkpoint,
};

const struct flowsig_signature flowsig_hors = {
	.id		= FLOWSIG_SIGNATURE_HORS,
	.name		= "hors",
	.timed		= &hors_timed,
	.import		= hors_import,
	.free		= hors_free,
	.sign		= flowsig_hors_sign,
	.checked_len	= hors_checked_len,
	.verify		= flowsig_hors_verify,
};
