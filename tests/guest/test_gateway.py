# SPDX-License-Identifier: GPL-2.0
"""What gateways sign and pass on. `kind` is the signer's, and the verifier is the other kind."""

import socket
import struct

import pytest
from harness.daemon import Daemon
from harness.direct import GROUP, PORT, new_session, u8
from harness.frames import CONTROL_PORT, Datagram, fragments, is_fragment, tagged
from harness.gateway import HOPS, OTHER_GROUP, ROUTER_MAC, Chain, from_udp, verify_section
from harness.lab import Tally
from harness.netlink import Attr
from harness.rig import is_control, send_segmented
from harness.sockets import payloads
from reference.signer import MANIFEST


def expect_as_sent(chain, tap, packets):
    frames = [p.frame() if isinstance(p, Datagram) else p for p in packets]
    chain.received.expect(verified=len(packets))
    assert list(map(from_udp, tap.drain())) == list(map(from_udp, frames))
    chain.received.reset()


def test_the_box_gets_what_the_encoder_sent_and_nothing_else(lab, kind):
    chain = Chain(lab, kind).protect()
    tap = chain.tap()
    for version in 4, 6:
        for size in 4, 201, 1452:
            packets = chain.datagrams(version, size=size)
            chain.send(chain.encoder, packets)
            expect_as_sent(chain, tap, packets)

    # As a real link pads it, and as some appliances leave the checksum out.
    plain = chain.datagram(4, b"ab").frame(hops=HOPS)
    unsummed = plain[:40] + bytes(2) + plain[42:]
    chain.send(chain.encoder, [plain + bytes(16), unsummed])
    expect_as_sent(chain, tap, [plain, unsummed])


def test_nothing_forged_or_replayed_goes_on(lab, kind):
    chain = Chain(lab, kind).protect()
    tap = chain.tap()
    for version in 4, 6:
        packets = chain.datagrams(version)
        frames = [frame for frame in chain.intercept(packets) if not is_control(frame)]
        altered = [Datagram.parse(frame).replace(payload=b"x" * 200) for frame in frames]
        # A damaged checksum on a copy that comes first must not cost the box the packet.
        at = 40 if version == 4 else 60
        damaged = [frame[:at] + b"\x12\x34" + frame[at + 2 :] for frame in frames]
        chain.received.reset()
        chain.send(chain.forger, [*packets, *altered, *damaged, *frames])
        chain.received.expect(unsigned=4, forged=4, verified=4, replayed=4)
        assert list(map(from_udp, tap.drain())) == [from_udp(p.frame()) for p in packets]


def test_only_the_sources_own_intact_packets_are_signed(lab, kind):
    chain = Chain(lab, kind).protect()
    tap = chain.tap(chain.forger)
    for version in 4, 6:
        own = chain.datagram(version, b"payload")
        foreign = own.replace(src=chain.stranger.address[version])
        damaged = own.frame(hops=HOPS)[:-1] + b"!"
        chain.sent.reset()
        chain.send(chain.encoder, [foreign, damaged])
        chain.send(chain.stranger, [own, foreign])
        chain.sent.expect(unsigned=2)
        # A router takes each source from one port only.
        passed = [Datagram.parse(f) for f in tap.drain(chain.encoder) if not is_control(f)]
        assert len(passed) == (4 if kind == "bridge" else 2)
        assert not any(packet.surplus for packet in passed)
        assert chain.sent.read()["unprotected"] >= 1


@pytest.mark.parametrize("scheme", [None, MANIFEST], ids=["tree", "manifest"])
def test_three_outputs_and_a_local_listener_share_one_check(lab, kind, scheme):
    chain = Chain(lab, kind, boxes=3)
    chain.protect(scheme, {"period_us": 200_000})
    for version in 4, 6:
        listeners = [chain.listen(version, host) for host in (*chain.boxes, chain.verifier)]
        packets = chain.datagrams(version)
        chain.received.reset()
        chain.send(chain.encoder, packets)
        chain.received.expect(verified=4, signature_checks=1, unprotected=0)
        for listener in listeners:
            assert listener.take(4) == [packet.payload for packet in packets]


def test_a_signer_with_three_outputs_signs_once(lab, kind):
    chain = Chain(lab, kind, kind, boxes=3)
    chain.verifier.sign_directly(new_session(), chain.encoder, size=4, period_us=1_000_000)
    tally, taps = Tally(chain.verifier, "main", "sign"), [chain.tap(box) for box in chain.boxes]
    chain.send(chain.encoder, chain.datagrams(4))
    tally.expect(signed=4, blocks=1)
    seen = [[from_udp(f) for f in tap.drain() if not is_control(f)] for tap in taps]
    assert len(seen[0]) >= 4 and seen[0][:4] == seen[1][:4] == seen[2][:4]


def test_large_and_segmented_datagrams(lab, kind):
    chain = Chain(lab, kind).protect()
    for version in 4, 6:
        sock, listener = chain.socket(version), chain.listen(version)
        data = [*payloads(2, 1500), *payloads(2, 20000)]
        chain.sent.reset()
        for payload in data:
            sock.send(payload)
        assert listener.take(4) == data
        send_segmented(sock, data := payloads(8, 700))
        assert listener.take(8) == data
        chain.sent.expect(signed=12)


@pytest.mark.parametrize("oversize", ["manifest", "fragment"])
def test_fragments_keep_their_size(lab, kind, oversize):
    chain = Chain(lab, kind).protect(sign={"extra": {Attr.OVERSIZE: u8(oversize == "fragment")}})
    tap = chain.tap()
    for version in 4, 6:
        listener, packet = chain.listen(version), chain.datagram(version, bytes(range(250)) * 12)
        parts = fragments(packet.frame(hops=HOPS), 1232)
        chain.send(chain.encoder, parts[::-1])
        assert listener.take(1) == [packet.payload]
        assert max(map(len, tap.drain())) == max(map(len, parts))


def test_a_fragment_from_another_port_is_not_signed_into_a_datagram(lab, kind):
    chain = Chain(lab, kind).protect()
    chain.signer.nft(
        "table inet t { chain c { type filter hook input priority 0; ct state new; }; }"
    )
    listener = chain.listen(4)
    frames = [chain.datagram(4, fill * 2000).frame(hops=HOPS) for fill in (b"a", b"b")]
    own, foreign = (fragments(f[:40] + bytes(2) + f[42:], 1232) for f in frames)
    with chain.cut_off():
        chain.send(chain.stranger, foreign[1:])
        chain.tap(chain.forger).drain(chain.encoder)
    chain.send(chain.encoder, own)
    assert listener.take(1) == [b"a" * 2000]


def test_no_fragment_gets_past_by_itself(lab, kind):
    """The box would put it together with those of a genuine datagram."""
    chain = Chain(lab, kind).protect()
    tap = chain.tap()
    for version in 4, 6:
        parts = fragments(chain.datagram(version, bytes(2000)).frame(hops=HOPS), 1232)
        chain.received.reset()
        chain.send(chain.forger, parts[1:])
        assert tap.drain() == []
        chain.send(chain.forger, parts[:1])
        chain.received.expect(unsigned=1)
        assert tap.drain() == []


def unicast(chain, version, port):
    """A frame from the forger that a router would forward to the box."""
    box, gateway = chain.box.address[version], chain.verifier
    frame = Datagram(chain.forger.address[version], box, 4000, port, bytes(64)).frame(hops=HOPS)
    if gateway.kind == "bridge":
        return frame
    gateway.ip(f"route replace {box} dev out0", f"neigh replace {box} lladdr 2:0:0:0:0:9 dev out0")
    return ROUTER_MAC + frame[6:]


def test_the_port_guard_and_what_it_leaves_alone(lab, kind):
    chain = Chain(lab, kind).protect()
    tap = chain.tap()
    for version in 4, 6:
        for port in PORT, PORT + 1:
            other = chain.datagram(version, bytes(64), port, OTHER_GROUP).frame(hops=HOPS)
            whole = [other, unicast(chain, version, port)]
            firsts, rests = zip(*(fragments(frame, 40) for frame in whole), strict=True)
            chain.received.reset()
            chain.send(chain.forger, [*whole, *firsts, *rests])
            chain.received.expect(port_guard=4 if port == PORT else 0)
            passed = [*rests] if port == PORT else [*whole, *firsts, *rests]
            start = 26 if version == 4 else 22
            assert [frame[start:] for frame in tap.drain()] == [frame[start:] for frame in passed]


def test_a_bridge_passes_what_is_not_ip_and_stops_what_hides(lab):
    chain = Chain(lab, "router").protect()
    tap, forged = chain.tap(), chain.datagram(4, b"forged").frame()
    other = chain.datagram(4, b"other", PORT + 1, OTHER_GROUP).frame()

    def in_llc(frame):
        return frame[:12] + struct.pack("!H", len(frame) - 6) + b"\xaa\xaa\3\0\0\0" + frame[12:]

    first, _ = fragments(chain.datagram(6, bytes(64), 9, OTHER_GROUP).frame(), 40)
    hiding = [
        tagged(forged, 0, 0),
        tagged(forged, *[0] * 12),
        in_llc(forged),
        in_llc(forged).replace(b"\3\0\0\0", b"\3\0\0\xf8", 1),
        forged[:14] + b"\x65" + forged[15:],
        forged[:16] + b"\x05\x00" + forged[18:],
        first[:54] + bytes([socket.IPPROTO_DSTOPTS]) + first[55:],
    ]
    harmless = [other + bytes(9), in_llc(other), other[:12] + b"\x88\xb8" + other[14:]]
    chain.send(chain.forger, [*hiding, *harmless, tagged(other, 5, 6)])
    # A packet socket does not show the outer tag.
    assert tap.drain() == [*harmless, tagged(other, 6)]


def test_bytes_added_behind_a_listed_packet_are_cut_off(lab, kind):
    chain = Chain(lab, kind).protect(MANIFEST, strip="off")
    tap, packets = chain.tap(), chain.datagrams(4)
    controls = list(filter(is_control, chain.intercept(packets)))
    chain.received.reset()
    chain.send(chain.forger, controls + [packet.replace(surplus=b"forged") for packet in packets])
    chain.received.expect(verified=4)
    assert [Datagram.parse(frame) for frame in tap.drain() if not is_control(frame)] == packets


@pytest.mark.parametrize("size", [200, 1400], ids=["trailer", "manifest"])
def test_strip_off_serves_a_receiver_further_on(lab, kind, size):
    chain = Chain(lab, kind)
    Daemon(chain.box, verify_section(forward_from=None))
    chain.protect(strip="off")
    for version in 4, 6:
        listener, packets = chain.listen(version), chain.datagrams(version, size=size)
        chain.send(chain.forger, [chain.datagram(version, b"forged")])
        chain.send(chain.encoder, packets)
        assert listener.take(4) == [packet.payload for packet in packets]
    chain.received.expect(verified=8, unsigned=2)


def test_monitor_mode_passes_everything_without_its_proof(lab, kind):
    chain = Chain(lab, kind).protect(mode="monitor")
    tap, packets = chain.tap(), chain.datagrams(6)
    frames = [frame for frame in chain.intercept(packets) if not is_control(frame)]
    chain.received.reset()
    chain.send(chain.forger, frames + frames + packets)
    chain.received.expect(verified=4, replayed=4, unsigned=4)
    assert list(map(from_udp, tap.drain())) == 3 * [from_udp(p.frame()) for p in packets]


def test_other_control_packets_go_on(lab, kind):
    """Those of a group that no flow has are for some receiver further on."""
    chain = Chain(lab, kind).protect()
    tap = chain.tap()
    theirs = chain.datagram(4, chain.session.message[:1200], CONTROL_PORT, OTHER_GROUP)
    foreign = chain.datagram(4, b"other software's", CONTROL_PORT)
    chain.send(chain.forger, [theirs, theirs.replace(dst=GROUP[4]), foreign])
    frames = tap.drain()
    assert list(map(Datagram.parse, frames)) == [theirs, foreign]
    assert not any(map(is_fragment, frames))
