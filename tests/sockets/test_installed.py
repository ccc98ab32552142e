# SPDX-License-Identifier: GPL-2.0
"""The library as installed: what it exports and calls, its licence, and the examples."""

import contextlib
import re
import subprocess

import pytest
from installed import COMPILERS, Installed
from programs import BUILD, GROUP, PORT, ROOT, Program, keygen, wait_until

DECLARED = set(re.findall(r"\b(flowsig_\w+)\(", (ROOT / "include/flowsig.h").read_text()))
FORBIDDEN = r"_?exit|abort|__assert_fail|raise|std(out|err)|(__)?v?printf.*|puts|perror|v?warnx?"
FORBIDDEN += r"|syslog|socket|send.*|recv.*|p?poll|pthread_create|fork|signal|sigaction"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    return Installed(tmp_path_factory.mktemp("installed"))


def symbols(path, *options):
    return set(subprocess.check_output(["nm", "-j", *options, path], text=True).split())


def test_it_exports_the_header_and_nothing_else(installed):
    shared = symbols(installed.prefix / "lib/libflowsig.so", "-D", "--defined-only")
    assert shared == {f"{name}@@FLOWSIG_1" for name in DECLARED} | {"FLOWSIG_1"}
    assert symbols(installed.prefix / "lib/libflowsig.a", "-g", "--defined-only") == DECLARED


def test_it_cannot_exit_print_or_reach_the_network(installed):
    called = {name.split("@")[0] for name in symbols(installed.prefix / "lib/libflowsig.so", "-Du")}
    assert "malloc" in called and not [name for name in called if re.fullmatch(FORBIDDEN, name)]


def test_the_man_page_has_every_function(installed):
    page = (installed.prefix / "share/man/man3/libflowsig.3").read_text()
    assert set(re.findall(r"\b(flowsig_\w+) \"?\(", page)) == DECLARED


def test_what_it_is_made_of_and_no_other_source_is_also_mit(installed):
    command = ["make", "-s", "--eval", "list:; @echo $(LIBRARY_SOURCES) $(ASM_SOURCES)", "list"]
    sources = subprocess.check_output(command, cwd=ROOT, text=True).split()
    rules = " ".join((BUILD / "obj" / name).with_suffix(".d").read_text() for name in sources)
    used = {(ROOT / name).resolve() for name in re.findall(r"\S+\.(?:[chS]|inc)\b", rules)}
    used = {path for path in used if path.is_relative_to(ROOT)}
    files = [path for top in ("include", "kmod", "userspace") for path in (ROOT / top).rglob("*.*")]
    dual = {path for path in files if "OR MIT" in path.read_text().partition("\n")[0]}
    assert dual == used


@pytest.mark.parametrize("language", COMPILERS)
@pytest.mark.parametrize("static", [False, True], ids=["shared", "static"])
def test_the_examples(installed, tmp_path, language, static):
    signer, verifier = (installed.build(name, language, static) for name in ("signer", "verifier"))
    key = keygen(tmp_path / "id.key")
    with contextlib.ExitStack() as stack:
        receiver, sender = (
            stack.enter_context(contextlib.closing(Program(*args, GROUP[4], PORT, program=path)))
            for path, args in ((verifier, [key]), (signer, [tmp_path / "id.key", "10.0.0.1"]))
        )
        wait_until(lambda: sender.write(b"a line\n") or receiver.output(), "a line to verify")
        sender.write(b"the last\n")
        assert sender.finish() == 0
        wait_until(lambda: receiver.output().endswith(b"a line\nthe last\n"), "the last line")


@pytest.mark.parametrize("language", COMPILERS)
def test_the_xdp_example_builds(installed, language):
    """A guest test runs it."""
    result = subprocess.run([installed.build("xdp", language)], capture_output=True, text=True)
    assert result.returncode == 2 and "usage: xdp" in result.stderr
