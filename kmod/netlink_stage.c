// SPDX-License-Identifier: GPL-2.0
/* Uploads that are too large for one attribute. They may be secret. */
#include <linux/slab.h>

#include "netlink.h"

static bool is_callers(const struct flowsig_request *request)
{
	return request->fn->stage.data && request->fn->stage.owner == request->info->snd_portid;
}

int flowsig_cmd_stage(struct flowsig_request *request)
{
	size_t offset = flowsig_request_u32(request, FLOWSIG_A_OFFSET);
	size_t size = flowsig_request_u32(request, FLOWSIG_A_SIZE);
	const struct nlattr *data = request->attrs[FLOWSIG_A_DATA];
	struct flowsig_stage *stage = &request->fn->stage;

	if (offset > size || nla_len(data) > size - offset) {
		NL_SET_ERR_MSG_ATTR(request->extack, data, "the data runs past the size");
		return -EINVAL;
	}
	if (!offset) {
		if (flowsig_net_prepare(request->fn))
			return -ENOMEM;
		flowsig_stage_clear(stage);
		stage->data = kvmalloc(size, GFP_KERNEL_ACCOUNT);
		if (!stage->data)
			return -ENOMEM;
		stage->size = size;
		stage->owner = request->info->snd_portid;
	}
	if (!is_callers(request) || size != stage->size || offset != stage->filled) {
		NL_SET_ERR_MSG(request->extack, "the data does not continue this socket's upload");
		return -EINVAL;
	}
	memcpy(stage->data + offset, nla_data(data), nla_len(data));
	stage->filled += nla_len(data);
	stage->touched = jiffies;
	return 0;
}

const struct flowsig_stage *flowsig_request_staged(struct flowsig_request *request)
{
	const struct flowsig_stage *stage = &request->fn->stage;

	if (is_callers(request) && stage->filled == stage->size)
		return stage;
	NL_SET_ERR_MSG(request->extack, "this socket has no finished upload");
	return NULL;
}

void flowsig_request_unstage(struct flowsig_request *request)
{
	/* A parse that failed may have stopped short of it. */
	if (nlmsg_find_attr(request->info->nlhdr, GENL_HDRLEN, FLOWSIG_A_STAGED) &&
	    is_callers(request))
		flowsig_stage_clear(&request->fn->stage);
}
