/* Fault rules, `KIND [KEY=VALUE]...`: what kinds there are, how a rule reads, what it matches. */
#ifndef TRACES_RULES_RULE_H
#define TRACES_RULES_RULE_H

#include <infiniband/verbs.h>

#include "traces/base/parse.h"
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
    RULE_KEYS
};

/* What a kind of fault strikes. A step is one that the kind itself names, such as a connect. */
enum fault_target { TARGET_WORK, TARGET_CALL, TARGET_STEP, TARGET_PACKET, TARGET_HOST };

enum backend { BACKEND_SIM, BACKEND_RXE, BACKEND_DEVICE, BACKEND_BARE, BACKENDS };

#define BIT(number) (1U << (number))

#define OPS_ALL 0x3fU
#define OPS_DATA (OPS_ALL & ~BIT(OP_OTHER))
#define OPS_REQUESTS (OPS_DATA & ~BIT(OP_RECV))
#define OPS_OUTGOING (BIT(OP_SEND) | BIT(OP_WRITE))

#define IN_SIM BIT(BACKEND_SIM)
#define IN_LAB (IN_SIM | BIT(BACKEND_RXE))
#define IN_RUNS (IN_LAB | BIT(BACKEND_DEVICE))
#define ANYWHERE (IN_RUNS | BIT(BACKEND_BARE))

/* How a kind reads `for=`: as the time after `at=` in which it matches, or as how long it lasts. */
enum fault_span { SPAN_WINDOW, SPAN_EFFECT, SPAN_NONE };

/* clang-format off */
/* Name, target, where it works, what it does; then whatever else of struct fault_kind it needs. */
#define FAULT_KINDS(X) \
    X(DROP_COMPLETION, "drop-completion", TARGET_WORK, ANYWHERE, \
      "the work is done, and its completion never shows", .ops = OPS_ALL) \
    X(DELAY_COMPLETION, "delay-completion", TARGET_WORK, ANYWHERE, \
      "the completion, and those behind it in its CQ, show `for=` late", \
      .ops = OPS_ALL, .span = SPAN_EFFECT, .needs = BIT(KEY_FOR)) \
    X(DUPLICATE_COMPLETION, "duplicate-completion", TARGET_WORK, ANYWHERE, \
      "the completion shows twice", .ops = OPS_ALL) \
    X(ERROR_COMPLETION, "error-completion", TARGET_WORK, ANYWHERE, \
      "the request is not carried out and ends in `status=`; the QP fails, and the rest is flushed", \
      .ops = OPS_DATA, .needs = BIT(KEY_STATUS)) \
    X(CQ_OVERRUN, "cq-overrun", TARGET_WORK, IN_SIM, \
      "the completion finds its CQ full: IBV_EVENT_CQ_ERR comes, and the QP fails", .ops = OPS_ALL) \
    X(LOST_NOTIFICATION, "lost-notification", TARGET_STEP, ANYWHERE, \
      "a call of ibv_req_notify_cq succeeds, and its event never comes") \
    X(SPURIOUS_NOTIFICATION, "spurious-notification", TARGET_STEP, IN_SIM, \
      "a call of ibv_req_notify_cq brings an event at once, with no completion behind it") \
    X(STALE_BUFFER, "stale-buffer", TARGET_WORK, ANYWHERE, \
      "the completion says success, while the destination holds its earlier bytes (for `for=`, " \
      "or for good)", .ops = OPS_DATA, .span = SPAN_EFFECT) \
    X(TORN_BUFFER, "torn-buffer", TARGET_WORK, ANYWHERE, \
      "the same for the second half of the message alone", .ops = OPS_DATA, .span = SPAN_EFFECT) \
    X(CORRUPT_BUFFER, "corrupt-buffer", TARGET_WORK, ANYWHERE, \
      "the completion says success, and the message's first byte arrives inverted", \
      .ops = OPS_DATA) \
    X(LATE_READ, "late-read", TARGET_WORK, IN_SIM, \
      "the device reads the send buffer only `for=` after the post", \
      .ops = OPS_OUTGOING, .span = SPAN_EFFECT, .needs = BIT(KEY_FOR)) \
    X(TIMEOUT, "timeout", TARGET_WORK, ANYWHERE, \
      "the request is never delivered, and ends in IBV_WC_RETRY_EXC_ERR whatever the retry " \
      "settings; the QP fails, and the rest is flushed", .ops = OPS_REQUESTS) \
    X(RNR_TIMEOUT, "rnr-timeout", TARGET_WORK, ANYWHERE, \
      "the same with IBV_WC_RNR_RETRY_EXC_ERR, as if the peer had no receive posted", \
      .ops = BIT(OP_SEND), .needs_rc = true) \
    X(ADDR_TIMEOUT, "addr-timeout", TARGET_STEP, IN_SIM, \
      "an rdma_resolve_addr ends in RDMA_CM_EVENT_ADDR_ERROR when its time is up") \
    X(ROUTE_TIMEOUT, "route-timeout", TARGET_STEP, IN_SIM, \
      "an rdma_resolve_route ends in RDMA_CM_EVENT_ROUTE_ERROR when its time is up") \
    X(CONNECT_TIMEOUT, "connect-timeout", TARGET_STEP, IN_SIM, \
      "an rdma_connect never reaches the peer, and ends in RDMA_CM_EVENT_UNREACHABLE") \
    X(CM_REJECT, "cm-reject", TARGET_STEP, IN_SIM, \
      "an rdma_connect is rejected with status 28; the listener sees nothing") \
    X(CM_DISCONNECT, "cm-disconnect", TARGET_HOST, IN_SIM, \
      "the host's connections end: both sides get RDMA_CM_EVENT_DISCONNECTED", .span = SPAN_NONE) \
    X(FAIL_CALL, "fail-call", TARGET_CALL, ANYWHERE, \
      "`call=` is not made, and fails with `errno=` by its own convention", \
      .needs = BIT(KEY_CALL) | BIT(KEY_ERRNO)) \
    X(PACKET_LOSS, "packet-loss", TARGET_PACKET, IN_LAB, "the packet is lost") \
    X(PACKET_DELAY, "packet-delay", TARGET_PACKET, IN_LAB, \
      "the packet is held up `by=`, and so are those behind it", .needs = BIT(KEY_BY)) \
    X(PACKET_REORDER, "packet-reorder", TARGET_PACKET, IN_LAB, \
      "the packet is held up `by=`, and those behind it pass", .needs = BIT(KEY_BY)) \
    X(PACKET_DUPLICATE, "packet-duplicate", TARGET_PACKET, IN_LAB, "the packet arrives twice") \
    X(PARTITION, "partition", TARGET_HOST, IN_LAB, \
      "nothing passes between the host and the others, or just `to=` (for `for=`, or for good)", \
      .span = SPAN_EFFECT, .takes = BIT(KEY_TO)) \
    X(PORT_DOWN, "port-down", TARGET_HOST, IN_LAB, \
      "the host's ports go down (for `for=`, or for good), with IBV_EVENT_PORT_ERR and " \
      "IBV_EVENT_PORT_ACTIVE", .span = SPAN_EFFECT) \
    X(KILL, "kill", TARGET_HOST, IN_RUNS, \
      "the host's processes get SIGKILL; its kernel closes their connections", .span = SPAN_NONE) \
    X(PAUSE, "pause", TARGET_HOST, IN_RUNS, \
      "the host's processes stand still for `for=`, while its device goes on", \
      .span = SPAN_EFFECT, .needs = BIT(KEY_FOR)) \
    X(HOST_LOST, "host-lost", TARGET_HOST, IN_LAB, \
      "the host stops and falls silent; nobody is told", .span = SPAN_NONE) \
    X(DEVICE_REMOVED, "device-removed", TARGET_HOST, IN_SIM, \
      "IBV_EVENT_DEVICE_FATAL and RDMA_CM_EVENT_DEVICE_REMOVAL come, work is flushed, and later " \
      "calls give EIO", .span = SPAN_NONE) \
    X(DEVICE_FATAL, "device-fatal", TARGET_HOST, IN_SIM, \
      "IBV_EVENT_DEVICE_FATAL comes and every QP fails; the device can then be used anew", \
      .span = SPAN_NONE) \
    X(GID_CHANGE, "gid-change", TARGET_HOST, IN_SIM, \
      "each GID moves up one index, with IBV_EVENT_GID_CHANGE", .span = SPAN_NONE)
/* clang-format on */

enum fault {
#define X(id, ...) FAULT_##id,
    FAULT_KINDS(X)
#undef X
        FAULTS
};

struct fault_kind {
    const char *name;
    enum fault_target target;
    unsigned backends;
    const char *help;
    unsigned ops;
    enum fault_span span;
    unsigned needs, takes; /* keys, beyond those of its target */
    bool needs_rc;
};

extern const struct fault_kind fault_kinds[FAULTS];

enum { MAX_RULES = 64, RULE_TEXT_BYTES = 256, MAX_HOSTS = 4000 };

struct rule {
    char text[RULE_TEXT_BYTES];
    enum fault fault;
    unsigned given; /* a bit for each key that was written */
    unsigned ops;
    uint64_t host, qp, call; /* 0: any. A call is an event kind. */
    uint64_t size_min, size_max;
    uint64_t first, last, step;
    uint64_t chance; /* in billionths */
    uint64_t at_ns, for_ns, by_ns;
    uint64_t to;      /* a host; 0: any */
    uint64_t outcome; /* an errno, or a completion's status */
};

static inline bool rule_has_key(const struct rule *rule, enum rule_key key)
{
    return rule->given >> key & 1;
}

bool parse_host(const char *text, uint64_t *host, struct errbuf *err); /* N or hostN */
bool rule_parse(const char *text, struct rule *rule, struct errbuf *err);

/* Where rules are given as one text, they are joined by semicolons. It is taken apart in place. */
bool rules_parse(char *text, struct rule rules[MAX_RULES], size_t *count, struct errbuf *err);

extern const char *const backend_names[BACKENDS];

bool rule_works_on(const struct rule *rule, enum backend backend, struct errbuf *err);

/* Something that a rule might strike. */
struct match_context {
    uint32_t host, to, qp, call;
    bool reliable;
    enum op op;
    uint64_t size, time_ns;
};

enum hits fault_hits(enum fault fault);

/* Whether the fault is one of those that change what arrives. */
static inline bool is_data_fault(enum fault fault)
{
    return fault == FAULT_STALE_BUFFER || fault == FAULT_TORN_BUFFER ||
           fault == FAULT_CORRUPT_BUFFER;
}

/* What the wire does to one packet. */
struct packet_verdict {
    uint64_t delay_ns;   /* holds up those behind it too */
    uint64_t reorder_ns; /* lets those behind it pass */
    uint64_t cm_ns;      /* lets all pass but the connection manager's */
    bool lost, duplicated;
    bool recoverable; /* the loss must not end the connection */
};

/* The rules that struck one work request, by kind of fault. */
struct wr_faults {
    const struct rule *rules[FAULTS];
};

void wr_faults_add(struct wr_faults *effects, const struct rule *rule,
                   bool *any /* starts false */);
const struct rule *wr_data_fault(const struct wr_faults *effects); /* or NULL */

/* The rule that makes the request fail, and with which status; or NULL. */
const struct rule *wr_failure_fault(const struct wr_faults *effects, enum ibv_wc_status *status);

/* How many of a message's bytes a spoiler lets through in time. */
uint64_t bytes_in_time(const struct rule *data_fault, uint64_t length);

/* The rules of a run, or of a bare preload. The seed feeds p=. */
struct rule_set {
    const struct rule *rules;
    size_t count;
    uint64_t seed;
};

/* One host's counts for each rule. Its processes may share them, so they are updated atomically. */
struct rule_counts {
    uint64_t seen[MAX_RULES];    /* what its selectors matched, which when= counts */
    uint64_t matched[MAX_RULES]; /* those of them that when= and p= took */
    uint64_t fired[MAX_RULES];   /* those whose effect happened; the caller counts these */
};

/*
 * The one matcher, for every backend. Each call counts against every rule of its kind.
 * The first fills in `faults` and returns true if any rule takes the WR. The second returns the
 * first rule for that fault which matches, or NULL.
 */
bool rules_match_wr(const struct rule_set *set, struct rule_counts *counts,
                    const struct match_context *context, struct wr_faults *faults);
const struct rule *rules_match(const struct rule_set *set, struct rule_counts *counts,
                               enum fault fault, const struct match_context *context);

/* `seen` counts this rule's matches on the context's host; `stream` is the rule's own, for p=. */
bool rule_matches(const struct rule *rule, const struct match_context *context, uint64_t *seen,
                  uint64_t stream);

#endif
