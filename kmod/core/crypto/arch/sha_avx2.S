/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* SHA-256 of 8 messages, one in each word of a register. sha.h declares the function. */
#include "linkage.inc"

#ifdef __x86_64__
#include "sha_constants.inc"

#define STATES		%rdi
#define DATA		%rsi
#define BLOCKS		%rdx
#define OFFSET		%rcx
#define CONSTANTS	%r8
#define WORDS		%r9	/* the last 16 of the schedule, aligned within the frame */
#define FRAME		(16 * 32 + 32)
#define WORD(i)		32 * ((i) & 15)(WORDS)

/* The state is in registers 0 to 7. */
#define T0	%ymm8
#define T1	%ymm9
#define T2	%ymm10
#define T3	%ymm11
#define SWAP	%ymm15

/* Within each half of four registers. It is its own inverse. */
.macro transpose a, b, c, d
	vpunpckldq %ymm\b, %ymm\a, T0
	vpunpckhdq %ymm\b, %ymm\a, T1
	vpunpckldq %ymm\d, %ymm\c, T2
	vpunpckhdq %ymm\d, %ymm\c, T3
	vpunpcklqdq T2, T0, %ymm\a
	vpunpckhqdq T2, T0, %ymm\b
	vpunpcklqdq T3, T1, %ymm\c
	vpunpckhqdq T3, T1, %ymm\d
.endm

.macro state_load reg
	vmovdqu	32 * (\reg & 3) + 4 * (\reg & 4)(STATES), %xmm\reg
	vinserti128 $1, 128 + 32 * (\reg & 3) + 4 * (\reg & 4)(STATES), %ymm\reg, %ymm\reg
	vpshufb	SWAP, %ymm\reg, %ymm\reg
.endm

.macro state_store reg
	vpshufb	SWAP, %ymm\reg, %ymm\reg
	vmovdqu	%xmm\reg, 32 * (\reg & 3) + 4 * (\reg & 4)(STATES)
	vextracti128 $1, %ymm\reg, 128 + 32 * (\reg & 3) + 4 * (\reg & 4)(STATES)
.endm

/* Words @i to @i + 3 of every lane, by way of registers 0 to 3. */
.macro words_load i
.irp lane, 0, 1, 2, 3
	mov	8 * \lane(DATA), %rax
	vmovdqu	4 * \i(%rax, OFFSET), %xmm\lane
	mov	8 * \lane + 32(DATA), %rax
	vinserti128 $1, 4 * \i(%rax, OFFSET), %ymm\lane, %ymm\lane
	vpshufb	SWAP, %ymm\lane, %ymm\lane
.endr
	transpose 0, 1, 2, 3
.irp reg, 0, 1, 2, 3
	vmovdqa	%ymm\reg, WORD(\i + \reg)
.endr
.endm

/* Into T0: @x rotated by @r1 and by @r2, and shifted or rotated by @r3. */
.macro sigma x, r1, r2, r3, rotate
	vpsrld	$\r3, \x, T0
.irp count, \r1, \r2
	vpsrld	$\count, \x, T1
	vpslld	$(32 - \count), \x, T2
	vpxor	T1, T0, T0
	vpxor	T2, T0, T0
.endr
.if \rotate
	vpslld	$(32 - \r3), \x, T1
	vpxor	T1, T0, T0
.endif
.endm

/* @bc holds b ^ c. This leaves a ^ b in @ab, which is the next round's b ^ c. */
.macro round i, schedule, a, b, c, d, e, f, g, h, ab, bc
	vpbroadcastd 4 * (\i)(CONSTANTS), T0
	vpaddd	WORD(\i), %ymm\h, %ymm\h
	vpaddd	T0, %ymm\h, %ymm\h
	vpxor	%ymm\f, %ymm\g, T3
	vpand	%ymm\e, T3, T3
	vpxor	%ymm\g, T3, T3
	vpaddd	T3, %ymm\h, %ymm\h
	sigma	%ymm\e, 6, 11, 25, 1
	vpaddd	T0, %ymm\h, %ymm\h
	vpaddd	%ymm\h, %ymm\d, %ymm\d
	vpxor	%ymm\a, %ymm\b, %ymm\ab
	vpand	%ymm\ab, %ymm\bc, T3
	vpxor	%ymm\b, T3, T3
	vpaddd	T3, %ymm\h, %ymm\h
	sigma	%ymm\a, 2, 13, 22, 1
	vpaddd	T0, %ymm\h, %ymm\h
.if \schedule
	vmovdqa	WORD(\i + 1), T3
	sigma	T3, 7, 18, 3, 0
	vpaddd	WORD(\i), T0, %ymm14
	vpaddd	WORD(\i + 9), %ymm14, %ymm14
	vmovdqa	WORD(\i + 14), T3
	sigma	T3, 17, 19, 10, 0
	vpaddd	T0, %ymm14, %ymm14
	vmovdqa	%ymm14, WORD(\i)
.endif
.endm

.macro sixteen_rounds schedule
.irp i, 0, 8
	round	(\i + 0), \schedule, 0, 1, 2, 3, 4, 5, 6, 7, 12, 13
	round	(\i + 1), \schedule, 7, 0, 1, 2, 3, 4, 5, 6, 13, 12
	round	(\i + 2), \schedule, 6, 7, 0, 1, 2, 3, 4, 5, 12, 13
	round	(\i + 3), \schedule, 5, 6, 7, 0, 1, 2, 3, 4, 13, 12
	round	(\i + 4), \schedule, 4, 5, 6, 7, 0, 1, 2, 3, 12, 13
	round	(\i + 5), \schedule, 3, 4, 5, 6, 7, 0, 1, 2, 13, 12
	round	(\i + 6), \schedule, 2, 3, 4, 5, 6, 7, 0, 1, 12, 13
	round	(\i + 7), \schedule, 1, 2, 3, 4, 5, 6, 7, 0, 13, 12
.endr
.endm

SYM_FUNC_START(flowsig_sha_avx2_x8)
	sub	$FRAME, %rsp
	lea	31(%rsp), WORDS
	and	$-32, WORDS
	xor	%ecx, %ecx
	vbroadcasti128 .Lswap_words(%rip), SWAP
.irp reg, 0, 1, 2, 3, 4, 5, 6, 7
	state_load \reg
.endr
	transpose 0, 1, 2, 3
	transpose 4, 5, 6, 7
.Lblock:
	/* The caller's copy of the states holds what is added back after the block. */
.irp reg, 0, 1, 2, 3, 4, 5, 6, 7
	vmovdqu	%ymm\reg, 32 * \reg(STATES)
.endr
.irp i, 0, 4, 8, 12
	words_load \i
.endr
.irp reg, 0, 1, 2, 3
	vmovdqu	32 * \reg(STATES), %ymm\reg
.endr
	vpxor	%ymm1, %ymm2, %ymm13
	lea	.Lconstants(%rip), CONSTANTS
	mov	$3, %eax
.Lrounds:
	sixteen_rounds 1
	add	$64, CONSTANTS
	dec	%eax
	jnz	.Lrounds
	sixteen_rounds 0
.irp reg, 0, 1, 2, 3, 4, 5, 6, 7
	vpaddd	32 * \reg(STATES), %ymm\reg, %ymm\reg
.endr
	add	$64, OFFSET
	dec	BLOCKS
	jnz	.Lblock

	transpose 0, 1, 2, 3
	transpose 4, 5, 6, 7
.irp reg, 0, 1, 2, 3, 4, 5, 6, 7
	state_store \reg
.endr
	/* The schedule would give away a chain value. */
	vzeroall
.irp i, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
	vmovdqa	%ymm0, WORD(\i)
.endr
	add	$FRAME, %rsp
	RET
SYM_FUNC_END(flowsig_sha_avx2_x8)

#endif
