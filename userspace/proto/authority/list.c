// SPDX-License-Identifier: GPL-2.0 OR MIT
#include <assert.h>
#include <stdlib.h>

#include "proto/authority/list.h"
#include "proto/control/cursor.h"

/* After the version, serial, two times, salt and count. */
#define DIGESTS_AT	(FLOWSIG_BODY_AT + 1 + 3 * 8 + FLOWSIG_NODE_LEN + 2)
#define KEYS_AT		(FLOWSIG_BODY_AT + 1)

static_assert(DIGESTS_AT + FLOWSIG_MAX_LIST_PARTS * FLOWSIG_NODE_LEN + FLOWSIG_MAX_SSH_SIGNATURE <=
	      FLOWSIG_MAX_PIECE, "a head must cross every path");
static_assert(KEYS_AT + FLOWSIG_LIST_PART_KEYS * sizeof(struct flowsig_revoked) <=
		      FLOWSIG_MAX_PIECE,
	      "and so must a part");

static size_t part_count(const struct flowsig_list_terms *terms)
{
	return DIV_ROUND_UP(terms->count, FLOWSIG_LIST_PART_KEYS);
}

static size_t keys_len(const struct flowsig_list *list, size_t part)
{
	return min_t(size_t, list->terms.count - part * FLOWSIG_LIST_PART_KEYS,
		     FLOWSIG_LIST_PART_KEYS) *
	       sizeof(*list->keys);
}

static size_t part_write(u8 message[FLOWSIG_MAX_PIECE], const struct flowsig_list *list,
			 size_t part)
{
	*flowsig_control_write(message, FLOWSIG_KIND_LIST_PART, list->terms.salt) = part;
	memcpy(message + KEYS_AT, &list->keys[part * FLOWSIG_LIST_PART_KEYS], keys_len(list, part));
	return KEYS_AT + keys_len(list, part);
}

/* A thief chooses keys that get listed, but not the salt, which is drawn afterwards. */
static void part_digest(u8 digest[FLOWSIG_HASH_LEN], const struct flowsig_list *list,
			const u8 *message, size_t len)
{
	u8 start[1 + sizeof(list->terms.salt)] = { FLOWSIG_DOMAIN_LIST_PART };

	memcpy(start + 1, list->terms.salt, sizeof(list->terms.salt));
	flowsig_hash(digest, NULL, start, sizeof(start), message, len);
}

void flowsig_list_draft(struct flowsig_list *list)
{
	struct cursor c = { .at = FLOWSIG_BODY_AT, .len = sizeof(list->head) };
	struct flowsig_list_terms *terms = &list->terms;
	u8 part[FLOWSIG_MAX_PIECE], digest[FLOWSIG_HASH_LEN];

	qsort(list->keys, terms->count, sizeof(*list->keys), flowsig_revoked_compare);
	flowsig_random(terms->salt, sizeof(terms->salt));
	flowsig_control_write(list->head, FLOWSIG_KIND_LIST_HEAD, terms->salt);
	put_number(list->head, &c, FLOWSIG_CREDENTIAL_VERSION, 1);
	put_number(list->head, &c, terms->serial, 8);
	put_number(list->head, &c, terms->issued, 8);
	put_number(list->head, &c, terms->next_update, 8);
	put_bytes(list->head, &c, terms->salt, sizeof(terms->salt));
	put_number(list->head, &c, terms->count, 2);
	for (size_t i = 0; i < part_count(terms); i++) {
		part_digest(digest, list, part, part_write(part, list, i));
		put_bytes(list->head, &c, digest, FLOWSIG_NODE_LEN);
	}
	list->head_len = c.at;
}

bool flowsig_list_head_parse(struct flowsig_list_head *head, const u8 *message, size_t len)
{
	struct cursor c = { .at = FLOWSIG_BODY_AT, .len = len };
	struct flowsig_list_terms *terms = &head->terms;

	*head = (struct flowsig_list_head){ .message = message, .len = len };
	if (flowsig_control_kind(message, len) != FLOWSIG_KIND_LIST_HEAD ||
	    get_number(message, &c, 1) != FLOWSIG_CREDENTIAL_VERSION)
		return false;
	terms->serial = get_number(message, &c, 8);
	terms->issued = get_number(message, &c, 8);
	terms->next_update = get_number(message, &c, 8);
	get_copy(terms->salt, message, &c, sizeof(terms->salt));
	terms->count = get_number(message, &c, 2);
	if (terms->count > FLOWSIG_MAX_REVOKED || terms->issued >= terms->next_update ||
	    (terms->next_update | terms->serial) >> 63 ||
	    !cursor_advance(&c, part_count(terms) * FLOWSIG_NODE_LEN))
		return false;
	head->signed_len = c.at;
	return flowsig_ssh_signature_parse(&head->signature, message + c.at, len - c.at,
					   FLOWSIG_LIST_NAMESPACE);
}

static size_t list_size(const struct flowsig_list_terms *terms)
{
	return sizeof(struct flowsig_list) + terms->count * sizeof(struct flowsig_revoked);
}

int flowsig_list_begin(struct flowsig_list **out, const struct flowsig_list_head *head)
{
	struct flowsig_list *list;

	*out = NULL;
	if (!flowsig_ssh_signature_verify(&head->signature, head->message, head->signed_len))
		return -EBADMSG;
	list = calloc(1, list_size(&head->terms));
	if (!list)
		return -ENOMEM;
	list->authority = head->signature.authority;
	list->terms = head->terms;
	list->missing = (1ULL << part_count(&head->terms)) - 1;
	list->head_len = head->len;
	memcpy(list->head, head->message, head->len);
	*out = list;
	return 0;
}

bool flowsig_list_add(struct flowsig_list *list, const u8 *message, size_t len)
{
	u8 digest[FLOWSIG_HASH_LEN];
	size_t part;

	if (len <= KEYS_AT)
		return false;
	part = message[FLOWSIG_BODY_AT];
	if (part >= part_count(&list->terms) || len != KEYS_AT + keys_len(list, part))
		return false;
	part_digest(digest, list, message, len);
	if (memcmp(digest, list->head + DIGESTS_AT + part * FLOWSIG_NODE_LEN, FLOWSIG_NODE_LEN))
		return false;
	memcpy(&list->keys[part * FLOWSIG_LIST_PART_KEYS], message + KEYS_AT, len - KEYS_AT);
	list->missing &= ~(1ULL << part);
	return true;
}

int flowsig_list_read(struct flowsig_list **list, const u8 *bytes, size_t len)
{
	struct flowsig_credentials all;
	struct flowsig_list_head head;
	size_t at = 0, message_len;
	const u8 *message;
	bool good = true;
	int err;

	*list = NULL;
	if (!flowsig_credentials_init(&all, bytes, len))
		return -EBADMSG;
	message = flowsig_credentials_next(&all, &at, &message_len);
	err = flowsig_list_head_parse(&head, message, message_len) ?
		      flowsig_list_begin(list, &head) :
		      -EBADMSG;
	if (err)
		return err;
	while (good && at < len) {
		message = flowsig_credentials_next(&all, &at, &message_len);
		good = flowsig_list_add(*list, message, message_len);
	}
	if (good && !(*list)->missing)
		return 0;
	free(*list);
	*list = NULL;
	return -EBADMSG;
}

size_t flowsig_list_write(u8 bytes[FLOWSIG_MAX_LIST_LEN], const struct flowsig_list *list)
{
	struct cursor c = { .len = FLOWSIG_MAX_LIST_LEN };
	u8 part[FLOWSIG_MAX_PIECE];

	put_number(bytes, &c, list->head_len, FLOWSIG_LENGTH_LEN);
	put_bytes(bytes, &c, list->head, list->head_len);
	for (size_t i = 0; i < part_count(&list->terms); i++) {
		size_t len = part_write(part, list, i);

		put_number(bytes, &c, len, FLOWSIG_LENGTH_LEN);
		put_bytes(bytes, &c, part, len);
	}
	return c.at;
}

struct flowsig_list *flowsig_list_copy(const struct flowsig_list *list)
{
	void *copy = malloc(list_size(&list->terms));

	return copy ? memcpy(copy, list, list_size(&list->terms)) : NULL;
}

int flowsig_revoked_compare(const void *a, const void *b)
{
	return memcmp(a, b, FLOWSIG_HASH_LEN);
}

const struct flowsig_revoked *flowsig_list_find(const struct flowsig_list *list,
						const u8 identity[FLOWSIG_HASH_LEN])
{
	return bsearch(identity, list->keys, list->terms.count, sizeof(*list->keys),
		       flowsig_revoked_compare);
}
