# SPDX-License-Identifier: GPL-2.0
"""Gateways with every scheme, and in the networks and rulesets that operators have."""

import contextlib
import socket
import struct
import types

import pytest
from harness import ROOT, forgery
from harness.daemon import Daemon, section
from harness.direct import GROUP, PORT, new_session
from harness.frames import Datagram, behind_options, fragments, packed, tagged
from harness.gateway import HOPS, KINDS, Chain, from_udp, groups, verify_section
from harness.lab import Tally
from harness.network import FAMILIES
from harness.sockets import Listener
from harness.wait import wait_until
from reference.signer import MANIFEST

MCAST_JOIN_SOURCE_GROUP = 46
SETTINGS = {
    **{name: {"scheme": name} for name in ("tree", "star", "each", "manifest")},
    **{name: {"scheme": name} for name in ("saida", "emss", "augchain", "piggyback")},
    "burst": {"release": "burst"},
    "immediate": {"scheme": "manifest", "release": "immediate"},
    "payload": {"trailer": "payload"},
    "fragment": {"oversize": "fragment"},
    "hors": {"scheme": "each", "signature": "hors", "rate": 20, "slack": "1s"}
    | {"session_lifetime": "2m"},
}
PORTS = {name: 5100 + index for index, name in enumerate(SETTINGS)}


def sign_section(chain, name="main", **keys):
    defaults = {
        "group": groups(),
        "forward_from": "in0",
        "source": list(chain.encoder.address.values()),
        "identity": chain.lab.identity.path,
    }
    return section("sign", name, **defaults | keys)


def expect_delivery(chain, version, host=None, **options):
    packets = chain.datagrams(version, **options)
    with contextlib.closing(Listener(host or chain.box, GROUP[version], packets[0].dport)) as box:
        chain.send(chain.encoder, packets)
        assert box.take(len(packets)) == [packet.payload for packet in packets]
    return packets


@pytest.fixture(scope="module", params=KINDS)
def every_scheme(request, shared_lab):
    with contextlib.ExitStack() as cleanup:

        def closing(thing):
            cleanup.callback(thing.close)
            return thing

        lab = types.SimpleNamespace(**vars(shared_lab), closing=closing)
        chain, trust = Chain(lab, request.param), lab.identity.public
        signing = [sign_section(chain, n, group=groups(PORTS[n]), **SETTINGS[n]) for n in PORTS]
        verifying = [verify_section(n, group=groups(PORTS[n]), trust=trust) for n in PORTS]
        Daemon(chain.verifier, "".join(verifying))
        Daemon(chain.signer, "".join(signing))
        yield chain


@pytest.mark.parametrize("name", SETTINGS)
def test_every_scheme_and_release(every_scheme, name):
    chain = every_scheme.prime(PORTS[name], name)
    with contextlib.closing(chain.tap()) as tap:
        for version in 4, 6:
            for size in 200, 1400:
                chain.received.reset()
                packets = expect_delivery(chain, version, size=size, port=PORTS[name])
                chain.received.expect(verified=4)
                assert list(map(from_udp, tap.drain())) == [from_udp(p.frame()) for p in packets]


def test_what_a_timed_key_cannot_sign_goes_on_unsigned(every_scheme):
    chain, count = every_scheme, 100
    tally = Tally(chain.signer, "hors", "sign")
    with contextlib.closing(Listener(chain.forger, GROUP[4], PORTS["hors"])) as listener:
        chain.send(chain.encoder, chain.datagrams(4, count, port=PORTS["hors"]))
        assert len(listener.take(count)) == count
    counted = tally.read()
    assert counted["unsigned"] and not counted["dropped"]


def test_ffmpeg_to_ffmpeg_past_a_forger(lab, kind, br_netfilter):
    chain = Chain(lab, kind).protect(sign={"size": 64})
    sent, received, forgeries = forgery.through_gateways(chain, seconds=1)
    assert received == sent
    counters = chain.received.read()
    assert forgeries and counters["verified"] == chain.sent.read()["signed"]
    assert counters["forged"] and counters["replayed"]


def test_a_firewall_that_tracks_connections(lab, kind, br_netfilter):
    chain = Chain(lab, kind)
    for gateway in chain.signer, chain.verifier:
        family = "bridge" if gateway.kind == "bridge" and not br_netfilter else "inet"
        gateway.nft(f"""table {family} wall {{ chain c {{ type filter hook forward priority 0;
            meta l4proto udp ct state invalid drop; }}; }}""")
    chain.protect()
    for version in 4, 6:
        local = chain.listen(version, chain.verifier)
        packets = expect_delivery(chain, version) + expect_delivery(chain, version, size=1400)
        listener, large = chain.listen(version), chain.datagram(version, bytes(3000))
        chain.send(chain.encoder, fragments(large.frame(hops=HOPS), 1232))
        assert listener.take(1) == [large.payload]
        assert local.take(9) == [packet.payload for packet in (*packets, large)]
    chain.sent.expect(signed=18, unprotected=0)
    chain.received.expect(verified=18, unprotected=0)


def test_control_packets_pass_snooping_and_reverse_path_checks(lab):
    """The verifying host asks for one source of one group, and gets nothing else."""
    chain = Chain(lab, "bridge", "router")
    chain.verifier.sysctl("net.ipv4.conf.all.rp_filter", 1)
    snooping = "mcast_snooping 1 mcast_querier 1 mcast_igmp_version 3 mcast_mld_version 2"
    for bridge in chain.signer, chain.switch:
        bridge.ip(
            "link set br0 type bridge mcast_query_response_interval 10",
            f"link set br0 type bridge {snooping}",
        )
    chain.signer.ip("link set out0 type bridge_slave mcast_router 2")
    chain.switch.ip(
        "link set side type bridge_slave mcast_flood off",
        "link set east type bridge_slave mcast_router 2",
    )
    chain.signer.sign_directly(new_session(MANIFEST), chain.encoder, size=1)
    Daemon(chain.forger, verify_section(forward_from=None))
    for version, level in (4, socket.IPPROTO_IP), (6, socket.IPPROTO_IPV6):
        listener = chain.listen(version, chain.forger)
        start = struct.pack("H", FAMILIES[version]) + bytes(2 if version == 4 else 6)
        addresses = GROUP[version], chain.encoder.address[version]
        request = b"".join((start + packed(address)).ljust(128, b"\0") for address in addresses)
        request = struct.pack("I4x", chain.forger.ifindex) + request
        listener.sock.setsockopt(level, MCAST_JOIN_SOURCE_GROUP, request)

        def delivered(version=version, listener=listener):
            chain.send(chain.encoder, [chain.datagram(version, b"joined")])
            return listener.take(1, timeout=0.3)

        wait_until(delivered, "the join to take effect")
    Daemon(chain.verifier, verify_section())
    chain.prime()


@pytest.mark.parametrize("filtering", [False, True], ids=["trunk", "vlan-aware"])
def test_each_vlan_gets_its_own_control_packets(lab, filtering):
    chain = Chain(lab, "bridge", "bridge")
    for gateway in (chain.signer, chain.verifier) * filtering:
        gateway.ip("link set br0 type bridge vlan_filtering 1")
        script = "".join(f"vlan add dev {port} vid 10-20\n" for port in gateway.ports)
        gateway.run("bridge", "-batch", "-", input=script)
    chain.protect(MANIFEST)
    chain.switch.nft("""table bridge trunk { chain c { type filter hook forward priority 0;
        vlan id 20 drop; }; }""")
    chain.box.ip("link add link eth0 name eth0.10 up type vlan id 10")
    with chain.box.entered():
        chain.box.ifindex = socket.if_nametoindex("eth0.10")
    for version in 4, 6:
        listener, packets = chain.listen(version), chain.datagrams(version, size=1400)
        large = chain.datagram(version, bytes(3000))
        frames = [p.frame() for p in packets] + fragments(large.frame(), 1232)
        chain.send(chain.encoder, [tagged(frame, vlan) for frame in frames for vlan in (20, 10)])
        assert listener.take(5) == [packet.payload for packet in (*packets, large)]
        chain.send(chain.forger, [tagged(chain.datagram(version, b"forged").frame(), 10)])
    chain.received.expect(verified=10, unsigned=2)


def mark_rule(gateway, priority="filter", family=None):
    family = family or ("bridge" if gateway.kind == "bridge" else "inet")
    gateway.nft(f"""table {family} mine {{ chain c {{
        type filter hook prerouting priority {priority};
        udp dport {PORT} meta mark set 0x100000; }}; }}""")


def test_flows_that_the_users_own_rules_select(lab, kind):
    chain, by_mark = Chain(lab, kind), {"group": None, "mark": "0x100000"}
    mark_rule(chain.signer)
    mark_rule(chain.verifier)
    Daemon(chain.verifier, verify_section(trust=lab.identity.public, **by_mark))
    Daemon(chain.signer, sign_section(chain, **by_mark))
    tap = chain.prime().tap()
    for version in 4, 6:
        listener, large = chain.listen(version), chain.datagram(version, bytes(3000))
        chain.send(chain.forger, [chain.datagram(version, b"forged")])
        chain.send(chain.encoder, fragments(large.frame(hops=HOPS), 1232))
        assert listener.take(1) == [large.payload]
        expect_delivery(chain, version)
    chain.received.expect(verified=10, unsigned=2)
    # The user's rule cannot see the port of these.
    forged = chain.datagram(6, b"forged").frame(hops=HOPS)
    chain.send(chain.forger, [tagged(forged, 0, 0), behind_options(forged, 14)])
    assert len(tap.drain()) == 2 * (3 + 4)


def test_a_bridge_rule_that_marks_too_late_opens_nothing(lab):
    chain = Chain(lab, "router")
    mark_rule(chain.verifier, 0)
    Daemon(chain.verifier, verify_section(group=None, mark="0x100000"))
    tap = chain.tap()
    chain.send(chain.forger, [chain.datagram(4, b"forged")])
    assert tap.drain() == []


def test_an_ip_rule_for_a_bridges_port_opens_nothing(lab):
    chain = Chain(lab, "router")
    mark_rule(chain.verifier, family="inet")
    Daemon(chain.verifier, verify_section(group=None, mark="0x100000"))
    listener, tally = chain.listen(4, chain.verifier), chain.tally()
    chain.send(chain.forger, [chain.datagram(4, b"forged")])
    tally.expect(unverifiable=1)
    assert listener.drain() == []


def test_a_vlan_interface_on_top_of_a_bridge(lab, br_netfilter):
    chain = Chain(lab, "router")
    gateway = chain.verifier
    gateway.ip(
        "link set br0 type bridge vlan_filtering 1",
        "link add link br0 name br0.10 up type vlan id 10",
    )
    script = "vlan add dev in0 vid 10 pvid untagged\nvlan add dev br0 vid 10 self\n"
    gateway.run("bridge", "-batch", "-", input=script)
    with gateway.entered():
        chain.box, gateway.ifindex = gateway, socket.if_nametoindex("br0.10")
    chain.protect(forward_from="br0.10")
    assert ("br_netfilter hides" in gateway.daemon.log()) == br_netfilter
    listener = chain.listen(4)
    chain.send(chain.forger, [chain.datagram(4, b"forged")])
    packets = expect_delivery(chain, 4)
    chain.received.expect(verified=4, unsigned=1)
    assert listener.drain() == [packet.payload for packet in packets]


def test_naming_the_bridge_itself_opens_nothing_for_this_host(lab, br_netfilter):
    chain = Chain(lab, "router")
    Daemon(chain.verifier, verify_section(forward_from="br0"))
    assert "br0 is a bridge" in chain.verifier.daemon.log()
    listener, tally = chain.listen(4, chain.verifier), chain.tally()
    chain.send(chain.forger, [chain.datagram(4, b"forged")])
    tally.expect(**{"unverifiable" if br_netfilter else "unsigned": 1})
    assert listener.drain() == []


def test_one_gateway_verifies_a_stream_and_signs_it_again(lab, kind):
    chain = Chain(lab, kind).protect()
    again = sign_section(chain, "again")
    Daemon(chain.box, verify_section(forward_from=None, trust=lab.identity.public))
    chain.verifier.daemon.reload(verify_section() + again)
    chain.prime()
    tally = Tally(chain.verifier, "again", "sign")
    chain.send(chain.forger, [chain.datagram(4, b"forged")])
    expect_delivery(chain, 4)
    chain.received.expect(verified=4, unsigned=1)
    tally.expect(signed=4)


@pytest.mark.exhaustive
def test_the_examples(lab, kind, tmp_path):
    chain = Chain(lab, kind, kind)
    (tmp_path / "trusted.keys").write_text(lab.identity.public)
    names = {
        "/var/lib/flowsig/sender.key": lab.identity.path,
        "/etc/flowsig": tmp_path,
        "239.1.1.1": GROUP[4],
        "10.1.0.5": chain.encoder.address[4],
        "eth0": "in0",
        "eth1": "in0",
    }
    for gateway, end in (chain.verifier, "receiver"), (chain.signer, "sender"):
        text = (ROOT / f"examples/gateway-{kind}/{end}.conf").read_text()
        for name, ours in names.items():
            text = text.replace(name, str(ours))
        Daemon(gateway, text)
    chain.prime(name="cam")
    chain.send(chain.forger, [Datagram(chain.encoder.address[4], GROUP[4], 1, PORT, b"forged")])
    expect_delivery(chain, 4, size=1316)
    chain.received.expect(verified=4, unsigned=1)
