# SPDX-License-Identifier: GPL-2.0
"""These files run inside the guest of ../test_boot.py, each in its own boot and in their order."""

import pytest

pytest.register_assert_rewrite("machine")


@pytest.fixture(scope="session", autouse=True)
def site():
    from harness import kernel
    from machine import Site

    if not kernel.in_guest():
        pytest.exit("These tests install packages. Run them with make test-boot.", 2)
    return Site()


@pytest.fixture(autouse=True)
def journal(site):
    from machine import sh

    yield
    print(sh("journalctl --no-pager -b -n 30 -u flowsig"))
