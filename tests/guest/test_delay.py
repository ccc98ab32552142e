# SPDX-License-Identifier: GPL-2.0
"""Bounds on time, in a guest where a nanosecond is one instruction."""

import os
import time

import pytest
from harness.wait import wait_until

pytestmark = [pytest.mark.icount, pytest.mark.timed, pytest.mark.usefixtures("prompt_softirqs")]

PERIOD, SIZE = "net.flowsig.block_period_us", "net.flowsig.block_size"
MS = 1_000_000
# Slow enough that a block is signed between two packets, not while one is being sent.
RATE = 200


def delays(sink, seconds):
    """The delay of each packet that is sent and arrives while this process keeps off the CPU."""
    # Two blocks' worth, so that those opened under the old settings have left.
    sink.wait_more(64)
    start = time.time_ns()
    time.sleep(seconds)
    end = time.time_ns()
    sink.wait_more(1)
    return [a.arrived - a.sent for a in sink.arrivals() if start < a.sent and a.arrived < end]


def test_sysctl_sets_the_delay_of_a_running_stream(lab, version):
    channel = lab.channel(version, "burst")
    sender, sink = lab.sender, channel.sink()
    source = channel.source(RATE)
    # Nothing may preempt the source between reading the clock and sending.
    os.sched_setscheduler(source.process.pid, os.SCHED_FIFO, os.sched_param(1))
    for period in (21 * MS, 6 * MS, 51 * MS):
        # One signing is what the last packet waits when a block of as many closes by size.
        packets = period * RATE // (1000 * MS) + 1
        with sender.sysctl_set(SIZE, packets), sender.sysctl_set(PERIOD, 1_000_000):
            waits = delays(sink, 0.3)
        signing = max(now for now, then in zip(waits, waits[1:], strict=False) if then > now)

        with sender.sysctl_set(PERIOD, period // 1000):
            longest = max(delays(sink, 0.3))
        print(f"T {period} ns, one signing {signing} ns, longest wait {longest} ns")
        assert signing < 5 * MS
        assert 0.9 * period < longest <= period + signing
    sink.expect_all(source.stop())


def test_each_waits_for_no_timer(lab, version):
    channel = lab.channel(version, "each")
    sink = channel.sink()
    with lab.sender.sysctl_set(PERIOD, 1_000_000):
        channel.source(RATE)
        assert max(delays(sink, 0.2)) < 2 * MS


def test_late_joiner_verifies_within_a_second(lab, version):
    channel = lab.channel(version)
    (late,) = lab.add_hosts("late")
    lab.protect([channel.flow], receiver=late)
    early = channel.sink()
    channel.source(RATE)
    early.wait_more(50)

    assert not late.netlink.sessions()
    joined = time.monotonic()
    listener = channel.listen(late)
    wait_until(lambda: listener.take(1), "a verified packet")
    assert time.monotonic() - joined < 1
    counters = late.netlink.flow_counters("default", "verify")
    assert counters["verified"] > 0
    assert counters["unknown_session"] == 0
