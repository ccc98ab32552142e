# SPDX-License-Identifier: GPL-2.0
"""A client of the module's netlink family, with its constants read from the headers.

It reads counters without starting a process, and sends what the real client never would.
"""

import enum
import re
import socket
import struct

from . import ROOT

NETLINK_GENERIC = 16
SOL_NETLINK, NETLINK_ADD_MEMBERSHIP, NETLINK_CAP_ACK, NETLINK_EXT_ACK = 270, 1, 10, 11
NLM_F_REQUEST, NLM_F_ACK, NLM_F_DUMP = 1, 4, 0x300
NLMSG_ERROR, NLMSG_DONE = 2, 3
NLMSGERR_ATTR_MSG = 1
GENL_ID_CTRL, CTRL_CMD_GETFAMILY, CTRL_ATTR_FAMILY_ID, CTRL_ATTR_FAMILY_NAME = 16, 3, 1, 2
CTRL_ATTR_MCAST_GROUPS, CTRL_ATTR_MCAST_GRP_ID = 7, 2
DIRECTIONS = ("sign", "verify")

UAPI = (ROOT / "kmod/uapi/flowsig.h").read_text()
Cmd = enum.IntEnum("Cmd", re.findall(r"^\tFLOWSIG_CMD_(\w+),", UAPI, re.M), start=0)
Attr = enum.IntEnum("Attr", re.findall(r"^\tFLOWSIG_A_(\w+),", UAPI, re.M), start=0)
COUNTERS = (ROOT / "kmod/core/base/counters.h").read_text()
FLOW_COUNTERS, NET_COUNTERS = (
    re.findall(r'\bX\(\w+, "(\w+)"', table)
    for table in COUNTERS.split("#define FLOWSIG_NET_COUNTERS")
)


class Refused(Exception):
    def __init__(self, errno, text):
        super().__init__(errno, text)
        self.errno, self.text = errno, text


def pack(attrs):
    return b"".join(
        struct.pack("HH", 4 + len(value), kind) + value + bytes(-len(value) % 4)
        for kind, value in attrs.items()
    )


def unpack(data):
    attrs, at = {}, 0
    while at < len(data):
        size, kind = struct.unpack_from("HH", data, at)
        attrs[kind] = data[at + 4 : at + size]
        at += size + -size % 4
    return attrs


def named_counters(names, attrs):
    return dict(zip(names, memoryview(attrs[Attr.COUNTERS]).cast("Q"), strict=True))


class Netlink:
    """Talks to the namespace in which it was made."""

    def __init__(self):
        self.sock = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_GENERIC)
        self.sock.setsockopt(SOL_NETLINK, NETLINK_CAP_ACK, 1)
        self.sock.setsockopt(SOL_NETLINK, NETLINK_EXT_ACK, 1)
        self.family = GENL_ID_CTRL
        (reply,) = self.request(CTRL_CMD_GETFAMILY, {CTRL_ATTR_FAMILY_NAME: b"flowsig\0"})
        (self.family,) = struct.unpack("H", reply[CTRL_ATTR_FAMILY_ID])
        groups = map(unpack, unpack(reply[CTRL_ATTR_MCAST_GROUPS]).values())
        self.groups = [struct.unpack("I", group[CTRL_ATTR_MCAST_GRP_ID])[0] for group in groups]

    def close(self):
        self.sock.close()

    def join(self, group):
        self.sock.setsockopt(SOL_NETLINK, NETLINK_ADD_MEMBERSHIP, group)

    def request(self, cmd, attrs=b"", dump=False):
        """Sends attributes (a dict, or raw bytes). Returns the replies or raises Refused."""
        body = struct.pack("BBH", cmd, 1, 0) + (pack(attrs) if isinstance(attrs, dict) else attrs)
        flags = NLM_F_REQUEST | (NLM_F_DUMP if dump else NLM_F_ACK)
        self.sock.send(struct.pack("IHHII", 16 + len(body), self.family, flags, 0, 0) + body)
        replies = []
        while True:
            data, at = self.sock.recv(128 * 1024), 0
            while at < len(data):
                size, kind = struct.unpack_from("IH", data, at)
                message = data[at + 16 : at + size]
                at += size + -size % 4
                if kind not in (NLMSG_ERROR, NLMSG_DONE):
                    replies.append(unpack(message[4:]))
                    continue
                (error,) = struct.unpack_from("i", message)
                if not error:
                    return replies
                extack = unpack(message[20 if kind == NLMSG_ERROR else 4 :])
                raise Refused(-error, extack.get(NLMSGERR_ATTR_MSG, b"").rstrip(b"\0").decode())

    def net_counters(self):
        return named_counters(NET_COUNTERS, self.request(Cmd.INFO_GET)[0])

    def flows(self):
        """Each flow's attributes, by (name, direction)."""
        return {
            (attrs[Attr.NAME][:-1].decode(), DIRECTIONS[attrs[Attr.DIRECTION][0]]): attrs
            for attrs in self.request(Cmd.FLOW_GET, dump=True)
        }

    def settings(self):
        """The flows without their running totals."""
        totals = dict.fromkeys([Attr.COUNTERS, Attr.ADDED_BYTES, Attr.DELAY_US])
        return {name: attrs | totals for name, attrs in self.flows().items()}

    def flow_counters(self, name, direction):
        return named_counters(FLOW_COUNTERS, self.flows()[name, direction])

    def sessions(self):
        """The announcement hashes of the loaded sessions."""
        return {attrs[Attr.HASH] for attrs in self.request(Cmd.SESSION_GET, dump=True)}

    def session_attrs(self, announcement_hash):
        """Empty if it is not loaded."""
        dump = self.request(Cmd.SESSION_GET, dump=True)
        return next((attrs for attrs in dump if attrs[Attr.HASH] == announcement_hash), {})

    def stage(self, data, step=60_000):
        for offset in range(0, len(data), step):
            place = {Attr.SIZE: struct.pack("I", len(data)), Attr.OFFSET: struct.pack("I", offset)}
            self.request(Cmd.STAGE, place | {Attr.DATA: data[offset : offset + step]})

    def publish(self, *messages, name="main"):
        """Certificates and then revocation lists, for a sign flow to send."""
        self.stage(b"".join(len(message).to_bytes(2) + message for message in messages))
        self.request(Cmd.FLOW_PUBLISH, {Attr.NAME: name.encode() + b"\0", Attr.STAGED: b""})
