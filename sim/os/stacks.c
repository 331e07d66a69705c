#include "sim/os/stacks.h"

#include <fcntl.h>
#include <unistd.h>

#include "sim/core/journal.h"
#include "sim/os/code_map.h"
#include "sim/os/handoff.h"
#include "traces/symbols.h"

static uint32_t module_at(struct stacks *stacks, const char *path)
{
    char *build_id = file_build_id(path);
    uint32_t number = stacks_add_module(stacks, path, build_id);

    free(build_id);
    return number;
}

static uint64_t frame_at(struct process *process, uint64_t address)
{
    if (address == FRAME_RUNTIME_MARK)
        return address;

    struct mapping *code = code_map_find(process, address);

    if (!code || code->path[0] != '/')
        return 0;
    if (!code->module)
        code->module = module_at(journal_stacks(process->host->run), code->path);
    return code->module ? frame_in(code->module, address - code->start + code->offset) : 0;
}

static uint32_t stack_with_callers(struct process *process, const uint64_t *addresses,
                                   uint32_t count, const char *callers)
{
    uint64_t frames[STACK_FRAMES];

    count = MIN(count, STACK_FRAMES);
    for (uint32_t i = 0; i < count; i++)
        frames[i] = frame_at(process, addresses[i]);
    return stacks_add_with_callers(journal_stacks(process->host->run), frames, count, callers);
}

uint32_t stack_from_addresses(struct process *process, const uint64_t *addresses, uint32_t count)
{
    return stack_with_callers(process, addresses, count, NULL);
}

uint32_t stack_from_definition(struct process *process, const struct event *definition)
{
    return stack_with_callers(process, definition->fields + 1, definition->count - 1,
                              definition->text);
}

/* Leaves `name` empty if the thread has gone. */
static void read_name(const struct process *process, pid_t tid, char *name, size_t size)
{
    char *path = xasprintf("/proc/%d/task/%d/comm", process->pid, tid);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd >= 0 ? read(fd, name, size) : 0;

    name[MAX(length - 1, 0)] = '\0'; /* in place of the newline */
    if (fd >= 0)
        close(fd);
    free(path);
}

/* A thread that was given no name has that of its process, which tells the reader nothing. */
void record_thread_name(struct thread *thread)
{
    char name[sizeof(thread->os->name)], inherited[sizeof(name)];

    if (thread->tid == thread->process->pid)
        return;
    read_name(thread->process, thread->tid, name, sizeof(name));
    if (!*name || strcmp(name, thread->os->name) == 0)
        return;
    memcpy(thread->os->name, name, sizeof(name));
    read_name(thread->process, thread->process->pid, inherited, sizeof(inherited));
    if (strcmp(name, inherited) != 0)
        journal_by(thread, EVENT(thread_name, name));
}

static uint32_t unwind(struct thread *thread)
{
    struct shared *shared = run_of(thread)->os->shared;

    shared->frame_count = 0;
    shared->callers[0] = '\0';
    if (!handoff_out_of_band(thread, REPLY_UNWIND))
        return 0;
    shared->callers[EVENT_MAX_TEXT] = '\0';
    return stack_with_callers(thread->process, shared->frames, shared->frame_count,
                              shared->callers);
}

uint32_t stack_of_thread(struct thread *thread)
{
    record_thread_name(thread);
    return unwind(thread);
}

uint32_t stack_of_delayed_thread(struct thread *thread)
{
    const struct stacks *stacks = journal_stacks(run_of(thread));
    size_t known = stacks->count;
    uint32_t offered = thread->request.call_frame_count;
    uint32_t stack = offered
                         ? stack_from_addresses(thread->process,
                                                run_of(thread)->os->shared->call_frames, offered)
                         : unwind(thread);

    if (stacks->count > known || !*thread->os->name)
        record_thread_name(thread);
    return stack;
}

const char *site_of_address(struct process *process, uint64_t return_address)
{
    return stack_site(journal_stacks(process->host->run),
                      stack_from_addresses(process, &return_address, 1));
}
