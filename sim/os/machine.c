#include "sim/os/machine.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include "sim/core/result.h"
#include "sim/os/code_map.h"
#include "sim/os/file_status.h"
#include "sim/os/os.h"
#include "sim/os/proc_view.h"
#include "sim/os/scratch.h"
#include "sim/os/x86_64/leaky_code.h"

struct machine {
    struct machine_view *view;
    struct map affinities; /* struct cpu_mask by thread id, for the threads that have set one */
    struct known_files *files;
    struct leaky_code *code;
};

struct machine *machine_new(struct machine_view *view)
{
    struct machine *machine = NEW(struct machine);

    *machine = (struct machine){.view = view, .files = known_files_new(), .code = leaky_code_new()};
    return machine;
}

/* Without the CPUs that the thread's host lacks. A mask of NULL has every CPU. */
static struct cpu_mask on_host(const struct thread *thread, const struct cpu_mask *mask)
{
    struct cpu_mask result = {0};

    for (unsigned cpu = 0; cpu < host_of(thread)->cpus; cpu++)
        if (!mask || cpu_mask_has(mask, cpu))
            result.words[cpu / CPUS_PER_WORD] |= UINT64_C(1) << cpu % CPUS_PER_WORD;
    return result;
}

static unsigned count_cpus(const struct cpu_mask *mask)
{
    unsigned count = 0;

    for (size_t i = 0; i < COUNT(mask->words); i++)
        count += (unsigned)__builtin_popcountll(mask->words[i]);
    return count;
}

/* A host's threads are dealt out over the CPUs that each may use, and never move by themselves. */
static unsigned cpu_of(const struct machine *machine, const struct thread *thread)
{
    const struct cpu_mask *mask = map_get(&machine->affinities, (uint64_t)thread->tid);
    unsigned cpu = 0;

    if (!mask)
        return (unsigned)((thread->ordinal - 1) % host_of(thread)->cpus);
    for (unsigned left = (thread->ordinal - 1) % MAX(count_cpus(mask), 1);
         !cpu_mask_has(mask, cpu) || left--;)
        cpu++;
    return cpu;
}

void machine_publish(struct machine *machine, const struct thread *thread)
{
    struct machine_view *view = machine->view;

    view->cpu_count = host_of(thread)->cpus;
    view->cpu = cpu_of(machine, thread);
    view->numa_nodes = MAX(host_of(thread)->numa_nodes, 1);
    view->numa_node = view->cpu * view->numa_nodes / view->cpu_count;
    view->huge_pages = host_of(thread)->huge_pages;
    view->random_key =
        hash64(run_of(thread)->config->seed, thread_key(host_of(thread)->number, thread->ordinal));
}

static void keep_affinity(struct machine *machine, pid_t tid, const struct cpu_mask *mask)
{
    free(map_get(&machine->affinities, (uint64_t)tid));
    map_remove(&machine->affinities, (uint64_t)tid);
    if (mask)
        map_put(&machine->affinities, (uint64_t)tid,
                memcpy(NEW(struct cpu_mask), mask, sizeof(*mask)));
}

void machine_inherit(struct machine *machine, const struct thread *parent, pid_t child_tid)
{
    const struct cpu_mask *mask = map_get(&machine->affinities, (uint64_t)parent->tid);

    if (child_tid > 0 && child_tid != parent->tid)
        keep_affinity(machine, child_tid, parent->process->next_child_host ? NULL : mask);
}

/* Among those of the caller's host. */
static const struct thread *thread_with_tid(const struct thread *caller, uint64_t tid)
{
    const struct process *process;
    const struct thread *thread;

    TAILQ_FOREACH (process, processes_of(run_of(caller)), link)
        TAILQ_FOREACH (thread, &process->threads, in_process)
            if ((uint64_t)thread->tid == tid && process->host == host_of(caller))
                return thread;
    return NULL;
}

static long serve_affinity(struct machine *machine, const struct thread *caller,
                           struct machine_question *question)
{
    const struct thread *target =
        thread_with_tid(caller, question->affinity.tid ?: (uint64_t)caller->tid);
    struct cpu_mask *mask = &question->affinity.mask;

    if (!target)
        return -ESRCH;
    if (question->kind == ASK_GET_AFFINITY) {
        *mask = on_host(target, map_get(&machine->affinities, (uint64_t)target->tid));
        return 0;
    }
    *mask = on_host(target, mask);
    if (!count_cpus(mask))
        return -EINVAL;
    keep_affinity(machine, target->tid, mask);
    machine_publish(machine, caller);
    return 0;
}

static bool serve_proc_file(const struct machine *machine, const struct thread *caller,
                            const struct machine_question *question)
{
    char *path = proc_view_path(caller, (int)question->proc_file.fd);
    const struct thread *subject = thread_with_tid(caller, proc_view_tid(path)) ?: caller;
    struct proc_view view = {
        .reader = caller,
        .subject = subject,
        .cpu = cpu_of(machine, subject),
        .cpu_count = host_of(subject)->cpus,
        .affinity = on_host(subject, map_get(&machine->affinities, (uint64_t)subject->tid))};
    bool filled = proc_view_fill(&view, path, (int)question->proc_file.copy_fd);

    free(path);
    return filled;
}

/* What a folder such as /tmp holds changes with whatever else the machine does. */
static void note_public_folder(const struct thread *thread, const struct machine_question *question)
{
    const uint64_t public = S_ISVTX | S_IWOTH;

    if ((question->entries.mode & public) != public)
        return;

    char *path = proc_view_path(thread, (int)question->entries.fd);

    if (!starts_with(path, SCRATCH_FOLDER))
        result_not_replayable(
            run_of(thread),
            "a program listed a folder that all of the machine's users write to, such as /tmp");
    free(path);
}

static void serve_code(struct machine *machine, const struct thread *caller,
                       const struct machine_question *question)
{
    uint64_t start = question->code.start, end = question->code.end;

    if (question->code.is_of_file)
        code_map_add_file(caller, (int)question->code.fd,
                          (struct mapping){.start = start,
                                           .end = round_up(end, PAGE_BYTES),
                                           .offset = question->code.offset,
                                           .readable = question->code.protection & PROT_READ,
                                           .writable = question->code.protection & PROT_WRITE,
                                           .executable = true,
                                           .is_shared = question->code.flags & MAP_SHARED});
    else
        code_map_read(caller->process, start, end);
    leaky_code_trap(machine->code, caller->process, start, end);
}

long machine_serve(struct machine *machine, struct thread *thread)
{
    struct machine_question question = machine->view->question;
    long result = 0;

    switch (question.kind) {
    case ASK_GET_AFFINITY:
    case ASK_SET_AFFINITY:
        result = serve_affinity(machine, thread, &question);
        break;
    case ASK_FILE_STATUS:
        file_status_replace(machine->files, &question.file,
                            REALTIME_BASE_NS + run_of(thread)->os->shared->now_ns);
        break;
    case ASK_FILE_REMOVED:
        file_removed(machine->files, &question.file);
        break;
    case ASK_ENTRIES:
        note_public_folder(thread, &question);
        entries_renumber(machine->files, thread->process, question.entries.device,
                         question.entries.address, question.entries.bytes);
        break;
    case ASK_CODE_MAPPED:
        serve_code(machine, thread, &question);
        break;
    case ASK_PROC_OPENED:
        result = serve_proc_file(machine, thread, &question);
        break;
    default:
        result = -EINVAL;
    }
    machine->view->question = question;
    return result;
}
