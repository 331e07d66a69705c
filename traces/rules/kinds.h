/*
 * The kinds of fault. Everything about a kind that more than one backend needs is in its row, and
 * the parser, the help and the manual are made from the rows. Their order is that of the help, and
 * has no other meaning. A switch over `enum fault` has no default, so the compiler finds each place
 * that a new kind must reach.
 */
#ifndef TRACES_RULES_KINDS_H
#define TRACES_RULES_KINDS_H

#include "traces/event.h"
#include "traces/opcodes.h"

enum rule_key {
    KEY_HOST,
    KEY_QP,
    KEY_OP,
    KEY_CALL,
    KEY_SIZE,
    KEY_WHEN,
    KEY_P,
    KEY_AT,
    KEY_FOR,
    KEY_TO,
    KEY_BY,
    KEY_ERRNO,
    KEY_STATUS,
    KEY_OPTIONAL,
    KEY_DEVICE,
    KEY_PORT,
    KEY_DIRECTION,
    KEY_SPEED,
    RULE_KEYS
};

/* What a rule of this kind is matched against. */
enum fault_target {
    TARGET_WR,   /* each posted WR */
    TARGET_CALL, /* the call that call= names */
    TARGET_STEP, /* an operation that the kind itself implies, such as a connect */
    TARGET_PACKET,
    TARGET_HOST, /* nothing: it fires at its at= */
};

/* BACKEND_BARE is the preload by itself, with no `rdmasim run` above it. */
enum backend { BACKEND_SIM, BACKEND_RXE, BACKEND_DEVICE, BACKEND_BARE, BACKENDS };

extern const char *const backend_names[BACKENDS];

#define BIT(number) (1U << (number))

_Static_assert(RULE_KEYS <= 32, "a set of keys is an unsigned");

#define KEYS_OF_PORT (BIT(KEY_DEVICE) | BIT(KEY_PORT))

/* Sets of `enum op`. */
#define OPS_DATA (OPS_REQUESTS | BIT(OP_RECV))
#define OPS_ALL (OPS_DATA | BIT(OP_OTHER))
#define OPS_OUTGOING (BIT(OP_SEND) | BIT(OP_WRITE))
#define OPS_REQUESTS (OPS_OUTGOING | BIT(OP_READ) | BIT(OP_ATOMIC))

/* Sets of `enum backend`. */
#define IN_SIM BIT(BACKEND_SIM)
#define IN_LAB (IN_SIM | BIT(BACKEND_RXE))
#define IN_RUNS (IN_LAB | BIT(BACKEND_DEVICE))
#define IN_ALL_BACKENDS (IN_RUNS | BIT(BACKEND_BARE))

/* What for= means. */
enum fault_span {
    SPAN_WINDOW, /* the time after at= in which the rule matches */
    SPAN_EFFECT, /* how long the fault lasts */
    SPAN_NONE,   /* it is not allowed */
};

/* Which bytes of a message a data fault keeps from arriving by the time of the completion. */
enum late_part { LATE_NONE, LATE_SECOND_HALF, LATE_ALL };

struct fault_kind {
    const char *name;
    enum fault_target target;
    enum hits hits; /* recorded in its `fault` events */
    unsigned backends;
    const char *help;
    unsigned ops; /* what op= may select, and its default; 0: no restriction */
    enum fault_span span;
    unsigned needs, takes; /* required and optional keys, beyond those of its target */
    bool needs_rc;         /* it matches only on a reliable QP */
    bool is_data_fault;    /* it changes what arrives, while the completion says success */
    enum late_part late;
    bool fails_wr;             /* the WR is not carried out, and completes with an error */
    enum ibv_wc_status status; /* that error, unless the rule gives status= */
    unsigned precedence; /* of a WR's data faults, and of those that fail it, the highest wins */
};

/* clang-format off */
/* The first five members of struct fault_kind in order, and then any others by name. */
#define FAULT_KINDS(X) \
    X(DROP_COMPLETION, "drop-completion", TARGET_WR, HITS_COMPLETION, IN_ALL_BACKENDS, \
      "the work is done, and its completion never shows", .ops = OPS_ALL) \
    X(DELAY_COMPLETION, "delay-completion", TARGET_WR, HITS_COMPLETION, IN_ALL_BACKENDS, \
      "the completion, and those behind it in its CQ, show `for=` late", \
      .ops = OPS_ALL, .span = SPAN_EFFECT, .needs = BIT(KEY_FOR)) \
    X(DUPLICATE_COMPLETION, "duplicate-completion", TARGET_WR, HITS_COMPLETION, IN_ALL_BACKENDS, \
      "the completion shows twice", .ops = OPS_ALL) \
    X(ERROR_COMPLETION, "error-completion", TARGET_WR, HITS_WR, IN_ALL_BACKENDS, \
      "the request is not carried out and ends in `status=`; the QP fails, and the rest is " \
      "flushed", .ops = OPS_DATA, .needs = BIT(KEY_STATUS), .fails_wr = true) \
    X(CQ_OVERRUN, "cq-overrun", TARGET_WR, HITS_WR, IN_SIM, \
      "the completion finds its CQ full: IBV_EVENT_CQ_ERR comes, and the QP fails", \
      .ops = OPS_ALL) \
    X(LOST_NOTIFICATION, "lost-notification", TARGET_STEP, HITS_COMPLETION, IN_ALL_BACKENDS, \
      "a call of ibv_req_notify_cq succeeds, and its event never comes", \
      .takes = BIT(KEY_DEVICE)) \
    X(SPURIOUS_NOTIFICATION, "spurious-notification", TARGET_STEP, HITS_COMPLETION, IN_SIM, \
      "a call of ibv_req_notify_cq brings an event at once, with no completion behind it", \
      .takes = BIT(KEY_DEVICE)) \
    X(STALE_BUFFER, "stale-buffer", TARGET_WR, HITS_DATA, IN_ALL_BACKENDS, \
      "the completion says success, while the destination holds its earlier bytes (for `for=`, " \
      "or for good)", .ops = OPS_DATA, .span = SPAN_EFFECT, \
      .is_data_fault = true, .late = LATE_ALL, .precedence = 2) \
    X(TORN_BUFFER, "torn-buffer", TARGET_WR, HITS_DATA, IN_ALL_BACKENDS, \
      "the same for the second half of the message alone", .ops = OPS_DATA, .span = SPAN_EFFECT, \
      .is_data_fault = true, .late = LATE_SECOND_HALF, .precedence = 1) \
    X(CORRUPT_BUFFER, "corrupt-buffer", TARGET_WR, HITS_DATA, IN_ALL_BACKENDS, \
      "the completion says success, and the message's first byte arrives inverted", \
      .ops = OPS_DATA, .is_data_fault = true) \
    X(LATE_READ, "late-read", TARGET_WR, HITS_DATA, IN_SIM, \
      "the device reads the send buffer only `for=` after the post", \
      .ops = OPS_OUTGOING, .span = SPAN_EFFECT, .needs = BIT(KEY_FOR)) \
    X(TIMEOUT, "timeout", TARGET_WR, HITS_WR, IN_ALL_BACKENDS, \
      "the request is never delivered, and ends in IBV_WC_RETRY_EXC_ERR whatever the retry " \
      "settings; the QP fails, and the rest is flushed", .ops = OPS_REQUESTS, \
      .fails_wr = true, .status = IBV_WC_RETRY_EXC_ERR, .precedence = 2) \
    X(RNR_TIMEOUT, "rnr-timeout", TARGET_WR, HITS_WR, IN_ALL_BACKENDS, \
      "the same with IBV_WC_RNR_RETRY_EXC_ERR, as if the peer had no receive posted", \
      .ops = BIT(OP_SEND), .needs_rc = true, \
      .fails_wr = true, .status = IBV_WC_RNR_RETRY_EXC_ERR, .precedence = 1) \
    X(ADDR_TIMEOUT, "addr-timeout", TARGET_STEP, HITS_PATH, IN_SIM, \
      "an rdma_resolve_addr ends in RDMA_CM_EVENT_ADDR_ERROR when its time is up", \
      .takes = KEYS_OF_PORT) \
    X(ROUTE_TIMEOUT, "route-timeout", TARGET_STEP, HITS_PATH, IN_SIM, \
      "an rdma_resolve_route ends in RDMA_CM_EVENT_ROUTE_ERROR when its time is up", \
      .takes = KEYS_OF_PORT) \
    X(CONNECT_TIMEOUT, "connect-timeout", TARGET_STEP, HITS_PATH, IN_SIM, \
      "an rdma_connect never reaches the peer, and ends in RDMA_CM_EVENT_UNREACHABLE", \
      .takes = KEYS_OF_PORT) \
    X(CM_REJECT, "cm-reject", TARGET_STEP, HITS_PATH, IN_SIM, \
      "an rdma_connect is rejected with status 28; the listener sees nothing", \
      .takes = KEYS_OF_PORT) \
    X(CM_DISCONNECT, "cm-disconnect", TARGET_HOST, HITS_PATH, IN_SIM, \
      "the host's connections end: both sides get RDMA_CM_EVENT_DISCONNECTED", .span = SPAN_NONE) \
    X(FAIL_CALL, "fail-call", TARGET_CALL, HITS_CALL, IN_ALL_BACKENDS, \
      "`call=` is not made, and fails with `errno=` by its own convention", \
      .needs = BIT(KEY_CALL) | BIT(KEY_ERRNO)) \
    X(PACKET_LOSS, "packet-loss", TARGET_PACKET, HITS_PATH, IN_LAB, \
      "the packet is lost") \
    X(PACKET_DELAY, "packet-delay", TARGET_PACKET, HITS_PATH, IN_LAB, \
      "the packet is held up `by=`, and so are those behind it", .needs = BIT(KEY_BY)) \
    X(PACKET_REORDER, "packet-reorder", TARGET_PACKET, HITS_PATH, IN_LAB, \
      "the packet is held up `by=`, and those behind it pass", .needs = BIT(KEY_BY)) \
    X(PACKET_DUPLICATE, "packet-duplicate", TARGET_PACKET, HITS_PATH, IN_LAB, \
      "the packet arrives twice") \
    X(PARTITION, "partition", TARGET_HOST, HITS_PATH, IN_LAB, \
      "nothing passes between the host and the others, or just `to=` (for `for=`, or for good)", \
      .span = SPAN_EFFECT, .takes = BIT(KEY_TO) | BIT(KEY_DIRECTION) | KEYS_OF_PORT) \
    X(PORT_DOWN, "port-down", TARGET_HOST, HITS_PATH, IN_LAB, \
      "the host's ports go down (for `for=`, or for good), with IBV_EVENT_PORT_ERR and " \
      "IBV_EVENT_PORT_ACTIVE", .span = SPAN_EFFECT, .takes = KEYS_OF_PORT) \
    X(SLOW_LINK, "slow-link", TARGET_HOST, HITS_PATH, IN_SIM, \
      "the host's ports carry only `speed=` (for `for=`, or for good), and do not report it", \
      .span = SPAN_EFFECT, .needs = BIT(KEY_SPEED), .takes = KEYS_OF_PORT) \
    X(KILL, "kill", TARGET_HOST, HITS_PATH, IN_RUNS, \
      "the host's processes get SIGKILL; its kernel closes their connections", .span = SPAN_NONE) \
    X(PAUSE, "pause", TARGET_HOST, HITS_PATH, IN_RUNS, \
      "the host's processes stand still for `for=`, while its device goes on", \
      .span = SPAN_EFFECT, .needs = BIT(KEY_FOR)) \
    X(HOST_LOST, "host-lost", TARGET_HOST, HITS_PATH, IN_LAB, \
      "the host stops and falls silent; nobody is told", .span = SPAN_NONE) \
    X(DEVICE_REMOVED, "device-removed", TARGET_HOST, HITS_PATH, IN_SIM, \
      "IBV_EVENT_DEVICE_FATAL and RDMA_CM_EVENT_DEVICE_REMOVAL come, work is flushed, and later " \
      "calls give EIO", .span = SPAN_NONE, .takes = BIT(KEY_DEVICE)) \
    X(DEVICE_FATAL, "device-fatal", TARGET_HOST, HITS_PATH, IN_SIM, \
      "IBV_EVENT_DEVICE_FATAL comes and every QP fails; the device can then be used anew", \
      .span = SPAN_NONE, .takes = BIT(KEY_DEVICE)) \
    X(GID_CHANGE, "gid-change", TARGET_HOST, HITS_PATH, IN_SIM, \
      "each GID moves up one index, with IBV_EVENT_GID_CHANGE", .span = SPAN_NONE, \
      .takes = KEYS_OF_PORT)
/* clang-format on */

enum fault {
#define X(id, ...) FAULT_##id,
    FAULT_KINDS(X)
#undef X
        FAULTS
};

extern const struct fault_kind fault_kinds[FAULTS];

static inline enum hits fault_hits(enum fault fault)
{
    return fault_kinds[fault].hits;
}

static inline bool is_data_fault(enum fault fault)
{
    return fault_kinds[fault].is_data_fault;
}

#endif
