# SPDX-License-Identifier: GPL-2.0
"""Taking things away while the module holds packets.

Nothing is held for more than a second, so these tests need a clock that waits for them. Each has
a stream of every IP version and form in that state at once.
"""

import contextlib
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
from harness import kernel
from harness.netlink import DIRECTIONS, Attr, Cmd
from harness.network import run
from harness.rig import FORMS, Rig
from harness.sockets import payloads
from harness.wait import wait_until

pytestmark = pytest.mark.icount

HALF, OTHER_HALF, WHOLE = payloads(4), payloads(4, seed=1), payloads(8, seed=2)


@pytest.fixture(scope="module")
def shared_rig(shared_lab):
    with contextlib.closing(Rig(shared_lab, FORMS)) as rig:
        yield rig


@pytest.fixture
def rig(shared_rig, lab):
    return shared_rig


@pytest.fixture
def own_rig(lab):
    """For a test after which the sender is of no more use."""
    return lab.closing(Rig(lab, FORMS))


def all_streams(rig):
    """Those of one form share their counters."""
    return [rig.stream(version, form) for form in FORMS for version in (4, 6)]


def held_bytes(host):
    return host.netlink.net_counters()["held_bytes"]


def hold_half_blocks(rig):
    streams = all_streams(rig)
    for stream in streams:
        stream.send(HALF)
    for stream in streams:
        stream.sent.expect()
    return streams


def expect_delivered(streams, data):
    for stream in streams:
        assert stream.listener.take(len(data)) == data


def expect_service(rig):
    streams = all_streams(rig)
    for stream in streams:
        stream.send(WHOLE)
    expect_delivered(streams, WHOLE)


def wait_for_release(host):
    wait_until(lambda: held_bytes(host) == 0, f"{host.name} to let go of its packets")


def remove_link(host, how):
    host.ip(
        *{"down": ["link set eth0 down", "address flush dev eth0"], "del": ["link del eth0"]}[how]
    )


def restore_link(host, how):
    if how == "del":
        peer = f"peer name eth0 netns /proc/{os.getpid()}/fd/{host.fd}"
        run(*f"ip link add {host.port} up master switch type veth {peer}".split())
    host.configure()


def delete_flow(host, name, direction):
    attrs = {Attr.NAME: name.encode() + b"\0", Attr.DIRECTION: bytes([DIRECTIONS.index(direction)])}
    host.netlink.request(Cmd.FLOW_DEL, attrs)


@contextlib.contextmanager
def clock_kept_from_jumping():
    """An idle guest's clock jumps to its next timer, even while it only waits to read a file."""
    with subprocess.Popen(["chrt", "-i", "0", "sh", "-c", "while :; do :; done"]) as spinner:
        try:
            time.sleep(0.01)
            yield
        finally:
            spinner.kill()


def wait_for_namespace_to_end(host):
    """Its end of the veth goes last, and takes the bridge's with it."""
    wait_until(lambda: not Path("/sys/class/net", host.port).exists(), "the namespace to end")


def test_socket_closed_with_half_a_block_held(rig):
    streams = hold_half_blocks(rig)
    for stream in streams:
        stream.sock.close()
    expect_delivered(streams, HALF)
    for stream in streams:
        stream.sent.expect(signed=8)
    wait_for_release(rig.sender)


@pytest.mark.parametrize("how", ["down", "del"])
def test_link_removed_with_half_a_block_held(rig, how):
    streams = hold_half_blocks(rig)
    remove_link(rig.sender, how)
    try:
        for stream in streams:
            stream.sent.expect(dropped=8)
        wait_for_release(rig.sender)
    finally:
        restore_link(rig.sender, how)
    for stream in streams:
        stream.send(WHOLE)
    expect_delivered(streams, WHOLE)
    # Anything of the dropped blocks would have come ahead of these.
    for stream in streams:
        stream.received.expect(verified=2 * len(WHOLE))


def test_link_comes_back_within_a_block(rig):
    """A first half that has lost its route must not take the second half's proof with it."""
    with clock_kept_from_jumping():
        streams = hold_half_blocks(rig)
        remove_link(rig.sender, "down")
        restore_link(rig.sender, "down")
    # A deleted route lets go of its interface after a grace period, and nothing shows when.
    time.sleep(0.2)
    for stream in streams:
        stream.sent.expect()
    for stream in streams:
        stream.send(OTHER_HALF)
    for ipv4, ipv6 in zip(streams[::2], streams[1::2], strict=True):
        # A connected IPv4 socket's multicast route depends on no table entry, and so survives.
        assert ipv4.listener.take(8) == HALF + OTHER_HALF
        assert ipv6.listener.take(4) == OTHER_HALF
        ipv4.sent.expect(signed=12, dropped=4)
        ipv4.received.expect(verified=12)


def test_flow_and_namespace_removed_with_half_a_block_held(own_rig):
    """Either way, what the application has sent still leaves signed."""
    rig, sender = own_rig, own_rig.sender
    sender.daemon.stop()
    streams = [rig.stream(version, form) for form in FORMS[:2] for version in (4, 6)]
    for stream in streams:
        stream.send(HALF)
        stream.sent.expect()
    for form in FORMS[:2]:
        delete_flow(sender, form, "sign")
    expect_delivered(streams, HALF)

    last = [rig.stream(version, FORMS[2]) for version in (4, 6)]
    for stream in last:
        stream.send(HALF)
        stream.sent.expect()
    for stream in streams + last:
        stream.sock.close()
    rig.hosts.remove(sender)
    sender.close()
    expect_delivered(last, HALF)
    wait_for_namespace_to_end(sender)


class Waiting:
    """A new receiver whose daemon is stopped, so that a block of each stream awaits its session."""

    def __init__(self, rig):
        (self.host,) = rig.lab.network.add_hosts("waiting")
        self.open = True
        rig.lab.cleanup.callback(self.close)
        rig.lab.protect(rig.flows, receiver=self.host)
        self.channels = [rig.channel(version, form) for form in FORMS for version in (4, 6)]
        self.listeners = [channel.listen(self.host) for channel in self.channels]
        self.tallies = [channel.tally(self.host) for channel in self.channels]
        self.host.daemon.process.send_signal(signal.SIGSTOP)
        for channel in self.channels:
            channel.send(WHOLE)
        wait_until(lambda: held_bytes(self.host) > 6 * sum(map(len, WHOLE)), "a backlog")
        self.expect()

    def expect(self, **counts):
        for tally in self.tallies:
            tally.expect(**counts)

    def resume(self):
        self.host.daemon.process.send_signal(signal.SIGCONT)

    def heard(self):
        return [listener.drain() for listener in self.listeners]

    def close(self):
        if self.open:
            self.open = False
            self.host.daemon.stop(signal.SIGKILL)
            self.host.close()


def test_link_deleted_under_a_backlog(rig):
    waiting = Waiting(rig)
    remove_link(waiting.host, "del")
    waiting.resume()
    waiting.expect(unverifiable=16)
    wait_for_release(waiting.host)
    assert not any(waiting.heard())

    restore_link(waiting.host, "del")
    for channel in waiting.channels:
        listener = channel.listen(waiting.host)
        channel.send(WHOLE)
        assert listener.take(8) == WHOLE


def test_link_comes_back_under_a_backlog(rig):
    waiting = Waiting(rig)
    remove_link(waiting.host, "down")
    restore_link(waiting.host, "down")
    waiting.resume()
    waiting.expect(verified=16)
    assert waiting.heard() == [WHOLE] * 6


def test_socket_closed_under_a_backlog(rig):
    waiting = Waiting(rig)
    for listener in waiting.listeners:
        listener.close()
    waiting.resume()
    waiting.expect(verified=16)
    wait_for_release(waiting.host)


@pytest.mark.parametrize("kept", [0, 1], ids=["all", "all-but-one"])
def test_flows_removed_under_a_backlog(rig, kept):
    waiting = Waiting(rig)
    for form in FORMS[kept:]:
        delete_flow(waiting.host, form, "verify")
    waiting.resume()
    for tally in waiting.tallies[: 2 * kept]:
        tally.expect(verified=16)
    wait_for_release(waiting.host)
    assert waiting.heard() == [WHOLE] * 2 * kept + [[]] * (6 - 2 * kept)


def test_namespace_removed_under_a_backlog(rig):
    waiting = Waiting(rig)
    for listener in waiting.listeners:
        listener.close()
    waiting.close()
    wait_for_namespace_to_end(waiting.host)
    expect_service(rig)


@pytest.mark.unloads
def test_module_removed_with_packets_held_at_both_ends(own_rig, lab):
    rig = own_rig
    lab.stop()
    for host in (rig.sender, rig.receiver):
        host.daemon.stop()
    waiting = Waiting(rig)
    channels = [rig.channel(version, form) for form in FORMS for version in (4, 6)]
    observers = [channel.listen(rig.observer) for channel in channels]
    for channel in channels:
        tally = channel.sender_tally()
        channel.send(HALF)
        tally.expect()
    waiting.expect()
    waiting.host.daemon.stop(signal.SIGKILL)
    kernel.unload_module()
    kernel.load_module()
    for observer in observers:
        assert [payload[:200] for payload in observer.take(4)] == HALF
    assert not any(waiting.heard())
