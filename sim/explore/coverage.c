#include "sim/explore/coverage.h"

#include <inttypes.h>

#include "traces/base/quote.h"
#include "traces/print.h"

enum {
    MAX_SITES_NAMED = 2, /* in a line of the summary; the JSON has all */
    /* A search is still finding new things if the last was in this last part of it. */
    RECENT_DIVISOR = 4,
};

/* The sorts of failure that a program must handle, and the fault class that brings each. */
static const struct handling {
    const char *name, *words;
    enum fault_class fault_class;
} handlings[] = {
    {"error-completion", "an error completion", FAULT_CLASS_TRANSIENT},
    {"cm-error", "a CM event that is an error", FAULT_CLASS_TRANSIENT},
    {"failed-call", "a failed call", FAULT_CLASS_CALLS},
};

static const struct handling *handling_at(const struct call_site *site)
{
    if (site->kind == EVENT_ibv_poll_cq)
        return &handlings[0];
    if (site->kind == EVENT_rdma_get_cm_event)
        return &handlings[1];
    return event_has_errno(site->kind) ? &handlings[2] : NULL;
}

void search_coverage_add(struct search_coverage *coverage, const struct trial *trial,
                         const struct feedback *feedback)
{
    coverage->aimed_runs += trial->is_aimed;
    coverage->fault_runs += trial->rule_count != 0;
    for (size_t i = 0; i < feedback->choice_count; i++)
        coverage->choices[feedback->choices[i].name.kind]++;
    for (const struct call_site *site = feedback->sites;
         site < feedback->sites + feedback->site_count; site++) {
        uintptr_t number = (uintptr_t)map_get(&coverage->site_numbers, site->key);

        if (number) {
            coverage->sites[number - 1].failed |= site->failed;
        } else {
            APPEND(coverage->sites, coverage->site_count, *site);
            map_put(&coverage->site_numbers, site->key, (void *)coverage->site_count);
        }
    }
}

/* A stack that only a later run showed has no name. */
static bool is_same_line(const struct call_site *a, const struct call_site *b)
{
    return a->kind == b->kind &&
           (*b->name ? strcmp(a->name, b->name) == 0 : a->offset == b->offset);
}

/* Several stacks can end in one line. It is listed once, and only if none of them failed. */
static bool is_unreached(const struct search_coverage *coverage, const struct call_site *site)
{
    for (size_t i = 0; i < coverage->site_count; i++) {
        const struct call_site *other = &coverage->sites[i];

        if (is_same_line(site, other) && (other < site || other->failed))
            return false;
    }
    return *site->name;
}

static void list_unreached(const struct search_coverage *coverage, const struct handling *handling,
                           unsigned classes, json_t *list)
{
    const char *class_name = fault_class_names[handling->fault_class];
    const char *last = ""; /* one line may make several calls */
    char *places = NULL;
    size_t count = 0;

    for (size_t i = 0; i < coverage->site_count; i++) {
        const struct call_site *site = &coverage->sites[i];

        if (handling_at(site) != handling || !is_unreached(coverage, site))
            continue;
        if (strcmp(site->name, last) != 0 && count++ < MAX_SITES_NAMED)
            str_appendf(&places, "%s%s", places ? ", " : "", site->name);
        last = site->name;
        json_array_append_new(list, json_pack("{ss ss so ss}", "handling", handling->name, "call",
                                              event_rows[site->kind].name, "site",
                                              json_escaped(site->name), "fault_class", class_name));
    }
    if (count > MAX_SITES_NAMED)
        str_appendf(&places, " and %zu more places", count - MAX_SITES_NAMED);
    if (count && !(classes & BIT(handling->fault_class)))
        str_appendf(&places, "; try --faults %s", class_name);
    if (count)
        log_msg("never reached: the handling of %s, at %s", handling->words, places);
    free(places);
}

json_t *search_coverage_report(const struct search_coverage *coverage, const struct corpus *corpus,
                               uint64_t runs, unsigned classes)
{
    json_t *choices = json_object(), *unreached = json_array();
    uint64_t last_new = MIN(corpus_last_new_run(corpus), runs), total = 0;

    for (enum choice kind = 0; kind < CHOICES; kind++) {
        json_object_set_new(choices, choice_kinds[kind].name,
                            json_integer((json_int_t)coverage->choices[kind]));
        total += coverage->choices[kind];
    }
    if (coverage->site_count)
        log_msg("covered %zu call stacks and %zu orders of events, with %" PRIu64
                " non-default choices; the last new order came in run %" PRIu64 "%s",
                coverage->site_count, corpus_order_count(corpus), total, last_new,
                last_new > runs - runs / RECENT_DIVISOR ? ", so more runs may find more" : "");
    else if (runs)
        log_msg("covered no RDMA code: the programs made no verbs or rdma_cm call");
    for (size_t i = 0; i < COUNT(handlings); i++)
        list_unreached(coverage, &handlings[i], classes, unreached);
    return json_pack("{sI sI sI sI sI so so}", "stacks", (json_int_t)coverage->site_count, "orders",
                     (json_int_t)corpus_order_count(corpus), "last_new_run", (json_int_t)last_new,
                     "aimed_runs", (json_int_t)coverage->aimed_runs, "fault_runs",
                     (json_int_t)coverage->fault_runs, "choices", choices, "unreached", unreached);
}

void search_coverage_free(struct search_coverage *coverage)
{
    map_clear(&coverage->site_numbers);
    free(coverage->sites);
}
