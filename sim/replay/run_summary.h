/*
 * What happened in a run, in terms that mean the same on a real device and in the simulator: the
 * order of completions, the operations that failed, and how each process and thread ended.
 *
 * Times, addresses and QP numbers differ between the two. So a WR is identified by its host, its
 * QP's position on that host, its queue, and its index in that queue.
 */
#ifndef SIM_REPLAY_RUN_SUMMARY_H
#define SIM_REPLAY_RUN_SUMMARY_H

#include "sim/replay/builds.h"
#include "traces/checks/checks.h"
#include "traces/merge.h"

/* In place of an enum ibv_wc_status. */
enum { STATUS_NEVER_COMPLETED = 0xff };

/* Later ones are shorter, and seldom decide a race. */
enum { MAX_PAUSES = 12 };

/* A call that failed, or a WR that completed with an error or never completed. */
struct failed_op {
    uint64_t event; /* its number in the trace */
    uint32_t host;
    uint32_t call;          /* the call's event kind; 0 for a WR */
    uint64_t ordinal;       /* among the host's calls of that kind */
    uint64_t error;         /* a call's errno, or a WR's status */
    struct completed_wr wr; /* zeroed for a call */
    struct site site;       /* of the call or the post */
};

/* How one process ended. */
struct ending {
    uint64_t event;
    uint32_t host;
    uint64_t exit, signal;
    struct site site; /* of a crash, or of the call of exit() */
};

/* One call, as it can be found again in another run. */
struct call_mark {
    uint32_t host, kind;
    uint64_t ordinal; /* among the host's calls of that kind; after a gap, of that site too */
    uint64_t result;  /* a hash of its errno, status or CM event */
    uint64_t event, time_ns;
    struct site site;
    uint64_t pause_ns; /* since its thread's previous event */
};

struct host_facts {
    bool is_recorded;         /* it has events */
    bool has_fault;           /* one was injected on it */
    bool has_unended_command; /* beside others that did end; set by who has put them together */
    bool is_waiting;          /* its latest event says that a thread waits in a call */
    uint64_t completions;     /* without an error */
    uint64_t lost_peer;       /* the first event that shows a peer to be gone or silent, or 0 */
};

struct run_summary {
    struct failed_op *failures; /* in order; repeats of one error on one call or QP are left out */
    size_t failure_count;
    struct ending *endings; /* in order; repeats are left out */
    size_t ending_count;
    struct ending *freed_uses; /* the calls on destroyed objects, which the simulator survives */
    size_t freed_use_count;
    struct call_mark *last_calls; /* one for each thread */
    size_t thread_count;
    struct call_mark pauses[MAX_PAUSES]; /* the calls after the longest pauses, longest first */
    struct host_facts *hosts;
    size_t host_count;
    struct completed_wr *wrs; /* those that succeeded, in the order in which they were polled */
    size_t wr_count;
    struct map wr_by_identity;  /* an index into `wrs`, plus 1 */
    struct map receive_by_send; /* the same, by the event that posted the matching send */
    uint64_t event_count, duration_ns, longest_silence_ns;
    uint64_t last_activity_ns; /* of a call or an ending, before any stall */
    struct silence {
        uint64_t event, length_ns; /* the last event before it; 0: there is none */
    } last_silence;                /* a long one of all hosts, which a kill or a lost peer ended */
    struct builds builds;          /* of a recording */
    bool has_gap;                  /* a size limit dropped the middle of the trace */
    bool is_stalled;               /* the supervisor ended the run */
    bool blames_program;           /* the checks name a mistake as the cause */
};

/* Reads the merge up to the event of that number. `recorded` is NULL for the recording itself. */
void run_summary_read(struct run_summary *summary, struct merge *merge, struct checks_config config,
                      struct builds *recorded, uint64_t last_event);
void run_summary_free(struct run_summary *summary);

/* A hash of a call's errno, status or CM event. */
uint64_t call_result(const struct event *event);

/* Only before these does a pause change what the peer or the device sees. Set-up is slow anyway. */
bool is_racy_kind(uint32_t kind);

struct host_facts run_summary_host(const struct run_summary *summary, uint32_t host);

/* `like` may come from another run's summary. It may return NULL. */
const struct completed_wr *run_summary_find_wr(const struct run_summary *summary,
                                               const struct completed_wr *like);

/* The receive that took a send of this same run; or NULL, also if `send` is NULL. */
const struct completed_wr *run_summary_receive_of(const struct run_summary *summary,
                                                  const struct completed_wr *send);

#endif
