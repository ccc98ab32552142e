# SPDX-License-Identifier: GPL-2.0
"""certify, revoke and inspect with the real ssh-keygen, and their files in a config."""

import base64
import json
import os
import subprocess
import textwrap
import time

import pytest
from reference import authority_verifier, signer, verifier
from reference.authority_signer import CERTIFICATES, Authority, pem

GROUP = "239.1.0.0/16:5004"
SIGN = "[sign a]\ngroup = 239.1.1.1:5004\nidentity = id.key\n"
VERIFY = "[verify a]\ngroup = 239.1.1.1:5004\n"


def ssh_key(folder, name, kind="ed25519", passphrase=""):
    subprocess.run(
        ["ssh-keygen", "-q", "-t", kind, "-N", passphrase, "-f", folder / name], check=True
    )
    return (folder / f"{name}.pub").read_text()


@pytest.fixture
def plant(tmp_path):
    return ssh_key(tmp_path, "plant")


@pytest.fixture
def certify(run, tmp_path, key, plant):
    def certify(*options, authority="plant", **how):
        own = "--authority", authority, "--name", "cam-12", "--group", GROUP
        result = run("flowsig", "certify", *own, *options, key, **how)
        (tmp_path / "cam.cert").write_text(result.stdout)
        return result

    return certify


@pytest.fixture
def revoke(run, plant):
    return lambda *args: run("flowsig", "revoke", "--authority", "plant", "--list", "list", *args)


@pytest.fixture
def inspect(run):
    return lambda name: json.loads(run("flowsig", "-j", "inspect", name).stdout)


def refused(result, cause):
    assert (result.returncode, result.stdout) == (2, "") and cause in result.stderr, result.stderr


def test_a_certificate_says_what_was_asked(run, certify, inspect, plant, tmp_path):
    result = certify("--group", "[ff3e::1]:5004-5010", "--from", "10.0.0.0/8", "--valid", "2d")
    found = inspect("cam.cert")
    assert found["not_after"] in result.stderr
    listing = subprocess.check_output(["ssh-keygen", "-lf", tmp_path / "plant.pub"], text=True)
    assert found["authority"] == listing.split()[1]
    assert (
        found["identity"]
        == json.loads(run("flowsig", "-j", "pubkey", "id.key").stdout)["fingerprint"]
    )
    assert (found["groups"], found["from"]) == ([GROUP, "[ff3e::1]:5004-5010"], ["10.0.0.0/8"])
    assert (
        "(in 1d" not in (text := run("flowsig", "inspect", "cam.cert").stdout) and "cam-12" in text
    )

    store = authority_verifier.Store([plant], verifier.Destination)
    store.take(*authority_verifier.messages_of(result.stdout))
    (grant,) = store.grants[bytes.fromhex(found["identity"])]
    assert grant.name == "cam-12" and abs(grant.end / 1e9 - time.time() - 2 * 86400) < 60


def test_a_passphrase_and_an_agent_come_free(certify, tmp_path):
    ssh_key(tmp_path, "locked", passphrase="open sesame")
    (tmp_path / "ask").write_text("#!/bin/sh\necho open sesame\n")
    (tmp_path / "ask").chmod(0o700)
    env = os.environ | {"SSH_ASKPASS": str(tmp_path / "ask"), "SSH_ASKPASS_REQUIRE": "force"}
    assert certify(authority="locked", env=env).returncode == 0

    env = os.environ | {"SSH_AUTH_SOCK": str(tmp_path / "agent")}
    with subprocess.Popen(
        ["ssh-agent", "-Da", env["SSH_AUTH_SOCK"]], stdout=subprocess.PIPE
    ) as agent:
        try:
            agent.stdout.readline()
            subprocess.run(["ssh-add", "-q", tmp_path / "plant"], env=env, check=True)
            (tmp_path / "plant").unlink()
            assert certify(authority="plant.pub", env=env).returncode == 0
        finally:
            agent.terminate()


def test_a_tokens_signature_is_the_one_that_openssh_checks(run, tmp_path):
    token = Authority("token", token=True)
    message = token.certify(signer.Identity("cam"), ("239.1.1.1", 5004))
    body, _, rest = message.partition(b"SSHSIG")
    armour = "\n".join(textwrap.wrap(base64.b64encode(b"SSHSIG" + rest).decode(), 70))
    (tmp_path / "sig").write_text(
        f"-----BEGIN SSH SIGNATURE-----\n{armour}\n-----END SSH SIGNATURE-----\n"
    )
    command = ["ssh-keygen", "-Y", "check-novalidate", "-n", CERTIFICATES, "-s", tmp_path / "sig"]
    subprocess.run(command, input=body, check=True, capture_output=True)
    for last, status in (message[-1], 0), (message[-1] ^ 1, 2):
        (tmp_path / "cert").write_text(pem("CERTIFICATE", [message[:-1] + bytes([last])]))
        assert run("flowsig", "inspect", "cert").returncode == status


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--name", "a b"), "--name"),
        (("--name", "x\nflowsig: fine"), "--name"),
        (("--group", "10.0.0.1:5004"), "not multicast"),
        (("--from", "239.1.1.1"), "not a group"),
        (("--valid", "0"), "--valid"),
        (("--group", GROUP) * 16, "at most 16"),
        (("--from", "10.0.0.1") * 9, "at most 8"),
        (("--authority", "nothing"), "cannot open nothing"),
    ],
)
def test_certify_refuses(certify, options, cause):
    refused(certify(*options), cause)


def test_other_kinds_of_key_are_named(certify, check, tmp_path):
    ssh_key(tmp_path, "curve", "ecdsa")
    refused(certify(authority="curve"), "not a plain Ed25519 key")
    refused(check(VERIFY + "authority = curve.pub"), "ssh-keygen -t ed25519")
    result = check(VERIFY + "authority = plant")
    refused(result, "private key")
    assert (tmp_path / "plant").read_text().splitlines()[1] not in result.stderr


def test_a_list_grows_and_its_serial_rises(revoke, inspect, key):
    others = [signer.sha(b"%d" % n).hex() for n in range(1499)]
    assert "new list" in revoke("--since", "2020-02-02T00:00:00Z", key).stderr
    first = inspect("list")
    assert "new list" not in revoke("--since", "2021-01-01T00:00:00Z", key, *others).stderr
    second = inspect("list")
    assert second["serial"] > first["serial"] and len(second["revoked"]) == 1500
    assert first["revoked"][0] in second["revoked"]
    refused(revoke("ab" * 32), "at most 1500")
    assert inspect("list") == second
    assert revoke("--remove", *others).returncode == 0
    assert inspect("list")["revoked"] == first["revoked"]
    refused(revoke("--remove", others[0]), "not on the list")
    refused(revoke("--since", "2199-01-01T00:00:00Z", key), "future")


def test_revoke_loses_no_file_that_is_not_its_own(revoke, certify, tmp_path, key):
    foreign = pem("REVOCATION LIST", Authority("other").revoke(1, others=2))
    for text, cause in (foreign, "another authority"), (certify().stdout, "is a certificate"):
        (tmp_path / "list").write_text(text)
        refused(revoke(key), cause)
        assert (tmp_path / "list").read_text() == text


def test_no_altered_byte_of_a_list_or_certificate_passes(run, tmp_path):
    plant = Authority("plant")
    certificate = [plant.certify(signer.Identity("cam"), ("239.1.1.1", 5004), sources=["10.0.0.1"])]
    for label, messages in (
        ("CERTIFICATE", certificate),
        ("REVOCATION LIST", plant.revoke(5, others=1)),
    ):
        (tmp_path / "file").write_text(pem(label, messages))
        assert run("flowsig", "inspect", "file").returncode == 0
        for index, message in enumerate(messages):
            for at in range(len(message)):
                altered = message[:at] + bytes([message[at] ^ 2]) + message[at + 1 :]
                text = pem(label, [*messages[:index], altered, *messages[index + 1 :]])
                (tmp_path / "file").write_text(text)
                assert run("flowsig", "inspect", "file").returncode == 2, (label, index, at)
    (tmp_path / "file").write_text(pem("REVOCATION LIST", plant.revoke(5, others=40)[:-1]))
    refused(run("flowsig", "inspect", "file"), "altered")


SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "no last newline": lambda text: text.rstrip().encode(),
    "remarks": lambda text: f"# from the plant\n\n{text}\n\n".encode(),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_files_as_people_save_them(certify, revoke, check, tmp_path, save):
    certify()
    revoke()
    config = f"{SIGN}certificate = cam.cert\n{VERIFY}authority = plant.pub\nrevocations = list\n"
    clean = check(config)
    assert (clean.returncode, clean.stderr) == (0, "")
    for name in "cam.cert", "plant.pub", "list":
        (tmp_path / name).write_bytes(save((tmp_path / name).read_text()))
    assert check(config).stdout == clean.stdout


def test_a_config_names_the_file_that_is_wrong(run, certify, revoke, check, tmp_path):
    text = certify().stdout
    revoke()
    run("flowsig", "keygen", "other.key")
    files = {
        "other.pub": Authority("other").line.encode(),
        "many.pub": "".join(Authority(str(n)).line for n in range(17)).encode(),
        "wide": text.encode("utf-16"),
        "twice": 2 * text.encode(),
        "cut": text[:200].encode(),
        "empty": b"",
    }
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    for config, cause in [
        (SIGN + "certificate = list", "a.conf:4: certificate: list: it is a revocation list"),
        (SIGN + "revocations = cam.cert", "it is a certificate"),
        (SIGN.replace("id.key", "other.key") + "certificate = cam.cert", "for another key"),
        (SIGN + "certificate = wide", "ASCII or UTF-8"),
        (SIGN + "certificate = twice", "holds several"),
        (SIGN + "certificate = cut", "cut short"),
        (SIGN + "certificate = empty", "it is empty"),
        (SIGN + "certificate = .", "not a regular file"),
        (VERIFY + "authority = empty", "holds no key"),
        (VERIFY + "authority = many.pub", "at most 16"),
        (VERIFY + "authority = other.pub\nrevocations = list", "no 'authority' here"),
        (VERIFY + "trust = KEY\nrevocations = list", "only with 'authority'"),
    ]:
        refused(check(config + "\n"), cause)
    assert (
        "does not cover" in check(SIGN.replace("5004", "5006") + "certificate = cam.cert\n").stderr
    )


@pytest.mark.parametrize(
    ("source", "warns"), [("10.1.0.5", False), ("10.1.1.5", True), ("10.1.0.0/16", True)]
)
def test_a_gateway_is_told_of_a_source_that_its_certificate_lacks(certify, check, source, warns):
    certify("--from", "10.1.0.0/24")
    result = check(SIGN + f"certificate = cam.cert\nforward_from = lo\nsource = {source}\n")
    assert result.returncode == 0
    assert (f"does not cover all of the source {source}" in result.stderr) == warns
