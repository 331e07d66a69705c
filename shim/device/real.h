/*
 * The preload on a real device: under a bare LD_PRELOAD, or started by the rxe or device backend.
 * Threads really run at once here.
 */
#ifndef SHIM_DEVICE_REAL_H
#define SHIM_DEVICE_REAL_H

#include <netinet/in.h>

#include <string.h>

#include "shim/abi/host_state.h"
#include "shim/base/preload.h"
#include "traces/event.h"
#include "traces/rules/rule.h"

struct real_setup {
    bool active; /* some variable asks for something */
    bool under_backend;
    char *trace_path;
    char **arguments; /* the process's own, as they were at its start */
    uint64_t seed, host, trace_limit;
    struct rule rules[MAX_RULES];
    size_t rule_count;
    bool strikes_work;
    struct host_state *state;
};

extern struct real_setup real;

/* setup.c: reads the variables, and stops the program if one is bad. */
void real_start(char **arguments, char **environment);
void real_saw_devices(bool any);
void real_opened_device(void);
uint64_t real_now_ns(void); /* since the run began, or since the first device was opened */

/* strikes.c. Each counts the subject against the rules of its kind. */
bool real_rules_on_work(struct match_context subject, struct wr_faults *effects);
const struct rule *real_rules_on(enum fault fault, struct match_context subject);
void real_fired(const struct rule *rule, uint32_t qpn, uint64_t wr_id);

/* trace.c */
void trace_enable(void);
void trace_append(struct event *event);

/* trace_file.c: one thread at a time may call these. */
void trace_file_open(bool is_child);
void trace_file_put(const struct event *event);
void trace_file_trim(void);
void trace_file_forget(void);

/* The first byte goes in last: until then the zero there ends the trace. */
static inline void put_record(uint8_t *place, const uint8_t *bytes, size_t length)
{
    for (size_t i = 1; i < length; i++) /* too few for memcpy() to pay */
        ((volatile uint8_t *)place)[i] = bytes[i];
    __atomic_store_n(place, *bytes, __ATOMIC_RELEASE);
}

/* flight.c: a trace of bounded size. */
void flight_open(uint8_t *room, uint64_t bytes);
bool flight_put(const struct event *event); /* false: even the stacks no longer fit */
void flight_forget(void);

#endif
