// SPDX-License-Identifier: GPL-2.0 OR MIT
#include "proto/control/assembly.h"

static struct flowsig_assembly *assembly_for(struct flowsig_assemblies *table,
					     const struct flowsig_parts *parts)
{
	struct flowsig_assembly *oldest = table->at;

	for (struct flowsig_assembly *a = table->at; a < table->at + ARRAY_SIZE(table->at); a++) {
		if (a->touched && !memcmp(&a->parts, parts, sizeof(*parts)))
			return a;
		if (a->touched < oldest->touched)
			oldest = a;
	}
	oldest->parts = *parts;
	oldest->present = 0;
	return oldest;
}

int flowsig_assemblies_add(struct flowsig_assemblies *table, const u8 *message, size_t len,
			   const u8 **whole)
{
	struct flowsig_assembly *assembly;
	struct flowsig_part part;
	u8 *body;

	if (!flowsig_part_read(&part, message, len))
		return -EBADMSG;
	assembly = assembly_for(table, &part.of);
	assembly->touched = ++table->parts_taken;
	assembly->present |= 1U << part.index;
	body = flowsig_control_write(assembly->message, FLOWSIG_KIND_ANNOUNCEMENT, part.of.session);
	memcpy(body + (size_t)part.index * FLOWSIG_CHUNK_LEN, part.chunk, part.len);
	if (assembly->present != (1U << flowsig_parts_count(&part.of)) - 1)
		return 0;
	assembly->touched = 0;
	*whole = assembly->message;
	return FLOWSIG_BODY_AT + part.of.size;
}
