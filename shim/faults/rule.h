/* Fault rules, `KIND [KEY=VALUE]...`: what kinds there are, how a rule reads, what it matches. */
#ifndef SHIM_FAULTS_RULE_H
#define SHIM_FAULTS_RULE_H

#include "shim/faults/words.h"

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
    KEY_OPTIONAL,
    RULE_KEYS
};

enum rule_op { OP_SEND, OP_RECV, OP_WRITE, OP_READ, OP_ATOMIC, OP_OTHER };

/* What a kind of fault strikes. */
enum fault_target { TARGET_WORK, TARGET_HOST };

#define OPS_ALL 0x3fU
#define OPS_DATA (OPS_ALL & ~(1U << OP_OTHER))
#define OPS_REQUESTS (OPS_DATA & ~(1U << OP_RECV))

/* How a kind reads `for=`: as the time after `at=` in which it matches, or as how long it lasts. */
enum fault_span { SPAN_WINDOW, SPAN_EFFECT, SPAN_NONE };

/* clang-format off */
#define FAULT_KINDS(X) \
    X(DROP_COMPLETION, "drop-completion", TARGET_WORK, OPS_ALL, SPAN_WINDOW, \
      "the work is done, and its completion never shows") \
    X(STALE_BUFFER, "stale-buffer", TARGET_WORK, OPS_DATA, SPAN_EFFECT, \
      "the completion says success, while the destination holds its earlier bytes (for `for=`, " \
      "or for good)") \
    X(TIMEOUT, "timeout", TARGET_WORK, OPS_REQUESTS, SPAN_WINDOW, \
      "the request of an RC QP is never delivered, and ends in IBV_WC_RETRY_EXC_ERR whatever the " \
      "retry settings; the QP fails, and the rest is flushed") \
    X(PORT_DOWN, "port-down", TARGET_HOST, 0, SPAN_EFFECT, \
      "the host's ports go down at `at=` (for `for=`, or for good), with IBV_EVENT_PORT_ERR and " \
      "IBV_EVENT_PORT_ACTIVE") \
    X(DEVICE_REMOVED, "device-removed", TARGET_HOST, 0, SPAN_NONE, \
      "the host's devices go at `at=`: IBV_EVENT_DEVICE_FATAL and RDMA_CM_EVENT_DEVICE_REMOVAL " \
      "come, work is flushed, and later calls give EIO")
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
    unsigned ops;
    enum fault_span span;
    const char *help;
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
    uint64_t at_ns, for_ns;
};

static inline bool rule_says(const struct rule *rule, enum rule_key key)
{
    return rule->given >> key & 1;
}

bool rule_parse(const char *text, struct rule *rule, struct problem *problem);

/* Something that a rule might strike. */
struct subject {
    enum fault_target target;
    uint32_t host, qp, call;
    enum rule_op op;
    uint64_t size, time_ns;
};

enum rule_op rule_op_of(uint32_t wr_opcode);

/* `seen` counts this rule's matches on the subject's host; `stream` is the rule's own, for p=. */
bool rule_strikes(const struct rule *rule, const struct subject *subject, uint64_t *seen,
                  uint64_t stream);

#endif
