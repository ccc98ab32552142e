# SPDX-License-Identifier: GPL-2.0
"""The receiver's side of TV-HORS and the time exchange, written from docs/protocol.md."""

import functools
import itertools
import os

from .fields import Reader, be, check_ed25519, require, sha

LONGEST_WALK, KEPT_SALTS = 1024, 32768


def multiply(a, b):
    product = 0
    while b:
        product ^= a if b & 1 else 0
        a, b = a << 1 ^ (0x11D if a & 0x80 else 0), b >> 1
    return product


@functools.cache
def times(factor):
    return bytes(multiply(factor, byte) for byte in range(256))


def inverse(value):
    return times(value).index(1)


def add(a, b):
    return (int.from_bytes(a) ^ int.from_bytes(b)).to_bytes(len(a))


def recover(shares, k):
    """Gauss-Jordan elimination. A row is a share's k coefficients, then the share."""
    rows = [
        bytes(x == y if x < k else inverse(x ^ y) for y in range(k)) + share
        for x, share in sorted(shares.items())
    ]
    for y in range(k):
        pivot = rows.pop(next(i for i in range(y, k) if rows[i][y]))
        pivot = pivot.translate(times(inverse(pivot[y])))
        rows = [add(row, pivot.translate(times(row[y]))) if row[y] else row for row in rows]
        rows.insert(y, pivot)
    return b"".join(row[k:] for row in rows)


class Key:
    """A TV-HORS public key, and what has been learnt of its chains."""

    signature_size = 4 + 16 + 16 * 10

    def __init__(self, encoded):
        fields = Reader(encoded)
        self.id = fields.take(16)
        self.origin, self.T, self.P, self.E, self.B = map(fields.number, (8, 4, 4, 1, 1))
        fields.finish()
        require(self.origin < 2**63 and 400_000 <= self.T <= 10**9, "key")
        require(self.B + 2 <= self.E <= 53 and self.E < self.P <= 2**23, "key")
        self.size = 4 + 16 + self.E * 256 * 10
        self.k = -(-self.size // 1149)
        self.gathering, self.shares, self.floor = -1, {}, None
        self.salts, self.newest = {}, None
        self.values, self.accepted = {}, {}

    def begins(self, c):
        return self.origin + (c - self.E) * self.T

    def piece(self, session, body):
        fields = Reader(body)
        m, index, share = fields.number(4), fields.number(1), fields.take(-(-self.size // self.k))
        signature = fields.take(64)
        fields.finish()
        require(self.E - 1 <= m < self.P and index < 2 * self.k, "malformed")
        check_ed25519(session.service_key, sha(0x23, session.hash, body[:-64]), signature)
        if m > self.gathering:
            self.gathering, self.shares = m, {}
        if m == self.gathering and len(self.shares) < self.k:
            self.shares[index] = share
            if len(self.shares) == self.k:
                self.checkpoint(recover(self.shares, self.k)[: self.size], m)

    def checkpoint(self, data, m):
        fields = Reader(data)
        require(fields.number(4) == m, "malformed")
        self.floor, self.salts[m] = m, fields.take(16)
        self.newest = max(self.salts)
        for c, i in itertools.product(range(m - self.E + 1, m + 1), range(256)):
            chain, known = (c % self.E, i), (c, fields.take(10))
            self.values[chain] = max(known, self.values.get(chain, known))

    def take_salt(self, c, salt):
        if c <= self.newest:
            require(c in self.salts, "unverifiable")
            require(self.salts[c] == salt, "forged")
            return
        require(c - self.newest <= KEPT_SALTS, "unverifiable")
        walked = {}
        for epoch in range(c, self.newest, -1):
            walked[epoch], salt = salt, sha(0x18, self.id, be(epoch, 4), salt)[:16]
        require(salt == self.salts[self.newest], "forged")
        self.salts |= walked
        self.newest = c

    def beacon(self, body, bound):
        fields = Reader(body)
        c, salt = fields.number(4), fields.take(16)
        fields.finish()
        require(self.floor is not None, "unverifiable")
        require(c < self.P and self.begins(c) <= bound, "stale")
        self.take_salt(c, salt)

    def digests(self, session, body, bound):
        """Returns those that a digest list holds."""
        listed, signature = body[:-180], body[-180:]
        require(8 <= len(listed) <= 1024 and len(listed) % 8 == 0, "malformed")
        self.check(signature, sha(0x2A, session.hash, listed), bound)
        return [listed[at : at + 8] for at in range(0, len(listed), 8)]

    def take_value(self, c, i, value):
        (known_at, known), walked = self.values[c % self.E, i], value
        require(known_at <= c, "stale")
        require(c - known_at <= min(LONGEST_WALK * self.E, KEPT_SALTS), "unverifiable")
        for epoch in range(c, known_at, -self.E):
            walked = sha(0x19, self.id, be(epoch, 4), bytes([i]), self.salts[epoch], walked)[:10]
        require(walked == known, "forged")
        self.values[c % self.E, i] = c, value

    def check(self, signature, digest, bound):
        """Returns the epoch."""
        require(self.floor is not None and bound is not None, "unverifiable")
        fields = Reader(signature)
        c, salt = fields.number(4), fields.take(16)
        require(self.E <= c < self.P, "forged")
        require(self.begins(c) <= bound < self.begins(c + self.E), "stale")
        last, signed = self.accepted.get(c % self.E, (0, None))
        require(c > self.floor and c >= last, "stale")
        require(c > last or signed == (digest, signature), "forged")
        self.take_salt(c, salt)
        indices, rounds = {}, itertools.count()
        while len(indices) < 16:
            drawn = sha(0x1A, self.id, be(c, 4), salt, be(next(rounds), 4), digest)
            indices |= dict.fromkeys(drawn)
        for i in list(indices)[:16]:
            self.take_value(c, i, fields.take(10))
        self.accepted[c % self.E] = c, (digest, signature)
        return c


class Clock:
    """A bound on a sender's clock. Its arguments are times on a clock that is never stepped."""

    def __init__(self, session):
        self.session, self.asked, self.samples = session, {}, []

    def request(self, now):
        nonce = os.urandom(32)
        self.asked[nonce] = now
        return (b"FSIG\x01\x83" + self.session.hash[:8] + nonce).ljust(320, b"\0")

    def reply(self, message):
        """Returns S."""
        fields = Reader(message)
        require(fields.take(14) == b"FSIG\x01\x84" + self.session.hash[:8], "malformed")
        stated, root, signature = fields.number(8), fields.take(32), fields.take(64)
        index, path = fields.number(1), []
        while fields.at < len(message):
            path.append(fields.take(32))
        require(len(path) <= 6 and index < 1 << len(path), "malformed")

        def climb(nonce):
            node = sha(0x24, nonce)
            for j, other in enumerate(path):
                node = sha(0x25, other, node) if index >> j & 1 else sha(0x25, node, other)
            return node

        nonce = next((nonce for nonce in self.asked if climb(nonce) == root), None)
        require(nonce, "nonce")
        digest = sha(0x26, self.session.hash, be(stated, 8), root)
        check_ed25519(self.session.service_key, digest, signature)
        self.samples.append((stated, self.asked.pop(nonce)))
        return stated

    def bound(self, t):
        return min((s + (t - a) + abs(t - a) // 4999 for s, a in self.samples), default=None)
