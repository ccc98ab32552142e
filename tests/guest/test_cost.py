# SPDX-License-Identifier: GPL-2.0
"""The added bytes, delay and sender that `flowsig show` gives, against the wire and the clock."""

import re
import time

import pytest
from harness.direct import GROUP, Pair, held_bytes, new_session, verifying
from harness.frames import Wire
from harness.netlink import Cmd
from harness.rig import is_control, is_to
from harness.sockets import payloads
from harness.wait import wait_until
from reference import signer

ETHERNET, HEADERS = 14, {4: 28, 6: 48}


def shown(host):
    (flow,) = host.show()["flows"]
    return flow


@pytest.mark.parametrize("scheme", [signer.TREE, signer.MANIFEST], ids=["tree", "manifest"])
def test_added_bytes_are_those_on_the_wire(lab, version, scheme):
    pair, session, data = Pair(lab), new_session(scheme), payloads(8, seed=8)
    pair.verify(session)
    pair.sign(session, size=4)
    assert shown(pair.receiver)["sessions"][0]["source"] is None
    wire = lab.closing(Wire(pair.receiver))
    pair.expect_delivery(pair.socket(version), pair.listen(version))
    # Announcements go on for a second after the last packet.
    pair.wait_empty()

    frames = [frame for frame in wire.frames() if is_to(frame, GROUP[version])]
    bare = sum(HEADERS[version] + len(payload) for payload in data)
    everything = sum(len(frame) - ETHERNET for frame in frames)
    control = sum(len(frame) - ETHERNET for frame in frames if is_control(frame))
    assert shown(pair.sender)["added_bytes"] == everything - bare
    assert shown(pair.receiver)["added_bytes"] == everything - control - bare
    assert shown(pair.receiver)["sessions"][0]["source"] == pair.sender.address[version]

    text = pair.sender.flowsig("show").stdout
    mean = re.search(r"each packet so far: (\d+) bytes added, held for", text)[1]
    assert abs(int(mean) - (everything - bare) / len(data)) <= 0.5
    assert f"    sender: {pair.sender.address[version]}\n" in pair.receiver.flowsig("show").stdout


def test_a_sender_holds_a_lone_packet_for_the_period(lab):
    pair, session = Pair(lab), new_session()
    pair.verify(session)
    pair.sign(session, period_us=300_000)
    sock, listener, tally = pair.socket(4), pair.listen(4), pair.sender_tally()
    start = time.monotonic()
    pair.expect_delivery(sock, listener, count=1)
    tally.expect(signed=1)
    delay = wait_until(lambda: shown(pair.sender)["delay_us"], "the delay to be counted")
    assert 300_000 <= delay <= (time.monotonic() - start) * 1e6
    assert shown(pair.receiver)["delay_us"] == 0


@pytest.mark.timed
def test_a_receiver_holds_a_packet_for_its_session(lab):
    pair, session = Pair(lab), new_session()
    pair.verify(new_session())
    listener, load = pair.listen(4), verifying(session)
    packets = session.sign([pair.template(4).replace(payload=b"early")])
    start = time.monotonic()
    pair.inject(packets)
    wait_until(lambda: held_bytes(pair.receiver), "the packet to be held")
    time.sleep(0.05)
    pair.receiver.netlink.request(Cmd.SESSION_ADD, load)
    assert listener.take(1) == [b"early"]
    most = (time.monotonic() - start) * 1e6
    assert 50_000 <= shown(pair.receiver)["delay_us"] <= most
