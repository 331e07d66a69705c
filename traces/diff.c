#include "traces/diff.h"

#include <infiniband/verbs.h>

#include "traces/base/base.h"
#include "traces/filter.h"

/* One run may be this many unmatched events ahead, which bounds memory. More is a divergence. */
enum { MAX_AHEAD = 1 << 21 };

struct pending_event {
    STAILQ_ENTRY(pending_event) link;
    uint64_t essences[2]; /* for the same kind of device, and for two kinds */
    uint64_t number;
};

/* One thread's events that the other run has yet to match. */
struct backlog {
    STAILQ_HEAD(, pending_event) entries;
    struct backlog *next;
    uint32_t host, thread;
    bool side; /* which run the entries are from */
    bool diverged;
    bool has_cm_attributes[2]; /* in each run, its last call was rdma_init_qp_attr */
};

struct diff_state {
    struct map by_thread;
    struct backlog *all;
    uint64_t ahead[2];
    uint64_t devices[2];    /* a hash of the kind of each run's first device */
    struct map first_hosts; /* those that the first run has */
    struct divergence first;
    bool whole;
    struct divergence ending; /* unless `whole`, another ending counts only if nothing led to it */
};

bool is_library_query(const struct event *event)
{
    switch (event->kind) {
    case EVENT_ibv_query_device:
    case EVENT_ibv_query_port:
    case EVENT_ibv_query_gid:
    case EVENT_ibv_query_pkey:
        return !event_error(event);
    case EVENT_ibv_query_gid_ex:
        return true;
    default:
        return false;
    }
}

static void clear_what_is_given(struct event *event, bool has_cm_attributes)
{
    const struct ibv_modify_qp_fields *change = &event->as_ibv_modify_qp;

    if (event->kind == EVENT_ibv_modify_qp && has_cm_attributes)
        event->as_ibv_modify_qp =
            (struct ibv_modify_qp_fields){.error = change->error, .state = change->state};
    /* ibv_poll_cq(3) defines byte_len only for what brings data. */
    if (event->kind == EVENT_ibv_poll_cq &&
        (event->as_ibv_poll_cq.status || !(event->as_ibv_poll_cq.opcode & IBV_WC_RECV)))
        event->as_ibv_poll_cq.length = 0;
}

static void clear_what_devices_decide(struct event *event)
{
    struct ibv_create_qp_fields *qp = &event->as_ibv_create_qp;
    struct ibv_modify_qp_fields *change = &event->as_ibv_modify_qp;

    switch (event->kind) {
    case EVENT_ibv_create_qp:
        qp->max_send_wr = qp->max_recv_wr = qp->max_send_sge = qp->max_recv_sge = qp->max_inline =
            0;
        break;
    case EVENT_ibv_create_srq:
        event->as_ibv_create_srq.max_wr = event->as_ibv_create_srq.max_sge = 0;
        break;
    case EVENT_ibv_modify_qp:
        change->mtu = change->sgid_index = change->max_rd_atomic = change->max_dest_rd_atomic = 0;
        break;
    case EVENT_ibv_create_ah:
        event->as_ibv_create_ah.sgid_index = 0;
        break;
    case EVENT_rdma_get_cm_event:
        event->as_rdma_get_cm_event.private_bytes = 0; /* each transport pads them in its own way */
        break;
    default:
        break;
    }
}

/* A thread that only stops early has usually been stopped by what went wrong in another. */
static bool is_earlier(const struct divergence *a, const struct divergence *b)
{
    bool a_both = a->numbers[0] && a->numbers[1], b_both = b->numbers[0] && b->numbers[1];

    if (a_both != b_both || !(b->numbers[0] | b->numbers[1]))
        return a_both || !(b->numbers[0] | b->numbers[1]);
    return (a->numbers[1] ?: a->numbers[0]) < (b->numbers[1] ?: b->numbers[0]);
}

static void diverge(struct diff_state *c, struct backlog *backlog, uint64_t other_number)
{
    struct divergence divergence = {.host = backlog->host, .thread = backlog->thread};

    divergence.numbers[backlog->side] = STAILQ_FIRST(&backlog->entries)->number;
    divergence.numbers[!backlog->side] = other_number;
    if (!c->whole && !backlog->thread)
        c->ending = is_earlier(&divergence, &c->ending) ? divergence : c->ending;
    else if (is_earlier(&divergence, &c->first))
        c->first = divergence;
    for (struct pending_event *entry; (entry = STAILQ_FIRST(&backlog->entries)); free(entry)) {
        STAILQ_REMOVE_HEAD(&backlog->entries, link);
        c->ahead[backlog->side]--;
    }
    backlog->diverged = true;
}

/* Any thread may end a process or meet a fault, so each of those kinds has one backlog per host. */
static struct backlog *backlog_for(struct diff_state *c, const struct event *event)
{
    uint32_t thread = event->kind == EVENT_process_exit ? 0 : event->thread;
    uint64_t key = (uint64_t)event->host << 32 | (event->kind == EVENT_fault ? UINT32_MAX : thread);
    struct backlog *backlog = map_get(&c->by_thread, key);

    if (!backlog) {
        *(backlog = NEW(struct backlog)) =
            (struct backlog){.next = c->all, .host = event->host, .thread = thread};
        STAILQ_INIT(&backlog->entries);
        map_put(&c->by_thread, key, c->all = backlog);
    }
    return backlog;
}

static void compare_event(struct diff_state *c, bool side, const struct event *event,
                          uint64_t number)
{
    struct backlog *backlog = backlog_for(c, event);
    struct pending_event *first = STAILQ_FIRST(&backlog->entries);
    struct pending_event new = {.number = number};
    struct event copy = *event;
    bool devices_differ = c->devices[0] != c->devices[1];

    if (backlog->diverged)
        return;
    clear_what_is_given(&copy, backlog->has_cm_attributes[side]);
    backlog->has_cm_attributes[side] = event->kind == EVENT_rdma_init_qp_attr;
    new.essences[false] = event_essence(&copy);
    clear_what_devices_decide(&copy);
    new.essences[true] = event_essence(&copy);
    if (!first || backlog->side == side) {
        struct pending_event *entry = NEW(struct pending_event);

        *entry = new;
        STAILQ_INSERT_TAIL(&backlog->entries, entry, link);
        backlog->side = side;
        if (++c->ahead[side] > MAX_AHEAD)
            diverge(c, backlog, 0);
    } else if (first->essences[devices_differ] != new.essences[devices_differ]) {
        diverge(c, backlog, number);
    } else {
        STAILQ_REMOVE_HEAD(&backlog->entries, link);
        free(first);
        c->ahead[!side]--;
    }
}

bool diff_find(struct merge runs[2], bool whole, struct divergence *divergence)
{
    struct diff_state c = {.whole = whole};
    uint64_t numbers[2] = {0};

    for (bool ended[2] = {false}; !ended[0] || !ended[1];) {
        /* Read from the run that is behind, to keep the backlogs short. */
        bool side = ended[0] || (!ended[1] && (c.ahead[1] != c.ahead[0] ? c.ahead[1] < c.ahead[0]
                                                                        : numbers[1] < numbers[0]));
        const struct event *event = merge_next(&runs[side]);

        numbers[side]++;
        ended[side] = !event;
        if (event && event->kind == EVENT_device && !c.devices[side])
            c.devices[side] = hash64(hash64(AS(device, event)->vendor, AS(device, event)->part),
                                     AS(device, event)->link);
        if (event && !side)
            map_put(&c.first_hosts, event->host, &c);
        if (event && event_essence(event) && !is_library_query(event) &&
            (whole || event->kind != EVENT_fault))
            compare_event(&c, side, event, numbers[side]);
    }
    for (struct backlog *backlog; (backlog = c.all); free(backlog)) {
        struct divergence before = c.first, ending = c.ending;

        if (!STAILQ_EMPTY(&backlog->entries))
            diverge(&c, backlog, 0);
        if (!whole && !map_get(&c.first_hosts, backlog->host)) {
            c.first = before;
            c.ending = ending;
        }
        c.all = backlog->next;
    }
    map_clear(&c.by_thread);
    map_clear(&c.first_hosts);
    *divergence = c.first.numbers[0] || c.first.numbers[1] ? c.first : c.ending;
    return divergence->numbers[0] || divergence->numbers[1];
}
