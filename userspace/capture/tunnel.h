/* SPDX-License-Identifier: GPL-2.0 */
/* Looks inside the encapsulations that mirrored traffic comes in. */
#ifndef FLOWSIG_CAPTURE_TUNNEL_H
#define FLOWSIG_CAPTURE_TUNNEL_H

#include "capture/link.h"

#define FLOWSIG_MAX_TUNNELS 4	/* one inside another */

/* What may hold multicast, and is not decoded. The names are keys in JSON, so they stay. */
#define FLOWSIG_HIDDEN_KINDS(X)								\
	X(LINK, "other link types")		X(DEEP, "tunnels nested too deep")	\
	X(CUT, "tunnels cut short")		X(FRAGMENT, "fragmented tunnels")	\
	X(GRE, "other kinds of GRE")		X(GENEVE, "Geneve")			\
	X(VXLAN_GPE, "VXLAN-GPE")		X(GTP, "GTP-U")				\
	X(L2TP, "L2TP")				X(IPSEC, "IPsec")			\
	X(TZSP, "TZSP")				X(CAPWAP, "CAPWAP")			\
	X(AMT, "AMT")				X(PIM, "PIM Register")			\
	X(ETHERIP, "EtherIP")			X(PPPOE, "PPPoE")			\
	X(MACSEC, "MACsec")			X(PBB, "802.1ah")			\
	X(HSR, "HSR")				X(SNAP, "IP over LLC")			\
	X(MPLS, "other content of MPLS")

#define FLOWSIG_HIDDEN_ID(id, ...) FLOWSIG_HIDDEN_##id,
enum flowsig_hidden {
	FLOWSIG_NOT_HIDDEN,
	FLOWSIG_HIDDEN_KINDS(FLOWSIG_HIDDEN_ID)
	FLOWSIG_HIDDEN_COUNT
};

const char *flowsig_hidden_name(enum flowsig_hidden hidden);

/* The user sets @frame, and zeroes the rest. */
struct flowsig_tunnels {
	struct flowsig_frame frame;	/* the innermost so far */
	unsigned int depth;
	bool given;			/* as multicast UDP */
	enum flowsig_hidden hidden;	/* at the end */
};

/*
 * Gives each multicast UDP packet of the frame in turn, outermost first, and then
 * FLOWSIG_UDP_OTHER. There can be several, since a tunnel may itself be multicast.
 */
enum flowsig_udp_kind flowsig_tunnels_next(struct flowsig_tunnels *tunnels,
					   struct flowsig_udp *udp);

#endif
