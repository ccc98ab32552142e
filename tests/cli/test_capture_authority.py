# SPDX-License-Identifier: GPL-2.0
"""`flowsig verify --authority`, the Python reference and the dissector, on the same packets."""

import json
import time

import pytest
from captures import MS, Tool, packets, pcap, timed
from reference import signer, verifier
from reference.authority_signer import CERTIFICATES, LISTS, Authority, pem
from reference.fields import Refused
from reference.packet import CONTROL_PORT
from reference.signer import HOUR
from test_authority import ssh_key
from tshark import dissect, outcome

PLANT, RIVAL = Authority("plant"), Authority("rival")
CAM, OTHER = signer.Identity("cam"), signer.Identity("other")
GROUP = "239.1.0.0/16", 5004
DATA = packets(4)


def good(**terms):
    return PLANT.certify(CAM, GROUP, **terms)


def altered(message, at):
    return message[:at] + bytes([message[at] ^ 1]) + message[at + 1 :]


def spoilt_list(index, at):
    messages = PLANT.revoke(1, CAM, others=40)
    messages[index] = altered(messages[index], at)
    return messages


# What comes ahead of the announcement, and whether the packets then verify.
CASES = {
    "certified": (lambda: [good()], True),
    "its source": (lambda: [good(sources=["fd00::/8", "10.0.0.0/24"])], True),
    "renewed": (lambda: [good(), good(life=(-9 * HOUR, -HOUR))], True),
    "another key revoked": (lambda: [good(), *PLANT.revoke(1, OTHER, others=99)], True),
    "revoked by a stranger": (lambda: [good(), *RIVAL.revoke(1, CAM)], True),
    "taken off the list": (lambda: [good(), *PLANT.revoke(1, CAM), *PLANT.revoke(2)], True),
    "a list with an altered head": (lambda: [good(), *spoilt_list(0, 22)], True),
    "a list with an altered part": (lambda: [good(), *spoilt_list(2, 20)], True),
    "a list signed as a certificate": (
        lambda: [good(), *PLANT.revoke(1, CAM, namespace=CERTIFICATES)],
        True,
    ),
    "ended ones replayed": (
        lambda: [
            good(life=(-99 * HOUR, HOUR)),
            *(good(life=(-n * HOUR, -1)) for n in range(1, 12)),
        ],
        True,
    ),
    "revoked behind the heads of other lists": (
        lambda: [
            good(),
            PLANT.revoke(21, OTHER, others=99)[0],
            *(PLANT.revoke(n, OTHER, others=99)[0] for n in range(1, 20)),
            *PLANT.revoke(20, CAM, others=99),
        ],
        False,
    ),
    "no certificate": (list, False),
    "another group": (lambda: [PLANT.certify(CAM, ("239.2.0.0/16", 5004))], False),
    "another port": (lambda: [PLANT.certify(CAM, ("239.1.0.0/16", 5006))], False),
    "another source": (lambda: [good(sources=["10.0.1.0/24"])], False),
    "ended": (lambda: [good(life=(-9 * HOUR, -1))], False),
    "not begun": (lambda: [good(life=(HOUR, 9 * HOUR))], False),
    "another identity": (lambda: [PLANT.certify(OTHER, GROUP)], False),
    "another authority": (lambda: [RIVAL.certify(CAM, GROUP)], False),
    "signed as a list": (lambda: [good(namespace=LISTS)], False),
    "altered": (lambda: [altered(good(), 56)], False),
    "revoked": (lambda: [good(), *PLANT.revoke(1, CAM, others=1000)], False),
    "an older list": (lambda: [good(), *PLANT.revoke(2, CAM), *PLANT.revoke(1)], False),
    "the same serial": (lambda: [good(), *PLANT.revoke(2, CAM), *PLANT.revoke(2)], False),
}


def controls(*messages):
    return [DATA[0].replace(dport=CONTROL_PORT, payload=message) for message in messages]


@pytest.fixture
def verify(run, tmp_path):
    def verify(things, *options, authority=PLANT.line):
        (tmp_path / "plant.pub").write_text(authority)
        if things:
            (tmp_path / "signed.pcap").write_bytes(pcap(timed(things, start=time.time_ns())))
        result = run("flowsig", "-j", "verify", "--authority", "plant.pub", *options, "signed.pcap")
        return json.loads(result.stdout)

    return verify


@pytest.mark.parametrize("scheme", [signer.TREE, signer.MANIFEST], ids=["tree", "manifest"])
@pytest.mark.parametrize(("before", "verifies"), CASES.values(), ids=CASES)
def test_both_take_what_the_certificate_allows_and_no_more(verify, before, verifies, scheme):
    session = signer.Session(CAM, scheme)
    ahead = controls(*before(), session.message)
    data = session.sign(DATA) if scheme == signer.TREE else DATA
    if scheme == signer.MANIFEST:
        ahead.append(session.manifest(DATA))
    assert verify([*ahead, *data])["counters"]["verified"] == 4 * verifies

    receiver = verifier.Receiver()
    receiver.use_authorities(PLANT.line)
    for packet in ahead:
        try:
            receiver.control(packet.ip(), time.time_ns())
        except Refused as refusal:
            print(refusal)
    assert {receiver.judge(p.ip(), time.time_ns()) == "verified" for p in data} == {verifies}


def test_a_capture_may_start_after_the_certificate(verify):
    session = signer.Session(CAM)
    first, repeat = controls(session.message), controls(good(name="cam-12"), session.message)
    report = verify([*first, *session.sign(DATA), *repeat])
    assert report["good"] and [s["name"] for s in report["sessions"]] == ["cam-12"]
    (failure, *_) = verify([*first, *session.sign(DATA)])["failures"]
    assert "not trusted" in failure["reason"]


def test_an_unbound_session_needs_a_certificate_that_allows_it(verify):
    session = signer.Session(CAM, flags=signer.UNBOUND)
    report = verify(
        [*controls(good(), session.message), *session.sign(DATA)], "--bind-addresses", "off"
    )
    assert "certificate does not allow" in report["failures"][0]["reason"]


def test_until_holds_for_certified_keys(verify):
    session = signer.Session(CAM)
    things = [*controls(good(), session.message), *session.sign(DATA)]
    assert verify(things, "--until", "2199-01-01T00:00:00Z")["good"]
    assert not verify(things, "--until", "2020-01-01T00:00:00Z")["good"]


def test_evidence_from_before_a_theft_stays_evidence(run, verify, tmp_path):
    plant = ssh_key(tmp_path, "own")
    start = time.time_ns() - 9 * HOUR
    session = signer.Session(CAM, not_before=start, not_after=start + HOUR)
    signed = session.sign(DATA, when=start + MS)
    things = [*controls(good(life=(-10 * HOUR, HOUR)), session.message), *signed]
    (tmp_path / "signed.pcap").write_bytes(pcap(timed(things, start=start + MS)))
    for hours, evidence in (2, True), (0.5, False):
        since = f"@{int(start + hours * HOUR) // 10**9}"
        options = "--authority", "own", "--list", "list", "--since", since
        assert run("flowsig", "revoke", *options, CAM.text).returncode == 0
        report = verify(None, "--revocations", "list", authority=PLANT.line + plant)
        assert report["good"] == evidence
    assert "revoked" in report["failures"][0]["reason"]


def test_sign_puts_the_certificate_in_and_a_pinned_key_still_verifies(run, tmp_path, key):
    ssh_key(tmp_path, "plant")
    options = "--authority", "plant", "--name", "cam-12", "--group", "239.1.1.1:5004"
    (tmp_path / "cert").write_text(run("flowsig", "certify", *options, key).stdout)
    (tmp_path / "list").write_text(pem("REVOCATION LIST", RIVAL.revoke(1, others=3)))
    tool = Tool(run, tmp_path, key)
    signed = tool.sign(timed(packets(40)), "--certificate", "cert", "--revocations", "list")
    assert tool.verify(signed)["control_unknown"] == 0
    result = run("flowsig", "verify", "--authority", "plant.pub", "signed.pcap")
    assert result.returncode == 0 and f"signed by cam-12, {key}" in result.stdout


def test_the_dissector_reads_them():
    messages = [good(name="cam-12", sources=["10.0.0.1"]), *PLANT.revoke(7, CAM, others=40)]
    cut = [message[:40] for message in messages]
    certificate, head, part, last, *rest = dissect(timed(controls(*messages, *cut)))
    assert {outcome(row) for row in (certificate, head, part, last)} == {"clean"}
    assert {outcome(row) for row in rest} == {"malformed"}
    assert (certificate["name"], certificate["fingerprint"]) == (["cam-12"], [CAM.fingerprint])
    assert (head["list.serial"], head["count"], len(head["list.digest"])) == ([7], [41], 2)
    assert CAM.fingerprint in part["fingerprint"] + last["fingerprint"]
