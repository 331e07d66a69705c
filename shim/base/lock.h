/*
 * The preload's own lock: one bool, which starts false. A waiter yields the CPU, so under
 * simulation the scheduler sees it wait, and runs the holder.
 */
#ifndef SHIM_BASE_LOCK_H
#define SHIM_BASE_LOCK_H

#include <sched.h>
#include <stdbool.h>

/* ThreadSanitizer sees the preload's calls of memcpy() and malloc(), so it must see its locks too.
 */
void tsan_acquire(void *lock) __asm__("__tsan_acquire") __attribute__((weak));
void tsan_release(void *lock) __asm__("__tsan_release") __attribute__((weak));

static inline void lock_acquire(bool *lock)
{
    while (__atomic_test_and_set(lock, __ATOMIC_ACQUIRE))
        sched_yield();
    if (tsan_acquire)
        tsan_acquire(lock);
}

static inline void lock_release(bool *lock)
{
    if (tsan_release)
        tsan_release(lock);
    __atomic_clear(lock, __ATOMIC_RELEASE);
}

#endif
