# SPDX-License-Identifier: GPL-2.0
"""The corpus: timed packets in, and a verdict for each out, as docs/protocol.md decides them.

Three files named test_scenarios.py run it: against live.py, `flowsig verify` and the module.
"""

from . import deferred_signer, hors_signer, signer
from .script import (
    FORGED,
    GRAPHS,
    GRID,
    HEARD,
    INSIDE,
    MALFORMED,
    MS,
    OUTSIDE,
    REFUSED,
    REPLAYED,
    STALE,
    STRANGER,
    UNKNOWN,
    UNKNOWN_SESSION,
    UNSIGNED,
    UNUSABLE,
    UNVERIFIABLE,
    VERIFIED,
    LongIdentity,
    scenario,
)
from .script import SCENARIOS as SCENARIOS
from .signer import EACH, EMSS, HOUR, MANIFEST, SAIDA, SECOND, STAR, TREE


def altered(packet):
    return packet.replace(payload=b"P" + packet.payload[1:])


def badly_signed(message):
    """A manifest or a seal with one bit changed, in the signature of either."""
    payload = message.payload
    return message.replace(payload=payload[:100] + bytes([payload[100] ^ 1]) + payload[101:])


# Each scheme, under loss, reordering, duplicates and alteration


@scenario(each={"tree": (TREE, False), "star": (STAR, False), "tree_in_payload": (TREE, True)})
def impaired(s, form):
    scheme, footer = form
    session = s.session(scheme)
    a, b = s.signed(session, 5), s.signed(session, 3, block=5)
    s.send(FORGED, altered(a[0]), footer=footer)
    s.send(VERIFIED, a[3], b[1], a[0], b[2], a[1], footer=footer)
    s.send(FORGED, altered(a[2]), altered(a[3]), footer=footer)
    s.send(VERIFIED, a[2], footer=footer)
    s.send(REPLAYED, a[0], b[2], footer=footer)
    s.count(blocks=2, lost=2, manifests=0)
    # A footer that fails waits for a manifest, and a receiver may check it more than once.
    if not footer:
        s.count(signature_checks=3)


@scenario()
def impaired_each(s):
    p = s.signed(s.session(EACH), 5)
    s.send(FORGED, altered(p[1]))
    s.send(VERIFIED, p[4], p[0], p[1], p[3])
    s.send(REPLAYED, p[4])
    s.count(blocks=4, lost=1)


@scenario()
def impaired_manifest(s):
    session = s.session(MANIFEST)
    (first, *a), (second, *b) = s.listed(session, 4), s.listed(session, 2, block=4)
    s.control(first, second, first)
    s.send(UNSIGNED, altered(a[0]))
    s.send(VERIFIED, b[1], a[3], a[0], b[0], a[1])
    s.control(first)
    s.send(REPLAYED, a[3])
    s.count(blocks=2, lost=1, signature_checks=2, manifests=2)


@scenario(each={"in_option": False, "in_payload": True})
def impaired_saida(s, footer):
    p = s.signed(s.session(SAIDA), 8)  # any 4 will do
    s.send(FORGED, altered(p[2]), footer=footer)
    s.send(VERIFIED, p[7], p[0], p[5], p[2], p[3], footer=footer)
    s.send(FORGED, altered(p[4]), footer=footer)
    s.send(REPLAYED, p[5], footer=footer)
    s.count(blocks=1, lost=3, signature_checks=1, manifests=0)


@scenario(each=GRAPHS)
def impaired_graph(s, scheme):
    *p, seal = s.signed(s.session(scheme), 8)  # each links the two before it
    s.send(VERIFIED, p[1], p[0], p[5], p[3], p[7])
    s.control(seal, seal)
    s.send(FORGED, altered(p[2]))
    s.send(VERIFIED, p[2])
    s.send(REPLAYED, p[5])
    s.count(blocks=1, lost=2, signature_checks=1, manifests=0)


@scenario(timed=True)
def loss_cuts_a_graph(s):
    *p, seal = s.signed(s.session(EMSS), 6)
    s.send(UNVERIFIABLE, p[0], p[1])
    s.send(VERIFIED, p[4], p[5])
    s.control(seal)


@scenario()
def seal_in_pieces(s):
    *p, _, second, _, fourth = deferred_signer.graph(
        s.session(EMSS), s.packets(3), pieces=2, when=s.start
    )
    s.send(VERIFIED, *p)
    s.control(fourth, second)
    s.count(blocks=1, signature_checks=1)


@scenario()
def identical_payloads_need_an_entry_each(s):
    (packet,) = s.packets(1)
    s.control(s.manifest(s.session(MANIFEST), [packet, packet]))
    s.send(VERIFIED, packet, packet)
    s.send(REPLAYED, packet)


@scenario()
def manifests_and_trailers_share_a_sequence(s):
    session = s.session()
    manifest, *listed = s.listed(session, 2, block=2)
    s.send(VERIFIED, *s.signed(session, 2))
    s.control(manifest)
    s.send(VERIFIED, *listed, *s.signed(session, 2, block=4))
    s.count(blocks=3, lost=0, signature_checks=3, manifests=1)


@scenario()
def one_packet_for_each_check(s):
    port = s.template.dport
    session = s.session(destinations=s.destinations(port))
    p = s.signed(session, 4)
    s.send(MALFORMED, p[0].with_proof(version=2), p[1].with_proof(kind=STAR))
    s.send(UNSIGNED, p[2].replace(proof=None))
    s.send(FORGED, *s.signed(session, 1, block=4, dport=port + 1))
    s.send(STALE, *s.signed(session, 1, block=5, when=s.start - HOUR // 2))
    s.send(STALE, *s.signed(session, 1, block=6, when=s.start + HOUR // 2))
    s.send(VERIFIED, p[3])


@scenario()
def unknown_control_messages_change_nothing(s):
    session = s.session()
    later = b"FSIG\x01\xc8" + session.id + bytes(64), b"FSIG\x02" + session.message[5:]
    s.control(*map(s.carrier, later), verdict=UNKNOWN)
    s.control(s.carrier(b"FSIG\x01"), s.carrier(b"FSIG\x01\x00" + session.id), verdict=REFUSED)
    s.send(VERIFIED, *s.signed(session, 2))


# Addresses


@scenario()
def bound_addresses(s):
    (packet,) = s.signed(s.session(), 1)
    s.send(FORGED, packet.replace(src=OUTSIDE[s.version]), packet.replace(sport=9))
    s.send(UNKNOWN_SESSION, *s.signed(s.session(flags=signer.UNBOUND), 1))
    s.send(VERIFIED, packet)


@scenario("unbound")
def unbound_addresses(s):
    session = s.session(flags=signer.UNBOUND)
    nat = {"src": OUTSIDE[s.version], "dport": s.template.dport + 1}
    (trailed,), (manifest, listed) = s.signed(session, 1), s.listed(session, 1, block=1)
    s.send(VERIFIED, trailed.replace(**nat))
    s.control(manifest)
    s.send(VERIFIED, listed.replace(**nat))
    s.send(REPLAYED, trailed, listed)
    s.send(FORGED, s.signed(s.session(), 1)[0].replace(**nat))


@scenario(differs="capture")
def two_interfaces(s):
    p = s.signed(s.session(), 2)
    s.send(VERIFIED, *p)
    s.send(VERIFIED, *p, capture=REPLAYED, interface=1)


# Replays


@scenario()
def replay_behind_the_window(s):
    session = s.session()
    old, (new,) = s.signed(session, 4), s.signed(session, 1, block=4098)
    s.send(VERIFIED, old[0], new)
    s.send(REPLAYED, old[0], old[2])
    s.send(VERIFIED, old[3])
    s.count(blocks=2, lost=4096)


@scenario(differs="second_look", each={"each": EACH, "tree": TREE})
def altered_replay(s, scheme):
    session = s.session(scheme)
    (old,), (new,) = s.signed(session, 1), s.signed(session, 1, block=5000)
    s.send(VERIFIED, old, new)
    s.send(REPLAYED, altered(old), capture=FORGED)


@scenario(differs="second_look", timed=True)
def altered_while_waiting_for_a_seal(s):
    *p, seal = s.signed(s.session(EMSS), 3)
    s.send(UNVERIFIABLE, altered(p[1]), capture=FORGED)
    s.send(VERIFIED, p[0], p[2])
    s.control(seal)


@scenario(timed=True, each={"saida": SAIDA, "graph": EMSS})
def copy_of_a_packet_that_never_verifies(s, scheme):
    packet = s.signed(s.session(scheme), 8)[0]
    s.send(UNVERIFIABLE, packet)
    s.at(500)
    s.send(REPLAYED, packet)


@scenario(each={"saida": SAIDA, "graph": EMSS})
def copy_of_a_packet_that_verifies_later(s, scheme):
    first, *rest = s.signed(s.session(scheme), 4)
    s.send(VERIFIED, first)
    s.send(REPLAYED, first)
    s.send(VERIFIED, *rest[:3])
    s.control(*rest[3:])


# Waits


def late_manifest(s, ms, live, capture=None, between=False):
    session = s.session(MANIFEST)
    manifest, *packets = s.listed(session, 2)
    s.send(live, *packets, capture=capture)
    if between:
        s.at(ms // 2)
        s.send(UNSIGNED, *s.packets(1, dport=s.template.dport + 1))
    s.at(ms)
    s.control(manifest)


@scenario(timed=True)
def manifest_100ms_late(s):
    late_manifest(s, 100, VERIFIED)
    s.count(blocks=1, signature_checks=1, manifests=1)


@scenario(differs="manifest_wait", timed=True)
def manifest_600ms_late(s):
    late_manifest(s, 600, UNSIGNED, VERIFIED, between=True)


@scenario(timed=True, each={"in_silence": False, "after_another_packet": True})
def manifest_4s_late(s, between):
    late_manifest(s, 4000, UNSIGNED, between=between)
    s.count(blocks=0, manifests=0)


@scenario(differs="manifest_tries", timed=True)
def manifests_pass_a_waiting_packet(s):
    session = s.session(MANIFEST)
    others = [s.listed(session, 1, block)[0] for block in range(70)]
    manifest, passed_by_70, passed_by_60 = s.listed(session, 2, block=70)
    s.send(UNSIGNED, passed_by_70, capture=VERIFIED)
    s.control(*others[:10])
    s.send(VERIFIED, passed_by_60)
    s.control(*others[10:], manifest)


@scenario(timed=True, each={"2s_late": (2000, VERIFIED), "2500ms_late": (2500, UNVERIFIABLE)})
def seal_comes(s, case):
    ms, verdict = case
    *p, seal = s.signed(s.session(EMSS), 3)
    s.send(verdict, *p)
    s.at(ms)
    s.control(seal)


def late_announcement(s, ms, live, capture=None):
    """A manifest waits for its session, and its packets wait with it."""
    session, manifest_is = s.unannounced(), {VERIFIED: HEARD, UNKNOWN_SESSION: UNUSABLE}
    manifest, *listed = s.listed(session, 2, block=2)
    s.send(live, *s.signed(session, 2), capture=capture)
    s.control(manifest, verdict=manifest_is[live], capture=manifest_is.get(capture))
    s.send(live, *listed, capture=capture)
    s.at(ms)
    s.announce(session)
    s.send(VERIFIED, *s.signed(session, 1, block=4, when=s.now))


@scenario(timed=True)
def announcement_600ms_late(s):
    late_announcement(s, 600, VERIFIED)
    s.count(blocks=3, lost=0, signature_checks=3, manifests=1)


@scenario(differs="session_wait", timed=True)
def announcement_1500ms_late(s):
    late_announcement(s, 1500, UNKNOWN_SESSION, VERIFIED)


@scenario(timed=True)
def announcement_62s_late(s):
    late_announcement(s, 62_000, UNKNOWN_SESSION)


@scenario("brief", timed=True)
def age_is_judged_at_arrival(s):
    session = s.unannounced()
    manifest, listed = s.listed(session, 1, block=1)
    s.send(VERIFIED, *s.signed(session, 1))
    s.control(manifest)
    s.send(VERIFIED, listed)
    s.send(STALE, *s.signed(session, 1, block=2, when=s.start + 240 * MS))
    s.at(240)
    s.announce(session)


# Sessions


@scenario()
def untrusted_identity(s):
    session = s.unannounced(identity=STRANGER)
    manifest, listed = s.listed(session, 1, block=1)
    s.announce(session)
    s.send(UNKNOWN_SESSION, *s.signed(session, 1))
    s.control(manifest, verdict=UNUSABLE)
    s.send(UNKNOWN_SESSION, listed)


@scenario(each={"ended": -2 * HOUR, "not_begun": HOUR})
def session_has(s, begins):
    session = s.unannounced(not_before=s.start + begins, not_after=s.start + begins + HOUR)
    s.announce(session)
    s.send(UNKNOWN_SESSION, *s.signed(session, 1), *s.signed(session, 1, 1, session.not_before))


@scenario("brief", timed=True)
def session_ends_while_loaded(s):
    session = s.session(EACH, not_after=s.start)
    first, second = s.signed(session, 2)
    s.send(VERIFIED, first)
    s.send(STALE, *s.signed(session, 1, block=2, when=s.start + 1))
    s.at(400)
    s.send(UNKNOWN_SESSION, second)


@scenario("brief", timed=True)
def session_begins_while_a_packet_waits(s):
    session = s.unannounced(EACH, not_before=s.start + 400 * MS)
    early, timely = s.signed(session, 2, when=session.not_before)
    s.send(UNKNOWN_SESSION, early)
    s.at(400)
    s.announce(session)
    s.send(VERIFIED, timely)


@scenario(differs="capture", timed=True)
def offline_session(s):
    session = s.unannounced(flags=signer.OFFLINE, not_after=s.start - HOUR // 2)
    s.announce(session)
    s.send(UNKNOWN_SESSION, *s.signed(session, 1, when=session.not_before), capture=VERIFIED)


@scenario("retired", differs="capture", timed=True)
def until_has_passed(s):
    before, after = s.unannounced(not_after=s.epoch - SECOND), s.unannounced()
    s.announce(before)
    s.announce(after)
    s.send(UNKNOWN_SESSION, *s.signed(before, 1, when=before.not_after), capture=VERIFIED)
    s.send(UNKNOWN_SESSION, *s.signed(after, 1))


@scenario("hors", differs="capture", timed=True)
def tv_hors(s):
    chains = hors_signer.Chains(s.start - 12 * SECOND, epochs=32, lanes=9)
    s.sessions.append(hors_signer.session(GRID, chains))
    s.control(*map(s.carrier, hors_signer.pieces(s.sessions[0])))
    s.at(500)
    sign = chains.signer(chains.epoch_at(s.now))
    s.send(VERIFIED, *s.sessions[0].sign(s.packets(1), when=s.now, sign=sign), capture=UNVERIFIABLE)


@scenario("long", timed=True)
def announcement_over_1452_bytes(s):
    port, fields = s.template.dport, {"identity": LongIdentity(s.epoch), "not_before": s.epoch}
    fits = s.unannounced(destinations=s.destinations(port), **fields)
    whole, in_parts = s.unannounced(**fields), s.unannounced(**fields)
    assert (len(fits.message), len(whole.message)) == (1450, 1471)
    s.announce(fits)
    s.announce(whole, REFUSED)
    s.control(*map(s.carrier, signer.parts(in_parts.message)))
    s.send(VERIFIED, *s.signed(fits, 1), *s.signed(in_parts, 1))
    s.send(UNKNOWN_SESSION, *s.signed(whole, 1))


@scenario()
def piece_over_1452_bytes(s):
    session = s.session()
    s.control(s.carrier((b"FSIG\x01\x81" + session.id).ljust(1453, b"\0")), verdict=REFUSED)
    s.send(VERIFIED, *s.signed(session, 1))


# Manifests that are refused


@scenario("from")
def source_that_is_not_trusted(s):
    session, outside = s.session(), OUTSIDE[s.version]
    (refused, *a), (taken, *b) = s.listed(session, 2, src=outside), s.listed(session, 2, stream=2)
    s.control(refused, verdict=UNUSABLE)
    s.send(UNKNOWN_SESSION, *a, *s.signed(session, 1, block=4, src=outside))
    s.control(taken)
    s.send(VERIFIED, *b)


@scenario()
def destination_outside_the_session(s):
    port = s.template.dport
    session = s.session(MANIFEST, destinations=s.destinations(port))
    manifest, *packets = s.listed(session, 2, dport=port + 1)
    s.control(manifest, verdict=UNUSABLE)
    s.send(FORGED, *packets)
    s.send(UNSIGNED, *s.packets(1))


@scenario(differs="session_wait", timed=True)
def stale_manifest(s):
    manifest, waiting, soon, late = s.listed(s.session(MANIFEST), 3, when=s.start - HOUR // 2)
    s.send(STALE, waiting)
    s.at(100)
    s.control(manifest, verdict=UNUSABLE)
    s.at(800)
    s.send(STALE, soon)
    s.send(UNSIGNED, *s.packets(1, src=OUTSIDE[s.version]))
    s.at(1500)
    s.send(UNSIGNED, late, capture=STALE)


@scenario(timed=True)
def refused_manifest_spoils_no_genuine_one(s):
    session = s.session(MANIFEST)
    genuine, early, late = s.listed(session, 2, block=2)
    s.control(s.manifest(session, [early, late], when=s.start - HOUR // 2), verdict=UNUSABLE)
    s.send(VERIFIED, early)
    s.at(100)
    s.control(genuine)
    s.send(VERIFIED, late)
    s.send(REPLAYED, late)


@scenario(timed=True)
def only_8_refused_paths_are_remembered(s):
    session, old = s.session(MANIFEST), s.start - HOUR // 2
    sources = {n: INSIDE[s.version].format(n) for n in range(1, 10)}
    blocks = [s.listed(session, 1, when=old, stream=n, src=src) for n, src in sources.items()]
    manifests, (forgotten, *packets) = zip(*blocks, strict=True)
    s.control(*manifests, verdict=UNUSABLE)
    s.send(UNSIGNED, forgotten)
    s.send(STALE, *packets)


@scenario()
def manifests_with_bad_signatures(s):
    session = s.session(MANIFEST)
    good, *p = s.listed(session, 2)
    (unused, _), (bad, orphan) = s.listed(session, 1, block=2), s.listed(session, 1, block=3)
    s.control(good, unused)
    s.control(*[badly_signed(bad)] * 20, verdict=REFUSED)
    s.send(VERIFIED, *p)
    s.send(UNSIGNED, orphan)
    s.count(blocks=1, signature_checks=1, manifests=1)


@scenario()
def seals_with_bad_signatures(s):
    *p, seal = s.signed(s.session(EMSS), 2)
    s.send(VERIFIED, *p)
    s.control(*[badly_signed(seal)] * 3, verdict=REFUSED)
    s.control(seal)
    s.count(blocks=1, signature_checks=1)


# Footers on a path with manifests


@scenario()
def failed_footer_stands_unless_listed(s):
    session = s.session()
    a, b, c = s.signed(session, 3, block=2)
    lookalikes = altered(a).in_payload(), a.with_proof(session=bytes(8)).in_payload()
    s.control(s.manifest(session, lookalikes))
    s.send(VERIFIED, *lookalikes)
    s.send(FORGED, altered(b), footer=True)
    s.send(MALFORMED, c.with_proof(version=2), footer=True)


@scenario("from")
def failed_footer_stands_beside_a_refused_manifest(s):
    session, outside = s.session(), OUTSIDE[s.version]
    manifest, listed = s.listed(session, 1, src=outside)
    (packet,) = s.signed(session, 1, block=1, src=outside)
    s.control(manifest, verdict=UNUSABLE)
    s.send(MALFORMED, packet.with_proof(version=2), footer=True)
    s.send(UNKNOWN_SESSION, listed)


@scenario(differs="session_wait", timed=True)
def packet_waits_with_a_manifest_that_follows_it(s):
    for ms, live in (600, VERIFIED), (3600, UNKNOWN_SESSION):
        session = s.unannounced(MANIFEST)
        manifest, packet = s.listed(session, 1)
        s.send(live, packet, capture=VERIFIED)
        s.control(manifest, verdict=HEARD if live == VERIFIED else UNUSABLE, capture=HEARD)
        s.at(ms)
        s.announce(session)
        s.at(ms + 100)


@scenario(differs="manifest_wait", timed=True)
def manifest_of_another_path_lengthens_no_wait(s):
    stray = s.listed(s.unannounced(MANIFEST), 1, dport=s.template.dport + 1)[0]
    s.control(stray, verdict=UNUSABLE)
    late_manifest(s, 600, UNSIGNED, VERIFIED)


@scenario(timed=True, each={"forged": badly_signed, "genuine": lambda manifest: manifest})
def manifest_that_only_waited_explains_nothing(s, change):
    session = s.unannounced(MANIFEST)
    manifest, packet = s.listed(session, 1)
    s.send(UNSIGNED, altered(packet))
    s.control(change(manifest), verdict=REFUSED if change is badly_signed else HEARD)
    s.at(10)
    s.announce(session)
    s.at(100)
    s.send(UNSIGNED, *s.packets(1))


@scenario("brief", timed=True)
def ended_session_explains_nothing(s):
    manifest, packet = s.listed(s.session(MANIFEST, not_after=s.start), 1)
    s.control(manifest)
    s.send(VERIFIED, packet)
    s.at(300)
    s.send(UNSIGNED, *s.packets(1))


@scenario("brief", timed=True)
def ended_session_covers_no_destination(s):
    session = s.session(not_after=s.start, destinations=s.destinations(s.template.dport))
    s.at(300)
    s.send(UNKNOWN_SESSION, *s.signed(session, 1, dport=s.template.dport + 1))
