# SPDX-License-Identifier: GPL-2.0
"""The Python verifier of forward-secure signatures against the C signer."""

import ctypes
import itertools
import pathlib
import random
import subprocess

import pytest

from . import fss

ROOT = pathlib.Path(__file__).parents[2]
DIGEST = bytes(range(32))


class Scheme(ctypes.Structure):
    _fields_ = (
        ("shape", ctypes.c_uint8 * 16),
        ("shape_len", ctypes.c_size_t),
        ("periods", ctypes.c_uint32),
        ("secret_len", ctypes.c_size_t),
        ("signature_len", ctypes.c_size_t),
    )


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("fss") / "fss.so"
    sources = [*ROOT.glob("userspace/proto/fss/*.c"), "userspace/base/platform.c"]
    # The platform chooses among the tuned paths as it starts.
    sources += [*ROOT.glob("kmod/core/crypto/arch/*.[cS]"), "kmod/core/crypto/mont.c"]
    flags = "-shared -fPIC -D_GNU_SOURCE -Ikmod -Iuserspace -lsodium -lcrypto".split()
    subprocess.run(
        ["cc", "-o", path, *sources, "userspace/base/log.c", *flags], cwd=ROOT, check=True
    )
    loaded = ctypes.CDLL(str(path))
    assert loaded.sodium_init() >= 0
    loaded.flowsig_fss_import.restype = ctypes.c_bool
    return loaded


@pytest.mark.parametrize(
    ("construction", "base"),
    [
        *itertools.product(
            ["sum", "product", "iterated-sum", "bellare-miner", "mmm"], ["ed25519", "ecdsa-p256"]
        ),
        ("product(iterated-sum(9),iterated-sum(8))", "ed25519"),
        ("product(mmm(2,sum(base,mmm(2))),bellare-miner(2,iterated-sum(1)))", "ed25519"),
        ("bellare-miner(1)", "rsa-2048"),
        ("base", "rsa-3072"),
    ],
)
def test_signatures(library, construction, base):
    scheme, why = Scheme(), ctypes.create_string_buffer(4096)
    ref, wanted = ctypes.byref(scheme), 1 if "rsa" in base else 11
    assert not library.flowsig_fss_choose(ref, construction.encode(), base.encode(), wanted, why)
    shape = bytes(scheme.shape[: scheme.shape_len])
    secret, key, buffer = map(
        ctypes.create_string_buffer, (scheme.secret_len, 32, scheme.signature_len)
    )
    assert not library.flowsig_fss_keygen(ref, secret, key, bytes(32))
    assert fss.periods(shape) == scheme.periods

    rng = random.Random(1)
    some = rng.sample(range(scheme.periods), min(scheme.periods, 12 if base == "ed25519" else 1))
    for before, period in itertools.pairwise([0, *sorted({0, *some, scheme.periods - 1})]):
        assert not library.flowsig_fss_update(ref, secret, before, period)
        length = library.flowsig_fss_sign(ref, secret, period, DIGEST, buffer)
        signature = buffer.raw[:length]
        assert fss.verify(shape, key.raw, period, DIGEST, signature)
        assert not fss.verify(shape, key.raw, period ^ 1, DIGEST, signature)
    flipped = (int.from_bytes(signature) ^ 1 << rng.randrange(8 * length)).to_bytes(length)
    for wrong in flipped, signature[:-1], signature + b"\0":
        assert not fss.verify(shape, key.raw, period, DIGEST, wrong)
    assert not fss.verify(shape, key.raw, period, bytes(32), signature)


def test_both_take_the_same_shapes(library):
    rng, scheme, taken = random.Random(1), Scheme(), 0
    parts = bytes.fromhex("00 01 01 01 04 04 05 20 20 21 40 40 60 61 6f 7e 81 91 a1 a3 be c1")
    for _ in range(30000):
        shape = bytes(rng.choices(parts, k=rng.randrange(6)))
        if library.flowsig_fss_import(ctypes.byref(scheme), shape, ctypes.c_size_t(len(shape))):
            taken += 1
            assert fss.periods(shape) == scheme.periods
            assert fss.parse(shape).longest == scheme.signature_len
        else:
            assert not fss.periods(shape)
    assert taken > 1000
