/* Futexes. Private ones are known by process and address, shared ones by the memory behind them. */
#include <linux/futex.h>

#include "shim/abi/clocks.h"
#include "sim/core/choices.h"
#include "sim/kernel/call.h"

/* In glibc's pthread_mutex_t: where the owner's tid is, and the lock word when others wait. */
enum { MUTEX_OWNER_OFFSET = 8, MUTEX_CONTENDED = 2 };

static struct thread_list *waiters_for(struct thread *thread, uint64_t operation)
{
    return operation & FUTEX_PRIVATE_FLAG ? &thread->process->kernel->futex_waiters
                                          : &run_of(thread)->kernel->shared_futex_waiters;
}

static long set_deadline(struct thread *thread, const uint64_t *args)
{
    int command = (int)args[1] & FUTEX_CMD_MASK;
    bool is_realtime = args[1] & FUTEX_CLOCK_REALTIME || command == FUTEX_LOCK_PI;
    struct timespec time;

    if (thread->kernel->again || !args[3])
        return 0;
    if (PEEK(thread, args[3], time))
        return -EFAULT;
    if (!timespec_valid(&time))
        return -EINVAL;
    if (command == FUTEX_WAIT)
        thread->kernel->deadline_ns = time_after(now(run_of(thread)), timespec_ns(&time));
    else
        thread->kernel->deadline_ns =
            run_time_of(is_realtime ? CLOCK_REALTIME : CLOCK_MONOTONIC, &time);
    return 0;
}

static long wait_on(struct thread *thread, const uint64_t *args, uint32_t bits)
{
    uint32_t value;
    long error = set_deadline(thread, args);

    if (error || (error = PEEK(thread, args[0], value)))
        return error;
    if (value != (uint32_t)args[2])
        return -EAGAIN;
    if (call_timed_out(thread))
        return -ETIMEDOUT;
    thread->kernel->futex_address = args[0];
    thread->kernel->futex_value = value;
    thread->kernel->futex_bits = bits;
    return call_wait(thread, waiters_for(thread, args[1]), args[3] ? NOT_RESTARTED : RESTARTED);
}

static bool waits_at(const struct thread *waiter, const struct process *process, uint64_t address)
{
    uint64_t theirs = waiter->kernel->futex_address;
    struct mapping a, b;

    if (waiter->process == process && theirs == address)
        return true;
    return theirs % PAGE_BYTES == address % PAGE_BYTES &&
           !(waiter->request.args[1] & FUTEX_PRIVATE_FLAG) && mapping_at(process, address, &a) &&
           a.is_shared && mapping_at(waiter->process, theirs, &b) && b.is_shared &&
           a.inode == b.inode && a.offset + address - a.start == b.offset + theirs - b.start;
}

static long wake_at(struct thread *thread, uint64_t address, int wanted, uint32_t bits)
{
    struct thread **found = NULL, *waiter;
    size_t count = 0;

    TAILQ_FOREACH (waiter, waiters_for(thread, thread->request.args[1]), in_queue)
        if (waiter->kernel->futex_bits & bits && waits_at(waiter, thread->process, address))
            APPEND(found, count, waiter);

    size_t waking = MIN(count, (size_t)MAX(wanted, 1));
    size_t first = choose(host_of(thread), CHOICE_WAKE, 0, count - waking);

    for (size_t i = first; i < first + waking; i++)
        thread_finish(found[i], 0);
    free(found);
    return (long)waking;
}

/* Those that would be moved to the other word are woken instead, which a waiter must allow for. */
static long requeue(struct thread *thread, const uint64_t *args, bool comparing)
{
    uint32_t value;

    if (PEEK(thread, args[0], value))
        return -EFAULT;
    if (comparing && value != (uint32_t)args[5])
        return -EAGAIN;
    return wake_at(thread, args[0],
                   (int)MIN((uint32_t)args[2] + (uint64_t)(uint32_t)args[3], INT32_MAX),
                   FUTEX_BITSET_MATCH_ANY);
}

/* FUTEX_WAKE_OP changes a second word, and wakes its waiters too if the old value passes a test. */
static long wake_and_operate(struct thread *thread, const uint64_t *args)
{
    uint32_t code = (uint32_t)args[5], operation = code >> 28 & 7, test = code >> 24 & 15;
    int32_t operand = (int32_t)(code << 8) >> 20, limit = (int32_t)(code << 20) >> 20, old;

    if (code >> 28 & FUTEX_OP_OPARG_SHIFT)
        operand = (int32_t)(1U << (operand & 31));
    if (PEEK(thread, args[4], old))
        return -EFAULT;

    const int32_t values[] = {[FUTEX_OP_SET] = operand,
                              [FUTEX_OP_ADD] = (int32_t)((uint32_t)old + (uint32_t)operand),
                              [FUTEX_OP_OR] = old | operand,
                              [FUTEX_OP_ANDN] = old & ~operand,
                              [FUTEX_OP_XOR] = old ^ operand};
    const bool passes[] = {
        [FUTEX_OP_CMP_EQ] = old == limit,
        [FUTEX_OP_CMP_NE] = old != limit,
        [FUTEX_OP_CMP_LT] =
            old<limit, [FUTEX_OP_CMP_LE] = old <= limit, [FUTEX_OP_CMP_GT] = old> limit,
        [FUTEX_OP_CMP_GE] = old >= limit};

    if (operation >= COUNT(values) || test >= COUNT(passes))
        return -ENOSYS;
    if (POKE(thread, args[4], values[operation]))
        return -EFAULT;

    long woken = wake_at(thread, args[0], (int)args[2], FUTEX_BITSET_MATCH_ANY);

    return woken +
           (passes[test] ? wake_at(thread, args[4], (int)args[3], FUTEX_BITSET_MATCH_ANY) : 0);
}

/*
 * The word of a priority-inheritance futex holds its owner's tid. All threads have one priority
 * here, so an unlock hands it to the waiter that came first.
 */
static bool thread_exists(const struct run *run, uint32_t tid)
{
    const struct process *process;
    const struct thread *thread;

    TAILQ_FOREACH (process, processes_of(run), link)
        TAILQ_FOREACH (thread, &process->threads, in_process)
            if ((uint32_t)thread->tid == tid)
                return true;
    return false;
}

static struct thread *first_pi_waiter(const struct thread *thread, uint64_t address)
{
    struct thread *waiter;

    TAILQ_FOREACH (waiter, &run_of(thread)->kernel->pi_futex_waiters, in_queue)
        if (waits_at(waiter, thread->process, address))
            break;
    return waiter;
}

static void hand_over(struct thread *waiter, uint32_t flags)
{
    uint32_t word = (uint32_t)waiter->tid | FUTEX_WAITERS | flags;

    thread_finish(waiter, POKE(waiter, waiter->kernel->futex_address, word));
}

static long lock_pi(struct thread *thread, const uint64_t *args, bool waits)
{
    uint32_t word;
    long error = (waits ? set_deadline(thread, args) : 0) ?: PEEK(thread, args[0], word);

    if (error)
        return error;

    uint32_t owner = word & FUTEX_TID_MASK;

    if (owner == (uint32_t)thread->tid)
        return -EDEADLK;
    if (!owner) {
        word = (word & FUTEX_OWNER_DIED) | (uint32_t)thread->tid |
               (first_pi_waiter(thread, args[0]) ? FUTEX_WAITERS : 0);
        return POKE(thread, args[0], word);
    }
    if (!thread_exists(run_of(thread), owner))
        return -ESRCH;
    word |= FUTEX_WAITERS;
    if ((error = POKE(thread, args[0], word)))
        return error;
    if (!waits || call_timed_out(thread))
        return waits ? -ETIMEDOUT : -EAGAIN;
    thread->kernel->futex_address = args[0];
    return call_wait(thread, &run_of(thread)->kernel->pi_futex_waiters, RESTARTED);
}

static long unlock_pi(struct thread *thread, uint64_t address)
{
    struct thread *waiter = first_pi_waiter(thread, address);
    uint32_t word;

    if (PEEK(thread, address, word))
        return -EFAULT;
    if ((word & FUTEX_TID_MASK) != (uint32_t)thread->tid)
        return -EPERM;
    word = 0;
    if (!waiter)
        return POKE(thread, address, word);
    hand_over(waiter, 0);
    return 0;
}

long sys_futex(struct thread *thread, const uint64_t *args)
{
    int command = (int)args[1] & FUTEX_CMD_MASK;
    bool masked = command == FUTEX_WAIT_BITSET || command == FUTEX_WAKE_BITSET;
    uint32_t bits = masked ? (uint32_t)args[5] : FUTEX_BITSET_MATCH_ANY;

    if (args[0] % sizeof(uint32_t) || !bits)
        return -EINVAL;
    if (command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET)
        return wait_on(thread, args, bits);
    if (command == FUTEX_WAKE || command == FUTEX_WAKE_BITSET)
        return wake_at(thread, args[0], (int)args[2], bits);
    if (command == FUTEX_REQUEUE || command == FUTEX_CMP_REQUEUE)
        return requeue(thread, args, command == FUTEX_CMP_REQUEUE);
    if (command == FUTEX_WAKE_OP)
        return wake_and_operate(thread, args);
    if (command == FUTEX_LOCK_PI || command == FUTEX_LOCK_PI2 || command == FUTEX_TRYLOCK_PI)
        return lock_pi(thread, args, command != FUTEX_TRYLOCK_PI);
    if (command == FUTEX_UNLOCK_PI)
        return unlock_pi(thread, args[0]);
    return unsupported(thread, ENOSYS, "futex operation %d", command);
}

/*
 * When a thread ends, the real kernel changes the words that joiners and waiters for its robust
 * mutexes wait on. It cannot wake them, since they wait here. Both use shared futexes.
 */
void futex_recheck(struct run *run)
{
    uint32_t value;

    TAILQ_FOREACH_SAFE (waiter, &run->kernel->shared_futex_waiters, in_queue)
        if (!PEEK(waiter, waiter->kernel->futex_address, value) &&
            value != waiter->kernel->futex_value)
            thread_finish(waiter, 0);
    TAILQ_FOREACH_SAFE (waiter, &run->kernel->pi_futex_waiters, in_queue)
        if (!PEEK(waiter, waiter->kernel->futex_address, value) &&
            !thread_exists(run, value & FUTEX_TID_MASK))
            hand_over(waiter, FUTEX_OWNER_DIED);
}

/* pthread_join waits on a word that holds the other's tid, and a mutex names its owner. */
uint32_t futex_awaited_thread(const struct thread *thread)
{
    const struct kernel_thread *wait = thread->kernel;
    const struct thread *other;
    uint32_t tid = wait->futex_value;

    if (thread->queue == &run_of(thread)->kernel->pi_futex_waiters)
        tid = PEEK(thread, wait->futex_address, tid) ? 0 : tid & FUTEX_TID_MASK;
    else if (thread->request.args[1] & FUTEX_PRIVATE_FLAG &&
             ((thread->request.args[1] & FUTEX_CMD_MASK) != FUTEX_WAIT || tid != MUTEX_CONTENDED ||
              peek(thread->process, wait->futex_address + MUTEX_OWNER_OFFSET, &tid, sizeof(tid))))
        return 0;
    TAILQ_FOREACH (other, &thread->process->threads, in_process)
        if ((uint32_t)other->tid == tid && wait->deadline_ns == NEVER)
            return other->ordinal;
    return 0;
}
