// SPDX-License-Identifier: GPL-2.0 OR MIT
#include <sodium.h>

#include "core/crypto/hors.h"
#include "proto/control/time_client.h"

#define FIRST_RETRY	(50 * NSEC_PER_MSEC)
#define MAX_TRIES	FLOWSIG_TIME_NONCES
#define MIN_REFRESH	(2 * NSEC_PER_SEC)
#define MAX_REFRESH	(64 * NSEC_PER_SEC)
/* A bound may take this part of a timed key's slack. For others it only blurs max_age. */
#define SLACK_SHARE	16
#define PLAIN_ALLOWANCE	(25 * NSEC_PER_MSEC)

enum {
	ANSWERED,	/* last */
	SIGNED,		/* in the announcement */
	SIGHTED,	/* the announcement's source, which a flood of copies can replace */
	INHERITED,	/* answered for another session of the identity */
};

/* Receivers that started together drift apart. */
static u64 spread(u64 delay)
{
	return delay - randombytes_uniform(delay / NSEC_PER_USEC / 4 + 1) * (u64)NSEC_PER_USEC;
}

static struct flowsig_time_address address_of(const u8 address[16], u16 port, u32 ifindex)
{
	struct flowsig_time_address result = {};

	memcpy(result.address, address, sizeof(result.address));
	if (address[0] == 0xfe && (address[1] & 0xc0) == 0x80)
		result.ifindex = ifindex;
	if (!sodium_is_zero(address, 16) && !flowsig_addr_is_multicast(address))
		result.port = port;
	return result;
}

bool flowsig_time_client_heard(struct flowsig_time_client *client,
			       const struct flowsig_announcement *announcement, const u8 source[16],
			       u32 ifindex, bool afresh)
{
	const struct flowsig_contact *contact = &announcement->contact;
	struct flowsig_hors_params params;

	client->allowance = flowsig_announcement_hors(announcement, &params) ?
			    flowsig_hors_slack(&params) / SLACK_SHARE : PLAIN_ALLOWANCE;
	client->addresses[SIGNED] = address_of(contact->address, contact->port, ifindex);
	client->addresses[SIGHTED] = address_of(source, contact->port, ifindex);
	if (client->unanswered > MAX_TRIES) {
		client->unanswered = 0;
		return true;
	}
	return afresh && !client->unanswered;
}

bool flowsig_time_client_inherit(struct flowsig_time_client *client,
				 const struct flowsig_time_client *other, u16 port)
{
	if (other->addresses[ANSWERED].port != port)
		return false;
	client->addresses[INHERITED] = other->addresses[ANSWERED];
	return true;
}

u64 flowsig_time_client_ask(struct flowsig_time_client *client,
			    u8 request[FLOWSIG_TIME_REQUEST_LEN],
			    const struct flowsig_service_key *service_key, u64 raw)
{
	u64 delay = FIRST_RETRY;

	if (client->unanswered++ >= MAX_TRIES)
		return 0;
	flowsig_asker_ask(&client->asker, request, service_key, raw);
	for (unsigned int i = 1; i < client->unanswered; i++)
		delay += delay / 2;
	return spread(delay);
}

bool flowsig_time_client_asks_at(const struct flowsig_time_client *client, size_t at, bool sent)
{
	const struct flowsig_time_address *addresses = client->addresses;

	/* The first try goes only to where the last answer came from. */
	if (sent && client->unanswered == 1 && addresses[ANSWERED].port)
		return false;
	for (size_t i = 0; i < at; i++)
		if (!memcmp(&addresses[i], &addresses[at], sizeof(*addresses)))
			return false;
	return addresses[at].port;
}

u64 flowsig_time_client_answered(struct flowsig_time_client *client,
				 const struct flowsig_bound *bound, const u8 source[16], u16 port,
				 u32 ifindex)
{
	u64 spare = client->allowance - min_t(u64, client->allowance, bound->round_trip);

	client->unanswered = 0;
	client->addresses[ANSWERED] = address_of(source, port, ifindex);
	return spread(min_t(u64, max_t(u64, spare * FLOWSIG_DRIFT_PARTS / 2, MIN_REFRESH),
			    MAX_REFRESH));
}
