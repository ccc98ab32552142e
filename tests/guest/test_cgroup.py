# SPDX-License-Identifier: GPL-2.0
"""The module's memory is charged to the cgroup that configures it."""

import contextlib
import os

import pytest
from harness import kernel
from harness.direct import GROUP, Pair, new_session, sign_flow, span
from harness.netlink import Cmd
from harness.network import run


class Cgroup:
    def __init__(self, folder):
        self.root, self.path = folder, folder / "configures"
        run("mount", "-t", "cgroup2", "none", folder)
        (folder / "cgroup.subtree_control").write_text("+memory")
        self.path.mkdir()

    def close(self):
        self.path.rmdir()
        run("umount", self.root)

    @contextlib.contextmanager
    def entered(self):
        (self.path / "cgroup.procs").write_text(str(os.getpid()))
        try:
            yield
        finally:
            (self.root / "cgroup.procs").write_text(str(os.getpid()))

    def kernel_bytes(self):
        stat = dict(line.split() for line in (self.path / "memory.stat").read_text().splitlines())
        of_programs = int(stat["anon"]) + int(stat["file"])
        return int((self.path / "memory.current").read_text()) - of_programs


@pytest.fixture
def cgroup(lab, tmp_path):
    return lab.closing(Cgroup(tmp_path))


def test_a_signing_key_and_the_tables_are_charged(lab, cgroup):
    pair, session = Pair(lab), new_session()
    with cgroup.entered():
        pair.sign(session)
    assert cgroup.kernel_bytes() > 2 << 20


@pytest.mark.timed
@pytest.mark.skipif(kernel.older_than(5, 11), reason="a module cannot choose the cgroup")
def test_streams_are_charged_to_who_configured_and_not_to_who_sends(lab, cgroup):
    pair, ports = Pair(lab), range(10000, 12000)
    with cgroup.entered():
        flow = sign_flow(groups=span(GROUP[4], ports[0], ports[-1]))
        pair.sender.netlink.request(Cmd.FLOW_SET, flow)
    before, sock = cgroup.kernel_bytes(), pair.socket(4)
    for port in ports:
        sock.sendto(b"", (GROUP[4], port))
    assert cgroup.kernel_bytes() - before > 512 * len(ports)
