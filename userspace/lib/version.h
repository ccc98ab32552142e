/* SPDX-License-Identifier: GPL-2.0 */
#ifndef FLOWSIG_LIB_VERSION_H
#define FLOWSIG_LIB_VERSION_H

#define FLOWSIG_VERSION "0.1.0"

#endif
