/*
 * The one matcher, for every backend. It decides which rules match; the backend injects the fault.
 *
 * A rule's selectors (host=, qp=, op= and so on) are tested first. What passes them is counted, and
 * when= and p= choose by that count. Every rule counts, even where an earlier one has matched, so
 * rules do not affect each other's counts. p= is a hash of the seed, the rule's index, the host and
 * the count, so it does not depend on the order in which hosts run.
 */
#ifndef TRACES_RULES_MATCH_H
#define TRACES_RULES_MATCH_H

#include "traces/rules/language.h"

/* The WR, call or packet that rules are matched against. What does not apply is 0. */
struct match_context {
    uint32_t host, to, qp, call; /* as in struct rule */
    uint32_t device, port;
    bool reliable;
    enum op op;
    uint64_t size, time_ns;
};

/* What the wire does to one packet. */
struct packet_verdict {
    uint64_t delay_ns;   /* delays later packets too */
    uint64_t reorder_ns; /* later packets overtake it */
    uint64_t cm_ns;      /* later packets overtake it, except the connection manager's */
    bool lost, duplicated;
    bool recoverable; /* the loss must not end the connection */
};

/* For each kind of fault, the first rule that matched one WR, or NULL. */
struct wr_faults {
    const struct rule *rules[FAULTS];
};

/* The rules of a run, or of a bare preload. The seed feeds p=. */
struct rule_set {
    const struct rule *rules;
    size_t count;
    uint64_t seed;
};

/* One host's counts for each rule. Its processes may share them, so they are updated atomically. */
struct rule_counts {
    uint64_t seen[MAX_RULES];    /* what its selectors matched, which when= counts */
    uint64_t matched[MAX_RULES]; /* those of them that when= and p= chose */
    uint64_t fired[MAX_RULES];   /* those whose effect happened; the caller counts these */
};

/* True if any rule matches the WR. Only then is `faults` written, which keeps a post cheap. */
bool rules_match_wr(const struct rule_set *set, struct rule_counts *counts,
                    const struct match_context *context, struct wr_faults *faults);

/* The first rule for that fault which matches, or NULL. */
const struct rule *rules_match(const struct rule_set *set, struct rule_counts *counts,
                               enum fault fault, const struct match_context *context);

/* The rule that changes the WR's data, or NULL. */
const struct rule *wr_data_fault(const struct wr_faults *faults);

/* The rule that makes the WR fail, and with which status; or NULL. */
const struct rule *wr_failure_fault(const struct wr_faults *faults, enum ibv_wc_status *status);

/* How many of a message's first bytes have arrived at its completion, under that data fault. */
uint64_t bytes_in_time(const struct rule *data_fault, uint64_t length);

#endif
