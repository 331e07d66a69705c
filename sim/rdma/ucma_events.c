/* Event channels: whose ids they hold, and the events that wait in them. */
#include "sim/rdma/ucma.h"
#include "sim/rdma/uverbs.h"

struct cm_pending {
    TAILQ_ENTRY(cm_pending) link;
    struct ucma_handle *handle;
    struct ucma_handle *request; /* the new id of a connect request, or NULL */
    struct rdma_ucm_event_resp record;
};

struct ucma_handle *handle_create(struct ucma_channel *channel, struct cm_id *id,
                                  struct membership *membership, uint64_t uid)
{
    struct rdma_host *table = channel->host->rdma;
    struct ucma_handle *handle = NEW(struct ucma_handle);

    *handle = (struct ucma_handle){.channel = channel,
                                   .number = (uint32_t)table->handle_count,
                                   .id = id,
                                   .membership = membership,
                                   .uid = uid};
    if (table->spare_count)
        handle->number = table->spare_numbers[--table->spare_count];
    else
        APPEND(table->handles, table->handle_count, NULL);
    *(membership ? &membership->owner : &id->owner) = table->handles[handle->number] = handle;
    TAILQ_INSERT_TAIL(&channel->handles, handle, link);
    return handle;
}

struct ucma_handle *handle_find(const struct host *host, uint32_t number)
{
    const struct rdma_host *table = host->rdma;

    return number < table->handle_count ? table->handles[number] : NULL;
}

static void handle_free(struct ucma_handle *handle)
{
    struct rdma_host *table = handle->channel->host->rdma;

    if (handle->membership)
        cm_leave(handle->membership);
    else
        cm_destroy(handle->id);
    TAILQ_REMOVE(&handle->channel->handles, handle, link);
    table->handles[handle->number] = NULL;
    APPEND(table->spare_numbers, table->spare_count, handle->number);
    free(handle);
}

static bool concerns(const struct cm_pending *pending, const struct ucma_handle *handle)
{
    return pending->handle == handle || (!handle->membership && pending->handle->id == handle->id);
}

/* Requests that the program never saw go with their listener. */
uint32_t handle_destroy(struct ucma_handle *handle)
{
    struct ucma_channel *channel = handle->channel;
    uint32_t events_read = handle->events_read;

    TAILQ_FOREACH_SAFE (pending, &channel->events, link) {
        if (!concerns(pending, handle) && pending->request != handle)
            continue;
        TAILQ_REMOVE(&channel->events, pending, link);
        if (pending->request && pending->request != handle)
            handle_free(pending->request);
        free(pending);
    }
    if (!handle->membership)
        TAILQ_FOREACH_SAFE (membership, &handle->id->memberships, link)
            handle_free(membership->owner);
    handle_free(handle);
    file_changed(&channel->file, false);
    return events_read;
}

static void move_handle(struct ucma_handle *handle, struct ucma_channel *to)
{
    TAILQ_REMOVE(&handle->channel->handles, handle, link);
    TAILQ_INSERT_TAIL(&to->handles, handle, link);
    handle->channel = to;
}

void handle_migrate(struct ucma_handle *handle, struct ucma_channel *to)
{
    struct ucma_channel *from = handle->channel;
    const struct membership *membership;

    if (from == to)
        return;
    TAILQ_FOREACH_SAFE (pending, &from->events, link) {
        if (!concerns(pending, handle))
            continue;
        TAILQ_REMOVE(&from->events, pending, link);
        TAILQ_INSERT_TAIL(&to->events, pending, link);
        if (pending->request)
            move_handle(pending->request, to);
    }
    TAILQ_FOREACH (membership, &handle->id->memberships, link)
        move_handle(membership->owner, to);
    move_handle(handle, to);
    file_changed(&from->file, false);
    file_changed(&to->file, true);
}

unsigned channel_readiness(const struct file *file)
{
    return TAILQ_EMPTY(&((const struct ucma_channel *)file)->events) ? 0 : POLLIN;
}

bool cm_events_unread(const struct file *file, struct unread_events_fields *unread)
{
    const struct cm_pending *pending;

    if (file->ops->readiness != channel_readiness)
        return false;
    unread->from_cm = true;
    TAILQ_FOREACH (pending, &((const struct ucma_channel *)file)->events, link) {
        unread->newest = pending->record.event;
        if (!unread->count++)
            unread->oldest = unread->newest;
    }
    return unread->count;
}

void channel_release(struct file *file)
{
    for (struct ucma_handle *handle;
         (handle = TAILQ_FIRST(&((struct ucma_channel *)file)->handles));)
        handle_destroy(handle); // NOLINT(clang-analyzer-unix.Malloc): it leaves the list
    free(file);
}

struct ib_uverbs_ah_attr kernel_ah_attr(const struct ibv_ah_attr *attr)
{
    struct ib_uverbs_ah_attr copy = {.grh = {.flow_label = attr->grh.flow_label,
                                             .sgid_index = attr->grh.sgid_index,
                                             .hop_limit = attr->grh.hop_limit,
                                             .traffic_class = attr->grh.traffic_class},
                                     .dlid = attr->dlid,
                                     .is_global = attr->is_global,
                                     .port_num = attr->port_num};

    memcpy(copy.grh.dgid, &attr->grh.dgid, sizeof(copy.grh.dgid));
    return copy;
}

static void fill_param(struct rdma_ucm_event_resp *record, const struct cm_event *event,
                       bool datagram)
{
    const struct cm_param *param = &event->param;

    record->ece = (struct rdma_ucm_ece){param->ece_vendor, param->ece_options};
    if (datagram)
        record->param.ud = (struct rdma_ucm_ud_param){.qp_num = param->qpn,
                                                      .qkey = param->qkey,
                                                      .ah_attr = kernel_ah_attr(&event->ah_attr),
                                                      .private_data_len = param->private_bytes};
    else
        record->param.conn =
            (struct rdma_ucm_conn_param){.qp_num = param->qpn,
                                         .private_data_len = param->private_bytes,
                                         .srq = param->srq,
                                         .responder_resources = param->responder_resources,
                                         .initiator_depth = param->initiator_depth,
                                         .flow_control = param->flow_control,
                                         .retry_count = param->retry_count,
                                         .rnr_retry_count = param->rnr_retry_count};
    memcpy(datagram ? record->param.ud.private_data : record->param.conn.private_data,
           param->private_data, param->private_bytes);
}

bool ucma_event(struct cm_id *id, const struct cm_event *event)
{
    struct ucma_handle *handle = event->membership ? event->membership->owner : id->owner;
    struct ucma_channel *channel = handle->channel;

    if (!handle->uid || (event->request && !handle->backlog))
        return false;

    struct cm_pending *pending = NEW(struct cm_pending);

    pending->handle = handle;
    if (event->request) {
        handle->backlog--;
        pending->request = handle_create(channel, event->request, NULL, 0);
    }
    pending->record = (struct rdma_ucm_event_resp){.uid = handle->uid,
                                                   .id = (pending->request ?: handle)->number,
                                                   .event = event->type,
                                                   .status = (uint32_t)event->status};
    fill_param(&pending->record, event, id->service == IBV_QPT_UD);
    TAILQ_INSERT_TAIL(&channel->events, pending, link);
    file_changed(&channel->file, true);
    host_wake_pollers(channel->host);
    return true;
}

long ucma_respond(const struct ucma_command *command, uint64_t address, const void *bytes,
                  size_t length)
{
    return poke(command->thread->process, address, bytes, MIN(length, command->response_bytes));
}

long ucma_get_event(const struct ucma_command *command)
{
    const struct rdma_ucm_get_event *request = command->request;
    struct ucma_channel *channel = command->channel;
    struct cm_pending *first = TAILQ_FIRST(&channel->events);

    if (!first)
        return file_wait(&channel->file, command->thread, 0);
    if (ucma_respond(command, request->response, &first->record, sizeof(first->record)))
        return -EFAULT;
    first->handle->events_read++;
    if (first->handle->membership)
        ((struct ucma_handle *)first->handle->id->owner)->events_read++;
    first->handle->backlog += first->request != NULL;
    TAILQ_REMOVE(&channel->events, first, link);
    free(first);
    file_changed(&channel->file, false);
    return 0;
}
