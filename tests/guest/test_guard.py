# SPDX-License-Identifier: GPL-2.0
"""What the nft table drops and what it leaves alone, with the module and without.

Every probe is unsigned unless a test says otherwise.
"""

import contextlib
import ipaddress
import itertools
import random
import socket
import struct

import pytest
from harness import kernel
from harness.daemon import Daemon
from harness.guarded import (
    ENFORCED,
    MARKS,
    MASK,
    MONITORED,
    OTHER_BITS,
    OTHER_SOFTWARE,
    Guarded,
    both,
    group,
    subnets,
    verify,
)
from harness.netlink import Cmd
from harness.network import FAMILIES
from harness.target import STUDIO, frame
from harness.wait import TIMEOUT, wait_until
from reference.packet import UDP, ip_packet
from reference.signer import Session


def standard_host(lab):
    guarded = Guarded(lab, [7000, 7001, 7002, 7003, 7009, 7010, 7019, 7020])
    own = guarded.host.address
    allowed = [own[4], own[6], group(4, 8), group(6, 8)]
    config = (
        verify("tv", group=both(1, 7000) + subnets(1, "7010-7019"))
        + verify("watched", group=both(2, "7000-7001"), mode="monitor")
        + verify("unguarded", group=both(3, 7002), port_guard="off")
        + verify("lenient", group=both(4, 7003), allow_unsigned=allowed + both(5, 7003))
        + verify("strict", group=both(5, 7003), allow_unsigned=both(8, 7003) + both(9, 7003))
        + verify("marked", mark=hex(ENFORCED))
        + verify("marked-watched", mark=hex(MONITORED), mode="monitor")
    )
    Daemon(guarded.host, config)
    return guarded


@pytest.fixture(scope="module")
def running(shared_lab):
    with contextlib.closing(standard_host(shared_lab)) as guarded:
        yield guarded


@pytest.fixture(
    scope="module",
    params=["both", "no-table", pytest.param("no-module", marks=pytest.mark.unloads)],
)
def guarded(request, shared_lab):
    """The module and the table must each be enough."""
    with contextlib.closing(standard_host(shared_lab)) as guarded:
        guarded.host.daemon.stop()
        if request.param == "no-table":
            guarded.host.nft("delete table inet flowsig")
        elif request.param == "no-module":
            shared_lab.stop()
            kernel.unload_module()
            guarded.cleanup.callback(kernel.load_module)
        guarded.has_module = request.param != "no-module"
        yield guarded


def by_destination(guarded, rows):
    """Whatever the mark."""
    return [(guarded.probe(*row[:2], mark), row[2]) for row in rows for mark in MARKS]


def check_passed_for_flow(guarded, probes):
    guarded.check([(probe, True) for probe in probes], ~MASK if guarded.has_module else ~0)


def test_enforced_groups_are_closed(guarded, version):
    rows = [(1, 0, 7000), (3, 0, 7002), (5, 0, 7003), (0, 1, 7010), (255, 1, 7019)]
    rows = [(group(version, number, subnet), port, False) for number, subnet, port in rows]
    guarded.check(by_destination(guarded, rows))


def test_monitored_groups_are_open(guarded, version):
    """Also on a port that another flow guards. The module clears the bits that are its own."""
    probes = [guarded.probe(group(version, 2), port, m) for port in (7000, 7001) for m in MARKS]
    check_passed_for_flow(guarded, probes)


def test_mark_flows(guarded, version):
    rows = [(group(version, 7), port) for port in (7000, 7001)] + [(group(version, 8), 7003)]
    guarded.check([(guarded.probe(*row, ENFORCED | OTHER_BITS), False) for row in rows])
    check_passed_for_flow(guarded, [guarded.probe(*row, MONITORED | OTHER_BITS) for row in rows])


def test_port_guard_on_multicast(guarded, version):
    rows = [
        (group(version, 7), 7000, False),
        (group(version, 1), 7010, False),
        (group(version, 0, 2), 7019, False),
        (group(version, 9), 7003, False),  # one of the port's two flows allows it
        (group(version, 8), 7003, True),  # both do
        (group(version, 8), 7000, False),  # they have no say on this port
        (group(version, 7), 7001, True),  # a monitoring flow guards nothing
        (group(version, 7), 7002, True),  # port_guard = off
        (group(version, 1, 1), 7009, True),
        (group(version, 1, 1), 7020, True),
    ]
    marks = [mark for mark in MARKS if mark & MASK not in (ENFORCED, MONITORED)]
    guarded.check([(guarded.probe(*row[:2], mark), row[2]) for row in rows for mark in marks])


def test_port_guard_on_unicast_and_broadcast(guarded, version):
    """A mark flow's value means nothing here."""
    addresses = [guarded.host.address[version]]
    addresses += ["10.0.255.255", "255.255.255.255"] if version == 4 else []
    ports = {7000: False, 7003: False, 7010: False, 7001: True, 7002: True, 7020: True}
    guarded.check(by_destination(guarded, [(a, *row) for a in addresses for row in ports.items()]))


FRAGMENT_IDS = itertools.count(1)


def fragments(probe, first_size=16, options=0, flow_label=0):
    """Two IPv6 fragments, with `options` empty destination headers ahead of UDP."""
    chain = [socket.IPPROTO_DSTOPTS] * options + [UDP]
    body = b"".join(bytes([following, 0, 1, 4, 0, 0, 0, 0]) for following in chain[1:])
    body += probe.udp()
    number = next(FRAGMENT_IDS)
    return [
        ip_packet(
            probe.src,
            probe.dst,
            struct.pack("!BxHI", chain[0], offset_and_more, number) + part,
            socket.IPPROTO_FRAGMENT,
            flow_label,
        )
        for offset_and_more, part in ((1, body[:first_size]), (first_size, body[first_size:]))
    ]


@pytest.mark.parametrize("order", [1, -1], ids=["in-order", "reversed"])
def test_ipv6_fragments(guarded, order):
    own = guarded.host.address[6]
    closed = [guarded.probe(dst, 7000) for dst in (group(6, 1), group(6, 7), own)]
    packets = [
        fragments(probe, **shape)
        for probe in closed
        # In the last, no fragment shows a rule the protocol or the port.
        for shape in ({}, {"options": 1}, {"options": 2, "first_size": 8})
    ]
    # A careless match on a later fragment reads its flow label as the port.
    unrelated = [guarded.probe(dst, 7020, 0xFFFFFFFF) for dst in (group(6, 1), own)]
    packets += [fragments(probe, options=1, flow_label=7000) for probe in unrelated[:1]]
    packets += [fragments(probe, flow_label=7000) for probe in unrelated[1:]]
    found = guarded.arrivals([part for parts in packets for part in parts[::order]], 2)
    assert set(found) == {probe.payload for probe in unrelated}


def test_other_protocols_are_left_alone(guarded, version):
    probe = guarded.probe(guarded.host.address[version], 7000)
    protocol = 253  # for experiments
    with guarded.host.socket(FAMILIES[version], socket.SOCK_RAW, protocol) as sock:
        sock.settimeout(TIMEOUT)
        guarded.wire.inject([frame(ip_packet(probe.src, probe.dst, probe.udp(), protocol))])
        assert sock.recv(2048).endswith(probe.payload)


def test_verified_packets_pass_and_keep_foreign_bits(running, version):
    """The last is a mark flow's, on a port that a group flow guards."""
    session = running.load(Session(STUDIO), version)
    probes = [running.probe(group(version, 1), 7000, mark) for mark in MARKS]
    probes.append(running.probe(group(version, 7), 7000, ENFORCED | OTHER_BITS))
    check_passed_for_flow(running, session.sign(probes))


def test_port_guard_is_counted(running, version):
    def counted():
        return running.host.netlink.flow_counters("tv", "verify")["port_guard"]

    before, destinations = counted(), (group(version, 7), running.host.address[version])
    running.check([(running.probe(dst, 7000), False) for dst in destinations])
    assert counted() == before + 2


def listing(guarded):
    """Without counters. A table that is being repaired reads as empty."""
    return guarded.host.run(*"nft -s list table inet flowsig".split(), check=False).stdout


@pytest.mark.parametrize(
    "damage",
    [
        "flush ruleset" + OTHER_SOFTWARE,
        "flush chain inet flowsig guard",
        "delete element inet flowsig guarded_ports { 7010-7019 }",
        "add table inet flowsig { flags dormant; }",
    ],
    ids=["ruleset", "chain", "element", "dormant"],
)
def test_daemon_repairs_the_table(running, damage):
    whole = listing(running)
    assert "chain guard" in whole
    running.host.nft(damage)
    wait_until(lambda: listing(running) == whole, "the table to be repaired")


def test_listing_loads_again(lab, running):
    """Saved with the firewall, it closes a host that has neither daemon nor flow."""
    copy = lab.closing(Guarded(lab, [7000, 7001]))
    copy.host.nft(listing(running))
    assert listing(copy) == listing(running)
    rows = [(group(version, 1), port, port != 7000) for version in (4, 6) for port in (7000, 7001)]
    copy.check([(copy.probe(dst, port), passes) for dst, port, passes in rows])


def test_flow_whose_mark_is_the_whole_mask_opens_no_port(lab):
    guarded = lab.closing(Guarded(lab, [7000]))
    config = verify("tv", group=both(1, 7000)) + verify("all", mark=hex(MASK), mode="monitor")
    Daemon(guarded.host, config).stop()
    closed = [(guarded.probe(group(v, number), 7000), False) for v in (4, 6) for number in (1, 7)]
    guarded.check(closed)
    guarded.host.netlink.request(Cmd.FLUSH)
    guarded.check(closed)


def test_no_table_unless_a_flow_enforces(lab):
    guarded = lab.closing(Guarded(lab, []))
    daemon = Daemon(guarded.host, verify("tv", group=both(1, 7000)))
    assert guarded.has_table()
    daemon.reload(verify("tv", group=both(1, 7000), mode="monitor"))
    assert not guarded.has_table()


class RandomFlow:
    """Exemptions that overlap freely, among eight addresses of each subnet and eight ports."""

    PORTS = range(7000, 7008)

    def __init__(self, rng, subnet):
        self.subnet = subnet
        self.enforces, self.guards = rng.random() < 0.8, rng.random() < 0.8
        self.groups = []
        for network, ports in (self.range(rng, subnet, 2) for _ in range(3)):
            if not any(network.overlaps(n) and set(ports) & set(p) for n, p in self.groups):
                self.groups.append((network, ports))
        self.allowed = {self.range(rng, rng.choice([0, 0, 0, 1]), 7) for _ in range(12)}

    def range(self, rng, subnet, most_ports):
        network = ipaddress.ip_network(group(rng.choice([4, 6]), rng.randrange(8), subnet))
        first = rng.randrange(7000 - most_ports, 7008)
        ports = range(first, first + rng.randint(1, most_ports) + (most_ports > 2) * 3)
        return network.supernet(rng.randrange(4)), ports

    def section(self):
        def texts(ranges):
            shape = {4: "{}:{}-{}", 6: "[{}]:{}-{}"}
            return sorted(shape[net.version].format(net, p[0], p[-1]) for net, p in ranges)

        return verify(
            f"flow{self.subnet}",
            group=texts(self.groups),
            mode="enforce" if self.enforces else "monitor",
            port_guard="on" if self.guards else "off",
            allow_unsigned=texts(self.allowed) if self.guards else None,
        )


def covered(ranges, address, port):
    return any(port in ports and address in network for network, ports in ranges)


def model_passes(flows, address, port):
    for flow in flows:
        if covered(flow.groups, address, port):
            return not flow.enforces
    return all(
        covered(flow.allowed, address, port)
        for flow in flows
        if flow.enforces and flow.guards and any(port in ports for _, ports in flow.groups)
    )


@pytest.mark.parametrize("seed", range(3))
def test_table_and_module_agree_with_a_model(lab, seed):
    rng = random.Random(seed)
    flows = [RandomFlow(rng, subnet) for subnet in range(1, 5)]
    guarded = lab.closing(Guarded(lab, RandomFlow.PORTS))
    Daemon(guarded.host, "".join(flow.section() for flow in flows)).stop()
    groups = [
        group(v, number, subnet) for v in (4, 6) for subnet in range(3) for number in range(8)
    ]
    cases = [
        (guarded.probe(dst, port), model_passes(flows, ipaddress.ip_address(dst), port))
        for dst in groups
        for port in RandomFlow.PORTS
    ]
    assert {passes for _, passes in cases} == {False, True}
    guarded.check(cases)
    guarded.host.netlink.request(Cmd.FLUSH)
    guarded.check(cases)
