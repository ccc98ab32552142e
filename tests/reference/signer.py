# SPDX-License-Identifier: GPL-2.0
"""A sender for tests, written from docs/protocol.md. It signs whatever fields it is given.

ITS KEYS ARE PUBLIC TEST VALUES AND PROTECT NOTHING. An identity comes from its name. An eFFS
modulus is a power of one small prime, so that anyone can take its roots, and quickly enough for
an emulated guest. To a verifier it is a modulus like any other.
"""

import base64
import dataclasses
import functools
import hashlib
import itertools
import math
import os
import struct
import time

import nacl.signing

from .packet import CONTROL_PORT, Manifest, Packet, Proof, mapped
from .payload import blake3

SECOND = 10**9
HOUR = 3600 * SECOND
TREE, STAR, EACH, MANIFEST = 1, 2, 3, 4
SAIDA, EMSS, AUGCHAIN, PIGGYBACK = 5, 6, 7, 8
# The scheme's three numbers, the pieces in a seal and the distance between its copies.
PATTERNS = {
    SAIDA: bytes([31, 63, 0, 0, 0]),
    EMSS: bytes([3, 30, 0, 1, 16]),
    AUGCHAIN: bytes([4, 8, 0, 1, 16]),
    PIGGYBACK: bytes([8, 8, 2, 1, 16]),
}
UNBOUND, WIDE, OFFLINE, BLAKE3 = 1, 2, 4, 8
# Primes that are 3 modulo 4, and so near 2^64 that their powers fill whole words.
TEST_PRIMES = (2**64 - 189, 2**64 - 257)


def sha(*parts):
    return hashlib.sha256(b"".join(parts)).digest()


def sized(data):
    return struct.pack("!H", len(data)) + data


class Identity:
    def __init__(self, name):
        self.secret = nacl.signing.SigningKey(sha(b"public test identity ", name.encode()))
        self.publish(b"\x01\x01" + bytes(self.secret.verify_key))

    def publish(self, public):
        self.public = public
        self.fingerprint = sha(b"\x20", self.public)
        encoded = base64.urlsafe_b64encode(self.public[1:] + self.fingerprint[:3])
        self.text = "fsig1" + encoded.decode().rstrip("=")

    def sign(self, body, period=0):
        return self.secret.sign(sha(b"\x21", body)).signature


class TwoPeriods(Identity):
    """The sum of two keys, from `start` in seconds. It signs with that of period `holds`."""

    SHAPE = b"\x61\x01"

    def __init__(self, name, start, length, holds):
        self.halves, self.holds = [Identity(f"{name} {side}").secret for side in "lr"], holds
        pair = sha(b"\x33", *(bytes(half.verify_key) for half in self.halves))
        root = sha(b"\x32", self.SHAPE, pair)
        self.publish(b"\x01\x02" + struct.pack("!II", start, length) + root + self.SHAPE)

    def sign(self, body, period=0):
        own, other = self.halves[self.holds], self.halves[1 - self.holds]
        statement = struct.pack("!BI", 0x30, period) + sha(b"\x21", body)
        return own.sign(statement).signature + bytes(own.verify_key) + bytes(other.verify_key)


def encode_key(bits, k, t, n, v):
    return struct.pack("!HBB", bits, k, t) + n.to_bytes(bits // 8) + struct.pack(f"!{len(v)}H", *v)


@functools.cache
def square_primes(p):
    """The first 128 primes that are squares modulo p."""
    primes = (v for v in itertools.count(2) if all(v % d for d in range(2, math.isqrt(v) + 1)))
    return list(itertools.islice((v for v in primes if pow(v, p // 2, p) == 1), 128))


class Key:
    """An eFFS key pair."""

    def __init__(self, bits, k, t, p):
        self.bits, self.k, self.t, self.p = bits, k, t, p
        self.n, self.v = p ** (bits // 64), square_primes(p)[:k]
        self.public = encode_key(bits, k, t, self.n, self.v)

    @functools.cached_property
    def s(self):
        """Newton's step for 1 / sqrt(v) doubles the power of p modulo which it is right."""
        roots, modulus = [pow(v, (self.p - 3) // 4, self.p) for v in self.v], self.p
        while modulus < self.n:
            modulus = min(modulus * modulus, self.n)
            doubled = [s * (3 - v * s * s) % modulus for s, v in zip(roots, self.v, strict=True)]
            roots = [(s + s % 2 * modulus) // 2 for s in doubled]
        return roots

    def encode(self, number):
        return number.to_bytes(self.bits // 8)

    def challenge(self, xs, digest):
        start = b"\x11" + sha(b"\x10", self.public) + bytes([self.k, self.t])
        return sha(start, *map(self.encode, xs), digest)[: self.k * self.t // 8]

    def sign(self, digest):
        seeds = (hashlib.shake_128(digest + bytes([level])) for level in range(self.t))
        rs = [int.from_bytes(seed.digest(self.bits // 8 + 16)) % self.n for seed in seeds]
        xs = [r * r % self.n for r in rs]
        signature = self.challenge(xs, digest)
        bits = iter(f"{int.from_bytes(signature):0{self.k * self.t}b}")
        for level, r in enumerate(rs):
            y = (r << self.bits) % self.n
            for s in self.s:
                if next(bits) == "1":
                    y = y * s % self.n
            signature += self.encode(xs[level]) if level else b""
            signature += self.encode(min(y, self.n - y))
        return signature


@functools.cache
def key(bits=2048, k=128, t=1, p=TEST_PRIMES[0]):
    return Key(bits, k, t, p)


def destination(address, length, first, last):
    """The prefix length of an IPv4 address counts its 32 bits alone."""
    return mapped(address) + struct.pack("!BHH", length + (":" not in address) * 96, first, last)


def control_message(announcement, start=b"FSIG\x01\x80"):
    return start + sha(b"\x22", announcement)[:8] + announcement


def parts(message):
    """An announcement, as the control messages that carry it in parts."""
    session, rest = message[6:14], message[14:]
    chunks = list(enumerate(rest[at : at + 1024] for at in range(0, len(rest), 1024)))
    digests = b"".join(sha(b"\x28", bytes([i]), session, chunk)[:10] for i, chunk in chunks)
    start = b"FSIG\x01\x85" + session + struct.pack("!H", len(rest))
    return [start + bytes([index]) + digests + chunk for index, chunk in chunks]


@dataclasses.dataclass
class Session:
    identity: Identity
    scheme: int = TREE
    degree: int | None = None
    key: Key = dataclasses.field(default_factory=key)
    not_before: int = dataclasses.field(default_factory=lambda: time.time_ns() - HOUR)
    not_after: int = dataclasses.field(default_factory=lambda: time.time_ns() + HOUR)
    flags: int = 0
    destinations: tuple = ()
    period: int = 0
    algorithm: int = 1
    public_key: bytes | None = None
    identity_key: bytes | None = None
    time_address: str = "::"
    time_port: int = 0
    pattern: bytes | None = None

    def __post_init__(self):
        if self.degree is None:
            self.degree = {TREE: 2, STAR: 1024}.get(self.scheme, 0)
        if self.pattern is None:
            self.pattern = PATTERNS.get(self.scheme, bytes(5))
        self.service = nacl.signing.SigningKey.generate()
        self.body = b"".join(
            [
                sized(self.identity_key or self.identity.public),
                struct.pack("!IQQ", self.period, *self.validity),
                struct.pack("!BBH", self.flags, self.scheme, self.degree),
                self.pattern + bytes([self.algorithm]),
                sized(self.public_key or self.key.public),
                bytes(self.service.verify_key),
                mapped(self.time_address) + struct.pack("!H", self.time_port),
                bytes([len(self.destinations)]),
                *self.destinations,
            ]
        )
        self.announcement = self.body + sized(self.identity.sign(self.body, self.period))
        self.hash = sha(b"\x22", self.announcement)
        self.id = self.hash[:8]
        self.message = control_message(self.announcement)

    @property
    def validity(self):
        return self.not_before, self.not_after

    @property
    def node_size(self):
        return 32 if self.flags & WIDE else 16

    def bound(self, packet):
        endpoints = mapped(packet.src) + mapped(packet.dst)
        endpoints += struct.pack("!HH", packet.sport, packet.dport)
        body = blake3(packet.payload) if self.flags & BLAKE3 else packet.payload
        length = struct.pack("!H", len(packet.payload))
        return (bytes(36) if self.flags & UNBOUND else endpoints) + length + body

    def tree(self, packets, proof):
        """Every level, from the leaves to the root."""
        context = struct.pack("!B8sIQ16s27x", 1, self.id, proof.stream, proof.block, proof.salt)
        size = self.node_size

        def level(number, contents):
            return [
                sha(context, struct.pack("!BBH", number > 0, number, index), content)[:size]
                for index, content in enumerate(contents)
            ]

        levels = [level(0, map(self.bound, packets))]
        while len(nodes := levels[-1]) > 1:
            starts = range(0, len(nodes), self.degree)
            levels.append(level(len(levels), (b"".join(nodes[i:][: self.degree]) for i in starts)))
        return levels

    def path(self, levels, index):
        path = []
        for nodes in levels[:-1]:
            first = index - index % self.degree
            path += nodes[first:index] + nodes[index + 1 : first + self.degree]
            index //= self.degree
        return b"".join(path)

    def sign(self, packets, stream=1, block=0, when=None, salt=None, sign=None):
        """Gives the packets the sequence numbers from `block`. `sign` stands in for the key."""
        sign = sign or self.key.sign
        proof = Proof(self.scheme, self.id, stream, block, when or time.time_ns())
        if self.scheme == EACH:
            return [
                self.sign_alone(packet.replace(proof=proof).with_proof(block=number), sign)
                for number, packet in enumerate(packets, block)
            ]
        proof = dataclasses.replace(proof, count=len(packets), salt=salt or os.urandom(16))
        levels = self.tree(packets, proof)
        signature = sign(sha(b"\x02", self.hash, proof.signed_part(), levels[-1][0]))
        fields = vars(proof) | {"signature": signature}
        return [
            packet.replace(proof=Proof(**fields | {"index": i, "path": self.path(levels, i)}))
            for i, packet in enumerate(packets)
        ]

    def sign_alone(self, packet, sign):
        datagram = sha(b"\x03", self.bound(packet))
        digest = sha(b"\x02", self.hash, packet.proof.signed_part(), datagram)
        return packet.with_proof(signature=sign(digest))

    def manifest(self, packets, stream=1, block=0, when=None, sign=None, count=None):
        """Lists the packets, which stay as they are. `count` stands in for their number."""
        first, salt = packets[0], os.urandom(16)
        context = struct.pack("!B8sIQ16s27x", MANIFEST, self.id, stream, block, salt)
        digests = (sha(b"\x03", self.bound(packet)) for packet in packets)
        entries = b"".join(sha(context, digest)[: self.node_size] for digest in digests)
        count = len(packets) if count is None else count
        head = Proof(MANIFEST, self.id, stream, block, when or time.time_ns(), 1, count, salt)
        carrier = Packet(first.src, first.dst, first.sport, CONTROL_PORT)
        return self.seal(Manifest(carrier, head, first.dport, entries), sign)

    def seal(self, manifest, sign=None):
        """Signs a manifest as it stands."""
        addresses = self.bound(manifest.carrier)[:32]
        digest = sha(b"\x02", self.hash, manifest.signed_part(), addresses, manifest.entries)
        return manifest.with_head(signature=(sign or self.key.sign)(digest))
