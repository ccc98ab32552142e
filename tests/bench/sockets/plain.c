// SPDX-License-Identifier: GPL-2.0
/*
 * "flowsig send" and "flowsig receive" with the cryptography left out: in the library's place,
 * every message comes straight back, uncopied. Only the options are the real ones.
 */
#include <flowsig.h>
#include <string.h>

#include "sockets/commands.h"

static struct flowsig_message messages[FLOWSIG_MAX_BATCH];
static uint64_t passed;

static int pass(const struct flowsig_message *in, size_t count, const struct flowsig_message **out,
		uint16_t verdict, uint32_t flags)
{
	for (size_t i = 0; i < count; i++) {
		messages[i] = in[i];
		messages[i].verdict = verdict;
		messages[i].flags = flags;
	}
	passed += count;
	*out = messages;
	return count;
}

int flowsig_signer_new(struct flowsig_signer **signer, struct flowsig_options *options,
		       const struct flowsig_address *time_service, const struct flowsig_clocks *now,
		       char *error)
{
	return 0;
}

void flowsig_signer_free(struct flowsig_signer *signer)
{
}

int flowsig_signer_run(struct flowsig_signer *signer, const struct flowsig_message *in,
		       size_t count, const struct flowsig_clocks *now,
		       const struct flowsig_message **out)
{
	return pass(in, count, out, FLOWSIG_IS_SIGNED, FLOWSIG_SEND);
}

int flowsig_signer_flush(struct flowsig_signer *signer, const struct flowsig_clocks *now,
			 const struct flowsig_message **out)
{
	return pass(NULL, 0, out, 0, 0);
}

uint64_t flowsig_signer_deadline(const struct flowsig_signer *signer)
{
	return UINT64_MAX;
}

const char *flowsig_signer_counter(const struct flowsig_signer *signer, size_t index,
				   uint64_t *value)
{
	*value = passed;
	return index ? NULL : "signed";
}

struct flowsig_job *flowsig_signer_take_job(struct flowsig_signer *signer)
{
	return NULL;
}

int flowsig_signer_finish_job(struct flowsig_signer *signer, struct flowsig_job *job,
			      const struct flowsig_clocks *now, char *error)
{
	return 0;
}

int flowsig_verifier_new(struct flowsig_verifier **verifier, struct flowsig_options *options,
			 const struct flowsig_clocks *now, char *error)
{
	return 0;
}

void flowsig_verifier_free(struct flowsig_verifier *verifier)
{
}

int flowsig_verifier_run(struct flowsig_verifier *verifier, const struct flowsig_message *in,
			 size_t count, const struct flowsig_clocks *now,
			 const struct flowsig_message **out)
{
	return pass(in, count, out, FLOWSIG_IS_VERIFIED, FLOWSIG_DELIVER);
}

int flowsig_verifier_flush(struct flowsig_verifier *verifier, const struct flowsig_clocks *now,
			   const struct flowsig_message **out)
{
	return pass(NULL, 0, out, 0, 0);
}

uint64_t flowsig_verifier_deadline(const struct flowsig_verifier *verifier)
{
	return UINT64_MAX;
}

const char *flowsig_verifier_counter(const struct flowsig_verifier *verifier, size_t index,
				     uint64_t *value)
{
	*value = passed;
	return index ? NULL : "verified";
}

const char *flowsig_verifier_explain(struct flowsig_verifier *verifier)
{
	return "";
}

int flowsig_signer_reload(struct flowsig_signer *signer, struct flowsig_options *options,
			  char *error)
{
	return 0;
}

int flowsig_verifier_reload(struct flowsig_verifier *verifier, struct flowsig_options *options,
			    const struct flowsig_clocks *now, char *error)
{
	return 0;
}

const char *flowsig_signer_expiry(struct flowsig_signer *signer, size_t index, uint64_t *warning,
				  uint64_t *end)
{
	return NULL;
}

const char *flowsig_verifier_expiry(struct flowsig_verifier *verifier, size_t index,
				    uint64_t *warning, uint64_t *end)
{
	return NULL;
}

const char *flowsig_verifier_revocations(struct flowsig_verifier *verifier, size_t index,
					 uint64_t *serial, const char **text)
{
	return NULL;
}

int flowsig_verifier_revoke(struct flowsig_verifier *verifier, const char *text, char *error)
{
	return 0;
}

int main(int argc, char **argv)
{
	if (argc < 2)
		return 2;
	return strcmp(argv[1], "send") ? flowsig_receive_main(argv + 1) :
					 flowsig_send_main(argv + 1);
}
