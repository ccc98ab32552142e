// SPDX-License-Identifier: GPL-2.0
#include <sodium.h>

#include "base/text.h"
#include "rig.h"

struct flowsig_signature_scratch rig_scratch;

void service_init(struct service *service)
{
	u8 seed[crypto_sign_SEEDBYTES];

	flowsig_random(seed, sizeof(seed));
	flowsig_random(service->service_key.hash, sizeof(service->service_key.hash));
	crypto_sign_seed_keypair(service->service_key.key, service->secret, seed);
}

size_t service_answer(const struct service *service, u8 *reply, const u8 *request, u64 time)
{
	struct flowsig_answer answer = {};

	assert_true(flowsig_time_request_is_valid(request, FLOWSIG_TIME_REQUEST_LEN));
	flowsig_answer_add(&answer, request);
	flowsig_answer_sign(&answer, &service->service_key, service->secret, time);
	return flowsig_answer_write(reply, &answer, &service->service_key, 0);
}

struct flowsig_hors_params rig_derive(u32 rate, u64 slack_ms, u64 seconds)
{
	struct flowsig_hors_params params;
	struct flowsig_error error;

	assert_int_equal(flowsig_hors_derive(&params, rate, slack_ms * 1000, seconds * USEC_PER_SEC,
					     &error), 0);
	return params;
}

static struct flowsig_key *import(const struct rig *rig, const u8 *secret)
{
	u8 public[FLOWSIG_HORS_PUBLIC_LEN];
	struct flowsig_key_source source = {
		public, sizeof(public), secret, flowsig_hors_layout(&rig->params).secret_len
	};
	struct flowsig_key *key;
	const char *error;

	flowsig_hors_params_write(public, &rig->params);
	assert_int_equal(flowsig_hors.import(&key, &source, &error), 0);
	return key;
}

void rig_init(struct rig *rig, struct flowsig_hors_params params, u64 origin)
{
	params.origin = origin;
	assert_int_equal(flowsig_chains_init(&rig->chains, &params), 0);
	rig->params = rig->chains.params;
	rig->signer = import(rig, rig->chains.anchors);
	rig->verifier = import(rig, NULL);
	flowsig_chains_drop_anchors(&rig->chains);
	assert_false(flowsig_hors.timed->is_ready(rig->signer, origin));
	rig_prepare(rig, origin - 1);
	assert_true(flowsig_hors.timed->is_ready(rig->signer, origin));
}

void rig_uninit(struct rig *rig)
{
	flowsig_hors.free(rig->signer);
	flowsig_hors.free(rig->verifier);
	flowsig_chains_uninit(&rig->chains);
}

void rig_forget(struct rig *rig)
{
	flowsig_hors.free(rig->verifier);
	rig->verifier = import(rig, NULL);
}

void rig_checkpoint(struct rig *rig, u32 index)
{
	const u8 *checkpoint = flowsig_chains_checkpoint(&rig->chains, index);
	size_t len = flowsig_hors_checkpoint_len(&rig->params);

	assert_true(index < flowsig_hors_checkpoint_count(&rig->params));
	assert_int_equal(flowsig_hors.timed->checkpoint(rig->verifier, checkpoint, len), 0);
}

unsigned int rig_prepare(struct rig *rig, u64 now)
{
	unsigned int rows = 0;

	for (; flowsig_hors.timed->schedule(rig->signer, now); rows++)
		flowsig_hors.timed->prepare(rig->signer);
	return rows;
}

u64 rig_time(const struct rig *rig, u32 epoch)
{
	return flowsig_hors_epoch_start(&rig->params, epoch);
}

int rig_try_sign(struct rig *rig, struct signed_digest *out, u64 now)
{
	flowsig_random(out->digest, sizeof(out->digest));
	return flowsig_hors.sign(rig->signer, out->digest, out->signature, now, &rig_scratch);
}

struct signed_digest rig_sign(struct rig *rig, u32 epoch)
{
	u64 now = rig_time(rig, epoch + rig->params.burst);
	struct signed_digest out;

	rig_prepare(rig, now);
	assert_int_equal(rig_try_sign(rig, &out, now), 0);
	assert_int_equal(epoch_of(&out), epoch);
	return out;
}

enum flowsig_counter rig_verify(struct rig *rig, const struct signed_digest *in, u64 bound)
{
	return flowsig_hors.verify(rig->verifier, in->digest, in->signature, FLOWSIG_ALL_LEVELS,
				   bound, &rig_scratch);
}
