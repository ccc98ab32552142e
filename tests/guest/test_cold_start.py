# SPDX-License-Identifier: GPL-2.0
"""A receiver that starts with a mistake, and with no flows or table, still closes its groups."""

import hashlib

import pytest
from harness import ROOT
from harness.daemon import Daemon
from harness.guarded import ENFORCED, OTHER_BITS, Guarded, both, group, verify
from harness.wait import TIMEOUT

PORT, OTHER_PORT = 7000, 7001
TV = verify("tv", group=both(1, PORT))
PILOT = verify("pilot", group=both(2, PORT), mode="monitor")
# As (group, port): that of TV, that of PILOT, one under TV's port guard, and an unrelated one.
PLACES = OWN, MONITORED, BESIDE, UNRELATED = (1, PORT), (2, PORT), (3, PORT), (3, OTHER_PORT)


@pytest.fixture
def guarded(lab):
    return lab.closing(Guarded(lab, [PORT, OTHER_PORT]))


def copy_name(config):
    return hashlib.sha256(str(config).encode()).hexdigest()[:16] + ".guard"


def fail_to_start(daemon, config, cold=True):
    """None stands for a missing config. Returns the log."""
    daemon.stop()
    if cold:
        daemon.host.flowsig("flush")
    if config is None:
        daemon.config.unlink()
    else:
        daemon.config.write_text(config)
    daemon.start(wait=False)
    assert daemon.process.wait(4 * TIMEOUT) == 2, daemon.log()
    return daemon.log()


def expect_closed(guarded, *closed):
    guarded.check(
        [
            (guarded.probe(group(version, number), port), (number, port) not in closed)
            for number, port in PLACES
            for version in (4, 6)
        ]
    )


def test_a_config_that_never_ran(guarded):
    daemon = Daemon(guarded.host, "")
    for mistake in ("max_aeg = 1s\n", "trust_file = gone\n", "[verify b]\ntrust = fsig1x\n"):
        assert "nft guard drops" in fail_to_start(daemon, TV + mistake + PILOT)
        expect_closed(guarded, OWN, BESIDE)
    # Overlapping groups, and a header whose `mode` is not that of the flow before it.
    fail_to_start(daemon, TV + TV + PILOT.replace("[verify", "verfy"))
    expect_closed(guarded, OWN, BESIDE)
    assert not guarded.host.netlink.flows()
    # A further mistake, made while mending the first.
    fail_to_start(daemon, TV.replace(f":{PORT}", "") + PILOT, cold=False)
    expect_closed(guarded, OWN, BESIDE)


def test_the_last_config_stands_in_for_broken_groups(guarded):
    marked = verify("marked", mark=hex(ENFORCED))
    daemon = Daemon(guarded.host, PILOT)
    daemon.reload(TV + PILOT + marked)
    for config in ((TV + PILOT + marked).replace(f":{PORT}", ""), None):
        fail_to_start(daemon, config)
        expect_closed(guarded, OWN, BESIDE)
        guarded.check([(guarded.probe(group(4, 3), OTHER_PORT, ENFORCED | OTHER_BITS), False)])

    # With the second header lost, its `mode` seems to be that of the first flow.
    fail_to_start(daemon, TV + "?" + PILOT.partition("]")[2])
    expect_closed(guarded, OWN, BESIDE)


def test_the_copy_follows_the_config(guarded):
    daemon = Daemon(guarded.host, TV)
    copy = daemon.state / copy_name(daemon.config)
    inode = copy.stat().st_ino
    daemon.reload(TV + "clock_error = 1s\n")
    daemon.reload(PILOT + "?\n", expect="stays in force")
    assert copy.stat().st_ino == inode
    daemon.reload("")
    assert not list(daemon.state.iterdir())

    daemon.state.rmdir()
    daemon.state.touch()
    daemon.reload(TV)
    assert daemon.log().count("cannot record the guarded groups") == 1

    unit = (ROOT / "packaging/flowsig.service.in").read_text()
    assert f"=|/var/lib/flowsig/{copy_name('/etc/flowsig/flowsig.conf')}\n" in unit


def test_too_much_for_a_table_falls_back_on_the_last_config(guarded):
    daemon = Daemon(guarded.host, TV)
    # Each flow cuts 256 exemptions of its own, which comes to more than a table takes.
    exempt = [f"10.0.{number}.1" for number in range(256)]
    flows = [
        verify(f"f{i}", group=f"{group(4, 9)}:{8000 + 2 * i}", allow_unsigned=exempt)
        for i in range(257)
    ]
    log = fail_to_start(daemon, "?\n" + "".join(flows))
    assert "cannot write the nft table" in log
    assert "drops what the last config that ran" in log
    expect_closed(guarded, OWN, MONITORED, BESIDE)
