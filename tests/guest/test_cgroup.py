# SPDX-License-Identifier: GPL-2.0
"""The module's memory is charged to the cgroup that configures it."""

import os
from pathlib import Path

from harness.direct import Pair, new_session
from harness.network import run


def test_a_signing_key_and_the_tables_are_charged(lab, tmp_path):
    pair, session = Pair(lab), new_session()
    assert session.key.secret
    run("mount", "-t", "cgroup2", "none", tmp_path)
    lab.cleanup.callback(run, "umount", tmp_path)
    (tmp_path / "cgroup.subtree_control").write_text("+memory")
    group = tmp_path / "configures"
    group.mkdir()
    (group / "cgroup.procs").write_text(str(os.getpid()))
    try:
        pair.sign(session)
    finally:
        (tmp_path / "cgroup.procs").write_text(str(os.getpid()))
    stat = dict(line.split() for line in Path(group, "memory.stat").read_text().splitlines())
    of_programs = int(stat["anon"]) + int(stat["file"])
    assert int((group / "memory.current").read_text()) - of_programs > 2 << 20
