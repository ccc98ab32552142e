// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Makes identities, keeps them in step with their files, and signs. */
#include <sodium.h>
#include <stdlib.h>
#include <unistd.h>

#include "proto/identity.h"
#include "proto/identity/file.h"

#define DEFAULT_PERIOD_S	3600
#define DEFAULT_LIFETIME_S	(10 * FLOWSIG_YEAR_S)

/* Others hold the lock only while they read or write, never while they compute. */
#define PATIENCE_MS		10000
#define BRIEF_PATIENCE_MS	100

struct flowsig_identity {
	struct flowsig_pubkey pubkey;
	struct flowsig_fss fss;		/* of a plain key, only the lengths */
	char *path;
	u8 *secret;			/* in locked memory */
	u32 period;
	bool durable;			/* the file has been seen to hold this period and no other */
	bool is_copy;			/* ahead of the file, which it must never touch */
	struct flowsig_moment believed;
};

void flowsig_identity_close(struct flowsig_identity *identity)
{
	if (!identity)
		return;
	if (identity->secret)
		flowsig_key_free(identity->secret, identity->fss.secret_len);
	free(identity->path);
	free(identity);
}

/* @fss is NULL for a plain key. */
static struct flowsig_identity *identity_new(const char *path, const struct flowsig_fss *fss)
{
	static const struct flowsig_fss plain = {
		.secret_len = FLOWSIG_PLAIN_SEED_LEN, .signature_len = crypto_sign_BYTES,
	};
	struct flowsig_identity *identity = calloc(1, sizeof(*identity));

	if (!identity)
		return NULL;
	identity->fss = fss ? *fss : plain;
	identity->path = strdup(path);
	identity->secret = flowsig_key_alloc(identity->fss.secret_len);
	if (identity->path && identity->secret)
		return identity;
	flowsig_identity_close(identity);
	return NULL;
}

static int plain_make(struct flowsig_identity **made, const char *path,
		      const struct flowsig_identity_options *options, struct flowsig_error *error)
{
	u8 public_key[crypto_sign_PUBLICKEYBYTES], expanded[crypto_sign_SECRETKEYBYTES];

	if (options->period_s || options->lifetime_s ||
	    (options->base && strcmp(options->base, "ed25519")))
		return flowsig_error_set(error, -EINVAL,
					 "a plain key is Ed25519, and has no period or lifetime");
	*made = identity_new(path, NULL);
	if (!*made)
		return flowsig_error_set(error, -ENOMEM, "out of memory");
	flowsig_random((*made)->secret, FLOWSIG_PLAIN_SEED_LEN);
	crypto_sign_seed_keypair(public_key, expanded, (*made)->secret);
	sodium_memzero(expanded, sizeof(expanded));
	flowsig_pubkey_make_plain(&(*made)->pubkey, public_key);
	return 0;
}

static int evolving_make(struct flowsig_identity **made, const char *path,
			 const struct flowsig_identity_options *options,
			 struct flowsig_error *error)
{
	u64 now_s = (options->now ?: flowsig_clock_ns(CLOCK_REALTIME)) / NSEC_PER_SEC;
	u64 lifetime_s = options->lifetime_s ?: DEFAULT_LIFETIME_S;
	u32 period_s = options->period_s ?: DEFAULT_PERIOD_S;
	u64 periods = DIV_ROUND_UP(now_s % period_s + lifetime_s, period_s);
	u8 root[FLOWSIG_FSS_PUBLIC_LEN], *seed;
	struct flowsig_fss fss;
	int err;

	if (now_s > U32_MAX)
		return flowsig_error_set(error, -EINVAL, "the clock is past 2106; set it first");
	if (lifetime_s > FLOWSIG_MAX_LIFETIME_S || periods > FLOWSIG_FSS_MAX_PERIODS)
		return flowsig_error_set(error, -EINVAL,
					 "a key has at most %u periods; give a longer period or a shorter lifetime",
					 FLOWSIG_FSS_MAX_PERIODS);
	err = flowsig_fss_choose(&fss, options->construction, options->base, periods, error);
	if (err)
		return err;

	*made = identity_new(path, &fss);
	seed = flowsig_key_alloc(FLOWSIG_FSS_SEED_LEN);
	err = -ENOMEM;
	if (seed) {
		flowsig_random(seed, FLOWSIG_FSS_SEED_LEN);
		if (*made)
			err = flowsig_fss_keygen(&fss, (*made)->secret, root, seed);
		flowsig_key_free(seed, FLOWSIG_FSS_SEED_LEN);
	}
	if (err)
		return flowsig_error_set(error, err, "out of memory");
	flowsig_pubkey_make(&(*made)->pubkey, &fss, now_s - now_s % period_s, period_s, root);
	return 0;
}

int flowsig_identity_create(struct flowsig_identity **identity, const char *path,
			    const struct flowsig_identity_options *options,
			    struct flowsig_error *error)
{
	static const struct flowsig_identity_options defaults;
	struct flowsig_identity *made = NULL;
	int err;

	options = options ?: &defaults;
	/* Some keys take minutes to make. The check that counts comes when it is written. */
	if (!access(path, F_OK))
		return flowsig_error_set(error, -EEXIST, "%s exists, and is never overwritten",
					 path);
	if (options->construction && !strcmp(options->construction, "plain"))
		err = plain_make(&made, path, options, error);
	else
		err = evolving_make(&made, path, options, error);
	err = err ?: flowsig_keyfile_create(path, &made->pubkey, made->secret, error);
	if (err) {
		flowsig_identity_close(made);
		return err;
	}
	made->durable = true;
	*identity = made;
	return 0;
}

static void identity_follow(struct flowsig_identity *identity, const struct flowsig_keyfile *file)
{
	memcpy(identity->secret, file->secret, file->secret_len);
	identity->period = file->period;
	identity->durable = !file->unfinished;
}

int flowsig_identity_open(struct flowsig_identity **identity, const char *path,
			  struct flowsig_error *error)
{
	struct flowsig_identity *opened;
	struct flowsig_keyfile file;
	struct flowsig_fss fss;
	int err = flowsig_keyfile_open(&file, path, false, PATIENCE_MS, error);

	if (err)
		return err;
	opened = identity_new(path, flowsig_pubkey_scheme(&file.pubkey, &fss) ? &fss : NULL);
	if (opened) {
		opened->pubkey = file.pubkey;
		identity_follow(opened, &file);
		*identity = opened;
	}
	flowsig_keyfile_close(&file);
	return opened ? 0 : flowsig_error_set(error, -ENOMEM, "out of memory");
}

const struct flowsig_pubkey *flowsig_identity_pubkey(const struct flowsig_identity *identity)
{
	return &identity->pubkey;
}

const char *flowsig_identity_path(const struct flowsig_identity *identity)
{
	return identity->path;
}

u32 flowsig_identity_period(const struct flowsig_identity *identity)
{
	return identity->period;
}

/*
 * Under the lock, brings file and memory to the later of the file's period and
 * @period, whose secret is @secret. Fails if @goal is later still, and could not be stored.
 */
static int identity_sync(struct flowsig_identity *identity, u32 period, const u8 *secret, u32 goal,
			 unsigned int patience_ms, struct flowsig_error *error)
{
	struct flowsig_keyfile file;
	int err = flowsig_keyfile_open(&file, identity->path, true, patience_ms, error);

	if (err)
		return err;
	if (!flowsig_pubkey_equal(&file.pubkey, &identity->pubkey)) {
		err = flowsig_error_set(error, -ENOENT, "%s now holds another identity",
					identity->path);
	} else if (file.period < period) {
		err = flowsig_keyfile_store(&file, period, secret, error);
		if (!err)
			identity_follow(identity, &file);
	} else {
		err = flowsig_keyfile_finish(&file, error);
		identity_follow(identity, &file);
	}
	if (!err && goal > file.period)
		err = flowsig_keyfile_check_writable(&file, error);
	flowsig_keyfile_close(&file);
	return err;
}

static int identity_reread(struct flowsig_identity *identity, u32 goal, unsigned int patience_ms,
			   struct flowsig_error *error)
{
	int err;

	if (!identity->pubkey.period_s)
		return 0;
	if (identity->is_copy)
		return flowsig_error_set(error, -EPERM, "a copy of %s only signs", identity->path);
	/* This also erases again what a restored backup has brought back. */
	err = identity_sync(identity, identity->period, identity->secret, goal, patience_ms, error);
	/* A key whose file was taken away serves out its period. */
	return err == -ENOENT && identity->durable && goal <= identity->period ? 0 : err;
}

int flowsig_identity_refresh(struct flowsig_identity *identity, struct flowsig_error *error)
{
	return identity_reread(identity, 0, BRIEF_PATIENCE_MS, error);
}

int flowsig_identity_evolve(struct flowsig_identity *identity, u32 period,
			    struct flowsig_error *error)
{
	const size_t len = identity->fss.secret_len;
	u8 *next;
	int err;

	period = min_t(u32, period, identity->pubkey.periods);
	err = identity_reread(identity, period, PATIENCE_MS, error);
	if (err || period <= identity->period || !identity->pubkey.period_s)
		return err;

	/* On a copy, so that a failure loses nothing. Past the last period it stays blank. */
	next = flowsig_key_alloc(len);
	if (!next)
		return flowsig_error_set(error, -ENOMEM, "out of memory");
	if (period < identity->pubkey.periods)
		err = flowsig_fss_update(&identity->fss, memcpy(next, identity->secret, len),
					 identity->period, period);
	err = err ? flowsig_error_set(error, err, "out of memory") :
		    identity_sync(identity, period, next, 0, PATIENCE_MS, error);
	flowsig_key_free(next, len);
	return err;
}

int flowsig_identity_copy(struct flowsig_identity **copy, struct flowsig_identity *identity,
			  u32 period, struct flowsig_error *error)
{
	struct flowsig_identity *made;
	int err;

	*copy = NULL;
	if (period <= identity->period)
		return 0;
	/* A file that cannot evolve must be noticed, or it would keep its old periods for ever. */
	err = identity_reread(identity, period, PATIENCE_MS, error);
	if (err || period <= identity->period)
		return err;
	made = identity_new(identity->path, &identity->fss);
	if (!made)
		return flowsig_error_set(error, -ENOMEM, "out of memory");
	memcpy(made->secret, identity->secret, made->fss.secret_len);
	err = flowsig_fss_update(&made->fss, made->secret, identity->period, period);
	if (err) {
		flowsig_identity_close(made);
		return flowsig_error_set(error, err, "cannot evolve %s: %s", identity->path,
					 strerror(-err));
	}
	made->pubkey = identity->pubkey;
	made->period = period;
	made->durable = true;
	made->is_copy = true;
	*copy = made;
	return 0;
}

int flowsig_identity_advance(struct flowsig_identity *identity, u64 now,
			     struct flowsig_error *error)
{
	const struct flowsig_moment moment = flowsig_moment_at(now);
	const struct flowsig_pubkey *key = &identity->pubkey;

	/* The last check is for another process, which may have gone further meanwhile. */
	return identity_reread(identity, 0, PATIENCE_MS, error) ?:
	       flowsig_moment_judge(&identity->believed, &moment, key, identity->period,
				    identity->path, error) ?:
	       flowsig_identity_evolve(identity, flowsig_pubkey_period_at(key, now), error) ?:
	       flowsig_moment_check_erased(now, key, identity->period, identity->path, error);
}

static int plain_sign(const u8 *seed, const u8 digest[FLOWSIG_HASH_LEN], u8 *signature)
{
	u8 public_key[crypto_sign_PUBLICKEYBYTES], expanded[crypto_sign_SECRETKEYBYTES];

	crypto_sign_seed_keypair(public_key, expanded, seed);
	crypto_sign_detached(signature, NULL, digest, FLOWSIG_HASH_LEN, expanded);
	sodium_memzero(expanded, sizeof(expanded));
	return crypto_sign_BYTES;
}

int flowsig_identity_sign(const struct flowsig_identity *identity,
			  const u8 digest[FLOWSIG_HASH_LEN], u8 *signature, size_t room)
{
	u8 made[FLOWSIG_FSS_MAX_SIGNATURE];
	int len;

	if (identity->period >= identity->pubkey.periods)
		return -EKEYEXPIRED;
	if (!identity->durable)
		return -EAGAIN;
	if (identity->pubkey.period_s)
		len = flowsig_fss_sign(&identity->fss, identity->secret, identity->period, digest,
				       made);
	else
		len = plain_sign(identity->secret, digest, made);
	if (len < 0)
		return len;
	if ((size_t)len > room)
		return -EMSGSIZE;
	memcpy(signature, made, len);
	return len;
}
