# SPDX-License-Identifier: GPL-2.0
"""The Python verifier against the Python signer. It runs on the host, and needs no build."""

import time

import pytest

from . import forgeries, signer
from .forgeries import ANY_SCHEME, TREE_ATTACKS, TREES, Victim, flatten, flip
from .packet import Packet
from .signer import EACH, HOUR, MANIFEST, SECOND, STAR, TREE, UNBOUND, Session, destination
from .verifier import Receiver, Refused

STUDIO = signer.Identity("studio")
TEMPLATES = {
    4: Packet("10.0.0.1", "239.1.1.1", 4000, 5004),
    6: Packet("fd00::1", "ff3e::1", 4000, 5004),
}


@pytest.fixture(params=[4, 6], ids=["ipv4", "ipv6"])
def template(request):
    return TEMPLATES[request.param]


def packets(template, count):
    return [template.replace(payload=bytes([i % 256]) * (i % 50 + 11)) for i in range(count)]


def receiver_of(*sessions, tolerance=HOUR // 4, **settings):
    receiver = Receiver(STUDIO.text, tolerance=tolerance, **settings)
    for session in sessions:
        receiver.announce(session.message, time.time_ns())
    return receiver


def judge(receiver, block, now=None):
    return [receiver.judge(packet.ip(), now or time.time_ns()) for packet in block]


@pytest.mark.parametrize("count", [1, 2, 3, 5, 27, 28, 64])
@pytest.mark.parametrize(
    "scheme, degree", [(TREE, 2), (TREE, 3), (TREE, 8), (STAR, 1024), (EACH, 0)]
)
def test_genuine_packets_verify_once_in_any_order(template, scheme, degree, count):
    session = Session(STUDIO, scheme, degree)
    receiver, block = receiver_of(session), session.sign(packets(template, count), block=7)
    for sequence, packet in reversed(list(enumerate(block, 7))):
        payload, proof = receiver.accept(packet.ip(), time.time_ns())
        assert (payload, proof.sequence) == (packet.payload, sequence)
    assert judge(receiver, block) == ["replayed"] * count


@pytest.mark.parametrize("bits", [2048, 3072, 4096])
@pytest.mark.parametrize("k, t", [(128, 1), (80, 2)])
def test_key_sizes(template, bits, k, t):
    session = Session(STUDIO, key=signer.key(bits, k, t))
    assert judge(receiver_of(session), session.sign([template])) == ["verified"]


def test_default_trailer_size(template):
    block = Session(STUDIO).sign([template.replace(payload=bytes(1024))] * 64)
    assert {len(packet.trailer()) for packet in block} == {426}


@pytest.mark.parametrize(
    "scheme, name",
    [(TREE, name) for name in flatten(ANY_SCHEME, TREES)]
    + [(EACH, name) for name in flatten(ANY_SCHEME)],
)
def test_altered_packet(template, scheme, name):
    counter, alter = flatten(ANY_SCHEME, TREES)[name]
    session, twin = Session(STUDIO, scheme), Session(STUDIO, scheme)
    block = session.sign(packets(template, 5))
    altered = alter(Victim(block[2], session, twin))
    assert judge(receiver_of(session, twin), [altered, *block]) == [counter] + ["verified"] * 5


@pytest.mark.parametrize("name", TREE_ATTACKS)
def test_tree_attack(template, name):
    attack, count = TREE_ATTACKS[name]
    session = Session(STUDIO)
    forged = attack(session, session.sign(packets(template, count)))
    assert set(judge(receiver_of(session), forged)) == {"forged"}


BAD_ANNOUNCEMENTS = forgeries.bad_announcements(STUDIO)


@pytest.mark.parametrize("name", BAD_ANNOUNCEMENTS)
def test_bad_announcement(name):
    with pytest.raises(Refused):
        receiver_of().announce(BAD_ANNOUNCEMENTS[name], time.time_ns())


def test_unknown_and_unbound_sessions(template):
    session = Session(STUDIO, flags=UNBOUND)
    moved = [session.sign([template])[0].replace(sport=1, dport=2)]
    assert judge(receiver_of(unbound=True), moved) == ["unknown_session"]
    assert judge(receiver_of(session), moved) == ["unknown_session"]
    assert judge(receiver_of(session, unbound=True), moved) == ["verified"]


def test_session_destinations(template):
    length = 128 if ":" in template.dst else 32
    session = Session(STUDIO, destinations=[destination(template.dst, length, 5004, 5004)])
    others = template.replace(dport=5005), template.replace(dst=forgeries.sibling(template.dst))
    block = session.sign([template, *others])
    assert judge(receiver_of(session), block) == ["verified", "forged", "forged"]


@pytest.mark.parametrize("limit", ["tolerance", "validity", "installed"])
def test_time_limits_are_included(template, limit):
    now = time.time_ns()
    first, last = now - 100 * SECOND, now + 100 * SECOND
    validity = {"not_before": first, "not_after": last} if limit == "validity" else {}
    settings = {"tolerance": {"tolerance": 100 * SECOND}, "installed": {"installed": first}}
    session = Session(STUDIO, **validity)
    times = first - 1, first, last, last + 1
    block = [session.sign([template], block=i, when=when)[0] for i, when in enumerate(times)]
    verdicts = judge(receiver_of(session, **settings.get(limit, {})), block, now)
    late = "verified" if limit == "installed" else "stale"
    assert verdicts == ["stale", "verified", "verified", late]


def test_replay_window_edge(template):
    session = Session(STUDIO)
    block = [session.sign([template], block=number)[0] for number in (5000, 904, 905)]
    assert judge(receiver_of(session), block) == ["verified", "replayed", "verified"]


def test_second_level_is_the_receivers_choice(template):
    session = Session(STUDIO, key=signer.key(k=80, t=2))
    (packet,) = session.sign([template])
    x2, y2 = (packet.with_proof(signature=flip(packet.proof.signature, at)) for at in (-257, -1))
    assert judge(receiver_of(session), [x2, y2]) == ["forged", "forged"]
    assert judge(receiver_of(session, levels=1), [x2, y2]) == ["forged", "verified"]


@pytest.mark.parametrize("count", [1, 2, 64, 1024])
@pytest.mark.parametrize("scheme", [TREE, EACH, MANIFEST])
def test_manifest_admits_each_packet_once(template, scheme, count):
    session, block = Session(STUDIO, scheme), packets(template, count)
    receiver, manifest = receiver_of(session), session.manifest(block, block=7)
    assert judge(receiver, block[:1]) == ["unsigned"]
    receiver.manifest(manifest.ip())
    for sequence, packet in reversed(list(enumerate(block, 7))):
        payload, entry = receiver.accept(packet.ip(), time.time_ns())
        assert (payload, entry.sequence) == (packet.payload, sequence)
    receiver.manifest(manifest.ip())
    assert judge(receiver, block) == ["replayed"] * count


def test_identical_payloads_each_need_an_entry(template):
    session = Session(STUDIO)
    receiver = receiver_of(session)
    receiver.manifest(session.manifest([template] * 2).ip())
    receiver.manifest(session.manifest([template], block=2).ip())
    assert judge(receiver, [template] * 4) == ["verified"] * 3 + ["replayed"]


def test_manifests_and_trailers_share_a_window(template):
    session = Session(STUDIO)
    receiver = receiver_of(session)
    receiver.manifest(session.manifest([template]).ip())
    assert judge(receiver, [template, *session.sign([template])]) == ["verified", "replayed"]


def test_bad_manifests(template):
    session, twin, block = Session(STUDIO), Session(STUDIO), packets(template, 3)
    receiver = receiver_of(session, twin)
    for manifest in forgeries.bad_manifests(session, twin, block, 1).values():
        with pytest.raises(Refused):
            receiver.manifest(manifest.ip())
    assert judge(receiver, block) == ["unsigned"] * 3


@pytest.mark.parametrize("flags, verdict", [(0, "unsigned"), (UNBOUND, "verified")])
def test_manifest_binds_endpoints_if_its_session_does(template, flags, verdict):
    session = Session(STUDIO, flags=flags)
    receiver = receiver_of(session, unbound=True)
    receiver.manifest(session.manifest([template] * 3).ip())
    changes = {"src": forgeries.sibling(template.src)}, {"sport": 1}, {"dport": 1}
    assert judge(receiver, [template.replace(**change) for change in changes]) == [verdict] * 3


def test_stale_manifest(template):
    session = Session(STUDIO)
    receiver = receiver_of(session)
    receiver.manifest(session.manifest([template], when=time.time_ns() - HOUR // 2).ip())
    assert judge(receiver, [template]) == ["stale"]


@pytest.mark.parametrize("scheme", [TREE, EACH])
def test_payload_trailer(template, scheme):
    session = Session(STUDIO, scheme)
    receiver, (packet, _) = receiver_of(session), session.sign(packets(template, 2))
    for name, (counter, altered) in forgeries.bad_footers(packet).items():
        assert judge(receiver, [altered]) == [counter], name
    assert receiver.accept(packet.in_payload().ip(), time.time_ns())[0] == packet.payload
    assert judge(receiver, [packet, packet.in_payload()]) == ["replayed"] * 2


def test_untouched_payload_may_end_like_a_footer(template):
    session = Session(STUDIO)
    (signed,) = session.sign(packets(template, 1), stream=2)
    block = [packet for _, packet in forgeries.bad_footers(signed).values() if not packet.proof]
    receiver = receiver_of(session)
    receiver.manifest(session.manifest(block).ip())
    for packet in block:
        assert receiver.accept(packet.ip(), time.time_ns())[0] == packet.payload
