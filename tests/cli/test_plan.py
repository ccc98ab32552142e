# SPDX-License-Identifier: GPL-2.0
"""flowsig plan: against formulas, against flowsig sign, and on bad input."""

import json
import math
import random
import struct

import pytest
from captures import MS, Tool, fragments, packets, pcap, timed
from tunnels import vxlan

SCHEMES = ["tree", "star", "each", "manifest", "saida", "emss", "augchain", "piggyback"]
STREAM = "--size 1000 --rate 1000 "
SIGN = "[sign tv]\ngroup = 239.1.1.1:5004\nidentity = id.key\n"
QUICK = " --scheme each"


@pytest.fixture
def plan(run):
    def plan(words):
        result = run("flowsig", "-j", "plan", *words.split())
        assert (result.returncode, result.stderr) == (0, "")
        return json.loads(result.stdout)

    return plan


@pytest.fixture
def tool(run, tmp_path, key):
    return Tool(run, tmp_path, key)


def without_cpu(rows):
    return [row | {"sign_us": 0, "verify_us": 0} for row in rows]


def lines(config):
    return [f"{name} = {value}" for name, value in config.items()]


def test_the_best_meets_the_goals_and_the_text_agrees(plan, run, check):
    words = STREAM + "--loss 5% --burst 4 --delay 80ms --share 98%"
    report = plan(words)
    rows, best = report["schemes"], report["best"]
    assert [row["scheme"] for row in rows] == SCHEMES
    assert best["added_bytes"] == min(row["added_bytes"] for row in rows if not row["misses"])
    assert best["share"] >= 0.98 and best["delay_ms"] <= 80 and not best["misses"]
    for row in rows:
        assert row["sign_us"] > 0 and row["verify_us"] > 0
        result = check(SIGN + "\n".join(lines(row["config"])))
        assert result.returncode == 0, result.stderr
        assert {"block_size", "block_period"} <= set(row["config"])

    text = run("flowsig", "plan", *words.split()).stdout
    assert text[text.index("\n#") :].splitlines()[2:] == lines(best["config"])
    for row in rows:
        assert f"{row['added_bytes']:.1f}" in text.split(f"\n{row['scheme']} ")[1].split()[1]


def test_a_run_repeats(plan):
    words = STREAM + "--loss 10% --burst 8 --scheme emss"
    assert without_cpu(plan(words)["schemes"]) == without_cpu(plan(words)["schemes"])


def test_saida_matches_the_binomial(plan):
    words = "--loss 20% --scheme saida --block-size 16 --saida-m 13"
    best = plan(STREAM + words)["best"]
    # A packet that has arrived needs 12 of the other 15.
    expected = sum(math.comb(15, k) * 0.8**k * 0.2 ** (15 - k) for k in range(12, 16))
    assert 0 < best["share_error"] < 0.006
    assert best["share"] == pytest.approx(expected, abs=4 * best["share_error"])
    assert best["misses"] == ["share"]


def test_a_manifest_matches_the_chain(plan):
    report = plan(STREAM + "--loss 20% --burst 8 --scheme manifest --copies 1 --block-size 16")
    p, r = report["stream"]["p"], report["stream"]["r"]
    assert (p, r) == pytest.approx((1 / 32, 1 / 8))
    # The chain is reversible, and packet k left k steps after its manifest.
    expected = sum(0.8 + 0.2 * (1 - p - r) ** k for k in range(1, 17)) / 16
    assert report["best"]["share"] == pytest.approx(expected, abs=0.006)


@pytest.mark.parametrize(
    "options",
    [
        *SCHEMES,
        "tree --trailer payload --mtu 1300",
        "tree --oversize fragment --mtu 1300",
        "saida --block-size 64 --block-period 8ms",
    ],
)
@pytest.mark.parametrize("version", [4, 6])
def test_bytes_are_those_that_sign_adds(plan, tool, options, version):
    options = f"--block-size 8 --block-period 50ms --scheme {options}"
    if "emss" in options:
        options += " --emss-signed-hashes 3"  # so that no distance is left to chance
    plain = timed(
        packet.replace(payload=packet.payload.ljust(1000)) for packet in packets(64, 1000, version)
    )
    # Just over 1 ms apart, so that the period's end is no tie.
    plain = [(time + i * 1000, frame) for i, (time, frame) in enumerate(plain)]
    signed = [frame for _, frame in tool.sign(plain, *options.split())]
    announcements = (b"FSIG\x01\x80", b"FSIG\x01\x85")
    kept = [frame for frame in signed if not any(lead in frame[:80] for lead in announcements)]
    added = sum(len(frame) - 14 for frame in kept) - sum(len(frame) - 14 for _, frame in plain)
    best = plan(f"{STREAM} --ipv{version} --mtu 1500 {options}")["best"]
    assert best["added_bytes"] - best["announcement_bytes"] == pytest.approx(added / 64)
    assert best["share"] == 1
    assert ("mtu" in best["misses"]) == ("--mtu" in options)
    assert best["fragments"] == ("fragment" in options)


@pytest.mark.parametrize("version", [4, 6])
@pytest.mark.parametrize("rate, options", [(1, ""), (100, ""), (100, "--modulus 3072")])
def test_announcements_cost_what_sign_sends(plan, run, tmp_path, version, rate, options):
    assert run("flowsig", "keygen", "default.key").returncode == 0
    records = timed(packets(20 * rate, 100, version), gap=1_000_000_000 // rate)
    tool = Tool(run, tmp_path, None)
    signed = tool.sign(records, "--identity", "default.key", "--scheme", "each", *options.split())
    sent = sum(len(frame) - 14 for _, frame in signed if b"FSIG\x01\x85" in frame[:80])
    best = plan(f"--size 100 --rate {rate} --ipv{version} --scheme each {options}")["best"]
    assert best["announcement_bytes"] == pytest.approx(sent / len(records), rel=0.06)


def test_ipv6_has_the_least_mtu(plan):
    assert [plan(f"{STREAM}{QUICK} --ipv{v}")["stream"]["mtu"] for v in (4, 6)] == [1500, 1280]


@pytest.mark.parametrize(
    ("options", "sender", "receiver", "longest", "variation"),
    [
        ("tree --block-size 11 --release burst", 5, 0, 10, 10),
        ("tree --block-period 10ms --release burst", 5.5, 0, 10, 9),
        ("emss --block-size 11 --release burst", 0, 5, 10, 10),
        ("emss --block-period 10ms --release burst", 0, 5.5, 10, 9),
        ("tree --block-size 11", 10, 0, 10, 0),
        ("emss --block-period 10ms", 0, 10, 10, 0),
        ("manifest --block-period 10ms --release immediate", 0, 10, 10, 0),
    ],
)
def test_delay(plan, options, sender, receiver, longest, variation):
    best = plan(f"{STREAM} --delay 9ms --scheme {options}")["best"]
    got = [best[name + "delay_ms"] for name in ("sender_", "receiver_", "longest_", "")]
    assert got == pytest.approx([sender, receiver, longest, longest], abs=0.01)
    assert best["delay_variation_ms"] == pytest.approx(variation, abs=0.01)
    assert best["misses"] == ["delay"]


def test_immediate_leaves_only_manifests(plan, check):
    (row,) = plan(STREAM + "--release immediate --delay 500ms")["schemes"]
    assert (row["scheme"], row["sender_delay_ms"], row["misses"]) == ("manifest", 0, [])
    assert check(SIGN + "\n".join(lines(row["config"]))).returncode == 0


def test_too_many_signatures(plan):
    assert plan("--size 100 --rate 10001" + QUICK)["best"]["misses"] == ["cpu"]
    assert plan("--size 100 --rate 10000" + QUICK)["best"]["misses"] == []


def test_nothing_meets_the_goals(run):
    result = run("flowsig", "plan", *"--size 1472 --rate 1000 --loss 60% --share 100%".split())
    assert "# Nothing meets the goals. The nearest is manifest:" in result.stdout
    assert "fall back to manifests" in result.stdout


def rtp(count, version=4, size=300, first=65000):
    return [
        packet.replace(
            payload=struct.pack("!BBHII", 0x80, 33, (first + i) % 65536, i, 7).ljust(size)
        )
        for i, packet in enumerate(packets(count, version=version))
    ]


def lose(records):
    """A tenth, in bursts of 4."""
    return [record for i, record in enumerate(records) if not 20 <= i % 40 < 24]


def stream_of(report, *names):
    return [report["stream"][name] for name in names]


@pytest.mark.parametrize("version", [4, 6])
def test_rtp_capture(plan, tool, version):
    records = lose(timed(rtp(1000, version), gap=2 * MS))
    records[5], records[9] = records[9], records[5]
    tool.put(records + records[-3:] + timed(packets(500, 1200, dport=6000)))
    report = plan("in.pcap" + QUICK)
    assert report["capture"]["numbering"] == "rtp" and report["capture"]["port"] == 5004
    assert stream_of(report, "size", "ipv6", "loss", "burst") == [300, version == 6, 0.1, 4]
    assert report["stream"]["rate"] == pytest.approx(500, abs=2)
    report = plan("in.pcap --size 9 --rate 8 --loss 0 --ipv4" + QUICK)
    assert stream_of(report, "size", "rate", "ipv6", "loss") == [9, 8, False, 0]


def late(records, places):
    return [*records[:100], *records[101 : 101 + places], records[100], *records[101 + places :]]


@pytest.mark.parametrize("numbered", [True, False])
def test_copies_and_late_packets_change_nothing(plan, tool, numbered):
    clean = lose(timed(rtp(6000) if numbered else packets(6000)))
    tool.put(clean)
    expected = plan("in.pcap" + QUICK)
    assert expected["stream"]["loss"] == (0.1 if numbered else 0)
    twice = sorted(clean + [(when + 90 * MS, frame) for when, frame in clean])
    mirrored = [(when, vxlan(frame)) for when, frame in clean]
    for records in twice, mirrored, *(late(clean, places) for places in (70, 1000, 4000)):
        tool.put(records)
        report = plan("in.pcap" + QUICK)
        assert (report["stream"], report["capture"]) == (expected["stream"], expected["capture"])


def test_a_straggler_and_a_second_source_change_no_loss(plan, tool):
    clean = lose(timed(rtp(1000)))
    (straggler,) = timed(rtp(1, first=64500), start=clean[50][0])
    tool.put([*clean[:50], straggler, *clean[50:]])
    assert stream_of(plan("in.pcap" + QUICK), "loss", "burst") == [0.1, 4]

    ours, theirs = rtp(1000), rtp(20, first=9)
    for n, packet in enumerate(theirs):
        ours[50 * n + 25] = packet.replace(payload=packet.payload[:11] + b"\x08")
    tool.put(timed(ours))
    assert stream_of(plan("in.pcap" + QUICK), "loss") == [pytest.approx(0.02, abs=0.001)]


def test_a_senders_own_repeats_are_no_copies(plan, tool):
    halves = [packet if n % 2 else packets(1)[0] for n, packet in enumerate(packets(1000))]
    tool.put(sorted(timed(halves) * 2))
    assert plan("in.pcap" + QUICK)["capture"]["packets"] == 1000
    tool.put(timed(packets(300) * 3))
    assert plan("in.pcap" + QUICK)["capture"]["packets"] == 900


def test_a_long_gap_is_one_burst_and_a_restart_is_none(plan, tool):
    stream = rtp(1000)
    tool.put(timed(stream[:300] + stream[800:] + rtp(1000, first=30000)))
    assert stream_of(plan("in.pcap" + QUICK), "loss", "burst") == [0.25, 500]


@pytest.mark.parametrize("options", ["tree", "each", "saida", "emss", "tree --trailer payload"])
def test_signed_capture(plan, tool, options):
    signed = tool.sign(timed(packets(400)), "--scheme", *options.split())
    tool.put(lose([record for record in signed if b"FSIG" not in record[1][:50]]))
    report = plan("in.pcap" + QUICK)
    assert report["capture"]["numbering"] == "flowsig"
    assert stream_of(report, "size", "loss", "burst") == [200, 0.1, 4]


def test_fragmented_and_snapped_captures(plan, tool):
    tool.put(timed(part for packet in rtp(50, size=2500) for part in fragments(packet.ip())))
    assert stream_of(plan("in.pcap" + QUICK), "size", "rate") == [2500, 333]
    tool.put(pcap(lose(timed(rtp(400))), snap=60))
    assert stream_of(plan("in.pcap" + QUICK), "size", "loss") == [300, 0.1]


def test_a_capture_without_numbers_says_so(run, tool):
    source = random.Random(1)
    stream = [
        packet.replace(payload=b"\x80" + source.randbytes(7) + bytes(9)) for packet in packets(200)
    ]
    result = run("flowsig", "plan", tool.put(timed(stream)), *QUICK.split())
    assert "Loss cannot be measured" in result.stdout and "no loss" in result.stdout


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "usage:"),
        ("--size 1000", "usage:"),
        ("one.pcap b.pcap", "b.pcap"),
        ("missing.pcap", "missing.pcap"),
        ("empty.pcap", "has no multicast UDP"),
        ("one.pcap", "give --rate"),
        (STREAM + "--bogus 1", "--bogus"),
        (STREAM + "--size 65508", "--size"),
        (STREAM + "--rate 0", "--rate"),
        (STREAM + "--mtu 575", "--mtu"),
        (STREAM + "--loss 0.5", "'0.5' is not from 0% to 90%"),
        (STREAM + "--loss 91%", "--loss"),
        (STREAM + "--loss nan%", "--loss"),
        (STREAM + "--burst 0.5", "--burst"),
        (STREAM + "--share 101%", "--share"),
        (STREAM + "--delay 5", "--delay"),
        (STREAM + "--loss 80% --burst 2", "at least 4"),
        (STREAM + "--ipv4 --ipv6", "not both"),
        (STREAM + "--block-size 8", "--block-size needs --scheme"),
        (STREAM + "--scheme oak", "not one of"),
        (STREAM + "--scheme " + "x" * 24, "too long"),
        (STREAM + "--scheme tree --saida-m 4", "only with 'scheme = saida'"),
        (STREAM + "--scheme emss --block-size 257", "at most 256"),
    ],
)
def test_bad_input(run, tmp_path, words, cause):
    (tmp_path / "empty.pcap").write_bytes(pcap([]))
    (tmp_path / "one.pcap").write_bytes(pcap(timed(packets(1))))
    result = run("flowsig", "plan", *words.split())
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr
