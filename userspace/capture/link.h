/* SPDX-License-Identifier: GPL-2.0 */
/* Link layers, by their DLT_ numbers. */
#ifndef FLOWSIG_CAPTURE_LINK_H
#define FLOWSIG_CAPTURE_LINK_H

#include "host/udp.h"

bool flowsig_link_is_known(int type);

/* What follows the link's header and any VLAN tags. */
struct flowsig_network {
	u16 ethertype;	/* 0 if there is nothing */
	size_t at;	/* inside the frame */
};

struct flowsig_network flowsig_link_skip(const struct flowsig_frame *frame);
/* Finds multicast UDP in a frame. Anything else is FLOWSIG_UDP_OTHER. */
enum flowsig_udp_kind flowsig_link_parse(struct flowsig_udp *udp,
					 const struct flowsig_frame *frame);
/* Leaves out an Ethernet FCS, which would be wrong for any frame that is built from this one. */
void flowsig_link_drop_fcs(struct flowsig_udp *udp);
/*
 * Builds the frame afresh in @bytes, with a header of another @type. False if that cannot carry
 * it.
 */
bool flowsig_link_convert(struct flowsig_frame *frame, int type, u8 bytes[FLOWSIG_BUILD_ROOM]);

#endif
