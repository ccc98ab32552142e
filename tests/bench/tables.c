// SPDX-License-Identifier: GPL-2.0
/* Wong and Lam's tables and figures, at their sizes and ours. The chaining is always the core's. */
#include "contenders.h"
#include "core/crypto/effs.h"
#include "model.h"
#include "parts.h"

#define ROUNDS		31
#define SLOW_ROUNDS	9
#define MAX_BLOCK	128
#define PAYLOAD_LEN	1024

static const char *code_of(const struct flowsig_key *key)
{
	return key->ops == &flowsig_effs ? "product" : "model";
}

static struct model *effs_model_new(unsigned int bits, unsigned int k, unsigned int t)
{
	return ffs_new(&(struct ffs_settings){
		bits, k, t, .small_v = true, .crt = true, .levels = true, .sign_window = 8,
	});
}

static void enter_stream(struct contest *contest, const char *name, struct stream_settings settings)
{
	settings.packets = max_t(unsigned int, settings.block_size, 32);
	contest_enter(contest, stream_new(&settings),
		      json_pack("{s:s, s:s, s:s, s:i, s:i, s:i, s:b}", "signature", name,
				"code", code_of(settings.key), "scheme", settings.scheme,
				"degree", settings.degree, "block", settings.block_size,
				"payload", (int)settings.payload_len, "cache", !settings.uncached));
}

static void enter_chainings(struct contest *contest, const char *name, struct flowsig_key *key,
			    size_t payload_len, unsigned int block)
{
	struct stream_settings settings = { payload_len, "star", block, .key = key };

	enter_stream(contest, name, settings);
	settings.scheme = "tree";
	for (settings.degree = 2; settings.degree <= 8; settings.degree *= 2)
		enter_stream(contest, name, settings);
}

static void time_rates(json_t *rows, const char *name, struct flowsig_key *key)
{
	struct contest contest = {};

	enter_stream(&contest, name,
		     (struct stream_settings){ PAYLOAD_LEN, "each", 1, .key = key });
	for (unsigned int block = 2; block <= MAX_BLOCK; block *= 2) {
		struct stream_settings other = { PAYLOAD_LEN, "tree", block, 2, .key = key };

		enter_chainings(&contest, name, key, PAYLOAD_LEN, block);
		other.uncached = true;
		enter_stream(&contest, name, other);
		other.uncached = false;
		for (other.payload_len = 512; other.payload_len <= 2048; other.payload_len *= 4)
			enter_stream(&contest, name, other);
	}
	contest_finish(&contest, ROUNDS, rows);
}

/* Figures 4, 5 and 7 to 10, and Table 1. */
void part_rates(json_t *report)
{
	struct model *rsa = rsa_new(512), *dsa = dsa_new(512), *none = unsigned_new();
	json_t *rows = json_array();
	struct contest contest = {};

	time_rates(rows, "RSA-512", &rsa->key);
	time_rates(rows, "DSA-512", &dsa->key);
	time_rates(rows, "eFFS-2048", effs_key(2048, 1));
	report_table(report, "rates", rows);

	rows = json_array();
	for (unsigned int block = 2; block <= MAX_BLOCK; block *= 2)
		enter_chainings(&contest, "none", &none->key, 8, block);
	contest_finish(&contest, ROUNDS, rows);
	report_table(report, "chaining", rows);
	model_free(rsa);
	model_free(dsa);
	model_free(none);
}

static void enter_variant(struct contest *contest, const char *name, struct flowsig_key *key,
			  const struct ffs_settings *settings)
{
	contest_enter(contest, signature_new(key),
		      json_pack("{s:s, s:s, s:i, s:i, s:i}", "variant", name, "code", code_of(key),
				"bits", settings->bits, "k", settings->k, "t", settings->t));
}

static void time_speedups(json_t *rows, unsigned int bits, unsigned int k, unsigned int t)
{
	const struct {
		const char *name;
		struct ffs_settings settings;
	} variants[] = {
		{ "Basic FFS", { bits, k, .t = t } },
		{ "Small v", { bits, k, t, .small_v = true } },
		{ "Small v, CRT", { bits, k, t, .small_v = true, .crt = true } },
		{ "Small v, CRT, 4-bit tables",
		  { bits, k, t, .small_v = true, .crt = true, .sign_window = 4, .verify_window = 4 } },
		{ "Small v, CRT, 8-bit tables",
		  { bits, k, t, .small_v = true, .crt = true, .sign_window = 8, .verify_window = 8 } },
		{ "Small v, 8-bit tables",
		  { bits, k, t, .small_v = true, .sign_window = 8, .verify_window = 8 } },
		{ "CRT, 8-bit tables",
		  { bits, k, t, .crt = true, .sign_window = 8, .verify_window = 8 } },
	};
	struct model *models[ARRAY_SIZE(variants)];
	struct contest contest = {};

	for (size_t i = 0; i < ARRAY_SIZE(variants); i++) {
		models[i] = ffs_new(&variants[i].settings);
		enter_variant(&contest, variants[i].name, &models[i]->key, &variants[i].settings);
	}
	if (flowsig_effs_takes_bits(bits) && k == flowsig_effs_k(t))
		enter_variant(&contest, "flowsig", effs_key(bits, t), &variants->settings);
	contest_finish(&contest, ROUNDS, rows);
	for (size_t i = 0; i < ARRAY_SIZE(variants); i++)
		model_free(models[i]);
}

/* Tables 2 to 4. */
void part_speedups(json_t *report)
{
	json_t *rows = json_array();

	for (unsigned int bits = 512; bits <= 2048; bits *= 4)
		for (unsigned int product = 32; product <= 128; product *= 2)
			for (unsigned int k = 32; k <= product; k *= 2)
				time_speedups(rows, bits, k, product / k);
	report_table(report, "speedups", rows);
}

static void time_levels(json_t *rows, struct flowsig_key *key, unsigned int bits, unsigned int k,
			unsigned int t)
{
	struct contest contest = {};

	for (unsigned int from = 0; from < t; from++)
		for (unsigned int to = from + 1; to <= t; to++)
			contest_enter(&contest, signature_levels_new(key, from, to),
				      json_pack("{s:s, s:i, s:i, s:i, s:i, s:i}", "code", code_of(key),
						"bits", bits, "k", k, "t", t, "from", from, "to", to));
	contest_finish(&contest, ROUNDS, rows);
}

/* Tables 5 and 6. */
void part_levels(json_t *report)
{
	json_t *rows = json_array();

	for (unsigned int bits = 512; bits <= 2048; bits *= 4) {
		for (unsigned int product = 32; product <= 128; product *= 2) {
			for (unsigned int k = product; k >= 32; k /= 2) {
				struct model *model = effs_model_new(bits, k, product / k);

				time_levels(rows, &model->key, bits, k, product / k);
				model_free(model);
			}
		}
	}
	for (unsigned int t = 1; t <= FLOWSIG_EFFS_MAX_LEVELS; t++)
		time_levels(rows, effs_key(2048, t), 2048, flowsig_effs_k(t), t);
	report_table(report, "levels", rows);
}

static void enter_rival(struct contest contests[2], const char *name, unsigned int bits,
			struct flowsig_key *key, size_t signing_len, size_t verifying_len)
{
	json_t *row = json_pack("{s:s, s:s, s:i}", "signature", name, "code", code_of(key),
				"bits", bits);

	contest_enter(&contests[1], stream_new(&(struct stream_settings){
		PAYLOAD_LEN, "tree", 16, 2, .key = key, .packets = bits < 2048 ? 64 : 16,
	}), json_copy(row));
	report_set(row, "signing_key_bytes", json_integer(signing_len));
	report_set(row, "verifying_key_bytes", json_integer(verifying_len));
	contest_enter(&contests[0], signature_new(key), row);
}

static void time_rivals(json_t *rows[2], unsigned int bits)
{
	static const char *const names[] = { "RSA", "Rabin", "DSA", "ElGamal", "FFS", "eFFS" };
	struct model *models[] = {
		rsa_new(bits), rabin_new(bits), dsa_new(bits), elgamal_new(bits),
		ffs_new(&(struct ffs_settings){ bits, 128, .t = 1 }), effs_model_new(bits, 128, 1),
	};
	unsigned int k = flowsig_effs_k(1);
	struct contest contests[2] = {};

	for (size_t i = 0; i < ARRAY_SIZE(models); i++)
		enter_rival(contests, names[i], bits, &models[i]->key, models[i]->signing_len,
			    models[i]->verifying_len);
	if (flowsig_effs_takes_bits(bits))
		enter_rival(contests, "flowsig", bits, effs_key(bits, 1),
			    flowsig_effs_secret_len(bits, k), flowsig_effs_public_len(bits, k));
	for (int i = 0; i < 2; i++)
		contest_finish(&contests[i], bits < 2048 ? ROUNDS : SLOW_ROUNDS, rows[i]);
	for (size_t i = 0; i < ARRAY_SIZE(models); i++)
		model_free(models[i]);
}

/* Tables 7 to 9. */
void part_signatures(json_t *report)
{
	static const unsigned int sizes[] = { 384, 512, 768, 1024, 2048, 3072 };
	json_t *rows[] = { json_array(), json_array() };

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
		time_rivals(rows, sizes[i]);
	report_table(report, "signatures", rows[0]);
	report_table(report, "flows", rows[1]);
}
