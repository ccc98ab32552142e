# SPDX-License-Identifier: GPL-2.0
"""A receiver's bound on the sender's clock: where it comes from, and what happens without one."""

import contextlib
import ctypes
import re
import socket
import struct
import time
from pathlib import Path

import pytest
from harness import kernel
from harness.frames import CONTROL_PORT
from harness.netlink import Attr
from harness.network import FAMILIES, SO_RCVBUFFORCE
from harness.target import STUDIO, Target
from harness.timed import Link, Station, clock_stepped, hors_flow, raw_time, sessions
from harness.wait import TIMEOUT, wait_until
from reference import signer, verifier
from reference.forgeries import flip
from reference.hors_verifier import Clock
from reference.packet import mapped
from reference.signer import HOUR, SECOND

pytestmark = pytest.mark.timed
# These disturb every host of the guest, so they stop the shared daemons and run last.
disturbs = pytest.mark.unloads
ADJ_TICK, TICK_OFFSET, TIMEX_SIZE = 0x4000, 88, 208


@pytest.fixture(scope="module")
def target(shared_lab):
    with contextlib.closing(Target(shared_lab, main={"clock": "sync"})) as target:
        yield target


def bound_now(station):
    """The module's bound less its allowance for drift, and the truth just before it."""
    stated, sent, _ = struct.unpack("QQQ", station.attrs()[Attr.BOUND])
    truth = station.now()
    return stated + raw_time() - sent, truth


def expect_problem(station, text):
    def said():
        station.target.send(station.control([station.session.message]))
        return text in (station.shown()["clock"]["problem"] or "")

    wait_until(said, f"`flowsig show` to say {text!r}")
    assert text in station.target.host.flowsig("show").stdout


@pytest.mark.parametrize("hors", [True, False], ids=["hors", "effs"])
@pytest.mark.parametrize("shift, version", [(HOUR, 4), (-HOUR, 6)], ids=["slow", "fast"])
def test_wall_clock_wrong_by_an_hour(lab, target, version, shift, hors):
    station = Station(lab, target, version, shift=shift, hors=hors).start(Attr.BOUND)
    station.expect_delivery()
    station.expect([station.packet(when=time.time_ns())], stale=1)
    metrics = target.host.flowsig("metrics").stdout
    left = re.search(f'session="{station.session.id.hex()}"}} (\\d+)', metrics)[1]
    assert abs(int(left) - (station.session.not_after - time.time_ns() - shift) / 1e9) < 60
    assert {len(request) for request in station.requests} == {320}
    assert len(set(station.requests)) == len(station.requests)


def test_delayed_and_replayed_replies_never_lower_the_bound(lab, target):
    station, held = Station(lab, target, 4), []
    station.answer = lambda *reply: held.append(reply)
    station.start(Attr.READY)
    wait_until(lambda: held, "a request")
    asked = station.now()
    # A midpoint would now fall a second short, and pass the packet below.
    wait_until(lambda: station.now() > asked + 2 * SECOND, "the reply to grow old")
    station.sock.sendto(*held[-1])
    for reply in held[:]:
        station.sock.sendto(*reply)
    wait_until(lambda: Attr.BOUND in station.attrs(), "a bound")
    for _ in range(2):
        closed = station.chains.signer(station.present() - station.LANES)
        station.expect([station.packet(closed)], stale=1)
        bound, truth = bound_now(station)
        assert bound >= truth
        # Old replies, once a new nonce is waiting for its own.
        old = held[:]
        wait_until(lambda old=old: len(held) > len(old), "another request")
        for reply in old:
            station.sock.sendto(*reply)
    station.expect_delivery()
    bound, truth = bound_now(station)
    assert bound >= truth


def test_a_false_source_cannot_hide_the_next_sessions_service(lab, target):
    """Neither announcement has an address, and the second comes only as someone's copy."""
    station = Station(lab, target, 4, hors=False)
    fields = {"time_port": station.session.time_port, "not_after": station.session.not_after}
    for source in (station.template.src, lab.plain.address[4]):
        station.session = signer.Session(STUDIO, signer.EACH, not_before=station.now(), **fields)
        station.template = station.template.replace(src=source)
        station.wait_for(Attr.BOUND)


def test_no_service(lab, target):
    station = Station(lab, target, 4, service=False).start(Attr.READY)
    station.expect([station.packet()], unverifiable=1)
    expect_problem(station, "time_service = off")
    assert station.shown()["clock"]["width_us"] is None


def test_no_reply_then_a_forged_one_then_a_good_one(lab, target):
    station = Station(lab, target, 6)
    station.answer = lambda reply, address: None
    station.start(Attr.READY)
    station.expect([station.packet()], unverifiable=1)
    expect_problem(station, "does not answer")
    station.answer = lambda reply, address: station.sock.sendto(flip(reply, 16), address)
    expect_problem(station, "bad signature")
    assert Attr.BOUND not in station.attrs()
    station.answer = station.sock.sendto
    station.wait_for(Attr.BOUND)
    station.expect_delivery()
    assert station.shown()["clock"]["problem"] is None


def test_system_clock(lab):
    target = lab.closing(Target(lab, main={"clock": "system"}))
    station = Station(lab, target, 4).start(Attr.READY)
    station.expect([station.packet()], unverifiable=1)
    expect_problem(station, "needs a 'clock_error'")

    target.daemon.reload(target.config(main={"clock": "system", "clock_error": "10s"}))
    station.start(Attr.READY)
    station.expect([station.packet()], stale=1)
    expect_problem(station, "more than the sender's 'slack'")

    target.daemon.reload(target.config(main={"clock": "system", "clock_error": "1s"}))
    station.start(Attr.READY).expect_delivery()
    # By the wall clock alone this epoch would still be open.
    closing = station.chains.signer(station.present() - station.LANES + 1)
    station.expect([station.packet(closing)], stale=1)
    shown = {"source": "system", "age_us": None, "width_us": 2_000_000, "problem": None}
    assert station.shown()["clock"] == shown
    assert not station.requests


def test_one_way_link(lab):
    flow = hors_flow(verify={"clock": "system", "clock_error": "100ms"}, time_service="off")
    link = lab.closing(Link(lab, flow))
    link.receiver.run(*"tc qdisc add dev eth0 root netem loss 100%".split())
    for version in 4, 6:
        link.expect_delivery(link.primed(version))
    assert not link.sender.run("ss", "-Hlun", f"sport = {CONTROL_PORT}").stdout


def announced(lab, channel):
    wire = lab.wire()
    channel.send([b"start"])
    return verifier.Session(wire.take(1, channel.group, CONTROL_PORT)[0].payload)


def test_a_thousand_receivers_start_together(lab):
    link = lab.closing(Link(lab, hors_flow(time_service="fd00::7777")))
    link.sender.ip("address add fd00::7777/64 dev eth0 nodad")
    session = announced(lab, link.channel(4))
    assert (session.time_address, session.time_port) == (mapped("fd00::7777"), CONTROL_PORT)
    for version, address, count in (4, link.sender.address[4], 3), (6, "fd00::7777", 1000):
        sock = lab.closing(lab.plain.socket(FAMILIES[version], socket.SOCK_DGRAM))
        sock.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 16 << 20)
        sock.settimeout(TIMEOUT)
        sock.connect((address, session.time_port))
        # None of these is answered, so the first reply is to the request that follows them.
        bad = Clock(session).request(0)
        for request in bad[:46], bad[:-1], bad + b"\0", flip(bad, 5), flip(bad, 13):
            sock.send(request)
        sock.send(session.clock.request(0))
        session.clock.reply(sock.recv(2048))

        requests, start = [session.clock.request(0) for _ in range(count)], time.time_ns()
        with link.sender.daemon.paused():
            for request in requests:
                sock.send(request)
        replies = [sock.recv(2048) for _ in requests]
        end = time.time_ns()
        assert max(map(len, replies)) <= min(map(len, requests))
        assert all(start - SECOND // 100 < session.clock.reply(reply) < end for reply in replies)
        assert not session.clock.asked
        assert len({reply[54:118] for reply in replies}) <= count // 64 + 2


@disturbs
def test_receivers_clock_is_stepped(lab):
    lab.stop()
    target = lab.closing(Target(lab, main={"clock": "sync"}))
    stations = [Station(lab, target, 4, hors=hors).start(Attr.BOUND) for hors in (True, False)]
    for step in 0, HOUR, -HOUR:
        with clock_stepped(step):
            for station in stations:
                station.expect_delivery()


def expect_renewal(link, old, cause):
    def renewed():
        return any(s["id"] not in old and not s["waiting"] for s in sessions(link.sender))

    link.sender.daemon.wait_for(cause)
    wait_until(renewed, "a new session to take over")


def ids(host):
    return {session["id"] for session in sessions(host)}


@disturbs
@pytest.mark.parametrize("step", [HOUR, -HOUR], ids=["forward", "back"])
def test_stepping_the_senders_clock_renews_its_session(lab, step):
    lab.stop()
    link = lab.closing(Link(lab, hors_flow(session_lifetime="12s")))
    channel, old = link.primed(4), ids(link.sender)
    with clock_stepped(step):
        expect_renewal(link, old, "the clock was set")
        lab.prime(channel, link.receiver)
        link.expect_delivery(channel)


def set_tick(microseconds):
    timex = bytearray(TIMEX_SIZE)
    struct.pack_into("I", timex, 0, ADJ_TICK)
    struct.pack_into("q", timex, TICK_OFFSET, microseconds)
    kernel.checked(kernel.libc.adjtimex(ctypes.create_string_buffer(bytes(timex))))


@disturbs
def test_drift_renews_the_session(lab):
    lab.stop()
    link = lab.closing(Link(lab, hors_flow(slack="500ms")))
    channel, old = link.primed(4), ids(link.sender)
    sink, source = channel.sink(link.receiver), channel.source(4, 48)
    # The wall clock runs a tenth slow, without a step.
    set_tick(9000)
    try:
        link.sender.daemon.wait_for("drifted")
    finally:
        set_tick(10_000)
    expect_renewal(link, old, "drifted")
    sink.wait_more(2)
    sink.expect_all(source.stop())


@disturbs
def test_suspend_voids_sessions_and_bounds(lab):
    rehearsal = Path("/sys/power/pm_test")
    if not rehearsal.exists():
        pytest.skip("this kernel cannot rehearse a suspend")
    lab.stop()
    link = lab.closing(Link(lab, hors_flow()))
    channel, old = link.primed(4), ids(link.sender)
    target = lab.closing(Target(lab, main={"clock": "sync"}))
    station = Station(lab, target, 4, hors=False).start(Attr.BOUND)
    station.expect_delivery()
    sent = channel.sender_tally()

    Path("/sys/module/suspend/parameters/pm_test_delay").write_text("0")
    rehearsal.write_text("freezer")
    with link.sender.daemon.paused():
        try:
            Path("/sys/power/state").write_text("freeze")
        finally:
            rehearsal.write_text("none")
        channel.send([b"after"])
        sent.expect(unsigned=1)
    station.expect([station.packet()], unknown_session=1)

    station.start(Attr.BOUND).expect_delivery()
    expect_renewal(link, old, "suspended")
    lab.prime(channel, link.receiver)
    link.expect_delivery(channel)
    wait_until(lambda: not old & (ids(link.sender) | ids(link.receiver)), "the old session to go")
