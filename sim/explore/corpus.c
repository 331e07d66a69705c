#include "sim/explore/corpus.h"

enum {
    /* These bound the memory of a long search to some 100 MB. */
    MAX_KNOWN_ORDERS = 1 << 18,
    MAX_KEPT_CHOICES = 1 << 19,
    /* Of so many orders the least used is taken: enough to favour the rarest tenth or so. */
    TOURNAMENT = 12,
};

struct known_order {
    uint64_t uses;             /* the runs that showed it, and those that branched at it */
    struct branch_point point; /* in the simplest run that showed it; the parent may be NULL */
};

struct corpus {
    struct known_order *orders;
    size_t order_count;
    struct map order_numbers; /* from 1 */
    struct parent **parents;  /* the base comes first */
    size_t parent_count, kept_choices;
    struct order *base_orders;
    size_t base_order_count;
    uint64_t base_rarity; /* their sum */
    uint64_t *leads_ns;
    uint32_t host_count;
    uint64_t run_count, last_new_run;
};

struct corpus *corpus_new(uint32_t host_count)
{
    struct corpus *corpus = NEW(struct corpus);

    corpus->host_count = host_count;
    corpus->leads_ns = xzalloc(host_count * sizeof(*corpus->leads_ns));
    return corpus;
}

void corpus_free(struct corpus *corpus)
{
    for (size_t i = 0; i < corpus->parent_count; i++) {
        free(corpus->parents[i]->choices);
        free(corpus->parents[i]);
    }
    map_clear(&corpus->order_numbers);
    free(corpus->parents);
    free(corpus->orders);
    free(corpus->base_orders);
    free(corpus->leads_ns);
    free(corpus);
}

static void *copy_of(const void *array, size_t bytes)
{
    return memcpy(xzalloc(bytes), array, bytes);
}

static struct parent *add_parent(struct corpus *corpus, const struct trial *trial,
                                 const struct feedback *feedback)
{
    struct parent *parent = NEW(struct parent);

    parent->trial = *trial;
    parent->trial.choices = NULL;
    parent->trial.choice_count = 0;
    parent->choices = copy_of(feedback->choices, feedback->choice_count * sizeof(*parent->choices));
    parent->choice_count = feedback->choice_count;
    corpus->kept_choices += feedback->choice_count;
    APPEND(corpus->parents, corpus->parent_count, parent);
    return parent;
}

void corpus_set_base(struct corpus *corpus, const struct trial *trial,
                     const struct feedback *feedback)
{
    assert(!corpus->parent_count);
    add_parent(corpus, trial, feedback);
    corpus->base_orders =
        copy_of(feedback->orders, feedback->order_count * sizeof(*feedback->orders));
    corpus->base_order_count = feedback->order_count;
    for (size_t i = 0; i < feedback->order_count; i++)
        corpus->base_rarity += feedback->orders[i].rarity;
}

/* NULL: it is new, and there is no room for it. */
static struct known_order *known_order(struct corpus *corpus, uint64_t key)
{
    uintptr_t number = (uintptr_t)map_get(&corpus->order_numbers, key);

    assert(corpus->orders || !corpus->order_count);
    if (!number && corpus->order_count < MAX_KNOWN_ORDERS) {
        APPEND(corpus->orders, corpus->order_count, (struct known_order){0});
        map_put(&corpus->order_numbers, key, (void *)(number = corpus->order_count));
        corpus->last_new_run = corpus->run_count;
    }
    return number ? &corpus->orders[number - 1] : NULL;
}

/* Only a run with far fewer choices takes an order over, so that few runs need be kept. */
static bool is_better_parent(const struct known_order *known, const struct feedback *feedback)
{
    return !known->point.parent || feedback->choice_count < known->point.parent->choice_count / 2;
}

void corpus_add(struct corpus *corpus, const struct trial *trial, const struct feedback *feedback,
                bool failed)
{
    const struct parent *parent = NULL;
    bool may_be_parent = !failed && corpus->kept_choices < MAX_KEPT_CHOICES;

    corpus->run_count++;
    if (!feedback)
        return;
    assert(feedback->host_count == corpus->host_count);
    if (!corpus->parent_count)
        corpus_set_base(corpus, trial, feedback);
    for (uint32_t i = 0; i < corpus->host_count; i++)
        corpus->leads_ns[i] = MAX(corpus->leads_ns[i], feedback->leads_ns[i]);
    for (size_t i = 0; i < feedback->order_count; i++) {
        struct known_order *known = known_order(corpus, feedback->orders[i].key);

        if (!known)
            continue;
        known->uses++;
        if (may_be_parent && is_better_parent(known, feedback)) {
            parent = parent ?: add_parent(corpus, trial, feedback);
            known->point = (struct branch_point){parent, feedback->orders[i].moments[0]};
        }
    }
}

bool corpus_pick_rare(const struct corpus *corpus, struct random *random,
                      struct branch_point *point)
{
    if (!corpus->base_rarity)
        return false;

    const struct order *order = corpus->base_orders;

    for (uint64_t left = random_below(random, corpus->base_rarity); left >= order->rarity;)
        left -= order++->rarity;
    assert(order < corpus->base_orders + corpus->base_order_count);
    *point = (struct branch_point){
        corpus->parents[0], order->moments[random_below(random, MIN(order->count, ORDER_MOMENTS))]};
    return true;
}

bool corpus_pick_new(struct corpus *corpus, struct random *random, struct branch_point *point)
{
    struct known_order *best = NULL;

    for (size_t i = 0; corpus->order_count && i < TOURNAMENT; i++) {
        struct known_order *known = &corpus->orders[random_below(random, corpus->order_count)];

        if (known->point.parent && (!best || known->uses < best->uses))
            best = known;
    }
    if (!best)
        return false;
    best->uses++;
    *point = best->point;
    return true;
}

uint64_t corpus_base_rarity(const struct corpus *corpus)
{
    return corpus->base_rarity;
}

uint64_t corpus_lead_ns(const struct corpus *corpus, uint32_t host)
{
    assert(host >= 1 && host <= corpus->host_count);
    return corpus->leads_ns[host - 1];
}

size_t corpus_order_count(const struct corpus *corpus)
{
    return corpus->order_count;
}

uint64_t corpus_last_new_run(const struct corpus *corpus)
{
    return corpus->last_new_run;
}
