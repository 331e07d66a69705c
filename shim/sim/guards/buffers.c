/*
 * Watching the buffers of posted WRs. While the program's own code runs, an outgoing buffer is
 * read-only and an incoming one cannot be touched at all.
 *
 * Protection is by the page, so the program's other data on those pages faults too. Such an access
 * is let through by opening the page for a few instructions. That is slow, so each process has a
 * budget, and watching ends when it is spent. The pages are exposed whenever the kernel or the
 * supervisor might need them.
 *
 * The undefined part of a datagram's GRH is watched in the same way, after its WR has completed.
 *
 * With poisoning on, an incoming buffer is also filled with a pattern until its WR completes.
 */
#include <assert.h>
#include <netinet/ip.h>
#include <sys/mman.h>

#include "shim/sim/features/features.h"
#include "shim/sim/guards/registered.h"
#include "shim/sim/process/emulate.h"
#include "shim/sim/process/x86_64/cpu.h"

enum {
    MAX_WATCHES = 1024,        /* each pass is linear, so further buffers go unwatched */
    MAX_WATCH_BYTES = 1 << 20, /* of one SGE; it bounds the cost of mprotect() and of poisoning */
    MAX_OPEN_PAGES = 4,        /* that one instruction can touch */
    MAX_COVERING_WATCHES = 8, /* are searched to save a call; a program with more has whole pools */
    /* The budget counts calls of mprotect(). These give other work in that unit. */
    FAULT_COST = 6,
    WATCHES_PER_COST = 128,     /* a pass over so many takes as long as one call */
    INSTRUCTIONS_PER_COST = 16, /* emulated ones, beyond those that FAULT_COST covers */
    /* A loop that has found its CQ empty more often does nothing new until that changes. */
    MAX_PROTECTED_POLLS = 2,
    /* A program reads every GRH in one way, and each watch makes the payload slow to read. */
    MAX_GRH_WATCHES = 4,
    UNDEFINED_GRH_BYTES = sizeof(struct ibv_grh) - sizeof(struct iphdr),
    POISON = 0xa5, /* not 0, not text, and not part of a valid pointer */
};

/* How far from the stack pointer, and from a thread-local variable, memory counts as such. */
#define STACK_REACH (UINT64_C(8) << 20)
#define TLS_REACH (UINT64_C(64) << 10)

/* One SGE of a posted WR. */
static struct buffer_watch {
    struct wr_position position;
    uint8_t *start;
    uint64_t length;
    uint64_t offset; /* within its message */
    uint64_t wr_id;
    uint64_t dma_writes; /* how often the device had written to the process at the post */
    bool outgoing;
    bool aliased;   /* another receive or READ has the same buffer */
    bool in_grh;    /* its WR has completed, and these bytes are undefined */
    bool muted;     /* it is neither protected nor reported */
    uint8_t *saved; /* what the poison replaced */
} watches[MAX_WATCHES];

size_t watched_buffers;
static bool protected;
static uint64_t spent, posts; /* of the budget, and how many WRs it has covered */
static uintptr_t open_pages[MAX_OPEN_PAGES];

#define EACH_WATCH(watch) \
    for (struct buffer_watch *watch = watches; watch < watches + watched_buffers; watch++)

static uintptr_t first_page(const struct buffer_watch *watch)
{
    return page_of((uintptr_t)watch->start);
}

static uint64_t page_bytes(const struct buffer_watch *watch)
{
    return page_of((uintptr_t)watch->start + watch->length - 1) + PAGE_BYTES - first_page(watch);
}

static bool has_budget(void)
{
    return spent < shared->watch_budget && !shared->race_budget;
}

/* Whether an incoming buffer's protection has all of its pages anyway. */
static bool is_covered(const struct buffer_watch *inner)
{
    for (const struct buffer_watch *watch = watches;
         watch < watches + MIN(watched_buffers, MAX_COVERING_WATCHES); watch++)
        if (!watch->muted && !watch->outgoing && first_page(watch) <= first_page(inner) &&
            first_page(inner) + page_bytes(inner) <= first_page(watch) + page_bytes(watch))
            return true;
    return false;
}

/* For all watches of one direction. Those that follow each other in memory share a call. */
static void set_rights(bool outgoing, int rights)
{
    uintptr_t start = 0, end = 0;

    EACH_WATCH (watch) {
        uintptr_t first = first_page(watch), last = first + page_bytes(watch);

        if (watch->muted || watch->outgoing != outgoing || (outgoing && is_covered(watch)))
            continue;
        if (end && (first > end || last < start)) {
            RAW(SYS_mprotect, start, end - start, rights);
            spent++;
            end = 0;
        }
        start = end ? MIN(start, first) : first;
        end = MAX(end, last);
    }
    if (end) {
        RAW(SYS_mprotect, start, end - start, rights);
        spent++;
    }
}

void buffers_expose(void)
{
    registered_expose();
    if (!protected)
        return;
    shared->guarding = protected = false;
    set_rights(true, PROT_READ | PROT_WRITE);
    set_rights(false, PROT_READ | PROT_WRITE);
}

bool thread_only_polls(void)
{
    return self->idle_run.polled && self->idle_run.length > MAX_PROTECTED_POLLS;
}

static void protect_posted(void)
{
    static bool reported;

    if (protected || !watched_buffers || current.call || thread_only_polls())
        return;
    if (has_budget()) {
        spent += watched_buffers / WATCHES_PER_COST;
        set_rights(true, PROT_READ);
        set_rights(false, PROT_NONE);
        shared->guarding = protected = true;
        return;
    }
    if (!shared->poison)
        watched_buffers = 0;
    if (!reported && shared->watch_budget && !shared->race_budget) {
        reported = true;
        record_here(EVENT(watch_spent, NULL, .posts = posts));
    }
}

/*
 * This is the last step before the program goes on. What it leaves in registers would show how
 * memory is watched, and a call counts as a scheduling point by its arguments, even unused ones.
 */
void buffers_protect(void)
{
    registered_protect();
    protect_posted();
    cpu_clear_scratch_registers();
}

static bool is_all_poison(const uint8_t *bytes, uint64_t length)
{
    return !length || (bytes[0] == POISON && memcmp(bytes, bytes + 1, length - 1) == 0);
}

/* The part that the device did not overwrite gets its old bytes back. */
static void unpoison(struct buffer_watch *watch, uint64_t received)
{
    uint64_t skip = MIN(watch->length, received - MIN(received, watch->offset));

    if (!watch->saved)
        return;
    if (is_all_poison(watch->start + skip, watch->length - skip))
        memcpy(watch->start + skip, watch->saved + skip, watch->length - skip);
    RAW(SYS_munmap, watch->saved, watch->length);
    watch->saved = NULL;
}

static void poison(struct buffer_watch *watch)
{
    long copy = RAW(SYS_mmap, NULL, watch->length, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (raw_failed(copy))
        return;
    watch->saved = memcpy((void *)copy, watch->start, watch->length);
    memset(watch->start, POISON, watch->length);
}

/* The later watches move down, so this returns the position from which EACH_WATCH goes on. */
static struct buffer_watch *end_watch(struct buffer_watch *watch, uint64_t received)
{
    assert(watch >= watches && watch < watches + watched_buffers);
    buffers_expose();
    unpoison(watch, received);
    memmove(watch, watch + 1, (size_t)(watches + --watched_buffers - watch) * sizeof(*watch));
    return watch - 1;
}

static bool overlaps(const struct buffer_watch *watch, uintptr_t start, uint64_t length)
{
    return start < (uintptr_t)watch->start + watch->length &&
           (uintptr_t)watch->start - MIN(start, (uintptr_t)watch->start) < length;
}

static void try_writing(void *ends)
{
    __atomic_fetch_or(((uint8_t **)ends)[0], 0, __ATOMIC_RELAXED);
    __atomic_fetch_or(((uint8_t **)ends)[1], 0, __ATOMIC_RELAXED);
}

/* If it is not, exposing it would make it so. */
bool range_is_writable(uintptr_t start, uint64_t length)
{
    return try_access(try_writing, (uint8_t *[]){(uint8_t *)start, (uint8_t *)start + length - 1});
}

/* The kernel writes signal frames to a stack, and the handlers need their thread's variables. */
bool range_shares_stack_or_tls(uintptr_t start, uint64_t length)
{
    uintptr_t tls = (uintptr_t)&self;

    return (start - current.frame < STACK_REACH && page_of(start) <= current.frame) ||
           (start < tls + PAGE_BYTES && tls < start + length + TLS_REACH);
}

static void add_watch(struct buffer_watch added)
{
    buffers_expose();
    if (!added.length || watched_buffers == MAX_WATCHES ||
        !range_is_writable((uintptr_t)added.start, added.length))
        return;
    /*
     * A buffer in several WRs at once is taken to be shared on purpose, unless all only send it.
     * Still, one that they all receive into holds nothing to read until the first has completed.
     */
    EACH_WATCH (watch) {
        if (!overlaps(watch, (uintptr_t)added.start, added.length))
            continue;
        if (watch->in_grh) {
            watch = end_watch(watch, 0);
        } else if (!(watch->outgoing && added.outgoing)) {
            unpoison(watch, 0);
            watch->aliased = added.aliased = true;
            added.muted |= watch->muted || watch->outgoing || added.outgoing || added.in_grh;
            watch->muted |= added.muted;
        }
    }
    if (shared->poison && !added.outgoing && !added.aliased && !added.in_grh)
        poison(&added);
    added.muted |= range_shares_stack_or_tls((uintptr_t)added.start, 0) ||
                   range_is_in_segment((uintptr_t)added.start, added.length);
    watches[watched_buffers++] = added;
    spent++;
}

void buffers_posted(struct wr_position position, const struct wr_desc *wr)
{
    bool outgoing = !position.receive && opcode_has(wr->opcode, OPCODE_OUTGOING);
    uint64_t offset = 0;

    if (!has_budget() && !shared->poison)
        return;
    posts++;
    for (const struct ibv_sge *sge = wr->sges; sge < wr->sges + wr->sge_count; sge++) {
        if (!lkey_is_off_host(position.device_fd, sge->lkey))
            add_watch((struct buffer_watch){position, (uint8_t *)sge->addr,
                                            MIN(sge->length, MAX_WATCH_BYTES), offset, wr->wr_id,
                                            shared->dma_writes, outgoing});
        offset += sge->length;
    }
}

/* A QP's WRs complete in order, and a CQE also covers those before it. An SRQ's do not. */
static bool is_completed_by(const struct buffer_watch *watch, const struct cq_entry *cqe)
{
    const struct wr_position *position = &watch->position;

    if (position->receive != cqe->receive)
        return false;
    if (!position->qpn)
        return watch->wr_id == cqe->wc.wr_id;
    return position->qpn == cqe->wc.qp_num && (int32_t)(cqe->freed - position->index) >= 0;
}

static void mute_aliases(const struct buffer_watch *of)
{
    EACH_WATCH (watch)
        watch->muted |= of->aliased && overlaps(watch, (uintptr_t)of->start, of->length);
}

/* With RoCE v2 over IPv4, the IP header fills only the second half of the GRH. */
static void watch_grh(const struct buffer_watch *receive, const struct ibv_wc *wc)
{
    static unsigned count;
    struct buffer_watch header = {.position = receive->position,
                                  .start = receive->start,
                                  .length = UNDEFINED_GRH_BYTES,
                                  .wr_id = receive->wr_id,
                                  .in_grh = true};
    struct iphdr ip;

    if (count == MAX_GRH_WATCHES || !has_budget() || !(wc->wc_flags & IBV_WC_GRH) ||
        MIN(receive->length, wc->byte_len) < sizeof(struct ibv_grh))
        return;
    memcpy(&ip, receive->start + UNDEFINED_GRH_BYTES, sizeof(ip));
    if (ip.version != IPVERSION || ip.ihl != sizeof(ip) / 4 || ip.protocol != IPPROTO_UDP)
        return;
    count++;
    header.position.qpn = wc->qp_num;
    add_watch(header);
}

void buffers_completed(int device_fd, const struct cq_entry *cqe)
{
    struct buffer_watch first_sge = {0};
    uint64_t received = !cqe->receive                   ? UINT64_MAX
                        : cqe->wc.opcode == IBV_WC_RECV ? cqe->wc.byte_len
                                                        : 0;

    /*
     * After an error the program may take back all of its buffers. After any receive it may take
     * back those that it sent, since the message may be the peer's reply.
     */
    EACH_WATCH (watch) {
        if (watch->position.device_fd != device_fd)
            continue;
        if (cqe->wc.status || ((watch->outgoing || watch->in_grh) && cqe->receive)) {
            watch = end_watch(watch, 0);
        } else if (is_completed_by(watch, cqe)) {
            if (cqe->receive && !watch->offset)
                first_sge = *watch;
            buffers_expose();
            mute_aliases(watch);
            watch = end_watch(watch, received);
        }
    }
    if (first_sge.start && cqe->wc.opcode == IBV_WC_RECV)
        watch_grh(&first_sge, &cqe->wc);
}

void buffers_release(uintptr_t start, uint64_t length)
{
    /* A verbs call releases buffers whose pages stay as they are, and may be in other MRs. */
    if (!current.call)
        registered_release(start, length);
    EACH_WATCH (watch)
        if (overlaps(watch, page_of(start), time_after(length, 2 * PAGE_BYTES)))
            watch = end_watch(watch, 0);
}

void buffers_release_queue(int device_fd, uint32_t handle)
{
    EACH_WATCH (watch)
        if (watch->position.device_fd == device_fd && watch->position.handle == handle)
            watch = end_watch(watch, 0);
}

static int rights_of(uintptr_t page)
{
    int rights = PROT_READ | PROT_WRITE;

    EACH_WATCH (watch)
        if (!watch->muted && overlaps(watch, page, PAGE_BYTES))
            rights &= watch->outgoing ? PROT_READ : PROT_NONE;
    return rights;
}

static void report(struct buffer_watch *watch, uintptr_t address, bool writing)
{
    const struct wr_position *position = &watch->position;
    struct event *event =
        EVENT(buffer_touched, NULL, .addr = address, .writing = writing,
              .qpn = position->qpn ?: position->handle, .receive = position->receive,
              .index = position->qpn ? position->index : 0, .wr_id = watch->wr_id,
              .in_grh = watch->in_grh);
    /*
     * Anything that the device has written since may have told the program that the data has left.
     */
    bool may_have_reply = watch->outgoing && watch->dma_writes != shared->dma_writes;

    buffers_expose();
    watch->muted = true;
    mute_aliases(watch);
    event->context = (uint32_t)position->device_fd;
    if (!may_have_reply && !(writing && (watch->aliased || watch->in_grh)))
        record_here(event);
    buffers_protect();
}

static bool is_watched(uintptr_t start, uint64_t length)
{
    EACH_WATCH (watch)
        if (!watch->muted && overlaps(watch, start, length))
            return true;
    return false;
}

bool buffer_touched(uintptr_t address, ucontext_t *context)
{
    bool writing = cpu_fault_is_write(context);
    uintptr_t page = page_of(address);

    if (shared->race_budget)
        return registered_touched(address, context);
    if (!protected || rights_of(page) & PROT_WRITE)
        return false;
    shared->progress++;
    spent += FAULT_COST;
    if (current.call || in_preload(cpu_pc(context)) || !has_budget() || thread_only_polls() ||
        self->open_page_count == MAX_OPEN_PAGES) {
        buffers_expose();
        return true;
    }
    EACH_WATCH (watch) {
        if (!watch->muted && overlaps(watch, address, 1) && (writing || !watch->outgoing)) {
            report(watch, address, writing);
            return true;
        }
    }
    /* The access is to other data on the page. */
    RAW(SYS_mprotect, page, PAGE_BYTES, PROT_READ | PROT_WRITE);
    open_pages[self->open_page_count++] = page;

    unsigned emulated =
        self->open_page_count == 1 ? emulate_on_page(context, address, is_watched) : 0;

    spent += (emulated - MIN(emulated, SPECULATED_INSTRUCTIONS)) / INSTRUCTIONS_PER_COST;
    if (emulated)
        return buffers_step_done(context);
    cpu_set_single_step(context, true);
    return true;
}

bool buffers_step_done(ucontext_t *context)
{
    if (shared->race_budget)
        return registered_step_done(context);
    if (!self->open_page_count)
        return false;
    cpu_set_single_step(context, false);
    for (; self->open_page_count; self->open_page_count--)
        if (protected)
            RAW(SYS_mprotect, open_pages[self->open_page_count - 1], PAGE_BYTES,
                rights_of(open_pages[self->open_page_count - 1]));
    return true;
}
