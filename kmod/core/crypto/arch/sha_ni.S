/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * SHA-256 with the SHA extensions. One message waits on the latency of its
 * rounds, so a second fits in between. sha.h declares the functions.
 */
#include "linkage.inc"

#ifdef __x86_64__
#include "sha_constants.inc"

	.section .rodata
	.balign	16
.Lreverse:
	.byte	15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0
	.text

#define STATES	%rdi
#define DATA	%rsi
#define BLOCKS	%rdx
#define SUM	%xmm0	/* sha256rnds2 reads it unasked */
#define TEMP	%xmm13
#define SWAP	%xmm14
#define REVERSE	%xmm15

/* Where its state is, its data, its state as the instructions want it, and 16 words. */
#define FIRST	0, %r8, %xmm1, %xmm2, %xmm3, %xmm4, %xmm5, %xmm6
#define SECOND	32, %r9, %xmm7, %xmm8, %xmm9, %xmm10, %xmm11, %xmm12

.macro lane_enter at, data, abef, cdgh, w0, w1, w2, w3
	mov	\at / 4(DATA), \data
	movdqu	\at(STATES), TEMP
	movdqu	\at + 16(STATES), \abef
	pshufb	REVERSE, TEMP
	pshufb	REVERSE, \abef
	movdqa	\abef, \cdgh
	punpckhqdq TEMP, \abef
	punpcklqdq TEMP, \cdgh
.endm

/* Chain values pass through here, so no register keeps anything. */
.macro lane_leave at, data, abef, cdgh, w0, w1, w2, w3
	movdqa	\cdgh, TEMP
	punpckhqdq \abef, TEMP
	punpcklqdq \abef, \cdgh
	pshufb	REVERSE, TEMP
	pshufb	REVERSE, \cdgh
	movdqu	TEMP, \at(STATES)
	movdqu	\cdgh, \at + 16(STATES)
.irp reg, \abef, \cdgh, \w0, \w1, \w2, \w3, SUM, TEMP
	pxor	\reg, \reg
.endr
.endm

/* The caller's copy of the state holds what is added back after the block. */
.macro block_enter at, data, abef, cdgh, w0, w1, w2, w3
	movdqu	\abef, \at(STATES)
	movdqu	\cdgh, \at + 16(STATES)
	movdqu	(\data), \w0
	movdqu	16(\data), \w1
	movdqu	32(\data), \w2
	movdqu	48(\data), \w3
.irp reg, \w0, \w1, \w2, \w3
	pshufb	SWAP, \reg
.endr
	add	$64, \data
.endm

.macro block_leave at, data, abef, cdgh, w0, w1, w2, w3
	movdqu	\at(STATES), TEMP
	paddd	TEMP, \abef
	movdqu	\at + 16(STATES), TEMP
	paddd	TEMP, \cdgh
.endm

/* Uses @w0, and replaces it with the words of 16 rounds later. */
.macro four_rounds round, abef, cdgh, w0, w1, w2, w3
	movdqa	.Lconstants + 4 * (\round)(%rip), SUM
	paddd	\w0, SUM
	sha256rnds2 \abef, \cdgh
	punpckhqdq SUM, SUM
	sha256rnds2 \cdgh, \abef
.if \round < 48
	sha256msg1 \w1, \w0
	movdqa	\w3, TEMP
	palignr	$4, \w2, TEMP
	paddd	TEMP, \w0
	sha256msg2 \w3, \w0
.endif
.endm

.macro lane_rounds round, at, data, abef, cdgh, w0, w1, w2, w3
.if (\round & 12) == 0
	four_rounds \round, \abef, \cdgh, \w0, \w1, \w2, \w3
.elseif (\round & 12) == 4
	four_rounds \round, \abef, \cdgh, \w1, \w2, \w3, \w0
.elseif (\round & 12) == 8
	four_rounds \round, \abef, \cdgh, \w2, \w3, \w0, \w1
.else
	four_rounds \round, \abef, \cdgh, \w3, \w0, \w1, \w2
.endif
.endm

.macro each_lane lanes, step:vararg
	\step FIRST
.if \lanes == 2
	\step SECOND
.endif
.endm

.macro compress lanes
	movdqa	.Lswap_words(%rip), SWAP
	movdqa	.Lreverse(%rip), REVERSE
	each_lane \lanes, lane_enter
.Lblock\@:
	each_lane \lanes, block_enter
.irp round, 0, 4, 8, 12, 16, 20, 24, 28, 32, 36, 40, 44, 48, 52, 56, 60
	lane_rounds \round, FIRST
.if \lanes == 2
	lane_rounds \round, SECOND
.endif
.endr
	each_lane \lanes, block_leave
	dec	BLOCKS
	jnz	.Lblock\@
	each_lane \lanes, lane_leave
.endm

SYM_FUNC_START(flowsig_sha_ni_x1)
	compress 1
	RET
SYM_FUNC_END(flowsig_sha_ni_x1)

SYM_FUNC_START(flowsig_sha_ni_x2)
	compress 2
	RET
SYM_FUNC_END(flowsig_sha_ni_x2)

#endif
