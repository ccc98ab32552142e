// SPDX-License-Identifier: GPL-2.0
#include <linux/slab.h>

#include "uapi/flowsig.h"
#include "watermark.h"

#define MAX_WATERMARKS (4 * FLOWSIG_MAX_SESSIONS)

struct watermark {
	struct hlist_node by_id;
	struct list_head link;
	u64 id;
	u64 time;
};

static struct watermark *find(struct flowsig_watermarks *marks, u64 id)
{
	struct watermark *mark;

	hash_for_each_possible(marks->by_id, mark, by_id, id)
		if (mark->id == id)
			return mark;
	return NULL;
}

static void forget_oldest(struct flowsig_watermarks *marks)
{
	struct watermark *mark = list_first_entry(&marks->list, struct watermark, link);

	hash_del(&mark->by_id);
	list_del(&mark->link);
	marks->count--;
	kfree(mark);
}

bool flowsig_watermark_raise(struct flowsig_watermarks *marks, const u8 *id, u64 time)
{
	struct watermark *mark = find(marks, get_unaligned_be64(id));

	if (mark) {
		mark->time = max(mark->time, time);
		list_move_tail(&mark->link, &marks->list);
		return true;
	}
	mark = kmalloc(sizeof(*mark), GFP_ATOMIC | __GFP_NOWARN | __GFP_ACCOUNT);
	if (!mark)
		return false;
	mark->id = get_unaligned_be64(id);
	mark->time = time;
	hash_add(marks->by_id, &mark->by_id, mark->id);
	list_add_tail(&mark->link, &marks->list);
	if (++marks->count > MAX_WATERMARKS)
		forget_oldest(marks);
	return true;
}

u64 flowsig_watermark_of(struct flowsig_watermarks *marks, const u8 *id)
{
	const struct watermark *mark = find(marks, get_unaligned_be64(id));

	return mark ? mark->time : 0;
}

void flowsig_watermarks_init(struct flowsig_watermarks *marks)
{
	INIT_LIST_HEAD(&marks->list);
	hash_init(marks->by_id);
}

void flowsig_watermarks_uninit(struct flowsig_watermarks *marks)
{
	while (marks->count)
		forget_oldest(marks);
}
