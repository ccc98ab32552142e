// SPDX-License-Identifier: GPL-2.0
#include "link.h"

static struct flowsig_scratch scratch;

void mock_signature(u8 *out, const u8 digest[FLOWSIG_HASH_LEN])
{
	flowsig_hash(out, NULL, "1", 1, digest, FLOWSIG_HASH_LEN);
	flowsig_hash(out + MOCK_LEVEL_LEN, NULL, "2", 1, out, MOCK_LEVEL_LEN);
}

static int mock_sign(struct flowsig_key *key, const u8 digest[FLOWSIG_HASH_LEN], u8 *signature,
		     u64 now, struct flowsig_signature_scratch *unused)
{
	struct link *link = container_of(key, struct link, mock);

	assert_int_equal(now, link->now);
	memcpy(link->signed_digest, digest, FLOWSIG_HASH_LEN);
	mock_signature(signature, digest);
	return link->sign_error;
}

static size_t mock_checked_len(const struct flowsig_key *key, unsigned int level)
{
	return level == 1 ? MOCK_LEVEL_LEN : key->signature_len;
}

static enum flowsig_counter mock_verify(struct flowsig_key *key, const u8 digest[FLOWSIG_HASH_LEN],
					const u8 *signature, unsigned int level, u64 now,
					struct flowsig_signature_scratch *unused)
{
	struct link *link = container_of(key, struct link, mock);
	u8 genuine[2 * MOCK_LEVEL_LEN];

	assert_int_equal(now, link->terms.now);
	link->mock_checks++;
	mock_signature(genuine, digest);
	return memcmp(genuine, signature, mock_checked_len(key, level)) ? FLOWSIG_FORGED :
									  FLOWSIG_VERIFIED;
}

static enum flowsig_counter mock_verify_more(const struct flowsig_key *key, const u8 *signature,
					     size_t checked_len, unsigned int level,
					     struct flowsig_signature_scratch *unused)
{
	struct link *link = container_of(key, struct link, mock);
	u8 second[MOCK_LEVEL_LEN];

	assert_int_equal(checked_len, MOCK_LEVEL_LEN);
	link->mock_checks++;
	link->mock_steps++;
	flowsig_hash(second, NULL, "2", 1, signature, MOCK_LEVEL_LEN);
	return memcmp(second, signature + MOCK_LEVEL_LEN, MOCK_LEVEL_LEN) ? FLOWSIG_FORGED :
									    FLOWSIG_VERIFIED;
}

static const struct flowsig_signature mock = {
	.name = "mock",
	.sign = mock_sign,
	.checked_len = mock_checked_len,
	.verify = mock_verify,
	.verify_more = mock_verify_more,
};

static void take_packet(struct flowsig_sink *sink, struct flowsig_outgoing *out, const u8 *proof,
			size_t len)
{
	struct link *link = container_of(sink, struct link, sink);
	struct packet *packet = &link->packets[link->sent++];

	assert_ptr_equal(out, &packet->out);
	packet->proof = len ? exact_copy(proof, len) : NULL;
	packet->proof_len = len;
	/* A host may free the packet here, so the scheme must not follow this again. */
	out->next = NULL;
}

struct link *link_new(const struct flowsig_scheme *scheme, unsigned int degree, unsigned int room)
{
	struct link *link = test_malloc(sizeof(*link));

	*link = (struct link){
		.session = {
			.scheme = scheme,
			.key = &link->mock,
			.not_before = LINK_START - 100 * NSEC_PER_SEC,
			.not_after = LINK_START + 100 * NSEC_PER_SEC,
			.degree = degree,
		},
		.sender = { .stream = random_below(U32_MAX), .sequence = random_below(U32_MAX) },
		.budget.limit = 16 * FLOWSIG_CACHE_MAX_BYTES,
		.terms = {
			.now = LINK_START + 1,
			.earliest = LINK_START - LINK_TOLERANCE,
			.latest = LINK_START + LINK_TOLERANCE,
		},
		.mock = { .ops = &mock, .signature_len = 2 * MOCK_LEVEL_LEN },
		.sink.packet = take_packet,
		.now = LINK_START,
		.packets = test_calloc(room, sizeof(struct packet)),
		.room = room,
	};
	flowsig_random(link->session.hash, sizeof(link->session.hash));
	flowsig_receiver_init(&link->receiver, &link->budget);
	return link;
}

void link_forget(struct link *link)
{
	if (link->session.key == &link->mock)
		assert_int_equal(link->checks, link->mock_checks);
	flowsig_receiver_uninit(&link->receiver);
	assert_int_equal(atomic64_read(&link->budget.used), 0);
	flowsig_receiver_init(&link->receiver, &link->budget);
	link->checks = 0;
	link->mock_checks = 0;
	link->mock_steps = 0;
	link->lost = 0;
}

void link_free(struct link *link)
{
	link_forget(link);
	for (unsigned int i = 0; i < link->sent; i++)
		free(link->packets[i].proof);
	test_free(link->packets);
	test_free(link);
}

int link_try_send(struct link *link, unsigned int count)
{
	struct packet *first = link->packets + link->sent;
	struct flowsig_batch batch = {
		.session = &link->session,
		.first = &first->out,
		.count = count,
		.copies = 3,
		.now = link->now,
		.sink = &link->sink,
		.scratch = &scratch,
	};

	assert_true(link->sent + count <= link->room);
	for (unsigned int i = 0; i < count; i++) {
		struct flowsig_datagram *datagram = &first[i].out.datagram;

		first[i].out.next = i + 1 < count ? &first[i + 1].out : NULL;
		flowsig_random(first[i].payload, MAX_PAYLOAD);
		memset(&datagram->ends, 0x5a, sizeof(datagram->ends));
		datagram->payload = first[i].payload;
		datagram->len = first[i].payload[MAX_PAYLOAD - 1] % MAX_PAYLOAD;
	}
	return link->session.scheme->sign(&link->sender, &batch);
}

struct packet *link_send(struct link *link, unsigned int count)
{
	unsigned int first = link->sent;

	assert_int_equal(link_try_send(link, count), 0);
	assert_int_equal(link->sent, first + count);
	return link->packets + first;
}

bool link_claim(struct link *link, struct flowsig_claim *claim, const struct packet *packet)
{
	/* A host sets only these fields. */
	memset(claim, 0x01, sizeof(*claim));
	claim->session = &link->session;
	claim->datagram = &packet->out.datagram;
	claim->proof = packet->proof;
	claim->proof_len = packet->proof_len;
	claim->terms = link->terms;
	claim->scratch = &scratch;
	claim->prehash = NULL;
	return flowsig_header_read(&claim->header, packet->proof, packet->proof_len);
}

enum flowsig_counter link_receive(struct link *link, const struct packet *packet)
{
	size_t allocations = platform.allocations;
	struct flowsig_receiver before;
	enum flowsig_counter verdict;
	struct flowsig_claim claim;

	if (!link_claim(link, &claim, packet))
		return FLOWSIG_MALFORMED;
	memcpy(&before, &link->receiver, sizeof(before));
	verdict = flowsig_claim_check(&claim, &link->receiver);
	assert_false(memcmp(&before, &link->receiver, sizeof(before)));
	assert_int_equal(platform.allocations, allocations);
	if (verdict == FLOWSIG_VERIFIED)
		verdict = flowsig_claim_accept(&claim, &link->receiver);
	link->checks += claim.signature_checked;
	link->lost += claim.lost;
	return verdict;
}
