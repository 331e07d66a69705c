/* The run's fault rules, on any backend: what each strikes, and how often it has fired. */
#ifndef SIM_CORE_RULES_H
#define SIM_CORE_RULES_H

#include "sim/sched/task.h"

/* Carries out a fault on a host, or ends it. False: there was nothing for it to strike. */
typedef bool host_striker(const struct rule *rule, struct host *host, bool beginning);

void rules_start(host_striker *strike);

/* Each counts the subject against the rules of its kind. */
bool rules_on_work(const struct match_context *subject, struct wr_faults *effects);
const struct rule *rules_on(enum fault fault, const struct match_context *subject); /* or NULL */
bool rules_fire_on_step(enum fault fault, const struct host *host);
void rules_on_packet(uint32_t from, uint32_t to /* 0: several */, uint64_t bytes,
                     struct packet_verdict *verdict);

bool rule_is_spent(const struct rule *rule); /* it can never strike again */
bool rules_will_change(void);                /* a packet that is lost now might pass later */

/* When partitions and lost hosts next let anything pass: now, later or NEVER. */
uint64_t rules_way_opens(uint32_t from, uint32_t to);

/* A rule fires when its effect happens, which may be long after it struck, or never. */
void rule_fired(const struct rule *rule, uint32_t host, uint32_t qpn, uint64_t wr_id);
void rule_add_counts(size_t rule, uint32_t host, uint64_t seen, uint64_t fired); /* a preload's */
uint64_t rule_firings(size_t rule);
void rules_report_unfired(void);

#endif
