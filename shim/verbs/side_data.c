#include "shim/verbs/side_data.h"

#include <stdlib.h>

#include "shim/base/lock.h"
#include "traces/base/basics.h"

/* Each has its own lock. With so many, chains are short and threads seldom meet. */
enum { BUCKETS = 4096 };

struct side_entry {
    const void *key;
    void *state;
    struct side_entry *next;
};

static struct side_bucket {
    bool lock;
    struct side_entry *first;
} buckets[BUCKETS];

static struct side_bucket *lock_bucket(const void *key)
{
    struct side_bucket *bucket = &buckets[hash64(0, (uintptr_t)key) % BUCKETS];

    lock_acquire(&bucket->lock);
    return bucket;
}

static struct side_entry **find(struct side_bucket *bucket, const void *key)
{
    struct side_entry **link = &bucket->first;

    while (*link && (*link)->key != key)
        link = &(*link)->next;
    return link;
}

void *side_data_create(const void *key, size_t bytes)
{
    struct side_entry *entry = malloc(sizeof(*entry));
    void *state = calloc(1, bytes);

    if (!entry || !state) {
        free(entry);
        free(state);
        return NULL;
    }

    struct side_bucket *bucket = lock_bucket(key);

    *entry = (struct side_entry){key, state, bucket->first};
    bucket->first = entry;
    lock_release(&bucket->lock);
    return state;
}

void *side_data_of(const void *key)
{
    struct side_bucket *bucket = lock_bucket(key);
    const struct side_entry *entry = *find(bucket, key);
    void *state = entry ? entry->state : NULL;

    lock_release(&bucket->lock);
    return state;
}

void *side_data_take(const void *key)
{
    struct side_bucket *bucket = lock_bucket(key);
    struct side_entry **link = find(bucket, key);

    /* The oldest: another thread may already have made a new object where the freed one was. */
    for (struct side_entry **later = link; *later; later = &(*later)->next)
        link = (*later)->key == key ? later : link;

    struct side_entry *entry = *link;
    void *state = entry ? entry->state : NULL;

    if (entry)
        *link = entry->next;
    lock_release(&bucket->lock);
    free(entry);
    return state;
}
