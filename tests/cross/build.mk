# SPDX-License-Identifier: GPL-2.0
# `make cross` runs the core's unit tests under qemu-user, and guest tests on an arm64 kernel.
# `make cross-powerpc CROSS_TESTS=wire` runs one test on one target.
CROSS_TARGETS = arm64 powerpc
CROSS_KEYS = $(BUILD)/cross/keys
CROSS_KEY_FILES = $(addprefix $(CROSS_KEYS)/,3072-1 3072-2 4096-1 4096-2)
# Left out are announcements, certificates, identities, configs, nft and the daemon: they need more
# libraries.
# hors_stream plays whole sessions, which takes minutes under emulation.
CROSS_TESTS = $(filter-out announcement fss% grants hors_stream identity% network nft% peers salvage,\
	$(patsubst tests/unit/test_%.c,%,$(wildcard tests/unit/test_*.c)))

cross:
	scripts/setup cross
	$(MAKE) $(CROSS_TARGETS:%=cross-%)
	tests/cross/guest

$(CROSS_TARGETS:%=cross-%): cross-%: $(CROSS_KEY_FILES)
	root=$$(tests/cross/sysroot $*) && $(MAKE) CROSS_TARGET=$* CROSS_ROOT="$$root" cross-run

$(BUILD)/cross/make-key: $(call objects,tests/cross/keys.c) $(BUILD)/internal.a
	@mkdir -p $(CROSS_KEYS)
	$(LINK)

$(CROSS_KEY_FILES): $(CROSS_KEYS)/%: $(BUILD)/cross/make-key
	$< $(subst -, ,$*) >$@.new && mv $@.new $@

ifdef CROSS_TARGET
CROSS = $(BUILD)/cross/$(CROSS_TARGET)
CROSS_GNU = $(CROSS_TARGET:arm64=aarch64)-linux-gnu
CROSS_QEMU = qemu-$(patsubst powerpc,ppc,$(CROSS_TARGET:arm64=aarch64)) -L /usr/$(CROSS_GNU) \
	-E LD_LIBRARY_PATH=$(CROSS_ROOT)/lib
CROSS_SOURCES = $(filter kmod/%,$(LIB_SOURCES)) tests/cross/target.c \
	$(filter-out tests/unit/test_% tests/unit/authority.c,$(wildcard tests/unit/*.c)) \
	$(addprefix userspace/base/,log.c map.c platform.c text.c) $(wildcard userspace/host/*.c) \
	$(addprefix userspace/proto/,control/assembly.c control/pieces.c control/timesync.c \
		control/service_key.c session/effs_keygen.c session/hors_keygen.c session/hors_params.c)
CROSS_RUNTIME = $(if $(filter powerpc,$(CROSS_TARGET)),$(CROSS)/obj/tests/cross/crypto_runtime.o)
CROSS_RUNS = $(CROSS_TESTS:%=cross-run-%)

cross-run: $(CROSS_RUNS)

$(CROSS_RUNS): cross-run-%: $(CROSS)/%
	$(CROSS_QEMU) $<

$(CROSS)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CROSS_GNU)-gcc $(FLOWSIG_CFLAGS) -O2 -ffunction-sections -isystem $(CROSS_ROOT)/include \
		-DCROSS_KEYS='"$(abspath $(CROSS_KEYS))"' -MMD -MP -c -o $@ $<

$(CROSS)/obj/%.o: %.S
	@mkdir -p $(@D)
	$(CROSS_GNU)-gcc -MMD -MP -c -o $@ $<

$(CROSS)/internal.a: $(CROSS_SOURCES:%.c=$(CROSS)/obj/%.o) $(ASM_SOURCES:%.S=$(CROSS)/obj/%.o)
	rm -f $@
	$(CROSS_GNU)-ar rcs $@ $^

$(CROSS_TESTS:%=$(CROSS)/%): $(CROSS)/%: $(CROSS)/obj/tests/unit/test_%.o \
		$(CROSS_RUNTIME) $(CROSS)/internal.a
	$(CROSS_GNU)-gcc -o $@ $^ $(UNIT_WRAPPED:%=-Wl,--wrap=%) -Wl,--wrap=flowsig_effs_keygen \
		-Wl,--gc-sections -L$(CROSS_ROOT)/lib -l:libcrypto.a -l:libsodium.a -lcmocka -latomic -lm

-include $(shell find $(CROSS) -name '*.d' 2>/dev/null)

.PHONY: cross-run $(CROSS_RUNS)
endif

.PHONY: cross $(CROSS_TARGETS:%=cross-%)
