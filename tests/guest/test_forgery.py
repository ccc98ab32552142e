# SPDX-License-Identifier: GPL-2.0
"""Forgeries and replays against the module and the daemon. The engine's own tests have more."""

import contextlib
import signal
import time

import pytest
from harness.target import STUDIO, Target
from harness.wait import wait_until
from reference import forgeries, signer
from reference.forgeries import ANY_SCHEME, TREE_ATTACKS, TREES, Victim, flatten, flip, sibling
from reference.signer import EACH, HOUR, SECOND, TREE, UNBOUND, Session

RIVAL = signer.Identity("rival")
UNTIL = int(time.time()) + 86400
ALTERATIONS = flatten(ANY_SCHEME, TREES)


@pytest.fixture(scope="module")
def target(shared_lab):
    flows = {
        "main": {},
        "skewed": {"max_age": "2s", "clock_error": "100s"},
        "rival": {"trust": RIVAL.text},
        "ending": {"trust": f"{STUDIO.text} until @{UNTIL}"},
        "nat": {"bind_addresses": "off"},
        "partial": {"verify_level": 1},
    }
    with contextlib.closing(Target(shared_lab, **flows)) as target:
        yield target


@pytest.fixture(scope="module")
def sessions(target):
    """Two loaded sessions of each scheme."""
    return {
        scheme: [target.load(Session(STUDIO, scheme), version) for version in (4, 6)]
        for scheme in (TREE, EACH)
    }


@pytest.fixture
def session(sessions):
    return sessions[TREE][0]


@pytest.fixture
def own_target(lab):
    """One that the test may restart or reconfigure."""
    return lab.closing(Target(lab, main={}))


@pytest.mark.parametrize("name", ALTERATIONS)
def test_altered_copy(target, sessions, name):
    """It comes first, and again once its block is in the cache. The genuine one still passes."""
    counter, alter = ALTERATIONS[name]
    for version in (4, 6):
        block = target.block(sessions[TREE][0], target.template(version), 5)
        altered = alter(Victim(block[2], *sessions[TREE]))
        target.expect([altered, block[3], altered, *block[:3], block[4]], block, **{counter: 2})


@pytest.mark.parametrize("name", TREE_ATTACKS)
def test_tree_attack(target, session, version, name):
    """On an empty cache, and on one that a genuine packet has filled."""
    attack, count = TREE_ATTACKS[name]
    block = target.block(session, target.template(version), count)
    forged = attack(session, block)
    target.expect([*forged, block[0], *forged, *block[1:]], block, forged=2 * len(forged))


def test_forgeries_do_not_evict_a_verified_block(target, session, version):
    block = target.block(session, target.template(version), 2)
    forged = [block[0].with_proof(block=number) for number in range(2, 66, 2)]
    packets = [block[0], *forged, block[1]]
    target.expect(packets, block, forged=len(forged), signature_checks=len(forged) + 1)


def test_second_level(target, version):
    """One level of two is worth half the bits, so it passes only where the receiver says so."""
    session = target.load(Session(STUDIO, key=signer.key(k=80, t=2)), version)

    def altered(packet, at):
        return packet.with_proof(signature=flip(packet.proof.signature, at))

    # In turn: y[1], x[2], y[2].
    block = target.block(session, target.template(version), 2)
    forged = [altered(block[1], at) for at in (-513, -257, -1)]
    target.expect([*forged, block[0], *forged, block[1]], block, forged=6)

    # What was not checked is not cached, or the first packet would spoil the second.
    block = target.block(session, target.template(version, "partial"), 2)
    forged = [altered(block[0], at) for at in (-513, -257, -1)]
    target.expect([*forged, block[1]], block, "partial", forged=2)


@pytest.mark.parametrize("checksum", ["wrong", "zero"])
@pytest.mark.parametrize("cached", [False, True], ids=["first", "cached"])
def test_copy_with_bad_udp_checksum(target, session, version, checksum, cached):
    """The proof does not bind it. Such a copy must not use up a number and then be dropped."""
    first, victim, last = target.block(session, target.template(version), 3)
    right = int.from_bytes(victim.udp()[6:8])
    copy = victim.replace(udp_checksum=0 if checksum == "zero" else right % 0xFFFE + 1)
    tally = target.tally()
    target.send([first, copy, victim, last] if cached else [copy, victim, first, last])
    assert sorted(target.take(3)) == [first.payload, victim.payload, last.payload]
    # The proof stands in for the checksum, so the copy is the one delivered.
    tally.expect(verified=3, replayed=1)
    assert not target.take(0)


def test_trust_belongs_to_the_flow(target, version):
    session = target.load(Session(RIVAL), version)
    target.expect(target.block(session, target.template(version)), unknown_session=1)
    block = target.block(session, target.template(version, "rival"))
    target.expect(block, block, "rival")


def test_trust_until(target, version):
    """It is the end of the session that counts, since a thief chooses the packet's date."""
    inside, beyond = (
        target.block(
            target.load(Session(STUDIO, not_after=UNTIL * SECOND + extra), version),
            target.template(version, "ending"),
        )
        for extra in (0, 1)
    )
    target.expect(beyond + inside, inside, "ending", unknown_session=1)


def test_unbound_session(target, version):
    session = target.load(Session(STUDIO, flags=UNBOUND), version)
    target.expect(target.block(session, target.template(version)), unknown_session=1)

    template = target.template(version, "nat")
    (packet,) = target.block(session, template)
    moved = packet.replace(src=sibling(packet.src), sport=1)
    forged, other_port = moved.replace(payload=b"forged"), packet.replace(dport=packet.dport + 1)
    target.expect([forged, moved, packet, other_port], [moved], "nat", forged=1, replayed=2)


@pytest.mark.parametrize("flow", ["main", "skewed"])
def test_dated_in_the_future(target, session, version, flow):
    far, near = (
        target.block(session, target.template(version, flow), when=time.time_ns() + ahead)
        for ahead in (HOUR // 6, 60 * SECOND)
    )
    target.expect(far + near, near, flow, stale=1)


def test_dated_before_the_flow(own_target):
    """A reboot empties the replay windows, as a flush does. What it forgot must stay refused."""
    target = own_target
    session = target.load(Session(STUDIO), 4)
    templates = [target.template(version) for version in (4, 6)]
    early = [target.block(session, template, when=target.started)[0] for template in templates]
    seen = [target.block(session, template)[0] for template in templates]
    target.expect(early + seen, seen, stale=2)

    target.daemon.stop()
    target.host.flowsig("flush")
    target.daemon.start()
    target.load(session, 6)
    fresh = [target.block(session, template)[0] for template in templates]
    target.expect(seen + fresh, fresh, stale=2)


@pytest.mark.parametrize("scheme", [TREE, EACH], ids=["tree", "each"])
def test_replay(target, sessions, version, scheme):
    block = target.block(sessions[scheme][0], target.template(version), 3)
    target.expect([block[1], block[1], *block, *block], block, replayed=5)


def test_sequence_number_signed_twice(target, session, version):
    stream, template = next(target.streams), target.template(version)
    first = target.block(session, template, 2, stream=stream)
    overlap = target.block(session, template, 2, stream=stream, block=1)
    target.expect(first + overlap, [*first, overlap[1]], replayed=1)


def test_nothing_resets_the_replay_window(own_target):
    target = own_target
    session = target.load(Session(STUDIO), 4)
    seen = [target.block(session, target.template(version))[0] for version in (4, 6)]
    target.expect(seen, seen)

    def restart(how):
        target.daemon.stop(how)
        target.daemon.start()

    for disturb in (
        lambda: None,
        lambda: target.daemon.reload(target.config(main={"max_age": "100s"})),
        lambda: restart(signal.SIGTERM),
        lambda: restart(signal.SIGKILL),
    ):
        disturb()
        for version in (4, 6):
            target.announce(session.message, version)
        # The daemon reads in order, so it has now dealt with the repeats.
        target.load(Session(STUDIO), 4)
        target.expect(seen, replayed=2)


def test_lost_trust_ends_a_session_and_regained_trust_replays_nothing(own_target):
    target = own_target
    session = target.load(Session(STUDIO), 4)
    blocks = [target.block(session, target.template(version), 2) for version in (4, 6)]
    seen, unseen = zip(*blocks, strict=True)
    target.expect(seen, seen)

    target.daemon.reload(target.config(main={"trust": RIVAL.text}))
    target.expect(unseen, unknown_session=2)

    target.daemon.reload(target.config(main={}))
    target.load(session, 4)
    target.expect(seen, replayed=2)


def test_bad_announcements(target):
    netlink = target.host.netlink

    def handled():
        counters = netlink.net_counters()
        return counters["announcements"] + counters["control_refused"]

    def hand_over(message, version):
        """Repeats it until it gets past the rate limit."""
        before = handled()
        wait_until(lambda: target.announce(message, version) or handled() > before, "a verdict")

    known, bad = netlink.sessions(), forgeries.bad_announcements(STUDIO)
    for message in bad.values():
        for version in (4, 6):
            hand_over(message, version)
    # The daemon reads in order, so it has dealt with those once this one is in.
    good = target.load(Session(STUDIO), 4)
    names = {signer.sha(b"\x22", message[14:]): name for name, message in bad.items()}
    assert [names.get(new, new) for new in netlink.sessions() - known - {good.hash}] == []


def test_altered_announcement_does_not_spoil_the_genuine_one(target, version):
    session = Session(STUDIO)
    for at in (20, 60, 200, -1):
        target.announce(flip(session.message, at), version)
    target.load(session, version)
    block = target.block(session, target.template(version))
    target.expect(block, block)
