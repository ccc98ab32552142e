# SPDX-License-Identifier: GPL-2.0
"""The booted machine, which is the guest's first network namespace, and two hosts beside it."""

import contextlib
import itertools
import json
import subprocess
import threading
from pathlib import Path

import readme
from harness.daemon import Daemon
from harness.network import Host, Network, open_namespace, run, sysctl_path
from harness.sockets import Listener, payloads, sending_socket
from harness.wait import KEYGEN_TIMEOUT, wait_until

GROUP, PORT = "239.1.1.1", 5004
CONFIG, KEY = Path("/etc/flowsig/flowsig.conf"), Path("/var/lib/flowsig/studio.key")
NETWORK_START = Path("/run/network-start")


def sh(script, **options):
    done = subprocess.run(["bash", "-ec", script], capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{script}\n{done.stdout}\n{done.stderr}"
    return done.stdout


def service(name):
    return run("systemctl", "show", "--value", "-p", name, "flowsig").stdout.strip()


def wait_for_another_daemon(pid):
    def running():
        return service("ActiveState") == "active" and service("MainPID") not in (pid, "0")

    wait_until(running, "systemd to start the daemon again", KEYGEN_TIMEOUT)


def public_key(path=KEY):
    return json.loads(run("flowsig", "-j", "pubkey", path).stdout)["public_key"]


class Here(Host):
    def __init__(self):
        self.fd, self.address = open_namespace(), {4: "10.0.9.9", 6: "fd00::909"}
        self.ip("link add uplink up master switch type veth peer name eth0")
        sysctl_path("net.ipv6.conf.eth0.disable_ipv6").write_text("0")
        Path("/sys/class/net/uplink/queues/rx-0/rps_cpus").write_text("1")
        self.configure()


class InstalledDaemon(Daemon):
    def start(self, wait=True):
        super().start(wait, "/usr/sbin/flowsigd")


class Site:
    def __init__(self):
        self.network, self.seeds = Network(), itertools.count()
        self.here = Here()
        (self.forger,) = self.network.add_hosts("forger")

    @contextlib.contextmanager
    def peer(self, config):
        """Another host, whose daemon is started by hand."""
        (host,) = self.network.add_hosts("peer")
        with contextlib.closing(host):
            InstalledDaemon(host, config)
            yield host

    def sender(self):
        return self.peer(readme.config("sign"))

    @contextlib.contextmanager
    def stream(self, sender, receiver):
        """Runs all through the body, beside a forger. All of it must arrive, and nothing else."""
        genuine, forged = (sending_socket(host, GROUP, PORT) for host in (sender, self.forger))
        with genuine, forged, contextlib.closing(Listener(receiver, GROUP, PORT)) as listener:
            wait_until(
                lambda: genuine.send(b"first") and b"first" in listener.drain(),
                "the stream to start",
                KEYGEN_TIMEOUT,
            )
            sent, got, done = [], [], threading.Event()

            def send():
                while not done.wait(0.1) or len(sent) < 10:
                    sent.extend(payloads(1, seed=next(self.seeds)))
                    forged.send(b"forged")
                    genuine.send(sent[-1])

            def has_all():
                got.extend(payload for payload in listener.drain() if payload != b"first")
                return len(got) >= len(sent)

            thread = threading.Thread(target=send)
            thread.start()
            try:
                yield
            finally:
                done.set()
                thread.join()
            wait_until(has_all, "the whole stream")
            assert got == sent

    def expect_stream(self, sender, receiver):
        with self.stream(sender, receiver):
            pass

    def forgery_arrives(self):
        """Goes by a later packet to a port that no flow has."""
        with contextlib.ExitStack() as stack:
            listeners = []
            for port in PORT, PORT + 1:
                listeners.append(
                    stack.enter_context(contextlib.closing(Listener(self.here, GROUP, port)))
                )
                stack.enter_context(sending_socket(self.forger, GROUP, port)).send(b"forged")
            assert listeners[1].take(1)
            return bool(listeners[0].drain())
