# SPDX-License-Identifier: GPL-2.0
"""Datagrams of awkward sizes, with and without extra headers, whole and in fragments."""

import contextlib
import errno
import socket

import pytest
from harness.frames import is_fragment
from harness.rig import LARGEST, RIG_FLOWS, ROOM, Rig, conntrack, is_to
from harness.sockets import payloads

MTU_DISCOVER = {4: (socket.IPPROTO_IP, 10), 6: (socket.IPPROTO_IPV6, 23)}
PMTUDISC_DONT, PMTUDISC_WANT, PMTUDISC_DO = range(3)
RECORD_ROUTE = bytes([7, 7, 4, 0, 0, 0, 0, 1])
PADDING_OPTION = bytes([0, 0, 1, 4, 0, 0, 0, 0])
FRAGMENTING = ["fragment", "fragment-payload"]


@pytest.fixture(scope="module")
def shared_rig(shared_lab):
    with contextlib.closing(Rig(shared_lab)) as rig:
        yield rig


@pytest.fixture
def rig(shared_rig, lab):
    return shared_rig


def of_sizes(sizes):
    return [payloads(1, max(size, 4), seed)[0][:size] for seed, size in enumerate(sizes)]


def add_headers(sock, version):
    """Returns how many bytes they take."""
    if version == 4:
        sock.setsockopt(socket.IPPROTO_IP, socket.IP_OPTIONS, RECORD_ROUTE)
        return len(RECORD_ROUTE)
    for option in (socket.IPV6_HOPOPTS, socket.IPV6_DSTOPTS):
        sock.setsockopt(socket.IPPROTO_IPV6, option, PADDING_OPTION)
    return 2 * len(PADDING_OPTION)


def growth(rig, version, form, block=1):
    """What a trailer adds to an even payload, in a block of this size."""
    with rig.sender.sysctl_set("net.flowsig.block_size", block):
        _, frames = rig.stream(version, form).intercept(payloads(block, 100))
    return len(frames[0]) - 100 - (1514 - ROOM[version])


@pytest.mark.parametrize("form", RIG_FLOWS)
def test_every_size_around_the_mtu(rig, lab, version, form):
    """Around the last size with room for a trailer, and the last that fits at all."""
    rig.blocks_of(1)
    added = growth(rig, version, form)
    for discover, headers in ((PMTUDISC_DO, False), (PMTUDISC_DONT, False), (PMTUDISC_WANT, True)):
        stream, wire = rig.stream(version, form), lab.wire(rig.receiver)
        stream.sock.setsockopt(*MTU_DISCOVER[version], discover)
        room = ROOM[version] - (add_headers(stream.sock, version) if headers else 0)
        sizes = sorted({0} | {edge + by for edge in (room - added, room) for by in range(-2, 3)})
        if discover == PMTUDISC_DO:
            sizes = [size for size in sizes if size <= room]
        data = of_sizes(sizes)
        stream.send(data)

        padded = form in ("trailer", "fragment")
        outgrown = sum(size + added + (padded and size % 2) > room for size in sizes)
        if form in FRAGMENTING:
            fragmented, manifests = outgrown, 0
        else:
            fragmented = sum(size > room for size in sizes)
            manifests = len(sizes) if form == "manifest" else outgrown
        stream.expect(data, fragmented=fragmented, manifests=manifests)
        if not headers:
            frames = [frame for frame in wire.frames() if is_to(frame, stream.group)]
            assert sum(map(is_fragment, frames)) == 2 * fragmented
        if discover == PMTUDISC_DO:
            with pytest.raises(OSError) as refusal:
                stream.sock.send(bytes(room + 1))
            assert refusal.value.errno == errno.EMSGSIZE


@pytest.mark.parametrize("form", RIG_FLOWS)
def test_one_block_of_mixed_sizes_behind_extra_headers(rig, version, form):
    stream = rig.stream(version, form)
    room = ROOM[version] - add_headers(stream.sock, version)
    data = of_sizes([0, 1, room - 1, room, room + 1, 0, 2 * room, 9000])
    plain = stream.channel.listen(rig.observer)
    stream.send(data)
    stream.expect(data)
    if form != "fragment-payload":
        assert plain.take(8) == data


@pytest.mark.parametrize("form", ["trailer", "manifest", "payload"])
def test_largest_datagram(rig, version, form):
    stream = rig.stream(version, form)
    data = of_sizes([0, LARGEST[version], LARGEST[version] - 1, 1, 2, 3, 4, 5])
    stream.send(data)
    stream.expect(data, manifests=1, fragmented=2)


@pytest.mark.parametrize("form", FRAGMENTING)
def test_block_with_a_datagram_too_large_for_its_proof_gets_a_manifest(rig, version, form):
    grown = growth(rig, version, form, block=8)
    fits = (LARGEST[version] - grown) & ~1
    for size, manifests in (fits, 0), (fits + 2, 1), (LARGEST[version], 1):
        stream = rig.stream(version, form)
        data = of_sizes([10, 11, 12, size, 13, 14, 15, 16])
        stream.send(data)
        stream.expect(data, manifests=manifests, fragmented=1)


@pytest.mark.parametrize("tracked", [False, True], ids=["untracked", "conntrack"])
@pytest.mark.parametrize("form", ["manifest", *FRAGMENTING])
def test_lost_fragments(rig, lab, form, tracked):
    """Three datagrams each lose another of their three fragments, and a forger fills one gap."""
    if tracked:
        rig.receiver.nft(
            "table inet tracking { chain input { type filter hook input priority 0; "
            "ct state new counter; }; }"
        )
        lab.cleanup.callback(rig.receiver.nft, "delete table inet tracking")
    data = payloads(8, 3200)
    for version in (4, 6):
        stream = rig.stream(version, form)
        control, frames = stream.intercept(data)
        assert len(frames) == 24 and all(map(is_fragment, frames))
        # Each removal moves the rest up by one.
        first, middle, last = (frames.pop(at) for at in (0, 3, 6))
        lab.inject(control + frames)
        assert stream.listener.take(5) == data[3:]
        stream.received.expect(verified=5, fragmented=5)

        lab.inject([middle[:-1] + bytes([middle[-1] ^ 1]), first, last])
        refused = "unsigned" if form == "manifest" else "forged"
        stream.received.expect(verified=7, **{refused: 1})
        assert stream.listener.take(2) == [data[0], data[2]]


@pytest.mark.parametrize("form", ["manifest", *FRAGMENTING])
def test_fragments_pass_a_firewall_that_drops_invalid_packets(rig, form):
    with conntrack(rig.receiver):
        for version in (4, 6):
            stream = rig.stream(version, form)
            data = of_sizes(range(3200, 3208))
            stream.send(data)
            stream.expect(data, fragmented=8)
