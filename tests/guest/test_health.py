# SPDX-License-Identifier: GPL-2.0
"""Each cause that `flowsig health` names is staged, and must be the only one named."""

import json
import os
import re
import signal
import socket
import time

import pytest
from harness import BUILD
from harness.daemon import Daemon, Identity, section
from harness.direct import GROUP, PORT, Pair, new_session, sign_flow, signing, span
from harness.frames import CONTROL_PORT
from harness.netlink import Cmd
from harness.network import run
from harness.rig import ifindex, join
from harness.sockets import Listener, payloads, sending_socket
from harness.target import STUDIO
from harness.traffic import Source
from harness.wait import settle, wait_until
from reference import signer
from reference.authority_signer import Authority, pem
from reference.signer import HOUR, SECOND

PLANT, RIVAL = Authority("plant"), signer.Identity("rival")
OURS = GROUP[4], PORT


def config(**keys):
    keys = {"group": f"239.250.0.0/16:{PORT}", "trust": STUDIO.text, "max_age": "120s"} | keys
    return section("verify", "main", **keys)


def health(host):
    result = host.flowsig("-j", "health", check=False)
    problems = json.loads(result.stdout)["problems"]
    assert result.returncode == bool(problems)
    return {problem["cause"]: problem["text"] for problem in problems}


def expect(host, *causes):
    """In all three commands. Returns the text of the first."""
    found = settle(lambda: health(host), lambda now: sorted(now) == sorted(causes))
    assert sorted(found) == sorted(causes), found
    if not causes:
        return None
    shown = host.flowsig("show").stdout.partition("\nhealth\n")[2]
    assert sorted(set(re.findall(r"^  (\w+):", shown, re.M))) == sorted(causes)
    counted = re.findall(
        r'^flowsig_problems{cause="(\w+)"} [1-9]', host.flowsig("metrics").stdout, re.M
    )
    assert sorted(counted) == sorted(causes)
    return found[causes[0]]


@pytest.fixture
def pair(lab):
    pair = Pair(lab)
    Daemon(pair.receiver, config())
    return pair


def stream(lab, pair, rate=20):
    listener = pair.listen(4)
    lab.closing(Source(pair.socket(4), rate, 96))
    return listener


def test_an_idle_or_slow_host_is_healthy(lab, pair):
    expect(pair.receiver)
    pair.sign(new_session())
    listener, sock = pair.listen(4), pair.socket(4)
    for _ in range(2):
        pair.expect_delivery(sock, listener, 1)
        time.sleep(4)
        assert not health(pair.receiver)
    assert pair.receiver.flowsig("health").stdout == "healthy\n"


def test_it_cannot_tell_without_privilege(pair):
    assert pair.receiver.flowsig("health", user=65534, check=False).returncode == 2


def test_the_daemon_and_its_files(pair, tmp_path):
    host, daemon, keys = pair.receiver, pair.receiver.daemon, tmp_path / "keys"
    keys.write_text(RIVAL.text)
    daemon.reload(config(trust_file=keys))
    daemon.config.write_text(f"# a remark\n{config(trust_file=keys)}")
    expect(host)
    keys.write_text("")
    assert "has changed" in expect(host, "files_differ")
    daemon.reload(config(max_age="soon"), "reload failed")
    assert "flowsig.conf:4" in expect(host, "reload_failed", "files_differ")
    daemon.config.write_text(config())
    expect(host, "reload_failed", "files_differ")
    daemon.reload()
    expect(host)

    host.flowsig("mode", "main", "monitor")
    expect(host, "mode_differs")
    assert (
        'flowsig_mode{flow="main",direction="verify",mode="monitor"} 1'
        in host.flowsig("metrics").stdout
    )
    host.flowsig("flush")
    expect(host, "flow_missing")
    daemon.reload()
    daemon.stop(signal.SIGKILL)
    expect(host, "daemon_gone")


def test_announcements_stop_while_data_flows(lab, pair):
    pair.sign(new_session())
    stream(lab, pair).take(30)
    expect(pair.receiver)
    pair.receiver.nft(f"""table ip path {{ chain c {{
        type filter hook prerouting priority 0; udp dport {CONTROL_PORT} drop; }}; }}""")
    assert "port 4780" in expect(pair.receiver, "announcements_stopped")
    pair.receiver.nft("delete table ip path")
    expect(pair.receiver)


def test_one_stream_fails_beside_one_that_passes(lab, pair):
    pair.sign(new_session(), groups=span(GROUP[4]) + span("239.250.9.9"))
    stream(lab, pair)
    other = lab.closing(pair.sender.socket(socket.AF_INET, socket.SOCK_DGRAM))
    other.connect(("239.250.9.9", PORT))
    lab.closing(Source(other, 20, 96))
    lab.closing(Listener(pair.receiver, "239.250.9.9", PORT)).take(20)
    pair.sender.netlink.request(Cmd.FLOW_SET, sign_flow(groups=span(GROUP[4])))
    assert "239.250.9.9" in expect(pair.receiver, "nothing_passes")


def test_a_session_has_no_successor(lab, pair):
    pair.sign(new_session(not_before=time.time_ns() - 6 * HOUR))
    stream(lab, pair).take(1)
    assert "no successor" in expect(pair.receiver, "session_ending")
    expect(pair.sender, "session_ending", "daemon_gone")
    pair.sender.netlink.request(Cmd.SESSION_ADD, signing(new_session()))
    expect(pair.receiver)


def test_a_certificate_and_a_list_near_their_ends_are_logged_once(lab, pair, tmp_path):
    (tmp_path / "plant.pub").write_text(PLANT.line)
    pair.receiver.daemon.reload(config(trust=None, authority=tmp_path / "plant.pub"))

    publish = pair.sender.netlink.publish
    pair.sign(new_session())
    late = -3 * HOUR, HOUR
    publish(PLANT.certify(STUDIO, OURS, name="cam-12", life=late), *PLANT.revoke(1, life=late))
    stream(lab, pair).take(60)
    assert "cam-12" in expect(pair.receiver, "certificate_ending", "list_ending")
    for text in "the certificate of cam-12 ends", "is due to be replaced":
        assert pair.receiver.daemon.log().count(text) == 1
    left = re.findall(
        r"^flowsig_(?:certificate|revocations)_remaining_seconds{.*} (\d+)",
        pair.receiver.flowsig("metrics").stdout,
        re.M,
    )
    assert len(left) == 2 and all(3000 < int(seconds) <= 3600 for seconds in left)
    publish(PLANT.certify(STUDIO, OURS), *PLANT.revoke(2))
    expect(pair.receiver)

    (stored,) = pair.receiver.daemon.state.glob("*.revoked")
    stored.write_text("damaged")
    pair.receiver.daemon.stop()
    publish(PLANT.certify(STUDIO, OURS))
    pair.receiver.daemon.start()
    expect(pair.receiver, "list_not_stored")


def test_a_sender_knows_of_its_own_ends_and_a_listener_beside_it_of_its_key(lab, tmp_path):
    (host,) = lab.add_hosts("both")
    identity = Identity()
    shown = json.loads(run(BUILD / "flowsig", "-j", "pubkey", identity.path).stdout)
    identity.fingerprint = bytes.fromhex(shown["fingerprint"])
    certificate = PLANT.certify(identity, OURS, life=(-3 * HOUR, HOUR))
    (tmp_path / "cert").write_text(pem("CERTIFICATE", [certificate]))
    keys = {"group": f"{GROUP[4]}:{PORT}", "identity": identity.path}
    sign = section("sign", "main", certificate=tmp_path / "cert", **keys)
    Daemon(host, sign + config())
    expect(host, "certificate_ending")
    host.daemon.wait_for("the certificate of cam ends")

    sign = section("sign", "main", **keys)
    host.daemon.reload(sign + config())
    listener = lab.closing(Listener(host, *OURS))
    sock = lab.closing(sending_socket(host, *OURS))
    sock.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_LOOP, 1)
    lab.closing(Source(sock, 20, 96))
    assert f"this host's own: {identity.public}" in expect(host, "nothing_passes")
    until = time.strftime("%FT%TZ", time.gmtime(time.time() + 400 * 86400))
    host.daemon.reload(sign + config(trust=f"{identity.public} until {until}"))
    listener.take(1)
    expect(host)


def test_a_trusted_key_that_is_in_use_nears_its_end(lab, pair):
    until = time.strftime("%FT%TZ", time.gmtime(time.time() + 86400))
    pair.receiver.daemon.reload(config(trust=f"{STUDIO.text} until {until}"))
    expect(pair.receiver)
    pair.sign(new_session())
    stream(lab, pair).take(1)
    assert until in expect(pair.receiver, "identity_ending")


@pytest.mark.parametrize("group_b", [GROUP[4], "239.250.0.2"], ids=["one group", "two groups"])
def test_the_b_feed_goes_silent(lab, pair, group_b):
    far = f"/proc/{os.getpid()}/fd/{pair.receiver.fd}"
    pair.sender.ip(
        f"link add name eth1 up type veth peer name eth1 netns {far}",
        "address add 10.1.0.1/24 dev eth1",
    )
    pair.receiver.ip("link set eth1 up", "address add 10.1.0.2/24 dev eth1")
    pair.sign(new_session(), groups=span("239.250.0.0", length=112))
    listener = stream(lab, pair)
    join(listener.sock, group_b, ifindex(pair.receiver, "eth1"))
    sock = lab.closing(pair.sender.socket(socket.AF_INET, socket.SOCK_DGRAM))
    sock.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, socket.inet_aton("10.1.0.1"))
    sock.connect((group_b, PORT))
    source = lab.closing(Source(sock, 20, 96))

    def streams():
        (flow,) = json.loads(pair.receiver.flowsig("-j", "show", "main").stdout)["flows"]
        return {s["interface"]: s for s in flow["streams"] if s["counters"]["verified"] > 10}

    wait_until(lambda: len(streams()) == 2, "both feeds")
    expect(pair.receiver)
    sent = source.stop()
    assert f"10.1.0.1 > {group_b}:{PORT} on eth1" in expect(pair.receiver, "interface_silent")
    assert streams()["eth1"]["counters"]["verified"] == sent
    assert "on eth1, last packet " in pair.receiver.flowsig("show", "main").stdout
    assert (
        f'interface="eth1",outcome="verified"}} {sent}\n' in pair.receiver.flowsig("metrics").stdout
    )
    pair.receiver.daemon.reload()
    expect(pair.receiver)


def test_a_wrong_key_on_a_slow_stream_is_named_long_after(pair):
    pair.sign(new_session(identity=RIVAL))
    pair.listen(4)
    pair.socket(4).send(b"one packet")
    time.sleep(3)
    assert f"identity not trusted: {RIVAL.text}" in expect(pair.receiver, "nothing_passes")
    assert "4780" not in pair.receiver.flowsig("show").stdout


@pytest.mark.parametrize("scheme", [signer.TREE, signer.MANIFEST], ids=["tree", "manifest"])
@pytest.mark.parametrize(("seconds", "word"), [(-300, "behind"), (3 * 3600, "ahead of")])
def test_a_clock_fault_gives_the_offset(pair, scheme, seconds, word):
    pair.listen(4)
    when = time.time_ns() + seconds * SECOND
    session = new_session(scheme, not_before=when - HOUR, not_after=when + HOUR)
    data = [pair.template(4).replace(payload=payload) for payload in payloads(2)]
    pair.inject([data[0].replace(dport=CONTROL_PORT, payload=session.message)])
    when = time.time_ns() + seconds * SECOND
    is_tree = scheme == signer.TREE
    pair.inject(
        session.sign(data, when=when) if is_tree else [session.manifest(data, when=when), *data]
    )
    text = expect(pair.receiver, "nothing_passes")
    assert abs(float(re.search(rf"clock seems ([\d.]+)s {word}", text)[1]) - abs(seconds)) < 10


def test_long_lists_are_cut_short_and_junk_fills_only_its_part_of_the_counters(lab, pair):
    keys = [STUDIO.text, *(signer.Identity(str(n)).text for n in range(19))]
    pair.receiver.daemon.reload(config(trust=keys))
    shown = pair.receiver.flowsig("show").stdout
    assert shown.count("  trust: ") == 8 and "and 12 more trusted keys" in shown
    assert pair.receiver.flowsig("show", "main").stdout.count("  trust: ") == 20
    assert pair.receiver.flowsig("show", "other", check=False).returncode == 2

    listener, tally = pair.listen(4), pair.tally()
    junk = [
        pair.template(4).replace(src=f"10.0.{200 + n // 200}.{1 + n % 200}") for n in range(300)
    ]
    pair.inject([packet.replace(payload=b"junk") for packet in junk])
    tally.expect(unsigned=300)
    pair.sign(new_session())
    pair.expect_delivery(pair.socket(4), listener)
    state = pair.receiver.show()
    assert len(state["flows"][0]["streams"]) == 256 + 1 and state["counters"]["uncounted"] == 44
    expect(pair.receiver)
