# SPDX-License-Identifier: GPL-2.0
"""The third boot, in which modprobe refuses the module at first."""

from pathlib import Path

from machine import CONFIG, KEY, NETWORK_START, service, sh, wait_for_another_daemon


def test_with_no_module_the_network_comes_up_closed(site):
    assert not Path("/sys/module/flowsig").exists()
    assert "chain guard" in NETWORK_START.read_text()
    assert not site.forgery_arrives()


def test_the_service_recovers_by_itself(site):
    Path("/etc/modprobe.d/refuse.conf").unlink()
    wait_for_another_daemon(None)
    with site.sender() as sender:
        site.expect_stream(sender, site.here)


def test_purge_keeps_identities_and_flows(site):
    kept = KEY.read_bytes(), CONFIG.read_bytes()
    assert "Keeping the identities" in sh("apt-get purge --yes flowsig flowsig-dkms")
    assert (KEY.read_bytes(), CONFIG.read_bytes()) == kept
    assert service("LoadState") == "not-found"
    assert not sh("pgrep flowsigd || true; find /usr/bin /usr/sbin /lib/modules/ -name 'flowsig*'")
    assert not site.forgery_arrives()

    sh("rmmod flowsig; nft delete table inet flowsig")
    assert site.forgery_arrives()
