// SPDX-License-Identifier: GPL-2.0
/*
 * Keys above 2048 bits would take minutes to make under emulation, so they come from
 * keys.c on the build machine. That also shows that the formats cross byte orders.
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/crypto/effs.h"
#include "proto/session/effs_keygen.h"

typeof(flowsig_effs_keygen) __wrap_flowsig_effs_keygen, __real_flowsig_effs_keygen;

int __wrap_flowsig_effs_keygen(struct flowsig_key_source *pair, unsigned int bits,
			       unsigned int levels)
{
	unsigned int k = flowsig_effs_k(levels);
	size_t public_len, secret_len;
	u8 *public_key, *secret_key;
	char *path;
	FILE *file;

	if (bits <= 2048 || !flowsig_effs_takes_bits(bits) || !k)
		return __real_flowsig_effs_keygen(pair, bits, levels);
	public_len = flowsig_effs_public_len(bits, k);
	secret_len = flowsig_effs_secret_len(bits, k);
	public_key = malloc(public_len);
	secret_key = flowsig_key_alloc(secret_len);
	if (!public_key || !secret_key || asprintf(&path, CROSS_KEYS "/%u-%u", bits, levels) < 0)
		errx(2, "out of memory");
	file = fopen(path, "r");
	if (!file || !fread(public_key, public_len, 1, file) ||
	    !fread(secret_key, secret_len, 1, file))
		err(2, "cannot read %s", path);
	fclose(file);
	free(path);
	*pair = (struct flowsig_key_source){ public_key, public_len, secret_key, secret_len };
	return 0;
}
