# SPDX-License-Identifier: GPL-2.0
"""The Python verifier against the Python signer: TV-HORS, its control messages, and time."""

import random

import pytest

from . import hors_signer, signer
from .forgeries import flip
from .hors_signer import Chains, Recorder, beacon, pieces, replies
from .packet import CONTROL_PORT, Packet
from .signer import EACH, HOUR, MANIFEST, SECOND, TREE
from .verifier import Receiver, Refused

STUDIO = signer.Identity("studio")
TEMPLATE = Packet("10.0.0.1", "239.1.1.1", 4000, 5004, b"phasor")
ORIGIN = 1_900_000_000 * SECOND


class Link:
    def __init__(self, scheme=EACH, joined=True, **shape):
        self.chains = Chains(ORIGIN, **shape)
        self.session = hors_signer.session(STUDIO, self.chains, scheme)
        self.receiver = Receiver(STUDIO.text, tolerance=HOUR)
        self.loaded = self.receiver.announce(self.session.message, ORIGIN)
        self.number = 0
        if joined:
            self.tell(*pieces(self.session))

    def tell(self, *messages, now=ORIGIN):
        for message in messages:
            self.receiver.control(TEMPLATE.replace(dport=CONTROL_PORT, payload=message).ip(), now)

    def sign(self, epoch, sign=None, count=1):
        self.number += count
        sign = sign or self.chains.signer(epoch)
        return self.session.sign([TEMPLATE] * count, block=self.number, when=ORIGIN, sign=sign)

    def judge(self, packets, epoch, offset=0):
        return [self.receiver.judge(p.ip(), self.chains.begins(epoch) + offset) for p in packets]


@pytest.mark.parametrize("scheme, count", [(EACH, 1), (TREE, 5)])
def test_packets_verify_once_through_loss_and_reordering(scheme, count):
    link = Link(scheme)
    for epoch, arrival in (4, 4), (7, 7), (5, 8), (6, 8), (20, 20), (23, 26):
        block = link.sign(epoch, count=count)
        assert link.judge(block * 2, arrival) == ["verified"] * count + ["replayed"] * count


def test_manifest():
    link = Link(MANIFEST)
    manifest = link.session.manifest([TEMPLATE], when=ORIGIN, sign=link.chains.signer(5))
    with pytest.raises(Refused, match="stale"):
        link.tell(bytes(manifest), now=link.chains.begins(9))
    link.tell(bytes(manifest), now=link.chains.begins(8))
    assert link.judge([TEMPLATE] * 2, 12) == ["verified", "replayed"]


def test_trailer_size():
    assert len(Link().sign(4)[0].trailer()) == 216


@pytest.mark.parametrize(
    "epoch, offset, verdict",
    [(6, -1, "stale"), (6, 0, "verified"), (10, -1, "verified"), (10, 0, "stale")],
)
def test_edges_of_an_epochs_life(epoch, offset, verdict):
    link = Link()
    assert link.judge(link.sign(6), epoch, offset) == [verdict]


def test_every_byte_of_a_signature_counts():
    link = Link()
    (packet,) = link.sign(9)
    altered = [packet.with_proof(signature=flip(packet.proof.signature, at)) for at in range(180)]
    assert set(link.judge(altered[:4], 9)) <= {"forged", "stale"}
    assert set(link.judge([*altered[4:], packet.replace(payload=b"other")], 9)) == {"forged"}
    assert link.judge([packet], 9) == ["verified"]


def test_an_epoch_signs_once_and_the_first_epochs_never():
    link = Link()
    packets = link.sign(3) + link.sign(4) + link.sign(4)
    assert link.judge(packets, 4) == ["forged", "verified", "forged"]


def test_recording_forger():
    link = Link()
    forger = Recorder(link.session)
    forger.learn(link.chains.checkpoint(3))
    for epoch in range(4, 20):
        genuine = link.sign(epoch, forger.watch(link.chains.signer(epoch)))
        forged = [link.sign(c, forger.signer(c))[0] for c in (epoch, epoch + 1)]
        assert link.judge(forged + genuine, epoch + 1) == ["forged", "forged", "verified"]
    forger.learn(link.chains.checkpoint(23))
    perfect = link.sign(23, forger.signer(23))
    assert link.judge(perfect, 27) == ["stale"]
    assert link.judge(perfect, 26) == ["verified"], "only the time stood in its way"


@pytest.mark.parametrize("lanes", [3, 11, 53])
def test_any_half_of_the_pieces_will_do(lanes):
    link = Link(joined=False, lanes=lanes, epochs=3 * lanes)
    m = 2 * lanes - 2
    messages = pieces(link.session, m)
    assert max(map(len, messages)) <= 1232
    last, *others = random.Random(lanes).sample(messages, len(messages) // 2)
    link.tell(*others, *others[:1], pieces(link.session)[0])
    for at in 17, 18, 19, -1:
        with pytest.raises(Refused):
            link.tell(flip(last, at))
    assert link.judge(link.sign(m + 1), m + 1) == ["unverifiable"]
    link.tell(last)
    assert link.judge(link.sign(m) + link.sign(m + 1), m + 1) == ["stale", "verified"]


def test_beacon():
    link = Link()
    for message, now in (beacon(link.session, 9), 8), (flip(beacon(link.session, 9), -1), 9):
        with pytest.raises(Refused):
            link.tell(message, now=link.chains.begins(now))
    link.tell(beacon(link.session, 9), now=link.chains.begins(9))
    assert link.loaded.key.newest == 9
    assert link.judge(link.sign(8), 9) == ["verified"]


@pytest.mark.parametrize(
    "shape",
    [
        *({"period": period} for period in (399_999, SECOND + 1)),
        *({"epochs": epochs} for epochs in (4, 2**23 + 1)),
        {"lanes": 54, "epochs": 60},
        {"burst": 3},
    ],
)
def test_bad_key(shape):
    session = hors_signer.session(STUDIO, Chains(ORIGIN, **shape), not_after=ORIGIN + HOUR)
    with pytest.raises(Refused, match="key"):
        Receiver(STUDIO.text).announce(session.message, ORIGIN)


@pytest.mark.parametrize("count", [1, 2, 3, 64])
def test_each_reply_answers_its_nonce_once(count):
    link = Link(joined=False)
    clock = link.loaded.clock
    requests = [clock.request(100) for _ in range(count)]
    assert clock.bound(100) is None
    for request, reply in zip(requests, replies(link.session, requests, ORIGIN), strict=True):
        assert len(reply) <= len(request)
        assert clock.reply(reply) == ORIGIN
        with pytest.raises(Refused, match="nonce"):
            clock.reply(reply)
    assert clock.bound(100 + 5 * SECOND) == ORIGIN + 5 * SECOND + 1_000_200


def test_every_byte_of_a_reply_counts():
    link = Link(joined=False)
    clock = link.loaded.clock
    reply, _ = replies(link.session, [clock.request(0), clock.request(0)], ORIGIN)
    for altered in [flip(reply, at) for at in range(len(reply))] + [reply[:-1], reply + bytes(32)]:
        with pytest.raises(Refused):
            clock.reply(altered)
    assert clock.reply(reply) == ORIGIN
