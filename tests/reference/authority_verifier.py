# SPDX-License-Identifier: GPL-2.0
"""A receiver's certificates and revocation lists, written from docs/protocol.md."""

import base64
import collections
import hashlib
import re

from .fields import Reader, be, check_ed25519, require, sha

CERTIFICATE, HEAD, PART = 135, 136, 137
PLAIN, TOKEN = b"ssh-ed25519", b"sk-ssh-ed25519@openssh.com"
KEYS_IN_PART = 33

Grant = collections.namedtuple("Grant", "authority name start end unbound groups sources")


def string(fields):
    return fields.take(fields.number(4))


def check_ssh(blob, namespace, message):
    """Returns the signer's public key, as a .pub file has it in base64."""
    fields = Reader(blob)
    require(fields.take(10) == b"SSHSIG" + be(1, 4), "malformed")
    public, purpose, reserved, hash_name, signature = (string(fields) for _ in range(5))
    fields.finish()
    require(purpose == namespace and not reserved, "malformed")
    require(hash_name in (b"sha256", b"sha512"), "malformed")
    digest = hashlib.new(hash_name.decode(), message).digest()
    data = b"SSHSIG" + b"".join(be(len(s), 4) + s for s in (namespace, b"", hash_name, digest))

    key, proof = Reader(public), Reader(signature)
    kind, point = string(key), string(key)
    require(kind in (PLAIN, TOKEN) and string(proof) == kind, "malformed")
    raw = string(proof)
    if kind == TOKEN:
        data = hashlib.sha256(string(key)).digest() + proof.take(5) + hashlib.sha256(data).digest()
    key.finish()
    proof.finish()
    check_ed25519(point, data, raw)
    return public


def messages_of(text):
    """Those in the file of a certificate or a list."""
    fields = Reader(base64.b64decode("".join(text.splitlines()[1:-1])))
    while fields.at < len(fields.data):
        yield fields.sized()


class Store:
    """`authorities` are lines of .pub files. `destination` reads one from a message."""

    def __init__(self, authorities, destination):
        self.authorities = [base64.b64decode(line.split()[1]) for line in authorities]
        self.destination = destination
        self.grants = collections.defaultdict(list)
        self.serials, self.coming, self.revoked = {}, {}, {}

    def take(self, message):
        fields = Reader(message)
        fields.take(14)
        if message[5] == PART:
            return self.part(message, fields)
        require(fields.number(1) == 1, "malformed")
        return (self.certificate if message[5] == CERTIFICATE else self.head)(message, fields)

    def signer(self, message, fields, namespace):
        authority = check_ssh(message[fields.at :], namespace, message[: fields.at])
        require(authority in self.authorities, "trust")
        return authority

    def certificate(self, message, fields):
        identity, start, end = fields.take(32), fields.number(8), fields.number(8)
        flags, name = fields.number(1), fields.take(fields.number(1))
        groups = [self.destination(fields) for _ in range(fields.number(1))]
        sources = [(fields.number(16), fields.number(1)) for _ in range(fields.number(1))]
        require(start < end and flags < 2 and re.fullmatch(rb"[\w.][\w.-]{,62}", name), "malformed")
        require(1 <= len(groups) <= 16 and len(sources) <= 8, "malformed")
        authority = self.signer(message, fields, b"flowsig-certificate")
        grant = Grant(authority, name.decode(), start, end, bool(flags), groups, sources)
        self.grants[identity].append(grant)

    def head(self, message, fields):
        serial, issued, due = (fields.number(8) for _ in range(3))
        salt, count = fields.take(16), fields.number(2)
        require(issued < due and count <= 1500, "malformed")
        digests = [fields.take(16) for _ in range(0, count, KEYS_IN_PART)]
        authority = self.signer(message, fields, b"flowsig-revocations")
        self.coming.setdefault((authority, serial), (salt, digests, {}))
        self.adopt(authority, serial)

    def part(self, message, fields):
        index = fields.number(1)
        for which, (salt, digests, parts) in self.coming.items():
            if digests[index : index + 1] == [sha(0x2B, salt, message)[:16]]:
                parts[index] = message[15:]
                self.adopt(*which)

    def adopt(self, authority, serial):
        _, digests, parts = self.coming[authority, serial]
        if len(parts) == len(digests) and serial > self.serials.get(authority, -1):
            self.serials[authority] = serial
            keys = b"".join(parts.values())
            self.revoked[authority] = {keys[at : at + 32] for at in range(0, len(keys), 36)}

    def is_revoked(self, identity):
        return any(sha(0x20, identity) in keys for keys in self.revoked.values())

    def valid(self, session, now):
        grants = self.grants[sha(0x20, session.identity)]
        return [g for g in grants if g.start <= now <= g.end and (session.binds or g.unbound)]

    def allows(self, session, packet, now):
        source = int.from_bytes(packet.src, "big")
        return any(
            any(group.covers(packet.dst, packet.dport) for group in grant.groups)
            and (not grant.sources or any((source ^ a) >> (128 - n) == 0 for a, n in grant.sources))
            for grant in self.valid(session, now)
        )
