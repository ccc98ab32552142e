# SPDX-License-Identifier: GPL-2.0
"""The guest's kernel: its log, and the module."""

import ctypes
import os
import re
from pathlib import Path

libc = ctypes.CDLL(None, use_errno=True)

LOG_WARNING = 4
# What loading an unsigned module, or running under emulation, makes any kernel say.
HARMLESS = re.compile(
    "taints kernel|tainting kernel|hrtimer: interrupt took|clocksource|TSC|sched_clock"
    "|RT throttling|DL replenish lagged|hogged CPU"
)


def checked(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def older_than(*version):
    return tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) < version


def in_guest():
    return "flowsig_guest=1" in Path("/proc/cmdline").read_text().split()


def load_module(parameters=""):
    image = Path(os.environ["FLOWSIG_MODULE"]).read_bytes()
    checked(libc.init_module(image, ctypes.c_ulong(len(image)), parameters.encode()))


def unload_module():
    checked(libc.delete_module(b"flowsig", os.O_NONBLOCK))


class KernelLog:
    def __init__(self):
        self.fd = os.open("/dev/kmsg", os.O_RDONLY | os.O_NONBLOCK)
        os.lseek(self.fd, 0, os.SEEK_END)

    def warnings(self):
        """The messages since the last call that are warnings or worse."""
        found = []
        while True:
            try:
                record = os.read(self.fd, 8192).decode(errors="replace")
            except BlockingIOError:
                return found
            prefix, text = record.split(";", 1)
            if int(prefix.split(",")[0]) <= LOG_WARNING and not HARMLESS.search(text):
                found.append(text.rstrip())
