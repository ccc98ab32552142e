# SPDX-License-Identifier: GPL-2.0
"""flowsig sign, checked by the independent verifier and by the way back."""

import json
import time

import pytest
from captures import MS, Tool, failures, fragments, is_control, packets, timed
from reference import verifier
from reference.packet import ip_packet


@pytest.fixture
def tool(run, tmp_path, key):
    return Tool(run, tmp_path, key)


@pytest.mark.parametrize(
    "options",
    [
        "",
        "--scheme star --block-size 8",
        "--scheme each",
        "--scheme manifest",
        "--scheme manifest --node-size 32 --bind-addresses off",
        "--degree=3 --node-size 32 --trailer payload",
        "--levels 2 --bind-addresses off",
    ],
)
def test_independent_verifier_and_the_way_back(tool, options):
    sent = packets(23) + packets(23, version=6)
    before, unbound = time.time_ns(), "off" in options
    signed = tool.sign(timed(sent), *options.split())

    python, payloads = verifier.Receiver(tool.key, tolerance=60_000 * MS, unbound=unbound), []
    python.offline = True
    for _, frame in signed:
        if is_control(frame):
            python.control(frame[14:], time.time_ns())
        else:
            payloads.append(python.accept(frame[14:], time.time_ns())[0])
    assert payloads == [packet.payload for packet in sent]
    (session,) = python.sessions.values()
    assert session.offline
    assert before <= session.not_before <= time.time_ns()

    report = tool.verify(signed, "--bind-addresses", "off" if unbound else "on")
    assert report["written"] == timed(sent)
    assert [when for when, _ in signed] == sorted(when for when, _ in signed)
    assert report["sessions"][0]["node_size"] == (32 if "32" in options else 16)
    if unbound:
        assert "--bind-addresses" in tool.verify(signed, status=1)["failures"][0]["reason"]


@pytest.mark.parametrize(
    ("options", "gap", "blocks"),
    [("", MS, 5), ("", 1000, 2), ("--block-period 50ms", MS, 2), ("--block-size 10", 1000, 10)],
)
def test_blocks_close_by_capture_time_or_size(tool, options, gap, blocks):
    result = tool.try_sign(timed(packets(100), gap=gap), "-j", *options.split())
    assert json.loads(result.stdout)["counters"]["blocks"] == blocks
    assert tool.verify(tool.get("signed.pcap"))["counters"]["blocks"] == blocks


def test_other_packets_keep_their_bytes_and_places(tool):
    others = [packets(1, dst="10.0.0.2")[0].ip(), ip_packet("10.0.0.1", "224.0.0.22", b"igmp", 2)]
    records = timed([thing for packet in packets(30) for thing in (packet, *others)])
    records.insert(5, (records[4][0], bytes(12) + b"\x08\x06" + bytes(28)))
    records.insert(9, (0, b""))
    signed = tool.sign(records, "--scheme", "manifest")
    assert [record for record in signed if not is_control(record[1])] == records
    assert tool.verify(signed)["other"] == 62


def test_announcements_repeat_so_that_any_part_verifies(tool):
    signed = tool.sign(timed(packets(100), gap=10 * MS), "--control-port", "4999")
    tail = signed[-60:]
    data = sum(not is_control(frame) for _, frame in tail)
    assert 50 < data < 60
    assert tool.verify(tail, "--control-port", "4999")["counters"]["verified"] == data
    tool.verify(signed, status=1)


def test_announcement_in_parts(tool):
    records = timed(packets(10))
    signed = tool.sign(records, "--modulus", "3072", "--block-size", "10")
    assert [frame[42:48] for _, frame in signed[:2]] == [b"FSIG\x01\x85"] * 2
    assert tool.verify(signed)["written"] == records
    assert tool.verify(signed[1:], status=1)["counters"]["unknown_session"] == 10


@pytest.mark.parametrize("version", [4, 6])
def test_blocks_that_would_outgrow_the_mtu(tool, version):
    sent = packets(10, 1400, version)
    for options, manifests, fragmented in [
        ([], 1, 0),
        (["--mtu", "9000"], 0, 0),
        (["--oversize", "fragment"], 0, 10),
    ]:
        signed = tool.sign(timed(sent), *options)
        assert "--mtu" in options or max(len(frame) for _, frame in signed) <= 1514
        report = tool.verify(signed)
        counters = report["counters"]
        assert (counters["manifests"], counters["fragmented"]) == (manifests, fragmented)
        # IPv4 gains an identification on the way.
        assert [f[26:] for _, f in report["written"]] == [f[26:] for _, f in timed(sent)]


@pytest.mark.parametrize("version", [4, 6])
def test_fragmented_input(tool, version):
    sent = packets(2, 3000, version) + packets(1, 65507, version)
    pieces = [fragments(packet.ip(), ident=i) for i, packet in enumerate(sent)]
    mixed = [piece for pair in zip(pieces[0], pieces[1][::-1], strict=True) for piece in pair]
    # The largest has no room for a trailer in any case.
    fragment = ["--oversize", "fragment", "--block-size", "2"]
    for options, blocks, manifests in ([], 2, 2), (fragment, 2, 1):
        signed = tool.sign(timed(mixed + pieces[2]), *options)
        assert max(len(frame) for _, frame in signed) <= 1514
        report = tool.verify(signed)
        counters = report["counters"]
        assert (counters["verified"], counters["fragmented"]) == (3, 3)
        assert (counters["blocks"], counters["manifests"]) == (blocks, manifests)
        assert [f[26:] for _, f in report["written"]] == [f[26:] for _, f in timed(sent)]


def test_fragments_of_two_datagrams_are_not_signed_as_one(tool):
    first, second = (fragments(packet.ip()) for packet in packets(3, 1600)[::2])
    result = tool.try_sign(timed([first[1], second[0], *packets(1)]))
    assert "left unsigned: 1" in result.stderr
    assert tool.get("signed.pcap")[:2] == timed([first[1], second[0]])


def test_many_senders_to_a_group_without_addresses(tool):
    sent = [packet.replace(src=f"10.0.0.{i % 200 + 1}") for i, packet in enumerate(packets(400))]
    options = "--bind-addresses", "off"
    signed = tool.sign(timed(sent), "--scheme", "manifest", *options)
    assert tool.verify(signed, *options)["counters"]["verified"] == len(sent)


def test_no_identity_is_overwritten(tool):
    assert tool.run("flowsig", "keygen", "other.key").returncode == 0
    before, signed = (tool.folder / "other.key").read_bytes(), tool.sign(timed(packets(1)))
    for result in tool.try_sign(signed, out="other.key"), tool.text(signed, "--write", "other.key"):
        assert result.returncode == 2 and "is an identity" in result.stderr
    assert (tool.folder / "other.key").read_bytes() == before


def test_until_is_said_not_to_save_a_plain_key(tool):
    plain = tool.run("flowsig", "keygen", "--construction", "plain", "plain.key").stdout.strip()
    signed = tool.sign(timed(packets(1)))
    assert "backdate" in tool.text(signed, "--until", "2099-01-01", trust=plain).stderr
    assert not tool.text(signed, "--until", "2099-01-01").stderr


def test_what_cannot_be_signed_passes_with_a_warning(tool):
    good, short, optioned, large = packets(4, 1000)
    odd = [short.replace(udp_length=4000), optioned.replace(surplus=bytes(8))]
    records = timed([good, *odd, fragments(large.ip(), 400)[1]])
    result = tool.try_sign(records)
    assert result.returncode == 0
    assert "left unsigned: 3" in result.stderr
    signed = tool.get("signed.pcap")
    assert signed[-3:] == records[1:]
    assert [kind for _, kind in failures(tool.verify(signed, status=1))] == [
        "malformed",
        "unsigned",
    ]


@pytest.mark.parametrize("options", ["", "--trailer payload", "--scheme manifest"])
def test_signed_input_is_refused(tool, options):
    signed = tool.sign(timed(packets(4)), *options.split())
    for capture in (signed, signed[-5:] if "manifest" in options else signed[-1:]):
        result = tool.try_sign(capture, out="again.pcap")
        assert result.returncode == 2
        assert "already signed" in result.stderr
        assert not (tool.folder / "again.pcap").exists()


def test_report_says_that_it_was_signed_offline_and_when(tool):
    days = {time.strftime("%Y-%m-%d", time.gmtime())}
    result = tool.text(tool.sign(timed(packets(3))))
    days.add(time.strftime("%Y-%m-%d", time.gmtime()))
    assert result.stdout.startswith(
        f"10.0.0.1 > 239.1.1.1:5004: verified (3 verified)\n  signed by {tool.key}\n"
    )
    assert any(f"offline, on {day}" in result.stdout for day in days)


def test_stream_stripped_of_all_its_trailers_fails(tool):
    first, second = timed(packets(3)), timed(packets(3, dport=5006))
    signed = tool.sign(first + second)
    assert tool.verify(signed[:-3] + second, status=1)["failed"] == 3
