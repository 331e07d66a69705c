/*
 * The backend for real devices: under a bare LD_PRELOAD, or in a run with --backend rxe or device.
 * It writes the process's own trace, and injects faults by plain verbs alone.
 *
 * Threads really run at once here. A trace that cannot be written gives a warning, and the program
 * goes on. A bad variable ends the program before it starts.
 *
 * This folder is portable, and with shim/verbs and shim/base it makes the recorder. It may use
 * those, traces/, and host_state.h and queues.h of shim/abi. It uses nothing of shim/sim.
 */
#ifndef SHIM_DEVICE_DEVICE_H
#define SHIM_DEVICE_DEVICE_H

#include "shim/abi/host_state.h"
#include "shim/verbs/backend.h"
#include "traces/rules/rule.h"

/* backend.c: reads the settings, and returns the table for the wrappers. */
struct backend_ops device_backend_start(char **argv, char **environment);

/* settings.c: what the RDMASIM_* variables ask for. It does not change after the start. */
struct device_settings {
    bool active;     /* some variable is set */
    bool supervised; /* the rdmasim command started this process */
    char *trace_path;
    uint64_t trace_limit; /* in bytes; 0: none */
    char **arguments;     /* the process's own, as they were at its start */
    char *folder;         /* likewise; or NULL */
    char **variables; /* those that RDMASIM_TRACE_ENV names: NAME=VALUE, or NAME if it is unset */
    size_t variable_count;
    uint64_t seed, host;
    struct rule rules[MAX_RULES];
    size_t rule_count;
    bool has_rule_for[FAULTS];
    bool faults_wrs;          /* some rule may match this host's WRs */
    struct host_state *state; /* set if `active` */
};

extern struct device_settings settings;

void settings_read(char **arguments, char **environment);

/* host.c: the host's clock, and its counts for the rules. Its processes share them. */
void host_start_clock(void); /* if it is not running yet */
uint64_t host_now_ns(void);  /* since the run began, or since the first device was opened */

/* As rules_match_wr() and rules_match(), for this host and now. The second also fires the rule. */
bool host_match_wr(struct match_context context, struct wr_faults *faults);
const struct rule *host_match_and_fire(enum fault fault, struct match_context context);

/* Counts and records an injected fault. The numbers are 0 if it is not on a WR. */
void host_rule_fired(const struct rule *rule, uint32_t qpn, uint64_t wr_id, uint64_t serial);

/*
 * trace.c: events are dropped until the trace is enabled, and the first one then creates the file.
 */
void trace_enable(void);
void trace_before_call(void);
void trace_append(struct event *event);

/* inventory.c */
void record_inventory(struct ibv_context *context);

#endif
