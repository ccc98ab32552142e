# SPDX-License-Identifier: GPL-2.0
"""Hosts of a test file's own, with a flow for each way in which a proof can travel."""

import contextlib
import socket
import struct

from .frames import CONTROL_PORT, Datagram, Wire, packed, version_of
from .lab import Channel, Flow
from .network import run

# The largest payload that fits an MTU of 1500, and the largest of all.
ROOM = {4: 1472, 6: 1452}
LARGEST = {4: 65507, 6: 65527}
UDP_SEGMENT, UDP_GRO = 103, 104


class WideFlow(Flow):
    """Covers 65536 groups of each version, and leaves the size of its blocks to the sysctl."""

    def __init__(self, name, **sign):
        super().__init__(name, {"max_age": "120s"}, mtu=65535, **sign)

    def selector(self):
        return {"group": [group.replace("/24", "/16") for group in super().selector()["group"]]}


RIG_FLOWS = {
    flow.name: flow
    for flow in (
        WideFlow("trailer"),
        WideFlow("manifest", scheme="manifest"),
        WideFlow("payload", trailer="payload"),
        WideFlow("fragment", oversize="fragment"),
        WideFlow("fragment-payload", oversize="fragment", trailer="payload"),
    )
}
FORMS = ("trailer", "manifest", "payload")


def join(sock, group, ifindex):
    if version_of(group) == 4:
        request = packed(group) + struct.pack("Ii", 0, ifindex)
        sock.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, request)
    else:
        request = packed(group) + struct.pack("i", ifindex)
        sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_JOIN_GROUP, request)


def ifindex(host, name):
    with host.entered():
        return socket.if_nametoindex(name)


def send_segmented(sock, data):
    """In one call. All payloads but the last have one size."""
    sock.sendmsg(data, [(socket.IPPROTO_UDP, UDP_SEGMENT, struct.pack("H", len(data[0])))])


def is_to(frame, group):
    address = packed(group)
    return frame.startswith(address, 30 if len(address) == 4 else 38)


def is_control(frame):
    packet = Datagram.parse(frame)
    return bool(packet) and packet.dport == CONTROL_PORT


@contextlib.contextmanager
def conntrack(host):
    """With the usual rule that drops what has a wrong checksum."""
    host.nft("""table inet tracking { chain input {
        type filter hook input priority 0; ct state invalid meta l4proto udp drop; }; }""")
    try:
        yield
    finally:
        host.nft("delete table inet tracking")


class Rig:
    """Blocks close at 8 packets, or after a second. The observer has no flowsig."""

    def __init__(self, lab, names=tuple(RIG_FLOWS)):
        self.lab, self.flows = lab, [RIG_FLOWS[name] for name in names]
        self.hosts = lab.network.add_hosts("sender", "receiver", "observer")
        self.sender, self.receiver, self.observer = self.hosts
        # A veth passes on an unfinished checksum, and the other end then takes it on trust.
        run("ethtool", "-K", self.observer.port, "tx", "off")
        self.sender.receive_on_one_cpu()
        lab.protect(self.flows, self.sender, self.receiver)
        self.sender.sysctl("net.flowsig.block_period_us", 1_000_000)
        self.sender.sysctl("net.flowsig.block_size", 1)
        for name in names:
            channel = self.channel(4, name)
            lab.prime(channel, self.receiver)
            # Left open, it would keep the sender's namespace alive.
            channel.sock.close()
        self.sender.sysctl("net.flowsig.block_size", 8)

    def close(self):
        for host in self.hosts:
            host.close()

    def blocks_of(self, size):
        """Until the test ends."""
        self.lab.cleanup.enter_context(self.sender.sysctl_set("net.flowsig.block_size", size))

    def channel(self, version, form):
        return Channel(self.lab, RIG_FLOWS[form], version, self.sender)

    def stream(self, version, form):
        return Stream(self, self.channel(version, form))

    def streams(self, forms=FORMS):
        """One after another, for tests whose set-up costs more than their traffic."""
        for version in (4, 6):
            for form in forms:
                print(f"IPv{version}, {form}")
                yield version, form, self.stream(version, form)


class Stream:
    """A channel, with a listener at the rig's receiver and the counters of both ends."""

    def __init__(self, rig, channel):
        self.rig, self.channel, self.sock = rig, channel, channel.sock
        self.group, self.port, self.send = channel.group, channel.port, channel.send
        self.listener = channel.listen(rig.receiver)
        self.sent, self.received = channel.sender_tally(), channel.tally(rig.receiver)

    def expect(self, data, **sent):
        """All of `data` was signed, and came once, intact and in order."""
        got = self.listener.take(len(data))
        self.sent.expect(signed=len(data), **sent)
        self.received.expect(verified=len(data))
        assert got + self.listener.drain() == data

    def intercept(self, data):
        """Keeps `data` from the receiver. Returns the control frames, and the other frames."""
        observer = self.rig.observer
        with (
            contextlib.closing(Wire(observer)) as wire,
            contextlib.closing(self.channel.listen(observer)) as listener,
            self.rig.receiver.deafened(),
        ):
            self.send(data)
            assert len(listener.take(len(data))) == len(data)
            frames = [frame for frame in wire.frames() if is_to(frame, self.group)]
        return list(filter(is_control, frames)), [f for f in frames if not is_control(f)]
