/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The commands of flowsig.ko. Each returns 0 or a negative errno, with the
 * cause in flowsig_module_error(). -ENOPKG means that the module is not loaded.
 */
#ifndef FLOWSIG_KERNEL_MODULE_H
#define FLOWSIG_KERNEL_MODULE_H

#include "core/base/bound.h"
#include "core/crypto/hors.h"
#include "kernel/module/netlink.h"
#include "proto/authority/subjects.h"
#include "proto/trust_store.h"

#define FLOWSIG_NEEDS_PRIVILEGE \
	"permission denied; run as root, or with CAP_NET_ADMIN in the initial user namespace"

struct flowsig_module {
	struct flowsig_netlink netlink;
	u16 family;	/* 0 while the module is absent */
	u32 events;	/* the multicast groups */
	u32 listed;	/* 0 if the module is too old to have it */
};

struct flowsig_info {
	u32 version;
	u32 mark_mask;
	u32 block_period_us;
	u32 block_size;
	u64 raw_time;	/* unlike our own raw clock, no time namespace shifts this */
	u64 wall_time;
	u32 generation;
	bool no_fork_notice;
	u64 control_age_ms;	/* U64_MAX if none has come */
	u64 counters[FLOWSIG_NET_COUNTER_COUNT];
};

/* A session as the kernel holds it. */
struct flowsig_module_session {
	struct flowsig_session_params params;
	enum flowsig_direction direction;
	char name[FLOWSIG_MAX_NAME + 1];	/* sign */
	bool waiting;				/* sign: has not yet taken over */
	u32 lead_us;				/* sign */
	u64 raw_origin;				/* sign, timed */
	u32 generation;				/* sign, timed */
	struct flowsig_prefix source;		/* verify; of length 0 until it is heard */
	struct flowsig_clock_choice clock;	/* verify */
	enum flowsig_sync sync;			/* verify */
	u64 unannounced_us;			/* verify, as is the next */
	u32 longest_gap_us;
	bool has_bound;
	struct flowsig_bound bound;

	bool timed;
	bool ready;
	u32 size;
	struct flowsig_hors_params hors;
};

/* The caller frees @at. */
struct flowsig_module_sessions {
	struct flowsig_module_session *at;
	size_t count;
};

/* The caller frees @at. */
struct flowsig_module_streams {
	struct flowsig_module_stream {
		struct flowsig_stream_info info;
		char flow[FLOWSIG_MAX_NAME + 1];	/* empty for control messages */
		enum flowsig_direction direction;
		u64 counters[FLOWSIG_COUNTER_COUNT];
	} *at;
	size_t count;
	bool unknown;	/* the module is of a release that does not count them */
};

static inline const char *flowsig_module_error(const struct flowsig_module *module)
{
	return module->netlink.error.text;
}

int flowsig_module_init(struct flowsig_module *module);
void flowsig_module_uninit(struct flowsig_module *module);
/* Finds the module, and checks its version and the caller's privilege. */
int flowsig_module_find(struct flowsig_module *module);

int flowsig_module_get_info(struct flowsig_module *module, struct flowsig_info *info);
int flowsig_module_flush(struct flowsig_module *module);

/* It is number @index of @count that take effect together; see FLOWSIG_CMD_FLOW_SET. */
int flowsig_module_set_flow(struct flowsig_module *module, const struct flowsig_flow *flow,
			    u32 index, u32 count);
int flowsig_module_del_flow(struct flowsig_module *module, const struct flowsig_flow *flow);
int flowsig_module_set_mode(struct flowsig_module *module, const char *name,
			    enum flowsig_mode mode);
/* Leaves @flows empty on failure. */
int flowsig_module_get_flows(struct flowsig_module *module, struct flowsig_flows *flows);

int flowsig_module_add_signing(struct flowsig_module *module,
			       const struct flowsig_module_session *session,
			       const struct flowsig_key_source *key, const u8 *announcement,
			       size_t announcement_len);
int flowsig_module_add_verifying(struct flowsig_module *module,
				 const struct flowsig_announcement *announcement,
				 const struct flowsig_grants *grants,
				 struct flowsig_clock_choice clock);
int flowsig_module_publish(struct flowsig_module *module, const u8 hash[FLOWSIG_HASH_LEN],
			   const u8 *messages, size_t count, size_t len, u32 gap_us);
int flowsig_module_checkpoint(struct flowsig_module *module, const u8 hash[FLOWSIG_HASH_LEN],
			      const u8 *checkpoint, size_t len);
/* @bound may be NULL. */
int flowsig_module_set_bound(struct flowsig_module *module, const u8 hash[FLOWSIG_HASH_LEN],
			     enum flowsig_sync sync, const struct flowsig_bound *bound,
			     u32 generation);
int flowsig_module_del_session(struct flowsig_module *module, const u8 hash[FLOWSIG_HASH_LEN]);
/* Leaves @sessions empty on failure. */
int flowsig_module_get_sessions(struct flowsig_module *module,
				struct flowsig_module_sessions *sessions);

int flowsig_module_publish_credentials(struct flowsig_module *module, const char *flow,
				       const struct flowsig_credentials *credentials);
int flowsig_module_set_subject(struct flowsig_module *module, const u8 identity[FLOWSIG_HASH_LEN],
			       const struct flowsig_grants *grants);
/* These two need their result freed in any case. The first release's module has none of either. */
int flowsig_module_get_subjects(struct flowsig_module *module, struct flowsig_map *subjects);
int flowsig_module_get_streams(struct flowsig_module *module,
			       struct flowsig_module_streams *streams);

#endif
