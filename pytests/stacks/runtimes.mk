# The stacks' programs that need a compiler other than C's. The top Makefile includes this.

RUNTIME_STACKS := $(addprefix $(BUILD)/stacks/,swap_go swap_cc collectives_mpich)

test-programs: $(RUNTIME_STACKS)

$(BUILD)/stacks/swap_go: $(addprefix pytests/stacks/,swap.go link.c link.h)
	@mkdir -p $(@D)
	GOCACHE=$(abspath $(BUILD))/go-cache GOFLAGS=-buildvcs=false CGO_CFLAGS='-O1 -g -D_GNU_SOURCE' go build -o $@ $<

$(BUILD)/stacks/swap_cc: $(addprefix pytests/stacks/,swap.cc link.c link.h)
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) -O1 -g -c -o $@.link.o pytests/stacks/link.c
	$(CXX) -std=c++17 -Wall $(WERROR) -O1 -g -pthread -o $@ $< $@.link.o

$(BUILD)/stacks/collectives_mpich: pytests/stacks/collectives.c
	@mkdir -p $(@D)
	mpicc.mpich -O1 -g -o $@ $<
