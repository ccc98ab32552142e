# SPDX-License-Identifier: GPL-2.0
"""Waiting on conditions. A timeout only ends a test that has already failed."""

import time

TIMEOUT = 15
# The search for primes takes a random time, and emulation multiplies it.
KEYGEN_TIMEOUT = 300


def settle(read, done, timeout=TIMEOUT):
    """Polls read() until done(value) or the timeout, and returns the last value."""
    deadline = time.monotonic() + timeout
    pause = 0.005
    while not done(value := read()) and time.monotonic() < deadline:
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
    return value


def wait_until(condition, what, timeout=TIMEOUT):
    """Returns the first true value of condition()."""
    value = settle(condition, bool, timeout)
    assert value, f"gave up waiting for {what}"
    return value
