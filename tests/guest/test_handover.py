# SPDX-License-Identifier: GPL-2.0
"""A reload that leaves a group protected loses none of its packets, at either end."""

import itertools

import pytest
from harness.daemon import Daemon, section
from harness.direct import BOTH_GROUPS, GROUP, Pair, sign_flow, span, u32, verify_flow
from harness.netlink import Attr, Cmd, Refused
from harness.sockets import Listener, sending_socket
from harness.traffic import Sink, Source

A, B, C = (f"239.77.0.{number}" for number in (1, 2, 3))
PORT = 5004
# Each is the groups of each flow. A and B are always there.
LAYOUTS = [
    {"tv": [A, B]},
    {"renamed": [A, B]},
    {"renamed": [A], "split": [B]},
    {"renamed": [B], "split": [A]},
    {"renamed": [B, C], "split": [A]},
    {"merged": ["239.77.0.0/24"]},
]


def config(direction, layout, **keys):
    return "".join(
        section(direction, name, group=[f"{group}:{PORT}" for group in groups], **keys)
        for name, groups in layout.items()
    )


@pytest.mark.timed
@pytest.mark.parametrize(
    "keys, layouts",
    [
        ({}, LAYOUTS),
        ({"scheme": "emss"}, LAYOUTS[:2]),
        ({"scheme": "manifest", "release": "immediate"}, LAYOUTS[:2]),
        (
            {
                "signature": "hors",
                "rate": 20,
                "slack": "2s",
                "session_lifetime": "30s",
                "block_period": "200ms",
            },
            LAYOUTS[:3],
        ),
    ],
    ids=["tree", "emss", "immediate", "hors"],
)
def test_groups_pass_between_flows(lab, keys, layouts):
    sender, receiver = lab.add_hosts("sender", "receiver")
    ends = [
        (receiver, "verify", {"trust": lab.identity.public}),
        (sender, "sign", {"identity": lab.identity.path} | keys),
    ]
    for host, direction, settings in ends:
        Daemon(host, config(direction, layouts[0], **settings))
    sinks = [lab.closing(Sink(lab.closing(Listener(receiver, g, PORT)).sock)) for g in (A, B)]
    sources = [
        lab.closing(Source(lab.closing(sending_socket(sender, g, PORT)), 50, 200)) for g in (A, B)
    ]
    for layout, (host, direction, settings) in itertools.product(layouts[1:], ends):
        sinks[1].wait_more(5)
        host.daemon.reload(config(direction, layout, **settings))
        assert {name for name, _ in host.netlink.flows()} == set(layout)
    sinks[1].wait_more(5)
    for sink, count in zip(sinks, [source.stop() for source in sources], strict=True):
        sink.expect_all(count)


@pytest.mark.parametrize("flow", [sign_flow, verify_flow])
def test_a_series_takes_effect_whole_or_not_at_all(lab, flow):
    netlink, four, six = Pair(lab).sender.netlink, span(GROUP[4]), span(GROUP[6])

    def change(name, groups, index, count=2):
        netlink.request(
            Cmd.FLOW_SET, flow(name, groups) | {Attr.OFFSET: u32(index), Attr.SIZE: u32(count)}
        )

    def groups():
        return [attrs[Attr.GROUPS] for attrs in netlink.flows().values()]

    for name, own in ("a", four), ("b", six):
        netlink.request(Cmd.FLOW_SET, flow(name, own))
    for second in (
        ("b", BOTH_GROUPS, 1),
        ("a", four, 1),
        ("c", four, 1),
        ("b", four, 2, 3),
        ("b", four, 2),
    ):
        change("a", six, 0)
        with pytest.raises(Refused):
            change(*second)
        assert groups() == [four, six]

    change("a", six, 0)
    netlink.request(Cmd.FLOW_SET, flow("b", six))
    with pytest.raises(Refused, match="series"):
        change("b", four, 1)
    change("a", six, 0)
    assert groups() == [four, six]
    change("b", four, 1)
    assert groups() == [six, four]
    # One that is left open goes with the namespace.
    change("a", four, 0)


def test_a_guarded_port_that_clients_may_get_is_warned_of(lab):
    (host,) = lab.add_hosts("receiver")
    host.sysctl("net.ipv4.ip_local_port_range", "40000 50001")
    host.sysctl("net.ipv4.ip_local_reserved_ports", "7000,40002")
    groups = [f"{A}:39990-40004", f"{B}:50000", f"{C}:5004"]
    daemon = Daemon(host, section("verify", "tv", group=groups, trust=lab.identity.public))
    cure = "net.ipv4.ip_local_reserved_ports=7000,40002,40000-40001,40003-40004,50000"
    assert cure + "\n" in daemon.log()
    assert cure + "\n" in host.flowsig("check", daemon.config).stderr
    host.sysctl(*cure.split("="))
    assert not host.flowsig("check", daemon.config).stderr
