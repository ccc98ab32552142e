/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What the daemon knows and the module does not. It leaves this for the CLI of its
 * network namespace, as one JSON object:
 *
 *   config, directory   the config's path, and where that starts if it is relative
 *   loaded              when the config was; on CLOCK_MONOTONIC, as is "heard" below
 *   reload_error        why the last reload failed; absent if it did not
 *   store_error         why a revocation list is not on the disk, likewise
 *   flows               each with name, direction, mode, digest, and
 *     ends              each with kind (certificate, list or identity), name, warning, end and,
 *                       for the first two, authority
 *   refused             each with announcement, source, refusal, name and heard
 */
#ifndef FLOWSIG_KERNEL_STATUS_H
#define FLOWSIG_KERNEL_STATUS_H

#include <jansson.h>

#include "config/config.h"

/* Takes over @status, which is NULL if memory ran out. Returns 0 or a negative errno. */
int flowsig_status_publish(json_t *status);
void flowsig_status_withdraw(void);
/* NULL if there is none, or it is of another release. */
json_t *flowsig_status_read(void);

/* Of all that a section means and its files hold. @identity is NULL unless it signs. */
struct flowsig_text flowsig_section_digest(const struct flowsig_config *config, size_t index,
					   const struct flowsig_pubkey *identity);

/* A path or a message need not be UTF-8, which JSON must be. */
json_t *flowsig_json_bytes(const void *bytes, size_t len);
/* The reverse, with a NUL after it. The caller frees it; NULL if @value is not such. */
char *flowsig_json_get_bytes(const json_t *value, size_t *len);

#endif
