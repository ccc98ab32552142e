# SPDX-License-Identifier: GPL-2.0
"""What a scenario of scenarios.py is made of: flows, timed steps and their verdicts.

A scenario is a function that fills in a Script, since each host needs its own times and ports.
"""

import collections
import dataclasses
import functools
import itertools
import struct

from . import deferred_signer, signer
from .packet import CONTROL_PORT, Packet
from .signer import AUGCHAIN, EMSS, HOUR, PIGGYBACK, SAIDA, SECOND, TREE, sha

MS = SECOND // 1000
VERDICTS = "verified unsigned malformed forged replayed stale unknown_session unverifiable".split()
VERIFIED, UNSIGNED, MALFORMED, FORGED, REPLAYED, STALE, UNKNOWN_SESSION, UNVERIFIABLE = VERDICTS
# A control packet is taken or passed over; of an unknown kind; forged or malformed; or a manifest
# that may be genuine, but is refused for its session, addresses or time.
HEARD, UNKNOWN, REFUSED, UNUSABLE = "heard", "unknown", "refused", "unusable"

STUDIO, GRID, STRANGER = map(signer.Identity, ("studio", "grid", "stranger"))
INSIDE = {4: "10.0.200.{}", 6: "fd00::c8:{}"}
OUTSIDE = {4: "10.0.201.1", 6: "fd00::c9:1"}
GRAPHS = {"emss": EMSS, "augchain": AUGCHAIN, "piggyback": PIGGYBACK}
SIGNERS = {SAIDA: deferred_signer.saida} | dict.fromkeys(GRAPHS.values(), deferred_signer.graph)


class LongIdentity(signer.Identity):
    """The first period of an iterated sum so deep that its announcements nearly fill a packet."""

    LEVELS = 21

    def __init__(self, start):
        super().__init__("long")
        shape, node = bytes([0x60 + self.LEVELS, 1]), bytes(self.secret.verify_key)
        for _ in range(self.LEVELS):
            node = sha(b"\x33", node, bytes(32))
        times = struct.pack("!II", start // SECOND, 1800)
        self.publish(b"\x01\x02" + times + sha(b"\x32", shape, node) + shape)

    def sign(self, body, period=0):
        signature = self.secret.sign(b"\x30" + bytes(4) + sha(b"\x21", body)).signature
        return signature + bytes(self.secret.verify_key) + bytes(32 * self.LEVELS)


@dataclasses.dataclass(frozen=True)
class Flow:
    """A receiver's settings. `trust` has (key, prefix or None, until or None)."""

    trust: tuple = ((STUDIO.text, None, None),)
    max_age: int = 120 * SECOND
    clock_error: int = 0
    unbound: bool = False

    def keys(self):
        """As in a [verify] section, or as options of `flowsig verify`."""
        trust = [
            key + (f" from {prefix}" if prefix else "") + (f" until @{t // SECOND}" if t else "")
            for key, prefix, t in self.trust
        ]
        return {
            "trust": trust,
            "max_age": f"{self.max_age // MS}ms",
            "clock_error": f"{self.clock_error // MS}ms",
            "bind_addresses": "off" if self.unbound else "on",
        }


def flows(epoch):
    """By name. `epoch` is a whole second, no later than any script's start."""
    return {
        "main": Flow(),
        "brief": Flow(max_age=100 * MS),
        "from": Flow(
            tuple((STUDIO.text, net, None) for net in ("10.0.200.0/24", "fd00::c8:0/112"))
        ),
        "retired": Flow(((STUDIO.text, None, epoch - SECOND),)),
        "unbound": Flow(unbound=True),
        "long": Flow(((LongIdentity(epoch).text, None, None),)),
        "hors": Flow(((GRID.text, None, None),), clock_error=100 * MS),
    }


@dataclasses.dataclass(frozen=True)
class Step:
    time: int
    packet: Packet
    live: str
    capture: str
    payload: bytes | None = None  # what the application gets if it verifies; None for control
    interface: int = 0


class Script:
    """What a scenario sends from `start` on, to one group and to `port` or the one after."""

    def __init__(self, epoch, start, group, port):
        self.epoch, self.start, self.now = epoch, start, start
        self.version = 6 if ":" in group else 4
        self.template = Packet(INSIDE[self.version].format(1), group, 4000, port)
        self.serials = itertools.count(1)
        self.sessions = []  # that the receiver has before the first step
        self.steps, self.counters = [], {}

    def at(self, ms):
        self.now = self.start + ms * MS

    def destinations(self, *ports):
        group, length = self.template.dst, {4: 32, 6: 128}[self.version]
        return tuple(signer.destination(group, length, port, port) for port in ports)

    def unannounced(self, scheme=TREE, identity=STUDIO, **fields):
        port = self.template.dport
        defaults = {"not_before": self.start - HOUR, "not_after": self.start + HOUR}
        defaults["destinations"] = self.destinations(port, port + 1)
        return signer.Session(identity, scheme, **defaults | fields)

    def session(self, *args, **fields):
        self.sessions.append(self.unannounced(*args, **fields))
        return self.sessions[-1]

    def packets(self, count, **fields):
        """Each has its own source port, to tell them apart in the module's trace."""
        return [
            self.template.replace(
                sport=4000 + n, payload=b"packet %d" % n + b"." * (n % 2), **fields
            )
            for n in itertools.islice(self.serials, count)
        ]

    def signed(self, session, count, block=0, when=None, **fields):
        """A block in the session's scheme: its packets, then the seal if it is a graph's."""
        sign = SIGNERS.get(session.scheme, signer.Session.sign)
        return sign(session, self.packets(count, **fields), block=block, when=when or self.start)

    def listed(self, session, count, block=0, when=None, stream=1, **fields):
        """A manifest, then its packets."""
        packets = self.packets(count, **fields)
        return [self.manifest(session, packets, block, when, stream), *packets]

    def manifest(self, session, packets, block=0, when=None, stream=1):
        manifest = session.manifest(packets, stream, block, when or self.start)
        return manifest.carrier.replace(payload=bytes(manifest))

    def carrier(self, message):
        return self.template.replace(dport=CONTROL_PORT, payload=message)

    def add(self, packet, live, capture, *rest):
        self.steps.append(Step(self.now, packet, live, capture or live, *rest))
        self.now += 10_000

    def send(self, verdict, *packets, capture=None, footer=False, interface=0):
        for packet in packets:
            sent = packet.in_payload() if footer else packet
            self.add(sent, verdict, capture, packet.payload, interface)

    def control(self, *packets, verdict=HEARD, capture=None):
        for packet in packets:
            self.add(packet, verdict, capture)

    def announce(self, session, verdict=HEARD):
        self.control(self.carrier(session.message), verdict=verdict)

    def count(self, **counters):
        """Those of the flow's other counters that the scenario fixes."""
        self.counters |= counters

    def expected_counters(self, host):
        """`host` is "live" or "capture"."""
        verdicts = [getattr(step, host) for step in self.steps]
        return {verdict: verdicts.count(verdict) for verdict in VERDICTS} | self.counters


class Scenario(collections.namedtuple("Scenario", "name write flow differs timed")):
    """`differs` names the parameter that explains a capture's other verdicts.

    It is `timed` if it has pauses, or needs its packets to come close together.
    """

    def script(self, epoch, start, group, port):
        script = Script(epoch, start, group, port)
        self.write(script)
        return script


SCENARIOS = []


def scenario(flow="main", differs=None, timed=False, each=None):
    """With `each`, one scenario for each of its values, which is the function's second argument."""

    def register(write):
        for label, value in (each or {"": None}).items():
            bound = functools.partial(lambda v, s: write(s, v), value) if each else write
            name = f"{write.__name__}_{label}".rstrip("_")
            SCENARIOS.append(Scenario(name, bound, flow, differs, timed))

    return register
