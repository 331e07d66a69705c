/*
 * System V semaphores; see semop(2). Each host has its own, and their permissions are not enforced.
 *
 * As in Linux, whoever changes a set also completes the waiting operations that can now go on. So a
 * wait for zero ends even if the value is zero only for a moment.
 */
#include <sys/sem.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "shim/abi/clocks.h"
#include "sim/kernel/call.h"

/* Linux's SEMMSL, SEMMNI, SEMOPM and SEMVMX. */
enum { MAX_PER_SET = 32000, MAX_SETS = 32000, MAX_OPERATIONS = 500, MAX_VALUE = 32767 };

/* What SEM_UNDO adds to each semaphore when the process ends. */
struct adjustments {
    TAILQ_ENTRY(adjustments) link;
    const struct process *process;
    int values[];
};

struct semaphore_set {
    TAILQ_ENTRY(semaphore_set) link;
    struct host *host;
    int id;
    struct semid_ds status;
    struct thread_list waiters;
    TAILQ_HEAD(, adjustments) adjustments;
    struct semaphore {
        int value;
        pid_t last_pid;
    } semaphores[];
};

struct operations {
    struct sembuf list[MAX_OPERATIONS];
    size_t count;
};

static time_t wall_time(const struct host *host)
{
    return (time_t)((REALTIME_BASE_NS + now(host->run)) / SECOND);
}

static struct semaphore_set *set_with_id(const struct host *host, int id)
{
    struct semaphore_set *set;

    TAILQ_FOREACH (set, &host->kernel->semaphore_sets, link)
        if (set->id == id)
            break;
    return set;
}

long sys_semget(struct thread *thread, const uint64_t *args)
{
    struct host *host = host_of(thread);
    key_t key = (key_t)args[0];
    unsigned count = (unsigned)args[1], flags = (unsigned)args[2], sets = 0;
    struct semaphore_set *set;

    if (count > MAX_PER_SET)
        return -EINVAL;
    TAILQ_FOREACH (set, &host->kernel->semaphore_sets, link) {
        sets++;
        if (key == IPC_PRIVATE || set->status.sem_perm.__key != key)
            continue;
        if (flags & IPC_CREAT && flags & IPC_EXCL)
            return -EEXIST;
        return count > set->status.sem_nsems ? -EINVAL : set->id;
    }
    if (key != IPC_PRIVATE && !(flags & IPC_CREAT))
        return -ENOENT;
    if (!count || sets == MAX_SETS)
        return count ? -ENOSPC : -EINVAL;
    set = xzalloc(sizeof(*set) + count * sizeof(set->semaphores[0]));
    set->host = host;
    set->id = host->kernel->next_semaphore_id++;
    set->status = (struct semid_ds){
        .sem_perm = {key, getuid(), getgid(), getuid(), getgid(), flags & ACCESSPERMS},
        .sem_ctime = wall_time(host),
        .sem_nsems = count};
    TAILQ_INIT(&set->waiters);
    TAILQ_INIT(&set->adjustments);
    TAILQ_INSERT_TAIL(&host->kernel->semaphore_sets, set, link);
    return set->id;
}

static int read_operations(const struct semaphore_set *set, const struct thread *thread,
                           struct operations *operations)
{
    const uint64_t *args = thread->request.args;

    operations->count = (unsigned)args[2];
    if (!operations->count || operations->count > MAX_OPERATIONS)
        return operations->count ? -E2BIG : -EINVAL;
    if (peek(thread->process, args[1], operations->list, operations->count * sizeof(struct sembuf)))
        return -EFAULT;
    for (size_t i = 0; i < operations->count; i++)
        if (operations->list[i].sem_num >= set->status.sem_nsems)
            return -EFBIG;
    return 0;
}

/* Returns 0 if all can be done, or an error. For -EAGAIN, `blocker` is the first that must wait. */
static int check(const struct semaphore_set *set, const struct operations *operations,
                 struct sembuf *blocker)
{
    for (size_t i = 0; i < operations->count; i++) {
        *blocker = operations->list[i];

        int value = set->semaphores[blocker->sem_num].value;

        for (size_t j = 0; j <= i; j++)
            value +=
                operations->list[j].sem_num == blocker->sem_num ? operations->list[j].sem_op : 0;
        if (value < 0 || (!blocker->sem_op && value))
            return -EAGAIN;
        if (value > MAX_VALUE)
            return -ERANGE;
    }
    return 0;
}

static struct adjustments *adjustments_of(const struct semaphore_set *set,
                                          const struct process *process)
{
    struct adjustments *adjustments;

    TAILQ_FOREACH (adjustments, &set->adjustments, link)
        if (adjustments->process == process)
            break;
    return adjustments;
}

static void adjust(struct semaphore_set *set, const struct process *process,
                   struct sembuf operation)
{
    struct adjustments *own = adjustments_of(set, process);

    if (!own) {
        own = xzalloc(sizeof(*own) + set->status.sem_nsems * sizeof(own->values[0]));
        own->process = process;
        TAILQ_INSERT_TAIL(&set->adjustments, own, link);
    }
    /* Linux refuses an operation beyond this. The result at the exit is cut to the range anyway. */
    own->values[operation.sem_num] =
        MAX(MIN(own->values[operation.sem_num] - operation.sem_op, MAX_VALUE), -MAX_VALUE);
}

/* All of the thread's operations, or none. Returns the call's result, or CALL_WAITS. */
static long try_operations(struct semaphore_set *set, const struct thread *thread)
{
    struct operations operations;
    struct sembuf blocker = {0};
    int error = read_operations(set, thread, &operations) ?: check(set, &operations, &blocker);

    if (error)
        return error == -EAGAIN && !(blocker.sem_flg & IPC_NOWAIT) ? CALL_WAITS : error;
    for (const struct sembuf *one = operations.list; one < operations.list + operations.count;
         one++) {
        set->semaphores[one->sem_num].value += one->sem_op;
        set->semaphores[one->sem_num].last_pid = thread->process->pid;
        if (one->sem_flg & SEM_UNDO)
            adjust(set, thread->process, *one);
    }
    set->status.sem_otime = wall_time(set->host);
    return 0;
}

static void serve_waiters(struct semaphore_set *set)
{
    for (struct thread *waiter = TAILQ_FIRST(&set->waiters); waiter;) {
        long result = try_operations(set, waiter);

        if (result != CALL_WAITS)
            thread_finish(waiter, result);
        waiter = result == CALL_WAITS ? TAILQ_NEXT(waiter, in_queue) : TAILQ_FIRST(&set->waiters);
    }
    host_wake_pollers(set->host);
}

long sys_semop(struct thread *thread, const uint64_t *args)
{
    struct semaphore_set *set = set_with_id(host_of(thread), (int)args[0]);
    struct timespec timeout;

    if (!set)
        return thread->kernel->again ? -EIDRM : -EINVAL;
    if (thread->request.syscall == SYS_semtimedop && args[3]) {
        if (PEEK(thread, args[3], timeout))
            return -EFAULT;
        if (!timespec_valid(&timeout))
            return -EINVAL;
        thread->kernel->deadline_ns = time_after(thread->kernel->began_ns, timespec_ns(&timeout));
    }

    long result = try_operations(set, thread);

    if (!result)
        serve_waiters(set);
    if (result != CALL_WAITS)
        return result;
    return call_timed_out(thread) ? -EAGAIN : call_wait(thread, &set->waiters, NOT_RESTARTED);
}

void semaphores_undo(struct process *process)
{
    struct semaphore_set *set;

    TAILQ_FOREACH (set, &process->host->kernel->semaphore_sets, link) {
        struct adjustments *own = adjustments_of(set, process);

        if (!own)
            continue;
        for (size_t i = 0; i < set->status.sem_nsems; i++)
            if (own->values[i])
                set->semaphores[i] = (struct semaphore){
                    MIN(MAX(set->semaphores[i].value + own->values[i], 0), MAX_VALUE),
                    process->pid};
        TAILQ_REMOVE(&set->adjustments, own, link);
        serve_waiters(set);
        free(own);
    }
}

static long remove_set(struct semaphore_set *set)
{
    TAILQ_FOREACH_SAFE (waiter, &set->waiters, in_queue)
        thread_finish(waiter, -EIDRM);
    TAILQ_DRAIN (adjustments, &set->adjustments, link)
        free(adjustments);
    TAILQ_REMOVE(&set->host->kernel->semaphore_sets, set, link);
    free(set);
    return 0;
}

void semaphores_remove_all(struct host *host)
{
    TAILQ_FOREACH_SAFE (set, &host->kernel->semaphore_sets, link)
        remove_set(set);
}

static long count_waiters(const struct semaphore_set *set, unsigned number, bool for_zero)
{
    const struct thread *waiter;
    struct operations operations;
    struct sembuf blocker = {0};
    long count = 0;

    TAILQ_FOREACH (waiter, &set->waiters, in_queue)
        count += !read_operations(set, waiter, &operations) && check(set, &operations, &blocker) &&
                 blocker.sem_num == number && !blocker.sem_op == for_zero;
    return count;
}

static long set_values(struct semaphore_set *set, const struct thread *thread, size_t first,
                       const uint16_t *values, size_t count)
{
    struct adjustments *adjustments;

    for (size_t i = 0; i < count; i++)
        if (values[i] > MAX_VALUE)
            return -ERANGE;
    for (size_t i = 0; i < count; i++) {
        set->semaphores[first + i] = (struct semaphore){values[i], thread->process->pid};
        TAILQ_FOREACH (adjustments, &set->adjustments, link)
            adjustments->values[first + i] = 0;
    }
    set->status.sem_ctime = wall_time(set->host);
    serve_waiters(set);
    return 0;
}

static long transfer_all(struct semaphore_set *set, const struct thread *thread, uint64_t address,
                         bool setting)
{
    uint16_t values[MAX_PER_SET] = {0};
    size_t count = set->status.sem_nsems;

    if (setting)
        return peek(thread->process, address, values, count * sizeof(values[0]))
                   ?: set_values(set, thread, 0, values, count);
    for (size_t i = 0; i < count; i++)
        values[i] = (uint16_t)set->semaphores[i].value;
    return poke(thread->process, address, values, count * sizeof(values[0]));
}

static long set_permissions(struct semaphore_set *set, const struct thread *thread,
                            uint64_t address)
{
    struct semid_ds new;

    if (PEEK(thread, address, new))
        return -EFAULT;
    set->status.sem_perm.uid = new.sem_perm.uid;
    set->status.sem_perm.gid = new.sem_perm.gid;
    set->status.sem_perm.mode = new.sem_perm.mode &ACCESSPERMS;
    set->status.sem_ctime = wall_time(set->host);
    return 0;
}

static long control_one(struct semaphore_set *set, const struct thread *thread,
                        const uint64_t *args)
{
    unsigned number = (unsigned)args[1];
    int command = (int)args[2];

    if (number >= set->status.sem_nsems)
        return -EINVAL;
    if (command == SETVAL)
        return set_values(set, thread, number, &(uint16_t){MIN((unsigned)args[3], UINT16_MAX)}, 1);
    if (command == GETNCNT || command == GETZCNT)
        return count_waiters(set, number, command == GETZCNT);
    return command == GETVAL ? set->semaphores[number].value : set->semaphores[number].last_pid;
}

long sys_semctl(struct thread *thread, const uint64_t *args)
{
    struct semaphore_set *set = set_with_id(host_of(thread), (int)args[0]);
    int command = (int)args[2];

    if (command == IPC_INFO || command == SEM_INFO || command == SEM_STAT ||
        command == SEM_STAT_ANY)
        return unsupported(thread, EINVAL, "listing System V semaphores");
    if (!set)
        return -EINVAL;
    switch (command) {
    case IPC_RMID:
        return remove_set(set);
    case IPC_STAT:
        return POKE(thread, args[3], set->status);
    case IPC_SET:
        return set_permissions(set, thread, args[3]);
    case GETALL:
    case SETALL:
        return transfer_all(set, thread, args[3], command == SETALL);
    case GETVAL:
    case SETVAL:
    case GETPID:
    case GETNCNT:
    case GETZCNT:
        return control_one(set, thread, args);
    default:
        return -EINVAL;
    }
}
