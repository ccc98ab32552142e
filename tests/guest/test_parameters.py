# SPDX-License-Identifier: GPL-2.0
"""Settings that need a sender of their own. Each key is made once, for both IP versions."""

import pytest
from harness.lab import Flow, whole_blocks
from harness.sockets import payloads, sending_socket

# OCS, the long option header, the proof's header, count, salt, index and three siblings.
TREE_OF_8 = 2 + 6 + 30 + 2 + 16 + 2 + 3 * 16


@pytest.mark.parametrize(
    ("modulus", "levels", "signature"),
    [(3072, 1, 16 + 384), (4096, 1, 16 + 512), (2048, 2, 20 + 3 * 256)],
)
def test_key(lab, modulus, levels, signature):
    flow = whole_blocks("key", 8, modulus=modulus, levels=levels)
    sender, receiver = lab.add_hosts("sender", "receiver")
    lab.protect([flow], sender, receiver)
    lab.prime(lab.channel(4, flow, sender), receiver)
    for version in (4, 6):
        channel = lab.channel(version, flow, sender)
        listener, tally, wire = channel.listen(receiver), channel.tally(receiver), lab.wire()
        data = payloads(16)
        channel.send(data)
        assert listener.take(16) == data
        tally.expect(verified=16, blocks=2)
        (packet,) = wire.take(1, channel.group, channel.port)
        assert len(packet.surplus) == TREE_OF_8 + signature


def test_mark_flow(lab):
    """The user's rules choose the packets, and other bits of the mark are left alone."""
    flow = Flow("marked", mark=0x00100000)
    sender, receiver = lab.add_hosts("sender", "receiver")
    lab.protect([flow], sender, receiver)
    chosen = f"udp dport {flow.ports[0]}-{flow.ports[-1]}"
    for host, hook in ((sender, "output"), (receiver, "input")):
        host.nft(f"""table inet user {{
            chain choose {{
                type filter hook {hook} priority 0; {chosen} meta mark set {flow.mark | 5};
            }}
            chain after {{
                type filter hook {hook} priority 2000; {chosen} meta mark != 5 drop;
            }}
        }}""")
    lab.prime(lab.channel(4, flow, sender), receiver)

    for version in (4, 6):
        channel = lab.channel(version, flow, sender)
        listener, sent, received = (
            channel.listen(receiver),
            channel.sender_tally(),
            channel.tally(receiver),
        )
        data = payloads(20)
        lab.closing(sending_socket(lab.forger, channel.group, channel.port)).send(b"unsigned")
        channel.send(data)
        assert listener.take(20) == data

        other = lab.channel(version, Flow("unmarked"), sender)
        listener = other.listen(receiver)
        other.send(data)
        assert listener.take(20) == data
        sent.expect(signed=20)
        received.expect(verified=20, unsigned=1)
