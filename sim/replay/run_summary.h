/*
 * What happened in a run, in terms that mean the same on a real device and in the simulator: the
 * order of completions, the operations that failed, and how each host ended.
 *
 * Times, addresses and QP numbers differ between the two. So a WR is identified by its host, its
 * QP's position on that host, its queue, and its index in that queue.
 */
#ifndef SIM_REPLAY_RUN_SUMMARY_H
#define SIM_REPLAY_RUN_SUMMARY_H

#include "traces/checks/checks.h"
#include "traces/merge.h"

/* How a host ended: its exit status, ENDING_SIGNAL plus a signal's number, or ENDING_UNKNOWN. */
enum { ENDING_UNKNOWN = -1, ENDING_SIGNAL = 256 };

/* In place of an enum ibv_wc_status. */
enum { STATUS_NEVER_COMPLETED = 0xff };

/* A call that failed, or a WR that completed with an error or never completed. */
struct failed_op {
    uint64_t event; /* its number in the trace */
    uint32_t host;
    uint32_t call;          /* the call's event kind; 0 for a WR */
    uint64_t ordinal;       /* among the host's calls of that kind */
    uint64_t error;         /* a call's errno, or a WR's status */
    struct completed_wr wr; /* zeroed for a call */
};

struct run_summary {
    struct failed_op *failures; /* in order; repeats of one error on one call or QP are left out */
    size_t failure_count;
    struct completed_wr *wrs; /* those that succeeded, in the order in which they were polled */
    size_t wr_count;
    struct map wr_by_identity;  /* an index into `wrs`, plus 1 */
    struct map receive_by_send; /* the same, by the event that posted the matching send */
    struct map ending_by_host;  /* plus 1 */
    bool has_gap;               /* a size limit dropped the middle of the trace */
};

/* Reads the merge to its end. */
void run_summary_read(struct run_summary *summary, struct merge *merge,
                      struct checks_config config);
void run_summary_free(struct run_summary *summary);

int run_summary_ending(const struct run_summary *summary, uint32_t host);

/* In these two, `like` may come from another run's summary. The first may return NULL. */
const struct completed_wr *run_summary_find_wr(const struct run_summary *summary,
                                               const struct completed_wr *like);
bool run_summary_has_failure(const struct run_summary *summary, const struct failed_op *like);

/* The receive that took a send of this same run; or NULL, also if `send` is NULL. */
const struct completed_wr *run_summary_receive_of(const struct run_summary *summary,
                                                  const struct completed_wr *send);

#endif
