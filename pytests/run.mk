# Running the tests, the fuzzers and the benchmarks. The top Makefile includes this.

FORGE := $(abspath $(BUILD))/forge
FUZZ := -max_total_time=600
PYTEST = $(PYTHON) -m pytest -q
UNIT_RUNS := $(UNIT_TESTS:=.run)
TEST_PARTS := test-guest test-guest-scenarios test-unit test-fuzz test-host

.PHONY: check test $(TEST_PARTS) $(UNIT_RUNS) guest-image test-forge bench fuzz

check $(TEST_PARTS) test-forge bench: export RDMASIM_BUILD := $(abspath $(BUILD))

# The quick tests: no guest, and nothing is installed.
check:
	@.ci/packages --only-check build demo check
	@$(MAKE) -s -j"$$(nproc)" --output-sync check-programs test-unit
	$(PYTEST) -n auto -m 'not slow and not guest' pytests scenarios

# The parts run side by side, and each prints when it ends. The two in a guest spend much of their
# time waiting, so they start first and do not count against the cores.
test:
	@.ci/packages build demo check lab ship test
	@echo "Running $(TEST_PARTS). This takes some minutes."
	@$(MAKE) -s -k -j"$$(($$(nproc) + 2))" --output-sync $(TEST_PARTS)

test-unit: $(UNIT_RUNS)
$(UNIT_RUNS): %.run: %
	$<

# The recorder must link without the simulator. The guest's tests take longest, so these give way.
test-host: test-programs recorder
	nice -n 5 $(PYTEST) --durations=15 -n auto -m 'not guest' pytests scenarios

guest-image: all
	$(BUILD)/bin/rdmasim doctor | grep -q '^ok  *image' || $(BUILD)/bin/rdmasim lab -- true </dev/null

test-guest: guest-image plain-programs
	$(PYTEST) --durations=10 -m guest pytests

test-guest-scenarios: guest-image scenarios
	$(BUILD)/bin/rdmasim lab -- pytests/guest_cpus.sh 1 $(PYTEST) -p no:xdist -p no:cacheprovider \
		--basetemp=/dev/shm/pytest scenarios --backend rxe </dev/null

# Newer releases of rdma-core and UCX than Debian has. This needs micromamba.
test-forge: all
	test -d $(FORGE) || micromamba create -y -q -p $(FORGE) -c conda-forge rdma-core=65 ucx=1.22
	RDMASIM_FORGE=$(FORGE) $(PYTEST) pytests/test_stacks.py

# ROWS='pingpong qps' measures only those. RELEASE names an older rdmasim command to compare with.
bench:
	@.ci/packages build demo lab bench $(if $(RELEASE),test)
	@$(MAKE) -s -j"$$(nproc)" all $(BUILD)/programs/load $(BUILD)/bench/calls $(if $(RELEASE),$(STACKS))
	@PYTHONPATH=pytests $(PYTHON) -m bench $(ROWS)

# Each fuzzer starts from the samples or the scenarios' plans, and keeps what it learns in build/.
test-fuzz: override FUZZ := -seed=1 -runs=2000
fuzz test-fuzz: $(FUZZERS)
	@mkdir -p $(addprefix $(BUILD)/corpus/,$(notdir $(FUZZERS)))
	@cp traces/samples/*.trace $(BUILD)/corpus/trace
	@{ printf 'RDMATRC\n\1\0\1\0'; tail -c+13 traces/samples/format-1.trace | zstd -d; } \
		>$(BUILD)/corpus/trace/unpacked
	@for plan in scenarios/*/*.plan; do cp $$plan $(BUILD)/corpus/plan/$$(echo $$plan | tr / -); done
	@set -e; for name in $(notdir $(FUZZERS)); do echo "fuzzing $$name"; \
		ASAN_OPTIONS=detect_leaks=0 $(BUILD)/fuzz/$$name $(FUZZ) -max_len=32768 -detect_leaks=0 -timeout=20 -close_fd_mask=3 -verbosity=0 -print_funcs=0 \
			-artifact_prefix=$(BUILD)/fuzz/ $(BUILD)/corpus/$$name; done
