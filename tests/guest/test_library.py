# SPDX-License-Identifier: GPL-2.0
"""The module and the library, each way round. The commands and the AF_XDP example are its users."""

import os
import time

import pytest
from harness.lab import Channel, Flow
from harness.network import BUILD
from harness.timed import hors_flow
from harness.wait import KEYGEN_TIMEOUT, wait_until
from sockets.programs import Program

SCHEMES = "tree star each manifest saida emss augchain piggyback".split()
SIZE = 100
# One key serves them all, so the module's daemon makes only that.
FLOWS = {scheme: Flow(scheme, {"max_age": "60s"}, scheme=scheme) for scheme in SCHEMES}
FLOWS["payload"] = Flow("payload", {"max_age": "60s"}, trailer="payload")
FLOWS["hors"] = hors_flow("hors", {"max_age": "60s"})
kinds = pytest.mark.parametrize(
    "name", [*SCHEMES, "payload", pytest.param("hors", marks=pytest.mark.timed)]
)


@pytest.fixture(scope="module")
def hosts(shared_lab):
    """One that signs, one that verifies, and one whose namespace has no flow."""
    sender, receiver, bare = shared_lab.network.add_hosts("signing", "verifying", "bare")
    shared_lab.protect(FLOWS.values(), sender, receiver)
    yield sender, receiver, bare
    for host in sender, receiver, bare:
        host.close()


def start(lab, host, *args, **options):
    with host.entered():
        return lab.closing(Program(*args, **options)).wait_ready(KEYGEN_TIMEOUT)


def destination(channel):
    return ("{}:{}" if channel.version == 4 else "[{}]:{}").format(channel.group, channel.port)


def assert_arrives(send, arrived):
    """Once the receiver is in step, all of a burst does, in order."""
    wait_until(lambda: send([bytes(SIZE)]) or time.sleep(0.2) or arrived(), "a packet", 60)
    data = [os.urandom(SIZE) for _ in range(4)]
    send(data)
    wait_until(lambda: arrived().replace(bytes(SIZE), b"") == b"".join(data), "the burst")


@kinds
def test_module_to_library(lab, hosts, name, version):
    sender, _, bare = hosts
    channel = Channel(lab, FLOWS[name], version, sender)
    words = "receive", "--trust", lab.identity.public, "--max-age", "60s", destination(channel)
    receiver = start(lab, bare, *words, raw=name not in ("manifest", "payload"))
    assert_arrives(channel.send, receiver.output)
    assert receiver.stop() == 0
    assert bool(receiver.counters()["manifests"]) == (name == "manifest")


@kinds
def test_library_to_module(lab, hosts, name, version):
    _, receiver, bare = hosts
    channel = Channel(lab, FLOWS[name], version, bare)
    listener, tally, got = channel.listen(receiver), channel.tally(receiver), []
    options = (f"--{key}={value}" for key, value in FLOWS[name].sign.items())
    words = "send", "--identity", lab.identity.path, "--size", SIZE, *options, destination(channel)
    sender = start(lab, bare, *words, raw=name not in ("manifest", "payload"))
    assert_arrives(
        lambda data: sender.write(b"".join(data)),
        lambda: got.extend(listener.drain()) or b"".join(got),
    )
    assert sender.finish() == 0 and "the module is loaded" in sender.log()
    assert bool(tally.read()["manifests"]) == (name == "manifest")


def test_receive_says_when_the_module_takes_its_control_packets(lab, hosts):
    sender, receiver, _ = hosts
    channel = Channel(lab, FLOWS["manifest"], 4, sender)
    program = start(lab, receiver, "receive", "--trust", lab.identity.public, destination(channel))
    wait_until(
        lambda: channel.send([b"data"]) or "the module is loaded" in program.log(),
        "the explanation",
    )
    assert not program.output()


@pytest.mark.parametrize("name", ["tree", "manifest"])
def test_the_xdp_example(lab, hosts, name, version):
    if not os.path.exists("/sys/kernel/btf/vmlinux"):
        pytest.skip("this kernel has no BPF")
    (host,) = lab.add_hosts("xdp")
    channel = Channel(lab, FLOWS[name], version, hosts[0])
    past_xdp = channel.listen(host)
    words = "eth0", 0, lab.identity.public, destination(channel)
    receiver = start(lab, host, *words, raw=True, program=BUILD / "example-xdp")
    assert_arrives(channel.send, receiver.output)
    past_xdp.drain()
    channel.send([b"the last"])
    wait_until(lambda: receiver.output().endswith(b"the last"), "the last packet")
    assert not past_xdp.drain() and receiver.stop() == 0
