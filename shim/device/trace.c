/* What goes into a process's own trace: its events, with the modules and stacks that they name. */
#include <assert.h>
#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/single_threaded.h>
#include <sys/utsname.h>

#include "shim/base/lock.h"
#include "shim/base/stack.h"
#include "shim/device/device.h"
#include "shim/device/trace_file.h"

enum {
    MAX_KNOWN_MODULES = 256, /* that appear in stacks; frames in any more are recorded as 0 */
    MAX_BUILD_ID_BYTES = 64, /* the usual ones have 20 */
    NOTE_ALIGNMENT = 4,      /* of the ELF notes among which the build id is */
};

_Static_assert((int)MAX_KNOWN_MODULES < MAX_MODULES, "readers must accept each module's number");

/* A loaded segment. An address minus `bias` is an offset in its file. */
struct known_module {
    uintptr_t start, end, bias;
};

/* The process's trace. `lock` guards it, and the child of a fork starts a new one. */
static struct process_trace {
    bool begun;
    uint64_t previous_ns;
    struct known_module modules[MAX_KNOWN_MODULES];
    size_t module_count;
} trace;
static struct trace_file file;

static bool lock, enabled, is_child;
static uint32_t threads_seen;
static THREAD_LOCAL uint32_t thread_number;
static THREAD_LOCAL bool appending;

static void put_event(struct event *event)
{
    uint64_t now_ns = host_now_ns();

    assert(trace.begun && appending);
    event->time_ns = trace.previous_ns = MAX(now_ns, trace.previous_ns);
    event->host = (uint32_t)settings.host;
    event->process = 1;
    trace_file_put(&file, event);
}

static void put_build_id(const struct dl_phdr_info *info, const ElfW(Phdr) * segment,
                         uint64_t number)
{
    const char *at = (const char *)info->dlpi_addr + segment->p_vaddr, *end = at + segment->p_memsz;
    char text[2 * MAX_BUILD_ID_BYTES + 1] = "";

    while (at + sizeof(ElfW(Nhdr)) <= end) {
        const ElfW(Nhdr) *note = (const void *)at;
        const uint8_t *bytes =
            (const uint8_t *)(note + 1) + round_up(note->n_namesz, NOTE_ALIGNMENT);

        at = (const char *)bytes + round_up(note->n_descsz, NOTE_ALIGNMENT);
        if (note->n_type != NT_GNU_BUILD_ID || at > end)
            continue;
        for (size_t i = 0; i < MIN(note->n_descsz, MAX_BUILD_ID_BYTES); i++)
            snprintf(text + 2 * i, 3, "%02x", bytes[i]);
        put_event(EVENT(build_id, text, .module = number));
        return;
    }
}

static void put_module(const struct dl_phdr_info *info, uint64_t number)
{
    char path[PATH_MAX];

    put_event(EVENT(module,
                    realpath(info->dlpi_name[0] ? info->dlpi_name : "/proc/self/exe", path)
                        ?: info->dlpi_name,
                    .number = number));
    for (size_t i = 0; i < info->dlpi_phnum; i++)
        if (info->dlpi_phdr[i].p_type == PT_NOTE && info->dlpi_phdr[i].p_align == NOTE_ALIGNMENT)
            put_build_id(info, &info->dlpi_phdr[i], number);
}

static int learn_module(struct dl_phdr_info *info, size_t size, void *data)
{
    uintptr_t address = *(const uintptr_t *)data;

    for (const ElfW(Phdr) *segment = info->dlpi_phdr; segment < info->dlpi_phdr + info->dlpi_phnum;
         segment++) {
        uintptr_t start = info->dlpi_addr + segment->p_vaddr;

        if (segment->p_type == PT_LOAD && address - start < segment->p_memsz) {
            trace.modules[trace.module_count++] =
                (struct known_module){start, start + segment->p_memsz, start - segment->p_offset};
            put_module(info, trace.module_count);
            return true;
        }
    }
    return false;
}

/* A return address as traces hold it: a module's number and an offset. 0 if it is in none. */
static uint64_t frame_of(uintptr_t address)
{
    size_t i = 0;

    while (i < trace.module_count &&
           (address < trace.modules[i].start || address >= trace.modules[i].end))
        i++;
    if (i == trace.module_count &&
        (i == MAX_KNOWN_MODULES || !dl_iterate_phdr(learn_module, &address)))
        return 0;
    return (uint64_t)(i + 1) << FRAME_OFFSET_BITS | (address - trace.modules[i].bias);
}

static void put_stack(const struct event *definition)
{
    struct event located = *definition;

    for (uint32_t i = 1; i < located.count; i++)
        located.fields[i] = frame_of(located.fields[i]);
    put_event(&located);
}

/* A thread that is cancelled in here would never release the lock. */
static void begin_trace(void)
{
    struct utsname system;
    int cancelling;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancelling);
    trace.begun = true;
    trace_file_open(&file, settings.trace_path, settings.trace_limit, is_child);
    put_event(EVENT(process_exec, program_invocation_short_name, .pid = 1));
    for (uint64_t i = 0; !is_child && settings.arguments[i]; i++)
        put_event(EVENT(argument, settings.arguments[i], .index = i));
    if (!uname(&system)) {
        put_event(EVENT(machine, system.nodename));
        put_event(EVENT(kernel, system.release));
    }
    pthread_setcancelstate(cancelling, NULL);
}

void trace_append(struct event *event)
{
    /* A signal handler that makes a call in the midst of this must not wait for its own thread. */
    if (!enabled || appending)
        return;

    int kept_errno = errno;

    appending = true;
    if (!__libc_single_threaded)
        lock_acquire(&lock);
    if (!trace.begun)
        begin_trace();
    if (!thread_number)
        thread_number = ++threads_seen;
    event->thread = thread_number;
    event->stack = stack_of_call(put_stack);
    put_event(event);
    lock_release(&lock);
    appending = false;
    errno = kept_errno;
}

static void restart_in_child(void)
{
    trace_file_abandon(&file);
    trace = (struct process_trace){0};
    lock = false;
    stacks_forget();
    is_child = true;
}

/* A supervisor records the end itself. */
static void record_exit(int status, void *unused)
{
    if (trace.begun && !settings.supervised)
        trace_append(EVENT(process_exit, NULL, .pid = 1, .exit = (uint8_t)status));
}

static void enable_once(void)
{
    pthread_atfork(NULL, NULL, restart_in_child);
    on_exit(record_exit, NULL);
    enabled = settings.trace_path;
}

void trace_enable(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, enable_once);
}

__attribute__((destructor)) static void trim_at_exit(void)
{
    if (appending)
        return;
    lock_acquire(&lock);
    trace_file_trim(&file);
    lock_release(&lock);
}
