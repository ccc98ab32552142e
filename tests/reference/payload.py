# SPDX-License-Identifier: GPL-2.0
"""What stands for a payload under `hash = blake3`, from the program of BLAKE3's authors."""

import functools
import subprocess
import tempfile


@functools.cache
def blake3(payload, key=bytes([7]) + bytes(31)):
    with tempfile.NamedTemporaryFile() as file:
        file.write(payload)
        file.flush()
        command = ["b3sum", "--keyed", "--raw", "--num-threads", "1", file.name]
        return subprocess.run(command, input=key, capture_output=True, check=True).stdout
