# SPDX-License-Identifier: GPL-2.0
"""TV-HORS between two modules, and between a module and the Python reference."""

import collections
import contextlib
import itertools
import os
import random
import signal
import socket
import struct
import time

import pytest
from harness import kernel, samples
from harness.frames import CONTROL_PORT, Datagram, is_fragment
from harness.netlink import Attr
from harness.rig import is_to
from harness.sockets import payloads
from harness.target import Target
from harness.timed import BEACON, DIGESTS, PIECE, Link, Station, hors_flow, sessions
from harness.traffic import SO_TIMESTAMPNS
from harness.wait import KEYGEN_TIMEOUT, wait_until
from reference import hors_signer, signer, verifier
from reference.forgeries import flip
from reference.signer import SECOND

timed, icount, exhaustive = pytest.mark.timed, pytest.mark.icount, pytest.mark.exhaustive
MS = SECOND // 1000
SCHEMES = {"each": 3, "tree": 1, "manifest": 4}


@pytest.fixture(scope="module")
def link(shared_lab):
    blocks = {"block_size": 4, "block_period": "1s"}
    flows = [hors_flow(s, scheme=s, **{} if s == "each" else blocks) for s in SCHEMES]
    with contextlib.closing(Link(shared_lab, *flows)) as link:
        yield link


@pytest.fixture(scope="module")
def target(shared_lab):
    with contextlib.closing(Target(shared_lab, main={})) as target:
        yield target


class Recording:
    """What the forger's host hears of a channel, as (time, Datagram)."""

    def __init__(self, lab, channel):
        self.sock, self.channel, self.heard = lab.wire().sock, channel, []
        self.sock.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, 1)

    def until(self, done):
        deadline = time.monotonic() + 20
        while not done():
            assert time.monotonic() < deadline, "the stream did not send what was awaited"
            frame, stamps, *_ = self.sock.recvmsg(2048, 64)
            if is_to(frame, self.channel.group):
                assert not is_fragment(frame)
                seconds, rest = struct.unpack("qq", stamps[0][2])
                if packet := Datagram.parse(frame):
                    self.heard.append((seconds * SECOND + rest, packet))

    @property
    def newest(self):
        return [packet for _, packet in self.heard[-1:]]

    def data(self):
        return [(at, packet) for at, packet in self.heard if packet.dport == self.channel.port]

    def control(self, kind=None):
        found = [(at, packet) for at, packet in self.heard if packet.dport == CONTROL_PORT]
        return [(at, packet) for at, packet in found if kind in (None, packet.payload[5])]


def epoch_of(packet):
    """The session and epoch of a packet under `each`, whose proof ends in its signature."""
    proof = packet.surplus[-210:]
    return proof[2:10], int.from_bytes(proof[30:34])


@timed
@pytest.mark.parametrize("scheme", SCHEMES)
def test_delivery(lab, link, version, scheme):
    link.expect_delivery(link.primed(version, scheme), 3 if scheme == "each" else 12)


@timed
def test_show(lab, link):
    link.primed(4, "each")
    sending, receiving = (sessions(host, "each")[0] for host in link.hosts)
    for session, most in (sending, 32 << 20), (receiving, 1 << 20):
        chains = session["chains"]
        assert session["signature"] == "hors"
        assert (chains["epoch_us"], chains["lanes"], chains["ready"]) == (160_000, 11, True)
        assert chains["slack_us"] >= 1_000_000 and 0 < chains["memory_bytes"] <= most
    clock = receiving["clock"]
    assert (clock["source"], clock["problem"]) == ("sync", None) and "clock" not in sending
    assert clock["age_us"] > 0 and 0 < clock["width_us"] < receiving["chains"]["slack_us"]
    text = link.receiver.flowsig("show").stdout
    assert "chains: epoch 160ms" in text and "clock: sync, bound " in text


@timed
@pytest.mark.parametrize("scheme, version", [("each", 4), ("tree", 6), ("manifest", 4)])
def test_python_verifies_the_module(lab, link, version, scheme):
    """It gets only the parity pieces, and takes a packet's time of capture as its bound."""
    channel, data = link.channel(version, scheme), payloads(4, 48)
    recording, receiver = Recording(lab, channel), verifier.Receiver(lab.identity.public)
    channel.send(data)
    recording.until(lambda: len(recording.data()) == len(data))
    for at, packet in recording.control(128):
        receiver.announce(packet.payload, at)
    if scheme == "manifest":
        header = recording.control(4)[0][1].payload[4:]
    else:
        header = verifier.Datagram(recording.data()[0][1].frame()[14:]).proof()
    session = receiver.sessions[verifier.Proof(header).session]
    assert session.scheme == SCHEMES[scheme]

    def last_piece():
        message = recording.newest[0].payload
        return message[5:14] == b"\x81" + session.hash[:8] and message[18] == 2 * session.key.k - 1

    recording.until(last_piece)
    recording.until(lambda: recording.control(BEACON))
    for at, packet in recording.control(PIECE):
        if packet.payload[6:14] == session.hash[:8] and packet.payload[18] >= session.key.k:
            receiver.control(packet.frame()[14:], at)
    for at, packet in recording.control(4)[:1] + recording.control(BEACON)[:1]:
        receiver.control(packet.frame()[14:], at)
    assert [receiver.accept(p.frame()[14:], at)[0] for at, p in recording.data()] == data
    if scheme == "each":
        assert max(len(packet.surplus) for _, packet in recording.data()) <= 220


@icount
@timed
def test_python_verifies_the_modules_digest_lists(lab):
    """One names all that a receiver needs of the next session, and none is sent at the start."""
    link = lab.closing(Link(lab, hors_flow(session_lifetime="6s")))
    channel, receiver = link.channel(4), verifier.Receiver(lab.identity.public)
    recording = Recording(lab, channel)
    channel.send([b"start"])
    recording.until(lambda: len(recording.control(PIECE)) >= 50)
    assert not recording.control(DIGESTS)
    # Those of the session's own checkpoints have only its 50 pieces.
    longer = 14 + 50 * 8 + 180
    recording.until(lambda: any(len(p.payload) > longer for _, p in recording.control(DIGESTS)))
    at, message = recording.heard[-1][0], recording.heard[-1][1].payload
    for when, packet in recording.control(128) + recording.control(PIECE):
        receiver.control(packet.frame()[14:], when)
    session = receiver.sessions[message[6:14]]
    missing = set(session.key.digests(session, message[14:], at))

    found = []

    def all_came():
        found.extend(p.payload for p in recording.newest if digest(p.payload) in missing)
        missing.difference_update(map(digest, found))
        return not missing

    def digest(payload):
        return signer.sha(b"\x29", payload)[:8]

    recording.until(all_came)
    kinds = collections.Counter(payload[5] for payload in found)
    assert (kinds[128], kinds[PIECE]) == (1, 50)
    assert len({payload[6:14] for payload in found} - {message[6:14]}) == 1


@timed
def test_too_fast_a_sender_is_queued_then_dropped(lab, link):
    channel, data = link.primed(4, "each"), payloads(40, 48)
    recording, listener = Recording(lab, channel), channel.listen(link.receiver)
    sent, received = channel.sender_tally(), channel.tally(link.receiver)
    lost = link.sender.netlink.net_counters()["queue_limit"]
    channel.send(data)
    wait_until(lambda: sum(map(sent.read().get, ("signed", "dropped"))) == 40, "the queue to empty")
    signed = sent.read()["signed"]
    assert 3 < signed < 30, "more than a burst, and fewer than all"
    sent.expect(signed=signed, dropped=40 - signed)
    assert link.sender.netlink.net_counters()["queue_limit"] == lost + 40 - signed
    received.expect(verified=signed)
    got = listener.take(signed)
    assert got == [payload for payload in data if payload in got]
    recording.until(lambda: len(recording.data()) == signed)
    assert len({epoch_of(packet) for _, packet in recording.data()}) == signed
    link.expect_delivery(channel, 1)


@timed
def test_streams_of_a_flow_never_share_an_epoch(lab, link):
    channels = [link.primed(version, "each") for version in (4, 6)]
    recordings = [Recording(lab, channel) for channel in channels]
    for payload, channel in itertools.product(payloads(2, 48), channels):
        channel.send([payload])
    for recording in recordings:
        recording.until(lambda recording=recording: len(recording.data()) == 2)
    assert len({epoch_of(packet) for r in recordings for _, packet in r.data()}) == 4


@timed
def test_packet_held_back_is_refused(lab, link):
    channel = link.primed(6, "each")
    listener, tally = channel.listen(link.receiver), channel.tally(link.receiver)
    recording = Recording(lab, channel)
    with link.receiver.deafened():
        channel.send([b"held", b"prompt"])
        recording.until(lambda: len(recording.data()) == 2)
    (at, held), (_, prompt) = recording.data()
    lab.inject([prompt])
    tally.expect(verified=1)
    # 11 lanes of 160 ms, which is well inside max_age.
    wait_until(lambda: time.time_ns() > at + 11 * 160 * MS, "its epoch to close")
    lab.inject([held])
    tally.expect(verified=1, stale=1)
    assert listener.drain() == [b"prompt"]


@timed
def test_module_verifies_python(lab, target, version):

    station = Station(lab, target, version).start(Attr.BOUND, Attr.READY)
    packets = [station.packet() for _ in range(3)]
    genuine = packets[1]
    altered = [genuine.replace(payload=b"other"), genuine.replace(sport=1)] + [
        genuine.with_proof(signature=flip(genuine.proof.signature, at)) for at in (0, 4, 20, 179)
    ]
    station.expect(altered + packets[::-1] + [genuine], packets, forged=6, replayed=1)


@timed
def test_forged_pieces_do_not_stop_a_joiner(lab, target):
    station = Station(lab, target, 4)
    target.load(station.session, 4)
    station.wait_for(Attr.BOUND)
    m = station.present() - station.LANES - 2
    pieces = hors_signer.pieces(station.session, m)
    last, *others = random.Random(1).sample(pieces, len(pieces) // 2)
    later = last[:14] + (m + 9).to_bytes(4) + last[18:]
    forged = [later, flip(last, 18), flip(last, 100), flip(last, -1), last[:-1], last[:19]]
    target.send(station.control(forged + others + forged + others[:1]))
    station.expect([station.packet()], unverifiable=1)
    assert not station.shown()["chains"]["ready"]
    target.send(station.control([last]))
    station.expect_delivery()


@timed
def test_recording_forger(lab, target):
    station = Station(lab, target, 4).start(Attr.BOUND, Attr.READY)
    chains, forger = station.chains, hors_signer.Recorder(station.session)
    # With a checkpoint it can sign anything, but only in epochs that never sign or have closed.
    closed = station.present() - station.LANES
    for m in station.LANES - 1, closed:
        forger.learn(chains.checkpoint(m))
    station.expect([station.packet(forger.signer(station.LANES - 1))], forged=1)
    station.expect([station.packet(forger.signer(closed))], stale=1)

    for _ in range(2):
        epoch = station.next_epoch()
        genuine = station.packet(forger.watch(chains.signer(epoch)))
        forged = [station.packet(forger.signer(epoch)) for _ in range(8)]
        station.expect([*forged[:4], genuine, *forged[4:]], [genuine], forged=8)
    # Even a perfect second signature, as one who chose the payloads might piece together.
    station.expect([station.packet(chains.signer(epoch))], forged=1)
    station.expect([station.packet(chains.signer(chains.epochs - 1))], stale=1)
    station.expect_delivery()


@timed
def test_beacons(lab, target):
    station = Station(lab, target, 6).start(Attr.BOUND, Attr.READY)
    netlink = target.host.netlink
    good = hors_signer.beacon(station.session, station.present() - 1)
    early = hors_signer.beacon(station.session, station.chains.epochs - 1)
    before = netlink.net_counters()["control_refused"]
    target.send(station.control([flip(good, -1), good[:-1], good + b"\0", early, good, good]))
    station.expect_delivery()
    assert netlink.net_counters()["control_refused"] == before + 4


@timed
def test_either_daemon_restarts(lab):
    link = lab.closing(Link(lab, hors_flow(session_lifetime="18s")))
    channel = link.primed(4)
    sink, tally = channel.sink(link.receiver), channel.tally(link.receiver)
    source = channel.source(4, 48)
    link.receiver.daemon.stop(signal.SIGKILL)
    sink.wait_more(1)
    link.receiver.daemon.start()
    old = {session["id"] for session in sessions(link.sender)}
    link.sender.daemon.stop(signal.SIGKILL)
    sink.wait_more(1)
    link.sender.daemon.start()

    def taken_over():
        return any(s["id"] not in old and not s["waiting"] for s in sessions(link.sender))

    wait_until(taken_over, "the new daemon's session to take over")
    sink.wait_more(2)
    count = source.stop()
    tally.expect(verified=count)
    sink.expect_all(count)


@pytest.mark.unloads
def test_unload_with_sessions_live(lab):
    """Slow enough for any kernel."""
    lab.stop()
    flow = hors_flow(verify={"max_age": "120s"}, rate=1, slack="8s", session_lifetime="90s")
    link = lab.closing(Link(lab, flow))
    for version in 4, 6:
        channel = link.channel(version)
        sink, source = channel.sink(link.receiver), channel.source(1, 48)
        wait_until(sink.count, "a packet to be verified", KEYGEN_TIMEOUT)
        source.stop()
        # This leaves packets in the queue, and pieces and beacons on the timer.
        channel.send(payloads(8, 48))
        kernel.unload_module()
        for host in link.hosts:
            host.forget_module()
        kernel.load_module()
        for host in link.hosts:
            host.daemon.stop()
            host.daemon.start()


@icount
@timed
def test_no_added_delay_and_paced_pieces(lab):
    link = lab.closing(Link(lab, hors_flow(rate=10, slack="500ms", session_lifetime="12s")))
    link.primed(4)
    channel = link.channel(6)
    recording, sink = Recording(lab, channel), channel.sink(link.receiver)
    source = channel.source(8, 48, count=16)
    os.sched_setscheduler(source.process.pid, os.SCHED_FIFO, os.sched_param(1))
    time.sleep(2.5)
    sink.expect_all(16)
    # The first also starts the stream.
    delays = [arrival.arrived - arrival.sent for arrival in sink.arrivals()[1:]]
    print("delays in ns:", delays)
    assert max(delays) < MS // 5

    recording.until(lambda: len(recording.data()) == 16)
    pieces = recording.control(PIECE)[:50]
    assert [packet.payload[18] for _, packet in pieces] == list(range(50))
    assert max(len(packet.frame()) - 14 for _, packet in pieces) <= 1280
    gaps = [b - a for (a, _), (b, _) in itertools.pairwise(pieces)]
    assert min(gaps) > 2 * MS and sum(gaps) < SECOND


@icount
@timed
def test_late_joiner(lab):
    """It joins just after a checkpoint, and gets four in five of the stream's packets."""
    flow = hors_flow(rate=2, slack="2s", session_lifetime="60s")
    link = lab.closing(Link(lab, flow))
    channel = link.channel(4)
    recording = Recording(lab, channel)
    channel.source(2, 48)
    link.receiver.nft(f"""table inet lossy {{ chain input {{
        type filter hook prerouting priority -400;
        ip daddr {channel.group} numgen inc mod 5 0 drop; }}; }}""")
    # 11 lanes of 400 ms make 50 pieces. The second checkpoint ends at epoch 32, the third at 54.
    last = b"\x81" + (32).to_bytes(4) + bytes([49])
    recording.until(
        lambda: any(p.payload[5:6] + p.payload[14:19] == last for p in recording.newest)
    )
    (piece,) = recording.newest
    joined, sink, wire = time.time_ns(), channel.sink(link.receiver), lab.wire()
    assert not link.receiver.netlink.sessions() or not sessions(link.receiver)[0]["chains"]["ready"]

    rng = random.Random(1)
    while not sink.count() and time.time_ns() < joined + 11 * SECOND:
        heads = (m.to_bytes(4) + bytes([rng.randrange(50)]) for m in (54, 76))
        forged = (piece.payload[:14] + head + piece.payload[19:] for head in heads)
        wire.inject(piece.replace(payload=message) for message in forged)
        time.sleep(0.1)
    assert sink.count() and time.time_ns() - joined <= 10 * SECOND
    assert len(sessions(link.sender)) == 1, "no new session helped it"


@exhaustive
@icount
@timed
@pytest.mark.soak
@pytest.mark.parametrize("rate, version", [(50, 4), (200, 6)])
def test_roll_overs_with_loss_reordering_and_silence(lab, rate, version):
    data = samples.udp_payloads("c37118-UNICAST") if rate == 50 else payloads(4000, 48)
    data = itertools.cycle(data)
    flow = hors_flow(rate=rate, slack="100ms", session_lifetime="12s")
    link = lab.closing(Link(lab, flow))
    channel = link.primed(version)
    verified, plain = channel.listen(link.receiver), channel.listen(lab.plain)
    sent, received = channel.sender_tally(), channel.tally(link.receiver)
    wire, count = lab.wire(), 0

    def send_for(seconds):
        start = time.monotonic()
        for index in range(seconds * rate):
            time.sleep(max(0, start + index / rate - time.monotonic()))
            channel.sock.send(next(data))
        return seconds * rate

    with link.sender.netem("loss 30% delay 20ms 20ms"):
        count += send_for(18)
        time.sleep(60)
        count += send_for(2)
    sent.expect(signed=count)
    arrived = plain.drain()
    assert 0.6 * count < len(arrived) < 0.8 * count
    received.expect(verified=len(arrived))
    assert collections.Counter(verified.drain()) == collections.Counter(arrived)

    epochs = [epoch_of(packet) for packet in wire.take(len(arrived), channel.group, channel.port)]
    assert len(set(epochs)) == len(epochs)
    assert len({session for session, _ in epochs[: -2 * rate]}) >= 3
    assert any(a[0] == b[0] and a[1] > b[1] for a, b in itertools.pairwise(epochs))
