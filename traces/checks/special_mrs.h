/* MRs that are not simply pinned: on-demand ones, and those of dma-bufs and of device memory. */
#ifndef TRACES_CHECKS_SPECIAL_MRS_H
#define TRACES_CHECKS_SPECIAL_MRS_H

#include "traces/checks/verbs.h"

event_reader on_refusal, on_page_fault, on_page_wait, on_dmabuf_shifted;

static inline bool mr_is_paged(const struct model_mr *mr)
{
    return mr && mr->attr.access & IBV_ACCESS_ON_DEMAND;
}

/* For a WR that is being posted with an SGE in an on-demand MR. */
void check_paging_offered(struct checks *checks, const struct model_object *owner,
                          const struct model_wr *wr, const struct model_mr *mr);

/* Whether the RNR NAKs that the WR got were for a page fault, and not for want of a receive. */
bool met_slow_fault(struct checks *checks, struct model_qp *qp, const struct model_wr *wr);

/* Explainers, as in why.h. The first is for the current call, if the simulator gave its reason. */
bool why_call_refused(struct checks *checks, struct finding *finding);
bool why_fault_failed(struct finding *finding, const struct model_mr *mr, uint64_t addr,
                      uint64_t length, uint64_t posted_event);
bool why_slow_fault(struct checks *checks, struct finding *finding, struct model_qp *qp,
                    const struct model_wr *wr);

/* Adds a line if `addr`, which the MR does not cover, counts from the wrong origin. */
bool explain_origin(struct finding *finding, const struct model_mr *mr, uint64_t addr);

#endif
