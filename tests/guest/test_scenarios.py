# SPDX-License-Identifier: GPL-2.0
"""The corpus against the module, and a sender's rules.

Scenarios with pauses run where the clock counts instructions. There they keep their times on any
machine, and a pause costs next to nothing.
"""

import collections
import contextlib
import itertools
import socket
import struct
import time

import pytest
from harness.direct import (
    GROUP,
    MIB,
    PORT,
    Pair,
    held_bytes,
    new_session,
    sign_flow,
    signing,
    u8,
)
from harness.frames import CONTROL_PORT, Wire
from harness.netlink import Attr, Cmd
from harness.network import SO_TIMESTAMPNS
from harness.rig import ifindex, join
from harness.sockets import Listener, payloads
from harness.target import Target, frame
from harness.trace import Trace
from harness.wait import TIMEOUT, settle, wait_until
from reference.scenarios import SCENARIOS
from reference.script import HEARD, MS, SECOND, VERIFIED, flows
from reference.verifier import Datagram, Proof

TIMED = [pytest.mark.icount, pytest.mark.timed]
# Time to sign a timed scenario's packets, and to load its sessions.
LEAD = 3 * SECOND


class Stage:
    """One receiver with every flow of the corpus, and a second interface."""

    def __init__(self, lab, closing):
        self.epoch = time.time_ns() // SECOND * SECOND
        sections = {name: flow.keys() for name, flow in flows(self.epoch).items()}
        sections["hors"]["clock"] = "system"
        self.target = closing(Target(lab, **sections))
        self.host, self.groups = self.target.host, (f"239.200.0.{n}" for n in itertools.count(10))
        # The end that comes up last has its carrier, and can send, at once.
        self.host.ip(
            "link add feed type veth peer name eth1", "link set eth1 up", "link set feed up"
        )
        self.second = ifindex(self.host, "eth1")
        feed = closing(self.host.socket(socket.AF_PACKET, socket.SOCK_RAW, 0))
        feed.bind(("feed", 0))
        self.wires = self.target.wire.sock, feed
        self.trace = closing(Trace(self.host))

    def listen(self, group, port):
        listener = Listener(self.host, group, port)
        join(listener.sock, group, self.second)
        return listener

    def play(self, script, timed):
        frames = [frame(step.packet.ip()) for step in script.steps]
        for session in script.sessions:
            self.target.load(session, 4)
        assert not timed or time.time_ns() < script.start, "LEAD is too short"
        for step, data in zip(script.steps, frames, strict=True):
            if (early := step.time - time.time_ns()) > 0:
                time.sleep(early / SECOND)
            self.wires[step.interface].send(data)

    def control_refused(self):
        return self.host.netlink.net_counters()["control_refused"]

    def drops(self, flow, group):
        return collections.Counter(
            (event["source"], event["destination"], event["reason"])
            for event in self.trace.read()
            if event["flow"] == flow and f":{group}]" in event["destination"]
        )


@pytest.fixture(scope="module")
def stage(shared_lab):
    with contextlib.ExitStack() as cleanup:
        yield Stage(shared_lab, lambda thing: cleanup.enter_context(contextlib.closing(thing)))


def as_traced(step):
    packet = step.packet
    ends = (packet.src, packet.sport), (packet.dst, packet.dport)
    return *(f"[::ffff:{address}]:{port}" for address, port in ends), step.live


@pytest.mark.parametrize(
    "scenario", [pytest.param(s, id=s.name, marks=TIMED if s.timed else []) for s in SCENARIOS]
)
def test_receiver(lab, stage, scenario):
    """A packet that verifies is known by its payload, and any other by its port in the trace."""
    group, port = next(stage.groups), stage.target.ports[scenario.flow]
    listeners = {port + n: lab.closing(stage.listen(group, port + n)) for n in (0, 1)}
    # What a scenario that failed has left waiting must not count in this one.
    wait_until(lambda: not held_bytes(stage.host), "the receiver to hold nothing")
    tally, refused = stage.target.tally(scenario.flow), stage.control_refused()
    start = time.time_ns() + (LEAD if scenario.timed else 0)
    script = scenario.script(stage.epoch, start, group, port)
    stage.play(script, scenario.timed)

    data = [step for step in script.steps if step.payload is not None]
    dropped = collections.Counter(as_traced(step) for step in data if step.live != VERIFIED)
    drops = settle(
        lambda: stage.drops(scenario.flow, group), lambda d: d.total() >= dropped.total()
    )
    assert drops == dropped
    for port, listener in listeners.items():
        wanted = [s.payload for s in data if s.live == VERIFIED and s.packet.dport == port]
        assert sorted(listener.take(len(wanted))) == sorted(wanted)
    wait_until(lambda: not held_bytes(stage.host), "the receiver to hold nothing")
    tally.expect(**script.expected_counters("live"))
    assert not any(listener.drain() for listener in listeners.values())
    refused += sum(step.payload is None and step.live != HEARD for step in script.steps)
    assert settle(stage.control_refused, lambda now: now >= refused) == refused


def test_a_datagram_that_ip_cannot_carry_with_its_proof_is_listed(lab):
    pair, session, data = Pair(lab), new_session(), payloads(1, 65400)
    pair.sender.netlink.request(Cmd.FLOW_SET, sign_flow() | {Attr.OVERSIZE: u8(1)})
    pair.sender.netlink.request(Cmd.SESSION_ADD, signing(session))
    pair.verify(session)
    listener, sent, received = pair.listen(4), pair.sender_tally(), pair.tally()
    pair.socket(4).send(data[0])
    sent.expect(signed=1, manifests=1)
    received.expect(verified=1, manifests=1)
    assert listener.take(1) == data


@pytest.mark.icount
@pytest.mark.timed
def test_a_new_session_is_announced_at_gaps_that_double(lab):
    pair = Pair(lab)
    pair.sign(new_session(), size=8)
    sock = pair.listen(4, CONTROL_PORT).sock
    sock.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, 1)
    sock.settimeout(TIMEOUT)
    sender = pair.socket(4)
    times = [time.time_ns()]
    for payload in payloads(8):
        sender.send(payload)
    gaps = [0, 10, 20, 40, 80, 160, 250]
    for gap in gaps:
        message, ((_, _, stamp),), _, _ = sock.recvmsg(2048, 64)
        assert message.startswith(b"FSIG\x01\x80")
        seconds, nanoseconds = struct.unpack("qq", stamp)
        times.append(seconds * SECOND + nanoseconds)
        # The timer gives a packet some time to come and bring the announcement with it.
        assert gap - 3 < (times[-1] - times[-2]) / MS < 1.25 * gap + 5


@pytest.mark.icount
@pytest.mark.timed
def test_a_block_closes_at_4_mib(lab):
    pair, size = Pair(lab, mtu=9600), 8900
    pair.sign(new_session(), size=1024, period_us=1_000_000)
    wire, sock, tally = lab.closing(Wire(pair.receiver)), pair.socket(4), pair.sender_tally()
    for _ in range(500):
        sock.send(bytes(size))
    (first,) = wire.take(1, GROUP[4], PORT)
    count = Proof(Datagram(first.frame()[14:]).proof()).fields.number(2)
    # The module counts the whole buffer of each packet.
    assert MIB < count * size <= 4 * MIB + size
    tally.expect(signed=500)
