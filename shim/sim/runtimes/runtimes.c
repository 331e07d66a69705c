#include "shim/sim/runtimes/runtimes.h"

#include "shim/base/symbols.h"
#include "shim/sim/process/thread.h"
#include "shim/sim/runtimes/callers.h"
#include "traces/stacks.h"

enum { KNOWN_STACKS = 4096 }; /* a stack that has lost its entry is only announced again */

static struct runtime {
    const char *symbol; /* which only this runtime exports */
    bool (*find)(void);
    void (*read)(struct callers *callers);
    const char *failure;
    bool loaded, present; /* one that is loaded may not have started yet */
} runtimes[] = {
    {"gHotSpotVMStructs", java_find, java_callers, "(no more Java frames: they could not be read)"},
    {"PyCode_Type", python_find, python_callers, "(no more Python frames: they could not be read)"},
    {"_cgo_topofstack", NULL, go_callers, "(no more Go frames: they could not be read)"},
};

static bool any_present;

/* The hashes of the stacks that were announced. Entry N has the number MAX_STACKS + 1 + N. */
static uint64_t known[KNOWN_STACKS];

static void find_runtimes(void *unused)
{
    static uint64_t searched_files;
    uint64_t files = loaded_files_hash();

    for (struct runtime *runtime = runtimes; runtime < runtimes + COUNT(runtimes); runtime++) {
        runtime->present = false;
        if (files != searched_files)
            runtime->loaded = loaded_symbol(runtime->symbol);
        runtime->present = runtime->loaded && (!runtime->find || runtime->find());
        any_present |= runtime->present;
    }
    searched_files = files;
}

void runtime_probe(void)
{
    any_present = false;
    try_access(find_runtimes, NULL); /* another thread may be half-way through dlclose() */
}

bool runtime_is_present(void)
{
    return any_present;
}

void runtime_forget(void)
{
    if (any_present)
        memset(known, 0, sizeof(known));
}

struct reading {
    const struct runtime *runtime;
    struct callers callers;
};

static void read_callers(void *data)
{
    struct reading *reading = data;
    struct callers *callers = &reading->callers;

    reading->runtime->read(callers);
    if (!callers->length && callers->outermost.in_library) {
        callers->outermost.in_library = false;
        callers_add(callers, &callers->outermost);
        callers_note(callers, ONLY_LIBRARY_FRAMES);
    }
}

uint32_t runtime_extend(uint64_t frames[STACK_FRAMES], uint32_t count,
                        char text[EVENT_MAX_TEXT + 1])
{
    struct reading reading = {.callers = {.frames = frames, .count = count, .text = text}};

    for (size_t i = 0; i < COUNT(runtimes) && count; i++) {
        reading.runtime = &runtimes[i];
        if (runtimes[i].present && !try_access(read_callers, &reading))
            callers_note(&reading.callers, runtimes[i].failure);
        if (reading.callers.length || reading.callers.count > count)
            break;
    }
    text[reading.callers.length] = '\0';
    return reading.callers.count;
}

static __attribute__((noinline)) uint32_t extended_stack(const struct cached_stack *plain,
                                                         optional_announcer *announce)
{
    char text[EVENT_MAX_TEXT + 1];
    struct event definition = {.kind = EVENT_stack, .text = text};
    uint64_t *frames = definition.fields + 1, hash = plain->number;

    memcpy(frames, plain->frames, sizeof(plain->frames));

    uint32_t count = runtime_extend(frames, plain->count, text);

    if (count == plain->count && !*text)
        return plain->number;
    for (uint32_t i = plain->count; i < count; i++)
        hash = hash64(hash, frames[i]);
    for (const char *c = text; *c; c++)
        hash = hash64(hash, (uint8_t)*c);

    uint32_t entry = hash % KNOWN_STACKS;

    definition.count = 1 + count;
    definition.as_stack.number = MAX_STACKS + 1 + entry;
    if (known[entry] != hash && !announce(&definition))
        return plain->number;
    known[entry] = hash;
    return (uint32_t)definition.as_stack.number;
}

uint32_t runtime_stack(const struct cached_stack *plain, optional_announcer *announce)
{
    return any_present && plain->number ? extended_stack(plain, announce) : plain->number;
}
