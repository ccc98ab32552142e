# SPDX-License-Identifier: GPL-2.0
"""Usage: tests/sockets/namespace python3 tests/sockets/bench.py OUT.json

Packets a second through `flowsig send` and `flowsig receive`, beside the same two programs with
the cryptography left out. They take turns, and each figure is the median of its runs.
"""

import contextlib
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from programs import BUILD, DESTINATION, Program, keygen

SIZES, RUNS, SECONDS = (1316, 64), 5, 1
PROGRAMS = {"plain": BUILD / "sockets-plain", "flowsig": BUILD / "flowsig"}


def carried(program, identity, key, size):
    """The sender runs flat out, so what the receiver cannot take is lost."""
    with contextlib.ExitStack() as stack:

        def start(*args, **options):
            started = Program(*args, DESTINATION[4], program=program, **options)
            return stack.enter_context(contextlib.closing(started)).wait_ready()

        receiver = start("receive", "--trust", key, stdout=subprocess.DEVNULL)
        zeros = stack.enter_context(open("/dev/zero", "rb"))
        sender = start("send", "--identity", identity, "--size", size, stdin=zeros)
        began = time.monotonic()
        time.sleep(SECONDS)
        sender.stop()
        receiver.stop()
        took = time.monotonic() - began
        return receiver.counters()["verified"] / took, sender.counters()["signed"] / took


def main():
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        identity = f"{folder}/id.key"
        key = keygen(identity)
        for size in SIZES:
            runs = [
                {name: carried(path, identity, key, size) for name, path in PROGRAMS.items()}
                for _ in range(RUNS)
            ]
            row = {
                name + suffix: round(statistics.median(run[name][end] for run in runs))
                for name in PROGRAMS
                for end, suffix in enumerate(("", "_sent"))
            }
            results[size] = row | {"ratio": round(row["flowsig"] / row["plain"], 3)}
            print(f"sockets, {size} bytes:", results[size])
    Path(sys.argv[1]).write_text(json.dumps(results, indent=2) + "\n")


if __name__ == "__main__":
    main()
