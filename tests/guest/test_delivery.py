# SPDX-License-Identifier: GPL-2.0
"""Genuine datagrams arrive once, intact and in order."""

import pytest
from harness.frames import is_fragment
from harness.lab import FLOWS, Channel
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


def test_every_position_of_a_partial_block(lab, version):
    """Blocks that the timer closes have ragged trees."""
    channel = lab.channel(version)
    listener, tally = channel.listen(), channel.tally()
    for count in range(1, 14):
        data = payloads(count, seed=count)
        channel.send(data)
        assert listener.take(count) == data
    tally.expect(verified=sum(range(1, 14)))


@pytest.mark.parametrize("flow", ["tree", "each"])
def test_small_and_odd_sizes(lab, version, flow):
    channel = lab.channel(version, flow)
    verified, plain = channel.listen(), channel.listen(lab.plain)
    data = [bytes([size]) * size for size in (0, 1, 2, 3, 54, 55, 56, 63)]
    channel.send(data)
    assert verified.take(8) == data
    assert plain.take(8) == data


def test_1024_bytes_fit_with_the_largest_default_proof(lab, version):
    channel = lab.channel(version, "tree64")
    listener, wire, sent = channel.listen(), lab.wire(), channel.sender_tally()
    data = payloads(64, size=1024)
    channel.send(data)
    packets = wire.take(64, channel.group, channel.port)
    assert [packet.payload for packet in packets] == data
    assert all(0 < len(packet.surplus) <= 428 for packet in packets)
    assert listener.take(64) == data
    sent.expect(signed=64, blocks=1, fragmented=0)


@pytest.mark.parametrize("size", [1316, 1452, 9001, 60000])
def test_larger_packets_fragment(lab, version, size):
    channel = lab.channel(version, "fragment")
    verified, plain = channel.listen(), channel.listen(lab.plain)
    sent, received, wire = channel.sender_tally(), channel.tally(), lab.wire()
    data = payloads(8, size)
    channel.send(data)
    assert verified.take(8) == data
    assert plain.take(8) == data
    assert sum(map(is_fragment, wire.frames())) >= 16
    sent.expect(signed=8, fragmented=8)
    received.expect(verified=8, fragmented=8)


def test_a_datagram_too_large_for_a_trailer_goes_under_a_manifest(lab, version):
    channel = lab.channel(version, "fragment")
    verified, plain = channel.listen(), channel.listen(lab.plain)
    sent, received = channel.sender_tally(), channel.tally()
    data = payloads(3) + payloads(1, 65507) + payloads(4, seed=1)
    channel.send(data)
    assert plain.take(8) == data
    assert verified.take(8) == data
    sent.expect(signed=8, manifests=1)
    received.expect(verified=8, manifests=1)


def test_show_agrees_with_the_traffic(lab):
    channel = lab.channel(4, "tree")

    def shown(host):
        (flow,) = (flow for flow in host.show()["flows"] if flow["name"] == "tree")
        return flow

    before = shown(lab.receiver)["counters"]
    listener = channel.listen()
    channel.send(payloads(16))
    assert len(listener.take(16)) == 16
    sign, verify = shown(lab.sender), shown(lab.receiver)
    assert (sign["direction"], verify["direction"]) == ("sign", "verify")
    assert verify["counters"]["verified"] == before["verified"] + 16
    assert sign["counters"]["signed"] == lab.sender.netlink.flow_counters("tree", "sign")["signed"]
    assert len(sign["sessions"]) == 1
    assert verify["sessions"]
    assert "verified" in lab.receiver.flowsig().stdout


def test_flush_returns_a_receiver_to_plain_udp(lab, version):
    (host,) = lab.add_hosts("flushed")
    lab.protect([FLOWS["default"]], receiver=host)
    channel = Channel(lab, FLOWS["default"], version, lab.plain)
    listener, tally = channel.listen(host), channel.tally(host)
    host.daemon.stop()
    channel.send([b"before"])
    tally.expect(unsigned=1)
    host.flowsig("flush")
    channel.send([b"after"])
    assert listener.take(1) == [b"after"]
    assert not host.netlink.flows()
