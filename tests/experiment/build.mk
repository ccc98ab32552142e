# SPDX-License-Identifier: GPL-2.0
$(BUILD)/experiment: $(call objects,tests/experiment/experiment.c $(PLAN_SOURCES) $(CAPTURE_SOURCES)) \
		$(BUILD)/internal.a
	$(LINK)

# A second make, so that pkg-config is asked after the packages are installed.
experiment:
	scripts/setup plots
	$(MAKE) $(BUILD)/experiment
	$(BUILD)/experiment $(BUILD)/experiment.json
	/usr/bin/python3 tests/experiment/plot.py $(BUILD)/experiment.json $(BUILD)/plots

.PHONY: experiment
