# SPDX-License-Identifier: GPL-2.0
"""The namespace's half of scripts/try. Exits with 1 unless the receiver got what was sent."""

import contextlib
import hashlib
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

from programs import DESTINATION, Program, forge, keygen, listener, wait_until

SECONDS, SIZE = 4, 1316
FFMPEG = ("ffmpeg", "-nostdin", "-loglevel", "error")
ENCODER = (*FFMPEG, "-re", "-f", "lavfi", "-i", "testsrc2=size=640x360:rate=25", "-t", str(SECONDS))
ENCODER += ("-c:v", "mpeg2video", "-b:v", "2M", "-f", "mpegts", "-")


def forger(sock):
    """Follows each tenth packet with an altered copy and a replay. Returns all that it heard."""
    heard, forged = [], 0
    sock.settimeout(30)
    with contextlib.suppress(TimeoutError):
        while True:
            payload, source = sock.recvfrom(2048)
            sock.settimeout(1)
            if len(heard) % 12 == 0 and payload not in heard[-100:]:
                forge(payload[:4] + bytes(len(payload) - 4), source)
                forge(payload, source)
                forged += 2
            heard.append(payload)
    return b"".join(heard), forged


def frames_in(stream):
    command = (*FFMPEG[:1], "-loglevel", "quiet", "-f", "mpegts", "-i", "-", "-f", "framecrc", "-")
    lines = subprocess.run(command, input=stream, capture_output=True).stdout.splitlines()
    return [line.split()[-1] for line in lines if not line.startswith(b"#")]


def main():
    with contextlib.ExitStack() as stack:
        identity = stack.enter_context(tempfile.TemporaryDirectory()) + "/studio.key"
        key, group = keygen(identity), DESTINATION[4]
        print(f"\nffmpeg ... -f mpegts - | flowsig send --identity studio.key {group}")
        print(f"flowsig receive --trust {key[:16]}... {group} | ffmpeg -i - ...\n")
        print(
            f"Streaming {SECONDS} s of video. Neither command has any privilege; the forger does.\n"
        )
        receiver, sender = (
            stack.enter_context(contextlib.closing(Program(*args, group))).wait_ready()
            for args in (("receive", "--trust", key), ("send", "--identity", identity))
        )
        attack = stack.enter_context(ThreadPoolExecutor()).submit(forger, listener())
        sent = b""
        with subprocess.Popen(ENCODER, stdout=subprocess.PIPE) as encoder:
            while chunk := encoder.stdout.read(SIZE):
                sent += chunk
                sender.write(chunk)
        sender.finish()
        plain, forged = attack.result()
        with contextlib.suppress(AssertionError):
            wait_until(lambda: len(receiver.output()) >= len(sent), "the stream", 5)
        receiver.stop()
        streams = {"encoder": sent, "plain receiver": plain, "flowsig receive": receiver.output()}
        counters = receiver.counters()

    genuine = frames_in(sent)
    print(f"{'':16}{'bytes':>8}  {'SHA-256':16}  frames that ffmpeg decodes intact")
    for name, data in streams.items():
        intact = sum(frame in genuine for frame in frames_in(data))
        digest = hashlib.sha256(data).hexdigest()[:16]
        print(f"{name:16}{len(data):8}  {digest}  {intact} of {len(genuine)}")
    outcomes = ("verified", "unsigned", "forged", "replayed", "unverifiable")
    print(f"\nThe forger sent {forged} packets, altered and replayed, from the sender's address.")
    print(
        "The receiver counted",
        ", ".join(f"{counters[n]} {n}" for n in outcomes if counters[n]) + ".",
    )
    return 0 if forged and genuine and streams["flowsig receive"] == sent else 1


if __name__ == "__main__":
    sys.exit(main())
