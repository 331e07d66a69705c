#include "sim/cli/verify.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "sim/cli/outputs.h"
#include "sim/core/result.h"
#include "sim/replay/trace_files.h"
#include "sim/run/simulate.h"
#include "traces/print.h"

struct cursor {
    struct trace_reader *reader;
    const struct event *event; /* NULL: the run has ended */
    uint64_t number;           /* of that event, as `rdmasim show` has it */
    bool read_input;
};

static int memory_file(void)
{
    int fd = memfd_create("rdmasim", MFD_CLOEXEC);

    if (fd < 0)
        die("--verify: memfd_create: %s", strerror(errno));
    return fd;
}

static struct cursor open_cursor(int trace_fd)
{
    char *path = xasprintf("/proc/self/fd/%d", trace_fd);
    struct cursor cursor = {.reader = open_trace(path)};

    free(path);
    return cursor;
}

/* Observations are left out, as they are from the digest. */
static void advance(struct cursor *cursor)
{
    do {
        cursor->number++;
        if (trace_read(cursor->reader, &cursor->event) != TRACE_EVENT)
            cursor->event = NULL;
    } while (cursor->event && is_observation(cursor->event));
    if (cursor->event && cursor->event->kind == EVENT_input && AS(input, cursor->event)->length)
        cursor->read_input = true;
}

/* As `rdmasim show` prints it. */
static char *event_in_words(const struct cursor *cursor)
{
    char *words = NULL;
    size_t length = 0;
    FILE *out = open_memstream(&words, &length);

    if (!out)
        die("out of memory");
    if (cursor->event)
        event_print(out, trace_stacks(cursor->reader), cursor->number, cursor->event);
    else
        fputs("the end of the run", out);
    fclose(out);
    while (length && words[length - 1] == '\n')
        words[--length] = '\0';
    return words;
}

static bool same_event(const struct cursor *first, const struct cursor *second)
{
    const struct event *a = first->event, *b = second->event;

    if (!a || !b)
        return a == b;
    return a->kind == b->kind && a->host == b->host && a->thread == b->thread &&
           a->time_ns == b->time_ns && a->count == b->count &&
           memcmp(a->fields, b->fields, a->count * sizeof(*a->fields)) == 0 &&
           strcmp(a->text ?: "", b->text ?: "") == 0 &&
           stack_hash(trace_stacks(first->reader), a->stack) ==
               stack_hash(trace_stacks(second->reader), b->stack);
}

static const char *digest_of(const struct cursor *cursor)
{
    return json_string_value(json_object_get(trace_result(cursor->reader), "digest")) ?: "";
}

static void report_difference(const struct cursor *first, const struct cursor *second)
{
    char *before = event_in_words(first), *after = event_in_words(second);

    log_msg("--verify: the run does not repeat. The two runs first differ at event %" PRIu64,
            first->number);
    fprintf(stderr, "  first:  %s\n  second: %s\n", before, after);
    free(before);
    free(after);
}

/* Says how the two compare. */
static bool traces_agree(int first_fd, int second_fd, bool input_repeats)
{
    struct cursor first = open_cursor(first_fd), second = open_cursor(second_fd);
    bool agree = false;

    do {
        advance(&first);
        advance(&second);
    } while (first.event && same_event(&first, &second));
    if (first.read_input && !input_repeats)
        log_msg("--verify: the programs read standard input, which cannot be read twice; redirect "
                "it from a file");
    else if (first.event || second.event)
        report_difference(&first, &second);
    else if (!(agree = strcmp(digest_of(&first), digest_of(&second)) == 0))
        log_msg("--verify: the run does not repeat. Every event is the same, but the system calls "
                "or the order of threads differ");
    else
        log_msg("--verify: a second run gave the same digest");
    trace_reader_close(first.reader);
    trace_reader_close(second.reader);
    return agree;
}

/* Returns its exit status. Standard input starts at `input_at`, or is empty if that is negative. */
static int run_silently(struct run_config config, int trace_fd, off_t input_at)
{
    int null = open("/dev/null", O_RDWR | O_CLOEXEC), saved[3];

    config.trace_fd = trace_fd;
    config.json_fd = config.pcap_fd = -1;
    for (int fd = 0; fd < (int)COUNT(saved); fd++) {
        saved[fd] = fcntl(fd, F_DUPFD_CLOEXEC, COUNT(saved));
        if (fd != STDIN_FILENO || lseek(fd, input_at, SEEK_SET) < 0)
            dup2(null, fd);
    }

    int status = simulate(&config);

    for (int fd = 0; fd < (int)COUNT(saved); fd++) {
        dup2(saved[fd], fd);
        close(saved[fd]);
    }
    close(null);
    return status;
}

static bool is_verdict(int status)
{
    return status == EXIT_PASS || status == EXIT_PROGRAMS_FAILED;
}

int run_twice(struct run_config *config)
{
    struct stat trace;

    if (config->backend != BACKEND_SIM)
        die("--verify needs the simulator: a run on a real device never repeats exactly");
    if (config->trace_path && !stat(config->trace_path, &trace) && !S_ISREG(trace.st_mode))
        die("--verify reads the trace again, so --trace must name a regular file");
    open_outputs(config);

    struct run_config first = *config;
    off_t input_at = lseek(STDIN_FILENO, 0, SEEK_CUR);

    first.json_fd = memory_file();
    first.trace_path = config->trace_path ?: "in memory";
    first.trace_fd = config->trace_path ? config->trace_fd : memory_file();

    int status = simulate(&first), second_trace = memory_file();
    int second_status = is_verdict(status) ? run_silently(first, second_trace, input_at) : status;
    bool verified =
        is_verdict(second_status) && traces_agree(first.trace_fd, second_trace, input_at >= 0);

    if (is_verdict(status) && !is_verdict(second_status))
        log_msg("--verify: the second run was cut short, with status %d", second_status);
    lseek(first.json_fd, 0, SEEK_SET);

    json_t *result = json_loadfd(first.json_fd, 0, NULL);

    json_object_set_new(result, "verified", json_boolean(verified));
    if (!verified)
        json_object_set_new(result, "replayable", json_false());
    if (result && !write_json(result, config->json_fd, config->json_path))
        verified = false;
    json_decref(result);
    if (!is_verdict(second_status))
        return second_status;
    return verified ? status : EXIT_TOOL_ERROR;
}
