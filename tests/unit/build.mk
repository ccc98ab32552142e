# SPDX-License-Identifier: GPL-2.0
# `make unit` runs the core's tests under ASan and UBSan; `make unit-wire` runs test_wire.c.
UNIT = $(BUILD)/unit
UNIT_CFLAGS = -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all
UNIT_WRAPPED = flowsig_random flowsig_alloc flowsig_free flowsig_key_alloc flowsig_hash_short \
	$(addprefix flowsig_host_,key_get key_put stream_get stream_next stream_put intake_get \
		intake_put policy reopen)
UNIT_LIBS = $(UNIT_WRAPPED:%=-Wl,--wrap=%) $(FLOWSIG_LIBS) $(shell pkg-config --libs cmocka)
UNIT_SUPPORT = $(filter-out tests/unit/test_%,$(wildcard tests/unit/*.c))
UNIT_OBJECTS = $(UNIT_SUPPORT:%.c=$(UNIT)/obj/%.o) $(UNIT)/internal.a

# These run a second time with the 32-bit limbs of a compiler that has no __int128.
UNIT_NARROW = mont effs
UNIT_NARROW_SOURCES = $(wildcard kmod/core/crypto/mont*.c kmod/core/crypto/effs*.c)
UNIT_NARROW_OBJECTS = $(UNIT_NARROW_SOURCES:%.c=$(UNIT)/narrow/%.o) $(UNIT_OBJECTS)

UNIT_WIDE = $(patsubst tests/unit/test_%.c,%,$(wildcard tests/unit/test_*.c))
UNIT_RUNS = $(UNIT_WIDE:%=unit-%) $(UNIT_NARROW:%=unit-%-narrow)

# The engine's own, the quick ones first. scripts/coverage and scripts/mutate run these.
UNIT_ENGINE = timers pacer tx_release rx_release trust grants rxq rxq_manifests rxq_deferred verify \
	batch tx rx_control tx_control network
$(UNIT)/obj/kmod/core/engine/%.o: override UNIT_CFLAGS += $(UNIT_ENGINE_CFLAGS)

unit: $(UNIT_RUNS)

unit-engine: $(UNIT_ENGINE:%=unit-%)

$(UNIT_RUNS): unit-%: $(UNIT)/%
	$<

$(UNIT)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(FLOWSIG_CFLAGS) $(UNIT_CFLAGS) -MMD -MP -c -o $@ $<

$(UNIT)/internal.a: $(LIB_SOURCES:%.c=$(UNIT)/obj/%.o) $(ASM_OBJECTS)
	rm -f $@
	$(AR) rcs $@ $^

$(UNIT)/narrow/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(FLOWSIG_CFLAGS) $(UNIT_CFLAGS) -U__SIZEOF_INT128__ -MMD -MP -c -o $@ $<

$(UNIT_WIDE:%=$(UNIT)/%): $(UNIT)/%: $(UNIT)/obj/tests/unit/test_%.o $(UNIT_OBJECTS)
	$(CC) $(UNIT_CFLAGS) $(UNIT_LDFLAGS) -o $@ $^ $(UNIT_LIBS)

$(UNIT_NARROW:%=$(UNIT)/%-narrow): $(UNIT)/%-narrow: $(UNIT)/narrow/tests/unit/test_%.o \
		$(UNIT_NARROW_OBJECTS)
	$(CC) $(UNIT_CFLAGS) $(UNIT_LDFLAGS) -o $@ $^ $(UNIT_LIBS)

# The library's own, through its public header.
UNIT_LIBRARY = library memory fleet
UNIT_ALLOCATORS = malloc calloc reallocarray strdup tsearch fmemopen open_memstream asprintf \
	sodium_malloc
$(UNIT)/memory: UNIT_LDFLAGS += $(UNIT_ALLOCATORS:%=-Wl,--wrap=%)
$(UNIT)/obj/tests/library/%.o: UNIT_CFLAGS += -Itests

unit: $(UNIT_LIBRARY:%=unit-%)

$(UNIT_LIBRARY:%=unit-%): unit-%: $(UNIT)/%
	$<

$(UNIT_LIBRARY:%=$(UNIT)/%): $(UNIT)/%: $(UNIT)/obj/tests/library/test_%.o \
		$(UNIT)/obj/tests/library/pair.o $(UNIT_OBJECTS)
	$(CC) $(UNIT_CFLAGS) $(UNIT_LDFLAGS) -o $@ $^ -Wl,--wrap=flowsig_effs_keygen $(UNIT_LIBS)

# The same fleet without the sanitizers, for its time and memory.
bench-fleet:
	$(MAKE) BUILD=$(BUILD)/fleet UNIT_CFLAGS="-O2 -Itests" $(BUILD)/fleet/unit/fleet
	$(BUILD)/fleet/unit/fleet --measure

-include $(shell find $(UNIT) -name '*.d' 2>/dev/null)

.PHONY: bench-fleet unit unit-engine $(UNIT_RUNS) $(UNIT_LIBRARY:%=unit-%)
