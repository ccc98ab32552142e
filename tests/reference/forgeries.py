# SPDX-License-Identifier: GPL-2.0
"""What a receiver must refuse. The Python verifier and the module face the same lists."""

import dataclasses
import time

from . import signer
from .packet import Packet, option
from .signer import (
    AUGCHAIN,
    EACH,
    EMSS,
    HOUR,
    MANIFEST,
    PIGGYBACK,
    SAIDA,
    STAR,
    Session,
    control_message,
    destination,
    encode_key,
    sized,
)


def flip(data, at):
    changed = bytearray(data)
    changed[at] ^= 1
    return bytes(changed)


def sibling(address):
    """The address that ends in 2, for one that ends in 1."""
    return address[:-1] + "2"


@dataclasses.dataclass
class Victim:
    """A genuine packet of odd length, and its session. In a tree it is packet 2 of 5."""

    packet: Packet
    session: Session
    twin: Session  # also loaded, with the same identity, key and scheme

    def __post_init__(self):
        assert len(self.packet.payload) % 2, "the cases count on a pad byte"

    def __getattr__(self, name):
        return getattr(self.packet.proof, name)

    def outer(self, **fields):
        return self.packet.replace(**fields)

    def inner(self, **fields):
        return self.packet.with_proof(**fields)

    def option(self, proof=None, after=b"", pad=None, **fields):
        proof = bytes(self.packet.proof) if proof is None else proof
        return self.packet.with_options(option(proof, **fields) + after, pad)

    def ocs(self, value):
        trailer = self.packet.trailer()
        return self.outer(surplus=trailer[:1] + value(trailer[1:3]) + trailer[3:])

    def signed_by(self, sign):
        """Another payload, in a block that is consistent up to its signature."""
        packet = self.outer(payload=b"forged")
        return self.session.sign([packet], self.stream, self.block + 100, sign=sign)[0]

    def degenerate(self, y):
        """Any y that is 0 modulo n makes z zero, whatever the challenge."""
        key = self.session.key
        return self.signed_by(lambda digest: key.challenge([0], digest) + key.encode(y))

    def negated(self):
        key, challenge, y = self.session.key, self.signature[:16], self.signature[16:]
        return self.inner(signature=challenge + key.encode(key.n - int.from_bytes(y)))

    def udp_length(self, beyond_packet):
        return self.outer(udp_length=len(self.packet.udp()) + beyond_packet)


# By the counter that each must end in.
ANY_SCHEME = {
    "unsigned": {
        "no-trailer": lambda v: v.outer(surplus=b""),
        "surplus-of-zeros": lambda v: v.outer(surplus=bytes(400)),
        "surplus-ends-before-exid": lambda v: v.outer(surplus=v.packet.trailer()[:7]),
        "other-option": lambda v: v.option(kind=0x7E),
        "other-exid": lambda v: v.option(exid=0xF517),
        "option-not-first": lambda v: v.packet.with_options(b"\x01\x01" + v.packet.trailer()[3:]),
        "udp-length-takes-trailer": lambda v: v.udp_length(0),
        "udp-length-cuts-payload": lambda v: v.outer(udp_length=9),
    },
    "malformed": {
        "udp-length-past-packet": lambda v: v.udp_length(1),
        "udp-length-7": lambda v: v.outer(udp_length=7),
        "udp-length-0": lambda v: v.outer(udp_length=0),
        "ocs-wrong": lambda v: v.ocs(lambda ocs: flip(ocs, 1)),
        "ocs-zero": lambda v: v.ocs(lambda ocs: bytes(2)),
        "pad-not-zero": lambda v: v.option(pad=b"\x01"),
        "option-length-long": lambda v: v.option(length_error=1),
        "option-length-short": lambda v: v.option(length_error=-1),
        "byte-after-option": lambda v: v.option(after=b"\x00"),
        "long-form-for-short-proof": lambda v: v.option(b"\x01\x01" + bytes(248), long=True),
        "empty-proof": lambda v: v.option(b""),
        "header-cut": lambda v: v.option(bytes(v.packet.proof)[:29]),
        "header-alone": lambda v: v.option(bytes(v.packet.proof)[:30]),
        "proof-cut": lambda v: v.option(bytes(v.packet.proof)[:-1]),
        "proof-extended": lambda v: v.option(bytes(v.packet.proof) + b"\x00"),
        "version": lambda v: v.inner(version=2),
        "kind-of-other-scheme": lambda v: v.inner(kind=STAR),
        "kind-unknown": lambda v: v.inner(kind=99),
        "sequence-overflows": lambda v: v.inner(block=2**64 - (v.count or 1)),
    },
    "forged": {
        "payload-first-byte": lambda v: v.outer(payload=flip(v.packet.payload, 0)),
        "payload-last-byte": lambda v: v.outer(payload=flip(v.packet.payload, -1)),
        "payload-cut": lambda v: v.outer(payload=v.packet.payload[:-1]),
        "payload-extended": lambda v: v.outer(payload=v.packet.payload + b"\x00"),
        "source-address": lambda v: v.outer(src=sibling(v.packet.src)),
        "source-port": lambda v: v.outer(sport=v.packet.sport + 1),
        "other-group": lambda v: v.outer(dst=sibling(v.packet.dst)),
        "other-port": lambda v: v.outer(dport=v.packet.dport + 1),
        "other-session": lambda v: v.inner(session=v.twin.id),
        "stream": lambda v: v.inner(stream=v.stream ^ 1 << 31),
        # Were it to move the replay window, the genuine packets would fall behind it.
        "block-far-ahead": lambda v: v.inner(block=v.block + 10**6),
        "time": lambda v: v.inner(time=v.time + 1),
        "challenge": lambda v: v.inner(signature=flip(v.signature, 15)),
        "y": lambda v: v.inner(signature=flip(v.signature, -1)),
        "y-zero": lambda v: v.degenerate(0),
        "y-is-n": lambda v: v.degenerate(v.session.key.n),
        "y-negated": lambda v: v.negated(),
        "signature-of-other-block": lambda v: v.signed_by(lambda digest: v.signature),
        "signature-by-other-key": lambda v: v.signed_by(signer.key(p=signer.TEST_PRIMES[1]).sign),
    },
}

TREES = {
    "malformed": {
        "count-zero": lambda v: v.inner(count=0, index=0, path=b""),
        "count-1025": lambda v: v.inner(count=1025, path=bytes(16 * 11)),
        "index-is-count": lambda v: v.inner(index=5),
        "path-lacks-node": lambda v: v.inner(path=v.path[:-16]),
        "path-has-extra-node": lambda v: v.inner(path=v.path + bytes(16)),
    },
    "forged": {
        "count": lambda v: v.inner(count=6),
        "salt": lambda v: v.inner(salt=flip(v.salt, 15)),
        "index": lambda v: v.inner(index=3),
        "path-bottom": lambda v: v.inner(path=flip(v.path, 0)),
        "path-middle": lambda v: v.inner(path=flip(v.path, 16)),
        "path-top": lambda v: v.inner(path=flip(v.path, -1)),
    },
}


def flatten(*tables):
    """{name: (counter, alter)}"""
    return {
        name: (counter, alter)
        for table in tables
        for counter, cases in table.items()
        for name, alter in cases.items()
    }


def inner_node_as_leaf(session, block):
    """Offers a node's children as the payload of a tree one level shorter. Takes 4 packets."""
    levels = session.tree(block, block[0].proof)
    packet = block[1].replace(payload=levels[0][2] + levels[0][3])
    return [packet.with_proof(count=2, path=levels[1][0])]


def last_leaf_repeated(session, block):
    """Works on a tree that pads a level by repeating its last node. Takes 3 packets."""
    levels = session.tree(block, block[0].proof)
    return [block[2].with_proof(count=4, index=3, path=levels[0][2] + levels[1][0])]


def grafted(session, block, index):
    """The block with one payload changed and its tree hashed again, under the old signature."""
    proof, packets = block[0].proof, list(block)
    packets[index] = packets[index].replace(payload=b"forged")
    fields = proof.stream, proof.block, proof.time, proof.salt
    return session.sign(packets, *fields, sign=lambda digest: proof.signature)


def sibling_planted(session, block):
    """A failed packet's path vouches for a forged leaf, which follows. Takes 4 packets."""
    return grafted(session, block, 3)[2:]


def subtree_planted(session, block):
    """A packet whose leaf is cached carries a false node above it, then a leaf under that."""
    forged = grafted(session, block, 6)
    return [forged[1], forged[2], forged[6], forged[7]]


# Attacks on a binary tree as a whole, with the size of block that each takes. All are `forged`.
TREE_ATTACKS = {
    attack.__name__.replace("_", "-"): (attack, count)
    for attack, count in (
        (inner_node_as_leaf, 4),
        (last_leaf_repeated, 3),
        (sibling_planted, 4),
        (subtree_planted, 8),
    )
}


def bad_manifests(session, twin, packets, stream):
    """Manifests with one fault each, by name. Those that are signed again have a valid signature.

    `twin` is loaded too, with the same key. All claim block 0 of the stream, or a later one.
    """
    good = session.manifest(packets, stream)
    head, carrier, seal = good.head, good.carrier, session.seal
    stranger = signer.key(p=signer.TEST_PRIMES[1])
    return {
        "first-entry": good.replace(entries=flip(good.entries, 0)),
        "last-entry": good.replace(entries=flip(good.entries, -1)),
        "entries-rotated": good.replace(entries=good.entries[16:] + good.entries[:16]),
        "entry-dropped": good.replace(entries=good.entries[:-16]).with_head(count=head.count - 1),
        "port": good.replace(port=good.port + 1),
        "salt": good.with_head(salt=flip(head.salt, 15)),
        "time": good.with_head(time=head.time + 1),
        "stream": good.with_head(stream=stream ^ 1 << 31),
        "block-far-ahead": good.with_head(block=10**6),
        "other-session": good.with_head(session=twin.id),
        "challenge": good.with_head(signature=flip(head.signature, 0)),
        "y": good.with_head(signature=flip(head.signature, -1)),
        "signature-by-other-key": seal(good, stranger.sign),
        "other-source": good.moved(src=sibling(carrier.src)),
        "other-group": good.moved(dst=sibling(carrier.dst)),
        "version": seal(good.with_head(version=2)),
        "kind": seal(good.with_head(kind=STAR)),
        "count-zero": seal(good.replace(entries=b"").with_head(count=0)),
        "count-over-entries": seal(good.with_head(count=head.count + 1)),
        "count-under-entries": seal(good.with_head(count=head.count - 1)),
        "byte-after-entries": seal(good.replace(entries=good.entries + b"\x00")),
        "sequence-overflows": seal(good.with_head(block=2**64 - head.count)),
        "cut-in-signature": good.replace(entries=b"").with_head(signature=head.signature[:-1]),
    }


def bad_footers(packet):
    """{name: (counter, packet)}, for a packet that has a proof."""
    proof, altered = bytes(packet.proof), packet.replace(payload=flip(packet.payload, 0))
    return {
        "magic": ("unsigned", packet.in_payload(magic=b"FSIH")),
        "byte-after-magic": ("unsigned", packet.in_payload(magic=b"FSIG\x00")),
        "magic-alone": ("unsigned", packet.replace(payload=b"FSIG", proof=None)),
        "size-past-payload": ("unsigned", packet.in_payload(size_error=len(packet.payload) + 1)),
        "size-short": ("malformed", packet.in_payload(size_error=-2 - 8 - 4)),
        "empty-proof": ("unsigned", packet.in_payload(b"")),
        "proof-cut": ("malformed", packet.in_payload(proof[:-1])),
        "proof-extended": ("malformed", packet.in_payload(proof + b"\x00")),
        "payload": ("forged", altered.in_payload()),
        "source-port": ("forged", packet.replace(sport=packet.sport + 1).in_payload()),
        # The option is looked for first, and then the footer is part of the payload.
        "both-forms": ("forged", packet.in_payload().replace(proof=packet.proof)),
    }


def bad_keys():
    good = signer.key()
    n, v = good.n, good.v
    # Every v has Jacobi symbol +1 modulo a square, so each of these has its one fault alone.
    return {
        "1024-bits": signer.key(bits=1024).public,
        "2560-bits": signer.key(bits=2560).public,
        "k-80-t-1": signer.key(k=80).public,
        "k-64-t-2": signer.key(k=64, t=2).public,
        "n-even": encode_key(2048, 128, 1, n - 1, v),
        "n-short": encode_key(2048, 128, 1, good.p**30, v),
        "v-one": encode_key(2048, 128, 1, n, [1, *v[1:]]),
        "v-composite": encode_key(2048, 128, 1, n, [*v[:-1], 251 * 251]),
        "v-repeated": encode_key(2048, 128, 1, n, [v[0], *v[:-1]]),
        "v-unsorted": encode_key(2048, 128, 1, n, [v[1], v[0], *v[2:]]),
        "v-jacobi": encode_key(2048, 128, 1, n - 2, v),
        "cut": good.public[:-1],
        "extended": good.public + b"\x00",
    }


BAD_PATTERNS = {
    "tree-numbers": (signer.TREE, 1, 0, 0, 0, 0),
    "manifest-distance": (MANIFEST, 0, 0, 0, 0, 1),
    "saida-m-over-n": (SAIDA, 64, 63, 0, 0, 0),
    "saida-m-256": (SAIDA, 255, 255, 0, 0, 0),
    "saida-m-under-a-quarter": (SAIDA, 14, 63, 0, 0, 0),
    "saida-third-number": (SAIDA, 31, 63, 1, 0, 0),
    "saida-pieces": (SAIDA, 31, 63, 0, 1, 0),
    "saida-distance": (SAIDA, 31, 63, 0, 0, 1),
    "emss-no-hashes": (EMSS, 0, 30, 0, 1, 16),
    "emss-17-hashes": (EMSS, 17, 30, 0, 1, 16),
    "emss-fewer-signed": (EMSS, 3, 2, 0, 1, 16),
    "emss-128-signed": (EMSS, 3, 128, 0, 1, 16),
    "emss-third-number": (EMSS, 3, 30, 1, 1, 16),
    "emss-no-pieces": (EMSS, 3, 30, 0, 0, 16),
    "emss-17-pieces": (EMSS, 3, 30, 0, 17, 16),
    "emss-no-distance": (EMSS, 3, 30, 0, 1, 0),
    "augchain-a-1": (AUGCHAIN, 1, 8, 0, 1, 16),
    "augchain-a-126": (AUGCHAIN, 126, 8, 0, 1, 16),
    "augchain-p-0": (AUGCHAIN, 4, 0, 0, 1, 16),
    "augchain-third-number": (AUGCHAIN, 4, 8, 1, 1, 16),
    "augchain-no-pieces": (AUGCHAIN, 4, 8, 0, 0, 16),
    "piggyback-no-classes": (PIGGYBACK, 0, 8, 2, 1, 16),
    "piggyback-64-classes": (PIGGYBACK, 64, 8, 2, 1, 16),
    "piggyback-no-burst": (PIGGYBACK, 8, 0, 2, 1, 16),
    "piggyback-no-bursts": (PIGGYBACK, 8, 8, 0, 1, 16),
    "piggyback-128-bursts": (PIGGYBACK, 8, 8, 128, 1, 16),
    "piggyback-no-distance": (PIGGYBACK, 8, 8, 2, 1, 0),
}


def bad_announcements(identity):
    """Control messages with one fault each, signed by `identity` unless that is the fault."""
    now, stranger, good = time.time_ns(), signer.Identity("stranger"), Session(identity)
    group = destination("239.0.0.0", 8, 1, 65535)
    fields = {
        "over": {"not_before": now - 2 * HOUR, "not_after": now - HOUR},
        "far-ahead": {"not_before": now + HOUR, "not_after": now + 2 * HOUR},
        "no-validity": {"not_before": now + HOUR // 60, "not_after": now + HOUR // 60},
        "over-7-days": {"not_before": now, "not_after": now + 168 * HOUR + 1},
        "period": {"period": 1},
        "unknown-flag": {"flags": 16},
        "offline": {"flags": signer.OFFLINE},
        "unknown-scheme": {"scheme": 99},
        "degree-1": {"degree": 1},
        "degree-1025": {"degree": 1025},
        "star-degree": {"scheme": STAR, "degree": 2},
        "each-degree": {"scheme": EACH, "degree": 2},
        "manifest-degree": {"scheme": MANIFEST, "degree": 2},
        "saida-degree": {"scheme": SAIDA, "degree": 2},
        "unknown-algorithm": {"algorithm": 99},
        "key-of-another-algorithm": {"algorithm": 2},
        "multicast-time-service": {"time_address": "239.0.0.1", "time_port": 4780},
        "identity-version": {"identity_key": b"\x02" + identity.public[1:]},
        "nine-destinations": {"destinations": [group] * 9},
        "unicast-destination": {"destinations": [destination("10.0.0.0", 8, 1, 1)]},
        "wider-than-multicast": {"destinations": [destination("224.0.0.0", 3, 1, 1)]},
        "bit-past-prefix": {"destinations": [destination("239.0.0.1", 24, 1, 1)]},
        "prefix-too-long": {"destinations": [destination("ff3e::1", 129, 1, 1)]},
        "port-zero": {"destinations": [destination("239.0.0.0", 8, 0, 1)]},
        "ports-reversed": {"destinations": [destination("239.0.0.0", 8, 2, 1)]},
    } | {f"key-{name}": {"public_key": key} for name, key in bad_keys().items()}
    for name, (scheme, *numbers) in BAD_PATTERNS.items():
        fields[f"pattern-{name}"] = {"scheme": scheme, "pattern": bytes(numbers)}
    signature = good.announcement[-64:]
    return {name: Session(identity, **these).message for name, these in fields.items()} | {
        "untrusted": Session(stranger).message,
        "signed-by-another": Session(stranger, identity_key=identity.public).message,
        "signature-altered": control_message(flip(good.announcement, -40)),
        "signature-short": control_message(good.body + sized(signature[:-1])),
        "body-altered": control_message(flip(good.announcement, 45)),
        "cut": control_message(good.announcement[:-1]),
        "byte-after-signature": control_message(good.announcement + b"\x00"),
        "id": flip(Session(identity).message, 13),
        "version": control_message(Session(identity).announcement, b"FSIG\x02\x80"),
        "kind": control_message(Session(identity).announcement, b"FSIG\x01\x7f"),
    }
