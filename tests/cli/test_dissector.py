# SPDX-License-Identifier: GPL-2.0
"""The Wireshark dissector, against the Python reference. Cases share a run of tshark."""

import ipaddress
import os
import random
import struct
import time

import pytest
from captures import SLL2, TEMPLATES, Tool, fragments, packets, pcap, timed
from reference import deferred_signer, deferred_verifier, forgeries, hors_signer, signer, verifier
from reference.authority_signer import Authority
from reference.fields import Refused
from reference.packet import CONTROL_PORT, ip_packet, option
from reference.signer import EACH, EMSS, MANIFEST, SAIDA, STAR, TREE, WIDE, Session
from tshark import FIELDS, dissect, outcome, tshark

STUDIO = signer.Identity("studio")
SEAL, CARRIER = 9, 10
ANNOUNCEMENT, PIECE, BEACON, REQUEST, REPLY, PART, DIGESTS = range(128, 135)
SHARED = {SAIDA, CARRIER}


def control(message, **fields):
    return TEMPLATES[4].replace(**{"dport": CONTROL_PORT, "payload": message} | fields)


def announce(session):
    whole = len(session.message) <= 1232
    return [control(m) for m in ([session.message] if whole else signer.parts(session.message))]


def pieces_of(data, size):
    return [data[at : at + size] for at in range(0, len(data), size)]


def hors_session(scheme=EACH):
    return hors_signer.session(STUDIO, hors_signer.Chains(time.time_ns()), scheme)


def hors_messages(session):
    requests = [b"FSIG\x01\x83" + session.id + os.urandom(32) + bytes(274) for _ in range(3)]
    reply = hors_signer.replies(session, requests, time.time_ns())[2]
    return [
        control(hors_signer.pieces(session)[11]),
        control(hors_signer.beacon(session, 7)),
        control(requests[2], src="10.0.0.2", dst="10.0.0.1", sport=50000),
        control(reply, dst="10.0.0.2", sport=CONTROL_PORT, dport=50000),
        control(hors_signer.digests(session, requests, 8)),
    ]


@pytest.fixture(scope="module")
def genuine():
    """Every kind of proof and message from the Python signers: (announcements, the rest)."""
    groups = [signer.destination("239.1.0.0", 16, 5004, 5010)]
    groups += [signer.destination("ff3e::", 20, 1, 65535)]
    evolving, many = signer.TwoPeriods("evolving", int(time.time()) - 7200, 10**5, 0), groups * 4
    sessions = [
        tree := Session(STUDIO, destinations=groups, time_address="10.0.0.1", time_port=4780),
        wide := Session(evolving, TREE, 3, signer.key(4096, 80, 2), flags=WIDE, destinations=many),
        star := Session(STUDIO, STAR),
        each := Session(STUDIO, EACH, flags=signer.UNBOUND),
        saida := Session(STUDIO, SAIDA, pattern=bytes([1, 3, 0, 0, 0])),
        emss := Session(STUDIO, EMSS, flags=WIDE),
        hors := hors_session(),
        hors_tree := hors_session(TREE),
    ]
    rest = tree.sign(packets(5, 21), stream=2**32 - 1, block=2**63 + 1)
    rest += wide.sign(packets(7, 20, version=6)) + star.sign(packets(3, 20))
    rest += [packet.in_payload() for packet in each.sign(packets(2, 20), block=9)]
    rest += [control(bytes(wide.manifest(packets(3))))]
    rest += deferred_signer.saida(saida, packets(4, 20), carriers=1, carried=2)
    rest += deferred_signer.graph(emss, packets(4, 20))
    rest += deferred_signer.graph(emss, packets(2, 20), pieces=2, block=4)
    rest += hors.sign(packets(2, 20), sign=hors.key.signer(5)) + hors_messages(hors)
    rest += hors_tree.sign(packets(2, 20), sign=hors_tree.key.signer(6))
    start = [control(part) for part in reversed(signer.parts(wide.message))]
    return start + [control(session.message) for session in sessions], rest


def expect(row, **wanted):
    """`a__b` is the field a.b. A value that is no list must be the field's only one."""
    for name, value in wanted.items():
        found = row.get(name.replace("__", "."), [])
        assert found == (value if isinstance(value, list) else [value]), name


def compare_announcement(row, message):
    session = verifier.Session(message)
    key, ranges = session.key, session.destinations
    assert verifier.parse_identity(row["identity"][0]) == session.identity
    assert [ipaddress.ip_address(a).packed for a in row.get("destination.address", [])] == [
        d.address for d in ranges
    ]
    assert ipaddress.ip_address(row["service.address"][0]).packed == session.time_address
    assert message.endswith(signer.sized(row["signature"][0]))
    assert signer.sized(row["key"][0]) in message
    expect(row, identity__key=session.identity, identity__period=session.period)
    expect(row, not_before=session.not_before, not_after=session.not_after)
    expect(row, flags__unbound=not session.binds, flags__offline=session.offline)
    expect(row, flags__wide=session.node_size == 32, scheme=session.scheme, degree=session.degree)
    expect(row, pattern=session.pattern[:3], seal__pieces=session.pattern[3])
    expect(row, seal__distance=session.pattern[4], algorithm=session.algorithm)
    expect(row, service__key=session.service_key, service__port=session.time_port)
    expect(row, destinations=len(ranges), destination__first=[d.first for d in ranges])
    expect(row, destination__last=[d.last for d in ranges])
    expect(row, destination__length=[129 - d.size.bit_length() for d in ranges])
    if session.algorithm == verifier.EFFS:
        expect(row, effs__bits=8 * key.width, effs__k=key.k, effs__t=key.t)
        expect(row, effs__n=key.n.to_bytes(key.width), effs__v=struct.pack(f"!{key.k}H", *key.v))
    else:
        expect(row, hors__id=key.id, hors__origin=key.origin, hors__epoch_ns=key.T)
        expect(row, hors__epochs=key.P, hors__lanes=key.E, hors__burst=key.B)
    return session


def compare_signature(row, session, signature):
    expect(row, signature=signature)
    if session.algorithm == verifier.EFFS:
        size = session.key.k * session.key.t // 8
        numbers = pieces_of(signature[size:], session.key.width)
        expect(row, effs__challenge=signature[:size], effs__y=numbers[::2], effs__x=numbers[1::2])
    else:
        expect(row, hors__epoch=int.from_bytes(signature[:4]), hors__salt=signature[4:20])
        expect(row, hors__value=pieces_of(signature[20:], 10))


def compare_proof(row, session, datagram, data):
    """For all that has a proof's header."""
    proof = verifier.Proof(data)
    fields, kind = proof.fields, proof.kind
    expect(row, kind=kind, stream=proof.stream, block=proof.block, time=proof.time)
    if kind <= EACH:
        proof.read_body(session, datagram.bound(session))
        compare_signature(row, session, proof.signature)
        expect(row, sequence=proof.sequence)
        if kind != EACH:
            path = pieces_of(data[50 + len(proof.signature) :], session.node_size)
            expect(row, count=proof.count, salt=proof.salt, index=proof.index, node=path)
    elif kind in SHARED:
        held = deferred_verifier.Shares(proof, b"datagram" if kind == SAIDA else b"")
        expect(row, index=held.index, share__last=held.family[2], share__k=held.k)
        expect(row, share=list(held.shares.values()))
        expect(row, node=pieces_of(data[33 if kind == SAIDA else 35 : fields.at], 10))
        if kind == SAIDA:
            expect(row, sequence=proof.block + held.index)
        else:
            expect(row, share__first=min(held.shares), share__carried=len(held.shares))
    elif kind in (MANIFEST, SEAL):
        expect(row, count=fields.number(2), salt=[fields.take(16)] if kind == MANIFEST else [])
        expect(row, port=fields.number(2))
        compare_signature(row, session, fields.take(session.key.signature_size))
    else:
        index = fields.number(1)
        expect(row, index=index, sequence=proof.block + index, randomizer=fields.take(16))
    if kind == MANIFEST:
        expect(row, entry=pieces_of(data[fields.at :], session.node_size))
    elif SAIDA < kind <= SEAL:
        links = deferred_verifier.read_links(fields, session)
        expect(row, link__index=[i for i, _ in links], link__digest=[d for _, d in links])


def compare_service(row, kind, body):
    if kind == PIECE:
        expect(row, hors__epoch=int.from_bytes(body[:4]), index=body[4])
        expect(row, share=body[5:-64], signature=body[-64:])
    elif kind == BEACON:
        expect(row, hors__epoch=int.from_bytes(body[:4]), hors__salt=body[4:])
    elif kind == DIGESTS:
        expect(row, listed=pieces_of(body[:-180], 8), signature=body[-180:])
    elif kind == REQUEST:
        expect(row, sync__nonce=body[:32], sync__padding=body[32:])
    else:
        expect(row, sync__time=int.from_bytes(body[:8]), sync__root=body[8:40])
        expect(row, signature=body[40:104], index=body[104], node=pieces_of(body[105:], 32))


def compare(records):
    """Checks each packet's fields against the reference's reading of it, and returns them."""
    rows, sessions, assembly = dissect(records), {}, verifier.Assembly()
    for number, ((_, frame), row) in enumerate(zip(records, rows, strict=True), 1):
        datagram = verifier.Datagram(frame[14:])
        message, is_control = datagram.payload, CONTROL_PORT in (datagram.sport, datagram.dport)
        try:
            data = message[4:] if is_control else datagram.proof()
        except Refused:
            assert outcome(row) == "absent", number
            continue
        assert outcome(row) == "clean", number
        kind, name = data[1], data[2:10]
        expect(row, version=1, kind=kind, session=name)
        if kind == PART:
            assert message[17:] == b"".join(row["part.digest"] + row["part.chunk"])
            expect(row, index=message[16])
            message = assembly.add(message)
        if kind in (ANNOUNCEMENT, PART):
            if message and name not in sessions:
                sessions[name] = compare_announcement(row, message), number
            continue
        session, announced = sessions[name]
        expect(row, announced_in=announced, identity=rows[announced - 1]["identity"])
        if kind > ANNOUNCEMENT:
            compare_service(row, kind, message[14:])
            continue
        compare_proof(row, session, datagram, data)
        if datagram.has_option():
            area = datagram.surplus[len(message) % 2 :]
            expect(row, pad=[0] * (len(message) % 2), ocs=int.from_bytes(area[:2]))
            expect(row, option__kind=0x7F, option__length=len(area) - 2, option__exid=0xF516)
        elif not is_control:
            expect(row, footer__size=len(data), magic="FSIG")
    return rows


def test_every_field_of_the_python_signers(genuine):
    rows = compare(timed(sum(genuine, [])))
    plant = Authority("plant")
    certificate = plant.certify(STUDIO, ("239.1.0.0/16", 5004), sources=["10.0.0.1"])
    messages = certificate, *plant.revoke(7, STUDIO)
    rows += dissect(timed(TEMPLATES[4].replace(dport=4780, payload=m) for m in messages))
    assert {name for name, _ in FIELDS} - set().union(*rows) == {"undivided"}


def test_every_scheme_of_flowsig_sign(run, tmp_path, key):
    tool, records = Tool(run, tmp_path, key), []
    for number, options in enumerate(
        [
            "tree --degree 4 --levels 2",
            "star --trailer payload",
            "each",
            "manifest --node-size 32",
            "saida",
            "emss --signature-packet erasure",
            "augchain --trailer payload",
            "piggyback",
        ]
    ):
        plain = timed(packets(19, version=(4, 6)[number % 2]), gap=10_000)
        records += tool.sign(plain, "--block-size", "16", "--scheme", *options.split())
    rows = [row for row in compare(records) if row["found"]]
    assert {row["kind"][0] for row in rows} >= {*range(1, 11), PART}
    assert {text for row in rows for text in row.get("identity", [])} == {key}


def outcomes(start, cases, *options):
    """Dissects {name: packet} after the packets `start`."""
    rows = dissect(timed([*start, *cases.values()]), *options, values=False)
    return dict(zip(cases, map(outcome, rows[len(start) :]), strict=True))


def test_marks_the_trailers_that_a_receiver_counts_as_malformed():
    tree, twin, each = Session(STUDIO), Session(STUDIO), Session(STUDIO, EACH)
    hors = hors_session()
    victim = forgeries.Victim(tree.sign(packets(5, 21))[2], tree, twin)
    table = forgeries.flatten(forgeries.ANY_SCHEME, forgeries.TREES)
    cases = {name: (counter, alter(victim)) for name, (counter, alter) in table.items()}
    cases |= {f"footer-{name}": case for name, case in forgeries.bad_footers(victim.packet).items()}
    alone = each.sign(packets(1))[0]
    cases["each-overflows"] = "malformed", alone.with_proof(block=2**64 - 1)
    cases["each-just-fits"] = "forged", alone.with_proof(block=2**64 - 2)
    one_node = victim.inner(index=5, path=victim.path[:16])
    cases["index-is-count-and-path-fits"] = "malformed", one_node
    short = hors.sign(packets(1), sign=hors.key.signer(5))[0]
    cases["long-form"] = "malformed", short.with_options(option(bytes(short.proof), long=True))
    meaning = {"malformed": "malformed", "forged": "clean", "unsigned": "absent"}
    wanted = {name: meaning[counter] for name, (counter, _) in cases.items()}
    # With no UDP length there is no trailer to find, and Wireshark marks that itself.
    wanted |= dict.fromkeys(["udp-length-past-packet", "udp-length-7", "udp-length-0"], "absent")
    start = announce(tree) + announce(twin) + announce(each) + announce(hors)
    assert outcomes(start, {name: packet for name, (_, packet) in cases.items()}) == wanted


def changed(packet, at, *values):
    """A control packet with other bytes from `at` on."""
    data = packet.payload
    return packet.replace(payload=data[:at] + bytes(values) + data[at + len(values) :])


def grown(packet, size):
    data = packet.payload
    return packet.replace(payload=data + bytes(size) if size > 0 else data[:size])


def test_marks_malformed_control_messages():
    tree, emss, hors = Session(STUDIO), Session(STUDIO, EMSS), hors_session()
    saida = Session(STUDIO, SAIDA, pattern=bytes([1, 3, 0, 0, 0]))
    big = Session(STUDIO, key=signer.key(4096), identity_key=b"\x01\x02" + bytes(600))
    manifests = forgeries.bad_manifests(tree, tree, packets(3), 1)
    cases = {name: control(m) for name, m in forgeries.bad_announcements(STUDIO).items()}
    cases |= {f"manifest/{name}": control(bytes(m)) for name, m in manifests.items()}
    # These take a clock, a trusted key or arithmetic to refuse.
    clean = """over far-ahead offline untrusted signed-by-another signature-altered signature-short
        body-altered key-v-one key-v-composite key-v-repeated key-v-unsorted key-v-jacobi""".split()
    faults = "version", "kind", "count-", "byte-after", "sequence-", "cut-"
    clean += [f"manifest/{name}" for name in manifests if not name.startswith(faults)]

    piece, beacon, request, reply, digests = hors_messages(hors)
    linked, seal = deferred_signer.graph(emss, packets(2))[1:]
    sealing = deferred_signer.graph(emss, packets(1), pieces=2)[1]
    carrier = deferred_signer.saida(saida, packets(4), carriers=1)[-1]
    stray = changed(carrier, 6, *bytes(8))
    part, lanes = announce(big)[0], hors.key.public[:-2] + bytes([54, 1])
    cases |= {
        "no-magic": changed(beacon, 0, 0),
        "empty": control(b""),
        "too-long-to-go-whole": control(big.message),
        "hors-lanes": control(Session(STUDIO, algorithm=2, public_key=lanes).message),
        "hors-with-saida": control(hors_session(SAIDA).message),
        "part-digest": changed(part, 17, part.payload[17] ^ 1),
        "part-index": changed(part, 16, 2),
        "part-of-too-much": control(signer.parts(bytes(16385))[0]),
        "part-long": grown(part, 1),
        "seal-count": changed(seal, 34, 1, 1),
        "seal-link-cut": grown(seal, -1),
        "seal-128-links": grown(seal, 126 * 17),
        "seal-of-a-tree": changed(seal, 6, *tree.id),
        "link-cut": linked.with_proof(path=linked.proof.path[:-1]),
        "carrier-index": changed(stray, 34, 5),
        "carrier-k-zero": changed(stray, 36, 0),
        "carrier-k-too-large": changed(stray, 36, 255),
        "carrier-carries-none": changed(stray, 38, 0),
        "carrier-past-255": changed(stray, 37, 255, 3),
        "carrier-k-over-m": changed(carrier, 36, 3),
        "carrier-share-size": grown(carrier, 1),
        "carrier-17-pieces": changed(sealing, 36, 17),
        "carrier-of-a-tree": changed(sealing, 6, *tree.id),
        "piece-epoch": changed(piece, 14, 0, 0, 0, 24),
        "piece-index": changed(piece, 18, 18),
        "piece-short": grown(piece, -1),
        "piece-of-effs": changed(piece, 6, *tree.id),
        "beacon-long": grown(beacon, 1),
        "digests-long": grown(digests, 1),
        "digests-none": grown(digests, -24),
        "digests-129": grown(digests, 126 * 8),
        "digests-of-effs": changed(digests, 6, *tree.id),
        "request-short": grown(request, -1),
        "reply-index": changed(reply, 118, 4),
        "reply-7-nodes": grown(reply, 5 * 32),
        "reply-long": grown(reply, 1),
    }
    unchanged = [stray, carrier, sealing, part, seal, grown(seal, 125 * 17), linked, piece, reply]
    cases |= dict(enumerate(unchanged))
    clean += range(len(unchanged))
    start = [packet for session in (tree, emss, saida, hors) for packet in announce(session)]
    assert outcomes(start, cases) == {n: "clean" if n in clean else "malformed" for n in cases}


def test_sizes_come_only_from_the_genuine_announcement():
    session = Session(STUDIO)
    packet, (whole,) = session.sign(packets(2))[1], announce(session)
    widened = changed(whole, 14 + 2 + 34 + 20, WIDE)
    records = timed([packet, widened, packet, whole, packet])
    rows = dissect(records)
    assert [*map(outcome, rows)] == ["unannounced", "malformed", "unannounced", "clean", "clean"]
    expect(rows[0], sequence=1, undivided=packet.proof.signature + packet.proof.path)
    assert outcome(dissect(records, "-2", "-Rudp")[0]) == "clean"


def test_finds_trailers_however_they_are_framed():
    session = Session(STUDIO)
    v4, v6 = (session.sign(packets(1, 1500, version))[0] for version in (4, 6))
    quoted = b"\x03\x03" + bytes(6) + v4.ip()[:-10]
    cases = {
        "link-padding": v4.ip() + bytes(4),
        "link-padding-6": v6.ip() + bytes(4),
        "tunnel": ip_packet("10.0.0.1", "10.0.0.9", v6.ip() + bytes(3), 41),
        "hop-by-hop": ip_packet(v6.src, v6.dst, b"\x11\0\x01\x04\0\0\0\0" + v6.udp(), 0),
        "icmp": ip_packet("10.0.0.9", "10.0.0.1", quoted, 1),
        "port-of-ptp": control(session.message, sport=319),
        "other-control-port": control(session.message, dport=9000),
        "unrelated-unicast": control(b"hello", dst="10.0.0.9"),
        "junk-to-ipv6-control": control(b"hello", src=v6.src, dst=v6.dst),
    }
    for name, packet in (("4", v4), ("6", v6)):
        cases[f"first-{name}"], cases[f"last-{name}"] = fragments(packet.ip(), 1600)
    wanted = dict.fromkeys(cases, "clean") | {"junk-to-ipv6-control": "malformed"}
    wanted |= dict.fromkeys(["icmp", "unrelated-unicast", "first-4", "first-6"], "absent")
    assert outcomes(announce(session), cases) == wanted

    wanted |= dict.fromkeys(["last-4", "last-6", "junk-to-ipv6-control"], "absent")
    settings = "ip.defragment:false", "ipv6.defragment:false", "flowsig.control_port:9000"
    assert outcomes(announce(session), cases, *(f"-o{s}" for s in settings)) == wanted


def test_snap_length_is_not_malformed(genuine):
    session = Session(STUDIO, EACH)
    start = announce(session)
    long = session.sign(packets(1, 600))[0]
    messages = [packet for packet in sum(genuine, []) if not packet.proof]
    rows = dissect(timed([*start, long], link=SLL2), link=SLL2, snap=len(start[0].ip()) + 20)
    assert [*map(outcome, rows)] == ["clean", "cut"]
    expect(rows[1], sequence=0)
    rows = dissect(timed(messages), snap=70, values=False)
    assert {*map(outcome, rows)} == {"cut", "absent"}


def test_summary_lines():
    session = Session(STUDIO, EACH)
    packet = session.sign(packets(1), block=7)[0]
    capture = pcap(timed([*announce(session), packet, packet.with_proof(version=2)]))
    lines = tshark(capture).splitlines()
    assert " FLOWSIG " in lines[0]
    assert lines[0].endswith(f" announcement, session {session.id.hex()}")
    assert lines[1].endswith(f" [flowsig each, session {session.id.hex()}, sequence 7]")
    assert lines[2].endswith(" [flowsig Malformed: unknown version 2]")


def with_bytes(packet, alter):
    """Alters the flowsig bytes, and keeps right what is around them."""
    if packet.proof:
        return packet.in_payload(alter(bytes(packet.proof)))
    return packet.replace(payload=alter(packet.payload))


def test_truncated_and_mutated(genuine):
    source = random.Random(int(os.environ.get("FLOWSIG_SEED", 1)))
    start, rest = genuine

    def mutate(data, reach):
        data = bytearray(data)
        for _ in range(source.randint(1, 3)):
            at = source.randrange(min(reach, len(data)))
            data[at] = source.choice([0, 1, 255, source.randrange(256)])
        return bytes(data)

    # One byte less, or any part of the start, is never a whole proof or message of these kinds.
    exact = start + [p for p in rest if p.proof and p.proof.kind <= EACH]
    cuts = [with_bytes(p, lambda d: d[:-1]) for p in exact]
    cuts += [with_bytes(p, lambda d: d[: source.randrange(1, len(d))]) for p in exact * 8]
    others = [with_bytes(p, lambda d: d[: source.randrange(60)]) for p in (start + rest) * 8]
    for packet in (start + rest) * 12:
        others += [with_bytes(packet, lambda d: mutate(d, source.choice([45, 100, 2000])))]
        others += [packet.ip()[:1] + mutate(packet.ip()[1:], 110)]
    found = [*map(outcome, dissect(timed(start + cuts + others + rest), values=False))]
    assert set(found[len(start) :][: len(cuts)]) == {"malformed"}
    assert set(found) >= {"malformed", "unannounced", "clean", "absent"}
    assert set(found[-len(rest) :]) == {"clean"}
