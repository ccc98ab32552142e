# SPDX-License-Identifier: GPL-2.0
"""A receiver that has a clock and lets packets wait: "What a receiver accepts" in docs/protocol.md.

It has one flow, no limit on memory, and no pace of delivery. Its waits end on time.
"""

import collections
import dataclasses
import ipaddress
import math

from .deferred_verifier import CARRIER, SEAL, Seal, Shares, read_links
from .fields import Refused, require, sha
from .hors_verifier import recover
from .verifier import (
    CONTROL_KINDS,
    CREDENTIALS,
    EACH,
    HORS,
    MANIFEST,
    SAIDA,
    SECOND,
    WINDOW,
    Assembly,
    Datagram,
    Manifest,
    Proof,
    Session,
    parse_identity,
)

MS = SECOND // 1000
CONTROL_PORT, LONGEST_CONTROL, REFUSED_PATHS = 4780, 1452, 8
ANNOUNCEMENT, PIECE, BEACON, PART = 128, 129, 130, 133


@dataclasses.dataclass(frozen=True)
class Parameters:
    session_wait: int
    manifest_wait: int
    proof_wait: int
    manifest_tries: float
    second_look: bool
    capture: bool


LIVE = Parameters(SECOND, 250 * MS, 2250 * MS, 64, second_look=False, capture=False)
CAPTURE = Parameters(61 * SECOND, SECOND, 2250 * MS, math.inf, second_look=True, capture=True)


class Trust:
    """KEY from PREFIX until TIME"""

    def __init__(self, key, prefix=None, until=None):
        self.key, self.until = parse_identity(key), until or math.inf
        self.prefix = prefix and ipaddress.ip_network(prefix)

    def covers(self, source):
        address = ipaddress.IPv6Address(source)
        return not self.prefix or (address.ipv4_mapped or address) in self.prefix


class Arrival:
    """A packet, and what became of it."""

    def __init__(self, ip, time, interface):
        self.ip, self.time, self.interface = ip, time, interface
        self.verdict = self.delivered = None
        self.is_control = False
        # What it waits for, each with its deadline, and its verdict if none of them comes.
        self.waits, self.otherwise = {}, None
        self.passed = 0  # manifests that did not list it
        self.packet = self.path = self.proof = None  # the path is (source, group, port)
        self.is_bare = False  # it has no proof in either form

    def wait(self, what, patience, otherwise):
        self.waits[what], self.otherwise = self.time + patience, otherwise


class Stream:
    """A replay window, and the blocks whose signatures have verified."""

    def __init__(self):
        self.seen, self.blocks, self.counted = set(), {}, set()

    def is_new(self, sequence):
        return sequence not in self.seen and max(self.seen, default=0) - sequence < WINDOW

    def block(self, number):
        """None once the window has left it behind."""
        block = self.blocks.get(number)
        return (
            block if block and max(self.seen, default=0) - number < WINDOW + block.count else None
        )

    def lost(self):
        return max(self.seen) - min(self.seen) + 1 - len(self.seen) if self.seen else 0


class Receiver:
    """Give it every packet with take(), then call finish() and read each Arrival's verdict.

    That of a control packet is `heard`, `unknown`, `refused` (forged or malformed) or `unusable`.
    """

    def __init__(self, parameters, trust, max_age=5 * SECOND, clock_error=0, unbound=False):
        self.parameters, self.trust, self.unbound = parameters, trust, unbound
        self.tolerance, self.clock_error = max_age + clock_error, clock_error
        self.sessions, self.assembly = {}, Assembly()
        self.streams = collections.defaultdict(Stream)
        self.waiting, self.counters = [], collections.Counter()
        # A group stands for its shard: (source, port) gives the manifest's arrival and verdict.
        self.refused = collections.defaultdict(dict)

    def take(self, ip, now, interface=0):
        self.expire(now)
        arrival = Arrival(ip, now, 0 if self.parameters.capture else interface)
        self.waiting.append(arrival)
        self.judge(arrival)
        return arrival

    def finish(self):
        """Lets every wait run out, and returns the flow's counters."""
        self.expire(math.inf)
        self.counters["lost"] = sum(stream.lost() for stream in self.streams.values())
        return self.counters

    # Waiting

    def waiting_for(self, what):
        """In order of arrival, less any that is decided meanwhile."""
        return (arrival for arrival in list(self.waiting) if what in arrival.waits)

    def manifest_deadlines(self, arrival):
        """Of the manifests that it may be waiting for, and that wait for their sessions."""
        return [
            other.waits["session"]
            for other in self.waiting_for("session")
            if "manifest" in arrival.waits
            and self.is_manifest(other)
            and other.path == arrival.path
        ]

    def deadline(self, arrival):
        longest = arrival.time + self.parameters.session_wait
        extended = (min(time, longest) for time in self.manifest_deadlines(arrival))
        return max([*arrival.waits.values(), *extended])

    def expire(self, now):
        while self.waiting:
            # A manifest goes before the packets that have waited with it.
            first = min(self.waiting, key=lambda a: (self.deadline(a), not a.is_control))
            if self.deadline(first) >= now:
                break
            if self.manifest_deadlines(first):
                self.inherit(first, "unknown_session")
            self.decide(first, first.otherwise)

    def decide(self, arrival, verdict):
        self.waiting.remove(arrival)
        arrival.waits = {}
        if not arrival.is_control:
            arrival.verdict = verdict
            self.counters[verdict] += 1
        elif verdict in ("heard", "unknown", "refused"):
            arrival.verdict = verdict
        elif verdict in ("forged", "malformed", "replayed"):
            arrival.verdict = "heard" if verdict == "replayed" else "refused"
        else:
            self.refuse_path(arrival, verdict)

    def judge(self, arrival):
        """Decides it, or leaves it waiting. Also for one that has been judged before."""
        arrival.waits = {}
        try:
            packet = arrival.packet = Datagram(arrival.ip)
            arrival.path = packet.src, packet.dst, packet.dport
            arrival.is_control = packet.dport == CONTROL_PORT and packet.payload[:4] == b"FSIG"
            (self.judge_control if arrival.is_control else self.judge_data)(arrival)
        except Refused as refusal:
            if not arrival.verdict:
                self.decide(arrival, refusal.args[0])

    # Sessions

    def load(self, message, now):
        try:
            session = Session(message)
        except Refused:
            raise Refused("malformed") from None
        if not any(trust.key == session.identity for trust in self.trust):
            return
        if self.is_current(session, now) and session.hash[:8] not in self.sessions:
            self.sessions[session.hash[:8]] = session
            self.retry_sessions()

    def retry_sessions(self):
        for arrival in self.waiting_for("session"):
            self.judge(arrival)

    def is_current(self, session, now):
        if session.offline:
            return self.parameters.capture
        return session.not_before - self.tolerance <= now <= session.not_after + self.tolerance

    def session_of(self, arrival, header):
        """None if the packet now waits for it."""
        session = self.sessions.get(header.session)
        if not session:
            arrival.wait("session", self.parameters.session_wait, "unknown_session")
        return session

    def admit(self, session, arrival):
        source, group, port = arrival.path
        latest = max(session.horizon, 0 if self.parameters.capture else arrival.time)
        trusted = any(
            trust.key == session.identity and trust.covers(source) and latest <= trust.until
            for trust in self.trust
        )
        require(trusted and self.is_current(session, arrival.time), "unknown_session")
        require(session.binds or self.unbound, "unknown_session")
        require(not (self.parameters.capture and session.algorithm == HORS), "unverifiable")
        if session.binds and session.destinations:
            require(any(d.covers(group, port) for d in session.destinations), "forged")

    def check_time(self, session, time, arrival):
        require(session.not_before <= time <= session.not_after, "stale")
        require(session.offline or abs(time - arrival.time) <= self.tolerance, "stale")

    def lacks_checkpoint(self, session, arrival):
        lacks = session.algorithm == HORS and session.key.floor is None
        if lacks:
            arrival.wait("session", self.parameters.session_wait, "unverifiable")
        return lacks

    def stream_of(self, header, arrival):
        return self.streams[header.session, header.stream, arrival.interface, arrival.packet.dst]

    def accept(self, arrival, stream, sequence, payload):
        require(stream.is_new(sequence), "replayed")
        stream.seen.add(sequence)
        arrival.delivered = payload
        self.decide(arrival, "verified")

    def count_block(self, stream, block, *counters):
        if block not in stream.counted:
            stream.counted.add(block)
            self.counters.update(["blocks", *counters])

    # Data

    def judge_data(self, arrival):
        packet = Datagram(arrival.ip)  # its own, since reading a footer cuts that off
        try:
            self.judge_proof(arrival, packet, Proof(packet.proof()))
        except Refused as refusal:
            if packet.has_option():
                raise
            arrival.otherwise = refusal.args[0]
        if not arrival.verdict and not packet.has_option():
            arrival.is_bare = packet.payload == arrival.packet.payload
            self.search(arrival)

    def judge_proof(self, arrival, packet, proof):
        if not (session := self.session_of(arrival, proof)):
            return
        self.admit(session, arrival)
        if session.scheme >= SAIDA:
            return self.judge_deferred(arrival, packet, proof, session)
        proof.read_body(session, packet.bound(session))
        self.check_time(session, proof.time, arrival)
        stream = self.stream_of(proof, arrival)
        known = stream.block(proof.block)
        require(known or stream.is_new(proof.sequence) or self.parameters.second_look, "replayed")
        if self.lacks_checkpoint(session, arrival):
            return
        self.counters["signature_checks"] += not known
        session.check(proof.signature, proof.digest, 2, arrival.time + self.clock_error)
        self.accept(arrival, stream, proof.sequence, packet.payload)
        self.count_block(stream, proof.block)
        if session.scheme != EACH:
            stream.blocks[proof.block] = proof

    # Manifests

    @staticmethod
    def is_manifest(arrival):
        return arrival.is_control and arrival.packet.payload[4:6] == bytes([1, MANIFEST])

    def is_on_path(self, manifest, arrival):
        source, group, port = arrival.path
        unbound = not self.sessions[manifest.session].binds
        same = unbound or (source, port) == (manifest.src, manifest.port)
        return same and (group, arrival.interface) == (manifest.dst, manifest.interface)

    def search(self, arrival):
        """For a packet with no proof, or with a footer that has not verified."""
        for stream in list(self.streams.values()):
            for block in map(stream.block, stream.blocks):
                if isinstance(block, Manifest) and self.is_on_path(block, arrival):
                    if self.try_manifest(arrival, block):
                        return
        source, group, port = arrival.path
        came, verdict = self.refused[group].get((source, port), (-math.inf, None))
        if arrival.time <= came + self.parameters.session_wait:
            self.inherit(arrival, verdict)
        arrival.wait("manifest", self.parameters.manifest_wait, arrival.otherwise)

    def try_manifest(self, arrival, manifest):
        session, stream = self.sessions[manifest.session], self.stream_of(manifest, arrival)
        for sequence in manifest.matches(session, arrival.packet):
            try:
                self.admit(session, arrival)
                self.check_time(session, manifest.time, arrival)
                self.accept(arrival, stream, sequence, arrival.packet.payload)
            except Refused as refusal:
                arrival.otherwise = refusal.args[0] if arrival.is_bare else arrival.otherwise
            else:
                self.count_block(stream, manifest.block, "manifests", "signature_checks")
                return True
        return False

    @staticmethod
    def inherit(arrival, verdict):
        if arrival.is_bare and arrival.otherwise == "unsigned":
            arrival.otherwise = verdict

    def refuse_path(self, message, verdict):
        """A message may be genuine, and yet of no use here."""
        message.verdict = "unusable"
        if not self.is_manifest(message):
            return
        source, group, port = message.path
        paths = self.refused[group]
        paths.pop((source, port), None)
        paths[source, port] = message.time, verdict
        if len(paths) > REFUSED_PATHS:
            del paths[next(iter(paths))]
        for arrival in self.waiting_for("manifest"):
            if arrival.path == message.path:
                self.inherit(arrival, verdict)

    def offer(self, manifest):
        for arrival in self.waiting_for("manifest"):
            if arrival.passed < self.parameters.manifest_tries:
                if self.is_on_path(manifest, arrival) and not self.try_manifest(arrival, manifest):
                    arrival.passed += 1

    # SAIDA and the graphs

    def judge_deferred(self, arrival, packet, proof, session):
        require(proof.kind == session.scheme, "malformed")
        proof.payload, proof.datagram = packet.payload, sha(3, packet.bound(session))
        if proof.kind == SAIDA:
            proof.shares = Shares(proof, proof.datagram)
            proof.index = proof.shares.index
        else:
            proof.index = proof.fields.take(17)[0]
            proof.links = read_links(proof.fields, session)
        require(proof.block + proof.index < (1 << 64) - 1, "malformed")
        self.check_time(session, proof.time, arrival)
        stream, arrival.proof = self.stream_of(proof, arrival), proof
        if not stream.is_new(proof.block + proof.index) and not stream.block(proof.block):
            require(self.parameters.second_look and proof.block in stream.blocks, "replayed")
        genuine = self.is_genuine(proof, stream.blocks.get(proof.block))
        if genuine is None:
            return self.wait_for_proof(arrival, session)
        require(genuine, "forged")
        self.accept_deferred(arrival, stream)
        self.settle(stream, proof.block)

    def is_genuine(self, proof, block):
        """None while nothing that is trusted says."""
        size = self.sessions[proof.session].node_size
        if not block:
            return None
        if proof.index >= block.count or (proof.kind == SAIDA) != isinstance(block, Manifest):
            return False
        if proof.kind == SAIDA:
            entry = sha(4, proof.data[2:22], block.salt, bytes(27), proof.datagram)[:size]
            return (proof.time, entry) == (block.time, block.entries[proof.index])
        digest = block.digests.get(proof.index)
        return digest and digest == sha(5, proof.datagram, proof.data)[:size]

    def accept_deferred(self, arrival, stream):
        proof = arrival.proof
        self.accept(arrival, stream, proof.block + proof.index, proof.payload)
        self.count_block(stream, proof.block, "signature_checks")
        if proof.kind != SAIDA:
            stream.blocks[proof.block].trust(proof.links)

    def waiting_in(self, stream, number):
        return [
            arrival
            for arrival in self.waiting_for("proof")
            if arrival.proof.block == number and self.stream_of(arrival.proof, arrival) is stream
        ]

    def wait_for_proof(self, arrival, session):
        proof = arrival.proof
        others = self.waiting_in(self.stream_of(proof, arrival), proof.block)
        copies = ((o.proof.data, o.proof.datagram) == (proof.data, proof.datagram) for o in others)
        require(not any(copies), "replayed")
        arrival.wait("proof", self.parameters.proof_wait, "unverifiable")
        if proof.kind in (SAIDA, CARRIER):
            family = [
                other
                for other in [*others, arrival]
                if other.proof.kind in (SAIDA, CARRIER)
                and other.proof.shares.family == proof.shares.family
                and (other.packet.src == arrival.packet.src or not session.binds)
            ]
            self.decode(arrival, session, family)

    def decode(self, arrival, session, family):
        shares = {x: share for other in family for x, share in other.proof.shares.shares.items()}
        k, kind = arrival.proof.shares.k, MANIFEST if session.scheme == SAIDA else SEAL
        if len(shares) < k:
            return
        coded = recover(dict(sorted(shares.items())[:k]), k)
        size = int.from_bytes(coded[:2])
        try:
            require(2 + size <= len(coded), "malformed")
            message = bytes([1, kind]) + arrival.proof.data[2:30] + coded[2 : 2 + size]
            block = self.read_block(arrival, session, message)
        except Refused as refusal:
            for member in family:
                self.decide(member, refusal.args[0])
        else:
            self.keep(arrival, block)

    def settle(self, stream, number):
        """Decides the waiting packets that the block's trusted digests reach, round by round."""
        before = None
        while before != (waiting := self.waiting_in(stream, number)):
            before = waiting
            for arrival in waiting:
                if arrival.is_control:
                    self.decide(arrival, "heard")
                    continue
                genuine = self.is_genuine(arrival.proof, stream.blocks[number])
                # A link finds a graph's packet by its digest, and so passes over an altered one.
                is_found = genuine or arrival.proof.kind == SAIDA or self.parameters.second_look
                if genuine is not None and is_found:
                    try:
                        require(genuine, "forged")
                        self.accept_deferred(arrival, stream)
                    except Refused as refusal:
                        self.decide(arrival, refusal.args[0])

    # Control packets

    def judge_control(self, arrival):
        message = arrival.packet.payload
        require(len(message) > 4 and message[4], "malformed")
        require(message[4] > 1 or (len(message) >= 14 and message[5]), "malformed")
        require(message[4] == 1 and message[5] in CONTROL_KINDS, "unknown")
        if message[5] in (MANIFEST, SEAL, CARRIER):
            return self.judge_of_block(arrival, Proof(message[4:]))
        require(len(message) <= LONGEST_CONTROL, "malformed")
        if message[5] == ANNOUNCEMENT:
            self.load(message, arrival.time)
        elif message[5] == PART:
            if whole := self.assembly.add(message):
                self.load(whole, arrival.time)
        elif message[5] not in CREDENTIALS and not self.parameters.capture:
            self.judge_timed(message, arrival.time + self.clock_error)
        self.decide(arrival, "heard")

    def judge_timed(self, message, bound):
        session = self.sessions.get(message[6:14])
        require(session and session.algorithm == HORS, "refused")
        try:
            if message[5] == PIECE:
                session.key.piece(session, message[14:])
            elif message[5] == BEACON:
                session.key.beacon(message[14:], bound)
            else:
                session.key.digests(session, message[14:], bound)
        except Refused:
            raise Refused("refused") from None
        self.retry_sessions()

    def judge_of_block(self, arrival, header):
        if header.kind == MANIFEST:
            require(len(header.data) >= 50, "malformed")
            arrival.path = *arrival.path[:2], int.from_bytes(header.data[48:50])
        if not (session := self.session_of(arrival, header)):
            return
        require(self.is_current(session, arrival.time), "unknown_session")
        require(not (self.parameters.capture and session.algorithm == HORS), "unverifiable")
        self.check_time(session, header.time, arrival)
        stream = self.stream_of(header, arrival)
        if header.kind == CARRIER:
            require(session.scheme >= SAIDA, "malformed")
            arrival.proof, header.datagram, header.shares = header, None, Shares(header)
            require(header.block not in stream.blocks, "replayed")
            return self.wait_for_proof(arrival, session)
        require(header.block not in stream.blocks or self.parameters.second_look, "replayed")
        if not self.lacks_checkpoint(session, arrival):
            self.keep(arrival, self.read_block(arrival, session, header.data))

    def read_block(self, arrival, session, message):
        """The manifest or seal in `message`, if it is genuine."""
        if message[1] == SEAL:
            return Seal(message, arrival.packet, session)
        carrier = Datagram(arrival.ip)
        carrier.payload = b"FSIG" + message
        manifest = Manifest(carrier)
        manifest.check(session, arrival.time + self.clock_error)
        manifest.interface = arrival.interface
        return manifest

    def keep(self, arrival, block):
        """`arrival` held the block's manifest or seal, or the last share that it needed."""
        arrival.path = *arrival.path[:2], block.port
        stream = self.stream_of(block, arrival)
        try:
            self.admit(self.sessions[block.session], arrival)
        except Refused as refusal:
            # Even if `forged`: its signature is good, and its destination is not the session's.
            self.decide(arrival, refusal.args[0])
            if arrival.is_control:
                self.refuse_path(arrival, refusal.args[0])
            return
        if arrival.is_control:
            self.decide(arrival, "heard")
        if stream.blocks.setdefault(block.block, block) is block:
            if isinstance(block, Manifest):
                self.offer(block)
            self.settle(stream, block.block)
