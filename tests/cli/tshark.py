# SPDX-License-Identifier: GPL-2.0
"""tshark with contrib/flowsig.lua, on capture files."""

import calendar
import os
import re
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from captures import pcap

DISSECTOR = Path(__file__).resolve().parents[2] / "contrib/flowsig.lua"
FIELDS = re.findall(r'^\t\{ "([\w.]+)", "(\w+)"', DISSECTOR.read_text(), re.M)
MARKS = ["malformed", "unannounced", "cut"]


def nanoseconds(text):
    whole, fraction = text.removesuffix(" UTC").split(".")
    return calendar.timegm(time.strptime(whole, "%b %d, %Y %H:%M:%S")) * 10**9 + int(fraction)


def convert(kind, text):
    if kind == "bytes":
        return bytes.fromhex(text)
    if kind == "absolute_time":
        return nanoseconds(text)
    if kind == "bool":
        return text in ("1", "True")
    return text if kind in ("string", "ipv6") else int(text, 0)


def tshark(capture, *options):
    """Some builds load no Lua for root, so root has another user run it."""
    user = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(DISSECTOR, folder)
        Path(folder, "in.pcap").write_bytes(capture)
        for path in [Path(folder), *Path(folder).iterdir()]:
            path.chmod(0o755)
        result = subprocess.run(
            ["tshark", "-n", "-X", "lua_script:flowsig.lua", "-r", "in.pcap", *options],
            cwd=folder,
            env={"HOME": folder, "PATH": os.environ["PATH"]},
            capture_output=True,
            text=True,
            errors="replace",
            timeout=120,
            **user,
        )
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def dissect(records, *options, values=True, **file):
    """For each packet, {field: [its values]}, with "mark" and "found". No Lua error is allowed."""
    fields = FIELDS if values else []
    names = ["_ws.lua.error", "flowsig", *(f"flowsig.{n}" for n in MARKS + [n for n, _ in fields])]
    options += ("-Tfields", "-Eaggregator=|", *(f"-e{name}" for name in names))
    rows = []
    for line in tshark(pcap(records, **file), *options).splitlines():
        error, found, *cells = line.split("\t")
        assert not error, f"a Lua error in packet {len(rows) + 1}"
        marks = [mark for mark, cell in zip(MARKS, cells, strict=False) if cell]
        rows.append({"found": bool(found), "mark": " ".join(marks)})
        for (name, kind), cell in zip(fields, cells[len(MARKS) :], strict=True):
            if cell:
                rows[-1][name] = [convert(kind, text) for text in cell.split("|")]
    assert len(rows) == len(records)
    return rows


def outcome(row):
    return row["mark"] or ("clean" if row["found"] else "absent")
