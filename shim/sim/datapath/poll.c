/* Mapping a device's shared file, and polling the CQs in it. */
#include <sys/mman.h>
#include <unistd.h>

#include "shim/sim/datapath/datapath.h"
#include "shim/sim/datapath/provider.h"
#include "shim/sim/features/features.h"
#include "shim/sim/guards/guards.h"
#include "shim/verbs/wrappers.h"

static void *device_files[MAX_VIRTUAL_FD]; /* by the descriptor of the open device */
static long device_file_bytes;             /* of each; it is smaller under a ulimit */

static void **mapping_of(uint32_t device_fd)
{
    return &device_files[device_fd % MAX_VIRTUAL_FD];
}

void *device_file(const struct ibv_context *context)
{
    return *mapping_of((uint32_t)context->cmd_fd);
}

void *datapath_spare_page(void)
{
    return current.call ? *mapping_of(current.context) : NULL;
}

/*
 * The file's size follows the caller's ulimits, and must not move the program's mappings. So it
 * goes far below those, where ThreadSanitizer still allows it.
 */
static long map_device_file(int fd)
{
    const uint64_t first = UINT64_C(0x7e8000000000), end = UINT64_C(0x7f8000000000);
    long file = -EEXIST;

    for (uint64_t at = first; file == -EEXIST; at += DEVICE_FILE_BYTES)
        file = RAW(SYS_mmap, at < end ? at : 0, device_file_bytes, PROT_READ | PROT_WRITE,
                   MAP_SHARED | MAP_NORESERVE | (at < end ? MAP_FIXED_NOREPLACE : 0), fd, 0);
    return file;
}

void datapath_open(struct ibv_context *context)
{
    device_file_bytes = RAW(SYS_lseek, context->cmd_fd, 0, SEEK_END);

    long file = map_device_file(context->cmd_fd);

    if (raw_failed(file))
        give_up("cannot map the simulated device: %s%s", strerror((int)-file),
                file == -ENOMEM ? "; see ulimit -v" : "");
    RAW(SYS_madvise, file, device_file_bytes, MADV_DONTDUMP);
    *mapping_of((uint32_t)context->cmd_fd) = (void *)file;
}

void datapath_close(struct ibv_context *context)
{
    void **file = mapping_of((uint32_t)context->cmd_fd);

    buffers_release(0, UINT64_MAX);
    RAW(SYS_munmap, *file, device_file_bytes);
    *file = NULL;
}

static bool has_nothing(const struct cq_slot *ring)
{
    return ring->produced == ring->consumed && !ring->broken;
}

bool datapath_skip_empty_poll(const struct ibv_cq *cq)
{
    return !shared->may_fail[EVENT_ibv_poll_cq] &&
           has_nothing(&object_slot(device_file(cq->context), cq->handle)->cq) && idle_poll_fast();
}

/*
 * The device catches up only at a hand-off. That is in time for RC, whose buffers stay the
 * device's until the ACK. But UD and UC read a buffer once, and a real CPU seldom handles a
 * completion before that. So the poll waits for the read, unless a `fetch` choice makes it late.
 */
static void let_device_fetch(void)
{
    if (!shared->fetch_due_ns)
        return;
    shared->now_ns = MAX(shared->now_ns, shared->fetch_due_ns);
    supervisor_request_masked((struct request){.kind = REQUEST_YIELD});
}

int datapath_poll_cq(struct ibv_cq *cq, int wanted, struct ibv_wc *wcs)
{
    char *file = device_file(cq->context);
    struct cq_slot *ring = &object_slot(file, cq->handle)->cq;
    int count = 0;

    /* The thread may sleep here, and be woken by a completion. */
    if (has_nothing(ring))
        idle_poll(IDLE_POLLED, WEIGHT_DIRECT);
    if (has_nothing(ring))
        return 0;
    vtime_spend(POLL_NS);
    let_device_fetch();
    if (ring->broken)
        return -EOVERFLOW;
    for (; count < wanted && ring->consumed != ring->produced; count++) {
        const struct cq_entry *cqe =
            (const struct cq_entry *)(file + ring->offset) + ring->consumed++ % ring->size;

        buffers_completed(cq->context->cmd_fd, cqe);
        provider_take_cqe(file, cqe, &wcs[count]);
        timestamps_note(cq, cqe);
        record_completion(cq, &wcs[count], cqe->serial);
    }
    return count;
}
