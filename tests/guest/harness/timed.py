# SPDX-License-Identifier: GPL-2.0
"""Senders for tests of TV-HORS and time: the real one, and the Python signer on its own clock.

Every epoch of a session costs hashes, so rates are low and sessions short.
"""

import contextlib
import socket
import threading
import time

from reference import hors_signer, signer
from reference.signer import HOUR, SECOND

from .frames import CONTROL_PORT
from .lab import Channel, Flow
from .sockets import payloads
from .target import STUDIO
from .wait import TIMEOUT, wait_until

PIECE, BEACON, DIGESTS = 129, 130, 134


def hors_flow(name="pmu", verify=None, **sign):
    defaults = {"scheme": "each", "rate": 5, "slack": "1s", "session_lifetime": "30s"}
    return Flow(name, verify, signature="hors", **defaults | sign)


def sessions(host, flow="pmu"):
    """As `flowsig show` gives them, oldest first."""
    return next(shown["sessions"] for shown in host.show()["flows"] if shown["name"] == flow)


def raw_time():
    return time.clock_gettime_ns(time.CLOCK_MONOTONIC_RAW)


@contextlib.contextmanager
def clock_stepped(step):
    """For every host, since namespaces share the wall clock."""
    time.clock_settime_ns(time.CLOCK_REALTIME, time.time_ns() + step)
    try:
        yield
    finally:
        time.clock_settime_ns(time.CLOCK_REALTIME, time.time_ns() - step)


class Link:
    """A sender and a receiver on the lab's bridge, each with its daemon."""

    def __init__(self, lab, *flows):
        self.lab, self.flows = lab, {flow.name: flow for flow in flows}
        self.hosts = self.sender, self.receiver = lab.network.add_hosts("sender", "receiver")
        lab.protect(flows, self.sender, self.receiver)

    def close(self):
        for host in self.hosts:
            host.close()

    def channel(self, version, flow="pmu"):
        return Channel(self.lab, self.flows[flow], version, self.sender)

    def primed(self, version, flow="pmu"):
        """A stream whose packets the receiver is ready for."""
        channel = self.channel(version, flow)
        self.lab.prime(channel, self.receiver)
        return channel

    def expect_delivery(self, channel, count=3):
        listener, data = channel.listen(self.receiver), payloads(count, 48, seed=count)
        sent, received = channel.sender_tally(), channel.tally(self.receiver)
        channel.send(data)
        sent.expect(signed=count)
        received.expect(verified=count)
        assert listener.take(count) == data


class Station:
    """The Python signer as a Target's sender. Its time service is on the forger's host.

    Its clock is `shift` from the wall clock at the start, and is never stepped. `answer` may be
    replaced, to hold back or alter replies. A TV-HORS session begins with epochs in hand.
    """

    LANES, IN_HAND = 9, 4

    def __init__(self, lab, target, version, flow="main", shift=0, hors=True, service=True):
        self.target, self.version, self.flow = target, version, flow
        self.template = target.template(version, flow).replace(src=lab.forger.address[version])
        self.offset = time.time_ns() + shift - raw_time()
        self.sock = lab.forger.socket(socket.AF_INET6, socket.SOCK_DGRAM)
        self.sock.bind(("::", 0))
        self.requests, self.answer, self.last = [], self.sock.sendto, 0

        fields = {"time_address": self.template.src, "time_port": self.sock.getsockname()[1]}
        fields = fields if service else {}
        if hors:
            self.chains = hors_signer.Chains(self.now() - 12 * SECOND, epochs=48, lanes=self.LANES)
            self.session = hors_signer.session(STUDIO, self.chains, **fields)
        else:
            validity = {"not_before": self.now() - SECOND, "not_after": self.now() + HOUR // 60}
            self.chains = None
            self.session = signer.Session(STUDIO, signer.EACH, **validity, **fields)
        self.thread = threading.Thread(target=self.serve)
        self.thread.start()
        lab.closing(self)

    def close(self):
        # It wakes the thread, although it fails on a socket that is not connected.
        with contextlib.suppress(OSError):
            self.sock.shutdown(socket.SHUT_RD)
        self.thread.join()
        self.sock.close()

    def now(self):
        return raw_time() + self.offset

    def serve(self):
        while (got := self.sock.recvfrom(2048))[0]:
            request, address = got
            # Every Target on the bridge hears the announcement.
            if address[0].removeprefix("::ffff:") not in self.target.host.address.values():
                continue
            self.requests.append(request)
            self.answer(hors_signer.replies(self.session, [request], self.now())[0], address)

    def control(self, messages):
        return [self.template.replace(dport=CONTROL_PORT, payload=message) for message in messages]

    def attrs(self):
        return self.target.host.netlink.session_attrs(self.session.hash)

    def shown(self):
        found = sessions(self.target.host, self.flow)
        return next(session for session in found if session["id"] == self.session.id.hex())

    def wait_for(self, attr):
        """Goes on announcing, as a sender would."""

        def there():
            self.target.send(self.control([self.session.message]))
            return self.attrs().get(attr) is not None

        wait_until(there, f"the session to have {attr!r}")

    def start(self, *awaited):
        """Loads the session and its first checkpoint."""
        pieces = hors_signer.pieces(self.session) if self.chains else []
        self.target.load(self.session, self.version)
        self.target.send(self.control(pieces))
        for attr in awaited:
            self.wait_for(attr)
        return self

    def present(self):
        return self.chains.epoch_at(self.now())

    def wait_epoch(self, epoch):
        wait_until(lambda: self.present() >= epoch, f"epoch {epoch}", 2 * TIMEOUT)

    def next_epoch(self):
        self.last = max(self.last + 1, self.present() - self.IN_HAND)
        self.wait_epoch(self.last)
        return self.last

    def packet(self, sign=None, when=None):
        """In a stream of its own."""
        if self.chains and not sign:
            sign = self.chains.signer(self.next_epoch())
        return self.target.block(self.session, self.template, when=when or self.now(), sign=sign)[0]

    def expect(self, packets, delivered=(), **counts):
        self.target.expect(packets, delivered, self.flow, **counts)

    def expect_delivery(self):
        packets = [self.packet()]
        self.expect(packets, packets)
