// SPDX-License-Identifier: GPL-2.0 OR MIT
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "core/base/wire.h"
#include "proto/identity/record.h"

#define MAGIC		"FSPR"
#define VERSION		1
#define PATIENCE_MS	2000

/* A key evolves on the word of a record, so damage must not pass for a period. */
struct record {
	u8 magic[4];
	u8 version;
	u8 period[4];
	u8 check[8];
};

static struct record record_make(const struct flowsig_pubkey *key, u32 period)
{
	u8 head[1 + FLOWSIG_HASH_LEN] = { FLOWSIG_DOMAIN_IDENTITY_RECORD }, hash[FLOWSIG_HASH_LEN];
	struct record record = { .version = VERSION };

	memcpy(record.magic, MAGIC, sizeof(record.magic));
	put_unaligned_be32(period, record.period);
	memcpy(head + 1, key->fingerprint, FLOWSIG_HASH_LEN);
	flowsig_hash(hash, NULL, head, sizeof(head), &record, offsetof(struct record, check));
	memcpy(record.check, hash, sizeof(record.check));
	return record;
}

static int record_path(char path[PATH_MAX], const char *directory, const struct flowsig_pubkey *key,
		       struct flowsig_error *error)
{
	if (snprintf(path, PATH_MAX, "%s/%s.period", directory,
		     flowsig_hex_text(key->fingerprint, FLOWSIG_HASH_LEN).s) >= PATH_MAX)
		return flowsig_error_set(error, -ENAMETOOLONG,
					 "the state directory's name is too long");
	return 0;
}

int flowsig_record_read(u32 *period, const char *directory, const struct flowsig_pubkey *key,
			struct flowsig_error *error)
{
	struct record found = {}, expected;
	char path[PATH_MAX];
	ssize_t len;
	int fd;

	*period = 0;
	if (record_path(path, directory, key, error))
		return -ENAMETOOLONG;
	fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
	if (fd < 0)
		return errno == ENOENT ? 0 : flowsig_error_set(error, -errno, "cannot open %s: %m",
							       path);
	len = read(fd, &found, sizeof(found));
	close(fd);

	if (!memcmp(found.magic, MAGIC, sizeof(found.magic)) && found.version > VERSION)
		return flowsig_error_set(error, -EPROTO, "%s needs a newer flowsig", path);
	expected = record_make(key, get_unaligned_be32(found.period));
	if (len != sizeof(found) || memcmp(&found, &expected, sizeof(found)))
		return flowsig_error_set(error, -EINVAL, "%s is damaged", path);
	*period = get_unaligned_be32(found.period);
	return 0;
}

int flowsig_record_raise(u32 period, const char *directory, const struct flowsig_pubkey *key,
			 struct flowsig_error *error)
{
	const struct record record = record_make(key, period);
	char path[PATH_MAX];
	int lock, err;
	u32 recorded;

	if (record_path(path, directory, key, error))
		return -ENAMETOOLONG;
	if (mkdir(directory, 0700) && errno != EEXIST)
		return flowsig_error_set(error, -errno, "cannot make %s: %m", directory);
	lock = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (lock < 0)
		return flowsig_error_set(error, -errno, "cannot open %s: %m", directory);
	/* Daemons in other namespaces may share it. A record without the lock beats none. */
	flowsig_file_lock(lock, LOCK_EX, PATIENCE_MS);

	err = flowsig_record_read(&recorded, directory, key, error);
	if (err != -EPROTO && (err || recorded < period)) {
		err = flowsig_file_publish(path, &record, sizeof(record), true);
		if (err)
			flowsig_error_set(error, err, "cannot write %s: %s", path, strerror(-err));
	}
	close(lock);
	return err;
}
