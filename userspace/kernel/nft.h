/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The table "inet flowsig", which keeps a receiver closed when the module is missing.
 * On a gateway, "bridge flowsig" goes with it.
 */
#ifndef FLOWSIG_KERNEL_NFT_H
#define FLOWSIG_KERNEL_NFT_H

#include "proto/flow.h"

/* Elements that one class of destinations may need once its overlaps are cut apart. */
#define FLOWSIG_NFT_MAX_RANGES 65536

struct flowsig_nft_watch;

/*
 * Replaces the table in one transaction, or removes it if no flow needs a rule.
 * Returns 0 or a negative errno (-E2BIG past the limit above), and then has
 * changed nothing.
 */
int flowsig_nft_apply(const struct flowsig_flow *flows, size_t count, u32 mark_mask);
/* Succeeds if there is no table. */
int flowsig_nft_remove(void);
/* False also if the kernel cannot say. */
bool flowsig_nft_exists(void);

/* Returns NULL and sets errno on failure. */
struct flowsig_nft_watch *flowsig_nft_watch_open(void);
int flowsig_nft_watch_fd(const struct flowsig_nft_watch *watch);
/*
 * Drains the events without blocking. True if the table may no longer be what
 * the last of the two calls above, from any process, made it.
 */
bool flowsig_nft_watch_read(struct flowsig_nft_watch *watch);
/* Accepts NULL. */
void flowsig_nft_watch_close(struct flowsig_nft_watch *watch);

#endif
