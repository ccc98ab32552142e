# SPDX-License-Identifier: GPL-2.0
"""SAIDA and the graphs of digests, whose packets wait at the receiver for later ones."""

import contextlib
import random
import time

import pytest
from harness import direct, flood
from harness.direct import DEFERRED, GROUP, MIB, PORT, Pair, held_bytes, new_session, u8
from harness.frames import CONTROL_PORT, Datagram, Wire
from harness.lab import OUTCOMES, Flow
from harness.netlink import Attr, Cmd
from harness.sockets import payloads
from harness.target import STUDIO
from harness.wait import wait_until
from reference import deferred_verifier, signer
from reference.signer import AUGCHAIN, EMSS, HOUR, SAIDA
from test_mutation import damage
from test_sessions import Streams

MS = 1_000_000
SEAL, SHARES = 9, 10

each_scheme = pytest.mark.parametrize("scheme", DEFERRED.values(), ids=DEFERRED)


@pytest.fixture(scope="module")
def shared_pair(shared_lab):
    """Hosts take long to make, and a new flow and session leave nothing of the last."""
    with contextlib.ExitStack() as cleanup:
        yield Pair(
            shared_lab, closing=lambda thing: cleanup.enter_context(contextlib.closing(thing))
        )


class Stream:
    """Blocks close by size, or after a second."""

    def __init__(self, lab, pair, version, scheme, size=64, period_us=1_000_000, **fields):
        self.pair, self.version, self.session = pair, version, new_session(scheme, **fields)
        pair.closing = lab.closing
        for host in pair.hosts:
            host.netlink.request(Cmd.FLUSH)
        pair.verify(self.session)
        pair.sign(self.session, size=size, period_us=period_us)
        self.sock, self.listener = pair.socket(version), pair.listen(version)
        self.sent, self.received = pair.sender_tally(), pair.tally()

    def send(self, data):
        for payload in data:
            self.sock.send(payload)

    def intercept(self, data):
        """All that is sent for `data`, up to the last copy of a seal. The receiver gets none."""
        self.pair.receiver.nft("""table inet deaf { chain drop_all {
            type filter hook prerouting priority 0; meta l4proto udp drop; }; }""")
        with contextlib.closing(Wire(self.pair.receiver)) as wire:
            self.send(data)
            self.sent.expect(signed=len(data))
            self.pair.sender.netlink.request(Cmd.FLUSH)
            packets = [Datagram.parse(frame) for frame in wire.frames()]
        self.pair.receiver.nft("delete table inet deaf")
        return [packet for packet in packets if packet and packet.dst == GROUP[self.version]]

    def inject(self, packets):
        self.pair.wire.inject(packets)


@pytest.fixture
def stream(lab, shared_pair):
    return lambda *args, **settings: Stream(lab, shared_pair, *args, **settings)


def data_of(packets):
    return [packet for packet in packets if packet.dport == PORT]


def kinds_of(packets):
    return [packet.payload[5] for packet in packets if packet.dport == CONTROL_PORT]


def without(packets, lost):
    """Leaves out the data packets at these indices."""
    gone = [data_of(packets)[index] for index in lost]
    return [packet for packet in packets if packet not in gone]


@pytest.mark.core
@each_scheme
def test_delivery_in_order(stream, version, scheme):
    """Two full blocks, and one that the timer closes."""
    s, data = stream(version, scheme, size=32), payloads(71)
    s.send(data)
    assert s.listener.take(len(data)) == data
    s.sent.expect(signed=len(data), manifests=0, fragmented=0)
    blocks = s.sent.read()["blocks"]
    s.received.expect(verified=len(data), lost=0, blocks=blocks, signature_checks=blocks)
    s.pair.wait_empty()


@each_scheme
def test_python_verifies_the_module(stream, version, scheme):
    s, data = stream(version, scheme, flags=signer.WIDE if version == 6 else 0), payloads(21)
    python = deferred_verifier.Receiver(STUDIO.text, tolerance=HOUR)
    for packet in s.intercept(data):
        python.take(packet.frame()[14:], time.time_ns())
    assert python.delivered == data


def test_saida_fits_rtp_in_1500_bytes(stream):
    s, data = stream(4, SAIDA), payloads(64 + 3, 1328)
    packets = s.intercept(data)
    assert all(0 < len(packet.surplus) <= 1500 - 28 - 1328 for packet in data_of(packets))
    assert set(kinds_of(packets)) == {128, SHARES}
    s.inject(packets)
    assert s.listener.take(len(data)) == data


def test_what_cannot_be_verified_is_counted_and_let_go(stream):
    s = stream(4, SAIDA)
    s.inject(without(s.intercept(payloads(64)), range(33)))
    s.received.expect(unverifiable=31)
    assert not s.listener.drain() and not held_bytes(s.pair.receiver)


@each_scheme
@pytest.mark.exhaustive
def test_a_full_size_packet_goes_under_a_manifest(stream, scheme):
    s, data = stream(4, scheme, size=16), payloads(20) + payloads(1, 1472) + payloads(27, 100)
    s.send(data)
    assert s.listener.take(len(data)) == data
    s.sent.expect(signed=len(data), manifests=1, fragmented=0)


@each_scheme
@pytest.mark.exhaustive
def test_trailer_in_the_payload(stream, scheme):
    s, data = stream(6, scheme), payloads(16)
    flow = direct.sign_flow(size=16, period_us=1_000_000) | {Attr.TRAILER: u8(1)}
    s.pair.sender.netlink.request(Cmd.FLOW_SET, flow)
    s.send(data)
    assert s.listener.take(len(data)) == data
    s.received.expect(verified=len(data))


@pytest.mark.parametrize("scheme", [SAIDA, EMSS], ids=["saida", "emss"])
def test_monitor_mode_counts_without_holding(stream, scheme):
    s, data = stream(4, scheme, size=16), payloads(16)
    packets = s.intercept(data)
    s.pair.receiver.netlink.request(Cmd.FLOW_MODE, {Attr.NAME: b"main\0", Attr.MODE: u8(1)})
    early = packets.index(data_of(packets)[3])
    s.inject(packets[:early])
    assert s.listener.take(3) == data[:3]
    assert not s.received.read()["verified"]
    s.inject(packets[early:])
    s.received.expect(verified=len(data))
    assert s.listener.take(13) == data[3:]


@pytest.mark.parametrize("scheme", [EMSS, AUGCHAIN], ids=["emss", "augchain"])
@pytest.mark.parametrize("how", ["new session", "flow removed"])
def test_an_open_block_is_sealed(stream, scheme, how):
    s, data, successor = stream(4, scheme), payloads(24), new_session(scheme)
    s.pair.verify(successor)
    s.send(data[:16])
    if how == "flow removed":
        s.pair.sender.netlink.request(Cmd.FLOW_DEL, direct.flow_name("main", 0))
        data = data[:16]
    else:
        s.pair.sender.netlink.request(Cmd.SESSION_ADD, direct.signing(successor))
        s.send(data[16:])
    assert s.listener.take(len(data)) == data


@pytest.mark.icount
@each_scheme
@pytest.mark.exhaustive
def test_flood(stream, scheme):
    """Ten forgeries go ahead of each packet. A block's first copy of its seal is lost as well."""
    s, data, rng = stream(4, scheme), payloads(128, 1024), random.Random(1)
    packets = s.intercept(data)
    if scheme != SAIDA:
        packets.remove(next(p for p in packets if p.dport == CONTROL_PORT and p.payload[5] == SEAL))
    frames, forged = [], 0
    for packet in packets:
        if packet.dport == PORT:
            frames += flood.near_misses(rng, packet, 10)
            forged += 10
        frames.append(packet.frame())
    before, samples = s.pair.receiver.netlink.net_counters(), []
    for start in range(0, len(frames), 100):
        s.inject(frames[start : start + 100])
        samples.append(held_bytes(s.pair.receiver))

    assert s.listener.take(len(data)) == data
    s.pair.wait_empty()
    counts, after = s.received.read(), s.pair.receiver.netlink.net_counters()
    assert not s.listener.drain()
    assert 0 < max(samples) <= 8 * MIB and after["queue_limit"] == before["queue_limit"]
    assert counts["verified"] == len(data)
    assert sum(counts[name] for name in OUTCOMES["verify"]) == len(data) + forged


@pytest.mark.icount
@pytest.mark.exhaustive
def test_a_full_queue_gives_up_the_oldest(stream):
    s, data, rng = stream(4, EMSS), payloads(64, 1024), random.Random(1)
    packets = s.intercept(data)
    half = packets.index(data_of(packets)[32])
    s.inject(packets[:half])
    s.inject([data_of(packets)[0].replace(payload=rng.randbytes(1024)) for _ in range(4000)])
    assert 7 * MIB < held_bytes(s.pair.receiver) <= 8 * MIB
    s.inject(packets[half:])
    assert s.listener.take(32) == data[32:]
    s.received.expect(verified=32, unverifiable=4032)


@each_scheme
@pytest.mark.exhaustive
def test_mutants(stream, scheme):
    s, data, rng = stream(6, scheme, size=16), payloads(21), random.Random(scheme)
    packets = s.intercept(data)
    mutants = []
    for packet in rng.choices(packets[1:], k=300):
        if packet.dport == CONTROL_PORT:
            mutants.append(packet.replace(payload=damage(rng, packet.payload, 64)))
        else:
            mutants.append(flood.with_proof(packet, damage(rng, flood.proof_of(packet), 64)))
    s.inject(mutants)
    s.pair.wait_empty()
    s.inject(packets)
    s.pair.wait_empty()
    assert sorted(s.listener.take(len(data))) == sorted(data)


@pytest.mark.icount
@pytest.mark.timed
@each_scheme
def test_the_last_packets_are_verified_within_the_period(lab, stream, scheme):
    """EMSS's also leave at once."""
    s = stream(4, scheme, period_us=50_000)
    s.send([b"the stream exists"])
    s.received.expect(verified=1)
    s.listener.drain()
    with contextlib.closing(Wire(s.pair.receiver)) as wire:
        start = time.time_ns()
        s.send(payloads(5))
        left = [frame for frame in wire.frames() if Datagram.parse(frame).dport == PORT]
        assert len(left) == (5 if scheme == EMSS else 0)
        assert s.listener.take(5) == payloads(5)
        assert time.time_ns() - start < 55 * MS


@pytest.mark.icount
@pytest.mark.timed
@pytest.mark.exhaustive
def test_configured_flows_roll_over_without_loss(lab):
    flows = [
        Flow(name, scheme=name, session_lifetime="6s", block_period="200ms") for name in DEFERRED
    ]
    sender, receiver = lab.add_hosts("sender", "receiver")
    lab.protect(flows, sender, receiver)
    streams = [Streams(lab, flow, receiver, sender, rate=50) for flow in flows]
    first = receiver.netlink.sessions()
    wait_until(lambda: not first & sender.netlink.sessions(), "every flow to roll over", 60)
    for each in streams:
        each.flow_on()
        each.expect_no_loss()
