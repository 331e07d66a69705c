/*
 * The event vocabulary. One stream of these feeds the trace, the digest and the checks.
 *
 * A row gives a kind's name and its fields, as NAME or NAME:TYPE (the types are in names.c; a
 * field of type `text` is the event's string). Each trace stores the rows it was written with,
 * so that it stays readable when rows change.
 */
#ifndef TRACES_EVENT_H
#define TRACES_EVENT_H

#include <stddef.h>
#include <stdint.h>

/* clang-format off */
/* What a program asked of libibverbs and librdmacm, recorded when the call returns. */
#define CALL_EVENTS(X) \
    X(ibv_open_device, "errno:errno device:text") \
    X(ibv_close_device, "errno:errno") \
    X(ibv_query_device, "errno:errno") \
    X(ibv_query_port, "errno:errno port") \
    X(ibv_query_gid, "errno:errno port index gid:text") \
    X(ibv_query_qp, "errno:errno qpn:hex state:state") \
    X(ibv_alloc_pd, "errno:errno pd") \
    X(ibv_dealloc_pd, "errno:errno pd") \
    X(ibv_reg_mr, "errno:errno pd addr:hex length access:hex lkey:hex rkey:hex iova:hex") \
    X(ibv_dereg_mr, "errno:errno lkey:hex") \
    X(ibv_alloc_mw, "errno:errno pd type rkey:hex") \
    X(ibv_bind_mw, "errno:errno qpn:hex wr_id:hex rkey:hex addr:hex length access:hex") \
    X(ibv_dealloc_mw, "errno:errno rkey:hex") \
    X(ibv_create_comp_channel, "errno:errno fd") \
    X(ibv_destroy_comp_channel, "errno:errno fd") \
    X(ibv_create_cq, "errno:errno cq asked:signed cqe channel:signed") \
    X(ibv_resize_cq, "errno:errno cq asked:signed cqe") \
    X(ibv_destroy_cq, "errno:errno cq") \
    X(ibv_req_notify_cq, "errno:errno cq solicited_only") \
    X(ibv_get_cq_event, "errno:errno fd cq") \
    X(ibv_ack_cq_events, "cq count") \
    X(ibv_get_async_event, "errno:errno event:async") \
    X(ibv_ack_async_event, "event:async") \
    X(ibv_create_srq, "errno:errno srq max_wr max_sge") \
    X(ibv_modify_srq, "errno:errno srq mask:hex max_wr limit") \
    X(ibv_destroy_srq, "errno:errno srq") \
    X(ibv_create_qp, "errno:errno qpn:hex type:qp_type send_cq recv_cq max_send_wr max_recv_wr " \
                     "max_send_sge max_recv_sge max_inline signal_all") \
    X(ibv_modify_qp, "errno:errno qpn:hex mask:hex state:state mtu dest_qpn:hex rq_psn:hex " \
                     "sq_psn:hex timeout retry_cnt rnr_retry min_rnr_timer sgid_index dgid:text") \
    X(ibv_destroy_qp, "errno:errno qpn:hex") \
    X(ibv_create_ah, "errno:errno ah port dlid sgid_index dgid:text") \
    X(ibv_destroy_ah, "errno:errno ah") \
    X(ibv_attach_mcast, "errno:errno qpn:hex lid gid:text") \
    X(ibv_detach_mcast, "errno:errno qpn:hex lid gid:text") \
    X(ibv_post_send, "errno:errno qpn:hex wr_id:hex opcode:wr flags:hex length addr:hex lkey:hex " \
                     "remote_addr:hex rkey:hex") \
    X(ibv_post_recv, "errno:errno qpn:hex wr_id:hex length addr:hex lkey:hex") \
    X(ibv_post_srq_recv, "errno:errno srq wr_id:hex length addr:hex lkey:hex") \
    X(ibv_poll_cq, "cq qpn:hex wr_id:hex status:status vendor_err:hex opcode:wc length") \
    X(rdma_create_event_channel, "errno:errno fd") \
    X(rdma_destroy_event_channel, "fd") \
    X(rdma_create_id, "errno:errno id:hex space:hex") \
    X(rdma_destroy_id, "errno:errno id:hex") \
    X(rdma_bind_addr, "errno:errno id:hex address:text") \
    X(rdma_resolve_addr, "errno:errno id:hex timeout_ms address:text") \
    X(rdma_resolve_route, "errno:errno id:hex timeout_ms") \
    X(rdma_listen, "errno:errno id:hex backlog:signed") \
    X(rdma_create_qp, "errno:errno id:hex qpn:hex") \
    X(rdma_connect, "errno:errno id:hex private_bytes responder_resources initiator_depth " \
                    "retry_count rnr_retry_count") \
    X(rdma_accept, "errno:errno id:hex private_bytes responder_resources initiator_depth " \
                   "retry_count rnr_retry_count") \
    X(rdma_reject, "errno:errno id:hex private_bytes") \
    X(rdma_disconnect, "errno:errno id:hex") \
    X(rdma_migrate_id, "errno:errno id:hex fd:signed") \
    X(rdma_join_multicast, "errno:errno id:hex address:text") \
    X(rdma_leave_multicast, "errno:errno id:hex address:text") \
    X(rdma_get_cm_event, "errno:errno id:hex event:cm status:signed") \
    X(rdma_ack_cm_event, "id:hex event:cm") \
    X(ibv_get_device_list, "errno:errno count") \
    X(ibv_fork_init, "errno:errno") \
    X(ibv_query_gid_ex, "errno:errno") \
    X(ibv_query_pkey, "errno:errno") \
    X(ibv_query_srq, "errno:errno") \
    X(ibv_rereg_mr, "errno:errno") \
    X(ibv_create_ah_from_wc, "errno:errno") \
    X(rdma_get_devices, "errno:errno") \
    X(rdma_getaddrinfo, "errno:errno") \
    X(rdma_create_ep, "errno:errno") \
    X(rdma_get_request, "errno:errno") \
    X(rdma_create_qp_ex, "errno:errno") \
    X(rdma_create_srq, "errno:errno") \
    X(rdma_set_option, "errno:errno") \
    X(rdma_init_qp_attr, "errno:errno") \
    X(rdma_establish, "errno:errno") \
    X(rdma_notify, "errno:errno")

/* What happened around the program. */
#define RUN_EVENTS(X) \
    X(module, "number name:text") \
    X(process_start, "pid parent") \
    X(process_exec, "pid program:text") \
    X(process_exit, "pid exit signal") \
    X(output, "stream length hash:hex") \
    X(input, "length hash:hex") \
    X(choice, "value name:text") \
    X(fault, "rule qpn:hex wr_id:hex kind:text") \
    X(packet, "qpn:hex dest_qpn:hex psn:hex count length what:text") \
    X(packet_lost, "qpn:hex dest_qpn:hex psn:hex count length why:text") \
    X(retry, "qpn:hex psn:hex left why:text") \
    X(qp_failed, "qpn:hex why:text") \
    X(cq_overrun, "size")
/* clang-format on */

enum event_kind {
#define X(name, fields) EVENT_##name,
    EVENT_NONE,
    CALL_EVENTS(X) RUN_EVENTS(X) EVENT_KINDS
#undef X
};

enum { EVENT_MAX_FIELDS = 16, EVENT_MAX_TEXT = 255 };

enum { UNKNOWN_OPCODE = 255 }; /* that of a completion with an error */

/* A call site in a trace: the `module` event's number above the offset in that file. */
enum { SITE_OFFSET_BITS = 40 };

struct event {
    uint64_t time_ns;
    uint64_t site; /* 0: none */
    uint32_t kind;
    uint32_t host;   /* from 1; 0: none */
    uint32_t thread; /* from 1, in order of creation; 0: the device or the kernel */
    uint32_t count;
    uint64_t fields[EVENT_MAX_FIELDS];
    const char *text; /* or NULL */
};

/* An event of the named kind, from its text (or NULL) and then its numeric fields. */
#define EVENT(name, string, ...)                                                    \
    (&(struct event){.kind = EVENT_##name,                                          \
                     .count = sizeof((uint64_t[]){__VA_ARGS__}) / sizeof(uint64_t), \
                     .fields = {__VA_ARGS__},                                       \
                     .text = (string)})

struct event_row {
    const char *name, *fields;
};

extern const struct event_row event_rows[EVENT_KINDS];

#endif
