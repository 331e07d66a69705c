/* Reaching the real libraries, and where events go. */
#include <arpa/inet.h>

#include "shim/base/stack.h"
#include "shim/base/symbols.h"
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

static void put_in_outbox(const struct event *event)
{
    char bytes[sizeof(event->fields) + EVENT_MAX_TEXT + 1];
    char *end = mempcpy(bytes, event->fields, event->count * sizeof(uint64_t));

    if (event->text)
        end = mempcpy(end, event->text, strnlen(event->text, EVENT_MAX_TEXT));
    *end++ = '\0';
    outbox_put((struct record){RECORD_EVENT, .stack = event->stack, .context = event->context,
                               .subject = event->kind, .detail = event->count},
               bytes, (size_t)(end - bytes));
    if (shared->stop_count && event->kind == shared->stop_kind &&
        shared->running_thread == shared->stop_thread && !--shared->stop_count)
        RAW(SYS_tgkill, RAW(SYS_getpid), RAW(SYS_gettid), SIGSTOP);
}

static THREAD_LOCAL struct {
    uint64_t keys[4];
    size_t count;
} repeats;

static void emit(struct event *event)
{
    event->context = current.context;
    if (simulated) {
        event->stack = stack_of_call(put_in_outbox);
        put_in_outbox(event);
    } else {
        trace_append(event);
    }
}

void record(struct event *event)
{
    repeats.count = 0;
    emit(event);
}

static void take_stack(void *event)
{
    ((struct event *)event)->stack = stack_from_here(put_in_outbox);
}

void record_here(struct event *event)
{
    self->observing = is_observation(event);
    attempt(take_stack, event);
    put_in_outbox(event);
    self->observing = false;
}

void record_once(struct event *event)
{
    uint64_t key = hash64(hash64(current.call, event->fields[0]), event->fields[1]);

    for (size_t i = 0; i < repeats.count; i++)
        if (repeats.keys[i] == key)
            return;
    if (repeats.count == COUNT(repeats.keys) && event->kind == EVENT_call_begun)
        return;
    repeats.count -= repeats.count == COUNT(repeats.keys);
    repeats.keys[repeats.count++] = key;
    emit(event);
}

void record_begun(uint64_t object)
{
    record_once(EVENT(call_begun, event_rows[current.call].name, .object = object));
}

int injected_error(struct match_context subject, uint32_t qpn)
{
    if (simulated)
        return shared->may_fail[current.call]
                   ? (int)turn_park((struct request){.kind = REQUEST_FAULT,
                                                     .args = {subject.op, subject.size, qpn}})
                         .value
                   : 0;
    subject.call = current.call;

    const struct rule *rule = real.rule_count ? real_rules_on(FAULT_FAIL_CALL, subject) : NULL;

    return rule ? (int)rule->outcome : 0;
}

int injected_call_error(void)
{
    int error = injected_error((struct match_context){0}, 0);

    if (error && current.call != EVENT_ibv_poll_cq)
        record(&(struct event){.kind = current.call, .count = 1, .fields = {(uint64_t)error}});
    if (error)
        errno = error;
    return error;
}

const char *gid_text(const union ibv_gid *gid, char text[ADDRESS_TEXT_BYTES])
{
    return inet_ntop(AF_INET6, gid, text, ADDRESS_TEXT_BYTES);
}
