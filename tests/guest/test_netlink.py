# SPDX-License-Identifier: GPL-2.0
"""A malformed request is refused with a reason, is counted, and changes nothing."""

import math
import random
import re
import struct
import time

import pytest
from harness import direct
from harness.direct import u8, u16, u32, u64
from harness.frames import packed
from harness.netlink import Attr, Cmd, Netlink, Refused, pack
from reference import hors_signer

SECOND = 10**9
# The kernel's attribute parser logs these two, at a limited rate, for any netlink family.
PARSER_NOTICE = re.compile(
    r"netlink: .*(has an invalid length|bytes leftover after parsing)"
    r"|_*(validate_nla|nla_validate_parse): \d+ callbacks suppressed"
)


def group(address="ff3e::1", length=128, first=5004, last=5004):
    return packed(address) + struct.pack("B3xHH", length, first, last)


def effs_key():
    """A well-formed public key. Every v has Jacobi symbol +1, because n is 1 modulo 8v."""
    primes = [p for p in range(2, 720) if all(p % q for q in range(2, p))][:128]
    step = 8 * math.prod(primes)
    n = (3 << 2046) // step * step + 1
    return struct.pack("!HBB256s128H", 2048, 128, 1, n.to_bytes(256, "big"), *primes)


def requests():
    """Valid requests, in an order that works. Each attribute in them is required."""
    now = time.time_ns()
    flow = {Attr.NAME: b"tv\0", Attr.DIRECTION: u8(1)}
    port = {Attr.CONTROL_PORT: u16(4780)}
    session = {
        Attr.DIRECTION: u8(1),
        Attr.HASH: b"h" * 32,
        Attr.IDENTITY: b"i" * 32,
        Attr.SCHEME: u8(1),
        Attr.DEGREE: u16(2),
        Attr.SIGNATURE: u8(1),
        Attr.PUBLIC_KEY: KEY,
        Attr.NOT_BEFORE: u64(now),
        Attr.NOT_AFTER: u64(now + 3600 * SECOND),
        Attr.HORIZON: u64(now),
    }
    sign = {Attr.DIRECTION: u8(0), Attr.ANNOUNCE_INTERVAL_US: u32(250_000)}
    return {
        "sign": (Cmd.FLOW_SET, flow | port | sign),
        "verify": (Cmd.FLOW_SET, flow | port | {Attr.MAX_AGE_US: u32(5_000_000)}),
        "signing": (Cmd.SESSION_ADD, direct.signing(direct.new_session(), "tv")),
        "mode": (Cmd.FLOW_MODE, {Attr.NAME: b"tv\0", Attr.MODE: u8(1)}),
        "session": (Cmd.SESSION_ADD, session),
        "session_del": (Cmd.SESSION_DEL, {Attr.HASH: b"h" * 32}),
        "flow_del": (Cmd.FLOW_DEL, flow),
    }


def timed_requests(netlink):
    """As requests(), for TV-HORS and time. Each comes after what it needs to have staged."""
    (info,) = netlink.request(Cmd.INFO_GET)
    chains = hors_signer.Chains(time.time_ns() - SECOND, epochs=36)
    session = hors_signer.session(direct.STUDIO, chains)
    named, staged = {Attr.HASH: session.hash}, {Attr.STAGED: b""}
    clock = {kind: info[kind] for kind in (Attr.RAW_TIME, Attr.GENERATION)}
    signing = direct.session_attrs(session) | direct.flow_name("tv", 0) | staged | clock
    bound = {
        Attr.SYNC: u8(1),
        Attr.BOUND: info[Attr.WALL_TIME] + info[Attr.RAW_TIME] + u64(1000),
        Attr.GENERATION: info[Attr.GENERATION],
    }
    pacing = {Attr.PIECE_LEN: u16(100), Attr.PIECE_GAP_US: u32(2000)}
    checkpoint = u32(3)[::-1] + bytes(16 + 4 * 2560)
    return {
        "stage": (b"", Cmd.STAGE, {Attr.SIZE: u32(1), Attr.OFFSET: u32(0), Attr.DATA: b"x"}),
        "signing": (bytes(4 * 2576), Cmd.SESSION_ADD, signing | {Attr.ANNOUNCEMENT: b"x"}),
        "publish": (bytes(25600), Cmd.SESSION_PUBLISH, named | staged | pacing),
        "session": (b"", Cmd.SESSION_ADD, direct.verifying(session) | {Attr.CLOCK: u8(2)}),
        "checkpoint": (checkpoint, Cmd.SESSION_CHECKPOINT, named | staged),
        "bound": (b"", Cmd.SESSION_BOUND, named | bound),
    }


KEY = effs_key()
OPTIONAL = {
    "sign": {
        Attr.RELEASE: u8(2),
        Attr.MTU: u32(9000),
        Attr.MARK: u32(0x100000),
        Attr.BLOCK_PERIOD_US: u32(1000),
        Attr.BLOCK_SIZE: u32(8),
        Attr.TRAILER: u8(1),
        Attr.OVERSIZE: u8(1),
        Attr.COPIES: u8(6),
    },
    "verify": {
        Attr.RELEASE: u8(1),
        Attr.GROUPS: group(),
        Attr.CLOCK_ERROR_US: u32(1000),
        Attr.MODE: u8(1),
        Attr.TRUST: direct.trust(b"i" * 32),
        Attr.PORT_GUARD: b"",
        Attr.ALLOW_UNSIGNED: group("fd00::1"),
        Attr.UNBOUND: b"",
        Attr.VERIFY_LEVEL: u8(1),
        Attr.CLOCK: u8(2),
        Attr.SIGNATURES: u32(2),
        Attr.MODULUS: u16(3072),
        Attr.CLOCK_UNTRUSTED: b"",
        Attr.INTERFACES: b"eth0".ljust(16, b"\0") + b"e" * 15 + b"\0",
        Attr.SOURCES: group("fd00::1")[:20],
        Attr.FORWARD: b"",
        Attr.KEEP_PROOFS: b"",
        Attr.AUTHORITIES: b"a" * 32,
    },
    "signing": {Attr.LEAD_US: u32(1000)},
    "session": {
        Attr.UNBOUND: b"",
        Attr.WIDE: b"",
        Attr.BLAKE3: b"",
        Attr.PATTERN: bytes(5),
        Attr.GROUPS: group(),
        Attr.CLOCK: u8(1),
        Attr.CLOCK_ERROR_US: u32(1000),
    },
}


@pytest.fixture
def netlink(lab, kernel_log):
    yield lab.plain.netlink
    lab.plain.netlink.request(Cmd.FLUSH)
    assert not [line for line in kernel_log.warnings() if not PARSER_NOTICE.match(line)]


def expect_refusal(netlink, cmd, attrs):
    def state():
        return netlink.flows(), netlink.sessions()

    before, count = state(), netlink.net_counters()["netlink_refused"]
    with pytest.raises(Refused) as refusal:
        netlink.request(cmd, attrs)
    assert refusal.value.text, f"no reason given for {cmd!r} with {attrs}"
    assert netlink.net_counters()["netlink_refused"] == count + 1, refusal.value.text
    assert state() == before


FAULTS = {
    "missing": lambda attrs, kind: {k: v for k, v in attrs.items() if k != kind},
    "empty": lambda attrs, kind: attrs | {kind: b""},
    "short": lambda attrs, kind: attrs | {kind: attrs[kind][:-1]},
    "long": lambda attrs, kind: attrs | {kind: attrs[kind] + b"x" * 70},
}


@pytest.mark.parametrize("fault", FAULTS)
def test_each_required_attribute(netlink, fault):
    for cmd, attrs in requests().values():
        for kind in attrs:
            # The module sends an announcement on as it is, so any length in range will do.
            if kind != Attr.ANNOUNCEMENT or fault in ("missing", "empty"):
                expect_refusal(netlink, cmd, FAULTS[fault](attrs, kind))
        netlink.request(cmd, attrs)


def test_each_optional_attribute(netlink):
    for name, optional in OPTIONAL.items():
        cmd, attrs = requests()[name]
        attrs |= optional
        for kind, value in optional.items():
            for fault in ("short", "long") if value else ("long",):
                expect_refusal(netlink, cmd, FAULTS[fault](attrs, kind))
        netlink.request(cmd, attrs)
        if cmd == Cmd.FLOW_SET:
            assert attrs.items() <= netlink.flows()["tv", name].items()


def test_every_attribute_is_tried(netlink):
    tried = [attrs for _, attrs in requests().values()] + list(OPTIONAL.values())
    replies = {Attr.UNSPEC, Attr.PAD, Attr.API_VERSION, Attr.MARK_MASK, Attr.COUNTERS}
    replies |= {Attr.WALL_TIME, Attr.READY, Attr.SOURCE, Attr.IFINDEX, Attr.LOADED}
    tried += [attrs for _, _, attrs in timed_requests(netlink).values()]
    replies |= {Attr.ADDED_BYTES, Attr.DELAY_US, Attr.STREAM, Attr.UNANNOUNCED_US}
    replies |= {Attr.CONTROL_AGE_MS, Attr.NO_FORK_NOTICE}
    tried.append({Attr.GRANTS, Attr.REVOCATIONS})  # in test_fleet.py
    assert set().union(*tried) == set(Attr) - replies


def test_attributes_that_do_not_belong(netlink):
    for cmd, attrs in requests().values():
        expect_refusal(netlink, cmd, attrs | {999: u32(1)})
        expect_refusal(netlink, cmd, attrs | {Attr.COUNTERS: u64(1)})
        expect_refusal(netlink, cmd, pack(attrs) + struct.pack("HH", 200, Attr.NAME))
        netlink.request(cmd, attrs)


@pytest.mark.parametrize(
    ("name", "changes"),
    {
        "sign": [
            (Attr.RELEASE, u8(3)),
            (Attr.KEEP_PROOFS, b""),
            (Attr.FORWARD, b""),
            (Attr.INTERFACES, b""),
            (Attr.INTERFACES, bytes(16)),
            (Attr.INTERFACES, b"e" * 16),
            (Attr.INTERFACES, b"eth0\0"),
            (Attr.INTERFACES, b"eth\0000".ljust(16, b"\0")),
            (Attr.INTERFACES, b"e".ljust(16, b"\0") * 65),
            (Attr.SOURCES, group(length=129)[:20]),
            (Attr.SOURCES, group()[:19]),
            (Attr.SOURCES, group()[:20] * 257),
            (Attr.MTU, u32(1279)),
            (Attr.MTU, u32(65536)),
            (Attr.OFFSET, u32(0)),
            (Attr.SIZE, u32(1)),
            (Attr.NAME, b"\0"),
            (Attr.DIRECTION, u8(2)),
            (Attr.CONTROL_PORT, u16(0)),
            (Attr.BLOCK_SIZE, u32(0)),
            (Attr.BLOCK_SIZE, u32(1025)),
            (Attr.BLOCK_PERIOD_US, u32(9)),
            (Attr.BLOCK_PERIOD_US, u32(1_000_001)),
            (Attr.ANNOUNCE_INTERVAL_US, u32(9_999)),
            (Attr.ANNOUNCE_INTERVAL_US, u32(60_000_001)),
            (Attr.TRAILER, u8(2)),
            (Attr.OVERSIZE, u8(2)),
            (Attr.COPIES, u8(0)),
            (Attr.COPIES, u8(7)),
            (Attr.MARK, u32(0)),
            (Attr.MARK, u32(1)),
            (Attr.MAX_AGE_US, u32(5_000_000)),
        ],
        "verify": [
            (Attr.RELEASE, u8(2)),
            (Attr.MTU, u32(1500)),
            (Attr.MAX_AGE_US, u32(999)),
            (Attr.MAX_AGE_US, u32(600_000_001)),
            (Attr.CLOCK_ERROR_US, u32(600_000_001)),
            (Attr.MODE, u8(2)),
            (Attr.CLOCK, u8(3)),
            (Attr.GROUPS, group()[:-1]),
            (Attr.GROUPS, group("fd00::1")),
            (Attr.GROUPS, group(length=129)),
            (Attr.GROUPS, group(length=64)),
            (Attr.GROUPS, group(first=9, last=8)),
            (Attr.GROUPS, b"".join(group(first=p, last=p) for p in range(1, 1026))),
            (Attr.ALLOW_UNSIGNED, group(length=129)),
            (Attr.COPIES, u8(3)),
            (Attr.TRUST, bytes(63)),
            (Attr.TRUST, bytes(52) + u32(0x80) + u64(1)),
            (Attr.BLOCK_SIZE, u32(8)),
        ],
        "session": [
            (Attr.CLOCK, u8(3)),
            (Attr.CLOCK_ERROR_US, u32(600_000_001)),
            (Attr.SIGNATURE, u8(2)),
            (Attr.SCHEME, u8(0)),
            (Attr.SCHEME, u8(200)),
            (Attr.DEGREE, u16(1)),
            (Attr.PATTERN, b"\x01" + bytes(4)),
            (Attr.DEGREE, u16(1025)),
            (Attr.SIGNATURE, u8(200)),
            (Attr.NOT_AFTER, u64(1)),
            (Attr.PUBLIC_KEY, b"\x04\x00" + KEY[2:]),
            (Attr.PUBLIC_KEY, KEY[:259] + b"\0" + KEY[260:]),
            (Attr.SECRET_KEY, bytes(64)),
            (Attr.NOT_BEFORE, u64(2**63)),
            (Attr.NOT_AFTER, u64(2**63)),
            (Attr.PUBLIC_KEY, bytes(60 * 1024 + 1)),
        ],
        "signing": [
            (Attr.NAME, b"radio\0"),
            (Attr.LEAD_US, u32(60_000_001)),
            (Attr.ANNOUNCEMENT, bytes(16385)),
            (Attr.SECRET_KEY, b"\x01" + bytes(33184)),
            (Attr.HORIZON, u64(1)),
            (Attr.RAW_TIME, u64(1)),
            (Attr.STAGED, b""),
        ],
    }.items(),
    ids=["sign", "verify", "session", "signing"],
)
def test_values_out_of_range(netlink, name, changes):
    netlink.request(*requests()["sign"])
    netlink.request(*requests()["verify"])
    cmd, attrs = requests()[name]
    for kind, value in changes:
        expect_refusal(netlink, cmd, attrs | {kind: value})
    netlink.request(cmd, attrs)


@pytest.mark.parametrize("fault", FAULTS)
def test_each_attribute_of_timed_requests(netlink, fault):
    netlink.request(*requests()["sign"])
    for upload, cmd, attrs in timed_requests(netlink).values():
        for kind in attrs:
            faulty = FAULTS[fault](attrs, kind)
            if faulty != attrs and (kind, fault) not in (
                (Attr.ANNOUNCEMENT, "long"),
                (Attr.CLOCK, "missing"),
            ):
                netlink.stage(upload)
                expect_refusal(netlink, cmd, faulty)
        netlink.stage(upload)
        netlink.request(cmd, attrs)


def test_timed_values_out_of_range(netlink):
    netlink.request(*requests()["sign"])
    valid = timed_requests(netlink)
    key, bound = valid["session"][2][Attr.PUBLIC_KEY], valid["bound"][2][Attr.BOUND]
    shapes = [(399_999, 36, 4, 1), (SECOND + 1, 36, 4, 1), (SECOND, 4, 4, 1), (SECOND, 36, 4, 3)]
    shapes += [(SECOND, 2**23 + 1, 4, 1), (SECOND, 99, 54, 1)]
    keys = [key[:24] + struct.pack("!IIBB", *shape) for shape in shapes]
    keys = [(Attr.PUBLIC_KEY, bad) for bad in [*keys, key[:16] + b"\x80" + key[17:]]]
    unknown, generation = (Attr.HASH, bytes(32)), (Attr.GENERATION, u32(2**31))
    changes = {
        "stage": [(Attr.SIZE, u32(0)), (Attr.SIZE, u32(2**26 + 1)), (Attr.OFFSET, u32(2**32 - 1))],
        "signing": [*keys, generation, (Attr.RAW_TIME, u64(2**63)), (Attr.SECRET_KEY, b"x")],
        "publish": [
            unknown,
            *((Attr.PIECE_LEN, u16(size)) for size in (0, 80, 101, 1280)),
            *((Attr.PIECE_GAP_US, u32(gap)) for gap in (9, 1_000_001)),
        ],
        "session": keys,
        "checkpoint": [unknown],
        "bound": [
            unknown,
            generation,
            (Attr.SYNC, u8(6)),
            *((Attr.BOUND, bound[:at] + u64(2**63) + bound[at + 8 :]) for at in (0, 8, 16)),
        ],
    }
    for name, (upload, cmd, attrs) in valid.items():
        for kind, value in [*changes[name], (Attr.LOADED, b""), (Attr.MODE, u8(0))]:
            netlink.stage(upload)
            expect_refusal(netlink, cmd, attrs | {kind: value})
        uploads = [upload[:-1], upload + b"x"] if upload else []
        if name == "checkpoint":
            uploads += [m.to_bytes(4) + upload[4:] for m in (2, 36)]
        for bad in uploads:
            netlink.stage(bad)
            expect_refusal(netlink, cmd, attrs)
        netlink.stage(upload)
        netlink.request(cmd, attrs)
        if upload:
            expect_refusal(netlink, cmd, attrs)


def test_timed_requests_for_a_plain_session(netlink):
    netlink.request(*requests()["session"])
    for name in "publish", "checkpoint", "bound":
        upload, cmd, attrs = timed_requests(netlink)[name]
        netlink.stage(upload)
        expect_refusal(netlink, cmd, attrs | {Attr.HASH: b"h" * 32})


def test_an_upload_is_whole_in_order_and_one_sockets(lab, netlink):
    valid = timed_requests(netlink)
    netlink.request(*valid["session"][1:])
    upload, *checkpoint = valid["checkpoint"]
    with lab.plain.entered():
        other = lab.closing(Netlink())

    def part(start, end, size=None):
        place = {Attr.SIZE: u32(size or len(upload)), Attr.OFFSET: u32(start)}
        return Cmd.STAGE, place | {Attr.DATA: upload[start:end]}

    netlink.request(*part(0, 100))
    for wrong in part(99, 200), part(101, 200), part(100, 200, size=200):
        expect_refusal(netlink, *wrong)
    expect_refusal(other, *part(100, 200))
    expect_refusal(netlink, *checkpoint)
    netlink.stage(upload, step=1000)
    expect_refusal(other, *checkpoint)
    netlink.request(*checkpoint)

    # It may be a secret, so even a request that does not parse uses it up.
    netlink.stage(upload)
    expect_refusal(netlink, checkpoint[0], {Attr.MARK: u32(1)} | checkpoint[1])
    expect_refusal(netlink, *checkpoint)


def test_unknown_flow_and_shared_destination(netlink):
    expect_refusal(netlink, *requests()["flow_del"])
    expect_refusal(netlink, *requests()["mode"])
    cmd, attrs = requests()["verify"]
    attrs[Attr.GROUPS] = group()
    netlink.request(cmd, attrs)
    expect_refusal(netlink, cmd, attrs | {Attr.NAME: b"radio\0"})


def test_random_damage(netlink):
    rng, refusals = random.Random(1), 0
    before = netlink.net_counters()["netlink_refused"]
    whole = [(cmd, attrs | OPTIONAL.get(name, {})) for name, (cmd, attrs) in requests().items()]
    for cmd, attrs in whole * 60:
        damaged = bytearray(pack(attrs))
        for _ in range(rng.randint(1, 3)):
            # Mostly at the front, or a secret key would take it all.
            damaged[rng.randrange(min(len(damaged), rng.choice([100, 1000, 65536])))] ^= (
                1 << rng.randrange(8)
            )
        try:
            netlink.request(cmd, bytes(damaged))
        except Refused as refusal:
            assert refusal.text, f"no reason given for {cmd!r} with {damaged.hex()}"
            refusals += 1
    assert refusals > 100
    assert netlink.net_counters()["netlink_refused"] == before + refusals
