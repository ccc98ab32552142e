# SPDX-License-Identifier: GPL-2.0
"""The control port: what is counted there, and what junk can and cannot do to TV-HORS."""

import contextlib
import os
import socket
import time

import pytest
from harness.daemon import Daemon, section
from harness.direct import GROUP, PORT, Pair, new_session
from harness.frames import CONTROL_PORT, Wire
from harness.netlink import Attr
from harness.target import Target
from harness.timed import DIGESTS, PIECE, Station
from harness.traffic import Flood, Sink, Source
from harness.wait import wait_until
from reference import hors_signer
from reference.forgeries import flip

UDP_SEGMENT = 103
JUNK_RATE = 20_000


class Gains:
    """The namespace's counters, counted from now."""

    def __init__(self, host):
        self.read = host.netlink.net_counters
        self.base = self.read()

    def __getitem__(self, name):
        return self.read()[name] - self.base[name]

    def expect(self, **counts):
        wait_until(lambda: self["control_received"] >= counts["control_received"], "them to come")
        assert {name: self[name] for name in counts} == counts


@pytest.mark.parametrize("order", ["ours first", "theirs first"])
def test_merged_datagrams_are_judged_one_by_one(lab, version, order):
    pair = Pair(lab)
    pair.verify(new_session())
    listener, gains = pair.listen(version, CONTROL_PORT), Gains(pair.receiver)
    ours, theirs = b"FSIG\x01\x7f".ljust(32), b"other software's".ljust(32)
    sock = pair.socket(version, CONTROL_PORT)
    sock.setsockopt(socket.IPPROTO_UDP, UDP_SEGMENT, 32)
    sock.send((ours + theirs if order == "ours first" else theirs + ours) * 3)
    assert listener.take(3) == [theirs] * 3
    gains.expect(control_received=3, control_refused=3)
    assert not listener.drain()


def test_a_short_piece_uses_none_of_the_rate(lab):
    pair = Pair(lab)
    pair.verify(new_session())
    pair.listen(4)
    gains = Gains(pair.receiver)
    pair.socket(4, CONTROL_PORT).send(b"FSIG\x01\x81" + bytes(8))
    gains.expect(control_received=1, control_refused=1, announcements_missed=0)


@pytest.mark.timed
def test_module_verifies_pythons_digest_lists(lab):
    target = lab.closing(Target(lab, main={}))
    station = Station(lab, target, 4).start(Attr.BOUND, Attr.READY)
    good = hors_signer.digests(station.session, [b"one", b"two"], station.next_epoch())
    bad = [flip(good, 6), flip(good, 14), flip(good, -1), good[:-1], good[:14] + good[22:]]
    gains = Gains(target.host)
    target.send(station.control([*bad, good, good]))
    gains.expect(control_received=7, control_refused=5)


class Feed:
    """A TV-HORS stream between two daemons on a cable, and what a listener has seen of it."""

    def __init__(self, lab, packet_rate, **sign):
        self.pair = pair = Pair(lab)
        group, identity = f"{GROUP[4]}:{PORT}", lab.identity
        sign |= {"scheme": "each", "signature": "hors", "identity": identity.path}
        Daemon(pair.receiver, section("verify", "main", group=group, trust=identity.public))
        Daemon(pair.sender, section("sign", "main", group=group, **sign))
        self.sink, self.tally = lab.closing(Sink(pair.listen(4).sock)), pair.tally()
        self.seen = {}
        with contextlib.closing(Wire(pair.receiver)) as wire:
            self.source = lab.closing(Source(pair.socket(4), packet_rate, 48))
            while not {128, PIECE} <= self.seen.keys():
                message = wire.take(1, GROUP[4], CONTROL_PORT)[0].payload
                self.seen[message[5]] = message
        self.sink.wait_more(1)
        self.ids = self.session_ids()

    def session_ids(self):
        return {whole[:8] for whole in self.pair.sender.netlink.sessions()}

    def expect_two_session_changes(self, flood, junk, lifetime):
        """The forger names each session from the moment that it is announced."""
        start, first, ids, all_ids = time.monotonic(), self.sink.count(), self.ids, set(self.ids)
        while len(all_ids - ids) < 2:
            assert time.monotonic() < start + 3 * lifetime, "the sessions did not change"
            time.sleep(0.1)
            if ids != (ids := self.session_ids()):
                all_ids |= ids
                flood.change(junk(ids))
        time.sleep(2)
        rate = flood.stop() / (time.monotonic() - start)
        count, counts = self.source.stop(), self.tally.read()
        self.sink.arrivals(count)
        numbers = [arrival.number for arrival in self.sink.arrivals()]
        print(f"{rate:.0f} junk packets a second; {len(numbers)} of {count} arrived; {counts}")
        assert numbers[first:] == list(range(numbers[first - 1] + 1, count))
        assert rate > 0.99 * JUNK_RATE


def control_junk(feed):
    piece, announcement = feed.seen[PIECE], feed.seen[128]

    def junk(ids):
        found = [piece, announcement[:6] + os.urandom(8) + announcement[14:]]
        for session_id in ids:
            epoch = (900).to_bytes(4)
            found += [
                b"FSIG\x01\x81" + session_id,
                *(b"FSIG\x01\x81" + session_id + epoch + bytes([n]) + piece[19:] for n in range(3)),
                b"FSIG\x01\x80" + os.urandom(100),
                b"FSIG\x01\x85" + session_id + os.urandom(100),
                b"FSIG\x01\x82" + session_id + epoch + os.urandom(16),
                b"FSIG\x01" + bytes([DIGESTS]) + session_id + bytes(80) + epoch + os.urandom(176),
            ]
        return found

    return junk


@pytest.mark.exhaustive
@pytest.mark.icount
@pytest.mark.timed
@pytest.mark.soak
def test_control_junk_stops_no_running_stream(lab, tmp_path):
    feed = Feed(lab, 5, rate=20, slack="1s", session_lifetime="12s")
    sock, junk = feed.pair.socket(4, CONTROL_PORT), control_junk(feed)
    flood = lab.closing(Flood(sock, JUNK_RATE, junk(feed.ids), tmp_path / "junk"))
    feed.expect_two_session_changes(flood, junk, 12)
    assert feed.pair.receiver.netlink.net_counters()["announcements_missed"] > JUNK_RATE


@pytest.mark.exhaustive
@pytest.mark.icount
@pytest.mark.timed
@pytest.mark.soak
def test_time_requests_stop_no_running_stream(lab, tmp_path):
    def junk(ids):
        return [(b"FSIG\x01\x83" + name + os.urandom(32)).ljust(320, b"\0") for name in ids]

    feed = Feed(lab, 5, rate=20, slack="1s", session_lifetime="12s")
    sock = lab.closing(feed.pair.receiver.socket(socket.AF_INET, socket.SOCK_DGRAM))
    sock.connect((feed.pair.sender.address[4], CONTROL_PORT))
    flood = lab.closing(Flood(sock, JUNK_RATE, junk(feed.ids), tmp_path / "junk"))
    feed.expect_two_session_changes(flood, junk, 12)
