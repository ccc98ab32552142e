# SPDX-License-Identifier: GPL-2.0
"""Whatever has failed, no forgery reaches an application, and other traffic goes on."""

import itertools
import json
import signal
import socket
import struct
import time

import pytest
from harness import kernel
from harness.daemon import Daemon
from harness.frames import version_of
from harness.guarded import Guarded, both, group, verify
from harness.lab import FLOWS, Tally
from harness.netlink import Cmd
from harness.network import FAMILIES
from harness.sockets import payloads
from harness.target import STUDIO
from harness.wait import wait_until
from reference.packet import UDP, checksum, ip_packet
from reference.signer import Session

HOP, TCP, ROUTING, FRAGMENT, AH, OPTIONS = 0, 6, 43, 44, 51, 60
PORT, UNRELATED_PORT = 7000, 7020
CONNTRACK = """
add table inet tracking
add chain inet tracking early { type filter hook prerouting priority 0; }
add rule inet tracking early ct state untracked counter
"""
IDS = itertools.count(1)


def headers(kinds, last):
    """Returns the first header's type, and eight bytes for each that ask for nothing."""
    rest = {ROUTING: bytes([0, 253, 0, 0, 0, 0, 0]), AH: bytes(7), FRAGMENT: bytes(7)}
    padding = bytes([0, 1, 4, 0, 0, 0, 0])
    types = [*kinds, last]
    pairs = itertools.pairwise(types)
    return types[0], b"".join(bytes([after]) + rest.get(kind, padding) for kind, after in pairs)


def whole(probe, kinds=()):
    first, start = headers(kinds, UDP)
    return [ip_packet(probe.src, probe.dst, start + probe.udp(), first)]


def cut(probe, before=(), after=(), at=32, claim=None):
    """IPv6 fragments, with headers on either side of theirs. `claim` lies about what follows."""
    first, start = headers(before, FRAGMENT)
    inner, body = headers(after, UDP)
    body += probe.udp()
    parts = [(1, body[:at]), (at, body[at:])] if at else [(0, body)]
    number = next(IDS)
    return [
        ip_packet(
            probe.src,
            probe.dst,
            start + struct.pack("!BxHI", claim or inner, place, number) + part,
            first,
        )
        for place, part in parts
    ]


def ipv4(probe, options=b"", at=0):
    udp, addresses, number = probe.udp(), probe.ip()[12:20], next(IDS)
    packets = []
    for place, part in [(0x2000, udp[:at]), (at // 8, udp[at:])] if at else [(0, udp)]:
        size = 20 + len(options)
        start = struct.pack("!BxHHHBB", 0x40 + size // 4, size + len(part), number, place, 1, UDP)
        rest = addresses + options
        packets.append(start + struct.pack("!H", checksum(start + rest)) + rest + part)
    return packets


# A host delivers each of these to a port that nothing guards.
LAWFUL = {
    4: {
        "whole": ipv4,
        "options": lambda probe: ipv4(probe, b"\1\1\1\1"),
        "fragments": lambda probe: ipv4(probe, at=8),
        "options, reversed": lambda probe: ipv4(probe, b"\1\1\1\1", 16)[::-1],
    },
    6: {
        "whole": whole,
        "options": lambda probe: whole(probe, [HOP, OPTIONS]),
        "routing": lambda probe: whole(probe, [OPTIONS, ROUTING, OPTIONS]),
        "fragments": cut,
        "atomic": lambda probe: cut(probe, at=0),
        "hop first": lambda probe: cut(probe, [HOP], [OPTIONS])[::-1],
        "options first": lambda probe: cut(probe, [OPTIONS]),
        "routing first": lambda probe: cut(probe, [HOP, ROUTING], [OPTIONS])[::-1],
    },
}
# In these, the fragment header names one protocol and the bytes after it spell another.
DISGUISED = {
    "as TCP": lambda probe: cut(probe, [OPTIONS], [OPTIONS], claim=TCP),
    "as other UDP": lambda probe: cut(probe, [OPTIONS], [OPTIONS], claim=UDP)[::-1],
    "atomic as TCP": lambda probe: cut(probe, [OPTIONS], [OPTIONS], 0, TCP),
    "after hop": lambda probe: cut(probe, [HOP, OPTIONS], [OPTIONS], claim=TCP),
    "after routing": lambda probe: cut(probe, [ROUTING], [ROUTING], claim=TCP),
    "after many": lambda probe: cut(probe, [OPTIONS] * 40, [OPTIONS], claim=TCP),
    "after AH": lambda probe: cut(probe, [OPTIONS, AH] + [OPTIONS] * 40, [OPTIONS], claim=TCP),
}
UNLAWFUL = {
    4: {},
    6: DISGUISED
    | {
        "many": lambda probe: whole(probe, [OPTIONS] * 40),
        "nested": lambda probe: cut(probe, after=[FRAGMENT]),
        "cut in options": lambda probe: cut(probe, after=[OPTIONS] * 2, at=8),
        "cut at UDP": lambda probe: cut(probe, after=[OPTIONS], at=8),
        "options, cut at UDP": lambda probe: cut(probe, [OPTIONS], [OPTIONS], at=8),
    },
}


def shaped(guarded, shapes, destinations, port):
    """Returns the payloads, and the packets that carry each shape to each destination."""
    cases = [
        (guarded.probe(dst, port, label=label), shape)
        for dst in destinations
        for label, shape in shapes[version_of(dst)].items()
    ]
    return {probe.payload for probe, _ in cases}, [ip for p, shape in cases for ip in shape(p)]


def expect_closed(guarded):
    own = list(guarded.host.address.values())
    targets = [group(version, number) for version in (4, 6) for number in (1, 7)]
    targets += [*own, "10.0.255.255", "255.255.255.255"]
    wanted, packets = shaped(guarded, LAWFUL, own, UNRELATED_PORT)
    for shapes in (LAWFUL, UNLAWFUL):
        packets = shaped(guarded, shapes, targets, PORT)[1] + packets
    assert set(guarded.arrivals(packets, len(wanted))) == wanted
    if guarded.has_module:
        wait_until(lambda: not guarded.host.netlink.net_counters()["held_bytes"], "held packets")
        assert not guarded.arrivals([], 0)


def signed(guarded, session):
    probes = [guarded.probe(group(version, 1), PORT, label="signed") for version in (4, 6)]
    return [session.sign([probe], stream=next(IDS))[0] for probe in probes]


def protected_host(lab):
    guarded = lab.closing(Guarded(lab, [PORT, UNRELATED_PORT]))
    Daemon(guarded.host, verify("tv", group=both(1, PORT)))
    return guarded


@pytest.mark.parametrize(
    "failure",
    ["killed", "flushed", "expired", pytest.param("unloaded", marks=pytest.mark.unloads)],
)
def test_no_forgery_in_any_shape(lab, failure):
    """First without conntrack, then with it, since it reassembles ahead of the guard."""
    guarded = protected_host(lab)
    ending = {"not_after": time.time_ns()} if failure == "expired" else {}
    session = guarded.load(Session(STUDIO, **ending), 6)
    tally = Tally(guarded.host, "tv", "verify")
    guarded.host.daemon.stop(signal.SIGKILL)
    if failure == "flushed":
        guarded.host.nft("flush ruleset")
    elif failure == "unloaded":
        lab.stop()
        kernel.unload_module()
        lab.cleanup.callback(kernel.load_module)
        guarded.has_module = False

    guarded.check([(p, failure in ("killed", "flushed")) for p in signed(guarded, session)])
    if guarded.has_module:
        tally.expect(**{"stale" if failure == "expired" else "verified": 2})
    expect_closed(guarded)
    guarded.host.nft(CONNTRACK)
    expect_closed(guarded)


def test_disguised_fragments_are_stopped_by_their_chain(lab):
    """Without flows the module has no hooks here, so the table stands alone."""
    guarded = protected_host(lab)
    guarded.host.daemon.stop()
    guarded.host.netlink.request(Cmd.FLUSH)
    guarded.host.nft(CONNTRACK)

    def delivered():
        targets = [group(6, 1), guarded.host.address[6]]
        return guarded.arrivals(shaped(guarded, {6: DISGUISED}, targets, PORT)[1], 0)

    assert not delivered()
    guarded.host.nft("flush chain inet flowsig fragments")
    if not (found := delivered()):
        pytest.skip("this kernel's conntrack reassembles these correctly")
    assert guarded.probe(group(6, 1), PORT, label="as TCP").payload in found


def counted(host, table):
    """The packets of each counter in a table, in order."""
    items = json.loads(host.run("nft", "-j", "list", "table", "inet", table).stdout)["nftables"]
    steps = [step for item in items for step in item.get("rule", {}).get("expr", [])]
    return [step["counter"]["packets"] for step in steps if "counter" in step]


def test_only_those_fragments_go_untracked(lab):
    guarded = protected_host(lab)
    guarded.host.nft(CONNTRACK)
    local = guarded.probe(guarded.host.address[6], UNRELATED_PORT)
    packets = whole(local, [OPTIONS]) + cut(local) + cut(local, [HOP], [OPTIONS])
    guarded.arrivals(packets + cut(local, [OPTIONS]), 1)
    assert counted(guarded.host, "tracking") == [2]

    if "fib" not in guarded.host.nft("list chain inet flowsig fragments"):
        with pytest.raises(AssertionError, match="No such file"):
            guarded.host.nft("add rule inet tracking early fib daddr type local")
        pytest.skip("this kernel has no fib expression, to tell what is routed onward")
    guarded.arrivals(cut(guarded.probe("fd00::ffff", PORT), [OPTIONS]), 0)
    assert counted(guarded.host, "tracking") == [2]


def test_pilot_one_channel_of_200_with_the_daemon_down(lab):
    guarded = lab.closing(Guarded(lab, [PORT]))
    host = guarded.host
    others = [f"{group(4, 0)}/24", f"{group(6, 0)}/120"]
    Daemon(host, verify("pilot", group=both(1, PORT), mode="monitor", allow_unsigned=others))
    session = guarded.load(Session(STUDIO), 4)
    host.daemon.stop(signal.SIGKILL)
    pilot = [guarded.probe(group(version, 1), PORT) for version in (4, 6)]
    rest = [guarded.probe(group(v, number), PORT) for v in (4, 6) for number in range(2, 201)]
    unlisted = [guarded.probe(address, PORT) for address in host.address.values()]
    tally = Tally(host, "pilot", "verify")

    def expect(is_open, channels):
        tally.reset()
        passing = signed(guarded, session) + channels
        guarded.check([(p, True) for p in passing] + [(p, is_open) for p in pilot + unlisted])
        tally.expect(verified=2, unsigned=2, port_guard=2)

    expect(True, rest)
    host.flowsig("mode", "pilot", "enforce")
    expect(False, rest)
    host.flowsig("mode", "pilot", "monitor")
    expect(True, rest[::50])
    # The switch also reaches the table, which then has to stand alone.
    host.flowsig("mode", "pilot", "enforce")
    host.netlink.request(Cmd.FLUSH)
    guarded.check([(p, True) for p in rest] + [(p, False) for p in pilot + unlisted])


def test_firewall_reloads_under_traffic(lab):
    (receiver,) = lab.add_hosts("reloading")
    lab.protect([FLOWS["each"]], receiver=receiver)
    lab.prime(lab.channel(4, "each"), receiver)
    channels = [lab.channel(version, "each") for version in (4, 6)]
    tally = channels[0].tally(receiver)
    sinks = [channel.sink(receiver) for channel in channels]
    sources = [channel.source(rate=10, size=200) for channel in channels]
    forgers = [lab.closing(lab.forger.socket(FAMILIES[v], socket.SOCK_DGRAM)) for v in (4, 6)]

    def reload_and_forge(ruleset):
        receiver.nft("flush ruleset\n" + ruleset)
        for channel, sock, sink in zip(channels, forgers, sinks, strict=True):
            sock.sendto(b"forged", (channel.group, channel.port))
            sink.wait_more(2)

    for ruleset in ("", CONNTRACK):
        reload_and_forge(ruleset)
        wait_until(lambda: "flowsig" in receiver.nft("list tables"), "the table to be restored")
    receiver.daemon.stop(signal.SIGKILL)
    reload_and_forge("")
    counts = [source.stop() for source in sources]
    tally.expect(verified=sum(counts), unsigned=6)
    for sink, count in zip(sinks, counts, strict=True):
        sink.expect_all(count)


# Calico's default mask and its "accept" bit; Cilium's identity mark; kube-proxy's "masquerade".
FOREIGN_MARKS = (0xFFFF0000, 0x00010000, 0x12340F00, 0x00004000)


def test_foreign_marks_survive_signing(lab, version):
    channel = lab.channel(version, "tree")
    listener, tally = channel.listen(), channel.tally()
    rules = "".join(f"udp dport {channel.port} meta mark {m} counter;" for m in FOREIGN_MARKS)
    hook = "type filter hook output priority 2000;"
    lab.sender.nft(f"table inet other {{ chain late {{ {hook} {rules} }}; }}")
    lab.cleanup.callback(lab.sender.nft, "delete table inet other")
    data = payloads(8)
    for payload, mark in zip(data, FOREIGN_MARKS * 2, strict=True):
        channel.sock.setsockopt(socket.SOL_SOCKET, socket.SO_MARK, struct.pack("I", mark))
        channel.sock.send(payload)
    assert listener.take(8) == data
    tally.expect(verified=8)
    assert counted(lab.sender, "other") == [2] * len(FOREIGN_MARKS)
