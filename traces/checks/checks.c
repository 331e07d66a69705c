#include "traces/checks/checks.h"

#include <infiniband/verbs.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>

#include "traces/names.h"

enum { MESSAGE_BYTES = 400 };

/* Flushes only follow from another error, or from an orderly shutdown. */
static bool error_completion(const struct event *event, char *message)
{
    enum { CQ, QPN, WR_ID, STATUS };
    uint64_t status = event->fields[STATUS];
    const char *name = value_name("status", status);

    if (status == IBV_WC_SUCCESS || status == IBV_WC_WR_FLUSH_ERR)
        return false;
    snprintf(message, MESSAGE_BYTES,
             "request 0x%" PRIx64 " on QP 0x%" PRIx64 " ended in IBV_WC_%s (%" PRIu64 ")",
             event->fields[WR_ID], event->fields[QPN], name ? name : "?", status);
    return true;
}

static bool qp_failed(const struct event *event, char *message)
{
    snprintf(message, MESSAGE_BYTES, "QP 0x%" PRIx64 " failed: %s", event->fields[0],
             event->text ? event->text : "no reason is known");
    return true;
}

static bool cq_overrun(const struct event *event, char *message)
{
    snprintf(message, MESSAGE_BYTES, "a CQ of %" PRIu64 " entries was full when another came",
             event->fields[0]);
    return true;
}

static const struct {
    const char *kind;
    enum severity severity;
    bool (*judge)(const struct event *, char *message);
} checks[EVENT_KINDS] = {
    [EVENT_ibv_poll_cq] = {"error-completion", SEVERITY_NOTE, error_completion},
    [EVENT_qp_failed] = {"qp-failed", SEVERITY_NOTE, qp_failed},
    [EVENT_cq_overrun] = {"cq-overrun", SEVERITY_WARNING, cq_overrun},
};

void checks_read(const struct event *event, uint64_t number, void (*report)(const struct finding *))
{
    char what[MESSAGE_BYTES], message[MESSAGE_BYTES + 40];

    if (!checks[event->kind].judge || !checks[event->kind].judge(event, what))
        return;
    snprintf(message, sizeof(message), "%s, at event %" PRIu64, what, number);
    report(&(struct finding){checks[event->kind].kind, checks[event->kind].severity, event->host,
                             message, event->site});
}
