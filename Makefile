# `make` builds and installs nothing else. The targets demo, test, bench, lint, deb and wheel first
# install the Debian packages that they lack.

VERSION := 0.2.0
BUILD := build
PREFIX := /usr/local
# Some shells leave the tilde of PREFIX=~/.local as it is, and the recipes quote their paths.
home = $(if $(filter ~ ~/%,$(firstword $(1))),$(HOME)$(patsubst ~%,%,$(1)),$(1))
override PREFIX := $(call home,$(PREFIX))
override DESTDIR := $(call home,$(DESTDIR))
PYTHON := /usr/bin/python3

CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Wshadow -Wno-unused-parameter -Wno-missing-field-initializers $(WERROR)
LANGUAGE := -std=gnu11 -D_GNU_SOURCE -DRDMASIM_VERSION='"$(VERSION)"' -I. -I$(BUILD)/generated
COMPILE = $(CC) $(LANGUAGE) $(WARNINGS) -fno-strict-aliasing -MMD -MP $(CPPFLAGS)
# An empty list is a null pointer and a count of 0, whose sum clang objects to.
SANITIZE := -O0 -g -fsanitize=address,undefined -fno-sanitize=pointer-overflow -fno-sanitize-recover=all
# Each event is a small structure to be zeroed, and gcc's own choice of instruction is slow to start.
FILL_STRATEGY := -mmemset-strategy=vector_loop:512:noalign,libcall:-1:noalign
QUICK_FILLS := $(shell $(CC) $(FILL_STRATEGY) -E -xc /dev/null >/dev/null 2>&1 && echo $(FILL_STRATEGY))
LIBRARIES := -ljansson -lzstd -lxxhash -lmnl -lZydis -lz -ldw -lelf -lrdmacm -libverbs

sources = $(filter-out %_test.c,$(sort $(if $(wildcard $(1)),$(shell find $(wildcard $(1)) -name '*.[cS]'))))
objects = $(patsubst %,$(BUILD)/$(1)/%.o,$(2))

COMMAND_SOURCES := $(call sources,shim/strategy sim traces)
UNIT_TESTS := $(patsubst %.c,$(BUILD)/unit/%,$(sort $(shell find shim sim traces -name '*_test.c')))
PROGRAMS := $(patsubst pytests/programs/%.c,$(BUILD)/programs/%,$(wildcard pytests/programs/*.c))
SCENARIOS := $(patsubst %.c,$(BUILD)/%,$(filter-out scenarios/common/%,$(wildcard scenarios/*/*.c)))
STACKS := $(addprefix $(BUILD)/stacks/,by_dlopen libswap.so Swap.class collectives)
JDK = $(patsubst %/bin/javac,%,$(realpath $(shell command -v javac)))
STACK_HEADERS = $(addprefix -isystem ,$(JDK)/include $(JDK)/include/linux $(shell mpicc --showme:incdirs))
FUZZERS := $(BUILD)/fuzz/trace $(BUILD)/fuzz/plan $(BUILD)/fuzz/commands
MANUAL := $(BUILD)/share/rdmasim.1
DIST := $(BUILD)/dist
FORGE := $(abspath $(BUILD))/forge
FUZZ := -max_total_time=600
GENERATED := $(BUILD)/generated/syscall_names.inc
C_FILES = $(sort $(shell find shim sim traces pytests scenarios -name '*.[ch]'))

.PHONY: all scenarios install deb wheel demo test test-forge test-programs bench fuzz lint format clean
.SECONDARY:
.DELETE_ON_ERROR:

all: $(BUILD)/bin/rdmasim $(BUILD)/lib/librdmasim.so $(MANUAL)

include shim/build.mk

$(BUILD)/bin/rdmasim: $(call objects,command,$(COMMAND_SOURCES))
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBRARIES)

$(BUILD)/command/%.o: % | $(GENERATED)
	@mkdir -p $(@D)
	$(COMPILE) $(CFLAGS) $(QUICK_FILLS) -c -o $@ $<

$(foreach kind,command sanitized,$(BUILD)/$(kind)/sim/lab/scripts.S.o): $(wildcard sim/lab/*.sh)
$(foreach kind,command sanitized,$(BUILD)/$(kind)/traces/export/page.S.o): traces/export/page.html

$(BUILD)/generated/syscall_names.inc:
	@mkdir -p $(@D)
	echo '#include <sys/syscall.h>' | $(CC) -E -dM - | \
		sed -n 's/^#define __NR_\([a-z0-9_]*\) \([0-9]*\)$$/[\2] = "\1",/p' | sort > $@

# One sanitized build serves the unit tests, the fuzzers and the sanitized supervisor.
$(BUILD)/sanitized/%.o: % | $(GENERATED)
	@mkdir -p $(@D)
	clang $(LANGUAGE) -w -fno-strict-aliasing -MMD -MP $(SANITIZE) -fsanitize=fuzzer-no-link -c -o $@ $<

$(BUILD)/sanitized/all.a: $(call objects,sanitized,$(filter-out sim/cli/main.c,$(COMMAND_SOURCES)))
	rm -f $@ && ar qcsT $@ $^

# A test may define a fake of any non-static function: the first definition wins, and that is the test's.
$(BUILD)/unit/%: $(BUILD)/sanitized/%.c.o $(BUILD)/sanitized/all.a
	@mkdir -p $(@D)
	clang $(SANITIZE) -Wl,--allow-multiple-definition -o $@ $^ $(LIBRARIES) -lcmocka

$(BUILD)/sanitized/bin/rdmasim: $(BUILD)/sanitized/sim/cli/main.c.o $(BUILD)/sanitized/all.a | $(BUILD)/lib/librdmasim.so
	@mkdir -p $(@D)
	ln -sfn ../lib $(BUILD)/sanitized/lib
	clang $(SANITIZE) -o $@ $^ $(LIBRARIES)

$(BUILD)/programs/%: pytests/programs/%.c $(wildcard pytests/programs/*.h)
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(WARNINGS) -O1 -g -pthread -o $@ $< -Wl,--as-needed -lrdmacm -libverbs

$(BUILD)/programs/probe: $(call sources,pytests/conformance) pytests/conformance/probe.h
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(WARNINGS) -Ipytests/conformance -O1 -g -pthread -o $@ $(filter %.c,$^) \
		-lrdmacm -libverbs

# Unoptimised, so that each line of a case keeps a place of its own in the stacks.
$(BUILD)/programs/mistakes: $(wildcard pytests/mistakes/*) $(addprefix pytests/conformance/,fixture.c report.c probe.h)
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(WARNINGS) -Ipytests/conformance -O0 -g -pthread -o $@ $(filter %.c,$^) \
		-lrdmacm -libverbs

$(BUILD)/stacks/by_dlopen: $(addprefix pytests/stacks/,by_dlopen.c link.c link.h)
$(BUILD)/stacks/libswap.so: $(addprefix pytests/stacks/,jni.c link.c link.h)
$(BUILD)/stacks/collectives: pytests/stacks/collectives.c
$(BUILD)/stacks/libswap.so: FORCED := -shared -fPIC
$(BUILD)/stacks/collectives: FORCED = $(shell mpicc --showme:link)
$(filter-out %.class,$(STACKS)):
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(WARNINGS) $(STACK_HEADERS) -O1 -g -o $@ $(filter %.c,$^) $(FORCED)

$(BUILD)/stacks/%.class: pytests/stacks/%.java
	javac -Xlint:all $(WERROR) -d $(@D) $<

$(FUZZERS): $(BUILD)/fuzz/%: $(BUILD)/sanitized/pytests/fuzz/%.c.o $(BUILD)/sanitized/all.a
	@mkdir -p $(@D)
	clang $(SANITIZE) -fsanitize=fuzzer -o $@ $^ $(LIBRARIES)

# Unoptimised too: the bugs must not depend on the compiler.
$(BUILD)/scenarios/common/%.o: scenarios/common/%.c scenarios/common/common.h
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(WARNINGS) -O0 -g -c -o $@ $<

$(SCENARIOS): $(BUILD)/%: %.c $(patsubst %.c,$(BUILD)/%.o,$(wildcard scenarios/common/*.c))
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(WARNINGS) -Iscenarios/common -O0 -g -pthread -o $@ $^ -lrdmacm -libverbs

scenarios: all $(SCENARIOS)

test-programs: scenarios $(UNIT_TESTS) $(PROGRAMS) $(STACKS) $(BUILD)/programs/probe $(BUILD)/programs/mistakes

$(MANUAL): $(BUILD)/bin/rdmasim
	@mkdir -p $(@D)
	$< help --man >$@

# The command finds the preload in ../lib, and the Python package finds the command above itself.
install: all
	install -D -t "$(DESTDIR)$(PREFIX)/bin" $(BUILD)/bin/rdmasim
	install -D -t "$(DESTDIR)$(PREFIX)/lib" -m 644 $(BUILD)/lib/librdmasim.so
	install -D -t "$(DESTDIR)$(PREFIX)/share/man/man1" -m 644 $(MANUAL)
	install -D -t "$(DESTDIR)$(PREFIX)/share/doc/rdmasim" -m 644 docs/*.md docs/*.png
	@if command -v $(PYTHON) >/dev/null; then \
		$(PYTHON) -B pytests/shipping/place.py "$(DESTDIR)" "$(PREFIX)" $(VERSION); \
	else echo "There is no $(PYTHON), so the pytest plugin is left out; PYTHON= names another."; fi

deb:
	@.ci/packages build ship
	@$(MAKE) -s -j"$$(nproc)" all
	@rm -rf $(BUILD)/deb && $(MAKE) -s install DESTDIR=$(BUILD)/deb/root PREFIX=/usr
	@.ci/deb $(BUILD)/deb $(VERSION) $(DIST)

wheel:
	@.ci/packages build ship
	$(PYTHON) -m pip wheel -q --no-index --no-deps --no-build-isolation -w $(DIST) .

demo:
	@.ci/packages build demo
	@$(MAKE) -s -j"$$(nproc)" all
	@docs/demo.sh $(BUILD)

test test-forge bench: export RDMASIM_BUILD := $(abspath $(BUILD))
test:
	@.ci/packages build demo lab ship test
	@$(MAKE) -s -j"$$(nproc)" test-programs
	@set -e; for test in $(UNIT_TESTS); do $$test; done
	$(BUILD)/bin/rdmasim lab -- true </dev/null
	$(MAKE) -s -j"$$(nproc)" fuzz FUZZ='-seed=1 -runs=2000'
	$(PYTHON) -m pytest -q -n auto --dist loadgroup pytests scenarios
	$(BUILD)/bin/rdmasim lab -- $(PYTHON) -m pytest -q scenarios --backend rxe </dev/null

# Newer releases of rdma-core and UCX than Debian has. This needs micromamba.
test-forge: all
	test -d $(FORGE) || micromamba create -y -q -p $(FORGE) -c conda-forge rdma-core=65 ucx=1.22
	RDMASIM_FORGE=$(FORGE) $(PYTHON) -m pytest -q pytests/test_stacks.py

$(BUILD)/bench/libibverbs.so.1: pytests/bench/null_verbs.c
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(WARNINGS) -O2 -shared -fPIC -Wl,-soname,$(@F) -o $@ $<

$(BUILD)/bench/calls: pytests/bench/calls.c $(BUILD)/bench/libibverbs.so.1
	$(CC) $(LANGUAGE) $(WARNINGS) -O2 -Wl,-rpath,'$$ORIGIN' -o $@ $^

# ROWS='pingpong qps' measures only those.
bench:
	@.ci/packages build demo lab bench
	@$(MAKE) -s -j"$$(nproc)" all $(BUILD)/programs/load $(BUILD)/bench/calls
	@PYTHONPATH=pytests $(PYTHON) -m bench $(ROWS)

# Each target starts from the samples or the scenarios' plans, and keeps what it learns in build/.
fuzz: $(FUZZERS)
	@mkdir -p $(addprefix $(BUILD)/corpus/,$(notdir $(FUZZERS)))
	@cp traces/samples/*.trace $(BUILD)/corpus/trace
	@{ printf 'RDMATRC\n\1\0\1\0'; tail -c+13 traces/samples/format-1.trace | zstd -d; } \
		>$(BUILD)/corpus/trace/unpacked
	@for plan in scenarios/*/*.plan; do cp $$plan $(BUILD)/corpus/plan/$$(echo $$plan | tr / -); done
	@set -e; for name in $(notdir $(FUZZERS)); do echo "fuzzing $$name"; \
		ASAN_OPTIONS=detect_leaks=0 $(BUILD)/fuzz/$$name $(FUZZ) -max_len=32768 -detect_leaks=0 -timeout=20 -close_fd_mask=3 -verbosity=0 -print_funcs=0 \
			-artifact_prefix=$(BUILD)/fuzz/ $(BUILD)/corpus/$$name; done

# The analyser's own limit of nodes takes several times as long.
lint:
	@.ci/packages build test lint
	@$(MAKE) -s BUILD=$(BUILD)/lint $(GENERATED:$(BUILD)/%=$(BUILD)/lint/%)
	clang-format --dry-run --Werror $(C_FILES)
	@echo clang-tidy
	@printf '%s\n' $(filter %.c,$(C_FILES)) | xargs -P"$$(nproc)" -I{} clang-tidy --quiet {} -- \
		$(LANGUAGE) -I$(BUILD)/lint/generated -Ipytests/conformance -Iscenarios/common $(STACK_HEADERS) \
		-fno-caret-diagnostics -Xclang -analyzer-config -Xclang max-nodes=8000
	$(PYTHON) -m flake8
	$(PYTHON) -m mypy
	shellcheck .ci/run .ci/packages .ci/deb docs/demo.sh sim/lab/*.sh pytests/stacks/*.sh

format:
	clang-format -i $(C_FILES)

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD)/command $(BUILD)/preload $(BUILD)/sanitized -name '*.d' 2>/dev/null)
