# SPDX-License-Identifier: GPL-2.0
PACKAGE_PYTEST = /usr/bin/python3 -m pytest -q -p no:cacheprovider

test-package:
	scripts/setup package
	$(PACKAGE_PYTEST) tests/package --ignore tests/package/test_boot.py

test-boot:
	scripts/setup
	scripts/setup package
	$(PACKAGE_PYTEST) -x -s tests/package/test_boot.py

.PHONY: test-package test-boot
