// SPDX-License-Identifier: GPL-2.0
/* One eFFS signature, on a new digest each time so that no table entry stays warm. */
#include "contenders.h"
#include "core/effs.h"
#include "lib/effs_keygen.h"

#define CALLS 32

struct effs {
	struct contender contender;
	struct flowsig_key *key;
	unsigned int verify_level;
};

struct flowsig_key *effs_import(unsigned int bits, unsigned int levels)
{
	static struct flowsig_key_source pairs[FLOWSIG_EFFS_MAX_BITS / 1024][FLOWSIG_EFFS_MAX_LEVELS];
	struct flowsig_key_source *pair = &pairs[bits / 1024 - 1][levels - 1];
	const char *why = "out of memory";
	struct flowsig_key *key;

	if ((!pair->public_key && flowsig_effs_keygen(pair, bits, levels)) ||
	    flowsig_effs.import(&key, pair, &why))
		errx(2, "cannot make an eFFS key: %s", why);
	return key;
}

static struct effs *effs_of(struct contender *contender)
{
	return container_of(contender, struct effs, contender);
}

static void effs_prepare(struct contender *contender)
{
	packets_fill(CALLS, FLOWSIG_HASH_LEN);
}

static void effs_sign(struct contender *contender)
{
	for (struct packet *packet = packets; packet < packets + CALLS; packet++)
		need(!flowsig_effs.sign(effs_of(contender)->key, packet->bytes,
					packet->bytes + FLOWSIG_HASH_LEN, 0, &scratch.signature));
}

static void effs_verify(struct contender *contender)
{
	const struct effs *effs = effs_of(contender);

	for (const struct packet *packet = packets; packet < packets + CALLS; packet++)
		need(flowsig_effs.verify(effs->key, packet->bytes, packet->bytes + FLOWSIG_HASH_LEN,
					 effs->verify_level, 0,
					 &scratch.signature) == FLOWSIG_VERIFIED);
}

static void effs_uninit(struct contender *contender)
{
	flowsig_effs.free(effs_of(contender)->key);
}

struct contender *effs_new(unsigned int bits, unsigned int levels, unsigned int verify_level)
{
	struct effs *effs = contender_new(sizeof(*effs), &(struct contender){
		.prepare = effs_prepare,
		.run = { effs_sign, effs_verify },
		.uninit = effs_uninit,
		.count = CALLS,
	});

	effs->key = effs_import(bits, levels);
	effs->verify_level = verify_level;
	effs->contender.added_bytes = effs->key->signature_len;
	return &effs->contender;
}
