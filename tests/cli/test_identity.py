# SPDX-License-Identifier: GPL-2.0
"""flowsig keygen, pubkey and evolve."""

import base64
import hashlib
import json
import os
import resource
import signal
import struct
import time
from datetime import datetime

import pytest

HOUR, DAY, YEAR = 3600, 86400, 31557600
BLOCK = 4096


def shown(run, name="id.key"):
    return json.loads(run("flowsig", "-j", "pubkey", name).stdout)


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


def slot(public, period, secret):
    body = (struct.pack(">I", period) + secret).ljust(BLOCK - 32, b"\0")
    return (
        hashlib.sha256(b"\x2e" + hashlib.sha256(b"\x20" + public).digest() + body).digest() + body
    )


def age(path, by, period=0):
    """Rewrites a new identity as if it had been made so many seconds ago."""
    old = path.read_bytes()
    public = bytearray(old[7 : 7 + old[6]])
    struct.pack_into(">I", public, 2, struct.unpack_from(">I", public, 2)[0] - by)
    head = (old[:7] + public).ljust(BLOCK, b"\0")
    path.write_bytes(head + slot(public, period, old[BLOCK + 36 : 2 * BLOCK]) + bytes(BLOCK))


def test_plain_public_key_follows_the_protocol(run):
    key = run("flowsig", "keygen", "--construction", "plain", "id.key").stdout.strip()
    assert key.startswith("fsig1")
    raw = base64.urlsafe_b64decode(key[5:])
    assert (len(raw), raw[0]) == (36, 1)
    fingerprint = hashlib.sha256(b"\x20\x01" + raw[:33]).digest()
    assert raw[33:] == fingerprint[:3]
    assert run("flowsig", "pubkey", "id.key").stdout == f"{key}\n"
    assert shown(run) == {
        "public_key": key,
        "fingerprint": fingerprint.hex(),
        "construction": "plain",
        "base": "ed25519",
        "periods": 1,
        "current_period": 0,
        **dict.fromkeys(["period_seconds", "starts", "expires"]),
    }
    assert "does not evolve" in run("flowsig", "evolve", "id.key").stdout


def test_default_is_forward_secure_for_ten_years(run, tmp_path):
    before = time.time()
    made = json.loads(run("flowsig", "keygen", "id.key", "-j").stdout)
    assert made == shown(run)
    assert len(made["public_key"]) < 80
    raw = b"\x01" + base64.urlsafe_b64decode(made["public_key"][5:] + "==")
    public, fingerprint = raw[:-3], hashlib.sha256(b"\x20" + raw[:-3]).digest()
    assert (made["fingerprint"], raw[-3:]) == (fingerprint.hex(), fingerprint[:3])
    algorithm, start, period = struct.unpack_from(">xBII", public)
    assert (algorithm, start % HOUR, period, made["period_seconds"]) == (2, 0, HOUR, HOUR)
    assert before - HOUR < start == seconds(made["starts"]) <= time.time()
    assert seconds(made["expires"]) == start + made["periods"] * HOUR >= before + 10 * YEAR

    file = (tmp_path / "id.key").read_bytes()
    head = (b"FSID\x01\x02" + bytes([len(public)]) + public).ljust(BLOCK, b"\0")
    assert file == head + slot(public, 0, file[BLOCK + 36 : 2 * BLOCK]) + bytes(BLOCK)


@pytest.mark.parametrize(
    ("options", "construction", "base", "period", "lifetime"),
    [
        ("--period 1s --lifetime 1h", "product(", "ed25519", 1, HOUR),
        ("--period 1y --lifetime 100y --construction mmm", "mmm(", "ed25519", YEAR, 100 * YEAR),
        ("--period 1d --lifetime 0.5y --construction sum", "sum(", "ed25519", DAY, YEAR / 2),
        ("--lifetime 2h --construction bellare-miner(2)", "bellare-miner(2)", "ed25519", HOUR, 0),
        ("--lifetime 1d --base ecdsa-p256", "product(", "ecdsa-p256", HOUR, DAY),
    ],
)
def test_options(run, options, construction, base, period, lifetime):
    before = int(time.time())
    assert run("flowsig", "keygen", *options.split(), "id.key").returncode == 0
    made = shown(run)
    assert made["construction"].startswith(construction)
    assert (made["base"], made["period_seconds"]) == (base, period)
    assert seconds(made["expires"]) >= before + lifetime


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        *((f"--period={text}", "1s to 1y") for text in ("0", "1.5s", "366d", "2y", "60", "y", "")),
        *((f"--lifetime={text}", "1s to 100y") for text in ("0y", "101y", "-1y", "9" * 30 + "y")),
        ("--period 1s --lifetime 100y", "longer period"),
        ("--construction tree", "not a construction"),
        ("--construction iterated-sum(3)", "has 8 periods"),
        ("--base dsa", "not a base"),
        ("--construction plain --period 1h", "no period"),
        ("--construction plain --base rsa-2048", "is Ed25519"),
        ("--size 3", "--help"),
        ("other.key", "usage"),
    ],
)
def test_bad_options_leave_nothing(run, tmp_path, options, cause):
    result = run("flowsig", "keygen", "id.key", *options.split())
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize(
    ("by", "warning"),
    [(31 * DAY, ""), (90 * DAY, "flowsig evolve id.key"), (-DAY, "cannot sign until")],
)
def test_only_evolve_writes(run, check, tmp_path, by, warning):
    path = tmp_path / "id.key"
    age(path, by)
    before = path.read_bytes()
    result = check("[sign tv]\ngroup = 239.1.1.1:5004\nidentity = id.key\n")
    assert (result.returncode, bool(result.stderr)) == (0, bool(warning))
    assert warning in result.stderr
    assert shown(run)["current_period"] == 0
    assert path.read_bytes() == before

    result = run("flowsig", "evolve", "id.key")
    if by < 0:
        assert (result.returncode, path.read_bytes()) == (2, before)
        assert warning in result.stderr
    else:
        period = shown(run)["current_period"]
        assert period - by // HOUR in (0, 1)
        assert f"is in period {period}," in result.stdout
        assert path.read_bytes()[BLOCK : 2 * BLOCK] == bytes(BLOCK)


def test_the_end_of_a_key(run, check, tmp_path):
    config, path = "[sign tv]\nmark = 0x100000\nidentity = id.key\n", tmp_path / "id.key"
    life, new = shown(run)["periods"] * HOUR, path.read_bytes()
    for left, warns in (367 * DAY, False), (364 * DAY, True):
        path.write_bytes(new)
        age(path, life - left)
        assert run("flowsig", "evolve", "id.key").returncode == 0
        assert ("runs out at" in check(config).stderr) == warns
    path.write_bytes(new)
    age(path, life)
    assert "erase it for good with: flowsig evolve id.key" in check(config).stderr
    assert "has been erased" in run("flowsig", "evolve", "id.key").stdout
    assert not any(path.read_bytes()[2 * BLOCK + 36 :] + path.read_bytes()[BLOCK : 2 * BLOCK])
    assert "has been erased" in check(config).stderr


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


@pytest.mark.parametrize("construction", ["plain", "product"])
def test_refuses_any_damage(run, tmp_path, construction):
    run("flowsig", "keygen", "--construction", construction, "id.key")
    path = tmp_path / "id.key"
    good = path.read_bytes()
    # Up to the spare slot, in which anything may stand.
    places = [i for i in range(2 * BLOCK)[: len(good)] if i % BLOCK < 60 or i % 256 == 255]
    places.remove(5)
    flipped = [good[:i] + bytes([good[i] ^ 1]) + good[i + 1 :] for i in places]
    flipped += [good[:5] + bytes([other]) + good[6:] for other in (0, good[5] ^ 3)]
    for damaged in [*flipped, b"", good[:5], good[:-1], good + b"\n", good.ljust(17 << 20)]:
        path.write_bytes(damaged)
        result = run("flowsig", "pubkey", "id.key")
        assert (result.returncode, result.stdout) == (2, "")
        assert "damaged" in result.stderr or "not an identity" in result.stderr

    path.write_bytes(good[:4] + b"\x02" + good[5:])
    assert "newer flowsig" in run("flowsig", "pubkey", "id.key").stderr


def test_refuses_a_period_that_the_key_lacks(run, tmp_path, key):
    age(tmp_path / "id.key", 0, period=shown(run)["periods"] + 1)
    assert "damaged" in run("flowsig", "pubkey", "id.key").stderr


def test_does_not_hang_on_a_fifo(run, tmp_path):
    os.mkfifo(tmp_path / "fifo", 0o600)
    assert "not a regular file" in run("flowsig", "pubkey", "fifo").stderr
