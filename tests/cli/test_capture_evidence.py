# SPDX-License-Identifier: GPL-2.0
"""Captures as people take them: twice, merged, split, compressed and mirrored."""

import json
import lzma
import random
import struct
import subprocess
import zlib

import pytest
from captures import (
    MS,
    RAW,
    SLL,
    SLL2,
    Tool,
    flipped,
    framed,
    is_control,
    packets,
    pcap,
    pcapng,
    timed,
)
from tunnels import TUNNELS, gre, in_ip, in_udp, vxlan

COMPRESSORS = ["gzip", "xz", "zstd", "bzip2", "lz4"]
SCHEMES = ["tree", "manifest", "saida"]


class Evidence(Tool):
    def signed(self, scheme="tree", count=200, gap=MS, options=(), **fields):
        return self.sign(timed(packets(count, **fields), gap=gap), "--scheme", scheme, *options)

    def shell(self, *command):
        subprocess.run(command, cwd=self.folder, check=True, capture_output=True)

    def merged(self, *captures):
        """Each is an interface of its own."""
        names = [self.put(capture, f"tap{n}.pcap") for n, capture in enumerate(captures)]
        self.shell("mergecap", "-I", "none", "-w", "merged", *names)
        return (self.folder / "merged").read_bytes()

    def split(self, capture, size):
        """As tcpdump -C names them, in the order that a shell gives."""
        self.shell("editcap", "-c", str(size), self.put(capture, "whole"), "part")
        for n, path in enumerate(sorted(self.folder.glob("part_*"))):
            path.rename(self.folder / f"tv.pcap{n or ''}")
        return sorted(path.name for path in self.folder.glob("tv.pcap*"))

    def compress(self, name, program):
        path = self.folder / name
        done = subprocess.run([program], input=path.read_bytes(), capture_output=True, check=True)
        path.write_bytes(done.stdout)
        return name

    def files(self, *names):
        result = self.run("flowsig", "-j", "verify", "--trust", self.key, *names)
        return result.returncode, json.loads(result.stdout)


@pytest.fixture
def tool(run, tmp_path, key):
    return Evidence(run, tmp_path, key)


def later(records, delay):
    return [(when + delay, frame) for when, frame in records]


def twice(records, delay):
    return sorted(records + later(records, delay), key=lambda record: record[0])


def wrapped(records, wrap):
    return [(when, wrap(frame)) for when, frame in records]


def data_of(records):
    return [n for n, (_, frame) in enumerate(records, 1) if not is_control(frame)]


def totals(report):
    return report["counters"]["verified"], report["captured_twice"]


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("delay", [MS, 90 * MS])
@pytest.mark.parametrize(
    ("count", "gap"), [(4000, 250_000), (30_000, 4000)], ids=["4k/s", "250k/s"]
)
def test_two_taps(tool, scheme, delay, count, gap):
    report = tool.verify(twice(tool.signed(scheme, count, gap, size=20), delay), "--strict")
    assert totals(report) == (count, count) and len(report["written"]) == count


@pytest.mark.parametrize("scheme", SCHEMES)
def test_each_interface_has_its_own_window(tool, scheme):
    feed = tool.signed(scheme, 2000, 20_000)
    assert totals(tool.verify(tool.merged(feed, later(feed, 150 * MS)), "--strict")) == (4000, 0)
    assert totals(tool.verify(tool.merged(feed, later(feed, MS)), "--strict")) == (2000, 2000)
    tool.verify(tool.merged(feed, twice(feed, 150 * MS)), status=1)


def test_a_cooked_header_names_its_interface(tool):
    def cooked(index):
        head = b"\x08\0" + struct.pack("!HIHBB8x", 0, index, 1, 2, 6)
        return wrapped(feed, lambda frame: head + frame[14:])

    feed = tool.signed("manifest")
    for index, status in (3, 0), (2, 1):
        tool.verify(pcap(sorted(cooked(2) + later(cooked(index), 150 * MS)), SLL2), status=status)


@pytest.mark.parametrize("scheme", ["tree", "manifest"])
def test_interfaces_that_differ_in_snap_length_and_link_type(tool, scheme):
    signed = tool.signed(scheme)
    parts = [pcap(signed[:70], snap=65535), pcap(signed[70:100])]
    for link, part in (SLL, signed[100:150]), (RAW, signed[150:]):
        parts.append(pcap(wrapped(part, lambda frame, link=link: framed(frame[14:], link)), link))
    report = tool.verify(tool.merged(*parts), "--strict")
    assert [frame[12:] for _, frame in report["written"]] == [
        frame[12:] for _, frame in timed(packets(200))
    ]


@pytest.mark.parametrize("program", COMPRESSORS)
def test_compressed_files(tool, program):
    name = tool.compress(tool.put(pcapng(tool.signed(count=2000))), program)
    status, report = tool.files(name)
    assert (status, totals(report)) == (0, (2000, 0))
    whole = (tool.folder / name).read_bytes()
    result = tool.text(whole[: len(whole) * 3 // 4])
    assert result.returncode == 2 and "in.pcap" in result.stderr


def test_several_files(tool):
    names = tool.split(tool.signed("manifest"), 17)
    assert names.index("tv.pcap10") < names.index("tv.pcap2")
    status, report = tool.files("--strict", *names)
    assert (status, totals(report)) == (0, (200, 0))
    result = tool.run("flowsig", "verify", "--trust", tool.key, "--write", names[3], *names)
    assert result.returncode == 2 and "also the input" in result.stderr


@pytest.mark.parametrize("wrap", TUNNELS.values(), ids=TUNNELS)
@pytest.mark.parametrize("version", [4, 6])
def test_half_native_and_half_mirrored(tool, wrap, version):
    signed = tool.signed(count=20, version=version)
    report = tool.verify(signed[:10] + wrapped(signed[10:], wrap), "--strict")
    sent = timed(packets(20, version=version))
    assert [frame[12:] for _, frame in report["written"]] == [frame[12:] for _, frame in sent]
    altered = flipped(signed, data_of(signed)[-1], 100)
    assert tool.verify(altered[:10] + wrapped(altered[10:], wrap), status=1)["failed"] == 1


def nested(frame, depth):
    return nested(vxlan(frame), depth - 1) if depth else frame


def test_what_is_not_decoded_is_named(tool):
    signed = tool.signed(count=4)
    frame = signed[-1][1]
    hidden = {
        "Geneve": in_udp(6081, bytes(8) + frame),
        "IPsec": in_ip(50, frame),
        "other kinds of GRE": gre(0x880B, frame),
        "fragmented tunnels": gre(0x6558, frame, fragment=0x2000),
        "tunnels nested too deep": nested(frame, 5),
    }
    capture = wrapped(signed, lambda frame: nested(frame, 4))
    capture += [(signed[-1][0], frame) for frame in hidden.values()] * 2
    assert tool.verify(capture)["not_decoded"] == dict.fromkeys(hidden, 2)
    assert "Geneve: 2 packets, not looked inside" in tool.text(capture).stdout


def test_a_tunnel_that_may_hide_the_group_fails_whoever_asks_for_all(tool):
    signed = tool.signed(count=4)
    capture = [*signed, (signed[-1][0], gre(0x6558, signed[-1][1], fragment=0x2000))]
    for options in ["--strict"], ["--group", "239.1.1.1"]:
        tool.verify(capture, *options, status=1)


@pytest.mark.parametrize("first", [0x00, 0x44, 0x60])
def test_a_bare_pseudowire_to_any_address(tool, first):
    def wrap(frame):
        return TUNNELS["MPLS pseudowire, bare"](bytes([first]) + vxlan(frame)[1:])

    assert totals(tool.verify(wrapped(tool.signed(count=4), wrap))) == (4, 0)


def test_a_footer_inside_a_multicast_tunnel_is_the_inner_packets(tool):
    signed = tool.signed(count=4, options=("--trailer", "payload"))
    assert totals(tool.verify(wrapped(signed, TUNNELS["VXLAN to a group"]))) == (4, 0)


def test_two_taps_of_a_stream_that_repeats_a_payload(tool):
    sent = [packet if n % 3 else packets(1)[0] for n, packet in enumerate(packets(900))]
    signed = tool.sign(timed(sent, gap=100_000), "--scheme", "manifest")
    assert totals(tool.verify(twice(signed, MS), "--strict")) == (900, 900)


def test_feed_b_fills_a_gap_long_after(tool):
    feed = tool.signed(count=12_000, gap=10_000, size=20)
    lossy = [record for n, record in enumerate(feed, 1) if n not in (500, 501, 502, 900)]
    assert tool.verify(lossy)["missing"] == 4
    tool.verify(tool.merged(lossy, later(feed, 150 * MS)), "--strict")


def test_gaps_and_order_between_sessions(tool):
    parts = [later(tool.signed(count=20, size=100 + n), n * 100 * MS) for n in range(3)]
    whole = tool.verify(sum(parts, []), "--strict")
    assert whole["streams"][0]["restarts"] == 2
    headless = [r for n, r in enumerate(parts[1], 1) if n not in data_of(parts[1])[:5]]
    assert tool.verify(parts[0] + headless, "--strict", status=1)["missing"] == 5
    assert tool.verify(sum(parts[::-1], []), "--strict", status=1)["reordered"] == 2


def test_a_block_that_swallows_the_next_is_refused(tool):
    data = bytearray(pcapng(tool.signed(count=4)))
    at = 28 + 32
    (first,) = struct.unpack_from("<I", data, at + 4)
    (second,) = struct.unpack_from("<I", data, at + first + 4)
    struct.pack_into("<I", data, at + 4, first + second)
    assert "two lengths differ" in tool.verify(bytes(data), status=2)["error"]


def test_files_that_overlap_or_are_empty_are_pointed_out(tool):
    signed = tool.signed()
    names = tool.put(signed, "a"), tool.put(later(signed, MS), "b"), tool.put(b"", "c")
    result = tool.run("flowsig", "verify", "--trust", tool.key, *names)
    assert result.returncode == 0
    assert "c is empty" in result.stderr and "join them with mergecap" in result.stderr


def test_a_dictionary_past_the_memory_limit_is_refused(tool):
    data = bytearray(lzma.compress(pcap(tool.signed(count=4)), preset=0))
    # The first block's header: one filter, whose property is the dictionary's size.
    data[16] = 38
    struct.pack_into("<I", data, 20, zlib.crc32(data[12:20]))
    result = tool.text(bytes(data))
    assert result.returncode == 2 and "memory" in result.stderr


def test_sign_fails_if_it_signs_nothing(tool):
    result = tool.try_sign(wrapped(timed(packets(3)), vxlan))
    assert result.returncode == 2 and "nothing was signed" in result.stderr
    assert not (tool.folder / "signed.pcap").exists()


@pytest.mark.parametrize("scheme", ["tree", "manifest"])
def test_no_stale_fcs_is_left(tool, scheme):
    plain = timed(packets(9))
    checked = wrapped(plain, lambda frame: frame + struct.pack("<I", zlib.crc32(frame)))
    signed = tool.sign(checked, "--scheme", scheme)
    assert all(len(frame) == 14 + int.from_bytes(frame[16:18]) for _, frame in signed)
    captured = wrapped(signed, lambda frame: frame + struct.pack("<I", zlib.crc32(frame)))
    assert tool.verify(captured)["written"] == plain


@pytest.mark.parametrize("scheme", ["tree", "manifest"])
def test_gaps_and_reordering_are_told_and_fail_only_if_strict(tool, scheme):
    signed = tool.signed(scheme)
    middle = data_of(signed)[1:-1]
    cut = [record for n, record in enumerate(signed, 1) if n not in middle]
    backwards = [(when, frame) for (when, _), (_, frame) in zip(signed, signed[::-1], strict=True)]
    for capture, words in (cut, "gaps: 198 missing"), (backwards, "reordering: 199 out of"):
        result = tool.text(capture)
        assert result.returncode == 0 and words in result.stdout
        assert "  first signed at 20" in result.stdout
        (stream,) = tool.verify(capture, "--strict", status=1)["streams"]
        assert (
            stream["verdict"] == "failed" and stream["first_signed_ns"] <= stream["last_signed_ns"]
        )


def test_a_group_that_is_named_must_be_there_and_verify(tool):
    signed = tool.signed()
    rewritten = signed + timed(packets(50, dst="239.2.2.2"), start=signed[-1][0])
    tool.verify(rewritten, "--group", "239.1.1.1:5004", "--group=239.1.0.0/16")
    assert tool.verify(rewritten, "--group", "239.0.0.0/8:5004", status=1)["failed"] == 50
    report = tool.verify(signed, "--group", "239.1.1.1", "--group", "239.1.1.1:5006", status=1)
    assert report["absent"] == ["239.1.1.1:5006"]
    for words, cause in (["--group", "10.0.0.1"], "not multicast"), (["--strict=no"], "no value"):
        result = tool.text(signed, *words)
        assert result.returncode == 2 and cause in result.stderr


def test_a_filter_by_port_is_pointed_out(tool):
    tool.put(tool.signed("manifest"))
    tool.shell("tcpdump", "-Z", "root", "-r", "in.pcap", "-w", "port.pcap", "port 5004")
    result = tool.run("flowsig", "verify", "--trust", tool.key, "port.pcap")
    assert result.returncode == 1 and "port 4780 is missing" in result.stdout


@pytest.mark.parametrize("seed", range(12))
def test_no_way_of_keeping_a_capture_changes_its_verdict(tool, seed):
    source = random.Random(seed)
    options = "--hash", source.choice(["sha256", "blake3"])
    signed = tool.signed(SCHEMES[seed % 2], 300, source.choice([10_000, MS]), options)
    altered = flipped(signed, source.choice(data_of(signed)), 42 + source.randrange(199))
    for records, expected in (signed, 0), (altered, 1):
        if source.random() < 0.5:
            records = twice(records, source.randrange(95) * MS)
        if source.random() < 0.5:
            records = wrapped(records, source.choice(list(TUNNELS.values())))
        capture = pcap(records)
        if source.random() < 0.5:
            capture = tool.merged(records, later(records, source.randrange(300) * MS))
        for old in tool.folder.glob("tv.pcap*"):
            old.unlink()
        names = tool.split(capture, source.choice([50, 333, 10**6]))
        for name in source.sample(names, len(names) // 2):
            tool.compress(name, source.choice(COMPRESSORS))
        assert tool.files(*names)[0] == expected
