#include "shim/sim/process/clocks.h"

#include <sys/resource.h>
#include <sys/time.h>
#include <sys/times.h>

#include "shim/sim/process/syscalls.h"
#include "shim/sim/process/x86_64/timers.h"

#define CLOCK_TICK_NS (10 * MILLISECOND) /* the unit of times(2): USER_HZ is 100 */

/* Each sleep is this much longer, as with timer slack, so even empty sleeps move the clock. */
#define SLEEP_SLACK_NS MICROSECOND

/* To wake the host's pollers at each of so many sleeps takes about 50 ms of real time. */
enum { HOUSEKEEPING_SLEEPS = 1024 };

static long read_timespec(clockid_t clock, struct timespec *time, unsigned weight)
{
    if (!clock_exists(clock))
        return -EINVAL;
    if (!time)
        return -EFAULT;
    *time = timespec_of(clock_base_ns(clock) + idle_read_clock(false, weight));
    return 0;
}

static long read_timeval(struct timeval *time, struct timezone *zone, unsigned weight)
{
    if (time)
        *time = timeval_of(REALTIME_BASE_NS + idle_read_clock(false, weight));
    if (zone)
        *zone = (struct timezone){0};
    return 0;
}

static long read_seconds(time_t *out, unsigned weight)
{
    time_t seconds = (time_t)((REALTIME_BASE_NS + idle_read_clock(false, weight)) / SECOND);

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
        *cpu = shared->machine.cpu;
    if (node)
        *node = shared->machine.numa_node;
    return 0;
}

/* libc then makes the system call, which the supervisor serves. */
static long vdso_getrandom(void)
{
    return -ENOSYS;
}

void clocks_patch_vdso(void)
{
    static const struct vdso_functions replacements = {
        .clock_gettime = vdso_clock_gettime,
        .gettimeofday = vdso_gettimeofday,
        .time = vdso_time,
        .clock_getres = vdso_clock_getres,
        .getcpu = vdso_getcpu,
        .getrandom = vdso_getrandom,
    };

    patch_begin_batch();
    if (!vdso_redirect(&replacements))
        give_up("cannot patch the vDSO through /proc/self/mem, so clocks cannot be simulated");
    patch_end_batch();
}

/* The TSC counts nanoseconds since boot. */
static uint64_t read_tsc(void)
{
    return UPTIME_BASE_NS + idle_read_clock(true, WEIGHT_TRAPPED);
}

bool clocks_emulate_tsc(ucontext_t *context)
{
    return tsc_emulate(context, read_tsc, shared->machine.cpu);
}

long on_clock_gettime(struct trapped_call *call)
{
    return read_timespec((clockid_t)call->args[0], (void *)call->args[1], WEIGHT_TRAPPED);
}

long on_gettimeofday(struct trapped_call *call)
{
    return read_timeval((void *)call->args[0], (void *)call->args[1], WEIGHT_TRAPPED);
}

long on_time(struct trapped_call *call)
{
    return read_seconds((void *)call->args[0], WEIGHT_TRAPPED);
}

long on_clock_getres(struct trapped_call *call)
{
    return vdso_clock_getres((clockid_t)call->args[0], (void *)call->args[1]);
}

long on_getcpu(struct trapped_call *call)
{
    return vdso_getcpu((void *)call->args[0], (void *)call->args[1]);
}

/* A process counts as having computed for all of the run. */
long on_usage(struct trapped_call *call)
{
    uint64_t now_ns = idle_read_clock(false, WEIGHT_TRAPPED);

    if (call->number == SYS_getrusage) {
        *(struct rusage *)call->args[1] = (struct rusage){.ru_utime = timeval_of(now_ns)};
        return 0;
    }
    if (call->args[0])
        *(struct tms *)call->args[0] = (struct tms){.tms_utime = (clock_t)(now_ns / CLOCK_TICK_NS)};
    return (long)((UPTIME_BASE_NS + now_ns) / CLOCK_TICK_NS);
}

long on_yield(struct trapped_call *call)
{
    call->idle = true;
    return 0;
}

long deadline_after(const struct timespec *timeout, uint64_t *deadline_ns)
{
    *deadline_ns = NEVER;
    if (timeout && !timespec_valid(timeout))
        return -EINVAL;
    if (timeout)
        *deadline_ns = time_after(shared->now_ns, timespec_ns(timeout));
    return 0;
}

struct timespec time_left(uint64_t deadline_ns)
{
    return timespec_of(deadline_ns - MIN(deadline_ns, shared->now_ns));
}

/* Whether the thread has long done nothing but sleep, each time for about this long. */
static bool only_keeps_house(uint64_t length_ns)
{
    unsigned magnitude = (unsigned)__builtin_clzll(length_ns | 1);

    self->like_sleeps = magnitude == self->sleep_magnitude ? self->like_sleeps + 1 : 0;
    self->sleep_magnitude = magnitude;
    return self->like_sleeps > HOUSEKEEPING_SLEEPS;
}

static long sleep_until(struct trapped_call *call, uint64_t deadline_ns, struct timespec *left)
{
    long result = 0;

    deadline_ns = time_after(MAX(deadline_ns, shared->now_ns), SLEEP_SLACK_NS);
    self->idle_run = (struct idle_run){0};

    bool keeps_house = only_keeps_house(deadline_ns - shared->now_ns);

    /* If nothing else happens until then, there is no hand-off. But pollers must see its stores. */
    if (deadline_ns < shared->deadline_ns && (keeps_house || !shared->others_poll))
        shared->now_ns = deadline_ns;
    while (!result && shared->now_ns < deadline_ns)
        result = wait_until(call, WAIT_SLEEP, deadline_ns);
    if (keeps_house)
        shared->worked = true;
    else
        timeslice_note_work();
    if (result == -EINTR && left)
        *left = time_left(deadline_ns);
    return result == -EINTR ? result : 0;
}

long on_nanosleep(struct trapped_call *call)
{
    uint64_t deadline_ns;
    long error = call->args[0] ? deadline_after((void *)call->args[0], &deadline_ns) : -EFAULT;

    return error ? error : sleep_until(call, deadline_ns, (void *)call->args[1]);
}

long on_clock_nanosleep(struct trapped_call *call)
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
