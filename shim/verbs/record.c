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
    if (!simulated)
        return;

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

const char *gid_text(const union ibv_gid *gid, char text[ADDRESS_TEXT_BYTES])
{
    return inet_ntop(AF_INET6, gid, text, ADDRESS_TEXT_BYTES);
}
