/* SPDX-License-Identifier: GPL-2.0 */
/* The inner loop of mont.c for x86-64 with MULX, ADCX and ADOX. It uses no vector register. */
#ifndef FLOWSIG_CORE_ARCH_MONT_ADX_H
#define FLOWSIG_CORE_ARCH_MONT_ADX_H

#include "../mont.h"
#include "tuned.h"

#if defined(__x86_64__) && FLOWSIG_LIMB_BITS == 64
#define FLOWSIG_MONT_TUNED

/*
 * Two carry chains run at once: CF joins the halves of neighbouring products,
 * and OF adds them to @sum. DEC keeps CF but clears OF, so each round first
 * folds OF into the pending high half, which is at most 2^64 - 2.
 */
static inline u64 flowsig_tuned_add_row(u64 *sum, const u64 *a, u64 factor, unsigned int limbs)
{
	unsigned int rounds = limbs / FLOWSIG_LIMBS(FLOWSIG_MONT_STEP_BITS);
	u64 carry, low, high;

	asm volatile("xor	%k[carry], %k[carry]\n"
		     "1:\n"
		     ".irp	at, 0, 16, 32, 48\n"
		     "mulx	\\at(%[a]), %[low], %[high]\n"
		     "adcx	%[carry], %[low]\n"
		     "adox	\\at(%[sum]), %[low]\n"
		     "mov	%[low], \\at(%[sum])\n"
		     "mulx	\\at+8(%[a]), %[low], %[carry]\n"
		     "adcx	%[high], %[low]\n"
		     "adox	\\at+8(%[sum]), %[low]\n"
		     "mov	%[low], \\at+8(%[sum])\n"
		     ".endr\n"
		     "adox	%[zero], %[carry]\n"
		     "lea	64(%[a]), %[a]\n"
		     "lea	64(%[sum]), %[sum]\n"
		     "dec	%[rounds]\n"
		     "jnz	1b\n"
		     "adc	%[zero], %[carry]\n"
		     : [carry] "=&r" (carry), [low] "=&r" (low), [high] "=&r" (high),
		       [sum] "+&r" (sum), [a] "+&r" (a), [rounds] "+&r" (rounds)
		     : "d" (factor), [zero] "r" (0ULL)
		     : "cc", "memory");
	return carry;
}

#endif
#endif
