# Programs with deep bugs, each in a buggy and a fixed form. pytests/build.mk includes this.

DEEP := $(foreach name,$(basename $(notdir $(wildcard pytests/deep/*.c))),\
	$(BUILD)/deep/$(name)-buggy $(BUILD)/deep/$(name)-fixed)

plain-programs: $(DEEP)
$(BUILD)/programs/litmus: pytests/deep/star.h

define BUILD_DEEP
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(WARNINGS) $(if $(filter %-fixed,$@),-DFIXED) -O1 -g -pthread -o $@ $< \
		-Wl,--as-needed -lrdmacm -libverbs
endef

$(BUILD)/deep/%-buggy: pytests/deep/%.c $(wildcard pytests/deep/*.h)
	$(BUILD_DEEP)

$(BUILD)/deep/%-fixed: pytests/deep/%.c $(wildcard pytests/deep/*.h)
	$(BUILD_DEEP)
