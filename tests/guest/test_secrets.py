# SPDX-License-Identifier: GPL-2.0
"""Secrets end with their sessions and periods: the running daemon's memory is searched for them."""

import hashlib
import struct
import time
from pathlib import Path

import pytest
from harness import BUILD
from harness.daemon import Daemon, Identity
from harness.frames import CONTROL_PORT
from harness.lab import Flow
from harness.timed import clock_stepped, hors_flow, sessions
from harness.wait import settle
from reference import verifier
from reference.signer import HOUR, SECOND

SEED_LEN = 32
PAGE = 4096


class Watched(Daemon):
    """A daemon whose random draws are known. Every secret of a session starts as one."""

    def __init__(self, host, config, folder, monkeypatch):
        self.draws_path = folder / "draws"
        with monkeypatch.context() as patch:
            patch.setenv("LD_PRELOAD", str(BUILD / "draws.so"))
            patch.setenv("DRAWS", str(self.draws_path))
            super().__init__(host, config, wait=False)
        self.wait_ready()

    def draws(self):
        """Shorter ones are public: the id of a TV-HORS key, and libsodium's canary."""
        log, found = self.draws_path.read_bytes(), []
        while log:
            (size,) = struct.unpack_from("I", log)
            found.append(log[4 : 4 + size])
            log = log[4 + size :]
        return [draw for draw in found if len(draw) >= SEED_LEN]

    def words(self):
        """Each aligned 8 bytes that it can write. Any 15 bytes in a row hold one."""
        folder, found, blank = Path(f"/proc/{self.process.pid}"), set(), bytes(PAGE)
        with self.paused(), (folder / "mem").open("rb", buffering=0) as memory:
            for line in (folder / "maps").read_text().splitlines():
                span, access = line.split()[:2]
                start, end = (int(address, 16) for address in span.split("-"))
                if "w" in access:
                    memory.seek(start)
                    data = memory.read(end - start)
                    assert len(data) == end - start
                    for at in range(0, len(data), PAGE):
                        if (page := data[at : at + PAGE]) != blank:
                            found.update(memoryview(page).cast("Q"))
        return found

    def remains(self, secrets):
        """Those of which a piece is in memory."""
        words = self.words()
        return [secret for secret in secrets if not words.isdisjoint(pieces(secret))]


def pieces(secret):
    """Big numbers are held in the other byte order, and Ed25519 works with its seed's hash."""
    forms = [secret, secret[::-1]]
    if len(secret) == SEED_LEN:
        forms.append(hashlib.sha512(secret).digest())
    for form in forms:
        for shift in range(8):
            yield from memoryview(form[shift : shift + (len(form) - shift) // 8 * 8]).cast("Q")


def announcement(lab, flow, sender):
    channel, wire = lab.channel(4, flow, sender), lab.wire()
    channel.send([b"announce"])
    (packet,) = wire.take(1, channel.group, CONTROL_PORT)
    return packet.payload


def test_only_sessions_that_end_together_share_a_key(lab):
    lifetimes = {"hour": "1h", "twin": "1h", "week": "7d"}
    flows = [Flow(name, session_lifetime=lifetime) for name, lifetime in lifetimes.items()]
    (sender,) = lab.add_hosts("sender")
    lab.protect(flows, sender)
    hour, twin, week = (verifier.Session(announcement(lab, flow, sender)) for flow in flows)
    assert hour.key.n == twin.key.n != week.key.n
    assert hour.not_after == twin.not_after
    assert len({hour.service_key, twin.service_key, week.service_key}) == 3


@pytest.mark.unloads
def test_nothing_remains_of_ended_sessions_and_periods(lab, tmp_path, monkeypatch):
    """Both kinds of session run first, with checkpoints and time replies."""
    lab.stop()
    identity, flows = Identity(), [Flow("effs", {"clock": "sync"}), hors_flow()]
    sender, receiver = lab.add_hosts("sender", "receiver")
    Daemon(receiver, "".join(flow.verify_section(identity) for flow in flows))
    config = "".join(flow.sign_section(identity) for flow in flows)
    daemon = Watched(sender, config, tmp_path, monkeypatch)
    public = announcement(lab, flows[0], sender)
    for flow in flows:
        lab.prime(lab.channel(4, flow, sender), receiver)

    # Past the slot's check and period, the file has seeds, and what signatures publish.
    slot = identity.path.read_bytes()[PAGE + 36 : 2 * PAGE]
    fields = [slot[at : at + SEED_LEN] for at in range(0, len(slot), SEED_LEN)]
    fields = [field for field in fields if any(field) and field not in public]
    assert daemon.remains(fields) == fields
    assert daemon.remains(daemon.draws()), "the search must find the live service keys"

    sender.flowsig("flush")
    with clock_stepped(400 * 24 * HOUR):
        daemon.wait_for("flowsig evolve")
        sender.flowsig("evolve", identity.path)
        daemon.wait_for("can sign again")
        evolved = identity.path.read_bytes()
        erased = [field for field in fields if field not in evolved]
        assert erased
        # The step has it make one more key for each flow, only to find the flow gone.
        left = settle(lambda: daemon.remains(daemon.draws() + erased), lambda found: not found, 60)
    assert not [(len(secret), secret in erased) for secret in left]
    assert {SEED_LEN, 128} < set(map(len, daemon.draws())), "seeds, primes and chains were drawn"


@pytest.mark.unloads
@pytest.mark.parametrize("step", [0, -3 * SECOND], ids=["steady", "set back"])
def test_a_service_key_ends_with_its_session(lab, tmp_path, monkeypatch, step):
    lab.stop()
    flow, (sender,) = Flow("brief", session_lifetime="8s"), lab.add_hosts("sender")
    daemon = Watched(sender, flow.sign_section(lab.identity), tmp_path, monkeypatch)
    # After the eFFS key's own seed and its primes.
    seed = [draw for draw in daemon.draws() if len(draw) == SEED_LEN][1]
    end = sessions(sender, "brief")[0]["not_after"]
    assert daemon.remains([seed])

    time.sleep(max(end - 4 * SECOND - time.time_ns(), 0) / SECOND)
    with clock_stepped(step):
        time.sleep(max(end + step + SECOND // 2 - time.time_ns(), 0) / SECOND)
        assert not daemon.remains([seed])
