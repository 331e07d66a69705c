/*
 * The kinds of finding. `--list-checks` prints these rows, and docs/finding-kinds.md has an example
 * of each. The names are released, and must not change. The order carries meaning in two places,
 * which findings.c and wr_errors.c assert.
 */
#ifndef TRACES_CHECKS_KINDS_H
#define TRACES_CHECKS_KINDS_H

#include <stdbool.h>

/* Worst first: findings are compared and sorted by it. */
enum severity { SEVERITY_ERROR, SEVERITY_WARNING, SEVERITY_NOTE, SEVERITIES };

/* clang-format off */
/* Name, usual severity, what it means, and what to change. */
#define CHECK_KINDS(X) \
    /* Calls that failed */ \
    X(BAD_TRANSITION, "bad-transition", NOTE, "ibv_modify_qp asked for a state that cannot follow", \
      "Go through RESET, INIT, RTR and RTS in turn; from ERR, only RESET leads on.") \
    X(MISSING_ATTRIBUTE, "missing-attribute", NOTE, "a transition lacks an attribute that it needs", \
      "Set each of these fields, and add its bit to attr_mask.") \
    X(FORBIDDEN_ATTRIBUTE, "forbidden-attribute", NOTE, "a transition has an attribute that it may not", \
      "Take these bits out of attr_mask, and set them in the transition that has them.") \
    X(BAD_VALUE, "bad-value", NOTE, "an argument is outside what its field allows", \
      "Give a value that the device reports as valid.") \
    X(MISSING_GRH, "missing-grh", NOTE, "an address has no GRH on a port that needs one", \
      "Exchange GIDs, and set ah_attr.is_global, grh.dgid, grh.sgid_index and grh.hop_limit.") \
    X(IWARP_MANUAL_CONNECT, "iwarp-manual-connect", NOTE, "an iWARP QP was connected by hand", \
      "Connect with rdma_connect and rdma_accept, which work on every kind of device.") \
    X(BAD_GID_INDEX, "bad-gid-index", NOTE, "a GID index names an empty slot", \
      "Look the index up with ibv_query_gid_ex, and again after IBV_EVENT_GID_CHANGE.") \
    X(UNREACHABLE_GID, "unreachable-gid", NOTE, "the chosen GID cannot reach the peer's", \
      "Choose each end's GID by its type and address, and not by a fixed index; or use rdma_cm.") \
    X(MEMLOCK_LIMIT, "memlock-limit", NOTE, "a registration exceeds the limit on locked memory", \
      "Raise ulimit -l (LimitMEMLOCK in a service, --ulimit memlock in a container), or register less.") \
    X(DEVICE_LIMIT, "device-limit", NOTE, "more was asked for than the device has", \
      "Take the limit from ibv_query_device, or try again with less.") \
    X(BAD_REGISTRATION, "bad-registration", NOTE, "a range cannot be registered with those flags", \
      "Register a mapped range, with IBV_ACCESS_LOCAL_WRITE beside any remote write or atomic right.") \
    X(OBJECT_BUSY, "object-busy", NOTE, "an object was destroyed while others depend on it", \
      "Destroy QPs first, then CQs, SRQs, regions and address handles, then channels and PDs.") \
    X(QP_NOT_READY, "qp-not-ready", NOTE, "work was posted to a QP whose state forbids it", \
      "Post receives from INIT on, and sends from RTS on: with rdma_cm, after RDMA_CM_EVENT_ESTABLISHED.") \
    X(QUEUE_FULL, "queue-full", NOTE, "work was posted to a full queue", \
      "Count every request against the queue's size, and poll completions before posting more.") \
    X(REQUEST_TOO_LARGE, "request-too-large", NOTE, "a request has more data or entries than are allowed", \
      "Stay within what ibv_create_qp granted and the port reports, or split the request.") \
    X(PRIVATE_DATA_TOO_LONG, "private-data-too-long", NOTE, "private data does not fit its CM message", \
      "Send what does not fit as a first message, once the connection stands.") \
    X(CM_ADDRESS, "cm-address", NOTE, "rdma_cm could not bind to an address, or find a way to one", \
      "Use an address of an RDMA interface, and a port that is free.") \
    X(FAILED_CALL, "failed-call", NOTE, "any other call that failed", \
      "Check the call's result, and its arguments against its manual page.") \
    /* Connections that failed */ \
    X(NO_LISTENER, "no-listener", NOTE, "nobody listened where rdma_connect went", \
      "Listen before telling the peer to connect, or retry with a new id after a rejection.") \
    X(CONNECT_FAILED, "connect-failed", NOTE, "the peer rejected a connection, or never answered", \
      "Look at why the peer did not accept, and handle the event as a failed connect.") \
    /* Work that failed */ \
    X(PATH_MTU_TOO_LARGE, "path-mtu-too-large", NOTE, "packets are larger than a port carries", \
      "Take path_mtu from ibv_query_port's active_mtu, and use the smaller of the two ends.") \
    X(PATH_MTU_MISMATCH, "path-mtu-mismatch", NOTE, "the two ends cut messages into unlike packets", \
      "Exchange the MTUs, and give both ends the smaller.") \
    X(WRONG_ADDRESS, "wrong-address", NOTE, "a QP is connected to a GID or LID that is not its peer's", \
      "Give each end the GID or LID that the other really sends from.") \
    X(WRONG_QP_NUMBER, "wrong-qp-number", NOTE, "a destination QP number is not the peer's", \
      "Give each end the other's qp_num, and mind the byte order in the exchange.") \
    X(PSN_MISMATCH, "psn-mismatch", NOTE, "the first PSN sent is not the one that the peer expects", \
      "Set each end's rq_psn to the other's sq_psn.") \
    X(PARTITION_MISMATCH, "partition-mismatch", NOTE, "the two ends are not in one partition", \
      "Search the table with ibv_query_pkey for a key that both have, one as a full member.") \
    X(QKEY_MISMATCH, "qkey-mismatch", NOTE, "a datagram's qkey is not that of its destination", \
      "Set wr.ud.remote_qkey to the qkey that the peer's QP has.") \
    X(PEER_NOT_READY, "peer-not-ready", NOTE, "the peer's QP had not reached RTR", \
      "Send only once the peer has said that its QP is in RTR.") \
    X(PEER_GONE, "peer-gone", NOTE, "the peer's QP or process no longer existed", \
      "Agree on the end of the exchange before either side goes, and handle a peer's death.") \
    X(PEER_IN_ERROR, "peer-in-error", NOTE, "the peer's QP was in the error state", \
      "Stop sending when the peer disconnects or fails, and connect anew.") \
    X(PORT_NOT_ACTIVE, "port-not-active", NOTE, "a port at one end of the path is not active", \
      "Choose a port whose state is IBV_PORT_ACTIVE, and not simply the first device.") \
    X(NO_ROUTE, "no-route", NOTE, "the two ends are in subnets that nothing joins", \
      "Pair ports that are in one subnet (rail). Only RoCE v2 can cross a router, if there is one.") \
    X(HOP_LIMIT, "hop-limit", NOTE, "a router dropped a datagram whose hop limit had run out", \
      "Set ah_attr.grh.hop_limit to 64 or more.") \
    X(CONGESTION, "congestion", NOTE, "packets were lost or late in the queue for a busy port", \
      "Allow for load: timeout 14 or more, retry_cnt 7, and less data in flight towards one port.") \
    X(NO_ANSWER, "no-answer", NOTE, "no acknowledgement came within the retries", \
      "Allow for loss and delay: timeout 14 and retry_cnt 7 are usual.") \
    X(RECEIVER_NOT_READY, "receiver-not-ready", NOTE, "a message found no receive, and its retries ran out", \
      "Post the receive before the peer may send, or use credits; rnr_retry 7 waits for ever.") \
    X(RECEIVE_TOO_SMALL, "receive-too-small", NOTE, "a message is longer than the receive that it met", \
      "Size every receive for the longest message, and 40 bytes more on a UD QP.") \
    X(WRONG_KEY, "wrong-key", NOTE, "a key names no region of that host and PD", \
      "Use the key of the region that holds the range, from the PD of the QP that reaches it.") \
    X(LOCAL_KEY, "local-key", NOTE, "an lkey was used as an rkey, or the other way round", \
      "Give the peer mr->rkey, and put mr->lkey into your own lists.") \
    X(STALE_KEY, "stale-key", NOTE, "a key's region was deregistered, or its window invalidated", \
      "Keep a region until all work on it is over, and send the new key after registering again.") \
    X(OUT_OF_RANGE, "out-of-range", NOTE, "a range lies outside its key's region", \
      "Keep address and length within the region; an offset must shorten the length.") \
    X(MISSING_ACCESS, "missing-access", NOTE, "a region or a QP does not grant the operation", \
      "Grant the right both in ibv_reg_mr and in the target QP's qp_access_flags.") \
    X(PAGE_FAULT, "page-fault", NOTE, "on-demand paging could not give the device a page, or not in time", \
      "Keep the range mapped with the rights that the work needs, and give the peer an rnr_retry of 7.") \
    X(READ_DEPTH, "read-depth", NOTE, "reads or atomics exceed a QP's depth", \
      "Keep max_rd_atomic (initiator_depth) between 1 and the peer's max_dest_rd_atomic (responder_resources).") \
    X(DATAGRAM_DROPPED, "datagram-dropped", NOTE, "an unreliable message was dropped on arrival", \
      "Keep receives posted ahead of the sender, and allow for loss on UD and UC.") \
    X(ERROR_COMPLETION, "error-completion", NOTE, "any other request that failed", \
      "Check the request against ibv_post_send(3), and the status of every completion.") \
    X(FLUSHED, "flushed", NOTE, "requests were flushed, with no error before them", \
      "Expect IBV_WC_WR_FLUSH_ERR after a disconnect, and do not take it for a message.") \
    /* Bugs that may happen to work */ \
    X(SEND_BUFFER_CHANGED, "send-buffer-changed", ERROR, "outgoing data changed before its completion", \
      "Leave a buffer alone until its completion, or a later one, is polled; or send it inline.") \
    X(BUFFER_WRITTEN, "buffer-written", WARNING, "a receive or read buffer was written while posted", \
      "Prepare a buffer before posting it, and leave it alone until its completion.") \
    X(EARLY_READ, "early-read", WARNING, "a receive or read buffer was read before its completion", \
      "Read a buffer only between its completion and its next post.") \
    X(DMA_RACE, "dma-race", WARNING, "nothing orders a device's access to memory and another access", \
      "Poll the completion before you tell the peer, finish with a buffer before you give it back, or fence.") \
    X(BUFFER_UNMAPPED, "buffer-unmapped", WARNING, "a buffer was unmapped while posted", \
      "Flush or destroy the QP before freeing its buffers.") \
    X(BUFFER_DEREGISTERED, "buffer-deregistered", WARNING, "a buffer was deregistered while posted", \
      "Flush or destroy the QP before deregistering its buffers.") \
    X(STALE_REGISTRATION, "stale-registration", ERROR, "a registration outlived its mapping", \
      "Deregister before munmap or free, and drop the range from any cache of registrations.") \
    X(DMABUF_OFFSET, "dmabuf-offset", WARNING, "a dma-buf region covers other memory than its iova maps", \
      "Give ibv_reg_dmabuf_mr the buffer's offset within the whole allocation that the dma-buf exports.") \
    X(CM_EVENT_AFTER_ACK, "cm-event-after-ack", ERROR, "a CM event was used after rdma_ack_cm_event", \
      "Copy the event's fields and its private data before acknowledging it.") \
    X(USE_AFTER_DESTROY, "use-after-destroy", ERROR, "an object was used after it was destroyed", \
      "Destroy an object only when no thread, list or unhandled completion refers to it.") \
    X(SEND_QUEUE_ONLY_FILLS, "send-queue-only-fills", WARNING, "a send queue is full of unsignalled requests", \
      "Signal at least one request in every max_send_wr, and poll its completion.") \
    X(CQ_OVERRUN, "cq-overrun", WARNING, "a completion found its CQ full", \
      "Size the CQ for all the queues that feed it together.") \
    X(POST_AFTER_ERROR, "post-after-error", WARNING, "sends are posted on after an error completion", \
      "Check wc.status. After an error, reset and reconnect the QP, or give it up.") \
    X(WORK_DISCARDED, "work-discarded", WARNING, "a QP was reset or destroyed with work outstanding", \
      "Move the QP to ERR and poll the flushed work first; after a reset, post the receives again.") \
    X(STALE_MESSAGE, "stale-message", WARNING, "a message came from an earlier life of the connection", \
      "Start each connection from a fresh, random PSN.") \
    X(RELAXED_ORDER, "relaxed-order", NOTE, "a write was overtaken, in a region that allows it", \
      "Wait for a receive completion and not for a flag, or register without IBV_ACCESS_RELAXED_ORDERING.") \
    X(INHERITED_REGION, "inherited-region", NOTE, "a child of fork uses a region of its parent's", \
      "Fork first, and then open the device and register memory in the child.") \
    X(BUFFER_REUSED, "buffer-reused", NOTE, "a buffer was offered again before the peer had read it", \
      "Reuse a buffer only after the peer's reply, or once its key is invalid; a timeout is not enough.") \
    X(UNDEFINED_GRH, "undefined-grh", NOTE, "the undefined half of a datagram's GRH was read", \
      "Tell IPv4 from IPv6 by the type of the local GID, or use ibv_create_ah_from_wc.") \
    X(EVENT_FOR_OTHER_CQ, "event-for-other-cq", NOTE, "the CQ that a completion event named was not polled", \
      "Poll the CQ that ibv_get_cq_event gives, and wait on if the awaited completion has not come.") \
    X(LEAK, "leak", NOTE, "objects still existed when the process ended", \
      "Destroy them, if the code is to serve in a process that lives on.") \
    /* What a passing run hides */ \
    X(GROWING_LEAK, "growing-leak", WARNING, "each connection leaves an object behind", \
      "Destroy it when its connection ends, or a process that lives on will run out.") \
    X(RNR_WAIT, "rnr-wait", NOTE, "messages waited for the RNR timer", \
      "Keep more receives posted than the peer may send, or set a shorter min_rnr_timer at the receiver.") \
    X(RETRANSMISSION, "retransmission", NOTE, "requests got through only when they were sent again", \
      "Send only once the peer is in RTR, and keep bursts within what the network carries.") \
    X(CONNECT_RESENT, "connect-resent", WARNING, "a connect request found the listener's backlog full", \
      "Give rdma_listen a larger backlog, or fetch and answer its requests sooner.") \
    X(NO_RETRIES, "no-retries", WARNING, "a QP sends with a retry count of 0", \
      "Set retry_cnt and rnr_retry (retry_count and rnr_retry_count with rdma_cm); 7 is usual.") \
    X(CONNECTX_REFUSES, "connectx-refuses", WARNING, "a call works here, and would fail on a ConnectX", \
      "Stay within what the card allows, or handle the error; --profile connectx shows the failure.") \
    /* Causes of hangs */ \
    X(UNREAD_EVENT, "unread-event", NOTE, "an event waits that no thread reads", \
      "Watch every event descriptor; with edge-triggered epoll, read each until EAGAIN.") \
    X(MISSED_COMPLETION, "missed-completion", WARNING, "a thread sleeps while an armed CQ holds entries", \
      "After ibv_req_notify_cq, poll each CQ until it is empty, and only then sleep.") \
    X(CQ_NOT_ARMED, "cq-not-armed", WARNING, "a thread sleeps on a channel whose CQ is not armed", \
      "Call ibv_req_notify_cq before the first wait, and again after each event.") \
    X(UNACKED_EVENT, "unacked-event", ERROR, "a destroy waits for an event to be acknowledged", \
      "Acknowledge every event once, on the object that it came from, on error paths too.") \
    X(ENDLESS_RNR, "endless-rnr", WARNING, "a message waits for a receive that is never posted", \
      "Post a receive for every message that the peer sends.") \
    X(NOTHING_SIGNALLED, "nothing-signalled", NOTE, "a thread waits for the completion of unsignalled work", \
      "Set IBV_SEND_SIGNALED on a request whose completion is awaited, or sq_sig_all.") \
    X(EVENT_NEVER_COMES, "event-never-comes", NOTE, "a thread waits for a last-WQE event that is not sent", \
      "Bound the wait for IBV_EVENT_QP_LAST_WQE_REACHED, since some devices do not send it.") \
    X(ENDLESS_SPIN, "endless-spin", NOTE, "a thread spins on memory that nobody will write", \
      "See that someone writes the word for every wait, and give the loop a deadline.") \
    X(DEADLOCK, "deadlock", ERROR, "threads wait on each other", \
      "Take locks in one order, and wake every waiter on error paths too.") \
    /* The run */ \
    X(INJECTED_FAULT, "injected-fault", NOTE, "a rule fired; its effects are listed under it", "") \
    X(MISHANDLED_FAULT, "mishandled-fault", NOTE, "a program crashed or hung over an injected fault", \
      "Check every result and completion status, watch for disconnects, and give each wait a deadline.") \
    X(CRASH, "crash", NOTE, "where a process aborted or made a bad access", "") \
    X(SANITIZER_REPORT, "sanitizer-report", ERROR, "ASan or UBSan reported an error", "") \
    X(FAILED_STEP, "failed-step", ERROR, "a step of a cluster test failed an assertion", "") \
    X(EXIT, "exit", NOTE, "where a process exited with a status other than 0", "") \
    X(HANG, "hang", ERROR, "what each thread waits on, and what each QP has outstanding", "") \
    X(TIMEOUT, "timeout", ERROR, "the same, at a time limit", "") \
    X(UNFIRED_RULE, "unfired-rule", ERROR, "a rule without `optional` never had its effect", "") \
    X(STRAY_WRITE, "stray-write", ERROR, "the program overwrote memory that it shares with rdmasim", "") \
    X(UNSEEN, "unseen", WARNING, "something that a recording of a real device does not show", "") \
    X(UNSUPPORTED, "unsupported", WARNING, "a system call, verb or option that the simulator lacks", \
      "A pass does not cover what depends on it. Test that part on a real device.")
/* clang-format on */

enum check {
#define X(id, ...) CHECK_##id,
    CHECK_KINDS(X) CHECKS
#undef X
};

/* Such a finding says how the run failed, and not why. */
static inline bool is_only_a_symptom(enum check kind)
{
    return kind == CHECK_CRASH || kind == CHECK_FAILED_STEP || kind == CHECK_EXIT ||
           kind == CHECK_HANG || kind == CHECK_TIMEOUT;
}

struct check_kind {
    const char *name;
    enum severity severity;
    const char *meaning, *remedy;
};

extern const struct check_kind check_kinds[CHECKS];
extern const char *const severity_names[SEVERITIES];

#endif
