# SPDX-License-Identifier: GPL-2.0
"""The corpus against the library's public interface, which must judge as the module does."""

import contextlib

import pytest
from captures import YEARS_AGO
from libflowsig import VERDICTS, Verifier, lib
from reference.scenarios import SCENARIOS
from reference.script import HEARD, HOUR, SECOND, VERIFIED, flows

FLOWS = flows(YEARS_AGO)


def config_of(flow, group):
    lines = ["[verify corpus]", f"group = {group}:5004-5005"]
    for name, value in flow.keys().items():
        lines += (f"{name} = {item}" for item in (value if isinstance(value, list) else [value]))
    return "\n".join([*lines, "clock = system"])


@pytest.mark.parametrize("group", ["239.1.1.1", "[ff3e::1]"], ids=["ipv4", "ipv6"])
@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario.name)
def test_scenario(scenario, group):
    script = scenario.script(YEARS_AGO, YEARS_AGO + 2 * SECOND, group.strip("[]"), 5004)
    config = config_of(FLOWS[scenario.flow], group)
    with contextlib.closing(Verifier(config, YEARS_AGO - HOUR)) as verifier:
        for session in script.sessions:
            verifier.run(script.start - SECOND, script.carrier(session.message).ip())
        for tag, step in enumerate(script.steps, 1):
            verifier.run(step.time, step.packet.ip(), step.interface, tag)
        verifier.run(script.now + 10 * SECOND)
        counters = verifier.counters()

    data = {tag: step for tag, step in enumerate(script.steps, 1) if step.payload is not None}
    assert verifier.results == {
        tag: (step.live, step.payload if step.live == VERIFIED else None)
        for tag, step in data.items()
    }
    expected = script.expected_counters("live")
    assert {name: counters[name] for name in expected} == expected
    control = [step.live for step in script.steps if step.payload is None]
    assert counters["control_refused"] == len(control) - control.count(HEARD)


def test_verdicts_keep_their_numbers():
    names = [lib.flowsig_verdict_name(n).decode() for n in range(len(VERDICTS) + 1)]
    assert names == [*VERDICTS, "unknown"]
