# SPDX-License-Identifier: GPL-2.0
"""Two hosts on a cable, configured through netlink with a test key, so that none is generated."""

import functools
import itertools
import os
import socket
import struct

from reference import signer
from reference.packet import Packet, mapped

from .daemon import Daemon, section
from .frames import Wire
from .lab import Tally
from .netlink import Attr, Cmd
from .network import FAMILIES, Host
from .sockets import Listener, payloads
from .target import STUDIO, frame
from .wait import wait_until

u8, u16, u32, u64 = (struct.Struct(code).pack for code in "BHIQ")
MIB = 1 << 20
PORT, SOURCE_PORT = 5004, 4000
DEFERRED = {
    "saida": signer.SAIDA,
    "emss": signer.EMSS,
    "augchain": signer.AUGCHAIN,
    "piggyback": signer.PIGGYBACK,
}
GROUP = {4: "239.250.0.1", 6: "ff3e::fa:1"}


@functools.cache
def roots():
    """The first 128 primes that are squares modulo both test primes, with a root for each."""
    odd = (v for v in itertools.count(3, 2) if all(v % d for d in range(3, int(v**0.5) + 1, 2)))
    squares = (v for v in odd if all(pow(v, p // 2, p) == 1 for p in signer.TEST_PRIMES))
    values = list(itertools.islice(squares, 128))
    halves = [signer.Key(1024, 128, 1, p) for p in signer.TEST_PRIMES]
    for half in halves:
        half.v = values
    return list(zip(values, halves[0].s, halves[1].s, strict=True))


class SigningKey(signer.Key):
    """A PUBLIC TEST KEY that the module can sign with: each factor is a small prime's power."""

    P, Q = (prime**16 for prime in signer.TEST_PRIMES)
    Q_INVERSE = pow(Q, -1, P)

    def __init__(self, rows):
        self.rows, self.v = rows, [row[0] for row in rows]
        self.bits, self.k, self.t = 2048, len(rows), {128: 1, 80: 2}[len(rows)]
        self.n = self.P * self.Q
        self.public = signer.encode_key(self.bits, self.k, self.t, self.n, self.v)
        numbers = [self.P, self.Q, self.Q_INVERSE, *(root for row in rows for root in row[1:])]
        self.secret = b"\x01" + bytes(32) + b"".join(number.to_bytes(128) for number in numbers)

    @functools.cached_property
    def s(self):
        return [b + (a - b) * self.Q_INVERSE % self.P * self.Q for _, a, b in self.rows]


@functools.cache
def signing_key():
    return SigningKey(roots())


def new_session(scheme=signer.TREE, identity=STUDIO, **fields):
    return signer.Session(identity, scheme, **{"key": signing_key()} | fields)


def span(address, first=PORT, last=None, length=128):
    """A struct flowsig_range."""
    return mapped(address) + struct.pack("B3xHH", length, first, last or first)


def trust(fingerprint):
    return fingerprint + bytes(24) + u64(2**64 - 1)


def flow_name(name, direction):
    return {Attr.NAME: name.encode() + b"\0", Attr.DIRECTION: u8(direction)}


BOTH_GROUPS = span(GROUP[4]) + span(GROUP[6])


RELEASES = ("paced", "burst", "immediate")


def sign_flow(name="main", groups=BOTH_GROUPS, size=64, period_us=20_000, release="paced", mtu=0):
    """Without `mtu` it has its link's, and with None the default."""
    optional = {} if mtu is None else {Attr.MTU: u32(mtu or 65535)}
    return (
        flow_name(name, 0)
        | optional
        | {
            Attr.RELEASE: u8(RELEASES.index(release)),
            Attr.GROUPS: groups,
            Attr.CONTROL_PORT: u16(4780),
            Attr.ANNOUNCE_INTERVAL_US: u32(250_000),
            Attr.BLOCK_SIZE: u32(size),
            Attr.BLOCK_PERIOD_US: u32(period_us),
        }
    )


def verify_flow(name="main", groups=BOTH_GROUPS, release="paced"):
    return flow_name(name, 1) | {
        Attr.RELEASE: u8(RELEASES.index(release)),
        Attr.GROUPS: groups,
        Attr.CONTROL_PORT: u16(4780),
        Attr.MAX_AGE_US: u32(600_000_000),
        Attr.TRUST: trust(STUDIO.fingerprint),
        Attr.PORT_GUARD: b"",
    }


def session_attrs(session):
    flags = {Attr.UNBOUND: signer.UNBOUND, Attr.WIDE: signer.WIDE, Attr.BLAKE3: signer.BLAKE3}
    optional = {attr: b"" for attr, bit in flags.items() if session.flags & bit}
    if any(session.pattern):
        optional[Attr.PATTERN] = session.pattern
    return {
        Attr.HASH: session.hash,
        Attr.IDENTITY: session.identity.fingerprint,
        Attr.SCHEME: u8(session.scheme),
        Attr.DEGREE: u16(session.degree),
        Attr.SIGNATURE: u8(session.algorithm),
        Attr.PUBLIC_KEY: session.key.public,
        Attr.NOT_BEFORE: u64(session.not_before),
        Attr.NOT_AFTER: u64(session.not_after),
    } | optional


def signing(session, name="main"):
    secrets = {Attr.SECRET_KEY: session.key.secret, Attr.ANNOUNCEMENT: session.message}
    return session_attrs(session) | flow_name(name, 0) | secrets


def verifying(session):
    return session_attrs(session) | {Attr.DIRECTION: u8(1), Attr.HORIZON: u64(session.not_after)}


class Pair:
    """A sender and a receiver that hear no other host, until the test ends.

    Unless `ordered`, the receiver works on whichever CPU sends.
    """

    def __init__(self, lab, mtu=1500, closing=None, queues=1, ordered=True):
        self.closing = closing or lab.closing
        self.hosts = [
            self.closing(Host(name, next(lab.network.numbers))) for name in ("near", "far")
        ]
        self.sender, self.receiver = self.hosts
        far = f"/proc/{os.getpid()}/fd/{self.receiver.fd}"
        end = f"name eth0 mtu {mtu} numtxqueues {queues} numrxqueues {queues}"
        self.sender.ip(f"link add {end} up type veth peer {end} netns {far}")
        if ordered:
            self.receiver.receive_on_one_cpu()
        self.receiver.configure()
        self.sender.configure()
        self.wire = self.closing(Wire(self.sender, capture=False))

    def sign(self, session, name="main", **settings):
        self.sender.netlink.request(Cmd.FLOW_SET, sign_flow(name, **settings))
        self.sender.netlink.request(Cmd.SESSION_ADD, signing(session, name))

    def verify(self, session, name="main", **settings):
        self.receiver.netlink.request(Cmd.FLOW_SET, verify_flow(name, **settings))
        self.receiver.netlink.request(Cmd.SESSION_ADD, verifying(session))

    def start_daemon(self):
        """The receiver as an operator would run it, with its nft table."""
        groups = [f"{GROUP[4]}:{PORT}", f"[{GROUP[6]}]:{PORT}"]
        config = section("verify", "main", group=groups, trust=STUDIO.text, max_age="120s")
        Daemon(self.receiver, config)

    def socket(self, version, port=PORT):
        sock = self.closing(self.sender.socket(FAMILIES[version], socket.SOCK_DGRAM))
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        sock.bind((self.sender.address[version], SOURCE_PORT))
        sock.connect((GROUP[version], port))
        return sock

    def listen(self, version, port=PORT, bind=None):
        return self.closing(Listener(self.receiver, GROUP[version], port, bind))

    def join(self, groups):
        """IPv4 groups, on sockets of their own. A socket's memory limits it to a few hundred."""
        self.receiver.sysctl("net.ipv4.igmp_max_memberships", 256)
        self.receiver.sysctl("net.ipv4.igmp_link_local_mcast_reports", 0)
        self.receiver.sysctl("net.ipv4.igmp_qrv", 1)
        interface = struct.pack("Ii", 0, self.receiver.ifindex)
        for index, group in enumerate(groups):
            if index % 128 == 0:
                sock = self.closing(self.receiver.socket(socket.AF_INET, socket.SOCK_DGRAM))
            request = socket.inet_aton(group) + interface
            sock.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, request)

    def template(self, version):
        """A packet with the addresses and ports of socket()."""
        return Packet(self.sender.address[version], GROUP[version], SOURCE_PORT, PORT)

    def frame(self, version, payload):
        return frame(self.template(version).replace(payload=payload).ip())

    def inject(self, packets):
        self.wire.inject([frame(packet.ip()) for packet in packets])

    def tally(self, name="main"):
        return Tally(self.receiver, name, "verify")

    def sender_tally(self, name="main"):
        return Tally(self.sender, name, "sign")

    def expect_delivery(self, sock, listener, count=8):
        data = payloads(count, seed=count)
        for payload in data:
            sock.send(payload)
        assert listener.take(count) == data

    def wait_empty(self):
        for host in self.hosts:
            wait_until(lambda host=host: not held_bytes(host), f"{host.name} to hold nothing")


def held_bytes(host):
    return host.netlink.net_counters()["held_bytes"]
