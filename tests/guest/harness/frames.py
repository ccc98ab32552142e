# SPDX-License-Identifier: GPL-2.0
"""Capturing, rewriting and injecting Ethernet frames."""

import dataclasses
import socket
import struct

from .network import FAMILIES, SO_RCVBUFFORCE
from .wait import TIMEOUT

ETH_P_ALL, ETH_P_IP, ETH_P_IPV6 = 3, 0x0800, 0x86DD
CONTROL_PORT = 4780


def checksum(data):
    """The Internet checksum, with zero sent as FFFF."""
    return 0xFFFF - int.from_bytes(data + bytes(len(data) % 2), "big") % 0xFFFF


def version_of(address):
    return 6 if ":" in address else 4


def packed(address):
    return socket.inet_pton(FAMILIES[version_of(address)], address)


def is_fragment(frame):
    if frame[12:14] == b"\x08\x00":
        return bool(int.from_bytes(frame[20:22], "big") & 0x3FFF)
    return frame[20] == socket.IPPROTO_FRAGMENT


def with_ipv4_checksum(frame):
    header = frame[14:24] + bytes(2) + frame[26:34]
    return frame[:24] + struct.pack("!H", checksum(header)) + frame[26:]


def fragments(frame, size, number=7):
    """The frame's datagram, cut after every `size` bytes. It has no IP options."""
    ipv4 = frame[12:14] == b"\x08\x00"
    head, body = (frame[:34], frame[34:]) if ipv4 else (frame[:54], frame[54:])
    found = []
    for at in range(0, len(body), size):
        part, more = body[at : at + size], at + size < len(body)
        if ipv4:
            fields = struct.pack("!HHH", 20 + len(part), number, more << 13 | at // 8)
            found.append(with_ipv4_checksum(head[:16] + fields + head[22:] + part))
        else:
            fields = struct.pack("!HB", 8 + len(part), socket.IPPROTO_FRAGMENT)
            part = struct.pack("!BxHI", head[20], at | more, number) + part
            found.append(head[:18] + fields + head[21:] + part)
    return found


def behind_options(frame, count):
    """An IPv6 frame, with that many empty destination headers ahead of what it carries."""
    chain = [socket.IPPROTO_DSTOPTS] * count + [frame[20]]
    body = b"".join(bytes([kind, 0, 1, 4, 0, 0, 0, 0]) for kind in chain[1:]) + frame[54:]
    return frame[:18] + struct.pack("!HB", len(body), chain[0]) + frame[21:54] + body


def tagged(frame, *vlans):
    return frame[:12] + b"".join(struct.pack("!HH", 0x8100, vlan) for vlan in vlans) + frame[12:]


@dataclasses.dataclass(frozen=True)
class Datagram:
    src: str
    dst: str
    sport: int
    dport: int
    payload: bytes
    surplus: bytes = b""

    @classmethod
    def parse(cls, frame):
        """None unless the frame is a whole UDP datagram, with no IPv6 extension header."""
        kind, ip = int.from_bytes(frame[12:14], "big"), frame[14:]
        if kind == ETH_P_IP and ip[9] == socket.IPPROTO_UDP and not is_fragment(frame):
            family, src, dst = socket.AF_INET, ip[12:16], ip[16:20]
            udp = ip[(ip[0] & 15) * 4 : int.from_bytes(ip[2:4], "big")]
        elif kind == ETH_P_IPV6 and ip[6] == socket.IPPROTO_UDP:
            family, src, dst = socket.AF_INET6, ip[8:24], ip[24:40]
            udp = ip[40 : 40 + int.from_bytes(ip[4:6], "big")]
        else:
            return None
        sport, dport, length = struct.unpack_from("!HHH", udp)
        src, dst = socket.inet_ntop(family, src), socket.inet_ntop(family, dst)
        return cls(src, dst, sport, dport, udp[8:length], udp[length:])

    def replace(self, **fields):
        return dataclasses.replace(self, **fields)

    def frame(self, udp_length=None, hops=1):
        """With right IP and UDP checksums. A unicast one goes to the broadcast MAC address."""
        src, dst = packed(self.src), packed(self.dst)
        length = 8 + len(self.payload) if udp_length is None else udp_length
        header = struct.pack("!HHH", self.sport, self.dport, length)
        pseudo = src + dst + struct.pack("!HH", socket.IPPROTO_UDP, length)
        udp = header + struct.pack("!H", checksum(pseudo + header + self.payload))
        udp += self.payload + self.surplus
        mac = b"\xff" * 6
        if len(dst) == 4:
            kind = ETH_P_IP
            ip = struct.pack("!BBHIBB", 0x45, 0, 20 + len(udp), 0, hops, socket.IPPROTO_UDP)
            ip += struct.pack("!H", checksum(ip + src + dst)) + src + dst
            if dst[0] >> 4 == 14:
                mac = b"\x01\x00\x5e" + bytes([dst[1] & 127]) + dst[2:]
        else:
            kind = ETH_P_IPV6
            ip = struct.pack("!IHBB", 6 << 28, len(udp), socket.IPPROTO_UDP, hops) + src + dst
            if dst[0] == 255:
                mac = b"\x33\x33" + dst[12:]
        return mac + b"\x02\x00\x00\x00\x00\x66" + struct.pack("!H", kind) + ip + udp


class Wire:
    """A packet socket on a host's eth0. It captures from the moment it is made."""

    def __init__(self, host, capture=True):
        self.sock = host.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
        self.sock.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 64 << 20)
        self.sock.settimeout(TIMEOUT)
        self.sock.bind(("eth0", ETH_P_ALL if capture else 0))
        self.unclaimed = []

    def close(self):
        self.sock.close()

    def inject(self, packets):
        """Sends frames (bytes) or Datagrams, in order."""
        for frame in [p.frame() if isinstance(p, Datagram) else p for p in packets]:
            self.sock.send(frame)

    def frames(self):
        """The frames that have arrived and were not yet read."""
        found = []
        try:
            self.sock.setblocking(False)
            while True:
                found.append(self.sock.recv(65600))
        except BlockingIOError:
            return found
        finally:
            self.sock.settimeout(TIMEOUT)

    def take(self, count, dst, dport):
        """Waits for the next `count` datagrams to an address and port, and keeps the rest."""
        found, backlog, self.unclaimed = [], self.unclaimed[::-1], []
        while len(found) < count:
            packet = backlog.pop() if backlog else Datagram.parse(self.sock.recv(65600))
            if packet:
                wanted = (packet.dst, packet.dport) == (dst, dport)
                (found if wanted else self.unclaimed).append(packet)
        self.unclaimed += backlog[::-1]
        return found
