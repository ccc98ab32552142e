# SPDX-License-Identifier: GPL-2.0
"""This tree and the first release, built from git, read each other's captures, keys and state."""

import json
import subprocess
from pathlib import Path

import pytest
from captures import Tool, failures, flipped, packets, timed
from conftest import BUILD, ROOT
from fixtures import observe

NO_SUCH_COMMIT = 77
SCHEMES = ["tree", "star", "each", "manifest", "saida", "emss", "augchain", "piggyback"]


@pytest.fixture(scope="module")
def first():
    built = subprocess.run([ROOT / "scripts/release"], capture_output=True, text=True)
    if built.returncode == NO_SUCH_COMMIT:
        pytest.skip(built.stderr.splitlines()[-1])
    assert built.returncode == 0, built.stderr
    observe.build()
    return Path(built.stdout.strip())


@pytest.fixture(params=["first-to-present", "present-to-first"])
def releases(request, first, run):
    """The one that writes and the one that reads, each as a stand-in for `run`."""

    def runner(folder):
        return lambda program, *args, **options: run(folder / program, *args, **options)

    folders = (first, BUILD) if request.param == "first-to-present" else (BUILD, first)
    return [runner(folder) for folder in folders]


def output(release, *command):
    result = release(*command)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


@pytest.mark.parametrize(
    "options",
    [
        *SCHEMES,
        "tree --modulus 3072 --levels 2 --degree 3 --node-size 32",
        "tree --trailer payload --bind-addresses off",
        "emss --signature-packet erasure",
    ],
)
def test_capture(releases, tmp_path, options):
    key = output(releases[0], "flowsig", "keygen", "id.key")
    writer, reader = (Tool(release, tmp_path, key) for release in releases)
    if output(releases[0], "flowsig", "sign", "--help").count("--state") == 0:
        writer.state = None
    records = timed(packets(70) + packets(70, version=6), gap=10_000)
    signed = writer.sign(records, "--scheme", *options.split())
    terms = "--bind-addresses", "off" if "off" in options else "on"
    report = reader.verify(signed, *terms)
    assert report["written"] == records
    assert report["sessions"][0]["scheme"] == options.split()[0]

    number = next(n for n, (_, frame) in enumerate(signed, 1) if records[0][1][42:] in frame)
    assert failures(reader.verify(flipped(signed, number, 100), *terms, status=1))[0][0] == number


@pytest.mark.parametrize(
    "options",
    [
        "--construction plain",
        *(
            f"--lifetime 1d --construction {name}"
            for name in ("product", "sum", "iterated-sum", "bellare-miner", "mmm")
        ),
        "--lifetime 1d --base ecdsa-p256",
    ],
)
def test_identity_passes_back_and_forth(releases, options):
    maker, other = releases
    made = json.loads(output(maker, "flowsig", "-j", "keygen", *options.split(), "id.key"))
    opened = json.loads(output(other, "flowsig", "-j", "pubkey", "id.key"))
    shared = made.keys() & opened.keys()
    assert {"public_key", "fingerprint", "periods", "current_period", "expires"} <= shared
    assert {name: opened[name] for name in shared} == {name: made[name] for name in shared}

    for period, signer, verifier in (3, other, maker), (7, maker, other):
        period = "0" if "plain" in options else str(period)
        signature = output(signer, "fixture-probe", "sign", "id.key", period)
        verify = "fixture-probe", "verify", made["public_key"], period, signature
        assert output(verifier, *verify) == "good"
        evolved = json.loads(output(verifier, "flowsig", "-j", "pubkey", "id.key"))
        assert evolved["current_period"] == int(period)


def test_state_is_read_and_never_lowered(releases):
    writer, reader = releases
    record = "fixture-probe", "record", "state", output(writer, "flowsig", "keygen", "id.key")
    assert output(writer, *record, "5") == "5"
    assert output(reader, *record, "2") == "5"
    assert output(reader, *record, "9") == "9"
    assert output(writer, *record, "6") == "9"
