# SPDX-License-Identifier: GPL-2.0
"""The sample captures, which the repository does not carry."""

import os
from pathlib import Path

import pytest


def udp_payloads(name):
    if not os.environ.get("FLOWSIG_SAMPLES"):
        pytest.skip("FLOWSIG_SAMPLES does not name a folder of sample captures")
    import dpkt  # Slow to load under emulation, and needed only when there are samples.

    path = Path(os.environ["FLOWSIG_SAMPLES"], "captures", f"{name}.pcap")
    links = {dpkt.pcap.DLT_EN10MB: dpkt.ethernet.Ethernet, dpkt.pcap.DLT_LINUX_SLL: dpkt.sll.SLL}
    with path.open("rb") as file:
        reader = dpkt.pcap.Reader(file)
        layers = [links[reader.datalink()](frame).data.data for _, frame in reader]
    return [udp.data[: udp.ulen - 8] for udp in layers if isinstance(udp, dpkt.udp.UDP)]
