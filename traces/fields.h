/*
 * The fields of each kind of event as data, for code that treats all kinds alike: printing,
 * filtering and comparing. Code that wants one particular field uses AS().
 */
#ifndef TRACES_FIELDS_H
#define TRACES_FIELDS_H

#include "traces/event.h"

/*
 * A field's type says how it is shown:
 *
 *   ""         in decimal
 *   signed     likewise, with a sign
 *   hex        in hexadecimal
 *   opt...     as the rest of the type says, and left out of text when it is 0
 *   raw        in JSON only: it is there for the exporters
 *   text       the event's string, which takes no slot in event.fields
 *   any other  by its name from names.h, or in decimal if it has none
 */
struct field_info {
    const char *name, *type;
    size_t index; /* in event.fields */
};

/* In the order of the row, and ended by a NULL name. */
const struct field_info *event_fields(enum event_kind kind);

bool field_has_type(const struct field_info *field, const char *type);

/* Whether it is rdmasim's own numbering, which says nothing about what the program did. */
bool field_is_bookkeeping(const struct field_info *field);

/* 0 for text, and for a field that the event's trace is too old to have. */
uint64_t field_value(const struct field_info *field, const struct event *event);

/* Whether two events have the same kind and the same numeric fields, apart from bookkeeping. */
bool event_fields_equal(const struct event *a, const struct event *b);

#endif
