#include "sim/sched/choices.h"

#include <inttypes.h>
#include <stdio.h>

#include "sim/sched/journal.h"

enum {
    ORDINAL_BITS = 44,
    KIND_BITS = 4,
    /* Past this many choices of a kind, they grow rarer, so that a long run is not all pauses. */
    EARLY_CHOICES = 512,
};

static const struct {
    const char *name;
    bool is_time;
    unsigned rarity; /* the most eager seed departs once in this many; 0: every seed, always */
} kinds[CHOICE_KINDS] = {
    [CHOICE_START] = {"start", true, 0}, [CHOICE_PAUSE] = {"pause", true, 6},
    [CHOICE_NEXT] = {"next", false, 2},  [CHOICE_SLICE] = {"slice", false, 3},
    [CHOICE_WAKE] = {"wake", false, 2},  [CHOICE_WIRE] = {"wire", true, 2},
    [CHOICE_IP] = {"ip", true, 2},
};

static uint64_t (*made)[CHOICE_KINDS];
static size_t pins_used;

static uint64_t key_of(uint64_t host, enum choice kind, uint64_t ordinal)
{
    return (host << KIND_BITS | kind) << ORDINAL_BITS | ordinal;
}

/* Every order of magnitude is as likely as any other, up to one that is the seed's own. */
static uint64_t seeded_time(uint64_t random, uint64_t temper, uint64_t most)
{
    static const uint64_t scales[] = {30 * MICROSECOND, MILLISECOND, NEVER, NEVER};
    const unsigned least_bits = 7;

    most = MIN(most, scales[temper % COUNT(scales)]);

    unsigned bits = 64 - (unsigned)__builtin_clzll(most);

    if (bits > least_bits)
        bits = least_bits + 1 + (unsigned)(scramble(random, 0) % (bits - least_bits));
    return 1 + scramble(random, 1) % MIN(most, UINT64_C(1) << bits);
}

static uint64_t seeded(uint64_t key, enum choice kind, uint64_t ordinal, uint64_t most)
{
    uint64_t random = scramble(scramble(run->seed, 0), key), temper = scramble(run->seed, 1 + kind);
    uint64_t rarity = ((uint64_t)kinds[kind].rarity << temper % 4) * (1 + ordinal / EARLY_CHOICES);

    if (!rarity)
        return 1 + random % MIN(most, MILLISECOND);
    if (random % rarity)
        return 0;
    return kinds[kind].is_time ? seeded_time(random, temper / 4, most)
                               : 1 + scramble(random, 0) % most;
}

uint64_t choose(const struct host *host, enum choice kind, uint64_t most)
{
    if (!most)
        return 0;
    if (!made)
        made = allocate(run->host_count * sizeof(*made));

    uint64_t ordinal = ++made[host->number - 1][kind], key = key_of(host->number, kind, ordinal);
    uintptr_t pinned = (uintptr_t)map_get(&run->choices, key);
    uint64_t value = 0;
    char name[64];

    pins_used += pinned != 0;
    if (pinned)
        value = MIN(pinned - 1, most);
    else if (run->seed && !run->recorded)
        value = seeded(key, kind, ordinal, most);
    if (value) {
        snprintf(name, sizeof(name), "host%u.%s.%" PRIu64, host->number, kinds[kind].name, ordinal);
        journal_at(host, EVENT(choice, name, value));
    }
    return value;
}

bool choice_pin(struct map *pins, const char *name, uint64_t value, struct problem *problem)
{
    char host_text[64];
    uint64_t host, ordinal;
    size_t kind;

    snprintf(host_text, sizeof(host_text), "%s", name);

    char *kind_text = split_at(host_text, "."), *rest = kind_text ? split_at(kind_text, ".") : NULL;

    if (!rest || strncasecmp(host_text, "host", 4) != 0)
        return complain(problem, "'%.80s' is not a choice's name, such as host1.pause.3", name);
    if (!read_number(host_text + 4, 1, MAX_HOSTS, &host, problem) ||
        !read_word(kind_text, WORDS(kinds), "kind of choice", &kind, problem) ||
        !read_number(rest, 1, (UINT64_C(1) << ORDINAL_BITS) - 1, &ordinal, problem))
        return false;
    map_put(pins, key_of(host, (enum choice)kind, ordinal), (void *)(uintptr_t)(value + 1));
    return true;
}

size_t choices_unused(void)
{
    return run->choices.count - pins_used;
}
