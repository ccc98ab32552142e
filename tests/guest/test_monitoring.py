# SPDX-License-Identifier: GPL-2.0
"""flowsig metrics and flowsig monitor."""

import json
import os
import subprocess
import time

import pytest
from harness import BUILD
from harness.daemon import section
from harness.direct import GROUP, PORT, Pair, flow_name, new_session, span, verify_flow
from harness.monitor import Monitor
from harness.netlink import Attr, Cmd
from harness.network import run
from harness.target import STUDIO
from reference import signer

AWKWARD = b'a"} 1\n\x1b[2J\xff\\'


def samples(text):
    lines = (line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#"))
    return {name: float(value) for name, value in lines}


def add_awkward_flow(host):
    host.netlink.request(
        Cmd.FLOW_SET, verify_flow(groups=span("239.250.9.9", 6000)) | {Attr.NAME: AWKWARD + b"\0"}
    )


def test_metrics(lab, tmp_path):
    pair, session, rival = Pair(lab), new_session(), signer.Identity("rival")
    pair.verify(session)
    pair.sign(session)
    pair.expect_delivery(pair.socket(4), pair.listen(4))
    add_awkward_flow(pair.receiver)
    retired = f"{rival.text} until @{int(time.time()) + 5000}"
    trust = [f"{STUDIO.text} from 10.0.0.0/8", f"{STUDIO.text} from fd00::/8", retired]
    config = tmp_path / "flowsig.conf"
    config.write_text(
        section("verify", "main", group=f"{GROUP[4]}:{PORT}", trust=trust)
        + section("sign", "out", group="239.250.9.8:6000", identity=lab.identity.path)
    )

    text = pair.receiver.flowsig("metrics", "-c", config).stdout
    run(os.environ["PROMTOOL"], "check", "metrics", input=text)
    got, main = samples(text), 'flow="main",direction="verify"'
    assert len(got) == sum(not line.startswith("#") for line in text.splitlines())
    assert got[f'flowsig_packets_total{{{main},outcome="verified"}}'] == 8
    assert got[f'flowsig_packets_total{{{main},outcome="forged"}}'] == 0
    assert got[f'flowsig_lost{{flow="{AWKWARD.hex()}",direction="verify"}}'] == 0
    assert got["flowsig_verify_sessions"] == 1
    added = pair.receiver.show()["flows"][1]["added_bytes"]
    assert got[f"flowsig_added_bytes_total{{{main}}}"] == added > 0

    studio = f'{main},identity="{STUDIO.fingerprint[:8].hex()}"'
    left = got[f'flowsig_session_remaining_seconds{{{studio},session="{session.id.hex()}"}}']
    assert 3000 < left < 3600
    identity = "flowsig_identity_remaining_seconds"
    assert got[f"{identity}{{{studio}}}"] == float("inf")
    assert 4400 < got[f'{identity}{{{main},identity="{rival.fingerprint[:8].hex()}"}}'] <= 5000
    (own,) = (value for name, value in got.items() if name.startswith(f'{identity}{{flow="out"'))
    assert 9 < own / (365 * 86400) < 100


def test_a_bad_config_does_not_cost_the_counters(lab):
    result = lab.plain.flowsig("metrics", "-c", "/nonexistent", check=False)
    assert result.returncode == 2 and "No such file" in result.stderr
    assert samples(result.stdout)["flowsig_verify_sessions"] == 0


def test_any_name_stays_text(lab):
    (host,) = lab.add_hosts("awkward")
    add_awkward_flow(host)
    assert host.flowsig("show").stdout.startswith(f"verify {AWKWARD.hex()}\n")
    assert [flow["name"] for flow in host.show()["flows"]] == [AWKWARD.hex()]


def test_monitor(lab, tmp_path):
    pair, session = Pair(lab), new_session()
    monitor = lab.closing(Monitor(pair.receiver, tmp_path / "events"))
    pair.verify(session)
    monitor.expect(r"Z flow_added \[verify main\]\n")
    monitor.expect(f"session_added {session.id.hex()} of {STUDIO.fingerprint[:8].hex()}")

    pair.listen(4)
    (packet,) = session.sign([pair.template(4).replace(payload=b"genuine")])
    pair.inject([packet.replace(payload=b"altered")])
    monitor.expect(r"packets_failed \[verify main\] 1 forged\n")
    monitor.expect(r"problem \[verify main\] no packet matches its proof")

    pair.receiver.flowsig("mode", "main", "monitor")
    monitor.expect(r"flow_changed \[verify main\]")
    pair.receiver.netlink.request(Cmd.FLOW_DEL, flow_name("main", 1))
    monitor.expect(r"flow_removed \[verify main\]")
    pair.receiver.netlink.request(Cmd.FLUSH, {})
    monitor.expect(f"session_removed {session.id.hex()}")


def test_monitor_limits_its_rate(lab, tmp_path):
    (host,) = lab.add_hosts("busy")
    for index in range(60):
        host.netlink.request(Cmd.FLOW_SET, verify_flow(f"f{index}", span(f"239.250.9.{index}")))
    monitor = lab.closing(Monitor(host, tmp_path / "events", "-j"))
    host.netlink.request(Cmd.FLUSH, {})
    events = [json.loads(line) for line in monitor.expect("more events.*\n").splitlines()]
    assert [event["event"] for event in events] == ["started", *["flow_removed"] * 50, "suppressed"]
    assert (events[1]["direction"], events[1]["flow"]) == ("verify", "f0")
    assert (events[-1]["flow"], events[-1]["text"]) == (None, "10 more events")


@pytest.mark.parametrize("command", ["monitor", "metrics"])
def test_full_output_is_an_error(lab, command):
    with open("/dev/full", "w") as full:
        process = lab.plain.spawn(BUILD / "flowsig", command, stdout=full, stderr=subprocess.PIPE)
    _, errors = process.communicate(timeout=60)
    assert process.returncode == 2 and b"cannot write the output" in errors
