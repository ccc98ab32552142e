// SPDX-License-Identifier: GPL-2.0
/*
 * The public interface, driven by a list of steps: genuine traffic, changes to it on the wire,
 * any bytes as a packet, a datagram or a config, and clocks that jump. Only what was sent may
 * be delivered, and only once.
 */
#include "library/pair.h"
#include "target.h"

enum step { SEND, WAIT, ALTER, LOSE, REPLAY, PACKET, DATAGRAM, JUMP, RELOAD, CONFIG, STEPS };

static const char *const schemes[] = {
	"block_size = 4", "scheme = star\nblock_size = 3\ntrailer = payload", "scheme = each",
	"scheme = manifest\nsession_lifetime = 2s", "scheme = manifest\nrelease = immediate",
	"scheme = saida\nblock_size = 4", "scheme = emss\nsession_lifetime = 2s",
	"scheme = each\nsignature = hors\nrate = 10\nsession_lifetime = 3s",
};

static struct pair pair;
static const u8 *cursor, *end;
static struct {
	size_t at;
	u8 flip;
	unsigned int losses;
	struct flowsig_message last;
} wire;

static u8 next(void)
{
	return cursor < end ? *cursor++ : 0;
}

static void last_free(void)
{
	free((u8 *)(wire.last.packet ?: wire.last.payload));
	wire.last = (struct flowsig_message){};
}

static bool on_wire(struct pair *unused, const struct flowsig_message *message)
{
	size_t len = message->packet ? message->packet_len : message->payload_len;
	u8 *copy = exact_copy(message->packet ?: message->payload, len);

	last_free();
	wire.last = *message;
	if (message->packet)
		wire.last.packet = copy;
	else
		wire.last.payload = copy;
	if (wire.losses && wire.losses--)
		return false;
	if (!wire.flip || !len)
		return true;
	copy[wire.at % len] ^= wire.flip;
	pair_verify(&pair, &wire.last, 1);
	copy[wire.at % len] ^= wire.flip;
	wire.flip = 0;
	return true;
}

static bool lose_all(struct pair *unused, const struct flowsig_message *message)
{
	return false;
}

/* A signer would sign them, so it gets them last, when the wire is cut. */
static void give_bytes(enum step step, bool to_signer)
{
	size_t wanted = next(), len = min_t(size_t, wanted, end - cursor);
	u8 *bytes = exact_copy(cursor, len);
	struct flowsig_message message = pair_datagram(&pair, bytes, len);

	cursor += len;
	if (step == PACKET) {
		message = (struct flowsig_message){ .packet = bytes, .packet_len = len };
	} else {
		message.destination.port = next() & 1 ? 4780 : 5004;
		message.destination.ip[pair.ipv6 ? 0 : 12] ^= next() & 0x80;
	}
	if (to_signer)
		pair_sign(&pair, &message, 1);
	else
		pair_verify(&pair, &message, 1);
	free(bytes);
}

/* Only a sign section, since the other kind would open the files that it names. */
static void give_config(void)
{
	char *text = strndup((const char *)cursor, end - cursor);
	const char *const pairs[] = { "group", "239.1.1.1:1", text, text + strlen(text) / 2, NULL };
	struct flowsig_options *options;

	if (!flowsig_options_parse(&options, text, "sign a", pair.error))
		require(flowsig_options_get(options, "identity", 0));
	flowsig_options_free(options);
	require(flowsig_options_build(&options, "sign", pairs, pair.error) <= 0);
	flowsig_options_free(options);
	free(text);
}

static void step_run(enum step step)
{
	struct flowsig_options *options;

	switch (step) {
	case SEND:
		pair_send(&pair, 4 + 6 * next());
		break;
	case WAIT:
		pair_wait(&pair, next() * 4 * PAIR_MS);
		break;
	case ALTER:
		wire.at = next();
		wire.at *= 1 + next() % 6;
		wire.flip = next();
		break;
	case LOSE:
		wire.losses = next() % 8;
		break;
	case REPLAY:
		pair_verify(&pair, &wire.last, 1);
		break;
	case JUMP:
		pair.now.wall += (next() - 128) * 100 * PAIR_MS;
		pair.now.suspended += next() & 1 ? NSEC_PER_SEC : 0;
		break;
	case RELOAD:
		require(!pair_verify_options(&pair, &options,
					     next() & 1 ? "clock = sync" : "max_age = 1s", NULL));
		require(!flowsig_verifier_reload(pair.verifier, options, &pair.now, NULL));
		flowsig_options_free(options);
		flowsig_verifier_explain(pair.verifier);
		break;
	case CONFIG:
		give_config();
		break;
	default:
		give_bytes(step, false);
	}
}

void target_run(const u8 *input, size_t len)
{
	u8 kind = len ? *input : 0;

	platform_reset(NULL);
	pair = (struct pair){
		.sign_keys = schemes[kind % ARRAY_SIZE(schemes)],
		.ipv6 = kind & 8,
		.datagrams = kind & 16,
		.wire = on_wire,
	};
	require(!pair_init(&pair));
	cursor = input + !!len;
	end = input + len;
	for (int steps = 0; cursor < end && steps < 60; steps++)
		step_run(next() % STEPS);
	for (size_t i = 0; i < pair.sent; i++)
		require(pair.times_delivered[i] <= 1);

	pair.wire = lose_all;
	for (cursor = input + !!len; cursor < end;)
		give_bytes(next() & 1 ? PACKET : DATAGRAM, true);
	pair_wait(&pair, 50 * PAIR_MS);
	pair_uninit(&pair);
	last_free();
	memset(&wire, 0, sizeof(wire));
}

void target_init(void)
{
	static const u8 packet[] = {
		0, PACKET, 32, 0x45, 0, 0, 32, 0, 0, 0, 0, 1, 17, 0, 0, 10, 0, 0, 1, 239, 1, 1, 1,
		0x0f, 0xa0, 0x13, 0x8c, 0, 12, 0, 0, 1, 2, 3, 4,
	};
	static const char config[] = "\0\11[sign a]\ngroup = 239.1.1.1:1\nidentity = a";

	for (u8 kind = 0; kind < 32; kind++) {
		const u8 steps[] = {
			kind, SEND, 9,	 WAIT, 200, SEND,   9,	  ALTER, 40,   0,
			1,    SEND, 250, WAIT, 50,  REPLAY, LOSE, 1,	 SEND, 1,
			JUMP, 140,  1,	 SEND, 2,   RELOAD, 1,	  WAIT,	 255,
		};

		target_seed(steps, sizeof(steps));
	}
	target_seed(packet, sizeof(packet));
	target_seed(config, sizeof(config));
}
