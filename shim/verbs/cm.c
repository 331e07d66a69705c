/* The calls of librdmacm. An rdma_cm id has no number, so events name it by its address. */
#include <arpa/inet.h>
#include <rdma/rdma_cma.h>
#include <stdio.h>

#include "shim/verbs/wrappers.h"

static const char *address_text(const struct sockaddr *address, char text[ADDRESS_TEXT_BYTES])
{
    const struct sockaddr_in *v4 = (const struct sockaddr_in *)address;
    const struct sockaddr_in6 *v6 = (const struct sockaddr_in6 *)address;
    char host[INET6_ADDRSTRLEN];

    if (address && address->sa_family == AF_INET)
        snprintf(text, ADDRESS_TEXT_BYTES, "%s:%u",
                 inet_ntop(AF_INET, &v4->sin_addr, host, sizeof(host)), ntohs(v4->sin_port));
    else if (address && address->sa_family == AF_INET6)
        snprintf(text, ADDRESS_TEXT_BYTES, "[%s]:%u",
                 inet_ntop(AF_INET6, &v6->sin6_addr, host, sizeof(host)), ntohs(v6->sin6_port));
    else
        return NULL;
    return text;
}

static struct sockaddr *source_address(struct sockaddr *given, const struct sockaddr *peer,
                                       struct sockaddr_in *spare)
{
    return backend.source_address ? backend.source_address(given, peer, spare) : given;
}

_Static_assert(sizeof(struct rdma_connect_fields) == sizeof(struct rdma_accept_fields),
               "one function records both");

/*
 * These two return `result`. The first is for calls whose event holds just the id, and perhaps an
 * address.
 */
static int record_id_call(int result, const struct rdma_cm_id *id, const struct sockaddr *address)
{
    char text[ADDRESS_TEXT_BYTES];
    struct event *event = EVENT(rdma_bind_addr, address_text(address, text),
                                .error = error_of(result), .id = (uintptr_t)id);

    event->kind = current.call;
    record(event);
    return result;
}

static int record_connection(int result, const struct rdma_cm_id *id,
                             const struct rdma_conn_param *given)
{
    char text[ADDRESS_TEXT_BYTES];
    struct rdma_conn_param param = given ? *given : (struct rdma_conn_param){0};
    struct event *event = EVENT(
        rdma_connect, address_text(&id->route.addr.dst_addr, text), .error = error_of(result),
        .id = (uintptr_t)id, .private_bytes = param.private_data_len,
        .responder_resources = param.responder_resources, .initiator_depth = param.initiator_depth,
        .retry_count = param.retry_count, .rnr_retry_count = param.rnr_retry_count,
        .qpn = id->qp ? id->qp->qp_num : param.qp_num);

    event->kind = current.call;
    if (id->verbs)
        scope_set_device(id->verbs);
    record(event);
    return result;
}

EXPORTED struct rdma_event_channel *rdma_create_event_channel(void)
{
    ENTER_OR_FAIL(rdma_create_event_channel, NO_OBJECT);
    NOTIFY_BACKEND(libraries_loaded);

    struct rdma_event_channel *channel = REAL(rdma_create_event_channel)();

    RECORD(rdma_create_event_channel, NULL, .error = error_unless(channel),
           .fd = channel ? (uint64_t)channel->fd : 0);
    return channel;
}

EXPORTED void rdma_destroy_event_channel(struct rdma_event_channel *channel)
{
    ENTER(rdma_destroy_event_channel);
    RECORD(rdma_destroy_event_channel, NULL, .fd = (uint64_t)channel->fd);
    NOTIFY_BACKEND(object_dying, channel, OBJ_CM_CHANNEL, (uint64_t)channel->fd);
    REAL(rdma_destroy_event_channel)(channel);
}

EXPORTED int rdma_create_id(struct rdma_event_channel *channel, struct rdma_cm_id **id,
                            void *context, enum rdma_port_space ps)
{
    ENTER_OR_FAIL(rdma_create_id, MINUS_ONE);
    int result = REAL(rdma_create_id)(channel, id, context, ps);

    RECORD(rdma_create_id, NULL, .error = error_of(result), .id = result ? 0 : (uintptr_t)*id,
           .space = ps);
    return result;
}

EXPORTED int rdma_destroy_id(struct rdma_cm_id *id)
{
    ENTER_OR_FAIL(rdma_destroy_id, MINUS_ONE);
    NOTIFY_BACKEND(object_dying, id, OBJ_CM_ID, (uintptr_t)id);
    record_begun((uintptr_t)id);
    return record_id_call(REAL(rdma_destroy_id)(id), id, NULL);
}

EXPORTED int rdma_bind_addr(struct rdma_cm_id *id, struct sockaddr *addr)
{
    ENTER_OR_FAIL(rdma_bind_addr, MINUS_ONE);
    struct sockaddr_in own;

    return record_id_call(REAL(rdma_bind_addr)(id, source_address(addr, NULL, &own)), id, addr);
}

EXPORTED int rdma_resolve_addr(struct rdma_cm_id *id, struct sockaddr *src_addr,
                               struct sockaddr *dst_addr, int timeout_ms)
{
    ENTER_OR_FAIL(rdma_resolve_addr, MINUS_ONE);
    struct sockaddr_in own;
    int result =
        REAL(rdma_resolve_addr)(id, source_address(src_addr, dst_addr, &own), dst_addr, timeout_ms);
    char text[ADDRESS_TEXT_BYTES];

    RECORD(rdma_resolve_addr, address_text(dst_addr, text), .error = error_of(result),
           .id = (uintptr_t)id, .timeout_ms = (uint32_t)timeout_ms);
    return result;
}

EXPORTED int rdma_resolve_route(struct rdma_cm_id *id, int timeout_ms)
{
    ENTER_OR_FAIL(rdma_resolve_route, MINUS_ONE);
    int result = REAL(rdma_resolve_route)(id, timeout_ms);

    RECORD(rdma_resolve_route, NULL, .error = error_of(result), .id = (uintptr_t)id,
           .timeout_ms = (uint32_t)timeout_ms);
    return result;
}

EXPORTED int rdma_listen(struct rdma_cm_id *id, int backlog)
{
    ENTER_OR_FAIL(rdma_listen, MINUS_ONE);
    int result = REAL(rdma_listen)(id, backlog);
    char text[ADDRESS_TEXT_BYTES];

    RECORD(rdma_listen, address_text(&id->route.addr.src_addr, text), .error = error_of(result),
           .id = (uintptr_t)id, .backlog = (uint64_t)backlog);
    return result;
}

EXPORTED int rdma_create_qp(struct rdma_cm_id *id, struct ibv_pd *pd,
                            struct ibv_qp_init_attr *qp_init_attr)
{
    ENTER_OR_FAIL(rdma_create_qp, MINUS_ONE);
    int result = REAL(rdma_create_qp)(id, pd, qp_init_attr);

    RECORD(rdma_create_qp, NULL, .error = error_of(result), .id = (uintptr_t)id,
           .qpn = result ? 0 : id->qp->qp_num,
           .foreign_pd = pd && id->verbs && pd->context != id->verbs);
    return result;
}

EXPORTED int rdma_connect(struct rdma_cm_id *id, struct rdma_conn_param *conn_param)
{
    ENTER_OR_FAIL(rdma_connect, MINUS_ONE);
    return record_connection(REAL(rdma_connect)(id, conn_param), id, conn_param);
}

EXPORTED int rdma_accept(struct rdma_cm_id *id, struct rdma_conn_param *conn_param)
{
    ENTER_OR_FAIL(rdma_accept, MINUS_ONE);
    return record_connection(REAL(rdma_accept)(id, conn_param), id, conn_param);
}

EXPORTED int rdma_reject(struct rdma_cm_id *id, const void *private_data, uint8_t private_data_len)
{
    ENTER_OR_FAIL(rdma_reject, MINUS_ONE);
    int result = REAL(rdma_reject)(id, private_data, private_data_len);

    RECORD(rdma_reject, NULL, .error = error_of(result), .id = (uintptr_t)id,
           .private_bytes = private_data_len);
    return result;
}

EXPORTED int rdma_reject_ece(struct rdma_cm_id *id, const void *private_data,
                             uint8_t private_data_len)
{
    ENTER_OR_FAIL(rdma_reject, MINUS_ONE);
    int result = REAL(rdma_reject_ece)(id, private_data, private_data_len);

    RECORD(rdma_reject, NULL, .error = error_of(result), .id = (uintptr_t)id,
           .private_bytes = private_data_len);
    return result;
}

EXPORTED int rdma_disconnect(struct rdma_cm_id *id)
{
    ENTER_OR_FAIL(rdma_disconnect, MINUS_ONE);
    return record_id_call(REAL(rdma_disconnect)(id), id, NULL);
}

EXPORTED int rdma_migrate_id(struct rdma_cm_id *id, struct rdma_event_channel *channel)
{
    ENTER_OR_FAIL(rdma_migrate_id, MINUS_ONE);
    int result = REAL(rdma_migrate_id)(id, channel);

    RECORD(rdma_migrate_id, NULL, .error = error_of(result), .id = (uintptr_t)id,
           .fd = (uint64_t)(channel ? channel->fd : -1));
    return result;
}

EXPORTED int rdma_join_multicast(struct rdma_cm_id *id, struct sockaddr *addr, void *context)
{
    ENTER_OR_FAIL(rdma_join_multicast, MINUS_ONE);
    return record_id_call(REAL(rdma_join_multicast)(id, addr, context), id, addr);
}

EXPORTED int rdma_join_multicast_ex(struct rdma_cm_id *id,
                                    struct rdma_cm_join_mc_attr_ex *mc_join_attr, void *context)
{
    ENTER_OR_FAIL(rdma_join_multicast, MINUS_ONE);
    int result = REAL(rdma_join_multicast_ex)(id, mc_join_attr, context);

    return record_id_call(result, id, result ? NULL : mc_join_attr->addr);
}

EXPORTED int rdma_leave_multicast(struct rdma_cm_id *id, struct sockaddr *addr)
{
    ENTER_OR_FAIL(rdma_leave_multicast, MINUS_ONE);
    return record_id_call(REAL(rdma_leave_multicast)(id, addr), id, addr);
}

EXPORTED int rdma_get_cm_event(struct rdma_event_channel *channel, struct rdma_cm_event **event)
{
    ENTER_OR_FAIL(rdma_get_cm_event, MINUS_ONE);
    char text[ADDRESS_TEXT_BYTES];

    record_begun((uint64_t)channel->fd);

    int result = REAL(rdma_get_cm_event)(channel, event);
    const struct rdma_cm_event *got = result ? NULL : *event;
    bool request = got && got->event == RDMA_CM_EVENT_CONNECT_REQUEST;

    if (got)
        RECORD(rdma_get_cm_event,
               request ? address_text(&got->id->route.addr.dst_addr, text) : NULL,
               .id = (uintptr_t)got->id, .event = got->event, .status = (uint64_t)got->status,
               .private_bytes = got->param.conn.private_data_len,
               .listener = request ? (uintptr_t)got->listen_id : 0);
    else if (errno != EAGAIN)
        RECORD(rdma_get_cm_event, NULL, .error = error_of(result));
    return result;
}

EXPORTED int rdma_ack_cm_event(struct rdma_cm_event *event)
{
    ENTER(rdma_ack_cm_event);
    if (event)
        RECORD(rdma_ack_cm_event, NULL, .id = (uintptr_t)event->id, .event = event->event,
               .object = (uintptr_t)event,
               .listener =
                   event->event == RDMA_CM_EVENT_CONNECT_REQUEST ? (uintptr_t)event->listen_id : 0);
    NOTIFY_BACKEND(object_dying, event, OBJ_CM_EVENT, (uintptr_t)event);
    return REAL(rdma_ack_cm_event)(event);
}

/* librdmacm binds and resolves here by internal calls, which bypass the wrappers above. */
EXPORTED int rdma_create_ep(struct rdma_cm_id **id, struct rdma_addrinfo *res, struct ibv_pd *pd,
                            struct ibv_qp_init_attr *qp_init_attr)
{
    ENTER_OR_FAIL(rdma_create_ep, MINUS_ONE);
    struct rdma_addrinfo own = *res;
    struct sockaddr_in spare;

    own.ai_src_addr = source_address(res->ai_src_addr, res->ai_dst_addr, &spare);
    own.ai_src_len = sizeof(spare);

    int result = REAL(rdma_create_ep)(id, own.ai_src_addr == res->ai_src_addr ? res : &own, pd,
                                      qp_init_attr);

    char text[ADDRESS_TEXT_BYTES];

    RECORD(rdma_create_ep,
           address_text(res->ai_flags & RAI_PASSIVE ? res->ai_src_addr : res->ai_dst_addr, text),
           .error = error_of(result), .id = result ? 0 : (uintptr_t)*id);
    return result;
}
