// SPDX-License-Identifier: GPL-2.0
/* Which of the core's tuned paths run, and when vector registers may be used. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/moduleparam.h>
#ifdef CONFIG_X86_64
#include <asm/cpufeature.h>
#include <asm/fpu/api.h>
#endif

#include "core/crypto/arch/gf.h"
#include "net.h"

/* Once the module is loaded, each says whether its path is in use. */
static bool wanted[FLOWSIG_TUNED_COUNT] = { [0 ... FLOWSIG_TUNED_COUNT - 1] = true };

#define PARAMETER(id, name, features, what)				\
	module_param_named(name, wanted[FLOWSIG_##id], bool, 0444);	\
	MODULE_PARM_DESC(name, "Use " what ", if the CPU can (default: Y)");
FLOWSIG_TUNED_PATHS(PARAMETER)

#ifdef CONFIG_X86_64
unsigned int flowsig_cpu_features(void)
{
	const u64 ymm = XFEATURE_MASK_SSE | XFEATURE_MASK_YMM;
	unsigned int features = 0;

	if (boot_cpu_has(X86_FEATURE_BMI2) && boot_cpu_has(X86_FEATURE_ADX))
		features |= FLOWSIG_CPU_ADX;
	if (boot_cpu_has(X86_FEATURE_SHA_NI) && boot_cpu_has(X86_FEATURE_XMM4_1))
		features |= FLOWSIG_CPU_SHA;
	if (boot_cpu_has(X86_FEATURE_AVX2) && cpu_has_xfeatures(ymm, NULL))
		features |= FLOWSIG_CPU_AVX2;
	if (boot_cpu_has(X86_FEATURE_AVX512F) && boot_cpu_has(X86_FEATURE_AVX512BW) &&
	    boot_cpu_has(X86_FEATURE_AVX512VL) && boot_cpu_has(X86_FEATURE_AVX512DQ) &&
	    cpu_has_xfeatures(ymm | XFEATURE_MASK_AVX512, NULL))
		features |= FLOWSIG_CPU_AVX512;
	if (boot_cpu_has(X86_FEATURE_AVX512IFMA))
		features |= FLOWSIG_CPU_IFMA;
	return features;
}

/* Not if this has interrupted other code that is using them. */
bool flowsig_vector_begin(void)
{
	if (!irq_fpu_usable())
		return false;
	/* Integer code reads neither the x87 control word nor MXCSR. */
	kernel_fpu_begin_mask(0);
	return true;
}

void flowsig_vector_end(void)
{
	kernel_fpu_end();
}
#else
unsigned int flowsig_cpu_features(void)
{
	return 0;
}
#endif

int flowsig_tuning_init(void)
{
	unsigned int usable = flowsig_tuned_usable(0), chosen = 0;

	flowsig_gf_init();
	for (unsigned int path = 0; path < FLOWSIG_TUNED_COUNT; path++) {
		int err;

		wanted[path] &= !!(usable & BIT(path));
		if (!wanted[path])
			continue;
		err = flowsig_tuned_selftest(path);
		if (err == -ENOMEM)
			return err;
		if (err)
			pr_err("%s disagrees with the portable code, and stays off\n",
			       flowsig_tuned_name(path));
		wanted[path] = !err;
		chosen |= wanted[path] << path;
	}
	flowsig_tuned = chosen;
	return 0;
}
