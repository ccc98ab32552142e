# SPDX-License-Identifier: GPL-2.0
"""Released interfaces that need a loaded module. tests/fixtures/README.md has the rules."""

import json
import os
import re
from pathlib import Path

from fixtures.observe import VERSIONS, expect_kept, pinned, save, shape
from harness.daemon import Daemon, section
from harness.direct import GROUP, PORT, Pair, new_session
from harness.monitor import Monitor
from harness.netlink import Attr
from harness.target import STUDIO, Target
from harness.timed import Station
from harness.trace import EVENT, Trace


def metrics(text):
    found = dict(re.findall(r"^# TYPE (\w+) (\w+)", text, re.M))
    for name, labels in re.findall(r"^(\w+)\{(.*)\}", text, re.M):
        found |= {f"{name} label {label}": True for label in re.findall(r'(\w+)="', labels)}
    return found


def test_interfaces_have_only_grown(lab, tmp_path):
    pair, target = Pair(lab), lab.closing(Target(lab, main={}))
    Station(lab, target, 4).start(Attr.BOUND).expect_delivery()
    monitor = lab.closing(Monitor(pair.receiver, tmp_path / "events", "-j"))
    pair.sign(new_session())
    keys = {"trust": f"{STUDIO.text} from 10.0.0.0/8 until @4000000000", "verify_level": 1}
    keys |= {"group": f"{GROUP[4]}:{PORT}", "allow_unsigned": f"10.0.0.0/8:{PORT}"}
    daemon = Daemon(pair.receiver, section("verify", "a", **keys))
    lab.closing(Trace(pair.receiver))

    found = metrics(pair.receiver.flowsig("metrics", "-c", daemon.config).stdout)
    found |= metrics(pair.sender.flowsig("metrics").stdout)
    for host in pair.sender, pair.receiver, target.host:
        found |= shape("show", host.show())
    found |= shape("health", json.loads(pair.sender.flowsig("-j", "health", check=False).stdout))
    for line in monitor.expect("flow_added.*\n").splitlines():
        found |= shape("monitor", json.loads(line))
    fields = re.findall(r"field:(.*) (?!common_)(\w+)(?:\[.*\])?;", (EVENT / "format").read_text())
    found |= {f"tracepoint {name}": kind for kind, name in fields}

    save(Path(os.environ["GUEST_OUT"], "loaded.json"), found)
    for version in VERSIONS:
        expect_kept(pinned(version, "loaded"), found)
