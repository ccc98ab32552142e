# SPDX-License-Identifier: GPL-2.0
"""Figures of the real module. scripts/bench-guest runs each part in a guest that suits it."""

import gc
import json
import os
import re
import statistics
import sys
import time
from pathlib import Path

import datapath
import forecast
from harness import flood, kernel
from harness.crowd import Crowd, group_at
from harness.daemon import Daemon, section
from harness.direct import PORT, Pair, new_session
from harness.lab import Lab
from harness.network import Network
from harness.sockets import payloads
from reference.signer import MANIFEST, TREE

BLOCK, SIZE = 64, 1024
# Longer than a packet waits, and than a sender goes on announcing.
AFTERMATH = 1.2


def busy():
    """The instructions that the guest's one CPU has run so far."""
    timers = Path("/proc/timer_list").read_text()
    now, idle = (int(re.search(rf"{key}\D+(\d+)", timers)[1]) for key in ("now at", "idle_sleept"))
    return now - idle


def cost(action):
    """With all that it leaves to timers and daemons, less what an idle guest runs meanwhile."""
    time.sleep(AFTERMATH)
    start = busy()
    time.sleep(AFTERMATH)
    middle = busy()
    action()
    time.sleep(AFTERMATH)
    return busy() - middle - (middle - start)


def per_packet(lab, **sizes):
    """Full blocks on four streams in turn, while the tables hold all the others."""
    with lab.cleanup:
        crowd, data = Crowd(lab, **sizes), payloads(4 * BLOCK, SIZE)
        crowd.open_streams()
        step = (sizes["streams"] - 1) // 3
        destinations = [(group, PORT) for group in crowd.groups[::step]]

        def traffic():
            for _ in range(4):
                for index, payload in enumerate(data):
                    crowd.sock.sendto(payload, destinations[index % 4])
                assert len(crowd.listener.take(len(data))) == len(data)

        instructions = cost(traffic) // (4 * len(data))
        assert crowd.sender.netlink.net_counters()["sign_streams"] == sizes["streams"]
        assert crowd.receiver.netlink.net_counters()["verify_streams"] == sizes["streams"]
        return instructions


def start_up(lab, flows):
    """From starting flowsigd until every flow can sign."""
    with lab.cleanup:
        (host,) = lab.add_hosts("sender")
        config = "".join(
            section("sign", f"f{i}", group=f"{group_at(i)}:{PORT}", identity=lab.identity.path)
            for i in range(flows)
        )
        start = time.monotonic_ns()
        Daemon(host, config)
        elapsed = time.monotonic_ns() - start
        assert len(host.netlink.sessions()) == flows
        return elapsed


def bad_packets(lab, scheme, kinds, lossy=False):
    """What each forged packet adds, at ten to each genuine one. Injecting it is included."""
    with lab.cleanup:
        pair, session, data = Pair(lab, mtu=2000), new_session(scheme), payloads(8, SIZE)
        pair.start_daemon()
        pair.sign(session, size=len(data), period_us=1_000_000)
        sock, listener = pair.socket(4), pair.listen(4)
        seen = flood.watch(pair, session, lambda: pair.expect_delivery(sock, listener))
        forged = flood.forgeries(session, pair.template(4), *seen, variants=10)
        if lossy:
            # Each block's first packet is lost, so that its manifest stays in the cache.
            pair.receiver.nft(
                "table ip loss { chain c { type filter hook prerouting priority 0;"
                f" udp dport {PORT} @th,64,32 0 drop; }}; }}"
            )
        forged_blocks, quiet_blocks = 4, 64 * lossy

        def send(blocks, frames=()):
            for payload in data * blocks:
                sock.send(payload)
                for frame in frames:
                    pair.wire.sock.send(frame)
            assert len(listener.take(blocks * (len(data) - lossy))) == blocks * (len(data) - lossy)

        def mixed(frames):
            send(forged_blocks, frames)
            send(quiet_blocks)

        send(quiet_blocks)
        alone = cost(lambda: mixed(()))
        return {
            kind: (cost(lambda kind=kind: mixed(forged[kind])) - alone)
            // (10 * forged_blocks * len(data))
            for kind in kinds or forged
        }


def ratio(lab):
    figures = datapath.per_packet(lab)
    yield "per_packet", figures
    yield "ratios", {"kernel_vs_esp": round(figures["flowsig"] / figures["esp"], 3)}


def gateway(lab):
    host = datapath.per_packet(lab, ("plain", "flowsig", "flowsig_manifest"))
    yield "gateway", {"host": host} | datapath.gateways(lab, host)


def scaling(lab):
    yield "two_streams_vs_one", datapath.scaling(lab)


def planner(lab):
    yield "planner_vs_netem", forecast.compare(lab)


def rest(lab):
    yield "delay_us", datapath.delay(lab)

    one = per_packet(lab, flows=1, streams=4, identities=1)
    many = per_packet(lab, flows=1000, streams=4096, identities=256)
    yield "at_scale", {"one_flow": one, "at_scale": many, "target_met": many <= 1.2 * one}

    runs = sorted(start_up(lab, 200) for _ in range(3))
    median = statistics.median(runs)
    # Five seconds, on a CPU that runs only one instruction a nanosecond.
    yield "start_200_flows", {"runs": runs, "median": median, "target_met": median <= 5e9}

    bad = {
        "tree": bad_packets(lab, TREE, None),
        "manifest": bad_packets(lab, MANIFEST, ["untouched_junk"]),
        "manifest_with_loss": bad_packets(lab, MANIFEST, ["untouched_junk"], lossy=True),
    }
    yield "bad_packets", bad
    costs = ((count, kind, on) for on, kinds in bad.items() for kind, count in kinds.items())
    yield (
        "dearest_bad_packet",
        dict(zip(("instructions", "kind", "stream"), max(costs), strict=True)),
    )


PARTS = {part.__name__: part for part in (ratio, gateway, rest, planner, scaling)}


def main(path, *parts):
    if not kernel.in_guest():
        sys.exit("This loads a kernel module. Run it with `make bench-guest`.")
    gc.disable()
    kernel.load_module()
    lab, out = Lab(Network()), Path(path)
    results = json.loads(out.read_text()) if out.exists() else {"kernel": os.uname().release}
    for part in parts:
        for name, figures in PARTS[part](lab):
            print(name, json.dumps(figures, indent=2), flush=True)
            results[name] = figures
    out.write_text(json.dumps(results, indent=2) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
