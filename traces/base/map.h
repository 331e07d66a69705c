/*
 * A table from numbers to pointers. It cannot be iterated, so its order can never affect a run. It
 * does not own the values.
 */
#ifndef TRACES_BASE_MAP_H
#define TRACES_BASE_MAP_H

#include "traces/base/base.h"

/* Starts zeroed. */
struct map {
    void *root;
    size_t count;
};

void *map_get(const struct map *map, uint64_t key); /* NULL if absent */
void map_put(struct map *map, uint64_t key, void *value);
void map_remove(struct map *map, uint64_t key);
void map_clear(struct map *map);

#endif
