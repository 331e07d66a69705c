/*
 * What the search has learnt: the orders of events that its runs have shown, and the runs that
 * showed something new, which later runs branch from.
 *
 * Runs are added in the order of their numbers, and each random pick comes from the caller's
 * numbers. So the corpus, and whatever is picked from it, depends on nothing but the runs.
 */
#ifndef SIM_EXPLORE_CORPUS_H
#define SIM_EXPLORE_CORPUS_H

#include "sim/core/feedback.h"
#include "sim/explore/trial.h"

/* A stream of random numbers. */
struct random {
    uint64_t key, drawn;
};

static inline uint64_t random_below(struct random *random, uint64_t bound)
{
    return hash64(random->key, random->drawn++) % bound;
}

/* A run that can be repeated: its trial, but for the choices, which come with their times. */
struct parent {
    struct trial trial;
    struct made_choice *choices;
    size_t choice_count;
};

/* Where a new run branches off. */
struct branch_point {
    const struct parent *parent;
    struct moment moment;
};

struct corpus *corpus_new(uint32_t host_count);
void corpus_free(struct corpus *corpus);

/* The base should have the default schedule. Without this call, it is the first run added. */
void corpus_set_base(struct corpus *corpus, const struct trial *trial,
                     const struct feedback *feedback);

/* A run that failed is no parent, since its branches would only fail again. `feedback` may be NULL.
 */
void corpus_add(struct corpus *corpus, const struct trial *trial, const struct feedback *feedback,
                bool failed);

/* Each returns false if there is nothing to pick from. */

/* A moment of the base, the more likely the rarer it is in that run. */
bool corpus_pick_rare(const struct corpus *corpus, struct random *random,
                      struct branch_point *point);

/* A moment of an order that few runs have shown, and that few have branched at. */
bool corpus_pick_new(struct corpus *corpus, struct random *random, struct branch_point *point);

uint64_t corpus_base_rarity(const struct corpus *corpus); /* the sum over its orders */

/* As in struct feedback, over all runs. */
uint64_t corpus_lead_ns(const struct corpus *corpus, uint32_t host);

size_t corpus_order_count(const struct corpus *corpus);
uint64_t corpus_last_new_run(const struct corpus *corpus); /* counted from 1 */

#endif
