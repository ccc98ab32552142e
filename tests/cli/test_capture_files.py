# SPDX-License-Identifier: GPL-2.0
"""Captures as people have them, bad ones, and output that is whole or absent."""

import contextlib
import ipaddress
import os
import pty
import resource
import signal
import struct
import subprocess
import time
from pathlib import Path

import dpkt
import pytest
from captures import (
    ETHERNET,
    RAW,
    SLL,
    SLL2,
    YEARS_AGO,
    Tool,
    packets,
    parse,
    pcap,
    pcapng,
    timed,
)

BUILD = Path(__file__).resolve().parents[2] / os.environ.get("FLOWSIG_BUILD", "build")
RECORDS = timed(packets(5) + packets(5, version=6))


@pytest.fixture
def tool(run, tmp_path, key):
    return Tool(run, tmp_path, key)


def outputs(tool):
    return [path.name for path in tool.folder.iterdir() if "key" not in path.name]


@pytest.mark.parametrize("nano", [False, True])
def test_formats_and_byte_orders(tool, nano):
    records = timed(packets(5), start=YEARS_AGO + (123 if nano else 0))
    for form in (pcap, pcapng):
        for order in "<>":
            signed = tool.sign(form(records, order=order, nano=nano))
            assert tool.verify(form(signed, order=order, nano=nano))["written"] == records


@pytest.mark.parametrize(
    ("link", "tags"),
    [(ETHERNET, [0x8100]), (ETHERNET, [0x88A8, 0x8100]), (SLL, []), (SLL2, []), (RAW, [])],
)
def test_link_layers(tool, link, tags):
    records = timed(packets(5) + packets(5, version=6), link=link, tags=tags)
    signed = tool.sign(pcap(records, link))
    assert tool.verify(pcap(signed, link))["written"] == records


def test_times_after_2038_and_link_padding_are_kept(tool):
    records = [(when, frame.ljust(60, b"\0")) for when, frame in timed(packets(4, 3), 3 * 10**18)]
    assert tool.verify(tool.sign(records))["written"] == records


def test_unfinished_checksums(tool):
    good = packets(4) + packets(4, version=6)
    signed = tool.sign(timed([packet.replace(udp_checksum=0x1234) for packet in good]))
    offloaded = []
    for when, frame in signed:
        at = 40 if frame[12] == 8 else 60
        offloaded.append((when, frame[:at] + b"\x12\x34" + frame[at + 2 :]))
    assert tool.verify(offloaded)["written"] == timed(good)
    # Under a manifest nothing else changes, so these are the signer's own checksums.
    listed = tool.sign(timed([p.replace(udp_checksum=1) for p in good]), "--scheme", "manifest")
    assert set(timed(good)) < set(listed)


def is_multicast_udp(frame, link):
    ip = (dpkt.sll.SLL if link == SLL else dpkt.ethernet.Ethernet)(frame).data
    return isinstance(ip.data, dpkt.udp.UDP) and ipaddress.ip_address(ip.dst).is_multicast


@pytest.mark.parametrize(
    ("name", "count"),
    [("babel-ipv6-sll", 21), ("ptp", 5), ("rtp-mpegts-vlan", 16), ("c37118-UNICAST", 0)],
)
def test_samples(tool, name, count):
    if "FLOWSIG_SAMPLES" not in os.environ:
        pytest.skip("FLOWSIG_SAMPLES is not set")
    data = Path(os.environ["FLOWSIG_SAMPLES"], "captures", f"{name}.pcap").read_bytes()
    result = tool.try_sign(data)
    if not count:
        assert result.returncode == 2 and "no multicast UDP" in result.stderr
        assert tool.verify(data, status=1)["counters"]["verified"] == 0
        return
    assert result.returncode == 0
    report = tool.verify((tool.folder / "signed.pcap").read_bytes())
    assert report["counters"]["verified"] == count
    multicast = [record for record in parse(data) if is_multicast_udp(record[1], data[20])]
    for (when, frame), (kept, written) in zip(multicast, report["written"], strict=True):
        # Only a checksum that offload left unfinished may differ.
        assert (when, len(frame)) == (kept, len(written))
        assert sum(a != b for a, b in zip(frame, written, strict=True)) <= 2


def test_pipes(tool):
    def pipe(data, *args):
        command = [BUILD / "flowsig", *args]
        return subprocess.run(command, input=data, capture_output=True, cwd=tool.folder, check=True)

    signed = pipe(pcapng(RECORDS), "sign", "--identity", "id.key", "-", "-")
    verified = pipe(signed.stdout, "verify", "--trust", tool.key, "--write", "-", "-")
    assert parse(verified.stdout) == RECORDS
    assert verified.stderr.endswith(b"good: 10 verified, 0 failed\n")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty"),
        (b"not a capture at all, just some text", "not a pcap or pcapng capture"),
        (b"\x1f\x8b\x08\x00" + bytes(9), "in.pcap: "),
        (pcap([])[:10], "cut off in its header"),
        (pcap(RECORDS)[:-5], "cut off after packet 9"),
        (pcap(RECORDS[:1]) + bytes(7), "cut off after packet 1"),
        (pcapng(RECORDS)[:-9], "cut off after packet 9"),
        (pcap([]) + struct.pack("<4I", 0, 0, 2**30, 2**30), "cannot be read after packet 0"),
        (pcap([], link=105), "link type 105"),
        (pcap(RECORDS, snap=96), "snap length"),
        (pcap(RECORDS, snap=30), "snap length"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_captures_name_the_cause_and_leave_the_output(tool, data, cause):
    (tool.folder / "old").write_text("precious")
    for result in (tool.try_sign(data, out="old"), tool.text(data, "--write", "old")):
        assert result.returncode == 2
        assert cause in result.stderr
        assert "good" not in result.stdout
    assert sorted(outputs(tool)) == ["in.pcap", "old"]
    assert (tool.folder / "old").read_text() == "precious"


def test_cut_off_capture_is_reported_as_far_as_it_goes(tool):
    report = tool.verify(pcap(tool.sign(RECORDS))[:-1], status=2)
    assert report["counters"]["verified"] == 9
    assert "cut off" in report["error"]


def test_snap_length_matters_only_in_signed_streams(tool):
    signed = tool.sign(timed(packets(4)))
    tool.verify(pcap(signed + timed(packets(2, 3000, dst="239.9.9.9")), snap=1600))
    report = tool.verify(pcap(signed + timed(packets(2, 3000)), snap=1600), status=2)
    assert "snap length" in report["failures"][0]["reason"]


def test_never_overwrites_the_input_or_the_identity(tool):
    identity = (tool.folder / "id.key").read_bytes()
    (tool.folder / "link").symlink_to("in.pcap")
    for result, cause in [
        (tool.try_sign(RECORDS, out="./in.pcap"), "also the input"),
        (tool.try_sign(RECORDS, out="link"), "also the input"),
        (tool.try_sign(RECORDS, out="id.key"), "is an identity"),
        (tool.try_sign(RECORDS, out="absent/x"), "No such file"),
        (tool.text(RECORDS, "--write", "in.pcap"), "also the input"),
    ]:
        assert result.returncode == 2
        assert cause in result.stderr
    assert tool.get("in.pcap") == RECORDS
    assert (tool.folder / "id.key").read_bytes() == identity


def test_no_room_for_the_output(tool):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    for count in (60, 600):  # found on the last flush, and while writing
        result = tool.try_sign(timed(packets(count, 900)), preexec_fn=limit)
        assert result.returncode == 2
        assert "cannot write signed.pcap: File too large" in result.stderr
        assert outputs(tool) == ["in.pcap"]
    assert "No space left" in tool.try_sign(RECORDS, out="/dev/full").stderr


@contextlib.contextmanager
def reading(tool, **options):
    """A verifier that has opened its output, and waits for more input."""
    command = [BUILD / "flowsig", "verify", "--trust", tool.key, "--write", "out", "-"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "bufsize": 0}
    with subprocess.Popen(command, cwd=tool.folder, **pipes, **options) as process:
        process.stdin.write(pcap(RECORDS))
        while not outputs(tool):
            assert process.poll() is None
            time.sleep(0.005)
        yield process


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_signal_leaves_nothing(tool, how):
    with reading(tool, preexec_fn=lambda: signal.signal(how, signal.SIG_DFL)) as process:
        process.send_signal(how)
        assert process.wait(10) == -how
    assert not outputs(tool)


def test_progress_only_on_a_terminal(tool):
    ours, theirs = pty.openpty()
    with open(tool.folder / "key.log", "w") as log:
        for stderr in (theirs, log):
            with reading(tool, stderr=stderr) as process:
                time.sleep(0.25)
                process.stdin.write(pcap(RECORDS * 30)[24:])
            (tool.folder / "out").unlink()
    os.close(theirs)
    assert b"\r256 packets, 0 MB" in os.read(ours, 1000)
    os.close(ours)
    assert not (tool.folder / "key.log").read_text()


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("sign in.pcap x", "usage: flowsig sign --identity FILE"),
        ("sign --identity id.key in.pcap", "usage: flowsig sign"),
        ("sign --identity absent in.pcap x", "absent does not exist"),
        ("sign --identity id.key --signature hors in.pcap x", "no evidence"),
        ("sign --identity id.key --scheme oak in.pcap x", "'oak' is not one of: tree"),
        ("sign --identity id.key --scheme each --degree 3 in.pcap x", "'degree'"),
        ("sign --identity id.key --mtu 10 in.pcap x", "mtu: "),
        ("sign --identity id.key --group 239.1.1.1:1 in.pcap x", "does not apply"),
        ("sign --identity id.key --colour blue in.pcap x", "unknown option --colour"),
        ("sign --identity id.key -j in.pcap -", "both need standard output"),
        ("verify in.pcap", "usage: flowsig [-j] verify --trust KEY"),
        ("verify in.pcap --trust", "--trust needs a value"),
        ("verify -x in.pcap", "unknown option -x"),
        ("verify --trust nonsense in.pcap", "trust: "),
        ("verify --trust KEY --until soon in.pcap", "until: "),
        ("verify --trust KEY --scheme tree in.pcap", "does not belong"),
        ("verify --trust-file absent in.pcap", "absent: No such file"),
        ("verify --trust KEY absent", "absent: No such file"),
        ("verify --trust KEY .", "Is a directory"),
    ],
)
def test_bad_usage(tool, command, cause):
    tool.put(RECORDS)
    result = tool.run("flowsig", *command.replace("KEY", tool.key).split())
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr
    assert outputs(tool) == ["in.pcap"]
