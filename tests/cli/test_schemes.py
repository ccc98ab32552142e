# SPDX-License-Identifier: GPL-2.0
"""SAIDA and the graphs in flowsig sign and verify, and against the Python reference."""

import json
import os
import random
import time
from pathlib import Path

import pytest
from captures import MS, TEMPLATES, YEARS_AGO, Tool, failures, flipped, is_control, packets, timed
from reference import deferred_signer, deferred_verifier, signer
from reference.packet import CONTROL_PORT
from reference.signer import EMSS, HOUR, SAIDA, SECOND
from reference.verifier import Refused

GRAPHS = ["emss", "augchain", "piggyback"]
SCHEMES = ["saida", *GRAPHS]
STUDIO = signer.Identity("studio")
MANIFEST, SEAL, CARRIER = 4, 9, 10
FAST = 10_000  # a gap at which blocks fill


@pytest.fixture
def tool(run, tmp_path, key):
    return Tool(run, tmp_path, key)


@pytest.fixture
def judge(run, tmp_path):
    """For captures from the Python signer."""
    return Tool(run, tmp_path, STUDIO.text)


def sign(tool, records, options):
    return tool.sign(records, "--scheme", *options.split())


def kind(record):
    """Of a control message, or None."""
    frame = record[1]
    return frame[frame.index(b"FSIG") + 5] if is_control(frame) else None


def data_numbers(records):
    return [number for number, record in enumerate(records, 1) if not kind(record)]


def without(records, lost):
    """`lost` counts data packets, from 0."""
    numbers = data_numbers(records)
    gone = {numbers[i] for i in lost}
    return [record for number, record in enumerate(records, 1) if number not in gone]


def by_python(key, records, now=None, **settings):
    python = deferred_verifier.Receiver(key, tolerance=60 * SECOND, **settings)
    python.offline, python.refused = True, 0
    for _, frame in records:
        try:
            python.take(frame[14:], now or time.time_ns())
        except Refused:
            python.refused += 1
    return python


def verdicts(report, records):
    failed = dict(failures(report))
    assert len(failed) < 100
    return [failed.get(number, "verified") for number in data_numbers(records)]


@pytest.mark.parametrize(
    "options",
    [
        *SCHEMES,
        *(f"{name} --signature-packet erasure" for name in GRAPHS),
        *(f"{name} --node-size 32 --trailer payload --bind-addresses off" for name in SCHEMES),
        "saida --block-size 256 --saida-m 64",
        "saida --block-size 1",
        "emss --emss-hashes 2 --emss-signed-hashes 127 --block-size 256 --node-size 32",
        "augchain --augchain-a 2 --augchain-p 1 --signature-packet erasure --signature-pieces 16",
        "piggyback --piggyback-classes 3 --piggyback-burst 5 --piggyback-bursts 3 --copies 1",
    ],
)
def test_python_verifies_it_and_the_way_back(tool, options):
    """Full blocks, then short ones that the clock closes, then one packet after a silence."""
    sent = [p for pair in zip(packets(160), packets(160, version=6), strict=True) for p in pair]
    records = timed(sent[:280], gap=FAST) + timed(sent[280:-2], YEARS_AGO + 100 * MS, 2 * MS)
    records += timed(sent[-2:], YEARS_AGO + 60 * SECOND)
    signed, unbound = sign(tool, records, options), "off" in options
    assert [when for when, _ in signed] == sorted(when for when, _ in signed)
    assert max(len(frame) for _, frame in signed) <= 1514
    assert MANIFEST not in map(kind, signed)
    assert "erasure" not in options or SEAL not in map(kind, signed)

    python = by_python(tool.key, signed, unbound=unbound)
    assert (set(python.verdicts), python.refused) == ({"verified"}, 0)
    assert sorted(python.delivered) == sorted(packet.payload for packet in sent)
    report = tool.verify(signed, "--bind-addresses", "off" if unbound else "on")
    assert report["written"] == records
    assert (report["counters"]["lost"], report["counters"]["blocks"]) == (0, len(python.tables))
    assert report["sessions"][0]["scheme"] == options.split()[0]


@pytest.mark.parametrize("scheme", GRAPHS)
def test_last_packets_before_a_silence_are_sealed_within_the_period(tool, scheme):
    records = timed(packets(3)) + timed(packets(1, 50), YEARS_AGO + 10 * SECOND)
    signed = sign(tool, records, f"{scheme} --block-period 50ms")
    seals = [record[0] - YEARS_AGO for record in signed if kind(record) == SEAL]
    assert len(seals) == 6
    assert seals[0] <= 50 * MS and seals[2] <= 100 * MS
    early = [record for record in signed if record[0] <= YEARS_AGO + 50 * MS]
    assert tool.verify(early)["written"] == records[:3]


def expect_survivors(tool, records, signed, lost):
    report = tool.verify(without(signed, lost))
    assert report["written"] == [record for i, record in enumerate(records) if i not in lost]


def test_saida_needs_any_m_packets_and_no_fewer(tool):
    records, rng = timed(packets(64), gap=FAST), random.Random(1)
    signed = sign(tool, records, "saida --saida-m 20")
    for lost in (range(44), range(20, 64), *(rng.sample(range(64), 44) for _ in range(4))):
        expect_survivors(tool, records, signed, lost)
        assert set(by_python(tool.key, without(signed, lost)).verdicts) == {"verified"}
    report = tool.verify(without(signed, range(45)), status=1)
    assert (report["counters"]["unverifiable"], report["written"]) == (19, [])


def test_short_saida_block_adds_carriers_and_keeps_its_packets_small(tool):
    full = sign(tool, timed(packets(64), gap=FAST), "saida")
    records = timed(packets(3))
    signed = sign(tool, records, "saida")
    assert CARRIER in map(kind, signed) and CARRIER not in map(kind, full)
    assert len(signed[data_numbers(signed)[0] - 1][1]) <= len(full[1][1])
    for at in (at for at, record in enumerate(signed) if kind(record) == CARRIER):
        assert tool.verify(signed[:at] + signed[at + 1 :])["written"] == records


@pytest.mark.parametrize(
    ("options", "burst"),
    [
        ("augchain", 24),
        ("augchain --augchain-a 3 --augchain-p 5 --block-size 60", 10),
        ("piggyback", 8),
        ("emss", 1),
    ],
)
def test_graph_survives_its_burst(tool, options, burst):
    records = timed(packets(60 if "60" in options else 64), gap=FAST)
    signed = sign(tool, records, options)
    for start in range(0, len(records) - burst + 1, 3):
        expect_survivors(tool, records, signed, range(start, start + burst))


@pytest.mark.parametrize(("coding", "needed"), [("repeat", 1), ("erasure", 2)])
@pytest.mark.parametrize("scheme", GRAPHS)
def test_any_copy_of_a_seal_or_enough_pieces(tool, scheme, coding, needed):
    records = timed(packets(64), gap=FAST)
    signed = sign(tool, records, f"{scheme} --signature-packet {coding}")
    seals = [at for at, record in enumerate(signed) if kind(record) in (SEAL, CARRIER)]
    assert len(seals) == 3 * needed
    kept = [record for at, record in enumerate(signed) if at not in seals[:-needed]]
    assert tool.verify(kept)["written"] == records
    kept.remove(signed[seals[-1]])
    assert tool.verify(kept, status=1)["counters"]["unverifiable"] == 64


@pytest.mark.parametrize("scheme", SCHEMES)
def test_c_and_python_agree_under_heavy_loss(tool, scheme):
    weakened = scheme + " --emss-hashes 1 --emss-signed-hashes 8" * (scheme == "emss")
    signed, rng = sign(tool, timed(packets(192), gap=FAST), weakened), random.Random(2)
    kept = signed[:1] + [record for record in signed[1:] if rng.random() > 0.5]
    report = json.loads(tool.text(kept, "-j").stdout)
    assert verdicts(report, kept) == by_python(tool.key, kept).verdicts
    assert set(verdicts(report, kept)) == {"verified", "unverifiable"}


@pytest.mark.parametrize("trailer", ["option", "payload"])
@pytest.mark.parametrize("scheme", SCHEMES)
def test_flipped_bit_is_forged_however_long_the_capture_goes_on(tool, scheme, trailer):
    """By the end of the packet's wait, its block is far behind the replay window."""
    records = timed(packets(4400, 20), gap=FAST)
    signed = sign(tool, records, f"{scheme} --trailer {trailer}")
    altered, numbers = signed, [data_numbers(signed)[i] for i in (3, 125)]
    for number in numbers:
        altered = flipped(altered, number, 50)
    report = tool.verify(altered, status=1)
    assert failures(report) == [(number, "forged") for number in numbers]
    assert report["written"] == records[:3] + records[4:125] + records[126:]


@pytest.mark.parametrize("scheme", GRAPHS)
def test_altered_seal_is_named(tool, scheme):
    signed = sign(tool, timed(packets(10)), scheme)
    for number in (n for n, record in enumerate(signed, 1) if kind(record) == SEAL):
        report = tool.verify(flipped(signed, number, -1), status=1)
        assert failures(report) == [(number, "forged")]
        assert report["counters"]["verified"] == 10


def reasons(report):
    assert {failure["verdict"] for failure in report["failures"]} == {"unverifiable"}
    (reason,) = {failure["reason"] for failure in report["failures"]}
    return reason


@pytest.mark.parametrize("scheme", ["saida", "emss"])
def test_reason_tells_a_cut_capture_from_a_gap(tool, scheme):
    signed = sign(tool, timed(packets(192), gap=FAST), f"{scheme} --copies 1")
    numbers = data_numbers(signed)
    assert "cut in mid-block" in reasons(tool.verify(signed[: numbers[140]], status=1))
    if scheme == "saida":
        late, gap = without(signed, range(50)), without(signed, range(64, 110))
    else:
        first, second, _ = (record for record in signed if kind(record) == SEAL)
        late, gap = ([r for r in signed if r != seal] for seal in (first, second))
    assert "begun in mid-block" in reasons(tool.verify(late, status=1))
    assert "missing or altered" in reasons(tool.verify(gap, status=1))


def test_reason_for_a_broken_chain(judge):
    session = new_session(EMSS)
    block = deferred_signer.graph(session, packets(5), back=[1], when=YEARS_AGO)
    report = judge.verify(announced(session, block[:2] + block[3:]), status=1)
    assert "is in a signed block" in reasons(report)
    assert [number for number, _ in failures(report)] == [2, 3]


@pytest.mark.parametrize("scheme", SCHEMES)
def test_packets_captured_twice(tool, scheme):
    records = timed(packets(600, 20), gap=FAST)
    signed = sign(tool, records, scheme)
    report = tool.verify([record for record in signed for _ in range(2)])
    assert (report["written"], report["captured_twice"]) == (records, 600)

    # This one's block has left the cache.
    again = [*signed, signed[data_numbers(signed)[0] - 1]]
    assert tool.verify(again)["captured_twice"] == 1
    assert failures(tool.verify(flipped(again, len(again), 50), status=1)) == [
        (len(again), "forged")
    ]
    again[-1] = again[-1][0] + SECOND, again[-1][1]
    assert failures(tool.verify(again, status=1)) == [(len(again), "replayed")]


@pytest.mark.parametrize("scheme", SCHEMES)
def test_announcement_may_come_last(tool, scheme):
    records = timed(packets(150), gap=FAST)
    signed = sign(tool, records, scheme)
    assert tool.verify([*signed[1:], signed[0]])["written"] == records


@pytest.mark.parametrize("scheme", SCHEMES)
def test_packet_too_long_for_a_trailer_goes_under_a_manifest(tool, scheme):
    sent = packets(84) + packets(1, 1470) + packets(107, 100)
    records = timed(sent, gap=FAST)
    signed = sign(tool, records, scheme)
    report = tool.verify(signed)
    assert report["written"] == records
    assert (report["counters"]["manifests"], report["counters"]["fragmented"]) == (1, 0)
    assert set(by_python(tool.key, signed).verdicts) == {"verified"}


def expect_unfragmented(tool, capture, count):
    result = tool.try_sign(capture, "-j", "--scheme", "saida", "--block-period", "1s")
    counters = json.loads(result.stdout)["counters"]
    assert (counters["signed"], counters["manifests"], counters["fragmented"]) == (count, 0, 0)
    signed = (tool.folder / "signed.pcap").read_bytes()
    assert tool.verify(signed)["counters"]["verified"] == count


def test_saida_fits_a_full_block_of_rtp_in_1500_bytes(tool):
    expect_unfragmented(tool, timed(packets(256, 1328)), 256)
    assert CARRIER not in map(kind, tool.get("signed.pcap"))


def test_saida_fits_the_rtp_sample(tool):
    if "FLOWSIG_SAMPLES" not in os.environ:
        pytest.skip("FLOWSIG_SAMPLES is not set")
    sample = Path(os.environ["FLOWSIG_SAMPLES"], "captures", "rtp-mpegts-vlan.pcap").read_bytes()
    expect_unfragmented(tool, sample, 16)
    # Its records four times over, to fill a block.
    expect_unfragmented(tool, sample + sample[24:] * 3, 64)
    assert CARRIER not in map(kind, tool.get("signed.pcap"))


def new_session(scheme, **fields):
    validity = {"not_before": YEARS_AGO - HOUR, "not_after": YEARS_AGO + HOUR}
    return signer.Session(STUDIO, scheme, **validity | fields)


def announced(session, sent):
    like = TEMPLATES[6 if ":" in sent[0].dst else 4]
    return timed([like.replace(dport=CONTROL_PORT, payload=session.message), *sent], gap=FAST)


def payloads(report, size):
    return [frame[size:] for _, frame in report["written"]]


@pytest.mark.parametrize(("version", "flags"), [(4, 0), (6, signer.WIDE | signer.UNBOUND)])
@pytest.mark.parametrize(
    ("scheme", "shape"),
    [
        (SAIDA, {}),
        (SAIDA, {"k": 16, "carriers": 3, "carried": 5}),
        (EMSS, {}),
        (signer.AUGCHAIN, {"pieces": 3}),
        (signer.PIGGYBACK, {"back": range(1, 12)}),
    ],
)
def test_c_verifies_python_in_any_order(judge, scheme, shape, version, flags):
    # For which a full block's shares are as large as those of 11 packets cut in 16.
    pattern = bytes([57 if flags else 43, 63, 0, 0, 0]) if scheme == SAIDA else None
    session, sent = new_session(scheme, flags=flags, pattern=pattern), packets(11, version=version)
    make = deferred_signer.saida if scheme == SAIDA else deferred_signer.graph
    block = make(session, sent, when=YEARS_AGO, **shape)
    del block[4]
    random.Random(3).shuffle(block)
    report = judge.verify(announced(session, block), "--bind-addresses", "off")
    assert payloads(report, 42 if version == 4 else 62) == [p.payload for p in block if p.proof]


@pytest.mark.parametrize("scheme", [SAIDA, EMSS])
def test_forgeries_ten_to_one_stop_nothing(judge, scheme):
    session, sent = new_session(scheme), packets(8)
    if scheme == SAIDA:
        block = deferred_signer.saida(session, sent, when=YEARS_AGO)
    else:
        block = deferred_signer.graph(session, sent, pieces=2, when=YEARS_AGO)
    mixed = []
    for i, packet in enumerate(block):
        # Too few shares to decode, and then enough.
        if scheme == SAIDA or not packet.proof:
            mixed += deferred_signer.forged_shares(packet, 4 if i % 2 else 1)
        if packet.proof:
            mixed += deferred_signer.forged_payloads(packet, 8 if scheme == SAIDA else 10)
        mixed.append(packet)
    records = announced(session, mixed)
    report = judge.verify(records, status=1)
    assert payloads(report, 42) == [packet.payload for packet in sent]
    assert report["counters"]["forged"] == sum(bool(packet.proof) for packet in mixed) - 8
    python = by_python(STUDIO.text, records, YEARS_AGO)
    assert python.verdicts == verdicts(report, records)
    assert python.delivered == [packet.payload for packet in sent]


@pytest.mark.parametrize("scheme", [SAIDA, EMSS])
def test_block_signed_by_another_key(judge, scheme):
    session, stranger = new_session(scheme), signer.key(p=signer.TEST_PRIMES[1])
    fields = {"when": YEARS_AGO, "sign": stranger.sign}
    if scheme == SAIDA:
        block = deferred_signer.saida(session, packets(4), **fields)
    else:
        block = deferred_signer.graph(session, packets(4), pieces=2, **fields)
    report = judge.verify(announced(session, block), status=1)
    assert report["written"] == []
    found = [verdict for _, verdict in failures(report)]
    assert found == ["unverifiable"] * 4 * (scheme == EMSS) + ["forged"] * 4


@pytest.mark.parametrize(("delay", "status"), [(2250 * MS, 0), (2300 * MS, 1)])
def test_wait_is_limited_in_capture_time(judge, delay, status):
    session = new_session(EMSS)
    *records, (_, seal) = announced(
        session, deferred_signer.graph(session, packets(1), when=YEARS_AGO)
    )
    late = records[-1][0] + delay
    judge.verify([*records, (late, records[0][1]), (late, seal)], status=status)
