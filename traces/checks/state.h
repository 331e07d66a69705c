/*
 * The state of the checks, for this folder alone: a model of the run, built from its events.
 *
 * checks.c hands each event to one reader, named on_*(), which updates the model and makes
 * findings. The model is in processes.h, devices.h, objects.h, verbs.h, queues.h and cm.h. Failures
 * are followed by calls.h, completions.h, wr_errors.h and faults.h, and explained by why.h. The
 * other findings come from misuse.h, costs.h, stall.h, hangs.h and run.h, and cause.h decides which
 * of them a failure follows from.
 *
 * A trace may lack any event, so every look-up can give NULL. Assertions are about the model's own
 * bookkeeping, and must hold for any stream of events.
 */
#ifndef TRACES_CHECKS_STATE_H
#define TRACES_CHECKS_STATE_H

#include <infiniband/verbs.h>
#include <inttypes.h>
#include <rdma/rdma_cma.h>

#include "traces/checks/drafts.h"
#include "traces/names.h"

TAILQ_HEAD(object_list, model_object);

struct checks {
    struct checks_config config;
    struct findings findings;

    /* The current event, and whose it is. */
    const struct event *event;
    struct event_location here;
    struct model_host *host;
    struct model_process *process;
    struct model_thread *thread;

    TAILQ_HEAD(, model_host) hosts;
    TAILQ_HEAD(, model_device) devices;
    TAILQ_HEAD(, model_process) processes;
    TAILQ_HEAD(, model_thread) threads;
    struct map by_number; /* all of those four */
    TAILQ_HEAD(, thread_name) thread_names;
    struct map name_by_thread;
    struct object_list live[OBJ_TYPES], dead[OBJ_TYPES]; /* oldest first */
    size_t dead_count[OBJ_TYPES];

    struct event_location
        first_failure; /* of the run: a failed command, a stall or a sanitizer's report */
    struct model_host *failed_host; /* whose command or process that was, or NULL */
    struct event_location stalled;
    bool stall_proved;
    const struct model_fault *last_fault; /* or NULL */
    struct ended_process *ended;          /* those that have findings; see cause.c */
    size_t ended_count;
    struct model_host *path_fault_host; /* where a fault last hit the network, or NULL */
    struct finding *no_listener; /* the latest connect that found no listener, and its port */
    uint64_t no_listener_port;
    struct stall *stall;
    bool has_iwarp, watch_exhausted;
    bool has_choices;      /* rdmasim delayed something, so time that is lost proves little */
    bool has_silent_fault; /* one changed data or completions, which no program is told of */
    bool has_gaps;         /* events were lost, so posts and completions cannot be counted */
};

/* Reads the current event. */
typedef void event_reader(struct checks *checks);

/* The object that a call acts on or makes, which is its first field apart from the errno. */
static inline uint64_t call_subject(const struct event *event)
{
    return event->fields[event_has_errno(event->kind)];
}

/* Holds where one function reads two kinds of event through the row of the first. */
#define SAME_FIELD(a, b, field)                                                              \
    _Static_assert(offsetof(struct a##_fields, field) == offsetof(struct b##_fields, field), \
                   #a " and " #b " have " #field " at one offset")

#endif
