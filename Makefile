# Builds and ships rdmasim. The files that it includes build the preload, the scenarios and the
# tests' programs, and run the tests and the linters.
#
# `make` and `make check` install no packages. The targets demo, test, bench, lint, deb and wheel
# first install the Debian packages that they lack.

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
# Each event is a small structure to be zeroed, and gcc's own choice of instruction is slow to start.
FILL_STRATEGY := -mmemset-strategy=vector_loop:512:noalign,libcall:-1:noalign
QUICK_FILLS := $(shell $(CC) $(FILL_STRATEGY) -E -xc /dev/null >/dev/null 2>&1 && echo $(FILL_STRATEGY))
LIBRARIES := -ljansson -lzstd -lxxhash -lmnl -lZydis -lz -ldw -lelf -liberty -lrdmacm -libverbs

sources = $(filter-out %_test.c,$(sort $(if $(wildcard $(1)),$(shell find $(wildcard $(1)) -name '*.[cS]'))))
objects = $(patsubst %,$(BUILD)/$(1)/%.o,$(2))

COMMAND_SOURCES := $(call sources,shim/strategy sim traces)
MANUAL := $(BUILD)/share/rdmasim.1
DIST := $(BUILD)/dist
GENERATED := $(BUILD)/generated/syscall_names.inc

.PHONY: all install deb wheel demo clean
.SECONDARY:
.DELETE_ON_ERROR:

all: $(BUILD)/bin/rdmasim $(BUILD)/lib/librdmasim.so $(MANUAL)

include shim/build.mk scenarios/build.mk pytests/build.mk pytests/stacks/runtimes.mk pytests/run.mk pytests/lint.mk

# With -z now, the loader binds each symbol once, and not again in every run that a search forks.
$(BUILD)/bin/rdmasim: $(call objects,command,$(COMMAND_SOURCES))
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -Wl,-z,now -o $@ $^ $(LIBRARIES)

$(BUILD)/command/%.o: % | $(GENERATED)
	@mkdir -p $(@D)
	$(COMPILE) $(CFLAGS) $(QUICK_FILLS) -c -o $@ $<

$(foreach kind,command sanitized,$(BUILD)/$(kind)/sim/lab/scripts.S.o): $(wildcard sim/lab/*.sh)
$(foreach kind,command sanitized,$(BUILD)/$(kind)/traces/export/page.S.o): traces/export/page.html

$(BUILD)/generated/syscall_names.inc:
	@mkdir -p $(@D)
	echo '#include <sys/syscall.h>' | $(CC) -E -dM - | \
		sed -n 's/^#define __NR_\([a-z0-9_]*\) \([0-9]*\)$$/[\2] = "\1",/p' | sort > $@

$(MANUAL): $(BUILD)/bin/rdmasim
	@mkdir -p $(@D)
	$< help --man >$@

# The command finds the preload in ../lib, and the Python package finds the command above itself.
install: all
	install -D -t "$(DESTDIR)$(PREFIX)/bin" $(BUILD)/bin/rdmasim
	install -D -t "$(DESTDIR)$(PREFIX)/lib" -m 644 $(BUILD)/lib/librdmasim.so
	install -D -t "$(DESTDIR)$(PREFIX)/share/man/man1" -m 644 $(MANUAL)
	install -D -t "$(DESTDIR)$(PREFIX)/share/doc/rdmasim" -m 644 docs/*.md docs/*.png
	$(foreach file,$(wildcard docs/*/*.c),install -D -m 644 $(file) \
		"$(DESTDIR)$(PREFIX)/share/doc/rdmasim/$(file:docs/%=%)" &&) true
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

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD)/command $(BUILD)/preload $(BUILD)/sanitized -name '*.d' 2>/dev/null)
