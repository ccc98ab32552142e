# SPDX-License-Identifier: GPL-2.0
"""Genuine datagrams arrive once, intact and in order."""

import pytest
from harness.lab import FLOWS
from harness.sockets import payloads


@pytest.mark.parametrize("flow", FLOWS)
def test_scheme(lab, version, flow):
    channel = lab.channel(version, flow)
    verified, plain = channel.listen(), channel.listen(lab.plain)
    sent, received = channel.sender_tally(), channel.tally()
    data = payloads(64)
    channel.send(data)
    assert verified.take(64) == data
    assert plain.take(64) == data
    sent.expect(signed=64)
    received.expect(verified=64, lost=0)
