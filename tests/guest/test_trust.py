# SPDX-License-Identifier: GPL-2.0
"""What a receiver refuses of a key that it lists: retired, long past, too weak, or seen before."""

import subprocess
import time

import pytest
from harness import BUILD, direct
from harness.direct import Pair, new_session
from harness.netlink import Attr, Cmd
from harness.target import STUDIO, Target
from harness.timed import Station, clock_stepped
from harness.wait import wait_until
from reference import signer
from reference.signer import EACH, HOUR, SECOND, Session

DAY = 24 * HOUR
timed, sets_the_clock = pytest.mark.timed, pytest.mark.unloads
SYNC = {"clock": "sync"}


def expect_refusal(station, logged, shown):
    """The thief's own time service would vouch for the session."""
    target = station.target

    def announced(read, text):
        target.send(station.control([station.session.message]))
        return text in read()

    def show():
        process = target.host.spawn(BUILD / "flowsig", "show", stdout=subprocess.PIPE, text=True)
        while process.poll() is None:
            target.send(station.control([station.session.message]))
            time.sleep(0.1)
        return process.communicate()[0]

    wait_until(lambda: announced(target.daemon.log, logged), f"the log to say {logged!r}")
    assert not station.attrs() and not station.requests
    wait_until(lambda: shown in show(), f"`flowsig show` to say {shown!r}")


@timed
@pytest.mark.parametrize("hors", [True, False], ids=["hors", "effs"])
def test_a_session_from_before_until_is_not_loaded_after_it(lab, hors):
    trust = f"{STUDIO.text} until @{int(time.time()) - 3600}"
    target = lab.closing(Target(lab, main=SYNC | {"trust": trust, "trust_clock": "off"}))
    station = Station(lab, target, 4, shift=-2 * HOUR, hors=hors)
    expect_refusal(station, "'until' has passed", "retired by its 'until'")


@timed
@sets_the_clock
def test_a_loaded_session_ends_when_the_clock_passes_until(lab):
    lab.stop()
    trust = f"{STUDIO.text} until @{int(time.time()) + 7200}"
    target = lab.closing(Target(lab, main=SYNC | {"trust": trust}))
    station = Station(lab, target, 4, hors=False).start(Attr.BOUND)
    station.expect_delivery()
    with target.daemon.paused(), clock_stepped(2 * HOUR):
        station.expect([station.packet()], unknown_session=1)
    assert station.attrs()
    with clock_stepped(2 * HOUR):
        wait_until(lambda: not station.attrs(), "the daemon to unload the session")


@timed
def test_a_session_long_past_needs_the_operators_word(lab):
    target = lab.closing(Target(lab, main=SYNC))
    station = Station(lab, target, 6, shift=-7 * DAY - HOUR, hors=False)
    expect_refusal(station, "over 7 days ago", "trust_clock = off")
    Station(lab, target, 4, shift=-7 * DAY + HOUR, hors=False).start(Attr.BOUND).expect_delivery()

    target.daemon.reload(target.config(main=SYNC | {"trust_clock": "off"}))
    station.start(Attr.BOUND).expect_delivery()
    target.daemon.reload(target.config(main=SYNC))
    assert not station.attrs()


@timed
@sets_the_clock
def test_a_receiver_that_boots_in_1970(lab):
    """It takes an old session too, but only until its clock is set."""
    lab.stop()
    trust = f"{STUDIO.text} until @{int(time.time()) + 86400}"
    # The kernel refuses a time before its own boot.
    step = DAY - time.time_ns()
    with clock_stepped(step):
        target = lab.closing(Target(lab, main=SYNC | {"trust": trust}))
        present, old = (
            Station(lab, target, 4, shift=-step - age, hors=False).start(Attr.BOUND)
            for age in (0, 30 * DAY)
        )
        present.expect_delivery()
        old.expect_delivery()
    present.expect_delivery()
    old.expect([old.packet()], unknown_session=1)


def test_the_daemon_says_when_until_will_stop_a_stream(lab):
    until = int(time.time()) + 1200
    target = lab.closing(Target(lab, main={"trust": f"{STUDIO.text} until @{until}"}))
    assert "can stop its key's streams at once" in target.daemon.log()
    start = time.time_ns()
    target.load(Session(STUDIO, not_before=start, not_after=start + 600 * SECOND), 4)
    first = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(until - 600))
    target.daemon.wait_for(f"refuses such sessions from {first}")


@timed
@pytest.mark.parametrize("minimum", [{"signatures": "effs"}, {"min_modulus": 3072}], ids=str)
def test_a_minimum_refuses_hors(lab, minimum):
    target = lab.closing(Target(lab, main=minimum))
    expect_refusal(Station(lab, target, 4), "is below", "is below")


@timed
def test_each_flow_has_its_own_minimum(lab):
    flows = {"main": {}, "strong": {"min_modulus": 3072}, "hashes": {"signatures": "hors"}}
    target = lab.closing(Target(lab, **flows))
    takes = {2048: {"main"}, 3072: {"main", "strong"}}
    for bits, takers in takes.items():
        session = target.load(Session(STUDIO, EACH, key=signer.key(bits)), 4)
        for flow in flows:
            packets = target.block(session, target.template(4, flow))
            if flow in takers:
                target.expect(packets, packets, flow)
            else:
                target.expect(packets, flow=flow, unknown_session=1)
    Station(lab, target, 4, "hashes").start(Attr.BOUND, Attr.READY).expect_delivery()
    station = Station(lab, target, 4, "strong")
    station.start(Attr.BOUND, Attr.READY).expect([station.packet()], unknown_session=1)

    shown = {flow["name"]: flow for flow in target.host.show()["flows"]}
    assert [len(shown[name]["sessions"]) for name in flows] == [4, 1, 2]
    assert (shown["strong"]["signatures"], shown["strong"]["min_modulus"]) == ("effs", 3072)


@timed
@sets_the_clock
@pytest.mark.parametrize("first", ["window", "session"])
def test_a_clock_set_back_replays_no_ended_session(lab, first):
    """Whichever of the two the receiver forgets first."""
    lab.stop()
    pair, session = Pair(lab), new_session(EACH)
    netlink, listener = pair.receiver.netlink, pair.listen(4)
    netlink.request(Cmd.FLOW_SET, direct.verify_flow() | {Attr.MAX_AGE_US: direct.u32(10**6)})
    netlink.request(Cmd.SESSION_ADD, direct.verifying(session))
    tally, signed_at = pair.tally(), time.time_ns() + 60 * SECOND
    recorded, later = (
        session.sign([pair.template(4).replace(payload=text)], when=signed_at + n, block=n)
        for n, text in enumerate([b"recorded", b"later"])
    )

    def wait_forgotten(counter):
        wait_until(lambda: not netlink.net_counters()[counter], f"{counter} to go")

    with clock_stepped(signed_at - time.time_ns()):
        pair.inject(recorded)
        tally.expect(verified=1)
    if first == "window":
        wait_forgotten("verify_streams")
    with clock_stepped(session.not_after - time.time_ns() + 60 * SECOND):
        wait_forgotten("verify_sessions")
        wait_forgotten("verify_streams")
    with clock_stepped(signed_at - time.time_ns()):
        netlink.request(Cmd.SESSION_ADD, direct.verifying(session))
        pair.inject(recorded + later)
        tally.expect(verified=2, stale=1)
    assert listener.take(2) == [b"recorded", b"later"]


@sets_the_clock
def test_a_clock_set_back_keeps_no_signing_key_alive(lab):
    lab.stop()
    pair = Pair(lab)
    direct.signing_key()
    now = time.time_ns()
    pair.sign(new_session(not_before=now - HOUR, not_after=now + 4 * SECOND))
    with clock_stepped(-HOUR // 2):
        assert pair.sender.netlink.sessions()
        wait_until(lambda: not pair.sender.netlink.sessions(), "the session to end")
