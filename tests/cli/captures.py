# SPDX-License-Identifier: GPL-2.0
"""Capture files as lists of (nanoseconds, frame), and the two commands that work on them."""

import json
import random
import struct

from reference.packet import Packet, checksum

MS = 10**6
YEARS_AGO = 1_234_567_890 * 10**9
ETHERNET, RAW, SLL, SLL2 = 1, 101, 113, 276
TEMPLATES = {
    4: Packet("10.0.0.1", "239.1.1.1", 4000, 5004),
    6: Packet("fd00::1", "ff3e::8000:1", 4000, 5004),
}


def framed(ip, link=ETHERNET, tags=()):
    kind = b"\x08\x00" if ip[0] >> 4 == 4 else b"\x86\xdd"
    if link == SLL2:
        return kind + struct.pack("!HIHBB8x", 0, 2, 1, 2, 6) + ip
    if link == SLL:
        return struct.pack("!HHH8x", 2, 1, 6) + kind + ip
    vlans = b"".join(struct.pack("!HH", tag, 123) for tag in tags)
    return ip if link == RAW else b"\x01\x00\x5e\x01\x01\x01\x02abcde" + vlans + kind + ip


def packets(count, size=200, version=4, **fields):
    """Distinct payloads, of odd and even lengths."""
    source = random.Random(size)
    template = TEMPLATES[version].replace(**fields)
    return [template.replace(payload=source.randbytes(size - i % 2)) for i in range(count)]


def timed(things, start=YEARS_AGO, gap=MS, **framing):
    """Records of IP packets, given as bytes or as anything with ip()."""
    ips = (thing if isinstance(thing, bytes) else thing.ip() for thing in things)
    return [(start + i * gap, framed(ip, **framing)) for i, ip in enumerate(ips)]


def fragments(ip, step=1000, ident=7):
    head = 20 if ip[0] >> 4 == 4 else 40
    body, found = ip[head:], []
    for at in range(0, len(body), step):
        data, more = body[at : at + step], at + step < len(body)
        if head == 40:
            start = ip[:4] + struct.pack("!HB", 8 + len(data), 44) + ip[7:40]
            found.append(start + struct.pack("!BxHI", 17, at | more, ident) + data)
        else:
            start = ip[:2] + struct.pack("!HHH", 20 + len(data), ident, at // 8 | more << 13)
            start += ip[8:10]
            found.append(start + struct.pack("!H", checksum(start + ip[12:20])) + ip[12:20] + data)
    return found


def pcap(records, link=ETHERNET, order="<", nano=False, snap=262144):
    out = [struct.pack(f"{order}IHH8xII", 0xA1B23C4D if nano else 0xA1B2C3D4, 2, 4, snap, link)]
    for when, frame in records:
        seconds, rest = divmod(when, 10**9)
        sizes = min(len(frame), snap), len(frame)
        out += [struct.pack(f"{order}4I", seconds, rest // (1 if nano else 1000), *sizes)]
        out += [frame[:snap]]
    return b"".join(out)


def pcapng(records, link=ETHERNET, order="<", nano=False):
    def block(kind, layout, *fields, data=b""):
        body = struct.pack(order + layout, *fields) + data + bytes(-len(data) % 4)
        size = struct.pack(f"{order}I", 12 + len(body))
        return struct.pack(f"{order}I", kind) + size + body + size

    out = [block(0x0A0D0D0A, "IHHq", 0x1A2B3C4D, 1, 0, -1)]
    out += [block(1, "HxxIHHB3x4x", link, 0, 9, 1, 9 if nano else 6)]
    for when, frame in records:
        ticks = divmod(when // (1 if nano else 1000), 2**32)
        out += [block(6, "5I", 0, *ticks, len(frame), len(frame), data=frame)]
    return b"".join(out)


def parse(data):
    order = "<" if data[3] == 0xA1 else ">"
    unit = 1 if struct.unpack_from(f"{order}I", data)[0] == 0xA1B23C4D else 1000
    records, at = [], 24
    while at < len(data):
        seconds, rest, size, _ = struct.unpack_from(f"{order}4I", data, at)
        records.append((seconds * 10**9 + rest * unit, data[at + 16 : at + 16 + size]))
        at += 16 + size
    return records


def flipped(records, number, at):
    """With one bit changed in packet `number`, which counts from 1."""
    when, frame = records[number - 1]
    frame = bytearray(frame)
    frame[at] ^= 1
    return [*records[: number - 1], (when, bytes(frame)), *records[number:]]


def is_control(frame):
    return b"FSIG\x01" in frame[42:67]


class Tool:
    def __init__(self, run, folder, key):
        self.run, self.folder, self.key = run, folder, key
        self.state = folder.with_name(f"{folder.name}-state")

    def put(self, capture, name="in.pcap"):
        (self.folder / name).write_bytes(capture if isinstance(capture, bytes) else pcap(capture))
        return name

    def get(self, name):
        return parse((self.folder / name).read_bytes())

    def try_sign(self, capture, *options, out="signed.pcap", **how):
        name = self.put(capture)
        own = "--identity", "id.key", *(("--state", self.state) if self.state else ())
        return self.run("flowsig", "sign", *own, *options, name, out, **how)

    def sign(self, capture, *options):
        result = self.try_sign(capture, *options)
        assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
        return self.get("signed.pcap")

    def text(self, capture, *options, trust=None):
        name = self.put(capture)
        return self.run("flowsig", "verify", "--trust", trust or self.key, *options, name)

    def verify(self, capture, *options, status=0, trust=None):
        """The JSON report, with what --write gave as "written"."""
        result = self.text(capture, "-j", "--write", "out.pcap", *options, trust=trust)
        assert result.returncode == status, result.stderr + result.stdout
        report = json.loads(result.stdout)
        assert report["good"] == (status == 0)
        return report | {"written": self.get("out.pcap") if status < 2 else None}


def failures(report):
    return [(failure["packet"], failure["verdict"]) for failure in report["failures"]]
