# The scenarios' programs. The top Makefile includes this.

SCENARIOS := $(patsubst %.c,$(BUILD)/%,$(filter-out scenarios/common/%,$(wildcard scenarios/*/*.c)))

.PHONY: scenarios

# Unoptimised, so that the bugs do not depend on the compiler.
$(BUILD)/scenarios/common/%.o: scenarios/common/%.c scenarios/common/common.h
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(WARNINGS) -O0 -g -c -o $@ $<

$(SCENARIOS): $(BUILD)/%: %.c $(patsubst %.c,$(BUILD)/%.o,$(wildcard scenarios/common/*.c))
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(WARNINGS) -Iscenarios/common -O0 -g -pthread -o $@ $^ -lrdmacm -libverbs

scenarios: all $(SCENARIOS)
