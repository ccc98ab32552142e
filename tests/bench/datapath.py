# SPDX-License-Identifier: GPL-2.0
"""A packet's way from sendto to recv: against other protections, in delay, and on two CPUs."""

import os
import statistics
import subprocess

from harness import BUILD, direct
from harness.daemon import Daemon
from harness.direct import GROUP, PORT, Pair, new_session, span
from harness.gateway import KINDS, Chain, verify_section
from harness.netlink import Cmd
from harness.sockets import Listener, sending_socket
from harness.traffic import Sink, Source
from reference.signer import BLAKE3, EACH, MANIFEST, TREE

SIZE, BLOCK = 1024, 64
KEY = "5a" * 32


def plain(pair):
    pass


def flowsig(scheme=TREE, flags=0, **settings):
    def protect(pair):
        pair.start_daemon()
        pair.sign(new_session(scheme, flags=flags), **settings)

    return protect


def esp(pair):
    ends = f"src {pair.sender.address[4]} dst {GROUP[4]}"
    for host, way in (pair.sender, "out"), (pair.receiver, "in"):
        host.run(
            *f"ip xfrm state add {ends} proto esp spi 4096 mode transport".split(),
            *("enc", "cipher_null", "", "auth-trunc", "hmac(sha256)", f"0x{KEY}", "128"),
        )
        host.ip(f"xfrm policy add dst {GROUP[4]} dir {way} tmpl proto esp mode transport")


def macsec(pair):
    """GCM-AES-128 as integrity alone. The hosts' address and multicast move to the new link."""
    for own, other, host in (1, 2, pair.sender), (2, 1, pair.receiver):
        key = f"pn 1 on key 01 {KEY[:32]}"
        host.ip(
            "address flush dev eth0",
            "link set eth0 down",
            "link set eth0 name wire up",
            f"link add link wire name eth0 up type macsec sci {own} encrypt off",
            f"macsec add eth0 tx sa 0 {key}",
            f"macsec add eth0 rx sci {other}",
            f"macsec add eth0 rx sci {other} sa 0 {key}",
        )
    for host in pair.hosts:
        host.configure()


def pump(sock, listener, blocks, cpu=0):
    """Starts sending blocks and reading them back. The process prints the nanoseconds taken."""
    argv = [BUILD / "traffic", "pump", *map(str, (listener.sock.fileno(), SIZE, BLOCK, blocks))]
    return subprocess.Popen(
        argv,
        stdin=sock,
        stdout=subprocess.PIPE,
        pass_fds=[listener.sock.fileno()],
        preexec_fn=lambda: os.sched_setaffinity(0, [cpu]),
    )


def elapsed(process):
    output, _ = process.communicate(timeout=300)
    assert process.returncode == 0
    return int(output)


def connect(lab, protect):
    pair = Pair(lab)
    protect(pair)
    sock, listener = pair.socket(4), pair.listen(4)
    elapsed(pump(sock, listener, 2))
    return pair, sock, listener


def instructions(lab, protect, blocks=16):
    with lab.cleanup:
        _, sock, listener = connect(lab, protect)
        runs = [elapsed(pump(sock, listener, blocks)) for _ in range(3)]
        return statistics.median(runs) // (blocks * BLOCK)


def per_packet(lab, names=None):
    protections = {
        "plain": plain,
        "esp": esp,
        "macsec": macsec,
        "flowsig": flowsig(),
        "flowsig_manifest": flowsig(MANIFEST),
        "flowsig_burst": flowsig(release="burst"),
        "flowsig_burst_blake3": flowsig(flags=BLAKE3, release="burst"),
    }
    return {name: instructions(lab, protections[name]) for name in names or protections}


def through_gateways(lab, kind, scheme, blocks=16):
    """From an encoder, by way of two gateways of that kind and a switch, to a box."""
    with lab.cleanup:
        chain = Chain(lab, kind, kind)
        chain.forger.ip("link del eth0")
        chain.stranger.ip("link del eth0")
        if scheme:
            Daemon(chain.verifier, verify_section())
            chain.signer.sign_directly(new_session(scheme), chain.encoder)
        sock, listener = chain.socket(4), chain.listen(4)
        elapsed(pump(sock, listener, 2))
        runs = [elapsed(pump(sock, listener, blocks)) for _ in range(3)]
        return statistics.median(runs) // (blocks * BLOCK)


def gateways(lab, host):
    """`host` is what per_packet() gave."""
    figures = {}
    for kind in KINDS:
        row = {"plain": through_gateways(lab, kind, None)}
        for name, scheme in ("flowsig", TREE), ("flowsig_manifest", MANIFEST):
            row[name] = through_gateways(lab, kind, scheme)
            share = (row[name] - row["plain"]) / (host[name] - host["plain"])
            row[f"{name}_added_vs_host"] = round(share, 3)
        figures[kind] = row
    return figures


def delays(lab, protect, rate=2000, count=5000):
    """From just before sendto to just after recv, in microseconds."""
    with lab.cleanup:
        _, sock, listener = connect(lab, protect)
        sink = lab.closing(Sink(listener.sock))
        source = lab.closing(Source(sock, rate, SIZE, count))
        for program in (sink, source):
            os.sched_setscheduler(program.process.pid, os.SCHED_FIFO, os.sched_param(1))
        source.wait()
        times = sorted(a.delivered - a.sent for a in sink.arrivals(count))
        assert len(times) == count
        return {"median": times[count // 2] // 1000, "p999": times[count * 999 // 1000] // 1000}


def delay(lab):
    protections = {
        "plain": plain,
        "each": flowsig(EACH),
        "tree_2ms": flowsig(period_us=2000),
        "tree_20ms": flowsig(),
    }
    return {name: delays(lab, protect) for name, protect in protections.items()}


def scaling(lab, blocks=24):
    """Two streams of one flow and key, each sent and received on a CPU of its own."""
    figures = {}
    for name in ("plain", "flowsig"):
        with lab.cleanup:
            pair, session = Pair(lab, ordered=False), new_session()
            groups = GROUP[4], "239.250.0.2"
            if name == "flowsig":
                both = b"".join(map(span, groups))
                pair.verify(session, groups=both)
                pair.sender.netlink.request(
                    Cmd.FLOW_SET, direct.sign_flow(groups=both, period_us=1_000_000)
                )
                pair.sender.netlink.request(Cmd.SESSION_ADD, direct.signing(session))
            streams = [
                (
                    lab.closing(sending_socket(pair.sender, group, PORT)),
                    lab.closing(Listener(pair.receiver, group, PORT)),
                )
                for group in groups
            ]
            count = blocks * (1 if name == "flowsig" else 6)
            gains = []
            for _ in range(7):
                one = elapsed(pump(*streams[0], count))
                pumps = [pump(*stream, count, cpu) for cpu, stream in enumerate(streams)]
                gains.append(2 * one / max(map(elapsed, pumps)))
            figures[name] = round(statistics.median(gains), 2)
    return figures
