# SPDX-License-Identifier: GPL-2.0
"""A verifying gateway fails closed, and a signing one open. `kind` is the signer's."""

import signal

import pytest
from harness import BUILD, kernel
from harness.daemon import Daemon
from harness.direct import PORT, held_bytes, new_session
from harness.frames import Datagram, behind_options, fragments, tagged
from harness.gateway import HOPS, OTHER_GROUP, Chain, verify_section
from harness.netlink import Cmd
from harness.traffic import Source
from harness.wait import TIMEOUT, wait_until
from reference.signer import MANIFEST


def expect_closed(chain):
    """Of a datagram in fragments, the box needs the first."""
    tap = chain.tap()
    for version in 4, 6:
        forged = chain.datagram(version, bytes(64)).frame(hops=HOPS)
        guarded = chain.datagram(version, bytes(64), group=OTHER_GROUP).frame(hops=HOPS)
        for frame in forged, guarded:
            first = fragments(frame, 40)[0]
            chain.send(chain.forger, [frame, tagged(frame, 0), tagged(frame, 0, 0), first])
    # Past the end of this first fragment, padding claims that TCP follows.
    first = fragments(behind_options(forged, 2), 8, number=8)[0]
    chain.send(chain.forger, [behind_options(forged, 14), first + bytes([6, 0, 1, 4]) + bytes(24)])
    unrelated = chain.datagram(6, b"unrelated", PORT + 1, OTHER_GROUP)
    chain.send(chain.forger, [unrelated])
    assert list(map(Datagram.parse, tap.drain())) == [unrelated]


def restart(lab):
    """As a reboot leaves a host: with no flows, and no module."""
    lab.stop()
    kernel.unload_module()
    lab.cleanup.callback(kernel.load_module)


@pytest.mark.parametrize(
    "failure", ["killed", "flushed", pytest.param("unloaded", marks=pytest.mark.unloads)]
)
def test_no_forgery_is_forwarded(lab, kind, failure):
    chain = Chain(lab, kind).protect()
    chain.verifier.daemon.stop(signal.SIGKILL)
    if failure == "flushed":
        chain.verifier.nft("flush ruleset")
    elif failure == "unloaded":
        restart(lab)
        tap, packet = chain.tap(chain.forger), chain.datagram(4, b"unsigned")
        chain.send(chain.encoder, [packet])
        assert list(map(Datagram.parse, tap.drain(chain.encoder))) == [packet]
    expect_closed(chain)


def test_the_tables_come_back_and_can_be_saved(lab, kind):
    chain = Chain(lab, kind).protect()
    gateway = chain.verifier
    saved = gateway.nft("list ruleset")
    gateway.nft("delete table bridge flowsig")
    gateway.daemon.wait_for("restored the nft table")
    assert gateway.nft("list ruleset").count("chain ") == saved.count("chain ")
    gateway.daemon.stop()
    gateway.flowsig("flush")
    assert gateway.nft("list ruleset") == ""
    gateway.nft(saved)
    expect_closed(chain)


@pytest.mark.parametrize(
    "right, wrong",
    [
        ("max_age", "maxage_"),
        ("forward_from", "foward_from"),
        ("= in0", "= in0, in1"),
        ("= in0", "="),
    ],
)
def test_a_broken_config_at_boot(lab, kind, right, wrong, tmp_path):
    chain, config = Chain(lab, kind), tmp_path / "flowsig.conf"
    config.write_text(verify_section().replace(right, wrong))
    command = BUILD / "flowsigd", "-c", config, "--state", tmp_path
    assert chain.verifier.run(*command, check=False).returncode == 2
    expect_closed(chain)


def test_the_last_config_stands_in_for_a_lost_line(lab, kind):
    chain = Chain(lab, kind)
    daemon = Daemon(chain.verifier, verify_section())
    daemon.stop()
    chain.verifier.flowsig("flush")
    daemon.config.write_text(verify_section().replace("forward_from =", "oops"))
    daemon.start(wait=False)
    assert daemon.process.wait(4 * TIMEOUT) == 2
    expect_closed(chain)


def test_a_signer_without_a_session_keeps_forwarding(lab, kind):
    chain = Chain(lab, kind)
    chain.signer.sign_directly(new_session(), chain.encoder)
    flow = chain.signer.netlink.settings()["main", "sign"]
    chain.signer.netlink.request(Cmd.FLUSH)
    chain.signer.netlink.request(Cmd.FLOW_SET, {k: v for k, v in flow.items() if v is not None})
    listener, packets = chain.listen(6), chain.datagrams(6)
    chain.send(chain.encoder, packets)
    assert listener.take(4) == [packet.payload for packet in packets]


def rename(gateway, old, new):
    gateway.ip(f"link set {old} down", f"link set {old} name {new}", f"link set {new} up")


def test_interfaces_that_come_late_or_are_renamed(lab):
    chain = Chain(lab, "bridge", "bridge")
    rename(chain.signer, "in0", "early")
    rename(chain.verifier, "in0", "early")
    chain.signer.sign_directly(new_session(), chain.encoder, size=1)
    Daemon(chain.verifier, verify_section())
    assert "no interface named 'in0'" in chain.verifier.daemon.log()

    def rename_both(old, new):
        for gateway in chain.signer, chain.verifier:
            rename(gateway, old, new)
        for bridge in chain.signer, chain.switch, chain.verifier:
            wait_until(bridge.is_bridging, "the ports to forward")

    rename_both("early", "in0")
    chain.prime()
    # Signing follows the name. Verifying also stays with the interface.
    rename_both("in0", "late")
    chain.send(chain.encoder, [chain.datagram(4, b"unsigned")])
    chain.received.expect(unsigned=1)
    chain.sent.expect(unprotected=len(["in1", "out0"]))
    expect_closed(chain)


REMOVALS = {
    "link": lambda gateway: gateway.ip("link del in0"),
    "down": lambda gateway: gateway.ip("link set in0 down"),
    "bridge": lambda gateway: gateway.kind == "bridge" and gateway.ip("link del br0"),
    "port": lambda gateway: gateway.ip("link set in0 nomaster"),
    "flows": lambda gateway: gateway.netlink.request(Cmd.FLUSH),
}


def held_at_both(lab, kind):
    """The signer holds half a block at all times, and the verifier packets that have no proof."""
    chain = Chain(lab, kind).protect(MANIFEST, {"size": 1000, "period_us": 300_000})
    chain.one_cpu.close()
    for version in 4, 6:
        sock = chain.socket(version)
        # A source ends, with a message, when its link does.
        lab.closing(Source(sock, 100, 2000 if version == 4 else 200))
    wait_until(lambda: chain.received.read()["verified"] > 20, "the stream to run")
    chain.send(chain.forger, [chain.datagram(v, b"forged") for v in (4, 6)] * 20)
    return chain


@pytest.mark.parametrize("removal", REMOVALS)
def test_removed_under_held_packets(lab, kind, removal):
    chain = held_at_both(lab, kind)
    for gateway in chain.verifier, chain.signer:
        REMOVALS[removal](gateway)
    chain.encoder.run("ip", "link", "set", "eth0", "down", check=False)
    for gateway in chain.verifier, chain.signer:
        wait_until(lambda gateway=gateway: not held_bytes(gateway), "the gateway to hold nothing")


@pytest.mark.unloads
def test_the_module_is_unloaded_under_held_packets(lab, kind):
    chain = held_at_both(lab, kind)
    listener = chain.listen(6, chain.forger)
    restart(lab)
    listener.drain()
    assert listener.take(3)
