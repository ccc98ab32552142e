# SPDX-License-Identifier: GPL-2.0
"""flowsig verify, on live sessions from the independent signer, captured years ago."""

import struct

import pytest
from captures import (
    MS,
    TEMPLATES,
    YEARS_AGO,
    Tool,
    failures,
    flipped,
    fragments,
    packets,
    timed,
)
from reference import hors_signer, signer
from reference.packet import CONTROL_PORT, mapped
from reference.signer import HOUR, SECOND

STUDIO, OTHER = signer.Identity("studio"), signer.Identity("other")
VALIDITY = {"not_before": YEARS_AGO - HOUR, "not_after": YEARS_AGO + HOUR}
FORMS = ["option", "payload", "manifest"]


@pytest.fixture
def tool(run, tmp_path):
    return Tool(run, tmp_path, STUDIO.text)


def new_session(identity=STUDIO, **fields):
    return signer.Session(identity, **VALIDITY | fields)


def announcement(session, like=TEMPLATES[4]):
    return like.replace(dport=CONTROL_PORT, payload=session.message)


def block(session, sent, form="option", **fields):
    fields = {"when": YEARS_AGO} | fields
    if form == "manifest":
        return [session.manifest(sent, **fields), *sent]
    signed = session.sign(sent, **fields)
    return signed if form == "option" else [packet.in_payload() for packet in signed]


def stream(sent, form="option", session=None, **fields):
    session = session or new_session()
    return [announcement(session, sent[0]), *block(session, sent, form, **fields)]


def frames(records):
    return [frame for _, frame in records]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("version", [4, 6])
def test_good_capture_then_one_flipped_bit(tool, form, version):
    sent = packets(8, version=version)
    records = timed(stream(sent, form))
    report = tool.verify(records)
    assert frames(report["written"]) == frames(timed(sent))
    assert (report["counters"]["verified"], report["counters"]["blocks"]) == (8, 1)
    assert [s["verdict"] for s in report["streams"]] == ["verified"]

    report = tool.verify(flipped(records, 5, 100), status=1)
    assert failures(report) == [(5, "unsigned" if form == "manifest" else "forged")]
    assert len(report["written"]) == report["counters"]["verified"] == 7
    assert "\npacket 5 (" in tool.text(flipped(records, 5, 100)).stdout


@pytest.mark.parametrize("form", FORMS)
def test_a_bit_in_any_signed_byte_names_its_packet(tool, form):
    records = timed(stream(packets(3, 10), form))
    for number in (2, 3):
        # From the addresses on, but for the UDP checksum; a few dozen places in each.
        size = len(records[number - 1][1])
        for at in [*range(26, 40), *range(42, 52), *range(52, size, 23), size - 1]:
            if (form, number) == ("manifest", 2) and at < 66:
                continue  # no longer this stream's manifest: its packets fail instead
            if form == "manifest" and at < 40:
                continue  # an untouched packet to elsewhere is unrelated traffic
            report = tool.verify(flipped(records, number, at), status=1)
            if not (form, number) == ("manifest", 2) or report["control_refused"]:
                assert failures(report)[0][0] == number, at


def test_altered_control_packets_are_named(tool):
    head, manifest, *sent = stream(packets(4), "manifest")
    records = timed([head, manifest, *sent, head, manifest])
    assert failures(tool.verify(flipped(records, 7, 200), status=1)) == [(7, "forged")]
    assert failures(tool.verify(flipped(records, 8, -1), status=1)) == [(8, "forged")]
    assert failures(tool.verify(flipped(records, 8, 46), status=1)) == [(8, "malformed")]


def test_announcement_that_only_names_a_trusted_key(tool):
    session = new_session(OTHER, identity_key=STUDIO.public)
    report = tool.verify(timed(stream(packets(2), session=session)), status=1)
    assert failures(report) == [(1, "forged"), (2, "unknown_session"), (3, "unknown_session")]


@pytest.mark.parametrize("form", FORMS)
def test_trust(tool, form):
    records, late, early = timed(stream(packets(2), form)), "2009-02-15", "2009-02-14"
    (tool.folder / "fleet").write_text(f"# the fleet\n{STUDIO.text} until {late}\n")
    for options in (["--trust", STUDIO.text, "--until", late], ["--trust-file", "fleet"]):
        tool.verify(records, *options, trust=OTHER.text)
    tool.verify(records, trust=f"{STUDIO.text} from 10.0.0.0/24")
    for trust, options, reason in [
        (OTHER.text, [], "not trusted"),
        (STUDIO.text, ["--until", early], "'until'"),
        (f"{STUDIO.text} until {early}", ["--until", late], "'until'"),
        (f"{STUDIO.text} from 10.9.0.0/16", [], "source"),
    ]:
        report = tool.verify(records, *options, status=1, trust=trust)
        assert report["counters"]["unknown_session"] == report["failed"] == 2
        assert reason in report["failures"][0]["reason"]
        assert not report["written"]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shift", [6 * SECOND, -6 * SECOND])
def test_freshness_is_by_capture_time(tool, form, shift):
    records = timed(stream(packets(2), form), start=YEARS_AGO + shift)
    assert tool.verify(records, status=1)["counters"]["stale"] == 2
    tool.verify(records, "--max-age", "7s")


def test_offline_session_skips_freshness_but_not_its_own_validity(tool):
    session = new_session(flags=signer.OFFLINE)
    report = tool.verify(timed(stream(packets(2), session=session), start=0))
    assert report["streams"][0]["signers"][0]["offline"]
    backdated = stream(packets(2), session=session, when=YEARS_AGO - 2 * HOUR)
    assert tool.verify(timed(backdated), status=1)["counters"]["stale"] == 2


@pytest.mark.parametrize("flags", [0, signer.OFFLINE])
def test_key_stolen_in_one_period_cannot_sign_for_the_one_before(tool, flags):
    """Period 1 began at 23:00. The theft was in it, and the capture is of period 0."""
    turn = YEARS_AGO - YEARS_AGO % HOUR
    owner, thief = (signer.TwoPeriods("robbed", turn // SECOND - 3600, 3600, n) for n in (0, 1))
    earlier = {"not_before": turn - HOUR // 2, "not_after": turn - HOUR // 4}

    def verified(identity, period, validity, status, *options):
        session = new_session(identity, period=period, flags=flags, **validity)
        when = session.not_before
        records = timed(stream(packets(2), session=session, when=when), start=when)
        report = tool.verify(records, *options, status=status, trust=owner.text)
        return report["counters"]["verified"]

    until = ("--until", "2009-02-13T23:00:00Z")
    assert verified(owner, 0, earlier, 0, *until) == 2
    assert verified(thief, 0, earlier, 1) == verified(thief, 1, earlier, 1) == 0
    present = {"not_before": turn, "not_after": turn + HOUR // 4}
    assert verified(thief, 1, present, 0) == 2
    assert verified(thief, 1, present, 1, *until) == 0


def test_session_signs_only_its_own_destinations(tool):
    only = mapped("239.1.1.1") + struct.pack("!BHH", 128, 5004, 5006)
    session = new_session(destinations=(only,))
    good = stream(packets(2), session=session)
    elsewhere = block(session, packets(1, dport=6000), stream=2)
    assert failures(tool.verify(timed(good + elsewhere), status=1)) == [(4, "forged")]
    stripped = packets(1, dport=5006)
    assert failures(tool.verify(timed(good + stripped), status=1)) == [(4, "unsigned")]


def test_which_other_traffic_counts(tool):
    good = stream(packets(4))
    unrelated = packets(2, dst="224.0.0.251", dport=5353) + packets(1, dport=5005)
    report = tool.verify(timed(unrelated + good + packets(1, dst="10.0.0.2")))
    assert [s["verdict"] for s in report["streams"]].count("unsigned") == 2
    assert (report["counters"]["unsigned"], report["other"], len(report["written"])) == (3, 1, 4)
    assert "nothing was verified" in tool.text(timed(unrelated)).stdout
    tool.verify(timed(unrelated), status=1)
    tool.verify([], status=1)
    for source in ("10.0.0.1", "10.6.6.6"):
        injected = packets(1, 50, src=source)
        assert failures(tool.verify(timed(injected + good), status=1)) == [(1, "unsigned")]


def test_failures_are_bounded_and_in_order(tool):
    records = timed(stream(packets(1)) + packets(80, src="10.6.6.6") + packets(80))
    report = tool.verify(records, status=1)
    assert failures(report) == [(number, "unsigned") for number in range(3, 103)]
    assert report["failed"] == 160
    assert "and 60 more failures" in tool.text(records).stdout


@pytest.mark.parametrize("form", FORMS)
def test_packets_ahead_of_their_announcement_keep_their_order(tool, form):
    sent, others = packets(6), packets(3, 90, dst="239.2.2.2")
    head, *rest = stream(sent, form)
    if form == "manifest":
        rest = rest[1:3] + rest[:1] + rest[3:]
    known = stream(others)
    report = tool.verify(timed([*rest[:-2], *known, *rest[-2:], head]))
    assert frames(report["written"]) == frames(timed(sent[:4] + others + sent[4:]))


def test_waiting_is_limited_in_time(tool):
    head, manifest, *sent = stream(packets(2), "manifest")
    for delay, status in [(900 * MS, 0), (1100 * MS, 1)]:
        later = timed([head, manifest], start=YEARS_AGO + delay)
        tool.verify(timed([head, *sent]) + later, status=status)
    head, *signed = stream(packets(2))
    for delay, status in [(59 * SECOND, 0), (62 * SECOND, 1)]:
        later = timed([*packets(1, dport=9), head], start=YEARS_AGO + delay)
        tool.verify(timed(signed) + later, status=status)


def test_waiting_is_limited_in_bytes(tool):
    head, *signed = stream(packets(2))
    filler = timed(packets(1, 65000, dport=9))
    for count, status in [(400, 0), (600, 1)]:
        tool.verify(timed(signed) + filler * count + timed([head]), status=status)


@pytest.mark.parametrize("form", [*FORMS, "each"])
def test_captured_twice_is_neither_replay_nor_forgery(tool, form):
    session = new_session(scheme=signer.EACH if form == "each" else signer.TREE)
    records = timed(stream(packets(4), "option" if form == "each" else form, session))
    twice = [record for record in records for _ in range(2)]
    report = tool.verify(twice)
    assert report["captured_twice"] == len(report["written"]) == 4
    assert "4 captured twice" in tool.text(twice).stdout

    last = len(records) + 1
    replay = [*records, (YEARS_AGO + SECOND, records[-1][1])]
    assert failures(tool.verify(replay, status=1)) == [(last, "replayed")]
    report = tool.verify(flipped(records + records[-1:], last, 100), status=1)
    assert failures(report) == [(last, "unsigned" if form == "manifest" else "forged")]


@pytest.mark.parametrize("version", [4, 6])
def test_fragments(tool, version):
    head, first, second = stream(packets(2, 2500, version))
    a, b = fragments(first.ip(), ident=1), fragments(second.ip(), ident=2)
    report = tool.verify(timed([head, a[2], b[0], a[0], a[0], b[1], a[1], b[2]]))
    assert report["counters"]["fragmented"] == 2
    assert tool.verify(timed([head, *a, b[0], b[2]]))["incomplete"] == 1
    assert failures(tool.verify(flipped(timed([head, *a, *b]), 3, 99), status=1)) == [(4, "forged")]
    clash = flipped(timed([head, *a, b[0], b[1], b[1], b[2]]), 7, 99)
    assert failures(tool.verify(clash, status=1)) == [(5, "malformed")]
    # Neither a fragment that ends past 64 KiB, nor a table that overflows, spoils the rest.
    beyond = fragments(second.ip() + bytes(64000), 8000, ident=3)[-1:]
    assert tool.verify(timed([head, *beyond, *beyond, *a]))["incomplete"] == 2
    strays = [fragments(second.ip(), ident=ident)[1] for ident in range(10, 310)]
    assert tool.verify(timed([head, *beyond, *strays, *a], gap=1000))["incomplete"] == 301


def test_fragments_that_clash_before_their_port_is_known(tool):
    head, first, second = stream(packets(2, 2500))
    b = fragments(second.ip())
    clash = flipped(timed([head, first, b[2], b[2], b[1], b[0]]), 3, 99)
    assert failures(tool.verify(clash, status=1)) == [(6, "malformed")]


def test_a_lost_fragment_does_not_spoil_the_next_use_of_its_id(tool):
    head, first, second = stream(packets(2, 2500))
    strays = [fragments(first.ip(), ident=ident)[1] for ident in (8, 9)] * 130
    sent = [head, *fragments(first.ip())[1:], *strays, *fragments(second.ip())]
    assert tool.verify(timed(sent))["counters"]["verified"] == 1


def test_bad_lengths(tool):
    head, good, packet = stream(packets(2))
    for bad in (packet.replace(udp_length=7), packet.replace(udp_length=9000), packet.ip()[:-1]):
        assert failures(tool.verify(timed([head, good, bad]), status=1)) == [(3, "malformed")]


def test_levels(tool):
    session = new_session(key=signer.key(k=80, t=2))
    head, packet = stream(packets(1), session=session)
    signature = packet.proof.signature
    spoilt = timed([head, packet.with_proof(signature=signature[:-1] + bytes([signature[-1] ^ 1]))])
    assert not tool.verify(timed([head, packet]))["sessions"][0]["partly_checked"]
    assert failures(tool.verify(spoilt, status=1)) == [(2, "forged")]
    assert tool.verify(spoilt, "--verify-level", "1")["sessions"][0]["partly_checked"]
    assert "lower level" in tool.text(spoilt, "--verify-level", "1").stdout


@pytest.mark.parametrize("minimum", [("--min-modulus", "3072"), ("--signatures", "hors")])
def test_a_key_below_the_minimum_is_refused(tool, minimum):
    records = timed(stream(packets(1)))
    assert failures(tool.verify(records, *minimum, status=1)) == [(2, "unknown_session")]
    tool.verify(records, "--min-modulus", "2048", "--signatures", "effs")


@pytest.mark.parametrize("form", ["option", "manifest"])
def test_hors_is_no_evidence(tool, form):
    chains = hors_signer.Chains(YEARS_AGO - 5 * SECOND)
    session = hors_signer.session(STUDIO, chains)
    records = timed(stream(packets(1), form, session, sign=chains.signer(5)))
    counters = tool.verify(records, status=1)["counters"]
    assert (counters["verified"], counters["unverifiable"]) == (0, 1)
    assert "TV-HORS is no evidence" in tool.text(records).stdout
