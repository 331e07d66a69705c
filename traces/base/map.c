#include "traces/base/map.h"

#include <search.h>

struct pair {
    uint64_t key;
    void *value;
};

static int compare(const void *a, const void *b)
{
    uint64_t x = ((const struct pair *)a)->key, y = ((const struct pair *)b)->key;

    return (x > y) - (x < y);
}

static struct pair *find(const struct map *map, uint64_t key)
{
    struct pair **node = tfind(&(struct pair){.key = key}, &map->root, compare);

    return node ? *node : NULL;
}

void *map_get(const struct map *map, uint64_t key)
{
    const struct pair *entry = find(map, key);

    return entry ? entry->value : NULL;
}

void map_put(struct map *map, uint64_t key, void *value)
{
    struct pair *entry = find(map, key);

    if (!entry) {
        entry = NEW(struct pair);
        entry->key = key;
        if (!tsearch(entry, &map->root, compare))
            die("out of memory");
        map->count++;
    }
    entry->value = value;
}

void map_remove(struct map *map, uint64_t key)
{
    struct pair *entry = find(map, key);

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
