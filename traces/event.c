/* The tables that are generated from the rows of event.h. */
#include "traces/event.h"

/* Each field's text begins with a space, and the first of those is skipped. */
#define NUM(name) " " #name
#define TYPED(name, type) " " #name ":" #type
#define TEXT(name) " " #name ":text"
#define ERRNO " errno:errno"
#define FIELDS_TEXT(text) (&(text)[sizeof(text) > 1])
#define X(name, members) [EVENT_##name] = {#name, FIELDS_TEXT("" members)},

const struct event_row event_rows[EVENT_KINDS] = {ALL_EVENTS(X)};

#undef X
#undef NUM
#undef TYPED
#undef TEXT
#undef ERRNO

#define NUM(name)
#define TYPED(name, type)
#define TEXT(name)
#define ERRNO | true
#define X(name, members) [EVENT_##name] = false members,

bool event_has_errno(enum event_kind kind)
{
    static const bool has_errno[EVENT_KINDS] = {ALL_EVENTS(X)};

    return has_errno[kind];
}

uint64_t event_error(const struct event *event)
{
    return event_has_errno(event->kind) ? event->fields[0] : 0;
}
