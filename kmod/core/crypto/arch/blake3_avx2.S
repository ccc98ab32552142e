/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* BLAKE3 in 8 lanes, one in each word of a register. blake3.h declares the function. */
#include "linkage.inc"

#ifdef __x86_64__
#include "blake3_layout.inc"

	.section .rodata
	.balign	32
.Lby_16:
	.octa	0x0d0c0f0e09080b0a0504070601000302, 0x0d0c0f0e09080b0a0504070601000302
.Lby_8:
	.octa	0x0c0f0e0d080b0a090407060500030201, 0x0c0f0e0d080b0a090407060500030201
	.text

#define LANES	%rdi	/* from the first lane's word in each row */
#define BLOCKS	%rdx
#define DATA	%rsi	/* the pointers for this block */
#define OFFSET	%rcx
#define FLAGS	%r8
#define WORDS	%r9	/* the block, aligned within the frame */
#define FRAME	(17 * 32 + 32)
/* Word 8 of the state lives here, since a rotation needs its register. */
#define SPILL	16 * 32(WORDS)

.macro add_word a, b, c, d, word
	vpaddd	32 * \word(WORDS), %ymm\a, %ymm\a
.endm

.macro add_b a, b, c, d, word
	vpaddd	%ymm\b, %ymm\a, %ymm\a
	vpxor	%ymm\a, %ymm\d, %ymm\d
.endm

.macro add_d a, b, c, d, word
.if \c == 8
	vpaddd	SPILL, %ymm\d, %ymm8
	vmovdqa	%ymm8, SPILL
.else
	vpaddd	%ymm\d, %ymm\c, %ymm\c
.endif
	vpxor	%ymm\c, %ymm\b, %ymm\b
.endm

.irp bits, 16, 8
.macro rotate_\bits a, b, c, d, word
	vpshufb	.Lby_\bits(%rip), %ymm\d, %ymm\d
.endm
.endr

.irp bits, 12, 7
.macro rotate_\bits a, b, c, d, word
	vpsrld	$\bits, %ymm\b, %ymm8
	vpslld	$(32 - \bits), %ymm\b, %ymm\b
	vpor	%ymm8, %ymm\b, %ymm\b
.endm
.endr

/* Words @i to @i + 3 of lanes @lane and @lane + 4. */
.macro pair_load i, lane, reg
	mov	8 * \lane(DATA), %rax
	vmovdqu	4 * \i(%rax, OFFSET), %xmm\reg
	mov	8 * \lane + 32(DATA), %rax
	vinserti128 $1, 4 * \i(%rax, OFFSET), %ymm\reg, %ymm\reg
.endm

.macro words_load i
	pair_load \i, 0, 8
	pair_load \i, 1, 9
	pair_load \i, 2, 10
	pair_load \i, 3, 11
	vpunpckldq %ymm9, %ymm8, %ymm12
	vpunpckhdq %ymm9, %ymm8, %ymm13
	vpunpckldq %ymm11, %ymm10, %ymm14
	vpunpckhdq %ymm11, %ymm10, %ymm15
	vpunpcklqdq %ymm14, %ymm12, %ymm8
	vpunpckhqdq %ymm14, %ymm12, %ymm9
	vpunpcklqdq %ymm15, %ymm13, %ymm10
	vpunpckhqdq %ymm15, %ymm13, %ymm11
.irp reg, 8, 9, 10, 11
	vmovdqa	%ymm\reg, 32 * (\i + \reg - 8)(WORDS)
.endr
.endm

SYM_FUNC_START(flowsig_blake3_avx2_x8)
	sub	$FRAME, %rsp
	lea	31(%rsp), WORDS
	and	$-32, WORDS
	lea	(LANES, %rsi, 4), %rax
	lea	DATA_AT(LANES, %rsi, 8), DATA
	mov	%rax, LANES
	lea	FIRST_FLAGS_AT(LANES), FLAGS
	xor	%ecx, %ecx
.irp reg, 0, 1, 2, 3, 4, 5, 6, 7
	vmovdqu	CHAIN_AT + ROW * \reg(LANES), %ymm\reg
.endr
.Lblock:
	dec	BLOCKS
	jnz	.Lload
	add	$(LAST_AT - DATA_AT), DATA
	xor	%ecx, %ecx
.Lload:
.irp i, 0, 4, 8, 12
	words_load \i
.endr
.irp reg, 8, 9, 10, 11
	vpbroadcastd .Linitial + 4 * (\reg - 8)(%rip), %ymm\reg
.endr
	vmovdqa	%ymm8, SPILL
	vmovdqu	COUNTER_AT(LANES), %ymm12
	vpxor	%xmm13, %xmm13, %xmm13
	vpbroadcastd .Lblock_len(%rip), %ymm14
	vmovdqu	(FLAGS), %ymm15
	test	BLOCKS, BLOCKS
	jnz	.Lrounds
	vmovdqu	LAST_LEN_AT(LANES), %ymm14
	vpor	LAST_FLAGS_AT(LANES), %ymm15, %ymm15
.Lrounds:
	rounds	7, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
	vpxor	SPILL, %ymm0, %ymm0
	vpxor	%ymm9, %ymm1, %ymm1
	vpxor	%ymm10, %ymm2, %ymm2
	vpxor	%ymm11, %ymm3, %ymm3
	vpxor	%ymm12, %ymm4, %ymm4
	vpxor	%ymm13, %ymm5, %ymm5
	vpxor	%ymm14, %ymm6, %ymm6
	vpxor	%ymm15, %ymm7, %ymm7
	lea	LATER_FLAGS_AT(LANES), FLAGS
	add	$64, OFFSET
	test	BLOCKS, BLOCKS
	jnz	.Lblock

.irp reg, 0, 1, 2, 3, 4, 5, 6, 7
	vmovdqu	%ymm\reg, CHAIN_AT + ROW * \reg(LANES)
.endr
	vzeroupper
	add	$FRAME, %rsp
	RET
SYM_FUNC_END(flowsig_blake3_avx2_x8)

#endif
