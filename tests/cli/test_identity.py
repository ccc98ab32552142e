# SPDX-License-Identifier: GPL-2.0
"""flowsig keygen and flowsig pubkey."""

import base64
import hashlib
import json
import os
import resource
import signal

import pytest


def test_public_key_follows_the_protocol(run, key):
    assert key.startswith("fsig1")
    raw = base64.urlsafe_b64decode(key[5:])
    assert (len(raw), raw[0]) == (36, 1)
    fingerprint = hashlib.sha256(b"\x20\x01" + raw[:33]).digest()
    assert raw[33:] == fingerprint[:3]
    assert run("flowsig", "pubkey", "id.key").stdout == f"{key}\n"
    shown = json.loads(run("flowsig", "-j", "pubkey", "id.key").stdout)
    assert shown == {"public_key": key, "fingerprint": fingerprint.hex()}


def test_file_format(run, tmp_path):
    """With the first test vector of RFC 8032."""
    seed = bytes.fromhex("9d61b19deffd5a60ba844af492ec2cc44449c5697b326919703bac031cae7f60")
    public = bytes.fromhex("d75a980182b10ab7d54bfed3c964073a0ee172f3daa62325af021a68f707511a")
    fingerprint = hashlib.sha256(b"\x20\x01\x01" + public).digest()
    (tmp_path / "rfc.key").write_bytes(b"FSID\x01\x01" + seed + fingerprint[:8])
    (tmp_path / "rfc.key").chmod(0o400)
    text = base64.urlsafe_b64encode(b"\x01" + public + fingerprint[:3]).decode()
    assert run("flowsig", "pubkey", "rfc.key").stdout == f"fsig1{text}\n"


@pytest.mark.parametrize("umask", [0, 0o277], ids=oct)
def test_new_identity_is_private_and_its_own(run, tmp_path, key, umask):
    result = run("flowsig", "keygen", "second.key", umask=umask)
    assert result.returncode == 0
    assert result.stdout.strip() != key
    assert (tmp_path / "second.key").stat().st_mode & 0o7777 == 0o600
    assert sorted(os.listdir(tmp_path)) == ["id.key", "second.key"]


@pytest.mark.parametrize("name", ["id.key", "dangling"])
def test_never_overwrites(run, tmp_path, key, name):
    (tmp_path / "dangling").symlink_to("elsewhere")
    before = (tmp_path / "id.key").read_bytes()
    result = run("flowsig", "keygen", name)
    assert (result.returncode, result.stdout) == (2, "")
    assert "never overwritten" in result.stderr
    assert (tmp_path / "id.key").read_bytes() == before
    assert sorted(os.listdir(tmp_path)) == ["dangling", "id.key"]


def test_failed_write_leaves_nothing(run, tmp_path):
    def allow_ten_bytes():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))

    result = run("flowsig", "keygen", "id.key", preexec_fn=allow_ten_bytes)
    assert (result.returncode, result.stdout) == (2, "")
    assert "cannot create id.key" in result.stderr
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("mode", [0o640, 0o604, 0o620], ids=oct)
def test_refuses_a_file_open_to_others(run, tmp_path, key, mode):
    (tmp_path / "id.key").chmod(mode)
    result = run("flowsig", "pubkey", "id.key")
    assert (result.returncode, result.stdout) == (2, "")
    assert "chmod 600 id.key" in result.stderr


def test_refuses_any_damage(run, tmp_path, key):
    path = tmp_path / "id.key"
    good = path.read_bytes()
    flipped = [good[:i] + bytes([good[i] ^ 1]) + good[i + 1 :] for i in range(len(good))]
    for damaged in [*flipped, b"", good[:5], good[:-1], good + b"\n"]:
        path.write_bytes(damaged)
        result = run("flowsig", "pubkey", "id.key")
        assert (result.returncode, result.stdout) == (2, "")
        assert "damaged" in result.stderr or "not an identity" in result.stderr

    path.write_bytes(good[:4] + b"\x02" + good[5:])
    assert "newer flowsig" in run("flowsig", "pubkey", "id.key").stderr


def test_does_not_hang_on_a_fifo(run, tmp_path):
    os.mkfifo(tmp_path / "fifo", 0o600)
    assert "not a regular file" in run("flowsig", "pubkey", "fifo").stderr
