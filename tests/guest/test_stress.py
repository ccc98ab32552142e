# SPDX-License-Identifier: GPL-2.0
"""Abuse whose damage only KASAN, lockdep and kmemleak would show."""

import concurrent.futures
import contextlib
import errno
import itertools
import os
import random
from pathlib import Path

import pytest
from harness import direct, flood, kernel
from harness.direct import DEFERRED, GROUP, PORT, Pair, held_bytes, new_session, span, u8
from harness.lab import OUTCOMES
from harness.netlink import Attr, Cmd, Refused
from harness.sockets import payloads
from harness.traffic import Sink, Source
from harness.wait import wait_until
from reference.signer import EACH, MANIFEST, TREE

pytestmark = pytest.mark.debug

FAILSLAB = Path("/sys/kernel/debug/failslab")
RATE = 40


def stream(lab, pair, version, port=PORT):
    sink = lab.closing(Sink(pair.listen(version, port).sock))
    return lab.closing(Source(pair.socket(version, port), RATE, 256)), sink


@pytest.mark.unloads
def test_100_loads_under_traffic(lab):
    lab.stop()
    pair = Pair(lab, ordered=False)
    sessions = [new_session(scheme) for scheme in (TREE, MANIFEST, *DEFERRED.values())]
    streams = [stream(lab, pair, version) for version in (4, 6)]
    waiting = [flood.ballast(pair.template(version), 100) for version in (4, 6)]
    for cycle in range(100):
        pair.verify(sessions[cycle % len(sessions)])
        pair.sign(sessions[cycle % len(sessions)], size=4, period_us=100_000)
        wait_until(lambda: pair.tally().base["verified"], f"a verified packet in cycle {cycle}")
        pair.wire.inject(waiting)
        for host in pair.hosts:
            host.forget_module()
        kernel.unload_module()
        kernel.load_module()
    for source, sink in streams:
        sink.wait_more(1)
        source.stop()
        numbers = [arrival.number for arrival in sink.arrivals()]
        assert len(numbers) == len(set(numbers))


def test_reconfiguration_racing_with_traffic(lab):
    """One flow is changed in every way from both ends at once. Its neighbour loses nothing."""
    pair, steady = Pair(lab, ordered=False), new_session()
    sessions = [new_session(scheme) for scheme in (TREE, EACH, MANIFEST, *DEFERRED.values())]
    calm = span(GROUP[4], PORT + 1)
    pair.verify(steady, "calm", groups=calm)
    pair.sign(steady, "calm", groups=calm, period_us=200_000)
    source, sink = stream(lab, pair, 4, PORT + 1)
    churned = [stream(lab, pair, version) for version in (4, 6)]
    signing = [
        (Cmd.FLOW_DEL, direct.flow_name("main", 0)),
        *((Cmd.FLOW_SET, direct.sign_flow(size=size)) for size in (1, 64)),
        (Cmd.FLOW_SET, direct.sign_flow(period_us=500_000) | {Attr.OVERSIZE: u8(1)}),
        *((Cmd.SESSION_ADD, direct.signing(session)) for session in sessions),
    ]
    verifying = [
        (Cmd.FLOW_DEL, direct.flow_name("main", 1)),
        *((Cmd.FLOW_SET, direct.verify_flow() | more) for more in ({}, {}, {Attr.TRUST: b""})),
        *((Cmd.FLOW_MODE, {Attr.NAME: b"main\0", Attr.MODE: u8(mode)}) for mode in (0, 1)),
        *((Cmd.SESSION_ADD, direct.verifying(session)) for session in sessions),
        *((Cmd.SESSION_DEL, {Attr.HASH: session.hash}) for session in sessions),
    ]

    def churn(netlink, requests):
        rng, goal = random.Random(1), sink.count() + 10 * RATE
        for done in itertools.count():
            if done >= 300 and (sink.count() >= goal or done >= 10000):
                return
            try:
                netlink.request(*rng.choice(requests))
            except Refused as refusal:
                assert refusal.errno == errno.ENOENT, refusal.text

    with concurrent.futures.ThreadPoolExecutor() as pool:
        list(pool.map(churn, [host.netlink for host in pair.hosts], [signing, verifying]))
    count = source.stop()
    assert sorted(arrival.number for arrival in sink.arrivals(count)) == list(range(count))

    pair.verify(steady)
    pair.sign(steady)
    for source, sink in churned:
        sink.wait_more(8)
        source.stop()
    pair.wait_empty()


@contextlib.contextmanager
def failslab(**settings):
    """Quietly, since each failure would otherwise log a call trace."""
    for name, value in ({"verbose": 0, "times": -1} | settings).items():
        (FAILSLAB / name.replace("_", "-")).write_text(str(value))
    try:
        yield
    finally:
        (FAILSLAB / "probability").write_text("0")


def failing_request(host, nth, cmd, attrs):
    """Fails the request's nth allocation. Returns whether it made that many, and any refusal."""
    netlink, refusal = host.netlink, None
    with open("/proc/thread-self/fail-nth", "r+b", buffering=0) as control:
        control.write(b"%d" % nth)
        try:
            netlink.request(cmd, attrs)
        except (Refused, OSError) as error:
            refusal = error
        left = int(os.pread(control.fileno(), 16, 0))
        os.pwrite(control.fileno(), b"0", 0)
    if isinstance(refusal, OSError):
        # The request or its answer could not be queued, and a reply may be left unread.
        assert refusal.errno in (errno.ENOBUFS, errno.ENOMEM)
        host.forget_module()
    return not left, refusal


def test_each_allocation_of_a_request_fails(lab):
    pair, session = Pair(lab, ordered=False), new_session()
    other = span(GROUP[4], PORT + 1)
    steps = [
        (pair.sender, Cmd.FLOW_SET, direct.sign_flow(size=1)),
        (pair.sender, Cmd.FLOW_SET, direct.sign_flow(size=8)),
        (pair.sender, Cmd.SESSION_ADD, direct.signing(session)),
        (pair.receiver, Cmd.SESSION_ADD, direct.verifying(session)),
        (pair.receiver, Cmd.FLOW_SET, direct.verify_flow()),
        (pair.receiver, Cmd.FLOW_SET, direct.verify_flow("other", other)),
        (pair.receiver, Cmd.FLOW_DEL, direct.flow_name("other", 1)),
    ]
    with failslab(ignore_gfp_wait="N"):
        for host, cmd, attrs in steps:
            refusals = 0
            for nth in itertools.count(1):
                before = host.netlink.flows(), host.netlink.sessions()
                injected, refusal = failing_request(host, nth, cmd, attrs)
                if isinstance(refusal, Refused):
                    assert injected and refusal.errno == errno.ENOMEM, refusal
                    assert "memory" in refusal.text
                    assert (host.netlink.flows(), host.netlink.sessions()) == before
                    refusals += 1
                if not injected:
                    break
                # A request that went through is undone, so that the next try goes as far.
                if cmd == Cmd.FLOW_DEL:
                    host.netlink.request(Cmd.FLOW_SET, direct.verify_flow("other", other))
                elif cmd == Cmd.FLOW_SET and len(host.netlink.flows()) > len(before[0]):
                    name = {kind: attrs[kind] for kind in (Attr.NAME, Attr.DIRECTION)}
                    host.netlink.request(Cmd.FLOW_DEL, name)
            # Deleting needs only a new selector, which falls back on vmalloc.
            assert refusals or cmd == Cmd.FLOW_DEL, f"no allocation of {cmd!r} failed"
    pair.receiver.receive_on_one_cpu()
    pair.expect_delivery(pair.socket(4), pair.listen(4))


@pytest.mark.parametrize(
    "scheme, version",
    [
        (TREE, 4),
        (TREE, 6),
        (MANIFEST, 4),
        (MANIFEST, 6),
        *zip(DEFERRED.values(), (4, 6, 4, 6), strict=True),
    ],
)
def test_allocations_for_packets_fail(lab, version, scheme):
    pair, session = Pair(lab, ordered=False), new_session(scheme)
    pair.verify(session)
    pair.sign(session, size=4)
    sock, listener, data = pair.socket(version), pair.listen(version), payloads(200)
    kinds = flood.forgeries(session, pair.template(version), 0, 0, variants=1)
    forged = itertools.cycle(frames[0] for frames in kinds.values())
    sent, verified, unrouted = pair.sender_tally(), pair.tally(), 0
    with failslab(ignore_gfp_wait="Y", probability=10):
        for payload in data:
            try:
                sock.send(payload)
            except OSError as error:
                # The module could not hold it, or the stack had no memory for a route and so
                # it never came. IPv6 then falls back on its null route.
                no_route = {4: errno.ENOBUFS, 6: errno.ENETUNREACH}[version]
                assert error.errno in (errno.EPERM, errno.ENOBUFS, no_route)
                unrouted += error.errno != errno.EPERM
            pair.wire.sock.send(next(forged))
        wait_until(lambda: not held_bytes(pair.sender), "the last block to leave")
    pair.wait_empty()

    got, counts = listener.drain(), sent.read()
    assert sum(counts[name] for name in OUTCOMES["sign"]) == len(data) - unrouted
    assert counts["dropped"] > 0
    assert 0 < len(got) == len(set(got)) <= verified.read()["verified"] <= counts["signed"]
    assert set(got) <= set(data)
    pair.receiver.receive_on_one_cpu()
    pair.expect_delivery(sock, listener)
