/* What is known of each verbs object, from the calls on it that succeeded. */
#ifndef TRACES_CHECKS_VERBS_H
#define TRACES_CHECKS_VERBS_H

#include "traces/checks/devices.h"
#include "traces/checks/objects.h"
#include "traces/checks/queues.h"

/* Fixed by the InfiniBand specification. */
enum {
    QPN_MASK = 0xffffff,
    PSN_MASK = 0xffffff,
    GRH_BYTES = 40, /* at the start of every UD receive */
    ATOMIC_BYTES = 8,
    RNR_RETRY_INFINITE = 7,
    GSI_QPN = 1, /* rdma_cm's messages go from and to this QP */
};

/*
 * How many of a QP's latest messages are kept, to name the sender of a completed receive. A
 * receiver that lags further behind gets no sender.
 */
enum { MAX_KEPT_MESSAGES = 512 };

/* An MR or an MW. */
struct model_mr {
    struct model_object base;
    struct ibv_reg_mr_fields attr;
    struct model_sge unmapped_range; /* the part that was unmapped */
    struct event_location unmapped;
    struct event_location bound, invalidated; /* of an MW */
    bool was_posted;
    bool reregistered;                  /* ibv_rereg_mr ended it, and not ibv_dereg_mr */
    struct event_location fault_failed; /* the latest page fault that found no memory */
    struct model_sge fault_range;       /* from the first page that it could not get */
};

struct model_ah {
    struct model_object base;
    struct model_address address;
};

struct model_cq {
    struct model_object base;
    uint64_t size, channel;
    uint64_t events_fetched, events_acked;         /* completion events */
    struct event_location armed, notified, polled; /* the latest of each */
    bool solicited_only;
    bool event_unanswered;        /* the CQE that raised its latest event has not been polled */
    struct cq_state_fields state; /* at a stall */
};

struct model_srq {
    struct model_object base;
    struct model_queue receives;
    uint64_t max_sge;
};

struct model_qp {
    struct model_object base;
    uint32_t ordinal; /* on its host, from 1 */
    struct ibv_create_qp_fields caps;
    struct ibv_modify_qp_fields attr; /* as set so far */
    struct model_address address;
    struct model_queue sends, receives;

    /* When the program moved it to each state. */
    struct event_location to_init, to_rtr, to_rts, to_err, to_reset;
    struct event_location device_error; /* when the device moved it to ERR */
    struct event_location cm_call;      /* its rdma_connect or rdma_accept */

    uint64_t messages_sent, messages_received; /* since the last reset */
    bool has_succeeded;                        /* some send WR has succeeded since then */
    bool last_wqe_seen;
    bool awaits_response;      /* at a stall, the device has sends outstanding */
    struct sent_message *sent; /* a ring of MAX_KEPT_MESSAGES, or NULL */
    struct model_wr *last_sent, *last_datagram_in; /* copies, or NULL */

    /* Counts of the WRs that send packets. `finished` catches up whenever nothing is in flight. */
    struct wire_progress {
        uint64_t posted, sent, finished, last_psn;
        struct event_location finished_at;
    } wire;

    /* The latest READ that was still outstanding when the peer posted a further message. */
    struct overlapped_read {
        struct event_location posted, peer_posted;
        uint64_t addr, rkey;
        uint64_t received,
            offered; /* the peer's messages: polled before it, and posted by its end */
    } overlapped_read;

    struct model_fault fault;   /* the latest that hit one of its WRs */
    struct finding *failure;    /* why it is in ERR, which also counts its flushes */
    bool failed_receiving;      /* that was a receive WR */
    struct finding *flush_note; /* about `flushes` flushes with no known cause */
    uint64_t flushes;
    struct finding *awaits_receive; /* a peer's, to be told when the next receive is posted */
    struct event_location error_polled;
    uint64_t flush_rounds;    /* how often it then posted, and polled that WR's flush */
    uint64_t flush_round_end; /* the event that ended the latest such round */

    struct event_location page_wait; /* when an incoming request last met a slow page fault */
    uint64_t page_wait_ns, page_wait_lkey;

    struct retry_fields retry; /* `index` is 0 unless it is retrying */
    struct event_location retry_began;
    uint64_t retry_waited_ns; /* for a response, before that */
    char last_loss[80];       /* why its latest packet was lost */
};

event_reader on_alloc_pd, on_reg_mr, on_alloc_mw, on_create_ah, on_create_channel, on_create_cq,
    on_resize_cq, on_create_srq, on_modify_srq, on_create_qp, on_modify_qp, on_destroy, on_arm,
    on_cq_event, on_ack_cq_events, on_async_event, on_process_end, on_close_device, on_query_gid;

void end_host_processes(
    struct checks *checks); /* for a real run, where only the end of a command is seen */
enum object_type destroyed_by(uint32_t call); /* OBJ_TYPES: it destroys none */
uint64_t mr_pinned_bytes(const struct ibv_reg_mr_fields *mr);

/* The address vector of the current call, whose text is the destination GID. */
struct model_address call_address(struct checks *checks, uint64_t port, uint64_t sgid_index,
                                  uint64_t dlid);

/* The local ACK timeout is 4.096 us, times 2 to the power of the QP's `timeout`. */
static inline uint64_t qp_timeout_ns(const struct model_qp *qp)
{
    return UINT64_C(4096) << qp->attr.timeout % 32;
}

/* Each bind changes the low byte of an MW's rkey, and the rest identifies the MW. */
static inline uint64_t mw_id(uint64_t rkey)
{
    return rkey >> 8;
}

#endif
