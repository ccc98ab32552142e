# SPDX-License-Identifier: GPL-2.0
"""`flowsig send` and `flowsig receive` as processes, in the present network namespace."""

import os
import re
import socket
import subprocess
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("FLOWSIG_BUILD", "build")
# Root of a user namespace has every capability over its network, and an ordinary user none.
ORDINARY = ("setpriv", "--bounding-set=-all", "--inh-caps=-all")
GROUP, PORT, CONTROL_PORT = {4: "239.1.1.1", 6: "ff3e::1"}, 5004, 4780
DESTINATION = {4: f"{GROUP[4]}:{PORT}", 6: f"[{GROUP[6]}]:{PORT}"}


def wait_until(condition, what, timeout=60):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.01)


def keygen(path):
    command = [BUILD / "flowsig", "keygen", path]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


class Program:
    """Its output goes to files, so that it never waits for the test."""

    def __init__(self, *args, raw=False, program=BUILD / "flowsig", **options):
        self.out, self.err = (tempfile.TemporaryFile() for _ in range(2))  # noqa: SIM115
        options = {"stdin": subprocess.PIPE, "stdout": self.out, "stderr": self.err} | options
        command = [*(() if raw else ORDINARY), program, *map(str, args)]
        self.process = subprocess.Popen(command, **options)

    def output(self):
        return os.pread(self.out.fileno(), 1 << 28, 0)

    def log(self):
        return os.pread(self.err.fileno(), 1 << 20, 0).decode()

    def write(self, data):
        self.process.stdin.write(data)
        self.process.stdin.flush()

    def wait_ready(self, timeout=60):
        """Until it has caught SIGTERM, which is the last step of its start."""

        def ready():
            assert self.process.poll() is None, self.log()
            status = Path(f"/proc/{self.process.pid}/status").read_text()
            return int(re.search(r"SigCgt:\s+(\w+)", status)[1], 16) & 1 << 14

        wait_until(ready, "the program to start", timeout)
        return self

    def finish(self):
        """Ends its input. Returns its status."""
        if self.process.stdin:
            self.process.stdin.close()
        return self.process.wait(60)

    def stop(self):
        self.process.terminate()
        return self.finish()

    def close(self):
        self.process.kill()
        self.process.wait()

    def counters(self):
        (line,) = (line for line in self.log().splitlines() if "send_errors" in line)
        return {name: int(value) for name, value in re.findall(r"(\w+) (\d+)", line)}


def listener(port=PORT):
    """A receiver of the IPv4 group that knows nothing of flowsig."""
    sock = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 22)
    sock.bind((GROUP[4], port))
    request = socket.inet_aton(GROUP[4]) + bytes(4)
    sock.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, request)
    return sock


def forge(payload, source):
    """Sends to the IPv4 group from any address and port, which needs CAP_NET_RAW."""
    with socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_UDP) as sock:
        sock.bind((source[0], 0))
        head = (source[1], PORT, 8 + len(payload), 0)
        sock.sendto(b"".join(n.to_bytes(2, "big") for n in head) + payload, (GROUP[4], 0))
