# SPDX-License-Identifier: GPL-2.0
"""Proofs, trailers, manifests and IP packets as values, so that a test can change any one field."""

import dataclasses
import functools
import socket
import struct

UDP = socket.IPPROTO_UDP
CONTROL_PORT = 4780


def checksum(data):
    """The Internet checksum, with zero sent as FFFF. 2^16 is 1 modulo FFFF."""
    return 0xFFFF - int.from_bytes(data + bytes(len(data) % 2), "big") % 0xFFFF


@functools.cache
def packed(address):
    return socket.inet_pton(socket.AF_INET6 if ":" in address else socket.AF_INET, address)


def mapped(address):
    return packed(address if ":" in address else f"::ffff:{address}")


def option(proof, kind=0x7F, exid=0xF516, long=None, length_error=0):
    if long is None:
        long = 4 + len(proof) > 254
    if long:
        return struct.pack("!BBHH", kind, 255, 6 + len(proof) + length_error, exid) + proof
    return struct.pack("!BBH", kind, 4 + len(proof) + length_error, exid) + proof


def surplus(options, pad):
    size = struct.pack("!H", len(pad) + 2 + len(options))
    return pad + struct.pack("!H", checksum(size + options)) + options


def ip_packet(src, dst, body, protocol=UDP, flow_label=0):
    src, dst = packed(src), packed(dst)
    if len(dst) == 16:
        return struct.pack("!IHBB", 6 << 28 | flow_label, len(body), protocol, 1) + src + dst + body
    start = struct.pack("!BBHIBB", 0x45, 0, 20 + len(body), 0, 1, protocol)
    return start + struct.pack("!H", checksum(start + src + dst)) + src + dst + body


@dataclasses.dataclass(frozen=True)
class Proof:
    kind: int
    session: bytes
    stream: int
    block: int
    time: int
    version: int = 1
    count: int | None = None  # None in `each`, which has no salt, index or path either
    salt: bytes = b""
    index: int = 0
    signature: bytes = b""
    path: bytes = b""

    def signed_part(self):
        fields = self.version, self.kind, self.session, self.stream, self.block, self.time
        header = struct.pack("!BB8sIQQ", *fields)
        return header if self.count is None else header + struct.pack("!H", self.count) + self.salt

    def __bytes__(self):
        index = b"" if self.count is None else struct.pack("!H", self.index)
        return self.signed_part() + index + self.signature + self.path


@dataclasses.dataclass(frozen=True)
class Packet:
    """The last three fields, where given, stand in for what the others imply."""

    src: str
    dst: str
    sport: int
    dport: int
    payload: bytes = b""
    proof: Proof | None = None
    surplus: bytes | None = None
    udp_length: int | None = None
    udp_checksum: int | None = None

    def replace(self, **fields):
        return dataclasses.replace(self, **fields)

    def with_proof(self, **fields):
        return self.replace(proof=dataclasses.replace(self.proof, **fields))

    def with_options(self, options, pad=None):
        """Any bytes after a right OCS."""
        pad = bytes(len(self.payload) % 2) if pad is None else pad
        return self.replace(surplus=surplus(options, pad))

    def in_payload(self, proof=None, size_error=0, magic=b"FSIG"):
        """The same packet as `trailer = payload` sends it."""
        proof = bytes(self.proof) if proof is None else proof
        footer = struct.pack("!H", len(proof) + size_error) + magic
        return self.replace(payload=self.payload + proof + footer, proof=None)

    def trailer(self):
        if self.surplus is not None:
            return self.surplus
        if not self.proof:
            return b""
        return surplus(option(bytes(self.proof)), bytes(len(self.payload) % 2))

    def udp(self):
        length = 8 + len(self.payload) if self.udp_length is None else self.udp_length
        start, rest = struct.pack("!HHH", self.sport, self.dport, length), self.payload
        rest += self.trailer()
        check = self.udp_checksum
        if check is None:
            pseudo = packed(self.src) + packed(self.dst) + struct.pack("!HH", UDP, length)
            check = checksum(pseudo + start + rest[: max(length - 8, 0)])
        return start + struct.pack("!H", check) + rest

    def ip(self):
        return ip_packet(self.src, self.dst, self.udp())


@dataclasses.dataclass(frozen=True)
class Manifest:
    """`head` has the header, count, salt and signature. `carrier` has the endpoints."""

    carrier: Packet
    head: Proof
    port: int
    entries: bytes

    def replace(self, **fields):
        return dataclasses.replace(self, **fields)

    def with_head(self, **fields):
        return self.replace(head=dataclasses.replace(self.head, **fields))

    def moved(self, **fields):
        return self.replace(carrier=self.carrier.replace(**fields))

    def signed_part(self):
        return self.head.signed_part() + struct.pack("!H", self.port)

    def __bytes__(self):
        return b"FSIG" + self.signed_part() + self.head.signature + self.entries

    def ip(self):
        return self.carrier.replace(payload=bytes(self)).ip()
