/*
 * Posted WRs. A WR stays on its queue from its post until its completion is polled or, on a send
 * queue, until a later one is. `length` and `signalled` always count the WRs on the list.
 */
#ifndef TRACES_CHECKS_QUEUES_H
#define TRACES_CHECKS_QUEUES_H

#include "traces/checks/state.h"
#include "traces/opcodes.h"

struct model_sge {
    uint64_t addr, length, lkey;
};

struct model_wr {
    TAILQ_ENTRY(model_wr) link;
    struct event_location posted;
    struct event_location touched;    /* when the program last touched its buffer */
    struct ibv_post_send_fields attr; /* a receive fills in the fields that it has */
    uint64_t index;                   /* on its queue, from 1 */
    uint64_t message;                 /* among its QP's WRs that consume a receive, from 1; or 0 */
    uint64_t on_wire;                 /* likewise, among those that send packets */
    uint64_t received_before;         /* the messages that its QP had received at its post */
    bool receive, signalled;
    bool failed;      /* and that has been reported */
    bool after_error; /* it was posted after an error CQE of its QP was polled */
    size_t sge_count;
    struct model_sge sges[];
};

struct model_queue {
    TAILQ_HEAD(wr_list, model_wr) wrs; /* oldest first */
    uint64_t length, signalled;
    uint64_t posted; /* since the last reset */
    uint64_t size;   /* that the device granted */
    struct event_location last_posted;
    struct event_location discarded; /* when a reset threw WRs away */
};

#define EACH_WR(wr, queue) \
    for (struct model_wr *wr = TAILQ_FIRST(&(queue)->wrs); wr; wr = TAILQ_NEXT(wr, link))

/*
 * How an event names a WR. The serial decides where both the event and the post have one. Failing
 * that the index does, and failing that it is the oldest WR that has the wr_id and has not failed.
 */
struct wr_ref {
    uint64_t serial, index, wr_id;
};

struct model_qp;

event_reader on_sge, on_post_send, on_bind_mw, on_post_receive;

struct model_queue *receives_of(struct model_qp *qp); /* its own, or its SRQ's */
struct model_wr *queue_find(struct model_queue *queue, struct wr_ref ref);
struct model_wr *queue_at(struct model_queue *queue, uint64_t index); /* NULL for 0 */
void queue_remove(struct model_queue *queue, struct model_wr *wr);    /* frees it */
void queue_clear(struct model_queue *queue);

bool wr_is_send(const struct model_wr *wr); /* one of the SEND opcodes */
bool wr_consumes_recv(const struct model_wr *wr);
bool wr_is_rd_atomic(const struct model_wr *wr);

#endif
