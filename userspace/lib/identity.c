// SPDX-License-Identifier: GPL-2.0
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/wire.h"
#include "lib/identity.h"

#define KEY_VERSION	1
#define KEY_ED25519	1
#define KEY_LEN		(2 + crypto_sign_PUBLICKEYBYTES)

#define TEXT_PREFIX	"fsig1"
#define TEXT_CHECK	3
#define TEXT_BASE64	sodium_base64_VARIANT_URLSAFE_NO_PADDING

#define FILE_MAGIC	"FSID"
#define FILE_VERSION	1

/* Any seed is a valid key, so only @check tells a damaged file from another identity. */
struct identity_file {
	u8 magic[4];
	u8 version;
	u8 algorithm;
	u8 seed[crypto_sign_SEEDBYTES];
	u8 check[8];	/* the start of the fingerprint */
};

struct flowsig_identity {
	struct flowsig_pubkey pubkey;
	struct identity_file file;
	u8 secret[crypto_sign_SECRETKEYBYTES];
};

bool flowsig_pubkey_import(struct flowsig_pubkey *key, const u8 *bytes, size_t len)
{
	const u8 domain = FLOWSIG_DOMAIN_IDENTITY;

	if (len != KEY_LEN || bytes[0] != KEY_VERSION || bytes[1] != KEY_ED25519)
		return false;
	*key = (struct flowsig_pubkey){ .len = len, .periods = 1 };
	memcpy(key->bytes, bytes, len);
	flowsig_hash(key->fingerprint, NULL, &domain, 1, bytes, len);
	return true;
}

int flowsig_pubkey_parse(struct flowsig_pubkey *key, const char *text, struct flowsig_why *why)
{
	u8 bytes[FLOWSIG_MAX_PUBLIC_IDENTITY + TEXT_CHECK] = { KEY_VERSION };
	const size_t skip = strlen(TEXT_PREFIX);
	size_t len;

	if (strncmp(text, TEXT_PREFIX, skip))
		return flowsig_why_set(why, -EINVAL,
				       "'%s' is not a public key; 'flowsig pubkey FILE' prints one",
				       text);
	if (sodium_base642bin(bytes + 1, sizeof(bytes) - 1, text + skip, strlen(text + skip), NULL,
			      &len, NULL, TEXT_BASE64) ||
	    len <= TEXT_CHECK || !flowsig_pubkey_import(key, bytes, 1 + len - TEXT_CHECK) ||
	    memcmp(key->fingerprint, bytes + key->len, TEXT_CHECK))
		return flowsig_why_set(why, -EINVAL,
				       "'%s' is mistyped, cut short or from a newer flowsig", text);
	return 0;
}

struct flowsig_text flowsig_pubkey_text(const struct flowsig_pubkey *key)
{
	u8 bytes[FLOWSIG_MAX_PUBLIC_IDENTITY + TEXT_CHECK];
	struct flowsig_text text = { TEXT_PREFIX };
	const size_t skip = strlen(TEXT_PREFIX);

	memcpy(bytes, key->bytes, key->len);
	memcpy(bytes + key->len, key->fingerprint, TEXT_CHECK);
	sodium_bin2base64(text.s + skip, sizeof(text.s) - skip, bytes + 1,
			  key->len - 1 + TEXT_CHECK, TEXT_BASE64);
	return text;
}

bool flowsig_pubkey_verify(const struct flowsig_pubkey *key, u32 period,
			   const u8 digest[FLOWSIG_HASH_LEN], const u8 *signature, size_t len)
{
	return !period && len == crypto_sign_BYTES &&
	       !crypto_sign_verify_detached(signature, digest, FLOWSIG_HASH_LEN, key->bytes + 2);
}

static void identity_expand(struct flowsig_identity *identity)
{
	u8 bytes[KEY_LEN] = { KEY_VERSION, KEY_ED25519 };

	crypto_sign_seed_keypair(bytes + 2, identity->secret, identity->file.seed);
	flowsig_pubkey_import(&identity->pubkey, bytes, sizeof(bytes));
}

static int sync_directory_of(const char *path)
{
	int fd = open(dirname(strdupa(path)), O_RDONLY | O_DIRECTORY | O_CLOEXEC), err;

	if (fd < 0)
		return -errno;
	/* EINVAL: this file system has no such operation. */
	err = fsync(fd) && errno != EINVAL ? -errno : 0;
	close(fd);
	return err;
}

static int write_all(int fd, const u8 *bytes, size_t len)
{
	while (len) {
		ssize_t done = write(fd, bytes, len);

		if (done < 0)
			return -errno;
		bytes += done;
		len -= done;
	}
	return 0;
}

/* The file gets its name only once it is whole, and by calls that cannot replace another. */
static int file_create(const char *path, const void *bytes, size_t len)
{
	char temp[PATH_MAX];
	int fd, err;

	if (snprintf(temp, sizeof(temp), "%s.XXXXXX", path) >= (int)sizeof(temp))
		return -ENAMETOOLONG;
	fd = mkostemp(temp, O_CLOEXEC);
	if (fd < 0)
		return -errno;
	err = write_all(fd, bytes, len);
	if (!err && (fchmod(fd, 0600) || fsync(fd)))
		err = -errno;
	close(fd);
	if (err)
		goto out_unlink;

	if (!renameat2(AT_FDCWD, temp, AT_FDCWD, path, RENAME_NOREPLACE))
		return sync_directory_of(path);
	if ((errno != EINVAL && errno != ENOSYS) || link(temp, path))
		err = -errno;
out_unlink:
	unlink(temp);
	return err ?: sync_directory_of(path);
}

int flowsig_identity_create(struct flowsig_identity **identity, const char *path,
			    const struct flowsig_identity_options *options,
			    struct flowsig_why *why)
{
	struct flowsig_identity *made = flowsig_key_alloc(sizeof(*made));
	int err;

	if (!made)
		return flowsig_why_set(why, -ENOMEM, "out of memory");
	memcpy(made->file.magic, FILE_MAGIC, sizeof(made->file.magic));
	made->file.version = FILE_VERSION;
	made->file.algorithm = KEY_ED25519;
	flowsig_random(made->file.seed, sizeof(made->file.seed));
	identity_expand(made);
	memcpy(made->file.check, made->pubkey.fingerprint, sizeof(made->file.check));

	err = file_create(path, &made->file, sizeof(made->file));
	if (!err) {
		*identity = made;
		return 0;
	}
	flowsig_identity_close(made);
	if (err == -EEXIST)
		return flowsig_why_set(why, err, "%s exists, and is never overwritten", path);
	return flowsig_why_set(why, err, "cannot create %s: %s", path, strerror(-err));
}

static int identity_read(struct flowsig_identity *identity, int fd, const char *path,
			 struct flowsig_why *why)
{
	struct identity_file *file = &identity->file;
	struct stat st;

	if (fstat(fd, &st) || !S_ISREG(st.st_mode))
		return flowsig_why_set(why, -EINVAL, "%s is not a regular file", path);
	if (read(fd, file, sizeof(*file)) < 0)
		return flowsig_why_set(why, -EIO, "cannot read %s: %m", path);
	if (memcmp(file->magic, FILE_MAGIC, sizeof(file->magic)))
		return flowsig_why_set(why, -EINVAL,
				       "%s is not an identity; 'flowsig keygen FILE' makes one",
				       path);
	if (st.st_mode & 0077)
		return flowsig_why_set(why, -EPERM,
				       "%s is open to other users (mode %04o); run: chmod 600 %s",
				       path, st.st_mode & 07777, path);
	if (file->version > FILE_VERSION || file->algorithm > KEY_ED25519)
		return flowsig_why_set(why, -EINVAL, "%s needs a newer flowsig", path);

	identity_expand(identity);
	if (st.st_size != sizeof(*file) || !file->version || !file->algorithm ||
	    memcmp(file->check, identity->pubkey.fingerprint, sizeof(file->check)))
		return flowsig_why_set(why, -EINVAL, "%s is damaged; restore or replace it", path);
	return 0;
}

int flowsig_identity_open(struct flowsig_identity **identity, const char *path,
			  struct flowsig_why *why)
{
	/* O_NONBLOCK, or a FIFO would hang the caller. */
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK), err;
	struct flowsig_identity *opened;

	if (fd < 0 && errno == ENOENT)
		return flowsig_why_set(why, -ENOENT,
				       "%s does not exist; to make it, run: flowsig keygen %s",
				       path, path);
	if (fd < 0)
		return flowsig_why_set(why, -errno, "cannot open %s: %m", path);

	opened = flowsig_key_alloc(sizeof(*opened));
	err = opened ? identity_read(opened, fd, path, why) :
		       flowsig_why_set(why, -ENOMEM, "out of memory");
	close(fd);
	if (err)
		flowsig_identity_close(opened);
	else
		*identity = opened;
	return err;
}

void flowsig_identity_close(struct flowsig_identity *identity)
{
	if (identity)
		flowsig_key_free(identity, sizeof(*identity));
}

const struct flowsig_pubkey *flowsig_identity_pubkey(const struct flowsig_identity *identity)
{
	return &identity->pubkey;
}

u32 flowsig_identity_period(const struct flowsig_identity *identity)
{
	/* A plain Ed25519 key does not evolve. */
	return 0;
}

int flowsig_identity_sign(const struct flowsig_identity *identity,
			  const u8 digest[FLOWSIG_HASH_LEN], u8 *signature, size_t room)
{
	if (room < crypto_sign_BYTES)
		return -EMSGSIZE;
	crypto_sign_detached(signature, NULL, digest, FLOWSIG_HASH_LEN, identity->secret);
	return crypto_sign_BYTES;
}

bool flowsig_pubkey_period(const struct flowsig_pubkey *key, u32 period, u64 *start, u64 *end)
{
	*start = 0;
	*end = U64_MAX;
	return !period;
}

int flowsig_identity_advance(struct flowsig_identity *identity, u64 now, struct flowsig_why *why)
{
	return 0;
}
