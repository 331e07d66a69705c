/* Scheduling points: the calls before and after which a thread can be delayed. */
#ifndef SHIM_STRATEGY_POINTS_H
#define SHIM_STRATEGY_POINTS_H

#include "traces/event.h"

/* clang-format off */
#define LOCK_POINTS(X) \
    X(pthread_mutex_lock) X(pthread_mutex_trylock) X(pthread_mutex_unlock) X(pthread_spin_lock) \
    X(pthread_spin_unlock) X(pthread_rwlock_rdlock) X(pthread_rwlock_wrlock) \
    X(pthread_rwlock_unlock) X(pthread_cond_wait) X(pthread_cond_timedwait) X(pthread_cond_signal) \
    X(pthread_cond_broadcast) X(sem_wait) X(sem_timedwait) X(sem_post) \
    X(pthread_mutex_timedlock) X(pthread_mutex_clocklock) X(pthread_spin_trylock) \
    X(pthread_rwlock_tryrdlock) X(pthread_rwlock_trywrlock) X(pthread_rwlock_timedrdlock) \
    X(pthread_rwlock_timedwrlock) X(pthread_rwlock_clockrdlock) X(pthread_rwlock_clockwrlock) \
    X(pthread_cond_clockwait) X(pthread_barrier_wait) X(sem_trywait) X(sem_clockwait) X(mtx_lock) \
    X(mtx_trylock) X(mtx_timedlock) X(mtx_unlock) X(cnd_wait) X(cnd_timedwait) X(cnd_signal) \
    X(cnd_broadcast)

#define SYSCALL_POINTS(X) \
    X(read) X(write) X(readv) X(writev) X(recvfrom) X(sendto) X(recvmsg) X(sendmsg) X(poll) X(ppoll) \
    X(select) X(pselect6) X(epoll_wait) X(epoll_pwait) X(epoll_ctl) X(connect) X(accept) X(accept4) \
    X(listen) X(shutdown) X(close) X(futex) X(clone) X(exit) X(nanosleep) \
    X(clock_nanosleep) X(kill) X(tgkill)

/* The point of a verbs call is its event kind. The lock points follow, then the system calls. */
enum point {
    LAST_CALL_POINT = CALL_KINDS - 1,
#define X(name) POINT_##name,
    LOCK_POINTS(X)
    FIRST_SYSCALL_POINT,
    LAST_LOCK_POINT = FIRST_SYSCALL_POINT - 1,
    SYSCALL_POINTS(X)
#undef X
    POINTS
};
/* clang-format on */

enum side { SIDE_BEFORE, SIDE_AFTER, SIDES };

static inline bool is_lock_point(unsigned point)
{
    return point > LAST_CALL_POINT && point <= LAST_LOCK_POINT;
}

#endif
