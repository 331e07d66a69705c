/*
 * Symbolises stacks, from the binaries on this machine. A frame reads "post_write table.c:88", or
 * "rping+0x2a41" where the binary is stripped, missing, or not the one that was recorded.
 */
#ifndef TRACES_SYMBOLS_H
#define TRACES_SYMBOLS_H

#include "traces/stacks.h"

/*
 * The program's own frames, innermost first and ending in NULL: those of the C library, of
 * rdma-core and of their headers are left off both ends, and those of the standard libraries of C++
 * and Rust are left out everywhere. `stacks` owns the lines.
 */
char *const *stack_lines(struct stacks *stacks, uint32_t number);

static inline const char *stack_site(struct stacks *stacks, uint32_t number) /* or NULL */
{
    return stack_lines(stacks, number)[0];
}

/* Whether it has only frames of a JVM or of Go's runtime, as their own threads do. */
bool stack_is_runtime_only(struct stacks *stacks, uint32_t number);

char *file_build_id(const char *path); /* in hexadecimal, or NULL */

/* From now on, a binary that is not where it was recorded is looked for in this folder too. */
void symbols_look_in(const char *folder);

void symbols_forget(struct stacks *stacks); /* for stacks_free() */

#endif
