/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* BLAKE3 in 16 lanes. The state is in registers 0 to 15, and the block in the rest. */
#include "linkage.inc"

#ifdef __x86_64__
#include "blake3_layout.inc"

#define LANES	%rdi
#define BLOCKS	%rdx
#define DATA	%rsi	/* the pointers for this block */
#define OFFSET	%rcx
#define FLAGS	%r8

.macro add_word a, b, c, d, word
	vpaddd	%zmm\word, %zmm\a, %zmm\a
.endm

.macro add_b a, b, c, d, word
	vpaddd	%zmm\b, %zmm\a, %zmm\a
	vpxord	%zmm\a, %zmm\d, %zmm\d
.endm

.macro add_d a, b, c, d, word
	vpaddd	%zmm\d, %zmm\c, %zmm\c
	vpxord	%zmm\c, %zmm\b, %zmm\b
.endm

.irp bits, 16, 8
.macro rotate_\bits a, b, c, d, word
	vprord	$\bits, %zmm\d, %zmm\d
.endm
.endr

.irp bits, 12, 7
.macro rotate_\bits a, b, c, d, word
	vprord	$\bits, %zmm\b, %zmm\b
.endm
.endr

/* Words @i to @i + 3 of every fourth lane from @lane. */
.macro quarters_load i, lane, reg
	mov	8 * \lane(DATA), %rax
	vmovdqu	4 * \i(%rax, OFFSET), %xmm\reg
.irp quarter, 1, 2, 3
	mov	8 * \lane + 32 * \quarter(DATA), %rax
	vinserti32x4 $\quarter, 4 * \i(%rax, OFFSET), %zmm\reg, %zmm\reg
.endr
.endm

.macro words_load i, to0, to1, to2, to3
	quarters_load \i, 0, 8
	quarters_load \i, 1, 9
	quarters_load \i, 2, 10
	quarters_load \i, 3, 11
	vpunpckldq %zmm9, %zmm8, %zmm12
	vpunpckhdq %zmm9, %zmm8, %zmm13
	vpunpckldq %zmm11, %zmm10, %zmm14
	vpunpckhdq %zmm11, %zmm10, %zmm15
	vpunpcklqdq %zmm14, %zmm12, %zmm\to0
	vpunpckhqdq %zmm14, %zmm12, %zmm\to1
	vpunpcklqdq %zmm15, %zmm13, %zmm\to2
	vpunpckhqdq %zmm15, %zmm13, %zmm\to3
.endm

SYM_FUNC_START(flowsig_blake3_avx512_x16)
	lea	DATA_AT(LANES), DATA
	lea	FIRST_FLAGS_AT(LANES), FLAGS
	xor	%ecx, %ecx
.irp reg, 0, 1, 2, 3, 4, 5, 6, 7
	vmovdqu32 CHAIN_AT + ROW * \reg(LANES), %zmm\reg
.endr
.Lblock:
	dec	BLOCKS
	jnz	.Lload
	add	$(LAST_AT - DATA_AT), DATA
	xor	%ecx, %ecx
.Lload:
	words_load 0, 16, 17, 18, 19
	words_load 4, 20, 21, 22, 23
	words_load 8, 24, 25, 26, 27
	words_load 12, 28, 29, 30, 31
.irp reg, 8, 9, 10, 11
	vpbroadcastd .Linitial + 4 * (\reg - 8)(%rip), %zmm\reg
.endr
	vmovdqu32 COUNTER_AT(LANES), %zmm12
	vpxor	%xmm13, %xmm13, %xmm13
	vpbroadcastd .Lblock_len(%rip), %zmm14
	vmovdqu32 (FLAGS), %zmm15
	test	BLOCKS, BLOCKS
	jnz	.Lrounds
	vmovdqu32 LAST_LEN_AT(LANES), %zmm14
	vpord	LAST_FLAGS_AT(LANES), %zmm15, %zmm15
.Lrounds:
	rounds	7, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31
	vpxord	%zmm8, %zmm0, %zmm0
	vpxord	%zmm9, %zmm1, %zmm1
	vpxord	%zmm10, %zmm2, %zmm2
	vpxord	%zmm11, %zmm3, %zmm3
	vpxord	%zmm12, %zmm4, %zmm4
	vpxord	%zmm13, %zmm5, %zmm5
	vpxord	%zmm14, %zmm6, %zmm6
	vpxord	%zmm15, %zmm7, %zmm7
	lea	LATER_FLAGS_AT(LANES), FLAGS
	add	$64, OFFSET
	test	BLOCKS, BLOCKS
	jnz	.Lblock

.irp reg, 0, 1, 2, 3, 4, 5, 6, 7
	vmovdqu32 %zmm\reg, CHAIN_AT + ROW * \reg(LANES)
.endr
	vzeroupper
	RET
SYM_FUNC_END(flowsig_blake3_avx512_x16)

#endif
