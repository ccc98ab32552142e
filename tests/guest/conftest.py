# SPDX-License-Identifier: GPL-2.0
"""Fixtures of the guest tests. scripts/guest-test runs them; docs/testing.md shows how."""

import gc
import os
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness import kernel  # noqa: E402
from harness.gateway import KINDS  # noqa: E402
from harness.lab import Lab  # noqa: E402
from harness.network import Network, run  # noqa: E402

MAIN_JOB = ("applications", "delivery", "forgery", "protocol")
CORE = (*MAIN_JOB, "gateway")
# What only a kernel shows.
QUICK = (*MAIN_JOB, "closed", "manifest", "netlink", "offload", "relay", "scenarios", "sizes")
QUICK += ("paths", "sockets", "trace")
EXHAUSTIVE = ("diagnosis", "monitoring", "parameters", "service", "versions")


@pytest.fixture(scope="session")
def kernel_log():
    if not kernel.in_guest():
        pytest.exit("These tests load a kernel module. Run them with scripts/guest-test.", 2)
    # Collecting over all that pytest has imported stalls an emulated CPU for long.
    gc.freeze()
    return kernel.KernelLog()


@pytest.fixture(autouse=True)
def no_kernel_warning(kernel_log):
    yield
    warnings = kernel_log.warnings()
    assert not warnings, "the kernel logged:\n" + "\n".join(warnings)


@pytest.fixture(scope="session")
def shared_lab(kernel_log):
    kernel.load_module()
    lab = Lab(Network())
    yield lab
    lab.stop()
    # With flows still installed, so that every run also tests tearing them down.
    if Path("/sys/module/flowsig").exists():
        kernel.unload_module()
    assert not kernel_log.warnings()


@pytest.fixture
def lab(shared_lab):
    with shared_lab.cleanup:
        yield shared_lab
        for host in shared_lab.hosts:
            if host.daemon:
                print(f"flowsigd on {host.name}:\n{host.daemon.log()[-2000:]}")


@pytest.fixture
def prompt_softirqs():
    """Keeps the guest's scheduler out of the delays.

    A link delivers in a softirq that follows the module's timer. If any task wakes while a block
    is being signed, the kernel leaves that softirq to ksoftirqd, and packets that the module has
    already sent would wait for as long as that task runs.
    """
    names = Path("/proc").glob("[0-9]*/comm")
    thread = next(int(name.parent.name) for name in names if name.read_text() == "ksoftirqd/0\n")
    os.sched_setscheduler(thread, os.SCHED_FIFO, os.sched_param(2))
    yield
    os.sched_setscheduler(thread, os.SCHED_OTHER, os.sched_param(0))


@pytest.fixture(params=[4, 6], ids=["ipv4", "ipv6"])
def version(request):
    return request.param


@pytest.fixture(params=KINDS)
def kind(request):
    """Of gateway."""
    return request.param


@pytest.fixture(params=[False, True], ids=["plain", "br_netfilter"])
def br_netfilter(request):
    if request.param:
        run("modprobe", "br_netfilter")
    yield request.param
    if request.param:
        run("rmmod", "br_netfilter")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Unloading the module costs the shared sender its key, so those tests go last."""
    for item in items:
        name = item.path.stem.removeprefix("test_")
        for marker, names in ("core", CORE), ("exhaustive", EXHAUSTIVE):
            if name in names:
                item.add_marker(marker)
        if name in QUICK and not any(map(item.get_closest_marker, ("icount", "exhaustive"))):
            item.add_marker("quick")
    items.sort(key=lambda item: bool(item.get_closest_marker("unloads")))
    items.sort(key=lambda item: bool(item.get_closest_marker("final")))
