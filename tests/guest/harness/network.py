# SPDX-License-Identifier: GPL-2.0
"""Hosts are network namespaces, each with an eth0 on one bridge.

The test process stays in the bridge's namespace, and enters a host only to open a socket or
start a program.
"""

import contextlib
import itertools
import json
import os
import socket
import subprocess
import tempfile
from pathlib import Path

from . import BUILD
from .kernel import checked, libc
from .netlink import Netlink
from .wait import wait_until

CLONE_NEWNET = 0x40000000
SO_TIMESTAMPNS = 35
SO_RCVBUFFORCE = 33
FAMILIES = {4: socket.AF_INET, 6: socket.AF_INET6}


def run(*argv, check=True, **options):
    argv = [str(arg) for arg in argv]
    result = subprocess.run(argv, capture_output=True, text=True, timeout=120, **options)
    assert not (check and result.returncode), f"{argv}: {result.returncode}: {result.stderr}"
    return result


def sysctl_path(name):
    return Path("/proc/sys", *name.split("."))


def open_namespace():
    return os.open("/proc/thread-self/ns/net", os.O_RDONLY)


@contextlib.contextmanager
def returning():
    """Brings the thread back to its present namespace."""
    home = open_namespace()
    try:
        yield
    finally:
        checked(libc.setns(home, CLONE_NEWNET))
        os.close(home)


class Host:
    def __init__(self, name, number):
        self.name, self.port = name, f"port{number}"
        self.address = {4: f"10.0.{number >> 8}.{number & 255}", 6: f"fd00::{number:x}"}
        self.daemon = None
        self._netlink = None
        with returning():
            checked(libc.unshare(CLONE_NEWNET))
            self.fd = open_namespace()
            # An injected packet may carry any source address.
            for setting in ("all", "default"):
                sysctl_path(f"net.ipv4.conf.{setting}.rp_filter").write_text("0")
            sysctl_path("net.ipv6.conf.default.accept_dad").write_text("0")
            sysctl_path("net.ipv6.conf.default.router_solicitations").write_text("0")

    def configure(self):
        self.ip(
            "link set lo up",
            "link set eth0 up",
            f"address add {self.address[4]}/16 dev eth0",
            f"address add {self.address[6]}/64 dev eth0 nodad",
            "route add 224.0.0.0/4 dev eth0",
        )
        with self.entered():
            self.ifindex = socket.if_nametoindex("eth0")
            # Carrier is reported from a work queue, and IPv6 has no multicast route before it.
            routes = Path("/proc/thread-self/net/ipv6_route")
            wait_until(lambda: "\nff00" in routes.read_text(), "an IPv6 multicast route")

    def receive_on_one_cpu(self):
        """A veth delivers on the CPU that sends, so packets that left in order can arrive side by
        side. So can the copies that loop back. A card's queue would keep them in order."""
        if os.cpu_count() == 1:
            return
        with tempfile.TemporaryDirectory() as sysfs, self.entered():
            checked(libc.mount(b"sysfs", sysfs.encode(), b"sysfs", 0, None))
            try:
                for queue in Path(sysfs, "class/net/eth0/queues").glob("rx-*"):
                    (queue / "rps_cpus").write_text("1")
            finally:
                checked(libc.umount(sysfs.encode()))

    def close(self):
        if self.daemon:
            self.daemon.stop()
        self.forget_module()
        os.close(self.fd)

    @contextlib.contextmanager
    def entered(self):
        with returning():
            checked(libc.setns(self.fd, CLONE_NEWNET))
            yield

    def socket(self, *args):
        with self.entered():
            return socket.socket(*args)

    def run(self, *argv, **options):
        with self.entered():
            return run(*argv, **options)

    def spawn(self, *argv, **options):
        with self.entered():
            return subprocess.Popen([str(arg) for arg in argv], **options)

    def ip(self, *commands):
        self.run("ip", "-batch", "-", input="\n".join(commands))

    def nft(self, script):
        return self.run("nft", "-f", "-", input=script).stdout

    def flowsig(self, *args, **options):
        return self.run(BUILD / "flowsig", *args, **options)

    def show(self):
        return json.loads(self.flowsig("-j", "show").stdout)

    def sysctl(self, name, value=None):
        """Returns the old value."""
        with self.entered():
            old = sysctl_path(name).read_text().strip()
            if value is not None:
                sysctl_path(name).write_text(str(value))
        return old

    @contextlib.contextmanager
    def sysctl_set(self, name, value):
        old = self.sysctl(name, value)
        try:
            yield
        finally:
            self.sysctl(name, old)

    @property
    def netlink(self):
        if not self._netlink:
            with self.entered():
                self._netlink = Netlink()
        return self._netlink

    def forget_module(self):
        """The family gets a new number each time the module loads."""
        if self._netlink:
            self._netlink.close()
            self._netlink = None

    @contextlib.contextmanager
    def netem(self, impairment):
        """Impairs all that this host sends, so that every other host sees the same faults."""
        self.run(*f"tc qdisc add dev eth0 root netem limit 100000 {impairment}".split())
        try:
            yield
            # Deleting a queue would drop what it still delays.
            wait_until(lambda: self.backlog() == 0, "netem to empty")
        finally:
            self.run(*"tc qdisc del dev eth0 root".split())

    def backlog(self):
        return json.loads(self.run(*"tc -j -s qdisc show dev eth0".split()).stdout)[0]["qlen"]

    @contextlib.contextmanager
    def deafened(self):
        """Keeps multicast from this host, while the others still get it."""
        flood = Path("/sys/class/net", self.port, "brport/multicast_flood")
        flood.write_text("0")
        try:
            yield
        finally:
            flood.write_text("1")


class Network:
    def __init__(self):
        self.numbers = itertools.count(1)
        sysctl_path("net.ipv6.conf.default.disable_ipv6").write_text("1")
        # All hosts share one input queue per CPU, which gets a copy of a burst for each of them.
        sysctl_path("net.core.netdev_max_backlog").write_text("100000")
        # The kernel patches its receive path whenever the first socket asks for timestamps or
        # the last one closes, and QEMU 7.2 can then leave the other CPU on a stale breakpoint.
        self.stamped = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self.stamped.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, 1)
        run(*"ip link add switch up type bridge mcast_snooping 0".split())

    def add_hosts(self, *names):
        hosts = [Host(name, next(self.numbers)) for name in names]
        script = "".join(
            f"link add {host.port} up master switch type veth "
            f"peer name eth0 netns /proc/{os.getpid()}/fd/{host.fd}\n"
            for host in hosts
        )
        run("ip", "-batch", "-", input=script)
        for host in hosts:
            # As in receive_on_one_cpu(), before packets cross the bridge.
            Path("/sys/class/net", host.port, "queues/rx-0/rps_cpus").write_text("1")
            host.configure()
        return hosts
