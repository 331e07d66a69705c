/*
 * The search policy: what a seed does. All of it is here, with every constant. The folder is pure
 * arithmetic, uses only traces/, and is linked into both the preload and the command.
 *
 * A run comes to many choice points, and the default value of each is 0. A seed picks a few of them
 * and gives those another value, most often a delay. It reasons about sites: a site is one place in
 * the program, or one kind of step of a device, and each time it is reached is a visit, from 1.
 *
 * Seeds take the styles below in rotation. A sweeping style delays the sites whose hash modulo
 * `stride` is `phase`, so `stride` seeds of that style cover each site once. The others pick at
 * random. No seed has the last style: the search gives it to its aimed runs.
 *
 * The preload decides whether a seed picks a scheduling point, so that it asks the supervisor only
 * there. The supervisor decides everything else.
 *
 * Invariants:
 * - Every answer is a function of the seed, the arguments and the delay spent so far.
 * - Seed 0 picks nothing: it is the default schedule.
 * - A value is never above the `max` that it was asked for.
 *
 * The constants were tuned on the timing scenarios; docs/explore.md has the result.
 */
#ifndef SHIM_STRATEGY_STRATEGY_H
#define SHIM_STRATEGY_STRATEGY_H

#include "shim/strategy/choice_kinds.h"
#include "shim/strategy/points.h"

enum style {
    STYLE_DEFAULT,
    STYLE_FIRST,    /* sweeps: long delays, at a site's first visit and now and then later */
    STYLE_STEADY,   /* sweeps: one short delay, at every visit */
    STYLE_FADING,   /* sweeps: a delay at every visit, long at first */
    STYLE_SINGLE,   /* sweeps: any delay, at about one visit out of however many there are */
    STYLE_NOISE,    /* small changes of every kind, anywhere */
    STYLE_PRIORITY, /* as in PCT: threads have priorities, which change at a few points */
    STYLE_SHUFFLE,  /* most steps of a few kinds, by unlike delays, so that any order can come */
    STYLE_HOLD,     /* one delay of one host, at about the time when the strategy starts */
};

/* It never changes during a run, and the preload has a copy. */
struct strategy {
    uint64_t key;   /* of this seed's own random numbers */
    uint64_t sweep; /* hashes the sites; the `stride` seeds of one sweep share it */
    uint32_t style, stride, phase;
    bool devices_only; /* no thread is delayed, since that could hide what a late device does */

    /* Before this time it picks nothing, and no visit is counted. */
    uint64_t starts_ns;

    /* Of STYLE_SHUFFLE and STYLE_HOLD. */
    uint64_t kinds;   /* a bit for each enum choice that it varies */
    uint32_t shuffle; /* which one */
    uint64_t hold_ns;
    uint32_t held_host, hold_skips;
};

_Static_assert(CHOICES <= 64, "a set of kinds is a uint64_t");

struct strategy strategy_for_seed(uint64_t seed);
struct strategy strategy_shuffle(uint64_t seed);

/* Delays a thread of the host, or its device, at the first chance but for `skips`. */
struct strategy strategy_hold(uint64_t seed, uint32_t host, uint32_t skips, uint64_t length_ns,
                              bool device);

/* Every power of two is as likely as any other. `max` wins if the two bounds cross. */
uint64_t log_uniform(uint64_t random, uint64_t min, uint64_t max);

/* For the preload. */

/* Whether a delay here could change anything. Only such points are visits of their sites. */
bool strategy_considers_call(enum side side, enum event_kind call, bool has_threads);
bool strategy_considers_syscall(enum side side, enum point point, bool has_threads,
                                bool on_virtual_fd, bool prints);

enum pick {
    PICK_NONE,
    PICK_ALONE,
    PICK_STAGGERED, /* until some time after the other delayed threads of this process */
};

enum pick strategy_pick_point(const struct strategy *strategy, enum side side, unsigned point,
                              uint64_t site, uint64_t visit, bool another_is_delayed);

/* Whether a pick stands, in a process that has had so many since its last verbs call. */
bool strategy_keeps_pick(const struct strategy *strategy, uint64_t site, uint64_t visit,
                         uint64_t picks);

/* For the supervisor. */

/* A strategy, with the limits of its run and what it has used of them. */
struct strategy_state {
    struct strategy strategy;
    uint64_t max_delay_ns;
    bool loses_packets;    /* it may choose losses and link flaps */
    uint64_t spent_ns;     /* the sum of the run's delays, which the caller keeps */
    uint64_t hold_chances; /* that STYLE_HOLD has had */
};

/* Whether a visit that was picked gets a value. A hold takes only one, on its own host. */
bool strategy_takes(struct strategy_state *state, uint32_t host);

bool strategy_varies(const struct strategy_state *state, enum choice kind);

/* The site of a choice that is not a thread's. `variant` tells unlike steps of one kind apart. */
uint64_t strategy_host_site(uint32_t host, enum choice kind, uint64_t variant);
uint64_t strategy_qp_variant(uint32_t qp_ordinal, uint64_t variant);
bool strategy_picks(const struct strategy *strategy, uint64_t site, uint64_t visit);

/* The value for a visit that was picked. `point` is 0 unless the choice is a thread's. */
uint64_t strategy_value(const struct strategy_state *state, enum choice kind, unsigned point,
                        uint64_t site, uint64_t visit, uint64_t max);
uint64_t strategy_start_delay(const struct strategy *strategy, uint32_t host, uint64_t max_ns);
uint64_t strategy_delay_limit(const struct strategy_state *state); /* for the next delay */

/* What is left of a delay where nothing else could happen meanwhile. 0 would not be a choice. */
#define STRATEGY_IDLE_DELAY_NS UINT64_C(1)

/* Whether a delay at this site stops all threads of the host, and not only one. */
bool strategy_delays_host(const struct strategy *strategy, uint64_t site);

/* If the strategy has priorities, the ready thread of the lowest rank runs next. */
bool strategy_has_priorities(const struct strategy *strategy);
uint64_t strategy_rank(const struct strategy *strategy, uint32_t thread_number,
                       uint64_t last_delayed_ns /* 0: never */);

#endif
