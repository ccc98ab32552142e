# SPDX-License-Identifier: GPL-2.0
"""The programs as a user runs them, in the ways that need neither root nor the module."""

import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("FLOWSIG_BUILD", "build")


@pytest.fixture
def run(tmp_path):
    def run(program, *args, **options):
        options = {"stdout": subprocess.PIPE, "cwd": tmp_path} | options
        command = [BUILD / program, *args]
        return subprocess.run(
            command, stderr=subprocess.PIPE, text=True, errors="replace", timeout=60, **options
        )

    return run


@pytest.fixture
def key(run):
    """The public key of a new identity in id.key."""
    result = run("flowsig", "keygen", "id.key")
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


@pytest.fixture
def check(run, tmp_path, key):
    """Runs `flowsig check` on a config, in which KEY stands for a public key."""

    def check(text):
        (tmp_path / "a.conf").write_bytes(text.replace("KEY", key).encode())
        return run("flowsig", "check", "a.conf")

    return check
