# SPDX-License-Identifier: GPL-2.0
"""Every released version of the formats still works. tests/fixtures/README.md has the rules."""

import json
import shutil
import sys

import pytest
from captures import flipped, parse, pcap
from fixtures import observe
from fixtures.observe import VERSIONS, expect_kept, flowsig, pinned, private_copy, probe

every_version = pytest.mark.parametrize("version", VERSIONS, ids=lambda path: path.name)


def every(kind, start=""):
    cases = [
        pytest.param(version / kind / name, facts, id=f"{version.name}-{name}")
        for version in VERSIONS
        for name, facts in pinned(version, kind).items()
        if name.startswith(start)
    ]
    assert cases
    return pytest.mark.parametrize(("path", "facts"), cases)


@pytest.fixture(scope="module", autouse=True)
def programs():
    observe.build()


@pytest.mark.parametrize(
    ("version", "name"),
    [
        pytest.param(version, name, id=f"{name}-{version.name}")
        for version in VERSIONS
        for name in observe.INTERFACES
        if version.name != "v1" or name not in ("fleet", "commands", "library")
    ],
)
def test_interface_has_only_grown(version, name, tmp_path):
    expect_kept(pinned(version, name), observe.INTERFACES[name](version, tmp_path))


@every("identities")
def test_identity_opens_evolves_and_signs(path, facts, tmp_path):
    copy, described = private_copy(path, tmp_path), facts["described"]
    expect_kept(described, json.loads(flowsig("-j", "pubkey", copy)))
    key, period, later = described["public_key"], described["current_period"], facts["later"]
    assert probe("verify", key, period, facts["signature"]) == "good"
    assert probe("verify", key, period + 1, facts["signature"]) == "bad"
    assert probe("verify", key, later, probe("sign", copy, later)) == "good"


@every_version
def test_state_is_read_and_never_lowered(version, tmp_path):
    described = pinned(version, "identities")["test-key-product.key"]["described"]
    key, period = described["public_key"], described["current_period"]
    state = shutil.copytree(version / "state", tmp_path / "state")
    assert period > 1 and probe("record", state, key, 1) == str(period)
    assert probe("record", state, key, period + 1) == str(period + 1)


@every("captures", "effs")
def test_capture_verifies(path, facts, tmp_path):
    verify = "-j", "verify", "--trust-file", path.parents[1] / "trusted.keys", *facts["options"]
    report = json.loads(flowsig(*verify, "--write", tmp_path / "out", path))
    original = parse(path.with_name("unsigned.pcap").read_bytes())
    assert parse((tmp_path / "out").read_bytes()) == original
    for old, new in zip(facts["sessions"], report["sessions"], strict=True):
        expect_kept(old, new)

    payload = original[0][1][42:]
    (tmp_path / "altered").write_bytes(path.read_bytes().replace(payload, payload[::-1]))
    assert json.loads(flowsig(*verify, tmp_path / "altered", status=1))["failed"]


@every("captures", "hors")
def test_hors_capture_verifies_in_its_time(path, facts, tmp_path):
    good = ["good"] * facts["packets"]
    assert probe("replay", facts["key"], path).split() == good

    records = parse(path.read_bytes())
    (tmp_path / "altered").write_bytes(pcap(flipped(records, len(records), 42)))
    assert probe("replay", facts["key"], tmp_path / "altered").split() == [*good[1:], "bad"]


def test_a_version_is_never_made_again():
    files = sorted(path for path in VERSIONS[0].rglob("*") if path.is_file())
    before = [path.read_bytes() for path in files]
    observe.run(sys.executable, "-m", "fixtures.freeze", 1, status=1, cwd=observe.HERE.parent)
    assert [path.read_bytes() for path in files] == before
