# SPDX-License-Identifier: GPL-2.0
"""The RPM packages, built from a clone and unpacked; and the programs of each way of installing."""

import pytest
from system import ROOT, files, run


@pytest.fixture(scope="module")
def rpms(tmp_path_factory):
    clone = tmp_path_factory.mktemp("clone")
    run("git", "clone", "-q", ROOT.as_uri(), clone)
    run("make", "rpm", "RPMFLAGS=--nodeps", cwd=clone)
    found = clone.glob("build/rpm/RPMS/*/*.rpm")
    return {run("rpm", "-qp", "--qf", "%{name}", path).stdout: path for path in found}


@pytest.fixture(scope="module")
def from_rpms(rpms, tmp_path_factory):
    root = tmp_path_factory.mktemp("rpm")
    for path in rpms.values():
        run("sh", "-c", 'rpm2cpio "$0" | cpio -id --quiet', path, cwd=root)
    return root


@pytest.fixture(scope="module")
def from_make(tree, tmp_path_factory):
    root = tmp_path_factory.mktemp("make")
    run("make", "install", f"DESTDIR={root}", "PREFIX=/usr", cwd=tree)
    return root


def test_contents(rpms, from_rpms, unpacked):
    assert set(rpms) == {"flowsig", "flowsig-dkms", "libflowsig1", "libflowsig-devel"}
    assert files(from_rpms / "usr/src") == files(unpacked / "usr/src")
    unit = (from_rpms / "usr/lib/systemd/system/flowsig.service").read_text()
    assert "ExecStart=/usr/sbin/flowsigd\n" in unit and (from_rpms / "usr/sbin/flowsigd").exists()
    assert "libsodium.so" in run("rpm", "-qp", "--requires", rpms["flowsig"]).stdout
    assert "libflowsig.so.1" in run("rpm", "-qp", "--provides", rpms["libflowsig1"]).stdout


def test_scripts_parse_and_leave_the_module_loaded(rpms):
    tags = "%{postin}\n%{preun}\n%{posttrans}\n"
    for name, wanted in ("flowsig", "try-restart"), ("flowsig-dkms", "dkms install"):
        text = run("rpm", "-qp", "--qf", tags, rpms[name]).stdout
        run("sh", "-n", "-c", text)
        assert wanted in text and "rmmod" not in text


@pytest.mark.parametrize("way", ["from_make", "unpacked", "from_rpms"])
def test_send_and_receive_outside_the_checkout(request, way, tmp_path):
    script = """
        key=$("$0" keygen id)
        timeout 30 "$0" receive --trust "$key" 239.1.1.1:5004 >got &
        until grep -q hello got; do
            kill -0 $!
            echo hello | "$0" send --identity id 239.1.1.1:5004
        done
        kill $!
    """
    program = request.getfixturevalue(way) / "usr/bin/flowsig"
    run(ROOT / "tests/sockets/namespace", "bash", "-ec", script, program, cwd=tmp_path)
    assert (tmp_path / "got").read_text().startswith("hello\n")
