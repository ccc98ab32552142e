# SPDX-License-Identifier: GPL-2.0
"""The planner's predicted share beside that of the module under netem, whose loss has no seed."""

import json

from harness import BUILD
from harness.direct import DEFERRED, Pair, new_session
from harness.network import run
from harness.traffic import Sink, Source

RATE, COUNT = 5000, 60_000
STREAM = f"--size 64 --rate {RATE} --loss 20% --burst 8 --block-size 64 --block-period 100ms"
NETEM = "loss gemodel 3.125% 12.5% 100% 0%"

# The patterns of the tests' sessions, as options.
SEALS = " --signature-packet repeat --signature-distance 16"
KEYS = {
    "saida": "--saida-m 32",
    "emss": "--emss-hashes 3 --emss-signed-hashes 30" + SEALS,
    "augchain": "--augchain-a 4 --augchain-p 8" + SEALS,
    "piggyback": "--piggyback-classes 8 --piggyback-burst 8 --piggyback-bursts 2" + SEALS,
}


def planned(name):
    options = f"--scheme {name} {STREAM} {KEYS[name]}".split()
    return json.loads(run(BUILD / "flowsig", "-j", "plan", *options).stdout)["best"]["share"]


def measured(lab, name):
    with lab.cleanup:
        pair, session = Pair(lab), new_session(DEFERRED[name])
        pair.verify(session)
        pair.sign(session, period_us=100_000)
        sink, tally = lab.closing(Sink(pair.listen(4).sock)), pair.tally()
        with pair.sender.netem(NETEM):
            lab.closing(Source(pair.socket(4), RATE, 64, COUNT)).wait()
            pair.wait_empty()
        counts = tally.read()
        arrived = counts["verified"] + counts["unverifiable"]
        numbers = [arrival.number for arrival in sink.arrivals(counts["verified"])]
        assert numbers == sorted(set(numbers))
        assert abs(arrived / COUNT - 0.8) < 0.03
        return counts["verified"] / arrived


def compare(lab):
    shares = {name: (planned(name), measured(lab, name)) for name in DEFERRED}
    return {
        name: {"planned": plan, "measured": seen, "target_met": abs(plan - seen) < 0.02}
        for name, (plan, seen) in shares.items()
    }
