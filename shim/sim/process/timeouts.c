#include "shim/sim/process/timeouts.h"

#include "shim/sim/process/caller_state.h"
#include "shim/sim/process/syscalls.h"

enum {
    /* A loop's counter is in a register or near the top of the stack, even without optimisation. */
    STACK_WORDS = 96,
    WATCHED_WORDS = GENERAL_REGISTERS + STACK_WORDS,
    /* A word that changes by one so many times in a row is a counter. */
    MIN_COUNTED = 3,
    /* A thread may count this many timeouts, and for MAX_COUNTED_NS, before it counts for ever. */
    MAX_COUNTED = 1 << 17,
    MAX_QUICKLY_COUNTED = 1 << 21,
    /* A lone sleeper needs no hand-off. It makes one this often, so that the supervisor can count.
     */
    TIMEOUTS_PER_HANDOFF = 256,
};

#define MAX_COUNTED_NS (600 * SECOND)

/* What the thread looked like at its last timeout. */
static THREAD_LOCAL struct {
    uint32_t words[WATCHED_WORDS];
    uint64_t total, counted, counted_since_ns;
    bool read_clock;
} last;

void timeouts_note_clock_read(void)
{
    last.read_clock = true;
}

bool timeouts_are_counted(void)
{
    return last.counted >= MIN_COUNTED && last.counted < MAX_QUICKLY_COUNTED &&
           (last.counted < MAX_COUNTED || shared->now_ns - last.counted_since_ns < MAX_COUNTED_NS);
}

struct look {
    const ucontext_t *context;
    bool is_futex, found_counter;
};

/* The deadline of a wait for one second also grows by one each time. */
static bool is_clock_seconds(uint32_t word)
{
    uint32_t seconds = (uint32_t)(shared->now_ns / SECOND);

    return seconds + (uint32_t)(UPTIME_BASE_NS / SECOND) - word <= 1 ||
           seconds + (uint32_t)(REALTIME_BASE_NS / SECOND) - word <= 1;
}

static void look_for_counter(void *data)
{
    struct look *look = data;
    struct caller_state caller;
    /* glibc numbers the waits on a condition variable, and that is no count of the program's. */
    bool above_libc = look->is_futex && libc_caller_state(cpu_pc(look->context), &caller);
    const uint32_t *stack = (const uint32_t *)(above_libc ? caller.sp : cpu_sp(look->context));

    for (size_t i = 0; i < WATCHED_WORDS; i++) {
        uint32_t word = i < GENERAL_REGISTERS ? (uint32_t)look->context->uc_mcontext.gregs[i]
                                              : stack[i - GENERAL_REGISTERS];

        if (above_libc && i < GENERAL_REGISTERS)
            word = i < KEPT_REGISTERS ? (uint32_t)caller.registers[i] : 0;
        look->found_counter |=
            (word == last.words[i] + 1 && !is_clock_seconds(word)) || word == last.words[i] - 1;
        last.words[i] = word;
    }
}

static void note_timeout(const struct trapped_call *call, bool is_sleep)
{
    struct look look = {call->context, call->number == SYS_futex};

    try_access(look_for_counter, &look);
    last.counted = look.found_counter ? last.counted + 1 : 0;
    if (last.counted == 1)
        last.counted_since_ns = shared->now_ns;
    /* An interpreter's sleeps read the clock, and its counters are out of sight. */
    shared->timeout_weight += is_sleep && last.read_clock ? 1 : TIMEOUT_WEIGHT;
    last.read_clock = false;
    if (++last.total % TIMEOUTS_PER_HANDOFF == 0)
        shared->deadline_ns = shared->now_ns;
}

void timeouts_note_call(const struct trapped_call *call, long result)
{
    switch (call->number) {
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
        if (!result)
            note_timeout(call, true);
        break;
    case SYS_futex:
        if (result == -ETIMEDOUT)
            note_timeout(call, false);
        break;
    case SYS_poll:
    case SYS_ppoll:
    case SYS_select:
    case SYS_pselect6:
    case SYS_epoll_wait:
    case SYS_epoll_pwait:
    case SYS_epoll_pwait2:
        if (!result && !call->idle)
            note_timeout(call, false);
        break;
    case SYS_write:
    case SYS_writev:
    case SYS_pwrite64:
    case SYS_pwritev:
    case SYS_pwritev2:
    case SYS_sendto:
    case SYS_sendmsg:
    case SYS_sendmmsg:
        shared->wrote |= result > 0;
        break;
    default:
        break;
    }
}
