// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * A key evolves in place. Renaming a new file over the old would need free space
 * and a writable directory, fail on a bind mount, and leave the old secret in
 * freed blocks. So the file has two slots, of which one is normally blank:
 *
 *	write the new secret to the spare slot, fsync, blank the old slot, fsync.
 *
 * A whole slot is on the disk at every instant, and the whole slot of the later
 * period is the live one. Nothing signs with it before the other is blank, so
 * falling back on the older never returns to a time before a signature.
 */
#include <fcntl.h>
#include <sodium.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "core/base/wire.h"
#include "proto/identity/file.h"

#define MAGIC		"FSID"
#define VERSION		1
#define MAX_LEN		(16 << 20)
/* A write that is torn spoils nothing outside its own blocks. */
#define BLOCK		4096
/* Deeper than checking a secret goes, which may leave pieces of it on the stack. */
#define STACK_WIPE	16384

struct head {
	u8 magic[4];
	u8 version;
	u8 algorithm;
};

/* Any seed is a valid key, so only @check tells a damaged file from another identity. */
struct plain {
	struct head head;
	u8 seed[FLOWSIG_PLAIN_SEED_LEN];
	u8 check[8];	/* the start of the fingerprint */
};

/* Zeros fill its block, and the two slots follow. */
struct evolving {
	struct head head;
	u8 key_len;
	u8 key[FLOWSIG_MAX_PUBLIC_IDENTITY];
};

struct slot {
	u8 check[FLOWSIG_HASH_LEN];
	u8 period[4];
	u8 secret[];	/* and zeros to the end of a block */
};

static size_t slot_len(const struct flowsig_keyfile *file)
{
	return DIV_ROUND_UP(sizeof(struct slot) + file->secret_len, BLOCK) * BLOCK;
}

static struct slot *slot_at(const struct flowsig_keyfile *file, unsigned int index)
{
	return (struct slot *)(file->image + BLOCK + index * slot_len(file));
}

static void slot_check(u8 check[FLOWSIG_HASH_LEN], const struct flowsig_keyfile *file,
		       const struct slot *slot)
{
	u8 head[1 + FLOWSIG_HASH_LEN] = { FLOWSIG_DOMAIN_IDENTITY_SLOT };

	memcpy(head + 1, file->pubkey.fingerprint, FLOWSIG_HASH_LEN);
	flowsig_hash(check, NULL, head, sizeof(head), (const u8 *)slot + sizeof(slot->check),
		     slot_len(file) - sizeof(slot->check));
}

static void slot_fill(struct flowsig_keyfile *file, unsigned int index, u32 period,
		      const u8 *secret)
{
	struct slot *slot = slot_at(file, index);

	put_unaligned_be32(period, slot->period);
	memcpy(slot->secret, secret, file->secret_len);
	slot_check(slot->check, file, slot);
}

/* Returns -1 if the slot is not whole. */
static s64 slot_period(const struct flowsig_keyfile *file, unsigned int index)
{
	const struct slot *slot = slot_at(file, index);
	u32 period = get_unaligned_be32(slot->period);
	u8 check[FLOWSIG_HASH_LEN];

	slot_check(check, file, slot);
	if (memcmp(check, slot->check, sizeof(check)) || period > file->pubkey.periods)
		return -1;
	return period;
}

int flowsig_keyfile_create(const char *path, const struct flowsig_pubkey *pubkey, const u8 *secret,
			   struct flowsig_error *error)
{
	struct flowsig_keyfile file = { .pubkey = *pubkey, .len = sizeof(struct plain) };
	struct flowsig_fss fss;
	struct head *head;
	int err;

	if (flowsig_pubkey_scheme(pubkey, &fss)) {
		file.secret_len = fss.secret_len;
		file.len = BLOCK + 2 * slot_len(&file);
	}
	if (file.len > MAX_LEN)
		return flowsig_error_set(error, -EFBIG, "an identity takes at most %d MiB",
					 MAX_LEN >> 20);
	file.image = flowsig_key_alloc(file.len);
	if (!file.image)
		return flowsig_error_set(error, -ENOMEM, "out of memory");

	head = (struct head *)file.image;
	memcpy(head->magic, MAGIC, sizeof(head->magic));
	head->version = VERSION;
	if (pubkey->period_s) {
		struct evolving *evolving = (struct evolving *)file.image;

		head->algorithm = FLOWSIG_PUBKEY_EVOLVING;
		evolving->key_len = pubkey->len;
		memcpy(evolving->key, pubkey->bytes, pubkey->len);
		slot_fill(&file, 0, 0, secret);
	} else {
		struct plain *plain = (struct plain *)file.image;

		head->algorithm = FLOWSIG_PUBKEY_PLAIN;
		memcpy(plain->seed, secret, sizeof(plain->seed));
		memcpy(plain->check, pubkey->fingerprint, sizeof(plain->check));
	}
	err = flowsig_file_publish(path, file.image, file.len, false);
	flowsig_key_free(file.image, file.len);

	if (err == -EEXIST)
		return flowsig_error_set(error, err, "%s exists, and is never overwritten", path);
	return err ? flowsig_error_set(error, err, "cannot create %s: %s", path, strerror(-err)) :
		     0;
}

static bool plain_parse(struct flowsig_keyfile *file)
{
	u8 public_key[crypto_sign_PUBLICKEYBYTES], expanded[crypto_sign_SECRETKEYBYTES];
	const struct plain *plain = (const struct plain *)file->image;

	if (file->len != sizeof(*plain))
		return false;
	crypto_sign_seed_keypair(public_key, expanded, plain->seed);
	sodium_memzero(expanded, sizeof(expanded));
	flowsig_pubkey_make_plain(&file->pubkey, public_key);
	file->secret = plain->seed;
	file->secret_len = sizeof(plain->seed);
	return !memcmp(plain->check, file->pubkey.fingerprint, sizeof(plain->check));
}

static bool evolving_parse(struct flowsig_keyfile *file)
{
	const struct evolving *evolving = (const struct evolving *)file->image;
	struct flowsig_fss fss;
	s64 periods[2];
	size_t used;

	if (file->len < BLOCK ||
	    !flowsig_pubkey_import(&file->pubkey, evolving->key, evolving->key_len) ||
	    !flowsig_pubkey_scheme(&file->pubkey, &fss))
		return false;
	file->secret_len = fss.secret_len;
	used = offsetof(struct evolving, key) + evolving->key_len;
	if (file->len != BLOCK + 2 * slot_len(file) ||
	    !sodium_is_zero(file->image + used, BLOCK - used))
		return false;

	periods[0] = slot_period(file, 0);
	periods[1] = slot_period(file, 1);
	file->live = periods[1] > periods[0];
	file->period = periods[file->live];
	file->secret = slot_at(file, file->live)->secret;
	file->spare_is_whole = periods[!file->live] >= 0;
	file->unfinished = !sodium_is_zero((const u8 *)slot_at(file, !file->live), slot_len(file));
	return periods[file->live] >= 0;
}

static int image_read(struct flowsig_keyfile *file, size_t len, struct flowsig_error *error)
{
	ssize_t got = 1;

	file->image = flowsig_key_alloc(max_t(size_t, len, sizeof(struct head)));
	if (!file->image)
		return flowsig_error_set(error, -ENOMEM, "out of memory");
	while (got && file->len < len) {
		got = read(file->fd, file->image + file->len, len - file->len);
		if (got < 0)
			return flowsig_error_set(error, -EIO, "cannot read %s: %m", file->path);
		file->len += got;
	}
	return 0;
}

static int keyfile_read(struct flowsig_keyfile *file, unsigned int patience_ms,
			struct flowsig_error *error)
{
	const char *path = file->path;
	const struct head *head;
	struct stat st;
	int err;

	if (fstat(file->fd, &st) || !S_ISREG(st.st_mode))
		return flowsig_error_set(error, -EINVAL, "%s is not a regular file", path);
	err = flowsig_file_lock(file->fd, file->write_err ? LOCK_SH : LOCK_EX, patience_ms);
	if (err == -EWOULDBLOCK)
		return flowsig_error_set(error, err, "another process keeps %s locked", path);
	/* Where there are no locks, reading is still harmless. */
	file->write_err = file->write_err ?: err;

	err = image_read(file, st.st_size > MAX_LEN ? sizeof(*head) : (size_t)st.st_size, error);
	if (err)
		return err;
	head = (const struct head *)file->image;
	if (memcmp(head->magic, MAGIC, sizeof(head->magic)))
		return flowsig_error_set(error, -EINVAL,
					 "%s is not an identity; 'flowsig keygen FILE' makes one",
					 path);
	if (st.st_mode & 0077)
		return flowsig_error_set(error, -EPERM,
					 "%s is open to other users (mode %04o); run: chmod 600 %s",
					 path, st.st_mode & 07777, path);
	if (head->version > VERSION || head->algorithm > FLOWSIG_PUBKEY_EVOLVING)
		return flowsig_error_set(error, -EINVAL, "%s needs a newer flowsig", path);
	if (!head->version || !head->algorithm ||
	    !(head->algorithm == FLOWSIG_PUBKEY_PLAIN ? plain_parse(file) : evolving_parse(file)))
		return flowsig_error_set(error, -EINVAL, "%s is damaged; restore or replace it",
					 path);
	return 0;
}

int flowsig_keyfile_open(struct flowsig_keyfile *file, const char *path, bool to_write,
			 unsigned int patience_ms, struct flowsig_error *error)
{
	/* O_NONBLOCK, or a FIFO would hang the caller. */
	const int flags = O_CLOEXEC | O_NOCTTY | O_NONBLOCK;
	int err;

	*file = (struct flowsig_keyfile){ .path = path, .fd = -1, .write_err = -EBADF };
	if (to_write) {
		file->fd = open(path, O_RDWR | flags);
		file->write_err = file->fd < 0 ? -errno : 0;
	}
	if (file->fd < 0)
		file->fd = open(path, O_RDONLY | flags);
	if (file->fd < 0 && errno == ENOENT)
		return flowsig_error_set(error, -ENOENT,
					 "%s does not exist; to make it, run: flowsig keygen %s",
					 path, path);
	if (file->fd < 0)
		return flowsig_error_set(error, -errno, "cannot open %s: %m", path);

	err = keyfile_read(file, patience_ms, error);
	if (err)
		flowsig_keyfile_close(file);
	return err;
}

void flowsig_keyfile_close(struct flowsig_keyfile *file)
{
	if (file->image)
		flowsig_key_free(file->image, file->len);
	close(file->fd);
	sodium_stackzero(STACK_WIPE);
}

static int write_failed(const struct flowsig_keyfile *file, int err, struct flowsig_error *error)
{
	return flowsig_error_set(error, err, "cannot write %s to evolve it: %s", file->path,
				 strerror(-err));
}

int flowsig_keyfile_check_writable(const struct flowsig_keyfile *file, struct flowsig_error *error)
{
	return file->write_err ? write_failed(file, file->write_err, error) : 0;
}

static int slot_write(const struct flowsig_keyfile *file, unsigned int index)
{
	const u8 *slot = (const u8 *)slot_at(file, index);

	return file->write_err ?:
	       flowsig_file_write(file->fd, slot, slot_len(file), slot - file->image);
}

static int spare_blank(struct flowsig_keyfile *file)
{
	sodium_memzero(slot_at(file, !file->live), slot_len(file));
	return slot_write(file, !file->live);
}

int flowsig_keyfile_finish(struct flowsig_keyfile *file, struct flowsig_error *error)
{
	int err;

	if (!file->unfinished)
		return 0;
	/* Written again: after a failed fsync, the page cache may hold it and yet not be dirty. */
	err = (file->spare_is_whole ? slot_write(file, file->live) : 0) ?: spare_blank(file);
	if (err)
		return write_failed(file, err, error);
	file->unfinished = false;
	return 0;
}

int flowsig_keyfile_store(struct flowsig_keyfile *file, u32 period, const u8 *secret,
			  struct flowsig_error *error)
{
	int err = flowsig_keyfile_finish(file, error);

	if (err)
		return err;
	file->live = !file->live;
	slot_fill(file, file->live, period, secret);
	file->period = period;
	file->secret = slot_at(file, file->live)->secret;
	err = slot_write(file, file->live) ?: spare_blank(file);
	return err ? write_failed(file, err, error) : 0;
}

bool flowsig_keyfile_is_at(const char *path)
{
	char start[sizeof(MAGIC)] = {};
	struct stat st;
	bool found;
	int fd;

	if (stat(path, &st) || !S_ISREG(st.st_mode))
		return false;
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return false;
	found = read(fd, start, strlen(MAGIC)) > 0 && !strcmp(start, MAGIC);
	close(fd);
	return found;
}
