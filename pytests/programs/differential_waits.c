/* Futexes, System V semaphores and timers. See differential.h. */
#include <linux/futex.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/sem.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/timerfd.h>

#include "differential.h"

static volatile sig_atomic_t signals;
static pthread_mutex_t *mutex;
static long total;

static void count_signal(int signal)
{
    signals++;
}

static void catch_signal(int signal)
{
    sigaction(signal, &(struct sigaction){.sa_handler = count_signal}, NULL);
}

static void make_pi_mutex(int sharing, int robustness)
{
    pthread_mutexattr_t attributes;

    mutex = mmap(NULL, sizeof(pthread_mutex_t), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
                 -1, 0);
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
    pthread_mutexattr_setpshared(&attributes, sharing);
    pthread_mutexattr_setrobust(&attributes, robustness);
    SHOW(pthread_mutex_init(mutex, &attributes));
}

static void *add_slowly(void *unused)
{
    for (int i = 0; i < 5; i++) {
        MUST(!pthread_mutex_lock(mutex));

        long seen = total;

        usleep(100);
        total = seen + 1;
        MUST(!pthread_mutex_unlock(mutex));
    }
    return NULL;
}

static void pi_mutex_excludes(void)
{
    pthread_t threads[3];

    make_pi_mutex(PTHREAD_PROCESS_PRIVATE, PTHREAD_MUTEX_STALLED);
    catch_signal(SIGUSR1);
    pthread_mutex_lock(mutex);
    for (size_t i = 0; i < COUNT(threads); i++)
        pthread_create(&threads[i], NULL, add_slowly, NULL);
    settle();
    pthread_kill(threads[0], SIGUSR1);
    settle();
    SHOW(total);
    pthread_mutex_unlock(mutex);
    for (size_t i = 0; i < COUNT(threads); i++)
        pthread_join(threads[i], NULL);
    SHOW(total);
    SHOW(signals);
}

static void pi_mutex_outlives_its_owner(void)
{
    struct timespec deadline;
    int locked[2];

    make_pi_mutex(PTHREAD_PROCESS_SHARED, PTHREAD_MUTEX_ROBUST);
    MUST(!pipe(locked));
    if (!fork()) {
        MUST(!pthread_mutex_lock(mutex) && write(locked[1], "", 1) == 1);
        sleep(PATIENT_MS / 1000);
        _exit(1);
    }
    MUST(read(locked[0], &deadline, 1) == 1);
    clock_gettime(CLOCK_REALTIME, &deadline);
    SHOW(pthread_mutex_trylock(mutex));
    SHOW(pthread_mutex_timedlock(mutex, &deadline));
    if (!fork()) {
        settle();
        _exit(kill(mutex->__data.__owner, SIGKILL));
    }
    SHOW(pthread_mutex_lock(mutex));
    SHOW(pthread_mutex_consistent(mutex));
    SHOW(pthread_mutex_unlock(mutex));
    SHOW(pthread_mutex_lock(mutex));
}

static void raw_futexes(void)
{
    uint32_t word = 0, other = 5;

    SHOW(syscall(SYS_futex, &word, FUTEX_UNLOCK_PI));
    SHOW(syscall(SYS_futex, &word, FUTEX_TRYLOCK_PI));
    SHOW(word == (uint32_t)gettid());
    SHOW(syscall(SYS_futex, &word, FUTEX_LOCK_PI, 0, NULL));
    SHOW(syscall(SYS_futex, &word, FUTEX_UNLOCK_PI));
    SHOW(word);
    word = FUTEX_TID_MASK;
    SHOW(syscall(SYS_futex, &word, FUTEX_LOCK_PI, 0, NULL));
    SHOW(syscall(SYS_futex, &word, FUTEX_WAIT, 1, NULL));
    SHOW(syscall(SYS_futex, &word, FUTEX_WAKE_OP, 1, 1, &other,
                 FUTEX_OP(FUTEX_OP_ADD, -2, FUTEX_OP_CMP_GT, 0)));
    SHOW(other);
}

static int operate(int set, unsigned short number, short change, short flags)
{
    return semop(set, &(struct sembuf){number, change, flags}, 1);
}

static void semaphore_values(void)
{
    int set = semget(77, 2, IPC_CREAT | 0600);
    unsigned short values[] = {3, 0};
    struct semid_ds status;

    SHOW(semget(77, 1, 0) == set);
    SHOW(semget(77, 3, 0));
    SHOW(semget(77, 2, IPC_CREAT | IPC_EXCL));
    SHOW(semget(78, 1, 0));
    SHOW(semget(IPC_PRIVATE, 0, 0600));
    SHOW(semctl(set, 0, SETALL, values));
    SHOW(semctl(set, 0, IPC_STAT, &status) ?: status.sem_otime);
    SHOW(semop(set, (struct sembuf[]){{0, -1, 0}, {1, -1, IPC_NOWAIT}}, 2));
    SHOW(semop(set, (struct sembuf[]){{1, 2, 0}, {1, -1, 0}, {0, -1, 0}}, 3));
    SHOW(semctl(set, 0, GETALL, values) ?: 10 * values[0] + values[1]);
    SHOW(semctl(set, 0, GETPID) == getpid());
    SHOW(semctl(set, 0, IPC_STAT, &status) ?: status.sem_otime > 0);
    SHOW(status.sem_nsems);
    SHOW(status.sem_perm.mode);
    SHOW(operate(set, 2, 1, 0));
    SHOW(operate(set, 0, 32767, 0));
    SHOW(semctl(set, 0, SETVAL, -1));
    SHOW(semctl(set, 2, GETVAL));
    SHOW(semtimedop(set, &(struct sembuf){0, 0, 0}, 1, &(struct timespec){0, 1000000}));
    SHOW(semctl(set, 0, IPC_RMID));
    SHOW(operate(set, 0, 1, 0));
}

/* Returns once the child waits. It exits with the errno of its operation. */
static pid_t waiter(int set, short change, short flags)
{
    pid_t child = fork();

    if (!child)
        _exit(operate(set, 0, change, flags) ? errno : 0);
    for (int i = 0; i < 1000 && !semctl(set, 0, change ? GETNCNT : GETZCNT); i++)
        settle();
    return child;
}

static void semaphore_waits(void)
{
    int set = semget(IPC_PRIVATE, 1, 0600);
    pid_t child = waiter(set, -2, SEM_UNDO);

    SHOW(operate(set, 0, 1, 0));
    SHOW(semctl(set, 0, GETNCNT));
    SHOW(operate(set, 0, 2, 0));
    SHOW(exit_code(child));
    SHOW(semctl(set, 0, GETVAL));
    child = waiter(set, 0, 0);
    SHOW(operate(set, 0, -3, 0) || operate(set, 0, 1, 0));
    SHOW(exit_code(child));
    signal(SIGUSR1, count_signal);
    child = waiter(set, -5, 0);
    kill(child, SIGUSR1);
    SHOW(exit_code(child));
    child = waiter(set, -5, 0);
    SHOW(semctl(set, 0, IPC_RMID));
    SHOW(exit_code(child));
}

static void cpu_timers_do_not_count_sleep(void)
{
    const struct itimerval soon = {.it_value.tv_usec = 50000};

    catch_signal(SIGPROF);
    catch_signal(SIGVTALRM);
    SHOW(setitimer(ITIMER_PROF, &soon, NULL) || setitimer(ITIMER_VIRTUAL, &soon, NULL));
    SHOW(usleep(200000));
    SHOW(signals);
    for (long began_ms = now_ms(); signals < 2 && now_ms() - began_ms < PATIENT_MS;)
        continue;
    SHOW(signals);
}

static void timer_descriptors(void)
{
    int fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK);
    struct itimerspec setting = {{100, 0}, {0, 1}};
    uint64_t count;

    SHOW(timerfd_create(CLOCK_MONOTONIC, 1));
    SHOW(timerfd_create(CLOCK_PROCESS_CPUTIME_ID, 0));
    SHOW(read(fd, &count, sizeof(count)));
    SHOW(timerfd_settime(fd, 0, &setting, NULL));
    SHOW(ready(fd, POLLIN, PATIENT_MS));
    SHOW(timerfd_gettime(fd, &setting) ?: setting.it_value.tv_sec > 50);
    SHOW(read(fd, &count, 1));
    SHOW(read(fd, &count, sizeof(count)));
    SHOW(count);
    SHOW(write(fd, &count, sizeof(count)));
    SHOW(getrandom(&count, sizeof(count), 64));
}

static void bad_addresses(void)
{
    void *bad = (void *)64;
    uint64_t set = 0;

    SHOW(syscall(SYS_rt_sigprocmask, ~0, bad, NULL, sizeof(set)));
    SHOW(syscall(SYS_rt_sigprocmask, ~0, &set, NULL, sizeof(set)));
    SHOW(syscall(SYS_rt_sigprocmask, SIG_BLOCK, &set, bad, sizeof(set)));
    SHOW(syscall(SYS_rt_sigaction, SIGUSR1, bad, NULL, sizeof(set)));
    SHOW(syscall(SYS_rt_sigtimedwait, bad, NULL, NULL, sizeof(set)));
    SHOW(syscall(SYS_sigaltstack, bad, NULL));
    SHOW(syscall(SYS_clock_gettime, CLOCK_MONOTONIC, bad));
    SHOW(syscall(SYS_gettimeofday, bad, NULL));
    SHOW(syscall(SYS_getrusage, 0, bad));
    SHOW(syscall(SYS_getcpu, bad, NULL, NULL));
    SHOW(syscall(SYS_nanosleep, bad, NULL));
    SHOW(syscall(SYS_poll, bad, 1, 0));
    SHOW(syscall(SYS_select, 1, bad, NULL, NULL, NULL));
    SHOW(syscall(SYS_openat, AT_FDCWD, bad, O_RDONLY));
    SHOW(syscall(SYS_stat, "/", bad));
    SHOW(syscall(SYS_access, bad, F_OK));
    SHOW(syscall(SYS_connect, tcp(), bad, sizeof(struct sockaddr_in)));
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(bad_addresses),
        CASE(pi_mutex_excludes),
        CASE(pi_mutex_outlives_its_owner),
        CASE(raw_futexes),
        CASE(semaphore_values),
        CASE(semaphore_waits),
        CASE(cpu_timers_do_not_count_sleep),
        CASE(timer_descriptors),
    };

    return run_differential(cases, COUNT(cases), argv[1]);
}
