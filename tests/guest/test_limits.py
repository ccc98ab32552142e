# SPDX-License-Identifier: GPL-2.0
"""Each limit of docs/limits.md and the uapi header is reached, and then refused or counted."""

import errno
import itertools
import re
import time

import pytest
from harness import direct, flood
from harness.crowd import Crowd, group_at
from harness.direct import GROUP, MIB, PORT, Pair, held_bytes, new_session, span, u64
from harness.frames import CONTROL_PORT
from harness.netlink import UAPI, Attr, Cmd, Refused
from harness.target import frame
from harness.wait import wait_until
from reference import hors_signer
from reference.hors_signer import Chains
from reference.signer import EACH, UNBOUND

MAX = {name: int(value) for name, value in re.findall(r"FLOWSIG_MAX_(\w+)\t+(\d+)", UAPI)}


def timed(test):
    """For a test that must fill a table or queue before its contents expire."""
    return pytest.mark.icount(pytest.mark.timed(test))


@pytest.fixture
def netlink(lab):
    yield lab.plain.netlink
    lab.plain.netlink.request(Cmd.FLUSH)


def expect_full(netlink, cmd, attrs, text):
    with pytest.raises(Refused) as refusal:
        netlink.request(cmd, attrs)
    assert refusal.value.errno == errno.ENOSPC
    assert text in refusal.value.text


def spans(count, first=1):
    return b"".join(span(GROUP[6], port) for port in range(first, first + count))


@timed
def test_1000_flows_4096_streams_256_identities(lab):
    crowd = Crowd(lab, flows=1000, streams=4096, identities=256, size=1)
    crowd.open_streams()
    assert crowd.sender.netlink.net_counters()["sign_streams"] == 4096
    counters = crowd.receiver.netlink.net_counters()
    assert (counters["verify_streams"], counters["verify_sessions"]) == (4096, 256)

    crowd.inject([crowd.template(4).replace(dst=crowd.groups[-1], payload=b"forged")])
    crowd.wait_empty()
    assert not crowd.listener.drain()


@pytest.mark.parametrize(
    "kind, limit, make",
    [
        (Attr.NAME, "NAME", lambda count: b"n" * count + b"\0"),
        (Attr.GROUPS, "GROUPS", spans),
        (Attr.ALLOW_UNSIGNED, "ALLOW", spans),
        (
            Attr.TRUST,
            "TRUST",
            lambda count: b"".join(direct.trust(u64(i) * 4) for i in range(count)),
        ),
    ],
    ids=["name", "groups", "allow", "trust"],
)
def test_size_of_a_flow(netlink, kind, limit, make):
    netlink.request(Cmd.FLOW_SET, direct.verify_flow() | {kind: make(MAX[limit])})
    with pytest.raises(Refused, match=f"at most {MAX[limit]} "):
        netlink.request(Cmd.FLOW_SET, direct.verify_flow() | {kind: make(MAX[limit] + 1)})
    (flow,) = netlink.flows().values()
    assert flow[kind] == make(MAX[limit])


def test_groups_of_a_session(netlink):
    attrs, limit = direct.verifying(new_session()), MAX["SESSION_GROUPS"]
    with pytest.raises(Refused, match=f"at most {limit} groups"):
        netlink.request(Cmd.SESSION_ADD, attrs | {Attr.GROUPS: spans(limit + 1)})
    netlink.request(Cmd.SESSION_ADD, attrs | {Attr.GROUPS: spans(limit)})


def test_flows_of_a_namespace(netlink):
    for index in range(MAX["FLOWS"]):
        netlink.request(Cmd.FLOW_SET, direct.sign_flow(f"f{index}", b""))
    expect_full(netlink, Cmd.FLOW_SET, direct.verify_flow(), f"at most {MAX['FLOWS']} flows")
    netlink.request(Cmd.FLOW_SET, direct.sign_flow("f0"))
    netlink.request(Cmd.FLOW_DEL, direct.flow_name("f1", 0))
    netlink.request(Cmd.FLOW_SET, direct.verify_flow())
    assert len(netlink.flows()) == MAX["FLOWS"]


def test_groups_of_a_namespace(netlink):
    limit, each = MAX["NET_GROUPS"], MAX["GROUPS"]
    for first in range(1, limit, each):
        netlink.request(Cmd.FLOW_SET, direct.verify_flow(f"f{first}", spans(each, first)))
    one_more = spans(1, limit + 1)
    expect_full(netlink, Cmd.FLOW_SET, direct.verify_flow(groups=one_more), f"{limit} groups")
    netlink.request(Cmd.FLOW_SET, direct.sign_flow(groups=one_more))


@timed
@pytest.mark.soak
def test_verifying_sessions(lab):
    pair, used = Pair(lab), new_session(EACH)
    netlink = pair.receiver.netlink
    pair.verify(used)
    pair.sign(used)
    pair.expect_delivery(pair.socket(4), pair.listen(4), 1)
    attrs, limit = direct.verifying(new_session()), MAX["SESSIONS"]
    for index in range(limit - 1):
        netlink.request(Cmd.SESSION_ADD, attrs | {Attr.HASH: u64(index) * 4})
    extra = attrs | {Attr.HASH: b"x" * 32}
    expect_full(netlink, Cmd.SESSION_ADD, extra, f"at most {limit} verifying sessions")
    # The passing of this minute is what is tested. An idle guest skips over it.
    time.sleep(61)
    with pytest.raises(Refused):
        netlink.request(Cmd.SESSION_ADD, extra | {Attr.PUBLIC_KEY: b"no key"})
    assert netlink.net_counters()["verify_sessions"] == limit
    netlink.request(Cmd.SESSION_ADD, extra)
    loaded = netlink.sessions()
    assert len(loaded) == limit and {extra[Attr.HASH], used.hash} < loaded
    assert bytes(32) not in loaded


def test_signing_keys(netlink):
    limit = MAX["SECRET_KEYS"]
    choices = itertools.islice(itertools.combinations(direct.roots(), 80), limit + 1)
    *sessions, extra = (new_session(key=direct.SigningKey(rows)) for rows in choices)
    netlink.request(Cmd.FLOW_SET, direct.sign_flow())
    for index, session in enumerate(sessions):
        netlink.request(Cmd.FLOW_SET, direct.sign_flow(f"f{index}", b""))
        netlink.request(Cmd.SESSION_ADD, direct.signing(session, f"f{index}"))
    expect_full(netlink, Cmd.SESSION_ADD, direct.signing(extra), f"at most {limit} signing keys")

    # A session with no bound gives way to many things, but frees no signing key.
    idle = hors_signer.session(direct.STUDIO, Chains(time.time_ns(), epochs=36))
    netlink.request(Cmd.SESSION_ADD, direct.verifying(idle) | {Attr.CLOCK: direct.u8(2)})
    (info,) = netlink.request(Cmd.INFO_GET)
    attrs = direct.session_attrs(idle) | direct.flow_name("main", 0)
    attrs |= {kind: info[kind] for kind in (Attr.RAW_TIME, Attr.GENERATION)}
    attrs |= {Attr.SECRET_KEY: bytes(4 * 2576), Attr.ANNOUNCEMENT: b"x"}
    expect_full(netlink, Cmd.SESSION_ADD, attrs, f"at most {limit} signing keys")
    assert idle.hash in netlink.sessions()

    netlink.request(Cmd.FLOW_DEL, direct.flow_name("f0", 0))
    netlink.request(Cmd.SESSION_ADD, direct.signing(extra))


@timed
@pytest.mark.soak
def test_streams_being_signed(lab):
    """A flow with no session keeps streams all the same, and spares this test the signatures."""
    pair, limit = Pair(lab), MAX["STREAMS"]
    netlink, last = pair.sender.netlink, 10000 + limit
    pair.sign(new_session(), size=1)
    netlink.request(Cmd.FLOW_SET, direct.sign_flow("filler", span(GROUP[4], 10000, last)))
    sock, listener, tally = pair.socket(4), pair.listen(4), pair.sender_tally()
    for port in range(10000, last):
        sock.sendto(b"", (GROUP[4], port))
    pair.expect_delivery(sock, listener, 3)
    tally.expect(unsigned=3)
    counters = netlink.net_counters()
    assert (counters["sign_streams"], counters["stream_limit"]) == (limit, 3)

    wait_until(lambda: not netlink.net_counters()["sign_streams"], "idle streams to go")
    pair.expect_delivery(sock, listener, 2)
    tally.expect(unsigned=3, signed=2)


@timed
@pytest.mark.soak
def test_replay_windows(lab):
    """One packet that is not bound to its addresses opens a window in each group."""
    pair, session, limit = Pair(lab), new_session(EACH, flags=UNBOUND), MAX["STREAMS"]
    netlink, groups = pair.receiver.netlink, [group_at(index) for index in range(limit + 1)]
    flow = direct.verify_flow(groups=span(groups[0], length=112)) | {Attr.UNBOUND: b""}
    netlink.request(Cmd.FLOW_SET, flow)
    netlink.request(Cmd.SESSION_ADD, direct.verifying(session))
    pair.join(groups)
    first, second = session.sign([pair.template(4)] * 2)
    first, tally = first.replace(surplus=first.trailer()), pair.tally()
    pair.inject(first.replace(dst=group) for group in groups)
    pair.inject([first.replace(dst=groups[0]), second.replace(dst=groups[0])])
    tally.expect(verified=limit + 1, unverifiable=1, replayed=1)
    counters = netlink.net_counters()
    assert (counters["verify_streams"], counters["stream_limit"]) == (limit, 1)


@timed
def test_idle_replay_window_is_forgotten_safely(lab):
    pair, session = Pair(lab), new_session(EACH)
    netlink = pair.receiver.netlink
    netlink.request(Cmd.FLOW_SET, direct.verify_flow() | {Attr.MAX_AGE_US: direct.u32(500_000)})
    netlink.request(Cmd.SESSION_ADD, direct.verifying(session))
    pair.listen(4)
    # The first signature is slow, and would be stale on arrival.
    session.sign([pair.template(4)])
    tally, packets = pair.tally(), session.sign([pair.template(4)])
    pair.inject(packets * 2)
    tally.expect(verified=1, replayed=1)
    wait_until(lambda: not netlink.net_counters()["verify_streams"], "the window to go")
    pair.inject(packets)
    tally.expect(verified=1, replayed=1, stale=1)


@timed
def test_memory_in_hors_keys(lab):
    netlink, chains = Pair(lab).receiver.netlink, Chains(time.time_ns(), epochs=2**19, lanes=53)
    attrs = direct.verifying(hors_signer.session(direct.STUDIO, chains))

    def add(number, clock):
        named = {Attr.HASH: number.to_bytes(8) + bytes(24), Attr.CLOCK: direct.u8(clock)}
        netlink.request(Cmd.SESSION_ADD, attrs | named)

    add(0, clock=2)
    size = int.from_bytes(netlink.session_attrs(bytes(32))[Attr.SIZE], "little")
    room = MAX["TIMED_MIB"] * MIB // size
    for number in range(1, room + 1):
        add(number, clock=1)
    assert not netlink.session_attrs(bytes(32)), "the session with no bound gives way"
    with pytest.raises(Refused, match="512 MiB"):
        add(room + 1, clock=1)
    assert len(netlink.sessions()) == room


@timed
def test_old_sessions_never_evict_one_that_has_verified(lab):
    pair, chains = Pair(lab), Chains(time.time_ns(), period=4 * 10**8, epochs=400, lanes=9)
    netlink, used = pair.receiver.netlink, hors_signer.session(direct.STUDIO, chains)
    netlink.request(Cmd.FLOW_SET, direct.verify_flow() | {Attr.CLOCK: direct.u8(1)})
    netlink.request(Cmd.SESSION_ADD, direct.verifying(used) | {Attr.CLOCK_ERROR_US: direct.u32(1)})
    netlink.stage(chains.checkpoint(8))
    netlink.request(Cmd.SESSION_CHECKPOINT, {Attr.HASH: used.hash, Attr.STAGED: b""})
    listener, sign = pair.listen(4), chains.signer(chains.epoch_at(time.time_ns()))
    pair.inject(used.sign([pair.template(4).replace(payload=b"genuine")], sign=sign))
    assert listener.take(1) == [b"genuine"]
    time.sleep(61)

    old = hors_signer.session(direct.STUDIO, Chains(1, epochs=2**19, lanes=53))
    attrs = direct.verifying(old) | {Attr.CLOCK: direct.u8(2)}
    for number in range(900):
        netlink.request(Cmd.SESSION_ADD, attrs | {Attr.HASH: u64(number) * 4})
    loaded = netlink.sessions()
    assert used.hash in loaded and bytes(32) not in loaded


@timed
@pytest.mark.parametrize(
    "streams, each, cap",
    [(1, 80, 4 * MIB), pytest.param(24, 50, 64 * MIB, marks=pytest.mark.exhaustive)],
    ids=["stream", "namespace"],
)
def test_blocks_close_early_when_memory_is_short(lab, streams, each, cap):
    pair = Pair(lab, mtu=65000)
    groups = span(GROUP[4], PORT, PORT + streams)
    # What is signed and waits to be paced out has an allowance of its own.
    pair.sign(new_session(), groups=groups, size=1024, period_us=1_000_000, release="burst")
    sock, tally, peak = pair.socket(4), pair.sender_tally(), 0
    for _ in range(each):
        for port in range(PORT, PORT + streams):
            sock.sendto(bytes(60000), (GROUP[4], port))
        peak = max(peak, held_bytes(pair.sender))
    # A namespace's total is kept per CPU, in steps of 256 KiB.
    assert 0.9 * cap < peak <= cap + (MIB // 2 if streams > 1 else 0)
    tally.expect(signed=streams * each)


@timed
@pytest.mark.parametrize(
    "groups, count, cap",
    [(1, 200, 8 * MIB), pytest.param(32, 1280, 72 * MIB, marks=pytest.mark.exhaustive)],
    ids=["shard", "namespace"],
)
def test_bytes_that_wait(lab, groups, count, cap):
    """Past the namespace's 64 MiB, each of the 32 shards keeps 256 KiB."""
    pair, addresses = Pair(lab, mtu=65000), [group_at(index) for index in range(groups)]
    pair.verify(new_session(), groups=b"".join(map(span, addresses)))
    pair.join(addresses)
    frames = [flood.ballast(pair.template(4).replace(dst=group)) for group in addresses]
    tally = pair.tally()
    pair.wire.inject(frames * (count // groups))
    counters = pair.receiver.netlink.net_counters()
    assert 0.85 * cap < counters["held_bytes"] <= cap
    assert counters["queue_limit"] == tally.read()["unknown_session"] > 0
    tally.expect(unknown_session=count)
    assert not held_bytes(pair.receiver)


@timed
@pytest.mark.parametrize("outcome, seconds", [("unknown_session", 1), ("unsigned", 0.25)])
def test_time_that_a_packet_waits(lab, outcome, seconds):
    pair = Pair(lab)
    pair.verify(new_session())
    pair.listen(4)
    template, tally = pair.template(4), pair.tally()
    pair.wire.inject(
        [frame(template.ip()) if outcome == "unsigned" else flood.ballast(template, 8)]
    )
    time.sleep(seconds - 0.06)
    assert held_bytes(pair.receiver)
    time.sleep(0.06)
    assert not held_bytes(pair.receiver)
    tally.expect(**{outcome: 1})


@timed
def test_rate_of_announcements(lab):
    pair, count = Pair(lab), 3000
    pair.start_daemon()
    listener = pair.listen(4)
    junk = pair.template(4).replace(dport=CONTROL_PORT, payload=b"FSIG\x01\x80" + bytes(64))
    start = time.monotonic()
    pair.wire.inject([frame(junk.ip())] * count)
    allowed = 2048 + 2000 * (time.monotonic() - start) + 1
    counters = pair.receiver.netlink.net_counters()
    assert 2048 <= counters["announcements"] <= allowed < count
    assert counters["announcements"] + counters["announcements_missed"] == count

    pair.sign(new_session())
    pair.expect_delivery(pair.socket(4), listener)
