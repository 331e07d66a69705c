# The preload and the recorder. The top Makefile includes this.

PRELOAD_TRACES := $(call sources,traces/rules) traces/base/parse.c \
	$(addprefix traces/,event.c format.c names.c opcodes.c)
PRELOAD_SOURCES := $(filter-out shim/start_recorder.c shim/portable/%,$(call sources,shim)) $(PRELOAD_TRACES)

# The recorder is the preload without the simulator. It is built for the CPU that CC targets.
RECORDER_SOURCES := shim/start_recorder.c $(call sources,shim/base shim/verbs shim/device shim/portable) \
	$(PRELOAD_TRACES)
RECORDER := recorder/$(firstword $(subst -, ,$(shell $(CC) -dumpmachine 2>/dev/null)))

PRELOAD_COMPILE = $(COMPILE) $(CFLAGS) $(FORCED) $(QUICK_FILLS) -fPIC -fvisibility=hidden \
	-ffunction-sections -c -o $@ $<

.PHONY: recorder recorder-for-cc test-recorder-forge
recorder-for-cc: $(BUILD)/$(RECORDER)/librdmasim.so

# The other CPU needs its cross compiler.
OTHER_CPUS := $(filter-out $(notdir $(RECORDER)),x86_64 aarch64)
recorder: recorder-for-cc
	@set -e; for cpu in $(OTHER_CPUS); do \
		if command -v $$cpu-linux-gnu-gcc >/dev/null; then \
			$(MAKE) --no-print-directory CC=$$cpu-linux-gnu-gcc recorder-for-cc; \
		else echo "The recorder for $$cpu is left out, since there is no $$cpu-linux-gnu-gcc."; fi; \
	done

# Signal handlers must not enter the loader, hence -z now. With -z defs, the recorder does not link
# if any of its code needs the simulator, or a newer glibc.
PRELOAD_LINK = $(CC) $(CFLAGS) $(LDFLAGS) -shared -o $@ $(filter %.o,$^) -static-libgcc \
	-Wl,-z,now,-z,initfirst,-z,defs,--gc-sections,--version-script=shim/exports.map

$(BUILD)/lib/librdmasim.so: $(call objects,preload,$(PRELOAD_SOURCES)) shim/exports.map
	@mkdir -p $(@D)
	$(PRELOAD_LINK)

$(BUILD)/$(RECORDER)/librdmasim.so: $(call objects,$(RECORDER)/objects,$(RECORDER_SOURCES)) \
		shim/exports.map $(BUILD)/$(RECORDER)/glibc/libc.so
	$(PRELOAD_LINK) -L$(BUILD)/$(RECORDER)/glibc -Wl,--no-as-needed,-z,max-page-size=65536

$(BUILD)/$(RECORDER)/glibc/libc.so: shim/portable/old_glibc.sh
	$< $(abspath $(@D)) $(CC)

# Both CPUs number their errors alike.
$(BUILD)/$(RECORDER)/objects/shim/portable/newer_glibc.c.o: $(BUILD)/generated/errno_names.inc
lint: $(BUILD)/generated/errno_names.inc
$(BUILD)/generated/errno_names.inc:
	@mkdir -p $(@D)
	echo '#include <errno.h>' | $(CC) -E -dM - | \
		sed -n 's/^#define \(E[A-Z0-9]*\) \([0-9]*\)$$/[\2] = "\1",/p' | sort > $@

$(BUILD)/preload/%.o: %
	@mkdir -p $(@D)
	$(PRELOAD_COMPILE)

$(BUILD)/$(RECORDER)/objects/%.o: %
	@mkdir -p $(@D)
	$(PRELOAD_COMPILE)

# It needs sibling calls, whatever CFLAGS says.
$(foreach kind,preload $(RECORDER)/objects,$(BUILD)/$(kind)/shim/verbs/dlsym.c.o): FORCED := -O2

$(BUILD)/unit/shim/verbs/serials_test: $(call objects,sanitized,shim/verbs/serials.c shim/base/preload.c)
$(BUILD)/unit/shim/sim/process/x86_64/emulation_test: \
	$(call objects,sanitized,$(addprefix shim/sim/process/x86_64/,emulation.c registers.S))

-include $(patsubst %.o,%.d,$(call objects,$(RECORDER)/objects,$(RECORDER_SOURCES)))

# The preload's tests on the real mlx5 provider, over a mock of its kernel driver.
MOCK := $(addprefix $(BUILD)/mock/,kernel.so other_preload.so traffic endings)
check-programs: $(MOCK)

$(BUILD)/mock/kernel.so: pytests/mock/kernel.c pytests/mock/card.c pytests/mock/card.h
$(BUILD)/mock/other_preload.so: pytests/mock/other_preload.c
$(BUILD)/mock/kernel.so $(BUILD)/mock/other_preload.so: FORCED := -shared -fPIC
$(BUILD)/mock/traffic: pytests/mock/traffic.c
$(BUILD)/mock/traffic: FORCED := -lmlx5 -libverbs
$(BUILD)/mock/endings: pytests/mock/endings.c $(BUILD)/bench/libibverbs.so.1
$(BUILD)/mock/endings: FORCED := $(BUILD)/bench/libibverbs.so.1
$(MOCK):
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(WARNINGS) -O1 -g -pthread -o $@ $(filter %.c,$^) $(FORCED)

# The recorder in a real glibc 2.17 for both CPUs, and on rdma-core 65. This needs micromamba.
# With 64 KiB pages, a program in that glibc crashes under QEMU 7.2 even without the recorder.
OLD_AND_NEW = $(abspath $(BUILD))/recorder/forge
test-recorder-forge: all recorder $(MOCK)
	test -d $(OLD_AND_NEW) || micromamba create -y -q -p $(OLD_AND_NEW) -c conda-forge \
		rdma-core=65 sysroot_linux-64=2.17 sysroot_linux-aarch64=2.17
	RDMASIM_BUILD=$(abspath $(BUILD)) RDMASIM_FORGE=$(OLD_AND_NEW) $(PYTEST) \
		pytests/test_recorder_file.py pytests/test_mlx5.py -k 'not aarch64-65536'
