/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* What comes into a call, and what goes out of it. */
#ifndef FLOWSIG_LIBRARY_MESSAGE_H
#define FLOWSIG_LIBRARY_MESSAGE_H

#include <flowsig.h>

#include "host/udp.h"
#include "proto/flow.h"

/* Refuses what a later release may give a meaning. Returns 0, -E2BIG or -EINVAL. */
int flowsig_messages_check(const struct flowsig_message *in, size_t count);
/* The frame of a datagram is only its payload. */
enum flowsig_udp_kind flowsig_message_parse(struct flowsig_udp *udp,
					    const struct flowsig_message *in);
void flowsig_message_set_datagram(struct flowsig_message *message,
				  const struct flowsig_datagram *datagram);
/* For a counter that is an outcome. */
u16 flowsig_verdict_of(enum flowsig_counter counter);

/*
 * It always has room for each message of a batch, and one more for each buffer
 * that is allocated from it. So adding never fails.
 */
struct flowsig_output {
	struct flowsig_message *at;
	size_t count;
	size_t room;
	size_t buffers;
	struct flowsig_buffer *lent;
};

/* For one that is all zero. Returns 0 or -ENOMEM. */
int flowsig_output_init(struct flowsig_output *output);
void flowsig_output_uninit(struct flowsig_output *output);
/* Ends the last call's messages, and frees what they pointed to. */
void flowsig_output_clear(struct flowsig_output *output);

void *flowsig_output_alloc(struct flowsig_output *output, size_t size);
/* Has a buffer freed by the next clear. */
void flowsig_output_lend(struct flowsig_output *output, void *buffer);

/* The result is zero but for these, and lasts until the next allocation. */
static inline struct flowsig_message *flowsig_output_add(struct flowsig_output *output, u16 verdict,
							 u32 flags)
{
	struct flowsig_message *message = &output->at[output->count++];

	*message = (struct flowsig_message){ .verdict = verdict, .flags = flags };
	return message;
}

/* Gives back an input as it came. @udp is NULL if it is no UDP. */
struct flowsig_message *flowsig_output_echo(struct flowsig_output *output,
					    const struct flowsig_message *in,
					    const struct flowsig_udp *udp, u16 verdict, u32 flags);
/* Adds a copy of a time request or reply, and returns whether there was memory for it. */
bool flowsig_output_time(struct flowsig_output *output, const struct flowsig_datagram *datagram,
			 u32 interface);

/* A signer's or verifier's: those of its flow, and then those that the module has per namespace. */
struct flowsig_counters {
	u64 flow[FLOWSIG_COUNTER_COUNT];
	u64 net[FLOWSIG_NET_COUNTER_COUNT];
};

const char *flowsig_counters_get(const struct flowsig_counters *counters,
				 const struct flowsig_flow *flow, size_t index, u64 *value);

#endif
