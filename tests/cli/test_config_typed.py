# SPDX-License-Identifier: GPL-2.0
"""Configs and trust files as people save and type them."""

import random
import re

import pytest
from test_config import EVERYTHING, ROOT, SIGN, VERIFY, expect_refusal, public_key, settings

A, B = public_key(1), public_key(2)
CLEAN = EVERYTHING + (
    "trust_file = Fleet.keys\n"
    "[sign Pmu]\nmark = 0x2a00000\nidentity = id.key\nscheme = each\nsignature = hors\n"
    "rate = 60\nslack = 100ms\ntime_service = off\n"
    "[sign graph]\ngroup = 239.3.0.1:6000\nidentity = id.key\nscheme = emss\n"
    "signature_packet = erasure\nsession_lifetime = 2h\n"
)
FLEET = f"{A} from fd00::/64 until 2030-01-31T12:00:00Z\n{B} until 2031-01-01\n"
UNITS = {
    1: ["us", "usec", "microseconds", "\u00b5s"],
    10**3: ["ms", "msec", "milliseconds"],
    10**6: ["s", "sec", "seconds"],
    60 * 10**6: ["m", "min", "minutes"],
    3600 * 10**6: ["h", "hr", "hours"],
    86400 * 10**6: ["d", "day", "days"],
}
SWITCHES = {"on": ["on", "yes", "true"], "off": ["off", "no", "false"]}


class Typist:
    """Rewrites clean text with a random mix of disguises."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.pick = self.rng.choice

    def gap(self):
        return self.pick(["", "", " ", "\t", " \t ", " " * 300])

    def case(self, text):
        mixed = "".join(self.pick([c.upper(), c]) if c.isascii() else c for c in text)
        return self.pick([text, mixed])

    def quoted(self, text):
        quote = self.pick(["", "", '"', "'"])
        return quote + text + quote

    def comment(self):
        text = self.pick(["", " mode = monitor", "it's", ' "', "[sign x]", "caf\u00e9 " * 1000])
        return self.pick("#;") + text

    def duration(self, number, unit):
        us = int(number) * next(size for size, names in UNITS.items() if unit in names)
        size = self.pick([size for size in UNITS if us * 1000 % size == 0])
        whole, thousandths = divmod(us * 1000 // size, 1000)
        number = f"{whole}.{thousandths:03}" if thousandths else f"{whole}"
        return number + self.pick(["", " ", "\t"]) + self.case(self.pick(UNITS[size]))

    def trust(self, text):
        key, *limits = text.split()
        words = [key, *map(self.case, limits)]
        if self.pick([True, False]):
            return self.quoted((" " + self.gap()).join(words))
        return ("\t" + self.gap()).join(map(self.quoted, words))

    def value(self, name, text):
        if name == "trust":
            return self.trust(text)
        if name in ("identity", "trust_file"):
            return self.quoted(text)
        if time := re.fullmatch(r"(\d+)(us|ms|s|m|h|d)", text):
            return self.quoted(self.duration(*time.groups()))
        if name in ("bind_addresses", "port_guard"):
            text = self.pick(SWITCHES[text])
        return self.quoted(self.case(text))

    def config_line(self, line):
        if line[0] == "[":
            kind, name = line[1:-1].split()
            return f"[{self.gap()}{self.case(kind)} {self.gap()}{self.quoted(name)}{self.gap()}]"
        name, value = line.split(" = ")
        typed = self.case(name).replace("_", self.pick("_-"))
        return typed + self.gap() + self.pick("==:") + self.gap() + self.value(name, value)

    def file(self, text, retype):
        lines = []
        for line in text.splitlines():
            lines += self.pick([[], [], [self.gap()], [self.gap() + self.comment()]])
            after = self.pick(["", self.pick(" \t") + self.comment()])
            lines.append(self.gap() + retype(line) + self.gap() + after)
        text = "".join(line + self.pick(["\n", "\r\n"]) for line in lines)
        return (self.pick(["", "\ufeff"]) + self.pick([text, text.rstrip()])).encode()


def test_any_mix_of_disguises_means_the_same(run, tmp_path, key):
    def check(config, fleet):
        (tmp_path / "a.conf").write_bytes(config)
        (tmp_path / "Fleet.keys").write_bytes(fleet)
        result = run("flowsig", "check", "a.conf")
        return result.returncode, result.stderr, result.stdout

    config = CLEAN.replace("KEY", key)
    clean = check(config.encode(), FLEET.encode())
    assert clean[:2] == (0, "") and B in clean[2]
    for seed in range(100):
        typist = Typist(seed)
        typed = typist.file(config, typist.config_line), typist.file(FLEET, typist.trust)
        assert check(*typed) == clean, f"seed {seed}"


def test_joined_files_keep_their_byte_order_marks(check):
    assert check(f"\ufeff{SIGN}\ufeff{VERIFY}").stdout == check(SIGN + VERIFY).stdout != ""


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ('"a #1.key" # b', "a #1.key"),
        ("' say \"a\" ;'", ' say "a" ;'),
        ("bob's.key # it's his", "bob's.key"),
        ("Two  Words#1.key", "Two  Words#1.key"),
        ("./" * 380 + "long.key", "long.key"),
    ],
)
def test_a_path_is_taken_as_it_is(check, tmp_path, typed, name):
    (tmp_path / "id.key").rename(tmp_path / name)
    result = check(SIGN.replace("id.key", typed))
    assert any(name in line for line in settings(result))
    assert check(result.stdout).stdout == result.stdout


def test_names_and_public_keys_keep_their_case(check, key):
    both = VERIFY + VERIFY.replace("tv", "TV").replace("1.1:", "1.2:")
    assert {"[verify tv]", "[verify TV]"} < set(settings(check(both)))
    expect_refusal(check(VERIFY.replace("KEY", key.lower())), 3, "mistyped")


@pytest.mark.parametrize("start", ["", "\ufeff", "\ufeff\n", "\ufeff# a\r\n"])
@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le"])
def test_wide_encodings_are_named(check, run, tmp_path, start, encoding):
    (tmp_path / "a.conf").write_bytes((start + SIGN).encode(encoding))
    expect_refusal(run("flowsig", "check", "a.conf"), 1, "save it as UTF-8")
    (tmp_path / "fleet").write_bytes((start + A).encode(encoding))
    expect_refusal(check(VERIFY + "trust_file = fleet"), 4, "UTF-16")


def test_every_key_is_found_from_a_slip(check):
    table = (ROOT / "userspace/config/keys.c").read_text()
    keys, rng = re.findall(r'{ "(\w+)", FLOWSIG_ON_(\w+)', table), random.Random(1)
    assert len(keys) > 30
    for name, direction in keys:
        at = rng.choice([at for at in range(len(name) - 1) if name[at] != name[at + 1]])
        head, this, tail = name[:at], name[at], name[at + 1 :]
        for slip in head + tail, f"{head}q{this}{tail}", head + tail[0] + this + tail[1:]:
            result = check(f"{VERIFY if direction == 'VERIFY' else SIGN}{slip} = 1")
            expect_refusal(result, 4, f"unknown key '{slip}'; did you mean ")
            assert f"'{name}'" in result.stderr


@pytest.mark.parametrize(
    ("start", "mistake", "cause"),
    [
        (SIGN, "lifetime = 1h", "did you mean 'session_lifetime'?"),
        (SIGN, "Block Size = 8", "did you mean 'block_size'?"),
        (SIGN, "augchain_x = 8", "did you mean 'augchain_a' or 'augchain_p'?"),
        (SIGN, "colour = blue", "unknown key 'colour'\n"),
        (SIGN, "x" * 4000 + " = 1", "unknown key"),
        (SIGN, "[Verfiy tv]", "did you mean 'verify'?"),
        (SIGN, "[flow tv]", "use [sign NAME] or [verify NAME]"),
        (SIGN, "scheme = manfest", "did you mean 'manifest'?"),
        (SIGN, "scheme = merkle", "piggyback\n"),
        (SIGN, "signature = tv-hors", "did you mean 'hors'?"),
        (SIGN, "time_service = atuo", "did you mean 'auto'?"),
        (VERIFY, "mode = enfroce", "did you mean 'enforce'?"),
        (VERIFY, "port_guard = of", "not one of: on, off; did you mean 'on' or 'off'?"),
        (VERIFY, "trust = KEY untill 2030-01-01", "did you mean 'until'?"),
        (VERIFY, "trust = KEY from", "[until TIME]\n"),
        (VERIFY, "max_age = 5 secnds", "did you mean 'seconds'?"),
        (VERIFY, "max_age = 1h30m", "several parts"),
        (VERIFY, "max_age = 1,000ms", "has a comma"),
        (VERIFY, "max_age = -5s", "is negative"),
        (VERIFY, "max_age = s", "not a number with a unit"),
        (VERIFY, "max_age = " + "9" * 4000 + "s", "is not from 1ms to 10m"),
        (SIGN, "block_size = 1,000", "no separators"),
        (SIGN, "block_size = 1.000", "no separators"),
        ("[sign a]\n", "mark = 2a00000", "needs 0x"),
        (SIGN, "time_service = 010.0.0.1", "leading zero"),
        (VERIFY, "trust = KEY from 10.0.00.0/24", "leading zero"),
        (VERIFY, "allow_unsigned = 10.0.0.0/255.0.0.0", "has a netmask"),
        (SIGN, "group = [ff02::1%eth0]:5004", "names an interface"),
        (SIGN, "group = udp://@239.1.1.2:5004", "is a URL"),
        (SIGN, "group = 239.1.1.2:1, 239.1.1.3:1", "its own line"),
        (SIGN, "group 239.1.1.2:5004", "expected 'key = value'"),
        (SIGN, 'scheme = "tree # a', 'lacks its closing "'),
        (SIGN, "scheme = 'tree\"", "lacks its closing '"),
        (SIGN, 'scheme = ""', "has no value"),
        (SIGN, "scheme = tree;", "a space before its ';'"),
        (SIGN, "group = 239.1.1.2:1 ; 239.1.1.3:1", "reads like a value"),
        (SIGN, "group = 239.1.1.2:1 ;[ff3e::1]:1", "reads like a value"),
        (SIGN, "group = 239.1.1.2:1 ; [ff3e:0:0:0:0:0:0:1]:1", "reads like a value"),
        (VERIFY, "trust = KEY ; KEY", "reads like a value"),
        (VERIFY, "trust = KEY ; Until @1900000000", "reads like a value"),
        (VERIFY, "trust = KEY ; from 10.0.0.0/8", "reads like a value"),
        (VERIFY, "trust = KEY ; from fd00::/8", "reads like a value"),
        (SIGN, "scheme = \u201ctree\u201d", "curly quotes"),
        (SIGN, "scheme\u00a0= tree", "no-break space"),
        (SIGN, "scheme = tree\u200b", "zero-width space"),
        (SIGN, "group = 239.1.1.2:1\u20132", "U+2013"),
        ("", SIGN.replace("\n", "\r"), "not in CR alone"),
        ("", ("# tv\n" + SIGN).replace("\n", "\r"), "not in CR alone"),
    ],
    ids=lambda text: ascii(text[:30]),
)
def test_the_cause_is_named(check, start, mistake, cause):
    expect_refusal(check(f"{start}{mistake}\n"), start.count("\n") + 1, cause)


@pytest.mark.parametrize(
    "comment",
    [
        "; until further notice",
        "; from the studio",
        "; 09:30:00 on",
        "; 1.5 Mb/s",
        "# from 10.0.0.1",
    ],
)
def test_a_remark_is_not_taken_for_a_value(check, comment):
    result = check(f"; 239.1.1.3:1\n{SIGN}group = 239.1.1.2:1 {comment}\n")
    assert result.returncode == 0, result.stderr


def test_an_unseen_character_in_a_trust_file_is_named(check, tmp_path):
    (tmp_path / "fleet").write_bytes(f"{A}\u00a0from ::1\n".encode())
    expect_refusal(check(VERIFY + "trust_file = fleet"), 4, "no-break space")


def test_the_manuals_messages_are_the_real_ones(check):
    page = (ROOT / "docs/configuration.md").read_text()
    table = page.split("| Written | The message says |")[1].split("\n\n")[0]
    rows = re.findall(r"\| `(.+)` \| `(.+)` \|", table)
    assert rows
    for written, message in rows:
        start = SIGN if written.startswith("block") else VERIFY
        expect_refusal(check(start + written), 4, message)
