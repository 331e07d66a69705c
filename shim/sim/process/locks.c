/*
 * Lock calls as scheduling points. An uncontended lock makes no system call, so the GOT slots of
 * the program and its libraries are redirected to wrappers. Only a run with choices does that.
 */
#include <link.h>
#include <string.h>

#include "shim/base/symbols.h"
#include "shim/sim/guards/guards.h"
#include "shim/sim/process/process.h"

/* After so many in one idle run they are no longer points, so that a spin proof can succeed. */
enum { MAX_LOCK_CALLS = 256 };

typedef int lock_function(void *, void *, void *, void *);

static lock_function *originals[POINTS];

/* The libraries whose slots have been redirected. Any more are only gone through again. */
enum { MAX_ADOPTED = 1024 };

static struct extent {
    uintptr_t base, dynamic_section; /* its code lies between these */
} adopted[MAX_ADOPTED];

static size_t adopted_count;
static bool all_adopted, met_unrelocated;

/* This function's frame is part of the sites' stack depth. Changing it changes what seeds pick. */
static __attribute__((noinline)) int with_points(unsigned point, void *a, void *b, void *c, void *d,
                                                 uintptr_t site)
{
    uintptr_t frame = (uintptr_t)__builtin_frame_address(0);

    self->idle_run.lock_calls++;
    point_reach(SIDE_BEFORE, point, site, frame, true);
    buffers_protect();

    int result = originals[point](a, b, c, d);

    point_reach(SIDE_AFTER, point, site, frame, true);
    buffers_protect();
    return result;
}

#define X(name)                                                                                 \
    static __attribute__((section("lock_wrappers"))) int wrap_##name(void *a, void *b, void *c, \
                                                                     void *d)                   \
    {                                                                                           \
        if (!has_threads || self->idle_run.lock_calls >= MAX_LOCK_CALLS)                        \
            return originals[POINT_##name](a, b, c, d);                                         \
        return with_points(POINT_##name, a, b, c, d, (uintptr_t)__builtin_return_address(0));   \
    }
LOCK_POINTS(X)
#undef X

bool in_lock_wrapper(uintptr_t address)
{
    extern const char first[] __asm__("__start_lock_wrappers"),
        end[] __asm__("__stop_lock_wrappers");

    return address >= (uintptr_t)first && address < (uintptr_t)end;
}

/* Names are compared without libc: see starts_with(). */
static void redirect(const char *library, const char *name, void **slot)
{
    static const struct {
        const char *name;
        unsigned point;
        lock_function *wrapper;
    } rows[] = {
#define X(name) {#name, POINT_##name, wrap_##name},
        LOCK_POINTS(X)
#undef X
    };

    if (!starts_with(name, "pthread_") && !starts_with(name, "sem_") &&
        !starts_with(name, "mtx_") && !starts_with(name, "cnd_"))
        return;
    for (size_t i = 0; i < COUNT(rows); i++) {
        lock_function **original = &originals[rows[i].point];

        if (!starts_with(name, rows[i].name) || !starts_with(rows[i].name, name) ||
            *slot == rows[i].wrapper || is_system_library(library))
            continue;
        /* The slot still holds 0 or an offset, which the loader is about to change. */
        if ((uintptr_t)*slot <= UINT32_MAX && (uintptr_t)slot > UINT32_MAX) {
            met_unrelocated = true;
            continue;
        }
        /* The first definition in the order of loading, which may be an interposer's. */
        if (*original || (*original = library_symbol("", name)))
            patch_code(slot, &rows[i].wrapper, sizeof(void *));
    }
}

static bool is_adopted(const struct link_map *map)
{
    for (size_t i = 0; i < adopted_count; i++)
        if (adopted[i].dynamic_section == (uintptr_t)map->l_ld)
            return true;
    return false;
}

/* The program comes first. Its name is empty, which stands for every library. */
void locks_adopt_libraries(void)
{
    bool starts = !adopted_count;

    if (!choosing || all_adopted)
        return;
    all_adopted = true;
    for (const struct link_map *map = _r_debug.r_map; map; map = map->l_next) {
        if (is_adopted(map))
            continue;
        met_unrelocated = false;
        if (!starts || !map->l_prev)
            library_imports(basename(map->l_name), redirect);
        if (met_unrelocated && !starts)
            all_adopted = false;
        else if (adopted_count < MAX_ADOPTED)
            adopted[adopted_count++] = (struct extent){map->l_addr, (uintptr_t)map->l_ld};
    }
}

/* A library that was unloaded may have been there. */
void locks_code_mapped(uintptr_t address)
{
    all_adopted = false;
    for (size_t i = adopted_count; i--;)
        if (address >= adopted[i].base && address < adopted[i].dynamic_section)
            adopted[i] = adopted[--adopted_count];
}
