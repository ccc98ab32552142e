# SPDX-License-Identifier: GPL-2.0
"""Usage: python3 tests/sockets/installed.py OUT

Installs flowsig in a folder, and builds examples from what is there and nothing else.
As a program, it makes OUT of the AF_XDP example, for a guest to run.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from programs import BUILD, ROOT

COMPILERS = {"c": ["cc", "-std=gnu11"], "c++": ["c++", "-std=c++17", "-x", "c++"]}


class Installed:
    def __init__(self, folder):
        self.folder, self.prefix = folder, folder / "prefix"
        command = ["make", "-s", f"BUILD={os.path.relpath(BUILD, ROOT)}", f"PREFIX={self.prefix}"]
        subprocess.run([*command, "install"], cwd=ROOT, check=True)

    def flags(self, *args):
        environment = os.environ | {"PKG_CONFIG_PATH": str(self.prefix / "lib/pkgconfig")}
        command = ["pkg-config", "--cflags", "--libs", *args]
        return subprocess.check_output(command, env=environment, text=True).split()

    def build(self, name, language, static=False):
        source = self.prefix / f"share/doc/flowsig/examples/library/{name}.c"
        program = self.folder / f"{name}-{language}-{static}"
        flags = [*self.flags("flowsig"), f"-Wl,-rpath,{self.prefix}/lib"]
        if static:
            flags = [
                f.replace("-lflowsig", "-l:libflowsig.a") for f in self.flags("--static", "flowsig")
            ]
        if name == "xdp":
            flags += self.flags("libxdp", "libbpf")
        command = [
            *COMPILERS[language],
            "-O2",
            "-Wall",
            "-Wextra",
            "-Werror",
            source,
            "-o",
            program,
        ]
        subprocess.run([*command, *flags], cwd=self.folder, check=True)
        return program


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work:
        shutil.copy(Installed(Path(work)).build("xdp", "c", static=True), sys.argv[1])
