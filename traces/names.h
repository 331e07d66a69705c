/* Symbolic names for the values of typed event fields. */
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

enum object_type
async_subject(uint64_t event_type); /* OBJ_TYPES: it is about a port or the device */

#endif
