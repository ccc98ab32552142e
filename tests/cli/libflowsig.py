# SPDX-License-Identifier: GPL-2.0
"""The library's verifier through ctypes, with the layout and numbers of flowsig.h written out."""

import ctypes
import itertools
from ctypes import (
    POINTER,
    byref,
    c_char_p,
    c_size_t,
    c_uint8,
    c_uint16,
    c_uint32,
    c_uint64,
    c_void_p,
)

from conftest import BUILD

VERDICTS = """unknown signed dropped verified unsigned malformed forged replayed stale
    unknown_session unverifiable unsigned_from pending other control time""".split()
DELIVER = 2


class Clocks(ctypes.Structure):
    _fields_ = tuple((name, c_uint64) for name in ("monotonic", "wall", "raw", "suspended"))


class Address(ctypes.Structure):
    _fields_ = (("ip", c_uint8 * 16), ("port", c_uint16))


class Message(ctypes.Structure):
    _fields_ = (
        *(("packet", c_char_p), ("packet_len", c_size_t)),
        *(("payload", c_void_p), ("payload_len", c_size_t)),
        *(("source", Address), ("destination", Address)),
        *(("interface", c_uint32), ("flags", c_uint32), ("verdict", c_uint16)),
        *(("hop_limit", c_uint8), ("reserved", c_uint8 * 17), ("tag", c_uint64)),
    )


lib = ctypes.CDLL(BUILD / "libflowsig.so.1")
lib.flowsig_verdict_name.restype = c_char_p
lib.flowsig_verifier_counter.restype = c_char_p


def clocks(time):
    return byref(Clocks(time, time, time, 0))


class Verifier:
    """`results` has (verdict, what was delivered or None) by tag."""

    def __init__(self, config, time):
        options, error = c_void_p(), ctypes.create_string_buffer(1024)
        self.handle, self.results = c_void_p(), {}
        failed = lib.flowsig_options_parse(byref(options), config.encode(), None, error)
        failed = failed or lib.flowsig_verifier_new(
            byref(self.handle), options, clocks(time), error
        )
        lib.flowsig_options_free(options)
        assert not failed, error.value

    def close(self):
        lib.flowsig_verifier_free(self.handle)

    def run(self, time, packet=None, interface=0, tag=0):
        message = Message(packet, len(packet or b""), interface=interface, tag=tag)
        out, count = POINTER(Message)(), c_size_t(packet is not None)
        count = lib.flowsig_verifier_run(
            self.handle, byref(message), count, clocks(time), byref(out)
        )
        for result in out[:count]:
            assert result.tag not in self.results
            payload = ctypes.string_at(result.payload, result.payload_len)
            self.results[result.tag] = (
                VERDICTS[result.verdict],
                payload if result.flags & DELIVER else None,
            )

    def counters(self):
        found, value = {}, c_uint64()
        for index in itertools.count():
            name = lib.flowsig_verifier_counter(self.handle, c_size_t(index), byref(value))
            if not name:
                return found
            found[name.decode()] = value.value
