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

static void hold(void *data, const struct event *event)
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
    const char *parent = the_run->config->backend == BACKEND_RXE ? "/dev/shm" : getenv("TMPDIR") ?: "/tmp";
    char *whole = realpath(parent, NULL);

    if (!whole || !mkdtemp(folder = xasprintf("%s/rdmasim.XXXXXX", whole)))
        die("cannot make a folder in %s: %s", parent, strerror(errno));
    free(whole);
    atexit(remove_folder);
    states = xzalloc(the_run->config->host_count * sizeof(void *));
    for (uint32_t i = 0; i < the_run->config->host_count; i++) {
        char *path = spool_path(&the_run->hosts[i], ".state");
        int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

        if (fd < 0 || (errno = posix_fallocate(fd, 0, sizeof(**states))) ||
            (states[i] = mmap(NULL, sizeof(**states), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)) ==
                MAP_FAILED)
            die("cannot write %s: %s", path, strerror(errno));
        close(fd);
        free(path);
    }
    journal_divert(the_run, hold, NULL);
}

struct host_state *spool_state(const struct host *host)
{
    return states[host->number - 1];
}

static void journal_when_due(struct event event)
{
    the_run->timeline.now_ns = MAX(now(the_run), event.time_ns);
    journal(the_run, &event);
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
    uint64_t end_ns = now(the_run);
    char err[TRACE_ERROR_BYTES];
    struct rlimit limit;
    glob_t files;

    for (uint32_t i = 0; i < the_run->config->host_count; i++)
        rules_add_counts(&the_run->hosts[i], &states[i]->counts);
    getrlimit(RLIMIT_NOFILE, &limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    list_files(&files, "*.trace*");

    struct merge merge = {.stacks = journal_stacks(the_run)};

    for (size_t i = 0; i < files.gl_pathc; i++) {
        struct trace_reader *reader = trace_reader_open(files.gl_pathv[i], err);

        if (reader)
            merge_add(&merge, files.gl_pathv[i], reader);
        else
            log_msg("warning: one process's events are missing: %s", err);
    }
    journal_divert(the_run, NULL, NULL);
    the_run->timeline.now_ns = 0;
    interleave(&merge);
    merge_close(&merge);
    the_run->timeline.now_ns = MAX(now(the_run), end_ns);
    globfree(&files);
}
