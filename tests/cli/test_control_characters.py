# SPDX-License-Identifier: GPL-2.0
"""Text from a config cannot steer a terminal or forge a line."""

import pytest

CONTROLS = ["\r", "\v", "\f", "\x85", "\x9b"]


def refusal(run, tmp_path, line):
    path = tmp_path / "flowsig.conf"
    path.write_bytes(f"[verify tv]\ngroup = 239.1.1.1:5004\n{line}\n".encode())
    result = run("flowsig", "check", path)
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.removesuffix("\n").isprintable()
    return result.stderr


@pytest.mark.parametrize("control", CONTROLS)
def test_a_quoted_value_is_masked(run, tmp_path, control):
    assert "'a?" in refusal(run, tmp_path, f"mode = a{control}b")


@pytest.mark.parametrize("control", CONTROLS)
def test_a_path_is_refused(run, tmp_path, control):
    (tmp_path / f"a{control}b").touch()
    assert "control character" in refusal(run, tmp_path, f"trust_file = a{control}b")
