# SPDX-License-Identifier: GPL-2.0
"""Networks where only some senders, links or groups are signed, and what `show` says of them."""

import os
import socket

import pytest
from harness.daemon import Daemon, section
from harness.direct import (
    GROUP,
    PORT,
    Pair,
    new_session,
    sign_flow,
    signing,
    span,
    verify_flow,
)
from harness.frames import Datagram
from harness.gateway import Chain, groups, verify_section
from harness.lab import Flow, Tally
from harness.netlink import Attr, Cmd, Refused
from harness.rig import ifindex, join
from harness.sockets import payloads, sending_socket

LEGACY = {4: "10.0.99.1", 6: "fd00::99:1"}


def host_section(name="main", **keys):
    return verify_section(name, forward_from=None, **keys)


def unsigned(version, source=LEGACY, group=GROUP, port=PORT):
    return Datagram(source[version], group[version], 4000, port, b"unsigned")


def test_unsigned_from_on_a_host(lab, version):
    pair = Pair(lab)
    pair.sign(new_session(), size=8)
    Daemon(pair.receiver, host_section(unsigned_from=["10.0.99.0/24", LEGACY[6]]))
    listener, tally = pair.listen(version), pair.tally()
    pair.wire.inject([unsigned(version), unsigned(version, pair.sender.address)])
    assert listener.take(1) == [b"unsigned"]
    pair.wire.inject([unsigned(6, {6: "::ffff:" + LEGACY[4]})] * (version == 6))
    pair.expect_delivery(pair.socket(version), listener)
    tally.expect(verified=8, unsigned=1 + (version == 6), unsigned_from=1)
    assert 'outcome="unsigned_from"} 1' in pair.receiver.flowsig("metrics").stdout


def test_unsigned_from_on_a_gateway(lab, kind):
    chain = Chain(lab, kind)
    chain.protect(unsigned_from=list(chain.stranger.address.values()))
    for version in 4, 6:
        listener = chain.listen(version)
        chain.send(chain.forger, [chain.datagram(version, b"forged")])
        chain.send(chain.stranger, [unsigned(version, chain.stranger.address)])
        assert listener.take(1) == [b"unsigned"]
    chain.received.expect(unsigned=2, unsigned_from=2)


@pytest.mark.parametrize("has_module", [True, False], ids=["module", "table alone"])
def test_interface_limits_a_verify_flow_to_a_link(lab, version, has_module):
    pair = Pair(lab)
    far = f"/proc/{os.getpid()}/fd/{pair.receiver.fd}"
    pair.sender.ip(f"link add eth1 up type veth peer name eth1 netns {far}")
    pair.receiver.ip("link set eth1 up", "address add 10.9.0.1/24 dev eth1")
    Daemon(pair.receiver, host_section(interface="eth0"))
    if not has_module:
        pair.receiver.daemon.stop()
        pair.receiver.netlink.request(Cmd.FLUSH)
    listener = pair.listen(version)
    join(listener.sock, GROUP[version], ifindex(pair.receiver, "eth1"))
    other = lab.closing(pair.sender.socket(socket.AF_PACKET, socket.SOCK_RAW, 0))
    other.bind(("eth1", 0))
    pair.wire.inject([unsigned(version).replace(payload=b"forged")])
    other.send(unsigned(version).frame())
    assert listener.take(1) == [b"unsigned"]
    if has_module:
        total(pair.receiver, "main", "verify").expect(unsigned=1)


def total(host, name, direction):
    tally = Tally(host, name, direction)
    tally.base = dict.fromkeys(tally.base, 0)
    return tally


def test_each_link_can_have_a_sign_flow_of_its_own(lab, version):
    pair = Pair(lab)
    for name in "eth1", "eth0":
        links = {Attr.INTERFACES: name.encode().ljust(16, b"\0")}
        pair.sender.netlink.request(Cmd.FLOW_SET, sign_flow(name, size=1) | links)
        pair.sender.netlink.request(Cmd.SESSION_ADD, signing(new_session(), name))
    pair.expect_delivery(pair.socket(version), pair.listen(version))
    total(pair.sender, "eth0", "sign").expect(signed=8)
    total(pair.sender, "eth1", "sign").expect()


def test_the_narrowest_group_wins(lab):
    pair, group = Pair(lab), GROUP[4]
    nested = {
        "one": span(group),
        "few": span(group, PORT, PORT + 2),
        "more": span(group, PORT, PORT + 9),
        "wide": span("239.250.0.0", PORT - 4, PORT + 99, 112),
    }
    for name in "more", "one", "wide", "few":
        pair.receiver.netlink.request(Cmd.FLOW_SET, verify_flow(name, nested[name]))
    pair.listen(4)
    pair.wire.inject([unsigned(4, port=PORT + step) for step in (0, 1, 2, 3, 4, 5, -1, 10, 11, 99)])
    for count, name in enumerate(nested, 1):
        total(pair.receiver, name, "verify").expect(unsigned=count)

    gateway = {Attr.FORWARD: b"", Attr.INTERFACES: b"eth0".ljust(16, b"\0")}
    for flow in (
        verify_flow("same", nested["few"]),
        verify_flow("across", span(group, PORT + 1, PORT + 3)),
        verify_flow("gateway", span(group, PORT + 50)) | gateway,
    ):
        with pytest.raises(Refused, match="another flow"):
            pair.receiver.netlink.request(Cmd.FLOW_SET, flow)


def test_a_narrow_flow_comes_and_goes_without_a_loss(lab):
    wide, hosts = Flow("wide"), lab.add_hosts("sender", "receiver")
    lab.protect([wide], *hosts)
    channel = lab.channel(4, wide, hosts[0])
    lab.prime(channel, hosts[1])
    narrow = {"group": f"{channel.group}:{channel.port}"}
    configs = [daemon.config.read_text() for daemon in (hosts[0].daemon, hosts[1].daemon)]
    extras = (
        section("sign", "narrow", identity=lab.identity.path, scheme="manifest", **narrow),
        section("verify", "narrow", trust=lab.identity.public, **narrow),
    )
    sink, source = channel.sink(hosts[1]), channel.source(100, 200)
    for adding in True, False:
        for host, config, extra in zip(hosts, configs, extras, strict=True):
            sink.wait_more(10)
            host.daemon.reload(config + extra * adding)
        sink.wait_more(10)
        assert not adding or total(hosts[1], "narrow", "verify").read()["manifests"]
    sink.expect_all(source.stop())


@pytest.mark.parametrize("direction", ["sign", "verify"])
def test_show_and_check_name_the_key_that_a_gateway_lacks(lab, kind, direction):
    chain = Chain(lab, kind, kind)
    gateway, advice = chain.verifier, "the key to add is 'forward_from = in0'"
    sign = section("sign", "main", group=groups(), identity=lab.identity.path)
    config = sign if direction == "sign" else host_section()
    daemon = Daemon(gateway, config)
    checked = gateway.flowsig("check", daemon.config).stdout
    assert advice in checked if kind == "router" else "'forward_from = PORT'" in checked

    tally = Tally(gateway, "main", direction)
    chain.send(chain.forger, [chain.datagram(version, b"unsigned") for version in (4, 6)])
    tally.expect(unprotected=2)
    assert advice in gateway.flowsig("show").stdout

    daemon.reload(config + "forward_from = in0\n" + "source = 10.0.0.0/8\n" * (direction == "sign"))
    for command in ("show",), ("check", daemon.config):
        result = gateway.flowsig(*command)
        assert "forward_from = " not in result.stdout.replace("\nforward_from = in0", "")
        assert "forwarded unprotected" not in result.stderr
    assert gateway.show()["flows"][0]["forward_from"] == ["in0"]


def test_show_explains_a_wrong_interface_or_source(lab):
    chain = Chain(lab, "bridge")
    chain.signer.sign_directly(new_session(), chain.stranger)
    chain.send(chain.encoder, chain.datagrams(4))
    assert "Check 'source'" in chain.signer.flowsig("show").stdout
    chain.signer.sign_directly(new_session(), chain.encoder, "inn0")
    shown = chain.signer.flowsig("show").stdout
    assert "no interface named 'inn0'; did you mean 'in0'?" in shown


def test_a_gateway_whose_appliance_has_another_address_is_not_healthy(lab):
    chain = Chain(lab, "bridge", "bridge")
    keys = {"group": groups(), "identity": lab.identity.path, "forward_from": "in0"}
    Daemon(chain.signer, section("sign", "main", source="10.9.9.9", **keys))
    tally = Tally(chain.signer, "main", "sign")
    chain.send(chain.stranger, [chain.datagram(4, b"by another port")])
    chain.send(chain.encoder, chain.datagrams(4))
    tally.expect(unsigned=4)
    result = chain.signer.flowsig("health", check=False)
    assert result.returncode == 1
    assert "none is signed: packets are forwarded unsigned" in result.stdout
    assert f"stream: {chain.encoder.address[4]} " in chain.signer.flowsig("show", "main").stdout


def test_a_hosts_own_stream_is_not_called_unprotected(lab):
    chain = Chain(lab, "bridge")
    chain.signer.ip("route add 224.0.0.0/4 dev br0")
    chain.signer.netlink.request(Cmd.FLOW_SET, sign_flow(size=1))
    chain.signer.netlink.request(Cmd.SESSION_ADD, signing(new_session()))
    listener, data = chain.listen(4, chain.forger), payloads(1)
    lab.closing(sending_socket(chain.signer, GROUP[4], PORT)).send(data[0])
    assert listener.take(1) == data
    total(chain.signer, "main", "sign").expect(signed=1, unprotected=0)
