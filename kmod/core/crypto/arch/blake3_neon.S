/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* BLAKE3 in 4 lanes. A function must keep registers 8 to 15, so the state is in 16 to 31. */
#include "linkage.inc"

#ifdef __AARCH64EL__
#include "blake3_layout.inc"

#define LANES	x0	/* from the first lane's word in each row */
#define DATA	x1
#define BLOCKS	x2
#define INITIAL	x3
#define FLAGS	x8
#define WORDS	x9
/* x4 to x7 point at the lanes' data, and the block is on the stack. */

	state0	.req v16
	state1	.req v17
	state2	.req v18
	state3	.req v19
	state4	.req v20
	state5	.req v21
	state6	.req v22
	state7	.req v23
	state8	.req v24
	state9	.req v25
	state10	.req v26
	state11	.req v27
	state12	.req v28
	state13	.req v29
	state14	.req v30
	state15	.req v31

.macro add_word a, b, c, d, word
	ldr	q\a, [sp, #16 * \word]
	add	state\a\().4s, state\a\().4s, v\a\().4s
.endm

.macro add_b a, b, c, d, word
	add	state\a\().4s, state\a\().4s, state\b\().4s
	eor	v\a\().16b, state\d\().16b, state\a\().16b
.endm

.macro add_d a, b, c, d, word
	add	state\c\().4s, state\c\().4s, state\d\().4s
	eor	v\a\().16b, state\b\().16b, state\c\().16b
.endm

/* Each rotates what the step before it left in register @a. */
.macro rotate_16 a, b, c, d, word
	rev32	state\d\().8h, v\a\().8h
.endm

.macro rotate to, from, bits
	ushr	state\to\().4s, v\from\().4s, #\bits
	sli	state\to\().4s, v\from\().4s, #(32 - \bits)
.endm

.macro rotate_12 a, b, c, d, word
	rotate	\b, \a, 12
.endm

.macro rotate_8 a, b, c, d, word
	rotate	\d, \a, 8
.endm

.macro rotate_7 a, b, c, d, word
	rotate	\b, \a, 7
.endm

SYM_FUNC_START(flowsig_blake3_neon_x4)
	sub	sp, sp, #256
	add	x4, LANES, x1, lsl #3
	add	LANES, LANES, x1, lsl #2
	add	DATA, x4, #DATA_AT
	add	FLAGS, LANES, #FIRST_FLAGS_AT
	adrp	INITIAL, .Linitial
	add	INITIAL, INITIAL, :lo12:.Linitial
.irp reg, 16, 17, 18, 19, 20, 21, 22, 23
	ldr	q\reg, [LANES, #CHAIN_AT + ROW * (\reg - 16)]
.endr
	ldp	x4, x5, [DATA]
	ldp	x6, x7, [DATA, #16]
.Lblock:
	ld4r	{v24.4s - v27.4s}, [INITIAL]
	ldr	q28, [LANES, #COUNTER_AT]
	movi	v29.4s, #0
	movi	v30.4s, #64
	ldr	q31, [FLAGS]
	sub	BLOCKS, BLOCKS, #1
	cbnz	BLOCKS, .Lload
	ldp	x4, x5, [DATA, #LAST_AT - DATA_AT]
	ldp	x6, x7, [DATA, #LAST_AT - DATA_AT + 16]
	ldr	q30, [LANES, #LAST_LEN_AT]
	ldr	q0, [LANES, #LAST_FLAGS_AT]
	orr	v31.16b, v31.16b, v0.16b
.Lload:
	mov	WORDS, sp
.rept 4
	ld4	{v0.s - v3.s}[0], [x4], #16
	ld4	{v0.s - v3.s}[1], [x5], #16
	ld4	{v0.s - v3.s}[2], [x6], #16
	ld4	{v0.s - v3.s}[3], [x7], #16
	st1	{v0.4s - v3.4s}, [WORDS], #64
.endr
	rounds	7, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
	eor	v16.16b, v16.16b, v24.16b
	eor	v17.16b, v17.16b, v25.16b
	eor	v18.16b, v18.16b, v26.16b
	eor	v19.16b, v19.16b, v27.16b
	eor	v20.16b, v20.16b, v28.16b
	eor	v21.16b, v21.16b, v29.16b
	eor	v22.16b, v22.16b, v30.16b
	eor	v23.16b, v23.16b, v31.16b
	add	FLAGS, LANES, #LATER_FLAGS_AT
	cbnz	BLOCKS, .Lblock

.irp reg, 16, 17, 18, 19, 20, 21, 22, 23
	str	q\reg, [LANES, #CHAIN_AT + ROW * (\reg - 16)]
.endr
	add	sp, sp, #256
	ret
SYM_FUNC_END(flowsig_blake3_neon_x4)

#endif
