// SPDX-License-Identifier: GPL-2.0
/*
 * What each command takes. Strict parsing refuses an attribute that its policy does
 * not name. Two commands have a policy for each direction.
 */
#include "netlink.h"

static struct netlink_range_validation period_range = {
	FLOWSIG_MIN_BLOCK_PERIOD_US, FLOWSIG_MAX_BLOCK_PERIOD_US
};

static struct netlink_range_validation announce_range = {
	FLOWSIG_MIN_ANNOUNCE_US, FLOWSIG_MAX_ANNOUNCE_US
};

static struct netlink_range_validation age_range = { FLOWSIG_MIN_AGE_US, FLOWSIG_MAX_AGE_US };
static struct netlink_range_validation error_range = { 0, FLOWSIG_MAX_AGE_US };
static struct netlink_range_validation lead_range = { 0, FLOWSIG_MAX_LEAD_US };
static struct netlink_range_validation staged_range = { 1, FLOWSIG_MAX_STAGED };
static struct netlink_range_validation series_range = { 1, FLOWSIG_MAX_FLOWS };
static struct netlink_range_validation mtu_range = { FLOWSIG_MIN_PATH_MTU, FLOWSIG_MAX_PATH_MTU };
static struct netlink_range_validation time_range = { 0, S64_MAX };

#define ANY(kind)		{ .type = NLA_##kind }
#define KEY			{ .type = NLA_BINARY, .len = FLOWSIG_MAX_KEY }
#define HASH			NLA_POLICY_EXACT_LEN(FLOWSIG_HASH_LEN)
#define TIME			NLA_POLICY_FULL_RANGE(NLA_U64, &time_range)
#define U32_BETWEEN(name)	NLA_POLICY_FULL_RANGE(NLA_U32, &name##_range)
#define DIRECTION		NLA_POLICY_MAX(NLA_U8, FLOWSIG_VERIFY)
#define MODE			NLA_POLICY_MAX(NLA_U8, FLOWSIG_MONITOR)
#define CLOCK			NLA_POLICY_MAX(NLA_U8, FLOWSIG_CLOCK_SYNC)

#define FLOW_RULES						\
	[FLOWSIG_A_NAME] = ANY(NUL_STRING),			\
	[FLOWSIG_A_DIRECTION] = DIRECTION,			\
	[FLOWSIG_A_CONTROL_PORT] = NLA_POLICY_MIN(NLA_U16, 1),	\
	[FLOWSIG_A_GROUPS] = ANY(BINARY),			\
	[FLOWSIG_A_INTERFACES] = NLA_POLICY_MIN_LEN(1),		\
	[FLOWSIG_A_FORWARD] = ANY(FLAG),			\
	[FLOWSIG_A_SOURCES] = ANY(BINARY),			\
	[FLOWSIG_A_OFFSET] = ANY(U32),				\
	[FLOWSIG_A_SIZE] = U32_BETWEEN(series),			\
	[FLOWSIG_A_MARK] = NLA_POLICY_MIN(NLA_U32, 1)
#define FLOW_NEEDS FLOWSIG_A_NAME, FLOWSIG_A_DIRECTION, FLOWSIG_A_CONTROL_PORT

#define SESSION_RULES						\
	[FLOWSIG_A_DIRECTION] = DIRECTION,			\
	[FLOWSIG_A_HASH] = HASH,				\
	[FLOWSIG_A_IDENTITY] = HASH,				\
	[FLOWSIG_A_SCHEME] = ANY(U8),				\
	[FLOWSIG_A_DEGREE] = ANY(U16),				\
	[FLOWSIG_A_SIGNATURE] = ANY(U8),			\
	[FLOWSIG_A_PUBLIC_KEY] = KEY,				\
	[FLOWSIG_A_NOT_BEFORE] = TIME,				\
	[FLOWSIG_A_NOT_AFTER] = TIME,				\
	[FLOWSIG_A_UNBOUND] = ANY(FLAG),			\
	[FLOWSIG_A_GROUPS] = ANY(BINARY),			\
	[FLOWSIG_A_WIDE] = ANY(FLAG),				\
	[FLOWSIG_A_BLAKE3] = ANY(FLAG),				\
	[FLOWSIG_A_PATTERN] = NLA_POLICY_EXACT_LEN(sizeof(struct flowsig_pattern))
#define SESSION_NEEDS									\
	FLOWSIG_A_DIRECTION, FLOWSIG_A_HASH, FLOWSIG_A_IDENTITY, FLOWSIG_A_SCHEME,	\
	FLOWSIG_A_DEGREE, FLOWSIG_A_SIGNATURE, FLOWSIG_A_PUBLIC_KEY,			\
	FLOWSIG_A_NOT_BEFORE, FLOWSIG_A_NOT_AFTER

#define GRANT_RULES				\
	[FLOWSIG_A_GRANTS] = ANY(BINARY),	\
	[FLOWSIG_A_REVOCATIONS] = ANY(BINARY)

struct policy {
	u16 required[12];	/* ends with 0 */
	struct nla_policy rules[FLOWSIG_A_MAX + 1];
};

static const struct policy nothing;

static const struct policy sign_flow = {
	{ FLOW_NEEDS, FLOWSIG_A_ANNOUNCE_INTERVAL_US },
	{
		FLOW_RULES,
		[FLOWSIG_A_ANNOUNCE_INTERVAL_US] = U32_BETWEEN(announce),
		[FLOWSIG_A_BLOCK_PERIOD_US] = U32_BETWEEN(period),
		[FLOWSIG_A_BLOCK_SIZE] = NLA_POLICY_RANGE(NLA_U32, 1, FLOWSIG_MAX_BLOCK_SIZE),
		[FLOWSIG_A_TRAILER] = NLA_POLICY_MAX(NLA_U8, FLOWSIG_TRAILER_PAYLOAD),
		[FLOWSIG_A_OVERSIZE] = NLA_POLICY_MAX(NLA_U8, FLOWSIG_OVERSIZE_FRAGMENT),
		[FLOWSIG_A_COPIES] = NLA_POLICY_RANGE(NLA_U8, 1, FLOWSIG_MAX_COPIES),
		[FLOWSIG_A_RELEASE] = NLA_POLICY_MAX(NLA_U8, FLOWSIG_RELEASE_IMMEDIATE),
		[FLOWSIG_A_MTU] = U32_BETWEEN(mtu),
	},
};

static const struct policy verify_flow = {
	{ FLOW_NEEDS, FLOWSIG_A_MAX_AGE_US },
	{
		FLOW_RULES,
		[FLOWSIG_A_MAX_AGE_US] = U32_BETWEEN(age),
		[FLOWSIG_A_CLOCK_ERROR_US] = U32_BETWEEN(error),
		[FLOWSIG_A_MODE] = MODE,
		[FLOWSIG_A_TRUST] = ANY(BINARY),
		[FLOWSIG_A_AUTHORITIES] = ANY(BINARY),
		[FLOWSIG_A_PORT_GUARD] = ANY(FLAG),
		[FLOWSIG_A_ALLOW_UNSIGNED] = ANY(BINARY),
		[FLOWSIG_A_UNBOUND] = ANY(FLAG),
		[FLOWSIG_A_VERIFY_LEVEL] = ANY(U8),
		[FLOWSIG_A_CLOCK] = CLOCK,
		[FLOWSIG_A_SIGNATURES] = NLA_POLICY_MIN(NLA_U32, 1),
		[FLOWSIG_A_MODULUS] = NLA_POLICY_MIN(NLA_U16, 1),
		[FLOWSIG_A_CLOCK_UNTRUSTED] = ANY(FLAG),
		[FLOWSIG_A_KEEP_PROOFS] = ANY(FLAG),
		[FLOWSIG_A_RELEASE] = NLA_POLICY_MAX(NLA_U8, FLOWSIG_RELEASE_BURST),
	},
};

static const struct policy flow_del = {
	{ FLOWSIG_A_NAME, FLOWSIG_A_DIRECTION },
	{ [FLOWSIG_A_NAME] = ANY(NUL_STRING), [FLOWSIG_A_DIRECTION] = DIRECTION },
};

static const struct policy flow_mode = {
	{ FLOWSIG_A_NAME, FLOWSIG_A_MODE },
	{ [FLOWSIG_A_NAME] = ANY(NUL_STRING), [FLOWSIG_A_MODE] = MODE },
};

static const struct policy flow_publish = {
	{ FLOWSIG_A_NAME },
	{ [FLOWSIG_A_NAME] = ANY(NUL_STRING), [FLOWSIG_A_STAGED] = ANY(FLAG) },
};

static const struct policy subject = {
	{ FLOWSIG_A_IDENTITY },
	{ [FLOWSIG_A_IDENTITY] = HASH, GRANT_RULES },
};

static const struct policy signing_session = {
	{ SESSION_NEEDS, FLOWSIG_A_NAME, FLOWSIG_A_ANNOUNCEMENT },
	{
		SESSION_RULES,
		[FLOWSIG_A_NAME] = ANY(NUL_STRING),
		[FLOWSIG_A_ANNOUNCEMENT] = NLA_POLICY_RANGE(NLA_BINARY, 1, FLOWSIG_MAX_ANNOUNCEMENT),
		[FLOWSIG_A_SECRET_KEY] = KEY,
		[FLOWSIG_A_STAGED] = ANY(FLAG),
		[FLOWSIG_A_RAW_TIME] = TIME,
		[FLOWSIG_A_GENERATION] = ANY(U32),
		[FLOWSIG_A_LEAD_US] = U32_BETWEEN(lead),
	},
};

static const struct policy verifying_session = {
	{ SESSION_NEEDS, FLOWSIG_A_HORIZON },
	{
		SESSION_RULES,
		GRANT_RULES,
		[FLOWSIG_A_HORIZON] = ANY(U64),
		[FLOWSIG_A_CLOCK] = CLOCK,
		[FLOWSIG_A_CLOCK_ERROR_US] = U32_BETWEEN(error),
	},
};

static const struct policy session_del = { { FLOWSIG_A_HASH }, { [FLOWSIG_A_HASH] = HASH } };

static const struct policy stage = {
	{ FLOWSIG_A_SIZE, FLOWSIG_A_OFFSET, FLOWSIG_A_DATA },
	{
		[FLOWSIG_A_SIZE] = U32_BETWEEN(staged),
		[FLOWSIG_A_OFFSET] = ANY(U32),
		[FLOWSIG_A_DATA] = NLA_POLICY_MIN_LEN(1),
	},
};

static const struct policy publish = {
	{ FLOWSIG_A_HASH, FLOWSIG_A_STAGED, FLOWSIG_A_PIECE_LEN, FLOWSIG_A_PIECE_GAP_US },
	{
		[FLOWSIG_A_HASH] = HASH,
		[FLOWSIG_A_STAGED] = ANY(FLAG),
		[FLOWSIG_A_PIECE_LEN] = NLA_POLICY_RANGE(NLA_U16, 1, FLOWSIG_MAX_PIECE),
		[FLOWSIG_A_PIECE_GAP_US] = U32_BETWEEN(period),
	},
};

static const struct policy checkpoint = {
	{ FLOWSIG_A_HASH, FLOWSIG_A_STAGED },
	{ [FLOWSIG_A_HASH] = HASH, [FLOWSIG_A_STAGED] = ANY(FLAG) },
};

static const struct policy bound = {
	{ FLOWSIG_A_HASH, FLOWSIG_A_SYNC },
	{
		[FLOWSIG_A_HASH] = HASH,
		[FLOWSIG_A_SYNC] = NLA_POLICY_MAX(NLA_U8, FLOWSIG_SYNC_BAD_REPLY),
		[FLOWSIG_A_BOUND] = NLA_POLICY_EXACT_LEN(sizeof(struct flowsig_bound)),
		[FLOWSIG_A_GENERATION] = ANY(U32),
	},
};

static const struct policy *const policies[__FLOWSIG_CMD_COUNT][FLOWSIG_DIRECTIONS] = {
	[FLOWSIG_CMD_INFO_GET] = { &nothing },
	[FLOWSIG_CMD_FLOW_SET] = { &sign_flow, &verify_flow },
	[FLOWSIG_CMD_FLOW_DEL] = { &flow_del },
	[FLOWSIG_CMD_FLOW_MODE] = { &flow_mode },
	[FLOWSIG_CMD_FLUSH] = { &nothing },
	[FLOWSIG_CMD_SESSION_ADD] = { &signing_session, &verifying_session },
	[FLOWSIG_CMD_SESSION_DEL] = { &session_del },
	[FLOWSIG_CMD_STAGE] = { &stage },
	[FLOWSIG_CMD_SESSION_PUBLISH] = { &publish },
	[FLOWSIG_CMD_SESSION_CHECKPOINT] = { &checkpoint },
	[FLOWSIG_CMD_SESSION_BOUND] = { &bound },
	[FLOWSIG_CMD_FLOW_PUBLISH] = { &flow_publish },
	[FLOWSIG_CMD_SUBJECT_SET] = { &subject },
};

/* A policy could refuse these too, but not say the limit. */
static const struct {
	enum flowsig_attr type;
	int len;
	const char *text;
} limits[] = {
	{ FLOWSIG_A_NAME, FLOWSIG_MAX_NAME + 1,
	  "a name has at most " __stringify(FLOWSIG_MAX_NAME) " bytes" },
	{ FLOWSIG_A_GROUPS, FLOWSIG_MAX_GROUPS * sizeof(struct flowsig_range),
	  "a flow has at most " __stringify(FLOWSIG_MAX_GROUPS) " groups" },
	{ FLOWSIG_A_TRUST, FLOWSIG_MAX_TRUST * sizeof(struct flowsig_trust),
	  "a flow trusts at most " __stringify(FLOWSIG_MAX_TRUST) " identities" },
	{ FLOWSIG_A_ALLOW_UNSIGNED, FLOWSIG_MAX_ALLOW * sizeof(struct flowsig_range),
	  "a flow exempts at most " __stringify(FLOWSIG_MAX_ALLOW) " destinations" },
	{ FLOWSIG_A_INTERFACES, FLOWSIG_MAX_INTERFACES * sizeof(struct flowsig_interface),
	  "a flow has at most " __stringify(FLOWSIG_MAX_INTERFACES) " interfaces" },
	{ FLOWSIG_A_SOURCES, FLOWSIG_MAX_SOURCES * sizeof(struct flowsig_prefix),
	  "a flow has at most " __stringify(FLOWSIG_MAX_SOURCES) " sources" },
	{ FLOWSIG_A_AUTHORITIES, FLOWSIG_MAX_AUTHORITIES * sizeof(struct flowsig_authority),
	  "a flow has at most " __stringify(FLOWSIG_MAX_AUTHORITIES) " authorities" },
	{ FLOWSIG_A_GRANTS, FLOWSIG_MAX_GRANTS * sizeof(struct flowsig_grant),
	  "an identity has at most " __stringify(FLOWSIG_MAX_GRANTS) " grants" },
	{ FLOWSIG_A_REVOCATIONS, FLOWSIG_MAX_AUTHORITIES * sizeof(struct flowsig_revocation),
	  "an identity has at most " __stringify(FLOWSIG_MAX_AUTHORITIES) " revocations" },
};

/* The direction alone, read as the whole parse will read it: the last one given counts. */
static int parse_direction(struct flowsig_request *request)
{
	static const struct nla_policy rules[] = { [FLOWSIG_A_DIRECTION] = DIRECTION };

	return __nlmsg_parse(request->info->nlhdr, GENL_HDRLEN, request->attrs, FLOWSIG_A_DIRECTION,
			     rules, NL_VALIDATE_STRICT_ATTRS, request->extack) ?:
	       flowsig_request_need(request, FLOWSIG_A_DIRECTION, true);
}

int flowsig_request_parse(struct flowsig_request *request)
{
	const struct policy *const *choices = policies[request->info->genlhdr->cmd];
	int err = choices[FLOWSIG_VERIFY] ? parse_direction(request) : 0;
	const struct policy *policy;

	if (err)
		return err;
	policy = choices[flowsig_request_u8(request, FLOWSIG_A_DIRECTION)];
	err = nlmsg_parse(request->info->nlhdr, GENL_HDRLEN, request->attrs, FLOWSIG_A_MAX,
			  policy->rules, request->extack);
	for (unsigned int i = 0; !err && i < ARRAY_SIZE(limits); i++) {
		const struct nlattr *attr = request->attrs[limits[i].type];

		if (attr && nla_len(attr) > limits[i].len)
			err = flowsig_request_refuse(request, attr, -ERANGE, limits[i].text);
	}
	for (const u16 *type = policy->required; !err && *type; type++)
		err = flowsig_request_need(request, *type, true);
	return err;
}
