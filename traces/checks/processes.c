#include "traces/checks/processes.h"

/* The tags in the upper half of a key of `by_number`. A thread's is KEY_THREAD plus its host. */
enum { KEY_HOST = 1, KEY_PROCESS, KEY_THREAD };

/* Keeps a thread's key clear of the top bit, which devices.c uses. */
enum { MAX_HOST_KEYS = 1 << 24 };

/* Names outlive their threads, so this bounds their memory. Later threads stay nameless. */
enum { MAX_THREAD_NAMES = 4096, THREAD_NAME_BYTES = 16 };

struct thread_name {
    TAILQ_ENTRY(thread_name) link;
    char text[THREAD_NAME_BYTES];
};

static uint64_t tagged_key(uint64_t kind, uint64_t number)
{
    return kind << 32 | (uint32_t)number;
}

struct model_host *model_get_host(struct checks *checks, uint64_t number)
{
    struct model_host *host = map_get(&checks->by_number, tagged_key(KEY_HOST, number));

    if (!host) {
        host = NEW(struct model_host);
        host->number = (uint32_t)number;
        TAILQ_INSERT_TAIL(&checks->hosts, host, link);
        map_put(&checks->by_number, tagged_key(KEY_HOST, number), host);
    }
    return host;
}

static struct model_process *process_get(struct checks *checks, uint32_t number)
{
    struct model_process *process = map_get(&checks->by_number, tagged_key(KEY_PROCESS, number));

    if (!process) {
        process = NEW(struct model_process);
        *process =
            (struct model_process){.number = number, .host = checks->host, .memlock = UINT64_MAX};
        TAILQ_INSERT_TAIL(&checks->processes, process, link);
        map_put(&checks->by_number, tagged_key(KEY_PROCESS, number), process);
    }
    return process;
}

static uint64_t thread_key(const struct model_host *host, uint64_t number)
{
    return tagged_key(KEY_THREAD + (uint64_t)(host->number % MAX_HOST_KEYS), number);
}

struct model_thread *model_find_thread(struct checks *checks, const struct model_host *host,
                                       uint64_t number)
{
    return map_get(&checks->by_number, thread_key(host, number));
}

void model_enter_event(struct checks *checks, const struct event *event, uint64_t number)
{
    checks->event = event;
    checks->here =
        (struct event_location){number, event->time_ns, event->host, event->stack, event->thread};
    if (!checks->host || checks->host->number != event->host)
        checks->host = model_get_host(checks, event->host);
    if (!checks->process || checks->process->number != event->process)
        checks->process = process_get(checks, event->process);
    if (checks->thread && checks->thread->number == event->thread &&
        checks->thread->host == checks->host)
        return;
    if (!(checks->thread = model_find_thread(checks, checks->host, event->thread))) {
        checks->thread = NEW(struct model_thread);
        *checks->thread = (struct model_thread){
            .number = event->thread, .host = checks->host, .process = checks->process};
        TAILQ_INSERT_TAIL(&checks->threads, checks->thread, link);
        map_put(&checks->by_number, thread_key(checks->host, event->thread), checks->thread);
    }
}

void on_thread_name(struct checks *checks)
{
    uint64_t key = tagged_key(checks->here.host, checks->here.thread);
    struct thread_name *name = map_get(&checks->name_by_thread, key);

    if (!name && checks->name_by_thread.count < MAX_THREAD_NAMES) {
        name = NEW(struct thread_name);
        TAILQ_INSERT_TAIL(&checks->thread_names, name, link);
        map_put(&checks->name_by_thread, key, name);
    }
    if (name)
        snprintf(name->text, sizeof(name->text), "%s", checks->event->text ?: "");
}

const char *model_thread_name(const struct checks *checks, uint32_t host, uint32_t thread)
{
    const struct thread_name *name = map_get(&checks->name_by_thread, tagged_key(host, thread));

    return name ? name->text : NULL;
}

static void thread_free(struct checks *checks, struct model_thread *thread)
{
    map_remove(&checks->by_number, thread_key(thread->host, thread->number));
    TAILQ_REMOVE(&checks->threads, thread, link);
    if (checks->thread == thread)
        checks->thread = NULL;
    free(thread->sges);
    free(thread);
}

void on_thread_exit(struct checks *checks)
{
    thread_free(checks, checks->thread);
}

static void process_free(struct checks *checks, struct model_process *process)
{
    assert(!process->references);
    TAILQ_FOREACH_SAFE (thread, &checks->threads, link)
        if (thread->process == process)
            thread_free(checks, thread);
    map_remove(&checks->by_number, tagged_key(KEY_PROCESS, process->number));
    TAILQ_REMOVE(&checks->processes, process, link);
    if (checks->process == process)
        checks->process = NULL;
    map_clear(&process->contexts);
    free(process);
}

void model_retire_process(struct checks *checks)
{
    checks->process->retired = true;
    if (!checks->process->references)
        process_free(checks, checks->process);
}

void model_release_process(struct checks *checks, struct model_process *process)
{
    assert(process->references);
    if (!--process->references && process->retired && process != checks->process)
        process_free(checks, process);
}

void model_free_processes(struct checks *checks)
{
    TAILQ_FOREACH_SAFE (thread, &checks->threads, link)
        thread_free(checks, thread);
    TAILQ_FOREACH_SAFE (process, &checks->processes, link)
        process_free(checks, process);
    TAILQ_DRAIN (name, &checks->thread_names, link)
        free(name);
    map_clear(&checks->name_by_thread);
    TAILQ_DRAIN (host, &checks->hosts, link) {
        map_clear(&host->qps);
        map_clear(&host->keys);
        free(host);
    }
}
