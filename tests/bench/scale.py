# SPDX-License-Identifier: GPL-2.0
"""Usage: scale.py FLOWSIG

The CPU time and peak memory of `flowsig verify`, on captures that are piped to it.
"""

import os
import struct
import subprocess
import sys
import tempfile

FLOWSIG = os.path.abspath(sys.argv[1])
HEAD = struct.pack("<IHH8xII", 0xA1B2C3D4, 2, 4, 262144, 101)
PACKET = bytes.fromhex("4500005c 00004000 01110000 0a000001 ef010101 0fa0138c 00480000")
GRE = bytes.fromhex("45000000 00004000 012f0000 0a000001 0a000002 00000800")


def records(count, packet):
    """100,000 a second, in chunks."""
    yield HEAD
    record = struct.Struct(f"<4I{len(packet)}sQ56x")
    size = record.size - 16
    for first in range(0, count, 10_000):
        numbers = range(first, first + 10_000)
        yield b"".join(
            record.pack(n // 10**5, n % 10**5 * 10, size, size, packet, n) for n in numbers
        )


def measure(name, first_stage, chunks):
    feeder = subprocess.Popen(first_stage, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    command = [
        "/usr/bin/time",
        "-qf",
        f"{name}: %U s, %M kB",
        FLOWSIG,
        "verify",
        "--trust",
        key,
        "-",
    ]
    verifier = subprocess.Popen(command, stdin=feeder.stdout, stdout=subprocess.PIPE, text=True)
    feeder.stdout.close()
    feeder.stdin.writelines(chunks)
    feeder.stdin.close()
    print("   ", verifier.communicate()[0].splitlines()[-1], flush=True)
    feeder.wait()


with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    key = subprocess.check_output([FLOWSIG, "keygen", "id"], text=True).strip()
    for scheme in "tree", "manifest":
        for count in 10**6, 10**7:
            sign = [
                FLOWSIG,
                "sign",
                "--identity",
                "id",
                "--state",
                ".",
                "--scheme",
                scheme,
                "-",
                "-",
            ]
            measure(f"{count} packets, {scheme}", sign, records(count, PACKET))
    measure("4 GB of zeros in zstd", ["zstd"], [HEAD, *[bytes(10**6)] * 4000])
    measure("tunnels 100 deep", ["cat"], records(10**6, GRE * 100 + PACKET))
