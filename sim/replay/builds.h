/*
 * Call sites are offsets in a file, so they compare only within one build. But a program that is
 * built again in another folder has another build ID and the same code. Such a file is recognised
 * by this: every recorded return address follows a call instruction in it too.
 */
#ifndef SIM_REPLAY_BUILDS_H
#define SIM_REPLAY_BUILDS_H

#include "traces/stacks.h"

/* Where a call was made, by the innermost frames of the program's own code. */
struct site {
    uint64_t build;   /* a hash of the innermost one's build ID; 0: the site is unknown */
    uint64_t offset;  /* of the innermost one */
    uint64_t callers; /* a hash of the others' */
};

struct recorded_build {
    uint64_t build;
    uint64_t *returns; /* offsets */
    size_t return_count;
};

/* It starts zeroed. */
struct builds {
    struct recorded_build *rows;
    size_t count;
    struct map seen;    /* the stacks whose return addresses are there */
    struct map aliases; /* by build: the recorded one that has the same code, or itself */
};

/* Notes the stack of a recorded call. */
void builds_add(struct builds *builds, const struct stacks *stacks, uint32_t stack);
void builds_free(struct builds *builds);

/* With `recorded`, a build that has the same code as a recorded one is given as that one. */
struct site site_of(const struct stacks *stacks, uint32_t stack, struct builds *recorded);

static inline bool is_same_site(struct site a, struct site b)
{
    return a.offset == b.offset && a.callers == b.callers;
}

static inline bool may_be_same_site(struct site a, struct site b)
{
    return a.build != b.build || is_same_site(a, b);
}

#endif
