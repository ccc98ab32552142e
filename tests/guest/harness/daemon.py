# SPDX-License-Identifier: GPL-2.0
"""Identities, config files and flowsigd."""

import contextlib
import json
import os
import signal
import tempfile
import time
from pathlib import Path

from . import BUILD
from .network import run
from .wait import KEYGEN_TIMEOUT, TIMEOUT, wait_until


def section(direction, name, **keys):
    """One config section. A list repeats its key, and None leaves the key out."""
    lines = [f"[{direction} {name}]"]
    for key, value in keys.items():
        if value is not None:
            lines += [f"{key} = {item}" for item in (value if isinstance(value, list) else [value])]
    return "\n".join(lines) + "\n"


def steady_period():
    """About a year, chosen so that no period starts or ends within a month of now."""
    today = int(time.time()) // 86400
    return next(f"{days}d" for days in range(365, 90, -1) if 31 < today % days < days - 31)


class Identity:
    """Forward-secure. By default, a test that steps the clock by hours leaves it in period 0."""

    def __init__(self, period=None, lifetime="10y", folder=None, construction="product"):
        self.path = Path(folder or tempfile.mkdtemp(), "identity.key")
        options = "--period", period or steady_period(), "--lifetime", lifetime
        options += "--construction", construction
        self.public = run(BUILD / "flowsig", "keygen", *options, self.path).stdout.strip()

    def period(self):
        """The one that its file is in."""
        shown = run(BUILD / "flowsig", "-j", "pubkey", self.path).stdout
        return json.loads(shown)["current_period"]


class Daemon:
    """Starts flowsigd on a host, which stops it when the host closes."""

    def __init__(self, host, config, wait=True, state=None):
        folder = Path(tempfile.mkdtemp())
        self.host, self.config, self.log_path = host, folder / "flowsig.conf", folder / "log"
        self.state = state or folder / "state"
        self.config.write_text(config)
        self.log_path.touch()
        host.daemon = self
        self.start(wait)

    def log(self):
        """What the daemon has said since it was last started or reloaded."""
        return self.log_path.read_bytes()[self.log_start :].decode()

    def wait_for(self, text):
        def logged():
            assert self.process.poll() is None, f"flowsigd exited:\n{self.log()}"
            return text in self.log()

        wait_until(logged, f"flowsigd to log {text!r}", KEYGEN_TIMEOUT)

    def wait_ready(self):
        self.wait_for("ready\n")

    def start(self, wait=True, program=BUILD / "flowsigd"):
        options = "-c", self.config, "--state", self.state
        with self.log_path.open("ab") as log:
            self.log_start = log.tell()
            self.process = self.host.spawn(program, *options, stderr=log)
        if wait:
            self.wait_ready()

    def reload(self, config=None, expect="reloaded\n"):
        if config is not None:
            self.config.write_text(config)
        self.log_start = self.log_path.stat().st_size
        self.process.send_signal(signal.SIGHUP)
        self.wait_for(expect)

    @contextlib.contextmanager
    def paused(self):
        self.process.send_signal(signal.SIGSTOP)
        try:
            os.waitid(os.P_PID, self.process.pid, os.WSTOPPED)
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def stop(self, how=signal.SIGTERM):
        """Flows and rules stay behind, as they do on a real host."""
        if self.process.returncode is None:
            self.process.send_signal(how)
            status = self.process.wait(4 * TIMEOUT)
            assert status == (-how if how == signal.SIGKILL else 0), self.log()
