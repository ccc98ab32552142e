# SPDX-License-Identifier: GPL-2.0
"""The systemd unit, as systemd-analyze reads it. test_boot.py starts it."""

import json
import re
import shutil

import pytest
from system import run

UNIT = "lib/systemd/system/flowsig.service"
DEBUG = {"SYSTEMD_LOG_LEVEL": "debug"}


@pytest.fixture(scope="module")
def root(unpacked, tmp_path_factory):
    """The package beside systemd's own units, enabled together with a network manager."""
    root = tmp_path_factory.mktemp("root")
    shutil.copytree(unpacked, root, symlinks=True, dirs_exist_ok=True)
    for name in run("dpkg-query", "-L", "systemd").stdout.splitlines():
        if re.match(r"(/usr)?/lib/systemd/system/.*\.\w+$", name) and not name.endswith(".d"):
            run("cp", "-P", "--parents", name, root, check=False)
    (root / "bin").mkdir(exist_ok=True)
    shutil.copy("/bin/sh", root / "bin")
    run("systemctl", f"--root={root}", "enable", "flowsig", "systemd-networkd")
    return root


def analyze(root, *args, **options):
    return run("systemd-analyze", f"--root={root}", *args, **options)


def verify(root, *args, **options):
    result = analyze(root, "verify", "--man=no", *args, **options)
    return result.stdout + result.stderr


def test_systemd_has_no_complaint(root):
    assert verify(root, "--recursive-errors=no", "flowsig.service") == ""


def test_boot_order(root):
    boot = verify(root, "multi-user.target", env=DEBUG)
    assert "ordering cycle" not in boot
    for unit in ("flowsig.service", "modprobe@flowsig.service", "network-pre.target"):
        assert f"Installed new job {unit}/start" in boot

    def order(unit):
        dump = verify(root, unit, env=DEBUG, check=False)  # networkd itself is not there
        return set(re.findall(r"^\s+((?:Before|After|Requires): \S+)", dump, re.M))

    ours = order("flowsig.service")
    assert {"Before: network-pre.target", "After: modprobe@flowsig.service"} <= ours
    assert "After: nftables.service" in ours
    assert not ours & {"After: sysinit.target", "Requires: modprobe@flowsig.service"}
    assert "After: network-pre.target" in order("systemd-networkd.service")


def test_stack_is_not_executable(root):
    """One assembly file without the note would make it so, and the unit would refuse threads."""
    assert re.search(r"GNU_STACK.* RW ", run("readelf", "-lW", root / "usr/sbin/flowsigd").stdout)


def test_confinement(root):
    options = "--offline=yes", "--json=short", "--threshold=25"
    report = analyze(root, "security", *options, root / UNIT)
    exposed = {row["name"] for row in json.loads(report.stdout) if row["set"] is False}
    capabilities = {name for name in exposed if name.startswith("CapabilityBoundingSet")}
    assert capabilities == {"CapabilityBoundingSet=~CAP_NET_ADMIN"}
