# SPDX-License-Identifier: GPL-2.0
"""The settings of TV-HORS and of the clock, through flowsig check."""

import re

import pytest
from test_config import SIGN, VERIFY, expect_refusal, settings


def hors(**keys):
    """A sign flow whose first given key is on line 5."""
    return SIGN + "signature = hors\n" + "".join(f"{k} = {v}\n" for k, v in keys.items())


@pytest.mark.parametrize(
    ("rate", "slack", "epoch", "lanes", "burst"),
    [(60, "100ms", "12500us", 11, 3), (200, "100ms", "4ms", 29, 4), (1000, "20ms", "800us", 31, 6)],
)
def test_check_says_what_follows(check, rate, slack, epoch, lanes, burst):
    result = check(hors(rate=rate, slack=slack, scheme="each"))
    assert {f"rate = {rate}", f"slack = {slack}"} <= set(settings(result))
    assert f"epoch {epoch}, {lanes} lanes, bursts of {burst}," in result.stdout
    assert "80 bits of security" in result.stdout
    assert "grows by at most 217 bytes" in result.stdout
    assert f"checkpoint of {20 + lanes * 2560} bytes" in result.stdout
    assert "counts blocks" not in result.stdout
    sender, receiver = map(int, re.findall(r"(\d+) KiB", result.stdout))
    assert lanes * 2.5 < receiver <= 1024 < sender <= 32 * 1024


def test_defaults_and_output_that_reads_back(check):
    result = check(hors(rate=60))
    lines = settings(result)
    assert {"slack = 100ms", "session_lifetime = 10m", "time_service = auto"} <= set(lines)
    assert not [line for line in lines if line.startswith(("modulus", "levels"))]
    assert "The rate counts blocks" in result.stdout
    assert check(result.stdout).stdout == result.stdout


def test_manifests_leave_packets_untouched(check):
    assert "Packets are untouched" in check(hors(rate=60, scheme="manifest")).stdout


@pytest.mark.parametrize("value", ["auto", "off", "10.0.0.1", "fd00::1"])
def test_time_service(check, value):
    line = f"time_service = {value}"
    assert line in settings(check(SIGN + line))


@pytest.mark.parametrize("value", ["auto", "system", "sync"])
def test_clock(check, value):
    result = check(f"{VERIFY}clock = {value}\n")
    assert f"clock = {value}" in settings(result)
    assert ("TV-HORS packets are dropped" in result.stdout) == (value == "system")


def test_a_stated_clock_error_needs_no_warning(check):
    result = check(VERIFY + "clock = system\nclock_error = 1ms\n")
    assert "clock_error = 1ms" in settings(result)
    assert "TV-HORS" not in result.stdout


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (hors(), 4, "needs 'rate'"),
        (hors(rate=0), 5, "rate"),
        (hors(rate=60, slack="999us"), 6, "slack"),
        (hors(rate=1, slack="31s"), 6, "slack"),
        (hors(rate=60, modulus=2048), 6, "only with 'signature = effs'"),
        (hors(rate=60, levels=1), 6, "only with 'signature = effs'"),
        (SIGN + "rate = 60\n", 4, "only with 'signature = hors'"),
        (SIGN + "slack = 1s\n", 4, "only with 'signature = hors'"),
        (SIGN + "time_service = 239.1.1.1\n", 4, "unicast"),
        (SIGN + "time_service = 10.0.0.0/8\n", 4, "unicast"),
        (SIGN + "time_service = on\n", 4, "unicast"),
        (SIGN + "clock = sync\n", 4, "clock"),
        (VERIFY + "clock = ntp\n", 4, "sync"),
        (VERIFY + "rate = 60\n", 4, "rate"),
    ],
)
def test_refusals(check, text, line, cause):
    expect_refusal(check(text), line, cause)


@pytest.mark.parametrize("lifetime", ["10m", "1h", "7d"])
@pytest.mark.parametrize("slack", ["1ms", "20ms", "100ms", "2s", "30s"])
@pytest.mark.parametrize("rate", [1, 60, 200, 1000, 2000, 2001, 2**32 - 1])
def test_each_remedy_that_a_refusal_names_is_accepted(check, rate, slack, lifetime):
    keys = {"rate": rate, "slack": slack, "session_lifetime": lifetime}
    result = check(hors(**keys))
    if result.returncode == 0:
        assert rate <= 2000
        return
    expect_refusal(result, 5, " = ")
    remedies = re.findall(r"(\w+) = (\d\w*)(?: with (session_lifetime) = (\w+))?", result.stderr)
    assert remedies
    for name, value, other, other_value in remedies:
        changed = keys | {name: value} | ({other: other_value} if other else {})
        assert check(hors(**changed)).returncode == 0, result.stderr
        if name == "rate":
            assert check(hors(**changed | {"rate": int(value) + 1})).returncode == 2
