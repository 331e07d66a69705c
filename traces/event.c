#include "traces/event.h"

const struct event_row event_rows[EVENT_KINDS] = {
#define X(name, fields) [EVENT_##name] = {#name, fields},
    CALL_EVENTS(X) RUN_EVENTS(X)
#undef X
};
