# SPDX-License-Identifier: GPL-2.0
"""SIGHUP applies the difference, and the daemon catches up with what it missed."""

import contextlib
import os
import signal
import socket
import struct
from pathlib import Path

import pytest
from harness import BUILD, kernel
from harness.frames import CONTROL_PORT
from harness.lab import Flow
from harness.netlink import SOL_NETLINK
from harness.network import SO_RCVBUFFORCE
from harness.target import STUDIO, Target, frame
from harness.wait import wait_until
from reference.signer import Identity, Session

SYS_PIDFD_GETFD, NETLINK_LIST_MEMBERSHIPS, SO_MEMINFO = 438, 9, 55
SHARD_BYTES = 8 << 20


def expect_flowing(target, session, flow="main"):
    packets = [target.block(session, target.template(v, flow))[0] for v in (4, 6)]
    target.expect(packets, packets, flow)


def expect_refused(target, session, reason, flow="main"):
    packets = [target.block(session, target.template(v, flow))[0] for v in (4, 6)]
    target.expect(packets, flow=flow, **{reason: 2})


def table(host):
    return host.run(*"nft -s list table inet flowsig".split(), check=False).stdout


def test_untouched_flows_lose_nothing(lab):
    """Both ends drop one flow, change one and gain one, while a fourth runs."""
    kept, gone, changed, new = (
        Flow(name, {"max_age": "120s"}) for name in ("kept", "gone", "changed", "new")
    )
    sender, receiver = lab.add_hosts("sender", "receiver")
    lab.protect([gone, kept, changed], sender, receiver)
    lab.prime(lab.channel(4, kept, sender), receiver)
    channels = [lab.channel(version, kept, sender) for version in (4, 6)]
    tally, sessions = channels[0].tally(receiver), sender.netlink.sessions()
    sinks = [channel.sink(receiver) for channel in channels]
    sources = [channel.source(rate=20) for channel in channels]
    sinks[1].wait_more(2)

    changed.sign, changed.verify = {"block_size": 2}, {"max_age": "100s"}
    for host, write in ((receiver, Flow.verify_section), (sender, Flow.sign_section)):
        before = host.netlink.settings()
        host.daemon.reload("".join(write(flow, lab.identity) for flow in (new, changed, kept)))
        after = host.netlink.settings()
        assert {name for name, _ in after} == {"new", "changed", "kept"}
        assert [key[0] for key in after if after[key] == before.get(key)] == ["kept"]
    sinks[1].wait_more(2)

    counts = [source.stop() for source in sources]
    tally.expect(verified=sum(counts), lost=0)
    for sink, count in zip(sinks, counts, strict=True):
        sink.expect_all(count)
    now = sender.netlink.sessions()
    assert (len(now & sessions), len(now - sessions)) == (2, 1)
    for version, flow in ((4, new), (6, changed)):
        lab.prime(lab.channel(version, flow, sender), receiver)


def test_replay_windows_outlast_a_reload(lab):
    target = lab.closing(Target(lab, main={}))
    session = target.load(Session(STUDIO), 4)
    packets = [target.block(session, target.template(version))[0] for version in (4, 6)]
    target.expect(packets, packets)
    target.daemon.reload(target.config(main={"max_age": "100s"}))
    target.expect(packets, replayed=2)


def test_removing_trust_ends_a_session_at_once(lab):
    """Even for the rest of a block that is cached, and while another flow keeps the session."""
    other = Identity("other")
    wide, narrow = {"trust": [STUDIO.text, other.text]}, {"trust": other.text}
    target = lab.closing(Target(lab, main=wide, second=wide))
    ousted, kept = (target.load(Session(identity), 6) for identity in (STUDIO, other))
    firsts, seconds = zip(
        *(target.block(ousted, target.template(v), 2) for v in (4, 6)), strict=True
    )
    target.expect(firsts, firsts)

    target.daemon.reload(target.config(main=narrow, second=wide))
    target.expect(seconds, unknown_session=2)
    expect_flowing(target, ousted, "second")

    target.daemon.reload(target.config(main=narrow, second=narrow))
    assert target.host.netlink.sessions() == {kept.hash}
    target.announce(ousted.message, 4)
    target.daemon.wait_for("untrusted identity")
    expect_refused(target, ousted, "unknown_session", "second")
    expect_flowing(target, kept)


def test_rollback_when_the_kernel_refuses_a_flow(lab):
    """This build of the daemon allows a max_age that the module does not."""
    target = lab.closing(Target(lab, main={}, gone={}, late={}))
    host, daemon = target.host, target.daemon
    session = target.load(Session(STUDIO), 4)
    daemon.stop()
    daemon.config.write_text(target.config(main={}, gone={}))
    daemon.start(program=BUILD / "lenient/flowsigd")
    before = host.netlink.settings(), table(host)

    config = target.config(main={"trust": Identity("other").text}, late={"max_age": "700s"})
    daemon.reload(config, expect="the earlier config stays in force")
    assert "[verify late]" in daemon.log()
    assert (host.netlink.settings(), table(host)) == before
    for flow in ("main", "gone"):
        expect_flowing(target, session, flow)
    expect_flowing(target, target.load(Session(STUDIO), 6))


@contextlib.contextmanager
def stopped(process):
    process.send_signal(signal.SIGSTOP)
    try:
        wait_until(lambda: ") T " in Path(f"/proc/{process.pid}/stat").read_text(), "it to stop")
        yield
    finally:
        process.send_signal(signal.SIGCONT)


def event_sockets(lab, process):
    """Copies of the netlink sockets on which our daemon has joined a group."""
    pidfd, found = os.pidfd_open(process.pid), []
    lab.cleanup.callback(os.close, pidfd)
    for link in Path(f"/proc/{process.pid}/fd").iterdir():
        if os.readlink(link).startswith("socket:"):
            kernel.checked(fd := kernel.libc.syscall(SYS_PIDFD_GETFD, pidfd, int(link.name), 0))
            sock = lab.closing(socket.socket(fileno=fd))
            if sock.family == socket.AF_NETLINK:
                found.append(sock)
    return [s for s in found if any(s.getsockopt(SOL_NETLINK, NETLINK_LIST_MEMBERSHIPS, 64))]


@contextlib.contextmanager
def losing_events(lab, daemon, sockets):
    """Stops the daemon with hardly any room for events. That many sockets must overflow."""

    def drops(sock):
        return struct.unpack("9I", sock.getsockopt(socket.SOL_SOCKET, SO_MEMINFO, 36))[8]

    with stopped(daemon.process):
        socks = event_sockets(lab, daemon.process)
        sizes = [sock.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF) for sock in socks]
        for sock in socks:
            sock.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 0)
        yield
        assert sum(drops(sock) > 0 for sock in socks) == sockets
        for sock, size in zip(socks, sizes, strict=True):
            sock.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, size // 2)


def test_catches_up_after_lost_events(lab):
    """It misses an announcement, and the removal of its table."""
    target = lab.closing(Target(lab, main={}))
    host, session = target.host, Session(STUDIO)
    whole, noise = table(host), Session(Identity("stranger")).message
    with losing_events(lab, target.daemon, sockets=2):
        for message in [noise] * 20 + [session.message]:
            target.announce(message, 4)
        host.nft("".join(f"add table inet other{number}\n" for number in range(200)))
        host.nft("flush ruleset")
    wait_until(lambda: table(host) == whole, "the table to be restored")
    assert session.hash not in host.netlink.sessions()
    expect_flowing(target, target.load(session, 6))


@pytest.mark.parametrize("how", ["stopped", "killed"])
def test_memory_is_capped_without_the_daemon(lab, how):
    """Twice what a lane holds arrives for a session that nobody loads."""
    target = lab.closing(Target(lab, main={}))
    host, known, unknown = target.host, target.load(Session(STUDIO), 4), Session(STUDIO)
    version = 4 if how == "stopped" else 6
    template = target.template(version)
    (packet,) = unknown.sign([template.replace(payload=bytes(1000))])
    announcement = template.replace(dport=CONTROL_PORT, payload=unknown.message)
    burst = [frame(packet.ip())] * 500 + [frame(announcement.ip())]
    bursts, tally, peak = 2 * SHARD_BYTES // (500 * 2048), target.tally(), 0

    with contextlib.ExitStack() as stack:
        if how == "stopped":
            stack.enter_context(stopped(target.daemon.process))
        else:
            target.daemon.stop(signal.SIGKILL)
        for _ in range(bursts):
            target.wire.inject(burst)
            peak = max(peak, host.netlink.net_counters()["held_bytes"])
        tally.expect(unknown_session=500 * bursts)
        # Another CPU may have counted a packet in, and not yet dropped the one that gives way.
        assert 0 < peak <= SHARD_BYTES + 4096
        wait_until(lambda: not host.netlink.net_counters()["held_bytes"], "the memory to be freed")
        expect_flowing(target, known)
    if how == "killed":
        assert host.netlink.net_counters()["announcements_missed"] == bursts
        target.daemon.start()
    expect_flowing(target, target.load(unknown, version))


@pytest.mark.unloads
def test_module_goes_and_returns(lab):
    """The sender's daemon sees it happen. The receiver's is stopped, and loses the events."""
    lab.stop()
    flow = Flow("returning", {"max_age": "120s"})
    sender, receiver = lab.add_hosts("sender", "receiver")
    lab.protect([flow], sender, receiver)
    before = sender.netlink.settings(), receiver.netlink.settings()
    channels = [lab.channel(version, flow, sender) for version in (4, 6)]
    listeners = [(channel.listen(receiver), channel.listen(lab.plain)) for channel in channels]

    with losing_events(lab, receiver.daemon, sockets=1):
        with stopped(sender.daemon.process):
            for _ in range(2):
                kernel.unload_module()
                kernel.load_module()
            kernel.unload_module()
        try:
            sender.daemon.wait_for("the module was unloaded")
            sender.daemon.reload(expect="reload failed")
            for channel, (guarded, plain) in zip(channels, listeners, strict=True):
                channel.send([b"unsigned"])
                assert plain.take(1) == [b"unsigned"]
                assert not guarded.drain()
        finally:
            kernel.load_module()
    for host in (sender, receiver):
        host.forget_module()
        host.daemon.wait_for("flows reinstalled")
    assert (sender.netlink.settings(), receiver.netlink.settings()) == before
    assert not any(guarded.drain() for guarded, _ in listeners)
    for channel in channels:
        lab.prime(channel, receiver)
