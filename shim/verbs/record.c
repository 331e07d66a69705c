/* Reaching the real libraries, and where events go. */
#include <arpa/inet.h>

#include "shim/process/process.h"
#include "shim/symbols.h"
#include "shim/verbs/verbs.h"

/* Never kept: a program may unload the library and load it again elsewhere. */
void *verbs_symbol(const char *name)
{
    return library_symbol(starts_with(name, "rdma_") ? "librdmacm" : "libibverbs", name);
}

void *real_function(const char *name)
{
    void *function = verbs_symbol(name);

    if (!function)
        give_up("the program calls %s, but no loaded RDMA library has it", name);
    return function;
}

void record(const struct event *event)
{
    if (!simulated) {
        trace_append(event);
        return;
    }

    size_t field_bytes = event->count * sizeof(uint64_t);
    size_t text_bytes = event->text ? strnlen(event->text, EVENT_MAX_TEXT) : 0;
    char *bytes =
        outbox_reserve(RECORD_EVENT, event->kind, event->count, field_bytes + text_bytes + 1);

    bytes = mempcpy(bytes, event->fields, field_bytes);
    if (text_bytes)
        memcpy(bytes, event->text, text_bytes);
    bytes[text_bytes] = '\0';
    outbox_commit();
}

int injected_error(struct subject subject, uint32_t qpn)
{
    if (simulated)
        return shared->may_fail[current_call]
                   ? (int)turn_park((struct request){.kind = REQUEST_FAULT,
                                                     .args = {subject.op, subject.size, qpn}})
                         .value
                   : 0;
    subject.call = current_call;

    const struct rule *rule = real.rule_count ? real_rules_on(FAULT_FAIL_CALL, subject) : NULL;

    return rule ? (int)rule->outcome : 0;
}

int injected_call_error(void)
{
    int error = injected_error((struct subject){0}, 0);

    if (error && current_call != EVENT_ibv_poll_cq)
        record(&(struct event){.kind = current_call, .count = 1, .fields = {(uint64_t)error}});
    if (error)
        errno = error;
    return error;
}

const char *gid_text(const union ibv_gid *gid, char text[ADDRESS_TEXT_BYTES])
{
    return inet_ntop(AF_INET6, gid, text, ADDRESS_TEXT_BYTES);
}
