/*
 * The pages of each MR are protected while the program's own code runs. An access faults, is
 * recorded, and is let through for one instruction.
 *
 * That takes 10 to 25 us, so accesses are sampled. A period is the code between two calls. Periods
 * are picked by the call before them: always at its first visits, and ever less often later, so
 * that rare code is seen however late it runs. In a period, each page is trapped only so many
 * times. The seed decides whether a run looks briefly at many periods, or long at a few.
 *
 * Between accesses_from_ns and accesses_until_ns, if those are set, every access is trapped.
 */
#include "shim/sim/guards/registered.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "shim/sim/process/emulate.h"
#include "shim/sim/process/files.h"
#include "shim/sim/process/syscalls.h"
#include "shim/sim/process/x86_64/accesses.h"

enum {
    MAX_RANGES = 64,            /* each costs two calls of mprotect() in a period */
    MAX_RANGE_BYTES = 16 << 20, /* of one MR; the cost of a call grows with its pages */
    MAX_OPEN_PAGES = 4,         /* that one instruction can touch */
    COUNTED_PAGES = 16,         /* a period ends once it has touched more */
    PAGES_PER_PERIOD = 4,       /* or has had the whole quota of so many */
    SITE_COUNTERS = 1024,
    VECTOR_BYTES = 16,

    /* The budget counts traps. A trap takes as long as so many calls, or so many pages in one. */
    CALLS_PER_TRAP = 8,
    PAGES_PER_CALL = 256,
};

/* How many of a site's first visits are picked, and how many traps each page then gets. */
static const struct sampling {
    uint32_t visits, quota;
} samplings[] = {{3, 48}, {8, 24}, {2, 160}, {1, 640}};

static struct range {
    uintptr_t start, end;
    uint64_t lkey;
    bool protected;
} ranges[MAX_RANGES];

static size_t range_count;
static bool protected;
static uint64_t spent; /* in calls of mprotect() */
static uint64_t site, dma_writes_seen;
static uint32_t visits[SITE_COUNTERS];
static bool may_look_ahead;

static struct period {
    struct {
        uintptr_t page;
        uint32_t traps;
    } pages[COUNTED_PAGES];
    uint32_t page_count, traps;
    bool has_open_pages; /* some have had their quota */
} period;

/* The instruction that is being stepped. A store counts only for the bytes that it changes. */
static struct {
    uintptr_t pages[MAX_OPEN_PAGES], pc, stored_at;
    size_t saved;
    uint8_t old[MAX_STORE_BYTES];
} step;

#define EACH_RANGE(range) for (struct range *range = ranges; range < ranges + range_count; range++)

static bool is_focused(void)
{
    return shared->accesses_until_ns;
}

static const struct sampling *sampling(void)
{
    return &samplings[shared->strategy.key % COUNT(samplings)];
}

static bool has_budget(void)
{
    return spent / CALLS_PER_TRAP < shared->race_budget;
}

/* Ranges are in order of address, and those whose pages touch share a call. */
static void set_rights(int rights)
{
    for (const struct range *range = ranges, *last = ranges + range_count; range < last;) {
        uintptr_t start = page_of(range->start), end = start;

        for (; range < last && range->protected && page_of(range->start) <= end; range++)
            end = MAX(end, round_up(range->end, PAGE_BYTES));
        if (end == start) {
            range++;
            continue;
        }
        RAW(SYS_mprotect, start, end - start, rights);
        spent += 1 + (end - start) / PAGE_BYTES / PAGES_PER_CALL;
    }
}

void registered_expose(void)
{
    access_log_close();
    if (!protected)
        return;
    set_rights(PROT_READ | PROT_WRITE);
    shared->guarding = protected = false;
}

static bool picks_period(void)
{
    if (is_focused())
        return shared->accesses_from_ns <= shared->now_ns &&
               shared->now_ns < shared->accesses_until_ns;

    uint32_t visit = ++visits[site % SITE_COUNTERS];

    return hash64(shared->strategy.key + site, visit) % visit < sampling()->visits;
}

void registered_protect(void)
{
    access_log_close();
    if (!range_count || current.call || self->stepping || self->open_page_count || may_look_ahead)
        return;
    /* A loop that polls does nothing new until the device has written. */
    if (thread_only_polls() && dma_writes_seen == shared->dma_writes)
        return;
    dma_writes_seen = shared->dma_writes;
    if (!has_budget() || !picks_period()) {
        registered_expose();
        return;
    }
    if (!protected || period.has_open_pages) {
        EACH_RANGE(range)
        range->protected = !range_shares_stack_or_tls(range->start, range->end - range->start);
        shared->guarding = protected = true;
        set_rights(PROT_NONE);
    }
    period = (struct period){0};
}

void registered_after_spin(void)
{
    if (!range_count || dma_writes_seen == shared->dma_writes || self->awaits_reply)
        return;
    site = 0;
    registered_protect();
}

static void remove_range(struct range *range)
{
    registered_expose();
    memmove(range, range + 1, (size_t)(ranges + --range_count - range) * sizeof(*range));
}

void registered_release(uintptr_t start, uint64_t length)
{
    for (size_t i = range_count; i--;)
        if (start < round_up(ranges[i].end, PAGE_BYTES) &&
            page_of(ranges[i].start) - MIN(start, page_of(ranges[i].start)) < length)
            remove_range(&ranges[i]);
}

static void add_range(const struct ibv_reg_mr_fields *mr, uint64_t lkey)
{
    struct range added = {mr->addr, mr->addr + MIN(mr->length, MAX_RANGE_BYTES), lkey};
    size_t at = 0;

    registered_expose();
    if (!mr->length || mr->off_host || mr->access & IBV_ACCESS_ON_DEMAND ||
        range_count == MAX_RANGES || range_shares_stack_or_tls(added.start, mr->length) ||
        range_is_in_segment(added.start, mr->length) ||
        !range_is_writable(added.start, added.end - added.start))
        return;
    while (at < range_count && ranges[at].start < added.start)
        at++;
    memmove(ranges + at + 1, ranges + at, (range_count++ - at) * sizeof(added));
    ranges[at] = added;
}

void registered_after_event(const struct event *event)
{
    if (!shared->race_budget || event->kind >= CALL_KINDS || event_error(event))
        return;
    site = event->stack;
    may_look_ahead = false;
    if (event->kind == EVENT_ibv_reg_mr)
        add_range(AS(ibv_reg_mr, event), hash64(event->context, AS(ibv_reg_mr, event)->lkey));
    for (size_t i = range_count; event->kind == EVENT_ibv_dereg_mr && i--;)
        if (ranges[i].lkey == hash64(event->context, AS(ibv_dereg_mr, event)->lkey))
            remove_range(&ranges[i]);
}

static const struct range *range_with(uintptr_t start, uint64_t length)
{
    EACH_RANGE(range)
    if (start < range->end && range->start < start + length)
        return range;
    return NULL;
}

/* The unwinder may need the protected pages. */
static void log_access(uintptr_t pc, uintptr_t start, uint64_t length, bool writing)
{
    if (!range_with(start, length) || access_log_extend(pc, start, length, writing))
        return;
    if (protected)
        set_rights(PROT_READ | PROT_WRITE);
    access_log_add(pc, start, length, writing);
    if (!protected)
        return;
    set_rights(PROT_NONE);
    period.has_open_pages = false;
}

/* An eventfd and its like are anonymous inodes, and stay within a host. */
static bool may_come_from_outside(long fd)
{
    struct stat status;

    return !fd_is_virtual(fd) && !RAW(SYS_fstat, fd, &status) && status.st_mode & S_IFMT &&
           !S_ISCHR(status.st_mode);
}

void registered_after_syscall(long number, const long *args, long result)
{
    if (number == SYS_shmat && !raw_failed(result))
        segment_attached(args[0], (uintptr_t)result);
    else if (number == SYS_shmdt && !result)
        segment_detached((uintptr_t)args[0]);
    if (!shared->race_budget)
        return;
    site = hash64((uint64_t)number, 0);
    may_look_ahead = false;
    switch (number) {
    case SYS_clock_gettime: /* these may start a spin proof, which a fault would end */
    case SYS_gettimeofday:
    case SYS_time:
    case SYS_times:
    case SYS_getrusage:
        may_look_ahead = true;
        break;
    case SYS_read:
    case SYS_pread64:
    case SYS_recvfrom:
        if (result > 0 && !current.call && !is_focused() && has_budget()) {
            spent += range_with((uintptr_t)args[1], (uint64_t)result) ? CALLS_PER_TRAP : 0;
            log_access(0, (uintptr_t)args[1], (uint64_t)result, true);
        }
        __attribute__((fallthrough));
    case SYS_readv:
    case SYS_preadv:
    case SYS_preadv2:
    case SYS_recvmsg:
    case SYS_recvmmsg:
    case SYS_accept:
    case SYS_accept4:
    case SYS_connect:
    case SYS_getdents64:
    case SYS_flock:
    case SYS_fstat:
    case SYS_lseek:
        shared->read_outside |= result != -EAGAIN && may_come_from_outside(args[0]);
        break;
    case SYS_open:
    case SYS_openat:
    case SYS_stat:
    case SYS_lstat:
    case SYS_newfstatat:
    case SYS_statx:
    case SYS_access:
    case SYS_faccessat:
    case SYS_faccessat2:
    case SYS_readlink:
    case SYS_mkdir:
    case SYS_link:
    case SYS_wait4:
    case SYS_waitid:
    case SYS_semop:
    case SYS_semtimedop:
        shared->read_outside = true;
        break;
    case SYS_fcntl:
        shared->read_outside |= args[1] == F_SETLK || args[1] == F_SETLKW;
        break;
    case SYS_clone:
    case SYS_fork:
        if (!result && (number == SYS_fork || !(args[0] & CLONE_VM))) {
            range_count = 0;
            access_log_forget();
        }
        break;
    default:
        break;
    }
}

/* Counts a trap on the page. Returns how many it has had in this period, or 0 if that is over. */
static uint32_t count_trap(uintptr_t page)
{
    uint32_t at = 0;

    spent += CALLS_PER_TRAP;
    if (is_focused())
        return has_budget();
    while (at < period.page_count && period.pages[at].page != page)
        at++;
    if (at == COUNTED_PAGES || ++period.traps > PAGES_PER_PERIOD * sampling()->quota)
        return 0;
    period.page_count = MAX(period.page_count, at + 1);
    period.pages[at].page = page;
    return ++period.pages[at].traps;
}

static bool is_protected(uintptr_t page)
{
    EACH_RANGE(range)
    if (range->protected && page_of(range->start) <= page && page < range->end)
        return protected;
    return false;
}

bool registered_touched(uintptr_t address, ucontext_t *context)
{
    uintptr_t page = page_of(address), pc = cpu_pc(context);

    if (!is_protected(page))
        return false;
    shared->progress++;

    uint32_t traps = count_trap(page);

    if (current.call || in_preload(pc) || !traps || self->open_page_count == MAX_OPEN_PAGES ||
        is_protected(page_of(pc))) {
        registered_expose();
        return true;
    }

    struct cpu_access access = cpu_classify_access(context);
    bool writing = cpu_fault_is_write(context);

    /* Each of its rounds would be a step. */
    if (access.kind == ACCESS_BLOCK) {
        registered_expose();
        if (access.source)
            log_access(pc, access.source, access.length, false);
        log_access(pc, access.destination, access.length, true);
        return true;
    }
    if (!writing && access.kind != ACCESS_SCAN && !self->open_page_count)
        log_access(pc, address, access.kind == ACCESS_VECTOR ? VECTOR_BYTES : 1, false);
    RAW(SYS_mprotect, page, PAGE_BYTES, PROT_READ | PROT_WRITE);
    if (!is_focused() && traps > sampling()->quota) {
        period.has_open_pages = true;
        return true;
    }
    if (writing && !step.saved) {
        step.pc = pc;
        step.stored_at = address;
        step.saved = MIN(sizeof(step.old), page + PAGE_BYTES - address);
        for (size_t i = 0; i < step.saved; i++)
            step.old[i] = ((const volatile uint8_t *)address)[i];
    }
    step.pages[self->open_page_count++] = page;
    if (self->open_page_count == 1 && emulate_instruction(context, (const uint8_t *)pc))
        return registered_step_done(context);
    cpu_set_single_step(context, true);
    return true;
}

static void log_store(ucontext_t *context)
{
    const volatile uint8_t *now = (const uint8_t *)step.stored_at;
    uintptr_t next_pc = cpu_pc(context);
    size_t length = step.saved;

    step.saved = 0;
    while (length && step.old[length - 1] == now[length - 1])
        length--;
    if (!length)
        return;
    /* The stack is to show the store, and not the instruction after it. A call has moved it. */
    if (next_pc - step.pc < MAX_STORE_BYTES)
        cpu_set_pc(context, step.pc);
    log_access(step.pc, step.stored_at, length, true);
    cpu_set_pc(context, next_pc);
}

bool registered_step_done(ucontext_t *context)
{
    if (!self->open_page_count)
        return false;
    cpu_set_single_step(context, false);
    log_store(context);
    for (; self->open_page_count; self->open_page_count--)
        if (protected)
            RAW(SYS_mprotect, step.pages[self->open_page_count - 1], PAGE_BYTES, PROT_NONE);
    return true;
}
