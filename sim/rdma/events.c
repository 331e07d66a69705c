/* Completion channels and the file of asynchronous events. */
#include "sim/rdma/counters.h"
#include "sim/rdma/ports.h"
#include "sim/rdma/uverbs.h"

struct pending_event {
    TAILQ_ENTRY(pending_event) link;
    struct object *object;                    /* or NULL */
    struct ib_uverbs_async_event_desc record; /* a completion event is its first field */
};

struct event_file {
    struct file file;
    TAILQ_HEAD(, pending_event) queue;
};

static const struct file_ops channel_ops, async_ops;

struct file *file_of(struct event_file *events)
{
    return &events->file;
}

static long events_read(struct file *file, struct io *io)
{
    struct event_file *events = (struct event_file *)file;
    struct pending_event *first = TAILQ_FIRST(&events->queue);
    bool is_channel = file->ops == &channel_ops;
    size_t bytes = is_channel ? sizeof(struct ib_uverbs_comp_event_desc) : sizeof(first->record);

    if (!first)
        return file_wait(file, io->thread, 0);
    if (io->bytes < bytes)
        return -EINVAL;
    if (io_give(io, 0, &first->record, bytes))
        return -EFAULT;
    if (first->object)
        ++*(is_channel ? &first->object->completion_events_read
                       : &first->object->async_events_read);
    TAILQ_REMOVE(&events->queue, first, link);
    free(first);
    file_changed(file, false);
    return (long)bytes;
}

bool events_pending(const struct event_file *events)
{
    return !TAILQ_EMPTY(&events->queue);
}

bool async_events_unread(const struct file *file, struct unread_events_fields *unread)
{
    const struct pending_event *pending;

    if (file->ops != &async_ops)
        return false;
    TAILQ_FOREACH (pending, &((const struct event_file *)file)->queue, link) {
        unread->newest = pending->record.event_type;
        if (!unread->count++)
            unread->oldest = unread->newest;
    }
    return unread->count;
}

static unsigned events_readiness(const struct file *file)
{
    return events_pending((const struct event_file *)file) ? POLLIN : 0;
}

static void events_release(struct file *file)
{
    TAILQ_DRAIN (pending, &((struct event_file *)file)->queue, link)
        free(pending);
    free(file);
}

static const struct file_ops channel_ops = {.name = "a completion channel",
                                            .read = events_read,
                                            .readiness = events_readiness,
                                            .release = events_release};
static const struct file_ops async_ops = {.name = "the device's asynchronous events",
                                          .read = events_read,
                                          .readiness = events_readiness,
                                          .release = events_release};

struct event_file *event_file_create(struct run *run, bool for_completions)
{
    struct event_file *events = NEW(struct event_file);

    TAILQ_INIT(&events->queue);
    file_init(&events->file, run, for_completions ? &channel_ops : &async_ops, -1);
    return events;
}

struct event_file *channel_at(const struct process *process, int fd)
{
    struct file *file = file_at(process, fd);

    return file && file->ops == &channel_ops ? (struct event_file *)file : NULL;
}

void events_forget(struct event_file *events, const struct object *object)
{
    TAILQ_FOREACH_SAFE (pending, &events->queue, link) {
        if (pending->object == object) {
            TAILQ_REMOVE(&events->queue, pending, link);
            free(pending);
            file_changed(&events->file, false);
        }
    }
}

static void post(struct event_file *events, struct object *object, uint64_t element, uint32_t type)
{
    struct pending_event *pending = NEW(struct pending_event);

    *pending = (struct pending_event){.object = object, .record = {element, type, 0}};
    TAILQ_INSERT_TAIL(&events->queue, pending, link);
    file_changed(&events->file, true);
}

void events_notify(struct cq *cq)
{
    struct object *object = cq->owner;

    cq->cqes_since_event = 0;
    if (object->channel)
        post(object->channel, object, object->user_handle, 0);
}

/* A ConnectX's doorbell says how far the program has polled, so the card sees what it has left. */
void events_cq_armed(struct cq *cq)
{
    if (cq->nic->setup->quirks.notifies_when_armed && cq->armed == ARMED_ALL &&
        cq->cqes_since_event && ring_held(cq->owner) && !timer_armed(&cq->notify_timer))
        cq_notify(cq);
}

void events_async(struct nic *nic, void *owner, enum ibv_event_type type, unsigned port)
{
    struct object *object = owner;
    const struct context *context;

    host_wake_pollers(host_of_nic(nic));
    if (type == IBV_EVENT_PORT_ERR)
        counters_on_port_error(nic_port(nic, port));
    if (type == IBV_EVENT_PORT_ERR || type == IBV_EVENT_PORT_ACTIVE)
        ip_paths_changed(run_of_nic(nic));
    if (type == IBV_EVENT_GID_CHANGE)
        port_describe(nic_port(nic, port));
    if (object)
        post(object->context->async, object, object->user_handle, type);
    /* After an overrun a CQ is of no further use, on devices that follow the rules. */
    if (object && type == IBV_EVENT_CQ_ERR)
        slot_of(object)->cq.broken = !nic->setup->quirks.polls_after_overrun;
    TAILQ_FOREACH (context, &run_of_nic(nic)->rdma->contexts, link)
        if (!object && context->nic == nic && context->async)
            post(context->async, NULL, port, type);
}
