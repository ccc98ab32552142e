# SPDX-License-Identifier: GPL-2.0
"""The corpus against the Python receiver, and what the other hosts' tests assume of the corpus."""

import dataclasses

import pytest

from .live import CAPTURE, LIVE, Receiver, Trust
from .scenarios import SCENARIOS
from .script import MS, SECOND, VERIFIED, flows

EPOCH = 1_234_567_890 * SECOND
FLOWS = flows(EPOCH)
GROUPS = {"ipv4": "239.1.1.1", "ipv6": "ff3e::1"}


def over(scenarios):
    return pytest.mark.parametrize("scenario", scenarios, ids=lambda scenario: scenario.name)


def script_of(scenario, group=GROUPS["ipv4"]):
    return scenario.script(EPOCH, EPOCH + 2 * SECOND, group, 5004)


def check(scenario, script, parameters, host, slower=0):
    """`slower` is added to the gap between any two packets."""
    flow = FLOWS[scenario.flow]
    trust = [Trust(*entry) for entry in flow.trust]
    receiver = Receiver(parameters, trust, flow.max_age, flow.clock_error, flow.unbound)
    for session in script.sessions:
        receiver.take(script.carrier(session.message).ip(), script.start - SECOND)
    assert len(receiver.sessions) == len(script.sessions)
    arrivals = [
        receiver.take(step.packet.ip(), step.time + number * slower, step.interface)
        for number, step in enumerate(script.steps)
    ]
    counters, wanted = receiver.finish(), [getattr(step, host) for step in script.steps]
    assert [arrival.verdict for arrival in arrivals] == wanted
    assert [arrival.delivered for arrival in arrivals] == [
        step.payload if getattr(step, host) == VERIFIED else None for step in script.steps
    ]
    expected = script.expected_counters(host)
    assert {name: counters[name] for name in expected} == expected


@pytest.mark.parametrize("version", GROUPS)
@over(SCENARIOS)
def test_scenario(scenario, version):
    script = script_of(scenario, GROUPS[version])
    check(scenario, script, LIVE, "live")
    check(scenario, script, CAPTURE, "capture")
    assert any(step.live != step.capture for step in script.steps) == bool(scenario.differs)


@over([scenario for scenario in SCENARIOS if scenario.differs])
def test_the_named_parameter_alone_explains_the_difference(scenario):
    script, name = script_of(scenario), scenario.differs
    check(scenario, script, dataclasses.replace(LIVE, **{name: getattr(CAPTURE, name)}), "capture")
    check(scenario, script, dataclasses.replace(CAPTURE, **{name: getattr(LIVE, name)}), "live")


@over(SCENARIOS)
def test_waits_may_end_early(scenario):
    script = script_of(scenario)
    for host, parameters in ("live", LIVE), ("capture", CAPTURE):
        waits = {k: v - 50 * MS for k, v in vars(parameters).items() if k.endswith("_wait")}
        check(scenario, script, dataclasses.replace(parameters, **waits), host)


@over([scenario for scenario in SCENARIOS if not scenario.timed])
def test_a_scenario_that_is_not_timed_suits_a_slow_guest(scenario):
    script = script_of(scenario)
    assert script.now - script.start < MS
    check(scenario, script, LIVE, "live", slower=100 * MS)


def test_names_are_distinct_and_every_difference_has_a_scenario():
    assert len({scenario.name for scenario in SCENARIOS}) == len(SCENARIOS)
    differences = {name for name, value in vars(LIVE).items() if value != getattr(CAPTURE, name)}
    assert {scenario.differs for scenario in SCENARIOS} == {None, *differences}
