# SPDX-License-Identifier: GPL-2.0
"""make install and make uninstall."""

from system import files, run


def test_install_and_uninstall(tree, tmp_path):
    stage = tmp_path / "a stage"
    bystander = stage / "opt/fs/share/doc/flowsig/notes"
    bystander.parent.mkdir(parents=True)
    bystander.touch()
    before, where = files(stage), (f"DESTDIR={stage}", "PREFIX=/opt/fs")
    run("make", "install", *where, cwd=tree, umask=0o077)

    prefix = stage / "opt/fs"
    wanted = {"bin/flowsig", "sbin/flowsigd", "lib/systemd/system/flowsig.service"}
    wanted |= {"share/bash-completion/completions/flowsig", "share/flowsig/flowsig.lua"}
    wanted |= {f"lib/libflowsig.{end}" for end in ("a", "so", "so.1")}
    wanted |= {"include/flowsig.h", "lib/pkgconfig/flowsig.pc"}
    wanted |= {f"share/man/man{page.suffix[1]}/{page.name}" for page in tree.glob("man/*.[1358]")}
    wanted |= {f"share/doc/flowsig/examples/{name}" for name in files(tree / "examples")}
    assert files(stage) - before == {f"opt/fs/{name}" for name in wanted}
    assert {(prefix / name).stat().st_mode & 0o666 for name in wanted} == {0o644}
    unit = (prefix / "lib/systemd/system/flowsig.service").read_text()
    assert "ExecStart=/opt/fs/sbin/flowsigd\n" in unit and "'/opt/fs/bin/flowsig check" in unit
    assert run(prefix / "bin/flowsig", "keygen", "id.key", cwd=tmp_path).stdout.startswith("fsig1")

    run("make", "uninstall", *where, cwd=tree)
    assert files(stage) == before
    assert not (prefix / "share/flowsig").exists()


def test_dkms_sources(tree, tmp_path):
    run("make", "install-dkms", f"DESTDIR={tmp_path}", cwd=tree)
    (sources,) = tmp_path.glob("usr/src/*")
    assert sources.name == tree.name
    assert files(sources) == files(tree / "kmod") - {"Kconfig"} | {"dkms.conf"}
    run("make", "uninstall-dkms", f"DESTDIR={tmp_path}", cwd=tree)
    assert not sources.exists()
