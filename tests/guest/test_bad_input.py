# SPDX-License-Identifier: GPL-2.0
"""Mistakes in running the programs get a clear message, and change nothing."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest
from harness import BUILD, kernel
from harness.daemon import Daemon, Identity, section
from harness.guarded import ENFORCED, OTHER_BITS, Guarded, both, group, verify
from harness.lab import FLOWS
from harness.netlink import Netlink
from harness.sockets import payloads

NOBODY = 65534
FLOW = FLOWS["default"]
MISTAKES = {
    "key": ("colour = blue", "colour"),
    "group": ("group = 10.0.0.1:5004", "multicast"),
    "trust": ("trust = fsig1short", "trust"),
    "value": ("max_age = soon", "max_age"),
}


@pytest.fixture
def folder():
    path = Path(tempfile.mkdtemp())
    path.chmod(0o755)
    return path


def start(host, folder, config, program=BUILD / "flowsigd", **options):
    """Runs a daemon that is expected to refuse, and returns its message."""
    (folder / "bad.conf").write_text(config)
    result = host.run(program, "-c", folder / "bad.conf", check=False, **options)
    assert result.returncode == 2, result.stderr
    return result.stderr


def state(host):
    """The flows and rules, without the counters."""
    flows = host.netlink.settings()
    return flows, host.netlink.sessions(), host.run("nft", "-s", "list", "ruleset").stdout


def expect_delivery(lab, receiver):
    channel = lab.channel(4)
    listener, data = channel.listen(receiver), payloads(5)
    channel.send(data)
    assert listener.take(5) == data


def test_bad_config_changes_nothing(lab, folder):
    (host,) = lab.add_hosts("receiver")
    lab.protect([FLOW], receiver=host)
    expect_delivery(lab, host)
    before = state(host)
    # Valid up to its last line, and different from what runs.
    good = FLOWS["star"].verify_section(lab.identity, max_age=None)
    line = good.count("\n") + 1

    for mistake, cause in MISTAKES.values():
        host.daemon.reload(f"{good}{mistake}\n", expect=f"flowsig.conf:{line}:")
        assert cause in host.daemon.log()
        assert "reloaded\n" not in host.daemon.log()
    assert state(host) == before

    host.daemon.stop()
    for mistake, cause in MISTAKES.values():
        message = start(host, folder, f"{good}{mistake}\n")
        assert f"{folder}/bad.conf:{line}:" in message
        assert cause in message
    assert state(host) == before
    expect_delivery(lab, host)


@pytest.mark.parametrize("mode", [0o640, 0o604], ids=oct)
def test_identity_that_others_can_read(lab, folder, mode):
    identity = Identity()
    identity.path.chmod(mode)
    message = start(lab.plain, folder, FLOW.sign_section(identity))
    assert str(identity.path) in message
    assert "chmod" in message
    assert not lab.plain.netlink.flows()


def test_a_bad_identity_fails_closed_but_spares_running_flows(lab, folder):
    guarded, identity = lab.closing(Guarded(lab, [7000, 7001])), Identity()
    identity.path.write_text("damaged")
    config = section("sign", "out", group=both(2, 7010), identity=identity.path)
    config += verify("in", group=both(1, 7000))

    def check(closed):
        probes = (guarded.probe(group(v, 1), port) for v in (4, 6) for port in (7000, 7001))
        guarded.check([(probe, probe.dport != closed) for probe in probes])

    check(closed=None)
    assert "nft guard drops" in start(guarded.host, folder, config)
    check(closed=7000)

    Daemon(guarded.host, verify("in", group=both(1, 7001))).stop()
    before = state(guarded.host)
    assert "nft guard" not in start(guarded.host, folder, config)
    assert state(guarded.host) == before
    check(closed=7001)


def test_a_mark_outside_the_mask_fails_closed(lab, folder):
    guarded = lab.closing(Guarded(lab, [7000]))
    guarded.host.sysctl("net.flowsig.mark_mask", 0xFF00)
    assert "nft guard drops" in start(guarded.host, folder, verify("in", mark=hex(ENFORCED)))
    marks = ENFORCED | OTHER_BITS, OTHER_BITS
    guarded.check([(guarded.probe(group(4, 1), 7000, mark), mark == OTHER_BITS) for mark in marks])


def test_missing_privilege(lab, folder):
    # The build may lie where only its owner can reach it.
    daemon, cli = (shutil.copy(BUILD / name, folder) for name in ("flowsigd", "flowsig"))
    user = {"user": NOBODY, "group": NOBODY, "cwd": folder}
    message = start(lab.plain, folder, FLOW.verify_section(lab.identity), daemon, **user)
    assert "CAP_NET_ADMIN" in message
    assert not lab.plain.netlink.flows()

    lab.start()
    for command in ("show", "flush"):
        result = lab.receiver.run(cli, command, check=False, **user)
        assert result.returncode == 2
        assert "CAP_NET_ADMIN" in result.stderr
    assert len(lab.receiver.netlink.flows()) == len(FLOWS)


def test_only_an_administrator_hears_the_events(lab):
    netlink = lab.closing(Netlink())
    assert len(netlink.groups) == 2
    for events in netlink.groups:
        os.seteuid(NOBODY)
        try:
            with pytest.raises(PermissionError):
                netlink.join(events)
        finally:
            os.seteuid(0)
        netlink.join(events)


@pytest.mark.unloads
def test_missing_module(lab, folder):
    lab.stop()
    kernel.unload_module()
    try:
        assert "modprobe" in start(lab.plain, folder, FLOW.verify_section(lab.identity))
        result = lab.plain.flowsig("show", check=False)
        assert result.returncode == 2
        assert "modprobe" in result.stderr
    finally:
        kernel.load_module()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("block_period_us", 0),
        ("block_period_us", 1_000_001),
        ("block_size", 0),
        ("block_size", 1025),
        ("block_size", "many"),
        ("mark_mask", 0),
    ],
)
def test_sysctl_out_of_range(lab, name, value):
    before = lab.plain.sysctl(f"net.flowsig.{name}")
    with pytest.raises(OSError, match="Invalid argument"):
        lab.plain.sysctl(f"net.flowsig.{name}", value)
    assert lab.plain.sysctl(f"net.flowsig.{name}") == before


def test_mark_mask_is_fixed_only_where_flows_exist(lab):
    lab.start()
    with pytest.raises(OSError, match="busy"):
        lab.receiver.sysctl("net.flowsig.mark_mask", 0xFF00)
    with lab.plain.sysctl_set("net.flowsig.mark_mask", 0xFF00):
        assert int(lab.plain.sysctl("net.flowsig.mark_mask"), 0) == 0xFF00
        assert int(lab.receiver.sysctl("net.flowsig.mark_mask"), 0) == 0x3FF00000
