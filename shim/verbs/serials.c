#include "shim/verbs/serials.h"

#include <pthread.h>
#include <stdlib.h>

#include "shim/base/preload.h"

static uint64_t last_serial, run_length = 1;

/* The serials that this thread has reserved, and not yet given. */
static THREAD_LOCAL struct {
    uint64_t last, left;
} reserved;

static uint64_t next_serial(void)
{
    if (run_length == 1)
        return __atomic_add_fetch(&last_serial, 1, __ATOMIC_RELAXED);
    if (!reserved.left) {
        reserved.last = __atomic_fetch_add(&last_serial, run_length, __ATOMIC_RELAXED);
        reserved.left = run_length;
    }
    reserved.left--;
    return ++reserved.last;
}

void serials_reserve_in_runs(uint64_t length)
{
    run_length = length;
}

uint64_t serial_assign(struct wr_serials *serials)
{
    uint64_t serial = next_serial();
    size_t index = serials->count++;

    if (!index)
        serials->first = serial;
    if (!serials->scattered && serial == serials->first + index)
        return serial;

    size_t stored = serials->scattered ? index : 0;

    serials->scattered = check_alloc(reallocarray(serials->scattered, index + 1, sizeof(serial)));
    for (; stored < index; stored++)
        serials->scattered[stored] = serials->first + stored;
    return serials->scattered[index] = serial;
}

uint64_t serial_to_record(const struct wr_serials *serials, size_t index)
{
    if (index >= serials->count)
        return next_serial();
    return serials->scattered ? serials->scattered[index] : serials->first + index;
}

void serials_free(struct wr_serials *serials)
{
    if (serials->scattered) /* the hot path makes no call into the program's allocator */
        free(serials->scattered);
}

static void restart_in_child(void)
{
    last_serial = reserved.left = 0;
}

/* Not by pthread_once(): it makes a system call, which takes virtual time under simulation. */
void serials_start(void)
{
    static bool started;

    if (!__atomic_test_and_set(&started, __ATOMIC_RELAXED))
        pthread_atfork(NULL, NULL, restart_in_child);
}
