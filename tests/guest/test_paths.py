# SPDX-License-Identifier: GPL-2.0
"""What reached a receiver before it was signed still does, whatever its way and its state."""

import contextlib
import socket

import pytest
from harness.direct import GROUP, PORT, Pair, new_session, sign_flow, signing
from harness.frames import Datagram, Wire, is_fragment
from harness.lab import Flow
from harness.netlink import Attr, Cmd
from harness.network import FAMILIES
from harness.rig import ifindex, is_control, is_to
from harness.sockets import Listener, payloads, sending_socket
from harness.wait import wait_until
from reference.signer import MANIFEST, TREE

HOP_LIMIT = {
    4: (socket.IPPROTO_IP, socket.IP_MULTICAST_TTL),
    6: (socket.IPPROTO_IPV6, socket.IPV6_MULTICAST_HOPS),
}


def protected(lab, scheme=TREE, link=1500, **settings):
    pair, session = Pair(lab, mtu=link), new_session(scheme)
    pair.sign(session, **settings)
    pair.verify(session)
    return pair


def add_link(host, command):
    if "Unknown device type" in host.run("ip", "link", "add", *command.split(), check=False).stderr:
        pytest.skip("this kernel lacks that kind of link")


def frames_for(lab, pair, version, data):
    wire, listener, sock = (
        lab.closing(Wire(pair.receiver)),
        pair.listen(version),
        pair.socket(version),
    )
    for payload in data:
        sock.send(payload)
    assert listener.take(len(data)) == data
    return [frame for frame in wire.frames() if is_to(frame, GROUP[version])]


@pytest.mark.parametrize("mtu", [None, 1400])
@pytest.mark.parametrize("fragments", [False, True], ids=["manifest", "fragment"])
def test_a_jumbo_link_gets_nothing_longer_than_the_flows_mtu(lab, version, mtu, fragments):
    pair, session = Pair(lab, mtu=9000), new_session()
    session.message = session.message.ljust(1400, b"\0")
    flow = sign_flow(size=100, period_us=1_000_000, mtu=mtu) | {Attr.OVERSIZE: bytes([fragments])}
    pair.sender.netlink.request(Cmd.FLOW_SET, flow)
    pair.sender.netlink.request(Cmd.SESSION_ADD, signing(session))
    pair.verify(session)
    frames = frames_for(lab, pair, version, payloads(100, 1200))
    assert max(map(len, frames)) - 14 <= (mtu or {4: 1500, 6: 1280}[version])
    assert any(map(is_fragment, frames)) == fragments
    parts = [f for f in frames if is_control(f) and Datagram.parse(f).payload[5] >= 128]
    assert parts and max(map(len, parts)) - 14 <= 1280


def test_an_applications_own_jumbo_packets_stay_whole(lab, version):
    pair = protected(lab, link=9000, size=8, mtu=None)
    tally = pair.sender_tally()
    assert not any(map(is_fragment, frames_for(lab, pair, version, payloads(8, 8000))))
    tally.expect(signed=8, fragmented=0)


@pytest.mark.parametrize("size, keeps", [(200, True), (1000, False), (1400, True)])
def test_only_what_is_made_or_grown_past_1280_loses_df(lab, size, keeps):
    frames = frames_for(lab, protected(lab, size=8, mtu=None), 4, payloads(8, size))
    assert {(is_control(frame), bool(frame[20] & 0x40)) for frame in frames} == {
        (True, False),
        (False, keeps),
    }
    without = [frame[18:20] for frame in frames if not frame[20] & 0x40]
    assert len(set(without)) == len(without)


def test_a_strangers_packets_are_reflected_unsigned(lab, version):
    if lab.sender.run("modprobe", f"nft_dup_ipv{version}", check=False).returncode:
        pytest.skip("this kernel lacks nft's dup")
    pair, family = protected(lab, size=1), {4: "ip", 6: "ip6"}[version]
    pair.sender.ip("link add guest up type veth peer name cable", "link set cable up")
    pair.sender.nft(f"""table {family} reflect {{ chain c {{
        type filter hook prerouting priority mangle;
        iifname guest udp dport {PORT} dup to {GROUP[version]} device eth0; }}; }}""")
    stranger = lab.closing(pair.sender.socket(socket.AF_PACKET, socket.SOCK_RAW, 0))
    stranger.bind(("cable", 0))
    sent, received = pair.sender_tally(), pair.tally()
    pair.expect_delivery(pair.socket(version), pair.listen(version), 2)
    source = {4: "10.0.99.1", 6: "fd00::99:1"}[version]
    stranger.send(Datagram(source, GROUP[version], 4000, PORT, b"not ours").frame())
    sent.expect(signed=2, unsigned=1)
    received.expect(verified=2, unsigned=1)


@pytest.mark.parametrize(
    "scheme, release", [(TREE, "paced"), (MANIFEST, "paced"), (MANIFEST, "immediate")]
)
@pytest.mark.parametrize("checksum", ["udpcsum", "noudpcsum"])
def test_a_vxlan_underlay(lab, scheme, release, checksum):
    pair, inner = protected(lab, scheme, size=8, release=release), "239.9.9.9"
    for number, host in enumerate(pair.hosts, 1):
        add_link(host, f"vx up type vxlan id 7 group {GROUP[4]} dev eth0 dstport {PORT} {checksum}")
        host.ip(f"address add 10.7.0.{number}/24 dev vx", f"route add {inner} dev vx")
    pair.sender.run(*"ethtool -K eth0 tx off".split())
    pair.receiver.ifindex = ifindex(pair.receiver, "vx")
    listener, tally = lab.closing(Listener(pair.receiver, inner, 6000)), pair.tally()
    pair.expect_delivery(lab.closing(sending_socket(pair.sender, inner, 6000)), listener)
    assert tally.read()["verified"] >= 8


def test_control_packets_go_as_far_as_their_data(lab, version):
    pair = protected(lab, MANIFEST, size=4, period_us=1_000_000)
    # As a router would, it lets through only what has a hop left.
    field = {4: "ip ttl", 6: "ip6 hoplimit"}[version]
    pair.receiver.nft(f"""table inet hop {{ chain c {{
        type filter hook prerouting priority 0; meta l4proto udp {field} 1 drop; }}; }}""")
    near, far, listener, data = (
        pair.socket(version),
        pair.socket(version),
        pair.listen(version),
        payloads(4),
    )
    far.setsockopt(*HOP_LIMIT[version], 8)
    for payload in data:
        for _ in range(3):
            near.send(b"for this link only")
        far.send(payload)
    assert listener.take(4) == data


def test_control_packets_loop_back_if_any_of_their_data_does(lab):
    pair, session, data = Pair(lab), new_session(MANIFEST), payloads(4)
    flow = sign_flow(size=4, period_us=1_000_000) | {Attr.COPIES: b"\1"}
    pair.sender.netlink.request(Cmd.FLOW_SET, flow)
    pair.sender.netlink.request(Cmd.SESSION_ADD, signing(session))
    pair.receiver = pair.sender
    pair.verify(session)
    listener, quiet, looping = pair.listen(4), pair.socket(4), pair.socket(4)
    quiet.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_LOOP, 0)
    for payload in data:
        for _ in range(3):
            quiet.send(b"for other hosts only")
        looping.send(payload)
    assert listener.take(4) == data


def test_monitor_mode_counts_packets_that_come_ahead_of_their_manifest(lab, version):
    pair = protected(lab, MANIFEST, size=8, release="immediate")
    pair.receiver.netlink.request(Cmd.FLOW_MODE, {Attr.NAME: b"main\0", Attr.MODE: b"\1"})
    listener, tally = pair.listen(version), pair.tally()
    pair.expect_delivery(pair.socket(version), listener)
    pair.wire.inject([pair.frame(version, b"forged")])
    assert listener.take(1) == [b"forged"]
    tally.expect(verified=8, unsigned=1)


@pytest.mark.parametrize("when", ["before", "after"])
def test_time_sync_in_vrfs_made_before_or_after_the_daemons(lab, version, when):
    flow, hosts = (
        Flow("media", {"clock": "sync"}, block_size=1),
        lab.add_hosts("sender", "receiver"),
    )
    if when == "after":
        lab.protect([flow], *hosts)
    for host in hosts:
        add_link(host, "media up type vrf table 10")
        host.sysctl("net.ipv6.conf.all.keep_addr_on_down", 1)
        host.ip("link set eth0 master media", "route add 224.0.0.0/4 dev eth0 vrf media")
    if when == "before":
        lab.protect([flow], *hosts)
    group, port = flow.destination(version)
    sock = lab.closing(hosts[0].socket(FAMILIES[version], socket.SOCK_DGRAM))
    listener = lab.closing(Listener(hosts[1], group, port))
    for each in sock, listener.sock:
        each.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"eth0")

    def delivered():
        with contextlib.suppress(OSError):  # until the link has its IPv6 route again
            sock.sendto(b"in time", (group, port))
        return listener.take(1, timeout=0.2)

    wait_until(delivered, "a packet to be verified")
