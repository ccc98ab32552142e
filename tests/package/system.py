# SPDX-License-Identifier: GPL-2.0
"""A throw-away copy of this system to install packages in."""

import os
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# Those of an outer make would send an inner one to another build folder.
ENV = {k: v for k, v in os.environ.items() if k not in ("MAKEFLAGS", "MAKELEVEL", "BUILD")}
BOTH = "flowsig-dkms", "flowsig"
NEXT = "99.0"
RECORDED = ("modprobe", "insmod", "rmmod", "nft", "deb-systemd-invoke")
ENTER = """
mount -t overlay -o lowerdir=/,upperdir=upper,workdir=work overlay root
mount -t proc proc root/proc
mount -t tmpfs dev root/dev
for node in null zero urandom; do touch root/dev/$node; mount --bind /dev/$node root/dev/$node; done
ln -s /proc/self/fd root/dev/fd
mount --bind run root/run
mkdir -p "root$0"
mount --bind -o ro "$0" "root$0"
exec setpriv --bounding-set=-sys_module,-net_admin chroot root "$@"
"""


def run(*argv, check=True, env=None, **options):
    argv = [str(arg) for arg in argv]
    result = subprocess.run(argv, capture_output=True, text=True, env=ENV | (env or {}), **options)
    assert not (check and result.returncode), f"{argv}:\n{result.stdout}\n{result.stderr}"
    return result


def files(root):
    return {str(path.relative_to(root)) for path in root.rglob("*") if not path.is_dir()}


def repack(package, folder):
    """The same package as a later release."""
    tree = folder / package.stem
    run("dpkg-deb", "-R", package, tree)
    version = run("dpkg-deb", "-f", package, "Version").stdout.strip()
    (tree / "DEBIAN/md5sums").unlink()
    for path in (*tree.glob("DEBIAN/*"), *tree.glob("usr/src/*/dkms.conf")):
        path.write_text(re.sub(rf"(?<![\d.]){re.escape(version)}\b", NEXT, path.read_text()))
    for sources in list(tree.glob("usr/src/*")):
        sources.rename(sources.with_name(f"flowsig-{NEXT}"))
    run("dpkg-deb", "-Znone", "-b", tree, folder)


class System:
    """A chroot in an overlay of /, which sees `kernel`, has no network and cannot load a module.

    The programs that would reach a kernel or systemd only record how they were called.
    """

    def __init__(self, folder, kernel):
        self.folder, self.kernel = folder, kernel
        for name in ("upper", "work", "root", "run/bin", "run/systemd/system"):
            (folder / name).mkdir(parents=True)
        self.shared = folder / "run"
        for name in RECORDED:
            self.script(name, f'echo "{name} $*" >>/run/calls')
        # With --root it only makes links.
        offline = 'case $1 in --root=*) exec /bin/systemctl "$@" ;; esac'
        self.script("systemctl", f'{offline}\necho "systemctl $*" >>/run/calls')

    def script(self, name, text):
        """Adds a program that comes first in the PATH."""
        path = self.shared / "bin" / name
        path.write_text(f"#!/bin/sh\n{text}\n")
        path.chmod(0o755)

    def sh(self, script, check=True):
        (self.shared / "calls").write_text("")
        isolated = "unshare", "--mount", "--net", "--pid", "--fork", "sh", "-ec", ENTER, self.kernel
        env = {"PATH": "/run/bin:/usr/sbin:/usr/bin:/sbin:/bin", "LC_ALL": "C", "TMPDIR": "/run"}
        return run(*isolated, "sh", "-ec", script, cwd=self.folder, env=env, check=check)

    def calls(self):
        """Those of the last script."""
        return (self.shared / "calls").read_text().splitlines()

    def has(self, path):
        return self.sh(f"test -e {path}", check=False).returncode == 0
