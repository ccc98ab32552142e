# SPDX-License-Identifier: GPL-2.0
"""The tuned paths and their switches, and what the datapath does not do."""

import contextlib
import re
import time
from pathlib import Path

import pytest
from harness import ROOT, kernel
from harness.direct import GROUP, PORT, Pair, new_session
from harness.frames import Datagram, Wire
from harness.network import run
from harness.sockets import payloads
from harness.target import STUDIO
from harness.trace import TRACING
from reference import deferred_verifier
from reference.signer import BLAKE3, HOUR, MANIFEST, SAIDA, TREE

NEEDS = {
    "mont_adx": "adx",
    "mont_ifma": "avx512ifma",
    "gf_avx2": "avx2",
    "sha_ni": "sha_ni",
    "sha_avx2": "avx2",
    "sha_avx512": "avx512bw",
    "blake3_avx2": "avx2",
    "blake3_avx512": "avx512bw",
    "blake3_neon": "asimd",
}


def paths_on():
    parameters = Path("/sys/module/flowsig/parameters").iterdir()
    return {path.name for path in parameters if path.read_text() == "Y\n"}


def usable():
    flags = Path("/proc/cpuinfo").read_text().split()
    return {name for name, flag in NEEDS.items() if flag in flags}


def test_every_path_that_the_cpu_has_is_on(lab):
    listed = re.findall(
        r"\bX\([A-Z\d_]+, (\w+),", (ROOT / "kmod/core/crypto/arch/tuned.h").read_text()
    )
    print("on:", *sorted(paths_on()))
    assert set(listed) == set(NEEDS)
    assert paths_on() == usable()


@pytest.mark.unloads
@pytest.mark.parametrize("only", [None, *NEEDS])
def test_each_path_alone_agrees_with_python(lab, only):
    if only and only not in usable():
        pytest.skip("this emulator lacks its instructions")
    lab.stop()
    kernel.unload_module()
    lab.cleanup.callback(kernel.load_module)
    kernel.load_module(" ".join(f"{name}=0" for name in NEEDS if name != only))
    lab.cleanup.callback(kernel.unload_module)
    assert paths_on() == ({only} if only else set())

    pair = Pair(lab)
    sock, listener = pair.socket(4), pair.listen(4)
    data = [payload[: 5 + 37 * index] for index, payload in enumerate(payloads(21, 800))]
    flags = BLAKE3 if only is None or only.startswith("blake3") else 0
    for scheme in (TREE, MANIFEST, SAIDA):
        session, python = (
            new_session(scheme, flags=flags),
            deferred_verifier.Receiver(STUDIO.text, tolerance=HOUR),
        )
        python.announce(session.message, time.time_ns())
        pair.verify(session)
        pair.sign(session, size=len(data), period_us=1_000_000)
        with contextlib.closing(Wire(pair.receiver)) as wire:
            for payload in data:
                sock.send(payload)
            assert listener.take(len(data)) == data
            packets = [packet for packet in map(Datagram.parse, wire.frames()) if packet]
        for packet in packets:
            if packet.dst == GROUP[4] and (
                packet.dport == PORT or session.id in packet.payload[:14]
            ):
                python.take(packet.frame()[14:], time.time_ns())
        assert python.delivered == data


@contextlib.contextmanager
def calls_counted(*functions):
    """Gives a function that returns how often the kernel has called any of these."""
    if "tracefs" not in Path("/proc/filesystems").read_text():
        pytest.skip("this kernel has no tracing")
    run("mount", "-t", "tracefs", "tracefs", TRACING)
    events, switch = TRACING / "kprobe_events", TRACING / "events/kprobes/enable"
    try:
        if not events.exists():
            pytest.skip("this kernel has no kprobes")
        events.write_text("".join(f"p {function}\n" for function in functions))
        switch.write_text("1")
        profile = TRACING / "kprobe_profile"
        yield lambda: sum(map(int, profile.read_text().split()[1::3]))
        switch.write_text("0")
        events.write_text("")
    finally:
        run("umount", TRACING)


def test_a_payload_with_room_behind_it_is_not_copied(lab, version):
    pair, session = Pair(lab, mtu=2000), new_session()
    pair.verify(session)
    pair.sign(session, size=64, period_us=1_000_000)
    sock, listener = pair.socket(version), pair.listen(version)
    with calls_counted("pskb_expand_head", "__pskb_pull_tail", "skb_copy") as copies:
        for size, has_room in (1024, True), (1500, False):
            before, data = copies(), payloads(64, size)
            for payload in data:
                sock.send(payload)
            assert listener.take(64) == data
            # The stack's own packets may be copied meanwhile.
            assert (copies() - before < 16) == has_room
