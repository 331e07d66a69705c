/*
 * The fault rules of a run, on any backend: when each applies, and how often it has fired.
 * traces/rules has the language and the matcher.
 *
 * A rule first matches something, and fires when its effect happens. For a WR that may be much
 * later, or never. Each firing is a `fault` event. A rule that never fires fails the run, unless it
 * is optional.
 */
#ifndef SIM_CORE_RULES_H
#define SIM_CORE_RULES_H

#include "sim/core/run.h"

/* One end of a path. Where no device is given, a rule for one device or port does not apply. */
struct link_end {
    uint32_t host; /* 0: several */
    uint32_t device, port;
};

struct rules *rules_new(struct run *run);
void rules_free(struct rules *rules);

/* Begins or ends a fault on a host. False: there was nothing for it to act on. */
typedef bool host_fault_injector(void *data, const struct rule *rule, struct host *host,
                                 bool beginning);

/* Puts the rules about hosts on the timeline. */
void rules_start(struct run *run, host_fault_injector *inject, void *data);

/* For a step. Its at= counts from now. Returns the run's copy, or NULL and the reason. */
const struct rule *rules_add(struct run *run, struct rule rule, struct errbuf *err);
/* It matches nothing more, and a fault on a link ends. False if it cannot be undone. */
bool rules_end(struct run *run, const struct rule *rule, struct errbuf *err);

/* These count against the rules of their kind. All but the first also fire what matches. */
bool rules_on_wr(struct run *run, struct match_context context, struct wr_faults *faults);
const struct rule *rules_on(struct run *run, enum fault fault, struct match_context context);
void rules_on_packet(struct run *run, uint32_t from, uint32_t to /* 0: several */, uint64_t bytes,
                     struct packet_verdict *verdict);
/* The same between two ports. A packet that is lost already matches nothing. */
void rules_on_link(struct run *run, struct link_end from, struct link_end to, uint64_t bytes,
                   struct packet_verdict *verdict);

bool rule_is_in_effect(const struct run *run, const struct rule *rule); /* for a rule on hosts */

bool rule_is_spent(const struct run *run, const struct rule *rule); /* it can never match again */
bool rules_loss_may_end(const struct run *run); /* a packet that is lost now might pass later */

/* When partitions and lost hosts next let anything pass between two hosts: now, later or NEVER. */
uint64_t rules_reachable_at(const struct run *run, uint32_t from, uint32_t to);
/* The same from one port to another, in that direction. */
uint64_t rules_path_opens_at(const struct run *run, struct link_end from, struct link_end to);

/* The last three name the WR, and are 0 for a fault of another kind. */
void rule_fired(const struct host *host, const struct rule *rule, uint32_t qpn, uint64_t wr_id,
                uint64_t serial);

/* On a real device the preloads do the matching. This takes in a host's counts at the end. */
void rules_add_counts(const struct host *host, const struct rule_counts *counts);

uint64_t rule_firings(const struct run *run, const struct rule *rule);
void rules_report_unfired(struct run *run); /* as events */

#endif
