# SPDX-License-Identifier: GPL-2.0
"""dpkg and DKMS install, upgrade and purge the packages, in a chroot."""

import os
import re
import shutil
from pathlib import Path

import pytest
from system import BOTH, NEXT, ROOT, System, repack, run

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="a chroot needs root")

KEY, CONFIG = "/var/lib/flowsig/studio.key", "/etc/flowsig/flowsig.conf"
RESTART = "deb-systemd-invoke try-restart flowsig.service"


@pytest.fixture(scope="module")
def installed(packages, tmp_path_factory):
    """A system with the headers of 6.12, both packages, and a sender's config."""
    kernel = Path(run(ROOT / "scripts/kernel", "6.12").stdout.strip())
    (release,) = os.listdir(kernel / "lib/modules")
    system = System(tmp_path_factory.mktemp("installed"), kernel)
    (system.shared / "next").mkdir()
    for name in BOTH:
        shutil.copy(packages[name], system.shared)
        repack(packages[name], system.shared / "next")
    system.sh(f"""
        rm -rf /lib/modules /boot/*
        mkdir -p /lib/modules/{release}/kernel
        ln -s {kernel}/build /lib/modules/{release}/build
        dpkg --force-unsafe-io -i /run/*.deb ||
            {{ cat /var/lib/dkms/flowsig/*/build/make.log; exit 1; }}
        flowsig keygen {KEY} >/run/public
        printf '[sign tv]\\ngroup = 239.1.1.1:5004\\nidentity = {KEY}\\n' >{CONFIG}
        cp /lib/modules/{release}/updates/dkms/flowsig.ko /run
        # Later builds would be of the same sources.
        echo 'MAKE[0]="cp /run/flowsig.ko ."' >/etc/dkms/flowsig.conf
    """)
    system.module = f"/lib/modules/{release}/updates/dkms/flowsig.ko"
    system.release, system.first_calls = release, system.calls()
    return system


@pytest.fixture
def system(installed, tmp_path):
    """A copy to change, in which the daemon seems to run on a module that suits it."""
    system = System(tmp_path, installed.kernel)
    for name in ("upper", "run"):
        shutil.rmtree(tmp_path / name)
        run("cp", "-a", installed.folder / name, tmp_path)
    system.script("flowsig", '[ "$1" = show ] || exec /usr/bin/flowsig "$@"')
    return system


def disruptions(system):
    """The calls that could unload the module, change the ruleset or end the daemon."""
    pattern = r"^(rmmod|nft|modprobe.* (-\w*r|--remove))|\b(stop|restart|kill)\b"
    return [call for call in system.calls() if re.search(pattern, call)]


def upgrade(system):
    return system.sh("dpkg --force-unsafe-io -i /run/next/flowsig_*.deb").stderr


def test_dkms_builds_and_signs_the_module(installed):
    def field(name):
        return run("/sbin/modinfo", "-F", name, installed.shared / "flowsig.ko").stdout.strip()

    assert field("vermagic").split()[0] == installed.release
    assert "sha_avx512" in field("parm")
    assert field("signer") == "DKMS module signing key"
    assert installed.has("/var/lib/dkms/mok.pub")


def test_install_enables_the_service(installed):
    assert installed.has("/etc/systemd/system/sysinit.target.wants/flowsig.service")
    assert "deb-systemd-invoke start flowsig.service" in installed.first_calls


def test_programs_work_outside_the_checkout(installed):
    assert "[sign tv]" in installed.sh(f"flowsig check {CONFIG}").stdout
    assert installed.sh("stat -c %a /var/lib/flowsig").stdout == "700\n"


def test_upgrade_only_restarts_the_daemon(system, installed):
    system.sh("dpkg --force-unsafe-io -i /run/next/*.deb")
    assert disruptions(system) == [RESTART]
    assert "systemctl --system daemon-reload" in system.calls()[: system.calls().index(RESTART)]
    (status,) = system.sh("dkms status flowsig").stdout.splitlines()
    assert re.fullmatch(rf"flowsig/{NEXT}, {re.escape(installed.release)}, \w+: installed", status)
    assert system.has(installed.module)


def test_upgrade_keeps_the_daemon_that_suits_the_loaded_module(system):
    system.script("flowsig", "echo 'the module has interface version 1' >&2; exit 2")
    said = upgrade(system)
    assert disruptions(system) == []
    assert "interface version 1" in said and "Reboot to finish" in said


def test_upgrade_keeps_the_daemon_if_the_config_is_bad(system):
    system.sh(f"echo 'colour = red' >>{CONFIG}")
    said = upgrade(system)
    assert disruptions(system) == []
    assert f"{CONFIG}:4" in said and "left as it is" in said


def test_purge_keeps_identities(system, installed):
    kept = f"sha256sum {KEY} {CONFIG}; stat -c %a {KEY}"
    before = system.sh(kept).stdout
    system.sh("touch /var/lib/flowsig/0123456789abcdef.guard")
    said = system.sh(f"dpkg --purge {' '.join(BOTH)}").stdout
    assert disruptions(system) == ["deb-systemd-invoke stop flowsig.service"]
    assert "Keeping the identities" in said
    assert system.sh(kept).stdout == before
    assert not system.has("/var/lib/flowsig/0123456789abcdef.guard")
    left = system.sh(
        "find /usr/bin /usr/sbin /usr/src /lib/modules /lib/systemd /etc/systemd /var/lib/dkms "
        "-name '*flowsig*'"
    )
    assert not left.stdout
