/*
 * Bugs that may happen to work. They are reported whether or not the run fails, so a pattern that
 * correct programs also show is only a warning or a note.
 */
#ifndef TRACES_CHECKS_MISUSE_H
#define TRACES_CHECKS_MISUSE_H

#include "traces/checks/verbs.h"

/* misuse.c: objects and queues */
event_reader on_freed_use, on_cq_overrun;
void check_alive(
    struct checks *checks,
    const struct model_object *object); /* a destroyed object that the current call uses */
void check_send(struct checks *checks, struct model_qp *qp,
                const struct model_wr *wr); /* before it is queued */
void check_received(struct checks *checks, struct model_qp *qp,
                    const struct model_wr *wr); /* it also counts it */
void check_discard(struct checks *checks, struct model_qp *qp,
                   const char *verb); /* "reset" or "destroyed" */
void check_leaks(struct checks *checks, const struct model_process *process);

/* `cq` and `qp` may be NULL. */
void report_overrun(struct checks *checks, const struct model_cq *cq, uint64_t size, bool flushing,
                    struct model_qp *qp);

/* memory_misuse.c: buffers and MRs */
event_reader on_buffer_touched, on_buffer_changed, on_unmapped, on_orphan_dma, on_overtaken;
void check_mapped(struct checks *checks, const struct model_object *owner,
                  const struct model_wr *wr);
void check_deregistration(struct checks *checks, const struct model_mr *mr);

/* hazards.c: what shows only in the order of calls */
void check_inherited_lkey(struct checks *checks, uint64_t lkey); /* of the current post */
void check_remote_access(struct checks *checks, struct model_qp *qp, struct model_wr *wr);
void note_read_done(struct checks *checks, struct model_qp *qp, const struct model_wr *wr);
void report_undefined_grh(struct checks *checks); /* for a `buffer_touched` event */
void check_last_cq_event(struct checks *checks);  /* of a thread that crashes, or exits in error */

#endif
