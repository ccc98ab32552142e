/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* What lets one assembler file build in the kernel and in a program. */
#ifndef FLOWSIG_CORE_ARCH_LINKAGE_H
#define FLOWSIG_CORE_ARCH_LINKAGE_H

#ifdef __KERNEL__
#include <linux/linkage.h>
#ifndef RET
#define RET			ret
#endif
#else
#define SYM_FUNC_START(name)	.globl name; .hidden name; .type name, %function; .balign 16; name:
#define SYM_FUNC_END(name)	.size name, . - name
#define RET			ret
	.section .note.GNU-stack, "", %progbits
#endif
	.text

#endif
