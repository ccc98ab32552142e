# SPDX-License-Identifier: GPL-2.0
"""Identities evolve, fail, are replaced and are retired under running streams."""

import contextlib
import os
import re
import signal
import time

import pytest
from harness.daemon import Daemon, Identity
from harness.frames import CONTROL_PORT
from harness.lab import FLOWS, Flow
from harness.network import run
from harness.target import STUDIO, Target
from harness.timed import clock_stepped, sessions
from harness.wait import KEYGEN_TIMEOUT, wait_until
from reference import signer, verifier
from reference.signer import HOUR, SECOND, Session
from test_sessions import Streams


def start(lab, flow, identity, state=None, **verify):
    sender, receiver = lab.add_hosts("sender", "receiver")
    Daemon(receiver, flow.verify_section(identity, **verify))
    Daemon(sender, flow.sign_section(identity), state=state)
    return sender, receiver


def expect_evolution(identity):
    period = identity.period()
    wait_until(lambda: identity.period() > period, "the identity to evolve")


@pytest.fixture
def disk(tmp_path):
    run("mount", "-t", "tmpfs", "-o", "size=64k", "tmpfs", tmp_path)
    yield tmp_path
    run("umount", "--lazy", tmp_path)


def remount(disk, how):
    """It is refused while the daemon has the file open."""
    command = "mount", "-o", f"remount,{how}", disk
    wait_until(lambda: not run(*command, check=False).returncode, "the remount")


@pytest.mark.icount
def test_sessions_roll_over_across_periods(lab):
    flow, identity = Flow("evolving", session_lifetime="4s"), Identity("2s", "1h")
    sender, receiver = start(lab, flow, identity)
    streams, first = Streams(lab, flow, receiver, sender), identity.period()
    for _ in range(3):
        streams.outlast(streams.session())
    streams.expect_no_loss()
    assert identity.period() >= first + 2


def test_bad_disks_and_a_kill(lab, disk):
    flow, identity = Flow("disks"), Identity("2s", "1h", disk)
    sender, receiver = start(lab, flow, identity, state=disk / "state")
    streams = Streams(lab, flow, receiver, sender)

    remount(disk, "ro")
    sender.daemon.wait_for("Read-only file system; it opens no session")
    streams.flow_on()
    remount(disk, "rw")
    sender.daemon.wait_for("can sign again")

    def fill():
        """Each new record gives back the old one's page."""
        with contextlib.suppress(OSError), (disk / "filler").open("ab", buffering=0) as filler:
            filler.write(bytes(1 << 16))
        return "No space left on device; a restored backup" in sender.daemon.log()

    sender.daemon.reload()
    wait_until(fill, "a warning about the record")
    expect_evolution(identity)

    session = streams.session()
    sender.daemon.stop(signal.SIGKILL)
    sender.daemon.start()
    streams.outlast(session)
    streams.expect_no_loss()


def test_replacing_a_key_leaves_no_gap(lab, tmp_path):
    flow, old, new, fleet = Flow("replaced"), Identity(), Identity(), tmp_path / "fleet"
    fleet.write_text(f"{old.public}\n")
    sender, receiver = start(lab, flow, old, trust=None, trust_file=fleet)
    streams = Streams(lab, flow, receiver, sender)

    fleet.write_text(f"{old.public}\n{new.public}\n")
    receiver.daemon.reload()
    session = streams.session()
    os.replace(new.path, old.path)
    sender.daemon.reload()
    streams.outlast(session)
    fleet.write_text(f"{new.public}\n")
    receiver.daemon.reload()
    streams.flow_on()
    streams.expect_no_loss()


@pytest.mark.parametrize("how", ["until in the config", "until in the file", "removed"])
def test_retiring_a_key_ends_its_sessions_at_once(lab, tmp_path, how):
    channel, fleet, key = lab.channel(4), tmp_path / "fleet", lab.identity.public
    (receiver,) = lab.add_hosts("receiver")

    def config(trust):
        return FLOWS["default"].verify_section(lab.identity, trust=trust, trust_file=fleet)

    fleet.write_text(f"{key}\n")
    Daemon(receiver, config(None))
    lab.prime(channel, receiver)

    retired = f"{key} until @{int(time.time())}"
    trust, listed = {
        "until in the config": (retired, key),
        "until in the file": (key, retired),
        "removed": (None, ""),
    }[how]
    fleet.write_text(f"{listed}\n")
    receiver.daemon.reload(config(trust))
    assert not receiver.netlink.sessions()
    tally = channel.tally(receiver)
    channel.send([b"too late"])
    tally.expect(unknown_session=1)


def test_a_thief_cannot_sign_for_an_earlier_period(lab):
    """The key was stolen in period 1, which began a minute ago."""
    now = time.time_ns() // SECOND
    owner, thief = (signer.TwoPeriods("robbed", now - 3660, 3600, holds) for holds in (0, 1))
    trust = [f"{owner.text} until @{now + 1800}", STUDIO.text]
    target = lab.closing(Target(lab, main={"trust": trust}))
    early = {"not_before": (now - 100) * SECOND, "not_after": (now + 900) * SECOND}
    late = early | {"not_before": (now - 30) * SECOND}
    stolen = [
        Session(thief, period=0, **early),
        Session(thief, period=1, **early),
        Session(thief, period=1, **late),
    ]
    for session in stolen:
        target.announce(session.message, 4)
    genuine = target.load(Session(owner, period=0, **early), 4)
    assert target.host.netlink.sessions() == {genuine.hash}

    target.daemon.reload(target.config(main={"trust": owner.text}))
    target.load(stolen[2], 4)


def test_a_forged_part_does_not_stop_an_announcement(lab):
    target = lab.closing(Target(lab, main={}))
    group = signer.destination("239.0.0.0", 8, 1, 65535)
    session = Session(STUDIO, key=signer.key(4096), destinations=[group] * 8)
    first, last = signer.parts(session.message)
    forged = signer.parts(session.message[:-1] + bytes([session.message[-1] ^ 1]))
    for message in (*forged[::-1], forged[1], last, forged[1], last[:-1], first):
        target.announce(message, 6)
    wait_until(lambda: session.hash in target.host.netlink.sessions(), "the session")


def test_announcements_are_never_fragmented(lab):
    """The default identity's is one packet, until the link is too small for that."""
    usual, large = Identity("1h"), Identity("1h", construction="bellare-miner")
    flows = {usual: Flow("usual"), large: Flow("large", verify={"clock": "sync"})}
    sender, receiver = lab.add_hosts("sender", "receiver")
    Daemon(receiver, "".join(flow.verify_section(key) for key, flow in flows.items()))
    Daemon(sender, "".join(flow.sign_section(key) for key, flow in flows.items()))

    for identity, mtu, kinds in (
        (usual, 1500, [133] * 2),
        (large, 1500, [133] * 3),
        (usual, 1280, [133] * 2),
    ):
        sender.ip(f"link set eth0 mtu {mtu}")
        channel, wire = lab.channel(6, flows[identity], sender), lab.wire()
        lab.prime(channel, receiver)
        packets = wire.take(len(kinds), channel.group, CONTROL_PORT)[: len(kinds)]
        python = verifier.Receiver(identity.public, tolerance=HOUR)
        assert [python.control(p.frame()[14:], time.time_ns()) for p in packets] == kinds
        assert len(python.sessions) == 1
        assert max(len(packet.frame()) - 14 for packet in packets) <= 1280


def ahead(sender):
    metrics = sender.flowsig("metrics").stdout
    return int(re.search(r"^flowsig_identity_ahead_seconds{.*} (\d+)$", metrics, re.M)[1])


@pytest.mark.unloads
def test_clock_jumps(lab):
    lab.stop()
    flow, identity = Flow("jumps"), Identity("1h", "1y")
    sender, receiver = start(lab, flow, identity)

    with clock_stepped(100 * 24 * HOUR):
        sender.daemon.wait_for(f"flowsig evolve {identity.path}")
    sender.daemon.wait_for("can sign again")
    assert identity.period() <= 1

    with clock_stepped(3 * HOUR):
        sender.flowsig("evolve", identity.path)
        sender.daemon.reload()
    sender.daemon.wait_for("cannot sign until")
    assert identity.period() >= 3
    wait_until(lambda: ahead(sender) > 3600, "the metric to say that the key is ahead")
    assert 3600 < sender.show()["flows"][0]["identity_ahead_us"] / 1e6 < 3 * 3600
    assert "problem: key ahead of the clock" in sender.flowsig("show").stdout

    with clock_stepped(100 * 24 * HOUR):
        sender.daemon.reload()
        sender.flowsig("evolve", identity.path)
        sender.daemon.wait_for("can sign again")
        lab.prime(lab.channel(4, flow, sender), receiver)
        assert ahead(sender) == 0
        sender.daemon.stop()

    # With no daemon to say so, a session that has not begun does.
    assert ahead(sender) > 99 * 24 * 3600
    assert not any(session["begun"] for session in sessions(sender, "jumps"))
    shown = sender.flowsig("show").stdout
    assert "not begun" in shown and "problem: no session" in shown


@pytest.mark.unloads
def test_a_step_that_is_undone_costs_one_session(lab):
    lab.stop()
    flow, identity = Flow("excursion"), Identity("1h", "1y")
    sender, receiver = start(lab, flow, identity)

    def expect_service():
        def is_current(session):
            return session["not_before"] <= time.time_ns() < session["not_after"]

        def has_session():
            return any(map(is_current, sessions(sender, "excursion")))

        wait_until(has_session, "a session for the present", KEYGEN_TIMEOUT)
        lab.prime(lab.channel(4, flow, sender), receiver)

    with clock_stepped(3 * HOUR):
        expect_service()
    expect_service()
    assert identity.period() <= 1
    assert ahead(sender) == 0
