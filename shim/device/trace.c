/* What goes into a process's own trace: its events, with the modules and stacks that they name. */
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/single_threaded.h>
#include <sys/utsname.h>

#include "shim/base/stack.h"
#include "shim/verbs/verbs.h"

enum { MAX_KNOWN_MODULES = 256 };

static struct trace {
    bool begun;
    uint64_t previous_ns;
    struct module {
        uintptr_t start, end, bias;
    } modules[MAX_KNOWN_MODULES];
    size_t module_count;
} trace;

static bool lock, enabled, is_child;
static uint32_t threads_seen;
static THREAD_LOCAL uint32_t thread_number;
static THREAD_LOCAL bool appending;

static void put_event(struct event *event)
{
    uint64_t now_ns = real_now_ns();

    event->time_ns = trace.previous_ns = MAX(now_ns, trace.previous_ns);
    event->host = (uint32_t)real.host;
    event->process = 1;
    trace_file_put(event);
}

static void put_build_id(const struct dl_phdr_info *info, const ElfW(Phdr) * part, uint64_t number)
{
    enum { LONGEST_ID = 64 };
    const char *at = (const char *)info->dlpi_addr + part->p_vaddr, *end = at + part->p_memsz;
    char text[2 * LONGEST_ID + 1] = "";

    while (at + sizeof(ElfW(Nhdr)) <= end) {
        const ElfW(Nhdr) *note = (const void *)at;
        const uint8_t *bytes = (const uint8_t *)(note + 1) + round_up(note->n_namesz, 4);

        at = (const char *)bytes + round_up(note->n_descsz, 4);
        if (note->n_type != NT_GNU_BUILD_ID || at > end)
            continue;
        for (size_t i = 0; i < MIN(note->n_descsz, LONGEST_ID); i++)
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
        if (info->dlpi_phdr[i].p_type == PT_NOTE && info->dlpi_phdr[i].p_align == 4)
            put_build_id(info, &info->dlpi_phdr[i], number);
}

static int learn_module(struct dl_phdr_info *info, size_t size, void *data)
{
    uintptr_t address = *(const uintptr_t *)data;

    for (const ElfW(Phdr) *part = info->dlpi_phdr; part < info->dlpi_phdr + info->dlpi_phnum;
         part++) {
        uintptr_t start = info->dlpi_addr + part->p_vaddr;

        if (part->p_type == PT_LOAD && address - start < part->p_memsz) {
            trace.modules[trace.module_count++] =
                (struct module){start, start + part->p_memsz, start - part->p_offset};
            put_module(info, trace.module_count);
            return true;
        }
    }
    return false;
}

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
    struct event placed = *definition;

    for (uint32_t i = 1; i < placed.count; i++)
        placed.fields[i] = frame_of(placed.fields[i]);
    put_event(&placed);
}

static void begin(void)
{
    struct utsname system;
    int cancelling;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancelling);
    trace.begun = true;
    trace_file_open(is_child);
    put_event(EVENT(process_exec, program_invocation_short_name, .pid = 1));
    for (uint64_t i = 0; !is_child && real.arguments[i]; i++)
        put_event(EVENT(argument, real.arguments[i], .index = i));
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
        lock_take(&lock);
    if (!trace.begun)
        begin();
    if (!thread_number)
        thread_number = ++threads_seen;
    event->thread = thread_number;
    event->stack = stack_of_call(put_stack);
    put_event(event);
    lock_give(&lock);
    appending = false;
    errno = kept_errno;
}

static void start_afresh_in_child(void)
{
    trace_file_forget();
    trace = (struct trace){0};
    lock = false;
    stacks_forget();
    is_child = true;
}

/* Under a backend, the supervisor sees the end for itself. */
static void note_exit(int status, void *unused)
{
    if (trace.begun && !real.under_backend)
        trace_append(EVENT(process_exit, NULL, .pid = 1, .exit = (uint8_t)status));
}

static void enable_once(void)
{
    pthread_atfork(NULL, NULL, start_afresh_in_child);
    on_exit(note_exit, NULL);
    enabled = real.trace_path;
}

void trace_enable(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, enable_once);
}

__attribute__((destructor)) static void give_room_back(void)
{
    if (appending)
        return;
    lock_take(&lock);
    trace_file_trim();
    lock_give(&lock);
}
