/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* An identity's file, and how it changes safely. It knows nothing of clocks. */
#ifndef FLOWSIG_PROTO_IDENTITY_FILE_H
#define FLOWSIG_PROTO_IDENTITY_FILE_H

#include "proto/identity/pubkey.h"

#define FLOWSIG_PLAIN_SEED_LEN 32

/* A file that is open, locked and read whole. Hold it for as short a time as possible. */
struct flowsig_keyfile {
	struct flowsig_pubkey pubkey;
	u32 period;		/* pubkey.periods once the last one is erased */
	const u8 *secret;	/* in @image; a plain key's is its seed */
	size_t secret_len;
	bool unfinished;	/* the spare slot is not blank */

	const char *path;	/* the caller's */
	int fd;
	int write_err;		/* why it cannot be written, if it cannot */
	u8 *image;		/* in locked memory */
	size_t len;
	unsigned int live;	/* which slot */
	bool spare_is_whole;
};

/* Whether @path looks like an identity, however damaged. */
bool flowsig_keyfile_is_at(const char *path);
/* In period 0. Never overwrites. */
int flowsig_keyfile_create(const char *path, const struct flowsig_pubkey *pubkey, const u8 *secret,
			   struct flowsig_error *error);
/* A file that cannot be opened @to_write is still read. */
int flowsig_keyfile_open(struct flowsig_keyfile *file, const char *path, bool to_write,
			 unsigned int patience_ms, struct flowsig_error *error);
void flowsig_keyfile_close(struct flowsig_keyfile *file);

/* Each of these needs a file opened to write. */
int flowsig_keyfile_check_writable(const struct flowsig_keyfile *file, struct flowsig_error *error);
/* Finishes a change that was interrupted. Until then, the secret may not be durable. */
int flowsig_keyfile_finish(struct flowsig_keyfile *file, struct flowsig_error *error);
/* Replaces the secret with that of a later period. After a failure, only close the file. */
int flowsig_keyfile_store(struct flowsig_keyfile *file, u32 period, const u8 *secret,
			  struct flowsig_error *error);

#endif
