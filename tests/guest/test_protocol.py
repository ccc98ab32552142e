# SPDX-License-Identifier: GPL-2.0
"""The module and the Python reference, written from docs/protocol.md, understand each other."""

import contextlib
import math
import time

import pytest
from harness.frames import CONTROL_PORT
from harness.lab import FLOWS, Flow
from harness.sockets import payloads
from harness.target import GROUPS, STUDIO, Target
from reference import signer, verifier
from reference.signer import EACH, HOUR, STAR, TREE, Session, destination

# Flow: (scheme, degree)
SHAPES = {
    "tree": (TREE, 2),
    "degree3": (TREE, 3),
    "degree8": (TREE, 8),
    "star": (STAR, 1024),
    "each": (EACH, 0),
}


def capture(lab, channel, data, **settings):
    """Sends, and checks every packet with the Python verifier. Returns what it learnt."""
    wire = lab.wire()
    start = time.time_ns()
    channel.send(data)
    packets = wire.take(len(data), channel.group, channel.port)
    (control,) = wire.take(1, channel.group, CONTROL_PORT)
    assert (control.src, control.sport, control.surplus) == (packets[0].src, packets[0].sport, b"")

    receiver = verifier.Receiver(lab.identity.public, tolerance=HOUR, installed=start, **settings)
    session = receiver.announce(control.payload, start)
    accepted = [receiver.accept(packet.frame()[14:], start) for packet in packets]
    assert [payload for payload, _ in accepted] == data
    proofs = [proof for _, proof in accepted]
    first = proofs[0].sequence
    assert [proof.sequence for proof in proofs] == list(range(first, first + len(data)))
    assert max(proof.time for proof in proofs) <= time.time_ns()
    return session, packets, proofs


def mixed_lengths(count):
    return [b"", b"1"] + [bytes([index]) * (index * 7 + 2) for index in range(count - 2)]


@pytest.mark.parametrize("flow", SHAPES)
def test_python_verifies_the_module(lab, version, flow):
    size = FLOWS[flow].sign.get("block_size", 4)
    session, _, _ = capture(lab, lab.channel(version, flow), mixed_lengths(size))
    assert (session.scheme, session.degree, session.binds) == (*SHAPES[flow], True)
    assert (session.key.width, session.key.k, session.key.t) == (256, 128, 1)


@pytest.mark.parametrize("count", [1, 5, 11])
def test_python_verifies_blocks_closed_by_the_timer(lab, version, count):
    capture(lab, lab.channel(version), payloads(count, 100 + count))


def test_default_growth_is_at_most_428_bytes(lab, version):
    data = payloads(32, 1024) + payloads(32, 1023)
    _, packets, proofs = capture(lab, lab.channel(version, "tree64"), data)
    assert {proof.count for proof in proofs} == {64}
    assert max(len(packet.surplus) for packet in packets) <= 428


def test_salts_and_nonces_are_fresh(lab, version):
    """A known salt leaves 2^64 work to a forger; a repeated or short r gives the key away."""
    session, _, proofs = capture(lab, lab.channel(version, "tree"), [b"the same"] * 64)
    blocks = [proof for proof in proofs if proof.index == 0]
    assert len(blocks) >= 8
    for half in (slice(0, 8), slice(8, 16)):
        assert len({proof.salt[half] for proof in blocks}) == len(blocks)
    xs = {proof.commitments[0] for proof in blocks}
    assert len(xs) == len(blocks)
    # An r under half the modulus's length would leave its square unreduced.
    assert all(math.isqrt(x) ** 2 != x and x > session.key.n >> 64 for x in xs)


def test_python_verifies_two_levels_and_wide_nodes_without_addresses(lab):
    flow = Flow("levels", levels=2, node_size=32, bind_addresses="off")
    (sender,) = lab.add_hosts("two-levels")
    lab.protect([flow], sender)
    for version in (4, 6):
        channel = lab.channel(version, flow, sender)
        session, _, proofs = capture(lab, channel, mixed_lengths(6), unbound=True)
        assert (session.key.k, session.key.t, session.binds, session.node_size) == (
            80,
            2,
            False,
            32,
        )
        assert all(len(set(proof.commitments)) == 2 for proof in proofs)


@pytest.fixture(scope="module")
def target(shared_lab):
    with contextlib.closing(Target(shared_lab, main={})) as target:
        yield target


@pytest.mark.parametrize(
    "scheme, degree, count",
    [(TREE, 2, 1), (TREE, 2, 21), (TREE, 3, 10), (TREE, 16, 17), (STAR, 1024, 9), (EACH, 0, 2)],
)
def test_module_verifies_python(target, version, scheme, degree, count):
    session = target.load(Session(STUDIO, scheme, degree), version)
    block = target.block(session, target.template(version), count, block=2**64 - 1 - count)
    target.expect(block[::-1], block)


@pytest.mark.parametrize("bits, k, t", [(3072, 128, 1), (4096, 128, 1), (2048, 80, 2)])
def test_module_verifies_other_keys(target, version, bits, k, t):
    session = target.load(Session(STUDIO, key=signer.key(bits, k, t)), version)
    block = target.block(session, target.template(version), 2)
    target.expect(block, block)


def test_module_verifies_wide_nodes(target, version):
    session = target.load(Session(STUDIO, degree=3, flags=signer.WIDE), version)
    block = target.block(session, target.template(version), 7)
    path = block[3].proof.path
    altered = block[3].with_proof(path=path[:-1] + bytes([path[-1] ^ 1]))
    listed = [target.template(version).replace(payload=data) for data in payloads(3)]
    manifest = session.manifest(listed, next(target.streams))
    target.expect([altered, *block, altered, manifest, *listed], block + listed, forged=2)


def test_module_verifies_the_largest_block(target, version):
    session = target.load(Session(STUDIO), version)
    template = target.template(version)
    block = session.sign([template] * 1024, next(target.streams))
    ends = [block[0], block[511], block[512], block[1023]]
    target.expect(ends, ends)


def test_module_reads_eight_destinations(target, version):
    others = [destination("ff05::", 16, port, port + 1) for port in range(1, 7)]
    ports = [target.ports["main"]] * 2
    ours = [destination(GROUPS[4][0], 32, 1, 65535), destination("ff3e::", 16, *ports)]
    session = target.load(Session(STUDIO, destinations=others + ours), version)
    block = target.block(session, target.template(version))
    target.expect(block, block)
