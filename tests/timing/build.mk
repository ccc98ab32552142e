# SPDX-License-Identifier: GPL-2.0
# Both use the library as it is built for release, since the optimiser may add a branch.
TIMING_WRAPPED = flowsig_random flowsig_limbs_write flowsig_hors_pick
TIMING_LOG = $(BUILD)/timing.log

$(BUILD)/timing-memcheck: $(call objects,tests/timing/memcheck.c) $(BUILD)/internal.a
	$(LINK) $(TIMING_WRAPPED:%=-Wl,--wrap=%)

$(BUILD)/timing-welch: $(call objects,tests/timing/welch.c) $(BUILD)/internal.a
	$(LINK)

# The log always has the controls' reports, so it is shown only after a failure.
timing: $(BUILD)/timing-memcheck
	$< keys | valgrind -q --log-file=$(TIMING_LOG) $< || { cat $(TIMING_LOG) >&2; exit 1; }

bench-timing: $(BUILD)/timing-welch
	$<

.PHONY: timing bench-timing
