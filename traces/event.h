/*
 * The event vocabulary. One stream of these feeds the trace, the digest and the checks.
 *
 * A row gives a kind's name and its fields, as NAME or NAME:TYPE. The types are in names.c; one of
 * type `text` is the event's string, and those whose type begins `opt` are shown only when they
 * are not 0; `raw` ones are for exports. A trace stores the rows that it was written with, and is
 * read by their names. So that old traces stay readable, a row may gain fields at its end, and must
 * not change otherwise.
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
    X(ibv_bind_mw, "errno:errno qpn:hex wr_id:hex rkey:hex addr:hex length access:hex " \
                   "flags:hex lkey:hex") \
    X(ibv_dealloc_mw, "errno:errno rkey:hex") \
    X(ibv_create_comp_channel, "errno:errno fd") \
    X(ibv_destroy_comp_channel, "errno:errno fd") \
    X(ibv_create_cq, "errno:errno cq asked:signed cqe channel:signed vector:opt") \
    X(ibv_resize_cq, "errno:errno cq asked:signed cqe") \
    X(ibv_destroy_cq, "errno:errno cq") \
    X(ibv_req_notify_cq, "errno:errno cq solicited_only") \
    X(ibv_get_cq_event, "errno:errno fd cq") \
    X(ibv_ack_cq_events, "cq count") \
    X(ibv_get_async_event, "errno:errno event:async object:hex") \
    X(ibv_ack_async_event, "event:async object:hex") \
    X(ibv_create_srq, "errno:errno srq max_wr max_sge pd") \
    X(ibv_modify_srq, "errno:errno srq mask:hex max_wr limit") \
    X(ibv_destroy_srq, "errno:errno srq") \
    X(ibv_create_qp, "errno:errno qpn:hex type:qp_type send_cq recv_cq max_send_wr max_recv_wr " \
                     "max_send_sge max_recv_sge max_inline signal_all pd srq:signed") \
    X(ibv_modify_qp, "errno:errno qpn:hex mask:hex state:state mtu:optsigned dest_qpn:opthex " \
                     "rq_psn:opthex sq_psn:opthex timeout:opt retry_cnt:opt rnr_retry:opt " \
                     "min_rnr_timer:opt sgid_index:opt port:opt pkey_index:opt qkey:opthex " \
                     "access:opthex max_rd_atomic:opt max_dest_rd_atomic:opt dlid:opt " \
                     "ah_port:opt cur_state:opt dgid:text") \
    X(ibv_destroy_qp, "errno:errno qpn:hex") \
    X(ibv_create_ah, "errno:errno ah port dlid sgid_index pd dgid:text") \
    X(ibv_destroy_ah, "errno:errno ah") \
    X(ibv_attach_mcast, "errno:errno qpn:hex lid gid:text") \
    X(ibv_detach_mcast, "errno:errno qpn:hex lid gid:text") \
    X(ibv_post_send, "errno:errno qpn:hex wr_id:hex opcode:wr flags:hex length addr:hex lkey:hex " \
                     "remote_addr:opthex rkey:opthex extra_sges:opt imm:opthex ah:opt " \
                     "remote_qpn:opthex qkey:opthex") \
    X(ibv_post_recv, "errno:errno qpn:hex wr_id:hex length addr:hex lkey:hex extra_sges:opt") \
    X(ibv_post_srq_recv, "errno:errno srq wr_id:hex length addr:hex lkey:hex extra_sges:opt") \
    X(ibv_poll_cq, "cq qpn:hex wr_id:hex status:status vendor_err:opthex opcode:wc length " \
                   "imm:opthex empty_polls:opt") \
    X(rdma_create_event_channel, "errno:errno fd") \
    X(rdma_destroy_event_channel, "fd") \
    X(rdma_create_id, "errno:errno id:hex space:hex") \
    X(rdma_destroy_id, "errno:errno id:hex") \
    X(rdma_bind_addr, "errno:errno id:hex address:text") \
    X(rdma_resolve_addr, "errno:errno id:hex timeout_ms address:text") \
    X(rdma_resolve_route, "errno:errno id:hex timeout_ms") \
    X(rdma_listen, "errno:errno id:hex backlog:signed address:text") \
    X(rdma_create_qp, "errno:errno id:hex qpn:hex") \
    X(rdma_connect, "errno:errno id:hex private_bytes responder_resources initiator_depth " \
                    "retry_count rnr_retry_count qpn:hex address:text") \
    X(rdma_accept, "errno:errno id:hex private_bytes responder_resources initiator_depth " \
                   "retry_count rnr_retry_count qpn:hex address:text") \
    X(rdma_reject, "errno:errno id:hex private_bytes") \
    X(rdma_disconnect, "errno:errno id:hex") \
    X(rdma_migrate_id, "errno:errno id:hex fd:signed") \
    X(rdma_join_multicast, "errno:errno id:hex address:text") \
    X(rdma_leave_multicast, "errno:errno id:hex address:text") \
    X(rdma_get_cm_event, "errno:errno id:hex event:cm status:signed private_bytes:opt " \
                         "listener:opthex address:text") \
    X(rdma_ack_cm_event, "id:hex event:cm object:hex listener:opthex") \
    X(ibv_get_device_list, "errno:errno count") \
    X(ibv_fork_init, "errno:errno") \
    X(ibv_query_gid_ex, "errno:errno") \
    X(ibv_query_pkey, "errno:errno") \
    X(ibv_query_srq, "errno:errno") \
    X(ibv_rereg_mr, "errno:errno") \
    X(ibv_create_ah_from_wc, "errno:errno") \
    X(rdma_get_devices, "errno:errno") \
    X(rdma_getaddrinfo, "errno:errno") \
    X(rdma_create_ep, "errno:errno id:hex address:text") \
    X(rdma_get_request, "errno:errno") \
    X(rdma_create_qp_ex, "errno:errno") \
    X(rdma_create_srq, "errno:errno") \
    X(rdma_set_option, "errno:errno") \
    X(rdma_init_qp_attr, "errno:errno") \
    X(rdma_establish, "errno:errno") \
    X(rdma_notify, "errno:errno")

/* What else the preload sees. An `sge` is one entry of the list of the post that follows it. */
#define PROCESS_EVENTS(X) \
    X(call_begun, "object:hex call:text") \
    X(sge, "addr:hex length lkey:hex") \
    X(memlock, "bytes:signed") \
    X(freed_use, "type:thing object:hex") \
    X(buffer_touched, "addr:hex writing qpn:hex receive index wr_id:hex") \
    X(watch_spent, "posts") \
    X(crash, "signal addr:hex") \
    X(sanitizer_report, "") \
    X(exit_called, "status") \
    X(library, "file:text") \
    X(argument, "index value:text") \
    X(machine, "name:text") \
    X(kernel, "release:text") \
    X(clock, "realtime_ns") \
    X(gap, "events")

/* What a host has. A `port` forgets its earlier GIDs. A GID's `version` is of RoCE, or 0. */
#define SETUP_EVENTS(X) \
    X(device, "device link:link ports max_qp max_qp_wr max_sge max_inline:signed max_cq max_cqe " \
              "max_mr max_mr_size:signed max_pd max_srq max_srq_wr max_ah max_mw max_rd_atom " \
              "max_res_rd_atom vectors vendor:hex part name:text") \
    X(firmware, "device version:text") \
    X(port, "device port up mtu lid max_msg_sz needs_grh") \
    X(gid, "device port index version reaches:reach gid:text") \
    X(pkey, "device port index pkey:hex")

/* What happened around the program. An `index` counts a queue's requests from 1. */
#define RUN_EVENTS(X) \
    X(process_start, "pid parent") \
    X(process_exec, "pid program:text") \
    X(process_exit, "pid exit signal") \
    X(thread_exit, "") \
    X(host_ended, "exit signal injected") \
    X(output, "stream length hash:hex") \
    X(input, "length hash:hex") \
    X(choice, "value name:text") \
    X(fault, "rule qpn:hex wr_id:hex hits:hits kind:text") \
    X(packet, "qpn:hex dest_qpn:hex psn:hex count length to service:raw marks:raw mtu:raw " \
              "pkey:raw addr:raw rkey:raw total:raw imm:raw qkey:raw syndrome:raw what:text") \
    X(cm_message, "from_id to_id space:raw from_port:raw to_port:raw qpn:raw psn:raw mtu:raw " \
                  "status:raw responder_resources:raw initiator_depth:raw retry_count:raw " \
                  "rnr_retry_count:raw timeout:raw") \
    X(packet_lost, "qpn:hex dest_qpn:hex psn:hex count length to why:text") \
    X(retry, "qpn:hex psn:hex left index rnr:opt why:text") \
    X(work_failed, "qpn:hex receive index wr_id:hex status:status why:text") \
    X(qp_failed, "qpn:hex why:text") \
    X(cq_overrun, "size qpn:hex receive flushing:opt") \
    X(buffer_changed, "qpn:hex index") \
    X(unmapped, "addr:hex length") \
    X(orphan_dma, "addr:hex writing") \
    X(overtaken, "rkey:hex addr:hex length") \
    X(waiting, "how:waiting for_thread:opt addr:opthex words:text") \
    X(cq_state, "cq held receives armed notified") \
    X(qp_state, "qpn:hex ordinal state:state sends receives stalled:opt") \
    X(stalled, "proved headline:text")

/* What the numbers in `stack` stand for. These get no number, and readers keep them to themselves. */
#define DEFINITIONS(X) \
    X(module, "number path:text") \
    X(build_id, "module id:text") \
    X(stack, "number")

#define ALL_EVENTS(X) CALL_EVENTS(X) PROCESS_EVENTS(X) SETUP_EVENTS(X) RUN_EVENTS(X) DEFINITIONS(X)
/* clang-format on */

enum event_kind {
#define X(name, fields) EVENT_##name,
    EVENT_NONE,
    ALL_EVENTS(X) EVENT_KINDS,
#undef X
    CALL_KINDS = EVENT_call_begun,
    PRELOAD_KINDS = EVENT_device,
    NUMBERED_KINDS = EVENT_module,
};

enum { EVENT_MAX_FIELDS = 28, EVENT_MAX_TEXT = 1023 };

enum { UNKNOWN_OPCODE = 255 }; /* that of a completion with an error */

enum { PACKET_FIRST = 1, PACKET_LAST = 2, PACKET_SOLICITED = 4 }; /* a packet's marks */
enum link { LINK_ROCE, LINK_IB, LINK_IWARP };
enum reach { REACH_NO, REACH_YES, REACH_UNKNOWN };

/* What a fault acts on. */
enum hits { HITS_CALL, HITS_DATA, HITS_COMPLETION, HITS_WORK, HITS_PATH };

enum thing {
    THING_PD,
    THING_MR,
    THING_MW,
    THING_AH,
    THING_CQ,
    THING_CHANNEL,
    THING_SRQ,
    THING_QP,
    THING_CM_CHANNEL,
    THING_CM_ID,
    THING_CM_EVENT,
    THINGS
};

enum waiting {
    WAITING_NOT,
    WAITING_POLLS,
    WAITING_SPINS,
    WAITING_FUTEX,
    WAITING_DESCRIPTORS,
    WAITING_OTHERWISE,
};

/*
 * A `stack` has its frames after its number, innermost first. Each is a return address, as a
 * `module`'s number above the offset in that file.
 */
enum { STACK_FRAMES = 16, FRAME_OFFSET_BITS = 40, MAX_MODULES = 4096, MAX_STACKS = 1 << 18 };

struct event {
    uint64_t time_ns;
    uint32_t kind;
    uint32_t host;    /* from 1; 0: none */
    uint32_t process; /* from 1; 0: the device or the kernel */
    uint32_t thread;  /* likewise, and counted through all processes of the host */
    uint32_t context; /* the descriptor of the open device, within which handles count; 0: none */
    uint32_t stack;   /* 0: none */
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

/* An event's fields by name. The structures are made from the rows, into event_fields.h. */
#define AS(name, event) ((const struct name##_fields *)(event)->fields)

struct event_row {
    const char *name, *fields;
};

extern const struct event_row event_rows[EVENT_KINDS];

/* What a guard saw. It changes nothing in a run, and how much is seen is for each replay to say. */
static inline int is_observation(const struct event *event)
{
    return event->kind == EVENT_buffer_touched || event->kind == EVENT_watch_spent;
}

uint64_t event_error(const struct event *event); /* the errno of a call that failed, or 0 */

#endif
