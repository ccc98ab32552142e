# SPDX-License-Identifier: GPL-2.0
guest-tools: $(BUILD)/traffic $(BUILD)/draws.so $(BUILD)/example-xdp

$(BUILD)/example-xdp: examples/library/xdp.c $(BUILD)/libflowsig.a | userspace
	FLOWSIG_BUILD=$(BUILD) env -u MAKEFLAGS /usr/bin/python3 -B tests/sockets/installed.py $@

$(BUILD)/traffic: $(call objects,tests/guest/traffic.c)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^

$(BUILD)/draws.so: tests/guest/draws.c
	@mkdir -p $(@D)
	$(CC) $(FLOWSIG_CFLAGS) $(CFLAGS) $(LDFLAGS) -shared -fPIC -o $@ $<

.PHONY: guest-tools

# Programs of another release: one source file sees a header with one line changed.
# Arguments: the folder, that file, and the change.
define other_release
$(BUILD)/$(1)/changed.o: $(2) kmod/uapi/flowsig.h $(BUILD)/internal.a
	@mkdir -p $$(@D)
	sed -E '$(3)' kmod/uapi/flowsig.h >$$(@D)/flowsig.h
	$$(CC) $$(FLOWSIG_CFLAGS) $$(CFLAGS) -include $$(@D)/flowsig.h -c -o $$@ $$<

$(BUILD)/$(1)/flowsigd: $(BUILD)/$(1)/changed.o \
		$(call objects,$(wildcard userspace/daemon/*.c)) $(BUILD)/internal.a
	$$(LINK)

$(BUILD)/$(1)/flowsig: $(BUILD)/$(1)/changed.o \
		$(call objects,$(CLI_SOURCES)) $(BUILD)/internal.a
	$$(LINK)
endef

$(eval $(call other_release,newer,userspace/kernel/module/commands.c,s/(GENL_VERSION\s+)[0-9]+/\199/))
$(eval $(call other_release,lenient,userspace/config/keys.c,s/(MAX_AGE_US\s+)6/\19/))

guest-tools: $(BUILD)/newer/flowsigd $(BUILD)/newer/flowsig $(BUILD)/lenient/flowsigd
