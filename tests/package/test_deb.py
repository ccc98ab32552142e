# SPDX-License-Identifier: GPL-2.0
"""What the packages hold."""

import re

import pytest
from system import files, run


def test_lintian(debs, unpacked, tree):
    (changes,) = debs.glob("*.changes")
    assert not run("lintian", "--fail-on", "error,warning", changes).stdout
    assert not [name for name in files(unpacked) | files(tree / "debian") if "lintian" in name]


def test_one_version(packages, unpacked):
    version = run("dpkg-deb", "-f", packages["flowsig"], "Version").stdout.strip()
    for program in (unpacked / "usr/bin/flowsig", unpacked / "usr/sbin/flowsigd"):
        assert run(program, "--version").stdout == f"{program.name} {version}\n"
    dkms = unpacked / f"usr/src/flowsig-{version}/dkms.conf"
    assert f'PACKAGE_VERSION="{version}"' in dkms.read_text()


@pytest.mark.parametrize(
    "release, builds",
    [("5.4.0-200-generic", False), ("4.18.0-553.el8.x86_64", False)]
    + [(release, True) for release in ("5.10.0-33-amd64", "5.14.0-503.el9.x86_64")]
    + [(release, True) for release in ("6.1.0-40-amd64", "6.12.9", "7.0.1", "10.0.0")],
)
def test_kernels_that_dkms_builds_for(unpacked, release, builds):
    (dkms,) = unpacked.glob("usr/src/*/dkms.conf")
    pattern = re.search(r'BUILD_EXCLUSIVE_KERNEL="(.*)"', dkms.read_text())[1]
    assert bool(re.search(pattern, release)) == builds
