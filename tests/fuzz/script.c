// SPDX-License-Identifier: GPL-2.0
#include "script.h"

#define MAX_STEPS 64

enum { OTHER_CHANNEL = 1, OTHER_PAYLOAD = 2, OTHER_SOURCE = 4, ELSEWHERE = 8 };

/* One of the host's frames, with another proof unless @len is 0. */
struct step {
	u8 frame;
	u8 changes;
	u8 len[2];
	u8 proof[];
};

struct host *script_host(const struct setup *setup, unsigned int count, bool wide, bool unbound)
{
	struct host *host = host_new(setup, 8);
	static struct flowsig_key *key;
	const char *error;

	/* The fuzzer would learn the mock's signatures from its comparisons. */
	if (!key)
		require(!flowsig_effs.import(&key, target_key_pair(), &error));
	host->link->session.key = key;
	host->link->session.wide = wide;
	host->link->session.unbound = unbound;
	host_send(host, count);
	host_idle(host);
	return host;
}

void script_seed(const struct host *host, u8 number)
{
	static u8 input[1 + 3 * sizeof(struct step) + FLOWSIG_MAX_PROOF];
	struct step *steps = (void *)(input + 1);

	input[0] = number;
	for (unsigned int i = 0; i < host->frame_count; i++) {
		const struct frame *frame = &host->frames[i];

		steps[0] = (struct step){ .frame = i + 1 };
		steps[1] = (struct step){ .frame = i + 2 };
		steps[2] = (struct step){ .frame = i };
		put_unaligned_be16(frame->len, steps[2].len);
		memcpy(steps[2].proof, frame->proof, frame->len);
		target_seed(input, steps[2].proof + frame->len - input);
	}
}

void script_run(struct host *host, const u8 *script, size_t len)
{
	host_forget(host);
	for (unsigned int i = 0; i < MAX_STEPS && len >= sizeof(struct step); i++) {
		const struct step *step = (const void *)script;
		struct frame frame = host->frames[step->frame % host->frame_count];
		size_t own = min_t(size_t, get_unaligned_be16(step->len), len - sizeof(*step));

		frame.len = own ?: frame.len;
		frame.proof = exact_copy(own ? step->proof : frame.proof, frame.len);
		frame.control ^= !!(step->changes & OTHER_CHANNEL);
		frame.payload[HOST_PAYLOAD_LEN - 1] ^= step->changes & OTHER_PAYLOAD;
		frame.ends.source[15] ^= step->changes & OTHER_SOURCE;
		frame.elsewhere = step->changes & ELSEWHERE;
		host_receive(host, &frame);
		free(frame.proof);
		script += sizeof(*step) + own;
		len -= sizeof(*step) + own;
	}
	host_receive_all(host, NULL);
	require(host->deliveries == host->sent);
	host_forget(host);
}
