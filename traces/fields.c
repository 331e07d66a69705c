#include "traces/fields.h"

#include <assert.h>
#include <string.h>

#define NO_SLOT SIZE_MAX

#define SLOT(member) (offsetof(row_struct, member) / sizeof(uint64_t))
#define NUM(name) {#name, "", SLOT(name)},
#define TYPED(name, type) {#name, #type, SLOT(name)},
#define TEXT(name) {#name, "text", NO_SLOT},
#define ERRNO {"errno", "errno", SLOT(error)},
#define X(name, members)                                                 \
    case EVENT_##name: {                                                 \
        typedef struct name##_fields row_struct __attribute__((unused)); \
        static const struct field_info fields[] = {members{NULL}};       \
        return fields;                                                   \
    }

const struct field_info *event_fields(enum event_kind kind)
{
    static const struct field_info none[] = {{NULL}};

    switch (kind) {
        ALL_EVENTS(X)
    default:
        assert(kind == EVENT_NONE);
        return none;
    }
}

bool field_has_type(const struct field_info *field, const char *type)
{
    return strcmp(field->type, type) == 0;
}

bool field_is_bookkeeping(const struct field_info *field)
{
    return strcmp(field->name, "serial") == 0;
}

uint64_t field_value(const struct field_info *field, const struct event *event)
{
    return field->index < event->count ? event->fields[field->index] : 0;
}

bool event_fields_equal(const struct event *a, const struct event *b)
{
    if (a->kind != b->kind)
        return false;
    for (const struct field_info *field = event_fields(a->kind); field->name; field++)
        if (field_value(field, a) != field_value(field, b) && !field_is_bookkeeping(field))
            return false;
    return true;
}
