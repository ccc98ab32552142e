/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* Circular doubly linked lists under the kernel's names, as far as kmod/core uses them. */
#ifndef FLOWSIG_BASE_LIST_H
#define FLOWSIG_BASE_LIST_H

#include <stdbool.h>

struct list_head {
	struct list_head *next, *prev;
};

static inline void list_join(struct list_head *first, struct list_head *second)
{
	first->next = second;
	second->prev = first;
}

static inline void INIT_LIST_HEAD(struct list_head *head)
{
	list_join(head, head);
}

static inline bool list_empty(const struct list_head *head)
{
	return head->next == head;
}

static inline void list_add(struct list_head *entry, struct list_head *after)
{
	list_join(entry, after->next);
	list_join(after, entry);
}

static inline void list_del(struct list_head *entry)
{
	list_join(entry->prev, entry->next);
}

static inline void list_move(struct list_head *entry, struct list_head *after)
{
	list_del(entry);
	list_add(entry, after);
}

static inline void list_add_tail(struct list_head *entry, struct list_head *head)
{
	list_add(entry, head->prev);
}

static inline void list_move_tail(struct list_head *entry, struct list_head *head)
{
	list_del(entry);
	list_add_tail(entry, head);
}

static inline void list_splice_init(struct list_head *from, struct list_head *after)
{
	if (list_empty(from))
		return;
	list_join(from->prev, after->next);
	list_join(after, from->next);
	INIT_LIST_HEAD(from);
}

#define list_entry			container_of
#define list_first_entry(head, type, member)	container_of((head)->next, type, member)
#define list_last_entry(head, type, member)	container_of((head)->prev, type, member)
#define list_first_entry_or_null(head, type, member) \
	(list_empty(head) ? NULL : list_first_entry(head, type, member))

/* Reads the next link first, so that the body may move or free the entry. */
#define list_walk(pos, head, member, way)						\
	for (struct list_head *at_ = (head)->way, *on_;					\
	     at_ != (head) && (on_ = at_->way, (pos) = container_of(at_, typeof(*(pos)), member)); \
	     at_ = on_)
#define list_for_each_entry(pos, head, member)		list_walk(pos, head, member, next)
#define list_for_each_entry_reverse(pos, head, member)	list_walk(pos, head, member, prev)
#define list_for_each_entry_safe(pos, spare, head, member) \
	list_walk(pos, ((void)&(spare), head), member, next)
#define list_for_each_entry_safe_reverse(pos, spare, head, member) \
	list_walk(pos, ((void)&(spare), head), member, prev)

#endif
