// SPDX-License-Identifier: GPL-2.0 OR MIT
#include "credentials.h"

bool flowsig_credentials_init(struct flowsig_credentials *credentials, const u8 *bytes, size_t len)
{
	const u8 domain = FLOWSIG_DOMAIN_LISTED;
	unsigned int certificates = 0;
	size_t at = 0, message_len;

	*credentials = (struct flowsig_credentials){ .bytes = bytes, .len = len };
	if (!len || len > FLOWSIG_MAX_CREDENTIALS)
		return false;
	while (at + FLOWSIG_LENGTH_LEN <= len) {
		bool leads = at == credentials->lists_at;
		const u8 *message = flowsig_credentials_next(credentials, &at, &message_len);
		u8 kind = at <= len ? flowsig_control_kind(message, message_len) : 0;

		if (!flowsig_kind_is_credential(kind) || message_len > FLOWSIG_MAX_PIECE)
			return false;
		if (kind != FLOWSIG_KIND_CERTIFICATE)
			continue;
		if (!leads || ++certificates > FLOWSIG_MAX_CERTIFICATES)
			return false;
		credentials->lists_at = at;
	}
	flowsig_hash(credentials->name, NULL, &domain, 1, bytes + credentials->lists_at,
		     len - credentials->lists_at);
	return at == len;
}
