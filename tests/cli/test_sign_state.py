# SPDX-License-Identifier: GPL-2.0
"""flowsig sign keeps to the state directory, as the daemon does."""

import hashlib
import struct
import time

import pytest
from captures import Tool, packets, timed
from test_identity import HOUR, age, shown

SECOND = 10**9
CAPTURE = timed(packets(3))


@pytest.fixture
def tool(run, tmp_path, key):
    """Its identity is in period 0, and the clock in period 5 or, just after the hour, 6."""
    age(tmp_path / "id.key", 5 * HOUR)
    made = Tool(run, tmp_path, shown(run)["public_key"])
    made.record = made.state / f"{shown(run)['fingerprint']}.period"
    made.state.mkdir()
    return made


def checked(before, body):
    return body + hashlib.sha256(b"\x2f" + before + body).digest()[:8]


def record(tool, period):
    return checked(bytes.fromhex(tool.record.stem), b"FSPR\x01" + struct.pack(">I", period))


def period(tool):
    return shown(tool.run)["current_period"]


def test_raises_the_record(tool):
    tool.state.rmdir()
    tool.verify(tool.sign(CAPTURE))
    assert period(tool) in (5, 6)
    assert tool.record.read_bytes() == record(tool, period(tool))


def test_a_restored_backup_does_not_sign_in_an_erased_period(tool):
    tool.record.write_bytes(record(tool, 9))
    result = tool.try_sign(CAPTURE)
    assert result.returncode == 2
    assert "older than its record" in result.stderr and "cannot sign until" in result.stderr
    assert period(tool) == 9
    assert not (tool.folder / "signed.pcap").exists()


def test_a_record_that_cannot_be_kept_is_a_warning(tool):
    result = tool.try_sign(CAPTURE, "--state", "id.key/state")
    assert result.returncode == 0 and "could reuse a period" in result.stderr
    tool.verify(tool.get("signed.pcap"))


@pytest.mark.parametrize("trial", ["running", "over", "of an earlier boot", "damaged"])
def test_erases_nothing_while_the_clock_is_on_trial(tool, trial):
    boot = time.clock_gettime_ns(time.CLOCK_BOOTTIME)
    since = {"over": 0, "of an earlier boot": boot + HOUR * SECOND}.get(trial, boot)
    file = checked(b"", b"FSCT\x01" + struct.pack(">qQ", time.time_ns() - boot, since))
    (tool.state / "clock.trial").write_bytes(file[:-1] if trial == "damaged" else file)
    tool.verify(tool.sign(CAPTURE))
    assert (period(tool) > 0) == tool.record.exists() == (trial != "running")
