# SPDX-License-Identifier: GPL-2.0
"""The keys of gateways and mixed networks, through flowsig check."""

import pytest
from test_config import MARKED, SIGN, VERIFY, settings

FROM = "forward_from = lo\n"
SOURCE = "source = 10.1.0.5\n"


def other(config, group, extra=""):
    return config.replace(" tv]", " other]").replace("239.1.1.1:5004", group) + extra


@pytest.mark.parametrize(
    "config, lines",
    [
        (
            SIGN + FROM + "Forward-From: 'Eth0.10'\n" + FROM + SOURCE + "source = FD00::/64\n",
            ["forward_from = lo", "forward_from = Eth0.10", SOURCE[:-1], "source = fd00::/64"],
        ),
        (VERIFY + FROM, ["forward_from = lo", "strip = on"]),
        (MARKED + FROM + "strip = no\n", ["forward_from = lo", "strip = off"]),
        (
            VERIFY + "interface = lo\nunsigned_from = 10.2.0.0/16\n",
            ["interface = lo", "unsigned_from = 10.2.0.0/16"],
        ),
    ],
)
def test_printed_as_it_reads_back(check, config, lines):
    result = check(config)
    keys = "forward_from", "interface", "source", "strip", "unsigned_from"
    assert [line for line in settings(result) if line.split()[0] in keys] == lines
    assert check(result.stdout).stdout == result.stdout
    assert ("Anyone can claim" in result.stdout) == ("unsigned_from" in config)


@pytest.mark.parametrize(
    "config, line, cause",
    [
        (SIGN + FROM, 4, "needs 'source' with 'forward_from'"),
        (SIGN + SOURCE, 4, "takes 'source' only with 'forward_from'"),
        (SIGN + FROM + "source = fd00::1\n", 5, "no 'source' of the IP version"),
        (SIGN + FROM + "source = 239.1.1.1\n", 5, "is a group"),
        (VERIFY + FROM + SOURCE, 5, "does not belong in a verify section"),
        (VERIFY + "strip = off\n", 4, "takes 'strip' only with 'forward_from'"),
        (VERIFY + FROM + "interface = lo\n", 5, "not both"),
        (VERIFY + "forward_from = eth0, eth1\n", 4, "a line of its own"),
        (VERIFY + "forward_from = eth*\n", 4, "no wildcards"),
        (VERIFY + "interface = eth0:1\n", 4, "label"),
        (VERIFY + "interface = " + "a" * 16, 4, "at most 15"),
        (VERIFY + 'interface = a"b\n', 4, "not the name of an interface"),
        (VERIFY + "interface = ..\n", 4, "not the name of an interface"),
        (VERIFY + "".join(f"interface = e{i}\n" for i in range(65)), 68, "at most 64"),
        (VERIFY + "unsigned_from = 10.0.0.1\n" * 257, 260, "at most 256"),
        (VERIFY + other(VERIFY, "239.1.1.1:5004"), 5, "wholly inside"),
        (VERIFY + "interface = a\n" + other(VERIFY, "239.1.1.1:5004"), 6, "wholly inside"),
        (VERIFY + other(VERIFY, "239.1.0.0/16:5004", FROM), 5, "this host's listeners too"),
        (
            VERIFY.replace(":5004", ":5004-5005") + other(VERIFY, "239.1.0.0/16:5004"),
            5,
            "wholly inside",
        ),
    ],
)
def test_refused(check, config, line, cause):
    result = check(config)
    assert result.returncode == 2
    assert f"a.conf:{line}: " in result.stderr and cause in result.stderr


@pytest.mark.parametrize(
    "config",
    [
        VERIFY + other(VERIFY, "239.1.0.0/16:5000-5010"),
        VERIFY + "interface = a\n" + other(VERIFY, "239.1.1.1:5004", "interface = b\n"),
        VERIFY + "interface = a\n" + other(VERIFY, "239.1.1.1:5004", "forward_from = b\n"),
        SIGN + other(SIGN, "239.1.1.1:5004", FROM + SOURCE),
    ],
)
def test_flows_that_may_share_a_group(check, config):
    assert check(config).returncode == 0


def test_the_interfaces_of_all_flows_are_limited(check):
    def flows(count):
        return "".join(
            VERIFY.replace(" tv]", f" f{i}]") + f"forward_from = e{i}\n" for i in range(count)
        )

    assert check(flows(256)).returncode == 0
    assert "at most 256 interfaces" in check(flows(257)).stderr


def test_an_unknown_interface_is_only_a_warning(check):
    result = check(VERIFY + "forward_from = nowhere7\n")
    assert result.returncode == 0
    assert "[verify tv] forward_from: there is no interface named 'nowhere7'" in result.stderr
    assert "no interface" not in check(VERIFY + FROM).stderr
