// SPDX-License-Identifier: GPL-2.0
#include <limits.h>
#include <unistd.h>

#include "proto/identity.h"
#include "proto/session/effs_keygen.h"
#include "target.h"

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	require(!platform_reset(NULL));
	target_init();
	return 0;
}

int LLVMFuzzerTestOneInput(const u8 *input, size_t len)
{
	platform.random_state = 0;
	target_run(input, len);
	return 0;
}

void target_seed(const void *input, size_t len)
{
	const char *folder = getenv("FLOWSIG_FUZZ_SEEDS");
	static unsigned int count;
	char path[PATH_MAX];
	FILE *file;

	target_run(input, len);
	if (!folder)
		return;
	snprintf(path, sizeof(path), "%s/seed-%u", folder, count++);
	file = fopen(path, "we");
	require(file && fwrite(input, 1, len, file) == len && !fclose(file));
}

const struct flowsig_key_source *target_key_pair(void)
{
	static struct flowsig_key_source pair;

	if (!pair.public_key)
		require(!flowsig_effs_keygen(&pair, 2048, 1));
	return &pair;
}

struct flowsig_identity *target_identity(void)
{
	char folder[] = "/tmp/flowsig-fuzz-XXXXXX", path[PATH_MAX];
	const struct flowsig_identity_options plain = { .construction = "plain" };
	static struct flowsig_identity *identity;
	struct flowsig_error error;

	if (identity)
		return identity;
	require(mkdtemp(folder));
	snprintf(path, sizeof(path), "%s/identity", folder);
	require(!flowsig_identity_create(&identity, path, &plain, &error));
	require(!unlink(path) && !rmdir(folder));
	return identity;
}
