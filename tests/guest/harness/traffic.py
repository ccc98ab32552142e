# SPDX-License-Identifier: GPL-2.0
"""Steady streams, sent and checked by traffic.c on sockets that the test opened."""

import collections
import os
import signal
import socket
import struct
import subprocess
import tempfile

from . import BUILD
from .network import SO_TIMESTAMPNS
from .wait import TIMEOUT, settle

RECORD = struct.Struct("QQQQ")
# Nanoseconds of the real-time clock. `arrived` is at the interface, ahead of verification.
Arrival = collections.namedtuple("Arrival", "number sent arrived delivered")


class Program:
    def __init__(self, sock, *args, stdout):
        argv = [BUILD / "traffic", *map(str, args)]
        self.process = subprocess.Popen(argv, stdin=sock, stdout=stdout)

    def close(self):
        self.process.kill()
        self.process.communicate()


class Source(Program):
    """Sends `rate` numbered datagrams a second: `count` of them, or until stopped."""

    def __init__(self, sock, rate, size, count=0):
        super().__init__(sock, "send", rate, size, count, stdout=subprocess.PIPE)

    def wait(self):
        """Returns how many were sent."""
        assert self.process.wait(4 * TIMEOUT) == 0
        return int(self.process.stdout.read())

    def stop(self):
        self.process.terminate()
        return self.wait()


class Flood(Source):
    """Sends `messages` round and round, `rate` a second, ahead of all else that the guest runs."""

    def __init__(self, sock, rate, messages, path):
        self.path = path
        self.write(messages)
        Program.__init__(self, sock, "flood", rate, path, stdout=subprocess.PIPE)
        os.setpriority(os.PRIO_PROCESS, self.process.pid, -20)

    def write(self, messages):
        draft = self.path.with_suffix(".new")
        draft.write_bytes(b"".join(len(message).to_bytes(2) + message for message in messages))
        draft.replace(self.path)

    def change(self, messages):
        self.write(messages)
        self.process.send_signal(signal.SIGHUP)


class Sink(Program):
    """Checks every byte of a Source's datagrams, and records their arrival."""

    def __init__(self, sock):
        sock.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, 1)
        self.records = tempfile.NamedTemporaryFile("ab")
        super().__init__(sock, "receive", stdout=self.records)

    def close(self):
        super().close()
        self.records.close()

    def count(self):
        assert self.process.poll() is None, "the sink got a corrupt datagram"
        return self.records.seek(0, 2) // RECORD.size

    def arrivals(self, count=0):
        """All arrivals so far, after waiting for there to be `count`."""
        size = settle(self.count, lambda have: have >= count) * RECORD.size
        with open(self.records.name, "rb") as records:
            return [Arrival(*fields) for fields in RECORD.iter_unpack(records.read(size))]

    def expect_all(self, count):
        """Each of a Source's `count` datagrams came once, and in order."""
        assert [arrival.number for arrival in self.arrivals(count)] == list(range(count))

    def wait_more(self, count):
        goal = self.count() + count
        assert settle(self.count, lambda have: have >= goal) >= goal, "the stream stopped"
