# SPDX-License-Identifier: GPL-2.0
"""The tracepoint agrees with the counters, and says which packet it was."""

import collections
import fcntl
import socket
import struct

import pytest
from harness.direct import GROUP, PORT, SOURCE_PORT, Pair, new_session, u8, verify_flow
from harness.frames import CONTROL_PORT
from harness.netlink import Attr, Cmd
from harness.trace import Trace

SIOCSIFFLAGS = 0x8914


def endpoint(address, port):
    return f"[{'' if ':' in address else '::ffff:'}{address}]:{port}"


@pytest.fixture
def pair(lab):
    return Pair(lab)


def test_each_refusal_is_traced_with_its_reason(lab, pair, version):
    session, template = new_session(), pair.template(version)
    pair.verify(session)
    listener = pair.listen(version)
    trace, tally = lab.closing(Trace(pair.receiver)), pair.tally()
    (genuine,) = session.sign([template.replace(payload=b"genuine")], stream=7)
    bad = [
        genuine.replace(payload=b"altered"),
        template.replace(payload=b"bare"),
        template.replace(dst=pair.receiver.address[version], payload=b"unicast"),
        *session.sign([template.replace(payload=b"old")], when=session.not_before + 1),
        *new_session().sign([template.replace(payload=b"stranger")]),
    ]
    pair.inject([genuine, genuine, *bad])
    assert listener.take(1) == [b"genuine"]

    events = trace.take(1 + len(bad))
    reasons = "replayed", "forged", "unsigned", "port_guard", "stale", "unknown_session"
    assert collections.Counter(event["reason"] for event in events) == dict.fromkeys(reasons, 1)
    tally.expect(verified=1, **dict.fromkeys(reasons, 1))
    assert next(event for event in events if event["reason"] == "forged") == {
        "flow": "main",
        "reason": "forged",
        "source": endpoint(pair.sender.address[version], SOURCE_PORT),
        "destination": endpoint(GROUP[version], PORT),
        "netns": trace.netns,
        "packets": "1",
        "passed": "0",
    }


def test_monitor_mode_and_an_awkward_name(lab, pair):
    odd = {Attr.NAME: b"a b\n\x1b\xff\0", Attr.MODE: u8(1)}
    pair.receiver.netlink.request(Cmd.FLOW_SET, verify_flow() | odd)
    listener, trace = pair.listen(4), lab.closing(Trace(pair.receiver))
    pair.inject([pair.template(4).replace(payload=b"bare")])
    assert listener.take(1) == [b"bare"]
    (event,) = trace.take(1)
    assert (event["flow"], event["reason"], event["passed"]) == ("a?b???", "unsigned", "1")


def test_a_refused_control_packet_has_no_flow(lab, pair):
    session = new_session()
    pair.verify(session)
    pair.listen(4)
    trace = lab.closing(Trace(pair.receiver))
    pair.inject([pair.template(4).replace(dport=CONTROL_PORT, payload=session.message[:5])])
    (event,) = trace.take(1)
    assert (event["flow"], event["reason"]) == ("", "control_refused")
    assert event["destination"] == endpoint(GROUP[4], CONTROL_PORT)


def test_a_senders_drop_is_traced(lab, pair):
    pair.sign(new_session(), period_us=1_000_000)
    sock, trace, tally = pair.socket(4), lab.closing(Trace(pair.sender)), pair.sender_tally()
    with pair.sender.socket(socket.AF_INET, socket.SOCK_DGRAM) as control:
        sock.send(b"held")
        # Starting a process to take the link down could outlast the block.
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"eth0", 0))
    tally.expect(dropped=1)
    (event,) = trace.take(1)
    assert (event["reason"], event["destination"]) == ("dropped", endpoint(GROUP[4], PORT))
