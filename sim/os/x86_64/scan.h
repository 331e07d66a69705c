/*
 * Finding loops in a file before they run: those that --yield-at names, and those that look as if
 * they may wait. The second kind is stepped when it first goes round, which no real time decides.
 * So most waiting loops need no restart, and lose few rounds of a small retry budget.
 */
#ifndef SIM_OS_X86_64_SCAN_H
#define SIM_OS_X86_64_SCAN_H

#include "shim/abi/x86_64.h"
#include "sim/os/code.h"

/* Their addresses and targets are file offsets. */
struct jump_list {
    struct loop_jump *items;
    size_t count;
};

void scan_for_pauses(const struct code_file *file, struct span text, struct jump_list *list);
void scan_for_simple_loops(const struct code_file *file, struct span text, struct jump_list *list);

/* False if the file has no such loop. */
bool scan_for_named(const struct code_file *file, const struct yield_point *point,
                    struct jump_list *list);

#endif
