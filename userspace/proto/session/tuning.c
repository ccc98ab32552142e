// SPDX-License-Identifier: GPL-2.0 OR MIT
#include <stdio.h>

#include "core/scheme/graph.h"
#include "proto/session/tuning.h"

static struct flowsig_pattern graph_pattern(const struct flowsig_tuning *tuning,
					    const struct flowsig_scheme *scheme)
{
	struct flowsig_pattern pattern = {
		.pieces = tuning->erasure ? tuning->signature_pieces : 1,
		.distance = tuning->signature_distance,
	};

	if (scheme == &flowsig_emss) {
		pattern.emss.hashes = tuning->emss_hashes;
		pattern.emss.signed_hashes = tuning->emss_signed_hashes;
	} else if (scheme == &flowsig_augchain) {
		pattern.augchain.a = tuning->augchain_a;
		pattern.augchain.p = tuning->augchain_p;
	} else {
		pattern.piggyback.classes = tuning->piggyback_classes;
		pattern.piggyback.burst = tuning->piggyback_burst;
		pattern.piggyback.bursts = tuning->piggyback_bursts;
	}
	return pattern;
}

int flowsig_tuning_pattern(struct flowsig_pattern *pattern, const struct flowsig_tuning *tuning,
			   const struct flowsig_scheme *scheme, unsigned int block_size,
			   const char **key, struct flowsig_error *error)
{
	unsigned int n = block_size ?: FLOWSIG_DEFAULT_BLOCK_SIZE;

	*pattern = (struct flowsig_pattern){};
	if (scheme->prompt)
		return 0;
	*key = "block_size";
	if (n > scheme->max_block)
		return flowsig_error_set(error, -EINVAL,
					 "takes a 'block_size' of at most %u with %s",
					 scheme->max_block, scheme->name);
	if (scheme->graph) {
		*pattern = graph_pattern(tuning, scheme);
	} else {
		pattern->saida.m_less_one = (tuning->saida_m ?: DIV_ROUND_UP(n, 2)) - 1;
		pattern->saida.n_less_one = n - 1;
	}
	if (flowsig_scheme_takes_pattern(scheme, pattern))
		return 0;

	if (scheme == &flowsig_saida) {
		*key = "saida_m";
		return flowsig_error_set(error, -EINVAL,
					 "needs 'saida_m' from %u to %u, for blocks of %u",
					 DIV_ROUND_UP(n, 4), min_t(unsigned int, n, U8_MAX), n);
	}
	if (scheme == &flowsig_emss) {
		*key = "emss_signed_hashes";
		return flowsig_error_set(error, -EINVAL,
					 "needs 'emss_signed_hashes' of at least 'emss_hashes'");
	}
	*key = "piggyback_bursts";
	return flowsig_error_set(error, -EINVAL,
				 "would put more than %d digests in a packet; lower 'piggyback_bursts' or 'piggyback_burst'",
				 FLOWSIG_MAX_LINKS);
}

struct flowsig_text flowsig_pattern_promise(const struct flowsig_pattern *pattern,
					    const struct flowsig_scheme *scheme)
{
	struct flowsig_text text = {};

	if (scheme == &flowsig_saida)
		snprintf(text.s, sizeof(text.s), "Any %d of a block's %d packets verify it.",
			 pattern->saida.m_less_one + 1, pattern->saida.n_less_one + 1);
	else if (scheme == &flowsig_augchain)
		snprintf(text.s, sizeof(text.s), "A block survives one burst of %d lost packets.",
			 pattern->augchain.p * (pattern->augchain.a - 1));
	else if (scheme == &flowsig_piggyback)
		snprintf(text.s, sizeof(text.s),
			 "Of bursts of %d lost packets in a block, the first class survives %u and the last %u.",
			 pattern->piggyback.burst, flowsig_piggyback_bursts(pattern, 0),
			 flowsig_piggyback_bursts(pattern, pattern->piggyback.classes - 1));
	return text;
}
