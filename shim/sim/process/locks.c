/*
 * Lock calls as scheduling points. An uncontended lock makes no system call, so the GOT slots of
 * the program and its libraries are redirected to wrappers. Only a run with choices does that.
 */
#include <string.h>

#include "shim/base/symbols.h"
#include "shim/sim/guards/guards.h"
#include "shim/sim/process/process.h"

/* After so many in one idle run they are no longer points, so that a spin proof can succeed. */
enum { MAX_LOCK_CALLS = 256 };

typedef int lock_function(void *, void *, void *);

static lock_function *originals[POINTS];
static unsigned long long loads_seen; /* library_loads() at the last redirection */

/* This function's frame is part of the sites' stack depth. Changing it changes what seeds pick. */
static __attribute__((noinline)) int with_points(unsigned point, void *a, void *b, void *c,
                                                 uintptr_t site)
{
    uintptr_t frame = (uintptr_t)__builtin_frame_address(0);

    self->idle_run.lock_calls++;
    point_reach(SIDE_BEFORE, point, site, frame, true);
    buffers_protect();

    int result = originals[point](a, b, c);

    point_reach(SIDE_AFTER, point, site, frame, true);
    buffers_protect();
    return result;
}

#define X(name)                                                                                 \
    static __attribute__((section("lock_wrappers"))) int wrap_##name(void *a, void *b, void *c) \
    {                                                                                           \
        if (!has_threads || self->idle_run.lock_calls >= MAX_LOCK_CALLS)                        \
            return originals[POINT_##name](a, b, c);                                            \
        return with_points(POINT_##name, a, b, c, (uintptr_t)__builtin_return_address(0));      \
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

    if (!starts_with(name, "pthread_") && !starts_with(name, "sem_"))
        return;
    for (size_t i = 0; i < COUNT(rows); i++) {
        lock_function **original = &originals[rows[i].point];

        if (!starts_with(name, rows[i].name) || !starts_with(rows[i].name, name) ||
            *slot == rows[i].wrapper || is_system_library(library))
            continue;
        /* The first definition in the order of loading, which may be an interposer's. */
        if (*original || (*original = library_symbol("", name)))
            patch_code(slot, &rows[i].wrapper, sizeof(void *));
    }
}

void locks_adopt_libraries(void)
{
    if (choosing && loads_seen != library_loads())
        library_imports("", redirect);
    loads_seen = library_loads();
}
