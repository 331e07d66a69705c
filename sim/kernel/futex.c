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
    struct timespec time;

    if (thread->kernel->again || !args[3])
        return 0;
    if (PEEK(thread, args[3], time))
        return -EFAULT;
    if (!timespec_valid(&time))
        return -EINVAL;
    if ((args[1] & FUTEX_CMD_MASK & 0x7f) == FUTEX_WAIT)
        thread->kernel->deadline_ns = time_after(now(run_of(thread)), timespec_ns(&time));
    else
        thread->kernel->deadline_ns =
            run_time_of(args[1] & FUTEX_CLOCK_REALTIME ? CLOCK_REALTIME : CLOCK_MONOTONIC, &time);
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
           waiter->queue == &run_of(waiter)->kernel->shared_futex_waiters &&
           mapping_at(process, address, &a) && a.is_shared &&
           mapping_at(waiter->process, theirs, &b) && b.is_shared && a.inode == b.inode &&
           a.offset + address - a.start == b.offset + theirs - b.start;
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
    return unsupported(thread, ENOSYS, "futex operation %d (priority inheritance, or WAKE_OP)",
                       command);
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
}

/* pthread_join waits on a word that holds the other's tid, and a mutex names its owner. */
uint32_t futex_awaited_thread(const struct thread *thread)
{
    const struct kernel_thread *wait = thread->kernel;
    const struct thread *other;
    uint32_t tid = wait->futex_value;

    if (thread->request.args[1] & FUTEX_PRIVATE_FLAG &&
        ((thread->request.args[1] & FUTEX_CMD_MASK) != FUTEX_WAIT || tid != MUTEX_CONTENDED ||
         peek(thread->process, wait->futex_address + MUTEX_OWNER_OFFSET, &tid, sizeof(tid))))
        return 0;
    TAILQ_FOREACH (other, &thread->process->threads, in_process)
        if ((uint32_t)other->tid == tid && wait->deadline_ns == NEVER)
            return other->ordinal;
    return 0;
}
