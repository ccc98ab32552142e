// SPDX-License-Identifier: GPL-2.0
#include "core/engine/host.h"
#include "loans.h"

struct loans loans;

typeof(flowsig_host_key_get) __wrap_flowsig_host_key_get;
typeof(flowsig_host_key_put) __wrap_flowsig_host_key_put;
typeof(flowsig_host_stream_get) __wrap_flowsig_host_stream_get, __real_flowsig_host_stream_get;
typeof(flowsig_host_stream_next) __wrap_flowsig_host_stream_next, __real_flowsig_host_stream_next;
typeof(flowsig_host_stream_put) __wrap_flowsig_host_stream_put;
typeof(flowsig_host_intake_get) __wrap_flowsig_host_intake_get, __real_flowsig_host_intake_get;
typeof(flowsig_host_intake_put) __wrap_flowsig_host_intake_put;
typeof(flowsig_host_policy) __wrap_flowsig_host_policy, __real_flowsig_host_policy;
typeof(flowsig_host_reopen) __wrap_flowsig_host_reopen;

void __wrap_flowsig_host_key_get(struct flowsig_session_entry *session)
{
	assert_non_null(session->timed);
	assert_int_equal(loans.keys++, 0);
}

void __wrap_flowsig_host_key_put(struct flowsig_session_entry *session)
{
	assert_int_equal(--loans.keys, 0);
}

static struct flowsig_rx_stream *lend(struct flowsig_rx_stream *stream)
{
	loans.streams += !!stream;
	return stream;
}

struct flowsig_rx_stream *__wrap_flowsig_host_stream_get(struct flowsig_rx_env *env,
							 const struct flowsig_stream_key *key,
							 bool create)
{
	return lend(__real_flowsig_host_stream_get(env, key, create && !loans.streams_full));
}

struct flowsig_rx_stream *__wrap_flowsig_host_stream_next(struct flowsig_rx_env *env,
							  const struct flowsig_path *path,
							  struct flowsig_rx_stream *after)
{
	return lend(__real_flowsig_host_stream_next(env, path, after));
}

void __wrap_flowsig_host_stream_put(struct flowsig_rx_stream *stream)
{
	assert_non_null(stream);
	loans.streams--;
}

struct flowsig_intake *__wrap_flowsig_host_intake_get(struct flowsig_rx_env *env)
{
	assert_int_equal(loans.intakes++, 0);
	return __real_flowsig_host_intake_get(env);
}

void __wrap_flowsig_host_intake_put(struct flowsig_rx_env *env)
{
	assert_int_equal(--loans.intakes, 0);
}

const struct flowsig_rx_policy *__wrap_flowsig_host_policy(struct flowsig_rx_env *env,
							   const u8 group[16], u16 port)
{
	loans.port = port;
	return loans.no_flow ? NULL : __real_flowsig_host_policy(env, group, port);
}

bool __wrap_flowsig_host_reopen(struct flowsig_rx_env *env, struct flowsig_rx_packet *packet)
{
	return !loans.flow_gone;
}
