/* SPDX-License-Identifier: GPL-2.0 */
/* What can be timed. Each runs under the tuned paths that were on when it was made. */
#ifndef FLOWSIG_TESTS_BENCH_CONTENDERS_H
#define FLOWSIG_TESTS_BENCH_CONTENDERS_H

#include "core/scheme/prehash.h"
#include "measure.h"

#define AVX512_FEATURES	(FLOWSIG_CPU_AVX512 | FLOWSIG_CPU_IFMA)

#define PACKETS		256
#define MAX_PAYLOAD	2048
/* Enough for a star of 128. It also keeps packets from sharing a set of the CPU's cache. */
#define MAX_SURPLUS	2560

struct packet {
	u8 bytes[MAX_PAYLOAD + MAX_SURPLUS] __attribute__((aligned(64)));
	struct flowsig_outgoing out;
	size_t surplus_len;
	struct flowsig_waiter *waiter;
	const struct flowsig_prehash *prehash;
};

/* Every contender works on these, so that none finds its data in a nearer cache. */
extern struct packet *packets;
extern struct flowsig_scratch scratch;

/* Gives the first @count packets new payloads of @len bytes. */
void packets_fill(unsigned int count, size_t len);
/*
 * From now on each fill moves on through far more memory than any cache holds. A @len of 0 ends
 * that.
 */
void packets_set_cold(size_t len);
void packet_append_trailer(struct packet *packet, const u8 *proof, size_t len);

#define ANNOUNCE_INTERVAL_US 250000

/* What is zero or NULL has the config's default. */
struct stream_settings {
	size_t payload_len;
	const char *scheme;
	unsigned int block_size;
	unsigned int degree;
	struct flowsig_key *key;
	unsigned int packets;	/* in a round */
	unsigned int rate;	/* for the share of announcements */
	unsigned int batch;	/* packets that a receiver has at once */
	bool blake3;
	bool uncached;		/* each packet is checked as if it were the stream's first */
	bool within_mtu;	/* under a manifest, if the trailers would outgrow 1500 bytes */
};

struct stream_counts {
	size_t packets;
	size_t blocks;
	size_t allocations;	/* while verifying */
	size_t signature_checks;
};

/* A scheme, from payloads to trailers and from trailers to verdicts. */
struct contender *stream_new(const struct stream_settings *settings);
const struct flowsig_scheme *stream_scheme(const struct contender *contender);
/* Of the last round. */
struct stream_counts stream_counts(const struct contender *contender);

#define HORS_RATE		60
#define HORS_PAYLOAD_LEN	48

/* The same with TV-HORS on each packet. A round is one second of a simulated clock. */
struct contender *hors_new(void);
/* Per packet, off the packet's path. */
double hors_prepare_ns(const struct contender *contender);
double hors_generation_seconds(void);

/* Imported once for each set of tuned paths, under that set, and never freed. */
struct flowsig_key *effs_key(unsigned int bits, unsigned int levels);
/* One signature on a digest. Verifying goes on @from a level that has been checked, or from 0. */
struct contender *signature_levels_new(struct flowsig_key *key, unsigned int from, unsigned int to);

static inline struct contender *signature_new(struct flowsig_key *key)
{
	return signature_levels_new(key, 0, FLOWSIG_ALL_LEVELS);
}

/* Three ways to HMAC-SHA256 in OpenSSL. The last is not ordinary use, but a floor. */
struct contender *hmac_ctx_new(size_t len);
struct contender *hmac_evp_new(size_t len);
struct contender *hmac_bare_new(size_t len);
struct contender *gcm_new(size_t len);
/* intel-ipsec-mb, on the instruction sets of the tuned paths that are on. */
struct contender *mb_hmac_new(size_t len);
struct contender *mb_gcm_new(size_t len);
/* Nothing but the payloads' hash, in lanes. No scheme can cost less. */
struct contender *payload_hash_new(size_t len, bool blake3);
struct contender *ed25519_new(size_t len);

/* Of two that have run. */
static inline struct contender *contender_faster(struct contender *a, struct contender *b)
{
	return contender_ratio(a, b, SIGN) < 1 ? a : b;
}

#endif
