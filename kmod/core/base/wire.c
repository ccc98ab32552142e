// SPDX-License-Identifier: GPL-2.0 OR MIT
#include "wire.h"

#define OPTION_EXPERIMENTAL	0x7f
#define OPTION_LONG_FORM	0xff
#define OPTION_EXID		0xf516
#define OCS_LEN			2
#define SHORT_HEAD_LEN		4
#define LONG_HEAD_LEN		6

void flowsig_lead_write(u8 *to, enum flowsig_kind kind, const u8 *session)
{
	to[0] = FLOWSIG_WIRE_VERSION;
	to[1] = kind;
	memcpy(to + 2, session, FLOWSIG_SESSION_ID_LEN);
}

u8 *flowsig_control_write(u8 *to, enum flowsig_kind kind, const u8 *session)
{
	memcpy(to, FLOWSIG_MAGIC, FLOWSIG_MAGIC_LEN);
	flowsig_lead_write(to + FLOWSIG_MAGIC_LEN, kind, session);
	return to + FLOWSIG_BODY_AT;
}

u8 flowsig_control_kind(const u8 *message, size_t len)
{
	if (len < FLOWSIG_BODY_AT || memcmp(message, FLOWSIG_MAGIC, FLOWSIG_MAGIC_LEN) ||
	    message[FLOWSIG_MAGIC_LEN] != FLOWSIG_WIRE_VERSION)
		return 0;
	return message[FLOWSIG_MAGIC_LEN + 1];
}

void flowsig_header_write(u8 *to, const struct flowsig_header *header)
{
	flowsig_lead_write(to, header->kind, header->session);
	put_unaligned_be32(header->stream, to + 10);
	put_unaligned_be64(header->block, to + 14);
	put_unaligned_be64(header->time, to + 22);
}

bool flowsig_header_read(struct flowsig_header *header, const u8 *from, size_t len)
{
	if (len < FLOWSIG_HEADER_LEN || from[0] != FLOWSIG_WIRE_VERSION)
		return false;
	header->kind = from[1];
	memcpy(header->session, from + 2, FLOWSIG_SESSION_ID_LEN);
	header->stream = get_unaligned_be32(from + 10);
	header->block = get_unaligned_be64(from + 14);
	header->time = get_unaligned_be64(from + 22);
	return true;
}

static u64 ones_add(u64 sum, u64 word)
{
	sum += word;
	return sum + (sum < word);
}

static u64 native_word(const u8 *from)
{
	u64 word;

	memcpy(&word, from, sizeof(word));
	return word;
}

static u16 ones_fold(u64 sum)
{
	u32 half = (sum + (sum << 32 | sum >> 32)) >> 32;

	/* Added to itself with its halves swapped, the upper half has the end-around carry. */
	return (half + (half << 16 | half >> 16)) >> 16;
}

/* The folded one's complement sum of @len bytes and @start. */
static u16 ones_sum(const u8 *data, size_t len, u64 start)
{
	u64 even = 0, odd = 0;
	u16 native;

	/* Such a sum is the same in either byte order, but for a swap at the end. */
	for (; len >= 32; data += 32, len -= 32) {
		even = ones_add(even, ones_add(native_word(data), native_word(data + 8)));
		odd = ones_add(odd, ones_add(native_word(data + 16), native_word(data + 24)));
	}
	for (; len >= 8; data += 8, len -= 8)
		even = ones_add(even, native_word(data));
	for (; len >= 2; data += 2, len -= 2)
		start += get_unaligned_be16(data);
	if (len)
		start += *data << 8;
	native = ones_fold(ones_add(even, odd));
	return ones_fold(start + get_unaligned_be16(&native));
}

/* The OCS of a surplus area of @surplus_len bytes that ends with this option. */
static u16 option_checksum(const u8 *option, size_t option_len, size_t surplus_len)
{
	u16 ocs = ~ones_sum(option, option_len, surplus_len);

	return ocs ? ocs : 0xffff;
}

static size_t option_head_len(size_t proof_len)
{
	return SHORT_HEAD_LEN + proof_len < OPTION_LONG_FORM ? SHORT_HEAD_LEN : LONG_HEAD_LEN;
}

size_t flowsig_surplus_len(size_t payload_len, size_t proof_len)
{
	return (payload_len & 1) + OCS_LEN + option_head_len(proof_len) + proof_len;
}

void flowsig_surplus_write(u8 *to, size_t payload_len, const u8 *proof, size_t proof_len)
{
	size_t pad = payload_len & 1, head = option_head_len(proof_len), len = head + proof_len;
	u8 *option = to + pad + OCS_LEN;

	to[0] = 0;
	option[0] = OPTION_EXPERIMENTAL;
	if (head == SHORT_HEAD_LEN) {
		option[1] = len;
	} else {
		option[1] = OPTION_LONG_FORM;
		put_unaligned_be16(len, option + 2);
	}
	put_unaligned_be16(OPTION_EXID, option + head - 2);
	memcpy(option + head, proof, proof_len);
	put_unaligned_be16(option_checksum(option, len, pad + OCS_LEN + len), to + pad);
}

int flowsig_surplus_find(const u8 **proof, const u8 *from, size_t len, size_t payload_len)
{
	size_t pad = payload_len & 1, head, option_len, stated;
	const u8 *option;

	if (len < pad + OCS_LEN + SHORT_HEAD_LEN)
		return 0;
	option = from + pad + OCS_LEN;
	option_len = len - pad - OCS_LEN;
	head = option[1] == OPTION_LONG_FORM ? LONG_HEAD_LEN : SHORT_HEAD_LEN;
	if (option[0] != OPTION_EXPERIMENTAL || option_len < head ||
	    get_unaligned_be16(option + head - 2) != OPTION_EXID)
		return 0;

	stated = head == LONG_HEAD_LEN ? get_unaligned_be16(option + 2) : option[1];
	if (stated != option_len || option_len == head ||
	    head != option_head_len(option_len - head))
		return -EBADMSG;
	if (pad && from[0])
		return -EBADMSG;
	*proof = option + head;
	return option_len - head;
}

int flowsig_surplus_read(const u8 **proof, const u8 *from, size_t len, size_t payload_len)
{
	int proof_len = flowsig_surplus_find(proof, from, len, payload_len);
	size_t pad = payload_len & 1, at = pad + OCS_LEN;

	if (proof_len > 0 &&
	    get_unaligned_be16(from + pad) != option_checksum(from + at, len - at, len))
		return -EBADMSG;
	return proof_len;
}

void flowsig_footer_write(u8 *to, const u8 *proof, size_t proof_len)
{
	memcpy(to, proof, proof_len);
	put_unaligned_be16(proof_len, to + proof_len);
	memcpy(to + proof_len + 2, FLOWSIG_MAGIC, FLOWSIG_MAGIC_LEN);
}

size_t flowsig_footer_read(const u8 **proof, const u8 *payload, size_t len)
{
	size_t proof_len;

	if (len < FLOWSIG_FOOTER_LEN ||
	    memcmp(payload + len - FLOWSIG_MAGIC_LEN, FLOWSIG_MAGIC, FLOWSIG_MAGIC_LEN))
		return 0;
	len -= FLOWSIG_FOOTER_LEN;
	proof_len = get_unaligned_be16(payload + len);
	if (proof_len > len)
		return 0;
	*proof = payload + len - proof_len;
	return proof_len;
}
