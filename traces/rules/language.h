/*
 * The rule language, `KIND [KEY=VALUE]...`. A key that the kind cannot use is an error, and is
 * never ignored. A parsed rule holds no pointers, so it can be copied between processes.
 */
#ifndef TRACES_RULES_LANGUAGE_H
#define TRACES_RULES_LANGUAGE_H

#include "traces/base/parse.h"
#include "traces/rules/kinds.h"

/* Rules and their counters live in fixed arrays, since processes share them. */
enum { MAX_RULES = 64, RULE_TEXT_BYTES = 256, MAX_HOSTS = 4000 };

enum { MAX_RULE_PORTS = 16 }; /* for device= and port=: what a simulated host can have */

/* Which packets a partition stops, seen from host=. */
enum direction { DIRECTION_BOTH, DIRECTION_OUT, DIRECTION_IN };

struct rule {
    char text[RULE_TEXT_BYTES]; /* as the user wrote it */
    enum fault fault;
    unsigned given;          /* a bit for each key that was written */
    unsigned ops;            /* a bit for each enum op; 0: any */
    uint64_t host, qp, call; /* 0: any. A QP is an ordinal on its host, and a call an event kind. */
    uint64_t size_min, size_max;
    uint64_t first, last, step; /* when=FIRST..LAST+STEP, counted from 1 */
    uint64_t chance;            /* p=, out of PROBABILITY_ONE */
    uint64_t at_ns, for_ns, by_ns;
    uint64_t to;           /* a host; 0: any */
    uint64_t outcome;      /* errno= or status= */
    uint64_t device, port; /* from 1; 0: any */
    uint64_t megabits;
    enum direction direction;
};

static inline bool rule_has_key(const struct rule *rule, enum rule_key key)
{
    return rule->given >> key & 1;
}

static inline bool rule_covers_port(const struct rule *rule, uint32_t device, uint32_t port)
{
    return (!rule->device || rule->device == device) && (!rule->port || rule->port == port);
}

bool parse_host(const char *text, uint64_t *host, struct errbuf *err); /* N or hostN */
bool rule_parse(const char *text, struct rule *rule, struct errbuf *err);

/* Appends the rules in `text`, which are separated by semicolons. It modifies the text. */
bool rules_parse(char *text, struct rule rules[MAX_RULES], size_t *count, struct errbuf *err);

/* False, with the reason, if that backend cannot inject the rule's fault. */
bool rule_works_on(const struct rule *rule, enum backend backend, struct errbuf *err);

#endif
