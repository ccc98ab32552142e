/* SPDX-License-Identifier: GPL-2.0 */
/* The tracepoint, for drop.c alone. Its fields are ABI: docs/monitoring.md lists them. */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM flowsig

#if !defined(FLOWSIG_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define FLOWSIG_TRACE_H

#include <linux/ctype.h>
#include <linux/tracepoint.h>

#include "flow.h"

#ifndef FLOWSIG_TRACE_HELPERS
#define FLOWSIG_TRACE_HELPERS
/* Netlink takes any bytes for a name. */
static inline void flowsig_trace_name(char text[FLOWSIG_MAX_NAME + 1], const char *name)
{
	strscpy_pad(text, name, FLOWSIG_MAX_NAME + 1);
	for (char *c = text; *c; c++)
		*c = isascii(*c) && isgraph(*c) ? *c : '?';
}
#endif

TRACE_EVENT(flowsig_drop,
	    TP_PROTO(const struct net *net, const char *flow, const char *reason,
		     const struct flowsig_endpoints *ends, unsigned int packets, bool passed),

	    TP_ARGS(net, flow, reason, ends, packets, passed),

	    TP_STRUCT__entry(__array(char, flow, FLOWSIG_MAX_NAME + 1)
			     __array(char, reason, 24)
			     __array(u8, source, 16)
			     __array(u8, destination, 16)
			     __field(u16, source_port)
			     __field(u16, port)
			     __field(u32, netns)
			     __field(u32, packets)
			     __field(bool, passed)),

	    TP_fast_assign(flowsig_trace_name(__entry->flow, flow);
			   strscpy_pad(__entry->reason, reason, sizeof(__entry->reason));
			   memcpy(__entry->source, ends->source, sizeof(__entry->source));
			   memcpy(__entry->destination, ends->group, sizeof(__entry->destination));
			   __entry->source_port = get_unaligned_be16(ends->source_port);
			   __entry->port = get_unaligned_be16(ends->port);
			   __entry->netns = net->ns.inum;
			   __entry->packets = packets;
			   __entry->passed = passed;),

	    TP_printk("flow=%s reason=%s source=[%pI6c]:%u destination=[%pI6c]:%u netns=%u packets=%u passed=%d",
		      __entry->flow, __entry->reason, __entry->source, __entry->source_port,
		      __entry->destination, __entry->port, __entry->netns, __entry->packets,
		      __entry->passed)
);

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
