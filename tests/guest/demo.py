# SPDX-License-Identifier: GPL-2.0
"""The guest's half of scripts/demo. Exits with 1 unless the receiver got exactly what was sent."""

import hashlib
import sys
from concurrent.futures import ThreadPoolExecutor

from harness import kernel, video
from harness.frames import Datagram
from harness.lab import OUTCOMES, Flow, Lab
from harness.network import Network
from harness.wait import settle

SECONDS = 4
# Five TS packets leave room for the trailer, so the forger need not reassemble fragments.
DATAGRAM = 5 * 188


def forge(channel, wire, sending):
    """Follows each genuine packet with three of its own. Returns count and size."""
    count = size = 0
    while not sending.done():
        for packet in map(Datagram.parse, settle(wire.frames, bool, timeout=0.2)):
            if packet and packet.dport == channel.port:
                altered = packet.replace(payload=packet.payload[::-1])
                wire.inject([altered.replace(surplus=b""), altered, packet])
                count, size = count + 3, size + 3 * len(packet.payload)
    return count, size


def main():
    if not kernel.in_guest():
        sys.exit("This loads a kernel module. Run it with `make demo`.")
    kernel.load_module()
    lab, flow = Lab(Network()), Flow("tv")
    print(f"\nThe sender's config:\n\n{flow.sign_section(lab.identity)}")
    print(f"The receiver's config:\n\n{flow.verify_section(lab.identity)}")
    print("Starting flowsigd on both, and ffmpeg on the receiver and on a host without flowsig")
    lab.protect([flow], lab.sender, lab.receiver)
    channel = lab.channel(4, flow)
    with lab.cleanup, ThreadPoolExecutor() as pool:
        verified, plain = (
            lab.closing(video.Recorder(host, channel)) for host in (lab.receiver, lab.plain)
        )
        verified.wait_joined()
        plain.wait_joined()
        tally, wire = channel.tally(), lab.wire()

        print(f"Streaming {SECONDS} s of MPEG-TS to {video.url(channel)} past a forger\n")
        sending = pool.submit(video.broadcast, channel, SECONDS, DATAGRAM)
        forgeries, forged_bytes = forge(channel, wire, sending)
        sent = sending.result()
        streams = {
            "sender": sent,
            "plain receiver": plain.recording(len(sent) + forged_bytes),
            "receiver": verified.recording(len(sent)),
        }
        # An unsigned packet is counted only once it has waited for a manifest.
        settle(lab.receiver.netlink.net_counters, lambda now: not now["held_bytes"])
        counters = tally.read()
    lab.stop()

    print(f"{'':16}{'bytes':>8}  SHA-256")
    for name, data in streams.items():
        verdict = "" if data is sent else "the same stream" if data == sent else "polluted"
        print(f"{name:16}{len(data):8}  {hashlib.sha256(data).hexdigest()[:16]}  {verdict}")
    print(f"\nThe forger sent {forgeries} packets: unsigned, altered and replayed.")
    counted = (f"{counters[name]} {name}" for name in OUTCOMES["verify"] if counters[name])
    print("The receiver counted", ", ".join(counted) + ".")
    return 0 if forgeries and streams["receiver"] == sent else 1


if __name__ == "__main__":
    sys.exit(main())
