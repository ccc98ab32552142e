// SPDX-License-Identifier: GPL-2.0 OR MIT
#include "signature.h"

static const struct flowsig_signature *const signatures[] = {
	&flowsig_effs,
	&flowsig_hors,
};

const struct flowsig_signature *flowsig_signature_by_id(unsigned int id)
{
	for (size_t i = 0; i < ARRAY_SIZE(signatures); i++)
		if (signatures[i]->id == id)
			return signatures[i];
	return NULL;
}

const struct flowsig_signature *flowsig_signature_by_name(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(signatures); i++)
		if (!strcmp(signatures[i]->name, name))
			return signatures[i];
	return NULL;
}
