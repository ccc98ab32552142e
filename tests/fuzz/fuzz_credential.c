// SPDX-License-Identifier: GPL-2.0
/*
 * A certificate, a part of a list, a file of either, or a .pub line. Only genuine ones may count.
 */
#include "proto/authority/store.h"
#include "target.h"
#include "unit/authority.h"

static struct authority plant;
static u8 genuine[2 * FLOWSIG_MAX_LIST_LEN];
static struct flowsig_credentials all;

static bool is_genuine(const u8 *input, size_t len)
{
	for (size_t at = 0, own_len; at < all.len;) {
		const u8 *message = flowsig_credentials_next(&all, &at, &own_len);

		if (len == own_len && !memcmp(input, message, len))
			return true;
	}
	return false;
}

/* It comes ahead of each genuine message, and must spoil none. */
static void run_message(const u8 *input, size_t len)
{
	struct flowsig_flow flow = { .authorities = &plant.id, .authority_count = 1 };
	static struct flowsig_cert_store store;
	size_t news[FLOWSIG_NEWS_LIST + 1] = {};

	flowsig_cert_store_init(&store);
	flowsig_cert_store_configure(&store, &(struct flowsig_flows){ &flow, 1 });
	for (size_t at = 0, own_len; at < all.len;) {
		const u8 *message = flowsig_credentials_next(&all, &at, &own_len);
		enum flowsig_news_kind kind = flowsig_cert_store_take(&store, input, len, 1).kind;

		require(kind < FLOWSIG_NEWS_CERTIFICATE || is_genuine(input, len));
		news[kind]++;
		news[flowsig_cert_store_take(&store, message, own_len, 1).kind]++;
	}
	require(news[FLOWSIG_NEWS_CERTIFICATE] == 1 && news[FLOWSIG_NEWS_LIST] == 1);
	flowsig_cert_store_uninit(&store);
}

static void run_text(const char *text, size_t len)
{
	struct flowsig_credential credential;
	struct flowsig_authority authority;
	struct flowsig_error error;
	char *line = strndup(text, len);

	flowsig_authority_parse(&authority, line, &error);
	free(line);
	if (flowsig_credential_parse(&credential, text, len, FLOWSIG_WANT_EITHER, &error))
		return;
	require(is_genuine(credential.bytes + FLOWSIG_LENGTH_LEN,
			   get_unaligned_be16(credential.bytes)));
	flowsig_credential_uninit(&credential);
}

void target_run(const u8 *input, size_t len)
{
	struct flowsig_list *list;

	if (flowsig_control_kind(input, len))
		run_message(input, len);
	else if (!flowsig_list_read(&list, input, len))
		free(list);
	else
		run_text((const char *)input, len);
}

static void seed_text(const char *label, const u8 *bytes, size_t len)
{
	char *text = flowsig_pem_text(label, bytes, len);

	target_seed(bytes, len);
	target_seed(text, strlen(text));
	free(text);
}

void target_init(void)
{
	const struct flowsig_grant grant = {
		.name = "cam",
		.not_after = 9,
		.group_count = 1,
		.source_count = 1,
		.groups = { { { { 0xff, 0x3e }, 16 }, 5004, 5004 } },
		.sources = { { { 0xfd }, 8 } },
	};
	const u8 identity[FLOWSIG_HASH_LEN] = { 1 };
	size_t first, len;

	plant = authority_new(1);
	first = authority_certify(&plant, genuine, identity, &grant);
	len = first + authority_revoke(&plant, genuine + first, 1, identity, 34);
	require(flowsig_credentials_init(&all, genuine, len));
	for (size_t at = 0; at < all.len;) {
		const u8 *message = flowsig_credentials_next(&all, &at, &len);

		target_seed(message, len);
	}
	seed_text(FLOWSIG_CERTIFICATE_LABEL, genuine, first);
	seed_text(FLOWSIG_LIST_LABEL, genuine + first, all.len - first);
	target_seed(plant.line, strlen(plant.line));
}
