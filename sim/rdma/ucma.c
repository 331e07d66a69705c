/*
 * The commands of rdma_cm. librdmacm uses the older forms (BIND_IP, RESOLVE_IP, QUERY_ROUTE) only
 * if a trial bind to AF_IB fails, and here it succeeds.
 */
#include "sim/rdma/ucma.h"

#include <infiniband/ib.h>

#include "sim/kernel/socket.h"
#include "sim/rdma/faults.h"

enum {
    MAX_COMMAND_BYTES = 512,   /* more than any in rdma_user_cm.h */
    MAX_BACKLOG = 1024,        /* net.rdma_ucm.max_backlog */
    REJECT_VENDOR_OPTION = 35, /* IB_CM_REJ_VENDOR_OPTION_NOT_SUPPORTED */
    MAX_ACK_TIMEOUT = 31,      /* the field has five bits */
    NO_ID = -1,
};

static long create_id(const struct ucma_command *command)
{
    const struct rdma_ucm_create_id *request = command->request;
    enum ibv_qp_type service = IBV_QPT_UD;

    if (request->ps == RDMA_PS_TCP)
        service = IBV_QPT_RC;
    else if (request->ps == RDMA_PS_IB)
        service = request->qp_type;
    else if (request->ps != RDMA_PS_UDP && request->ps != RDMA_PS_IPOIB)
        return -EINVAL;

    struct cm_id *id = cm_create(command->channel->host->node, request->ps, service);
    const struct ucma_handle *handle = handle_create(command->channel, id, NULL, request->uid);

    return ucma_respond(command, request->response, &handle->number, sizeof(handle->number));
}

/* Leaving a multicast group is the same command, on the group's handle. */
static long destroy_id(const struct ucma_command *command)
{
    const struct rdma_ucm_destroy_id *request = command->request;
    uint32_t events_read = handle_destroy(command->handle);

    return ucma_respond(command, request->response, &events_read, sizeof(events_read));
}

static long read_address(const struct ucma_command *command, const void *given, uint16_t length,
                         struct endpoint *endpoint)
{
    struct sockaddr_storage address;

    *endpoint = (struct endpoint){0};
    memcpy(&address, given, sizeof(address));
    if (address.ss_family == AF_IB)
        return unsupported(command->thread, EAFNOSUPPORT, "AF_IB addresses in rdma_cm");
    return endpoint_read(&address, length, endpoint);
}

/* What Linux checks of an address that an id is to be bound to, before it looks for a device. */
static long read_source(const struct ucma_command *command, const void *given, uint16_t length,
                        struct endpoint *source)
{
    long error = read_address(command, given, length, source);
    struct sockaddr_in6 address;

    if (error || command->handle->id->state != CM_IDLE)
        return error;
    memcpy(&address, given, sizeof(address));
    if (IN6_IS_ADDR_LINKLOCAL(&source->address) && !address.sin6_scope_id)
        return -EINVAL;
    if (source->port && source->port < IPPORT_RESERVED &&
        !command->handle->id->node->setup.privileged)
        return -EACCES;
    return 0;
}

static long bind_id(const struct ucma_command *command)
{
    const struct rdma_ucm_bind *request = command->request;
    struct sockaddr_ib trial;
    struct endpoint source;

    memcpy(&trial, &request->addr, sizeof(trial));
    if (trial.sib_family == AF_IB && ib_addr_any(&trial.sib_addr) &&
        !(uint16_t)be64toh(trial.sib_sid))
        return 0;
    return read_source(command, &request->addr, request->addr_size, &source)
               ?: cm_bind(command->handle->id, source);
}

static long resolve_address(const struct ucma_command *command)
{
    const struct rdma_ucm_resolve_addr *request = command->request;
    bool has_source = request->src_size && request->src_addr.ss_family != AF_UNSPEC;
    struct endpoint source, destination;
    long error = read_address(command, &request->dst_addr, request->dst_size, &destination);

    if (error || (has_source &&
                  (error = read_source(command, &request->src_addr, request->src_size, &source))))
        return error;
    command->handle->id->bound_to_interface =
        command->handle->id->port ||
        (has_source && !address_is_any(&source.address) && !address_is_loopback(&source.address));
    error = cm_resolve_address(command->handle->id, has_source ? &source : NULL, destination,
                               request->timeout_ms);
    if (!error && faults_on_cm_step(FAULT_ADDR_TIMEOUT, command->handle->id))
        cm_force_timeout(command->handle->id, request->timeout_ms);
    return error;
}

/* A loopback address resolves to a device but to no interface, and a RoCE route needs that. */
static bool lacks_interface(const struct cm_id *id)
{
    const struct in6_addr *to = &id->destination.address;

    return id->state == CM_ADDRESS_RESOLVED && id->port->nic->setup->link == LINK_ROCE &&
           id->port->nic->setup->quirks.no_loopback_route &&
           (address_is_any(to) || address_is_loopback(to)) && !id->bound_to_interface;
}

static long resolve_route(const struct ucma_command *command)
{
    const struct rdma_ucm_resolve_route *request = command->request;
    int error =
        lacks_interface(command->handle->id) ? -ENODEV : cm_resolve_route(command->handle->id);

    if (!error && faults_on_cm_step(FAULT_ROUTE_TIMEOUT, command->handle->id))
        cm_force_timeout(command->handle->id, request->timeout_ms);
    return error;
}

static long listen_id(const struct ucma_command *command)
{
    const struct rdma_ucm_listen *request = command->request;

    command->handle->backlog = request->backlog ? MIN(request->backlog, MAX_BACKLOG) : MAX_BACKLOG;
    return command->handle->id->state == CM_LISTENING ? -EINVAL : cm_listen(command->handle->id);
}

static struct cm_param param_in(const struct rdma_ucm_conn_param *given)
{
    struct cm_param param = {given->qp_num,
                             0,
                             given->responder_resources,
                             given->initiator_depth,
                             given->flow_control,
                             given->retry_count,
                             given->rnr_retry_count,
                             given->srq,
                             given->private_data_len};

    memcpy(param.private_data, given->private_data, param.private_bytes);
    return param;
}

/* A message has 24 bits for the vendor. iWARP and the look-up of a UD service carry no ECE. */
static void add_ece(struct cm_param *param, const struct cm_id *id, struct rdma_ucm_ece ece)
{
    if (cm_is_iwarp(id) || id->service == IBV_QPT_UD)
        return;
    param->ece_vendor = ece.vendor_id & 0xffffff;
    param->ece_options = ece.attr_mod;
}

static long connect_id(const struct ucma_command *command)
{
    const struct rdma_ucm_connect *request = command->request;
    struct cm_param param = param_in(&request->conn_param);

    struct cm_id *id = command->handle->id;

    if (!request->conn_param.valid || id->state != CM_ROUTE_RESOLVED)
        return -EINVAL;
    id->forced_silence = faults_on_cm_step(FAULT_CONNECT_TIMEOUT, command->handle->id);
    id->forced_reject = faults_on_cm_step(FAULT_CM_REJECT, command->handle->id);
    add_ece(&param, id, request->ece);
    return cm_connect(id, &param);
}

static long accept_id(const struct ucma_command *command)
{
    const struct rdma_ucm_accept *request = command->request;
    struct cm_param param = param_in(&request->conn_param);

    add_ece(&param, command->handle->id, request->ece);

    int error = cm_accept(command->handle->id, request->conn_param.valid ? &param : NULL);

    if (!error && request->conn_param.valid)
        command->handle->uid = request->uid;
    return error;
}

static long reject_id(const struct ucma_command *command)
{
    const struct rdma_ucm_reject *request = command->request;
    struct cm_param param = {.private_bytes = request->private_data_len};
    int reason = request->reason ?: CM_REJECT_CONSUMER;

    memcpy(param.private_data, request->private_data, param.private_bytes);
    if (reason != CM_REJECT_CONSUMER && reason != REJECT_VENDOR_OPTION)
        return -EINVAL;
    return cm_reject(command->handle->id, &param, reason);
}

static long disconnect_id(const struct ucma_command *command)
{
    return cm_disconnect(command->handle->id);
}

static long notify_id(const struct ucma_command *command)
{
    const struct rdma_ucm_notify *request = command->request;

    return request->event == IBV_EVENT_COMM_EST ? cm_established(command->handle->id) : -EINVAL;
}

static long set_option(const struct ucma_command *command)
{
    const struct rdma_ucm_set_option *request = command->request;
    struct cm_id *id = command->handle->id;
    bool is_flag =
        request->optname == RDMA_OPTION_ID_REUSEADDR || request->optname == RDMA_OPTION_ID_AFONLY;
    int value = 0;

    if (request->level != RDMA_OPTION_ID || request->optname > RDMA_OPTION_ID_ACK_TIMEOUT)
        return unsupported(command->thread, ENOSYS, "rdma_cm option %u at level %u",
                           request->optname, request->level);
    if (request->optlen != (is_flag ? sizeof(int) : sizeof(uint8_t)) ||
        (request->optname == RDMA_OPTION_ID_AFONLY && id->state > CM_BOUND) ||
        (request->optname == RDMA_OPTION_ID_ACK_TIMEOUT && id->service != IBV_QPT_RC))
        return -EINVAL;
    if (peek(command->thread->process, request->optval, &value, request->optlen))
        return -EFAULT;
    /* It may be set at any time before a listen, and cleared only before a bind. */
    if (request->optname == RDMA_OPTION_ID_REUSEADDR &&
        (value ? id->state == CM_LISTENING : id->state != CM_IDLE))
        return -EINVAL;
    if (request->optname == RDMA_OPTION_ID_TOS)
        id->tos = (uint8_t)value;
    else if (request->optname == RDMA_OPTION_ID_ACK_TIMEOUT)
        id->ack_timeout = (uint8_t)MIN(value, MAX_ACK_TIMEOUT);
    else
        *(request->optname == RDMA_OPTION_ID_AFONLY ? &id->family_only : &id->reuses_address) =
            value;
    return 0;
}

static long migrate_id(const struct ucma_command *command)
{
    const struct rdma_ucm_migrate_id *request = command->request;
    struct ucma_handle *handle = handle_find(command->channel->host, request->id);

    if (!handle || handle->membership ||
        file_at(command->thread->process, (int)request->fd) != &handle->channel->file)
        return -ENOENT;
    handle_migrate(handle, command->channel);
    return ucma_respond(command, request->response, &handle->events_read,
                        sizeof(handle->events_read));
}

static long join_group(const struct ucma_command *command)
{
    const struct rdma_ucm_join_mcast *request = command->request;
    struct membership *membership;
    struct endpoint group;
    long error = read_address(command, &request->addr, request->addr_size, &group);

    if (error || (error = cm_join(command->handle->id, &group.address, &membership)))
        return error;

    const struct ucma_handle *handle =
        handle_create(command->channel, membership->id, membership, request->uid);

    return ucma_respond(command, request->response, &handle->number, sizeof(handle->number));
}

#define ON_ID(name, handler, form) \
    [RDMA_USER_CM_CMD_##name] = {handler, offsetof(struct rdma_ucm_##form, id)}
#define ON_CHANNEL(name, handler) [RDMA_USER_CM_CMD_##name] = {handler, NO_ID}

static const struct {
    ucma_command_handler *handle;
    int id_offset;
} commands[] = {
    ON_CHANNEL(CREATE_ID, create_id),
    ON_CHANNEL(GET_EVENT, ucma_get_event),
    ON_CHANNEL(MIGRATE_ID, migrate_id),
    ON_ID(DESTROY_ID, destroy_id, destroy_id),
    ON_ID(LEAVE_MCAST, destroy_id, destroy_id),
    ON_ID(BIND, bind_id, bind),
    ON_ID(RESOLVE_ADDR, resolve_address, resolve_addr),
    ON_ID(RESOLVE_ROUTE, resolve_route, resolve_route),
    ON_ID(LISTEN, listen_id, listen),
    ON_ID(CONNECT, connect_id, connect),
    ON_ID(ACCEPT, accept_id, accept),
    ON_ID(REJECT, reject_id, reject),
    ON_ID(DISCONNECT, disconnect_id, disconnect),
    ON_ID(NOTIFY, notify_id, notify),
    ON_ID(SET_OPTION, set_option, set_option),
    ON_ID(JOIN_MCAST, join_group, join_mcast),
    ON_ID(QUERY, ucma_query, query),
    ON_ID(INIT_QP_ATTR, ucma_init_qp_attr, init_qp_attr),
};

static long find_handle(struct ucma_command *command, uint32_t number)
{
    uint32_t id;

    if (commands[number].id_offset == NO_ID)
        return 0;
    memcpy(&id, (const char *)command->request + commands[number].id_offset, sizeof(id));

    struct ucma_handle *handle = command->handle = handle_find(command->channel->host, id);

    if (!handle || !handle->membership != (number != RDMA_USER_CM_CMD_LEAVE_MCAST))
        return -ENOENT;
    return handle->channel == command->channel ? 0 : -EINVAL;
}

static long channel_write(struct file *file, struct io *io)
{
    uint64_t words[MAX_COMMAND_BYTES / sizeof(uint64_t)] = {0};
    struct rdma_ucm_cmd_hdr header;

    if (io->bytes < sizeof(header))
        return -EINVAL;
    if (io_take(io, 0, words, MIN(io->bytes, sizeof(words))))
        return -EFAULT;
    memcpy(&header, words, sizeof(header));
    if (header.cmd >= COUNT(commands) || !commands[header.cmd].handle)
        return unsupported(io->thread, ENOSYS, "rdma_cm command %u", header.cmd);
    if (header.cmd != RDMA_USER_CM_CMD_GET_EVENT)
        timeline_run(&file->run->timeline, now(file->run) + COMMAND_NS / 4);

    struct ucma_command command = {io->thread, (struct ucma_channel *)file, NULL, words + 1,
                                   header.out};

    return find_handle(&command, header.cmd) ?: commands[header.cmd].handle(&command) ?: (long)io->bytes;
}

static const struct file_ops channel_ops = {.name = "an rdma_cm event channel",
                                            .write = channel_write,
                                            .readiness = channel_readiness,
                                            .release = channel_release};

long ucma_open(struct thread *thread, int flags)
{
    struct ucma_channel *channel = NEW(struct ucma_channel);

    channel->host = host_of(thread);
    channel->pid = thread->process->pid;
    TAILQ_INIT(&channel->handles);
    TAILQ_INIT(&channel->events);
    file_init(&channel->file, run_of(thread), &channel_ops, -1);
    channel->file.mode |= S_IFCHR;
    channel->file.device = UCMA_NUMBER;
    return file_give(thread, &channel->file, flags, 0);
}
