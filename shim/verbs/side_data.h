/*
 * Side data: state that the preload keeps for a verbs object, found by an address within the
 * object. The wrappers use the object's own address as the key, and a backend uses the address of
 * its `handle`. Any thread may call these.
 */
#ifndef SHIM_VERBS_SIDE_DATA_H
#define SHIM_VERBS_SIDE_DATA_H

#include "traces/base/basics.h"
#include "traces/event.h"

void *side_data_create(const void *key, size_t bytes); /* zeroed; NULL if out of memory */
void *side_data_of(const void *key);                   /* or NULL */
void *side_data_take(const void *key);                 /* for the caller to free; or NULL */

/* The backend's key. The object is not read, so it may have been freed. */
#define BACKEND_KEY(type, object) ((const char *)(object) + offsetof(type, handle))

/* A key for what a completion or an SGE names only by a number. It is odd, so it is no object's. */
static inline const void *number_key(const void *context, enum object_type type, uint32_t number)
{
    return (const void *)(uintptr_t)(hash64((uintptr_t)context, (uint64_t)type << 32 | number) | 1);
}

#endif
