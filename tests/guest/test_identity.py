# SPDX-License-Identifier: GPL-2.0
"""Identities evolve, fail, are replaced and are retired under running streams."""

import contextlib
import os
import signal
import time

import pytest
from harness.daemon import Daemon, Identity
from harness.lab import FLOWS, Flow
from harness.network import run
from harness.timed import clock_stepped
from harness.wait import wait_until
from reference.signer import HOUR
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
        wait_until(lambda: identity.period() >= 3, "the identity to follow the clock")
    sender.daemon.wait_for("cannot sign until")
    assert identity.period() >= 3

    with clock_stepped(100 * 24 * HOUR):
        sender.daemon.reload()
        sender.flowsig("evolve", identity.path)
        sender.daemon.wait_for("can sign again")
        lab.prime(lab.channel(4, flow, sender), receiver)
