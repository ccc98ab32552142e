// SPDX-License-Identifier: GPL-2.0
/*
 * The engine on the simulated network, which has the assertions. An input is a seed of two
 * bytes, then steps of four. An action beyond the network's own is followed by a datagram.
 */
#include "target.h"
#include "unit/network.h"

#define SEED_LEN	2
#define MAX_STEPS	250
#define DATAGRAM	0xf0

void target_run(const u8 *input, size_t len)
{
	const u8 *end = input + len;
	struct network_step step;

	if (len < SEED_LEN)
		return;
	network_start(get_unaligned_be16(input), NETWORK_FOUL);
	input += SEED_LEN;
	for (int i = 0; i < MAX_STEPS && (size_t)(end - input) >= sizeof(step); i++) {
		memcpy(&step, input, sizeof(step));
		input += sizeof(step);
		if (step.action < DATAGRAM) {
			network_do(step);
		} else if (step.a + step.b <= end - input) {
			network_inject(input, step.a, step.b, step.c % 2);
			input += step.a + step.b;
		}
	}
	network_finish();
}

void target_init(void)
{
	static const struct network_step steps[] = {
		{ NETWORK_SEND, 0, 10, 7 }, { NETWORK_WAIT, 250, 8, 0 },
		{ NETWORK_LOSE, 1, 0, 0 }, { NETWORK_SEND, 1, 255, 3 }, { NETWORK_SEND, 0, 20, 19 },
		{ NETWORK_ALTER, 1, 200, 99 }, { NETWORK_MOVE, 2, 16, 0 },
		{ NETWORK_WAIT, 50, 8, 0 },
		{ NETWORK_REPEAT, 3, 0, 0 }, { NETWORK_JUNK, 6, 30, 1 }, { NETWORK_ROLL, 20, 0, 0 },
		{ NETWORK_FAIL, 0, 1, 0 }, { NETWORK_SEND, 2, 5, 4 }, { NETWORK_WAIT, 100, 8, 0 },
		{ NETWORK_STEP_CLOCK, 0, 120, 2 }, { NETWORK_SEND, 0, 5, 4 },
	};
	u8 input[SEED_LEN + sizeof(steps)];

	memcpy(input + SEED_LEN, steps, sizeof(steps));
	for (unsigned int seed = 0; seed < NETWORK_KINDS; seed++) {
		put_unaligned_be16(seed, input);
		target_seed(input, sizeof(input));
	}
	require(network_totals.rx[FLOWSIG_VERIFIED]);
}
