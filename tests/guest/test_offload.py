# SPDX-License-Identifier: GPL-2.0
"""Checksum, segmentation and receive offloads, on either side of the module."""

import contextlib
import fcntl
import os
import socket
import struct

import pytest
from harness import kernel
from harness.direct import GROUP, Pair, new_session, verifying
from harness.frames import Datagram, checksum, packed
from harness.lab import Channel
from harness.netlink import Cmd
from harness.network import run
from harness.rig import (
    FORMS,
    ROOM,
    UDP_GRO,
    Rig,
    conntrack,
    ifindex,
    is_to,
    join,
    send_segmented,
)
from harness.sockets import payloads
from harness.target import frame as ethernet
from reference.packet import ip_packet

SO_NO_CHECK, UDP_NO_CHECK6_TX, SO_ZEROCOPY, MSG_ZEROCOPY = 11, 101, 60, 0x4000000
SOL_PACKET, PACKET_VNET_HDR = 263, 15
TUNSETIFF, IFF_TAP, IFF_NO_PI, IFF_VNET_HDR = 0x400454CA, 2, 0x1000, 0x4000
NEEDS_CSUM, GSO_UDP = 1, 3
UDP_AT = {4: 14 + 20, 6: 14 + 40}
ODD_AND_EVEN = [payload[: 200 + index] for index, payload in enumerate(payloads(8, 208))]

each_form = pytest.mark.parametrize("form", FORMS)


@pytest.fixture(scope="module")
def shared_rig(shared_lab):
    with contextlib.closing(Rig(shared_lab, FORMS)) as rig:
        yield rig


@pytest.fixture
def rig(shared_rig, lab):
    return shared_rig


def virtio_header(csum_start=0, csum_offset=0, gso_type=0, gso_size=0):
    flags = NEEDS_CSUM if csum_start else 0
    return struct.pack("BBHHHH", flags, gso_type, 0, gso_size, csum_start, csum_offset)


def inject_offloaded(lab, frames):
    """Each frame starts with a virtio header."""
    with lab.forger.socket(socket.AF_PACKET, socket.SOCK_RAW, 0) as sock:
        sock.setsockopt(SOL_PACKET, PACKET_VNET_HDR, 1)
        sock.bind(("eth0", 0))
        for frame in frames:
            sock.send(frame)


def udp_checksum(frame, version):
    return frame[UDP_AT[version] + 6 : UDP_AT[version] + 8]


def with_checksum(frame, version, value):
    at = UDP_AT[version] + 6
    return frame[:at] + struct.pack("!H", value) + frame[at + 2 :]


def unfinished(frame, version):
    """As a stack leaves it for the card: with the sum of the pseudo-header."""
    packet = Datagram.parse(frame)
    pseudo = packed(packet.src) + packed(packet.dst)
    pseudo += struct.pack("!HH", socket.IPPROTO_UDP, 8 + len(packet.payload))
    return with_checksum(frame, version, 0xFFFF - checksum(pseudo))


@contextlib.contextmanager
def features(host, device, **changes):
    """`host` is None for the bridge's side."""

    def switch(undo):
        words = [
            word
            for name, on in changes.items()
            for word in (name.replace("_", "-"), "on" if on != undo else "off")
        ]
        (host.run if host else run)("ethtool", "-K", device, *words)

    switch(False)
    try:
        yield
    finally:
        switch(True)


@contextlib.contextmanager
def gro(host, **changes):
    """A veth merges only what comes from a peer that could not have sent it merged."""
    with features(None, host.port, tso=False), features(host, "eth0", gro=True, **changes):
        yield


@pytest.mark.parametrize("state", ["partial", "none", "zero"])
def test_outbound_checksum(rig, lab, state):
    if state == "none":
        lab.cleanup.enter_context(features(rig.sender, "eth0", tx=False))
    for version, form, stream in rig.streams():
        if state == "zero" and version == 4:
            stream.sock.setsockopt(socket.SOL_SOCKET, SO_NO_CHECK, 1)
        elif state == "zero":
            stream.sock.setsockopt(socket.IPPROTO_UDP, UDP_NO_CHECK6_TX, 1)
        wire, plain = lab.wire(rig.observer), stream.channel.listen(rig.observer)
        plain.sock.setsockopt(socket.IPPROTO_UDP, UDP_NO_CHECK6_TX + 1, 1)
        stream.send(ODD_AND_EVEN)
        stream.expect(ODD_AND_EVEN)
        heard = plain.take(8)
        if form == "payload":
            heard = [got[: len(sent)] for got, sent in zip(heard, ODD_AND_EVEN, strict=True)]
        assert heard == ODD_AND_EVEN

        seen = [(frame, Datagram.parse(frame)) for frame in wire.frames()]
        seen = [pair for pair in seen if pair[1] and pair[1].dport == stream.port]
        assert len(seen) == 8
        for frame, packet in seen:
            zero = state == "zero" and form != "payload"
            right = bytes(2) if zero else udp_checksum(packet.frame(), version)
            assert udp_checksum(frame, version) == right


@pytest.mark.parametrize("state", ["none", "partial", "zero", "unnecessary", "complete"])
def test_inbound_checksum(rig, lab, state):
    """GRO marks what it has checked as unnecessary, and conntrack leaves the complete sum."""
    if state == "unnecessary":
        lab.cleanup.enter_context(gro(rig.receiver))
    elif state == "complete":
        lab.cleanup.enter_context(conntrack(rig.receiver))
    for version, _, stream in rig.streams():
        control, frames = stream.intercept(ODD_AND_EVEN)
        lab.inject(control)
        if state == "partial":
            header = virtio_header(UDP_AT[version], 6)
            inject_offloaded(lab, [header + unfinished(frame, version) for frame in frames])
        elif state == "zero":
            lab.inject([with_checksum(frame, version, 0) for frame in frames])
        else:
            lab.inject(frames)
        stream.expect(ODD_AND_EVEN)


@pytest.mark.parametrize("form", ["trailer", "payload"])
def test_copy_whose_checksum_is_due_in_the_trailer(rig, lab, version, form):
    stream = rig.stream(version, form)
    _, frames = stream.intercept(ODD_AND_EVEN)
    start = UDP_AT[version]
    copies = [virtio_header(start, (len(frame) - start - 20) & ~1) + frame for frame in frames]
    inject_offloaded(lab, copies + [virtio_header() + frame for frame in frames])
    stream.received.expect(verified=8, replayed=8)
    assert stream.listener.take(8) == ODD_AND_EVEN


@each_form
def test_copy_with_an_option_that_says_discard(rig, lab, form):
    def with_option(frame):
        lengths = struct.pack("!HB", len(frame) - UDP_AT[6] + 8, socket.IPPROTO_DSTOPTS)
        options = bytes([socket.IPPROTO_UDP, 0, 0x5E, 4, 0, 0, 0, 0])
        return frame[:18] + lengths + frame[21 : UDP_AT[6]] + options + frame[UDP_AT[6] :]

    stream = rig.stream(6, form)
    control, frames = stream.intercept(ODD_AND_EVEN)
    lab.inject(control + [with_option(frame) for frame in frames] + frames)
    stream.received.expect(verified=8, replayed=8)
    assert stream.listener.take(8) == ODD_AND_EVEN


def open_tap(lab, host):
    run("modprobe", "-q", "tun", check=False)
    if not os.path.exists("/dev/net/tun"):
        pytest.skip("this kernel has no CONFIG_TUN, and only a tap delivers such packets")
    with host.entered():
        tap = lab.closing(open("/dev/net/tun", "r+b", buffering=0))
        flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR
        fcntl.ioctl(tap, TUNSETIFF, struct.pack("16sH22x", b"tap0", flags))
    host.ip("link set tap0 up", "address add 10.9.0.1/24 dev tap0")
    return tap


@pytest.mark.timed
def test_a_jumbogram_behind_a_backlog(lab):
    """It joins the queue unread, and is larger than the buffer that held packets are read into."""
    pair, session = Pair(lab), new_session()
    pair.verify(new_session())
    tap, listener, tally = open_tap(lab, pair.receiver), pair.listen(6), pair.tally()
    join(listener.sock, GROUP[6], ifindex(pair.receiver, "tap0"))
    udp = pair.template(6).udp() + b"\xff" * 67000
    hop_by_hop = struct.pack("!BBBBI", socket.IPPROTO_UDP, 0, 0xC2, 4, 8 + len(udp))
    jumbogram = ethernet(ip_packet(pair.sender.address[6], GROUP[6], b"", 0) + hop_by_hop + udp)
    pair.inject(session.sign([pair.template(6).replace(payload=p) for p in payloads(400, 8)]))
    pair.receiver.netlink.request(Cmd.SESSION_ADD, verifying(session))
    tap.write(struct.pack("BBHHHH", 0, 0, 128, 0, 0, 0) + jumbogram)
    tally.expect(verified=400, malformed=1)
    pair.wait_empty()


def test_fragmentation_offload_from_a_tap(rig, lab):
    tap = open_tap(lab, rig.receiver)
    data = payloads(8, 1000)
    for version, _, stream in rig.streams():
        join(stream.listener.sock, stream.group, ifindex(rig.receiver, "tap0"))
        control, frames = stream.intercept(data)
        for frame in control:
            tap.write(virtio_header() + frame)
        for frame in frames:
            header = virtio_header(UDP_AT[version], 6, GSO_UDP, 400)
            tap.write(header + unfinished(frame, version))
        stream.expect(data)


@each_form
def test_segmenting_sender(rig, lab, version, form):
    """One send spans blocks, and ends in a short datagram."""
    for size in (301, ROOM[version]):
        stream = rig.stream(version, form)
        data = payloads(19, size) + [b"short"] + payloads(4, size, seed=1)
        send_segmented(stream.sock, data[:20])
        send_segmented(stream.sock, data[20:])
        stream.expect(data, fragmented=0)


@each_form
def test_sender_that_corks_or_lends_its_pages(rig, version, form):
    stream = rig.stream(version, form)
    stream.sock.setsockopt(socket.SOL_SOCKET, SO_ZEROCOPY, 1)
    data, lent = payloads(8, 900), bytearray(900)
    for payload in data[:4]:
        lent[:] = payload
        stream.sock.send(lent, MSG_ZEROCOPY)
    for payload in data[4:]:
        stream.sock.send(payload[:333], socket.MSG_MORE)
        stream.sock.send(payload[333:])
    stream.expect(data)


@each_form
def test_unsigned_segments_are_each_refused(rig, lab, version, form):
    channel = Channel(lab, rig.channel(version, form).flow, version, lab.plain)
    listener, tally = channel.listen(rig.receiver), channel.tally(rig.receiver)
    send_segmented(channel.sock, payloads(5))
    tally.expect(unsigned=5)
    assert not listener.drain()


@pytest.mark.skipif(kernel.older_than(5, 13), reason="veth merges only from Linux 5.13 on")
@pytest.mark.parametrize("how", ["rx_udp_gro_forwarding", "rx_gro_list", "socket"])
def test_merging_receiver(rig, lab, how):
    lab.cleanup.enter_context(gro(rig.receiver, **{} if how == "socket" else {how: True}))
    data = payloads(32, 1000)
    for _, form, stream in rig.streams():
        wire = lab.wire(rig.receiver)
        if how == "socket":
            stream.listener.sock.setsockopt(socket.IPPROTO_UDP, UDP_GRO, 1)
        stream.send(data)
        stream.expect(data)
        # GRO leaves a packet with a surplus alone.
        longest = max(len(frame) for frame in wire.frames() if is_to(frame, stream.group))
        assert (longest > 2000) == (form != "trailer")
