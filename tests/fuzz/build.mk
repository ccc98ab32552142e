# SPDX-License-Identifier: GPL-2.0
# `make fuzz` gives each target a short run from a fixed seed; `make fuzz-config` runs one.
# With FUZZ_SECONDS, each runs for that long from a random seed, and keeps its corpus.
FUZZ = $(BUILD)/fuzz
FUZZ_CC ?= clang
FUZZ_CFLAGS = -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all
FUZZ_TARGETS = $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ_SOURCES = $(filter-out tests/unit/test_%,$(wildcard tests/unit/*.c)) \
	$(filter-out tests/fuzz/fuzz_%,$(wildcard tests/fuzz/*.c))

# Tracing big-number arithmetic would take most of the time, and guide nothing.
FUZZ_COVERAGE = -fsanitize=fuzzer-no-link
$(FUZZ)/obj/kmod/core/crypto/mont.o $(FUZZ)/obj/userspace/proto/session/effs_keygen.o: FUZZ_COVERAGE =

FUZZ_RUNS_trailer = 50000
FUZZ_RUNS_manifest = 50000
FUZZ_RUNS_announcement = 50000
FUZZ_RUNS_capture = 3000
FUZZ_RUNS_config = 50000
FUZZ_RUNS_credential = 10000
FUZZ_RUNS_engine = 2000
FUZZ_RUNS_fss = 50000
FUZZ_RUNS_graph = 5000
FUZZ_RUNS_hors = 20000
FUZZ_RUNS_library = 1000
FUZZ_RUNS_part = 20000
FUZZ_RUNS_piece = 10000
FUZZ_RUNS_records = 20000
FUZZ_RUNS_shares = 5000
FUZZ_RUNS_survey = 10000
FUZZ_RUNS_time = 20000
# Its finds need long sequences, and a run with TV-HORS costs as much as fifty without.
FUZZ_OPTIONS_engine = -max_len=1200 -len_control=0 -entropic_scale_per_exec_time=1
FUZZ_OPTIONS_library = $(FUZZ_OPTIONS_engine)
FUZZ_LIMIT = $(if $(FUZZ_SECONDS),-max_total_time=$(FUZZ_SECONDS),-seed=1 -runs=$(FUZZ_RUNS_$*))

fuzz: $(FUZZ_TARGETS:%=fuzz-%)

$(FUZZ_TARGETS:%=fuzz-%): fuzz-%: $(FUZZ)/%
	$(if $(FUZZ_SECONDS),,rm -rf $<.corpus)
	mkdir -p $<.corpus
	FLOWSIG_FUZZ_SEEDS=$<.corpus $< $(FUZZ_LIMIT) -max_len=20000 -timeout=60 \
		$(FUZZ_OPTIONS_$*) -artifact_prefix=$<- $<.corpus 2>$<.log || \
		{ tail -n 60 $<.log; exit 1; }
	@echo "fuzz-$*: $$(tail -n 1 $<.log)"

$(FUZZ)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(FUZZ_CC) $(FLOWSIG_CFLAGS) -Itests $(FUZZ_CFLAGS) $(FUZZ_COVERAGE) -MMD -MP -c -o $@ $<

$(FUZZ)/internal.a: $(ASM_OBJECTS) $(patsubst %.c,$(FUZZ)/obj/%.o,$(LIB_SOURCES) $(CAPTURE_SOURCES) \
		userspace/plan/survey.c userspace/plan/numbering.c)
	rm -f $@
	$(AR) rcs $@ $^

$(FUZZ_TARGETS:%=$(FUZZ)/%): $(FUZZ)/%: $(FUZZ)/obj/tests/fuzz/fuzz_%.o \
		$(FUZZ_SOURCES:%.c=$(FUZZ)/obj/%.o) $(FUZZ)/internal.a
	$(FUZZ_CC) $(FUZZ_CFLAGS) -fsanitize=fuzzer -o $@ $(filter %.o,$^) $(filter %.a,$^) \
		$(FUZZ_LDFLAGS) $(UNIT_LIBS)

$(FUZZ)/library: $(FUZZ)/obj/tests/library/pair.o
$(FUZZ)/library: FUZZ_LDFLAGS = -Wl,--wrap=flowsig_effs_keygen

-include $(shell find $(FUZZ) -name '*.d' 2>/dev/null)

.PHONY: fuzz $(FUZZ_TARGETS:%=fuzz-%)
