// SPDX-License-Identifier: GPL-2.0
/*
 * A config. It is refused with a line and a cause, or it prints and reads back the same.
 * Salvage finds only valid groups in either kind, and in the second just what the reader does.
 */
#include <ctype.h>

#include "config/config.h"
#include "config/salvage.h"
#include "target.h"
#include "unit/salvaged.h"

#define PATH "fuzz.conf"

/* KEY stands for a public key. */
static const char *const samples[] = {
	"[sign tv]\ngroup = 239.1.1.1:5004\nidentity = id.key\n",
	"[verify tv]\ngroup = [ff3e::8000:1]:5004\ntrust = KEY\n",
	"\xef\xbb\xbf# a\r\n [ sign m ] ; b\r\n\tmark=0x100000\nidentity = /a b\nscheme = star",
	("[SIGN 'q']\nMark: \"0X10\"\nidentity = ' a #\"b' ; c\nBlock-Period = .5 Seconds\n"
	 "bind_addresses = No\n[verify q]\nmark = 1\ntrust = \"KEY\" FROM '::1'\n"),
	"[verify m]\nmark = 2097152\nmode = monitor\nverify_level = all\n",
	"[verify m]\nmark = 1\ntrust = KEY\nsignatures = all\nmin_modulus = 3072\ntrust_clock = off\n",
	("[sign a]\ngroup = 239.1.0.0/16:5004-5010\ngroup = [ff3e::/96]:1\ncontrol_port = 4781\n"
	 "bind_addresses = off\nidentity = a\nscheme = tree\ndegree = 4\nsignature = effs\n"
	 "modulus = 3072\nlevels = 2\nblock_period = 1.5ms\nblock_size = 16\ntrailer = payload\n"
	 "oversize = fragment\ncopies = 6\nsession_lifetime = 7d\nannounce_interval = 1s\n"
	 "[sign b]\ngroup = 239.2.0.1:5004\nidentity = b\nscheme = manifest\n"),
	"[sign s]\nmark = 1\nidentity = a\nscheme = saida\nblock_size = 128\nsaida_m = 40\n",
	("[sign e]\nmark = 1\nidentity = a\nscheme = emss\nemss_hashes = 2\nemss_signed_hashes = 9\n"
	 "signature_packet = erasure\nsignature_pieces = 4\nsignature_distance = 8\n"),
	"[sign c]\nmark = 1\nidentity = a\nscheme = augchain\naugchain_a = 3\naugchain_p = 7\n",
	("[sign p]\nmark = 1\nidentity = a\nscheme = piggyback\npiggyback_classes = 4\n"
	 "piggyback_burst = 6\npiggyback_bursts = 3\n"),
	("[sign h]\ngroup = 239.1.1.1:4712\nidentity = a\nscheme = each\nsignature = hors\n"
	 "rate = 60\nslack = 100ms\ntime_service = fd00::1\n"
	 "[verify h]\nmark = 1\nclock = sync\ntrust = KEY\n"),
	("[verify a]\ngroup = 224.0.0.0/4:65535\nport_guard = on\nallow_unsigned = 10.1.2.3\n"
	 "allow_unsigned = [ff02::/16]:5004-5005\nmax_age = 10m\nclock_error = 20ms\n"
	 "verify_level = 1\ntrust = KEY from 10.0.0.0/8 until 2030-01-31T12:00:00Z\n"),
	"[verify a]\nmark = 1\ntrust = KEY until 2030-01-31T13:00:00+01:00 from fd00::/64\n",
	"[verify a]\nmark = 1\ntrust = KEY until @86400\ntrust = KEY from ::1 until 2030-01-31\n",
};

static int read_text(struct flowsig_config *config, const void *text, size_t len,
		     struct flowsig_error *error)
{
	FILE *file = fmemopen((void *)text, len, "r");
	int err;

	require(file);
	err = flowsig_config_read(config, file, PATH, error);
	fclose(file);
	return err;
}

static char *print(const struct flowsig_config *config)
{
	char *text;
	size_t len;
	FILE *out = open_memstream(&text, &len);

	require(out);
	for (size_t i = 0; i < config->flows.count; i++)
		flowsig_config_print(config, i, out);
	require(!fclose(out));
	return text;
}

static bool sections_equal(const struct flowsig_section *a, const struct flowsig_section *b)
{
	const struct flowsig_session_config *x = &a->session_config, *y = &b->session_config;

	return x->scheme == y->scheme && x->signature == y->signature &&
	       x->lifetime_us == y->lifetime_us && x->degree == y->degree &&
	       x->modulus == y->modulus && x->levels == y->levels && a->unbound == b->unbound &&
	       x->rate == y->rate && x->slack_us == y->slack_us &&
	       !memcmp(&x->pattern, &y->pattern, sizeof(x->pattern)) &&
	       a->no_time_service == b->no_time_service &&
	       !memcmp(&a->time_address, &b->time_address, sizeof(a->time_address)) &&
	       !strcmp(a->identity_path ?: "", b->identity_path ?: "");
}

/* Salvage ends a line at a lone CR and at a header, even inside what the reader takes as a path. */
static bool lines_are_plain(const u8 *input, size_t len, const struct flowsig_config *config)
{
	for (size_t i = 0; i + 1 < len; i++)
		if (input[i] == '\r' && input[i + 1] != '\n')
			return false;
	for (size_t i = 0; i < config->flows.count; i++) {
		const struct flowsig_section *section = &config->sections[i];

		if (strchr(section->identity_path ?: "", '['))
			return false;
		for (size_t j = 0; j < section->trust_files.count; j++)
			if (strchr(section->trust_files.at[j].path, '['))
				return false;
	}
	return true;
}

static void check_salvage(const u8 *input, size_t len, const struct flowsig_config *valid)
{
	struct flowsig_flows flows = salvaged(input, len);

	for (size_t i = 0; i < flows.count; i++) {
		for (size_t j = 0; j < flows.at[i].group_count; j++) {
			require(flowsig_range_is_valid(&flows.at[i].groups[j]));
			require(flowsig_prefix_is_multicast(&flows.at[i].groups[j].prefix));
		}
	}
	if (valid && lines_are_plain(input, len, valid))
		require(guards_same(&flows, &valid->flows));
	flowsig_flows_uninit(&flows);
}

void target_run(const u8 *input, size_t len)
{
	struct flowsig_config config, again;
	struct flowsig_error error;
	char *text;

	if (read_text(&config, input, len, &error)) {
		require(!config.flows.count && !config.flows.at && !config.sections);
		require(!strncmp(error.text, PATH ":", sizeof(PATH)));
		require(isdigit(error.text[sizeof(PATH)]));
		require(!strchr(error.text, '\n'));
		check_salvage(input, len, NULL);
		return;
	}
	check_salvage(input, len, &config);
	text = print(&config);
	if (read_text(&again, text, strlen(text), &error)) {
		fprintf(stderr, "%s%s\n", text, error.text);
		abort();
	}
	require(again.flows.count == config.flows.count);
	for (size_t i = 0; i < config.flows.count; i++) {
		require(flowsig_flow_equal(&config.flows.at[i], &again.flows.at[i]));
		require(sections_equal(&config.sections[i], &again.sections[i]));
	}
	flowsig_config_uninit(&again);
	flowsig_config_uninit(&config);
	free(text);
}

void target_init(void)
{
	struct flowsig_text key = flowsig_pubkey_text(flowsig_identity_pubkey(target_identity()));

	for (size_t i = 0; i < ARRAY_SIZE(samples); i++) {
		const char *rest = samples[i], *at;
		struct flowsig_config config;
		struct flowsig_error error;
		char text[1024], *end = text;

		for (; (at = strstr(rest, "KEY")); rest = at + strlen("KEY"))
			end = stpcpy(mempcpy(end, rest, at - rest), key.s);
		end = stpcpy(end, rest);
		require(!read_text(&config, text, end - text, &error));
		flowsig_config_uninit(&config);
		target_seed(text, end - text);
	}
}
