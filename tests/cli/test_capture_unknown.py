# SPDX-License-Identifier: GPL-2.0
"""Control messages that flowsig verify does not know. The Python reference must agree."""

import random
import time

import pytest
from captures import TEMPLATES, YEARS_AGO, Tool, failures, is_control, packets, timed
from reference import deferred_verifier, signer
from reference.packet import CONTROL_PORT
from reference.signer import HOUR, SECOND
from reference.verifier import Refused

STUDIO = signer.Identity("studio")
SESSION = signer.Session(STUDIO, not_before=YEARS_AGO - HOUR, not_after=YEARS_AGO + HOUR)
VERSION_AT, KIND_AT = 46, 47
BODY = random.Random(0).randbytes(1200)
UNKNOWN = {
    "shortest": b"\x01\xc8" + SESSION.id,
    "of a loaded session": b"\x01\xff" + SESSION.id + BODY,
    "of no session": b"\x01\x40" + BODY,
    "zeros": b"\x01\x0b" + bytes(300),
    "a proof's kind": b"\x01\x01" + SESSION.id + BODY,
    "a unicast kind": b"\x01\x83" + SESSION.id + bytes(306),
    "later version": b"\x02" + SESSION.message[5:],
    "later version alone": b"\xff",
}
MALFORMED = {
    "magic alone": b"",
    "no kind": b"\x01",
    "short session id": b"\x01\xc8" + bytes(7),
    "kind 0": b"\x01\x00" + BODY,
    "version 0": b"\x00\xc8" + BODY,
}


@pytest.fixture
def tool(run, tmp_path):
    return Tool(run, tmp_path, STUDIO.text)


def control(message):
    return TEMPLATES[4].replace(dport=CONTROL_PORT, payload=message)


def around(message):
    first, second = SESSION.sign(packets(2), when=YEARS_AGO)
    return timed([control(SESSION.message), first, control(b"FSIG" + message), second])


def by_python(key, records, now):
    """The packets verified, and the control messages unknown and refused."""
    python, refused = deferred_verifier.Receiver(key, tolerance=60 * SECOND), 0
    python.offline = True
    for _, frame in records:
        try:
            python.take(frame[14:], now)
        except Refused:
            refused += 1
    return python.verdicts.count("verified"), python.control_unknown, refused


def totals(report):
    return report["counters"]["verified"], report["control_unknown"], report["control_refused"]


def changed(record, at, bit):
    when, frame = record
    return when, frame[:at] + bytes([frame[at] ^ bit]) + frame[at + 1 :]


@pytest.mark.parametrize("name", UNKNOWN)
def test_unknown_is_ignored_and_counted(tool, name):
    records = around(UNKNOWN[name])
    report = tool.verify(records + timed(packets(1, dport=5005)))
    assert totals(report) == by_python(STUDIO.text, records, YEARS_AGO) == (2, 1, 0)
    assert (report["control_received"], report["failed"], len(report["written"])) == (2, 0, 2)
    assert "unknown kind or version: 1 ignored\ngood: 2 verified" in tool.text(records).stdout


@pytest.mark.parametrize("name", MALFORMED)
def test_malformed_still_fails(tool, name):
    records = around(MALFORMED[name])
    report = tool.verify(records, status=1)
    assert totals(report) == by_python(STUDIO.text, records, YEARS_AGO) == (2, 0, 1)
    assert failures(report) == [(3, "malformed")]
    assert "ignored" not in tool.text(records).stdout


def test_unknown_alone_is_not_good(tool):
    records = timed([control(b"FSIG" + UNKNOWN["shortest"])])
    assert totals(tool.verify(records, status=1)) == (0, 1, 0)


@pytest.mark.parametrize("at", [VERSION_AT, KIND_AT])
@pytest.mark.parametrize(
    "scheme, kind",
    [
        ("tree", 133),
        ("manifest", 133),
        ("manifest", 4),
        ("emss", 9),
        ("emss --signature-packet erasure", 10),
    ],
)
def test_needed_message_made_unknown_fails_its_packets(run, tmp_path, key, scheme, kind, at):
    tool = Tool(run, tmp_path, key)
    signed = tool.sign(timed(packets(4)), "--scheme", *scheme.split())
    needed = [record for record in signed if is_control(record[1]) and record[1][KIND_AT] == kind]
    records = [changed(record, at, 0x40) if record in needed else record for record in signed]
    report = tool.verify(records, status=1)
    assert totals(report) == (0, len(needed), 0)
    assert by_python(key, records, time.time_ns())[:2] == (0, len(needed))
    data = [number for number, (_, frame) in enumerate(signed, 1) if not is_control(frame)]
    assert [number for number, _ in failures(report)] == data


@pytest.mark.parametrize("at", [VERSION_AT, KIND_AT])
@pytest.mark.parametrize("bit", [1 << n for n in range(8)])
def test_altered_manifest_does_not_make_its_stream_unrelated(tool, at, bit):
    """The session lists no destinations, so only the manifest says that port 5006 is signed."""
    sent, good = packets(2, dport=5006), SESSION.sign(packets(1), when=YEARS_AGO)
    manifest = SESSION.manifest(sent, stream=2, when=YEARS_AGO)
    records = timed([control(SESSION.message), *good, manifest, *sent])
    assert totals(tool.verify(records)) == (3, 0, 0)
    records[2] = changed(records[2], at, bit)
    report = tool.verify(records, status=1)
    expected = (
        [(3, "malformed")] if report["control_refused"] else [(4, "unsigned"), (5, "unsigned")]
    )
    assert failures(report) == expected
