/* SPDX-License-Identifier: GPL-2.0 */
/* Link layers, by their DLT_ numbers. */
#ifndef FLOWSIG_CAPTURE_LINK_H
#define FLOWSIG_CAPTURE_LINK_H

#include "host/udp.h"

bool flowsig_link_is_known(int type);
/* Finds multicast UDP in a frame. Anything else is FLOWSIG_UDP_OTHER. */
enum flowsig_udp_kind flowsig_link_parse(struct flowsig_udp *udp, int type,
					 const struct flowsig_frame *frame);

#endif
