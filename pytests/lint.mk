# The linters and the formatter. The top Makefile includes this.

C_FILES = $(sort $(shell find shim sim traces pytests scenarios docs -name '*.[ch]'))

.PHONY: lint format

# The unit tests are built without warnings, so they get theirs here.
# The analyser's own limit of nodes takes several times as long.
lint:
	@.ci/packages build check test lint
	@$(MAKE) -s BUILD=$(BUILD)/lint $(GENERATED:$(BUILD)/%=$(BUILD)/lint/%)
	@echo clang-format
	@clang-format --dry-run --Werror $(C_FILES)
	$(CC) $(LANGUAGE) -I$(BUILD)/lint/generated $(WARNINGS) -Werror -fsyntax-only $(filter %_test.c,$(C_FILES))
	@echo clang-tidy
	@printf '%s\n' $(filter %.c,$(C_FILES)) | xargs -P"$$(nproc)" -I{} clang-tidy --quiet {} -- \
		$(LANGUAGE) -I$(BUILD)/lint/generated -Ipytests/conformance -Iscenarios/common $(STACK_HEADERS) \
		-fno-caret-diagnostics -Xclang -analyzer-config -Xclang max-nodes=8000
	$(PYTHON) -m flake8
	$(PYTHON) -m mypy
	shellcheck .ci/run .ci/packages .ci/deb docs/demo.sh sim/lab/*.sh pytests/*.sh pytests/stacks/*.sh

format:
	@clang-format -i $(C_FILES)
