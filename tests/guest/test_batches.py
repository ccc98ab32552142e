# SPDX-License-Identifier: GPL-2.0
"""Packets that come in one receive poll, and sessions that hash with BLAKE3."""

import pytest
from harness.direct import Pair, new_session
from harness.lab import Flow
from harness.sockets import payloads
from harness.wait import wait_until
from reference.signer import BLAKE3, MANIFEST, TREE

# Holds everything back, and then lets it go at once.
BURSTS = "delay 1ms slot 400ms 400ms"


def hashes(host):
    return {session["hash"] for flow in host.show()["flows"] for session in flow["sessions"]}


@pytest.mark.parametrize("scheme", [TREE, MANIFEST], ids=["tree", "manifest"])
def test_a_burst_of_two_sessions_keeps_its_order_and_its_verdicts(lab, version, scheme):
    pair, data = Pair(lab), payloads(72, 900)
    data = [payload[: 9 + 12 * index] for index, payload in enumerate(data)]
    signed = []
    for flags, part in (0, data[:66]), (BLAKE3, data[66:]):
        session = new_session(scheme, flags=flags)
        pair.verify(session)
        sent = [pair.template(version).replace(payload=payload) for payload in part]
        signed += session.sign(sent) if scheme == TREE else [session.manifest(sent), *sent]
    forged = signed[-1].replace(payload=data[-1][::-1])
    listener, tally = pair.listen(version), pair.tally()
    with pair.sender.netem(BURSTS):
        pair.inject([*signed[:10], signed[9], *signed[10:-1], forged, signed[-1]])
        assert listener.take(len(data)) == data
    tally.expect(verified=len(data), replayed=1, **{"forged" if scheme == TREE else "unsigned": 1})


@pytest.mark.parametrize(
    "keys", [{}, {"scheme": "manifest", "release": "immediate"}], ids=["tree", "immediate"]
)
def test_a_reload_changes_the_hash_and_loses_nothing(lab, keys):
    flow = Flow("tv", **keys)
    (sender,) = lab.add_hosts("encoder")
    lab.protect([flow], sender)
    channel = lab.channel(4, flow, sender)
    sink, source = channel.sink(), channel.source(100, 1104)
    sink.wait_more(50)
    sender.daemon.reload(sender.daemon.config.read_text() + "hash = blake3\n")
    wait_until(lambda: hashes(sender) == {"blake3"}, "the new session to take over")
    sink.wait_more(100)
    sink.expect_all(source.stop())
