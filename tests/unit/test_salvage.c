// SPDX-License-Identifier: GPL-2.0
#include <sys/stat.h>
#include <unistd.h>

#include "config/config.h"
#include "salvaged.h"
#include "support.h"

#define A	"239.1.1.1:5004"
#define B	"239.1.1.2:5004"
#define C	"[ff3e::1]:6000"
#define TV	"[verify tv]\ngroup = " A "\n"
#define PILOT	"\ngroup = " B "\nmode = monitor\n"

#define PICK(...) ({ \
	static const char *const choices_[] = { __VA_ARGS__ }; \
	choices_[random_below(ARRAY_SIZE(choices_))]; \
})

struct example {
	const char *text, *wanted;
};

/* Frees @flows. Each shows as NAME(...), with only the settings that are not the default. */
static void expect_flows(struct flowsig_flows flows, const struct example *example)
{
	char *text;
	size_t len;
	FILE *out = open_memstream(&text, &len);

	for (size_t i = 0; i < flows.count; i++) {
		const struct flowsig_flow *flow = &flows.at[i];

		fprintf(out, "%s(", flow->name);
		for (size_t j = 0; j < flow->group_count; j++)
			fprintf(out, "%s%s", j ? " " : "", flowsig_range_text(&flow->groups[j]).s);
		if (flow->mark)
			fprintf(out, "#%u", flow->mark);
		for (size_t j = 0; j < flow->allow_count; j++)
			fprintf(out, " allow %s", flowsig_range_text(&flow->allow[j]).s);
		if (flow->interfaces.forward)
			fputs(" from", out);
		for (size_t j = 0; j < flow->interfaces.count; j++)
			fprintf(out, " %s", flow->interfaces.at[j].name);
		fprintf(out, "%s%s)", flow->group_count && !flow->port_guard ? " off" : "",
			flow->mode == FLOWSIG_MONITOR ? " monitor" : "");
	}
	fclose(out);
	if (strcmp(text, example->wanted))
		fail_msg("%s\ngives %s, not %s", example->text, text, example->wanted);
	free(text);
	flowsig_flows_uninit(&flows);
}

static struct flowsig_flows from_text(const char *text)
{
	return salvaged(text, strlen(text));
}

static void expect_each(const struct example *examples)
{
	for (; examples->text; examples++)
		expect_flows(from_text(examples->text), examples);
}

static void a_bad_line_costs_only_itself(void **state)
{
	static const struct example examples[] = {
		{ TV "max_aeg = 1s\ngroup = " B, "tv(" A " " B ")" },
		{ TV "trust = fsig1x\ntrust_file = gone\n[verify b]" PILOT,
		  "tv(" A ")b(" B " monitor)" },
		{ TV "trust_file = \"open\nwhat?\ngroup = " C, "tv(" A " " C ")" },
		{ TV "group = 10.0.0.1:5004\ngroup = 239.1.1.300:1\ngroup =\n", "tv(" A ")" },
		{ "# old\r[verify tv]\rgroup = " A "\r", "tv(" A ")" },
		{ "[verify tv]\ngroup\u00a0=\u00a0\u201c" A "\u201d\x01\n", "tv(" A ")" },
		{}
	};
	static const char zeros[] = "\0\0\n" TV "\0group = " B;

	expect_each(examples);
	expect_flows(salvaged(zeros, sizeof(zeros)), &(struct example){ "", "tv(" A " " B ")" });
}

static void what_may_be_a_group_is_guarded(void **state)
{
	static const struct example examples[] = {
		{ TV "gruop = " B, "tv(" A " " B ")" },
		{ TV "group " B "\ngroups:" C, "tv(" A " " B " " C ")" },
		{ TV "  " B "\n  " C "\nmode = monitor", "tv(" A " " B " " C " monitor)" },
		{ TV "group = " B ", " C, "tv(" A " " B " " C ")" },
		{ TV "group = " B " ; " C, "tv(" A " " B " " C ")" },
		{ TV "group = '" B "#x\ngroup = udp://" C, "tv(" A " " B " " C ")" },
		{ "[verify tv] group = " A, "tv(" A ")" },
		{ TV "# " B "\n; " B "\n#group = " B "\nmax_age = 1s # " B, "tv(" A ")" },
		{ TV "max_age = 1s ; was " B "\ntrust_file = " B, "tv(" A ")" },
		{ TV "allow_unsigned = " B, "tv(" A " allow " B ")" },
		{ TV "allow_unsigned = " B ", " C "\nalow_unsigned = " B, "tv(" A ")" },
		{ "[verify m]\nmark = 1\nmark = 2\nmark = x", "m(#1)(#2)" },
		{ TV "mark = 1", "tv(" A "#1)" },
		{}
	};

	expect_each(examples);
}

static void only_a_clear_sign_section_is_left_out(void **state)
{
	static const struct example examples[] = {
		{ "[sign tv]\ngroup = " A, "" },
		{ "[SIGN tv\ngroup = " A, "" },
		{ "[sign tv]\ngroup = " A "\ntrust = b", "tv(" A ")" },
		{ "[sing tv]\ngroup = " A "\nidentity = a", "" },
		{ "group = " A "\nidentity = a", "" },
		{ "[sing tv]\ngroup = " A, "tv(" A ")" },
		{ "[tv]\ngroup = " A "\nidentity = a\ntrust = b", "(" A ")" },
		{ TV "identity = a", "tv(" A ")" },
		{ "group = " A, "(" A ")" },
		{ "[sign out]\nidentity = a" TV, "tv(" A ")" },
		{}
	};

	expect_each(examples);
}

static void a_broken_header_starts_a_section(void **state)
{
	static const char *const headers[] = {
		"[verfy b]", "[verify b", "verify b]", "verify b", "verfy b", "(verify b)",
		"[[verify b]]", "[verify b] x", "verify: b", "x b]", "trust = x[verify b]",
	};

	for (size_t i = 0; i < ARRAY_SIZE(headers); i++) {
		char text[128];

		snprintf(text, sizeof(text), TV "%s" PILOT, headers[i]);
		expect_flows(from_text(text),
			     &(struct example){ text, "tv(" A ")b(" B " monitor)" });
	}
}

static void doubt_closes(void **state)
{
	static const struct example examples[] = {
		{ TV "Mode: 'MONITOR'\nport-guard = no", "tv(" A " off monitor)" },
		{ TV "mode = monitor\nmode = monitor", "tv(" A " monitor)" },
		{ TV "mode = monitr\nport_guard = of", "tv(" A ")" },
		{ TV "mdoe = monitor\nport_gaurd = off", "tv(" A ")" },
		{ TV "mode = monitor\nmode = enforce\nmode = monitor", "tv(" A ")" },
		{ TV "mode = monitor\nmode =", "tv(" A ")" },
		{ TV "port_guard = on\nport_guard = off", "tv(" A ")" },
		{ TV "port_guard = off\nport_guard = maybe", "tv(" A ")" },
		{ TV TV "mode = monitor", "tv(" A ")tv(" A " monitor)" },
		{}
	};

	expect_each(examples);
}

static void expect_counts(unsigned int sections, unsigned int each, size_t kept, size_t groups)
{
	struct flowsig_flows flows;
	size_t len;
	char *text;
	FILE *out = open_memstream(&text, &len);

	for (unsigned int i = 0; i < sections; i++) {
		fprintf(out, "[verify f%u]\ntrust = %*s\n", i, i ? 1 : 10000, "x");
		for (unsigned int j = 0; j < each; j++)
			fprintf(out, "group = [ff3e::%x:%x]:5004\n", i, j);
	}
	fclose(out);
	flows = salvaged(text, len);
	assert_int_equal(flows.count, kept);
	for (size_t i = 0; i < flows.count; i++)
		groups -= flows.at[i].group_count;
	assert_int_equal(groups, 0);
	flowsig_flows_uninit(&flows);
	free(text);
}

static void limits_are_wider_than_a_config_has(void **state)
{
	expect_counts(1, FLOWSIG_MAX_NET_GROUPS + 1, 1, FLOWSIG_MAX_NET_GROUPS + 1);
	expect_counts(FLOWSIG_MAX_FLOWS + 1, 1, FLOWSIG_MAX_FLOWS + 1, FLOWSIG_MAX_FLOWS + 1);
	expect_counts(2, FLOWSIG_SALVAGE_MAX_GROUPS - 1, 2, FLOWSIG_SALVAGE_MAX_GROUPS);
	expect_counts(FLOWSIG_SALVAGE_MAX_FLOWS + 1, 0, FLOWSIG_SALVAGE_MAX_FLOWS, 0);
}

static void only_a_regular_file_is_read(void **state)
{
	char folder[] = "/tmp/flowsig-salvage-XXXXXX", path[64];
	struct flowsig_flows flows = {};
	FILE *file;

	assert_non_null(mkdtemp(folder));
	snprintf(path, sizeof(path), "%s/conf", folder);
	assert_int_equal(flowsig_salvage_load(&flows, path), -ENOENT);
	assert_int_equal(mkfifo(path, 0600), 0);
	assert_int_equal(flowsig_salvage_load(&flows, path), -EINVAL);
	assert_int_equal(flowsig_salvage_load(&flows, folder), -EINVAL);
	assert_int_equal(flowsig_salvage_load(&flows, "/dev/zero"), -EINVAL);
	unlink(path);
	file = fopen(path, "w");
	assert_non_null(file);
	fputs(TV, file);
	fclose(file);
	assert_int_equal(flowsig_salvage_load(&flows, path), 0);
	expect_flows(flows, &(struct example){ TV, "tv(" A ")" });
	unlink(path);
	rmdir(folder);
}

static void expect_merged(const char *earlier_text, const char *text, bool whole,
			  const char *wanted)
{
	struct flowsig_flows earlier = from_text(earlier_text), now = from_text(text), all = {};

	assert_int_equal(flowsig_salvage_merge(&all, &now, whole, &earlier), 0);
	expect_flows(all, &(struct example){ text, wanted });
	flowsig_flows_uninit(&earlier);
	flowsig_flows_uninit(&now);
}

static void earlier_flows_follow_their_name(void **state)
{
	expect_merged(TV, "", false, "tv(" A ")");
	expect_merged(TV, "[verify tv]\ngroup = " B, true, "tv(" B ")tv(" A ")");
	expect_merged(TV, "[verify tv]\nmode = monitor", false, "tv(" A ")");
	expect_merged(TV, "[verify tv]\nmode = monitor\ngroup = " A, true, "tv(" A " monitor)");
	expect_merged(TV, "[verify tv]\nmode = monitor\n[verify tv]", false, "tv(" A ")");
	expect_merged(TV, "[verify b]\nmode = monitor\ngroup = " A, false,
		      "b(" A " monitor)tv(" A ")");
	expect_merged("[verify b]" PILOT, TV, false, "tv(" A ")b(" B " monitor)");
	expect_merged("[verify b]" PILOT, TV, true, "tv(" A ")");
	expect_merged("[verify b]" PILOT, "[verify b]\ngroup = x", false, "b(" B ")");
	expect_merged("[verify m]\nmark = 1", "[verify n]\nmark = 1", false, "n(#1)m(#1)");
}

static void put_end(FILE *out)
{
	fputs(PICK("", "", " ", " # " B, "\t; not " B, " #[verify x]"), out);
	fputs(PICK("\n", "\n", "\r\n", "\n\n", "\n; " B "\n", "\n\xef\xbb\xbf# mode = monitor\n"),
	      out);
}

static void put_setting(FILE *out, const char *key, const char *value)
{
	const char *quote = PICK("", "", "\"", "'");

	fprintf(out, "%s%s%s", PICK("", " ", "\t"), key, PICK("=", " = ", ":", "\t: "));
	fprintf(out, "%s%s%s", quote, value, quote);
	put_end(out);
}

static void put_section(FILE *out, unsigned int number)
{
	bool sign = !random_below(3), marked = !random_below(4);
	char value[64];

	fprintf(out, "[%s %s%u]", sign ? PICK("sign", " Sign") : PICK("verify", "VERIFY\t"),
		PICK("tv", "Sign.", "239.1.1."), number);
	put_end(out);
	if (!sign && random_below(2))
		put_setting(out, PICK("mode", "'Mode'"), PICK("enforce", "monitor", "Monitor"));
	for (unsigned int i = marked ? 0 : 1 + random_below(3); i; i--) {
		if (random_below(2))
			snprintf(value, sizeof(value), "239.%u.%u.0%s", number, i,
				 PICK(":5004", "/24:5004-5010", ":0X10"));
		else
			snprintf(value, sizeof(value), "[FF3E::%x:%x:0%s", number, i,
				 PICK("]:1", "/112]:65535", "]/120:7-9"));
		put_setting(out, PICK("group", "GROUP"), value);
	}
	snprintf(value, sizeof(value), "0x%x00000", number + 1);
	if (marked)
		put_setting(out, "mark", value);
	put_setting(out, sign ? "identity" : "trust-file", PICK("a", B, "verify b]", "\u00e9"));
	put_setting(out, sign ? "signature" : "verify_level", sign ? "effs" : "1");
	if (sign || marked)
		return;
	if (random_below(2))
		put_setting(out, PICK("port_guard", "Port-Guard"), PICK("on", "off", "No", "true"));
	for (unsigned int i = random_below(3); i; i--)
		put_setting(out, "allow_unsigned", PICK("10.0.0.0/8", B, "::1", "[fd00::1]", C));
}

static void a_valid_config_and_its_copy_read_as_the_reader_has_it(void **state)
{
	for (unsigned int round = 0; round < 2000; round++) {
		struct flowsig_config config;
		struct flowsig_flows flows;
		struct flowsig_error error;
		size_t len;
		char *text;
		FILE *file = open_memstream(&text, &len);

		for (unsigned int i = 1 + random_below(5); i; i--)
			put_section(file, i);
		fclose(file);
		file = fmemopen(text, len, "r");
		if (flowsig_config_read(&config, file, "valid.conf", &error))
			fail_msg("%s\n%s", text, error.text);
		fclose(file);
		flows = salvaged(text, len);
		if (!guards_same(&flows, &config.flows))
			fail_msg("%s", text);
		flowsig_flows_uninit(&flows);
		free(text);

		file = open_memstream(&text, &len);
		flowsig_salvage_print(&config.flows, file);
		fclose(file);
		flows = salvaged(text, len);
		assert_true(guards_same(&flows, &config.flows));
		flowsig_flows_uninit(&flows);
		free(text);
		flowsig_config_uninit(&config);
	}
}

static void an_interface_that_is_in_doubt_is_every_one(void **state)
{
	static const struct example examples[] = {
		{ TV "forward_from = a\nForward-From: 'b'\n", "tv(" A " from a b)" },
		{ TV "forward_from = a\nforward_from = b, c\n", "tv(" A " from)" },
		{ TV "forward_from a\n", "tv(" A " from)" },
		{ TV "foward_from = a\n", "tv(" A " from a)tv(" A ")" },
		{ TV "interface = a\n", "tv(" A " a)" },
		{ TV "interface = a\ninterface = b*\n", "tv(" A ")" },
		{ TV "interfase = a\n", "tv(" A ")" },
		{ TV "interface = a\nforward_from = b\n", "tv(" A " from b)tv(" A " a)" },
		{}
	};

	expect_each(examples);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_interface_that_is_in_doubt_is_every_one),
		unit_test_case(a_bad_line_costs_only_itself),
		unit_test_case(what_may_be_a_group_is_guarded),
		unit_test_case(only_a_clear_sign_section_is_left_out),
		unit_test_case(a_broken_header_starts_a_section),
		unit_test_case(doubt_closes),
		unit_test_case(limits_are_wider_than_a_config_has),
		unit_test_case(only_a_regular_file_is_read),
		unit_test_case(earlier_flows_follow_their_name),
		unit_test_case(a_valid_config_and_its_copy_read_as_the_reader_has_it),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
