#include <sched.h>
#include <stdlib.h>

#include "shim/verbs/verbs.h"

enum { BUCKETS = 4096 };

struct companion {
    const void *object;
    void *state;
    struct companion *next;
};

static struct bucket {
    bool lock;
    struct companion *first;
} buckets[BUCKETS];

void lock_take(bool *lock)
{
    while (__atomic_test_and_set(lock, __ATOMIC_ACQUIRE))
        sched_yield();
}

void lock_give(bool *lock)
{
    __atomic_clear(lock, __ATOMIC_RELEASE);
}

static struct bucket *open_bucket(const void *object)
{
    struct bucket *bucket = &buckets[hash64(0, (uintptr_t)object) % BUCKETS];

    lock_take(&bucket->lock);
    return bucket;
}

static struct companion **find(struct bucket *bucket, const void *object)
{
    struct companion **link = &bucket->first;

    while (*link && (*link)->object != object)
        link = &(*link)->next;
    return link;
}

void *companion_create(const void *object, size_t bytes)
{
    struct companion *companion = malloc(sizeof(*companion));
    void *state = calloc(1, bytes);

    if (!companion || !state) {
        free(companion);
        free(state);
        return NULL;
    }

    struct bucket *bucket = open_bucket(object);

    *companion = (struct companion){object, state, bucket->first};
    bucket->first = companion;
    lock_give(&bucket->lock);
    return state;
}

void *companion_of(const void *object)
{
    struct bucket *bucket = open_bucket(object);
    const struct companion *companion = *find(bucket, object);
    void *state = companion ? companion->state : NULL;

    lock_give(&bucket->lock);
    return state;
}

void *companion_take(const void *object)
{
    struct bucket *bucket = open_bucket(object);
    struct companion **link = find(bucket, object), *companion = *link;
    void *state = companion ? companion->state : NULL;

    if (companion)
        *link = companion->next;
    lock_give(&bucket->lock);
    free(companion);
    return state;
}
