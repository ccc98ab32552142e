# SPDX-License-Identifier: GPL-2.0
"""Verifies forward-secure signatures, as docs/papers/constructions.md defines them."""

import hashlib

from .fields import Reader, Refused, be, check_ed25519, require, sha

MESSAGE, CERTIFICATE, KEY, PAIR, BASE_KEY = range(0x30, 0x35)
BASE, SUM, PRODUCT, ITERATED_SUM, BELLARE_MINER, MMM = range(6)
MAX_PERIODS, MAX_SIGNATURE, MAX_CONSTRUCTIONS = 2**30, 14336, 7

P = 2**256 - 2**224 + 2**192 + 2**96 - 1
ORDER = 0xFFFFFFFF00000000FFFFFFFFFFFFFFFFBCE6FAADA7179E84F3B9CAC2FC632551
B = 0x5AC635D8AA3A93E7B3EBBD55769886BC651D06B0CC53B0F63BCE3C3E27D2604B
G = (
    0x6B17D1F2E12C4247F8BCE6E563A440F277037D812DEB33A0F4A13945D898C296,
    0x4FE342E2FE1A7F9B8EE7EB4A7C0F9E162BCE33576B315ECECBB6406837BF51F5,
)
SHA256_INFO = bytes.fromhex("3031300d060960864801650304020105000420")


def add(a, b):
    if a is None or b is None:
        return a or b
    if a[0] == b[0] and a[1] != b[1]:
        return None
    rise, run = (3 * a[0] ** 2 - 3, 2 * a[1]) if a == b else (b[1] - a[1], b[0] - a[0])
    slope = rise * pow(run, -1, P)
    x = (slope**2 - a[0] - b[0]) % P
    return x, (slope * (a[0] - x) - a[1]) % P


def multiply(scalar, point):
    total = None
    for bit in f"{scalar:b}":
        total = add(total, total)
        total = add(total, point) if bit == "1" else total
    return total


def ed25519(statement, data):
    check_ed25519(data[64:], statement, data[:64])
    return data[64:]


def ecdsa(statement, data):
    reader = Reader(data)
    r, s, form, x = (reader.number(size) for size in (32, 32, 1, 32))
    square = (x**3 - 3 * x + B) % P
    y = pow(square, (P + 1) // 4, P)
    require(form in (2, 3) and x < P and y * y % P == square, "signature")
    require(0 < r < ORDER and 0 < 2 * s < ORDER, "signature")
    point = x, y if y % 2 == form % 2 else P - y
    digest, w = int.from_bytes(hashlib.sha256(statement).digest()), pow(s, -1, ORDER)
    found = add(multiply(digest * w % ORDER, G), multiply(r * w % ORDER, point))
    require(found and found[0] % ORDER == r, "signature")
    return sha(BASE_KEY, data[64:])


def rsa(statement, data):
    size = len(data) // 2
    s, n = int.from_bytes(data[:size]), int.from_bytes(data[size:])
    require(n.bit_length() == 8 * size and n % 2 and s < n, "signature")
    tail = b"\0" + SHA256_INFO + hashlib.sha256(statement).digest()
    require(be(pow(s, 65537, n), size) == b"\0\1" + tail.rjust(size - 2, b"\xff"), "signature")
    return sha(BASE_KEY, data[size:])


BASES = {1: (ed25519, 96), 2: (ecdsa, 97), 3: (rsa, 512), 4: (rsa, 768)}


def certificate(number, key):
    return bytes([CERTIFICATE]) + be(number, 4) + key


class Base:
    periods = 1

    def __init__(self, number):
        require(number in BASES, "malformed")
        self.check, self.longest = BASES[number]

    def key(self, period, statement, reader):
        return self.check(statement, reader.take(self.longest))


class Sum:
    def __init__(self, left, right):
        self.left, self.right = left, right
        self.periods = left.periods + right.periods
        self.longest = max(left.longest, right.longest) + 32

    def key(self, period, statement, reader):
        if period < self.left.periods:
            return sha(PAIR, self.left.key(period, statement, reader), reader.take(32))
        right = self.right.key(period - self.left.periods, statement, reader)
        return sha(PAIR, reader.take(32), right)


class Product:
    def __init__(self, top, bottom):
        self.top, self.bottom = top, bottom
        self.periods = top.periods * bottom.periods
        self.longest = top.longest + bottom.longest

    def locate(self, period):
        return self.bottom, *divmod(period, self.bottom.periods)

    def key(self, period, statement, reader):
        bottom, epoch, within = self.locate(period)
        return self.top.key(
            epoch, certificate(epoch, bottom.key(within, statement, reader)), reader
        )


def iterated_sum(levels, scheme):
    for _ in range(levels):
        scheme = Sum(scheme, scheme)
    return scheme


class Mmm(Product):
    def __init__(self, epochs, scheme):
        self.bottoms = [iterated_sum(epoch, scheme) for epoch in range(epochs)]
        super().__init__(iterated_sum((epochs - 1).bit_length(), scheme), self.bottoms[-1])
        self.periods = sum(bottom.periods for bottom in self.bottoms)

    def locate(self, period):
        epoch = 0
        while period >= self.bottoms[epoch].periods:
            period -= self.bottoms[epoch].periods
            epoch += 1
        return self.bottoms[epoch], epoch, period


class BellareMiner:
    def __init__(self, levels, scheme, base):
        self.levels, self.scheme, self.base = levels, scheme, base
        self.periods = scheme.periods << levels
        self.longest = scheme.longest + levels * base.longest

    def key(self, period, statement, reader):
        leaf, within = divmod(period, self.scheme.periods)
        key = self.scheme.key(within, statement, reader)
        for level in range(self.levels):
            key = self.base.key(0, certificate(leaf >> level & 1, key), reader)
        return key


def parse(shape):
    require(shape and sum(byte >> 5 != BASE for byte in shape) <= MAX_CONSTRUCTIONS, "malformed")
    reader, base = Reader(shape), Base(shape[-1])

    def part():
        kind, number = divmod(reader.number(1), 32)
        if kind == BASE:
            require(number == shape[-1], "malformed")
            return base
        if kind in (SUM, PRODUCT):
            require(number == 0, "malformed")
            return (Sum if kind == SUM else Product)(part(), part())
        require(number and kind <= MMM, "malformed")
        if kind == BELLARE_MINER:
            return BellareMiner(number, part(), base)
        return (Mmm if kind == MMM else iterated_sum)(number, part())

    scheme = part()
    reader.finish()
    require(scheme.periods <= MAX_PERIODS and scheme.longest <= MAX_SIGNATURE, "malformed")
    return scheme


def periods(shape: bytes) -> int:
    """0 for bytes that are no shape."""
    try:
        return parse(shape).periods
    except Refused:
        return 0


def verify(shape: bytes, public: bytes, period: int, digest: bytes, signature: bytes) -> bool:
    if not 0 <= period < periods(shape):
        return False
    reader = Reader(signature)
    try:
        root = parse(shape).key(period, bytes([MESSAGE]) + be(period, 4) + digest, reader)
        reader.finish()
    except Refused:
        return False
    return sha(KEY, shape, root) == public
