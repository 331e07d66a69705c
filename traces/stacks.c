#include "traces/stacks.h"

#include <xxhash.h>

#include "traces/symbols.h"

_Static_assert(1 + STACK_FRAMES <= EVENT_MAX_FIELDS, "a stack's number and frames fit in an event");

struct stack *stack_at(const struct stacks *stacks, uint32_t number)
{
    return number && number <= stacks->count ? &stacks->stacks[number - 1] : NULL;
}

struct module *module_of(const struct stacks *stacks, uint64_t frame)
{
    uint64_t number = frame >> FRAME_OFFSET_BITS;

    return number && number <= stacks->module_count ? &stacks->modules[number - 1] : NULL;
}

uint64_t stack_hash(const struct stacks *stacks, uint32_t number)
{
    const struct stack *stack = stack_at(stacks, number);

    return stack ? stack->hash : 0;
}

static void append_module(struct stacks *stacks, const char *path)
{
    APPEND(stacks->modules, stacks->module_count, (struct module){xasprintf("%s", path)});
}

uint32_t stacks_add_module(struct stacks *stacks, const char *path, const char *build_id)
{
    for (uint32_t i = 0; i < stacks->module_count; i++)
        if (strcmp(stacks->modules[i].path, path) == 0 &&
            strcmp(stacks->modules[i].build_id ?: "", build_id ?: "") == 0)
            return i + 1;
    if (stacks->module_count == MAX_MODULES)
        return 0;
    append_module(stacks, path);
    if (build_id)
        stacks->modules[stacks->module_count - 1].build_id = xasprintf("%s", build_id);
    if (stacks->announce)
        stacks->announce(stacks, EVENT(module, path, .number = stacks->module_count));
    if (stacks->announce && build_id)
        stacks->announce(stacks, EVENT(build_id, build_id, .module = stacks->module_count));
    return stacks->module_count;
}

/* How many of the frames an unwinder found. */
static uint32_t plain_count(const uint64_t *frames, uint32_t count)
{
    uint32_t plain = 0;

    while (plain < count && frames[plain] != FRAME_RUNTIME_MARK)
        plain++;
    return plain;
}

static void append_stack(struct stacks *stacks, const uint64_t *frames, uint32_t count,
                         const char *callers)
{
    struct stack stack = {.count = count,
                          .callers = callers && *callers ? xasprintf("%s", callers) : NULL};

    assert(count <= STACK_FRAMES);
    memcpy(stack.frames, frames, count * sizeof(*frames));
    for (uint32_t i = 0, plain = plain_count(stack.frames, count); i < plain; i++) {
        const struct module *module = module_of(stacks, stack.frames[i]);
        const char *name = module ? basename(module->path) : "";

        stack.hash = XXH3_64bits_withSeed(name, strlen(name),
                                          hash64(stack.hash, frame_offset(stack.frames[i])));
    }
    APPEND(stacks->stacks, stacks->count, stack);
}

uint32_t stacks_add(struct stacks *stacks, const uint64_t *frames, uint32_t count)
{
    return stacks_add_with_callers(stacks, frames, count, NULL);
}

uint32_t stacks_add_with_callers(struct stacks *stacks, const uint64_t *frames, uint32_t count,
                                 const char *callers)
{
    /* A runtime's frames multiply the stacks, and must not take the room of those that count. */
    if (!callers || !*callers || stacks->count >= MAX_STACKS / 2)
        callers = NULL;
    if (stacks->count >= MAX_STACKS / 2)
        count = plain_count(frames, count);

    uint64_t key = XXH3_64bits_withSeed(frames, count * sizeof(*frames),
                                        callers ? XXH3_64bits(callers, strlen(callers)) : 0);
    uintptr_t known = (uintptr_t)map_get(&stacks->by_frames, key);

    if (known || !count || stacks->count == MAX_STACKS)
        return (uint32_t)known;
    append_stack(stacks, frames, count, callers);
    map_put(&stacks->by_frames, key, (void *)(uintptr_t)stacks->count);

    struct event definition = {.kind = EVENT_stack,
                               .count = 1 + count,
                               .as_stack = {.number = stacks->count},
                               .text = callers};

    memcpy(definition.fields + 1, frames, count * sizeof(*frames));
    if (stacks->announce)
        stacks->announce(stacks, &definition);
    return stacks->count;
}

uint32_t stacks_import(struct stacks *stacks, const struct stacks *from, uint32_t number)
{
    const struct stack *stack = stack_at(from, number);
    uint64_t frames[STACK_FRAMES];

    for (uint32_t i = 0; stack && i < stack->count; i++) {
        const struct module *module = module_of(from, stack->frames[i]);

        frames[i] = frame_in(module ? stacks_add_module(stacks, module->path, module->build_id) : 0,
                             frame_offset(stack->frames[i]));
    }
    return stack ? stacks_add_with_callers(stacks, frames, stack->count, stack->callers) : 0;
}

static bool learn_stack(struct stacks *stacks, const struct event *definition)
{
    uint64_t number = AS(stack, definition)->number;

    if (number != stacks->count + 1 || number > MAX_STACKS || !definition->count ||
        definition->count > 1 + STACK_FRAMES)
        return false;
    append_stack(stacks, definition->fields + 1, definition->count - 1, definition->text);
    return true;
}

static bool learn_module(struct stacks *stacks, const struct event *definition)
{
    uint64_t number = AS(module, definition)->number;

    if (number != stacks->module_count + 1 || number > MAX_MODULES)
        return false;
    append_module(stacks, definition->text ?: "");
    return true;
}

static bool learn_build_id(struct stacks *stacks, const struct event *definition)
{
    uint64_t number = AS(build_id, definition)->module;

    if (!number || number > stacks->module_count || stacks->modules[number - 1].build_id)
        return false;
    stacks->modules[number - 1].build_id = xasprintf("%s", definition->text ?: "");
    return true;
}

bool stacks_learn(struct stacks *stacks, const struct event *definition)
{
    if (definition->kind == EVENT_stack)
        return learn_stack(stacks, definition);
    if (definition->kind == EVENT_module)
        return learn_module(stacks, definition);
    assert(definition->kind == EVENT_build_id);
    return learn_build_id(stacks, definition);
}

void stacks_free(struct stacks *stacks)
{
    symbols_forget(stacks);
    for (uint32_t i = 0; i < stacks->module_count; i++) {
        free(stacks->modules[i].path);
        free(stacks->modules[i].build_id);
    }
    for (uint32_t i = 0; i < stacks->count; i++)
        free(stacks->stacks[i].callers);
    free(stacks->modules);
    free(stacks->stacks);
    map_clear(&stacks->by_frames);
    *stacks = (struct stacks){0};
}
