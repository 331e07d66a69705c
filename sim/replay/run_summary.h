/*
 * What happened in a run, in terms that mean the same on a real device and in the simulator: the
 * order of completions, the operations that failed, and how each process and thread ended.
 *
 * Times, addresses and QP numbers differ between the two. So a WR is identified by its host, its
 * QP's position on that host, its queue, and its index in that queue.
 */
#ifndef SIM_REPLAY_RUN_SUMMARY_H
#define SIM_REPLAY_RUN_SUMMARY_H

#include "traces/checks/checks.h"
#include "traces/merge.h"

/* In place of an enum ibv_wc_status. */
enum { STATUS_NEVER_COMPLETED = 0xff };

/* Later ones are shorter, and seldom decide a race. */
enum { MAX_PAUSES = 12 };

/* The innermost frame of the program's own code. */
struct site {
    uint64_t build, offset; /* a hash of the file's build ID; 0: the site is unknown */
};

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
    struct site site; /* of a crash */
};

/* One call, as it can be found again in another run. */
struct call_mark {
    uint32_t host, kind;
    uint64_t ordinal; /* among the host's calls of that kind */
    uint64_t result;  /* a hash of its errno, status or CM event */
    uint64_t event, time_ns;
    struct site site;
    uint64_t pause_ns; /* since its thread's previous event */
};

struct host_facts {
    bool is_recorded;     /* it has events */
    bool has_fault;       /* one was injected on it */
    uint64_t completions; /* without an error */
    uint64_t lost_peer;   /* the first event that shows a peer to be gone or silent, or 0 */
};

struct run_summary {
    struct failed_op *failures; /* in order; repeats of one error on one call or QP are left out */
    size_t failure_count;
    struct ending *endings; /* in order; repeats are left out */
    size_t ending_count;
    struct call_mark *last_calls; /* one for each thread */
    size_t thread_count;
    struct call_mark pauses[MAX_PAUSES]; /* the calls after the longest pauses, longest first */
    struct host_facts *hosts;
    size_t host_count;
    struct completed_wr *wrs; /* those that succeeded, in the order in which they were polled */
    size_t wr_count;
    struct map wr_by_identity;  /* an index into `wrs`, plus 1 */
    struct map receive_by_send; /* the same, by the event that posted the matching send */
    uint64_t event_count, duration_ns;
    bool has_gap;        /* a size limit dropped the middle of the trace */
    bool is_stalled;     /* the supervisor ended the run */
    bool blames_program; /* the checks name a mistake as the cause */
};

/* Reads the merge to its end. */
void run_summary_read(struct run_summary *summary, struct merge *merge,
                      struct checks_config config);
void run_summary_free(struct run_summary *summary);

struct host_facts run_summary_host(const struct run_summary *summary, uint32_t host);

/* `like` may come from another run's summary. It may return NULL. */
const struct completed_wr *run_summary_find_wr(const struct run_summary *summary,
                                               const struct completed_wr *like);

/* The receive that took a send of this same run; or NULL, also if `send` is NULL. */
const struct completed_wr *run_summary_receive_of(const struct run_summary *summary,
                                                  const struct completed_wr *send);

#endif
