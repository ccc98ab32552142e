/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * Products with MULX, ADCX and ADOX, and no vector register. A block of eight
 * limbs is multiplied by one limb after another, while the eight limbs of the
 * sum that are still changing, the window, stay in %r8 to %r15.
 */
#include "linkage.inc"

#ifdef __x86_64__

#define SUM	%rdi
#define BLOCK	%rsi
#define FACTORS	%rcx
#define ZERO	(%rsp)
#define END	8(%rsp)

/* @end is where the factors end. */
.macro enter_with end
	.irp reg, rbx, r12, r13, r14, r15
	push	%\reg
	.endr
	push	\end
	push	$0
.endm

.macro leave_with
	add	$16, %rsp
	.irp reg, r15, r14, r13, r12, rbx
	pop	%\reg
	.endr
.endm

.macro column at, below, here, above
	mulx	\at(BLOCK), %rax, \here
	adcx	%rax, \below
	adox	\above, \here
.endm

/*
 * Adds the block times %rdx to the window and moves that up a limb. The caller has
 * put its lowest limb in %rbx. CF carries between low halves and OF between high.
 */
.macro row
	column	0, %rbx, %r8, %r9
	column	8, %r8, %r9, %r10
	column	16, %r9, %r10, %r11
	column	24, %r10, %r11, %r12
	column	32, %r11, %r12, %r13
	column	40, %r12, %r13, %r14
	column	48, %r13, %r14, %r15
	column	56, %r14, %r15, ZERO
	adcx	ZERO, %r15
.endm

/* One row for each factor, which finishes a limb of the sum. */
.macro rows
	.balign	16
1:	mov	(FACTORS), %rdx
	xor	%eax, %eax
	mov	%r8, %rbx
	adox	(SUM), %rbx
	row
	mov	%rbx, (SUM)
	add	$8, FACTORS
	add	$8, SUM
	cmp	END, FACTORS
	jne	1b
.endm

/* Applies @op to each limb at SUM and its register of the window. */
.macro window op
	.irp reg, 8, 9, 10, 11, 12, 13, 14, 15
	\op	(8 * (\reg - 8))(SUM), %r\reg
	.endr
.endm

.macro store to, from
	mov	\from, \to
.endm

/* (sum, block, count, factors) */
SYM_FUNC_START(flowsig_mont_adx_add_block)
	lea	(FACTORS, %rdx, 8), %rax
	enter_with %rax
	.irp reg, 8, 9, 10, 11, 12, 13, 14, 15
	xor	%r\reg\()d, %r\reg\()d
	.endr
	rows
	window	store
	leave_with
	RET
SYM_FUNC_END(flowsig_mont_adx_add_block)

/* (rest, modulus, limbs, inverse, top) */
SYM_FUNC_START(flowsig_mont_adx_clear_block)
	lea	(BLOCK, %rdx, 8), %rax
	push	%r8
	enter_with %rax
	window	mov

	/* Each multiplier of the modulus takes the place of the limb that it clears. */
	.irp at, 0, 8, 16, 24, 32, 40, 48, 56
	mov	%r8, %rdx
	imul	%rcx, %rdx
	mov	%rdx, \at(SUM)
	xor	%eax, %eax
	mov	%r8, %rbx
	row
	.endr

	/* They are now the block, and the modulus's other limbs are the factors. */
	lea	64(BLOCK), FACTORS
	mov	SUM, BLOCK
	add	$64, SUM
	cmp	END, FACTORS
	je	2f
	rows
2:	mov	56(%rsp), %rax
	neg	%rax
	window	adc
	window	store
	mov	$0, %eax
	adc	%eax, %eax
	leave_with
	pop	%rdx
	RET
SYM_FUNC_END(flowsig_mont_adx_clear_block)

/* (out, rest, modulus, limbs, top) */
SYM_FUNC_START(flowsig_mont_adx_settle)
	shr	$3, %rcx
	mov	%rcx, %r9
	xor	%r10d, %r10d
1:	.irp at, 0, 8, 16, 24, 32, 40, 48, 56
	mov	\at(%rsi, %r10), %rax
	sbb	\at(%rdx, %r10), %rax
	mov	%rax, \at(%rdi, %r10)
	.endr
	lea	64(%r10), %r10
	dec	%rcx
	jnz	1b

	/* CF stays set, through the second loop, if the difference is negative. */
	sbb	$0, %r8
2:	.irp at, 0, 8, 16, 24, 32, 40, 48, 56
	mov	\at(%rdi), %rax
	cmovc	\at(%rsi), %rax
	mov	%rax, \at(%rdi)
	.endr
	lea	64(%rdi), %rdi
	lea	64(%rsi), %rsi
	dec	%r9
	jnz	2b
	RET
SYM_FUNC_END(flowsig_mont_adx_settle)

#endif
