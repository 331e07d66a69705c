/* What happened in a run, in terms that mean the same on a real device and in the simulator. */
#ifndef SIM_REPLAY_SUMMARY_H
#define SIM_REPLAY_SUMMARY_H

#include "traces/checks/checks.h"
#include "traces/merge.h"

enum { ENDING_UNKNOWN = -1, ENDING_SIGNAL = 256, MISHAP_UNFINISHED = 0xff };

/* A call that failed, or a request that ended in an error or never did. */
struct mishap {
    uint64_t event;
    uint32_t host, call; /* the second is 0 for a request */
    uint64_t ordinal;    /* of the call among its kind */
    uint64_t outcome;    /* an errno, or a status */
    struct completed work;
};

struct account {
    struct mishap *mishaps;  /* in order */
    struct completed *works; /* the first million that were polled with success */
    size_t mishap_count, work_count;
    struct map by_key;  /* a work's index plus 1, by work_key() */
    struct map by_post; /* the same for a receive, by the event that posted its message */
    struct map endings; /* by host: the exit status or ENDING_SIGNAL + N, plus 1 */
    bool has_gap;
};

void account_take(struct account *account, struct merge *merge, struct check_setup setup);
void account_free(struct account *account);
int account_ending(const struct account *account, uint32_t host);
const struct completed *account_find(const struct account *account, const struct completed *like);
const struct completed *account_receipt(const struct account *account,
                                        const struct completed *send);
bool account_has(const struct account *account, const struct mishap *like);

#endif
