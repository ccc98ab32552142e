# SPDX-License-Identifier: GPL-2.0
"""An authority for tests, written from docs/protocol.md. ITS KEYS COME FROM ITS NAME."""

import base64
import hashlib
import struct
import textwrap
import time

import nacl.signing

from .packet import mapped
from .signer import HOUR, sha

CERTIFICATES, LISTS = b"flowsig-certificate", b"flowsig-revocations"


def strings(*parts):
    return b"".join(struct.pack("!I", len(part)) + part for part in parts)


def prefix(text):
    address, _, length = text.partition("/")
    return mapped(address) + bytes([int(length) + 96 * ("." in address) if length else 128])


def pem(label, messages):
    framed = b"".join(struct.pack("!H", len(message)) + message for message in messages)
    lines = textwrap.wrap(base64.b64encode(framed).decode(), 64)
    return "\n".join(
        [f"-----BEGIN FLOWSIG {label}-----", *lines, f"-----END FLOWSIG {label}-----\n"]
    )


class Authority:
    """With `token`, it signs as a FIDO key does."""

    def __init__(self, name, token=False):
        self.secret = nacl.signing.SigningKey(sha(b"public test authority ", name.encode()))
        self.token = token
        self.kind = b"sk-ssh-ed25519@openssh.com" if token else b"ssh-ed25519"
        self.public = strings(self.kind, bytes(self.secret.verify_key), *[b"ssh:"] * token)
        self.line = f"{self.kind.decode()} {base64.b64encode(self.public).decode()} {name}\n"

    def signature(self, body, namespace):
        data = b"SSHSIG" + strings(namespace, b"", b"sha512", hashlib.sha512(body).digest())
        state = b"\x01\x00\x00\x00\x07" * self.token
        signed = sha(b"ssh:") + state + sha(data) if self.token else data
        proof = strings(self.kind, self.secret.sign(signed).signature) + state
        return b"SSHSIG\0\0\0\1" + strings(self.public, namespace, b"", b"sha512", proof)

    def certify(self, identity, *groups, name="cam", sources=(), life=None, namespace=CERTIFICATES):
        """Each group is (prefix, port). `life` is its start and end, from now."""
        start, end = (time.time_ns() + offset for offset in life or (-2 * HOUR, 100 * HOUR))
        body = b"".join(
            [
                b"FSIG\x01\x87" + identity.fingerprint[:8] + b"\x01" + identity.fingerprint,
                struct.pack("!QQBB", start, end, 0, len(name)) + name.encode(),
                bytes([len(groups)]),
                *(prefix(group) + struct.pack("!HH", port, port) for group, port in groups),
                bytes([len(sources)]),
                *map(prefix, sources),
            ]
        )
        return body + self.signature(body, namespace)

    def revoke(self, serial, *identities, others=0, life=None, namespace=LISTS):
        """The head and the parts of a list, which also has this many `others`."""
        issued, due = (time.time_ns() + offset for offset in life or (0, 100 * HOUR))
        keys = [identity.fingerprint for identity in identities]
        keys = sorted(keys + [sha(b"%d" % n) for n in range(others)])
        salt, entries = sha(b"%d" % serial)[:16], [key + bytes(4) for key in keys]
        parts = [
            b"FSIG\x01\x89" + salt[:8] + bytes([at // 33]) + b"".join(entries[at : at + 33])
            for at in range(0, len(entries), 33)
        ]
        head = b"FSIG\x01\x88" + salt[:8] + struct.pack("!BQQQ", 1, serial, issued, due) + salt
        head += struct.pack("!H", len(keys)) + b"".join(sha(b"\x2b", salt, p)[:16] for p in parts)
        return [head + self.signature(head, namespace), *parts]
