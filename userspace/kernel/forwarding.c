// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>
#include <unistd.h>

#include "base/text_guess.h"
#include "kernel/forwarding.h"

void flowsig_forwarding_read(struct flowsig_forwarding *forwarding)
{
	flowsig_links_read(&forwarding->links, 0);
	flowsig_mroutes_read(&forwarding->mroutes);
}

void flowsig_forwarding_uninit(struct flowsig_forwarding *forwarding)
{
	free(forwarding->links.at);
	free(forwarding->mroutes.at);
	*forwarding = (struct flowsig_forwarding){};
}

static struct flowsig_text name_of(const struct flowsig_link *link)
{
	return flowsig_name_text(link->interface.name);
}

static struct flowsig_text guess_text(const struct flowsig_links *links, const char *name)
{
	struct flowsig_guess guess = { .word = name };

	for (size_t i = 0; i < links->count; i++)
		if (!strcmp(name_of(&links->at[i]).s, links->at[i].interface.name))
			flowsig_guess_offer(&guess, links->at[i].interface.name);
	return flowsig_guess_text(&guess);
}

bool flowsig_find_wrong_interface(struct flowsig_finding *finding,
				  const struct flowsig_forwarding *forwarding,
				  const struct flowsig_flow *flow, size_t index)
{
	const struct flowsig_interface *interface = &flow->interfaces.at[index];
	const struct flowsig_links *links = &forwarding->links;
	const struct flowsig_link *link = flowsig_link_by_name(links, interface);
	const struct flowsig_link *master = link ? flowsig_link_by_index(links, link->master) :
						   NULL;
	const struct flowsig_link *parent = link ? flowsig_link_by_index(links, link->parent) :
						   NULL;
	const struct flowsig_text name = flowsig_name_text(interface->name);
	const char *key = flowsig_flow_interface_key(flow);
	bool forward = flow->interfaces.forward;

	if (!link) {
		flowsig_error_set(&finding->cause, 0, "%s: there is no interface named '%s'%s", key,
				  name.s, guess_text(links, interface->name).s);
		finding->remedy = "The flow applies as soon as one has that name. 'ip link' lists them.";
		return links->count;
	}
	if (link->is_vrf) {
		flowsig_error_set(&finding->cause, 0, "%s: %s is a VRF", key, name.s);
		finding->remedy = "Name the links in it.";
	} else if (forward && link->is_bridge) {
		flowsig_error_set(&finding->cause, 0,
				  "%s: %s is a bridge, so what passes between its ports is not covered",
				  key, name.s);
		finding->remedy = "Name its ports instead, which covers what is routed too.";
	} else if (master && !master->is_vrf && !(forward && master->is_bridge)) {
		flowsig_error_set(&finding->cause, 0, "%s: the packets of %s belong to %s", key,
				  name.s, name_of(master).s);
		finding->remedy = "Name that interface instead.";
	} else if (forward && parent && parent->is_bridge && flowsig_flow_enforces(flow) &&
		   !access("/proc/sys/net/bridge", F_OK)) {
		flowsig_error_set(&finding->cause, 0,
				  "%s: br_netfilter hides %s from the nft guard, so it is open whenever the module is missing",
				  key, name.s);
		finding->remedy = "Name the bridge's ports instead, or unload br_netfilter.";
	} else {
		return false;
	}
	return true;
}

/* Whether a flow is a gateway for the groups of @flow at @link, or at one of its ports. */
static bool has_gateway(const struct flowsig_links *links, const struct flowsig_link *link,
			const struct flowsig_flows *flows, const struct flowsig_flow *flow)
{
	for (const struct flowsig_flow *other = flows->at; other < flows->at + flows->count;
	     other++) {
		if (!other->interfaces.forward ||
		    (other != flow && !flowsig_ranges_overlap(flow->groups, flow->group_count,
							      other->groups, other->group_count)))
			continue;
		for (size_t i = 0; i < other->interfaces.count; i++) {
			const struct flowsig_link *named =
				flowsig_link_by_name(links, &other->interfaces.at[i]);

			if (named == link ||
			    (named && link->is_bridge && named->master == link->ifindex))
				return true;
		}
	}
	return false;
}

static const char *remedy_for(const struct flowsig_flow *flow)
{
	if (flow->direction == FLOWSIG_SIGN)
		return "Add it, with 'source', only if the sender that this flow is to sign for is there.";
	if (flow->interfaces.forward)
		return "Until then, forgeries that come in there are passed on.";
	return "Until then, the flow protects only this host's own listeners.";
}

static bool is_unprotected_from(struct flowsig_finding *finding, const struct flowsig_links *links,
				int ifindex, const struct flowsig_flows *flows,
				const struct flowsig_flow *flow)
{
	const struct flowsig_link *link = flowsig_link_by_index(links, ifindex);

	if (!link || has_gateway(links, link, flows, flow))
		return false;
	flowsig_error_set(&finding->cause, 0,
			  "its groups are forwarded unprotected from %s; the key to add is 'forward_from = %s'",
			  name_of(link).s, link->is_bridge ? "PORT" : name_of(link).s);
	finding->remedy = remedy_for(flow);
	return true;
}

static bool has_address(const struct flowsig_flow *flow, const u8 group[16])
{
	for (size_t i = 0; i < flow->group_count; i++)
		if (flowsig_prefix_covers(&flow->groups[i].prefix, group))
			return true;
	return false;
}

bool flowsig_find_unprotected(struct flowsig_finding *finding,
			      const struct flowsig_forwarding *forwarding,
			      const struct flowsig_flows *flows, const struct flowsig_flow *flow)
{
	const struct flowsig_mroutes *mroutes = &forwarding->mroutes;

	if (is_unprotected_from(finding, &forwarding->links, flow->unprotected_from, flows, flow))
		return true;
	for (size_t i = 0; i < mroutes->count; i++)
		if (has_address(flow, mroutes->at[i].group) &&
		    is_unprotected_from(finding, &forwarding->links, mroutes->at[i].ifindex, flows,
					flow))
			return true;
	return false;
}

bool flowsig_find_open_bridge(struct flowsig_finding *finding,
			      const struct flowsig_forwarding *forwarding,
			      const struct flowsig_flows *flows, const struct flowsig_flow *flow)
{
	const struct flowsig_links *links = &forwarding->links;

	for (const struct flowsig_link *link = links->at; link < links->at + links->count; link++) {
		const struct flowsig_link *ports[2];
		size_t count = 0;

		for (size_t i = 0; link->is_bridge && i < links->count && count < 2; i++)
			if (links->at[i].master == link->ifindex)
				ports[count++] = &links->at[i];
		if (count < 2 || has_gateway(links, link, flows, flow))
			continue;
		flowsig_error_set(&finding->cause, 0,
				  "the bridge %s would forward its groups unprotected between ports such as %s and %s; the key to add is 'forward_from = PORT'",
				  name_of(link).s, name_of(ports[0]).s, name_of(ports[1]).s);
		finding->remedy = remedy_for(flow);
		return true;
	}
	return false;
}

static void warn(const struct flowsig_flow *flow, const struct flowsig_finding *finding)
{
	flowsig_warn("[%s %s] %s (%s)", flowsig_direction_name(flow->direction), flow->name,
		     finding->cause.text, finding->remedy);
}

void flowsig_forwarding_warn(const struct flowsig_forwarding *forwarding,
			     const struct flowsig_flows *flows)
{
	struct flowsig_finding finding;

	for (const struct flowsig_flow *flow = flows->at; flow < flows->at + flows->count; flow++) {
		for (size_t i = 0; i < flow->interfaces.count; i++)
			if (flowsig_find_wrong_interface(&finding, forwarding, flow, i))
				warn(flow, &finding);
		if (flowsig_find_unprotected(&finding, forwarding, flows, flow))
			warn(flow, &finding);
	}
}
