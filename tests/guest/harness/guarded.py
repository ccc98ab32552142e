# SPDX-License-Identifier: GPL-2.0
"""A host that shows what gets past the guard.

A probe's source port picks the mark that "other software" gives it, and a socket reports the
mark that it has on arrival. Before Linux 5.19 it cannot, and only arrivals are checked.
"""

import contextlib
import ipaddress
import select
import socket
import struct

from reference.packet import Packet

from . import kernel
from .daemon import section
from .frames import CONTROL_PORT, Wire, version_of
from .network import FAMILIES, SO_RCVBUFFORCE
from .sockets import Listener
from .target import SOURCES, STUDIO, frame
from .wait import TIMEOUT, wait_until

SO_RCVMARK, SHOWS_MARKS = 75, not kernel.older_than(5, 19)
MASK, OTHER_BITS = 0x3FF00000, 0x80000001
ENFORCED, MONITORED = 0x00100000, 0x00200000
MARKS = (0, OTHER_BITS, 0xFFFFFFFF, 0x00300000, ENFORCED | OTHER_BITS, MONITORED | OTHER_BITS)
FIRST_SOURCE_PORT, OPEN_PORT = 4000, 7999
MARK_MAP = ", ".join(f"{port}: {mark}" for port, mark in enumerate(MARKS, FIRST_SOURCE_PORT))
OTHER_SOFTWARE = f"""
add table inet other
add chain inet other marks {{ type filter hook input priority 0; }}
add rule inet other marks meta mark set udp sport map {{ {MARK_MAP} }}
"""


def group(version, number, subnet=0):
    return f"239.201.{subnet}.{number}" if version == 4 else f"ff3e::c9:{subnet:x}:{number:x}"


def both(number, ports):
    return [f"{group(4, number)}:{ports}", f"[{group(6, number)}]:{ports}"]


def subnets(subnet, ports):
    return [f"{group(4, 0, subnet)}/24:{ports}", f"[{group(6, 0, subnet)}]/112:{ports}"]


def verify(name, **keys):
    return section("verify", name, trust=STUDIO.text, max_age="120s", **keys)


class Guarded:
    """A host with wildcard sockets, which get whatever the guard lets through."""

    def __init__(self, lab, ports):
        self.cleanup, self.joined = contextlib.ExitStack(), set()
        self.has_module = True
        self.host = self.closing(lab.network.add_hosts("guarded")[0])
        self.wire = self.closing(Wire(lab.forger, capture=False))
        with self.host.socket(socket.AF_PACKET, socket.SOCK_RAW, 0) as sock:
            sock.bind(("eth0", 0))
            self.mac = sock.getsockname()[4]
        self.socks = [self.bind(version, port) for version in (4, 6) for port in ports]
        self.socks.append(self.bind(4, OPEN_PORT))
        self.host.nft(OTHER_SOFTWARE)

    def closing(self, thing):
        return self.cleanup.enter_context(contextlib.closing(thing))

    def close(self):
        self.cleanup.close()

    def bind(self, version, port):
        sock = self.closing(self.host.socket(FAMILIES[version], socket.SOCK_DGRAM))
        if SHOWS_MARKS:
            sock.setsockopt(socket.SOL_SOCKET, SO_RCVMARK, 1)
        sock.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 4 << 20)
        if version == 6:
            sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
        sock.bind(("", port))
        return sock

    def probe(self, dst, port, mark=0, label=""):
        if dst not in self.joined and ipaddress.ip_address(dst).is_multicast:
            self.closing(Listener(self.host, dst, 0))
        self.joined.add(dst)
        payload = f"{label} to {dst} port {port} marked {mark:#x}".encode()
        sport = FIRST_SOURCE_PORT + MARKS.index(mark)
        return Packet(SOURCES[version_of(dst)], dst, sport, port, payload)

    def arrivals(self, ip_packets, count):
        """Returns {payload: mark}, once `count` and a last packet to an open port have come."""
        last = self.probe(self.host.address[4], OPEN_PORT, label="last")
        self.wire.inject([self.mac + frame(ip)[6:] for ip in (*ip_packets, last.ip())])
        found = {}
        while ready := select.select(
            self.socks, [], [], 0 if last.payload in found and len(found) > count else TIMEOUT
        )[0]:
            for sock in ready:
                payload, ancillary, _, _ = sock.recvmsg(2048, 64)
                found[payload] = struct.unpack("I", ancillary[0][2])[0] if SHOWS_MARKS else None
        del found[last.payload]
        return found

    def check(self, cases, kept=~0):
        """Takes (probe, passes). One that passes must still have the `kept` bits of its mark."""
        wanted = {
            probe.payload: MARKS[probe.sport - FIRST_SOURCE_PORT] & kept if SHOWS_MARKS else None
            for probe, passes in cases
            if passes
        }
        assert self.arrivals([probe.ip() for probe, _ in cases], len(wanted)) == wanted

    def has_table(self):
        return "flowsig" in self.host.run("nft", "list", "tables").stdout

    def load(self, session, version):
        """Repeats the announcement until the module has the session."""
        packet = self.probe(group(version, 1), CONTROL_PORT).replace(payload=session.message)
        wait_until(
            lambda: (
                session.hash in self.host.netlink.sessions()
                or self.wire.inject([frame(packet.ip())])
            ),
            "the session to be loaded",
        )
        return session
