# SPDX-License-Identifier: GPL-2.0
"""A stream keeps its spacing, in a guest where a nanosecond is one instruction."""

import itertools
import os
import socket
import statistics
import struct
import time

import pytest
from harness.direct import GROUP, PORT, Pair, new_session, span, verifying
from harness.netlink import Cmd
from harness.network import SO_RCVBUFFORCE
from harness.sockets import payloads
from harness.traffic import Flood, Sink, Source
from harness.wait import wait_until
from reference.signer import MANIFEST, TREE

pytestmark = [pytest.mark.icount, pytest.mark.timed, pytest.mark.usefixtures("prompt_softirqs")]

MS = 1_000_000
SO_MEMINFO = 55
# A millisecond of two channels, in 24 bits at 48 kHz, and an RTP header.
AUDIO = 304


def first_in_line(program, priority=1):
    os.sched_setscheduler(program.process.pid, os.SCHED_FIFO, os.sched_param(priority))
    return program


def connect(lab, scheme=TREE, verifies=True, **settings):
    pair, session = Pair(lab), new_session(scheme)
    pair.sign(session, mtu=None, **settings)
    if verifies:
        pair.verify(session)
    return pair


def play(lab, pair, version, count=1000, size=AUDIO):
    """The arrivals of a stream of one packet a millisecond."""
    sock = pair.listen(version).sock
    sink = first_in_line(lab.closing(Sink(sock)))
    wait_until(lambda: os.get_blocking(sock.fileno()), "the sink to start")
    first_in_line(lab.closing(Source(pair.socket(version), 1000, size, count))).wait()
    sink.expect_all(count)
    return sink.arrivals()


def delays_of(arrivals):
    """The median, the 99th percentile, and how far that is above the shortest."""
    delays = sorted(arrival.delivered - arrival.sent for arrival in arrivals)
    most = delays[len(delays) * 99 // 100]
    figures = statistics.median(delays), most, most - delays[0]
    print("median, 99%, variation in ms:", *(figure / MS for figure in figures))
    return figures


def in_bursts(arrivals):
    """The share of packets in runs of more than two that are under half their gap apart."""
    gaps = (b.delivered - a.delivered for a, b in itertools.pairwise(arrivals))
    runs = (len(list(run)) + 1 for close, run in itertools.groupby(gaps, (MS // 2).__gt__) if close)
    return sum(run for run in runs if run > 2) / len(arrivals)


@pytest.mark.parametrize("size", [AUDIO, 1168], ids=["2 channels", "8 channels"])
@pytest.mark.parametrize("verifies", [True, False], ids=["verifying", "plain"])
def test_audio_keeps_its_spacing_by_default(lab, version, verifies, size):
    arrivals = play(lab, connect(lab, verifies=verifies), version, size=size)
    _, most, variation = delays_of(arrivals)
    assert 20 * MS < most < 22 * MS
    assert variation < MS
    assert in_bursts(arrivals) < 0.01


def test_burst_has_the_least_mean_delay(lab):
    arrivals = play(lab, connect(lab, release="burst"), 4)
    median, _, variation = delays_of(arrivals)
    assert median < 13 * MS < variation
    assert in_bursts(arrivals) > 0.9


def test_immediate_adds_next_to_nothing_for_a_plain_receiver(lab, version):
    unsigned, _, _ = delays_of(play(lab, Pair(lab), version))
    pair = connect(lab, MANIFEST, verifies=False, release="immediate", period_us=2000)
    tally = pair.sender_tally()
    assert delays_of(play(lab, pair, version))[0] - unsigned < MS // 10
    tally.expect(signed=1000, fragmented=0)


@pytest.mark.parametrize("junk", [0, 10])
def test_immediate_at_a_verifying_receiver(lab, version, junk, tmp_path):
    pair = connect(lab, MANIFEST, release="immediate", period_us=2000)
    if junk:
        # From the same address and to the same port, by a way that the module does not sign.
        wire = lab.closing(pair.sender.socket(socket.AF_PACKET, socket.SOCK_RAW, 0))
        wire.bind(("eth0", 0))
        frames = [pair.frame(version, payload) for payload in payloads(64, AUDIO)]
        first_in_line(lab.closing(Flood(wire, 1000 * junk, frames, tmp_path / "junk")))
    tally = pair.tally()
    _, most, variation = delays_of(play(lab, pair, version))
    assert tally.read()["unsigned"] >= 700 * junk
    assert junk or (most < 4 * MS and variation < MS)


def keep(sock, packets):
    """Sizes the buffer for this many like the one that it has now."""
    each = struct.unpack("9I", sock.getsockopt(socket.SOL_SOCKET, SO_MEMINFO, 36))[0]
    assert each
    sock.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, each * (packets - 1) // 2)


@pytest.mark.parametrize(
    "scheme, release, late",
    [(TREE, "paced", False), (TREE, "paced", True), (MANIFEST, "immediate", False)],
    ids=["paced", "late joiner", "immediate"],
)
def test_a_small_socket_that_is_read_every_5_ms_loses_nothing(lab, scheme, release, late):
    # A late joiner catches up a quarter faster.
    pair, session, count, rate = Pair(lab), new_session(scheme), 5000, 4000 if late else 5000
    pair.sign(session, release=release)
    listener, sock = pair.listen(4), pair.socket(4)
    sock.send(bytes(1024))
    time.sleep(0.05)
    keep(listener.sock, 49)
    listener.drain()
    pair.verify(new_session() if late else session)
    os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
    lab.cleanup.callback(os.sched_setscheduler, 0, os.SCHED_OTHER, os.sched_param(0))
    load = verifying(session)
    # Kept waiting by the reader, it would send a burst, and that is kept as it was sent.
    first_in_line(lab.closing(Source(sock, rate, 1024, count)), priority=2)
    start, got = time.monotonic(), 0
    for turn in range(1, 400):
        time.sleep(max(start + turn / 200 - time.monotonic(), 0))
        got += len(listener.drain())
        if turn == 20:
            pair.receiver.netlink.request(Cmd.SESSION_ADD, load)
    assert got == count


def test_slow_streams_have_one_announcement_a_packet(lab):
    """As 1,000 groups at one IPTV packet a second would, they stay under 35 Mbit/s."""
    pair, groups, seconds = Pair(lab), 20, 6
    session = new_session()
    # As long as one from the default identity.
    session.message = session.message.ljust(1400, b"\0")
    pair.sign(session, groups=span(GROUP[4], PORT, PORT + groups), mtu=None)
    sock, counter = pair.socket(4), "cat /proc/net/dev".split()

    def sent_bytes():
        return int(pair.sender.run(*counter).stdout.split("eth0:")[1].split()[8])

    before = sent_bytes()
    for _ in range(seconds):
        for port in range(PORT, PORT + groups):
            sock.sendto(bytes(1316), (GROUP[4], port))
            time.sleep(1 / groups)
    pair.wait_empty()
    megabits = 8 * (sent_bytes() - before) / seconds / groups / 1000
    print(f"{megabits:.1f} Mbit/s for 1,000 groups")
    assert 30 < megabits < 35
