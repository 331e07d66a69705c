/*
 * Where a thread can be held up, and which occasions a seed picks. The preload needs both, so that
 * it asks the supervisor only at the few points where the answer may be other than "go on".
 */
#ifndef SHIM_ABI_POINTS_H
#define SHIM_ABI_POINTS_H

#include <stdbool.h>

#include "traces/base/basics.h"
#include "traces/event.h"

/* clang-format off */
#define LOCK_POINTS(X) \
    X(pthread_mutex_lock) X(pthread_mutex_trylock) X(pthread_mutex_unlock) X(pthread_spin_lock) \
    X(pthread_spin_unlock) X(pthread_rwlock_rdlock) X(pthread_rwlock_wrlock) \
    X(pthread_rwlock_unlock) X(pthread_cond_wait) X(pthread_cond_timedwait) X(pthread_cond_signal) \
    X(pthread_cond_broadcast) X(sem_wait) X(sem_timedwait) X(sem_post)

#define SYSCALL_POINTS(X) \
    X(read) X(write) X(readv) X(writev) X(recvfrom) X(sendto) X(recvmsg) X(sendmsg) X(poll) X(ppoll) \
    X(select) X(pselect6) X(epoll_wait) X(epoll_pwait) X(epoll_ctl) X(connect) X(accept) X(accept4) \
    X(listen) X(shutdown) X(close) X(futex) X(clone) X(exit) X(nanosleep) \
    X(clock_nanosleep) X(kill) X(tgkill)

/* Below these, a point is the kind of event of a verbs call. */
enum point {
    LAST_CALL_POINT = CALL_KINDS - 1,
#define X(name) POINT_##name,
    LOCK_POINTS(X) SYSCALL_POINTS(X)
#undef X
    POINTS
};
/* clang-format on */

enum side { SIDE_BEFORE, SIDE_AFTER, SIDES };

enum { FORCED_FILTER_BITS = 1 << 16 };

static inline uint64_t thread_key(uint64_t host, uint64_t thread)
{
    return host << 32 | thread;
}

/* An ordinal of 0 stands for every passage. */
static inline uint64_t forced_filter_bit(uint64_t runner, enum side side, uint64_t point,
                                         uint64_t ordinal)
{
    return hash64(hash64(runner, point * SIDES + side), ordinal) % FORCED_FILTER_BITS;
}

enum style {
    STYLE_CALM,
    STYLE_FIRST,    /* long delays, at a site's first visit and now and then later */
    STYLE_STEADY,   /* one short delay, at every visit */
    STYLE_FADING,   /* at every visit, long at first */
    STYLE_SINGLE,   /* any delay, at one visit out of however many there are */
    STYLE_NOISE,    /* anywhere */
    STYLE_PRIORITY, /* threads have priorities, which change at a few points */
};

/* What a seed does. The first four styles take one site in `stride`: others for each `turn`. */
struct strategy {
    uint64_t key, epoch;
    uint32_t style, stride, turn;
    bool spares_threads; /* so that no pause of theirs hides what a late device does */
};

/* A site is a place in the code or a kind of step. Its visits count from 1. */
static inline bool strategy_picks(const struct strategy *strategy, uint64_t site, uint64_t visit)
{
    uint64_t random = hash64(hash64(strategy->key, site), visit);

    if (strategy->style == STYLE_CALM)
        return false;
    if (strategy->style >= STYLE_NOISE)
        return random % (strategy->stride * (1 + visit / 16)) == 0;
    if (hash64(strategy->epoch, site) % strategy->stride != strategy->turn)
        return false;
    if (strategy->style == STYLE_FIRST)
        return random % visit == 0;
    return strategy->style != STYLE_SINGLE || random % (visit + 3) < 2;
}

static inline bool is_lock_point(unsigned point)
{
    return point > LAST_CALL_POINT && point < POINT_read;
}

/* Priorities mostly change at locks, and the thread then stays behind while messages come in. */
static inline bool strategy_favours(const struct strategy *strategy, unsigned point, uint64_t site,
                                    uint64_t visit)
{
    return strategy->style == STYLE_PRIORITY && is_lock_point(point) &&
           hash64(hash64(strategy->key + 4, site), visit) % (4 + visit / 4) == 0;
}

/*
 * While a seed holds one thread up, it may hold a second at a lock for as long. The first then goes
 * on while the second is half way through, which two unrelated picks would seldom bring about.
 */
static inline bool strategy_staggers(const struct strategy *strategy, enum side side,
                                     unsigned point, uint64_t site, uint64_t visit)
{
    /* Just outside a critical section, its work shows and what follows from it is yet to come. */
    bool has_let_go = side == SIDE_AFTER &&
                      (point == POINT_pthread_mutex_unlock || point == POINT_pthread_spin_unlock ||
                       point == POINT_pthread_rwlock_unlock);

    return is_lock_point(point) && (strategy->key >> 62 || strategy->style == STYLE_PRIORITY) &&
           hash64(hash64(strategy->key + 3, site), visit) % (has_let_go ? 2 : 7) == 0;
}

#endif
