# SPDX-License-Identifier: GPL-2.0
"""Three boots of one machine, with systemd as init. booted/ has what each of them checks."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from system import BOTH, ENV, ROOT, repack, run

BOOTED = Path(__file__).with_name("booted")
MODULES = """virtio_pci virtio_blk 9pnet_virtio 9p overlay ext4 bridge veth sha256_ssse3
    nf_tables nft_ct nft_fib_inet nf_defrag_ipv6""".split()
# Of the host's files the guest must neither mount the disks, run the timers nor empty /tmp.
APPEND = """flowsig_guest=1 mitigations=off fstab=no systemd.mask=timers.target
    systemd.mask=systemd-tmpfiles-setup.service"""


@pytest.fixture(scope="module")
def kernel():
    """6.12 with few modules, since DKMS runs depmod, which reads every one."""
    whole = Path(run(ROOT / "scripts/kernel", "6.12").stdout.strip())
    (release,) = os.listdir(whole / "lib/modules")
    few, modules = whole.with_name("6.12-few"), Path("lib/modules", release)
    shutil.rmtree(few, ignore_errors=True)
    listing = run("/sbin/modprobe", "-d", whole, "-S", release, "--show-depends", "-a", *MODULES)
    paths = [Path(line.split()[1]) for line in listing.stdout.splitlines() if "insmod" in line]
    for path in (*paths, *(whole / modules).glob("modules.*")):
        copy = few / path.relative_to(whole)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copy)
    (few / modules / "build").symlink_to(whole / "build")
    (few / "vmlinuz").symlink_to(whole / "vmlinuz")
    run("/sbin/depmod", "-b", few, release)
    return few


@pytest.fixture(scope="module")
def machine(kernel, debs, packages, tmp_path_factory):
    folder = tmp_path_factory.mktemp("machine")
    for name in BOTH:
        repack(packages[name], folder)
    run("/sbin/mkfs.ext4", "-q", folder / "disk", "2G")
    settings = {"GUEST_DISK": folder / "disk", "GUEST_INIT": BOOTED / "init"}
    settings |= {"GUEST_APPEND": " ".join(APPEND.split()), "GUEST_TIMEOUT": "3600"}
    inside = f"FLOWSIG_DEBS={debs}", f"FLOWSIG_NEXT_DEBS={folder}", "FLOWSIG_BUILD=/usr/bin"
    inside += f"PYTHONPATH={ROOT / 'tests/guest'}", "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1"
    pytest = "/usr/bin/python3", "-m", "pytest", "-xv", "--color=no", "-p", "no:cacheprovider"

    def boot(stage):
        command = ROOT / "scripts/guest", kernel, "env", *inside, *pytest, BOOTED / f"{stage}.py"
        return subprocess.run(command, env=ENV | settings, cwd=ROOT).returncode

    return boot


@pytest.mark.parametrize("stage", ["install", "upgrade", "purge"])
def test_boot(machine, stage):
    assert machine(stage) == 0
