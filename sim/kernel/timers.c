/* Timers on the virtual clock: alarms, interval timers, POSIX timers and timer descriptors. */
#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "shim/abi/clocks.h"
#include "sim/kernel/file.h"

struct countdown {
    struct timer timer;
    struct run *run;
    uint64_t period_ns;
    uint64_t paused_ns; /* what is left while a CPU timer stands still, and else 0 */
    clockid_t clock;
};

/* The three interval timers have the ids -1, -2 and -3. */
struct signal_timer {
    struct countdown countdown;
    TAILQ_ENTRY(signal_timer) link, in_cpu_timers;
    struct process *process;
    int id;
    struct sigevent event;
};

struct timer_file {
    struct file file;
    struct countdown countdown;
    uint64_t expirations, due_ns;
};

static struct itimerspec countdown_get(const struct countdown *countdown)
{
    const struct timer *timer = &countdown->timer;

    return (struct itimerspec){timespec_of(countdown->period_ns),
                               timespec_of(timer_armed(timer)
                                               ? MAX(timer->due_ns - now(countdown->run), 1)
                                               : countdown->paused_ns)};
}

static long countdown_set(struct countdown *countdown, const struct itimerspec *new, bool absolute)
{
    uint64_t span_ns = timespec_ns(&new->it_value);

    if (!timespec_valid(&new->it_value) || !timespec_valid(&new->it_interval))
        return -EINVAL;
    countdown->period_ns = timespec_ns(&new->it_interval);
    countdown->paused_ns = 0;
    if (!span_ns)
        timer_cancel(&countdown->run->timeline, &countdown->timer);
    else
        timer_arm(&countdown->run->timeline, &countdown->timer,
                  absolute ? run_time_of(countdown->clock, &new->it_value)
                           : time_after(now(countdown->run), span_ns));
    return 0;
}

/* The arguments of timer_settime and timerfd_settime are alike. */
static long countdown_swap(struct countdown *countdown, struct thread *thread, const uint64_t *args)
{
    struct itimerspec old = countdown_get(countdown), new;

    if (PEEK(thread, args[2], new) || (args[3] && POKE(thread, args[3], old)))
        return -EFAULT;
    return countdown_set(countdown, &new, args[1] & TIMER_ABSTIME);
}

static long countdown_give(const struct countdown *countdown, struct thread *thread,
                           uint64_t address)
{
    struct itimerspec setting = countdown_get(countdown);

    return POKE(thread, address, setting);
}

static void send_signal(struct timer *fired)
{
    struct signal_timer *timer = CONTAINER_OF(fired, struct signal_timer, countdown.timer);
    const struct sigevent *event = &timer->event;
    siginfo_t info = {.si_signo = event->sigev_signo, .si_code = SI_TIMER};
    pid_t pid = timer->process->pid;

    info.si_timerid = MAX(timer->id, 0);
    info.si_value = event->sigev_value;
    if (timer->countdown.period_ns)
        timer_arm(&timer->countdown.run->timeline, fired,
                  time_after(now(timer->countdown.run), timer->countdown.period_ns));
    if (event->sigev_notify == SIGEV_NONE)
        return;
    if (event->sigev_notify == SIGEV_THREAD_ID)
        syscall(SYS_rt_tgsigqueueinfo, pid, event->_sigev_un._tid, info.si_signo, &info);
    else
        syscall(SYS_rt_sigqueueinfo, pid, info.si_signo, &info);
    process_interrupt(timer->process);
}

static struct signal_timer *find_timer(const struct process *process, int id)
{
    struct signal_timer *timer;

    TAILQ_FOREACH (timer, &process->kernel->timers, link)
        if (timer->id == id)
            break;
    return timer;
}

static bool counts_cpu_time(clockid_t clock)
{
    return clock < 0 || clock == CLOCK_PROCESS_CPUTIME_ID || clock == CLOCK_THREAD_CPUTIME_ID;
}

static bool uses_cpu(const struct process *process)
{
    const struct thread *thread;

    TAILQ_FOREACH (thread, &process->threads, in_process)
        if (thread->state != THREAD_BLOCKED && thread->state != THREAD_DELAYED)
            return true;
    return false;
}

/* A timer of CPU time stands still while its whole process waits, so it interrupts no sleep. */
void timers_follow_cpu(struct run *run)
{
    struct signal_timer *timer;

    TAILQ_FOREACH (timer, &run->kernel->cpu_timers, in_cpu_timers) {
        struct countdown *countdown = &timer->countdown;

        if (timer_armed(&countdown->timer) && !uses_cpu(timer->process)) {
            countdown->paused_ns = MAX(countdown->timer.due_ns - now(run), 1);
            timer_cancel(&run->timeline, &countdown->timer);
        } else if (countdown->paused_ns && uses_cpu(timer->process)) {
            timer_arm(&run->timeline, &countdown->timer,
                      time_after(now(run), countdown->paused_ns));
            countdown->paused_ns = 0;
        }
    }
}

static struct signal_timer *add_timer(struct process *process, int id, clockid_t clock,
                                      struct sigevent event)
{
    struct signal_timer *timer = NEW(struct signal_timer);

    *timer = (struct signal_timer){
        .countdown = {.timer.fire = send_signal, .run = process->host->run, .clock = clock},
        .process = process,
        .id = id,
        .event = event};
    TAILQ_INSERT_TAIL(&process->kernel->timers, timer, link);
    if (counts_cpu_time(clock))
        TAILQ_INSERT_TAIL(&process->host->run->kernel->cpu_timers, timer, in_cpu_timers);
    return timer;
}

static void delete_timer(struct signal_timer *timer)
{
    timer_cancel(&timer->countdown.run->timeline, &timer->countdown.timer);
    TAILQ_REMOVE(&timer->process->kernel->timers, timer, link);
    if (counts_cpu_time(timer->countdown.clock))
        TAILQ_REMOVE(&timer->countdown.run->kernel->cpu_timers, timer, in_cpu_timers);
    free(timer);
}

void timers_drop(struct process *process, bool at_exec)
{
    TAILQ_FOREACH_SAFE (timer, &process->kernel->timers, link)
        if (!at_exec || timer->id >= 0)
            delete_timer(timer);
}

static struct countdown *interval_timer(struct process *process, unsigned which)
{
    static const int signals[] = {SIGALRM, SIGVTALRM, SIGPROF};

    if (which >= COUNT(signals))
        return NULL;

    int id = -1 - (int)which;
    struct signal_timer *timer = find_timer(process, id);

    if (!timer)
        timer = add_timer(process, id,
                          which == ITIMER_REAL ? CLOCK_MONOTONIC : CLOCK_PROCESS_CPUTIME_ID,
                          (struct sigevent){.sigev_signo = signals[which]});
    return &timer->countdown;
}

long sys_alarm(struct thread *thread, const uint64_t *args)
{
    struct countdown *countdown = interval_timer(thread->process, ITIMER_REAL);
    struct timespec left = countdown_get(countdown).it_value;

    countdown_set(countdown, &(struct itimerspec){.it_value.tv_sec = (unsigned)args[0]}, false);
    return left.tv_sec + ((uint64_t)left.tv_nsec >= (left.tv_sec ? SECOND / 2 : 1));
}

static long give_interval(struct thread *thread, const struct countdown *countdown,
                          uint64_t address)
{
    struct itimerspec setting = countdown_get(countdown);
    struct itimerval old = {timeval_of(timespec_ns(&setting.it_interval)),
                            timeval_of(round_up(timespec_ns(&setting.it_value), MICROSECOND))};

    return POKE(thread, address, old);
}

long sys_getitimer(struct thread *thread, const uint64_t *args)
{
    const struct countdown *countdown = interval_timer(thread->process, (unsigned)args[0]);

    return countdown ? give_interval(thread, countdown, args[1]) : -EINVAL;
}

long sys_setitimer(struct thread *thread, const uint64_t *args)
{
    struct countdown *countdown = interval_timer(thread->process, (unsigned)args[0]);
    struct itimerval new = {0};
    struct itimerspec setting;

    if (!countdown)
        return -EINVAL;
    if ((args[1] && PEEK(thread, args[1], new)) ||
        (args[2] && give_interval(thread, countdown, args[2])))
        return -EFAULT;
    TIMEVAL_TO_TIMESPEC(&new.it_value, &setting.it_value);
    TIMEVAL_TO_TIMESPEC(&new.it_interval, &setting.it_interval);
    return countdown_set(countdown, &setting, false);
}

long sys_timer_create(struct thread *thread, const uint64_t *args)
{
    int id = thread->process->kernel->next_timer_id++;
    struct sigevent event = {.sigev_signo = SIGALRM, .sigev_value.sival_int = id};

    if ((args[1] && PEEK(thread, args[1], event)) || POKE(thread, args[2], id))
        return -EFAULT;
    if (!clock_exists((clockid_t)args[0]) ||
        (event.sigev_notify != SIGEV_NONE && (event.sigev_signo < 1 || event.sigev_signo >= _NSIG)))
        return -EINVAL;
    add_timer(thread->process, id, (clockid_t)args[0], event);
    return 0;
}

/* All the calls on a POSIX timer that exists. One that overruns just sends its signal again. */
long sys_timer(struct thread *thread, const uint64_t *args)
{
    struct signal_timer *timer =
        (int)args[0] < 0 ? NULL : find_timer(thread->process, (int)args[0]);

    if (!timer)
        return -EINVAL;
    if (thread->request.syscall == SYS_timer_settime)
        return countdown_swap(&timer->countdown, thread, args);
    if (thread->request.syscall == SYS_timer_gettime)
        return countdown_give(&timer->countdown, thread, args[1]);
    if (thread->request.syscall == SYS_timer_getoverrun)
        return timer->countdown.period_ns ? unsupported(thread, 0, "counting a timer's overruns")
                                          : 0;
    delete_timer(timer);
    return 0;
}

/*
 * It is not armed again until it is read, so that a timer which nobody reads does not hide a hang.
 */
static void expire(struct timer *fired)
{
    struct timer_file *timer = CONTAINER_OF(fired, struct timer_file, countdown.timer);

    if (!timer->expirations)
        timer->due_ns = fired->due_ns;
    timer->expirations = MAX(timer->expirations, 1);
    file_changed(&timer->file, true);
}

static void catch_up(struct timer_file *timer)
{
    uint64_t period_ns = timer->countdown.period_ns;

    if (!timer->expirations || !period_ns)
        return;
    timer->expirations = 1 + (now(timer->countdown.run) - timer->due_ns) / period_ns;
    timer_arm(&timer->countdown.run->timeline, &timer->countdown.timer,
              timer->due_ns + timer->expirations * period_ns);
}

static long timer_read(struct file *file, struct io *io)
{
    struct timer_file *timer = (struct timer_file *)file;

    if (io->bytes < sizeof(timer->expirations))
        return -EINVAL;
    if (!timer->expirations)
        return file_wait(file, io->thread, 0);
    catch_up(timer);

    int error = io_give(io, 0, &timer->expirations, sizeof(timer->expirations));

    timer->expirations = 0;
    file_changed(file, false);
    return error ? error : (long)sizeof(timer->expirations);
}

static unsigned timer_readiness(const struct file *file)
{
    return ((const struct timer_file *)file)->expirations ? POLLIN : 0;
}

static void timer_release(struct file *file)
{
    timer_cancel(&file->run->timeline, &((struct timer_file *)file)->countdown.timer);
    free(file);
}

static const struct file_ops timer_ops = {
    .name = "a timer", .read = timer_read, .readiness = timer_readiness, .release = timer_release};

long sys_timerfd_create(struct thread *thread, const uint64_t *args)
{
    if (!clock_exists((clockid_t)args[0]) || counts_cpu_time((clockid_t)args[0]) ||
        (int)args[1] & ~(TFD_CLOEXEC | TFD_NONBLOCK))
        return -EINVAL;

    struct timer_file *timer = NEW(struct timer_file);

    file_init(&timer->file, run_of(thread), &timer_ops, -1);
    timer->countdown = (struct countdown){
        .timer.fire = expire, .run = run_of(thread), .clock = (clockid_t)args[0]};
    return file_give(thread, &timer->file, (int)args[1], 0);
}

long sys_timerfd(struct thread *thread, const uint64_t *args)
{
    struct timer_file *timer = (struct timer_file *)call_file(thread);

    if (!timer || timer->file.ops != &timer_ops)
        return -EINVAL;
    catch_up(timer);
    if (thread->request.syscall == SYS_timerfd_gettime)
        return countdown_give(&timer->countdown, thread, args[1]);
    timer->expirations = 0;
    file_changed(&timer->file, false);
    return countdown_swap(&timer->countdown, thread, args);
}
