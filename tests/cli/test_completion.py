# SPDX-License-Identifier: GPL-2.0
"""contrib/flowsig.bash, as typed into an interactive bash."""

import os
import subprocess

import pytest
from conftest import BUILD, ROOT
from vocabulary import commands

FILES = "a.pcap a.key folder"
ALL_MATCHES, LINE_START = "\x1b*", "\x01"


@pytest.fixture
def complete(tmp_path):
    """Checks {typed: what may complete its last word}, in a folder that has FILES."""
    work = tmp_path / "work"
    (work / "folder").mkdir(parents=True)
    (work / "a.pcap").touch()
    (work / "a.key").touch()

    def complete(cases, programs=BUILD):
        keys = "".join(f"{typed}{ALL_MATCHES}{LINE_START}echo \n" for typed in cases)
        result = subprocess.run(
            ["bash", "--noprofile", "--rcfile", ROOT / "contrib/flowsig.bash", "-i"],
            input=keys,
            cwd=work,
            env={"PATH": f"{programs}:{os.environ['PATH']}", "HOME": tmp_path, "TERM": "dumb"},
            capture_output=True,
            text=True,
            timeout=120,
            start_new_session=True,
        )
        for (typed, wanted), line in zip(cases.items(), result.stdout.splitlines(), strict=True):
            start = max(typed.rfind(" "), typed.rfind("=")) + 1
            assert sorted(line[start:].split()) == sorted((wanted or typed[start:]).split()), typed
        assert sorted(path.name for path in work.iterdir()) == sorted(FILES.split())

    return complete


def test_commands_and_their_arguments(complete):
    complete(
        {
            "flowsig ": " ".join(commands()),
            "flowsig -j p": "pubkey plan",
            "flowsig check ": FILES,
            "flowsig check a.key ": "",
            "flowsig flush ": "",
            "flowsig keygen --period 1h a.k": "a.key",
            "flowsig plan --ipv6 a.p": "a.pcap",
            "flowsig plan --ipv4 a.p": "a.pcap",
            "flowsig sign --mtu=1400 a.pcap -j ": FILES,
            "flowsig sign a.pcap b.pcap ": "",
            "flowsig verify --until 2030-01-31T12:00:00Z a.p": "a.pcap",
            "flowsig mode tv ": "monitor enforce",
            "flowsig frobnicate ": "",
        }
    )


def test_options_and_their_values(complete):
    complete(
        {
            "flowsig --": "--json --help --version",
            "flowsig keygen --": "--period --lifetime --construction --base --help",
            "flowsig verify --tr": "--trust --trust-file",
            "flowsig plan --ip": "--ipv4 --ipv6",
            "flowsig sign --identity a.": "a.key a.pcap",
            "flowsig sign --mtu ": "",
            "flowsig sign --scheme s": "star saida",
            "flowsig sign --trailer=p": "payload",
            "flowsig plan --modulus ": "2048 3072 4096",
            "flowsig verify --bind-addresses ": "on off",
            "flowsig verify --write ": FILES,
            "flowsig verify --trust ": "",
            "flowsigd --c": "--config",
            "flowsigd -c ": FILES,
            "flowsigd --config a.k": "a.key",
            "flowsigd --state ": "folder",
        }
    )


def test_flows_come_from_show_and_stay_text(complete, tmp_path):
    flows = [("tv", "verify"), ("radio", "verify"), ("out", "sign"), ("$(touch x)", "verify")]
    listed = ", ".join(f'{{"name": "{name}", "direction": "{way}"}}' for name, way in flows)
    mock = tmp_path / "flowsig"
    mock.write_text(
        f"""#!/bin/sh
        [ "$*" = "-j show" ] || exec '{BUILD}/flowsig' "$@"
        echo '{{"flows": [{listed}]}}'
        """
    )
    mock.chmod(0o755)
    complete({"flowsig mode ": "tv radio"}, programs=tmp_path)
