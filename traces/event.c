#include "traces/event.h"

#include <string.h>

const struct event_row event_rows[EVENT_KINDS] = {
#define X(name, fields) [EVENT_##name] = {#name, fields},
    ALL_EVENTS(X)
#undef X
};

uint64_t event_error(const struct event *event)
{
    return strncmp(event_rows[event->kind].fields, "errno:", strlen("errno:")) == 0
               ? event->fields[0]
               : 0;
}
