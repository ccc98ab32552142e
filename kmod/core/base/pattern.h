/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* The settings of the schemes whose packets are verified by later ones. */
#ifndef FLOWSIG_CORE_BASE_PATTERN_H
#define FLOWSIG_CORE_BASE_PATTERN_H

#include "platform.h"

#define FLOWSIG_MAX_DEFERRED_BLOCK	256	/* so that an index takes one byte */
#define FLOWSIG_MAX_LINKS		127	/* in a packet or a seal */
#define FLOWSIG_MAX_EMSS_HASHES		16
#define FLOWSIG_MAX_SEAL_PIECES		16

/*
 * As it is announced and given to the kernel. A receiver needs it only to
 * limit SAIDA's carriers. What a scheme does not use is zero.
 */
struct flowsig_pattern {
	union {
		struct {
			u8 m_less_one;
			u8 n_less_one;
		} saida;
		struct {
			u8 hashes;	/* in each packet */
			u8 signed_hashes;
		} emss;
		struct {
			u8 a;
			u8 p;
		} augchain;
		struct {
			u8 classes;
			u8 burst;	/* the longest, in packets */
			u8 bursts;	/* that the first class survives */
		} piggyback;
		u8 numbers[3];
	};
	u8 pieces;	/* that make up a seal; 1 if it is repeated whole */
	u8 distance;	/* packets between two copies' worth of a seal */
};

#endif
