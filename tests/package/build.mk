# SPDX-License-Identifier: GPL-2.0
test-package:
	scripts/setup package
	/usr/bin/python3 -m pytest -q -p no:cacheprovider tests/package

.PHONY: test-package
