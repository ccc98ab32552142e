# SPDX-License-Identifier: GPL-2.0
"""This tree and the first release work together, for configs that use nothing new.

A kernel holds one flowsig.ko at a time, so a stream crosses between them as a recording. Counters
are read through the programs, since the harness knows only those of this tree.
"""

import contextlib
import json
import math
import os
import re
import socket
import struct
import time
from pathlib import Path

import dpkt
import pytest
from harness import BUILD, kernel
from harness.daemon import Daemon
from harness.frames import CONTROL_PORT, Datagram
from harness.lab import OUTCOMES, Channel, Flow
from harness.netlink import Attr
from harness.network import SO_TIMESTAMPNS
from harness.sockets import Listener, payloads
from harness.timed import PIECE, clock_stepped, hors_flow
from harness.wait import TIMEOUT, wait_until
from reference.signer import SECOND
from reference.verifier import Session

pytestmark = [pytest.mark.unloads, pytest.mark.timed]
ANNOUNCEMENT = 128
BLOCK = 4
BLOCKS = {"block_size": BLOCK, "block_period": "1s"}
# A replay's receiver starts this long before the recording, which max_age must allow.
LEAD = 60 * SECOND
PATIENT = {"max_age": "120s"}
HORS = {"slack": "3s", "session_lifetime": "60s"}


class Release:
    def __init__(self, programs, module):
        self.programs, self.module = programs, module

    def flowsig(self, host, *args):
        return host.run(self.programs / "flowsig", *args).stdout

    def flows(self, host):
        shown = json.loads(self.flowsig(host, "-j", "show"))
        return {flow["name"]: flow for flow in shown["flows"]}

    def outcomes(self, host):
        """By flow, those that are not zero."""
        return {
            name: {key: n for key in OUTCOMES["verify"] if (n := flow["counters"].get(key))}
            for name, flow in self.flows(host).items()
        }


class ReleaseDaemon(Daemon):
    def __init__(self, release, host, sections):
        self.release = release
        super().__init__(host, "".join(sections), wait=False)

    def start(self, wait=True):
        super().start(wait, self.release.programs / "flowsigd")


@pytest.fixture
def releases():
    present, first = Path(os.environ["FLOWSIG_MODULE"]), BUILD / "release/build"
    if kernel.older_than(6, 1):
        pytest.skip("the first release needs Linux 6.1")
    if not first.exists():
        pytest.skip("scripts/release did not find the first release in this checkout")
    return {
        "present": Release(BUILD, present),
        "first": Release(first, first / present.parent.name / present.name),
    }


def swap_module(lab, release):
    lab.stop()
    kernel.unload_module()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FLOWSIG_MODULE", str(release.module))
        kernel.load_module()
    build_id = Path("/sys/module/flowsig/notes/.note.gnu.build-id").read_bytes()
    assert build_id in release.module.read_bytes()


@pytest.fixture
def hosts_on(lab, releases):
    """New hosts under a release's module, for the length of a `with`."""

    @contextlib.contextmanager
    def hosts_on(release, *names):
        swap_module(lab, release)
        with contextlib.ExitStack() as stack:
            hosts = lab.network.add_hosts(*names)
            for host in hosts:
                stack.callback(host.close)
            try:
                yield hosts
            finally:
                for host in (host for host in hosts if host.daemon):
                    print(f"flowsigd on {host.name}:\n{host.daemon.log()[-2000:]}")

    yield hosts_on
    swap_module(lab, releases["present"])


class Recorder:
    """What reaches the forger's host, as (time, Datagram)."""

    def __init__(self, lab):
        self.sock = lab.wire().sock
        self.sock.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, 1)

    def until(self, done):
        heard, deadline = [], time.monotonic() + TIMEOUT
        while not done([packet for _, packet in heard]):
            assert time.monotonic() < deadline, "the sender did not send what was awaited"
            frame, stamps, *_ = self.sock.recvmsg(2048, 64)
            if packet := Datagram.parse(frame):
                seconds, rest = struct.unpack("qq", stamps[0][2])
                heard.append((seconds * SECOND + rest, packet))
        return heard


def kind(packet):
    return packet.payload[5] if packet.dport == CONTROL_PORT else None


def holds_checkpoint(packets):
    """Whether all the pieces of one have come: twice as many as it has shares."""
    pieces = [packet.payload for packet in packets if kind(packet) == PIECE]
    if not pieces:
        return False
    announced = {p.payload[6:14]: p.payload for p in packets if kind(p) == ANNOUNCEMENT}
    size = Session(announced[pieces[0][6:14]]).key.size
    return len(pieces) >= 2 * math.ceil(size / 1149)


def record(lab, release, host, flows, data):
    """Returns the streams, the control packets that open their sessions, and what follows."""
    daemon = ReleaseDaemon(release, host, (flow.sign_section(lab.identity) for flow in flows))
    daemon.wait_ready()
    recorder = Recorder(lab)
    for flow in flows:
        Channel(lab, flow, 4, host).send(data[:BLOCK])
    opening = [(at, p) for at, p in recorder.until(holds_checkpoint) if kind(p)]

    channels = [Channel(lab, flow, version, host) for flow in flows for version in (4, 6)]
    ends = {(channel.group, channel.port) for channel in channels}
    for channel in channels:
        channel.send(data)
    wanted = len(channels) * len(data)
    rest = recorder.until(lambda heard: sum((p.dst, p.dport) in ends for p in heard) == wanted)
    return channels, opening, [(at, p) for at, p in rest if kind(p) or (p.dst, p.dport) in ends]


def has_checkpoint(host):
    netlink = host.netlink
    return any(Attr.READY in netlink.session_attrs(session) for session in netlink.sessions())


@pytest.mark.parametrize("signs, verifies", [("first", "present"), ("present", "first")])
def test_each_verifies_the_stream_of_the_other(lab, releases, hosts_on, tmp_path, signs, verifies):
    signer, verifier, data = releases[signs], releases[verifies], payloads(BLOCK)
    flows = [
        Flow("tree", PATIENT, **BLOCKS),
        Flow("manifest", PATIENT, scheme="manifest", **BLOCKS),
        hors_flow("hors", PATIENT | {"clock": "system", "clock_error": "100ms"}, **HORS),
    ]
    with hosts_on(signer, "sender") as (sender,):
        channels, opening, rest = record(lab, signer, sender, flows, data)

    # The receiver's clock only ever goes forward, as if it had been there all along.
    with (
        hosts_on(verifier, "receiver") as (receiver,),
        clock_stepped(opening[0][0] - LEAD - time.time_ns()),
    ):
        sections = (flow.verify_section(lab.identity) for flow in flows)
        ReleaseDaemon(verifier, receiver, sections).wait_ready()
        listeners = [lab.closing(Listener(receiver, c.group, c.port)) for c in channels]
        # A host hears no announcement of a group that it has not joined.
        for group in {packet.dst for _, packet in opening}:
            lab.closing(Listener(receiver, group, 0))
        lab.inject(packet for _, packet in opening if kind(packet) == ANNOUNCEMENT)
        wait_until(lambda: len(receiver.netlink.sessions()) >= len(flows), "the sessions")
        lab.inject(packet for _, packet in opening if kind(packet) >= ANNOUNCEMENT)
        wait_until(lambda: has_checkpoint(receiver), "the checkpoint")

        wire = lab.wire()
        with clock_stepped(rest[0][0] - time.time_ns()):
            for when, packet in rest:
                time.sleep(max(0, when - time.time_ns()) / SECOND)
                wire.inject([packet])
            delivered = [listener.take(len(data), timeout=3) for listener in listeners]
            assert verifier.outcomes(receiver) == {f.name: {"verified": 2 * BLOCK} for f in flows}
            assert delivered == [data] * len(channels)

    # A capture of TV-HORS is no evidence, in either release.
    groups = {channel.group for channel in channels if channel.flow.name != "hors"}
    with (tmp_path / "live.pcap").open("wb") as file:
        writer = dpkt.pcap.Writer(file)
        for when, packet in rest:
            if packet.dst in groups:
                writer.writepkt(packet.frame(), when / SECOND)
    trust = "--trust", lab.identity.public
    report = verifier.flowsig(lab.plain, "-j", "verify", *trust, tmp_path / "live.pcap")
    assert json.loads(report)["counters"]["verified"] == len(groups) * BLOCK


def wait_delivery(channel, listeners):
    """A stream's first packets may come before its session, checkpoint or bound."""
    waiting = set(listeners)

    def delivered():
        channel.send(payloads(BLOCK))
        waiting.difference_update([each for each in waiting if each.take(1, timeout=0.5)])
        return not waiting

    wait_until(delivered, f"a packet of {channel.flow.name} at every receiver", 2 * TIMEOUT)


def expect_delivery(channel, listeners, data):
    channel.send(data)
    for listener in listeners:
        heard = []
        while data[-1] not in heard:
            assert (more := listener.take(1)), f"{channel.flow.name} was not delivered"
            heard += more
        assert heard[-len(data) :] == data


@pytest.mark.parametrize("programs, module", [("first", "present"), ("present", "first")])
def test_each_drives_the_module_of_the_other(lab, releases, hosts_on, programs, module):
    """The second receiver runs the module's own programs, so time sync crosses releases too."""
    ours, theirs = releases[programs], releases[module]
    flows = [Flow("effs", PATIENT, **BLOCKS), hors_flow("hors", {"clock": "sync"}, **HORS)]
    with hosts_on(theirs, "sender", "receiver", "native") as (sender, receiver, native):
        verifying = [flow.verify_section(lab.identity) for flow in flows]
        for daemon in [
            ReleaseDaemon(ours, sender, (flow.sign_section(lab.identity) for flow in flows)),
            ReleaseDaemon(ours, receiver, verifying),
            ReleaseDaemon(theirs, native, verifying),
        ]:
            daemon.wait_ready()

        for flow, version in zip(flows, (6, 4), strict=True):
            channel = Channel(lab, flow, version, sender)
            listeners = [channel.listen(host) for host in (receiver, native)]
            wait_delivery(channel, listeners)
            expect_delivery(channel, listeners, payloads(BLOCK, seed=1))

        # Both releases read the same from one module.
        shown, metrics = ours.flows(receiver), ours.flowsig(receiver, "metrics")
        for name, outcomes in theirs.outcomes(receiver).items():
            verified = outcomes["verified"]
            assert shown[name]["counters"]["verified"] == verified > BLOCK
            assert re.search(f'flow="{name}".*outcome="verified"}} {verified}\n', metrics)
        assert "clock: sync, bound" in ours.flowsig(receiver, "show")
        assert all(flow["counters"]["signed"] > BLOCK for flow in ours.flows(sender).values())

        bare = Channel(lab, flows[0], 4, lab.plain)
        listener = bare.listen(receiver)

        def expect_closed(unsigned):
            bare.send([b"refused"])
            wait_until(
                lambda: ours.outcomes(receiver)["effs"].get("unsigned") == unsigned, "a drop"
            )
            assert not listener.drain()

        expect_closed(1)
        ours.flowsig(receiver, "mode", "effs", "monitor")
        expect_delivery(bare, [listener], [b"monitored"])
        ours.flowsig(receiver, "mode", "effs", "enforce")
        expect_closed(3)
        ours.flowsig(receiver, "flush")
        assert not theirs.flows(receiver)
        expect_delivery(bare, [listener], [b"flushed"])
