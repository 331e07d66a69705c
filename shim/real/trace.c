/*
 * A process's own trace, in the plain encoding. Events are copied into a shared mapping of the
 * file, so they cost no system call and survive a kill. No descriptor stays open for the program to
 * close.
 */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "shim/real/real.h"
#include "traces/format.h"

enum { WINDOW_BYTES = 256 << 10, MAX_KNOWN_MODULES = 256, MAX_NAME_TRIES = 100 };

static struct trace {
    enum { UNOPENED, OPEN, CLOSED } state;
    char path[PATH_MAX];
    uint8_t *window;
    void *claim; /* a mapping that holds the file's lock for as long as the process lives */
    uint64_t window_start, used, previous_ns;
    struct module {
        uintptr_t start, end, bias;
        const char *name;
    } modules[MAX_KNOWN_MODULES];
    size_t module_count;
} trace;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static bool enabled, is_child;
static uint32_t threads_seen;
static THREAD_LOCAL uint32_t thread_number;
static THREAD_LOCAL bool appending;

static bool fail(int error)
{
    warn("cannot write the trace %s: %s; the program goes on without it", trace.path,
         strerror(error));
    trace.state = CLOSED;
    return false;
}

/* The room is taken before it is used, since a mapping's way to report a full disk is SIGBUS. */
static bool move_window(void)
{
    uint64_t start = trace.used - trace.used % PAGE_BYTES;
    struct rlimit limit;

    if (!getrlimit(RLIMIT_FSIZE, &limit) && start + WINDOW_BYTES > limit.rlim_cur)
        return fail(EFBIG);

    int fd = open(trace.path, O_RDWR | O_CLOEXEC);
    int error = fd < 0 ? errno : posix_fallocate(fd, (off_t)start, WINDOW_BYTES);
    void *window =
        error ? MAP_FAILED
              : mmap(NULL, WINDOW_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, (off_t)start);

    error = window == MAP_FAILED ? (error ?: errno) : 0;
    if (fd >= 0)
        close(fd);
    if (error)
        return fail(error);
    if (trace.window)
        munmap(trace.window, WINDOW_BYTES);
    trace.window = window;
    trace.window_start = start;
    return true;
}

/* The first byte goes in last: until then the zero there ends the trace. */
static void put(const void *bytes, size_t length)
{
    if (trace.state != OPEN ||
        ((!trace.window || trace.used + length + 1 > trace.window_start + WINDOW_BYTES) &&
         !move_window()))
        return;

    uint8_t *place = trace.window + (trace.used - trace.window_start);

    memcpy(place + 1, (const uint8_t *)bytes + 1, length - 1);
    __atomic_store_n(place, *(const uint8_t *)bytes, __ATOMIC_RELEASE);
    trace.used += length;
}

static void put_json(const char *text)
{
    uint8_t head[1 + VARINT_MAX_BYTES] = {EVENT_NONE};

    put(head, 1 + varint_encode(head + 1, strlen(text)));
    put(text, strlen(text));
}

static void put_header(void)
{
    static char text[16 << 10];
    static const uint8_t format[TRACE_FORMAT_BYTES] = {TRACE_VERSION, 0, TRACE_PLAIN, 0};
    char *end =
        stpcpy(text, "{\"rdmasim\":\"" RDMASIM_VERSION "\",\"backend\":\"preload\",\"events\":[");

    for (int kind = 1; kind < EVENT_KINDS; kind++)
        end += snprintf(end, sizeof(text) - (size_t)(end - text), "[\"%s\",\"%s\"]%s",
                        event_rows[kind].name, event_rows[kind].fields,
                        kind + 1 < EVENT_KINDS ? "," : "]}");
    put(TRACE_MAGIC, TRACE_MAGIC_BYTES);
    put(format, sizeof(format));
    put_json(text);
}

/* %p is the pid. Further tries add the pid, and then a number. */
static void name_file(unsigned try)
{
    const char *pattern = real.trace_path, *mark = strstr(pattern, "%p");
    int length = mark ? snprintf(trace.path, PATH_MAX, "%.*s%d%s", (int)(mark - pattern), pattern,
                                 getpid(), mark + 2)
                      : snprintf(trace.path, PATH_MAX, try ? "%s.%d" : "%s", pattern, getpid());

    if (try > !mark && length < PATH_MAX)
        snprintf(trace.path + length, PATH_MAX - (size_t)length, ".%u", try);
}

/* A name without %p is overwritten, unless a living process is writing to it. */
static void open_file(void)
{
    bool numbered = strstr(real.trace_path, "%p");
    int error = EEXIST;

    for (unsigned try = is_child && !numbered; error == EEXIST && try < MAX_NAME_TRIES; try++) {
        name_file(try);

        int fd =
            open(trace.path, O_RDWR | O_CREAT | O_CLOEXEC | (numbered || try ? O_EXCL : 0), 0600);

        if (fd < 0) {
            error = errno;
            continue;
        }
        if (flock(fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
            error = ftruncate(fd, 0) ? errno : 0;
        if (!error)
            trace.claim = mmap(NULL, PAGE_BYTES, PROT_NONE, MAP_SHARED, fd, 0);
        close(fd);
    }
    trace.state = OPEN;
    if (error)
        fail(error);
    put_header();
}

static void put_event(struct event event)
{
    uint8_t bytes[EVENT_MAX_BYTES];

    event.time_ns = MAX(real_now_ns(), trace.previous_ns);
    event.host = (uint32_t)real.host;
    put(bytes, event_encode(bytes, &event, trace.previous_ns));
    trace.previous_ns = event.time_ns;
}

static int find_module(struct dl_phdr_info *info, size_t size, void *data)
{
    struct module *module = data;

    for (const ElfW(Phdr) *part = info->dlpi_phdr; part < info->dlpi_phdr + info->dlpi_phnum;
         part++) {
        uintptr_t start = info->dlpi_addr + part->p_vaddr;

        if (part->p_type == PT_LOAD && module->start >= start &&
            module->start - start < part->p_memsz) {
            *module = (struct module){start, start + part->p_memsz, start - part->p_offset,
                                      info->dlpi_name[0] ? basename(info->dlpi_name)
                                                         : program_invocation_short_name};
            return true;
        }
    }
    return false;
}

static uint64_t site_of(uintptr_t address)
{
    struct module *module = trace.modules;

    while (module < trace.modules + trace.module_count &&
           (address < module->start || address >= module->end))
        module++;

    uint64_t number = (uint64_t)(module - trace.modules) + 1;

    if (number > trace.module_count) {
        if (!address || number > MAX_KNOWN_MODULES)
            return 0;
        module->start = address;
        if (!dl_iterate_phdr(find_module, module))
            return 0;
        trace.module_count = number;
        put_event(*EVENT(module, module->name, number));
    }
    return number << SITE_OFFSET_BITS | (address - module->bias);
}

void trace_append(const struct event *event)
{
    /* A signal handler that makes a call in the midst of this must not wait for its own thread. */
    if (!enabled || appending)
        return;

    struct event stamped = *event;
    int kept_errno = errno, cancelling;

    appending = true;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancelling);
    pthread_mutex_lock(&mutex);
    if (trace.state == UNOPENED) {
        open_file();
        put_event(*EVENT(process_exec, program_invocation_short_name, (uint64_t)getpid()));
    }
    if (!thread_number)
        thread_number = ++threads_seen;
    stamped.thread = thread_number;
    stamped.site = site_of(current_site);
    put_event(stamped);
    pthread_mutex_unlock(&mutex);
    pthread_setcancelstate(cancelling, NULL);
    appending = false;
    errno = kept_errno;
}

static void start_afresh_in_child(void)
{
    if (trace.window)
        munmap(trace.window, WINDOW_BYTES);
    if (trace.claim)
        munmap(trace.claim, PAGE_BYTES);
    trace = (struct trace){0};
    pthread_mutex_init(&mutex, NULL);
    is_child = true;
}

static void enable_once(void)
{
    pthread_atfork(NULL, NULL, start_afresh_in_child);
    enabled = real.trace_path;
}

void trace_enable(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, enable_once);
}

/* Gives back the unused room. A call that comes later still takes more. */
__attribute__((destructor)) static void trim_file(void)
{
    if (appending)
        return;
    pthread_mutex_lock(&mutex);
    if (trace.window) {
        munmap(trace.window, WINDOW_BYTES);
        trace.window = NULL;
        (void)!truncate(trace.path, (off_t)trace.used);
    }
    pthread_mutex_unlock(&mutex);
}
