// SPDX-License-Identifier: GPL-2.0 OR MIT
#include "config/expiry.h"

struct flowsig_expiry flowsig_grant_expiry(const struct flowsig_grant *grant)
{
	struct flowsig_expiry expiry = {
		.warning = flowsig_warning_time(grant->not_before, grant->not_after),
		.end = grant->not_after,
		.authority = grant->authority,
	};

	snprintf(expiry.name, sizeof(expiry.name), "%.63s", flowsig_name_text(grant->name).s);
	return expiry;
}

struct flowsig_expiry flowsig_list_expiry(const struct flowsig_list *list)
{
	struct flowsig_expiry expiry = {
		.is_list = true,
		.warning = flowsig_warning_time(list->terms.issued, list->terms.next_update),
		.end = list->terms.next_update,
		.authority = list->authority,
	};

	memcpy(expiry.name, flowsig_authority_text(&list->authority).s, sizeof(expiry.name) - 1);
	return expiry;
}

static const struct flowsig_grant *grant_at(const struct flowsig_section *section, size_t index)
{
	return &section->certificates.at[index].credential.certificate.grant;
}

static struct flowsig_expiry expiry_of(const struct flowsig_file *file)
{
	return file->credential.list ? flowsig_list_expiry(file->credential.list) :
				       flowsig_grant_expiry(&file->credential.certificate.grant);
}

static bool grant_covers(const struct flowsig_grant *grant, const struct flowsig_range *group)
{
	for (size_t i = 0; i < grant->group_count; i++) {
		const struct flowsig_range *wide = &grant->groups[i];

		if (flowsig_range_overlaps(wide, group) && wide->prefix.len <= group->prefix.len &&
		    wide->port_min <= group->port_min && wide->port_max >= group->port_max)
			return true;
	}
	return false;
}

static bool grant_covers_source(const struct flowsig_grant *grant,
				const struct flowsig_prefix *source)
{
	for (size_t i = 0; i < grant->source_count; i++)
		if (grant->sources[i].len <= source->len &&
		    flowsig_prefix_covers(&grant->sources[i], source->addr))
			return true;
	return !grant->source_count;
}

/* Whether @other, of the same kind and authority, serves wherever @own does. */
static bool stands_in_for(const struct flowsig_credential *other,
			  const struct flowsig_credential *own)
{
	const struct flowsig_grant *grant = &own->certificate.grant;

	for (size_t i = 0; !own->list && i < grant->group_count; i++)
		if (!grant_covers(&other->certificate.grant, &grant->groups[i]))
			return false;
	return true;
}

static bool is_outlasted(const struct flowsig_files *files, size_t index)
{
	const struct flowsig_expiry own = expiry_of(&files->at[index]);

	for (size_t i = 0; i < files->count; i++) {
		const struct flowsig_expiry other = expiry_of(&files->at[i]);

		if (flowsig_authority_equal(&other.authority, &own.authority) &&
		    other.end + (i < index) > own.end &&
		    stands_in_for(&files->at[i].credential, &files->at[index].credential))
			return true;
	}
	return false;
}

bool flowsig_section_expiry(struct flowsig_expiry *expiry, const struct flowsig_section *section,
			    size_t index)
{
	const struct flowsig_files *kinds[] = { &section->certificates, &section->lists };

	for (size_t kind = 0; kind < ARRAY_SIZE(kinds); kind++) {
		for (size_t i = 0; i < kinds[kind]->count; i++) {
			if (!is_outlasted(kinds[kind], i) && !index--) {
				*expiry = expiry_of(&kinds[kind]->at[i]);
				return true;
			}
		}
	}
	return false;
}

struct flowsig_error flowsig_expiry_text(const struct flowsig_expiry *expiry, u64 wall)
{
	bool over = expiry->end <= wall;
	struct flowsig_error text;

	if (expiry->is_list)
		flowsig_error_set(&text, 0,
				  "the revocation list of %s %s due to be replaced at %s; renew it with 'flowsig revoke', and give it to a sender",
				  expiry->name, over ? "was" : "is", flowsig_time_text(expiry->end).s);
	else
		flowsig_error_set(&text, 0,
				  "the certificate of %s %s at %s; renew it with 'flowsig certify', and reload that sender",
				  expiry->name, over ? "ended" : "ends", flowsig_time_text(expiry->end).s);
	return text;
}

void flowsig_section_warn_of_certificates(const struct flowsig_section *section,
					  const struct flowsig_flow *flow)
{
	for (size_t i = 0; i < section->certificates.count; i++) {
		const struct flowsig_grant *grant = grant_at(section, i);
		const char *path = section->certificates.at[i].path;
		size_t covered = 0;

		while (covered < flow->group_count && grant_covers(grant, &flow->groups[covered]))
			covered++;
		if (covered < flow->group_count)
			flowsig_warn("[sign %s] %s does not cover all of %s", flow->name, path,
				     flowsig_range_text(&flow->groups[covered]).s);
		for (size_t j = 0; j < flow->source_count; j++)
			if (!grant_covers_source(grant, &flow->sources[j]))
				flowsig_warn("[sign %s] %s does not cover all of the source %s; certify it again with --from",
					     flow->name, path,
					     flowsig_prefix_text(&flow->sources[j]).s);
		if (section->unbound && !(grant->flags & FLOWSIG_GRANT_UNBOUND))
			flowsig_warn("[sign %s] %s does not allow 'bind_addresses = off'",
				     flow->name, path);
	}
}
