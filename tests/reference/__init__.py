# SPDX-License-Identifier: GPL-2.0
"""docs/protocol.md in Python, written from that page alone, to hold the C against."""
