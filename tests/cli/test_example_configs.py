# SPDX-License-Identifier: GPL-2.0
"""The configs in examples/ and the README, through flowsig check."""

import pytest
import readme
from test_config import ROOT, settings

EXAMPLES = ROOT / "examples"
FOLDERS = sorted(path.name for path in EXAMPLES.iterdir() if list(path.glob("*.conf")))
SHARED = ("group ", "control_port ", "bind_addresses ")


@pytest.mark.parametrize("name", FOLDERS)
def test_both_ends_are_accepted_and_agree(check, tmp_path, key, name):
    (tmp_path / "trusted.keys").write_text(key)
    ends = []
    for end, kind in ("sender", "[sign "), ("receiver", "[verify "):
        text = (EXAMPLES / name / f"{end}.conf").read_text()
        text = text.replace("/var/lib/flowsig/sender.key", "id.key").replace("/etc/flowsig/", "")
        result = check(text)
        # A gateway's interfaces need not be this machine's.
        assert all("forward_from" in line for line in result.stderr.splitlines())
        assert settings(result)[0].startswith(kind)
        ends.append([line for line in settings(result) if line.startswith(SHARED)])
    assert ends[0] == ends[1]
    assert key in result.stdout and "mode = enforce" in settings(result)
    assert f"[`{name}`]({name})" in (EXAMPLES / "README.md").read_text()


def test_the_readmes_configs(check):
    """`make test-boot` runs its commands whole."""
    text = readme.config("sign") + readme.config("verify").replace(readme.KEY, "KEY")
    result = check(text.replace("/var/lib/flowsig/studio.key", "id.key"))
    assert result.returncode == 0, result.stderr
    assert "[sign tv]" in result.stdout and "[verify tv]" in result.stdout
