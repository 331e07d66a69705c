#include "sim/replay/summary.h"

#include <errno.h>
#include <infiniband/verbs.h>

enum { MOST_WORKS = 1 << 20, MOST_MISHAPS = 256 };

static struct account *taking;

static uint64_t work_key(const struct completed *work)
{
    return hash64(hash64(work->posted.host, work->qp * 2 + work->receive), work->index);
}

bool account_has(const struct account *account, const struct mishap *like)
{
    for (const struct mishap *it = account->mishaps; it < account->mishaps + account->mishap_count;
         it++)
        if (it->host == like->host && it->call == like->call && it->outcome == like->outcome &&
            it->work.qp == like->work.qp)
            return true;
    return false;
}

static void add_mishap(struct mishap mishap)
{
    if (taking->mishap_count < MOST_MISHAPS && !account_has(taking, &mishap))
        APPEND(taking->mishaps, taking->mishap_count, mishap);
}

static void on_completed(const struct completed *work)
{
    if (work->status && work->status != IBV_WC_WR_FLUSH_ERR)
        add_mishap((struct mishap){work->polled.event, work->posted.host, .outcome = work->status,
                                   .work = *work});
    if (work->status || taking->work_count == MOST_WORKS)
        return;
    APPEND(taking->works, taking->work_count, *work);
    map_put(&taking->by_key, work_key(work), (void *)taking->work_count);
    if (work->sent.posted.event)
        map_put(&taking->by_post, work->sent.posted.event, (void *)taking->work_count);
}

static void on_unfinished(const struct completed *work)
{
    if (account_ending(taking, work->posted.host) == ENDING_UNKNOWN)
        add_mishap((struct mishap){work->posted.event, work->posted.host,
                                   .outcome = MISHAP_UNFINISHED, .work = *work});
}

static void note_ending(const struct event *event, uint64_t exit, uint64_t signal)
{
    map_put(&taking->endings, event->host,
            (void *)(1 + (signal ? ENDING_SIGNAL + signal % 128 : exit % 256)));
}

static int by_event(const void *left, const void *right)
{
    const struct mishap *a = left, *b = right;

    return (a->event > b->event) - (a->event < b->event);
}

/* A signal, an empty slot of the GID table, or a channel that was closed under its reader. */
static bool is_routine(const struct event *event, uint64_t error)
{
    return error == EINTR || (error == ENODATA && event->kind == EVENT_ibv_query_gid_ex) ||
           (error == EBADF && event->kind == EVENT_rdma_get_cm_event);
}

void account_take(struct account *account, struct merge *merge, struct check_setup setup)
{
    struct map calls = {0};
    uint64_t number = 0;

    *(taking = account) = (struct account){0};
    setup.completed = on_completed;
    checks_open(setup);
    for (const struct event *event; (event = merge_next(merge));) {
        uint64_t key = hash64(event->host, event->kind), error = event_error(event);
        uintptr_t ordinal = (uintptr_t)map_get(&calls, key) + 1;

        map_put(&calls, key, (void *)ordinal);
        checks_read(event, ++number);
        if (error && !is_routine(event, error))
            add_mishap((struct mishap){number, event->host, event->kind, ordinal, error});
        if (event->kind == EVENT_host_ended && !AS(host_ended, event)->injected)
            note_ending(event, AS(host_ended, event)->exit, AS(host_ended, event)->signal);
        if (event->kind == EVENT_process_exit && !setup.whole)
            note_ending(event, AS(process_exit, event)->exit, 0);
        account->has_gap |= event->kind == EVENT_gap;
    }
    checks_list_unfinished(on_unfinished);
    checks_close();
    map_clear(&calls);
    if (account->mishap_count)
        qsort(account->mishaps, account->mishap_count, sizeof(*account->mishaps), by_event);
}

int account_ending(const struct account *account, uint32_t host)
{
    return (int)(intptr_t)map_get(&account->endings, host) - 1;
}

static const struct completed *work_at(const struct account *account, const struct map *map,
                                       uint64_t key)
{
    uintptr_t place = (uintptr_t)map_get(map, key);

    return place ? &account->works[place - 1] : NULL;
}

const struct completed *account_find(const struct account *account, const struct completed *like)
{
    return work_at(account, &account->by_key, work_key(like));
}

const struct completed *account_receipt(const struct account *account, const struct completed *send)
{
    return send ? work_at(account, &account->by_post, send->posted.event) : NULL;
}

void account_free(struct account *account)
{
    free(account->mishaps);
    free(account->works);
    map_clear(&account->by_key);
    map_clear(&account->by_post);
    map_clear(&account->endings);
}
