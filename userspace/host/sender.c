// SPDX-License-Identifier: GPL-2.0 OR MIT
#include "host/sender.h"

static struct flowsig_tx_host *host_of(struct flowsig_tx_env *env)
{
	return container_of(env, struct flowsig_tx_host, env);
}

int flowsig_host_append(struct flowsig_tx_env *env, struct flowsig_tx_packet *packet,
			const u8 *proof, size_t len)
{
	return host_of(env)->append(host_of(env), packet, proof, len);
}

struct flowsig_tx_packet *flowsig_host_control(struct flowsig_tx_env *env,
					       const struct flowsig_tx_packet *like,
					       const u8 *message, size_t len, bool alongside)
{
	return host_of(env)->control(host_of(env), like, message, len);
}

bool flowsig_host_can_leave(struct flowsig_tx_env *env, const struct flowsig_tx_packet *packet)
{
	return !host_of(env)->can_leave || host_of(env)->can_leave(host_of(env), packet);
}

struct flowsig_tx_packet *flowsig_tx_host_next(struct flowsig_tx_host *host, struct flowsig_tx *tx)
{
	struct flowsig_tx_packet *packet;

	packet = list_first_entry_or_null(&host->env.out, struct flowsig_tx_packet, link);
	if (packet) {
		list_del(&packet->link);
		tx->bytes -= packet->size;
	}
	return packet;
}

size_t flowsig_tx_host_write_trailer(const struct flowsig_tx_host *host, u8 *payload, size_t len,
				     const u8 *proof, size_t proof_len)
{
	bool footer = host->env.policy->trailer == FLOWSIG_TRAILER_PAYLOAD;

	if (footer)
		flowsig_footer_write(payload + len, proof, proof_len);
	else
		flowsig_surplus_write(payload + len, len, proof, proof_len);
	return flowsig_trailer_len(footer, len, proof_len);
}
