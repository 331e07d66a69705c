/*
 * Linux's asynchronous I/O, as libaio uses it. Each request is carried out within io_submit(), as
 * Linux does for a file without O_DIRECT, so the disk's timing cannot shape the run.
 *
 * A context is the address of its ring of events. The ring has the kernel's layout, because libaio,
 * fio and SPDK read it without a system call.
 */
#include <fcntl.h>
#include <limits.h>
#include <linux/aio_abi.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/uio.h>

#include "shim/abi/clocks.h"
#include "shim/sim/process/clocks.h"
#include "shim/sim/process/files.h"

enum {
    MAX_CONTEXTS = 1024,
    MAX_EVENTS = 65536, /* fs.aio-max-nr */
    COMPATIBLE_FEATURES = 1,
};

#define RING_MAGIC 0xa10a10a1U

struct aio_ring {
    uint32_t id, slots, head, tail;
    uint32_t magic, compatible_features, incompatible_features, header_bytes;
    struct io_event events[];
};

static struct aio_context {
    struct aio_ring *ring;
    long pid; /* a child does not inherit it */
    uint32_t slots, waiters;
} contexts[MAX_CONTEXTS];

static struct aio_context *context_with(long address)
{
    long pid = RAW(SYS_getpid);

    for (struct aio_context *context = contexts; context < contexts + MAX_CONTEXTS; context++)
        if ((long)context->ring == address && (!address || context->pid == pid))
            return context;
    return NULL;
}

static size_t ring_bytes(size_t slots)
{
    return round_up(sizeof(struct aio_ring) + slots * sizeof(struct io_event), PAGE_BYTES);
}

static long set_up(uint32_t events, aio_context_t *result)
{
    struct aio_context *context = context_with(0);
    size_t bytes = ring_bytes((size_t)events + 1); /* one slot stays empty */
    uint32_t slots = (uint32_t)((bytes - sizeof(struct aio_ring)) / sizeof(struct io_event));

    if (!result || *result || !events)
        return result ? -EINVAL : -EFAULT;
    if (!context || events > MAX_EVENTS)
        return -EAGAIN;

    long memory =
        RAW(SYS_mmap, NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (raw_failed(memory))
        return memory;
    *context = (struct aio_context){(struct aio_ring *)memory, RAW(SYS_getpid), slots};
    *context->ring = (struct aio_ring){.id = (uint32_t)(context - contexts),
                                       .slots = slots,
                                       .magic = RING_MAGIC,
                                       .compatible_features = COMPATIBLE_FEATURES,
                                       .header_bytes = sizeof(struct aio_ring)};
    *result = (aio_context_t)memory;
    return 0;
}

static void wake(struct trapped_call *call, const struct aio_context *context, long word)
{
    if (context->waiters)
        CALL_INSTEAD(call, forward, futex, word, FUTEX_WAKE_PRIVATE, INT_MAX);
}

static long destroy(struct trapped_call *call, struct aio_context *context)
{
    struct aio_ring *ring = context->ring;

    context->ring = NULL;
    RAW(SYS_munmap, ring, ring_bytes(context->slots));
    wake(call, context, (long)&ring->tail);
    return 0;
}

static long transfer(struct trapped_call *call, const struct iocb *request, bool writing)
{
    bool is_vector =
        request->aio_lio_opcode == IOCB_CMD_PREADV || request->aio_lio_opcode == IOCB_CMD_PWRITEV;
    struct iovec buffer = {(void *)request->aio_buf, request->aio_nbytes};
    long fd = request->aio_fildes, vector = is_vector ? (long)request->aio_buf : (long)&buffer;
    long count = is_vector ? (long)request->aio_nbytes : 1;
    long result = RAW(writing ? SYS_pwritev2 : SYS_preadv2, fd, vector, count, request->aio_offset,
                      0, request->aio_rw_flags & ~RWF_NOWAIT); /* that would show the page cache */

    if (result != -ESPIPE)
        return result;
    result = writing ? CALL_INSTEAD(call, on_write, writev, fd, vector, count)
                     : CALL_INSTEAD(call, on_read, readv, fd, vector, count);
    call->restart = false;
    return result;
}

/* Returns an error that refuses the request. Any other goes into its event. */
static long carry_out(struct trapped_call *call, const struct iocb *request, long *result)
{
    switch (request->aio_lio_opcode) {
    case IOCB_CMD_PREAD:
    case IOCB_CMD_PREADV:
    case IOCB_CMD_PWRITE:
    case IOCB_CMD_PWRITEV:
        if (request->aio_offset < 0)
            return -EINVAL;
        *result = transfer(call, request,
                           request->aio_lio_opcode == IOCB_CMD_PWRITE ||
                               request->aio_lio_opcode == IOCB_CMD_PWRITEV);
        return *result == -EBADF ? -EBADF : 0;
    case IOCB_CMD_FSYNC:
    case IOCB_CMD_FDSYNC:
        *result = RAW(request->aio_lio_opcode == IOCB_CMD_FSYNC ? SYS_fsync : SYS_fdatasync,
                      request->aio_fildes);
        return *result == -EBADF || *result == -EINVAL ? *result : 0;
    case IOCB_CMD_POLL:
        return forward(call); /* which reports it as unsupported */
    default:
        return -EINVAL;
    }
}

static long submit_one(struct trapped_call *call, const struct aio_context *context,
                       struct iocb *request)
{
    struct aio_ring *ring = context->ring;
    bool signals = request && request->aio_flags & IOCB_FLAG_RESFD;
    long result = 0, error;

    if (!request || request->aio_reserved2)
        return request ? -EINVAL : -EFAULT;
    if (signals && RAW(SYS_fcntl, request->aio_resfd, F_GETFD) < 0)
        return -EBADF;
    if ((ring->tail + 1) % context->slots == ring->head)
        return -EAGAIN;
    if ((error = carry_out(call, request, &result)))
        return error;
    request->aio_key = 0;
    ring->events[ring->tail % context->slots] =
        (struct io_event){request->aio_data, (uintptr_t)request, result};
    ring->tail = (ring->tail + 1) % context->slots;
    if (signals)
        RAW(SYS_write, request->aio_resfd, &(uint64_t){1}, sizeof(uint64_t));
    return 0;
}

static long submit(struct trapped_call *call, const struct aio_context *context)
{
    struct iocb **requests = (struct iocb **)call->args[2];
    long done = 0, error = call->args[1] < 0 ? -EINVAL : 0;

    while (!error && done < call->args[1] && !(error = submit_one(call, context, requests[done])))
        done++;
    if (done)
        wake(call, context, (long)&context->ring->tail);
    return done ?: error;
}

static long get_events(struct trapped_call *call, struct aio_context *context)
{
    struct io_event *events = (struct io_event *)call->args[3];
    struct aio_ring *ring = context->ring;
    long least = call->args[1], most = call->args[2], done = 0;
    uint64_t deadline_ns;

    if (least < 0 || least > most || deadline_after((void *)call->args[4], &deadline_ns))
        return -EINVAL;
    for (long waited = 0; context->ring == ring;) {
        for (; done < most && ring->head != ring->tail;
             ring->head = (ring->head + 1) % context->slots)
            events[done++] = ring->events[ring->head % context->slots];
        if (done >= least || shared->now_ns >= deadline_ns || waited == -EINTR) {
            call->idle = !done && !waited;
            return done || waited != -EINTR ? done : -EINTR;
        }

        struct timespec timeout = time_left(deadline_ns);

        context->waiters++;
        waited = CALL_INSTEAD(call, forward, futex, (long)&ring->tail, FUTEX_WAIT_PRIVATE,
                              ring->tail, deadline_ns == NEVER ? 0 : (long)&timeout);
        context->waiters -= context->waiters != 0;
        call->restart = false;
    }
    return done ?: -EINVAL;
}

long on_aio(struct trapped_call *call)
{
    if (call->number == SYS_io_setup)
        return set_up((uint32_t)call->args[0], (aio_context_t *)call->args[1]);

    struct aio_context *context = call->args[0] ? context_with(call->args[0]) : NULL;

    if (!context || call->number == SYS_io_cancel) /* every request has completed already */
        return -EINVAL;
    if (call->number == SYS_io_pgetevents && call->args[5] && *(const long *)call->args[5])
        return forward(call); /* with a signal mask, it is reported as unsupported */
    if (call->number == SYS_io_destroy)
        return destroy(call, context);
    return call->number == SYS_io_submit ? submit(call, context) : get_events(call, context);
}
