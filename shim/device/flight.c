/*
 * The flight recorder. The room has two halves, which are written in turn. Each begins with a copy
 * of the events that set up what was then alive, so the older one can be given up at any time.
 */
#include <stdlib.h>

#include "shim/device/real.h"
#include "traces/format.h"

/* An object's last few changes are enough, beside its first ones. */
enum { MOST_OF_ONE_OBJECT = 16 };

struct kept {
    uint64_t object; /* 0: it is kept for good */
    struct event event;
    char text[];
};

static struct flight {
    struct ring_half *halves[2];
    uint64_t generation, used, passed;
    struct kept **kept;
    size_t count, capacity;
    bool told;
    struct codec codec;
} flight;

/* clang-format off */
#define SETS_UP(name, thing, field) [EVENT_##name] = {OBJ_##thing + 1, field}
#define ENDS(name, thing, field) [EVENT_##name] = {OBJ_##thing + 1, field, true}
static const struct role {
    uint8_t thing, field; /* the first plus 1 */
    bool ends;
} roles[CALL_KINDS] = {
    SETS_UP(ibv_alloc_pd, PD, 1), ENDS(ibv_dealloc_pd, PD, 1),
    SETS_UP(ibv_reg_mr, MR, 5), ENDS(ibv_dereg_mr, MR, 1),
    SETS_UP(ibv_alloc_mw, MW, 3), ENDS(ibv_dealloc_mw, MW, 1),
    SETS_UP(ibv_create_ah, AH, 1), ENDS(ibv_destroy_ah, AH, 1),
    SETS_UP(ibv_create_comp_channel, CHANNEL, 1), ENDS(ibv_destroy_comp_channel, CHANNEL, 1),
    SETS_UP(ibv_create_cq, CQ, 1), SETS_UP(ibv_resize_cq, CQ, 1), ENDS(ibv_destroy_cq, CQ, 1),
    SETS_UP(ibv_create_srq, SRQ, 1), SETS_UP(ibv_modify_srq, SRQ, 1), ENDS(ibv_destroy_srq, SRQ, 1),
    SETS_UP(ibv_create_qp, QP, 1), SETS_UP(ibv_modify_qp, QP, 1), ENDS(ibv_destroy_qp, QP, 1),
    SETS_UP(rdma_create_event_channel, CM_CHANNEL, 1), ENDS(rdma_destroy_event_channel, CM_CHANNEL, 0),
    SETS_UP(rdma_create_id, CM_ID, 1), SETS_UP(rdma_create_ep, CM_ID, 1),
    SETS_UP(rdma_bind_addr, CM_ID, 1), SETS_UP(rdma_resolve_addr, CM_ID, 1),
    SETS_UP(rdma_listen, CM_ID, 1), SETS_UP(rdma_connect, CM_ID, 1), SETS_UP(rdma_accept, CM_ID, 1),
    SETS_UP(rdma_create_qp, CM_ID, 1), ENDS(rdma_destroy_id, CM_ID, 1),
};
/* clang-format on */

static uint64_t object_of(const struct event *event, struct role role)
{
    uint64_t id = event->fields[role.field] >> (role.thing == OBJ_MW + 1 ? 8 : 0);

    return hash64(hash64(role.thing, role.thing > OBJ_CM_CHANNEL ? 0 : event->context), id) | 1;
}

static bool is_for_good(uint32_t kind)
{
    return kind >= NUMBERED_KINDS || kind == EVENT_ibv_open_device || kind == EVENT_process_exec ||
           (kind >= EVENT_library && kind <= EVENT_pkey && kind != EVENT_gap);
}

/* Lets go of the object's events from its `first` on, `count` of them. */
static void let_go(uint64_t object, size_t first, size_t count)
{
    size_t kept = 0, seen = 0;

    for (size_t i = 0; i < flight.count; i++) {
        if (flight.kept[i]->object == object && seen++ - first < count)
            free(flight.kept[i]);
        else
            flight.kept[kept++] = flight.kept[i];
    }
    flight.count = kept;
}

static void keep(const struct event *event, uint64_t object)
{
    struct kept *kept = must_have(malloc(sizeof(*kept) + strlen(event->text ?: "") + 1));

    if (flight.count == flight.capacity)
        flight.kept = must_have(
            reallocarray(flight.kept, flight.capacity = 2 * flight.capacity + 64, sizeof(void *)));
    *kept = (struct kept){object, *event};
    kept->event.text = memcpy(kept->text, event->text ?: "", strlen(event->text ?: "") + 1);
    flight.kept[flight.count++] = kept;
}

static void remember(const struct event *event)
{
    struct role role = event->kind < CALL_KINDS ? roles[event->kind] : (struct role){0};
    size_t earlier = 0;

    flight.passed += event->kind < NUMBERED_KINDS;
    if (is_for_good(event->kind))
        keep(event, 0);
    if (!role.thing || event_error(event))
        return;

    uint64_t object = object_of(event, role);

    for (size_t i = 0; !role.ends && i < flight.count; i++)
        earlier += flight.kept[i]->object == object;
    if (role.ends)
        let_go(object, 0, SIZE_MAX);
    else if (earlier == MOST_OF_ONE_OBJECT)
        let_go(object, MOST_OF_ONE_OBJECT / 2, 1);
    if (!role.ends)
        keep(event, object);
}

static struct ring_half *current_half(void)
{
    return flight.halves[(flight.generation + 1) % 2];
}

static bool has_room(uint64_t up_to)
{
    return flight.used + EVENT_MAX_BYTES < up_to;
}

static void put(const struct event *event)
{
    uint8_t bytes[EVENT_MAX_BYTES];
    size_t length = event_encode(bytes, event, &flight.codec);

    put_record((uint8_t *)current_half() + flight.used, bytes, length);
    flight.used += length;
}

/* The set-up may take half of a half, and the stacks a little more. */
static bool copy_setup(struct event gap)
{
    uint64_t bytes = current_half()->bytes;

    for (size_t i = 0; i < flight.count; i++) {
        const struct event *event = &flight.kept[i]->event;

        if (event->kind >= NUMBERED_KINDS && !has_room(bytes * 3 / 4))
            return false;
        if (event->kind >= NUMBERED_KINDS || has_room(bytes / 2)) {
            put(event);
            gap.fields[0] -= event->kind < NUMBERED_KINDS;
        } else if (!flight.told) {
            warn("RDMASIM_TRACE_LIMIT is too small for the set-up of all objects, so the newest "
                 "are left out");
            flight.told = true;
        }
    }
    put(&gap);
    return true;
}

static bool change_half(const struct event *next)
{
    struct event gap = *EVENT(gap, NULL, .events = flight.passed);

    gap.time_ns = flight.codec.time_ns;
    gap.host = next->host;
    gap.process = next->process;
    flight.generation++;

    struct ring_half *half = current_half();

    __atomic_store_n(&half->generation, 0, __ATOMIC_SEQ_CST);
    memset(half + 1, 0, half->bytes - sizeof(*half));
    memset(&flight.codec, 0, sizeof(flight.codec));
    flight.used = sizeof(*half);
    if (!copy_setup(gap))
        return false;
    memset(&flight.codec, 0, sizeof(flight.codec));
    half->setup_bytes = flight.used - sizeof(*half);
    __atomic_store_n(&half->generation, flight.generation, __ATOMIC_RELEASE);
    return true;
}

void flight_open(uint8_t *room, uint64_t bytes)
{
    bytes = bytes / 16 * 8;
    for (uint64_t i = 0; i < 2; i++)
        *(flight.halves[i] = (struct ring_half *)(room + i * bytes)) =
            (struct ring_half){!i, bytes};
    flight.generation = 1;
    flight.used = sizeof(struct ring_half);
}

bool flight_put(const struct event *event)
{
    if (!has_room(current_half()->bytes) && !change_half(event))
        return false;
    put(event);
    remember(event);
    return true;
}

void flight_forget(void)
{
    memset(&flight, 0, sizeof(flight));
}
