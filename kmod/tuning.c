// SPDX-License-Identifier: GPL-2.0
/* Which of the core's tuned paths run, and when vector registers may be used. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/moduleparam.h>
#ifdef CONFIG_X86_64
#include <asm/cpufeature.h>
#include <asm/fpu/api.h>
#elif defined(CONFIG_ARM64)
#include <asm/neon.h>
#include <asm/simd.h>
#endif

#include "core/crypto/arch/gf.h"
#include "net.h"

/* Once the module is loaded, each says whether its path is in use. */
static bool wanted[FLOWSIG_TUNED_COUNT] = { [0 ... FLOWSIG_TUNED_COUNT - 1] = true };

static unsigned int named;	/* a bit for each that the operator has set */

static int parameter_set(const char *text, const struct kernel_param *parameter)
{
	named |= BIT((bool *)parameter->arg - wanted);
	return param_set_bool(text, parameter);
}

static const struct kernel_param_ops parameter_ops = {
	.flags = KERNEL_PARAM_OPS_FL_NOARG,
	.set = parameter_set,
	.get = param_get_bool,
};

#define PARAMETER(id, name, test, features, what)				\
	module_param_cb(name, &parameter_ops, &wanted[FLOWSIG_##id], 0444);	\
	__MODULE_PARM_TYPE(name, "bool");					\
	MODULE_PARM_DESC(name, "Use " what ", if the CPU can (default: Y, where it pays)");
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

/* On these CPUs a 512-bit instruction lowers the clock for all that runs after it. */
static unsigned int shunned_features(void)
{
#ifdef X86_FEATURE_PREFER_YMM
	return boot_cpu_has(X86_FEATURE_PREFER_YMM) ? FLOWSIG_CPU_AVX512 : 0;
#else
	/* The list behind that flag: Skylake's servers, Ice Lake and Tiger Lake. */
	static const u8 models[] = { 0x55, 0x6a, 0x6c, 0x7d, 0x7e, 0x9d, 0x8c, 0x8d };

	return boot_cpu_data.x86_vendor == X86_VENDOR_INTEL && boot_cpu_data.x86 == 6 &&
	       memchr(models, boot_cpu_data.x86_model, sizeof(models)) ? FLOWSIG_CPU_AVX512 : 0;
#endif
}

/* Not if this has interrupted other code that is using them. */
bool flowsig_vector_begin(void)
{
	if (!irq_fpu_usable())
		return false;
	compat_fpu_begin();
	return true;
}

void flowsig_vector_end(void)
{
	kernel_fpu_end();
}
#elif defined(CONFIG_ARM64) && defined(CONFIG_KERNEL_MODE_NEON) && !defined(CONFIG_CPU_BIG_ENDIAN)
static DEFINE_PER_CPU(struct user_fpsimd_state, neon_state) __maybe_unused;

unsigned int flowsig_cpu_features(void)
{
	return cpu_has_neon() ? FLOWSIG_CPU_NEON : 0;
}

bool flowsig_vector_begin(void)
{
	if (!may_use_simd())
		return false;
	compat_neon_begin(&neon_state);
	return true;
}

void flowsig_vector_end(void)
{
	compat_neon_end(&neon_state);
}
#else
unsigned int flowsig_cpu_features(void)
{
	return 0;
}

bool flowsig_vector_begin(void)
{
	return false;
}

void flowsig_vector_end(void)
{
}
#endif

#ifndef CONFIG_X86_64
static unsigned int shunned_features(void)
{
	return 0;
}
#endif

int flowsig_tuning_init(void)
{
	unsigned int usable = flowsig_tuned_usable(shunned_features()) |
			      (flowsig_tuned_usable(0) & named);
	unsigned int chosen = 0;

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
