/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* What the BLAKE3 paths share: where struct flowsig_blake3_lanes has each row, and the rounds. */
#define CHAIN_AT	0
#define ROW		64
#define COUNTER_AT	512
#define FIRST_FLAGS_AT	576
#define LATER_FLAGS_AT	640
#define LAST_FLAGS_AT	704
#define LAST_LEN_AT	768
#define DATA_AT		832
#define LAST_AT		960

	.section .rodata
	.balign	32
.Linitial:
	.long	0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a
.Lblock_len:
	.long	64
	.text

/* Calls the path's own macro, which makes one step of four mixes side by side. */
.macro four_mixes step, word0, word1, word2, word3, diagonal
.if \diagonal
	\step	0, 5, 10, 15, \word0
	\step	1, 6, 11, 12, \word1
	\step	2, 7, 8, 13, \word2
	\step	3, 4, 9, 14, \word3
.else
	\step	0, 4, 8, 12, \word0
	\step	1, 5, 9, 13, \word1
	\step	2, 6, 10, 14, \word2
	\step	3, 7, 11, 15, \word3
.endif
.endm

.macro half_round diagonal, x0, y0, x1, y1, x2, y2, x3, y3
.irp step, add_word, add_b, rotate_16, add_d, rotate_12
	four_mixes \step, \x0, \x1, \x2, \x3, \diagonal
.endr
.irp step, add_word, add_b, rotate_8, add_d, rotate_7
	four_mixes \step, \y0, \y1, \y2, \y3, \diagonal
.endr
.endm

.macro rounds left, w0, w1, w2, w3, w4, w5, w6, w7, w8, w9, w10, w11, w12, w13, w14, w15
	half_round 0, \w0, \w1, \w2, \w3, \w4, \w5, \w6, \w7
	half_round 1, \w8, \w9, \w10, \w11, \w12, \w13, \w14, \w15
.if \left > 1
	rounds	(\left - 1), \w2, \w6, \w3, \w10, \w7, \w0, \w4, \w13, \w1, \w11, \w12, \w5, \w9, \w14, \w15, \w8
.endif
.endm
