/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* From the config keys of SAIDA and the graph schemes to a pattern, and back to its promise. */
#ifndef FLOWSIG_PROTO_SESSION_TUNING_H
#define FLOWSIG_PROTO_SESSION_TUNING_H

#include "base/text.h"
#include "core/scheme/scheme.h"

/* Each field is the config key of that name. */
struct flowsig_tuning {
	u16 saida_m;	/* 0: half the block */
	u8 emss_hashes;
	u8 emss_signed_hashes;
	u8 augchain_a;
	u8 augchain_p;
	u8 piggyback_classes;
	u8 piggyback_burst;
	u8 piggyback_bursts;
	bool erasure;	/* signature_packet */
	u8 signature_pieces;
	u8 signature_distance;
};

/*
 * @block_size is 0 if it follows the sysctl. Returns 0, or -EINVAL with the key to blame in @key.
 */
int flowsig_tuning_pattern(struct flowsig_pattern *pattern, const struct flowsig_tuning *tuning,
			   const struct flowsig_scheme *scheme, unsigned int block_size,
			   const char **key, struct flowsig_error *error);
/* What loss the pattern is sure to survive, as a sentence; empty if that needs no saying. */
struct flowsig_text flowsig_pattern_promise(const struct flowsig_pattern *pattern,
					    const struct flowsig_scheme *scheme);

#endif
