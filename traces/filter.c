#include "traces/filter.h"

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>
#include <string.h>

#include "traces/base/basics.h"
#include "traces/fields.h"

/* What this file needs to know about the fields of one kind. */
struct field_roles {
    bool known;
    const struct field_info *qpn; /* or NULL */
    uint32_t essential;           /* a bit for each slot that event_essence() covers */
};

_Static_assert(EVENT_MAX_FIELDS <= 32, "`essential` has a bit for each field");

static bool is_among(const char *name, const char *const *list)
{
    while (*list && strcmp(name, *list) != 0)
        list++;
    return *list;
}

/* Hexadecimal fields are mostly addresses and keys; decimal ones mostly sizes and counts. */
static bool is_essential(const struct field_info *field)
{
    static const char *const stable_hex[] = {"mask", "flags", "access", NULL};
    static const char *const unstable_decimal[] = {
        "pd",  "cq",          "srq", "ah",   "fd",  "channel", "send_cq", "recv_cq",
        "cqe", "empty_polls", "pid", "dlid", "lid", "rule",    NULL};

    if (field_is_bookkeeping(field))
        return false;
    if (field_has_type(field, "hex") || field_has_type(field, "opthex"))
        return is_among(field->name, stable_hex);
    return !field_has_type(field, "text") && !is_among(field->name, unstable_decimal);
}

static const struct field_roles *roles_of(uint32_t kind)
{
    static struct field_roles cache[EVENT_KINDS]; /* it depends on constants alone */
    struct field_roles *roles = &cache[kind];

    if (roles->known)
        return roles;
    for (const struct field_info *field = event_fields(kind); field->name; field++) {
        if (strcmp(field->name, "qpn") == 0)
            roles->qpn = field;
        if (is_essential(field))
            roles->essential |= 1U << field->index;
    }
    roles->known = true;
    return roles;
}

uint64_t event_essence(const struct event *event)
{
    uint64_t essence = event->kind;

    /* A bare preload starts to record only after this call has succeeded. */
    if (event->kind == EVENT_ibv_get_device_list && !event_error(event))
        return 0;
    if (event->kind >= CALL_KINDS && event->kind != EVENT_crash && event->kind != EVENT_fault &&
        event->kind != EVENT_process_exit)
        return 0;
    for (uint32_t left = roles_of(event->kind)->essential; left; left &= left - 1)
        essence = hash64(essence, event->fields[__builtin_ctz(left)]);
    return essence | 1;
}

static bool is_cm_error(uint64_t type)
{
    return type == RDMA_CM_EVENT_ADDR_ERROR || type == RDMA_CM_EVENT_ROUTE_ERROR ||
           type == RDMA_CM_EVENT_CONNECT_ERROR || type == RDMA_CM_EVENT_UNREACHABLE ||
           type == RDMA_CM_EVENT_REJECTED || type == RDMA_CM_EVENT_DEVICE_REMOVAL ||
           type == RDMA_CM_EVENT_MULTICAST_ERROR;
}

bool event_is_error(const struct event *event)
{
    const uint64_t async_errors = 1 << IBV_EVENT_CQ_ERR | 1 << IBV_EVENT_QP_FATAL |
                                  1 << IBV_EVENT_QP_REQ_ERR | 1 << IBV_EVENT_QP_ACCESS_ERR |
                                  1 << IBV_EVENT_DEVICE_FATAL | 1 << IBV_EVENT_PORT_ERR |
                                  1 << IBV_EVENT_SRQ_ERR;

    switch (event->kind) {
    case EVENT_ibv_poll_cq:
        return AS(ibv_poll_cq, event)->status;
    case EVENT_rdma_get_cm_event:
        return event_error(event) || is_cm_error(AS(rdma_get_cm_event, event)->event);
    case EVENT_ibv_get_async_event:
        return event_error(event) || async_errors >> AS(ibv_get_async_event, event)->event % 64 & 1;
    case EVENT_process_exit:
        return AS(process_exit, event)->exit || AS(process_exit, event)->signal;
    case EVENT_host_ended:
        return AS(host_ended, event)->exit || AS(host_ended, event)->signal;
    case EVENT_packet:
        return strstr(event->text ?: "", "NAK") || strcmp(event->text ?: "", "CM_REJ") == 0;
    case EVENT_fault:
    case EVENT_packet_lost:
    case EVENT_retry:
    case EVENT_work_failed:
    case EVENT_qp_failed:
    case EVENT_cq_overrun:
    case EVENT_freed_use:
    case EVENT_crash:
    case EVENT_sanitizer_report:
    case EVENT_stalled:
        return true;
    default:
        return event_error(event);
    }
}

static bool passes_host(const struct filter *filter, uint64_t host)
{
    for (size_t i = 0; i < filter->host_count; i++)
        if (filter->hosts[i] == host)
            return true;
    return !filter->host_count;
}

static bool passes_qp(struct filter *filter, const struct event *event)
{
    const struct field_info *field = roles_of(event->kind)->qpn;

    if (filter->by_ordinal && event->kind == EVENT_ibv_create_qp && !event_error(event)) {
        uintptr_t ordinal = (uintptr_t)map_get(&filter->qps_created, event->host) + 1;

        map_put(&filter->qps_created, event->host, (void *)ordinal);
        if (ordinal == filter->qp)
            map_put(&filter->qpn_by_host, event->host, (void *)AS(ibv_create_qp, event)->qpn);
    }

    uint64_t qpn =
        filter->by_ordinal ? (uintptr_t)map_get(&filter->qpn_by_host, event->host) : filter->qp;

    return qpn && field && field_value(field, event) == qpn;
}

bool filter_takes(struct filter *filter, const struct event *event, uint64_t number)
{
    return (!filter->qp || passes_qp(filter, event)) && passes_host(filter, event->host) &&
           number >= filter->first && (!filter->last || number <= filter->last) &&
           (!filter->has_kinds || filter->kinds[event->kind]) &&
           (!filter->errors_only || event_is_error(event));
}
