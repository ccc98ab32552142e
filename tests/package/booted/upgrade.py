# SPDX-License-Identifier: GPL-2.0
"""The second boot, as a receiver."""

import os
import re
from pathlib import Path

from machine import NETWORK_START, service, sh
from system import NEXT


def test_guard_and_flows_came_before_the_network(site):
    assert "chain guard" in NETWORK_START.read_text()
    assert "\nverify tv\n" in NETWORK_START.read_text()
    assert "notrack" in NETWORK_START.read_text()
    assert re.search(r"^sign out\n(  .*\n)*  session: \w+ of", NETWORK_START.read_text(), re.M)
    assert "ordering cycle" not in sh("journalctl -b _PID=1")
    assert not site.forgery_arrives()


def test_upgrade_opens_no_gap(site):
    # The sources are the same, and compiling them again would take minutes.
    sh("""xz -dcf "$(modinfo -n flowsig)" >/run/flowsig.ko
        echo 'MAKE[0]="cp /run/flowsig.ko ."' >/etc/dkms/flowsig.conf""")
    pid, module = service("MainPID"), Path("/sys/module/flowsig").stat().st_ino
    with site.sender() as sender, site.stream(sender, site.here):
        sh("dpkg -i ./*.deb", cwd=os.environ["FLOWSIG_NEXT_DEBS"])
    assert service("ActiveState") == "active" and service("MainPID") != pid
    assert Path("/sys/module/flowsig").stat().st_ino == module
    assert sh("dkms status flowsig").startswith(f"flowsig/{NEXT},")
    assert sh("modinfo -F vermagic flowsig").startswith(os.uname().release)

    Path("/etc/modprobe.d/refuse.conf").write_text("blacklist flowsig\n")
