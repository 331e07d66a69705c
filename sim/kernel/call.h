/*
 * What the handlers of system calls share. A handler returns what Linux would (a value or a
 * negative errno), or a CALL_*. To add a call, write its handler and give it a row in kernel.c.
 */
#ifndef SIM_KERNEL_CALL_H
#define SIM_KERNEL_CALL_H

#include "sim/kernel/state.h"
#include "sim/os/memory.h"

enum {
    CALL_WAITS = -5000, /* from call_wait(): the thread is blocked, or is told of a signal */
    CALL_PASS = -5001,  /* the preload is to make the real call */
};

_Static_assert(CALL_WAITS < -4095 && CALL_PASS < -4095, "neither may look like an errno");

typedef long syscall_handler(struct thread *thread, const uint64_t *args);

enum restart { NOT_RESTARTED, RESTARTED }; /* whether SA_RESTART applies */

/* The handler runs again when the queue is woken, or at the deadline in struct kernel_thread. */
long call_wait(struct thread *thread, struct thread_list *queue, enum restart restart);

static inline bool call_timed_out(const struct thread *thread)
{
    return now(run_of(thread)) >= thread->kernel->deadline_ns;
}

/* Warns once for each distinct text, and returns -error. */
long unsupported(struct thread *thread, int error, const char *format, ...) PRINTF_LIKE(3);

/* What every host reports as its memory, whatever the machine has. */
#define HOST_MEMORY_BYTES (UINT64_C(64) << 30)

#define PEEK(thread, address, object) peek((thread)->process, address, &(object), sizeof(object))
#define POKE(thread, address, object) poke((thread)->process, address, &(object), sizeof(object))

/* futex.c, signals.c, timers.c, system.c */
syscall_handler sys_futex, sys_kill, sys_tkill;
syscall_handler sys_alarm, sys_setitimer, sys_getitimer, sys_timer_create, sys_timer,
    sys_timerfd_create, sys_timerfd;
syscall_handler sys_uname, sys_sysinfo, sys_getrandom, sys_rlimit, sys_next_child_on;
syscall_handler sys_semget, sys_semctl, sys_semop; /* semaphores.c */
void semaphores_undo(struct process *process);
void semaphores_remove_all(struct host *host);
void timers_follow_cpu(struct run *run);
void timers_drop(struct process *process, bool at_exec);
void random_bytes(struct host *host, void *bytes, size_t length);
long random_open(struct thread *thread, int flags);

#endif
