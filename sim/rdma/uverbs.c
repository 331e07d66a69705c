/* Open devices, their handles, and the decoding of commands. */
#include "sim/rdma/uverbs.h"

#include <fcntl.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <unistd.h>

#include "sim/core/journal.h"
#include "sim/os/limits.h"
#include "sim/rdma/features.h"

enum {
    MAX_COMMAND_BYTES = 512,  /* twice the longest in ib_user_verbs.h, so zeros always follow */
    LOG_COMPLETION_BYTES = 6, /* the provider refuses a queue whose elements cannot hold a CQE */
};

struct object *object_add(struct context *context, enum object_kind kind, void *target,
                          uint64_t user_handle)
{
    struct object *object = NEW(struct object);
    uint32_t handle = (uint32_t)context->handle_count;

    if (!context->spare_count && handle >= device_file_handles() && handle < MAX_HANDLES)
        limits_blame("more verbs objects");
    if (context->spare_count)
        handle = context->spare_handles[--context->spare_count];
    else if (handle < MAX_HANDLES)
        APPEND(context->objects, context->handle_count, NULL);
    else
        die("a program has more than %d verbs objects on one open device", MAX_HANDLES - 1);
    *object = (struct object){context, kind, handle, {target}, user_handle};
    object->resource_id = ++host_of_nic(context->nic)->rdma->last_resource_id;
    if (kind == OBJECT_QP || kind == OBJECT_SRQ || kind == OBJECT_CQ)
        *slot_of(object) = (union object_slot){.bytes = {0}};
    return context->objects[handle] = object;
}

struct object *object_find(const struct context *context, enum object_kind kind, uint32_t handle)
{
    struct object *object = handle < context->handle_count ? context->objects[handle] : NULL;

    // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): a destroyed object's handle holds NULL
    return object && object->kind == kind ? object : NULL;
}

int refuse(const struct uverbs_command *command, int error, const char *format, ...)
{
    char why[EVENT_MAX_TEXT];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(why, sizeof(why), format, arguments);
    va_end(arguments);
    journal_by(command->thread, EVENT(refusal, why));
    return -error;
}

static int destroy_in_fabric(struct object *object)
{
    struct pin *pin = object->kind == OBJECT_MR ? object->mr->memory : NULL;
    int error;

    switch (object->kind) {
    case OBJECT_QP:
        if (!object->qp->attachments)
            rings_forget_qp(object);
        return qp_destroy(object->qp);
    case OBJECT_AH:
        ah_destroy(object->ah);
        return 0;
    case OBJECT_SRQ:
        return srq_destroy(object->srq);
    case OBJECT_CQ:
        return cq_destroy(object->cq);
    case OBJECT_PD:
        return pd_destroy(object->pd);
    case OBJECT_DM:
        return dm_destroy(object->dm);
    case OBJECT_MR:
    case OBJECT_MW:
        if (!(error = mr_destroy(object->mr)) && pin)
            pin_destroy(pin);
        return error;
    case OBJECT_KINDS:
        break;
    }
    assert(!"an object has a kind");
    return -EINVAL;
}

int object_destroy(struct object *object, uint32_t events_read[2])
{
    struct context *context = object->context;
    int error = destroy_in_fabric(object);

    if (error)
        return error;
    if (events_read) {
        events_read[0] = object->completion_events_read;
        events_read[1] = object->async_events_read;
    }
    events_forget(context->async, object);
    if (object->channel) {
        events_forget(object->channel, object);
        file_put(file_of(object->channel));
    }
    ring_free(object);
    context->objects[object->handle] = NULL;
    APPEND(context->spare_handles, context->spare_count, object->handle);
    free(object);
    return 0;
}

long uverbs_respond(const struct uverbs_command *command, const void *core, size_t core_bytes,
                    const void *driver, size_t driver_bytes)
{
    uint8_t bytes[MAX_COMMAND_BYTES] = {0};
    size_t room = MIN(command->response_bytes + command->driver_bytes, sizeof(bytes));
    size_t driver_at = command->extended ? MIN(command->response_bytes, room) : core_bytes;

    assert(core_bytes <= sizeof(bytes));
    memcpy(bytes, core, core_bytes);
    if (driver_bytes && driver_at + driver_bytes <= room)
        memcpy(bytes + driver_at, driver, driver_bytes);
    return poke(command->thread->process, command->response_address, bytes,
                MIN(room, driver_bytes ? driver_at + driver_bytes : core_bytes));
}

long after_neighbour_timeout(struct thread *thread, int error)
{
    if (error != -ETIMEDOUT || call_timed_out(thread))
        return error;
    if (!thread->kernel->again)
        thread->kernel->deadline_ns = now(run_of(thread)) + NEIGHBOUR_TIMEOUT_NS;
    return call_wait(thread, NULL, RESTARTED);
}

static long get_context(struct uverbs_command *command)
{
    struct context *context = command->context;
    struct ib_uverbs_get_context_resp response = {.num_comp_vectors =
                                                      (uint32_t)command->context->nic->setup->cpus};
    long error = context->async ? -EINVAL : RESPOND(command, response);

    if (error)
        return error;
    context->async = event_file_create(context->file.run, false);
    file_hold(file_of(context->async));
    return file_give(command->thread, file_of(context->async), O_CLOEXEC,
                     command->response_address);
}

/* For an object with events, the request has the address of the response before the handle. */
static long destroy(struct uverbs_command *command, enum object_kind kind)
{
    bool has_events = kind == OBJECT_CQ || kind == OBJECT_QP || kind == OBJECT_SRQ;
    uint32_t handle = ((const uint32_t *)command->request)[has_events ? 2 : 0];
    struct object *object = object_find(command->context, kind, handle);
    uint32_t events_read[2];
    long error =
        object ? object_destroy(object, events_read) : no_such_handle(command->context, handle);

    if (error == -EBUSY && kind == OBJECT_DM)
        return refuse(command, EBUSY, "A region of it is still registered.");
    if (error || !has_events)
        return error;
    return kind == OBJECT_CQ ? RESPOND(command, events_read) : RESPOND(command, events_read[1]);
}

#define DO(name, handler) [IB_USER_VERBS_CMD_##name] = {handler}
#define DO_EITHER(name, handler) [IB_USER_VERBS_CMD_##name] = {handler, .may_be_extended = true}
#define DESTROY(name, kind) [IB_USER_VERBS_CMD_##name] = {NULL, true, kind}

static const struct {
    uverbs_handler *handle;
    bool destroys;
    enum object_kind kind;
    bool may_be_extended;
} commands[] = {
    DO(GET_CONTEXT, get_context),
    DO_EITHER(QUERY_DEVICE, uverbs_query_device),
    DO(QUERY_PORT, uverbs_query_port),
    DO(ALLOC_PD, uverbs_alloc_pd),
    DO(REG_MR, uverbs_reg_mr),
    DO(REREG_MR, uverbs_rereg_mr),
    DO(ALLOC_MW, uverbs_alloc_mw),
    DO(CREATE_AH, uverbs_create_ah),
    DO(CREATE_COMP_CHANNEL, uverbs_create_comp_channel),
    DO_EITHER(CREATE_CQ, uverbs_create_cq),
    DO(RESIZE_CQ, uverbs_resize_cq),
    DO(REQ_NOTIFY_CQ, uverbs_req_notify_cq),
    DO(CREATE_SRQ, uverbs_create_srq),
    DO(CREATE_XSRQ, uverbs_create_xsrq),
    DO(MODIFY_SRQ, uverbs_modify_srq),
    DO(QUERY_SRQ, uverbs_query_srq),
    DO_EITHER(CREATE_QP, uverbs_create_qp),
    DO(QUERY_QP, uverbs_query_qp),
    DO_EITHER(MODIFY_QP, uverbs_modify_qp),
    DO(ATTACH_MCAST, uverbs_attach_mcast),
    DO(DETACH_MCAST, uverbs_detach_mcast),
    DESTROY(DEALLOC_PD, OBJECT_PD),
    DESTROY(DEREG_MR, OBJECT_MR),
    DESTROY(DEALLOC_MW, OBJECT_MW),
    DESTROY(DESTROY_AH, OBJECT_AH),
    DESTROY(DESTROY_CQ, OBJECT_CQ),
    DESTROY(DESTROY_SRQ, OBJECT_SRQ),
    DESTROY(DESTROY_QP, OBJECT_QP),
    [COMMAND_ADVISE_MR] = {uverbs_advise_mr},
    [COMMAND_ALLOC_DM] = {uverbs_alloc_dm},
    [COMMAND_FREE_DM] = {NULL, true, OBJECT_DM},
    [COMMAND_COPY_DM] = {uverbs_copy_dm},
};

static struct uverbs_command unpack(struct context *context, struct thread *thread,
                                    const uint64_t *words)
{
    const struct ib_uverbs_cmd_hdr *header = (const void *)words;
    const struct ib_uverbs_ex_cmd_hdr *more = (const void *)(header + 1);

    if (header->command & IB_USER_VERBS_CMD_FLAG_EXTENDED)
        return (struct uverbs_command){thread,
                                       context,
                                       more + 1,
                                       more->response,
                                       (size_t)header->out_words * 8,
                                       (size_t)more->provider_out_words * 8,
                                       true};
    return (struct uverbs_command){
        thread, context, header + 1, words[1], (size_t)header->out_words * 4, 0, false};
}

static long context_write(struct file *file, struct io *io)
{
    struct context *context = (struct context *)file;
    uint64_t words[MAX_COMMAND_BYTES / sizeof(uint64_t)] = {0};

    if (io->bytes < sizeof(struct ib_uverbs_cmd_hdr))
        return -EINVAL;
    if (io_take(io, 0, words, MIN(io->bytes, sizeof(words) / 2)))
        return -EFAULT;

    struct uverbs_command command = unpack(context, io->thread, words);
    uint32_t number = (uint32_t)words[0] & ~IB_USER_VERBS_CMD_FLAG_EXTENDED;

    if (number == IB_USER_VERBS_CMD_POST_SEND)
        return unsupported(io->thread, EOPNOTSUPP, "a device that was opened past the preload");
    if (number == COMMAND_UNMODELLED)
        return uverbs_unmodelled(&command) ?: (long)io->bytes;
    if (number >= COUNT(commands) || (!commands[number].handle && !commands[number].destroys) ||
        (command.extended && !commands[number].may_be_extended))
        return -EOPNOTSUPP;
    if (!io->thread->kernel->again && number != IB_USER_VERBS_CMD_REQ_NOTIFY_CQ)
        timeline_run(&file->run->timeline, now(file->run) + COMMAND_NS);
    if (context->nic->removed)
        return -EIO;
    if (!context->async && number != IB_USER_VERBS_CMD_GET_CONTEXT)
        return -EINVAL;

    long error = commands[number].destroys ? destroy(&command, commands[number].kind)
                                           : commands[number].handle(&command);

    note_unmodelled(&command, number, error);
    return error ? error : (long)io->bytes;
}

static void context_release(struct file *file)
{
    struct context *context = (struct context *)file;

    for (enum object_kind kind = 0; kind < OBJECT_KINDS; kind++) {
        for (uint32_t handle = 0; handle < context->handle_count; handle++) {
            struct object *object = object_find(context, kind, handle);

            if (object && kind == OBJECT_QP)
                qp_detach_all(object->qp);
            if (object)
                object_destroy(object, NULL);
        }
    }
    if (context->async)
        file_put(file_of(context->async));
    TAILQ_REMOVE(&file->run->rdma->contexts, context, link);
    munmap(context->memory, device_file_bytes());
    map_clear(&context->spare_rings);
    free(context->objects);
    free(context->spare_handles);
    free(context);
}

static const struct file_ops context_ops = {
    .name = "the device", .write = context_write, .release = context_release};

struct context *context_of(struct file *file)
{
    return file && file->ops == &context_ops ? (struct context *)file : NULL;
}

long uverbs_open(struct thread *thread, struct nic *nic, int flags)
{
    int fd = memfd_create("rdmasim-device", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    void *memory =
        fd < 0 || ftruncate(fd, (off_t)device_file_bytes()) || fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK)
            ? MAP_FAILED
            : mmap(NULL, device_file_bytes(), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE,
                   fd, 0);

    if (memory == MAP_FAILED && errno == ENOMEM)
        limits_blame("another open device");
    if (memory == MAP_FAILED)
        die("cannot make the memory of a simulated device: %s", strerror(errno));

    struct context *context = NEW(struct context);

    *context = (struct context){.nic = nic, .memory = memory, .rings_end = device_rings_offset()};
    file_init(&context->file, run_of(thread), &context_ops, fd);
    context->pid = thread->process->pid;
    context->resource_id = ++host_of_nic(nic)->rdma->last_resource_id;
    context->file.mode |= S_IFCHR;
    context->file.device = uverbs_number(nic);
    ((struct rxe_queue_buf *)memory)->log2_elem_size = LOG_COMPLETION_BYTES;
    *features_in(memory) = nic->setup->features;
    APPEND(context->objects, context->handle_count, NULL);
    TAILQ_INSERT_TAIL(&run_of(thread)->rdma->contexts, context, link);
    return file_give(thread, &context->file, flags, 0);
}
