// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <libmnl/libmnl.h>
#include <libnftnl/batch.h>
#include <libnftnl/chain.h>
#include <libnftnl/expr.h>
#include <libnftnl/rule.h>
#include <libnftnl/set.h>
#include <libnftnl/udata.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>

#include "kernel/nft/batch.h"

#define PAGE_BYTES		(256 * 1024)
#define MESSAGE_BYTES		(64 * 1024)
/* An element takes under 100 bytes, and their list must fit a 16-bit length. */
#define ELEMENTS_PER_MESSAGE	512
#define NFT_TYPE_BITS		6
#define NFT_HOST_ENDIAN		1

/* Whether building can go on, given the result of an allocation. */
static bool usable(struct flowsig_nft_batch *batch, const void *object)
{
	if (!object && !batch->err)
		batch->err = -ENOMEM;
	return !batch->err;
}

static struct nlmsghdr *message_begin(struct flowsig_nft_batch *batch, u16 type, u16 flags)
{
	return nftnl_nlmsg_build_hdr(nftnl_batch_buffer(batch->pages), type, batch->family, flags,
				     FLOWSIG_NFT_SEQ);
}

static void message_end(struct flowsig_nft_batch *batch)
{
	if (nftnl_batch_update(batch->pages) < 0)
		batch->err = -ENOMEM;
}

static void table_message(struct flowsig_nft_batch *batch, u16 type, u16 flags)
{
	if (batch->err)
		return;
	mnl_attr_put_strz(message_begin(batch, type, flags), NFTA_TABLE_NAME, FLOWSIG_NFT_TABLE);
	message_end(batch);
}

void flowsig_nft_batch_table(struct flowsig_nft_batch *batch)
{
	table_message(batch, NFT_MSG_NEWTABLE, NLM_F_CREATE);
}

void flowsig_nft_batch_init(struct flowsig_nft_batch *batch)
{
	*batch =
		(struct flowsig_nft_batch){ .pages = nftnl_batch_alloc(PAGE_BYTES, MESSAGE_BYTES) };
	if (!usable(batch, batch->pages))
		return;
	nftnl_batch_begin(nftnl_batch_buffer(batch->pages), FLOWSIG_NFT_SEQ);
	message_end(batch);
}

void flowsig_nft_batch_clear(struct flowsig_nft_batch *batch, u8 family)
{
	batch->family = family;
	/* Deleting a table that is not there would fail the transaction. */
	flowsig_nft_batch_table(batch);
	table_message(batch, NFT_MSG_DELTABLE, 0);
}

/* The kernel runs a transaction inside sendmsg(), so any refusal is already queued. */
static int first_refusal(const struct mnl_socket *socket)
{
	struct {
		struct nlmsghdr header;
		struct nlmsgerr body;
	} reply;

	for (;;) {
		ssize_t len = recv(mnl_socket_get_fd(socket), &reply, sizeof(reply), MSG_DONTWAIT);

		/* An overrun means more refusals than fit; the first ones are still there. */
		if (len < 0 && errno != ENOBUFS)
			return errno == EAGAIN ? 0 : -errno;
		if (len == sizeof(reply) && reply.header.nlmsg_type == NLMSG_ERROR &&
		    reply.body.error)
			return reply.body.error;
	}
}

static int batch_send(struct nftnl_batch *pages)
{
	struct msghdr message = { .msg_iovlen = nftnl_batch_iovec_len(pages) };
	int bytes = message.msg_iovlen * (PAGE_BYTES + MESSAGE_BYTES);
	struct mnl_socket *socket;
	int err, fd;

	message.msg_iov = calloc(message.msg_iovlen, sizeof(*message.msg_iov));
	if (!message.msg_iov)
		return -ENOMEM;
	nftnl_batch_iovec(pages, message.msg_iov, message.msg_iovlen);

	socket = mnl_socket_open2(NETLINK_NETFILTER, SOCK_CLOEXEC);
	if (!socket) {
		err = -errno;
		goto free_iov;
	}
	/* A transaction is one datagram. If neither call makes room, sendmsg() says so. */
	fd = mnl_socket_get_fd(socket);
	if (setsockopt(fd, SOL_SOCKET, SO_SNDBUFFORCE, &bytes, sizeof(bytes)))
		setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &bytes, sizeof(bytes));
	err = sendmsg(fd, &message, 0) < 0 ? -errno : first_refusal(socket);
	mnl_socket_close(socket);
free_iov:
	free(message.msg_iov);
	return err;
}

int flowsig_nft_batch_commit(struct flowsig_nft_batch *batch)
{
	if (!batch->err) {
		nftnl_batch_end(nftnl_batch_buffer(batch->pages), FLOWSIG_NFT_SEQ);
		message_end(batch);
	}
	if (!batch->err)
		batch->err = batch_send(batch->pages);
	if (batch->pages)
		nftnl_batch_free(batch->pages);
	return batch->err;
}

void flowsig_nft_batch_chain(struct flowsig_nft_batch *batch, const char *name, u32 hook,
			     int priority)
{
	struct nftnl_chain *chain = nftnl_chain_alloc();

	if (chain && (nftnl_chain_set_str(chain, NFTNL_CHAIN_TABLE, FLOWSIG_NFT_TABLE) ||
		      nftnl_chain_set_str(chain, NFTNL_CHAIN_NAME, name) ||
		      nftnl_chain_set_str(chain, NFTNL_CHAIN_TYPE, "filter")))
		batch->err = -ENOMEM;
	if (usable(batch, chain)) {
		struct nlmsghdr *header = message_begin(batch, NFT_MSG_NEWCHAIN, NLM_F_CREATE);

		if (hook == FLOWSIG_NFT_NO_HOOK) {
			nftnl_chain_unset(chain, NFTNL_CHAIN_TYPE);
		} else {
			nftnl_chain_set_u32(chain, NFTNL_CHAIN_HOOKNUM, hook);
			nftnl_chain_set_s32(chain, NFTNL_CHAIN_PRIO, priority);
		}
		nftnl_chain_nlmsg_build_payload(header, chain);
		message_end(batch);
	}
	if (chain)
		nftnl_chain_free(chain);
}

static void set_release(struct flowsig_nft_batch *batch)
{
	if (batch->set)
		nftnl_set_free(batch->set);
	batch->set = NULL;
	batch->pending = 0;
}

/* Without this note, nft would print a mark with its bytes swapped. */
static void set_note_host_order(struct flowsig_nft_batch *batch)
{
	struct nftnl_udata_buf *note = nftnl_udata_buf_alloc(NFT_USERDATA_MAXLEN);

	if (!note || !nftnl_udata_put_u32(note, NFTNL_UDATA_SET_KEYBYTEORDER, NFT_HOST_ENDIAN) ||
	    nftnl_set_set_data(batch->set, NFTNL_SET_USERDATA, nftnl_udata_buf_data(note),
			       nftnl_udata_buf_len(note)))
		batch->err = -ENOMEM;
	if (note)
		nftnl_udata_buf_free(note);
}

static void set_alloc(struct flowsig_nft_batch *batch, const char *name)
{
	batch->set = nftnl_set_alloc();
	if (!usable(batch, batch->set))
		return;
	nftnl_set_set_u32(batch->set, NFTNL_SET_ID, batch->set_id);
	if (nftnl_set_set_str(batch->set, NFTNL_SET_TABLE, FLOWSIG_NFT_TABLE) ||
	    nftnl_set_set_str(batch->set, NFTNL_SET_NAME, name))
		batch->err = -ENOMEM;
}

void flowsig_set_begin(struct flowsig_nft_batch *batch, const struct flowsig_nft_set *set)
{
	u32 type = set->type, flags = set->ranges ? NFT_SET_INTERVAL : 0;

	batch->set_id++;
	set_alloc(batch, set->name);
	if (batch->err)
		return;

	if (type == FLOWSIG_NFT_MARK) {
		batch->key_len = sizeof(u32);
		set_note_host_order(batch);
	} else if (type == FLOWSIG_NFT_PORT) {
		batch->key_len = sizeof(u16);
	} else {
		u8 fields[] = { type == FLOWSIG_NFT_IPV4 ? 4 : 16, sizeof(u16) };

		batch->key_len = fields[0] + NFT_REG32_SIZE;
		type = type << NFT_TYPE_BITS | FLOWSIG_NFT_PORT;
		if (set->ranges) {
			flags |= NFT_SET_CONCAT;
			nftnl_set_set_data(batch->set, NFTNL_SET_DESC_CONCAT, fields,
					   sizeof(fields));
		}
	}
	nftnl_set_set_u32(batch->set, NFTNL_SET_KEY_TYPE, type);
	nftnl_set_set_u32(batch->set, NFTNL_SET_KEY_LEN, batch->key_len);
	nftnl_set_set_u32(batch->set, NFTNL_SET_FLAGS, flags);
	if (set->size)
		nftnl_set_set_u32(batch->set, NFTNL_SET_DESC_SIZE, set->size);
	nftnl_set_nlmsg_build_payload(message_begin(batch, NFT_MSG_NEWSET, NLM_F_CREATE),
				      batch->set);
	message_end(batch);
}

static void set_put_elements(struct flowsig_nft_batch *batch)
{
	if (batch->err || !batch->pending)
		return;
	nftnl_set_elems_nlmsg_build_payload(message_begin(batch, NFT_MSG_NEWSETELEM, NLM_F_CREATE),
					    batch->set);
	message_end(batch);
}

void flowsig_set_add(struct flowsig_nft_batch *batch, const void *key, const void *last, u32 flags)
{
	struct nftnl_set_elem *element;

	if (!batch->err && batch->pending == ELEMENTS_PER_MESSAGE) {
		struct nftnl_set *full = batch->set;

		set_put_elements(batch);
		set_alloc(batch, nftnl_set_get_str(full, NFTNL_SET_NAME));
		nftnl_set_free(full);
		batch->pending = 0;
	}
	if (batch->err)
		return;
	element = nftnl_set_elem_alloc();
	if (!usable(batch, element))
		return;
	nftnl_set_elem_set(element, NFTNL_SET_ELEM_KEY, key, batch->key_len);
	if (last)
		nftnl_set_elem_set(element, NFTNL_SET_ELEM_KEY_END, last, batch->key_len);
	if (flags)
		nftnl_set_elem_set_u32(element, NFTNL_SET_ELEM_FLAGS, flags);
	nftnl_set_elem_add(batch->set, element);
	batch->pending++;
}

void flowsig_set_end(struct flowsig_nft_batch *batch)
{
	set_put_elements(batch);
	set_release(batch);
}

void flowsig_rule_begin(struct flowsig_nft_batch *batch, const char *chain)
{
	batch->rule = nftnl_rule_alloc();
	if (usable(batch, batch->rule) &&
	    (nftnl_rule_set_str(batch->rule, NFTNL_RULE_TABLE, FLOWSIG_NFT_TABLE) ||
	     nftnl_rule_set_str(batch->rule, NFTNL_RULE_CHAIN, chain)))
		batch->err = -ENOMEM;
}

/* The rule owns the result, which is NULL once the batch has failed. */
static struct nftnl_expr *rule_append(struct flowsig_nft_batch *batch, const char *name)
{
	struct nftnl_expr *expr = batch->err ? NULL : nftnl_expr_alloc(name);

	if (usable(batch, expr))
		nftnl_rule_add_expr(batch->rule, expr);
	return expr;
}

void flowsig_rule_meta(struct flowsig_nft_batch *batch, u32 key)
{
	struct nftnl_expr *expr = rule_append(batch, "meta");

	if (!expr)
		return;
	nftnl_expr_set_u32(expr, NFTNL_EXPR_META_KEY, key);
	nftnl_expr_set_u32(expr, NFTNL_EXPR_META_DREG, NFT_REG_1);
}

void flowsig_rule_store_mark(struct flowsig_nft_batch *batch)
{
	struct nftnl_expr *expr = rule_append(batch, "meta");

	if (!expr)
		return;
	nftnl_expr_set_u32(expr, NFTNL_EXPR_META_KEY, NFT_META_MARK);
	nftnl_expr_set_u32(expr, NFTNL_EXPR_META_SREG, NFT_REG_1);
}

void flowsig_rule_payload(struct flowsig_nft_batch *batch, u32 base, u32 offset, u32 len, u32 word)
{
	struct nftnl_expr *expr = rule_append(batch, "payload");

	if (!expr)
		return;
	nftnl_expr_set_u32(expr, NFTNL_EXPR_PAYLOAD_BASE, base);
	nftnl_expr_set_u32(expr, NFTNL_EXPR_PAYLOAD_OFFSET, offset);
	nftnl_expr_set_u32(expr, NFTNL_EXPR_PAYLOAD_LEN, len);
	nftnl_expr_set_u32(expr, NFTNL_EXPR_PAYLOAD_DREG, NFT_REG32_00 + word);
}

void flowsig_rule_extension(struct flowsig_nft_batch *batch, u8 type, u32 offset, u32 len,
			    u32 flags)
{
	struct nftnl_expr *expr = rule_append(batch, "exthdr");

	if (!expr)
		return;
	nftnl_expr_set_u8(expr, NFTNL_EXPR_EXTHDR_TYPE, type);
	nftnl_expr_set_u32(expr, NFTNL_EXPR_EXTHDR_OFFSET, offset);
	nftnl_expr_set_u32(expr, NFTNL_EXPR_EXTHDR_LEN, len);
	nftnl_expr_set_u32(expr, NFTNL_EXPR_EXTHDR_DREG, NFT_REG_1);
	if (flags)
		nftnl_expr_set_u32(expr, NFTNL_EXPR_EXTHDR_FLAGS, flags);
}

void flowsig_rule_route_type(struct flowsig_nft_batch *batch, u32 flags)
{
	struct nftnl_expr *expr = rule_append(batch, "fib");

	if (!expr)
		return;
	nftnl_expr_set_u32(expr, NFTNL_EXPR_FIB_RESULT, NFT_FIB_RESULT_ADDRTYPE);
	nftnl_expr_set_u32(expr, NFTNL_EXPR_FIB_FLAGS, NFTA_FIB_F_DADDR | flags);
	nftnl_expr_set_u32(expr, NFTNL_EXPR_FIB_DREG, NFT_REG_1);
}

void flowsig_rule_bitwise(struct flowsig_nft_batch *batch, const void *mask, const void *xor,
			  u32 len)
{
	struct nftnl_expr *expr = rule_append(batch, "bitwise");

	if (!expr)
		return;
	nftnl_expr_set_u32(expr, NFTNL_EXPR_BITWISE_SREG, NFT_REG_1);
	nftnl_expr_set_u32(expr, NFTNL_EXPR_BITWISE_DREG, NFT_REG_1);
	nftnl_expr_set_u32(expr, NFTNL_EXPR_BITWISE_LEN, len);
	nftnl_expr_set(expr, NFTNL_EXPR_BITWISE_MASK, mask, len);
	nftnl_expr_set(expr, NFTNL_EXPR_BITWISE_XOR, xor, len);
}

void flowsig_rule_compare(struct flowsig_nft_batch *batch, u32 op, const void *value, u32 len)
{
	struct nftnl_expr *expr = rule_append(batch, "cmp");

	if (!expr)
		return;
	nftnl_expr_set_u32(expr, NFTNL_EXPR_CMP_SREG, NFT_REG_1);
	nftnl_expr_set_u32(expr, NFTNL_EXPR_CMP_OP, op);
	nftnl_expr_set(expr, NFTNL_EXPR_CMP_DATA, value, len);
}

void flowsig_rule_lookup(struct flowsig_nft_batch *batch, const char *set)
{
	struct nftnl_expr *expr = rule_append(batch, "lookup");

	if (!expr)
		return;
	nftnl_expr_set_u32(expr, NFTNL_EXPR_LOOKUP_SREG, NFT_REG_1);
	if (nftnl_expr_set_str(expr, NFTNL_EXPR_LOOKUP_SET, set))
		batch->err = -ENOMEM;
}

void flowsig_rule_counter(struct flowsig_nft_batch *batch)
{
	rule_append(batch, "counter");
}

void flowsig_rule_notrack(struct flowsig_nft_batch *batch)
{
	rule_append(batch, "notrack");
}

static void rule_end(struct flowsig_nft_batch *batch, int verdict, const char *chain)
{
	struct nftnl_expr *expr = rule_append(batch, "immediate");

	if (expr && chain && nftnl_expr_set_str(expr, NFTNL_EXPR_IMM_CHAIN, chain))
		batch->err = -ENOMEM;
	if (!batch->err) {
		struct nlmsghdr *header;

		nftnl_expr_set_u32(expr, NFTNL_EXPR_IMM_DREG, NFT_REG_VERDICT);
		nftnl_expr_set_u32(expr, NFTNL_EXPR_IMM_VERDICT, verdict);
		header = message_begin(batch, NFT_MSG_NEWRULE, NLM_F_CREATE | NLM_F_APPEND);
		nftnl_rule_nlmsg_build_payload(header, batch->rule);
		message_end(batch);
	}
	if (batch->rule)
		nftnl_rule_free(batch->rule);
	batch->rule = NULL;
}

void flowsig_rule_end(struct flowsig_nft_batch *batch, int verdict)
{
	rule_end(batch, verdict, NULL);
}

void flowsig_rule_end_jump(struct flowsig_nft_batch *batch, const char *chain)
{
	rule_end(batch, NFT_JUMP, chain);
}
