/* SPDX-License-Identifier: GPL-2.0 */
/* Stand-ins for the macros that cppcheck cannot parse without the kernel's headers. */
#define KERNEL_VERSION(a, b, c)	(((a) << 16) + ((b) << 8) + (c))
#define LINUX_VERSION_CODE	KERNEL_VERSION(6, 12, 0)
#define IS_ENABLED(option)	1
