# SPDX-License-Identifier: GPL-2.0
"""Seeded damage to every layer of a packet, against the module itself."""

import contextlib
import os
import random
import socket
import struct

import pytest
from harness.direct import GROUP, Pair, held_bytes, new_session
from harness.frames import CONTROL_PORT
from harness.lab import OUTCOMES
from harness.netlink import Attr
from harness.network import FAMILIES
from harness.target import Target, frame
from harness.timed import Station
from harness.wait import wait_until
from reference import hors_signer
from reference.packet import UDP, checksum, ip_packet, option

SEED = int(os.environ.get("FLOWSIG_SEED") or 1)
ROUNDS = 900
EDGES = (0, 1, 7, 8, 17, 43, 44, 60, 0x7F, 0x80, 0xFE, 0xFF)
HOP_BY_HOP, ROUTING, FRAGMENT, DESTINATION = 0, 43, 44, 60


def damage(rng, data, within):
    """One to three changes, which start in the first `within` bytes."""
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(min(within, len(data)) or 1)
        match rng.randrange(8):
            case 0:
                del data[rng.randint(at, len(data)) :]
            case 1:
                del data[at : at + rng.randint(1, 16)]
            case 2:
                data[at:at] = rng.randbytes(rng.randint(1, 16))
            case 3 | 4:
                data[at : at + 1] = [rng.choice(EDGES)]
            case _:
                data[at : at + 1] = [sum(data[at : at + 1]) ^ 1 << rng.randrange(8)]
    return bytes(data)


def with_header_checksum(ip):
    """Or the stack would drop a damaged IPv4 header before the module saw it."""
    if len(ip) < 20 or ip[0] >> 4 != 4:
        return ip
    header = ip[:10] + bytes(2) + ip[12 : (ip[0] & 15) * 4]
    return ip[:10] + struct.pack("!H", checksum(header)) + ip[12:]


def with_extensions(rng, packet):
    """IPv4 options, or a chain of IPv6 extension headers."""
    if ":" not in packet.dst:
        words = rng.randint(1, 10)
        ip = ip_packet(packet.src, packet.dst, b"\x01" * 4 * words + packet.udp())
        return bytes([0x45 + words]) + ip[1:]
    body, protocol = packet.udp(), UDP
    for kind in rng.choices([HOP_BY_HOP, ROUTING, FRAGMENT, DESTINATION], k=rng.randint(1, 3)):
        rest = b"\x01\x04" + bytes(4) if kind in (HOP_BY_HOP, DESTINATION) else bytes(6)
        body, protocol = bytes([protocol, 0]) + rest + body, kind
    return ip_packet(packet.src, packet.dst, body, protocol)


def mutant(rng, packet):
    """Lengths and checksums around the damaged layer are right, so that its parser is reached."""
    layers = ["ip", "extensions", "udp"]
    layers += ["surplus", "option", "proof", "footer"] if packet.proof else ["payload"] * 4
    match rng.choice(layers):
        case "ip":
            return with_header_checksum(damage(rng, packet.ip(), 40))
        case "extensions":
            return with_header_checksum(damage(rng, with_extensions(rng, packet), 72))
        case "udp":
            return ip_packet(packet.src, packet.dst, damage(rng, packet.udp(), 8))
        case "surplus":
            return packet.replace(surplus=damage(rng, packet.trailer(), 16)).ip()
        case "option":
            return packet.with_options(damage(rng, option(bytes(packet.proof)), 8)).ip()
        case "proof":
            proof = damage(rng, bytes(packet.proof), rng.choice([50, 500]))
            return packet.with_options(option(proof)).ip()
        case "footer":
            proof = bytes(packet.proof)
            footer = proof + struct.pack("!H", len(proof)) + b"FSIG"
            footer = damage(rng, footer[::-1], rng.choice([6, 500]))[::-1]
            return packet.replace(payload=packet.payload + footer, proof=None).ip()
    return packet.replace(payload=damage(rng, packet.payload, rng.choice([56, 1500]))).ip()


def untouched(template, label, count):
    return [template.replace(payload=f"{label} {i}{'.' * i}".encode()) for i in range(count)]


def test_mutants_coming_in(lab, version):
    pair, session, rng = Pair(lab), new_session(), random.Random(SEED)
    pair.start_daemon()
    pair.sign(session)
    sock, listener = pair.socket(version), pair.listen(version, bind="")
    pair.expect_delivery(sock, listener)
    template, tally = pair.template(version), pair.tally()
    listed = untouched(template, "listed", 5)
    data = listed + session.sign(untouched(template, "tree", 11), stream=100)
    messages = bytes(session.manifest(listed, stream=101)), new_session().message
    control = [template.replace(dport=CONTROL_PORT, payload=message) for message in messages]
    mutants = (mutant(rng, rng.choice(data + control * 3)) for _ in range(ROUNDS))
    pair.wire.inject([frame(template.ip())[:14] + ip for ip in mutants])
    pair.wait_empty()

    # Damage that no proof covers lets a genuine payload through, and then its original is a replay.
    pair.inject(control + data)
    pair.wait_empty()
    assert sorted(listener.take(len(data))) == sorted(packet.payload for packet in data)
    counts = tally.read()
    assert counts["verified"] == len(data)
    assert sum(counts[name] for name in OUTCOMES["verify"]) > ROUNDS / 3
    assert all(counts[name] for name in ("malformed", "forged", "unsigned", "unknown_session"))
    assert pair.receiver.netlink.net_counters()["control_refused"] > ROUNDS / 50
    pair.expect_delivery(sock, listener)


@pytest.mark.timed
def test_mutants_of_hors(lab):
    rng, target = random.Random(SEED), lab.closing(Target(lab, main={}))
    station = Station(lab, target, 4 if SEED % 2 else 6)
    target.load(station.session, station.version)
    station.wait_for(Attr.BOUND)
    pieces = station.control(hors_signer.pieces(station.session))
    beacons = station.control([hors_signer.beacon(station.session, station.present())])
    link_header, tally = frame(station.template.ip())[:14], target.tally()
    target.wire.inject([link_header + mutant(rng, rng.choice(pieces)) for _ in range(100)])
    station.start(Attr.READY)
    data = [station.packet() for _ in range(3)]
    target.wire.inject([link_header + mutant(rng, rng.choice(data + beacons)) for _ in range(300)])
    wait_until(lambda: not held_bytes(target.host), "the receiver to hold nothing")
    counts = tally.read()
    assert counts["forged"] and counts["malformed"] and counts["verified"] <= len(data)
    assert set(target.take(counts["verified"])) <= {packet.payload for packet in data}
    station.expect_delivery()


def test_mutants_going_out(lab, version):
    """A raw socket hands the signing hook headers that no UDP socket would make."""
    pair, session, rng = Pair(lab), new_session(), random.Random(SEED)
    pair.sign(session, size=16)
    pair.verify(session)
    raw = lab.closing(pair.sender.socket(FAMILIES[version], socket.SOCK_RAW, socket.IPPROTO_RAW))
    listener, template = pair.listen(version), pair.template(version)
    data = untouched(template, "plain", 8) + session.sign(untouched(template, "signed", 2), 100)
    tally = pair.sender_tally()
    for _ in range(ROUNDS // 3):
        # The kernel itself refuses some, such as one shorter than its header.
        with contextlib.suppress(OSError):
            raw.sendto(mutant(rng, rng.choice(data)), (GROUP[version], 0))
    pair.wait_empty()
    counts = tally.read()
    assert counts["signed"] > ROUNDS / 12 and counts["unsigned"] > 0
    listener.drain()
    pair.expect_delivery(pair.socket(version), listener)
