# SPDX-License-Identifier: GPL-2.0
"""Each cause that `flowsig show` names is staged, and must be the only one named."""

import contextlib
import re

import pytest
from harness.daemon import Daemon, section
from harness.direct import GROUP, PORT, Pair, new_session, sign_flow, signing, u8
from harness.frames import CONTROL_PORT
from harness.netlink import Attr, Cmd
from harness.sockets import sending_socket
from harness.target import STUDIO
from harness.traffic import Source
from harness.wait import settle
from reference import signer
from reference.signer import HOUR

RIVAL = signer.Identity("rival")


def problems(host):
    return re.findall(r"^  problem: (.*)\n    \S", host.flowsig("show").stdout, re.MULTILINE)


def expect(host, *causes):
    """Waits, since a packet is counted only once it has waited for its session."""

    def matches(named):
        return len(named) == len(causes) and all(map(str.startswith, named, causes))

    named = settle(lambda: problems(host), matches)
    assert matches(named), named
    return named


def verify(pair, more="", **keys):
    keys = {"group": f"{GROUP[4]}:{PORT}", "trust": STUDIO.text, "max_age": "120s"} | keys
    return Daemon(pair.receiver, section("verify", "main", **keys) + more)


def stream(lab, pair, size=96):
    pair.listen(4)
    lab.closing(Source(pair.socket(4), 20, size))


def on_the_way(pair, rule):
    pair.receiver.nft(
        f"table ip path {{ chain c {{ type filter hook prerouting priority 0; {rule}; }}; }}"
    )


@pytest.fixture
def pair(lab):
    return Pair(lab)


def test_a_working_flow_has_rates_and_no_problem(lab, pair):
    verify(pair)
    pair.sign(new_session())
    stream(lab, pair)
    for host, outcome in (pair.sender, "signed"), (pair.receiver, "verified"):
        rate = re.compile(rf"each second: \d+ {outcome}")
        text = settle(lambda host=host: host.flowsig("show").stdout, rate.search)
        assert rate.search(text) and "1h 0m old" in text
        expect(host)


def test_no_rule_matches(lab, pair):
    verify(pair, group=None, mark="0x100000")
    pair.sign(new_session())
    expect(pair.sender, "no traffic yet: nothing has been sent")
    stream(lab, pair)
    expect(pair.sender)
    expect(pair.receiver, "no traffic yet: no packet has had the mark 0x00100000")


def test_a_stream_that_stops(lab, pair):
    verify(pair)
    pair.sign(new_session())
    pair.expect_delivery(pair.socket(4), pair.listen(4))
    for host in pair.hosts:
        expect(host, "the stream has gone quiet")


def test_wrong_group(lab, pair):
    verify(pair, group=f"239.250.9.9:{PORT + 1}")
    stream(lab, pair)
    expect(pair.receiver, "no traffic yet: nothing has arrived")


def test_sender_without_a_session(lab, pair):
    verify(pair)
    pair.sender.netlink.request(Cmd.FLOW_SET, sign_flow())
    stream(lab, pair)
    expect(pair.sender, "no session")
    expect(pair.receiver, "no announcement heard, and packets arrive without a proof")


def test_control_port_filtered(lab, pair):
    verify(pair)
    on_the_way(pair, f"udp dport {CONTROL_PORT} drop")
    pair.sign(new_session())
    stream(lab, pair)
    expect(pair.receiver, "control port filtered: signed packets arrive")


def test_manifests_filtered(lab, pair):
    session = new_session(signer.MANIFEST)
    verify(pair)
    pair.verify(session)
    on_the_way(pair, f"udp dport {CONTROL_PORT} drop")
    pair.sign(session)
    stream(lab, pair)
    expect(pair.receiver, "control port filtered, or the sender no longer signs")


def test_announcements_alone_are_lost(lab, pair):
    verify(pair)
    on_the_way(pair, f"udp dport {CONTROL_PORT} @th,104,8 0x80 drop")
    pair.sign(new_session(signer.MANIFEST))
    stream(lab, pair)
    expect(pair.receiver, "no announcement heard")


def test_identity_not_trusted(lab, pair):
    verify(pair, trust=RIVAL.text)
    pair.sign(new_session())
    stream(lab, pair)
    expect(pair.receiver, f"identity not trusted: {STUDIO.text} from {pair.sender.address[4]}")


def test_identity_trusted_only_by_another_flow(lab, pair):
    other = section("verify", "other", group="239.250.9.9:6000", trust=STUDIO.text)
    verify(pair, other, trust=RIVAL.text)
    pair.sign(new_session())
    stream(lab, pair)
    untrusted = f"identity not trusted: the key with fingerprint {STUDIO.fingerprint[:8].hex()}"
    expect(pair.receiver, untrusted, "no traffic yet")


def test_identity_retired(lab, pair):
    verify(pair, trust=f"{STUDIO.text} until @1000000000")
    pair.sign(new_session())
    stream(lab, pair)
    expect(pair.receiver, "identity retired")


def test_daemon_stopped(lab, pair):
    verify(pair).stop()
    pair.sign(new_session())
    stream(lab, pair)
    expect(pair.receiver, "a trusted session is announced but not loaded")


def test_clocks_far_apart(lab, pair):
    """The guest has one clock, so the sender announces a session of the next day."""
    verify(pair)
    now = new_session()
    later = new_session(not_before=now.not_before + 24 * HOUR, not_after=now.not_after + 24 * HOUR)
    pair.sender.netlink.request(Cmd.FLOW_SET, sign_flow())
    attrs = signing(later) | {key: signing(now)[key] for key in (Attr.NOT_BEFORE, Attr.NOT_AFTER)}
    pair.sender.netlink.request(Cmd.SESSION_ADD, attrs)
    stream(lab, pair)
    expect(pair.receiver, "clocks apart, or a replay: the sender's session runs from")


def test_clocks_minutes_apart(pair):
    session = new_session()
    verify(pair)
    pair.verify(session)
    pair.listen(4)
    late = session.sign([pair.template(4).replace(payload=b"late")], when=session.not_before + 1)
    pair.inject(late)
    expect(pair.receiver, "clocks apart, or a replay: packets are dated")


def test_trailer_stripped(lab, pair):
    """The path drops the packets that have a trailer, and plain copies come in their place."""
    verify(pair)
    on_the_way(pair, f"udp dport {PORT} ip length > 200 drop")
    pair.sign(new_session())
    stream(lab, pair)
    tally = pair.tally()

    def strip():
        pair.inject([pair.template(4).replace(payload=bytes(96))])
        return tally.read()["unsigned"] and pair.receiver.netlink.sessions()

    assert settle(strip, bool)
    expect(pair.receiver, "trailer stripped on the path")


def test_addresses_rewritten(lab, pair):
    verify(pair)
    on_the_way(pair, f"udp dport {PORT} udp sport set 4001")
    pair.sign(new_session())
    stream(lab, pair)
    expect(pair.receiver, "no packet matches its proof")


def test_fragments(lab, pair):
    verify(pair)
    pair.sender.netlink.request(Cmd.FLOW_SET, sign_flow() | {Attr.OVERSIZE: u8(1)})
    pair.sender.netlink.request(Cmd.SESSION_ADD, signing(new_session()))
    stream(lab, pair, size=1400)
    for host in pair.hosts:
        expect(host, "fragments")


@pytest.mark.parametrize(("mode", "verb"), [("enforce", "drops"), ("monitor", "would drop")])
def test_port_guard(lab, pair, mode, verb):
    verify(pair, mode=mode)
    pair.sign(new_session())
    stream(lab, pair)
    other = lab.closing(sending_socket(pair.sender, "239.250.9.9", PORT))
    pair.join(["239.250.9.9"])
    with contextlib.closing(Source(other, 20, 96)):
        expect(pair.receiver, f"the port guard {verb} other traffic")
