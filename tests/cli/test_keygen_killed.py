# SPDX-License-Identifier: GPL-2.0
"""Wherever flowsig keygen is killed, its secret has no name but the one that was asked for."""

import collections
import os
import re
import signal
import subprocess

import pytest
from conftest import BUILD

Call = collections.namedtuple("Call", "name nth line")
# What a system lacks: the call that shows it, and how that call then fails.
LACKS = {
    "nothing": None,
    "O_TMPFILE": ("O_TMPFILE", "EOPNOTSUPP"),
    "/proc": ("/proc/self/fd/", "ENOENT"),
}


class Keygen:
    """Runs in a folder of its own under strace, which injects the faults."""

    def __init__(self, tmp_path, lacks):
        self.folder, self.log, self.faults = tmp_path / "keys", tmp_path / "trace", {}
        self.path = self.folder / "id.key"
        self.folder.mkdir()
        if LACKS[lacks]:
            text, error = LACKS[lacks]
            call = next(call for call in self.rehearse() if text in call.line)
            self.faults[call.name] = f"error={error}:when={call.nth}"

    def run(self, **faults):
        injected = [f"--inject={name}:{how}" for name, how in (self.faults | faults).items()]
        command = ["strace", "-o", self.log, *injected, BUILD / "flowsig", "keygen", self.path]
        command += ["--lifetime", "1d"]
        return subprocess.run(command, capture_output=True, text=True, timeout=60)

    def rehearse(self):
        """The system calls of a whole run, from the first that names the folder."""
        result = self.run()
        assert result.returncode == 0, result.stderr
        assert os.listdir(self.folder) == ["id.key"]
        assert self.path.stat().st_mode & 0o7777 == 0o600
        self.path.unlink()
        calls, counts = [], collections.Counter()
        for line, name in re.findall(r"^((\w+)\(.*)", self.log.read_text(), re.M)[1:]:
            counts[name] += 1
            if calls or str(self.folder) in line:
                calls.append(Call(name, counts[name], line))
        return calls


@pytest.mark.parametrize("lacks", LACKS)
def test_killed_at_every_system_call(run, tmp_path, lacks):
    keygen, left = Keygen(tmp_path, lacks), set()
    # strace takes one fault for each kind of call. The next call shows what this one leaves.
    for call in (call for call in keygen.rehearse() if call.name not in keygen.faults):
        result = keygen.run(**{call.name: f"signal=KILL:when={call.nth}"})
        assert result.returncode == -signal.SIGKILL, call.line
        assert os.listdir(keygen.folder) in ([], ["id.key"]), call.line
        if not keygen.path.exists():
            left.add("nothing")
            continue
        assert not keygen.path.stat().st_mode & 0o077
        opened = run("flowsig", "pubkey", keygen.path)
        assert opened.returncode == 0 or re.search("damaged|not an identity", opened.stderr)
        left.add("refused" if opened.returncode else "whole")
        keygen.path.unlink()
    assert "whole" in left
    assert ("refused" in left) == (lacks != "nothing")


@pytest.mark.parametrize("lacks", LACKS)
@pytest.mark.parametrize("name", ["fchmod", "pwrite64", "fsync"])
def test_a_failed_call_leaves_nothing(tmp_path, lacks, name):
    keygen = Keygen(tmp_path, lacks)
    result = keygen.run(**{name: "error=EIO:when=1"})
    assert (result.returncode, result.stdout) == (2, "")
    assert "Input/output error" in result.stderr
    assert not os.listdir(keygen.folder)


@pytest.mark.parametrize("lacks", LACKS)
def test_never_overwrites_or_follows_a_link(tmp_path, lacks):
    keygen = Keygen(tmp_path, lacks)
    keygen.path.symlink_to("elsewhere")
    assert "never overwritten" in keygen.run().stderr
    assert os.listdir(keygen.folder) == ["id.key"]

    keygen.path.unlink()
    keygen.path.write_text("precious")
    assert "never overwritten" in keygen.run().stderr
    assert keygen.path.read_text() == "precious"
