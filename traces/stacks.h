/*
 * The modules (binaries) and call stacks that events refer to by number. Numbers count from 1 in
 * the order of first use and never change, and 0 means none. A frame is a module's number and an
 * offset in that file, so it does not depend on where the module was loaded.
 */
#ifndef TRACES_STACKS_H
#define TRACES_STACKS_H

#include "traces/base/map.h"
#include "traces/event.h"

enum { FRAME_RUNTIME_MARK = 1 }; /* the frames after it are Go's, and do not count for the hash */

#define ONLY_LIBRARY_FRAMES "(no frame is the program's own)" /* a last line of `callers` */

struct module {
    char *path, *build_id;    /* the second may be NULL */
    struct debug_info *debug; /* see symbols.c */
};

struct stack {
    uint64_t frames[STACK_FRAMES];
    uint32_t count;
    char *callers; /* the frames of Java or Python, one a line; or NULL */
    /* Of the modules' names and the offsets, so it is the same in every trace. */
    uint64_t hash;
    char **lines; /* see symbols.c */
};

/* Starts zeroed. Module N and stack N are at index N - 1. */
struct stacks {
    struct module *modules;
    struct stack *stacks;
    uint32_t module_count, count;
    struct map by_frames;
    /* It is called for each new module or stack; or NULL. */
    void (*announce)(struct stacks *stacks, struct event *definition);
};

/* These return the number of an equal entry if there is one, and 0 if the table is full. */
uint32_t stacks_add_module(struct stacks *stacks, const char *path, const char *build_id);
uint32_t stacks_add(struct stacks *stacks, const uint64_t *frames, uint32_t count);
uint32_t stacks_add_with_callers(struct stacks *stacks, const uint64_t *frames, uint32_t count,
                                 const char *callers);
uint32_t stacks_import(struct stacks *stacks, const struct stacks *from, uint32_t number);

/* Takes a definition from a trace. False: it is out of order, or past the limits. */
bool stacks_learn(struct stacks *stacks, const struct event *definition);

struct stack *stack_at(const struct stacks *stacks, uint32_t number);  /* or NULL */
struct module *module_of(const struct stacks *stacks, uint64_t frame); /* or NULL */
uint64_t stack_hash(const struct stacks *stacks, uint32_t number);
void stacks_free(struct stacks *stacks);

static inline uint64_t frame_offset(uint64_t frame)
{
    return frame & ((UINT64_C(1) << FRAME_OFFSET_BITS) - 1);
}

static inline uint64_t frame_in(uint64_t module, uint64_t offset)
{
    return module << FRAME_OFFSET_BITS | offset;
}

#endif
