/* Each process writes a trace of its own. When the run is over they are merged by time. */
#include <fcntl.h>
#include <glob.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "sim/core/journal.h"
#include "sim/core/rules.h"
#include "sim/lab/lab.h"
#include "traces/merge.h"

static char *folder;
static struct host_state **states;
static struct event *held; /* the supervisor's own events */
static size_t held_count;

static void list_files(glob_t *files, const char *pattern)
{
    char *path = xasprintf("%s/%s", folder, pattern);

    *files = (glob_t){0};
    glob(path, 0, NULL, files);
    free(path);
}

static void remove_folder(void)
{
    glob_t files;

    kill_descendants();
    list_files(&files, "*");
    for (size_t i = 0; i < files.gl_pathc; i++)
        unlink(files.gl_pathv[i]);
    globfree(&files);
    rmdir(folder);
}

static void hold(const struct event *event)
{
    APPEND(held, held_count, *event);
    held[held_count - 1].text = event->text ? xasprintf("%s", event->text) : NULL;
}

char *spool_path(const struct host *host, const char *what)
{
    return xasprintf("%s/host%u%s", folder, host->number, what);
}

void spool_open(void)
{
    /* In the guest every other folder is slow, and a mapping there is not surely shared. */
    const char *parent = run->backend == BACKEND_RXE ? "/dev/shm" : getenv("TMPDIR") ?: "/tmp";
    char *whole = realpath(parent, NULL);

    if (!whole || !mkdtemp(folder = xasprintf("%s/rdmasim.XXXXXX", whole)))
        die("cannot make a folder in %s: %s", parent, strerror(errno));
    free(whole);
    atexit(remove_folder);
    states = xzalloc(run->host_count * sizeof(void *));
    for (uint32_t i = 0; i < run->host_count; i++) {
        char *path = spool_path(&hosts[i], ".state");
        int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

        if (fd < 0 || (errno = posix_fallocate(fd, 0, sizeof(**states))) ||
            (states[i] = mmap(NULL, sizeof(**states), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)) ==
                MAP_FAILED)
            die("cannot write %s: %s", path, strerror(errno));
        close(fd);
        free(path);
    }
    journal_divert(hold);
}

struct host_state *spool_state(const struct host *host)
{
    return states[host->number - 1];
}

static void journal_when_due(struct event event)
{
    timeline.now_ns = MAX(now(), event.time_ns);
    journal(&event);
}

static void interleave(struct merge *merge)
{
    size_t own = 0;

    for (const struct event *event; (event = merge_next(merge));) {
        while (own < held_count && held[own].time_ns < event->time_ns)
            journal_when_due(held[own++]);
        journal_when_due(*event);
    }
    while (own < held_count)
        journal_when_due(held[own++]);
}

void spool_collect(void)
{
    uint64_t end_ns = now();
    char err[TRACE_PROBLEM_BYTES];
    struct rlimit limit;
    glob_t files;

    for (uint32_t i = 0; i < run->host_count; i++)
        for (size_t rule = 0; rule < run->rule_count; rule++)
            rule_add_counts(rule, i + 1, states[i]->counts.seen[rule],
                            states[i]->counts.fired[rule]);
    getrlimit(RLIMIT_NOFILE, &limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    list_files(&files, "*.trace*");

    struct merge merge = {.stacks = journal_stacks()};

    for (size_t i = 0; i < files.gl_pathc; i++) {
        struct trace_reader *reader = trace_reader_open(files.gl_pathv[i], err);

        if (reader)
            merge_add(&merge, files.gl_pathv[i], reader);
        else
            log_msg("warning: one process's events are missing: %s", err);
    }
    journal_divert(NULL);
    timeline.now_ns = 0;
    interleave(&merge);
    merge_close(&merge);
    timeline.now_ns = MAX(now(), end_ns);
    globfree(&files);
}
