/* Memory on the device; see ibv_alloc_dm(3). A program reaches it by copies and by MRs alone. */
#include "sim/rdma/features.h"

enum {
    BLOCK_BYTES = 64, /* the unit in which the device hands it out */
    COPY_ALIGNMENT = 4,
};

struct device_memory {
    uint64_t length;
    unsigned mrs;
    uint8_t bytes[];
};

struct dm_region {
    struct memory_source source;
    struct device_memory *dm;
    uint64_t offset;
};

/* All processes share the device's memory. */
static uint64_t bytes_in_use(const struct nic *nic)
{
    const struct context *context;
    uint64_t bytes = 0;

    TAILQ_FOREACH (context, &run_of_nic(nic)->rdma->contexts, link)
        for (uint32_t handle = 0; context->nic == nic && handle < context->handle_count; handle++)
            if (object_find(context, OBJECT_DM, handle))
                bytes += round_up(context->objects[handle]->dm->length, BLOCK_BYTES);
    return bytes;
}

long uverbs_alloc_dm(struct uverbs_command *command)
{
    const struct alloc_dm_command *request = command->request;
    uint64_t used = bytes_in_use(command->context->nic);

    if (!has_feature(command, FEATURE_DEVICE_MEMORY))
        return -EOPNOTSUPP;
    if (request->comp_mask)
        return refuse(command, EINVAL, "comp_mask is not 0.");
    if (!request->length || request->length > DEVICE_MEMORY_BYTES)
        return refuse(command, EINVAL, "length must be between 1 and the max_dm_size of %d.",
                      DEVICE_MEMORY_BYTES);
    if (request->log_alignment > (unsigned)__builtin_ctz(DEVICE_MEMORY_BYTES))
        return refuse(command, EINVAL, "log_align_req asks for more than the device's memory.");
    if (used + request->length > DEVICE_MEMORY_BYTES)
        return refuse(command, ENOMEM, "%" PRIu64 " of the device's %d bytes are in use.", used,
                      DEVICE_MEMORY_BYTES);

    struct device_memory *dm = xzalloc(sizeof(*dm) + request->length);

    dm->length = request->length;
    return RESPOND(command, object_add(command->context, OBJECT_DM, dm, 0)->handle);
}

int dm_destroy(struct device_memory *dm)
{
    if (dm->mrs)
        return -EBUSY;
    free(dm);
    return 0;
}

static int check_range(const struct uverbs_command *command, const struct device_memory *dm,
                       uint64_t offset, uint64_t length, int error)
{
    if (time_after(offset, length) <= dm->length)
        return 0;
    return refuse(command, error,
                  "%" PRIu64 " bytes at offset %" PRIu64
                  " do not fit the device memory, which has %" PRIu64 ".",
                  length, offset, dm->length);
}

long uverbs_copy_dm(struct uverbs_command *command)
{
    const struct copy_dm_command *request = command->request;
    const struct object *object = object_find(command->context, OBJECT_DM, request->handle);
    int error = object ? check_range(command, object->dm, request->offset, request->length, EFAULT)
                       : no_such_handle(command->context, request->handle);

    if (!object || error)
        return error;
    if ((request->offset | request->length) % COPY_ALIGNMENT)
        return refuse(command, EINVAL, "The offset and the length must be multiples of %d.",
                      COPY_ALIGNMENT);
    node_flush_deferred(command->context->nic->node);

    uint8_t *bytes = object->dm->bytes + request->offset;
    const struct process *process = command->thread->process;

    return request->to_device ? peek(process, request->address, bytes, request->length)
                              : poke(process, request->address, bytes, request->length);
}

static void transfer(struct memory_source *source, const struct process *process, uint64_t offset,
                     void *bytes, size_t length, bool writing)
{
    const struct dm_region *region = (struct dm_region *)source;
    uint8_t *own = region->dm->bytes + region->offset + offset;

    memcpy(writing ? own : bytes, writing ? bytes : own, length);
}

static void release(struct memory_source *source)
{
    ((struct dm_region *)source)->dm->mrs--;
    free(source);
}

bool is_device_memory(const struct pin *pin)
{
    return pin_source(pin) && pin_source(pin)->transfer == transfer;
}

int dm_pin(const struct uverbs_command *command, uint32_t handle, const struct registration *asked,
           struct pin **pin)
{
    const struct object *object = object_find(command->context, OBJECT_DM, handle);

    if (!object)
        return no_such_handle(command->context, handle);
    if (!(asked->access & IBV_ACCESS_ZERO_BASED))
        return refuse(command, EINVAL, "A region of device memory needs IBV_ACCESS_ZERO_BASED.");

    int error = check_range(command, object->dm, asked->start, asked->length, EINVAL);

    if (error)
        return error;

    struct dm_region *region = NEW(struct dm_region);

    *region = (struct dm_region){{transfer, release}, object->dm, asked->start};
    object->dm->mrs++;
    *pin = pin_adopt(command->thread->process, 0, asked->length, &region->source);
    return 0;
}
