# SPDX-License-Identifier: GPL-2.0
"""The drops that the tracepoint reports for one host."""

import os
import re
from pathlib import Path

from .network import run
from .wait import settle

TRACING = Path("/sys/kernel/tracing")
EVENT = TRACING / "events/flowsig/flowsig_drop"


class Trace:
    def __init__(self, host):
        self.netns = str(os.fstat(host.fd).st_ino)
        run("mount", "-t", "tracefs", "tracefs", TRACING)
        # Recording names would patch the scheduler under the other CPU, which QEMU 7.2 can botch.
        (TRACING / "options/record-cmd").write_text("0")
        (TRACING / "trace").write_text("")
        (EVENT / "enable").write_text("1")

    def close(self):
        (EVENT / "enable").write_text("0")
        run("umount", TRACING)

    def read(self):
        lines = re.findall(r"flowsig_drop: (.*)", (TRACING / "trace").read_text())
        events = (dict(field.split("=", 1) for field in line.split(" ")) for line in lines)
        return [event for event in events if event["netns"] == self.netns]

    def take(self, count):
        events = settle(self.read, lambda events: len(events) >= count)
        assert len(events) == count
        return events
