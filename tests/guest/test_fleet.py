# SPDX-License-Identifier: GPL-2.0
"""Receivers that know only an authority: enrolment, renewal, revocation and restarts."""

import errno
import re
import struct
import time

import pytest
from harness import BUILD
from harness.daemon import Daemon, Identity, section
from harness.direct import GROUP, PORT, Pair, flow_name, new_session, sign_flow, span, verifying
from harness.frames import CONTROL_PORT
from harness.gateway import Chain, verify_section
from harness.lab import Flow
from harness.netlink import Attr, Cmd, Refused
from harness.network import run
from harness.sockets import payloads
from harness.wait import wait_until
from reference import signer
from reference.authority_signer import CERTIFICATES, LISTS, Authority, pem
from reference.signer import HOUR

PLANT, RIVAL = Authority("plant"), Authority("rival")
CAM, OTHER = signer.Identity("cam"), signer.Identity("other")
OURS = GROUP[4], PORT


class Office:
    """Where the authority's key is. It runs the commands of docs/fleet.md."""

    def __init__(self, folder, name):
        self.folder, self.key, self.public = folder, folder / name, folder / f"{name}.pub"
        self.list = folder / f"{name}.revoked"
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.key)

    def certify(self, identity, flow, name, valid="30d"):
        terms = "--name", name, "--group", flow.selector()["group"][0], "--valid", valid
        made = run(BUILD / "flowsig", "certify", "--authority", self.key, *terms, identity.public)
        path = self.folder / f"{name}.{self.key.name}.cert"
        path.write_text(made.stdout)
        return path

    def revoke(self, *keys):
        run(BUILD / "flowsig", "revoke", "--authority", self.key, "--list", self.list, *keys)


def has_session(host, name):
    return any(
        session.get("certificate", {}).get("name") == name
        for flow in host.show()["flows"]
        for session in flow["sessions"]
    )


def test_from_an_empty_site_to_a_revoked_key(lab, tmp_path):
    cam, spare, receiver = lab.add_hosts("cam", "spare", "receiver")
    flow, plant, second = Flow("tv"), Office(tmp_path, "plant"), Office(tmp_path, "second")
    first_key, next_key, spare_key = Identity(), Identity(), Identity()

    def verifying_with(*offices):
        return section("verify", "tv", **flow.selector(), authority=[o.public for o in offices])

    def stream(host):
        channel = lab.channel(4, flow, host)
        return channel.sink(receiver), channel.source(50, 200)

    Daemon(receiver, verifying_with(plant))
    certificate = plant.certify(first_key, flow, "cam-12")
    Daemon(cam, flow.sign_section(first_key, certificate=certificate))
    sink, source = stream(cam)
    sink.wait_more(20)
    assert f"announcement from cam-12, {first_key.public}: accepted" in receiver.daemon.log()
    shown = receiver.flowsig("show").stdout
    assert re.search(r"    certificate: cam-12, until \S+, of SHA256:\S+\n +allows: 239\.", shown)

    # A renewal, a new identity, a new authority and a restart, each under traffic.
    plant.certify(first_key, flow, "cam-12", "60d")
    cam.daemon.reload()
    both = [office.certify(next_key, flow, "cam-13") for office in (plant, second)]
    cam.daemon.reload(flow.sign_section(next_key, certificate=both))
    wait_until(lambda: has_session(receiver, "cam-13"), "the new identity")
    wait_until(lambda: len(cam.netlink.sessions()) == 1, "it to take over")
    receiver.daemon.reload(verifying_with(plant, second))
    sink.wait_more(100)
    receiver.daemon.reload(verifying_with(second))
    sink.wait_more(20)
    receiver.daemon.stop()
    receiver.daemon.start()
    sink.wait_more(20)
    assert receiver.flowsig("health").stdout == cam.flowsig("health").stdout == "healthy\n"
    sink.expect_all(source.stop())

    # Another sender carries the list, and the receiver is not touched.
    sink, source = stream(cam)
    sink.wait_more(20)
    second.revoke(next_key.public, *(signer.sha(b"%d" % n).hex() for n in range(40)))
    keys = {"certificate": second.certify(spare_key, flow, "spare"), "revocations": second.list}
    Daemon(spare, flow.sign_section(spare_key, **keys))
    spare_sink, spare_source = stream(spare)
    receiver.daemon.wait_for("with 41 keys")
    assert not has_session(receiver, "cam-13")
    receiver.daemon.wait_for(f"cam-13, {next_key.public}: the key is revoked")
    spare_sink.wait_more(50)
    spare_sink.expect_all(spare_source.stop())

    # A reboot leaves only the disk, and the list is off the air.
    receiver.daemon.stop()
    receiver.flowsig("flush")
    receiver.daemon.start()
    receiver.daemon.wait_for("the key is revoked")
    wait_until(lambda: "revoked by its authority: cam-13" in receiver.flowsig("show").stdout, "it")
    booted = sink.count()
    time.sleep(1)
    assert sink.count() == booted


@pytest.fixture
def pair(lab, tmp_path):
    pair = Pair(lab)
    (tmp_path / "plant.pub").write_text(PLANT.line)
    keys = {"group": f"239.250.0.0/16:{PORT}", "authority": tmp_path / "plant.pub"}
    pair.config = section("verify", "main", max_age="120s", **keys)
    Daemon(pair.receiver, pair.config)
    pair.listener = pair.listen(4)
    return pair


def tell(pair, *messages):
    pair.inject([pair.template(4).replace(dport=CONTROL_PORT, payload=m) for m in messages])


def expect(pair, session, **counts):
    tally = pair.tally()
    tell(pair, session.message)
    pair.inject(session.sign([pair.template(4).replace(payload=p) for p in payloads(2)]))
    tally.expect(**counts)


def test_a_certificate_serves_for_nothing_else(pair):
    wrong = {
        "group": lambda who: PLANT.certify(who, ("239.250.0.2", PORT)),
        "source": lambda who: PLANT.certify(who, OURS, sources=["10.9.0.0/16"]),
        "ended": lambda who: PLANT.certify(who, OURS, life=(-HOUR, -1)),
        "early": lambda who: PLANT.certify(who, OURS, life=(HOUR, 2 * HOUR)),
        "identity": lambda who: PLANT.certify(OTHER, OURS),
        "authority": lambda who: RIVAL.certify(who, OURS),
        "namespace": lambda who: PLANT.certify(who, OURS, namespace=LISTS),
    }
    for name, certify in wrong.items():
        print(name)
        identity = signer.Identity(name)
        session = new_session(identity=identity)
        tell(pair, certify(identity))
        expect(pair, session, unknown_session=2)
        tell(pair, PLANT.certify(identity, OURS, sources=[pair.sender.address[4]]))
        tell(pair, new_session(identity=identity).message)
        expect(pair, new_session(identity=identity), verified=2)


def test_only_a_whole_newer_list_of_the_authority_counts(pair, tmp_path):
    def send_list(messages, serial):
        """A list of no concern follows, to show that the daemon has read these."""
        tell(pair, *messages, *PLANT.revoke(serial))
        pair.receiver.daemon.wait_for(f"revocation list {serial} ")

    def ours():
        return new_session(identity=CAM)

    certificate = PLANT.certify(CAM, OURS)
    tell(pair, certificate)
    loaded = ours()
    expect(pair, loaded, verified=2)
    head, first, last = PLANT.revoke(1, CAM, others=40)
    bad = [head[:22] + b"\x09" + head[23:], first, last, head, first, last[:-1] + b"\x01"]
    bad += [*RIVAL.revoke(9, CAM), *PLANT.revoke(9, CAM, namespace=CERTIFICATES)]
    send_list([*bad, certificate[:5] + b"\x88" + certificate[6:]], 2)
    assert pair.receiver.daemon.log().count("is in force") == 1
    assert loaded.hash in pair.receiver.netlink.sessions()

    tell(pair, *PLANT.revoke(5, CAM, others=1000))
    pair.receiver.daemon.wait_for("with 1001 keys")
    assert not pair.receiver.netlink.sessions()
    (tmp_path / "old").write_text(pem("REVOCATION LIST", PLANT.revoke(4)))
    tell(pair, *PLANT.revoke(4))
    pair.receiver.daemon.reload(pair.config + f"revocations = {tmp_path / 'old'}\n")
    assert "older than the list that this host has" in pair.receiver.daemon.log()
    expect(pair, ours(), unknown_session=2)

    (tmp_path / "old").write_text(pem("REVOCATION LIST", PLANT.revoke(6)))
    pair.receiver.daemon.reload()
    expect(pair, ours(), verified=2)


def test_a_revocation_binds_only_the_flows_of_its_authority(pair):
    pinned = section("verify", "pinned", group=f"239.251.0.1:{PORT}", trust=CAM.text)
    pair.receiver.daemon.reload(pair.config + f"trust = {CAM.text}\n" + pinned)
    session = new_session(identity=CAM)
    expect(pair, session, verified=2)
    tell(pair, *PLANT.revoke(1, CAM))
    pair.receiver.daemon.wait_for("is in force")
    assert session.hash in pair.receiver.netlink.sessions()
    expect(pair, session, unknown_session=2)


def test_a_gateway_sends_and_takes_certificates(lab, tmp_path):
    (tmp_path / "plant.pub").write_text(PLANT.line)
    chain = Chain(lab, "bridge")
    chain.signer.sign_directly(new_session(identity=CAM), chain.encoder, size=4)
    certificate = PLANT.certify(CAM, OURS, sources=[chain.encoder.address[4]])
    chain.signer.netlink.publish(certificate)
    Daemon(chain.verifier, verify_section(trust=None, authority=tmp_path / "plant.pub"))
    chain.prime()
    chain.signer.netlink.publish(certificate, *PLANT.revoke(1, CAM))

    def revoked():
        chain.send(chain.encoder, chain.datagrams(4))
        return chain.received.read()["unknown_session"]

    wait_until(revoked, "the gateway to hear the list")
    assert not chain.verifier.netlink.sessions()


GRANT = bytes(32) + b"cam".ljust(64, b"\0") + struct.pack("QQIHH", 0, 2**62, 0, 1, 0)
GRANT += span(GROUP[4]).ljust(16 * 24 + 8 * 20, b"\0")


def test_the_module_holds_a_certified_identity_to_its_quota(lab):
    netlink = Pair(lab).receiver.netlink
    attrs = verifying(new_session(identity=CAM)) | {Attr.GRANTS: GRANT}
    for number in range(2048):
        netlink.request(Cmd.SESSION_ADD, attrs | {Attr.HASH: signer.sha(b"%d" % number)})
    with pytest.raises(Refused) as refusal:
        netlink.request(Cmd.SESSION_ADD, attrs)
    assert refusal.value.errno == errno.EDQUOT
    netlink.request(Cmd.SESSION_ADD, attrs | {Attr.IDENTITY: OTHER.fingerprint})


def test_the_module_refuses_grants_and_credentials_of_the_wrong_form(lab):
    netlink = Pair(lab).receiver.netlink
    netlink.request(Cmd.SESSION_ADD, verifying(new_session(identity=CAM)))
    netlink.request(Cmd.FLOW_SET, sign_flow())
    ours = {Attr.IDENTITY: CAM.fingerprint}
    publish = {Attr.NAME: flow_name("main", 0)[Attr.NAME], Attr.STAGED: b""}
    netlink.stage(b"\0\4junk")
    for command, attrs, code in [
        (Cmd.FLOW_PUBLISH, publish, errno.EINVAL),
        (Cmd.SUBJECT_SET, {Attr.IDENTITY: OTHER.fingerprint}, errno.ENOENT),
        (Cmd.SUBJECT_SET, ours | {Attr.GRANTS: GRANT[:-4]}, errno.EINVAL),
        (Cmd.SUBJECT_SET, ours | {Attr.GRANTS: GRANT[:116] + b"\x11" + GRANT[117:]}, errno.EINVAL),
        (Cmd.SUBJECT_SET, ours | {Attr.GRANTS: 9 * GRANT}, errno.ERANGE),
        (Cmd.SUBJECT_SET, ours | {Attr.REVOCATIONS: bytes(17 * 40)}, errno.ERANGE),
    ]:
        with pytest.raises(Refused) as refusal:
            netlink.request(command, attrs)
        assert refusal.value.errno == code and refusal.value.text
    most = ours | {Attr.GRANTS: 8 * GRANT, Attr.REVOCATIONS: bytes(16 * 40)}
    netlink.request(Cmd.SUBJECT_SET, most)
    assert netlink.request(Cmd.SUBJECT_GET, dump=True) == [most]
