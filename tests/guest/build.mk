# SPDX-License-Identifier: GPL-2.0
guest-tools: $(BUILD)/traffic

$(BUILD)/traffic: $(call objects,tests/guest/traffic.c)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^

.PHONY: guest-tools
