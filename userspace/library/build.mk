# SPDX-License-Identifier: GPL-2.0
# The library is linked from the same objects as the programs, and keeps only what it calls.
LIBRARY_CFLAGS = -fPIC -fno-semantic-interposition -ffunction-sections -fdata-sections
LIBRARY_SONAME = libflowsig.so.1
LIBRARY_MAP = userspace/library/symbols.map
LIBRARY_SYMBOLS = $(shell sed -n 's/^\t\(flowsig_.*\);/\1/p' $(LIBRARY_MAP))
LIBRARY_SOURCES = $(filter-out userspace/kernel/% userspace/base/lock.c \
	userspace/config/ports.c userspace/config/salvage.c,$(LIB_SOURCES))

library: $(BUILD)/$(LIBRARY_SONAME) $(BUILD)/libflowsig.a

# One object whose only global symbols are the public ones, so none can clash with a program's.
$(BUILD)/libflowsig.o: $(call objects,$(LIBRARY_SOURCES)) $(ASM_OBJECTS) $(LIBRARY_MAP)
	$(CC) -r -nostdlib -Wl,--gc-sections $(LIBRARY_SYMBOLS:%=-Wl,-u,%) -o $@.all $(filter %.o,$^)
	objcopy $(LIBRARY_SYMBOLS:%=-G %) $@.all $@

$(BUILD)/libflowsig.a: $(BUILD)/libflowsig.o
	rm -f $@
	$(AR) rcs $@ $<

$(BUILD)/$(LIBRARY_SONAME): $(BUILD)/libflowsig.o
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -o $@ $< -Wl,-soname,$(LIBRARY_SONAME),-z,now,-z,defs \
		-Wl,--gc-sections,--version-script,$(LIBRARY_MAP) \
		$(shell pkg-config --libs libsodium libcrypto) -lm

# The interface as released, on x86-64. After adding to it, `make abi-record`.
ABI = packaging/libflowsig.abi
ABIDW = abidw --headers-dir include --drop-private-types --exported-interfaces-only \
	--no-corpus-path --no-comp-dir-path --no-show-locs --no-elf-needed --type-id-style hash

abi: $(BUILD)/$(LIBRARY_SONAME)
	$(ABIDW) $< >$(BUILD)/libflowsig.abi
	abidiff $(ABI) $(BUILD)/libflowsig.abi

abi-record: $(BUILD)/$(LIBRARY_SONAME)
	$(ABIDW) $< >$(ABI)

.PHONY: library abi abi-record
