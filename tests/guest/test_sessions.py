# SPDX-License-Identifier: GPL-2.0
"""Running streams survive late joins, restarts, reloads and roll-overs."""

import contextlib
import signal

import pytest
from harness.frames import Wire
from harness.lab import FLOWS, Flow
from harness.wait import KEYGEN_TIMEOUT, wait_until

RATE = 100


class Streams:
    """An IPv4 and an IPv6 stream at once, since the slow part is making the keys."""

    def __init__(self, lab, flow, receiver, sender=None, rate=RATE):
        self.lab = lab
        self.channels = [lab.channel(version, flow, sender) for version in (4, 6)]
        self.tally = self.channels[0].tally(receiver)
        self.sinks = [channel.sink(receiver) for channel in self.channels]
        self.sources = [channel.source(rate) for channel in self.channels]
        self.flow_on()

    def flow_on(self):
        for sink in self.sinks:
            sink.wait_more(20)

    def session(self):
        """The id of the session that signs now."""
        channel = self.channels[0]
        with contextlib.closing(Wire(self.lab.forger)) as wire:
            (packet,) = wire.take(1, channel.group, channel.port)
        assert packet.surplus, "the stream went unsigned"
        return packet.surplus[10:18]

    def outlast(self, session):
        wait_until(lambda: self.session() != session, "the next session", KEYGEN_TIMEOUT)
        self.flow_on()

    def expect_no_loss(self):
        counts = [source.stop() for source in self.sources]
        self.tally.expect(verified=sum(counts), lost=0)
        for sink, count in zip(self.sinks, counts, strict=True):
            sink.expect_all(count)


def test_first_packets_wait_for_their_session(lab, version):
    channel = lab.channel(version)
    (receiver,) = lab.add_hosts("new")
    lab.protect([channel.flow], receiver=receiver)
    sink, tally = channel.sink(receiver), channel.tally(receiver)
    assert not receiver.netlink.sessions()
    sink.expect_all(channel.source(rate=500, size=1024, count=200).wait())
    tally.expect(verified=200)


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=["term", "kill"])
def test_receiver_restarts(lab, how):
    (receiver,) = lab.add_hosts("restarting")
    lab.protect([FLOWS["default"]], receiver=receiver)
    streams = Streams(lab, "default", receiver)
    receiver.daemon.stop(how)
    streams.flow_on()
    receiver.daemon.start()
    streams.flow_on()
    receiver.daemon.reload()
    streams.flow_on()
    streams.expect_no_loss()


def test_sender_restarts(lab):
    flow = Flow("restart")
    sender, receiver = lab.add_hosts("sender", "receiver")
    lab.protect([flow], sender, receiver)
    streams = Streams(lab, flow, receiver, sender)
    for how in (signal.SIGTERM, signal.SIGKILL):
        session = streams.session()
        sender.daemon.stop(how)
        streams.flow_on()
        sender.daemon.start()
        streams.outlast(session)
    sender.daemon.reload()
    streams.flow_on()
    streams.expect_no_loss()


@pytest.mark.icount
@pytest.mark.timed
def test_roll_over_under_load(lab):
    """Here the clock waits for the emulator, so keys are ready as soon as on a real host."""
    flow = Flow("rolling", session_lifetime="4s")
    sender, receiver = lab.add_hosts("sender", "receiver")
    lab.protect([flow], sender, receiver)
    streams = Streams(lab, flow, receiver, sender, rate=500)
    for _ in range(2):
        streams.outlast(streams.session())
    streams.expect_no_loss()
