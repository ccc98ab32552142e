# SPDX-License-Identifier: GPL-2.0
"""`trailer = payload` and `bind_addresses = off`, on paths that rewrite packets."""

import contextlib
import time

import pytest
from harness.frames import CONTROL_PORT
from harness.lab import Flow
from harness.sockets import Listener, payloads, sending_socket
from harness.target import STUDIO, Target
from reference import forgeries, verifier
from reference.signer import HOUR, Session


def flow(name, bind="off", **sign):
    verify = {"max_age": "120s", "bind_addresses": bind}
    sign |= {"bind_addresses": bind, "block_size": 8, "block_period": "1s", "mtu": 1500}
    return Flow(name, verify, **sign)


FLOWS = {
    each.name: each
    for each in (
        flow("payload", trailer="payload"),
        flow("option"),
        flow("manifest", scheme="manifest"),
        flow("bound", "on", trailer="payload"),
    )
}
DATA = [b"", b"1", *payloads(3, 201), *payloads(3, 1000)]


@pytest.fixture(scope="module")
def ends(shared_lab):
    sender, receiver = shared_lab.network.add_hosts("origin", "far")
    with contextlib.closing(sender), contextlib.closing(receiver):
        shared_lab.protect(FLOWS.values(), sender, receiver)
        with shared_lab.cleanup:
            for each in FLOWS.values():
                shared_lab.prime(shared_lab.channel(4, each, sender), receiver)
        yield sender, receiver


@pytest.mark.parametrize("name", ["payload", "bound"])
def test_python_verifies_a_payload_trailer(lab, ends, version, name):
    channel, wire = lab.channel(version, FLOWS[name], ends[0]), lab.wire()
    verified, plain = channel.listen(ends[1]), channel.listen(lab.plain)
    channel.send(DATA)
    packets = wire.take(8, channel.group, channel.port)
    python, now = (
        verifier.Receiver(lab.identity.public, tolerance=HOUR, unbound=True),
        time.time_ns(),
    )
    session = python.announce(wire.take(1, channel.group, CONTROL_PORT)[0].payload, now)
    assert session.binds == (name == "bound")
    assert not any(packet.surplus for packet in packets)
    assert [python.accept(packet.frame()[14:], now)[0] for packet in packets] == DATA
    assert verified.take(8) == DATA
    assert plain.take(8) == [packet.payload for packet in packets]


@pytest.mark.parametrize(
    ("name", "outcome"),
    [
        ("payload", "verified"),
        ("manifest", "verified"),
        ("option", "unsigned"),
        ("bound", "forged"),
    ],
)
def test_udp_relay(lab, ends, version, name, outcome):
    """The relay reads and writes ordinary sockets, so every address and port changes."""
    channel = lab.channel(version, FLOWS[name], ends[0])
    onward = lab.channel(version, FLOWS[name], lab.plain)
    data = channel.listen(lab.plain)
    control = lab.closing(Listener(lab.plain, channel.group, CONTROL_PORT))
    onward_control = lab.closing(sending_socket(lab.plain, onward.group, CONTROL_PORT))
    listener, tally = onward.listen(ends[1]), onward.tally(ends[1])
    channel.send(DATA)
    relayed = data.take(8)
    for message in control.take(1):
        onward_control.send(message)
    onward.send(relayed)
    tally.expect(**{outcome: 8})
    if outcome == "verified":
        assert listener.take(8) == DATA
        onward.send(relayed)
        tally.expect(verified=8, replayed=8)
    assert not listener.drain()


@pytest.fixture(scope="module")
def masquerading(ends):
    """To ports that no sending socket has. It stays until the hosts go, so its tests are last."""
    ends[0].nft("""table inet nat { chain out {
        type nat hook postrouting priority srcnat
        meta l4proto udp masquerade to :1024-2047 fully-random
    }; }""")


@pytest.mark.usefixtures("masquerading")
@pytest.mark.parametrize("name", FLOWS)
def test_nat_from_the_first_block(lab, ends, version, name):
    """Conntrack has confirmed nothing while the first block is held."""
    channel, wire = lab.channel(version, FLOWS[name], ends[0]), lab.wire()
    listener, tally, sent = channel.listen(ends[1]), channel.tally(ends[1]), channel.sender_tally()
    channel.send(DATA * 2)
    sent.expect(signed=16, blocks=2)
    (port,) = {packet.sport for packet in wire.take(16, channel.group, channel.port)}
    assert port < 2048
    assert wire.take(1, channel.group, CONTROL_PORT)[0].sport < 2048
    if name == "bound":
        tally.expect(forged=16)
        assert not listener.drain()
    else:
        assert listener.take(16) == DATA * 2
        tally.expect(verified=16)


def test_bad_footers(lab, version):
    target = lab.closing(Target(lab, main={}))
    session = target.load(Session(STUDIO), version)
    packet, _ = target.block(session, target.template(version), 2)
    cases = forgeries.bad_footers(packet).values()
    counters = [counter for counter, _ in cases]
    target.expect([bad for _, bad in cases], **{name: counters.count(name) for name in counters})
    target.expect([packet.in_payload(), packet, packet.in_payload()], [packet], replayed=2)
