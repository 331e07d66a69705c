/*
 * The events. One stream of them feeds the trace, the digest and the checks.
 *
 * This folder is the layer that defines events and stores, reads, merges, compares and prints them.
 * It may use only traces/base. event.c, format.c, names.c and opcodes.c are linked into the preload
 * as well, so they may use nothing but basics.h and the C library.
 *
 * A row gives a kind's name and its fields:
 *
 *   NUM(name)          a number
 *   TYPED(name, type)  a number that is shown by its type: see fields.h and names.c
 *   TEXT(name)         the event's one string
 *   ERRNO              the errno of a call, or 0. It comes first, and its member is `error`.
 *
 * Each row becomes a struct, which EVENT() writes and AS() reads, so the compiler checks both.
 *
 * A trace stores the rows that it was written with, and is read by their names. So that old traces
 * stay readable, a row may gain fields at its end, and must not change otherwise.
 *
 * A `serial` is the identity of a work request (WR): its number, from 1, among those that its
 * process has posted. It is 0 in older traces, and where a real device, which carries only the
 * wr_id, has lost it. So it never counts when events are compared.
 */
#ifndef TRACES_EVENT_H
#define TRACES_EVENT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* clang-format off */
/* What a program asked of libibverbs and librdmacm, recorded when the call returns. */
#define CALL_EVENTS(X) \
    X(ibv_open_device, ERRNO TEXT(device)) \
    X(ibv_close_device, ERRNO) \
    X(ibv_query_device, ERRNO) \
    X(ibv_query_port, ERRNO NUM(port)) \
    X(ibv_query_gid, ERRNO NUM(port) NUM(index) TEXT(gid)) \
    X(ibv_query_qp, ERRNO TYPED(qpn, hex) TYPED(state, state)) \
    X(ibv_alloc_pd, ERRNO NUM(pd)) \
    X(ibv_dealloc_pd, ERRNO NUM(pd)) \
    X(ibv_reg_mr, ERRNO NUM(pd) TYPED(addr, hex) NUM(length) TYPED(access, hex) TYPED(lkey, hex) \
      TYPED(rkey, hex) TYPED(iova, hex) TYPED(off_host, opt)) \
    X(ibv_dereg_mr, ERRNO TYPED(lkey, hex)) \
    X(ibv_alloc_mw, ERRNO NUM(pd) NUM(type) TYPED(rkey, hex)) \
    X(ibv_bind_mw, ERRNO TYPED(qpn, hex) TYPED(wr_id, hex) TYPED(rkey, hex) TYPED(addr, hex) \
      NUM(length) TYPED(access, hex) TYPED(flags, hex) TYPED(lkey, hex) TYPED(serial, opt)) \
    X(ibv_dealloc_mw, ERRNO TYPED(rkey, hex)) \
    X(ibv_create_comp_channel, ERRNO NUM(fd)) \
    X(ibv_destroy_comp_channel, ERRNO NUM(fd)) \
    X(ibv_create_cq, ERRNO NUM(cq) TYPED(asked, signed) NUM(cqe) TYPED(channel, signed) \
      TYPED(vector, opt)) \
    X(ibv_resize_cq, ERRNO NUM(cq) TYPED(asked, signed) NUM(cqe)) \
    X(ibv_destroy_cq, ERRNO NUM(cq)) \
    X(ibv_req_notify_cq, ERRNO NUM(cq) NUM(solicited_only)) \
    X(ibv_get_cq_event, ERRNO NUM(fd) NUM(cq)) \
    X(ibv_ack_cq_events, NUM(cq) NUM(count)) \
    X(ibv_get_async_event, ERRNO TYPED(event, async) TYPED(object, hex)) \
    X(ibv_ack_async_event, TYPED(event, async) TYPED(object, hex)) \
    X(ibv_create_srq, ERRNO NUM(srq) NUM(max_wr) NUM(max_sge) NUM(pd)) \
    X(ibv_modify_srq, ERRNO NUM(srq) TYPED(mask, hex) NUM(max_wr) NUM(limit)) \
    X(ibv_destroy_srq, ERRNO NUM(srq)) \
    X(ibv_create_qp, ERRNO TYPED(qpn, hex) TYPED(type, qp_type) NUM(send_cq) NUM(recv_cq) \
      NUM(max_send_wr) NUM(max_recv_wr) NUM(max_send_sge) NUM(max_recv_sge) NUM(max_inline) \
      NUM(signal_all) NUM(pd) TYPED(srq, signed) TYPED(send_ops, opthex)) \
    X(ibv_modify_qp, ERRNO TYPED(qpn, hex) TYPED(mask, hex) TYPED(state, state) \
      TYPED(mtu, optsigned) TYPED(dest_qpn, opthex) TYPED(rq_psn, opthex) TYPED(sq_psn, opthex) \
      TYPED(timeout, opt) TYPED(retry_cnt, opt) TYPED(rnr_retry, opt) TYPED(min_rnr_timer, opt) \
      TYPED(sgid_index, opt) TYPED(port, opt) TYPED(pkey_index, opt) TYPED(qkey, opthex) \
      TYPED(access, opthex) TYPED(max_rd_atomic, opt) TYPED(max_dest_rd_atomic, opt) \
      TYPED(dlid, opt) TYPED(ah_port, opt) TYPED(cur_state, opt) TEXT(dgid)) \
    X(ibv_destroy_qp, ERRNO TYPED(qpn, hex)) \
    X(ibv_create_ah, ERRNO NUM(ah) NUM(port) NUM(dlid) NUM(sgid_index) NUM(pd) TEXT(dgid)) \
    X(ibv_destroy_ah, ERRNO NUM(ah)) \
    X(ibv_attach_mcast, ERRNO TYPED(qpn, hex) NUM(lid) TEXT(gid)) \
    X(ibv_detach_mcast, ERRNO TYPED(qpn, hex) NUM(lid) TEXT(gid)) \
    X(ibv_post_send, ERRNO TYPED(qpn, hex) TYPED(wr_id, hex) TYPED(opcode, wr) TYPED(flags, hex) \
      NUM(length) TYPED(addr, hex) TYPED(lkey, hex) TYPED(remote_addr, opthex) \
      TYPED(rkey, opthex) TYPED(extra_sges, opt) TYPED(imm, opthex) TYPED(ah, opt) \
      TYPED(remote_qpn, opthex) TYPED(qkey, opthex) TYPED(serial, opt)) \
    X(ibv_post_recv, ERRNO TYPED(qpn, hex) TYPED(wr_id, hex) NUM(length) TYPED(addr, hex) \
      TYPED(lkey, hex) TYPED(extra_sges, opt) TYPED(serial, opt)) \
    X(ibv_post_srq_recv, ERRNO NUM(srq) TYPED(wr_id, hex) NUM(length) TYPED(addr, hex) \
      TYPED(lkey, hex) TYPED(extra_sges, opt) TYPED(serial, opt)) \
    X(ibv_poll_cq, NUM(cq) TYPED(qpn, hex) TYPED(wr_id, hex) TYPED(status, status) \
      TYPED(vendor_err, opthex) TYPED(opcode, wc) NUM(length) TYPED(imm, opthex) \
      TYPED(empty_polls, opt) TYPED(serial, opt)) \
    X(rdma_create_event_channel, ERRNO NUM(fd)) \
    X(rdma_destroy_event_channel, NUM(fd)) \
    X(rdma_create_id, ERRNO TYPED(id, hex) TYPED(space, hex)) \
    X(rdma_destroy_id, ERRNO TYPED(id, hex)) \
    X(rdma_bind_addr, ERRNO TYPED(id, hex) TEXT(address)) \
    X(rdma_resolve_addr, ERRNO TYPED(id, hex) NUM(timeout_ms) TEXT(address)) \
    X(rdma_resolve_route, ERRNO TYPED(id, hex) NUM(timeout_ms)) \
    X(rdma_listen, ERRNO TYPED(id, hex) TYPED(backlog, signed) TEXT(address)) \
    X(rdma_create_qp, ERRNO TYPED(id, hex) TYPED(qpn, hex) TYPED(foreign_pd, opt)) \
    X(rdma_connect, ERRNO TYPED(id, hex) NUM(private_bytes) NUM(responder_resources) \
      NUM(initiator_depth) NUM(retry_count) NUM(rnr_retry_count) TYPED(qpn, hex) TEXT(address)) \
    X(rdma_accept, ERRNO TYPED(id, hex) NUM(private_bytes) NUM(responder_resources) \
      NUM(initiator_depth) NUM(retry_count) NUM(rnr_retry_count) TYPED(qpn, hex) TEXT(address)) \
    X(rdma_reject, ERRNO TYPED(id, hex) NUM(private_bytes)) \
    X(rdma_disconnect, ERRNO TYPED(id, hex)) \
    X(rdma_migrate_id, ERRNO TYPED(id, hex) TYPED(fd, signed)) \
    X(rdma_join_multicast, ERRNO TYPED(id, hex) TEXT(address)) \
    X(rdma_leave_multicast, ERRNO TYPED(id, hex) TEXT(address)) \
    X(rdma_get_cm_event, ERRNO TYPED(id, hex) TYPED(event, cm) TYPED(status, signed) \
      TYPED(private_bytes, opt) TYPED(listener, opthex) TEXT(address)) \
    X(rdma_ack_cm_event, TYPED(id, hex) TYPED(event, cm) TYPED(object, hex) \
      TYPED(listener, opthex)) \
    X(ibv_get_device_list, ERRNO NUM(count)) \
    X(ibv_fork_init, ERRNO) \
    X(ibv_query_gid_ex, ERRNO) \
    X(ibv_query_pkey, ERRNO) \
    X(ibv_query_srq, ERRNO) \
    X(ibv_rereg_mr, ERRNO TYPED(old_lkey, hex) TYPED(flags, hex) NUM(pd) TYPED(addr, hex) \
      NUM(length) TYPED(access, hex) TYPED(lkey, hex) TYPED(rkey, hex)) \
    X(ibv_create_ah_from_wc, ERRNO) \
    X(rdma_get_devices, ERRNO) \
    X(rdma_getaddrinfo, ERRNO) \
    X(rdma_create_ep, ERRNO TYPED(id, hex) TEXT(address)) \
    X(rdma_get_request, ERRNO) \
    X(rdma_create_qp_ex, ERRNO) \
    X(rdma_create_srq, ERRNO) \
    X(rdma_set_option, ERRNO) \
    X(rdma_init_qp_attr, ERRNO) \
    X(rdma_establish, ERRNO) \
    X(rdma_notify, ERRNO) \
    X(ibv_import_pd, ERRNO NUM(pd)) \
    X(ibv_import_mr, ERRNO NUM(pd) NUM(length) TYPED(lkey, hex) TYPED(rkey, hex)) \
    X(ibv_unimport_pd, NUM(pd)) \
    X(ibv_unimport_mr, TYPED(lkey, hex)) \
    X(ibv_advise_mr, ERRNO NUM(pd) NUM(advice) TYPED(flags, hex) TYPED(addr, hex) NUM(length) \
      TYPED(lkey, hex) TYPED(extra_sges, opt)) \
    X(ibv_alloc_dm, ERRNO NUM(dm) NUM(length)) \
    X(ibv_free_dm, ERRNO NUM(dm)) \
    X(ibv_memcpy_to_dm, ERRNO NUM(dm) NUM(offset) NUM(length)) \
    X(ibv_memcpy_from_dm, ERRNO NUM(dm) NUM(offset) NUM(length)) \
    X(ibv_alloc_td, ERRNO) \
    X(ibv_dealloc_td, ERRNO) \
    X(ibv_alloc_parent_domain, ERRNO NUM(pd) TYPED(has_td, opt) TYPED(has_allocator, opt)) \
    X(ibv_query_ece, ERRNO TYPED(qpn, hex) TYPED(vendor, hex) TYPED(options, hex)) \
    X(ibv_set_ece, ERRNO TYPED(qpn, hex) TYPED(vendor, hex) TYPED(options, hex)) \
    X(ibv_query_rt_values_ex, ERRNO)

/* What else the preload sees. An `sge` is one entry of the list of the post that follows it. */
#define PROCESS_EVENTS(X) \
    X(call_begun, TYPED(object, hex) TEXT(call)) \
    X(sge, TYPED(addr, hex) NUM(length) TYPED(lkey, hex)) \
    X(memlock, TYPED(bytes, signed)) \
    X(freed_use, TYPED(type, thing) TYPED(object, hex)) \
    X(buffer_touched, TYPED(addr, hex) NUM(writing) TYPED(qpn, hex) NUM(receive) NUM(index) \
      TYPED(wr_id, hex) TYPED(in_grh, opt)) \
    X(watch_spent, NUM(posts)) \
    X(crash, NUM(signal) TYPED(addr, hex)) \
    X(sanitizer_report, ) \
    X(exit_called, NUM(status)) \
    X(library, TEXT(file)) \
    X(argument, NUM(index) TEXT(value)) \
    X(machine, TEXT(name)) \
    X(kernel, TEXT(release)) \
    X(clock, NUM(realtime_ns)) \
    X(folder, TEXT(path)) \
    X(variable, TEXT(setting)) \
    X(forked, NUM(parent_recorded)) \
    X(qp_asked, TYPED(qpn, hex) NUM(max_send_wr) NUM(max_recv_wr) NUM(max_send_sge) \
      NUM(max_recv_sge) NUM(max_inline)) \
    X(unseen, TYPED(qpn, opthex) TEXT(what)) \
    X(blocked, TEXT(call)) \
    X(gap, NUM(events)) \
    X(memory_access, TYPED(addr, hex) NUM(length) NUM(use) TYPED(posted_on, opt)) \
    X(refusal, TEXT(why))

/* A host's set-up. A `port` resets its GID table. A GID's `version` is the RoCE version, or 0. */
#define SETUP_EVENTS(X) \
    X(device, NUM(device) TYPED(link, link) NUM(ports) NUM(max_qp) NUM(max_qp_wr) NUM(max_sge) \
      TYPED(max_inline, signed) NUM(max_cq) NUM(max_cqe) NUM(max_mr) TYPED(max_mr_size, signed) \
      NUM(max_pd) NUM(max_srq) NUM(max_srq_wr) NUM(max_ah) NUM(max_mw) NUM(max_rd_atom) \
      NUM(max_res_rd_atom) NUM(vectors) TYPED(vendor, hex) NUM(part) TEXT(name)) \
    X(firmware, NUM(device) TEXT(version)) \
    X(port, NUM(device) NUM(port) NUM(up) NUM(mtu) NUM(lid) NUM(max_msg_sz) NUM(needs_grh) \
      TYPED(megabits, opt) TYPED(delay_ns, opt) TYPED(unrouted, opt) TYPED(held_state, opt)) \
    X(gid, NUM(device) NUM(port) NUM(index) NUM(version) TYPED(reaches, reach) TEXT(gid) \
      TYPED(prefix, opt)) \
    X(pkey, NUM(device) NUM(port) NUM(index) TYPED(pkey, hex))

/* What the supervisor and the fabric see. An `index` counts a queue's WRs from 1. */
#define RUN_EVENTS(X) \
    X(process_start, NUM(pid) NUM(parent)) \
    X(process_exec, NUM(pid) TEXT(program)) \
    X(process_exit, NUM(pid) NUM(exit) NUM(signal)) \
    X(thread_exit, ) \
    X(host_ended, NUM(exit) NUM(signal) NUM(injected)) \
    X(output, NUM(stream) NUM(length) TYPED(hash, hex)) \
    X(input, NUM(length) TYPED(hash, hex)) \
    X(choice, NUM(value) TEXT(name)) \
    X(fault, NUM(rule) TYPED(qpn, hex) TYPED(wr_id, hex) TYPED(hits, hits) TEXT(kind) \
      TYPED(serial, opt)) \
    X(packet, TYPED(qpn, hex) TYPED(dest_qpn, hex) TYPED(psn, hex) NUM(count) NUM(length) \
      NUM(to) TYPED(service, raw) TYPED(marks, raw) TYPED(mtu, raw) TYPED(pkey, raw) \
      TYPED(addr, raw) TYPED(rkey, raw) TYPED(total, raw) TYPED(imm, raw) TYPED(qkey, raw) \
      TYPED(syndrome, raw) TEXT(what) TYPED(msn, raw) TYPED(compare_add, raw) TYPED(swap, raw) \
      TYPED(original, raw)) \
    X(cm_message, NUM(from_id) NUM(to_id) TYPED(space, raw) TYPED(from_port, raw) \
      TYPED(to_port, raw) TYPED(qpn, raw) TYPED(psn, raw) TYPED(mtu, raw) TYPED(status, raw) \
      TYPED(responder_resources, raw) TYPED(initiator_depth, raw) TYPED(retry_count, raw) \
      TYPED(rnr_retry_count, raw) TYPED(timeout, raw) TYPED(qkey, raw) TYPED(flow_label, raw) \
      TYPED(tos, raw) TYPED(flow_control, raw) TYPED(srq, raw) TYPED(private_bytes, raw)) \
    X(packet_lost, TYPED(qpn, hex) TYPED(dest_qpn, hex) TYPED(psn, hex) NUM(count) NUM(length) \
      NUM(to) TEXT(why)) \
    X(congestion, TYPED(qpn, hex) NUM(to) NUM(device) NUM(port) NUM(megabits) NUM(senders) \
      NUM(queued) NUM(wait_ns) TYPED(paused_ns, opt) TYPED(lost, opt)) \
    X(retry, TYPED(qpn, hex) TYPED(psn, hex) NUM(left) NUM(index) TYPED(rnr, opt) TEXT(why)) \
    X(work_failed, TYPED(qpn, hex) NUM(receive) NUM(index) TYPED(wr_id, hex) \
      TYPED(status, status) TEXT(why) TYPED(serial, opt)) \
    X(qp_failed, TYPED(qpn, hex) TEXT(why)) \
    X(cq_overrun, NUM(size) TYPED(qpn, hex) NUM(receive) TYPED(flushing, opt)) \
    X(buffer_changed, TYPED(qpn, hex) NUM(index)) \
    X(unmapped, TYPED(addr, hex) NUM(length)) \
    X(page_fault, TYPED(lkey, hex) TYPED(addr, hex) NUM(length) NUM(writing) TYPED(failed, opt)) \
    X(page_wait, TYPED(qpn, hex) NUM(incoming) TYPED(lkey, hex) NUM(delay_ns)) \
    X(dmabuf_shifted, TYPED(iova, hex) TYPED(offset, hex) TYPED(mapped_offset, hex)) \
    X(orphan_dma, TYPED(addr, hex) NUM(writing)) \
    X(overtaken, TYPED(rkey, hex) TYPED(addr, hex) NUM(length)) \
    X(waiting, TYPED(how, waiting) TYPED(for_thread, opt) TYPED(addr, opthex) TEXT(words)) \
    X(cq_state, NUM(cq) NUM(held) NUM(receives) NUM(armed) NUM(notified)) \
    X(qp_state, TYPED(qpn, hex) NUM(ordinal) TYPED(state, state) NUM(sends) NUM(receives) \
      TYPED(stalled, opt)) \
    X(stalled, NUM(proved) TEXT(headline)) \
    X(unsupported, ERRNO TEXT(what)) \
    X(stray_write, ) \
    X(thread_name, TEXT(name)) \
    X(device_step, NUM(posted_on) TYPED(qpn, hex) NUM(receive) NUM(index) TEXT(step)) \
    X(unread_events, NUM(from_cm) NUM(count) NUM(oldest) NUM(newest)) \
    X(rule_unfired, NUM(rule) TYPED(why, unfired) NUM(matches) TEXT(rule_text)) \
    X(step, NUM(number) TYPED(more, opt) TEXT(json)) \
    X(step_failed, TEXT(message)) \
    X(command_ended, NUM(command) NUM(exit) NUM(signal)) \
    X(child_crashed, NUM(signal)) \
    X(host_restarted, NUM(rebooted)) \
    X(dma_race, TYPED(addr, hex) NUM(length) NUM(use) NUM(by_host) NUM(by_thread) NUM(first_use) \
      NUM(first_host) NUM(first_thread) NUM(first_stack) NUM(first_ns))

/* These define the stacks that events refer to. They have no event number, and are not shown. */
#define DEFINITIONS(X) \
    X(module, NUM(number) TEXT(path)) \
    X(build_id, NUM(module) TEXT(id)) \
    X(stack, NUM(number) TEXT(callers))

#define ALL_EVENTS(X) CALL_EVENTS(X) PROCESS_EVENTS(X) SETUP_EVENTS(X) RUN_EVENTS(X) DEFINITIONS(X)
/* clang-format on */

enum event_kind {
#define X(name, fields) EVENT_##name,
    EVENT_NONE,
    ALL_EVENTS(X) EVENT_KINDS,
#undef X
    CALL_KINDS = EVENT_call_begun, /* the kinds below this are calls */
    PRELOAD_KINDS = EVENT_device,  /* those below this happen in a thread of the program */
    NUMBERED_KINDS = EVENT_module, /* those below this are not definitions */
};

/* Each of those bounds must name the first row of the group that follows it. */
#define X(name, fields) +1 /* NOLINT(bugprone-macro-parentheses): a term of a sum */
_Static_assert(CALL_KINDS == 1 CALL_EVENTS(X), "CALL_KINDS");
_Static_assert(PRELOAD_KINDS == CALL_KINDS PROCESS_EVENTS(X), "PRELOAD_KINDS");
_Static_assert(EVENT_KINDS == NUMBERED_KINDS DEFINITIONS(X), "NUMBERED_KINDS");
#undef X

/* Limits of the file format: an older reader takes more than this for damage. */
enum { EVENT_MAX_FIELDS = 28, EVENT_MAX_TEXT = 1023 };

enum {
    UNKNOWN_OPCODE = 255
}; /* for a CQE with an error, whose opcode is undefined: ibv_poll_cq(3) */

/* The values of the enums below are stored in traces, so add to them only at the end. */
enum { PACKET_FIRST = 1, PACKET_LAST = 2, PACKET_SOLICITED = 4 }; /* a packet's `marks` */
enum link { LINK_ROCE, LINK_IB, LINK_IWARP };
enum reach { REACH_NO, REACH_YES, REACH_UNKNOWN }; /* whether other hosts can reach a GID */

/* What a fault acts on. */
enum hits { HITS_CALL, HITS_DATA, HITS_COMPLETION, HITS_WR, HITS_PATH };

enum object_type {
    OBJ_PD,
    OBJ_MR,
    OBJ_MW,
    OBJ_AH,
    OBJ_CQ,
    OBJ_CHANNEL,
    OBJ_SRQ,
    OBJ_QP,
    OBJ_CM_CHANNEL,
    OBJ_CM_ID,
    OBJ_CM_EVENT,
    OBJ_TYPES
};

/* How a thread was waiting when the run stalled. */
enum waiting {
    WAITING_NOT,
    WAITING_POLLS,
    WAITING_SPINS,
    WAITING_FUTEX,
    WAITING_DESCRIPTORS,
    WAITING_OTHERWISE,
};

/*
 * A `stack` has its frames after its number, innermost first. Each is a return address, with a
 * `module`'s number in the high bits and the offset in that file in the low FRAME_OFFSET_BITS.
 *
 * A runtime's frames are further out, and do not count for a stack's hash. Go's follow a
 * frame of 1. Those of Java and Python are the lines of `callers`; a line in brackets says
 * why some are missing.
 */
enum { STACK_FRAMES = 27, FRAME_OFFSET_BITS = 40, MAX_MODULES = 4096, MAX_STACKS = 1 << 18 };

/* Why a rule never fired. */
enum unfired {
    UNFIRED_NO_MATCH,     /* nothing matched its selectors */
    UNFIRED_TOO_LATE,     /* the run ended before its at= */
    UNFIRED_NO_TARGET,    /* a host fault found nothing to act on */
    UNFIRED_NO_EFFECT,    /* it matched `matches` WRs, and none got as far as its effect */
    UNFIRED_NOT_SELECTED, /* `matches` matched, and when= or p= took none that got so far */
};

#define NUM(name) uint64_t name;
#define TYPED(name, type) uint64_t name;
#define TEXT(name)
#define ERRNO uint64_t error;
#define X(name, members)   \
    struct name##_fields { \
        members            \
    };                     \
    _Static_assert(sizeof(struct name##_fields) <= EVENT_MAX_FIELDS * sizeof(uint64_t), #name);
ALL_EVENTS(X)
#undef X
#undef NUM
#undef TYPED
#undef TEXT
#undef ERRNO

struct event {
    uint64_t time_ns;
    uint32_t kind;
    uint32_t host;    /* from 1; 0: none */
    uint32_t process; /* from 1; 0: the device or the kernel */
    uint32_t thread;  /* likewise, and counted through all processes of the host */
    uint32_t context; /* the descriptor of the open device, within which handles count; 0: none */
    uint32_t stack;   /* 0: none */
    uint32_t count;   /* of its fields */
    union {
        uint64_t fields[EVENT_MAX_FIELDS]; /* for code that treats all kinds alike */
#define X(name, members) struct name##_fields as_##name;
        ALL_EVENTS(X)
#undef X
    };
    const char *text;       /* or NULL */
    const uint8_t *payload; /* of a live `packet` or `cm_message`, or NULL; no trace keeps it */
};

/* A temporary event of that kind, from its text (or NULL) and designated initialisers. */
#define EVENT(name, string, ...)                                               \
    (&(struct event){.kind = EVENT_##name,                                     \
                     .count = sizeof(struct name##_fields) / sizeof(uint64_t), \
                     .as_##name = {__VA_ARGS__},                               \
                     .text = (string)})

/* An event's fields by name. */
#define AS(name, event) ((const struct name##_fields *)&(event)->as_##name)

/* `fields` is the row as a trace's header has it: "NAME NAME:TYPE ...". */
struct event_row {
    const char *name, *fields;
};

extern const struct event_row event_rows[EVENT_KINDS];

/*
 * Whether it only comments on the run: it comes from watching posted buffers, names a thread, is a
 * device's step, says that a rule which is not optional never fired, or holds a test's own words.
 * Two runs may differ in these and still be the same run, so they stay out of the digest and out of
 * comparisons.
 */
static inline bool is_observation(const struct event *event)
{
    return event->kind == EVENT_buffer_touched || event->kind == EVENT_watch_spent ||
           event->kind == EVENT_rule_unfired || event->kind == EVENT_thread_name ||
           event->kind == EVENT_step_failed || event->kind == EVENT_device_step ||
           event->kind == EVENT_memory_access || event->kind == EVENT_dma_race;
}

bool event_has_errno(enum event_kind kind);      /* which is then its first field */
uint64_t event_error(const struct event *event); /* the errno of a call that failed, or 0 */

#endif
