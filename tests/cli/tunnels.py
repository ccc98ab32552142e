# SPDX-License-Identifier: GPL-2.0
"""Each wraps an Ethernet frame as a mirror or a tunnel would, and gives another."""

import struct

from captures import framed
from reference.packet import Packet

LINK = b"\x02fghij\x02abcde"


def in_ip(protocol, body, version=4, fragment=0):
    if version == 6:
        return framed(struct.pack("!IHBB16x15xB", 6 << 28, len(body), protocol, 64, 1) + body)
    head = struct.pack("!BxHHHBB2x", 0x45, 20 + len(body), 1, fragment, 64, protocol)
    return framed(head + bytes([10, 9, 0, 1, 10, 9, 0, 2]) + body)


def in_udp(port, body, to="10.9.0.2"):
    return framed(Packet("10.9.0.1", to, 50000, port).replace(payload=body).ip())


def gre(kind, body, flags=0, **outer):
    return in_ip(47, struct.pack("!HH", flags, kind) + bytes(4 * flags.bit_count()) + body, **outer)


def vxlan(frame, port=4789, **outer):
    return in_udp(port, b"\x08\0\0\0\0\0\x07\0" + frame, **outer)


def labels(count):
    return b"\0\x10\0\x40" * (count - 1) + b"\0\x10\x01\x40"


TUNNELS = {
    "VXLAN": vxlan,
    "VXLAN on Linux's port": lambda frame: vxlan(frame, 8472),
    "VXLAN to a group": lambda frame: vxlan(frame, to="239.9.9.9"),
    "GRE with Ethernet": lambda frame: gre(0x6558, frame, 0xB000),
    "GRE with IP, over IPv6": lambda frame: gre(
        int.from_bytes(frame[12:14]), frame[14:], version=6
    ),
    "ERSPAN I": lambda frame: gre(0x88BE, frame),
    "ERSPAN II": lambda frame: gre(0x88BE, b"\x10" + bytes(7) + frame, 0x1000),
    "ERSPAN III": lambda frame: gre(0x22EB, b"\x20" + bytes(11) + frame, 0x1000),
    "ERSPAN III, long": lambda frame: gre(0x22EB, b"\x20" + bytes(10) + b"\x01" + bytes(8) + frame),
    "MPLS pseudowire": lambda frame: LINK + b"\x88\x47" + labels(2) + bytes(4) + frame,
    "MPLS pseudowire, bare": lambda frame: LINK + b"\x88\x47" + labels(1) + frame,
    "MPLS with IP": lambda frame: LINK + b"\x88\x48" + labels(3) + frame[14:],
}
