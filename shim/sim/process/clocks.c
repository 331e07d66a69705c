/* Every way to read a clock or to sleep, and what a program may learn about its CPUs. */
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/times.h>

#include "shim/abi/clocks.h"
#include "shim/base/symbols.h"
#include "shim/sim/process/process.h"

static long read_timespec(clockid_t clock, struct timespec *time, unsigned weight)
{
    if (!clock_exists(clock))
        return -EINVAL;
    if (!time)
        return -EFAULT;
    *time = timespec_of(clock_base_ns(clock) + turn_read_clock(false, weight));
    return 0;
}

static long read_timeval(struct timeval *time, struct timezone *zone, unsigned weight)
{
    if (time)
        *time = timeval_of(REALTIME_BASE_NS + turn_read_clock(false, weight));
    if (zone)
        *zone = (struct timezone){0};
    return 0;
}

static long read_seconds(time_t *out, unsigned weight)
{
    time_t seconds = (time_t)((REALTIME_BASE_NS + turn_read_clock(false, weight)) / SECOND);

    if (out)
        *out = seconds;
    return seconds;
}

static long vdso_clock_gettime(clockid_t clock, struct timespec *time)
{
    return read_timespec(clock, time, WEIGHT_DIRECT);
}

static long vdso_gettimeofday(struct timeval *time, struct timezone *zone)
{
    return read_timeval(time, zone, WEIGHT_DIRECT);
}

static long vdso_time(time_t *out)
{
    return read_seconds(out, WEIGHT_DIRECT);
}

static long vdso_clock_getres(clockid_t clock, struct timespec *resolution)
{
    if (resolution)
        *resolution = timespec_of(1);
    return clock_exists(clock) ? 0 : -EINVAL;
}

static long vdso_getcpu(unsigned *cpu, unsigned *node)
{
    if (cpu)
        *cpu = 0;
    if (node)
        *node = 0;
    return 0;
}

/* This sends libc to the system call. */
static long vdso_getrandom(void)
{
    return -ENOSYS;
}

/* Entry points lie 16 bytes apart at least, and the jump takes 12. */
void vdso_patch(void)
{
    static const struct {
        const char *name;
        void *replacement;
    } entries[] = {
        {"__vdso_clock_gettime", vdso_clock_gettime},
        {"__vdso_gettimeofday", vdso_gettimeofday},
        {"__vdso_time", vdso_time},
        {"__vdso_clock_getres", vdso_clock_getres},
        {"__vdso_getcpu", vdso_getcpu},
        {"__vdso_getrandom", vdso_getrandom},
    };

    for (size_t i = 0; i < COUNT(entries); i++) {
        void *entry = library_symbol("linux-vdso", entries[i].name);
        uint8_t jump[12] = {0x48, 0xb8, [10] = 0xff, 0xe0}; /* movabs $target, %rax; jmp *%rax */

        memcpy(jump + 2, &entries[i].replacement, sizeof(void *));
        if (entry && !patch_code(entry, jump, sizeof(jump)))
            give_up("cannot patch the vDSO through /proc/self/mem, so clocks cannot be simulated");
    }
}

bool patch_code(void *address, const void *bytes, size_t length)
{
    long fd = RAW(SYS_open, "/proc/thread-self/mem", O_RDWR | O_CLOEXEC);
    long written = RAW(SYS_pwrite64, fd, bytes, length, address);

    RAW(SYS_close, fd);
    return written == (long)length;
}

/* The TSC counts nanoseconds. */
bool rdtsc_emulate(ucontext_t *context)
{
    greg_t *r = context->uc_mcontext.gregs;
    const uint8_t *code = (const uint8_t *)r[REG_RIP];
    bool with_cpu = code[0] == 0x0f && code[1] == 0x01 && code[2] == 0xf9;

    if (!with_cpu && (code[0] != 0x0f || code[1] != 0x31))
        return false;

    uint64_t ticks = UPTIME_BASE_NS + turn_read_clock(true, WEIGHT_TRAPPED);

    r[REG_RAX] = (uint32_t)ticks;
    r[REG_RDX] = (greg_t)(ticks >> 32);
    if (with_cpu)
        r[REG_RCX] = 0;
    r[REG_RIP] += with_cpu ? 3 : 2;
    return true;
}

long on_clock_gettime(struct call *call)
{
    return read_timespec((clockid_t)call->args[0], (void *)call->args[1], WEIGHT_TRAPPED);
}

long on_gettimeofday(struct call *call)
{
    return read_timeval((void *)call->args[0], (void *)call->args[1], WEIGHT_TRAPPED);
}

long on_time(struct call *call)
{
    return read_seconds((void *)call->args[0], WEIGHT_TRAPPED);
}

long on_clock_getres(struct call *call)
{
    return vdso_clock_getres((clockid_t)call->args[0], (void *)call->args[1]);
}

long on_getcpu(struct call *call)
{
    return vdso_getcpu((void *)call->args[0], (void *)call->args[1]);
}

/* A process counts as having computed for all of the run. */
long on_usage(struct call *call)
{
    const uint64_t tick_ns = 10 * MILLISECOND;
    uint64_t now_ns = turn_read_clock(false, WEIGHT_TRAPPED);

    if (call->number == SYS_getrusage) {
        *(struct rusage *)call->args[1] = (struct rusage){.ru_utime = timeval_of(now_ns)};
        return 0;
    }
    if (call->args[0])
        *(struct tms *)call->args[0] = (struct tms){.tms_utime = (clock_t)(now_ns / tick_ns)};
    return (long)((UPTIME_BASE_NS + now_ns) / tick_ns);
}

long on_getaffinity(struct call *call)
{
    if ((size_t)call->args[1] < sizeof(uint64_t))
        return -EINVAL;
    *(uint64_t *)call->args[2] = (1 << SIMULATED_CPUS) - 1;
    return sizeof(uint64_t);
}

long on_yield(struct call *call)
{
    call->idle = true;
    return 0;
}

long deadline_after(const struct timespec *span, uint64_t *deadline_ns)
{
    *deadline_ns = NEVER;
    if (span && !timespec_valid(span))
        return -EINVAL;
    if (span)
        *deadline_ns = time_after(shared->now_ns, timespec_ns(span));
    return 0;
}

struct timespec time_left(uint64_t deadline_ns)
{
    return timespec_of(deadline_ns - MIN(deadline_ns, shared->now_ns));
}

static long sleep_until(struct call *call, uint64_t deadline_ns, struct timespec *left)
{
    long result = 0;

    /* The kernel's timer slack; it also keeps a loop of short sleeps from standing still. */
    deadline_ns = time_after(MAX(deadline_ns, shared->now_ns), MICROSECOND);
    self->streak = (struct streak){0};
    if (deadline_ns < shared->deadline_ns)
        shared->now_ns = deadline_ns;
    while (!result && shared->now_ns < deadline_ns)
        result = wait_until(call, WAIT_SLEEP, deadline_ns);
    shared->worked = true;
    if (result == -EINTR && left)
        *left = time_left(deadline_ns);
    return result == -EINTR ? result : 0;
}

long on_nanosleep(struct call *call)
{
    uint64_t deadline_ns;
    long error = call->args[0] ? deadline_after((void *)call->args[0], &deadline_ns) : -EFAULT;

    return error ? error : sleep_until(call, deadline_ns, (void *)call->args[1]);
}

long on_clock_nanosleep(struct call *call)
{
    clockid_t clock = (clockid_t)call->args[0];
    const struct timespec *time = (const struct timespec *)call->args[2];

    if (!time)
        return -EFAULT;
    if (!clock_exists(clock) || !timespec_valid(time))
        return -EINVAL;
    if (call->args[1] & TIMER_ABSTIME)
        return sleep_until(call, run_time_of(clock, time), NULL);
    return sleep_until(call, time_after(shared->now_ns, timespec_ns(time)), (void *)call->args[3]);
}
