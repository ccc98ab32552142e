/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* Of the module, the programs and the packages. Netlink's own is FLOWSIG_GENL_VERSION. */
#ifndef FLOWSIG_VERSION_H
#define FLOWSIG_VERSION_H

#define FLOWSIG_VERSION "0.1.0"

#endif
