# SPDX-License-Identifier: GPL-2.0
"""The first boot: the README from its first command to its last, then the service at work."""

import os
import re
from pathlib import Path

import readme
from harness.daemon import Identity, section
from harness.network import run
from harness.wait import KEYGEN_TIMEOUT, wait_until
from machine import CONFIG, GROUP, KEY, PORT, public_key, service, sh, wait_for_another_daemon

CAP_NET_ADMIN = 12


def receiver_config():
    return readme.config("verify").replace(readme.KEY, public_key())


def test_systemd_is_init():
    assert Path("/proc/1/comm").read_text() == "systemd\n"


def test_install():
    """The guest has nftables and its kernel's headers, and no network to fetch them over."""
    command = (
        readme.block("make deb").splitlines()[1].replace("linux-headers-amd64 nftables", "--yes")
    )
    sh(command, cwd=Path(os.environ["FLOWSIG_DEBS"]).parents[1])
    assert sh("modinfo -F version flowsig").strip() == sh("flowsig --version").split()[1]
    assert (service("UnitFileState"), service("ActiveState")) == ("enabled", "inactive")


def test_sender(site):
    assert sh(readme.block("[sign tv]")).startswith(public_key())
    with site.peer(receiver_config()) as receiver:
        site.expect_stream(site.here, receiver)


def test_the_daemon_is_confined():
    status = Path(f"/proc/{service('MainPID')}/status").read_text()
    fields = dict(re.findall(r"^(\w+):\s*(.*)", status, re.M))
    assert int(fields["CapEff"], 16) == int(fields["CapBnd"], 16) == 1 << CAP_NET_ADMIN
    assert (fields["NoNewPrivs"], fields["Seccomp"]) == ("1", "2")
    inside = "nsenter", "--mount", "--target", service("MainPID")
    assert "Read-only" in run(*inside, "touch", "/etc/intruder", check=False).stderr
    assert run(*inside, "ls", "/run/systemd").stdout.split() in (["notify"], ["incoming", "notify"])


def test_own_rule(site):
    """It marks what the user `video` sends, and nothing else."""
    sh("useradd video -g video")
    sh(readme.block("nft add rule"))
    CONFIG.write_text(re.sub(r"group .*", "mark = 0x100000", readme.config("sign")))
    sh("systemctl restart flowsig")

    def signed():
        return site.here.show()["flows"][0]["counters"]["signed"]

    before, send = signed(), f"bash -c 'echo >/dev/udp/{GROUP}/{PORT}'"
    sh(f"{send}; setpriv --reuid video {send}")
    assert wait_until(lambda: signed() - before, "a signed packet") == 1
    sh("nft delete table inet mine")


def test_the_sandbox_allows_tv_hors_and_evolving(site):
    identity = Identity("2s", "1d", folder="/var/lib/flowsig")
    keys = {"signature": "hors", "scheme": "each", "rate": 12, "slack": "1s"}
    keys |= {"group": f"{GROUP}:{PORT}", "identity": identity.path, "session_lifetime": "1m"}
    CONFIG.write_text(section("sign", "pmu", **keys))
    sh("systemctl restart flowsig")
    period = identity.period()
    with site.peer(readme.config("verify").replace(readme.KEY, identity.public)) as receiver:
        site.expect_stream(site.here, receiver)
    wait_until(lambda: identity.period() > period, "the identity to evolve", KEYGEN_TIMEOUT)


def test_receiver(site):
    shown = sh(readme.block("[verify tv]").replace(readme.KEY, public_key()))
    assert shown.startswith("verify tv\n")
    with site.sender() as sender, site.stream(sender, site.here):
        assert f"sender: {sender.address[4]}" in sh("flowsig show")


def test_reload_restart_crash_and_hang_lose_nothing(site):
    good = receiver_config()
    with site.sender() as sender, site.stream(sender, site.here):
        pid = service("MainPID")
        CONFIG.write_text(
            good + section("verify", "more", group="239.1.1.2:6000", trust=public_key())
        )
        sh("systemctl reload flowsig")
        wait_until(lambda: len(site.here.show()["flows"]) == 2, "the new flow")

        CONFIG.write_text(good + "colour = red\n")
        assert run("systemctl", "reload", "flowsig", check=False).returncode
        assert (service("MainPID"), len(site.here.show()["flows"])) == (pid, 2)

        CONFIG.write_text(good)
        for command in ("systemctl restart flowsig", "kill -KILL {}", "kill -STOP {}"):
            pid = service("MainPID")
            sh(command.format(pid))
            wait_for_another_daemon(pid)
    assert "Watchdog timeout" in sh("journalctl -b -u flowsig")


def test_a_sender_too_for_the_next_boot():
    CONFIG.write_text(
        receiver_config() + section("sign", "out", group="239.1.1.3:6000", identity=KEY)
    )
    sh(f"flowsig check {CONFIG}")
