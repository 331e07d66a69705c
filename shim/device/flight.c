#include "shim/device/flight.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "shim/verbs/wrappers.h"
#include "traces/format.h"

enum {
    MAX_EVENTS_PER_OBJECT = 16, /* half of them its first events, and half its latest */
    MIN_KEPT_CAPACITY = 64,
};

/* An event that is copied to the start of each half. */
struct kept_event {
    uint64_t object; /* whose destruction discards it; 0: it is kept for good */
    struct event event;
    char text[];
};

struct flight {
    struct ring_half *halves[2];
    uint64_t generation; /* of the current half, from 1 */
    uint64_t used;       /* bytes of the current half */
    uint64_t events;     /* the numbered events so far */
    struct kept_event **kept;
    size_t count, capacity;
    bool warned;
    struct codec codec;
};

/* What an event does to an object. */
struct object_change {
    enum { CHANGE_NONE, CHANGE_SETS_UP, CHANGE_DESTROYS } kind;
    enum object_type type;
    uint64_t id;
};

#define CHANGE(kind, name, type, field)              \
    case EVENT_##name:                               \
        return (struct object_change)                \
        {                                            \
            kind, OBJ_##type, AS(name, event)->field \
        }
#define SETS_UP(...) CHANGE(CHANGE_SETS_UP, __VA_ARGS__)
#define DESTROYS(...) CHANGE(CHANGE_DESTROYS, __VA_ARGS__)

static struct object_change change_of(const struct event *event)
{
    switch (event->kind) {
        SETS_UP(ibv_alloc_pd, PD, pd);
        DESTROYS(ibv_dealloc_pd, PD, pd);
        SETS_UP(ibv_reg_mr, MR, lkey);
        SETS_UP(ibv_rereg_mr, MR, lkey);
        SETS_UP(ibv_import_mr, MR, lkey);
        DESTROYS(ibv_dereg_mr, MR, lkey);
        DESTROYS(ibv_unimport_mr, MR, lkey);
        SETS_UP(ibv_import_pd, PD, pd);
        DESTROYS(ibv_unimport_pd, PD, pd);
        SETS_UP(ibv_alloc_mw, MW, rkey);
        DESTROYS(ibv_dealloc_mw, MW, rkey);
        SETS_UP(ibv_create_ah, AH, ah);
        DESTROYS(ibv_destroy_ah, AH, ah);
        SETS_UP(ibv_create_comp_channel, CHANNEL, fd);
        DESTROYS(ibv_destroy_comp_channel, CHANNEL, fd);
        SETS_UP(ibv_create_cq, CQ, cq);
        SETS_UP(ibv_resize_cq, CQ, cq);
        DESTROYS(ibv_destroy_cq, CQ, cq);
        SETS_UP(ibv_create_srq, SRQ, srq);
        SETS_UP(ibv_modify_srq, SRQ, srq);
        DESTROYS(ibv_destroy_srq, SRQ, srq);
        SETS_UP(ibv_create_qp, QP, qpn);
        SETS_UP(ibv_modify_qp, QP, qpn);
        DESTROYS(ibv_destroy_qp, QP, qpn);
        SETS_UP(rdma_create_event_channel, CM_CHANNEL, fd);
        DESTROYS(rdma_destroy_event_channel, CM_CHANNEL, fd);
        SETS_UP(rdma_create_id, CM_ID, id);
        SETS_UP(rdma_create_ep, CM_ID, id);
        SETS_UP(rdma_bind_addr, CM_ID, id);
        SETS_UP(rdma_resolve_addr, CM_ID, id);
        SETS_UP(rdma_listen, CM_ID, id);
        SETS_UP(rdma_connect, CM_ID, id);
        SETS_UP(rdma_accept, CM_ID, id);
        SETS_UP(rdma_create_qp, CM_ID, id);
        DESTROYS(rdma_destroy_id, CM_ID, id);
    default:
        return (struct object_change){CHANGE_NONE};
    }
}

/*
 * Never 0. The id of a verbs object counts within its open device, and that of a CM object does
 * not.
 */
static uint64_t object_key(const struct event *event, struct object_change change)
{
    bool of_cm = change.type == OBJ_CM_CHANNEL || change.type == OBJ_CM_ID;
    uint64_t id = change.type == OBJ_MW ? mw_index(change.id) : change.id;

    return hash64(hash64(change.type, of_cm ? 0 : event->context), id) | 1;
}

/* Modules, stacks, and what describes the process and its devices. */
static bool is_kept_for_good(uint32_t kind)
{
    switch (kind) {
    case EVENT_ibv_open_device:
    case EVENT_process_exec:
    case EVENT_library:
    case EVENT_argument:
    case EVENT_folder:
    case EVENT_variable:
    case EVENT_forked:
    case EVENT_unseen:
    case EVENT_machine:
    case EVENT_kernel:
    case EVENT_clock:
    case EVENT_device:
    case EVENT_firmware:
    case EVENT_port:
    case EVENT_gid:
    case EVENT_pkey:
        return true;
    default:
        return kind >= NUMBERED_KINDS;
    }
}

/* Discards `count` of the object's kept events, from the one at index `first` among them. */
static void discard(struct flight *flight, uint64_t object, size_t first, size_t count)
{
    size_t kept = 0, seen = 0;

    for (size_t i = 0; i < flight->count; i++) {
        if (flight->kept[i]->object == object && seen++ - first < count)
            free(flight->kept[i]);
        else
            flight->kept[kept++] = flight->kept[i];
    }
    flight->count = kept;
}

static void keep(struct flight *flight, const struct event *event, uint64_t object)
{
    struct kept_event *kept = check_alloc(malloc(sizeof(*kept) + strlen(event->text ?: "") + 1));

    if (flight->count == flight->capacity)
        flight->kept = check_alloc(
            reallocarray(flight->kept, flight->capacity = 2 * flight->capacity + MIN_KEPT_CAPACITY,
                         sizeof(void *)));
    *kept = (struct kept_event){object, *event};
    kept->event.text = memcpy(kept->text, event->text ?: "", strlen(event->text ?: "") + 1);
    flight->kept[flight->count++] = kept;
}

static void remember(struct flight *flight, const struct event *event)
{
    struct object_change change = change_of(event);

    flight->events += event->kind < NUMBERED_KINDS;
    if (is_kept_for_good(event->kind))
        keep(flight, event, 0);
    if (change.kind == CHANGE_NONE || event_error(event))
        return;

    uint64_t object = object_key(event, change);
    size_t earlier = 0;

    if (change.kind == CHANGE_DESTROYS) {
        discard(flight, object, 0, SIZE_MAX);
        return;
    }
    for (size_t i = 0; i < flight->count; i++)
        earlier += flight->kept[i]->object == object;
    assert(earlier <= MAX_EVENTS_PER_OBJECT);
    if (earlier == MAX_EVENTS_PER_OBJECT)
        discard(flight, object, MAX_EVENTS_PER_OBJECT / 2, 1);
    keep(flight, event, object);
}

static struct ring_half *current_half(struct flight *flight)
{
    return flight->halves[(flight->generation + 1) % 2];
}

static bool has_room(struct flight *flight, uint64_t up_to)
{
    return flight->used + EVENT_MAX_BYTES < up_to;
}

static void put(struct flight *flight, const struct event *event)
{
    flight->used +=
        event_publish((uint8_t *)current_half(flight) + flight->used, event, &flight->codec);
}

/*
 * Set-up events may fill half of the half. Modules and stacks, which all must fit, three quarters.
 */
static bool copy_setup(struct flight *flight, struct event gap)
{
    uint64_t bytes = current_half(flight)->bytes;

    for (size_t i = 0; i < flight->count; i++) {
        const struct event *event = &flight->kept[i]->event;

        if (event->kind >= NUMBERED_KINDS && !has_room(flight, bytes * 3 / 4))
            return false;
        if (event->kind >= NUMBERED_KINDS || has_room(flight, bytes / 2)) {
            put(flight, event);
            gap.as_gap.events -= event->kind < NUMBERED_KINDS;
        } else if (!flight->warned) {
            warn("RDMASIM_TRACE_LIMIT is too small for the set-up of all objects, so the newest "
                 "are left out");
            flight->warned = true;
        }
    }
    put(flight, &gap);
    return true;
}

static bool switch_half(struct flight *flight, const struct event *next)
{
    struct event gap = *EVENT(gap, NULL, .events = flight->events);

    gap.time_ns = flight->codec.time_ns;
    gap.host = next->host;
    gap.process = next->process;
    flight->generation++;

    struct ring_half *half = current_half(flight);

    __atomic_store_n(&half->generation, 0, __ATOMIC_SEQ_CST);
    memset(half + 1, 0, half->bytes - sizeof(*half));
    memset(&flight->codec, 0, sizeof(flight->codec));
    flight->used = sizeof(*half);
    if (!copy_setup(flight, gap))
        return false;
    memset(&flight->codec, 0, sizeof(flight->codec));
    half->setup_bytes = flight->used - sizeof(*half);
    __atomic_store_n(&half->generation, flight->generation, __ATOMIC_RELEASE);
    return true;
}

struct flight *flight_new(uint8_t *room, uint64_t bytes)
{
    struct flight *flight = check_alloc(calloc(1, sizeof(*flight)));
    uint64_t half_bytes = bytes / 2 / sizeof(uint64_t) * sizeof(uint64_t);

    assert(half_bytes > sizeof(struct ring_half) + EVENT_MAX_BYTES);
    for (uint64_t i = 0; i < 2; i++) {
        flight->halves[i] = (struct ring_half *)(room + i * half_bytes);
        *flight->halves[i] = (struct ring_half){.generation = i == 0, .bytes = half_bytes};
    }
    flight->generation = 1;
    flight->used = sizeof(struct ring_half);
    return flight;
}

bool flight_put(struct flight *flight, const struct event *event)
{
    if (!has_room(flight, current_half(flight)->bytes) && !switch_half(flight, event))
        return false;
    put(flight, event);
    remember(flight, event);
    return true;
}
