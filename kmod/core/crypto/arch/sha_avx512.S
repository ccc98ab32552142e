/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* SHA-256 of 16 messages, one in each word of a register. sha.h declares the function. */
#include "linkage.inc"

#ifdef __x86_64__
#include "sha_constants.inc"

#define STATES		%rdi
#define DATA		%rsi
#define BLOCKS		%rdx
#define OFFSET		%rcx
#define CONSTANTS	%r8

/* The state is in registers 0 to 7, and the last 16 words of the schedule in 16 to 31. */
#define T0	%zmm8
#define T1	%zmm9
#define T2	%zmm10
#define T3	%zmm11
#define SWAP	%zmm15

/* Truth tables for vpternlogd. */
#define XOR3		0x96
#define CHOOSE		0xca
#define MAJORITY	0xe8

/* Within each quarter of four registers. It is its own inverse. */
.macro transpose a, b, c, d
	vpunpckldq %zmm\b, %zmm\a, T0
	vpunpckhdq %zmm\b, %zmm\a, T1
	vpunpckldq %zmm\d, %zmm\c, T2
	vpunpckhdq %zmm\d, %zmm\c, T3
	vpunpcklqdq T2, T0, %zmm\a
	vpunpckhqdq T2, T0, %zmm\b
	vpunpcklqdq T3, T1, %zmm\c
	vpunpckhqdq T3, T1, %zmm\d
.endm

.macro state_load reg
	vmovdqu	32 * (\reg & 3) + 4 * (\reg & 4)(STATES), %xmm\reg
.irp q, 1, 2, 3
	vinserti32x4 $\q, 128 * \q + 32 * (\reg & 3) + 4 * (\reg & 4)(STATES), %zmm\reg, %zmm\reg
.endr
	vpshufb	SWAP, %zmm\reg, %zmm\reg
.endm

.macro state_store reg
	vpshufb	SWAP, %zmm\reg, %zmm\reg
	vmovdqu	%xmm\reg, 32 * (\reg & 3) + 4 * (\reg & 4)(STATES)
.irp q, 1, 2, 3
	vextracti32x4 $\q, %zmm\reg, 128 * \q + 32 * (\reg & 3) + 4 * (\reg & 4)(STATES)
.endr
.endm

/* Four words from each of four lanes, as the register's number says. */
.macro words_load reg
	mov	8 * (\reg & 3)(DATA), %rax
	vmovdqu32 4 * (\reg & 12)(%rax, OFFSET), %xmm\reg
.irp q, 1, 2, 3
	mov	32 * \q + 8 * (\reg & 3)(DATA), %rax
	vinserti32x4 $\q, 4 * (\reg & 12)(%rax, OFFSET), %zmm\reg, %zmm\reg
.endr
	vpshufb	SWAP, %zmm\reg, %zmm\reg
.endm

/* Adds to @sum: @x rotated by @r1 and by @r2, and shifted or rotated by @r3. */
.macro add_sigma sum, x, r1, r2, last, r3
	vprord	$\r1, %zmm\x, T0
	vprord	$\r2, %zmm\x, T1
	\last	$\r3, %zmm\x, T2
	vpternlogd $XOR3, T2, T1, T0
	vpaddd	T0, %zmm\sum, %zmm\sum
.endm

.macro add_logic sum, table, x, y, z
	vmovdqa32 %zmm\x, T3
	vpternlogd $\table, %zmm\z, %zmm\y, T3
	vpaddd	T3, %zmm\sum, %zmm\sum
.endm

/* Uses word @w0, and with @schedule replaces it from those 1, 9 and 14 after it. */
.macro round schedule, a, b, c, d, e, f, g, h, w0, w1, w9, w14
	vpaddd	4 * (\w0 - 16)(CONSTANTS){1to16}, %zmm\w0, T3
	vpaddd	T3, %zmm\h, %zmm\h
	add_logic \h, CHOOSE, \e, \f, \g
	add_sigma \h, \e, 6, 11, vprord, 25
	vpaddd	%zmm\h, %zmm\d, %zmm\d
	add_logic \h, MAJORITY, \a, \b, \c
	add_sigma \h, \a, 2, 13, vprord, 22
.if \schedule
	vpaddd	%zmm\w9, %zmm\w0, %zmm\w0
	add_sigma \w0, \w1, 7, 18, vpsrld, 3
	add_sigma \w0, \w14, 17, 19, vpsrld, 10
.endif
.endm

.macro sixteen_rounds schedule
	round	\schedule, 0, 1, 2, 3, 4, 5, 6, 7, 16, 17, 25, 30
	round	\schedule, 7, 0, 1, 2, 3, 4, 5, 6, 17, 18, 26, 31
	round	\schedule, 6, 7, 0, 1, 2, 3, 4, 5, 18, 19, 27, 16
	round	\schedule, 5, 6, 7, 0, 1, 2, 3, 4, 19, 20, 28, 17
	round	\schedule, 4, 5, 6, 7, 0, 1, 2, 3, 20, 21, 29, 18
	round	\schedule, 3, 4, 5, 6, 7, 0, 1, 2, 21, 22, 30, 19
	round	\schedule, 2, 3, 4, 5, 6, 7, 0, 1, 22, 23, 31, 20
	round	\schedule, 1, 2, 3, 4, 5, 6, 7, 0, 23, 24, 16, 21
	round	\schedule, 0, 1, 2, 3, 4, 5, 6, 7, 24, 25, 17, 22
	round	\schedule, 7, 0, 1, 2, 3, 4, 5, 6, 25, 26, 18, 23
	round	\schedule, 6, 7, 0, 1, 2, 3, 4, 5, 26, 27, 19, 24
	round	\schedule, 5, 6, 7, 0, 1, 2, 3, 4, 27, 28, 20, 25
	round	\schedule, 4, 5, 6, 7, 0, 1, 2, 3, 28, 29, 21, 26
	round	\schedule, 3, 4, 5, 6, 7, 0, 1, 2, 29, 30, 22, 27
	round	\schedule, 2, 3, 4, 5, 6, 7, 0, 1, 30, 31, 23, 28
	round	\schedule, 1, 2, 3, 4, 5, 6, 7, 0, 31, 16, 24, 29
.endm

SYM_FUNC_START(flowsig_sha_avx512_x16)
	xor	%ecx, %ecx
	vbroadcasti32x4 .Lswap_words(%rip), SWAP
.irp reg, 0, 1, 2, 3, 4, 5, 6, 7
	state_load \reg
.endr
	transpose 0, 1, 2, 3
	transpose 4, 5, 6, 7
.Lblock:
	/* The caller's copy of the states holds what is added back after the block. */
.irp reg, 0, 1, 2, 3, 4, 5, 6, 7
	vmovdqu32 %zmm\reg, 64 * \reg(STATES)
.endr
.irp reg, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31
	words_load \reg
.endr
	transpose 16, 17, 18, 19
	transpose 20, 21, 22, 23
	transpose 24, 25, 26, 27
	transpose 28, 29, 30, 31
	lea	.Lconstants(%rip), CONSTANTS
	mov	$3, %eax
.Lrounds:
	sixteen_rounds 1
	add	$64, CONSTANTS
	dec	%eax
	jnz	.Lrounds
	sixteen_rounds 0
.irp reg, 0, 1, 2, 3, 4, 5, 6, 7
	vpaddd	64 * \reg(STATES), %zmm\reg, %zmm\reg
.endr
	add	$64, OFFSET
	dec	BLOCKS
	jnz	.Lblock

	transpose 0, 1, 2, 3
	transpose 4, 5, 6, 7
.irp reg, 0, 1, 2, 3, 4, 5, 6, 7
	state_store \reg
.endr
	/* Chain values pass through here, so no register keeps anything. */
.irp reg, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31
	vpxord	%xmm\reg, %xmm\reg, %xmm\reg
.endr
	vzeroall
	RET
SYM_FUNC_END(flowsig_sha_avx512_x16)

#endif
