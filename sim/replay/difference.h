/* Prints where two runs first differ, in the style of a unified diff. */
#ifndef SIM_REPLAY_DIFFERENCE_H
#define SIM_REPLAY_DIFFERENCE_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* One run. Its traces are read several times, so they must be regular files. */
struct diff_side {
    const char *name;
    char **paths;
    size_t count;
    const uint32_t *hosts; /* of each trace; NULL: they are numbered in order */
};

enum diff_scope {
    DIFF_CALLS,      /* only each thread's calls and their results */
    DIFF_EVERYTHING, /* also injected faults; failing that, timing, addresses and output */
};

/* Returns false, having printed nothing, if the runs do not differ. */
bool print_difference(FILE *out, const struct diff_side sides[2], enum diff_scope scope);

#endif
