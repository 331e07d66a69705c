# The preload. The top Makefile includes this.

PRELOAD_SOURCES := $(call sources,shim traces/rules) traces/base/parse.c \
	$(addprefix traces/,event.c format.c names.c opcodes.c)

# Its signal handlers must not enter the loader, hence -z now.
$(BUILD)/lib/librdmasim.so: $(call objects,preload,$(PRELOAD_SOURCES)) shim/exports.map
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -o $@ $(filter %.o,$^) -static-libgcc \
		-Wl,-z,now,-z,initfirst,-z,defs,--gc-sections,--version-script=shim/exports.map

$(BUILD)/preload/%.o: %
	@mkdir -p $(@D)
	$(COMPILE) $(CFLAGS) $(FORCED) $(QUICK_FILLS) -fPIC -fvisibility=hidden -ffunction-sections -c -o $@ $<

$(BUILD)/preload/shim/verbs/dlsym.c.o: FORCED := -O2
