# SPDX-License-Identifier: GPL-2.0
"""Packets that travel untouched, under a signed list that goes ahead of them."""

import collections
import contextlib
import itertools
import random
import socket
import struct
import time

import pytest
from harness.frames import CONTROL_PORT, Datagram, is_fragment
from harness.lab import Flow
from harness.sockets import payloads, sending_socket
from harness.target import STUDIO, Target
from harness.traffic import SO_TIMESTAMPNS
from reference import verifier
from reference.signer import HOUR, SECOND, Session

HEADERS = {4: 28, 6: 48}
MANIFEST_START = b"FSIG\x01\x04"


def is_manifest(packet):
    return packet.dport == CONTROL_PORT and packet.payload.startswith(MANIFEST_START)


def may_be_fragment(frame):
    """Only announcements, whose parts need an MTU of 1280. A first fragment speaks for the rest."""
    if frame[12:14] != b"\x08\x00":
        return False
    later = int.from_bytes(frame[20:22]) & 0x1FFF
    return later or frame[42:48] in (b"FSIG\x01\x80", b"FSIG\x01\x85")


def record(lab, channel, data, manifests):
    """Sends. Returns (time, frame, Datagram) for the group, once all copies have passed."""
    seen, missing = [], len(data) + 3 * manifests
    wire = lab.wire()
    wire.sock.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, 1)
    channel.send(data)
    while missing:
        frame, ((_, _, stamp),), _, _ = wire.sock.recvmsg(2048, 64)
        packet = Datagram.parse(frame)
        assert not is_fragment(frame) or may_be_fragment(frame)
        if packet and packet.dst == channel.group:
            seconds, nanoseconds = struct.unpack("qq", stamp)
            seen.append((seconds * SECOND + nanoseconds, frame, packet))
            missing -= packet.dport == channel.port or is_manifest(packet)
    return seen


@pytest.mark.parametrize("flow", ["manifest", "tree"])
def test_python_verifies_untouched_packets_in_wire_order(lab, version, flow):
    channel = lab.channel(version, flow)
    listener, sent, received = channel.listen(), channel.sender_tally(), channel.tally()
    data = [b"", b"1", b"twice", b"twice", *payloads(4, 1500 - HEADERS[version])] * 2
    python, accepted = verifier.Receiver(lab.identity.public, tolerance=HOUR), []
    for now, frame, packet in record(lab, channel, data, manifests=2):
        assert (packet.sport, packet.surplus) == (channel.sock.getsockname()[1], b"")
        if is_manifest(packet):
            python.manifest(frame[14:])
        elif packet.dport == CONTROL_PORT:
            python.announce(packet.payload, now)
        else:
            assert frame[14 + HEADERS[version] :] == data[len(accepted)]
            accepted.append(python.accept(frame[14:], now)[1].sequence)
    assert sorted(accepted) == list(range(accepted[0], accepted[0] + 16))
    assert listener.take(16) == data
    sent.expect(signed=16, blocks=2, manifests=2, fragmented=0)
    received.expect(verified=16, blocks=2, manifests=2, signature_checks=2, lost=0)


@pytest.mark.parametrize("flow", ["tree", "star", "each"])
def test_default_never_fragments_a_packet_that_fitted(lab, version, flow):
    channel = lab.channel(version, flow)
    verified, plain = channel.listen(), channel.listen(lab.plain)
    largest, count = 1500 - HEADERS[version], channel.flow.sign.get("block_size", 1)
    growth = len(channel.intercept(payloads(count))[0].surplus)
    assert len(plain.take(count)) == count
    wire, sent = lab.wire(), channel.sender_tally()
    # One packet of each block decides for all of it.
    sizes = [largest - growth + excess for excess in (-1, 0, 1, 2, growth)]
    data = [payload for size in sizes for payload in payloads(count - 1) + payloads(1, size)]
    channel.send(data)
    assert verified.take(len(data)) == data
    assert plain.take(len(data)) == data
    sent.expect(signed=len(data), manifests=3, fragmented=0)
    assert not any(map(is_fragment, wire.frames()))


def test_a_datagram_over_the_mtu_is_listed_whole(lab, version):
    channel = lab.channel(version, "tree")
    listener, sent = channel.listen(), channel.sender_tally()
    data = payloads(7, 2000) + payloads(1, 65507)
    channel.send(data)
    assert listener.take(8) == data
    sent.expect(signed=8, manifests=1, fragmented=8)


def test_mark_flow_with_one_copy(lab):
    flow = Flow("marked", {"max_age": "120s"}, 0x00100000, scheme="manifest", copies=1)
    sender, receiver = lab.add_hosts("sender", "receiver")
    lab.protect([flow], sender, receiver)
    for host, hook in ((sender, "output"), (receiver, "input")):
        host.nft(f"""table inet user {{ chain choose {{
            type filter hook {hook} priority 0
            udp dport {flow.ports[0]}-{flow.ports[-1]} meta mark set {flow.mark}
        }}; }}""")
    lab.prime(lab.channel(4, flow, sender), receiver)
    for version in (4, 6):
        channel, wire = lab.channel(version, flow, sender), lab.wire()
        listener, tally = channel.listen(receiver), channel.tally(receiver)
        sent = channel.sender_tally()
        lab.closing(sending_socket(lab.forger, channel.group, channel.port)).send(b"unsigned")
        channel.send(payloads(20))
        assert listener.take(20) == payloads(20)
        tally.expect(verified=20, unsigned=1)
        seen = [p for p in map(Datagram.parse, wire.frames()) if p and p.dst == channel.group]
        sent.expect(signed=20, manifests=sum(map(is_manifest, seen)))


@pytest.mark.icount
def test_cost_and_yield_at_10_percent_loss(lab, version):
    channel, blocks = lab.channel(version, "tree64"), 16
    listener, data = channel.listen(), payloads(64 * blocks, 1500 - HEADERS[version])
    with lab.receiver.deafened():
        seen = record(lab, channel, data, blocks)
    added = sum(len(frame) - 14 for _, frame, _ in seen) / (1500 * len(data)) - 1

    # Each kind has its own generator, so how they interleave does not change what is lost.
    losses = collections.defaultdict(lambda: random.Random(100 * version + len(losses)))
    kept = [
        (frame, packet)
        for _, frame, packet in seen
        if (packet.dport == channel.port or is_manifest(packet))
        and losses[packet.payload if is_manifest(packet) else "data"].random() >= 0.1
    ]
    arrived = [packet.payload for _, packet in kept if packet.dport == channel.port]
    assert 0.87 < len(arrived) / len(data) < 0.93
    assert len(kept) - len(arrived) < 3 * blocks
    lab.inject([frame for frame, _ in kept])
    delivered = listener.take(len(arrived))
    print(
        f"IPv{version}: {added:.2%} added; {len(delivered)} of {len(arrived)} verified; "
        f"{len(kept) - len(arrived)} of {3 * blocks} copies arrived"
    )
    assert added < 0.06
    assert set(delivered) <= set(arrived)
    assert len(set(delivered)) == len(delivered) >= 0.995 * len(arrived)


@pytest.mark.icount
def test_late_joiner(lab, version):
    channel = lab.channel(version)
    (late,) = lab.add_hosts("late")
    lab.protect([channel.flow], receiver=late)
    early = channel.sink()
    channel.source(200, 1448)
    early.wait_more(50)

    joined, tally = time.monotonic(), channel.tally(late)
    numbers = [struct.unpack_from("Q", got)[0] for got in channel.listen(late).take(70)]
    assert time.monotonic() - joined < 1
    assert numbers == list(range(numbers[0], numbers[0] + max(len(numbers), 70)))
    assert tally.read()["manifests"] > 0


@pytest.fixture(scope="module")
def target(shared_lab):
    flows = {"main": {}, "watch": {"mode": "monitor"}}
    with contextlib.closing(Target(shared_lab, **flows)) as target:
        yield target


class Stream:
    """The Python signer's, from a source address that no manifest has come from before."""

    sources = itertools.count(1)

    def __init__(self, target, version, flow="main", scheme=1):
        source = {4: "10.0.{}.1", 6: "fd00::{}:1"}[version].format(next(self.sources))
        self.template = target.template(version, flow).replace(src=source)
        self.session = target.load(Session(STUDIO, scheme), version)
        self.number, self.sequence = next(target.streams), 0

    def packets(self, count):
        first, self.sequence = self.sequence, self.sequence + count
        return [
            self.template.replace(payload=b"packet %d" % i) for i in range(first, first + count)
        ]

    def listed(self, count, packets=None, **fields):
        """The next block's manifest, and its packets."""
        block, fresh = self.sequence, self.packets(count)
        packets = packets or fresh
        return self.session.manifest(packets, self.number, block, **fields), packets

    def signed(self, count):
        block = self.sequence
        return self.session.sign(self.packets(count), self.number, block)


def expect_in_order(target, packets, delivered):
    tally = target.tally()
    target.send(packets)
    assert target.take(len(delivered)) == [packet.payload for packet in delivered]
    tally.expect(verified=len(delivered), lost=0)


def test_monitor_mode_counts_and_holds_nothing(target, version):
    manifest, packets = Stream(target, version, "watch").listed(3)
    tally = target.tally("watch")
    target.send([packets[0], manifest, packets[1], packets[2], packets[1]])
    assert target.take(4) == [packets[i].payload for i in (0, 1, 2, 1)]
    tally.expect(verified=3, replayed=1)


@pytest.mark.icount
@pytest.mark.parametrize("following", ["manifest", "tree"])
def test_order_is_kept_when_a_first_copy_is_lost(target, version, following):
    stream = Stream(target, version)
    (first, a), (repeated, b) = stream.listed(3), stream.listed(3)
    if following == "tree":
        ahead, c = [], stream.signed(3)
    else:
        *ahead, c = stream.listed(3)
    last, d = stream.listed(3)
    wire = [first, *a, *b, *ahead, *c, first, last, *d[:1], repeated, *d[1:]]
    expect_in_order(target, wire, a + b + c + d)


def test_unbound_streams_on_one_group_do_not_starve_each_other(lab):
    target = lab.closing(Target(lab, main={"bind_addresses": "off"}))
    session = target.load(Session(STUDIO, flags=1), 4)

    def listed(stream, block):
        packet = target.template(4).replace(payload=b"stream %d block %d" % (stream, block))
        return session.manifest([packet], stream, block), packet

    first, packet = listed(1, 0)
    # A newer stream whose packets were all lost, so that its manifests stay.
    crowd = [listed(2, block)[0] for block in range(70)]
    target.expect([first, *crowd, packet], [packet])


def test_a_manifest_that_no_flow_would_use_takes_no_memory(lab):
    target = lab.closing(Target(lab, main={"trust": f"{STUDIO.text} from 10.0.200.0/24"}))
    bound, unbound = (target.load(Session(STUDIO, flags=flags), 4) for flags in (0, 1))
    packet = target.template(4).replace(payload=b"listed")
    useless = [
        bound.manifest([packet.replace(src="10.0.201.1")], 1),
        bound.manifest([packet.replace(dport=9)], 2),
        unbound.manifest([packet], 3),
    ]
    target.expect([*useless, bound.manifest([packet], 4), packet], [packet])
    counters = target.host.netlink.net_counters()
    assert (counters["control_refused"], counters["verify_streams"]) == (3, 1)


def test_monitor_mode_leaves_a_damaged_packet_to_its_checksum(target, version):
    damaged, genuine = (p.in_payload() for p in Stream(target, version, "watch").signed(2))
    checksum = int.from_bytes(damaged.udp()[6:8])
    damaged = damaged.replace(payload=b"X" + damaged.payload[1:], udp_checksum=checksum)
    tally = target.tally("watch")
    target.send([damaged, genuine])
    tally.expect(forged=1, verified=1)
    assert target.take(1) == [b"packet 1"]
