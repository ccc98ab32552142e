# SPDX-License-Identifier: GPL-2.0
"""What flowsigd tells systemd, and that it needs no more than its unit grants."""

import os
import re
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

from harness import BUILD, ROOT
from harness.daemon import Identity, section
from harness.guarded import both, verify
from harness.wait import KEYGEN_TIMEOUT, TIMEOUT, settle

UNIT = (ROOT / "packaging/flowsig.service.in").read_text()
PING, READY = "WATCHDOG=1", "READY=1\nSTATUS="


class Service:
    """Runs the daemon with the unit's capabilities, and listens in systemd's place."""

    def __init__(self, host, config):
        folder = Path(tempfile.mkdtemp())
        self.host, self.config = host, folder / "flowsig.conf"
        self.config.write_text(config)
        self.sock = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.sock.bind(str(folder / "notify"))
        names = re.search(r"^CapabilityBoundingSet=(.*)", UNIT, re.M)[1].lower().split()
        granted = "".join(f",+{name.removeprefix('cap_')}" for name in names)
        self.process = host.spawn(
            *("setpriv", "--no-new-privs", f"--bounding-set=-all{granted}", BUILD / "flowsigd"),
            *("-c", self.config, "--state", folder / "state"),
            env=os.environ | {"NOTIFY_SOCKET": str(folder / "notify"), "WATCHDOG_USEC": "1000000"},
            stderr=subprocess.DEVNULL,
        )

    def hear(self, timeout=KEYGEN_TIMEOUT):
        self.sock.settimeout(timeout)
        return self.sock.recv(4096).decode()

    def news(self):
        """The next message that is not a ping."""
        return settle(self.hear, lambda message: message != PING, KEYGEN_TIMEOUT)

    def reload(self, config):
        self.config.write_text(config)
        self.process.send_signal(signal.SIGHUP)
        assert re.fullmatch(r"RELOADING=1\nMONOTONIC_USEC=\d+", self.news())
        return self.news()

    def flows(self):
        return {flow["name"] for flow in self.host.show()["flows"]}

    def close(self):
        self.process.kill()
        self.process.wait()
        self.sock.close()


def start(lab, config):
    service = lab.closing(Service(lab.add_hosts("service")[0], config))
    assert service.news() == READY
    return service


def test_ready_means_guarded_and_signing(lab):
    sign = section("sign", "out", group=both(2, 7010), identity=Identity().path)
    service = start(lab, sign + verify("in", group=both(1, 7000)))
    assert service.host.netlink.sessions()
    assert service.flows() == {"in", "out"}
    assert "chain guard" in service.host.run(*"nft list table inet flowsig".split()).stdout


def test_reload_watchdog_and_stop(lab):
    service = start(lab, verify("old", group=both(1, 7000)))
    assert [service.hear(TIMEOUT) for _ in range(3)] == [PING] * 3

    assert service.reload("[verify") == READY + "The last reload failed"
    assert service.flows() == {"old"}
    assert service.reload(verify("new", group=both(1, 7000))) == READY
    assert service.flows() == {"new"}

    service.process.terminate()
    assert service.news() == "STOPPING=1"
    assert service.process.wait(4 * TIMEOUT) == 0
    assert service.flows() == {"new"}
