/*
 * The preload's own lock: one bool, which starts false. A waiter yields the CPU, so under
 * simulation the scheduler sees it wait, and runs the holder.
 */
#ifndef SHIM_BASE_LOCK_H
#define SHIM_BASE_LOCK_H

#include <sched.h>
#include <stdbool.h>

static inline void lock_acquire(bool *lock)
{
    while (__atomic_test_and_set(lock, __ATOMIC_ACQUIRE))
        sched_yield();
}

static inline void lock_release(bool *lock)
{
    __atomic_clear(lock, __ATOMIC_RELEASE);
}

#endif
