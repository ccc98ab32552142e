/* SPDX-License-Identifier: GPL-2.0 */
/* Link layers, by their DLT_ numbers. */
#ifndef FLOWSIG_CAPTURE_LINK_H
#define FLOWSIG_CAPTURE_LINK_H

#include "capture/frame.h"

bool flowsig_link_is_known(int type);
/* Where the IP header starts, which is inside the frame; or -1 if the frame holds no IP. */
int flowsig_link_ip_offset(int type, const struct flowsig_frame *frame);

#endif
