# SPDX-License-Identifier: GPL-2.0
"""trust_file, and how lines for one key combine."""

import json
import os
import time

import pytest
from test_config import public_key

FLOW = "[verify tv]\ngroup = 239.1.1.1:5004\n"
FLEET = FLOW + "trust_file = fleet\n"
A, B = public_key(1), public_key(2)
EARLY, LATE = "until 2030-01-01T00:00:00Z", "until 2031-01-01T00:00:00Z"


def trusted(result):
    assert result.returncode == 0, result.stderr
    return [line[line.index("fsig1") :] for line in result.stdout.splitlines() if "fsig1" in line]


def test_lines_comments_and_several_files(check, tmp_path, key):
    text = f"\ufeff# cameras\r\n\n  {A} from 10.0.0.0/8  ; hall\r\n{A}\tfrom fd00::1"
    (tmp_path / "fleet").write_bytes(text.encode())
    (tmp_path / "more").write_text(f"{B} {LATE}\n{key}\n")
    result = check(FLEET + "trust_file = more\ntrust = KEY\n")
    assert trusted(result) == [key, f"{A} from 10.0.0.0/8", f"{A} from fd00::1", f"{B} {LATE}"]
    assert check(result.stdout).stdout == result.stdout


def test_is_found_beside_the_config(run, tmp_path):
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc/a.conf").write_text(FLEET)
    (tmp_path / "etc/fleet").write_text(A)
    (tmp_path / "fleet").write_text(B)
    assert trusted(run("flowsig", "check", "etc/a.conf")) == [A]


@pytest.mark.parametrize("in_file", range(3))
@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("other", ["", LATE, "from 10.0.0.1"])
def test_the_earliest_until_wins(check, tmp_path, in_file, order, other):
    lines = [f"{A} {EARLY}", f"{A} {other}"][::order]
    (tmp_path / "fleet").write_text("\n".join([*lines[:in_file], B]))
    result = check(FLEET + "".join(f"trust = {line}\n" for line in lines[in_file:]))
    expected = {f"{A} {EARLY}", B} | ({f"{A} {other} {EARLY}"} if "from" in other else set())
    assert sorted(trusted(result)) == sorted(expected)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (A[:-1], "mistyped"),
        (f"trust = {A}", "not a public key"),
        (f"{A} until", "[until TIME]"),
        (f"{A} until soon", "not a time"),
        (f"{A} from 239.1.1.1", "source address"),
        ("x" * 4096, "not a public key"),
        ("x" * 4097, "longer than 4096"),
        ("\0", "not text"),
    ],
)
def test_mistake_names_the_file_and_line(check, tmp_path, line, cause):
    (tmp_path / "fleet").write_text(f"# keys\n{B}\n{line}\n{A}\n")
    result = check(FLEET)
    assert (result.returncode, result.stdout) == (2, "")
    assert "a.conf:3: trust_file: fleet:3: " in result.stderr
    assert cause in result.stderr


@pytest.mark.parametrize(
    ("make", "cause"),
    [(str, "No such file"), (os.mkfifo, "not a regular file"), (os.mkdir, "not a regular file")],
)
def test_unusable_file(check, tmp_path, make, cause):
    make(tmp_path / "fleet")
    result = check(FLEET)
    assert result.returncode == 2
    assert "a.conf:3: trust_file: " in result.stderr
    assert cause in result.stderr


def test_the_last_key_can_be_withdrawn(check, tmp_path):
    (tmp_path / "fleet").write_text(f"# {A}\n")
    result = check(FLEET)
    assert trusted(result) == []
    assert "No key is trusted" in result.stdout


def test_limits(check, tmp_path):
    (tmp_path / "fleet").write_text("".join(public_key(i) + "\n" for i in range(512)))
    assert len(trusted(check(FLEET + f"trust = {A}\n"))) == 512
    assert "fleet:512: a flow takes at most 512" in check(FLEET + "trust = KEY\n").stderr
    assert len(trusted(check(FLOW + "trust_file = fleet\n" * 16))) == 512
    assert "a.conf:19: trust_file: a flow takes at most 16" in (
        check(FLOW + "trust_file = fleet\n" * 17).stderr
    )


def test_a_higher_modulus_shuts_out_hors_unless_it_is_asked_for(check):
    flow = FLOW + "trust = KEY\nmin_modulus = 3072\n"
    assert "signatures = effs\n" in check(flow).stdout
    assert "signatures = all\n" in check(flow + "signatures = all\n").stdout


def utc(seconds):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


@pytest.mark.parametrize("into_period, earlier", [(600, 3600), (3600, 3600), (7200, 7200)])
def test_check_says_when_until_first_stops_service(check, run, into_period, earlier):
    made = json.loads(run("flowsig", "-j", "keygen", "--period", "1d", "daily.key").stdout)
    until = (int(time.time()) // 86400 + 3) * 86400 + into_period
    result = check(FLOW + f"trust = {made['public_key']} until @{until}\n")
    assert f"can stop its key's streams from {utc(until - earlier)}" in result.stdout
    assert not result.stderr


def test_check_warns_of_an_until_that_stops_service_at_once(check):
    now = int(time.time())
    assert "at once" in check(FLOW + f"trust = KEY until @{now + 1200}\n").stderr
    past = check(FLOW + f"trust = KEY until @{now - 1200}\n")
    assert "can stop" not in past.stdout + past.stderr
