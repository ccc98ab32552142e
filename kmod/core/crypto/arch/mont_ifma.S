/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * Chains of Montgomery products with AVX-512 IFMA. Five vectors hold 40 digits
 * of 52 bits: one number of 2048 bits, or two of 1024 in alternate lanes. The
 * macros take that count as @ways.
 *
 * The digits have room for 32 / @ways bits more than R. Each factor is shifted
 * up by as many, so every product equals mont.c's and both use the same tables.
 */
#include "linkage.inc"

#ifdef __x86_64__

#define CHAINS	%rdi	/* struct flowsig_ifma_chain[ways] */
#define FACTORS	%rsi
#define COUNT	%rdx
#define DIGITS	%rcx

#define CHAIN_VALUE	0
#define CHAIN_MODULUS	8
#define CHAIN_INVERSE	16
#define CHAIN_SIZE	24

/* %zmm0 to %zmm24 are named in `columns`. */
#define DIGIT		%zmm25
#define NEXT_DIGIT	%zmm26
#define MULTIPLE	%zmm27
#define MULTIPLE_X	%xmm27
#define INVERSE_X	%xmm28
#define DIGIT_MASK	%zmm29
#define ZERO		%zmm30
#define SPARE		%zmm31
#define SPARE_Y		%ymm31
#define LOWEST		%k1	/* the lanes of digit 0 */
#define FIRST		%k2	/* all 16-bit words but those before a shifted number */
#define LAST		%k3	/* all but those after an unshifted one */
#define WHOLE		%k7

/* Applies @op to each vector's index, value, modulus, sum, spare sum, and next sum. */
.macro columns op, ways
	\op	\ways, 0, %zmm0, %zmm5, %zmm10, %zmm15, %zmm11
	\op	\ways, 1, %zmm1, %zmm6, %zmm11, %zmm16, %zmm12
	\op	\ways, 2, %zmm2, %zmm7, %zmm12, %zmm17, %zmm13
	\op	\ways, 3, %zmm3, %zmm8, %zmm13, %zmm18, %zmm14
	\op	\ways, 4, %zmm4, %zmm9, %zmm14, %zmm19, ZERO
.endm

/*
 * Digits from byte @at of the numbers at %r8 and %r9. IFMA ignores a lane's top 12 bits.
 * No load reaches past a number: even a masked one would wait for the next cache line.
 */
.macro unpack ways, at, order, words, to
	.if \ways == 1
	vmovdqu64 \at(%r8), SPARE
	.else
	vmovdqu64 \at(%r8), SPARE_Y
	vinserti64x4 $1, \at(%r9), SPARE, SPARE
	.endif
	vmovdqa64 .L\order\ways(%rip), \to
	vpermw	SPARE, \to, \to{\words}{z}
	vpsrlvq	.Lshifts\ways(%rip), \to, \to
.endm

.macro load ways, j, to
	.if \j == 4
	unpack	\ways, (192/\ways), last, LAST, \to
	.else
	unpack	\ways, (52*\j/\ways), plain, WHOLE, \to
	.endif
.endm

.macro load_value ways, j, value, modulus, sum, spare, next
	load	\ways, \j, \value
.endm

.macro load_modulus ways, j, value, modulus, sum, spare, next
	load	\ways, \j, \modulus
.endm

.macro load_factor ways, j, value, modulus, sum, spare, next
	.if \j == 0
	unpack	\ways, 0, first_shifted, FIRST, \spare
	.elseif \j == 4
	unpack	\ways, (192/\ways), last_shifted, WHOLE, \spare
	.else
	unpack	\ways, ((52*\j-4)/\ways), plain, WHOLE, \spare
	.endif
	vmovdqu64 \spare, (64 * \j)(DIGITS)
.endm

.macro point_at ways, first, second
	mov	\first, %r8
	.if \ways == 2
	mov	\second, %r9
	.endif
.endm

/* The factor's digit at byte %rax. */
.macro broadcast ways, to
	.if \ways == 1
	vpbroadcastq (DIGITS, %rax), \to
	.else
	vbroadcasti64x2 (DIGITS, %rax), \to
	.endif
.endm

.macro start_sum ways, j, value, modulus, sum, spare, next
	vpxorq	\sum, \sum, \sum
	vpmadd52luq DIGIT, \value, \sum
.endm

/* What does not wait for the multiple goes to the spare sum, which belongs a digit higher. */
.macro add_products ways, j, value, modulus, sum, spare, next
	vpmadd52luq MULTIPLE, \modulus, \sum
	vpxorq	\spare, \spare, \spare
	vpmadd52huq DIGIT, \value, \spare
	vpmadd52luq NEXT_DIGIT, \value, \spare
	vpmadd52huq MULTIPLE, \modulus, \spare
.endm

.macro drop_digit ways, j, value, modulus, sum, spare, next
	.if \j == 0
	vpsrlq	$52, \sum, SPARE{LOWEST}{z}
	vpaddq	SPARE, \spare, \spare
	.endif
	valignq	$\ways, \sum, \next, \sum
	vpaddq	\spare, \sum, \sum
.endm

/* A bit in @to for each of the 40 lanes that compares so with a full digit. */
.macro compare how, to, x0, x1, x2, x3, x4
	vpcmp\how\()uq DIGIT_MASK, \x0, %k4
	vpcmp\how\()uq DIGIT_MASK, \x1, %k5
	kunpckbw %k4, %k5, %k4
	vpcmp\how\()uq DIGIT_MASK, \x2, %k5
	vpcmp\how\()uq DIGIT_MASK, \x3, %k6
	kunpckbw %k5, %k6, %k5
	kunpckwd %k4, %k5, %k4
	vpcmp\how\()uq DIGIT_MASK, \x4, %k5
	kunpckdq %k4, %k5, %k4
	kmovq	%k4, \to
.endm

.macro pass_up ways, x, carries, below
	vpsrlq	$52, \x, \carries
	vpandq	DIGIT_MASK, \x, \x
	valignq	$(8 - \ways), \below, \carries, SPARE
	vpaddq	SPARE, \x, \x
.endm

/*
 * Given the lanes that overflow (%r8) and those that are full (%r9), an addition finds
 * those that take a carry. Carries pass through the other number's lanes as if full.
 */
.macro ripple lanes, to
	movabs	$\lanes, %r11
	mov	%r11, %r10
	not	%r10
	or	%r9, %r10
	mov	%r8, \to
	and	%r11, \to
	lea	(%r10, \to, 2), \to
	xor	%r10, \to
	and	%r11, \to
.endm

/* Brings every lane below 2^52, in the same time however far a carry runs. */
.macro carry ways, x0, x1, x2, x3, x4
	pass_up	\ways, \x0, %zmm20, ZERO
	pass_up	\ways, \x1, %zmm21, %zmm20
	pass_up	\ways, \x2, %zmm22, %zmm21
	pass_up	\ways, \x3, %zmm23, %zmm22
	pass_up	\ways, \x4, %zmm24, %zmm23
	compare	nle, %r8, \x0, \x1, \x2, \x3, \x4
	compare	eq, %r9, \x0, \x1, \x2, \x3, \x4
	.if \ways == 1
	ripple	0xffffffffff, %rax
	.else
	ripple	0x5555555555, %rax
	ripple	0xaaaaaaaaaa, %r8
	or	%r8, %rax
	.endif
	.irp x, \x0, \x1, \x2, \x3, \x4
	kmovb	%eax, %k4
	shr	$8, %rax
	vpsubq	DIGIT_MASK, \x, \x{%k4}
	vpandq	DIGIT_MASK, \x, \x
	.endr
.endm

/* Adds the two's complement of the modulus. */
.macro subtract ways, j, value, modulus, sum, spare, next
	vpandnq	DIGIT_MASK, \modulus, \spare
	.if \j == 0
	vpaddq	.Lone(%rip){1to8}, \spare, \spare{LOWEST}
	.endif
	vpaddq	\sum, \spare, \spare
.endm

.macro choose ways, j, value, modulus, sum, spare, next
	vpblendmq \sum, \spare, \value{%k4}
.endm

.macro store_value ways, j, value, modulus, sum, spare, next
	vmovdqu64 \value, (64 * \j)(DIGITS)
.endm

/* From one number's digits to its limbs. */
.macro pack ways, way
	mov	(CHAIN_SIZE * \way + CHAIN_VALUE)(CHAINS), %r8
	.set	.Lbit, 0
	.rept	32 / \ways
	.set	.Lat, 8 * (.Lbit / 52 * \ways + \way)
	.set	.Lused, .Lbit - .Lbit / 52 * 52
	mov	.Lat(DIGITS), %rax
	shr	$.Lused, %rax
	mov	(.Lat + 8 * \ways)(DIGITS), %r9
	shl	$(52 - .Lused), %r9
	or	%r9, %rax
	.if .Lused > 40
	mov	(.Lat + 16 * \ways)(DIGITS), %r9
	shl	$(104 - .Lused), %r9
	or	%r9, %rax
	.endif
	mov	%rax, (.Lbit / 8)(%r8)
	.set	.Lbit, .Lbit + 64
	.endr
.endm

.macro set_mask mask, bits
	mov	$\bits, %eax
	kmovd	%eax, \mask
.endm

/* (chains, factors, count, digits) */
.macro chain ways
	.if \ways == 1
	set_mask LOWEST, 0x1
	set_mask FIRST, 0xfffffffc
	set_mask LAST, 0x3fffffff
	.else
	set_mask LOWEST, 0x3
	set_mask FIRST, 0xffffffee
	set_mask LAST, 0x77ffffff
	.endif
	set_mask WHOLE, 0xffffffff
	vpxorq	ZERO, ZERO, ZERO
	vpbroadcastq .Ldigit_mask(%rip), DIGIT_MASK
	vmovq	CHAIN_INVERSE(CHAINS), INVERSE_X
	.if \ways == 2
	vpinsrq	$1, (CHAIN_SIZE + CHAIN_INVERSE)(CHAINS), INVERSE_X, INVERSE_X
	.endif
	point_at \ways, CHAIN_VALUE(CHAINS), (CHAIN_SIZE+CHAIN_VALUE)(CHAINS)
	columns	load_value, \ways
	point_at \ways, CHAIN_MODULUS(CHAINS), (CHAIN_SIZE+CHAIN_MODULUS)(CHAINS)
	columns	load_modulus, \ways
	/* The last round's next digit. */
	vmovdqu64 ZERO, 320(DIGITS)

1:	point_at \ways, (FACTORS), 8(FACTORS)
	columns	load_factor, \ways
	xor	%eax, %eax
	broadcast \ways, DIGIT
	columns	start_sum, \ways

	/* Each round adds the multiple of the modulus that clears the lowest digit. */
	.balign	16
2:	add	$(8 * \ways), %eax
	vpxorq	MULTIPLE_X, MULTIPLE_X, MULTIPLE_X
	vpmadd52luq INVERSE_X, %xmm10, MULTIPLE_X
	.if \ways == 1
	vpbroadcastq MULTIPLE_X, MULTIPLE
	.else
	vshufi64x2 $0, MULTIPLE, MULTIPLE, MULTIPLE
	.endif
	broadcast \ways, NEXT_DIGIT
	columns	add_products, \ways
	columns	drop_digit, \ways
	vmovdqa64 NEXT_DIGIT, DIGIT
	cmp	$320, %eax
	jne	2b

	/* The sum is below twice the modulus. It stays if the difference is negative. */
	columns	subtract, \ways
	carry	\ways, %zmm15, %zmm16, %zmm17, %zmm18, %zmm19
	carry	\ways, %zmm10, %zmm11, %zmm12, %zmm13, %zmm14
	vshufi64x2 $0xff, %zmm19, %zmm19, SPARE
	.if \ways == 1
	vpunpckhqdq SPARE, SPARE, SPARE
	.endif
	vptestmq .Lsign(%rip){1to8}, SPARE, %k4
	columns	choose, \ways
	add	$(8 * \ways), FACTORS
	dec	COUNT
	jnz	1b

	columns	store_value, \ways
	pack	\ways, 0
	.if \ways == 2
	pack	\ways, 1
	.endif
	/* Little else uses these registers, so a secret would stay in them. */
	.irp reg, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 31
	vpxorq	%xmm\reg, %xmm\reg, %xmm\reg
	.endr
	vzeroall
.endm

SYM_FUNC_START(flowsig_mont_ifma_2048)
	chain	1
	RET
SYM_FUNC_END(flowsig_mont_ifma_2048)

SYM_FUNC_START(flowsig_mont_ifma_2x1024)
	chain	2
	RET
SYM_FUNC_END(flowsig_mont_ifma_2x1024)

/* For each lane, the four words that hold its digit, if the first starts at word @from. */
.macro order name, from
.L\name\()1:
	.irp word, 0, 3, 6, 9, 13, 16, 19, 22
	.word	\from + \word, \from + \word + 1, \from + \word + 2, \from + \word + 3
	.endr
.L\name\()2:
	.irp word, 0, 16, 3, 19, 6, 22, 9, 25
	.set	.Lword, \from / 2 + \word
	.word	.Lword, .Lword + 1, .Lword + 2, .Lword + 3
	.endr
.endm

	.section .rodata
	.balign	64
	order	plain, 0
	order	first_shifted, -2
	order	last_shifted, 6
	order	last, 8
/* How far up in those words each digit starts. */
.Lshifts1:
	.quad	0, 4, 8, 12, 0, 4, 8, 12
.Lshifts2:
	.quad	0, 0, 4, 4, 8, 8, 12, 12
.Ldigit_mask:
	.quad	(1 << 52) - 1
.Lsign:
	.quad	1 << 51
.Lone:
	.quad	1

#endif
