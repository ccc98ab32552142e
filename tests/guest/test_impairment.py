# SPDX-License-Identifier: GPL-2.0
"""Loss, reordering and duplication. The plain host shows what the network let through."""

import random

import pytest
from harness.sockets import payloads

COUNT = 256


@pytest.mark.parametrize(
    ("flow", "size", "netem"),
    [
        ("tree64", 200, "loss 10%"),
        ("tree64", 200, "loss 50%"),
        ("fragment", 1316, "loss 30%"),
        ("tree64", 200, "delay 20ms 20ms reorder 25%"),
        ("tree64", 200, "duplicate 30%"),
        ("degree3", 200, "loss 50% duplicate 40% delay 20ms 20ms reorder 25%"),
        ("star", 200, "loss 50% duplicate 40% delay 20ms 20ms reorder 25%"),
        ("each", 200, "loss 50% duplicate 40% delay 20ms 20ms reorder 25%"),
    ],
)
def test_what_arrives_whole_is_delivered_once(lab, version, flow, size, netem):
    channel = lab.channel(version, flow)
    verified, plain = channel.listen(), channel.listen(lab.plain)
    sent, received = channel.sender_tally(), channel.tally()
    data = payloads(COUNT, size)
    with lab.sender.netem(netem):
        channel.send(data)
        sent.expect(signed=COUNT)
    # A block sent on the mended link marks the end of what the impaired one let through.
    marker = payloads(channel.flow.sign.get("block_size", 1), seed=1)
    channel.send(marker)
    arrived = []
    while marker[-1] not in arrived:
        more = plain.take(1)
        assert more
        arrived += more

    impaired = [payload for payload in arrived if payload not in marker]
    assert len(set(impaired)) > COUNT / 5
    assert (len(set(impaired)) < COUNT) == ("loss" in netem)
    assert (len(set(impaired)) < len(impaired)) == ("duplicate" in netem)
    assert "reorder" not in netem or impaired != sorted(impaired)

    distinct = sorted(set(arrived))
    assert sorted(verified.take(len(distinct))) == distinct
    received.expect(verified=len(distinct), replayed=len(arrived) - len(distinct))


ORDERS = {
    "forwards": lambda packets: packets,
    "backwards": lambda packets: packets[::-1],
    "shuffled": lambda packets: random.Random(1).sample(packets, len(packets)),
}


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize(("flow", "blocks"), [("tree64", 3), ("tree", 16), ("star", 8)])
def test_one_signature_check_per_block(lab, version, flow, blocks, order):
    channel = lab.channel(version, flow)
    count = blocks * channel.flow.sign["block_size"]
    listener, sent, received = channel.listen(), channel.sender_tally(), channel.tally()
    packets = ORDERS[order](channel.intercept(payloads(count)))
    sent.expect(signed=count, blocks=blocks)
    lab.inject(packets)
    assert sorted(listener.take(count)) == sorted(packet.payload for packet in packets)
    received.expect(verified=count, blocks=blocks, signature_checks=blocks)


def test_gaps_count_as_lost_until_filled(lab, version):
    channel = lab.channel(version, "tree")
    listener, tally = channel.listen(), channel.tally()
    packets = channel.intercept(payloads(16))
    lab.inject(packets[:3] + packets[10:])
    tally.expect(verified=9, lost=7)
    lab.inject(packets[3:8])
    tally.expect(verified=14, lost=2)
    assert len(listener.take(14)) == 14
