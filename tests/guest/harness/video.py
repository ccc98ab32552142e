# SPDX-License-Identifier: GPL-2.0
"""ffmpeg at both ends of an MPEG-TS stream."""

import subprocess
import tempfile
from pathlib import Path

from .frames import packed
from .wait import settle, wait_until

FFMPEG = ("ffmpeg", "-nostdin", "-loglevel", "error")
STARTUP_TIMEOUT = 120


def url(channel):
    group = channel.group if channel.version == 4 else f"[{channel.group}]"
    return f"udp://{group}:{channel.port}"


def has_joined(host, channel):
    group = packed(channel.group)
    table, entry = ("igmp", group[::-1]) if channel.version == 4 else ("igmp6", group)
    with host.entered():
        return entry.hex() in Path("/proc/thread-self/net", table).read_text().lower()


def broadcast(channel, seconds, datagram=1316):
    """Encodes a test card in real time, and returns the bytes that were sent."""
    copy = Path(tempfile.mkdtemp(), "sent.ts")
    channel.sender.run(
        *FFMPEG,
        *f"-re -f lavfi -i testsrc=size=320x240:rate=25:duration={seconds}".split(),
        *"-map 0 -c:v mpeg2video -q:v 2 -f tee".split(),
        f"[f=mpegts]{url(channel)}?pkt_size={datagram}&ttl=8|[f=mpegts]{copy}",
    )
    return copy.read_bytes()


class Recorder:
    """Writes the bytes that reach a host's ffmpeg to a file."""

    def __init__(self, host, channel):
        self.host, self.channel = host, channel
        self.path = Path(tempfile.mkdtemp(), "received.ts")
        self.process = host.spawn(
            *FFMPEG,
            *f"-probesize 32 -f data -i {url(channel)}".split(),
            *f"-map 0 -c copy -flush_packets 1 -f data {self.path}".split(),
            stdout=subprocess.DEVNULL,
        )

    def wait_joined(self):
        wait_until(lambda: has_joined(self.host, self.channel), "ffmpeg to join", STARTUP_TIMEOUT)

    def recording(self, size):
        """What has been written, after waiting for there to be `size` bytes."""
        return settle(
            lambda: self.path.read_bytes() if self.path.exists() else b"",
            lambda data: len(data) >= size,
        )

    def close(self):
        self.process.kill()
        self.process.wait()
