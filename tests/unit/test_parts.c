// SPDX-License-Identifier: GPL-2.0
/* Announcements that travel in parts, and forged parts among them. */
#include "proto/control/assembly.h"
#include "support.h"

enum { SIZE_AT = 14, INDEX_AT = 16 };

struct split {
	u8 message[FLOWSIG_MAX_ANNOUNCEMENT];
	size_t len;
	unsigned int count;
	u8 parts[FLOWSIG_MAX_PARTS][FLOWSIG_MAX_PIECE + 1];
	size_t lens[FLOWSIG_MAX_PARTS];
};

static struct flowsig_assemblies table;
static struct split genuine, forged;

static void split_init(struct split *split, size_t len)
{
	struct flowsig_parts parts;

	flowsig_random(split->message, len);
	flowsig_control_write(split->message, FLOWSIG_KIND_ANNOUNCEMENT, (const u8 *)"one name");
	flowsig_parts_init(&parts, split->message, len);
	split->len = len;
	split->count = flowsig_parts_count(&parts);
	for (unsigned int i = 0; i < split->count; i++) {
		split->lens[i] = flowsig_part_write(split->parts[i], &parts, split->message, i);
		assert_true(split->lens[i] <= FLOWSIG_MAX_PIECE);
	}
}

/* Also asserts that whatever comes out whole is the message. */
static int add(const struct split *split, unsigned int index)
{
	u8 *copy = exact_copy(split->parts[index], split->lens[index]);
	const u8 *whole;
	int len = flowsig_assemblies_add(&table, copy, split->lens[index], &whole);

	free(copy);
	if (len > 0) {
		assert_int_equal(len, split->len);
		assert_memory_equal(whole, split->message, len);
	}
	return len;
}

static void parts_join_in_any_order_among_repeats_and_forgeries(void **state)
{
	static const size_t sizes[] = { 15, 1038, 1039, 2062, 5000, FLOWSIG_MAX_ANNOUNCEMENT };
	unsigned int order[FLOWSIG_MAX_PARTS];

	for (size_t s = 0; s < ARRAY_SIZE(sizes); s++) {
		split_init(&genuine, sizes[s]);
		for (unsigned int i = 0; i < genuine.count; i++)
			order[i] = i;
		shuffle(order, genuine.count);
		for (unsigned int i = 0; i + 1 < genuine.count; i++) {
			split_init(&forged, sizes[s]);
			assert_int_equal(add(&forged, order[i + 1]), 0);
			assert_int_equal(add(&genuine, order[i]), 0);
			assert_int_equal(add(&genuine, order[random_below(i + 1)]), 0);
		}
		assert_int_equal(add(&genuine, order[genuine.count - 1]), sizes[s]);
	}
}

static void no_altered_part_spoils_the_whole(void **state)
{
	split_init(&genuine, 1500);
	for (size_t at = 0; at < genuine.lens[1]; at++) {
		assert_int_equal(add(&genuine, 0), 0);
		genuine.parts[1][at] ^= 1;
		assert_true(add(&genuine, 1) <= 0);
		genuine.parts[1][at] ^= 1;
		assert_int_equal(add(&genuine, 1), 1500);
	}
}

static void a_part_has_one_length(void **state)
{
	size_t whole;

	split_init(&genuine, 3000);
	whole = genuine.lens[2];
	for (genuine.lens[2] = 0; genuine.lens[2] <= FLOWSIG_MAX_PIECE; genuine.lens[2]++)
		assert_int_equal(add(&genuine, 2), genuine.lens[2] == whole ? 0 : -EBADMSG);
}

static void sizes_and_indices_beyond_the_limits_are_refused(void **state)
{
	struct flowsig_parts parts;

	/* One byte more would still fit sixteen chunks, but not the buffer. */
	split_init(&genuine, FLOWSIG_MAX_ANNOUNCEMENT);
	put_unaligned_be16(FLOWSIG_MAX_ANNOUNCEMENT - FLOWSIG_BODY_AT + 1,
			   genuine.parts[0] + SIZE_AT);
	assert_int_equal(add(&genuine, 0), -EBADMSG);

	split_init(&genuine, 2000);
	for (unsigned int index = 2; index < 256; index++) {
		genuine.parts[0][INDEX_AT] = index;
		assert_int_equal(add(&genuine, 0), -EBADMSG);
	}
	flowsig_parts_init(&parts, genuine.message, 3);
	assert_int_equal(flowsig_parts_count(&parts), 0);
}

static void a_full_table_forgets_the_oldest(void **state)
{
	for (unsigned int others = FLOWSIG_MAX_ASSEMBLIES - 1; others <= FLOWSIG_MAX_ASSEMBLIES;
	     others++) {
		split_init(&genuine, 1500);
		assert_int_equal(add(&genuine, 0), 0);
		for (unsigned int i = 0; i < others; i++) {
			split_init(&forged, 1500);
			assert_int_equal(add(&forged, 0), 0);
		}
		assert_int_equal(add(&genuine, 1), others < FLOWSIG_MAX_ASSEMBLIES ? 1500 : 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		unit_test_case(parts_join_in_any_order_among_repeats_and_forgeries),
		unit_test_case(no_altered_part_spoils_the_whole),
		unit_test_case(a_part_has_one_length),
		unit_test_case(sizes_and_indices_beyond_the_limits_are_refused),
		unit_test_case(a_full_table_forgets_the_oldest),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
