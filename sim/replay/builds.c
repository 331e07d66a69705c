#include "sim/replay/builds.h"

#include <fcntl.h>
#include <unistd.h>
#include <xxhash.h>

#include "traces/symbols.h"

enum {
    SITE_CALLERS = 5,   /* helpers often wrap a call, so one frame does not tell callers apart */
    MIN_RETURNS = 4,    /* a few random bytes in a hundred look like the end of a call */
    MAX_RETURNS = 1024, /* more would prove no more */
    MAX_BUILDS = 256,   /* bounds what a damaged trace can make us keep */
    CALL_BYTES = 7,     /* of the longest call instruction, without prefixes */
};

/* 0 for a file that is not the program's own. */
static uint64_t build_of(const struct module *module)
{
    return module && module->build_id && !is_system_library(basename(module->path))
               ? XXH3_64bits(module->build_id, strlen(module->build_id))
               : 0;
}

static struct recorded_build *find_build(const struct builds *builds, uint64_t build)
{
    for (size_t i = 0; i < builds->count; i++)
        if (builds->rows[i].build == build)
            return &builds->rows[i];
    return NULL;
}

static void add_return(struct builds *builds, uint64_t build, uint64_t offset)
{
    if (!find_build(builds, build) && builds->count < MAX_BUILDS)
        APPEND(builds->rows, builds->count, (struct recorded_build){build});

    struct recorded_build *row = find_build(builds, build);
    bool is_new = row && row->return_count < MAX_RETURNS;

    for (size_t i = 0; is_new && i < row->return_count; i++)
        is_new = row->returns[i] != offset;
    if (is_new)
        APPEND(row->returns, row->return_count, offset);
}

void builds_add(struct builds *builds, const struct stacks *stacks, uint32_t number)
{
    const struct stack *stack = stack_at(stacks, number);

    if (!stack || map_get(&builds->seen, number))
        return;
    map_put(&builds->seen, number, builds);
    for (uint32_t i = 0; i < stack->count; i++) {
        uint64_t build = build_of(module_of(stacks, stack->frames[i]));

        if (build)
            add_return(builds, build, frame_offset(stack->frames[i]));
    }
}

void builds_free(struct builds *builds)
{
    for (size_t i = 0; i < builds->count; i++)
        free(builds->rows[i].returns);
    free(builds->rows);
    map_clear(&builds->seen);
    map_clear(&builds->aliases);
}

/* On x86-64 a call is E8 and 4 bytes; or FF, a ModRM byte whose reg is 2, and up to 5 bytes. */
static bool follows_call(int fd, uint64_t offset)
{
    uint8_t code[CALL_BYTES];

    if (pread(fd, code, CALL_BYTES, (off_t)offset - CALL_BYTES) != CALL_BYTES)
        return false;

    bool is_call = code[CALL_BYTES - 5] == 0xe8;

    for (size_t i = 0; i + 2 <= CALL_BYTES; i++)
        is_call |= code[i] == 0xff && (code[i + 1] >> 3 & 7) == 2;
    return is_call;
}

/* The recorded build whose code the file has, or 0. */
static uint64_t recognise(const struct builds *builds, const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    uint64_t found = 0;

    for (size_t i = 0; fd >= 0 && i < builds->count && !found; i++) {
        const struct recorded_build *row = &builds->rows[i];
        bool fits = row->return_count >= MIN_RETURNS;

        for (size_t j = 0; fits && j < row->return_count; j++)
            fits = follows_call(fd, row->returns[j]);
        found = fits ? row->build : 0;
    }
    if (fd >= 0)
        close(fd);
    return found;
}

static uint64_t as_recorded(struct builds *builds, uint64_t build, const char *path)
{
    if (!builds || find_build(builds, build))
        return build;
    if (!map_get(&builds->aliases, build))
        map_put(&builds->aliases, build, (void *)(uintptr_t)(recognise(builds, path) ?: build));
    return (uintptr_t)map_get(&builds->aliases, build);
}

/* Frames in other files are left out, since each of those may be of another build. */
struct site site_of(const struct stacks *stacks, uint32_t number, struct builds *recorded)
{
    const struct stack *stack = stack_at(stacks, number);
    const struct module *own = NULL;
    struct site site = {0};

    for (uint32_t i = 0, taken = 0; stack && i < stack->count && taken < SITE_CALLERS; i++) {
        const struct module *module = module_of(stacks, stack->frames[i]);

        if (own && module == own) {
            site.callers = hash64(site.callers, frame_offset(stack->frames[i]));
            taken++;
        } else if (!own && build_of(module)) {
            site = (struct site){build_of(module), frame_offset(stack->frames[i])};
            own = module;
        }
    }
    if (own)
        site.build = as_recorded(recorded, site.build, own->path);
    return site;
}
