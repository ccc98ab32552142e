# SPDX-License-Identifier: GPL-2.0
"""The README's commands, for tests to run."""

import re
from pathlib import Path

TEXT = (Path(__file__).resolve().parents[1] / "README.md").read_text()
BLOCKS = re.findall(r"^```sh\n(.*?)^```", TEXT, re.M | re.S)
KEY = "fsig1..."


def block(text):
    """The one block of commands that has `text` in it."""
    (found,) = (commands for commands in BLOCKS if text in commands)
    return found


def config(direction):
    return re.search(r"<<EOF\n(.*)^EOF", block(f"[{direction} tv]"), re.M | re.S)[1]
