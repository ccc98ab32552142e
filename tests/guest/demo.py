# SPDX-License-Identifier: GPL-2.0
"""The guest's half of scripts/demo. Exits with 1 unless the receiver got exactly what was sent."""

import hashlib
import sys
from concurrent.futures import ThreadPoolExecutor

from harness import kernel, video
from harness.daemon import Daemon, section
from harness.direct import GROUP, PORT
from harness.forgery import DATAGRAM, forge, through_gateways
from harness.gateway import Chain
from harness.lab import OUTCOMES, Flow, Lab
from harness.network import Network
from harness.wait import settle

SECONDS = 4


def report(streams, forgeries, counters, verifier):
    sent, *_, received = streams.values()
    print(f"{'':16}{'bytes':>8}  SHA-256")
    for name, data in streams.items():
        verdict = "" if data is sent else "the same stream" if data == sent else "polluted"
        print(f"{name:16}{len(data):8}  {hashlib.sha256(data).hexdigest()[:16]}  {verdict}")
    print(f"\nThe forger sent {forgeries} packets: unsigned, altered and replayed.")
    counted = (f"{counters[name]} {name}" for name in OUTCOMES["verify"] if counters[name])
    print(f"The {verifier} counted", ", ".join(counted) + ".")
    return 0 if forgeries and received == sent else 1


def gateway():
    lab = Lab(Network())
    with lab.cleanup:
        chain = Chain(lab, "bridge", "router")
        both = {"group": f"{GROUP[4]}:{PORT}", "forward_from": "in0"}
        source, identity = chain.encoder.address[4], lab.identity
        signing = section("sign", "main", **both, source=source, identity=identity.path)
        verifying = section("verify", "main", **both, trust=identity.public)
        print("\nencoder - signing bridge - switch, with a forger - verifying router - set-top box")
        print(f"\nThe bridge's config:\n\n{signing}\nThe router's config:\n\n{verifying}")
        print("Starting flowsigd on both. The encoder and the box have only ffmpeg")
        Daemon(chain.verifier, verifying)
        Daemon(chain.signer, signing)
        chain.prime()
        print(f"Streaming {SECONDS} s of MPEG-TS to udp://{both['group']}\n")
        sent, received, forgeries = through_gateways(chain, SECONDS)
        streams = {"encoder": sent, "set-top box": received}
        return report(streams, forgeries, chain.received.read(), "router")


def hosts():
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
        forgeries, forged_bytes = forge(channel.port, wire, sending)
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
    return report(streams, forgeries, counters, "receiver")


if __name__ == "__main__":
    if not kernel.in_guest():
        sys.exit("This loads a kernel module. Run it with `make demo`.")
    kernel.load_module()
    sys.exit(gateway() if sys.argv[1:] == ["gateway"] else hosts())
