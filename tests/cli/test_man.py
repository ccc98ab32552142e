# SPDX-License-Identifier: GPL-2.0
"""The man pages name what the programs know, and nothing else."""

import re

from conftest import ROOT
from vocabulary import commands, config_keys

SECTIONS = {
    "both": "KEYS OF BOTH DIRECTIONS",
    "sign": "KEYS OF A SIGN SECTION",
    "verify": "KEYS OF A VERIFY SECTION",
}


def split(text, macro):
    """{the first line of a heading: what is under it}"""
    return dict(part.partition("\n")[::2] for part in text.split(f"\n.{macro} ")[1:])


def page(name):
    return split((ROOT / "man" / name).read_text().replace("\\-", "-"), "SH")


def options(text):
    return set(re.findall(r"(?<![\w-])(?:--[a-z][a-z0-9-]*|-[a-zA-Z]\b)", text))


def documented_keys():
    """{key: (direction, its values, its default or "")}"""
    sections, entry = page("flowsig.conf.5"), r'^\.TP\n\.BR (\w+) " = (.*?)(?: \((\w+)\))?"$'
    return {
        name: (direction, values, default)
        for direction, heading in SECTIONS.items()
        for name, values, default in re.findall(entry, sections[heading], re.M)
    }


def test_commands_and_their_options(run):
    sections, usage = page("flowsig.8"), run("flowsig", "--help").stdout
    entries = split(sections["COMMANDS"], "SS")
    assert sorted(heading.split()[0] for heading in entries) == sorted(commands())
    general = options(sections["OPTIONS"])
    assert general == options(usage)
    for heading, text in entries.items():
        own = run("flowsig", heading.split()[0], "--help").stdout
        assert options(text) - general == options(own) - general, heading


def test_options_of_the_daemon(run):
    assert options(page("flowsigd.8")["OPTIONS"]) == options(run("flowsigd", "--help").stdout)


def test_options_that_help_might_leave_out():
    for source, name in ("cli/main.c", "flowsig.8"), ("daemon/main.c", "flowsigd.8"):
        text = (ROOT / "userspace" / source).read_text()
        known = {f"--{option}" for option in re.findall(r'"([\w-]+)", \w+_argument', text)}
        assert known and known <= options(page(name)["OPTIONS"])


def test_config_keys():
    assert {name: entry[0] for name, entry in documented_keys().items()} == config_keys()


def test_defaults_are_what_check_fills_in(check):
    sign = "[sign s{0}]\ngroup = 239.1.1.{0}:5004\nidentity = id.key\n{1}\n".format
    variants = ["signature = hors\nrate = 10", "scheme = augchain", "scheme = piggyback"]
    variants += ["scheme = emss\nsignature_packet = erasure", ""]
    config = "".join(sign(number, keys) for number, keys in enumerate(variants, 1))
    result = check(config + "[verify v]\ngroup = 239.1.1.1:5004\ntrust = KEY\nforward_from = lo\n")
    assert result.returncode == 0, result.stderr
    # The later sections set less, and so have the last word.
    filled = dict(re.findall(r"^(\w+) = (\S+)", result.stdout, re.M))
    filled["signature_packet"] = re.search(r"signature_packet = (\w+)", result.stdout)[1]
    defaults = {name: default for name, (_, _, default) in documented_keys().items() if default}
    assert defaults == {name: filled[name] for name in defaults}


def test_choices_are_what_check_offers(check):
    for name, (direction, values, _) in documented_keys().items():
        if re.fullmatch(r"[\w|]+", values):
            result = check(f"[{direction.replace('both', 'sign')} a]\n{name} = ?\n")
            offered = re.search(r"is not one of: (\w+(, \w+)*)", result.stderr)[1]
            assert sorted(offered.split(", ")) == sorted(values.split("|")), name


def test_example_config(check):
    example = re.search(r"\.nf\n(.*)\.fi", page("flowsig.conf.5")["EXAMPLES"], re.S)[1]
    result = check(example.replace("/var/lib/flowsig/studio", "id").replace("fsig1...", "KEY"))
    assert result.returncode == 0, result.stderr
