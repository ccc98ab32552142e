// SPDX-License-Identifier: GPL-2.0
/* The trailer in the UDP surplus area or the payload, and the header of a proof. */
#include "core/scheme/scheme.h"
#include "support.h"

static u8 proof[FLOWSIG_MAX_PROOF], area[FLOWSIG_MAX_PROOF + 16];

/* Sets the OCS of the first @len bytes of the area, a byte at a time. */
static void set_ocs(size_t len, size_t pad)
{
	u32 sum = len;

	for (size_t i = pad + 2; i < len; i++)
		sum += (i - pad) % 2 ? area[i] : area[i] << 8;
	while (sum >> 16)
		sum = (sum >> 16) + (sum & 0xffff);
	put_unaligned_be16(sum == 0xffff ? sum : ~sum, area + pad);
}

static size_t reference_area(size_t proof_len, size_t pad, bool long_form)
{
	u8 *to = area;

	memset(area, 0, 3);
	to += pad + 2;
	*to++ = 0x7f;
	*to++ = long_form ? 0xff : 4 + proof_len;
	if (long_form) {
		put_unaligned_be16(6 + proof_len, to);
		to += 2;
	}
	*to++ = 0xf5;
	*to++ = 0x16;
	to = mempcpy(to, proof, proof_len);
	set_ocs(to - area, pad);
	return to - area;
}

static int read_area(size_t len, size_t pad)
{
	u8 *copy = exact_copy(area, len);
	const u8 *found = NULL;
	int result = flowsig_surplus_read(&found, copy, len, 100 + pad);

	if (result > 0)
		assert_ptr_equal(found + result, copy + len);
	free(copy);
	return result;
}

static void round_trip(size_t proof_len, size_t pad)
{
	size_t len = reference_area(proof_len, pad, proof_len > 250);
	u8 *written = test_malloc(len);

	assert_int_equal(flowsig_surplus_len(100 + pad, proof_len), len);
	flowsig_surplus_write(written, 100 + pad, proof, proof_len);
	assert_memory_equal(written, area, len);
	assert_int_equal(read_area(len, pad), proof_len);
	test_free(written);
}

static void trailers_follow_the_specification(void **state)
{
	for (size_t pad = 0; pad < 2; pad++) {
		for (size_t len = 1; len < 700; len++) {
			flowsig_random(proof, len);
			round_trip(len, pad);
			memset(proof, 0xff, len);
			round_trip(len, pad);
		}
		memset(proof, 0xff, sizeof(proof));
		round_trip(sizeof(proof), pad);
	}
}

static void a_checksum_of_zero_is_sent_as_ffff(void **state)
{
	size_t len;

	memset(proof, 0, 32);
	reference_area(32, 0, false);
	memcpy(proof, area, 2);
	len = reference_area(32, 0, false);
	assert_int_equal(get_unaligned_be16(area), 0xffff);
	round_trip(32, 0);
	memset(area, 0, 2);
	assert_int_equal(read_area(len, 0), -EBADMSG);
}

static void no_flipped_bit_or_other_size_yields_a_proof(void **state)
{
	flowsig_random(proof, 300);
	for (size_t pad = 0; pad < 2; pad++) {
		for (size_t proof_len = 40; proof_len <= 300; proof_len += 260) {
			size_t len = reference_area(proof_len, pad, proof_len > 250);

			for (size_t bit = 0; bit < 8 * len; bit++) {
				area[bit / 8] ^= 1 << bit % 8;
				assert_true(read_area(len, pad) <= 0);
				area[bit / 8] ^= 1 << bit % 8;
			}
			for (size_t other = 0; other < len + 8; other++) {
				set_ocs(other, pad);
				if (other != len)
					assert_int_equal(read_area(other, pad),
							 other < len - proof_len ? 0 : -EBADMSG);
			}
		}
	}
}

static int read_with(size_t at, u8 value)
{
	size_t len = reference_area(40, 1, false);

	area[at] = value;
	set_ocs(len, 1);
	return read_area(len, 1);
}

/* Each has a correct checksum. */
static void foreign_options_hold_no_proof_and_odd_forms_are_malformed(void **state)
{
	assert_int_equal(read_with(3, 0x7e), 0);
	assert_int_equal(read_with(5, 0xf4), 0);
	assert_int_equal(read_with(6, 0x17), 0);
	assert_int_equal(read_with(0, 1), -EBADMSG);
	assert_int_equal(read_with(4, 43), -EBADMSG);
	assert_int_equal(read_area(reference_area(250, 0, true), 0), -EBADMSG);
	assert_int_equal(read_area(reference_area(0, 0, false), 0), -EBADMSG);
}

static void a_header_needs_its_version_and_all_its_bytes(void **state)
{
	struct flowsig_header header;
	u8 bytes[FLOWSIG_HEADER_LEN], again[FLOWSIG_HEADER_LEN];

	flowsig_random(bytes, sizeof(bytes));
	for (unsigned int version = 0; version < 256; version++) {
		bytes[0] = version;
		assert_int_equal(flowsig_header_read(&header, bytes, sizeof(bytes)), version == 1);
	}
	bytes[0] = 1;
	assert_false(flowsig_header_read(&header, bytes, sizeof(bytes) - 1));
	assert_true(flowsig_header_read(&header, bytes, sizeof(bytes)));
	flowsig_header_write(again, &header);
	assert_memory_equal(again, bytes, sizeof(bytes));
}

static size_t read_footer(size_t from, size_t to)
{
	u8 *copy = exact_copy(area + from, to - from);
	const u8 *found = NULL;
	size_t len = flowsig_footer_read(&found, copy, to - from);

	if (len)
		assert_ptr_equal(found + len + 6, copy + to - from);
	free(copy);
	return len;
}

static void a_footer_needs_its_magic_and_all_its_proof(void **state)
{
	for (size_t len = 1; len <= sizeof(proof); len += 1 + random_below(len)) {
		const u8 end[] = { len >> 8, len, 'F', 'S', 'I', 'G' };
		size_t total = 3 + len + sizeof(end);

		flowsig_random(proof, len);
		flowsig_footer_write(area + 3, proof, len);
		assert_memory_equal(area + 3, proof, len);
		assert_memory_equal(area + 3 + len, end, sizeof(end));
		assert_int_equal(read_footer(0, total), len);
		assert_int_equal(read_footer(3, total), len);
		assert_int_equal(read_footer(4, total), 0);
		assert_int_equal(read_footer(0, total - 1), 0);
		for (size_t kept = 0; kept <= sizeof(end); kept++)
			assert_int_equal(read_footer(total - kept, total), 0);
		for (size_t at = total - 4; at < total; at++) {
			area[at] ^= 0x20;
			assert_int_equal(read_footer(0, total), 0);
			area[at] ^= 0x20;
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		unit_test_case(trailers_follow_the_specification),
		unit_test_case(a_checksum_of_zero_is_sent_as_ffff),
		unit_test_case(no_flipped_bit_or_other_size_yields_a_proof),
		unit_test_case(foreign_options_hold_no_proof_and_odd_forms_are_malformed),
		unit_test_case(a_footer_needs_its_magic_and_all_its_proof),
		unit_test_case(a_header_needs_its_version_and_all_its_bytes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
