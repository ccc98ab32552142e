// SPDX-License-Identifier: GPL-2.0
/* Writes an eFFS key pair for target.c to standard output: the public key, then the secret. */
#include <err.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>

#include "proto/session/effs_keygen.h"

int main(int argc, char **argv)
{
	struct flowsig_key_source pair;

	if (argc != 3)
		errx(2, "usage: keys BITS LEVELS");
	if (sodium_init() < 0 || flowsig_effs_keygen(&pair, atoi(argv[1]), atoi(argv[2])))
		errx(2, "cannot make a key of %s bits and %s levels", argv[1], argv[2]);
	if (!fwrite(pair.public_key, pair.public_len, 1, stdout) ||
	    !fwrite(pair.secret_key, pair.secret_len, 1, stdout) || fflush(stdout))
		err(2, "cannot write the key");
	flowsig_key_source_free(&pair);
	return 0;
}
