# SPDX-License-Identifier: GPL-2.0
"""Hosts, daemons and traffic for tests that run inside the guest."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
BUILD = ROOT / os.environ.get("FLOWSIG_BUILD", "build")
