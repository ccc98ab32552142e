# SPDX-License-Identifier: GPL-2.0
"""A receiver, written from docs/protocol.md. It shares no code with the C or with signer.py."""

import base64
import collections
import functools
import math

from . import authority_verifier, fss, hors_verifier
from .fields import Reader, Refused, be, check_ed25519, require, sha
from .payload import blake3

SECOND = 10**9
TREE, STAR, EACH, MANIFEST = 1, 2, 3, 4
SAIDA, EMSS, AUGCHAIN, PIGGYBACK = 5, 6, 7, 8
CREDENTIALS = (135, 136, 137)
CONTROL_KINDS = (MANIFEST, 9, 10, 128, 129, 130, 133, 134, *CREDENTIALS)
EFFS, HORS = 1, 2
RECENT_BLOCKS = 64
WINDOW = 4096
MAPPED = bytes(10) + b"\xff\xff"


def jacobi(a, n):
    sign = 1
    while a := a % n:
        while a % 2 == 0:
            a //= 2
            sign = -sign if n % 8 in (3, 5) else sign
        sign = -sign if a % 4 == n % 4 == 3 else sign
        a, n = n, a
    return sign if n == 1 else 0


def is_prime(value):
    return value > 1 and all(value % d for d in range(2, math.isqrt(value) + 1))


class Key:
    """An eFFS public key."""

    def __init__(self, encoded):
        fields = Reader(encoded)
        bits, self.k, self.t = fields.number(2), fields.number(1), fields.number(1)
        require(bits in (2048, 3072, 4096) and (self.k, self.t) in ((128, 1), (80, 2)), "key")
        self.width = bits // 8
        self.n = fields.number(self.width)
        self.v = [fields.number(2) for _ in range(self.k)]
        fields.finish()
        require(self.n % 2 and self.n.bit_length() == bits, "key")
        require(self.v == sorted(set(self.v)), "key")
        require(all(is_prime(v) and jacobi(v, self.n) == 1 for v in self.v), "key")
        self.hash = sha(0x10, encoded)
        self.unscale = pow((self.n + 1) // 2, 2 * bits, self.n)
        self.signature_size = self.k * self.t // 8 + (2 * self.t - 1) * self.width

    def z(self, challenge, level, y):
        require(1 <= y <= (self.n - 1) // 2, "forged")
        bits = "".join(f"{byte:08b}" for byte in challenge)[(level - 1) * self.k : level * self.k]
        product = math.prod(v for v, bit in zip(self.v, bits, strict=True) if bit == "1")
        return y * y * product * self.unscale % self.n

    def check(self, signature, digest, levels):
        """Returns x[1] .. x[t]."""
        fields = Reader(signature)
        challenge = fields.take(self.k * self.t // 8)
        xs = [self.z(challenge, 1, fields.number(self.width))]
        if self.t == 2:
            xs.append(fields.number(self.width))
        encoded = [be(x, self.width) for x in xs]
        wanted = sha(0x11, self.hash, bytes([self.k, self.t]), *encoded, digest)
        require(wanted.startswith(challenge), "forged")
        if self.t == 2 and levels == 2:
            require(self.z(challenge, 2, fields.number(self.width)) == xs[1], "forged")
        return xs


def parse_identity(text):
    require(text.startswith("fsig1"), "identity")
    raw = base64.urlsafe_b64decode(text[5:] + "=" * (-len(text[5:]) % 4))
    key = b"\x01" + raw[:-3]
    require(sha(0x20, key)[:3] == raw[-3:], "identity")
    return key


def is_multicast(address):
    return address[12] >> 4 == 14 if address.startswith(MAPPED) else address[0] == 255


class Destination:
    def __init__(self, fields):
        self.address, length = fields.take(16), fields.number(1)
        self.first, self.last = fields.number(2), fields.number(2)
        shortest = 100 if self.address.startswith(MAPPED) else 8
        require(is_multicast(self.address) and shortest <= length <= 128, "destination")
        self.size = 1 << (128 - length)
        require(int.from_bytes(self.address, "big") % self.size == 0, "destination")
        require(1 <= self.first <= self.last, "destination")

    def covers(self, address, port):
        offset = int.from_bytes(address, "big") - int.from_bytes(self.address, "big")
        return 0 <= offset < self.size and self.first <= port <= self.last


def check_identity(key, period, start, digest, signature):
    """Returns when the period ends; for a plain key, 0."""
    if key[:2] == b"\x01\x01":
        require(len(key) == 34, "identity")
        require(period == 0, "period")
        check_ed25519(key[2:], digest, signature)
        return 0
    require(key[:2] == b"\x01\x02", "identity")
    fields = Reader(key[2:])
    first, length, root = fields.number(4) * SECOND, fields.number(4) * SECOND, fields.take(32)
    require(length and start >= first and (start - first) // length == period, "period")
    require(fss.verify(key[42:], root, period, digest, signature), "signature")
    return first + (period + 1) * length


def is_pattern(scheme, a, b, c, pieces, distance):
    """Whether the config allows these numbers."""
    if scheme < SAIDA:
        return not any((a, b, c, pieces, distance))
    if scheme == SAIDA:
        return b + 1 <= 4 * (a + 1) and a <= min(b, 254) and not any((c, pieces, distance))
    allowed = {
        EMSS: 1 <= a <= 16 and a <= b <= 127 and not c,
        AUGCHAIN: 2 <= a <= 125 and b and not c,
        PIGGYBACK: 1 <= a <= 63 and 1 <= b <= 127 and 1 <= c <= 127,
    }
    return allowed[scheme] and 1 <= pieces <= 16 and distance


class Assembly:
    """Announcements that come in parts."""

    def __init__(self):
        self.chunks = collections.defaultdict(dict)

    def add(self, message):
        """Returns the whole message once its last part has come."""
        session, fields = message[6:14], Reader(message[14:])
        size, index = fields.number(2), fields.number(1)
        require(index * 1024 < size <= 16370, "malformed")
        digests = tuple(fields.take(10) for _ in range(0, size, 1024))
        chunk = fields.take(min(1024, size - index * 1024))
        fields.finish()
        require(sha(0x28, bytes([index]), session, chunk)[:10] == digests[index], "malformed")
        chunks = self.chunks[session, size, digests]
        chunks[index] = chunk
        if len(chunks) < len(digests):
            return None
        return b"FSIG\x01\x80" + session + b"".join(chunks[i] for i in sorted(chunks))


class Session:
    """An announcement that parses, matches its id and bears its identity's signature."""

    def __init__(self, message):
        require(len(message) <= 16384 and message.startswith(b"FSIG\x01\x80"), "malformed")
        self.hash = sha(0x22, message[14:])
        require(self.hash[:8] == message[6:14], "id")

        fields = Reader(message[14:])
        self.identity, self.period = fields.sized(), fields.number(4)
        self.not_before, self.not_after = fields.number(8), fields.number(8)
        require(0 < self.not_after - self.not_before <= 7 * 86400 * SECOND, "validity")
        flags, self.scheme, self.degree = fields.number(1), fields.number(1), fields.number(2)
        require(flags < 16, "flags")
        self.binds, self.offline = not flags & 1, bool(flags & 4)
        self.blake3 = bool(flags & 8)
        self.node_size = 32 if flags & 2 else 16
        degrees = {TREE: range(2, 1025), STAR: [1024]} | dict.fromkeys(range(EACH, 9), [0])
        require(self.degree in degrees.get(self.scheme, ()), "scheme")
        self.pattern = fields.take(5)
        require(is_pattern(self.scheme, *self.pattern), "pattern")
        self.algorithm = fields.number(1)
        require(self.algorithm in ((EFFS, HORS) if self.scheme < SAIDA else (EFFS,)), "algorithm")
        self.key = (parse_key if self.algorithm == EFFS else hors_verifier.Key)(fields.sized())
        self.service_key, self.time_address = fields.take(32), fields.take(16)
        require(not is_multicast(self.time_address), "time service")
        self.time_port = fields.number(2)
        self.clock = hors_verifier.Clock(self)
        self.destinations = [Destination(fields) for _ in range(fields.number(1))]
        require(len(self.destinations) <= 8, "destination")
        body, signature = fields.data[: fields.at], fields.sized()
        fields.finish()
        signed = (self.period, self.not_before, sha(0x21, body), signature)
        self.horizon = max(self.not_after, check_identity(self.identity, *signed))

    def check(self, signature, digest, levels, now):
        if self.algorithm == HORS:
            return self.key.check(signature, digest, now)
        return check_effs(self.key, signature, digest, levels)


parse_key = functools.cache(Key)
check_effs = functools.cache(Key.check)


class Datagram:
    """An IP packet that holds a whole UDP datagram, with no IPv6 extension header."""

    def __init__(self, ip):
        if ip[0] >> 4 == 4:
            self.src, self.dst = MAPPED + ip[12:16], MAPPED + ip[16:20]
            udp = ip[(ip[0] & 15) * 4 : int.from_bytes(ip[2:4], "big")]
        else:
            self.src, self.dst = ip[8:24], ip[24:40]
            udp = ip[40 : 40 + int.from_bytes(ip[4:6], "big")]
        fields = Reader(udp)
        self.sport, self.dport, length, _ = (fields.number(2) for _ in range(4))
        require(8 <= length <= len(udp), "malformed")
        self.payload, self.surplus = udp[8:length], udp[length:]

    def has_option(self):
        option = self.surplus[len(self.payload) % 2 + 2 :]
        exid = option[4:6] if option[1:2] == b"\xff" else option[2:4]
        return option[:1] == b"\x7f" and exid == b"\xf5\x16"

    def pull_footer(self):
        """Returns the proof at the end of the payload, and leaves the payload alone."""
        require(len(self.payload) >= 6 and self.payload.endswith(b"FSIG"), "unsigned")
        start = len(self.payload) - 6 - int.from_bytes(self.payload[-6:-4], "big")
        require(0 <= start < len(self.payload) - 6, "unsigned")
        self.payload, proof = self.payload[:start], self.payload[start:-6]
        return proof

    def proof(self):
        if not self.has_option():
            return self.pull_footer()
        pad = len(self.payload) % 2
        area = self.surplus[pad:]
        option = area[2:]
        long = option[1:2] == b"\xff"
        proof = option[6 if long else 4 :]
        length = int.from_bytes(option[2:4] if long else option[1:2], "big")
        require(length == len(option) and long == (4 + len(proof) > 254), "malformed")
        require(not any(self.surplus[:pad]), "malformed")
        words = option + bytes(len(option) % 2)
        total = len(self.surplus) + (sum(words[0::2]) << 8) + sum(words[1::2])
        while total >> 16:
            total = (total & 0xFFFF) + (total >> 16)
        require(area[:2] == be(total ^ 0xFFFF or 0xFFFF, 2), "malformed")
        return proof

    def bound(self, session):
        """endpoints | length | payload"""
        endpoints = self.src + self.dst + be(self.sport, 2) + be(self.dport, 2)
        body = blake3(self.payload) if session.blake3 else self.payload
        return (endpoints if session.binds else bytes(36)) + be(len(self.payload), 2) + body


class Proof:
    def __init__(self, data):
        self.data, self.fields = data, Reader(data)
        require(self.fields.number(1) == 1, "malformed")
        self.kind, self.session = self.fields.number(1), self.fields.take(8)
        self.stream, self.block, self.time = (self.fields.number(size) for size in (4, 8, 8))

    def read_body(self, session, bound):
        """Sets the sequence number, the signature and the digest that it must sign."""
        fields = self.fields
        require(self.kind == session.scheme != MANIFEST, "malformed")
        if self.kind == EACH:
            self.count, self.index = 1, 0
            self.signature = fields.take(session.key.signature_size)
            self.digest = sha(2, session.hash, self.data[:30], sha(3, bound))
        else:
            self.count, self.salt, self.index = fields.number(2), fields.take(16), fields.number(2)
            require(self.index < self.count <= 1024, "malformed")
            self.signature = fields.take(session.key.signature_size)
            self.digest = sha(2, session.hash, self.data[:48], self.root(session, bound))
        fields.finish()
        require(self.block + self.count < 1 << 64, "malformed")
        self.sequence = self.block + self.index

    def root(self, session, bound):
        degree, size = session.degree, session.node_size
        context = self.session + be(self.stream, 4) + be(self.block, 8) + self.salt + bytes(27)
        node = sha(1, context, b"\x00\x00", be(self.index, 2), bound)[:size]
        level, index, width = 0, self.index, self.count
        while width > 1:
            parent = index // degree
            group = range(parent * degree, min((parent + 1) * degree, width))
            children = [node if child == index else self.fields.take(size) for child in group]
            level, index, width = level + 1, parent, -(-width // degree)
            node = sha(1, context, bytes([1, level]), be(index, 2), *children)[:size]
        return node


class Manifest(Proof):
    """A control packet that holds a manifest."""

    def __init__(self, packet):
        require(packet.payload.startswith(b"FSIG"), "malformed")
        super().__init__(packet.payload[4:])
        require(self.kind == MANIFEST, "malformed")
        self.src, self.dst = packet.src, packet.dst

    def check(self, session, now):
        fields = self.fields
        self.count, self.salt, self.port = fields.number(2), fields.take(16), fields.number(2)
        require(1 <= self.count <= 1024 and self.block + self.count < 1 << 64, "malformed")
        signature = fields.take(session.key.signature_size)
        self.entries = [fields.take(session.node_size) for _ in range(self.count)]
        fields.finish()
        addresses = self.src + self.dst if session.binds else bytes(32)
        digest = sha(2, session.hash, self.data[:50], addresses, *self.entries)
        session.check(signature, digest, 2, now)

    def matches(self, session, packet):
        """The sequence numbers that the packet could have."""
        if session.binds and (packet.src, packet.dport) != (self.src, self.port):
            return []
        context = self.session + be(self.stream, 4) + be(self.block, 8) + self.salt + bytes(27)
        wanted = sha(4, context, sha(3, packet.bound(session)))[: session.node_size]
        return [n for n, entry in enumerate(self.entries, self.block) if entry == wanted]


Entry = collections.namedtuple("Entry", "manifest sequence")


class Receiver:
    """One flow on one interface. It trusts its identities for every source and for ever.

    For TV-HORS, `now` is U: the upper bound on the sender's clock.
    """

    offline = False  # whether it takes sessions that were made for a capture

    def __init__(self, *trusted, tolerance=5 * SECOND, installed=0, unbound=False, levels=2):
        self.trusted = [parse_identity(text) for text in trusted]
        self.tolerance, self.installed = tolerance, installed
        self.unbound, self.levels = unbound, levels
        self.sessions, self.windows, self.assembly = {}, {}, Assembly()
        self.manifests = collections.defaultdict(dict)
        self.control_unknown = 0
        self.use_authorities()

    def use_authorities(self, *lines):
        self.store = authority_verifier.Store(lines, Destination)

    def check_sender(self, session, packet, now):
        allowed = session.identity in self.trusted or self.store.allows(session, packet, now)
        require(allowed and not self.store.is_revoked(session.identity), "unknown_session")

    def announce(self, message, now):
        """Loads the session and returns it, or raises Refused."""
        session = Session(message)
        require(session.identity in self.trusted or self.store.valid(session, now), "trust")
        require(self.offline or not session.offline, "offline")
        require(session.not_before - self.tolerance <= now <= session.not_after, "validity")
        return self.sessions.setdefault(session.hash[:8], session)

    def session_of(self, header):
        session = self.sessions.get(header.session)
        require(session and (session.binds or self.unbound), "unknown_session")
        return session

    def check_destination(self, session, address, port):
        if session.binds and session.destinations:
            require(any(d.covers(address, port) for d in session.destinations), "forged")

    def check_time(self, session, time, now):
        require(session.not_before <= time <= session.not_after, "stale")
        require(abs(time - now) <= self.tolerance and time >= self.installed, "stale")

    def use(self, header, address, sequence):
        seen = self.windows.setdefault((header.session, header.stream, address), set())
        require(sequence not in seen, "replayed")
        require(max(seen, default=0) - sequence < WINDOW, "replayed")
        seen.add(sequence)

    def manifest(self, ip, now=None):
        """Keeps the manifest in a control packet and returns it, or raises Refused."""
        manifest = Manifest(Datagram(ip))
        session = self.session_of(manifest)
        manifest.check(session, now)
        self.check_destination(session, manifest.dst, manifest.port)
        recent = self.manifests[manifest.dst]
        recent.setdefault((manifest.session, manifest.stream, manifest.block), manifest)
        if len(recent) > RECENT_BLOCKS:
            del recent[next(iter(recent))]
        return manifest

    def control(self, ip, now):
        """Takes any control packet and returns its kind, None if unknown, or raises Refused."""
        message = Datagram(ip).payload
        require(len(message) > 4 and message.startswith(b"FSIG") and message[4], "malformed")
        require(message[4] > 1 or (len(message) >= 14 and message[5]), "malformed")
        if message[4] > 1 or message[5] not in CONTROL_KINDS:
            self.control_unknown += 1
            return None
        kind, session = message[5], self.sessions.get(message[6:14])
        if kind == 128:
            self.announce(message, now)
        elif kind == 133:
            if whole := self.assembly.add(message):
                self.announce(whole, now)
        elif kind in CREDENTIALS:
            if self.store.authorities:
                self.store.take(message)
        elif kind == MANIFEST:
            self.manifest(ip, now)
        else:
            require(kind in (129, 130, 134), "malformed")
            require(session and session.algorithm == HORS, "unknown_session")
            if kind == 129:
                session.key.piece(session, message[14:])
            elif kind == 130:
                session.key.beacon(message[14:], now)
            else:
                session.key.digests(session, message[14:], now)
        return kind

    def accept(self, ip, now):
        """Returns the payload and its Proof or Entry, or raises Refused. Nothing waits."""
        packet = Datagram(ip)
        try:
            return self.accept_proof(packet, now)
        except Refused as refusal:
            if packet.has_option():
                raise
            return self.accept_untouched(Datagram(ip), now, refusal)

    def accept_proof(self, packet, now):
        proof = Proof(packet.proof())
        session = self.session_of(proof)
        self.check_sender(session, packet, now)
        self.check_destination(session, packet.dst, packet.dport)
        proof.read_body(session, packet.bound(session))
        self.check_time(session, proof.time, now)

        proof.commitments = session.check(proof.signature, proof.digest, self.levels, now)
        self.use(proof, packet.dst, proof.sequence)
        return packet.payload, proof

    def accept_untouched(self, packet, now, refusal):
        for manifest in self.manifests[packet.dst].values():
            session = self.sessions[manifest.session]
            for sequence in manifest.matches(session, packet):
                try:
                    self.check_sender(session, packet, now)
                    self.check_time(session, manifest.time, now)
                    self.use(manifest, packet.dst, sequence)
                except Refused as reason:
                    refusal = reason
                else:
                    return packet.payload, Entry(manifest, sequence)
        raise refusal

    def judge(self, ip, now):
        """The counter that the packet ends in."""
        try:
            self.accept(ip, now)
        except Refused as refusal:
            return refusal.args[0]
        return "verified"
