# SPDX-License-Identifier: GPL-2.0
"""The UDP sockets of an application that knows nothing of flowsig."""

import random
import select
import socket
import struct

from .frames import packed, version_of
from .network import FAMILIES, SO_RCVBUFFORCE
from .wait import TIMEOUT


def payloads(count, size=200, seed=0):
    """Distinct, repeatable payloads that start with their index."""
    rng = random.Random(seed)
    return [struct.pack("!I", index) + rng.randbytes(size - 4) for index in range(count)]


def sending_socket(host, group, port):
    sock = host.socket(FAMILIES[version_of(group)], socket.SOCK_DGRAM)
    sock.connect((group, port))
    return sock


class Listener:
    """Joins a group. It binds to the group's address, unless given another."""

    def __init__(self, host, group, port, bind=None):
        self.sock = host.socket(FAMILIES[version_of(group)], socket.SOCK_DGRAM)
        self.sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.sock.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 64 << 20)
        self.sock.setblocking(False)
        self.sock.bind((group if bind is None else bind, port))
        if version_of(group) == 4:
            request = packed(group) + struct.pack("Ii", 0, host.ifindex)
            self.sock.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, request)
        else:
            request = packed(group) + struct.pack("i", host.ifindex)
            self.sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_JOIN_GROUP, request)

    def close(self):
        self.sock.close()

    def drain(self):
        """The payloads that have arrived and were not yet read."""
        found = []
        try:
            while True:
                found.append(self.sock.recv(65536))
        except BlockingIOError:
            return found

    def take(self, count, timeout=TIMEOUT):
        """Waits for `count` payloads. Returns fewer after a silence, and more if more came."""
        found = self.drain()
        while len(found) < count and select.select([self.sock], [], [], timeout)[0]:
            found += self.drain()
        return found
