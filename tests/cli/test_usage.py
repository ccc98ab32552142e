# SPDX-License-Identifier: GPL-2.0
"""Options, commands and exit statuses."""

import re

import pytest


@pytest.mark.parametrize("program", ["flowsig", "flowsigd"])
def test_help_and_version(run, program):
    usage, version = run(program, "--help"), run(program, "--version")
    assert (usage.returncode, version.returncode) == (0, 0)
    assert usage.stdout.startswith(f"Usage: {program} ")
    assert re.fullmatch(rf"{program} \d+\.\d+\.\d+\n", version.stdout)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("flowsig frobnicate", "unknown command 'frobnicate'"),
        ("flowsig --frobnicate", "--help"),
        ("flowsig keygen", "keygen FILE"),
        ("flowsig pubkey a b", "pubkey FILE"),
        ("flowsig -j check a", "usage: flowsig check FILE"),
        ("flowsig metrics now", "metrics [-c FILE]"),
        ("flowsig -j metrics", "usage: flowsig metrics"),
        ("flowsig mode tv", "FLOW monitor|enforce"),
        ("flowsig mode tv off", "enforce, monitor"),
        ("flowsig check absent.conf", "absent.conf: No such file"),
        ("flowsig check .", "Is a directory"),
        ("flowsig check /dev/zero", "not text"),
        ("flowsigd -c", "--help"),
        ("flowsigd -c absent.conf extra", "unexpected 'extra'"),
        ("flowsigd -c absent.conf --state .", "absent.conf: No such file"),
    ],
)
def test_bad_usage(run, command, cause):
    result = run(*command.split())
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr


def test_output_that_cannot_be_written(run, key):
    with open("/dev/full", "w") as full:
        result = run("flowsig", "pubkey", "id.key", stdout=full)
    assert result.returncode == 2
    assert "No space left" in result.stderr


def test_daemon_refuses_a_bad_config(run, tmp_path):
    (tmp_path / "a.conf").write_text("[sign tv]\ngroup = 239.1.1.1:5004\ncolour = blue\n")
    result = run("flowsigd", "-c", "a.conf")
    assert result.returncode == 2
    assert result.stderr == "flowsigd: a.conf:3: unknown key 'colour'\n"
