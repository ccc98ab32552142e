# SPDX-License-Identifier: GPL-2.0
"""What every part of the verifier reads and refuses with."""

import functools
import hashlib

import nacl.exceptions
import nacl.signing


class Refused(Exception):
    """Its argument names the counter, or for an announcement the fault."""


def require(condition, otherwise):
    if not condition:
        raise Refused(otherwise)


def sha(tag, *parts):
    return hashlib.sha256(bytes([tag]) + b"".join(parts)).digest()


def be(value, size):
    return value.to_bytes(size, "big")


class Reader:
    def __init__(self, data):
        self.data, self.at = data, 0

    def take(self, size):
        self.at += size
        require(self.at <= len(self.data), "malformed")
        return self.data[self.at - size : self.at]

    def number(self, size):
        return int.from_bytes(self.take(size), "big")

    def sized(self):
        return self.take(self.number(2))

    def finish(self):
        require(self.at == len(self.data), "malformed")


@functools.lru_cache
def check_ed25519(key, digest, signature):
    try:
        nacl.signing.VerifyKey(key).verify(digest, signature)
    except (nacl.exceptions.BadSignatureError, ValueError):
        raise Refused("signature") from None
