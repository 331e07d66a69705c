# The programs that the tests run. The top Makefile includes this.

# An empty list is a null pointer and a count of 0, whose sum clang objects to.
SANITIZE := -O0 -g -fsanitize=address,undefined -fno-sanitize=pointer-overflow -fno-sanitize-recover=all
SANITIZED := $(BUILD)/sanitized/bin/rdmasim
UNIT_TESTS := $(patsubst %.c,$(BUILD)/unit/%,$(sort $(shell find shim sim traces -name '*_test.c')))
FUZZERS := $(BUILD)/fuzz/trace $(BUILD)/fuzz/plan $(BUILD)/fuzz/commands
PROGRAMS := $(patsubst pytests/programs/%.c,$(BUILD)/programs/%,$(wildcard pytests/programs/*.c)) \
	$(BUILD)/programs/probe $(BUILD)/programs/mistakes
STACKS := $(addprefix $(BUILD)/stacks/,by_dlopen libswap.so Swap.class collectives)
JDK = $(patsubst %/bin/javac,%,$(realpath $(shell command -v javac)))
STACK_HEADERS = $(addprefix -isystem ,$(JDK)/include $(JDK)/include/linux $(shell mpicc --showme:incdirs))

.PHONY: plain-programs check-programs test-programs

plain-programs: scenarios $(PROGRAMS)
check-programs: plain-programs $(UNIT_TESTS) $(SANITIZED)
test-programs: check-programs $(STACKS)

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

# It finds the ordinary preload in ../lib.
$(SANITIZED): $(call objects,sanitized,sim/cli/main.c pytests/sanitized/options.c) \
		$(BUILD)/sanitized/all.a | $(BUILD)/lib/librdmasim.so
	@mkdir -p $(@D)
	ln -sfn ../lib $(BUILD)/sanitized/lib
	clang $(SANITIZE) -o $@ $^ $(LIBRARIES)

$(FUZZERS): $(BUILD)/fuzz/%: $(BUILD)/sanitized/pytests/fuzz/%.c.o $(BUILD)/sanitized/all.a
	@mkdir -p $(@D)
	clang $(SANITIZE) -fsanitize=fuzzer -o $@ $^ $(LIBRARIES)

$(BUILD)/programs/%: pytests/programs/%.c $(wildcard pytests/programs/*.h)
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(WARNINGS) -O1 -g -pthread -o $@ $< -Wl,--as-needed -lrdmacm -libverbs

$(BUILD)/programs/probe: $(call sources,pytests/conformance) pytests/conformance/probe.h
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(WARNINGS) -Ipytests/conformance -O1 -g -pthread -o $@ $(filter %.c,$^) \
		-lrdmacm -libverbs

# Unoptimised, so that each line of a case keeps a location of its own in the stacks.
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

$(BUILD)/bench/libibverbs.so.1: pytests/bench/null_verbs.c
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(WARNINGS) -O2 -shared -fPIC -Wl,-soname,$(@F) -o $@ $<

$(BUILD)/bench/calls: pytests/bench/calls.c $(BUILD)/bench/libibverbs.so.1
	$(CC) $(LANGUAGE) $(WARNINGS) -O2 -Wl,-rpath,'$$ORIGIN' -o $@ $^

include pytests/deep/build.mk
