# SPDX-License-Identifier: GPL-2.0
"""A stream through each pair of configs in examples/."""

import contextlib
import dataclasses
import re

import pytest
from harness import ROOT
from harness.daemon import Daemon
from harness.frames import version_of
from harness.lab import Channel
from harness.sockets import payloads, sending_socket

pytestmark = [pytest.mark.exhaustive, pytest.mark.timed]

# An emulated CPU is too slow for these three, so they are as in the other tests of TV-HORS.
EMULATED = {"rate": "5", "slack": "1s", "session_lifetime": "30s"}


@dataclasses.dataclass
class Example:
    """What a Channel needs of a Flow, and the stream to send."""

    folder: str
    name: str
    group: str
    port: int
    size: int
    count: int = 20
    sign: dict = dataclasses.field(default_factory=dict)

    def destination(self, version):
        return self.group, self.port

    def read(self, name):
        return (ROOT / "examples" / self.folder / name).read_text()

    def sender_config(self, identity):
        text = self.read("sender.conf").replace("/var/lib/flowsig/sender.key", str(identity.path))
        if self.folder == "synchrophasors":
            for key, value in EMULATED.items():
                text = re.sub(rf"^{key} *=.*", f"{key} = {value}", text, flags=re.M)
        return text


EXAMPLES = [
    Example("synchrophasors", "pmu", "239.30.1.1", 4713, 48, count=3),
    Example("iptv", "iptv", "239.10.1.7", 5004, 1328),
    Example("market-data", "quotes", "239.20.2.1", 30001, 64),
    Example("container", "telemetry", "ff3e::8000:1", 5600, 200),
    Example("own-rules", "chosen", "239.40.1.1", 5500, 200),
]


@pytest.fixture(scope="module")
def sender(shared_lab):
    """One for all, so that they share a session key. Like every host, it is a namespace."""
    (host,) = shared_lab.network.add_hosts("sender")
    with contextlib.closing(host):
        host.nft(EXAMPLES[-1].read("sender.nft"))
        Daemon(host, "".join(example.sender_config(shared_lab.identity) for example in EXAMPLES))
        yield host


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.folder)
def test_stream_passes_and_a_forgery_does_not(lab, sender, example, tmp_path):
    (receiver,) = lab.add_hosts("receiver")
    (tmp_path / "trusted.keys").write_text(lab.identity.public + "\n")
    if example.folder == "own-rules":
        receiver.nft(example.read("receiver.nft"))
    Daemon(receiver, example.read("receiver.conf").replace("/etc/flowsig/", f"{tmp_path}/"))

    channel = Channel(lab, example, version_of(example.group), sender)
    lab.prime(channel, receiver)
    listener, tally = channel.listen(receiver), channel.tally(receiver)
    data = payloads(example.count, example.size, seed=1)
    channel.send(data)
    assert listener.take(len(data)) == data

    lab.closing(sending_socket(lab.forger, example.group, example.port)).send(b"unsigned")
    tally.expect(verified=len(data), unsigned=1)
    assert listener.drain() == []
