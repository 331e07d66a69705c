/*
 * Hosts, processes and threads. Each is made when an event first names it. Process 0 and thread 0
 * stand for the devices and the kernel.
 *
 * A host lasts as long as the checks. A process lasts as long as any of its objects, live or
 * destroyed, so an object's `process` is always valid.
 */
#ifndef TRACES_CHECKS_PROCESSES_H
#define TRACES_CHECKS_PROCESSES_H

#include "traces/checks/congestion.h"
#include "traces/checks/faults.h"

/* So many WRs, posted after a failure and completed, show that the program went on with its work.
 */
enum { WRS_THAT_SHOW_PROGRESS = 8 };

/* What cause.c knows of a host. Each number is that of the latest such event, or 0. */
struct host_fate {
    uint64_t posted[WRS_THAT_SHOW_PROGRESS]; /* a ring: the posts of its latest successful WRs */
    uint64_t successes, last_success_ns;
    uint64_t established;        /* rdma_cm made a connection */
    uint64_t working_qp;         /* the newest QP that has had a success reached RTR */
    uint64_t opened;             /* a process opened a device */
    struct event_location told;  /* of the first error since a fault, and since its last success */
    char error[128];             /* what it was told there */
    char unread[128];            /* at a stall, an event that would have told it; or empty */
    struct event_location death; /* a process's crash, or its exit with an error */
    uint64_t last_call;          /* of the thread that did so */
    struct finding *crash;       /* if that was a crash */
    bool failed;
};

struct model_host {
    TAILQ_ENTRY(model_host) link;
    uint32_t number, qps_created;
    struct map qps, keys; /* the latest QP with each number, and the latest MR with each key */
    struct model_fault on_path, on_call, on_completion; /* the latest fault of each sort */
    struct model_fault last_fault;                      /* and of any */
    struct event_location last_exit;
    uint64_t last_call; /* the event */
    struct host_fate fate;
    struct model_congestion congestion;
    char cm_loss[80]; /* why its latest rdma_cm message was lost, or empty */
};

struct model_process {
    TAILQ_ENTRY(model_process) link;
    uint32_t number;
    struct model_host *host;
    struct map contexts;      /* the device behind each descriptor */
    struct map objects;       /* see objects.h */
    uint64_t memlock, pinned; /* RLIMIT_MEMLOCK, and what its MRs count against that, in bytes */
    uint64_t references;      /* from its objects */
    uint64_t qps_destroyed, disconnects;
    struct empty_gid {
        struct event_location queried;
        const struct model_port *port;
        uint64_t index;
    } empty_gid; /* its latest ibv_query_gid, if that gave zeros */
    struct event_location last_async_event, last_cm_event;
    bool found_gid;
    bool sanitizer_reported, crashed;
    bool retired; /* no more of its events will come */
    struct event_location ended;
    struct failed_call {
        struct finding *finding;
        uint64_t retry_key;
    } failures[CALL_KINDS]; /* the latest of each call that it has not recovered from */
    size_t failure_count;   /* of those that have a finding */
    struct finding *cm_failure;
};

struct model_thread {
    TAILQ_ENTRY(model_thread) link;
    uint32_t number;
    struct model_host *host;
    struct model_process *process;
    struct model_sge *sges; /* of the post that is to come */
    size_t sge_count;
    struct event_location failed; /* its latest failure, until it makes a call from elsewhere */
    uint32_t failed_call;
    char refusal[200];             /* the simulator's reason for failing its next call, or empty */
    uint64_t last_call, last_work; /* events; the second leaves out arming and acknowledging */
    uint32_t call, context;        /* the call that it has begun, and not returned from */
    uint64_t object;               /* that this call acts on */
    struct event_location waits_at;
    struct event_location stopped_at; /* by the signal that killed its recorded process */
    struct waiting_fields waiting;
    bool in_stall; /* it existed when the run stalled, be it waiting or running */
};

/* Makes the event the current one, and finds or makes its host, process and thread. */
void model_enter_event(struct checks *checks, const struct event *event, uint64_t number);

struct model_host *model_get_host(struct checks *checks, uint64_t number); /* made if need be */
struct model_thread *model_find_thread(struct checks *checks, const struct model_host *host,
                                       uint64_t number);

/* The name that the program gave to a thread, which may have ended; or NULL. */
const char *model_thread_name(const struct checks *checks, uint32_t host, uint32_t thread);

event_reader on_thread_exit, on_thread_name;
void model_retire_process(
    struct checks *checks); /* the current one; it is freed with its last object */
void model_release_process(struct checks *checks,
                           struct model_process *process); /* drops an object's reference */
void model_free_processes(struct checks *checks);          /* with the hosts and threads */

#endif
