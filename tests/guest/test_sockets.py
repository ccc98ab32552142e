# SPDX-License-Identifier: GPL-2.0
"""Holding a packet changes nothing that its socket, its queue or its listeners rely on."""

import contextlib
import fcntl
import json
import os
import select
import signal
import socket
import struct
import termios
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness.direct import GROUP, PORT, Pair, new_session
from harness.network import FAMILIES
from harness.rig import FORMS, RIG_FLOWS, ROOM, Rig, ifindex, join, send_segmented
from harness.sockets import Listener, payloads, sending_socket
from harness.traffic import SO_TIMESTAMPNS, Sink
from harness.wait import TIMEOUT, wait_until

SO_TXTIME, SO_TIMESTAMPING = 61, 37
TX_SOFTWARE, SOFTWARE, OPT_ID, TX_SCHED, OPT_TSONLY = (1 << bit for bit in (1, 4, 7, 8, 11))
TSTAMP_SND, TSTAMP_SCHED = 0, 1
LOOP = {
    4: (socket.IPPROTO_IP, socket.IP_MULTICAST_LOOP),
    6: (socket.IPPROTO_IPV6, socket.IPV6_MULTICAST_LOOP),
}
# What most distributions give a socket that asks for nothing. The kernel doubles a request.
DEFAULT_BUFFER = 212992
SECOND = 1_000_000_000

each_form = pytest.mark.parametrize("form", FORMS)


@pytest.fixture(scope="module")
def shared_rig(shared_lab):
    with contextlib.closing(Rig(shared_lab, (*FORMS, "fragment"))) as rig:
        yield rig


@pytest.fixture
def rig(shared_rig, lab):
    return shared_rig


def use_qdisc(rig, qdisc):
    rig.sender.run(*f"tc qdisc add dev eth0 root {qdisc}".split())
    rig.lab.cleanup.callback(rig.sender.run, *"tc qdisc del dev eth0 root".split())


def send_at(sock, data, clock, when):
    sock.setsockopt(socket.SOL_SOCKET, SO_TXTIME, struct.pack("iI", clock, 0))
    for payload in data:
        sock.sendmsg([payload], [(socket.SOL_SOCKET, SO_TXTIME, struct.pack("Q", when))])


def unsent(sock):
    return struct.unpack("i", fcntl.ioctl(sock, termios.TIOCOUTQ, bytes(4)))[0]


def nanoseconds(ancillary, kind):
    (stamp,) = (data for *key, data in ancillary if key == [socket.SOL_SOCKET, kind])
    seconds, rest = struct.unpack_from("qq", stamp)
    return seconds * SECOND + rest


def test_fq(rig):
    use_qdisc(rig, "fq maxrate 50mbit")
    for _, _, stream in rig.streams():
        data = payloads(24, 1000)
        stream.send(data)
        stream.expect(data)


def test_fq_keeps_to_the_transmit_time(rig):
    use_qdisc(rig, "fq")
    for _, _, stream in rig.streams():
        data, delay = payloads(8), SECOND // 8
        stream.listener.sock.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, 1)
        earliest = time.time_ns() + delay
        send_at(stream.sock, data, time.CLOCK_MONOTONIC, time.monotonic_ns() + delay)
        assert select.select([stream.listener.sock], [], [], TIMEOUT)[0]
        _, ancillary, _, _ = stream.listener.sock.recvmsg(1, 64, socket.MSG_PEEK)
        # fq sends up to its timer slack early.
        assert nanoseconds(ancillary, SO_TIMESTAMPNS) > earliest - SECOND // 1000
        stream.expect(data)


def test_etf_finds_the_socket_and_the_transmit_time(rig):
    """It drops a packet that lacks either. With this delta it sends the others at once."""
    use_qdisc(rig, f"etf clockid CLOCK_TAI delta {2 * SECOND}")
    for _, _, stream in rig.streams():
        data = payloads(8)
        send_at(
            stream.sock, data, time.CLOCK_TAI, time.clock_gettime_ns(time.CLOCK_TAI) + 2 * SECOND
        )
        stream.expect(data)


@pytest.mark.parametrize("clock", [time.CLOCK_MONOTONIC, time.CLOCK_REALTIME, time.CLOCK_TAI])
def test_a_near_transmit_time_waits_for_no_block(rig, clock):
    stream, (early, late) = rig.stream(4, "trailer"), payloads(2)
    send_at(stream.sock, [late], clock, time.clock_gettime_ns(clock) + 10 * SECOND)
    send_at(stream.sock, [early], clock, time.clock_gettime_ns(clock) + SECOND // 2)
    assert stream.sent.read()["signed"] == 2
    stream.expect([late, early], blocks=1)


def test_a_blast_puts_no_more_into_fq_than_its_socket_allows(rig):
    """fq keeps 100 packets of a flow, and a default socket lets 93 of these be on their way."""
    rig.blocks_of(64)
    use_qdisc(rig, "fq maxrate 3mbit")
    stream, data = rig.stream(4, "trailer"), payloads(320, 1316)
    stream.sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, DEFAULT_BUFFER // 2)
    stream.send(data)
    # The application was held back meanwhile.
    assert stream.received.read()["verified"] > 0
    stream.expect(data)


def test_released_packets_keep_their_transmit_queue(lab):
    """A block is signed on the CPU of its last packet, and each queue serves one CPU."""
    pair, home = Pair(lab, mtu=65000, queues=2), os.sched_getaffinity(0)
    lab.cleanup.callback(os.sched_setaffinity, 0, home)
    steer = "mount -t sysfs - /sys; cd /sys/class/net/eth0/queues; "
    steer += "echo 1 >tx-0/xps_cpus; echo 2 >tx-1/xps_cpus"
    pair.sender.run("unshare", "-m", "sh", "-ec", steer)
    queues = ["root handle 1: mq", "parent 1:1 pfifo", "parent 1:2 pfifo"]
    pair.sender.run("tc", "-b", "-", input="".join(f"qdisc add dev eth0 {q}\n" for q in queues))
    pair.sign(new_session(), size=8, period_us=1_000_000)
    sock, listener = (
        lab.closing(pair.sender.socket(socket.AF_INET, socket.SOCK_DGRAM)),
        pair.listen(4),
    )

    def sent():
        shown = json.loads(pair.sender.run(*"tc -j -s qdisc show dev eth0".split()).stdout)
        return {q["parent"]: q["bytes"] // 10_000 for q in shown if "parent" in q}

    for index in range(8):
        os.sched_setaffinity(0, [index >= 5])
        sock.sendto(bytes(20_000), (GROUP[4], PORT))
    assert len(listener.take(8)) == 8
    assert {queue: amount // 2 for queue, amount in sent().items()} == {"1:1": 5, "1:2": 3}


def test_released_packets_push_back_on_their_socket(rig):
    use_qdisc(rig, "fq horizon 600s")
    for _, _, stream in rig.streams():
        never = time.monotonic_ns() + 300 * SECOND
        send_at(stream.sock, payloads(8, 1000), time.CLOCK_MONOTONIC, never)
        stream.sent.expect(signed=8)
        assert unsent(stream.sock) >= 8 * 1000


@each_form
def test_transmit_timestamps(rig, version, form):
    """Each datagram has its own, and does not wait for a block. Control packets have none."""
    stream, data = rig.stream(version, form), payloads(8)
    flags = TX_SOFTWARE | TX_SCHED | SOFTWARE | OPT_ID | OPT_TSONLY
    stream.sock.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPING, flags)
    stream.send(data[:7])
    before_last = time.time_ns()
    stream.send(data[7:])
    stream.expect(data)

    stamps = {}
    with contextlib.suppress(BlockingIOError):
        while True:
            _, ancillary, _, _ = stream.sock.recvmsg(0, 256, socket.MSG_ERRQUEUE)
            (error,) = (data for level, _, data in ancillary if level != socket.SOL_SOCKET)
            stamps[struct.unpack_from("II", error, 8)] = nanoseconds(ancillary, SO_TIMESTAMPING)
    assert set(stamps) == {(kind, n) for kind in (TSTAMP_SND, TSTAMP_SCHED) for n in range(8)}
    assert max(stamps[TSTAMP_SND, n] for n in range(7)) < before_last < stamps[TSTAMP_SND, 7]


@pytest.mark.parametrize("loop", [True, False], ids=["loop", "no-loop"])
def test_local_and_remote_listeners(rig, version, loop):
    for form in ("trailer", "manifest", "fragment"):
        stream = rig.stream(version, form)
        data = payloads(8, ROOM[version] if form == "fragment" else 200)
        local, plain = stream.channel.listen(rig.sender), stream.channel.listen(rig.observer)
        # A connected socket's route predates the local listener.
        with sending_socket(rig.sender, stream.group, stream.port) as sock:
            sock.setsockopt(*LOOP[version], loop)
            for payload in data:
                sock.send(payload)
        stream.expect(data)
        assert plain.take(8) == data
        assert local.take(8 * loop) == data * loop


def test_one_host_signs_and_verifies_a_group(rig, lab):
    daemon = rig.sender.daemon
    signing = daemon.config.read_text()
    daemon.reload(signing + "".join(flow.verify_section(lab.identity) for flow in rig.flows))
    lab.cleanup.callback(daemon.reload, signing)
    for version, form, stream in rig.streams((*FORMS, "fragment")):
        local = stream.channel.listen(rig.sender)
        stream.sock = stream.channel.sock = lab.closing(
            sending_socket(rig.sender, stream.group, stream.port)
        )
        with rig.sender.sysctl_set("net.flowsig.block_size", 1), rig.receiver.deafened():
            lab.prime(stream.channel, rig.sender)
            local.drain()
        tally, data = stream.channel.tally(rig.sender), payloads(16, ROOM[version] - 500)
        if form == "fragment":
            data = payloads(16, ROOM[version])
        remote = stream.channel.listen(rig.receiver)
        stream.send(data[:8])
        send_segmented(stream.sock, data[8:])
        assert local.take(16) == data
        assert remote.take(16) == data
        tally.expect(verified=16)

        stream.sock.setsockopt(*LOOP[version], False)
        stream.send(data[:8])
        assert remote.take(8) == data[:8]
        assert not local.drain()
        tally.expect(verified=16)


@pytest.mark.parametrize(
    ("form", "size"), [("trailer", 1024), ("payload", 1024), ("trailer", 1316), ("manifest", 1452)]
)
def test_full_block_fits_a_default_socket(rig, version, form, size):
    rig.blocks_of(64)
    stream, data = rig.stream(version, form), payloads(64, size)
    stream.listener.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, DEFAULT_BUFFER // 2)
    stream.send(data)
    stream.received.expect(verified=64)
    stream.expect(data)


@pytest.mark.icount
@pytest.mark.parametrize("size", [1024, 1320], ids=["trailer", "manifest"])
@pytest.mark.timed
def test_backlog_fits_a_default_socket(lab, version, size):
    channel = lab.channel(version)
    (late,) = lab.add_hosts("late")
    lab.protect([channel.flow], receiver=late)
    listener, tally = channel.listen(late), channel.tally(late)
    listener.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, DEFAULT_BUFFER // 2)
    sink = lab.closing(Sink(listener.sock))
    os.sched_setscheduler(sink.process.pid, os.SCHED_FIFO, os.sched_param(1))
    wait_until(lambda: os.get_blocking(listener.sock.fileno()), "the sink to start")

    late.daemon.process.send_signal(signal.SIGSTOP)
    try:
        channel.source(rate=5000, size=size, count=320).wait()
        assert late.netlink.net_counters()["held_bytes"] > 2 * DEFAULT_BUFFER
        released = time.time_ns()
    finally:
        late.daemon.process.send_signal(signal.SIGCONT)
    sink.expect_all(320)
    tally.expect(verified=320)
    # The time of arrival is that at the interface, however long the packet then waited.
    assert sink.arrivals()[0].arrived < released


@each_form
def test_small_send_buffer_is_not_throttled(rig, version, form):
    stream, data = rig.stream(version, form), payloads(8, 1000)
    stream.sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1)
    assert stream.sock.getsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF) < 5000
    stream.sock.setblocking(False)
    stream.send(data[:3])
    send_segmented(stream.sock, data[3:7])
    # The announcement is charged until it has crossed the link. The packets held are not.
    wait_until(lambda: unsent(stream.sock) == 0, "the socket to be free of charge")
    stream.sent.expect()
    stream.send(data[7:])
    stream.expect(data)


@each_form
def test_sender_that_moves_between_cpus(rig, lab, version, form):
    """The period is short, so that timers on one CPU race with sends on the other."""
    cpus = sorted(os.sched_getaffinity(0))
    lab.cleanup.callback(os.sched_setaffinity, 0, cpus)
    lab.cleanup.enter_context(rig.sender.sysctl_set("net.flowsig.block_period_us", 3000))
    stream, data = rig.stream(version, form), payloads(60)
    for index, payload in enumerate(data):
        os.sched_setaffinity(0, [cpus[index // 3 % len(cpus)]])
        stream.sock.send(payload)
    stream.expect(data)


@each_form
def test_threads_share_a_socket(rig, version, form):
    cpus = sorted(os.sched_getaffinity(0))
    stream = rig.stream(version, form)
    shares = [[bytes([thread]) + payload for payload in payloads(24)] for thread in range(4)]

    def send(thread):
        os.sched_setaffinity(0, [cpus[thread % len(cpus)]])
        stream.send(shares[thread])

    with ThreadPoolExecutor(len(shares)) as pool:
        list(pool.map(send, range(len(shares))))
    got = stream.listener.take(96)
    assert [[item for item in got if item[0] == thread] for thread in range(4)] == shares
    stream.sent.expect(signed=96)
    stream.received.expect(verified=96)


def test_one_group_on_two_interfaces(rig, lab):
    peer = f"/proc/{os.getpid()}/fd/{rig.receiver.fd}"
    rig.sender.ip(f"link add eth1 type veth peer name eth1 netns {peer}")
    lab.cleanup.callback(rig.sender.ip, "link del eth1")
    for number, host in enumerate((rig.sender, rig.receiver), 1):
        host.ip(
            "link set eth1 up",
            f"address add 10.1.0.{number}/24 dev eth1",
            f"address add fd01::{number}/64 dev eth1 nodad",
        )
    for host in (rig.sender, rig.receiver):
        with host.entered():
            routes = Path("/proc/thread-self/net/ipv6_route")
            wait_until(lambda r=routes: r.read_text().count("\nff00") == 2, "a second IPv6 route")

    for version, _, stream in rig.streams():
        socks, listeners = [], []
        for name in ("eth0", "eth1"):
            sock = lab.closing(rig.sender.socket(FAMILIES[version], socket.SOCK_DGRAM))
            listener = stream.channel.listen(rig.receiver)
            if name == "eth1":
                join(listener.sock, stream.group, ifindex(rig.receiver, name))
            for end in (sock, listener.sock):
                end.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, name.encode())
            socks.append(sock)
            listeners.append(listener)
        data = payloads(8)
        for payload in data:
            for sock in socks:
                sock.sendto(payload, (stream.group, stream.port))
        assert [listener.take(8) for listener in listeners] == [data, data]
        stream.sent.expect(signed=16)
        stream.received.expect(verified=16, lost=0)


@each_form
def test_two_groups_on_one_port(rig, lab, version, form):
    stream = rig.stream(version, form)
    other, _ = RIG_FLOWS[form].destination(version)
    listener = lab.closing(Listener(rig.receiver, other, stream.port))
    wildcard = stream.channel.listen(rig.receiver, bind="")
    ours, theirs = payloads(8), payloads(8, seed=1)
    for one, another in zip(ours, theirs, strict=True):
        stream.sock.send(one)
        stream.sock.sendto(another, (other, stream.port))
    assert stream.listener.take(8) == ours
    assert listener.take(8) == theirs
    assert sorted(wildcard.take(16)) == sorted(ours + theirs)
    stream.received.expect(verified=16, lost=0)


def test_500_groups(rig, lab):
    """Half of each IP version. Every other one has no room for a trailer."""
    rig.blocks_of(1)
    flow, channels = RIG_FLOWS["trailer"], [rig.channel(v, "trailer") for v in (4, 6)]
    sent, received = channels[0].sender_tally(), channels[0].tally(rig.receiver)
    for channel in channels:
        version = channel.version
        prefix = flow.prefix[4].removesuffix("0.") + "1." if version == 4 else flow.prefix[6] + "1"
        listener = channel.listen(rig.receiver, bind="")
        for first in range(0, 250, 10):
            # One socket can join only so many.
            member = lab.closing(rig.receiver.socket(FAMILIES[version], socket.SOCK_DGRAM))
            data = []
            for index in range(first, first + 10):
                group = f"{prefix}{index}" if version == 4 else f"{prefix}{index:03}"
                join(member, group, rig.receiver.ifindex)
                data.append(group.encode().ljust(ROOM[version] if index % 2 else 100))
                channel.sock.sendto(data[-1], (group, channel.port))
            assert sorted(listener.take(10)) == sorted(data)
    sent.expect(signed=500, manifests=250)
    received.expect(verified=500)
