# SPDX-License-Identifier: GPL-2.0
"""Bridges and multicast routers, and the appliances without flowsig that are cabled to them."""

import contextlib
import os
import re
import socket
import struct
import tempfile
from pathlib import Path

from reference.packet import mapped

from .daemon import Daemon, section
from .direct import GROUP, PORT, SOURCE_PORT, new_session, sign_flow, signing
from .frames import Datagram, Wire, packed
from .lab import Tally
from .netlink import Attr, Cmd
from .network import FAMILIES, Host, sysctl_path
from .rig import is_to
from .sockets import Listener, payloads
from .target import STUDIO
from .wait import TIMEOUT, wait_until

KINDS = ("bridge", "router")
HOPS = 8
HOP_LIMIT = {
    4: (socket.IPPROTO_IP, socket.IP_MULTICAST_TTL),
    6: (socket.IPPROTO_IPV6, socket.IPV6_MULTICAST_HOPS),
}
# Routed as GROUP is, but of no flow.
OTHER_GROUP = {4: "239.250.0.9", 6: "ff3e::fa:9"}
# A router's port in0, so that a frame can be addressed to it.
ROUTER_MAC = bytes.fromhex("02000000aa01")


def groups(ports=PORT):
    return [f"{GROUP[4]}:{ports}", f"[{GROUP[6]}]:{ports}"]


def proc_net(host, name):
    with host.entered():
        return Path("/proc/thread-self/net", name).read_text()


class Gateway(Host):
    """Forwards from its ports in0, in1 and so on to out0, out1 and so on."""

    def __init__(self, lab, kind, name="gateway"):
        super().__init__(name, next(lab.network.numbers))
        self.lab, self.kind, self.ports, self.smcroute = lab, kind, [], None
        lab.closing(self)
        if kind == "bridge":
            self.ip("link add br0 up type bridge mcast_snooping 0")
        else:
            self.sysctl("net.ipv4.ip_forward", 1)
            self.sysctl("net.ipv6.conf.all.forwarding", 1)

    def close(self):
        if self.smcroute:
            self.smcroute.terminate()
            self.smcroute.wait()
        super().close()

    def cable(self, port, other, its_port="eth0"):
        peer = f"/proc/{os.getpid()}/fd/{other.fd}"
        self.ip(f"link add {port} type veth peer name {its_port} netns {peer}")
        self.take_up(port)
        if isinstance(other, Gateway):
            other.take_up(its_port)

    def take_up(self, port):
        self.ports.append(port)
        address = f"address {ROUTER_MAC.hex(':')}" if port == "in0" else ""
        self.ip(f"link set {port} up " + ("master br0" if self.kind == "bridge" else address))

    def appliance(self, port):
        host = self.lab.closing(Host(port, next(self.lab.network.numbers)))
        self.cable(port, host)
        host.configure()
        return host

    def start(self, sources, facing):
        """Once it is cabled. Its own address is on the network that the port `facing` leads to."""
        self.device = "br0" if self.kind == "bridge" else facing
        with self.entered():
            self.ifindex = socket.if_nametoindex(self.device)
        self.ip(
            "link set lo up",
            f"address add {self.address[4]}/16 dev {self.device}",
            f"address add {self.address[6]}/64 dev {self.device} nodad",
        )
        if self.kind == "router":
            self.route(sources)
        else:
            wait_until(self.is_bridging, "the ports to forward")

    def is_bridging(self):
        return self.run("bridge", "link").stdout.count("state forwarding") == len(self.ports)

    def route(self, sources):
        def can_route():
            routes = proc_net(self, "ipv6_route")
            return all(re.search(f"^ff00.* {port}$", routes, re.M) for port in self.ports)

        wait_until(can_route, "every port to have a multicast route")
        outputs = " ".join(port for port in self.ports if port.startswith("out"))
        lines = [f"phyint {port} enable" for port in self.ports] + [
            f"mroute from {port} source {host.address[v]} group {group[v]} to {outputs}"
            for port, host in sources
            for group in (GROUP, OTHER_GROUP)
            for v in (4, 6)
        ]
        folder = Path(tempfile.mkdtemp())
        (folder / "conf").write_text("\n".join(lines) + "\n")
        files = ("-f", folder / "conf", "-P", folder / "pid", "-u", folder / "socket")
        self.smcroute = self.spawn("smcrouted", "-n", "-N", "-l", "err", *files)
        wait_until(
            lambda: all(
                proc_net(self, table).count("\n") > 2 * len(sources)
                for table in ("ip_mr_cache", "ip6_mr_cache")
            ),
            "smcrouted to install its routes",
        )

    def sign_directly(self, session, source, port="in0", extra=(), **settings):
        """With the test key, so that none is generated."""
        sources = b"".join(mapped(source.address[v]) + struct.pack("B3x", 128) for v in (4, 6))
        flow = sign_flow(**{"mtu": None} | settings) | {
            Attr.FORWARD: b"",
            Attr.INTERFACES: port.encode().ljust(16, b"\0"),
            Attr.SOURCES: sources,
        }
        self.netlink.request(Cmd.FLOW_SET, flow | dict(extra))
        self.netlink.request(Cmd.SESSION_ADD, signing(session))


def verify_section(name="main", **keys):
    defaults = {"group": groups(), "forward_from": "in0", "trust": STUDIO.text, "max_age": "120s"}
    return section("verify", name, **defaults | keys)


class OneCpu:
    """A veth delivers on the CPU that sends. With only one, no packet overtakes another."""

    def __init__(self):
        self.cpus = os.sched_getaffinity(0)
        os.sched_setaffinity(0, [0])
        sysctl_path("kernel.timer_migration").write_text("0")

    def close(self):
        os.sched_setaffinity(0, self.cpus)
        sysctl_path("kernel.timer_migration").write_text("1")


class Chain:
    """encoder - signer - switch - verifier - boxes.

    A stranger has the signer's port in1, and a forger is on the switch. Only the two gateways
    ever have flows.
    """

    def __init__(self, lab, signer_kind, verifier_kind=None, boxes=1):
        self.lab, self.one_cpu = lab, lab.closing(OneCpu())
        verifier_kind = verifier_kind or KINDS[signer_kind == KINDS[0]]
        self.signer = Gateway(lab, signer_kind, "signer")
        self.switch = Gateway(lab, "bridge", "switch")
        self.verifier = Gateway(lab, verifier_kind, "verifier")
        self.encoder, self.stranger = map(self.signer.appliance, ("in0", "in1"))
        self.signer.cable("out0", self.switch, "west")
        self.switch.cable("east", self.verifier, "in0")
        self.forger = self.switch.appliance("side")
        self.boxes = [self.verifier.appliance(f"out{index}") for index in range(boxes)]
        self.box = self.boxes[0]
        self.signer.start([("in0", self.encoder), ("in1", self.stranger)], "out0")
        self.verifier.start([("in0", host) for host in (self.encoder, self.stranger)], "in0")
        wait_until(self.switch.is_bridging, "the switch's ports to forward")
        self.wires = {}

    def protect(self, scheme=None, sign=None, **verify):
        """The verifier runs as an operator would run it, with its nft tables."""
        self.session = new_session(*[scheme] if scheme else [])
        self.signer.sign_directly(self.session, self.encoder, **{"size": 4} | (sign or {}))
        Daemon(self.verifier, verify_section(**verify))
        return self.prime()

    def prime(self, port=PORT, name="main"):
        """A slow daemon may outlast the first packet's wait."""
        listener = Listener(self.box, GROUP[4], port)

        def delivered():
            self.send(self.encoder, [self.datagram(4, b"first", port)])
            return listener.take(1, timeout=1.2)

        wait_until(delivered, "the session to be loaded", 4 * TIMEOUT)
        listener.close()
        self.sent, self.received = Tally(self.signer, name, "sign"), self.tally(name)
        return self

    def tally(self, name="main"):
        return Tally(self.verifier, name, "verify")

    def datagram(self, version, payload, port=PORT, group=GROUP):
        return Datagram(self.encoder.address[version], group[version], SOURCE_PORT, port, payload)

    def datagrams(self, version, count=4, size=200, port=PORT):
        return [self.datagram(version, payload, port) for payload in payloads(count, size, size)]

    def send(self, host, packets):
        """Frames, or Datagrams that get enough hops."""
        if host not in self.wires:
            self.wires[host] = self.lab.closing(Wire(host, capture=False))
        self.wires[host].inject(
            [p.frame(hops=HOPS) if isinstance(p, Datagram) else p for p in packets]
        )

    def socket(self, version, port=PORT):
        sock = self.lab.closing(self.encoder.socket(FAMILIES[version], socket.SOCK_DGRAM))
        sock.setsockopt(*HOP_LIMIT[version], HOPS)
        sock.connect((GROUP[version], port))
        return sock

    def listen(self, version, host=None, port=PORT):
        return self.lab.closing(Listener(host or self.box, GROUP[version], port))

    def tap(self, host=None):
        return self.lab.closing(Tap(self, host or self.box))

    @contextlib.contextmanager
    def cut_off(self):
        """Keeps multicast from the verifier."""
        self.switch.ip("link set east type bridge_slave mcast_flood off")
        yield
        self.switch.ip("link set east type bridge_slave mcast_flood on")

    def intercept(self, packets):
        """Has them signed and kept from the verifier. Returns the frames that the switch got."""
        tap = self.tap(self.forger)
        self.sent.reset()
        with self.cut_off():
            self.send(self.encoder, packets)
            self.sent.expect(signed=len(packets))
            frames = tap.drain(self.encoder)
        return [frame for frame in frames if is_to(frame, packets[0].dst)]


class Tap(Wire):
    """All that reaches a host, but for the hosts' own chatter."""

    def __init__(self, chain, host):
        super().__init__(host)
        self.chain = chain

    def drain(self, sender=None):
        """What has come ahead of a packet of no flow, which `sender` or the forger sends now."""
        end = self.chain.datagram(4, b"end", 9, OTHER_GROUP)
        self.chain.send(sender or self.chain.forger, [end])
        found = []
        while not (frame := self.sock.recv(65600)).endswith(end.frame()[34:]):
            if not is_chatter(frame):
                found.append(frame)
        return found


def is_chatter(frame):
    """ARP, IGMP, and IPv6's equivalents."""
    if frame[12:14] == b"\x86\xdd":
        return frame[20] in (socket.IPPROTO_HOPOPTS, socket.IPPROTO_ICMPV6)
    return frame[12:14] == b"\x08\x06" or (frame[12:14], frame[23]) == (b"\x08\x00", 2)


def from_udp(frame):
    """All that follows a whole datagram's IP header, after checking that."""
    if frame[12:14] == b"\x86\xdd":
        assert int.from_bytes(frame[18:20]) == len(frame) - 54
        return packed_ends(frame) + frame[54:]
    assert int.from_bytes(frame[16:18]) == len(frame) - 14
    assert int.from_bytes(frame[14:34]) % 0xFFFF == 0
    return packed_ends(frame) + frame[34:]


def packed_ends(frame):
    packet = Datagram.parse(frame)
    return packed(packet.src) + packed(packet.dst)
