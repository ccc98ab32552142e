# SPDX-License-Identifier: GPL-2.0
KDIR ?= /lib/modules/$(shell uname -r)/build
BUILD ?= build
MODULE_DIR ?= $(BUILD)

all: module userspace

# Kbuild writes beside its sources, so it gets a tree of links, one per kernel.
KOBJ = $(BUILD)/kmod/$(firstword $(shell realpath -m $(KDIR) | cksum))

module:
	@test -e $(KDIR)/Makefile || { echo "No kernel headers in $(KDIR)." \
		"Install linux-headers-$$(uname -r), or set KDIR." >&2; exit 2; }
	@mkdir -p $(KOBJ) $(MODULE_DIR)
	@find $(KOBJ) -type l -delete
	@cp -rs $(CURDIR)/kmod/. $(KOBJ)
	$(MAKE) -C $(KDIR) M=$(abspath $(KOBJ)) modules
	cp $(KOBJ)/flowsig.ko $(MODULE_DIR)/flowsig.ko

include userspace/build.mk
include packaging/build.mk
-include tests/*/build.mk

try:
	scripts/setup try
	scripts/try

demo:
	scripts/setup
	scripts/demo

demo-gateway:
	scripts/setup
	scripts/demo --gateway

test:
	scripts/setup
	scripts/test

test-more:
	scripts/setup
	scripts/test --more

test-all:
	scripts/setup
	scripts/test debug 5.10 6.1 6.12 rt latest
	scripts/test-avx512

clean:
	rm -rf $(BUILD)

.PHONY: all module try demo demo-gateway test test-more test-all clean
