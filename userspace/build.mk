# SPDX-License-Identifier: GPL-2.0
CFLAGS ?= -O2 -g -D_FORTIFY_SOURCE=2 -fstack-protector-strong
WARNINGS = -Wall -Wextra -Wno-unused-parameter -Wmissing-prototypes -Wformat=2 $(WERROR)
PACKAGES = libsodium libcrypto libmnl libnftnl jansson libpcap libarchive zlib libsystemd

# The core is written for the kernel's dialect, which has no strict aliasing.
FLOWSIG_CFLAGS = -std=gnu11 -D_GNU_SOURCE -fno-strict-aliasing -pthread -Iinclude -Ikmod -Iuserspace \
	$(WARNINGS) $(shell pkg-config --cflags $(PACKAGES))
# Binding a symbol at its first call would save the registers, secrets and all, on the stack.
FLOWSIG_LIBS = -pthread -Wl,-z,now,--as-needed $(shell pkg-config --libs $(PACKAGES)) -lm

# It changes libcrypto for the whole process, so only the two programs have it.
HEAP_SOURCE = userspace/base/crypto_heap.c
LIB_SOURCES = $(filter-out $(HEAP_SOURCE),$(sort $(shell find kmod/core \
	$(addprefix userspace/,base host proto config library kernel) -name '*.c')))
ASM_SOURCES = $(wildcard kmod/core/crypto/arch/*.S)
ASM_OBJECTS = $(ASM_SOURCES:%.S=$(BUILD)/obj/%.o)
# Linked --as-needed, so only what has these depends on libpcap and libarchive.
CAPTURE_SOURCES = $(wildcard userspace/capture/*.c)
PLAN_SOURCES = $(wildcard userspace/plan/*.c)
CLI_SOURCES = $(wildcard userspace/cli/*.c userspace/sockets/*.c) $(CAPTURE_SOURCES) $(PLAN_SOURCES)
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))
LINK = $(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(FLOWSIG_LIBS)

userspace: $(BUILD)/flowsig $(BUILD)/flowsigd library

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(FLOWSIG_CFLAGS) $(LIBRARY_CFLAGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/obj/%.o: %.S
	@mkdir -p $(@D)
	$(CC) $(CPPFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/internal.a: $(call objects,$(LIB_SOURCES)) $(ASM_OBJECTS)
	rm -f $@
	$(AR) rcs $@ $^

$(BUILD)/flowsig: $(call objects,$(CLI_SOURCES) $(HEAP_SOURCE)) $(BUILD)/internal.a
	$(LINK)

$(BUILD)/flowsigd: $(call objects,$(wildcard userspace/daemon/*.c) $(HEAP_SOURCE)) $(BUILD)/internal.a
	$(LINK)

include userspace/library/build.mk

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)

.PHONY: userspace
