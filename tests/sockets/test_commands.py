# SPDX-License-Identifier: GPL-2.0
"""`flowsig send` and `flowsig receive` on real sockets. Run it under tests/sockets/namespace."""

import contextlib
import json
import os
import signal
import socket
import subprocess

import pytest
from programs import (
    BUILD,
    CONTROL_PORT,
    DESTINATION,
    GROUP,
    Program,
    forge,
    keygen,
    listener,
    wait_until,
)

SCHEMES = "tree star each manifest saida emss augchain piggyback".split()
FAMILIES = {4: (socket.AF_INET, "127.0.0.1", "{}:{}"), 6: (socket.AF_INET6, "::1", "[{}]:{}")}
DATA = os.urandom(100 * 200 + 7)
versions = pytest.mark.parametrize("version", [4, 6], ids=["ipv4", "ipv6"])


class Ends:
    def __init__(self, stack, identity, key):
        self.stack, self.identity, self.key = stack, identity, key

    def start(self, *args, **options):
        return self.stack.enter_context(contextlib.closing(Program(*args, **options)))

    def send(self, *args, version=4, **options):
        return self.start(
            "send", "--identity", self.identity, *args, DESTINATION[version], **options
        )

    def receive(self, *args, version=4, **options):
        args = "receive", "--trust", self.key, *args, DESTINATION[version]
        return self.start(*args, **options).wait_ready()

    def stream(self, *args, **options):
        sender = self.send("--size", 200, *args, **options)
        sender.write(DATA)
        assert sender.finish() == 0, sender.log()
        return sender


@pytest.fixture(scope="session")
def identity(tmp_path_factory):
    links = json.loads(subprocess.check_output(["ip", "-j", "link"]))
    if not {"eth0", "cable"} <= {link["ifname"] for link in links}:
        pytest.exit("These tests send multicast. Run them under tests/sockets/namespace.", 2)
    path = tmp_path_factory.mktemp("identity") / "id.key"
    return path, keygen(path)


@pytest.fixture
def ends(identity):
    with contextlib.ExitStack() as stack:
        yield Ends(stack, *identity)


def expect(receiver, data):
    wait_until(lambda: len(receiver.output()) >= len(data), "the stream", 10)
    assert receiver.stop() == 0
    assert receiver.output() == data


def expect_log(program, text):
    wait_until(lambda: text in program.log(), f"'{text}' in the log", 10)


@versions
@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("raw", [False, True], ids=["payload", "option"])
def test_every_scheme(ends, version, scheme, raw):
    receiver = ends.receive(version=version, raw=raw)
    trailer = "option" if raw else "payload"
    keys = "--scheme", scheme, "--trailer", trailer, "--block-size", 16
    ends.stream(*keys, version=version, raw=raw)
    expect(receiver, DATA)
    assert bool(receiver.counters()["manifests"]) == (scheme == "manifest")


def test_an_ordinary_user_sends_manifests_and_plain_receivers_see_no_change(ends):
    receivers, plain = [ends.receive(), ends.receive(raw=True)], listener()
    counters = ends.stream().counters()
    assert (counters["signed"], counters["manifests"]) == (101, counters["blocks"])
    with plain:
        assert b"".join(plain.recv(2048) for _ in range(101)) == DATA
    for receiver in receivers:
        expect(receiver, DATA)


@versions
def test_hors_asks_for_the_time(ends, version):
    receiver = ends.receive(version=version)
    keys = "--signature", "hors", "--rate", 10, "--slack", "1s", "--session-lifetime", "20s"
    sender = ends.send("--size", 4, *keys, version=version)
    wait_until(lambda: sender.write(b"tick") or receiver.output(), "a packet to verify")
    assert sender.finish() == 0


def test_standard_input_waits_for_a_hors_key(ends):
    keys = "--signature", "hors", "--rate", 100, "--scheme", "each", "--trailer", "payload"
    sender = ends.send("--size", 1, "--session-lifetime", "20s", *keys)
    sender.write(bytes(200))
    assert sender.finish() == 0 and sender.counters()["signed"] == 200


def test_sessions_follow_one_another(ends):
    receiver, sender = ends.receive(), ends.send("--size", 4, "--session-lifetime", "2s")
    sender.wait_ready()
    with listener(CONTROL_PORT) as control:
        sessions, sent = set(), b""
        control.settimeout(10)
        while len(sessions) < 3:
            sent += os.urandom(4)
            sender.write(sent[-4:])
            while (message := control.recv(2048))[5] != 4:
                pass
            sessions.add(message[6:14])
    assert sender.finish() == 0
    expect(receiver, sent)


@versions
def test_from_a_port_to_a_port(ends, version):
    family, address, form = FAMILIES[version]
    datagrams = [b"", b"a", *[os.urandom(1000)] * 3, *(os.urandom(n) for n in (3000, 3000, 60000))]
    with socket.socket(family, socket.SOCK_DGRAM) as sock:
        sock.bind((address, 6001))
        sock.settimeout(10)
        ends.receive("--to", form.format(address, 6001), version=version)
        sender = ends.send("--from", form.format(address, 6000), version=version).wait_ready()
        for datagram in datagrams:
            sock.sendto(datagram, (address, 6000))
        assert [sock.recv(65536) for _ in datagrams] == datagrams
    assert sender.stop() == 0 and "warning" not in sender.log()


def test_from_any_address_warns_and_does_not_sign_the_group(ends):
    receiver = ends.receive()
    sender = ends.send("--from", "0.0.0.0:6000").wait_ready()
    assert "whoever can reach it gets signatures" in sender.log()
    with listener(6001), socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sock:
        sock.sendto(b"to the group", (GROUP[4], 6000))
        sock.sendto(b"to the host", ("10.0.0.1", 6000))
    expect(receiver, b"to the host")


@pytest.mark.parametrize("raw", [False, True], ids=["ordinary", "raw"])
def test_nothing_forged_or_replayed_arrives(ends, raw):
    receiver, sender = ends.receive(raw=raw), ends.send("--size", 4)
    with listener() as plain:
        sender.write(b"true")
        payload, source = plain.recvfrom(2048)
    wait_until(receiver.output, "the first packet")
    forge(b"fake", source)
    forge(payload, source)
    sender.write(b"last")
    expect(receiver, b"truelast")
    assert receiver.counters()["unsigned"] + receiver.counters()["replayed"] == 2


def test_a_receiver_that_lags_loses_nothing(ends):
    """Its two sockets fill up, and it must not take the manifests far ahead of their packets."""
    receiver = ends.receive()
    receiver.process.send_signal(signal.SIGSTOP)
    ends.stream("--block-size", 2, "--copies", 1)
    receiver.process.send_signal(signal.SIGCONT)
    expect(receiver, DATA)


@pytest.mark.parametrize("raw", [False, True], ids=["ordinary", "raw"])
def test_source_joins_only_that_sender(ends, raw):
    right, wrong = (
        ends.receive("--interface", "eth0", "--source", source, raw=raw)
        for source in ("10.0.0.1", "10.0.0.2")
    )
    ends.stream("--interface", "eth0", "--ttl", 5)
    expect(right, DATA)
    assert wrong.stop() == 1 and "nothing has arrived" in wrong.log()


@versions
def test_trailers_and_manifests_in_one_stream_keep_their_order(ends, version):
    family, address, form = FAMILIES[version]
    datagrams = [os.urandom(size) for size in (100, 1400, 200, 5000, 300, 1400) * 5]
    receiver = ends.receive(version=version, raw=True)
    keys = "--scheme", "each", "--from", form.format(address, 6000)
    ends.send(*keys, version=version, raw=True).wait_ready()
    with socket.socket(family, socket.SOCK_DGRAM) as sock:
        for datagram in datagrams:
            sock.sendto(datagram, (address, 6000))
    expect(receiver, b"".join(datagrams))
    assert (receiver.counters()["manifests"], receiver.counters()["unsigned"]) == (15, 0)


def test_an_ordinary_receiver_is_told_of_the_option_trailer(ends):
    receiver = ends.receive()
    ends.stream(raw=True)
    expect_log(receiver, "an ordinary socket cannot see the option trailer")
    assert receiver.stop() == 1 and "CAP_NET_RAW" in receiver.log() and not receiver.output()


def test_a_receiver_names_a_key_that_it_does_not_trust(ends, tmp_path):
    key, ends.key = ends.key, keygen(tmp_path / "other.key")
    receiver = ends.receive()
    ends.stream()
    expect_log(receiver, f"identity not trusted: {key} from 10.0.0.1")


def test_a_closed_pipe_ends_the_receiver(ends):
    receiver = ends.receive(stdout=subprocess.PIPE)
    receiver.process.stdout.close()
    ends.stream()
    assert receiver.finish() == 0 and receiver.counters()["verified"]


def test_a_control_port_that_is_taken_is_named(ends):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sock:
        sock.bind(("", CONTROL_PORT))
        receiver = ends.start("receive", "--trust", ends.key, DESTINATION[4])
        assert receiver.finish() == 2 and "another program has UDP port 4780" in receiver.log()
    receiver = ends.receive()
    ends.stream()
    expect(receiver, DATA)


@pytest.mark.parametrize(
    "words, cause",
    [
        ("send --identity ID --scheme tree GROUP", "needs CAP_NET_RAW"),
        ("send --identity ID --trailer option GROUP", "needs CAP_NET_RAW"),
        ("send --identity ID --block-sise 8 GROUP", "did you mean 'block_size'"),
        ("send --identity ID --size 0 GROUP", "--size takes a number from 1 to 65507"),
        ("send --identity ID --size 9 --from 127.0.0.1:1 GROUP", "--size is for standard input"),
        ("send --identity ID --from 239.1.1.2:1 GROUP", "not a group"),
        ("send --identity ID --from 10.9.9.9:1 GROUP", "cannot listen on the --from address"),
        ("send --identity ID --mark 1 GROUP", "only for a config of the module"),
        ("send --identity ID --interface none GROUP", "no such interface"),
        ("send --identity ID 239.1.1.1", "one numeric address and one port"),
        ("send --identity ID 239.1.1.0/24:5004", "one numeric address and one port"),
        ("send --identity ID ff3e::1:5004", "as 239.1.1.1:5004 or [ff3e::1]:5004"),
        ("send --identity ID 10.0.0.1:5004", "multicast"),
        ("send --identity ID 239.1.1.1:4780", "is the control_port"),
        ("send --identity /none/\x1b GROUP", "control character"),
        ("send --identity /none GROUP", "/none does not exist"),
        ("send GROUP", "usage: flowsig send"),
        ("send --identity", "has no value"),
        ("receive GROUP", "needs 'trust' or 'trust_file'"),
        ("receive --trust KEY --\x1bx 1 GROUP", "unknown key '?x'"),
        ("receive --trust KEY --source ::1 GROUP", "of the group's IP version"),
        ("receive --trust KEY --to GROUP GROUP", "must not be the group"),
        ("receive --trust KEY GROUP GROUP", "usage: flowsig receive"),
        ("receive --trust KEY [ff02::99]:5004", "needs --interface"),
    ],
)
def test_bad_usage(ends, words, cause):
    names = {"ID": ends.identity, "KEY": ends.key, "GROUP": DESTINATION[4]}
    program = ends.start(*(names.get(word, word) for word in words.split()))
    assert program.finish() == 2
    assert cause in program.log() and program.log().count("\n") == 1 and not program.output()


def test_a_certified_sender_is_revoked_in_band_and_stays_so(ends, tmp_path):
    def flowsig(*args):
        return subprocess.run(
            [BUILD / "flowsig", *args], cwd=tmp_path, check=True, stdout=-1
        ).stdout

    def receive():
        options = "--authority", tmp_path / "plant.pub", "--state", tmp_path / "kept/lists"
        return ends.start("receive", *options, DESTINATION[4]).wait_ready()

    def send_until(program, text):
        def logged():
            sender.write(DATA[:200])
            return text in program.log()

        wait_until(logged, text, 20)

    subprocess.run(["ssh-keygen", "-qN", "", "-t", "ed25519", "-f", tmp_path / "plant"], check=True)
    terms = "--authority", "plant", "--name", "cam-12", "--group", DESTINATION[4]
    (tmp_path / "cert").write_bytes(flowsig("certify", *terms, ends.key))
    flowsig("revoke", "--authority", "plant", "--list", "list", "--valid", "1s")
    receiver = receive()
    files = "--certificate", tmp_path / "cert", "--revocations", tmp_path / "list"
    sender = ends.send("--size", 200, *files)
    sender.write(DATA[:2000])
    wait_until(lambda: receiver.output() == DATA[:2000], "the stream")
    send_until(receiver, "was due to be replaced")
    send_until(sender, "was due to be replaced")

    flowsig("revoke", "--authority", "plant", "--list", "list", ends.key)
    sender.process.send_signal(signal.SIGHUP)
    send_until(receiver, "identity revoked by its authority: cam-12")
    assert receiver.log().count("was due") == sender.log().count("was due") == 1
    receiver.stop()
    sender.stop()
    receiver, sender = receive(), ends.send("--size", 200, *files[:2])
    send_until(receiver, "identity revoked")
    assert not receiver.output()
