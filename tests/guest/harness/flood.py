# SPDX-License-Identifier: GPL-2.0
"""What a forger who watches a stream can send at it."""

import contextlib
import random
import struct
import time

from reference import signer
from reference.forgeries import flip
from reference.packet import Packet, Proof, option

from .frames import CONTROL_PORT, Wire
from .target import frame

# The kinds that go to the control port.
ANNOUNCEMENTS, MANIFESTS = ["bad_announcement"], ["bad_manifest", "unknown_manifest"]


def watch(pair, session, send):
    """The stream number and block number of the first block that send() causes."""
    lead = bytes([1, session.scheme]) + session.id
    with contextlib.closing(Wire(pair.receiver)) as wire:
        send()
        while lead not in (seen := wire.sock.recv(65600)):
            pass
    return struct.unpack_from("!IQ", seen, seen.index(lead) + len(lead))


def forgeries(session, template, stream, block, variants=8, size=1024):
    """Frames by kind. They claim the stream's own session, number and endpoints where they can."""
    rng, now = random.Random(1), time.time_ns()
    signature = session.key.sign(bytes(32))

    def junk():
        return template.replace(payload=rng.randbytes(size))

    def proof(kind, session_id):
        fresh = block + 2**20 + rng.randrange(2**20)
        fields = 1, 64, rng.randbytes(16), 0, signature, rng.randbytes(96)
        return Proof(kind, session_id, stream, fresh, now, *fields)

    def control(message):
        return template.replace(dport=CONTROL_PORT, payload=message)

    def listing(session_id):
        fields = proof(signer.MANIFEST, session_id).signed_part() + struct.pack(
            "!H", template.dport
        )
        return control(b"FSIG" + fields + signature + rng.randbytes(64 * 16))

    def announcement():
        genuine = signer.Session(session.identity, key=session.key).announcement
        return control(signer.control_message(flip(genuine, -20)))

    makers = {
        "random_bytes": lambda: junk().replace(surplus=rng.randbytes(426)),
        "random_proof": lambda: junk().with_options(option(rng.randbytes(418))),
        "unknown_session": lambda: junk().replace(proof=proof(signer.TREE, rng.randbytes(8))),
        "bad_signature": lambda: junk().replace(proof=proof(signer.TREE, session.id)),
        "untouched_junk": junk,
        "bad_announcement": announcement,
        "bad_manifest": lambda: listing(session.id),
        "unknown_manifest": lambda: listing(rng.randbytes(8)),
    }
    return {kind: [frame(make().ip()) for _ in range(variants)] for kind, make in makers.items()}


def proof_of(datagram):
    option_bytes = datagram.surplus[len(datagram.payload) % 2 + 2 :]
    return option_bytes[6 if option_bytes[1] == 0xFF else 4 :]


def with_proof(datagram, proof):
    packet = Packet(datagram.src, datagram.dst, datagram.sport, datagram.dport, datagram.payload)
    return datagram.replace(surplus=packet.with_options(option(proof)).trailer())


def near_misses(rng, genuine, count):
    """Frames with other payloads that claim the place of a packet of SAIDA or a graph."""
    proof = proof_of(genuine)
    header = proof[:31]
    proofs = [
        proof,
        header + rng.randbytes(len(proof) - 31),
        flip(proof, len(proof) - 1),
        # As SAIDA, a whole code of the forger's own: one share, which is all that is needed.
        proof[:30] + b"\x00\x00\x01" + struct.pack("!H", 308) + b"\x00\x01" + rng.randbytes(306),
    ]
    junk = (genuine.replace(payload=rng.randbytes(len(genuine.payload))) for _ in range(count))
    return [with_proof(packet, proofs[i % len(proofs)]).frame() for i, packet in enumerate(junk)]


def ballast(template, size=60000):
    """A frame that waits for a session which never comes, and fills a queue quickly."""
    proof = Proof(signer.EACH, b"nobody's", 0, 0, time.time_ns())
    return frame(template.replace(payload=bytes(size), proof=proof).ip())
