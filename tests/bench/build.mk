# SPDX-License-Identifier: GPL-2.0
$(BUILD)/bench: $(call objects,$(wildcard tests/bench/*.c) $(CAPTURE_SOURCES)) $(BUILD)/libflowsig.a
	$(LINK) -Wl,--wrap=flowsig_alloc

# A second make, so that pkg-config is asked after the packages are installed.
bench:
	scripts/setup
	$(MAKE) $(BUILD)/bench
	$(BUILD)/bench $(BUILD)/bench.json

bench-guest:
	scripts/setup
	FLOWSIG_BUILD=$(BUILD) scripts/bench-guest

.PHONY: bench bench-guest
