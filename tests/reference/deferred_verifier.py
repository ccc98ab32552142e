# SPDX-License-Identifier: GPL-2.0
"""A receiver of SAIDA and the graphs, following docs/protocol.md. It imports no signer."""

import collections

from . import verifier
from .fields import Refused, be, require, sha
from .hors_verifier import recover
from .verifier import MANIFEST, SAIDA, Datagram, Proof

SEAL, CARRIER = 9, 10


def read_links(fields, session):
    size, rest = 1 + session.node_size, fields.data[fields.at :]
    require(len(rest) % size == 0 and len(rest) <= 127 * size, "malformed")
    return [(rest[at], rest[at + 1 : at + size]) for at in range(0, len(rest), size)]


class Shares:
    """What a `saida` packet or a carrier holds. `digest` is of the former's datagram."""

    def __init__(self, proof, digest=b""):
        fields = proof.fields
        self.index, last, self.k = fields.take(3)
        first, carried = (self.index, 1) if digest else fields.take(2)
        require(self.index <= last and self.k and 1 <= carried <= 16, "malformed")
        start, steps, at, end = proof.data[: fields.at], [], self.index, last
        while end:
            steps.append((at, fields.take(10) if at ^ 1 <= end else None))
            at, end = at // 2, end // 2
        held = proof.data[fields.at :]
        size = len(held) // carried
        require(size and len(held) % carried == 0 and first + carried <= 256, "malformed")
        require(self.k * size <= 12 << 10 and (first + carried) * size <= 48 << 10, "malformed")
        self.shares = {first + i: held[i * size : (i + 1) * size] for i in range(carried)}

        node = sha(6, b"\x00", start, digest, held)[:10]
        for level, (at, sibling) in enumerate(steps, 1):
            if sibling:
                pair = (sibling, node) if at % 2 else (node, sibling)
                node = sha(6, bytes([level, at // 2]), proof.data[2:22], *pair)[:10]
        self.size = size
        self.family = node, proof.data[2:30], last, self.k, size


class Seal(Proof):
    def __init__(self, data, packet, session):
        super().__init__(data)
        require(session.scheme > SAIDA, "malformed")
        self.count, self.port = self.fields.number(2), self.fields.number(2)
        require(1 <= self.count <= 256 and self.block + self.count < 1 << 64, "malformed")
        signature = self.fields.take(session.key.signature_size)
        links = read_links(self.fields, session)
        addresses = packet.src + packet.dst if session.binds else bytes(32)
        digest = sha(2, session.hash, data[:34], addresses, data[self.fields.at :])
        session.check(signature, digest, 2, None)
        self.digests = {}
        self.trust(links)

    def trust(self, links):
        for index, digest in links:
            if index < self.count:
                self.digests.setdefault(index, digest)


class Receiver(verifier.Receiver):
    """Takes packets of any scheme. Its wait has no limit in time or bytes."""

    def __init__(self, *trusted, **settings):
        super().__init__(*trusted, **settings)
        self.verdicts, self.delivered = [], []  # one for each data packet; payloads
        self.tables, self.families = {}, collections.defaultdict(dict)
        self.waiting = collections.defaultdict(dict)

    def take(self, ip, now):
        """Any packet. One that waits is `unverifiable` until a later one decides it.

        A control packet that fails raises Refused.
        """
        packet = Datagram(ip)
        if packet.dport == 4780:
            return self.take_control(ip, packet, now)
        self.verdicts.append("unverifiable")
        try:
            self.take_data(ip, packet, now)
        except Refused as refusal:
            self.verdicts[-1] = refusal.args[0]

    def take_control(self, ip, packet, now):
        if packet.payload[:6] not in (b"FSIG\x01\x09", b"FSIG\x01\x0a"):
            self.control(ip, now)
            return
        proof = Proof(packet.payload[4:])
        session = self.session_of(proof)
        require(session.scheme >= SAIDA, "malformed")
        self.check_time(session, proof.time, now)
        if proof.kind == SEAL:
            self.take_message(proof.data, packet, session, now)
        else:
            shares = Shares(proof)
            if session.scheme == SAIDA:
                m, n = session.pattern[0] + 1, session.pattern[1] + 1
                coded = 2 + 20 + session.key.signature_size + n * session.node_size
                require(shares.k <= m and shares.size == -(-coded // m), "malformed")
            else:
                require(shares.k <= 16 and len(shares.shares) == 1, "malformed")
            self.gather(shares, proof, packet, session, now)
        self.settle(proof, packet.dst)

    def take_data(self, ip, packet, now):
        try:
            proof = Proof(packet.proof())
        except Refused:
            proof = None
        if not proof or self.session_of(proof).scheme < SAIDA:
            self.delivered.append(self.accept(ip, now)[0])
            self.verdicts[-1] = "verified"
            return
        session = self.session_of(proof)
        self.check_destination(session, packet.dst, packet.dport)
        require(proof.kind == session.scheme, "malformed")
        proof.datagram = sha(3, packet.bound(session))
        if proof.kind == SAIDA:
            shares = Shares(proof, proof.datagram)
            proof.index = shares.index
        else:
            proof.index = proof.fields.take(17)[0]
            proof.links = read_links(proof.fields, session)
        require(proof.block + proof.index < (1 << 64) - 1, "malformed")
        self.check_time(session, proof.time, now)
        self.waiting[self.key_of(proof, packet.dst)][len(self.verdicts) - 1] = proof, packet
        if proof.kind == SAIDA:
            self.gather(shares, proof, packet, session, now, len(self.verdicts) - 1)
        self.settle(proof, packet.dst)

    @staticmethod
    def key_of(header, group):
        return header.session, header.stream, header.block, group

    def take_message(self, data, packet, session, now):
        if data[1] == SEAL:
            table = Seal(data, packet, session)
        else:
            carrier = Datagram.__new__(Datagram)
            carrier.src, carrier.dst, carrier.payload = packet.src, packet.dst, b"FSIG" + data
            table = verifier.Manifest(carrier)
            table.check(session, now)
        self.check_destination(session, packet.dst, table.port)
        self.tables.setdefault(self.key_of(table, packet.dst), table)

    def gather(self, shares, proof, packet, session, now, number=None):
        key = self.key_of(proof, packet.dst)
        if key in self.tables:
            return
        name = shares.family, packet.dst, packet.src if session.binds else None
        family = self.families[name]
        family.setdefault(shares.index, (shares, number))
        known = {x: share for held, _ in family.values() for x, share in held.shares.items()}
        if len(known) < shares.k:
            return
        del self.families[name]
        coded = recover(dict(sorted(known.items())[: shares.k]), shares.k)
        size, kind = int.from_bytes(coded[:2]), MANIFEST if session.scheme == SAIDA else SEAL
        try:
            require(2 + size <= len(coded), "malformed")
            message = b"\x01" + be(kind, 1) + proof.data[2:30] + coded[2 : 2 + size]
            self.take_message(message, packet, session, now)
        except Refused as refusal:
            for _, member in family.values():
                if self.waiting[key].pop(member, None):
                    self.verdicts[member] = refusal.args[0]
            raise

    def is_genuine(self, proof, table):
        """None if the table does not say yet."""
        size = self.sessions[proof.session].node_size
        if proof.index >= table.count:
            return False
        if proof.kind == SAIDA:
            entry = sha(4, proof.data[2:22], table.salt, bytes(27), proof.datagram)[:size]
            return proof.time == table.time and entry == table.entries[proof.index]
        if proof.index not in table.digests:
            return None
        return sha(5, proof.datagram, proof.data)[:size] == table.digests[proof.index]

    def settle(self, header, group):
        """Decides what it can of a block's packets, and delivers those in their order."""
        key = self.key_of(header, group)
        table, waiting, verified = self.tables.get(key), self.waiting[key], {}
        while table:
            ruled = {n: self.is_genuine(proof, table) for n, (proof, _) in waiting.items()}
            ruled = {n: genuine for n, genuine in ruled.items() if genuine is not None}
            if not ruled:
                break
            for number, genuine in ruled.items():
                proof, packet = waiting.pop(number)
                try:
                    require(genuine, "forged")
                    self.use(proof, group, proof.block + proof.index)
                except Refused as refusal:
                    self.verdicts[number] = refusal.args[0]
                    continue
                self.verdicts[number], verified[proof.index] = "verified", packet.payload
                if proof.kind != SAIDA:
                    table.trust(proof.links)
        self.delivered += [verified[index] for index in sorted(verified)]
