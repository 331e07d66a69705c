#include "traces/base/map.h"

#include <search.h>

struct map_entry {
    uint64_t key;
    void *value;
};

static int compare(const void *a, const void *b)
{
    uint64_t x = ((const struct map_entry *)a)->key, y = ((const struct map_entry *)b)->key;

    return (x > y) - (x < y);
}

static struct map_entry *find(const struct map *map, uint64_t key)
{
    struct map_entry **node = tfind(&(struct map_entry){.key = key}, &map->root, compare);

    return node ? *node : NULL;
}

void *map_get(const struct map *map, uint64_t key)
{
    const struct map_entry *entry = find(map, key);

    return entry ? entry->value : NULL;
}

void map_put(struct map *map, uint64_t key, void *value)
{
    struct map_entry *entry = find(map, key);

    if (!entry) {
        entry = NEW(struct map_entry);
        entry->key = key;
        if (!tsearch(entry, &map->root, compare))
            die("out of memory");
        map->count++;
    }
    entry->value = value;
}

void map_remove(struct map *map, uint64_t key)
{
    struct map_entry *entry = find(map, key);

    if (!entry)
        return;
    tdelete(entry, &map->root, compare);
    free(entry);
    map->count--;
}

void map_clear(struct map *map)
{
    tdestroy(map->root, free);
    *map = (struct map){0};
}
