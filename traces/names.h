/* Symbolic names for the values of typed event fields. */
#ifndef TRACES_NAMES_H
#define TRACES_NAMES_H

#include <stdint.h>

/* NULL where the type has no names, or none for this value. */
const char *value_name(const char *type, uint64_t value);

#endif
