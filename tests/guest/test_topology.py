# SPDX-License-Identifier: GPL-2.0
"""Networks other than one sender and one receiver on a switch."""

import contextlib
import itertools
import os
import re
import socket
import struct
import tempfile
from pathlib import Path

import pytest
from harness import kernel
from harness.daemon import Daemon, Identity, section
from harness.frames import ETH_P_ALL, Datagram, packed
from harness.lab import OUTCOMES, Tally
from harness.network import FAMILIES
from harness.sockets import Listener, payloads
from harness.target import Target
from harness.wait import TIMEOUT, wait_until
from reference import signer

MCAST_JOIN_SOURCE_GROUP = 46
GROUP = {4: "232.7.0.1", 6: "ff3e::8007:1"}
LEVEL = {4: socket.IPPROTO_IP, 6: socket.IPPROTO_IPV6}
FULL_SIZE = {4: 1472, 6: 1452}
PORTS, SUBNETS = itertools.count(30000), itertools.count(1)
ALL_PORTS, SPARE_PORT = "30000-30999", 30999


def groups(ports):
    return [f"{GROUP[4]}:{ports}", f"[{GROUP[6]}]:{ports}"]


def start_receiver(host, *identities):
    trust = [identity.public for identity in identities]
    Daemon(host, section("verify", "tv", group=groups(ALL_PORTS), trust=trust, max_age="120s"))


def connect(near, far, *names):
    """A veth pair for each name, which both its ends have."""
    peer = f"/proc/{os.getpid()}/fd/{far.fd}"
    near.ip(*(f"link add {name} type veth peer name {name} netns {peer}" for name in names))


class Interface:
    """Stands in for a host where a socket is to use one of its devices."""

    def __init__(self, host, name, subnet, number):
        self.host, self.name = host, name
        self.address = {4: f"10.{subnet}.0.{number}", 6: f"fd00:{subnet}::{number}"}
        with host.entered():
            self.ifindex = socket.if_nametoindex(name)

    def configure(self):
        def is_up():
            return "state UP" in self.host.run("ip", "link", "show", self.name).stdout

        wait_until(is_up, f"{self.name} to come up")
        self.host.ip(
            f"address add {self.address[4]}/24 dev {self.name}",
            f"address add {self.address[6]}/64 dev {self.name} nodad",
        )
        route = re.compile(f"^ff00.* {self.name}$", re.M)
        wait_until(lambda: route.search(proc_net(self.host, "ipv6_route")), "a multicast route")
        return self

    def socket(self, *args):
        sock = self.host.socket(*args)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, self.name.encode())
        return sock


def proc_net(host, name):
    with host.entered():
        return Path("/proc/thread-self/net", name).read_text()


def addressed(near, far, name):
    subnet = next(SUBNETS)
    return [Interface(host, name, subnet, n).configure() for n, host in enumerate((near, far), 1)]


def tap(lab, host, device):
    sock = lab.closing(host.socket(socket.AF_PACKET, socket.SOCK_RAW, 0))
    sock.settimeout(TIMEOUT)
    sock.bind((device, ETH_P_ALL))
    return sock


class Feed:
    """A stream from one interface to another."""

    def __init__(self, lab, version, out, into, port=None, source_port=0):
        self.lab, self.version, self.out, self.into = lab, version, out, into
        self.group, self.port, self.source = (
            GROUP[version],
            port or next(PORTS),
            out.address[version],
        )
        self.sock = lab.closing(out.socket(FAMILIES[version], socket.SOCK_DGRAM))
        hops = socket.IP_MULTICAST_TTL if version == 4 else socket.IPV6_MULTICAST_HOPS
        self.sock.setsockopt(LEVEL[version], hops, 2)
        self.sock.bind((self.source, source_port))
        self.sock.connect((self.group, self.port))
        self.listener = lab.closing(Listener(into, self.group, self.port))
        self.tally = Tally(into.host, "tv", "verify")

    def join_source_alone(self):
        def storage(address):
            start = struct.pack("H", FAMILIES[self.version]) + bytes(2 if self.version == 4 else 6)
            return (start + packed(address)).ljust(128, b"\0")

        # On a socket that has joined the whole group, this narrows it to the one source.
        request = struct.pack("I4x", self.into.ifindex) + storage(self.group) + storage(self.source)
        self.listener.sock.setsockopt(LEVEL[self.version], MCAST_JOIN_SOURCE_GROUP, request)

    def await_session(self):
        """A slow daemon may outlast the first packet's wait."""

        def delivered():
            self.tally.reset()
            self.sock.send(b"first")
            wait_until(lambda: any(map(self.tally.read().get, OUTCOMES["verify"])), "a verdict")
            return self.tally.read()["verified"] and self.listener.take(1)

        wait_until(delivered, "the session to be loaded")

    def carry(self, size=200):
        data = payloads(4, size)
        self.tally.reset()
        for payload in data:
            self.sock.send(payload)
        assert self.listener.take(4) == data
        self.tally.expect(verified=4)
        return data

    def check(self):
        """Trailers and manifests both get through."""
        self.await_session()
        self.carry()
        self.carry(FULL_SIZE[self.version])
        assert self.tally.read()["manifests"]

    def record(self):
        """Returns some payloads, and the frames in which they arrived."""
        sock = tap(self.lab, self.into.host, self.into.name)
        data, frames = self.carry(), []
        while len(frames) < len(data):
            packet = Datagram.parse(frame := sock.recv(2048))
            if packet and (packet.dst, packet.dport) == (self.group, self.port):
                frames.append(frame)
        return data, frames

    def expect_refused(self, sock, frames, reason):
        self.tally.reset()
        for frame in frames:
            sock.send(frame)
        self.tally.expect(**{reason: len(frames)})
        assert not self.listener.drain()


def check_path(lab, out, into, last_hop=None, ssm=False):
    """Genuine packets cross it, and unsigned ones do not. Returns a feed of each version."""
    feeds = [Feed(lab, version, out, into) for version in (4, 6)]
    for feed in feeds:
        if ssm:
            feed.join_source_alone()
        feed.check()
    last_hop = last_hop or out
    sock, tally = tap(lab, last_hop.host, last_hop.name), Tally(into.host, "tv", "verify")
    for feed in feeds:
        sock.send(Datagram(feed.source, feed.group, 4000, feed.port, b"forged").frame())
    tally.expect(unsigned=2)
    assert not any(feed.listener.drain() for feed in feeds)
    return feeds


@pytest.fixture(scope="module")
def spare_identity(shared_lab):
    return Identity()


@pytest.fixture(scope="module")
def ends(shared_lab, spare_identity):
    """A sender and a receiver, between which each test lays links of its own."""
    sender, receiver = shared_lab.network.add_hosts("near", "far")
    with contextlib.closing(sender), contextlib.closing(receiver):
        config = section("sign", "tv", group=groups(ALL_PORTS), identity=shared_lab.identity.path)
        Daemon(sender, config, wait=False)
        start_receiver(receiver, shared_lab.identity, spare_identity)
        sender.daemon.wait_ready()
        yield sender, receiver


def direct(near, far, name):
    connect(near, far, name)
    for host in (near, far):
        host.ip(f"link set {name} up")
    return addressed(near, far, name)


def test_bridge(lab, ends):
    connect(*ends, "leg")
    for host in ends:
        host.ip("link add span up type bridge", "link set leg up master span")
    check_path(lab, *addressed(*ends, "span"))


def test_vlan(lab, ends):
    connect(*ends, "trunk")
    for host in ends:
        host.ip("link set trunk up", "link add tagged link trunk up type vlan id 7")
    check_path(lab, *addressed(*ends, "tagged"))


def test_bond(lab, ends):
    """Its links share one replay window, also across a fail-over."""
    connect(*ends, "left", "right")
    for host in ends:
        host.ip(
            "link add team type bond mode active-backup",
            "link set left master team",
            "link set right master team",
            "link set team up",
        )
        # Left to the end of its namespace, a bond or a VRF makes the kernel complain.
        lab.cleanup.callback(host.ip, "link delete team")
    feeds = check_path(lab, *addressed(*ends, "team"))
    recordings = [feed.record()[1] for feed in feeds]
    for host in ends:
        host.ip("link set team type bond active_slave right", "link set left down")
    for feed, frames in zip(feeds, recordings, strict=True):
        feed.carry()
        feed.expect_refused(tap(lab, ends[0], "right"), frames, "replayed")


@pytest.mark.parametrize("vrf", [False, True], ids=["plain", "vrf"])
def test_a_and_b_feeds(lab, ends, vrf):
    """The sender may feed both links, or the network may copy one feed to the other."""
    if vrf and kernel.older_than(5, 18):
        pytest.skip("this kernel sends no IPv4 multicast from a socket bound to a VRF's link")
    names = ("red-a", "red-b") if vrf else ("a-feed", "b-feed")
    connect(*ends, *names)
    for host in ends:
        if vrf:
            made = host.run(*"ip link add red up type vrf table 7".split(), check=False)
            if "Unknown device type" in made.stderr:
                pytest.skip("this kernel has no VRF")
            lab.cleanup.callback(host.ip, "link delete red")
        host.ip(*(f"link set {name} up {'master red' * vrf}" for name in names))
    a_link, b_link = (addressed(*ends, name) for name in names)
    b_wire = tap(lab, ends[0], names[1])
    for a in check_path(lab, *a_link):
        b = Feed(lab, a.version, *b_link, port=a.port)
        b.check()
        data, frames = a.record()
        b.tally.reset()
        for frame in frames:
            b_wire.send(frame)
        assert b.listener.take(len(data)) == data
        b.tally.expect(verified=len(data))
        b.expect_refused(b_wire, frames, "replayed")
        assert not a.listener.drain()


def test_ssm_across_a_router(lab, ends):
    """The receiver is new, so the announcement has to cross too."""
    router, receiver = lab.add_hosts("router", "beyond")
    out, _ = direct(ends[0], router, "uplink")
    last_hop, into = direct(router, receiver, "downlink")
    folder = Path(tempfile.mkdtemp())
    (folder / "conf").write_text(
        "phyint uplink enable\nphyint downlink enable\n"
        + "".join(
            f"mroute from uplink source {out.address[v]} group {GROUP[v]} to downlink\n"
            for v in (4, 6)
        )
    )
    files = ("-f", folder / "conf", "-P", folder / "pid", "-u", folder / "socket")
    process = router.spawn("smcrouted", "-n", "-N", *files)
    lab.cleanup.callback(process.wait)
    lab.cleanup.callback(process.terminate)
    start_receiver(receiver, lab.identity)
    wait_until(
        lambda: all(proc_net(router, t).count("\n") > 1 for t in ("ip_mr_cache", "ip6_mr_cache")),
        "smcrouted to install its routes",
    )
    check_path(lab, out, into, last_hop, ssm=True)


def test_default_deny_firewall(lab, ends):
    """It allows the data port alone, and its word stands even against a genuine packet."""
    (receiver,) = lab.add_hosts("walled")
    receiver.nft(f"""table inet wall {{
        chain input {{
            type filter hook input priority 0; policy drop;
            ct state invalid drop
            udp dport {SPARE_PORT} drop
            udp dport {ALL_PORTS} accept
        }}
    }}""")
    start_receiver(receiver, lab.identity)
    link = direct(ends[0], receiver, "gate")
    for feed in check_path(lab, *link):
        denied = Feed(lab, feed.version, *link, port=SPARE_PORT)
        denied.sock.send(b"denied")
        feed.carry()
        feed.carry()
        assert not denied.listener.drain()


def test_standby_takes_over_the_address(lab, ends, spare_identity):
    """On one port with the same identity, and on another with its own."""
    (standby,) = lab.add_hosts("standby")
    ports = {next(PORTS): lab.identity, next(PORTS): spare_identity}
    config = "".join(
        section("sign", f"tv{port}", group=groups(port), identity=identity.path)
        for port, identity in ports.items()
    )
    Daemon(standby, config, wait=False)
    out, into = direct(*ends, "shared")
    streams = [(version, port) for version in (4, 6) for port in ports]
    for version, port in streams:
        Feed(lab, version, out, into, port, source_port=port).check()
    before = ends[1].netlink.sessions()

    ends[0].ip(f"link set shared netns /proc/{os.getpid()}/fd/{standby.fd}")
    standby.ip("link set shared up")
    heir = Interface(standby, "shared", 0, 0)
    heir.address = out.address
    heir.configure()
    standby.daemon.wait_ready()
    for version, port in streams:
        Feed(lab, version, heir, into, port, source_port=port).check()
    assert len(ends[1].netlink.sessions() - before) == 2


def test_many_senders_on_one_group(lab):
    """All use the same stream and block numbers, and none may speak from another's prefix."""
    identities = [signer.Identity(f"camera {number}") for number in range(6)]
    sources = [{4: f"10.0.{100 + n}.1", 6: f"fd00::{100 + n}:1"} for n in range(len(identities))]
    trust = [
        f"{identity.text} from {prefix}"
        for identity, source in zip(identities, sources, strict=True)
        for prefix in (source[4][:-1] + "0/24", source[6][:-1] + "0/112")
    ]
    target = lab.closing(Target(lab, main={"trust": trust}))
    sessions = [target.load(signer.Session(identity), 4) for identity in identities]

    def speak(shift, block):
        return [
            session.sign(
                [target.template(v).replace(src=source[v], payload=source[v].encode())], block=block
            )[0]
            for v in (4, 6)
            for session, source in zip(sessions, sources[shift:] + sources[:shift], strict=True)
        ]

    genuine = speak(0, 0)
    target.expect(speak(1, 1) + genuine, genuine, unknown_session=len(genuine))


def test_many_groups_in_one_flow(lab):
    """More than an announcement lists one by one."""
    port, numbers = 31000, range(1, 100, 2)
    addresses = [text.format(n) for n in numbers for text in ("239.7.1.{}", "ff3e::7:{}")]
    lines = [f"[{a}]:{port}" if ":" in a else f"{a}:{port}" for a in addresses]
    sender, receiver = lab.add_hosts("many", "all")
    Daemon(sender, section("sign", "tv", group=lines, identity=lab.identity.path), wait=False)
    trust = {"trust": lab.identity.public, "max_age": "120s"}
    Daemon(receiver, section("verify", "tv", group=lines, **trust))
    listeners = [lab.closing(Listener(receiver, address, port)) for address in addresses]
    socks = [lab.closing(sender.socket(FAMILIES[v], socket.SOCK_DGRAM)) for v in (4, 6)]
    sender.daemon.wait_ready()

    def announced():
        socks[0].sendto(b"first", (addresses[0], port))
        return listeners[0].take(1, timeout=2)

    wait_until(announced, "the session to be loaded")
    for address, sock in zip(addresses[1:], itertools.cycle(socks[::-1])):
        sock.sendto(address.encode(), (address, port))
    for address, listener in zip(addresses[1:], listeners[1:], strict=True):
        assert listener.take(1) == [address.encode()]
