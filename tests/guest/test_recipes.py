# SPDX-License-Identifier: GPL-2.0
"""The configs of docs/recipes.md, with the programs that they are for."""

import random
import re
import subprocess

import pytest
from harness import ROOT, video
from harness.daemon import Daemon
from harness.sockets import Listener
from harness.wait import settle, wait_until

pytestmark = [pytest.mark.exhaustive, pytest.mark.timed]


@pytest.fixture
def site(lab, tmp_path):
    """Starts both configs of a folder, on hosts of their own."""

    def start(folder):
        hosts = lab.add_hosts("source", "sink")
        (tmp_path / "trusted.keys").write_text(lab.identity.public + "\n")
        for host, end in zip(hosts, ("sender", "receiver"), strict=True):
            text = (ROOT / "examples" / folder / f"{end}.conf").read_text()
            text = text.replace("/var/lib/flowsig/sender.key", str(lab.identity.path))
            Daemon(host, text.replace("/etc/flowsig/", f"{tmp_path}/"))
        return hosts

    return start


def background(lab, host, log, command):
    with log.open("w") as out:
        process = host.spawn(*command.split(), stdout=out, stderr=subprocess.STDOUT)
    lab.cleanup.callback(process.wait)
    lab.cleanup.callback(process.kill)


def expect_all_arrives(lab, sender, receiver, group, ports, options):
    pairs = [
        [lab.closing(Listener(host, group, port)) for host in (lab.plain, receiver)]
        for port in ports
    ]
    sender.run(*video.FFMPEG, "-re", "-f", "lavfi", *options.split())
    for plain, verified in pairs:
        sent, got = plain.take(1) + plain.drain(), []
        settle(
            lambda v=verified, g=got: g.extend(v.drain()) or g, lambda g, s=sent: len(g) >= len(s)
        )
        assert got[: len(sent)] == sent
    (flow,) = receiver.show()["flows"]
    assert flow["counters"]["verified"] and not flow["counters"]["unsigned"]


def test_iptv_with_rtcp_and_fec(lab, site):
    options = "-i testsrc=size=320x240:duration=2 -c:v mpeg2video -q:v 2 -f rtp_mpegts"
    options += " -fec prompeg=l=4:d=4 rtp://239.10.1.7:5004"
    expect_all_arrives(lab, *site("iptv"), "239.10.1.7", (5004, 5005, 5006, 5008), options)


def test_aes67(lab, site):
    options = "-i sine=r=48000:d=0.5:samples_per_frame=48 -ac 2 -c:a pcm_s24be -f rtp"
    options += " rtp://239.69.1.1:5004"
    expect_all_arrives(lab, *site("aes67"), "239.69.1.1", [5004], options)


def test_ptp_follows_the_grandmaster_and_not_a_better_stranger(lab, site, tmp_path):
    master, follower = site("ptp")
    roles = {master: "--priority1 100", lab.forger: "--priority1 1 --masterOnly 1", follower: "-s"}
    for host, role in roles.items():
        command = f"ptp4l -m -S -i eth0 --free_running 1 --tx_timestamp_timeout 200 {role}"
        command += f" --logAnnounceInterval 0 --uds_address {tmp_path}/{host.name}.socket"
        background(lab, host, tmp_path / host.name, command)
    log = tmp_path / follower.name
    wait_until(lambda: re.search(r"path delay +-?[1-9]", log.read_text()), "a measurement", 90)
    assert len(set(re.findall(r"new foreign master (\S+)", log.read_text()))) == 1
    flow = next(flow for flow in follower.show()["flows"] if flow["direction"] == "verify")
    assert flow["counters"]["verified"] and flow["counters"]["unsigned"]


def test_file_distribution(lab, site, tmp_path):
    server, client = site("files")
    (tmp_path / "in").mkdir()
    (tmp_path / "image").write_bytes(random.Random(1).randbytes(300_000))
    background(lab, client, tmp_path / "log", f"uftpd -d -I eth0 -K ec:prime256v1 -D {tmp_path}/in")
    wait_until(lambda: "010404e6" in client.run("cat", "/proc/net/igmp").stdout.lower(), "uftpd")
    server.run(*"uftp -I eth0 -Y none -R 2000".split(), tmp_path / "image")
    assert (tmp_path / "in/image").read_bytes() == (tmp_path / "image").read_bytes()
    assert client.show()["flows"][0]["counters"]["verified"] > 200
