# SPDX-License-Identifier: GPL-2.0
"""The hosts, daemons and flows that tests share.

Making a session key takes seconds under emulation, so one sender carries all of FLOWS for the
whole run. Each test gets a group and port of its own inside a flow, and so a new stream.
"""

import contextlib
import itertools

from .daemon import Daemon, Identity, section
from .frames import CONTROL_PORT, Wire
from .sockets import Listener, payloads, sending_socket
from .traffic import Sink, Source
from .wait import settle, wait_until

# Each data packet ends in exactly one of these.
OUTCOMES = {
    "sign": ("signed", "unsigned", "dropped"),
    "verify": (
        *("verified", "unsigned", "malformed", "forged", "replayed", "stale"),
        *("unknown_session", "unverifiable", "port_guard", "unsigned_from"),
    ),
}


class Flow:
    """Both ends of a flow, with an IPv4 prefix, an IPv6 prefix and 200 ports of its own."""

    numbers = itertools.count(1)

    def __init__(self, name, verify=None, mark=None, **sign):
        self.name, self.sign, self.verify, self.mark = name, sign, verify or {}, mark
        number = next(self.numbers)
        self.prefix = {4: f"239.{number}.0.", 6: f"ff3e::{number:x}:"}
        self.ports = range(6000 + 200 * number, 6200 + 200 * number)
        self.used = itertools.count()

    def destination(self, version):
        """A group and port that no earlier call gave."""
        turn, index = divmod(next(self.used), len(self.ports))
        return f"{self.prefix[version]}{1 + (index + turn) % 250}", self.ports[index]

    def selector(self):
        if self.mark:
            return {"mark": hex(self.mark)}
        ports = f"{self.ports[0]}-{self.ports[-1]}"
        return {"group": [f"{self.prefix[4]}0/24:{ports}", f"[{self.prefix[6]}0]/112:{ports}"]}

    def sign_section(self, identity, **keys):
        keys = self.selector() | {"identity": identity.path} | self.sign | keys
        return section("sign", self.name, **keys)

    def verify_section(self, identity, **keys):
        keys = self.selector() | {"trust": identity.public} | self.verify | keys
        return section("verify", self.name, **keys)


def whole_blocks(name, size, **sign):
    """Blocks that close by size, however slow the test, and stay fresh while it works on them."""
    return Flow(name, {"max_age": "120s"}, block_size=size, block_period="1s", mtu=1500, **sign)


FLOWS = {
    flow.name: flow
    for flow in (
        Flow("default"),
        Flow("burst", release="burst"),
        whole_blocks("tree", 8),
        whole_blocks("tree64", 64),
        whole_blocks("degree3", 16, degree=3),
        whole_blocks("degree8", 64, degree=8),
        whole_blocks("star", 8, scheme="star"),
        whole_blocks("manifest", 8, scheme="manifest"),
        whole_blocks("fragment", 8, oversize="fragment"),
        Flow("each", {"max_age": "120s"}, scheme="each", mtu=1500),
    )
}


class Tally:
    """A flow's counters on one host, counted from now."""

    def __init__(self, host, name, direction):
        self.host, self.name, self.direction = host, name, direction
        self.reset()

    def reset(self):
        self.base = self.host.netlink.flow_counters(self.name, self.direction)

    def read(self):
        now = self.host.netlink.flow_counters(self.name, self.direction)
        return {name: value - self.base[name] for name, value in now.items()}

    def expect(self, **counts):
        """Waits for exactly these counts, with zero for every outcome not named."""
        wanted = dict.fromkeys(OUTCOMES[self.direction], 0) | counts

        def read():
            return {name: value for name, value in self.read().items() if name in wanted}

        got = settle(read, lambda now: now == wanted)
        assert got == wanted, f"{self.direction} counters of {self.name} on {self.host.name}"


class Channel:
    """One stream: a sender's socket, and what listens to its group and port."""

    def __init__(self, lab, flow, version, sender):
        self.lab, self.flow, self.version, self.sender = lab, flow, version, sender
        self.group, self.port = flow.destination(version)
        self.sock = lab.closing(sending_socket(sender, self.group, self.port))

    def send(self, data):
        for payload in data:
            self.sock.send(payload)

    def listen(self, host=None, bind=None):
        return self.lab.closing(Listener(host or self.lab.receiver, self.group, self.port, bind))

    def tally(self, host=None):
        return Tally(host or self.lab.receiver, self.flow.name, "verify")

    def sender_tally(self):
        return Tally(self.sender, self.flow.name, "sign")

    def source(self, rate, size=1024, count=0):
        return self.lab.closing(Source(self.sock, rate, size, count))

    def sink(self, host=None):
        return self.lab.closing(Sink(self.listen(host).sock))

    def intercept(self, data):
        """Sends while the shared receiver is deaf. Returns the signed Datagrams.

        The first announcement of the first call is left in self.announcement.
        """
        with contextlib.closing(Wire(self.lab.forger)) as wire, self.lab.receiver.deafened():
            self.send(data)
            packets = wire.take(len(data), self.group, self.port)
            if not hasattr(self, "announcement"):
                (self.announcement,) = wire.take(1, self.group, CONTROL_PORT)
        return packets


class Lab:
    """A sender and a receiver that run FLOWS, and two hosts without flowsig.

    A test must leave these four as it found them. It gets hosts to change from add_hosts().
    """

    def __init__(self, network):
        self.network, self.cleanup = network, contextlib.ExitStack()
        self.identity = Identity()
        self.hosts = network.add_hosts("sender", "receiver", "plain", "forger")
        self.sender, self.receiver, self.plain, self.forger = self.hosts
        self.primed = set()

    def start(self):
        """Does nothing if the daemons are running."""
        if not self.sender.daemon:
            self.protect(FLOWS.values(), self.sender, self.receiver)

    def stop(self):
        """Lets a test unload the module. The next one that needs the daemons starts them."""
        self.primed.clear()
        for host in self.hosts:
            if host.daemon:
                host.daemon.stop()
                host.daemon = None
            host.forget_module()

    def closing(self, thing):
        """Closes it when the test ends."""
        self.cleanup.callback(thing.close)
        return thing

    def add_hosts(self, *names):
        """New hosts on the same bridge, until the test ends."""
        return [self.closing(host) for host in self.network.add_hosts(*names)]

    def protect(self, flows, sender=None, receiver=None):
        """Starts a daemon for these flows at either end, or both."""
        ends = ((sender, Flow.sign_section), (receiver, Flow.verify_section))
        daemons = [
            Daemon(host, "".join(write(flow, self.identity) for flow in flows), wait=False)
            for host, write in ends
            if host
        ]
        for daemon in daemons:
            daemon.wait_ready()

    def channel(self, version, flow="default", sender=None):
        """A new stream. For a flow of FLOWS, given by name, the receiver has the session."""
        if isinstance(flow, str):
            self.start()
            flow = FLOWS[flow]
            if flow not in self.primed:
                self.prime(Channel(self, flow, version, self.sender), self.receiver)
                self.primed.add(flow)
        return Channel(self, flow, version, sender or self.sender)

    def prime(self, channel, receiver):
        """Sends whole blocks until one is delivered, and leaves none in flight."""
        listener, tally = channel.listen(receiver), channel.tally(receiver)
        block = payloads(channel.flow.sign.get("block_size", 1))

        def delivered():
            tally.reset()
            channel.send(block)
            wait_until(
                lambda: sum(map(tally.read().get, OUTCOMES["verify"])) >= len(block),
                f"a block of {channel.flow.name} to be counted",
            )
            return tally.read()["verified"] and listener.take(1)

        wait_until(delivered, f"a packet of {channel.flow.name} to be verified")

    def wire(self, host=None):
        """Captures at a host, the forger by default."""
        return self.closing(Wire(host or self.forger))

    def inject(self, packets):
        """Sends frames or Datagrams from the forger."""
        with contextlib.closing(Wire(self.forger, capture=False)) as wire:
            wire.inject(packets)
