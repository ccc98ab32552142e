# SPDX-License-Identifier: GPL-2.0
"""A receiver to aim the Python signer's packets at."""

import contextlib
import itertools
import select
import socket
import time

from reference import signer
from reference.packet import Packet

from .daemon import Daemon, section
from .frames import CONTROL_PORT, Wire
from .lab import Tally
from .sockets import Listener
from .wait import TIMEOUT, wait_until

STUDIO = signer.Identity("studio")
SOURCES = {4: "10.0.200.1", 6: "fd00::c8:1"}
GROUPS = {4: ("239.200.0.1", "239.200.0.2"), 6: ("ff3e::c8:1", "ff3e::c8:2")}


def frame(ip):
    """To the broadcast MAC address, which serves for any destination."""
    kind = b"\x08\x00" if ip[0] >> 4 == 4 else b"\x86\xdd"
    return b"\xff" * 6 + b"\x02\x00\x00\x00\x00\x66" + kind + ip


class Target:
    """Each flow has two ports of both GROUPS, and by default trusts STUDIO for 120 s."""

    # Targets share a bridge, so they must not share ports.
    free_ports = itertools.count(20000, 2)

    def __init__(self, lab, **flows):
        self.streams, self.cleanup = itertools.count(1), contextlib.ExitStack()
        self.ports = {name: next(self.free_ports) for name in flows}
        (self.host,) = lab.network.add_hosts("target")
        self.wire = Wire(lab.forger, capture=False)
        self.listeners = [
            Listener(self.host, group, port + offset)
            for port in self.ports.values()
            for offset in (0, 1)
            for group in GROUPS[4] + GROUPS[6]
        ]
        for thing in (self.host, self.wire, *self.listeners):
            self.cleanup.callback(thing.close)
        self.started = time.time_ns()
        self.daemon = Daemon(self.host, self.config(**flows))
        self.ready = time.time_ns()

    def close(self):
        self.cleanup.close()

    def config(self, **flows):
        def one(name, keys):
            ports = f"{self.ports[name]}-{self.ports[name] + 1}"
            groups = [f"239.200.0.0/24:{ports}", f"[ff3e::c8:0]/112:{ports}"]
            defaults = {"group": groups, "trust": STUDIO.text, "max_age": "120s"}
            return section("verify", name, **defaults | keys)

        return "".join(one(name, keys) for name, keys in flows.items())

    def template(self, version, flow="main"):
        return Packet(SOURCES[version], GROUPS[version][0], 4000, self.ports[flow])

    def block(self, session, template, count=1, **fields):
        """Signs distinct payloads, of odd length at even indices. By default in a new stream."""
        stream = fields.setdefault("stream", next(self.streams))
        label = f"stream {stream:05} block {fields.get('block', 0):020} packet"
        texts = (f"{label} {index:04}" + "." * (index % 2) for index in range(count))
        return session.sign([template.replace(payload=text.encode()) for text in texts], **fields)

    def send(self, packets):
        self.wire.inject([frame(packet.ip()) for packet in packets])

    def announce(self, message, version):
        self.send([self.template(version).replace(dport=CONTROL_PORT, payload=message)])

    def load(self, session, version):
        """Repeats the announcement, as a sender would, until the module has the session."""

        def loaded():
            if session.hash in self.host.netlink.sessions():
                return True
            self.announce(session.message, version)
            return False

        wait_until(loaded, "the session to be loaded")
        return session

    def tally(self, flow="main"):
        return Tally(self.host, flow, "verify")

    def take(self, count):
        """The payloads that reached any socket, after waiting for there to be `count`."""
        found, socks = [], [listener.sock for listener in self.listeners]
        while ready := select.select(socks, [], [], TIMEOUT if len(found) < count else 0)[0]:
            for sock in ready:
                # A datagram with a bad checksum can wake a socket and then not be there.
                with contextlib.suppress(BlockingIOError):
                    found.append(sock.recv(65536, socket.MSG_DONTWAIT))
        return found

    def expect(self, packets, delivered=(), flow="main", **counts):
        """Sends `packets`. Exactly `delivered` must come out, and the rest end in `counts`."""
        tally = self.tally(flow)
        self.send(packets)
        try:
            tally.expect(verified=len(delivered), **counts)
        finally:
            got = self.take(tally.read()["verified"])
        assert sorted(got) == sorted(packet.payload for packet in delivered)
