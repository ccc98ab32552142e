# SPDX-License-Identifier: GPL-2.0
"""The packages, built once from a clone of the last commit. Nothing is installed on this host."""

import os
from pathlib import Path

import pytest
import readme
from system import BOTH, ROOT, run


@pytest.fixture(scope="session")
def debs(tmp_path_factory):
    """The folder that `make deb` filled."""
    if built := os.environ.get("FLOWSIG_DEBS"):
        return Path(built).resolve()
    clone = tmp_path_factory.mktemp("clone")
    run("git", "clone", "-q", ROOT.as_uri(), clone)
    run("bash", "-ec", readme.block("make deb").splitlines()[0], cwd=clone)
    assert not run("git", "status", "--porcelain", cwd=clone).stdout
    return clone / "build/deb"


@pytest.fixture(scope="session")
def tree(debs):
    """The sources, with the programs already built."""
    (changelog,) = debs.glob("*/debian/changelog")
    return changelog.parents[1]


@pytest.fixture(scope="session")
def packages(debs):
    return {path.name.split("_")[0]: path for path in debs.glob("*.deb")}


@pytest.fixture(scope="session")
def unpacked(packages, tmp_path_factory):
    root = tmp_path_factory.mktemp("unpacked")
    for name in BOTH:
        run("dpkg-deb", "-x", packages[name], root)
    return root
