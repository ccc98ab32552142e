# SPDX-License-Identifier: GPL-2.0
BENCH_SOURCES = $(wildcard tests/bench/*.c) $(CAPTURE_SOURCES) userspace/plan/setup.c

$(BUILD)/bench: $(call objects,$(BENCH_SOURCES)) $(BUILD)/internal.a
	$(LINK) -Wl,--wrap=flowsig_alloc -lgmp $(if $(filter x86_64,$(shell uname -m)),-lIPSec_MB)

$(BUILD)/sockets-plain: $(call objects,tests/bench/sockets/plain.c $(wildcard userspace/sockets/*.c)) \
		$(BUILD)/internal.a
	$(LINK)

bench-sockets: $(BUILD)/flowsig $(BUILD)/sockets-plain
	FLOWSIG_BUILD=$(BUILD) tests/sockets/namespace /usr/bin/python3 -B tests/sockets/bench.py \
		$(BUILD)/bench-sockets.json

bench-scale: $(BUILD)/flowsig
	/usr/bin/python3 -B tests/bench/scale.py $<

# A second make, so that pkg-config is asked after the packages are installed.
bench:
	scripts/setup
	$(MAKE) $(BUILD)/bench
	$(MAKE) bench-sockets
ifeq ($(BENCH_GUEST),0)
	$(BUILD)/bench $(BUILD)/bench.json
else
	FLOWSIG_BUILD=$(BUILD) scripts/bench-guest --ratio
	$(BUILD)/bench --guest $(BUILD)/bench-guest.json $(BUILD)/bench.json
endif

tables:
	scripts/setup plots
	$(MAKE) $(BUILD)/bench
	$(BUILD)/bench $(BUILD)/tables.json tables
	/usr/bin/python3 tests/bench/plot.py $(BUILD)/tables.json $(BUILD)/plots

# Puts the last figures of `make bench` and `make tables` into the documentation.
figures:
	scripts/setup plots
	/usr/bin/python3 tests/bench/figures.py docs/performance.md $(BUILD)/bench.json
	/usr/bin/python3 tests/bench/figures.py docs/papers/wong-lam.md $(BUILD)/tables.json
	/usr/bin/python3 tests/bench/plot.py $(BUILD)/tables.json docs/plots

bench-guest:
	scripts/setup
	FLOWSIG_BUILD=$(BUILD) scripts/bench-guest

.PHONY: bench bench-scale bench-sockets tables figures bench-guest
