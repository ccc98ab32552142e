# SPDX-License-Identifier: GPL-2.0
"""The corpus against `flowsig verify`, and a sender's rules against `sign` and `plan`."""

import json
import struct

import pytest
from captures import MS, SLL2, YEARS_AGO, Tool, framed, packets, pcap, timed
from reference.packet import CONTROL_PORT
from reference.scenarios import SCENARIOS
from reference.script import (
    HEARD,
    REFUSED,
    REPLAYED,
    SECOND,
    UNKNOWN,
    UNUSABLE,
    VERIFIED,
    flows,
)
from reference.verifier import Datagram, Proof

FLOWS = flows(YEARS_AGO)
SLL2_LEN, ETHERNET_LEN = 20, 14
JUMBO, MIB = 8900, 1 << 20


def cooked(packet, interface=0):
    frame = framed(packet.ip(), SLL2)
    return frame[:4] + struct.pack("!I", 2 + interface) + frame[8:]


def options_of(flow):
    for name, value in flow.keys().items():
        for item in value if isinstance(value, list) else [value]:
            yield from ("--" + name.replace("_", "-"), item)


@pytest.mark.parametrize("group", ["239.1.1.1", "ff3e::1"], ids=["ipv4", "ipv6"])
@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario.name)
def test_verify(run, tmp_path, scenario, group):
    script = scenario.script(YEARS_AGO, YEARS_AGO + 2 * SECOND, group, 5004)
    ahead = [(script.start - SECOND, cooked(script.carrier(s.message))) for s in script.sessions]
    records = [(step.time, cooked(step.packet, step.interface)) for step in script.steps]
    tool = Tool(run, tmp_path, None)
    name = tool.put(pcap(ahead + records, SLL2))
    options = options_of(FLOWS[scenario.flow])
    result = run("flowsig", "-j", "verify", *options, "--write", "out.pcap", name)
    assert result.returncode in (0, 1), result.stderr
    report = json.loads(result.stdout)
    failed = {f["packet"] - len(ahead) - 1: f["verdict"] for f in report["failures"]}
    written = [(when, Datagram(frame[SLL2_LEN:]).payload) for when, frame in tool.get("out.pcap")]

    def verdict(number, step):
        if step.payload is not None:
            # A genuine copy that follows closely fails nothing, so only the counters show it.
            return failed.get(number, VERIFIED if step.time in dict(written) else REPLAYED)
        # The packets of an unusable manifest carry its verdict. It need not be listed itself.
        if step.capture == UNUSABLE:
            return UNUSABLE
        return REFUSED if number in failed else UNKNOWN if step.capture == UNKNOWN else HEARD

    wanted = [step.capture for step in script.steps]
    assert [verdict(*pair) for pair in enumerate(script.steps)] == wanted
    assert written == [(s.time, s.payload) for s in script.steps if s.capture == VERIFIED]
    expected = script.expected_counters("capture")
    assert {name: report["counters"][name] for name in expected} == expected
    assert report["control_unknown"] == wanted.count(UNKNOWN)
    assert report["control_refused"] == sum(failure["control"] for failure in report["failures"])


@pytest.fixture
def tool(run, tmp_path, key):
    return Tool(run, tmp_path, key)


@pytest.fixture
def plan(run):
    def plan(words):
        result = run("flowsig", "-j", "plan", "--scheme", "tree", *words.split())
        assert (result.returncode, result.stderr) == (0, "")
        return json.loads(result.stdout)["best"]

    return plan


def at_times(*times):
    """In milliseconds."""
    pairs = zip(times, packets(len(times)), strict=True)
    return [(YEARS_AGO + ms * MS, framed(packet.ip())) for ms, packet in pairs]


def block_sizes(signed):
    datagrams = (Datagram(frame[ETHERNET_LEN:]) for _, frame in signed)
    proofs = (Proof(datagram.proof()) for datagram in datagrams if datagram.dport != CONTROL_PORT)
    return list({proof.block: proof.fields.number(2) for proof in proofs}.values())


def announced_at(signed):
    """In milliseconds. Each announcement must be just ahead of a packet."""
    found = [n for n, (_, frame) in enumerate(signed) if frame[42:48] == b"FSIG\x01\x85"]
    found = found[1::2]  # each has two parts
    assert [signed[n][0] for n in found] == [signed[n + 1][0] for n in found]
    return [(signed[n][0] - YEARS_AGO) / MS for n in found]


def test_sign_lists_a_datagram_that_ip_cannot_carry_with_its_proof(tool):
    report = tool.verify(tool.sign(timed(packets(1, 65400)), "--oversize", "fragment"))
    assert (report["counters"]["verified"], report["counters"]["manifests"]) == (1, 1)


def test_plan_lists_a_datagram_that_ip_cannot_carry_with_its_proof(plan):
    row = plan("--size 65400 --rate 10 --oversize fragment")
    assert (row["falls_back"], row["longest_trailer"], row["share"]) == (True, 0, 1)


def test_sign_opens_a_new_block_after_the_deadline(tool):
    signed = tool.sign(at_times(0, 19, 21, 40, 42, 500), "--block-period", "20ms")
    assert block_sizes(signed) == [2, 2, 1, 1]


def test_plan_opens_a_new_block_after_the_deadline(plan):
    """Packets come at 0, 10 and 20 ms, and the one at 30 ms is not waited for."""
    row = plan("--size 200 --rate 100 --block-size 64 --block-period 25ms --release burst")
    assert (row["longest_delay_ms"], row["sender_delay_ms"]) == pytest.approx((25, 15), abs=0.1)


@pytest.mark.parametrize(
    "interval, times",
    [("250ms", [0, 10, 30, 70, 150, 310, 560, 810]), ("30ms", [0, 10, *range(30, 900, 30)])],
)
def test_sign_announces_at_gaps_that_double(tool, interval, times):
    signed = tool.sign(timed(packets(900)), "--announce-interval", interval, "--scheme", "each")
    assert announced_at(signed) == times


def test_sign_announces_only_ahead_of_a_packet(tool):
    assert announced_at(tool.sign(at_times(0, 5, 800, 5000), "--scheme", "each")) == [0, 800, 5000]


def test_sign_closes_a_block_at_4_mib(tool):
    options = "--mtu", "9600", "--block-size", "1024", "--block-period", "1s"
    sizes = block_sizes(tool.sign(timed(packets(600, JUMBO), gap=SECOND // 50_000), *options))
    # What a packet takes beside its payload depends on the host.
    assert MIB < sizes[0] * JUMBO <= 4 * MIB + JUMBO
    assert sum(sizes) == 600


def test_plan_closes_a_block_at_4_mib(plan):
    row = plan(f"--size {JUMBO} --rate 50000 --mtu 9600 --block-size 1024 --block-period 1s")
    assert MIB < row["longest_delay_ms"] * 50 * JUMBO <= 4 * MIB + JUMBO
