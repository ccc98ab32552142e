// SPDX-License-Identifier: GPL-2.0
#include <ftw.h>
#include <stdio.h>

#include "library/pair.h"
#include "proto/session/effs_keygen.h"

bool pair_makes_keys;
static char folder[32] = "/tmp/flowsig-pair-XXXXXX";

typeof(flowsig_effs_keygen) __wrap_flowsig_effs_keygen, __real_flowsig_effs_keygen;

static void insist(bool holds, const char *what)
{
	if (holds)
		return;
	fprintf(stderr, "not so: %s\n", what);
	abort();
}

int __wrap_flowsig_effs_keygen(struct flowsig_key_source *pair, unsigned int bits,
			       unsigned int levels)
{
	static struct flowsig_key_source first;
	u8 *public_key, *secret_key;

	if (pair_makes_keys)
		return __real_flowsig_effs_keygen(pair, bits, levels);
	insist(first.public_key || !__real_flowsig_effs_keygen(&first, 2048, 1), "a key is made");
	public_key = malloc(first.public_len);
	secret_key = flowsig_key_alloc(first.secret_len);
	*pair = first;
	pair->public_key = public_key;
	pair->secret_key = secret_key;
	if (!public_key || !secret_key) {
		flowsig_key_source_free(pair);
		return -ENOMEM;
	}
	memcpy(public_key, first.public_key, first.public_len);
	memcpy(secret_key, first.secret_key, first.secret_len);
	return 0;
}

static int remove_one(const char *path, const struct stat *st, int kind, struct FTW *walk)
{
	return remove(path);
}

static void folder_remove(void)
{
	nftw(folder, remove_one, 2, FTW_DEPTH);
}

const char *pair_path(const char *name)
{
	static char path[sizeof(folder) + 32];

	if (!*path)
		insist(mkdtemp(folder) && !atexit(folder_remove), "a folder is made");
	snprintf(path, sizeof(path), "%s/%s", folder, name);
	return path;
}

static struct flowsig_text key_of(const char *name)
{
	static const struct flowsig_identity_options plain = { .construction = "plain" };
	static struct flowsig_text plain_key;
	struct flowsig_identity *identity;
	struct flowsig_error error;
	struct flowsig_text key;

	if (!name && *plain_key.s)
		return plain_key;
	insist(name ? !flowsig_identity_open(&identity, pair_path(name), &error) :
		      !flowsig_identity_create(&identity, pair_path("plain"), &plain, &error),
	       "the identity opens");
	key = flowsig_pubkey_text(flowsig_identity_pubkey(identity));
	flowsig_identity_close(identity);
	if (!name)
		plain_key = key;
	return key;
}

static int options_parse(struct pair *pair, struct flowsig_options **options, const char *kind,
			 const char *key, const char *value, const char *keys)
{
	char text[1024];

	snprintf(text, sizeof(text), "[%s tv]\ngroup = %s:5004\n%s = %s\n%s", kind,
		 pair->ipv6 ? "[ff3e::1]" : "239.1.1.1", key, value, keys ?: "");
	return flowsig_options_parse(options, text, NULL, pair->error);
}

int pair_verify_options(struct pair *pair, struct flowsig_options **options, const char *keys,
			const char *trusted)
{
	return options_parse(pair, options, "verify", "trust", trusted ?: key_of(pair->identity).s,
			     keys);
}

static void jobs_run(struct pair *pair)
{
	struct flowsig_job *job;

	while (!pair->no_jobs && (job = flowsig_signer_take_job(pair->signer))) {
		flowsig_job_run(job);
		pair->job_err =
			flowsig_signer_finish_job(pair->signer, job, &pair->now, pair->error);
	}
}

int pair_init(struct pair *pair)
{
	struct flowsig_options *signing = NULL, *verifying = NULL;
	const struct flowsig_address service = { .port = 4780 };
	int err;

	pair->now = (struct flowsig_clocks){
		1000 * NSEC_PER_SEC,
		pair->now.wall ?: 1800000000 * NSEC_PER_SEC,
		999 * NSEC_PER_SEC,
		0,
	};
	err = pair_verify_options(pair, &verifying, pair->verify_keys, NULL) ?:
		      options_parse(pair, &signing, "sign", "identity", pair_path(pair->identity ?: "plain"), pair->sign_keys) ?:
		      flowsig_verifier_new(&pair->verifier, verifying, &pair->now, pair->error) ?:
		      flowsig_signer_new(&pair->signer, signing, &service, &pair->now, pair->error);
	flowsig_options_free(signing);
	flowsig_options_free(verifying);
	if (err)
		pair_uninit(pair);
	else
		jobs_run(pair);
	return err;
}

void pair_uninit(struct pair *pair)
{
	flowsig_signer_free(pair->signer);
	flowsig_verifier_free(pair->verifier);
	pair->signer = NULL;
	pair->verifier = NULL;
}

struct flowsig_message pair_datagram(const struct pair *pair, const void *payload, size_t len)
{
	static const struct flowsig_address sources[] = {
		{ { [10] = 0xff, 0xff, 10, 0, 0, 1 }, 4000 }, { { 0xfd, [15] = 1 }, 4000 },
	}, groups[] = {
		{ { [10] = 0xff, 0xff, 239, 1, 1, 1 }, 5004 }, { { 0xff, 0x3e, [15] = 1 }, 5004 },
	};

	return (struct flowsig_message){
		.payload = payload,
		.payload_len = len,
		.source = sources[pair->ipv6],
		.destination = groups[pair->ipv6],
		.flags = pair->datagrams ? 0 : FLOWSIG_WRAP,
	};
}

/* Its number, then its length over and over. */
static void payload_write(u8 *to, u32 number, size_t len)
{
	put_unaligned_be32(number, memset(to, len, len));
}

static void note_delivery(struct pair *pair, const struct flowsig_message *message)
{
	static u8 expected[U16_MAX];
	u32 number;

	insist(message->payload_len >= sizeof(number), "a delivered payload has a number");
	number = get_unaligned_be32(message->payload);
	payload_write(expected, number, message->payload_len);
	insist(number < pair->sent && !memcmp(expected, message->payload, message->payload_len),
	       "a delivered payload was sent");
	pair->reordered += number < pair->last;
	pair->last = number;
	pair->times_delivered[number]++;
	pair->delivered++;
}

/* An answer leads back into the call that asked, so it goes as a copy and after the rest. */
struct parcel {
	struct flowsig_message message;
	u8 bytes[320];
};

static void parcel_make(struct parcel *parcel, const struct flowsig_message *message)
{
	insist(message->payload_len <= sizeof(parcel->bytes), "a time message is short");
	parcel->message = *message;
	parcel->message.payload = memcpy(parcel->bytes, message->payload, message->payload_len);
}

static struct parcel requests[16];
static size_t request_count;

void pair_verify(struct pair *pair, const struct flowsig_message *in, size_t count)
{
	const struct flowsig_message *out;
	int out_count = flowsig_verifier_run(pair->verifier, in, count, &pair->now, &out);

	insist(out_count >= 0, "the verifier runs");
	for (; out_count--; out++) {
		pair->verdicts[out->verdict]++;
		if (out->flags & FLOWSIG_DELIVER)
			note_delivery(pair, out);
		if (!(out->flags & FLOWSIG_SEND) || pair->no_return ||
		    request_count == ARRAY_SIZE(requests))
			continue;
		parcel_make(&requests[request_count], out);
		requests[request_count].message.source = pair_datagram(pair, NULL, 0).source;
		requests[request_count++].message.source.ip[15] = 2;
	}
}

static void sign_once(struct pair *pair, const struct flowsig_message *in, size_t count)
{
	const struct flowsig_message *out;
	int out_count = flowsig_signer_run(pair->signer, in, count, &pair->now, &out);

	insist(out_count >= 0, "the signer runs");
	for (; out_count--; out++) {
		pair->left += out->verdict < FLOWSIG_IS_OTHER;
		if ((out->flags & FLOWSIG_SEND) && (!pair->wire || pair->wire(pair, out)))
			pair_verify(pair, out, 1);
	}
}

void pair_sign(struct pair *pair, const struct flowsig_message *in, size_t count)
{
	sign_once(pair, in, count);
	while (request_count) {
		struct parcel request;

		parcel_make(&request, &requests[--request_count].message);
		sign_once(pair, &request.message, 1);
	}
	jobs_run(pair);
}

void pair_send(struct pair *pair, size_t len)
{
	static u8 payload[U16_MAX];
	struct flowsig_message message = pair_datagram(pair, payload, len);

	insist(pair->sent < PAIR_MAX_SENT, "there is room to note it");
	payload_write(payload, pair->sent, len);
	message.tag = ++pair->sent;
	pair_sign(pair, &message, 1);
}

void pair_wait(struct pair *pair, u64 time)
{
	u64 end = pair->now.monotonic + time, next;
	unsigned int at_once = 0;

	do {
		u64 step;

		next = min_t(u64, flowsig_verifier_deadline(pair->verifier), end);
		next = min_t(u64, next, flowsig_signer_deadline(pair->signer));
		step = next - min_t(u64, next, pair->now.monotonic);
		/* A job that nobody takes stays due. */
		if (!step && pair->no_jobs)
			step = min_t(u64, PAIR_MS, end - pair->now.monotonic);
		at_once = step ? 0 : at_once + 1;
		insist(at_once < 1000, "deadlines move on");
		pair->now.monotonic += step;
		pair->now.wall += step;
		pair->now.raw += step;
		pair_verify(pair, NULL, 0);
		pair_sign(pair, NULL, 0);
	} while (pair->now.monotonic < end);
}

void pair_stream(struct pair *pair, size_t count, u64 gap)
{
	while (count--) {
		pair_send(pair, 200);
		pair_wait(pair, gap);
	}
}

u64 pair_counter(const struct pair *pair, const char *name)
{
	const char *found;
	u64 value;

	for (size_t i = 0; (found = flowsig_verifier_counter(pair->verifier, i, &value)); i++)
		if (!strcmp(found, name))
			return value;
	insist(false, "the verifier has the counter");
	return 0;
}
