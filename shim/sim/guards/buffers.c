/*
 * Protection is by the page, so the program's other data there faults too, and is stepped past.
 * That is slow, and each process has a budget for it. The pages are exposed whenever the kernel or
 * the supervisor might need them.
 */
#include <sys/mman.h>

#include "shim/sim/guards/guards.h"
#include "shim/verbs/verbs.h"
#include "traces/rules/rule.h"

enum {
    MAX_WATCHES = 1024,
    LONGEST_WATCH = 1 << 20,
    MAX_OPEN_PAGES = 4,     /* that one instruction can touch */
    FAULT_COST = 6,         /* in calls of mprotect */
    WATCHES_PER_COST = 128, /* a pass over so many takes as long as one such call */
    PATIENT_POLLS = 2,
    WRITE_FAULT = 2,
    POISON = 0xa5,
};

#define STACK_REACH (UINT64_C(8) << 20)
#define TLS_REACH (UINT64_C(64) << 10)

static struct watch {
    struct posting posting;
    uint8_t *start;
    uint64_t length, offset; /* the second within its message */
    uint64_t wr_id, placed;
    bool outgoing, quiet;
    uint8_t *saved; /* what the poison replaced */
} watches[MAX_WATCHES];

size_t watched_buffers;
static bool protected;
static uint64_t spent, posts;
static uintptr_t open_pages[MAX_OPEN_PAGES];

#define EACH_WATCH(watch) \
    for (struct watch *watch = watches; watch < watches + watched_buffers; watch++)

static uintptr_t page_of(const void *address)
{
    return (uintptr_t)address / PAGE_BYTES * PAGE_BYTES;
}

static uint64_t page_bytes(const struct watch *watch)
{
    return page_of(watch->start + watch->length - 1) + PAGE_BYTES - page_of(watch->start);
}

static bool has_budget(void)
{
    return spent < shared->watch_budget;
}

static void set_rights(bool outgoing, int rights)
{
    uintptr_t start = 0, end = 0;

    EACH_WATCH (watch) {
        uintptr_t first = page_of(watch->start), last = first + page_bytes(watch);

        if (watch->quiet || watch->outgoing != outgoing)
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
    if (!protected)
        return;
    shared->guarding = protected = false;
    set_rights(true, PROT_READ | PROT_WRITE);
    set_rights(false, PROT_READ | PROT_WRITE);
}

/* A loop that has found its CQ empty twice will do nothing new until that changes. */
static bool only_polls(void)
{
    return self->streak.polled && self->streak.length > PATIENT_POLLS;
}

void buffers_protect(void)
{
    static bool told;

    if (protected || !watched_buffers || current.call || only_polls())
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
    if (!told && shared->watch_budget) {
        told = true;
        record_here(EVENT(watch_spent, NULL, .posts = posts));
    }
}

static bool is_all_poison(const uint8_t *bytes, uint64_t length)
{
    return !length || (bytes[0] == POISON && memcmp(bytes, bytes + 1, length - 1) == 0);
}

/* What the device did not overwrite gets its old bytes back. */
static void cure(struct watch *watch, uint64_t received)
{
    uint64_t skip = MIN(watch->length, received - MIN(received, watch->offset));

    if (!watch->saved)
        return;
    if (is_all_poison(watch->start + skip, watch->length - skip))
        memcpy(watch->start + skip, watch->saved + skip, watch->length - skip);
    RAW(SYS_munmap, watch->saved, watch->length);
    watch->saved = NULL;
}

static void poison(struct watch *watch)
{
    long copy = RAW(SYS_mmap, NULL, watch->length, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (raw_failed(copy))
        return;
    watch->saved = memcpy((void *)copy, watch->start, watch->length);
    memset(watch->start, POISON, watch->length);
}

/* Returns the place before the one that has now moved into that of the watch. */
static struct watch *drop(struct watch *watch, uint64_t received)
{
    buffers_expose();
    cure(watch, received);
    memmove(watch, watch + 1, (size_t)(watches + --watched_buffers - watch) * sizeof(*watch));
    return watch - 1;
}

static bool overlaps(const struct watch *watch, uintptr_t start, uint64_t length)
{
    return start < (uintptr_t)watch->start + watch->length &&
           (uintptr_t)watch->start - MIN(start, (uintptr_t)watch->start) < length;
}

static void try_writing(void *data)
{
    const struct watch *watch = data;

    __atomic_fetch_or(watch->start, 0, __ATOMIC_RELAXED);
    __atomic_fetch_or(watch->start + watch->length - 1, 0, __ATOMIC_RELAXED);
}

/* The kernel writes signal frames to a stack, and the handlers need their thread's variables. */
static bool shares_vital_pages(const struct watch *watch)
{
    uintptr_t start = (uintptr_t)watch->start;

    return (start - current.frame < STACK_REACH && page_of(watch->start) <= current.frame) ||
           start + TLS_REACH - (uintptr_t)&self < TLS_REACH + PAGE_BYTES;
}

static void add(struct watch new)
{
    buffers_expose();
    if (!new.length || watched_buffers == MAX_WATCHES || !attempt(try_writing, &new))
        return;
    /* A buffer that serves several requests at once, but for sends alone, is shared on purpose. */
    EACH_WATCH (watch) {
        if (overlaps(watch, (uintptr_t) new.start, new.length) &&
            !(watch->outgoing && new.outgoing)) {
            cure(watch, 0);
            watch->quiet = new.quiet = true;
        }
    }
    if (shared->poison && !new.outgoing && !new.quiet)
        poison(&new);
    new.quiet |= shares_vital_pages(&new);
    watches[watched_buffers++] = new;
    spent++;
}

void buffers_posted(struct posting posting, const struct wr_desc *work)
{
    enum op op = opcode_op(work->opcode);
    bool outgoing = !posting.receive && (op == OP_SEND || op == OP_WRITE);
    uint64_t offset = 0;

    if (!has_budget() && !shared->poison)
        return;
    posts++;
    for (const struct ibv_sge *sge = work->sges; sge < work->sges + work->sge_count; sge++) {
        add((struct watch){posting, (uint8_t *)sge->addr, MIN(sge->length, LONGEST_WATCH), offset,
                           work->wr_id, shared->placed, outgoing});
        offset += sge->length;
    }
}

static bool is_completed_by(const struct watch *watch, const struct cq_entry *entry)
{
    const struct posting *posting = &watch->posting;

    if (posting->receive != entry->receive)
        return false;
    if (!posting->qpn)
        return watch->wr_id == entry->wc.wr_id;
    return posting->qpn == entry->wc.qp_num && (int32_t)(entry->freed - posting->index) >= 0;
}

void buffers_completed(int device_fd, const struct cq_entry *entry)
{
    uint64_t received = !entry->receive                   ? UINT64_MAX
                        : entry->wc.opcode == IBV_WC_RECV ? entry->wc.byte_len
                                                          : 0;

    /* After an error the program may take back all of a QP's buffers, and after a reply its sends.
     */
    EACH_WATCH (watch) {
        if (watch->posting.device_fd != device_fd)
            continue;
        if (entry->wc.status || (watch->outgoing && entry->receive))
            watch = drop(watch, 0);
        else if (is_completed_by(watch, entry))
            watch = drop(watch, received);
    }
}

void buffers_release(uintptr_t start, uint64_t length)
{
    EACH_WATCH (watch)
        if (overlaps(watch, page_of((void *)start), time_after(length, 2 * PAGE_BYTES)))
            watch = drop(watch, 0);
}

void buffers_release_queue(int device_fd, uint32_t handle)
{
    EACH_WATCH (watch)
        if (watch->posting.device_fd == device_fd && watch->posting.handle == handle)
            watch = drop(watch, 0);
}

static int rights_of(uintptr_t page)
{
    int rights = PROT_READ | PROT_WRITE;

    EACH_WATCH (watch)
        if (!watch->quiet && overlaps(watch, page, PAGE_BYTES))
            rights &= watch->outgoing ? PROT_READ : PROT_NONE;
    return rights;
}

static void report(struct watch *watch, uintptr_t address, bool writing)
{
    const struct posting *posting = &watch->posting;
    struct event *event = EVENT(buffer_touched, NULL, .addr = address, .writing = writing,
                                .qpn = posting->qpn ?: posting->handle, .receive = posting->receive,
                                .index = posting->qpn ? posting->index : 0, .wr_id = watch->wr_id);
    /* Whatever the device has written here since may have told the program that its data is gone.
     */
    bool answered = watch->outgoing && watch->placed != shared->placed;

    buffers_expose();
    watch->quiet = true;
    event->context = (uint32_t)posting->device_fd;
    if (!answered)
        record_here(event);
    buffers_protect();
}

bool buffer_touched(uintptr_t address, ucontext_t *context)
{
    greg_t *r = context->uc_mcontext.gregs;
    uintptr_t page = page_of((void *)address);
    bool writing = r[REG_ERR] & WRITE_FAULT;

    if (!protected || rights_of(page) & PROT_WRITE)
        return false;
    shared->progress++;
    spent += FAULT_COST;
    if (current.call || in_preload((uintptr_t)r[REG_RIP]) || !has_budget() || only_polls() ||
        self->passing == MAX_OPEN_PAGES) {
        buffers_expose();
        return true;
    }
    EACH_WATCH (watch) {
        if (!watch->quiet && overlaps(watch, address, 1) && (writing || !watch->outgoing)) {
            report(watch, address, writing);
            return true;
        }
    }
    RAW(SYS_mprotect, page, PAGE_BYTES, PROT_READ | PROT_WRITE);
    open_pages[self->passing++] = page;
    r[REG_EFL] |= TRAP_FLAG;
    return true;
}

bool buffers_step_done(ucontext_t *context)
{
    if (!self->passing)
        return false;
    context->uc_mcontext.gregs[REG_EFL] &= ~TRAP_FLAG;
    for (; self->passing; self->passing--)
        if (protected)
            RAW(SYS_mprotect, open_pages[self->passing - 1], PAGE_BYTES,
                rights_of(open_pages[self->passing - 1]));
    return true;
}
