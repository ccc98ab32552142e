# SPDX-License-Identifier: GPL-2.0
"""The config, through flowsig check."""

import base64
import hashlib
import random
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SIGN = "[sign tv]\ngroup = 239.1.1.1:5004\nidentity = id.key\n"
VERIFY = "[verify tv]\ngroup = 239.1.1.1:5004\ntrust = KEY\n"
MARKED = "[verify m]\nmark = 0x100000\ntrust = KEY\n"
EVERYTHING = """\
[sign tv]
group = 239.1.0.0/16:5004-5010
group = [ff3e::8000:1]:5004
control_port = 4781
bind_addresses = off
release = burst
identity = id.key
scheme = tree
degree = 4
node_size = 32
hash = blake3
signature = effs
modulus = 3072
levels = 2
time_service = 10.0.0.1
block_period = 1500us
block_size = 16
trailer = payload
oversize = fragment
mtu = 9000
copies = 6
session_lifetime = 7d
announce_interval = 1s
[verify tv]
group = [ff3e::/96]:5004
control_port = 4781
bind_addresses = off
release = burst
trust = KEY from 10.0.0.0/8 until 2030-01-31T12:00:00Z
trust = KEY from fd00::1 until 2030-01-31T12:00:00Z
mode = monitor
port_guard = on
allow_unsigned = 10.1.2.3
allow_unsigned = [ff02::/16]:5004-5005
max_age = 10m
clock = system
clock_error = 20ms
trust_clock = off
signatures = all
min_modulus = 3072
verify_level = 1
"""


def settings(result):
    assert result.returncode == 0, result.stderr
    return [line for line in result.stdout.splitlines() if line and line[0] != "#"]


def expect_refusal(result, line, cause):
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.startswith(f"flowsig: a.conf:{line}: ")
    assert cause in result.stderr
    assert result.stderr.count("\n") == 1


def test_every_key_is_understood(check, key):
    assert settings(check(EVERYTHING)) == EVERYTHING.replace("KEY", key).splitlines()


def test_defaults(check):
    assert {
        "control_port = 4780",
        "bind_addresses = on",
        "scheme = tree",
        "degree = 2",
        "signature = effs",
        "modulus = 2048",
        "levels = 1",
        "trailer = option",
        "oversize = manifest",
        "copies = 3",
        "session_lifetime = 1h",
        "announce_interval = 250ms",
        "mode = enforce",
        "port_guard = on",
        "max_age = 5s",
        "clock_error = 0",
        "trust_clock = on",
        "signatures = all",
        "min_modulus = 2048",
        "verify_level = all",
    } < set(settings(check(SIGN + VERIFY)))


@pytest.mark.parametrize(
    "text", [*(f"{SIGN}scheme = {name}" for name in ("star", "each", "manifest")), MARKED, ""]
)
def test_output_reads_back_the_same(check, text):
    first = check(text)
    assert first.returncode == 0
    assert check(first.stdout).stdout == first.stdout


SAIDA, EMSS, AUGCHAIN, PIGGYBACK = (
    f"{SIGN}scheme = {name}\n" for name in ("saida", "emss", "augchain", "piggyback")
)
SEALS = ["signature_packet = repeat", "signature_distance = 16"]
SCHEME_KEYS = ("saida_", "emss_", "augchain_", "piggyback_", "signature_")


def scheme_settings(result):
    return [line for line in settings(result) if line.startswith(SCHEME_KEYS)]


@pytest.mark.parametrize(
    ("text", "defaults", "promise"),
    [
        (SAIDA, [], "# Any 32 of a block's 64 packets verify it."),
        (SAIDA + "block_size = 7", [], "# Any 4 of a block's 7 packets verify it."),
        (EMSS, ["emss_hashes = 3", "emss_signed_hashes = 55", *SEALS], "# Receivers hold packets"),
        (AUGCHAIN, ["augchain_a = 8", "augchain_p = 8", *SEALS], "one burst of 56 lost packets"),
        (
            PIGGYBACK,
            ["piggyback_classes = 8", "piggyback_burst = 8", "piggyback_bursts = 2", *SEALS],
            "bursts of 8 lost packets in a block, the first class survives 2 and the last 1.",
        ),
    ],
)
def test_scheme_shows_its_own_keys_and_its_promise(check, text, defaults, promise):
    result = check(text)
    assert scheme_settings(result) == defaults
    assert promise in result.stdout
    assert check(result.stdout).stdout == result.stdout
    assert scheme_settings(check(SIGN)) == []


@pytest.mark.parametrize(
    ("start", "name", "least", "most"),
    [
        (SAIDA, "saida_m", 16, 64),
        (SAIDA + "block_size = 256\n", "saida_m", 64, 255),
        (EMSS, "block_size", 1, 256),
        (EMSS, "emss_hashes", 1, 16),
        (EMSS, "emss_signed_hashes", 3, 127),
        (AUGCHAIN, "augchain_a", 2, 125),
        (AUGCHAIN, "augchain_p", 1, 255),
        (PIGGYBACK + "piggyback_bursts = 1\npiggyback_burst = 1\n", "piggyback_classes", 1, 63),
        (PIGGYBACK + "piggyback_bursts = 1\npiggyback_classes = 63\n", "piggyback_burst", 1, 63),
        (PIGGYBACK + "piggyback_burst = 1\npiggyback_classes = 1\n", "piggyback_bursts", 1, 126),
        (EMSS + "signature_packet = erasure\n", "signature_pieces", 2, 16),
        (EMSS, "signature_distance", 1, 255),
    ],
)
def test_range_of_a_schemes_key(check, start, name, least, most):
    for value in (least, most):
        assert f"{name} = {value}" in settings(check(f"{start}{name} = {value}"))
    for value in (least - 1, most + 1):
        result = check(f"{start}{name} = {value}")
        assert result.returncode == 2
        assert name in result.stderr


def test_layout_does_not_matter(check):
    untidy = (
        f"\ufeff# {'long ' * 200}\r\n\r\n  [ sign \t tv ]  # note\r\n"
        "\tgroup=239.1.1.1:5004 ; note\r\n    identity   =   id.key"
    )
    assert settings(check(untidy)) == settings(check(SIGN))


def test_longest_names_stay_distinct(check):
    first, second = "n" * 62 + "a", "n" * 62 + "b"
    shown = settings(check(VERIFY.replace("tv", first) + MARKED.replace(" m]", f" {second}]")))
    assert {f"[verify {first}]", f"[verify {second}]"} < set(shown)


@pytest.mark.parametrize(
    ("written", "understood"),
    [
        ("max_age = 1.5s", "max_age = 1500ms"),
        ("max_age = 120 s", "max_age = 2m"),
        ("group = [FF3E:0::0]/112:1-2", "group = [ff3e::/112]:1-2"),
        ("group = 224.0.0.0/4:65535", "group = 224.0.0.0/4:65535"),
        ("allow_unsigned = ::/0", "allow_unsigned = ::/0"),
        ("allow_unsigned = 0.0.0.0/0:5004", "allow_unsigned = 0.0.0.0/0:5004"),
        ("trust = KEY until 2030-01-31 from ::1", "from ::1 until 2030-01-31T00:00:00Z"),
        ("trust = KEY from ::1 until 2030-01-31T01:00:00+02:00", "until 2030-01-30T23:00:00Z"),
        ("trust = KEY from ::1 until @86400", "until 1970-01-02T00:00:00Z"),
    ],
)
def test_other_spellings(check, written, understood):
    assert any(line.endswith(understood) for line in settings(check(VERIFY + written)))


@pytest.mark.parametrize(
    ("start", "mistake", "cause"),
    [
        ("", "group = 239.1.1.1:5004", "before any"),
        (SIGN, "colour = blue", "unknown key 'colour'"),
        (SIGN, "mode = monitor", "does not belong in a sign section"),
        (SIGN, "identity = id.key", "already set on line 3"),
        (SIGN, "just words", "expected 'key = value'"),
        (SIGN, "scheme =", "no value"),
        (SIGN, "scheme = " + "x" * 4088, "longer than 4096"),
        (SIGN, "scheme = " + "x" * 4087, "not one of: tree, star, each"),
        (SIGN, "scheme = tree\0star", "not text"),
        (SIGN, "[sing radio]", "unknown section"),
        (SIGN, "[sign radio", "']'"),
        (SIGN, "[sign radio] x", "']'"),
        (SIGN, "[sign]", "needs a name"),
        (SIGN, "[sign a b]", "needs a name"),
        (SIGN, "[sign a/b]", "needs a name"),
        (SIGN, f"[sign {'n' * 64}]", "1 to 63"),
        (SIGN, "[sign tv]", "already on line 1"),
        (SIGN, "[sign radio]", "is empty"),
        (SIGN, "[sign radio]\nidentity = id.key", "needs 'group' or 'mark'"),
        (SIGN, "[sign radio]\nmark = 1", "needs 'identity'"),
        (SIGN, "[verify radio]\nmark = 1", "needs 'trust'"),
        (SIGN, "mark = 0x100000", "not both"),
        (SIGN, "signature = rsa", "not one of: effs"),
        (SIGN, "modulus = 1024", "2048, 3072, 4096"),
        (SIGN, "levels = 3", "1 to 2"),
        (SIGN, "degree = 1", "2 to 1024"),
        (SIGN, "degree = 4\nscheme = star", "'degree'"),
        (SIGN, "degree = 4\nscheme = manifest", "'degree'"),
        (SIGN, "saida_m = 32", "takes 'saida_m' only with 'scheme = saida'"),
        (SAIDA, "emss_hashes = 2", "only with 'scheme = emss'"),
        (EMSS, "augchain_p = 2", "only with 'scheme = augchain'"),
        (AUGCHAIN, "piggyback_burst = 2", "only with 'scheme = piggyback'"),
        (SAIDA, "signature_packet = repeat", "'scheme = emss', 'augchain' or 'piggyback'"),
        (EMSS, "signature_pieces = 2", "only with 'signature_packet = erasure'"),
        (EMSS, "signature_packet = twice", "not one of: repeat, erasure"),
        (SAIDA, "saida_m = 15", "from 16 to 64, for blocks of 64"),
        (SAIDA, "block_size = 257", "at most 256 with saida"),
        (SAIDA, "degree = 2", "'degree'"),
        (SIGN, "scheme = saida\nsignature = hors\nrate = 10", "verifies too late"),
        (EMSS, "emss_signed_hashes = 2", "at least 'emss_hashes'"),
        (PIGGYBACK, "piggyback_bursts = 100", "more than 127 digests"),
        (VERIFY, "saida_m = 32", "does not belong in a verify section"),
        (SIGN, "trailer = header", "not one of: option, payload"),
        (SIGN, "oversize = drop", "not one of: manifest, fragment"),
        (SIGN, "copies = 0", "1 to 6"),
        (SIGN, "copies = 7", "1 to 6"),
        (SIGN, "copies = 257", "1 to 6"),
        (VERIFY, "trailer = payload", "does not belong in a verify section"),
        (VERIFY, "oversize = fragment", "does not belong in a verify section"),
        (VERIFY, "copies = 1", "does not belong in a verify section"),
        (SIGN, "block_size = 1025", "1 to 1024"),
        (SIGN, "block_size = -1", "1 to 1024"),
        (SIGN, "block_size = 18446744073709551617", "1 to 1024"),
        (SIGN, "block_period = soon", "with a unit"),
        (SIGN, "block_period = 9us", "10us to 1s"),
        (SIGN, "block_period = 10.5us", "finer than"),
        (SIGN, "session_lifetime = 1999ms", "2s to 7d"),
        (SIGN, "session_lifetime = 18446744073709551621s", "2s to 7d"),
        (SIGN, "bind_addresses = maybe", "on, off"),
        (SIGN, "group = 239.1.1.2", "needs a port"),
        (SIGN, "group = ff3e::1:5004", "needs a port"),
        (SIGN, "group = [ff3e::1:5004", "']'"),
        (SIGN, "group = 239.1.1.2:0", "1 to 65535"),
        (SIGN, "group = 239.1.1.2:6-5", "6 to 65535"),
        (SIGN, "group = 239.1.1:5004", "not an IP address"),
        (SIGN, "group = 10.0.0.1:5004", "not multicast"),
        (SIGN, "group = 224.0.0.0/3:5004", "not multicast"),
        (SIGN, "group = 239.2.1.1/16:5004", "the prefix is 239.2.0.0/16"),
        (SIGN, "group = 239.2.1.1/33:5004", "0 to 32"),
        (SIGN, "group = [::ffff:239.2.1.1]:5004", "plain IPv4"),
        (SIGN, "group = 239.1.0.0/16:5000-5004", "overlaps 239.1.1.1:5004 on line 2"),
        (SIGN + "[sign b]\nidentity = id.key\n", "group = 239.1.1.1:5004", "overlaps"),
        (SIGN, "group = 239.1.1.2:4000-5000", "control_port"),
        (MARKED + "control_port = 9\n" + SIGN, "group = 239.1.1.2:9", "[verify m]"),
        ("[sign a]\nmark = 1\n", "identity = absent.key", "flowsig keygen absent.key"),
        ("[sign a]\nmark = 1\n", "identity =#id.key", "put ./ before it"),
        ("[sign a]\nmark = 1\n", "identity=" + "x" * 769, "at most 768"),
        ("[verify a]\n", "mark = 0", "1 to 4294967295"),
        (MARKED + "[verify n]\ntrust = KEY\n", "mark = 1048576", "already used on line 2"),
        (MARKED, "port_guard = on", "'port_guard' only with 'group'"),
        (MARKED, "allow_unsigned = 10.0.0.1", "'allow_unsigned' only with 'group'"),
        (VERIFY, "trust = id.key", "flowsig pubkey"),
        (VERIFY, "trust = KEYA", "mistyped"),
        (VERIFY, "trust = KEY from", "[from PREFIX]"),
        (VERIFY, "trust = KEY from ::1 from ::2", "[from PREFIX]"),
        (VERIFY, "trust = KEY from 239.1.1.1", "source address"),
        (VERIFY, "trust = KEY until 2030-02-30", "not a time"),
        (VERIFY, "trust = KEY until 2030-01-01T00:00:00", "no time zone"),
        (VERIFY, "trust = KEY until 1969-01-01", "1970"),
        (VERIFY, "max_age = 0", "1ms to 10m"),
        (VERIFY, "signatures = eff", "did you mean 'effs'"),
        (VERIFY, "min_modulus = 1024", "2048, 3072, 4096"),
        (VERIFY, "verify_level = 0", "all, 1, 2"),
    ],
)
def test_mistake(check, start, mistake, cause):
    expect_refusal(check(f"{start}{mistake}\n"), start.count("\n") + 1, cause)


def test_any_mistyped_character_of_a_key(check, key):
    for at in range(len(key)):
        typo = key[:at] + ("A" if key[at] != "A" else "B") + key[at + 1 :]
        expect_refusal(check(VERIFY.replace("KEY", typo)), 3, "trust: ")


def public_key(number):
    body = b"\x01" + number.to_bytes(32, "big")
    check = hashlib.sha256(b"\x20\x01" + body).digest()[:3]
    return "fsig1" + base64.urlsafe_b64encode(body + check).decode()


def group(i):
    return f"group = 239.2.{i >> 8}.{i & 255}:5004\n"


def signer(i):
    return f"[sign s{i}]\n{group(i)}identity = id.key\nsession_lifetime = {i + 2}s\n"


MONITOR = "[verify f{}]\nmode = monitor\n"
LIMITS = {
    "groups": (1024, MONITOR.format(0), group),
    "trust": (512, MONITOR.format(0) + group(0), lambda i: f"trust = {public_key(i)}\n"),
    "exemptions": (256, VERIFY, lambda i: f"allow_unsigned = 10.0.0.1:{i + 1}\n"),
    "flows": (2048, "", lambda i: MONITOR.format(i) + group(i)),
    "all groups": (8192, "", lambda i: ("" if i % 1000 else MONITOR.format(i)) + group(i)),
    "session keys": (128, "", signer),
}


@pytest.mark.parametrize("name", LIMITS)
def test_limit(check, name):
    limit, start, item = LIMITS[name]
    full = start + "".join(map(item, range(limit)))
    assert check(full).returncode == 0
    expect_refusal(check(full + item(limit)), full.count("\n") + 1, f"at most {limit}")


def test_explains_what_is_blocked(check):
    guarded = check(VERIFY + "group = [ff3e::1]:6000-6010\nallow_unsigned = 10.0.0.0/8\n").stdout
    assert "blocks UDP, over IPv4 and IPv6, to port 5004, 6000-6010\n" in guarded
    assert "lets through 10.0.0.0/8" in guarded
    assert "No port guard" in check(VERIFY + "port_guard = off").stdout
    assert "would block" in check(VERIFY + "mode = monitor").stdout
    assert "only as closed as your own rules" in check(MARKED).stdout


def test_warns_of_a_mark_outside_the_default_mask(check):
    assert check(MARKED).stderr == ""
    result = check(MARKED.replace("0x100000", "1"))
    assert result.returncode == 0
    assert "a.conf:2: mark has bits outside net.flowsig.mark_mask" in result.stderr


def test_identity_is_found_beside_the_config(run, check, tmp_path):
    check(SIGN)
    result = run("flowsig", "check", tmp_path / "a.conf", cwd="/")
    assert f"identity = {tmp_path}/id.key" in settings(result)


def test_mutated_configs_are_refused_or_read_back_the_same(check):
    rng, accepted = random.Random(1), 0
    for _ in range(300):
        at = rng.randrange(len(EVERYTHING))
        noise = rng.choice(["", *"09 .:/-[]=#\n"])
        result = check(EVERYTHING[:at] + noise + EVERYTHING[at + rng.randrange(3) :])
        if result.returncode == 0:
            accepted += 1
            assert check(result.stdout).stdout == result.stdout
        else:
            assert result.returncode == 2
            assert re.fullmatch(r"flowsig: a\.conf:\d+: .+\n", result.stderr)
    assert 0 < accepted < 300


def test_every_key_and_counter_is_documented():
    page = "".join((ROOT / f"docs/{name}.md").read_text() for name in ("configuration", "schemes"))
    keys = re.findall(r'{ "(\w+)", FLOWSIG_ON', (ROOT / "userspace/config/keys.c").read_text())
    counters = re.findall(r'X\(\w+, "(\w+)"', (ROOT / "kmod/core/base/counters.h").read_text())
    assert "group" in keys and "forged" in counters
    assert [name for name in keys + counters if f"| `{name}` |" not in page] == []


@pytest.mark.parametrize(
    "text, line, cause",
    [
        (SIGN + "release = immediate", 4, "only with 'scheme = manifest'"),
        (SIGN + "scheme = manifest\nrelease = immediate\nblock_period = 189ms", 6, "at most 188ms"),
        (SIGN + "mtu = 1279", 4, "1280"),
        (VERIFY + "release = immediate", 4, "is for the sender"),
    ],
)
def test_release_and_mtu_must_suit_the_flow(check, text, line, cause):
    expect_refusal(check(text), line, cause)
