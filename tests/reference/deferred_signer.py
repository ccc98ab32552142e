# SPDX-License-Identifier: GPL-2.0
"""A sender of SAIDA and graphs, and a forger of both, following docs/protocol.md.

Everything returns a list of Packets, in the order of sending. Control packets are Packets too.
What follows a proof's header is in its `path`.
"""

import os
import struct
import time

from .hors_signer import quotients
from .packet import CONTROL_PORT, Packet, Proof, mapped
from .signer import SAIDA, UNBOUND, sha, sized

SEAL, CARRIER = 9, 10
HEADER = struct.Struct("!BB8sIQQ")


def datagram_digest(packet, unbound):
    endpoints = mapped(packet.src) + mapped(packet.dst)
    endpoints += struct.pack("!HH", packet.sport, packet.dport)
    return sha(b"\x03", bytes(36) if unbound else endpoints, sized(packet.payload))


def proof_of(header, kind, rest):
    return Proof(kind, *HEADER.unpack(header[:30])[2:], path=rest)


def control(like, message):
    return Packet(like.src, like.dst, like.sport, CONTROL_PORT, b"FSIG" + message)


def encode(body, k, total):
    size = -(-(2 + len(body)) // k)
    coded = sized(body).ljust(k * size, b"\0")
    shares = [coded[y * size :][:size] for y in range(k)]
    for x in range(k, total):
        share = 0
        for y in range(k):
            share ^= int.from_bytes(shares[y].translate(quotients(x ^ y)))
        shares.append(share.to_bytes(size))
    return shares


def paths(header, leaves):
    """The path of each leaf."""
    found, nodes, level = [b""] * len(leaves), leaves, 0
    while len(nodes) > 1:
        for leaf in range(len(leaves)):
            found[leaf] += b"".join(nodes[leaf >> level ^ 1 :][:1])
        level += 1
        pairs = enumerate(nodes[at : at + 2] for at in range(0, len(nodes), 2))
        nodes = [
            sha(bytes([6, level, i]), header[2:22], *pair)[:10] if len(pair) == 2 else pair[0]
            for i, pair in pairs
        ]
    return found


def spread(like, header, shares, k, riders=(), carried=1, unbound=False):
    """One share in each of the packets `riders`, and the rest in carriers, under one root."""
    firsts = range(len(riders), len(shares), carried)
    last = len(riders) + len(firsts) - 1
    contents = [
        (SAIDA, bytes([i, last, k]), datagram_digest(packet, unbound), shares[i])
        for i, packet in enumerate(riders)
    ] + [
        (CARRIER, bytes([i, last, k, first, carried]), b"", b"".join(shares[first:][:carried]))
        for i, first in enumerate(firsts, len(riders))
    ]
    leaves = [
        sha(b"\x06\x00", bytes(proof_of(header, kind, fields)), digest, held)[:10]
        for kind, fields, digest, held in contents
    ]
    proofs = [
        proof_of(header, kind, fields + path + held)
        for (kind, fields, _, held), path in zip(contents, paths(header, leaves), strict=True)
    ]
    return [packet.replace(proof=proofs[i]) for i, packet in enumerate(riders)] + [
        control(like, bytes(proof)) for proof in proofs[len(riders) :]
    ]


def saida(session, packets, k=None, carriers=0, carried=1, **fields):
    """The packets, then the carriers. Any k shares will do. `fields` are as for a manifest."""
    message = bytes(session.manifest(packets, **fields))[4:]
    k = k or (len(packets) + 1) // 2
    shares = encode(message[30:], k, len(packets) + carriers * carried)
    return spread(packets[0], message, shares, k, packets, carried, session.flags & UNBOUND)


def graph(session, packets, back=(1, 2), pieces=0, stream=1, block=0, when=None, sign=None):
    """The packets, then their seal: whole, or in 2 * `pieces` carriers of which half will do.

    Each packet links those at the distances `back` before it, and so does the seal.
    """
    head = HEADER.pack(1, session.scheme, session.id, stream, block, when or time.time_ns())
    signed, digests, unbound = [], [], session.flags & UNBOUND

    def links(i):
        return b"".join(bytes([i - d]) + digests[i - d] for d in back if d <= i)

    for i, packet in enumerate(packets):
        proof = proof_of(head, session.scheme, bytes([i]) + os.urandom(16) + links(i))
        digest = sha(b"\x05", datagram_digest(packet, unbound), bytes(proof))
        digests.append(digest[: session.node_size])
        signed.append(packet.replace(proof=proof))
    like, sealed = packets[0], links(len(packets))
    start = bytes(proof_of(head, SEAL, struct.pack("!HH", len(packets), like.dport)))
    digest = sha(b"\x02", session.hash, start, session.bound(like)[:32], sealed)
    seal = start + (sign or session.key.sign)(digest) + sealed
    if not pieces:
        return [*signed, control(like, seal)]
    return signed + spread(like, seal, encode(seal[30:], pieces, 2 * pieces), pieces)


# The forgers need no key and no session: only one genuine packet of the block, from any sender.


def forged_payloads(genuine, count):
    """Other payloads under its proof. Each waits, until the block's table shows it `forged`."""
    size = max(len(genuine.payload), 8)
    return [genuine.replace(payload=os.urandom(size)) for _ in range(count)]


def forged_shares(genuine, count, unbound=False):
    """The first `count` of a rival set of shares for the block of a `saida` packet or a carrier.

    They have its header, `last`, k and size of share, and a root of their own. Fewer than k wait.
    With k they decode to a message that fails: a manifest of the right size, for a full block.
    """
    is_carrier = genuine.proof is None
    proof = genuine.payload[4:] if is_carrier else bytes(genuine.proof)
    index, last, k = proof[30:33]
    siblings = sum(index >> level ^ 1 <= last >> level for level in range(last.bit_length()))
    size = len(proof) - 33 - 10 * siblings
    size = (size - 2) // proof[34] if is_carrier else size
    manifest = struct.pack("!H", last + 1) + os.urandom(18 + 16 + 256 + 16 * (last + 1))
    coded = sized(manifest[: k * size - 2]).ljust(k * size, b"\0")
    shares = [coded[y * size :][:size] for y in range(k)]
    shares += [os.urandom(size) for _ in range(k, last + 1)]
    riders = [] if is_carrier else forged_payloads(genuine, last + 1)
    return spread(genuine, proof, shares, k, riders, 1, unbound)[:count]
