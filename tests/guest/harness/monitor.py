# SPDX-License-Identifier: GPL-2.0
"""A running `flowsig monitor`."""

import re

from . import BUILD
from .wait import settle


class Monitor:
    def __init__(self, host, path, *options):
        self.path = path
        with path.open("w") as out:
            self.process = host.spawn(BUILD / "flowsig", *options, "monitor", stdout=out)
        self.expect("started")

    def close(self):
        self.process.kill()
        self.process.wait()

    def expect(self, pattern):
        text = settle(self.path.read_text, re.compile(pattern).search)
        assert re.search(pattern, text), text
        return text
