/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* A byte shuffle looks up 32 half-bytes at once in a factor's table of multiples. */
#include "linkage.inc"

#ifdef __x86_64__

#define OUT	%rdi
#define ROWS	%rsi
#define LEN	%rdx
#define TERMS	%rcx
#define COUNT	%r8
#define TABLES	%r9
#define TERM	%r10
#define LEFT	%r11

/*
 * Goes by columns of 32 bytes. The last one overlaps the one before, which is
 * harmless since no sum is an input.
 */
SYM_FUNC_START(flowsig_gf_sum_avx2)
	push	%rbx
	mov	%r8d, %r8d
	mov	$0x0f, %eax
	vmovd	%eax, %xmm5
	vpbroadcastb %xmm5, %ymm5
	mov	LEN, LEFT
.Lcolumn:
	vpxor	%xmm0, %xmm0, %xmm0
	xor	TERM, TERM
.Lterm:
	movzbl	(TERMS, TERM, 2), %eax
	movzbl	1(TERMS, TERM, 2), %ebx
	imul	LEN, %rax
	shl	$5, %ebx
	vmovdqu	(ROWS, %rax), %ymm1
	vbroadcasti128 (TABLES, %rbx), %ymm3
	vbroadcasti128 16(TABLES, %rbx), %ymm4
	vpsrlw	$4, %ymm1, %ymm2
	vpand	%ymm5, %ymm1, %ymm1
	vpand	%ymm5, %ymm2, %ymm2
	vpshufb	%ymm1, %ymm3, %ymm1
	vpshufb	%ymm2, %ymm4, %ymm2
	vpxor	%ymm2, %ymm1, %ymm1
	vpxor	%ymm1, %ymm0, %ymm0
	inc	TERM
	cmp	COUNT, TERM
	jb	.Lterm
	vmovdqu	%ymm0, (OUT)

	/* Moves on by 32 bytes, or by as many as lie beyond this column. */
	lea	-32(LEFT), %rax
	mov	$32, %ebx
	cmp	%rbx, %rax
	cmova	%rbx, %rax
	add	%rax, OUT
	add	%rax, ROWS
	sub	%rax, LEFT
	test	%rax, %rax
	jnz	.Lcolumn

	vzeroupper
	pop	%rbx
	RET
SYM_FUNC_END(flowsig_gf_sum_avx2)

#endif
