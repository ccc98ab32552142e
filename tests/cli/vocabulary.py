# SPDX-License-Identifier: GPL-2.0
"""The commands and config keys, read from the programs' tables so that none can be left out."""

import re

from conftest import ROOT


def table(path, name):
    """The rows of an array, as (first column, second)."""
    text = (ROOT / "userspace" / path).read_text()
    rows = re.search(rf"\b{name}\[\] = \{{\n(.*?)\n\}};", text, re.S)[1]
    return re.findall(r'^\t\{ "(\w+)", ([^,]*),', rows, re.M)


def commands():
    return [name for name, _ in table("cli/main.c", "commands")]


def config_keys():
    """{key: "both", "sign" or "verify"}"""
    rows = table("config/keys.c", "keys")
    return {name: where.removeprefix("FLOWSIG_ON_").lower() for name, where in rows}
