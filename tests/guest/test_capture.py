# SPDX-License-Identifier: GPL-2.0
"""Between the module and the offline tools, in both directions."""

import json
import subprocess
import time

import dpkt
import pytest
from harness.daemon import Identity
from harness.frames import Datagram
from harness.sockets import payloads
from harness.target import Target, frame
from harness.wait import wait_until


def frames_of(path):
    """Those that tcpdump has written so far."""
    try:
        with path.open("rb") as file:
            return [data for _, data in dpkt.pcap.Reader(file)]
    except (FileNotFoundError, dpkt.UnpackError):
        return []


def verify(host, key, path, *options):
    result = host.flowsig("-j", "verify", "--trust", key, *options, path, check=False)
    return result.returncode, json.loads(result.stdout)


@pytest.mark.parametrize("flow", ["tree", "manifest"])
def test_tcpdump_of_the_module_verifies_offline(lab, version, flow, tmp_path):
    channel, data = lab.channel(version, flow), payloads(16)
    live, out, altered = (tmp_path / name for name in ("live", "out", "altered"))
    options = f"-i eth0 -U --immediate-mode -Z root -w {live} udp and dst {channel.group}"
    with lab.plain.spawn("tcpdump", *options.split(), stderr=subprocess.PIPE) as tcpdump:
        try:
            assert any(b"listening on" in line for line in tcpdump.stderr)
            channel.send(data)
            wait_until(lambda: any(data[-1] in f for f in frames_of(live)), "the last packet")
        finally:
            tcpdump.terminate()

    trust = (lab.plain, lab.identity.public)
    status, report = verify(*trust, live, "--max-age", "120s", "--write", out)
    assert (status, report["counters"]["verified"], report["failures"]) == (0, 16, [])
    assert bool(report["counters"]["manifests"]) == (flow == "manifest")
    written = [Datagram.parse(f) for f in frames_of(out)]
    assert [(packet.payload, packet.surplus) for packet in written] == [(d, b"") for d in data]

    (number,) = (n for n, f in enumerate(frames_of(live), 1) if data[5] in f)
    altered.write_bytes(live.read_bytes().replace(data[5], data[5][:-1] + bytes([data[5][-1] ^ 1])))
    status, report = verify(*trust, altered, "--max-age", "120s")
    assert (status, [failure["packet"] for failure in report["failures"]]) == (1, [number])


def test_live_receiver_refuses_a_capture_signed_offline(lab, tmp_path):
    identity = Identity()
    target = lab.closing(Target(lab, main={"trust": identity.public}))
    plain, signed = tmp_path / "plain", tmp_path / "signed"
    with plain.open("wb") as file:
        writer = dpkt.pcap.Writer(file)
        for payload in payloads(4):
            writer.writepkt(frame(target.template(4).replace(payload=payload).ip()), time.time())
    lab.plain.flowsig("sign", "--identity", identity.path, plain, signed)
    assert verify(lab.plain, identity.public, signed)[0] == 0

    tally = target.tally()
    target.wire.inject(frames_of(signed))
    target.daemon.wait_for("never accepted live")
    tally.expect(unknown_session=4)
    assert not target.take(0)
