/*
 * Symbolic names for the values of typed event fields. A type is named as in the rows of event.h.
 * The names are released: users see them in traces and type them in rules.
 */
#ifndef TRACES_NAMES_H
#define TRACES_NAMES_H

#include "traces/event.h"

/* NULL where the type has no names, or none for this value. */
const char *value_name(const char *type, uint64_t value);

/* The same, but "?" in place of NULL. */
static inline const char *name_of(const char *type, uint64_t value)
{
    return value_name(type, value) ?: "?";
}

/* What an asynchronous event is about, by ibv_get_async_event(3). OBJ_TYPES: a port or device. */
enum object_type async_object_type(uint64_t event_type);

#endif
