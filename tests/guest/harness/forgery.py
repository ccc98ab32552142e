# SPDX-License-Identifier: GPL-2.0
"""A forger who follows a live video stream, for the demos and for the tests that repeat them."""

import types
from concurrent.futures import ThreadPoolExecutor

from . import video
from .direct import GROUP, PORT, held_bytes
from .frames import Datagram, Wire
from .gateway import HOPS
from .wait import settle

# Five TS packets leave room for the trailer, so there is one to alter and to replay.
DATAGRAM = 5 * 188


def forge(port, wire, sending):
    """Follows each genuine packet with three of its own. Returns count and size."""
    count = size = 0
    while not sending.done():
        for packet in map(Datagram.parse, settle(wire.frames, bool, timeout=0.2)):
            if packet and packet.dport == port:
                altered = packet.replace(payload=packet.payload[::-1])
                forgeries = altered.replace(surplus=b""), altered, packet
                wire.inject([forged.frame(hops=HOPS) for forged in forgeries])
                count, size = count + 3, size + 3 * len(packet.payload)
    return count, size


def through_gateways(chain, seconds):
    """Returns the bytes that the encoder sent and the box got, and the number of forgeries."""
    channel = types.SimpleNamespace(sender=chain.encoder, group=GROUP[4], port=PORT, version=4)
    recorder = chain.lab.closing(video.Recorder(chain.box, channel))
    recorder.wait_joined()
    wire = chain.lab.closing(Wire(chain.forger))
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(video.broadcast, channel, seconds, DATAGRAM)
        forgeries, _ = forge(PORT, wire, sending)
    sent = sending.result()
    # An unsigned packet is counted only once it has waited for a manifest.
    recorder.recording(len(sent))
    settle(lambda: held_bytes(chain.verifier), lambda held: not held)
    return sent, recorder.recording(len(sent)), forgeries
