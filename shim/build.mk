# The preload and the recorder. The top Makefile includes this.

PRELOAD_TRACES := $(call sources,traces/rules) traces/base/parse.c \
	$(addprefix traces/,event.c format.c names.c opcodes.c)
PRELOAD_SOURCES := $(filter-out shim/start_recorder.c,$(call sources,shim)) $(PRELOAD_TRACES)

# The recorder is the preload without the simulator. It is built for the CPU that CC targets.
RECORDER_SOURCES := shim/start_recorder.c $(call sources,shim/base shim/verbs shim/device) \
	$(PRELOAD_TRACES)
RECORDER := recorder/$(firstword $(subst -, ,$(shell $(CC) -dumpmachine)))

PRELOAD_COMPILE = $(COMPILE) $(CFLAGS) $(FORCED) $(QUICK_FILLS) -fPIC -fvisibility=hidden \
	-ffunction-sections -c -o $@ $<

.PHONY: recorder
recorder: $(BUILD)/$(RECORDER)/librdmasim.so

$(BUILD)/lib/librdmasim.so: $(call objects,preload,$(PRELOAD_SOURCES))
$(BUILD)/$(RECORDER)/librdmasim.so: $(call objects,$(RECORDER)/objects,$(RECORDER_SOURCES))

# Signal handlers must not enter the loader, hence -z now. With -z defs, the recorder does not link
# if any of its code needs the simulator.
$(BUILD)/lib/librdmasim.so $(BUILD)/$(RECORDER)/librdmasim.so: shim/exports.map
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -o $@ $(filter %.o,$^) -static-libgcc \
		-Wl,-z,now,-z,initfirst,-z,defs,--gc-sections,--version-script=shim/exports.map

$(BUILD)/preload/%.o: %
	@mkdir -p $(@D)
	$(PRELOAD_COMPILE)

$(BUILD)/$(RECORDER)/objects/%.o: %
	@mkdir -p $(@D)
	$(PRELOAD_COMPILE)

# It needs sibling calls, whatever CFLAGS says.
$(foreach kind,preload $(RECORDER)/objects,$(BUILD)/$(kind)/shim/verbs/dlsym.c.o): FORCED := -O2

$(BUILD)/unit/shim/verbs/serials_test: $(call objects,sanitized,shim/verbs/serials.c shim/base/preload.c)

-include $(patsubst %.o,%.d,$(call objects,$(RECORDER)/objects,$(RECORDER_SOURCES)))
