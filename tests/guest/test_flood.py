# SPDX-License-Identifier: GPL-2.0
"""Ten forged packets to each genuine one cost the genuine ones nothing."""

import collections
import itertools

import pytest
from harness import flood
from harness.direct import MIB, Pair, new_session
from harness.lab import OUTCOMES
from harness.sockets import payloads
from reference.signer import MANIFEST, TREE

# How full the queues get must not depend on the speed of the emulator.
pytestmark = pytest.mark.icount

BLOCK, BLOCKS, RATIO = 32, 8, 10


@pytest.mark.parametrize("scheme, version", [(TREE, 4), (MANIFEST, 6)], ids=["tree", "manifest"])
def test_flood(lab, scheme, version):
    pair, session = Pair(lab, mtu=65000), new_session(scheme)
    pair.start_daemon()
    pair.sign(session, size=BLOCK, period_us=1_000_000)
    sock, listener, template = pair.socket(version), pair.listen(version), pair.template(version)
    seen = flood.watch(pair, session, lambda: pair.expect_delivery(sock, listener, BLOCK))
    kinds = flood.forgeries(session, template, *seen)
    forged = itertools.cycle([(kind, kinds[kind][i]) for i in range(8) for kind in kinds])
    netlink, data = pair.receiver.netlink, payloads(BLOCK * BLOCKS, 1024)
    pair.wait_empty()
    tally, before = pair.tally(), netlink.net_counters()

    # The stream's lane is full before the first genuine packet comes.
    sent = collections.Counter(unknown_session=160)
    pair.wire.inject([flood.ballast(template)] * sent.total())
    samples = [netlink.net_counters()]
    for index, payload in enumerate(data):
        sock.send(payload)
        for kind, frame in itertools.islice(forged, RATIO):
            pair.wire.sock.send(frame)
            sent[kind] += 1
        if index % 16 == 0:
            samples.append(netlink.net_counters())

    assert listener.take(len(data)) == data
    pair.wait_empty()
    assert not listener.drain()
    assert 7 * MIB < max(sample["held_bytes"] for sample in samples) <= 8 * MIB
    assert max(sample["cache_bytes"] for sample in samples) <= MIB

    counts, after = tally.read(), netlink.net_counters()
    grown = {name: after[name] - before[name] for name in after}
    announcements = sum(sent.pop(kind) for kind in flood.ANNOUNCEMENTS)
    assert grown["announcements"] + grown["announcements_missed"] == announcements
    assert grown["control_refused"] == sum(sent.pop(kind) for kind in flood.MANIFESTS)
    assert grown["queue_limit"] > 0
    assert grown["verify_streams"] == grown["verify_sessions"] == 0
    assert (counts["verified"], counts["lost"]) == (len(data), 0)
    assert counts["forged"] == (sent["bad_signature"] if scheme == TREE else 0)
    assert sum(counts[name] for name in OUTCOMES["verify"]) == len(data) + sent.total()
