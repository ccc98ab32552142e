# SPDX-License-Identifier: GPL-2.0
"""Unchanged applications, and the payloads of real captures."""

import re
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import samples, video
from harness.wait import wait_until


def test_ffmpeg(lab, version):
    channel = lab.channel(version)
    recorder = lab.closing(video.Recorder(lab.receiver, channel))
    plain, tally = channel.listen(lab.plain), channel.tally()
    recorder.wait_joined()
    sent = video.broadcast(channel, seconds=2)
    assert len(sent) > 100_000
    assert recorder.recording(len(sent)) == sent
    datagrams = plain.drain()
    assert b"".join(datagrams) == sent
    tally.expect(verified=len(datagrams))


def test_iperf(lab, version):
    channel = lab.channel(version)
    common = ["iperf", "-u", "-p", channel.port] + (["-V"] if version == 6 else [])
    report = Path(tempfile.mkdtemp(), "report")
    with report.open("w") as out:
        server = lab.receiver.spawn(
            *common, "-s", "-B", channel.group, stdout=out, stderr=subprocess.STDOUT
        )
    lab.cleanup.callback(server.wait)
    lab.cleanup.callback(server.kill)
    wait_until(lambda: video.has_joined(lab.receiver, channel), "iperf to join")
    verified, plain = channel.listen(), channel.listen(lab.plain)

    lab.sender.run(*common, "-c", channel.group, "-b", "1M", "-n", "150K")
    summary = wait_until(lambda: re.search(r"(\d+)/ *(\d+) +\(", report.read_text()), "a report")
    lost, total = map(int, summary.groups())
    assert lost == 0
    assert total >= 100
    assert "out-of-order" not in report.read_text()
    # iperf repeats its last datagram, so more may follow.
    assert verified.take(total)[:total] == plain.take(total)[:total]


@pytest.mark.parametrize("name", ["rtp-mpegts-vlan", "ptp", "babel-ipv6-sll", "c37118-UNICAST"])
def test_captured_payloads(lab, version, name):
    data = samples.udp_payloads(name)
    assert len(data) >= 5
    channel = lab.channel(version)
    verified, plain, tally = channel.listen(), channel.listen(lab.plain), channel.tally()
    channel.send(data)
    assert verified.take(len(data)) == data
    assert plain.take(len(data)) == data
    tally.expect(verified=len(data))
