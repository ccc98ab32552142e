# SPDX-License-Identifier: GPL-2.0
"""A module that is of another release, incomplete or refused says so, and opens nothing."""

import errno
import os
import re
import tempfile
from pathlib import Path

import pytest
from harness import BUILD, ROOT, kernel
from harness.daemon import Daemon
from harness.guarded import Guarded, both, group, verify
from harness.netlink import UAPI

PORT, UNRELATED_PORT = 7000, 7020
SIG_ENFORCE = Path("/sys/module/module/parameters/sig_enforce")


def refusals(lab, programs):
    """Runs the daemon and the CLI on a new host, which must end up closed."""
    guarded = lab.closing(Guarded(lab, [PORT, UNRELATED_PORT]))
    config = Path(tempfile.mkdtemp(), "flowsig.conf")
    config.write_text(verify("tv", group=both(1, PORT)))
    commands = ([programs / "flowsigd", "-c", config], [programs / "flowsig", "show"])
    results = [guarded.host.run(*command, check=False) for command in commands]
    assert [result.returncode for result in results] == [2, 2]
    targets = [group(4, 1), group(6, 1), *guarded.host.address.values()]
    ports = (PORT, UNRELATED_PORT)
    guarded.check([(guarded.probe(dst, port), port != PORT) for dst in targets for port in ports])
    return [result.stderr for result in results]


def test_other_interface_version(lab):
    ours = re.search(r"FLOWSIG_GENL_VERSION\s+(\d+)", UAPI)[1]
    for message in refusals(lab, BUILD / "newer"):
        assert f"the module has interface version {ours} and this program 99" in message


def test_other_interface_version_spares_the_table_in_force(lab, tmp_path):
    (host,) = lab.add_hosts("upgraded")
    Daemon(host, verify("tv", group=both(1, PORT))).stop()
    before = host.run("nft", "-s", "list", "ruleset").stdout
    (tmp_path / "new.conf").write_text(verify("tv", group=both(1, UNRELATED_PORT)))
    result = host.run(BUILD / "newer/flowsigd", "-c", tmp_path / "new.conf", check=False)
    assert result.returncode == 2 and "interface version" in result.stderr
    assert host.run("nft", "-s", "list", "ruleset").stdout == before


def test_kmod_needs_nothing_outside_itself():
    """The module under test was built from links to kmod/, so its records show what it read."""
    image = Path(os.environ["FLOWSIG_MODULE"]).read_bytes()
    folder = next(ko.parent for ko in BUILD.glob("kmod/*/flowsig.ko") if ko.read_bytes() == image)
    kbuild = (folder / "Kbuild").read_text()
    lists = re.findall(r"^flowsig-(?:y|\$\(CONFIG_X86_64\)) .*", kbuild, re.M)
    objects = [Path(name) for name in re.findall(r"[\w/]+\.o\b", " ".join(lists))]
    names = set()
    for path in objects:
        record = (folder / path.with_name(f".{path.name}.cmd")).read_text()
        names.add(re.search(r"^source_\S+ := (\S+)", record, re.M)[1])
        names.update(line[2:-2] for line in record.splitlines() if line.startswith("  "))

    # Kbuild gives our files absolute paths, or in newer kernels paths from the module's folder.
    ours = [name for name in names if name.startswith((str(ROOT), str(folder)))]
    ours += [name for name in names if name[:1] not in "/ " and (folder / name).is_file()]
    files = {(folder / name).resolve() for name in ours}
    assert {ROOT / "kmod/main.c", ROOT / "kmod/uapi/flowsig.h"} <= files
    assert not [path for path in files if not path.is_relative_to(ROOT / "kmod")]


@pytest.mark.final
def test_kernel_that_refuses_unsigned_modules(lab):
    if not SIG_ENFORCE.exists():
        pytest.skip("this kernel does not check the signatures of modules")
    lab.stop()
    kernel.unload_module()
    assert "Secure Boot" not in lab.plain.flowsig("show", check=False).stderr
    SIG_ENFORCE.write_text("1")
    with pytest.raises(OSError) as refused:
        kernel.load_module()
    assert refused.value.errno == errno.EKEYREJECTED
    for message in refusals(lab, BUILD):
        assert "sign it for Secure Boot" in message
