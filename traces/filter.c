#include "traces/filter.h"

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>
#include <string.h>

#include "traces/base/basics.h"

static struct layout {
    bool known;
    int qpn;            /* the field's index, or -1 */
    uint32_t essential; /* a bit for each field */
} layouts[EVENT_KINDS];

static bool is_among(const char *word, size_t length, const char *list)
{
    for (const char *at = list; (at = memmem(at, strlen(at), word, length)); at++)
        if (at[-1] == ' ' && at[length] == ' ')
            return true;
    return false;
}

static const struct layout *layout_of(uint32_t kind)
{
    struct layout *layout = &layouts[kind];
    const char *field = event_rows[kind].fields;

    if (!layout->known)
        layout->qpn = -1;
    for (int i = 0; !layout->known && *field; i++, field += strspn(field, " ")) {
        size_t length = strcspn(field, " "), name = strcspn(field, ": ");

        if (is_among(field, name, " qpn "))
            layout->qpn = i;
        if (memmem(field, length, "hex", 3) ? is_among(field, name, " mask flags access ")
                                            : !is_among(field, name,
                                                        " pd cq srq ah fd channel send_cq recv_cq "
                                                        "cqe empty_polls pid dlid lid rule "))
            layout->essential |= 1U << i;
        field += length;
    }
    layout->known = true;
    return layout;
}

uint64_t event_essence(const struct event *event)
{
    uint64_t essence = event->kind;

    /* A bare preload begins to record only after it. */
    if (event->kind == EVENT_ibv_get_device_list && !event_error(event))
        return 0;
    if (event->kind >= CALL_KINDS && event->kind != EVENT_crash && event->kind != EVENT_fault &&
        event->kind != EVENT_process_exit)
        return 0;
    for (uint32_t i = 0; i < EVENT_MAX_FIELDS; i++)
        if (layout_of(event->kind)->essential >> i & 1)
            essence = hash64(essence, event->fields[i]);
    return essence | 1;
}

static bool is_cm_error(uint64_t type)
{
    return type == RDMA_CM_EVENT_ADDR_ERROR || type == RDMA_CM_EVENT_ROUTE_ERROR ||
           (type >= RDMA_CM_EVENT_CONNECT_ERROR && type <= RDMA_CM_EVENT_REJECTED) ||
           type == RDMA_CM_EVENT_DEVICE_REMOVAL || type == RDMA_CM_EVENT_MULTICAST_ERROR;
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

static bool takes_host(const struct filter *filter, uint64_t host)
{
    for (size_t i = 0; i < filter->host_count; i++)
        if (filter->hosts[i] == host)
            return true;
    return !filter->host_count;
}

static bool takes_qp(struct filter *filter, const struct event *event)
{
    int field = layout_of(event->kind)->qpn;

    if (filter->by_ordinal && event->kind == EVENT_ibv_create_qp && !event_error(event)) {
        uintptr_t ordinal = (uintptr_t)map_get(&filter->qps_created, event->host) + 1;

        map_put(&filter->qps_created, event->host, (void *)ordinal);
        if (ordinal == filter->qp)
            map_put(&filter->qpn_by_host, event->host, (void *)event->fields[field]);
    }

    uint64_t qpn =
        filter->by_ordinal ? (uintptr_t)map_get(&filter->qpn_by_host, event->host) : filter->qp;

    return qpn && field >= 0 && event->fields[field] == qpn &&
           event->kind != EVENT_ibv_post_srq_recv;
}

bool filter_takes(struct filter *filter, const struct event *event, uint64_t number)
{
    return (!filter->qp || takes_qp(filter, event)) && takes_host(filter, event->host) &&
           number >= filter->first && (!filter->last || number <= filter->last) &&
           (!filter->has_kinds || filter->kinds[event->kind]) &&
           (!filter->errors_only || event_is_error(event));
}
