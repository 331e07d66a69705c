/* Putting each thread's events into the process's trace, with their times and stacks. */
#include "shim/device/trace.h"

#include <assert.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "shim/base/lock.h"
#include "shim/base/stack.h"
#include "shim/device/trace_file.h"

enum {
    /* A thread's copies of its stacks. One call site may be reached by several paths. */
    STACK_SET_BITS = 6,
    STACK_WAYS = 8,
};

/* What a thread records with. When the thread ends, the next new one takes it over. */
struct recorder {
    struct recorder *next_free;
    struct lane lane;
    struct stack_set {
        uint32_t replaced; /* how many so far */
        struct cached_stack stacks[STACK_WAYS];
    } sets[1 << STACK_SET_BITS];
};

/* The process's trace. `lock` guards it, and the child of a fork starts a new one. */
static struct process_trace {
    pid_t pid; /* 0: it has not begun */
    uint32_t lane_count;
    struct recorder *first_free;
    struct lane shared;
} trace;
static struct trace_file file;

static bool lock, enabled, is_child, parent_recorded;
static uint32_t threads_seen;
static pthread_key_t recorder_key; /* only for its destructor */

/*
 * The time of the latest event outside the data path. All later events get a later time, so lanes
 * merge in the right order even if the clock is coarse. The data path only reads it.
 */
static _Alignas(64) uint64_t settled_ns;

static THREAD_LOCAL struct {
    struct recorder *recorder;
    uint32_t number;
    bool appending, has_lock;
    int pending_signal;
    uint64_t previous_ns, post_began_ns;
} thread;

static bool is_post(uint32_t kind)
{
    return kind == EVENT_ibv_post_send || kind == EVENT_ibv_post_recv ||
           kind == EVENT_ibv_post_srq_recv;
}

/* A post gets the time of its start, since another thread may poll its completion before it ends.
 */
void trace_before_call(void)
{
    if (is_post(current.call))
        thread.post_began_ns = host_now_ns();
}

static inline __attribute__((always_inline)) void put(struct lane *lane, struct event *event)
{
    bool in_post = is_post(event->kind) || event->kind == EVENT_sge;
    uint64_t now_ns = in_post && thread.post_began_ns ? thread.post_began_ns : host_now_ns();
    uint64_t latest_ns = MAX(MAX(thread.previous_ns, lane->codec.time_ns),
                             __atomic_load_n(&settled_ns, __ATOMIC_RELAXED));

    event->time_ns = thread.previous_ns = MAX(now_ns, latest_ns + 1);
    event->host = (uint32_t)settings.host;
    event->process = 1;
    if (lane == &trace.shared ||
        !(in_post || event->kind == EVENT_ibv_poll_cq || event->kind == EVENT_call_begun))
        for (uint64_t seen_ns = 0;
             seen_ns < event->time_ns &&
             !__atomic_compare_exchange_n(&settled_ns, &seen_ns, event->time_ns, false,
                                          __ATOMIC_RELAXED, __ATOMIC_RELAXED);)
            continue;
    trace_file_put(&file, lane, event);
}

void trace_put(struct event *event)
{
    assert(thread.has_lock);
    put(&trace.shared, event);
}

static void lock_trace(void)
{
    thread.has_lock = true;
    lock_acquire(&lock);
}

static void unlock_trace(void)
{
    lock_release(&lock);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    thread.has_lock = false;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);

    int signal = thread.pending_signal;

    if (signal) {
        thread.pending_signal = 0;
        raise(signal);
    }
}

bool trace_locked_by_this_thread(void)
{
    return thread.has_lock;
}

void trace_raise_on_unlock(int signal)
{
    thread.pending_signal = signal;
}

bool trace_is_ours(void)
{
    return trace.pid && trace.pid == getpid();
}

/* A thread that is cancelled in here would never release the lock. */
static void begin_trace(void)
{
    int cancelling;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancelling);
    trace.pid = getpid();
    trace_file_open(&file, settings.trace_path, settings.trace_limit, is_child);
    put_description(is_child, parent_recorded);
    if (file.writable)
        ending_watch_signals();
    pthread_setcancelstate(cancelling, NULL);
}

/* NULL: this thread has to use the shared lane. */
static struct recorder *take_recorder(void)
{
    struct recorder *recorder = trace.first_free;

    if (recorder) {
        trace.first_free = recorder->next_free;
    } else {
        if (settings.trace_limit || trace.lane_count + 1 == TRACE_MAX_LANES)
            return NULL;
        recorder = mmap(NULL, sizeof(*recorder), PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (recorder == MAP_FAILED)
            return NULL;
        recorder->lane.number = ++trace.lane_count;
    }
    pthread_setspecific(recorder_key, recorder);
    return recorder;
}

static void release_recorder(void *unused)
{
    struct recorder *recorder = thread.recorder;

    if (!recorder)
        return;
    thread.appending = true;
    lock_trace();
    thread.recorder = NULL;
    recorder->next_free = trace.first_free;
    trace.first_free = recorder;
    unlock_trace();
    thread.appending = false;
}

static struct stack_set *set_of_call(struct recorder *recorder)
{
    const uint64_t golden_ratio = UINT64_C(0x9e3779b97f4a7c15); /* Fibonacci hashing */

    return &recorder->sets[(current.site + current.frame) * golden_ratio >> (64 - STACK_SET_BITS)];
}

/* False: the thread has no lane yet, or has not met this stack. */
static bool append_alone(struct event *event)
{
    struct recorder *recorder = thread.recorder;

    if (!recorder || !current.call)
        return false;

    const struct stack_set *set = set_of_call(recorder);

    for (size_t i = 0; i < MIN(set->replaced, STACK_WAYS); i++) {
        if (stack_is_current(&set->stacks[i])) {
            event->thread = thread.number;
            event->stack = set->stacks[i].number;
            put(&recorder->lane, event);
            return true;
        }
    }
    return false;
}

static void number_thread(struct event *event)
{
    if (!thread.number)
        thread.number = ++threads_seen;
    event->thread = thread.number;
}

static __attribute__((noinline)) void append_under_lock(struct event *event)
{
    int kept_errno = errno;

    lock_trace();
    if (!trace.pid)
        begin_trace();
    if (!thread.recorder)
        thread.recorder = take_recorder();
    number_thread(event);

    const struct cached_stack *stack = current.call ? stack_entry_of_call(modules_put_stack) : NULL;

    event->stack = stack ? stack->number : 0;
    if (stack && thread.recorder) {
        struct stack_set *set = set_of_call(thread.recorder);

        set->stacks[set->replaced++ % STACK_WAYS] = *stack;
    }
    put(thread.recorder ? &thread.recorder->lane : &trace.shared, event);
    unlock_trace();
    errno = kept_errno;
}

void trace_append(struct event *event)
{
    /* A signal handler that makes a call in the midst of this must not spoil the record. */
    if (!enabled || thread.appending)
        return;
    thread.appending = true;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    if (!append_alone(event))
        append_under_lock(event);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    thread.appending = false;
}

void trace_append_last(struct event *event, bool with_stack)
{
    bool was_appending = thread.appending;

    thread.appending = true;
    lock_trace();
    if (event->kind != EVENT_blocked || with_stack)
        number_thread(event);
    event->stack = with_stack ? stack_from_here(modules_put_stack) : 0;
    trace_put(event);
    unlock_trace();
    thread.appending = was_appending;
}

static void restart_in_child(void)
{
    parent_recorded |= trace.pid != 0;
    is_child = true;
    if (trace.pid) {
        trace_file_abandon(&file);
        trace = (struct process_trace){0};
        stacks_forget();
        modules_forget();
    }
    thread.recorder = NULL;
    lock = false;
}

static void enable_once(void)
{
    if (!settings.trace_path)
        return;
    if (pthread_key_create(&recorder_key, release_recorder)) {
        warn("cannot record, since the program has taken every pthread key");
        return;
    }
    pthread_atfork(NULL, ending_after_fork, restart_in_child);
    ending_watch_exits();
    enabled = true;
}

void trace_enable(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, enable_once);
}
