# SPDX-License-Identifier: GPL-2.0
"""The sender's side of TV-HORS and the time exchange, written from docs/protocol.md.

It holds every value of its chains, and signs in whichever epoch it is told to.
"""

import functools
import itertools
import os
import struct

from .signer import EACH, SECOND, Session, sha

HORS = 2
POWERS = list(itertools.accumulate(range(254), lambda x, _: x * 2 ^ x // 128 * 0x11D, initial=1))
LOGS = {power: exponent for exponent, power in enumerate(POWERS)}


@functools.cache
def quotients(divisor):
    return bytes(byte and POWERS[(LOGS[byte] - LOGS[divisor]) % 255] for byte in range(256))


def shares(data):
    k = (len(data) + 1148) // 1149
    size = (len(data) + k - 1) // k
    cut = [data[y * size : (y + 1) * size].ljust(size, b"\0") for y in range(k)]
    for x in range(k, 2 * k):
        total = 0
        for y in range(k):
            total ^= int.from_bytes(cut[y].translate(quotients(x ^ y)))
        cut.append(total.to_bytes(size))
    return cut


def indices(key_id, epoch, salt, digest):
    chosen = []
    for turn in itertools.count():
        for byte in sha(struct.pack("!B16sI16sI", 0x1A, key_id, epoch, salt, turn), digest):
            chosen += [] if byte in chosen else [byte]
            if len(chosen) == 16:
                return chosen


class Chains:
    """A TV-HORS key pair. `epochs` is P, `lanes` is E and `burst` is B."""

    def __init__(self, origin, period=SECOND, epochs=24, lanes=4, burst=1):
        self.origin, self.period, self.epochs, self.lanes = origin, period, epochs, lanes
        self.id = os.urandom(16)
        self.public = struct.pack("!16sQIIBB", self.id, origin, period, epochs, lanes, burst)

    @functools.cached_property
    def salts(self):
        salts = {self.epochs - 1: os.urandom(16)}
        for c in range(self.epochs - 1, 0, -1):
            salts[c - 1] = sha(b"\x18", self.id, c.to_bytes(4), salts[c])[:16]
        return salts

    @functools.cached_property
    def values(self):
        values = {
            c: [os.urandom(10) for _ in range(256)] for c in range(self.epochs)[-self.lanes :]
        }
        for c in range(self.epochs - 1, self.lanes - 1, -1):
            start, salt = b"\x19" + self.id + c.to_bytes(4), self.salts[c]
            values[c - self.lanes] = [
                sha(start + bytes([i]) + salt + value)[:10] for i, value in enumerate(values[c])
            ]
        return values

    def begins(self, epoch):
        return self.origin + (epoch - self.lanes) * self.period

    def epoch_at(self, when):
        return (when - self.origin) // self.period + self.lanes

    def signer(self, epoch):
        """What Session.sign() and Session.manifest() take as `sign`."""

        def sign(digest):
            salt, row = self.salts[epoch], self.values[epoch]
            values = (row[i] for i in indices(self.id, epoch, salt, digest))
            return epoch.to_bytes(4) + salt + b"".join(values)

        return sign

    def checkpoint(self, m):
        rows = (b"".join(self.values[c]) for c in range(m - self.lanes + 1, m + 1))
        return m.to_bytes(4) + self.salts[m] + b"".join(rows)


def session(identity, chains, scheme=EACH, **fields):
    validity = {"not_before": chains.origin, "not_after": chains.begins(chains.epochs)}
    return Session(identity, scheme, key=chains, algorithm=HORS, **validity | fields)


def pieces(session, m=None):
    """Of the first checkpoint, unless told another."""
    m = session.key.lanes - 1 if m is None else m
    bodies = [
        struct.pack("!IB", m, index) + share
        for index, share in enumerate(shares(session.key.checkpoint(m)))
    ]
    sign, start = session.service.sign, b"FSIG\x01\x81" + session.id
    return [start + body + sign(sha(b"\x23", session.hash, body)).signature for body in bodies]


def beacon(session, epoch):
    return b"FSIG\x01\x82" + session.id + epoch.to_bytes(4) + session.key.salts[epoch]


def digests(session, messages, epoch):
    listed = b"".join(sha(b"\x29", message)[:8] for message in messages)
    signature = session.key.signer(epoch)(sha(b"\x2a", session.hash, listed))
    return b"FSIG\x01\x86" + session.id + listed + signature


def replies(session, requests, now):
    """One for each request, all under one signature."""
    leaves = [sha(b"\x24", request[14:46]) for request in requests]
    levels = [leaves + [bytes(32)] * ((1 << (len(leaves) - 1).bit_length()) - len(leaves))]
    while len(nodes := levels[-1]) > 1:
        levels.append([sha(b"\x25", *nodes[i : i + 2]) for i in range(0, len(nodes), 2)])
    stated = now.to_bytes(8) + levels.pop()[0]
    start = b"FSIG\x01\x84" + session.id + stated
    start += session.service.sign(sha(b"\x26", session.hash, stated)).signature
    return [
        start + bytes([i]) + b"".join(nodes[i >> j ^ 1] for j, nodes in enumerate(levels))
        for i in range(len(requests))
    ]


class Recorder:
    """A forger that keeps every salt and value released, and all that follows from them."""

    def __init__(self, session):
        self.id, self.lanes = session.key.id, session.key.lanes
        self.salts, self.values = {}, {}

    def watch(self, sign):
        """Wraps a genuine signer, and learns only what its signatures show."""

        def watched(digest):
            signature = sign(digest)
            epoch, salt = int.from_bytes(signature[:4]), signature[4:20]
            self.salts[epoch] = salt
            for n, i in enumerate(indices(self.id, epoch, salt, digest)):
                self.values[epoch, i] = signature[20 + 10 * n :][:10]
            return signature

        return watched

    def learn(self, checkpoint):
        m = int.from_bytes(checkpoint[:4])
        self.salts[m] = checkpoint[4:20]
        for n, place in enumerate(itertools.product(range(m - self.lanes + 1, m + 1), range(256))):
            self.values[place] = checkpoint[20 + 10 * n :][:10]

    def signer(self, epoch):
        """Puts the latest value seen on a chain in place of one that it lacks."""
        salt = self.salts.get(epoch) or self.salts[max(self.salts)]

        def best(i):
            seen = (self.values.get((c, i)) for c in range(epoch, -1, -self.lanes))
            return next(filter(None, seen), bytes(10))

        def sign(digest):
            values = map(best, indices(self.id, epoch, salt, digest))
            return epoch.to_bytes(4) + salt + b"".join(values)

        return sign
