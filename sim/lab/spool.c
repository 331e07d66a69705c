#include "sim/lab/spool.h"

#include <fcntl.h>
#include <glob.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "sim/core/journal.h"
#include "sim/core/rules.h"
#include "sim/os/supervisor.h"
#include "traces/merge.h"

struct spool {
    struct run *run;
    char *folder;
    struct host_state **states; /* by host */
    struct event *held;         /* the supervisor's own events */
    size_t held_count;
};

static void list_files(const struct spool *spool, glob_t *files, const char *pattern)
{
    char *path = xasprintf("%s/%s", spool->folder, pattern);

    *files = (glob_t){0};
    glob(path, 0, NULL, files);
    free(path);
}

static void remove_folder(int status, void *data)
{
    const struct spool *spool = data;
    glob_t files;

    kill_descendants();
    list_files(spool, &files, "*");
    for (size_t i = 0; i < files.gl_pathc; i++)
        unlink(files.gl_pathv[i]);
    globfree(&files);
    rmdir(spool->folder);
}

static void hold(void *data, const struct event *event)
{
    struct spool *spool = data;

    APPEND(spool->held, spool->held_count, *event);
    spool->held[spool->held_count - 1].text = event->text ? xasprintf("%s", event->text) : NULL;
}

char *spool_path(const struct spool *spool, const struct host *host, const char *suffix)
{
    return xasprintf("%s/host%u%s", spool->folder, host->number, suffix);
}

struct spool *spool_new(struct run *run)
{
    struct spool *spool = NEW(struct spool);
    /* In the guest every other folder is slow, and a mapping there is not surely shared. */
    const char *parent = run->config->backend == BACKEND_RXE ? "/dev/shm" : getenv("TMPDIR") ?: "/tmp";
    char *whole = realpath(parent, NULL);

    if (!whole || !mkdtemp(spool->folder = xasprintf("%s/rdmasim.XXXXXX", whole)))
        die("cannot make a folder in %s: %s", parent, strerror(errno));
    free(whole);
    on_exit(remove_folder, spool);
    spool->run = run;
    spool->states = xzalloc(run->config->host_count * sizeof(void *));
    for (uint32_t i = 0; i < run->config->host_count; i++) {
        char *path = spool_path(spool, &run->hosts[i], ".state");
        int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

        if (fd < 0 || (errno = posix_fallocate(fd, 0, sizeof(**spool->states))) ||
            (spool->states[i] = mmap(NULL, sizeof(**spool->states), PROT_READ | PROT_WRITE,
                                     MAP_SHARED, fd, 0)) == MAP_FAILED)
            die("cannot write %s: %s", path, strerror(errno));
        close(fd);
        free(path);
    }
    journal_divert(run, hold, spool);
    return spool;
}

struct host_state *spool_state(const struct spool *spool, const struct host *host)
{
    return spool->states[host->number - 1];
}

static void journal_when_due(struct run *run, struct event event)
{
    run->timeline.now_ns = MAX(now(run), event.time_ns);
    journal(run, &event);
}

static void interleave(const struct spool *spool, struct merge *merge)
{
    size_t own = 0;

    for (const struct event *event; (event = merge_next(merge));) {
        while (own < spool->held_count && spool->held[own].time_ns < event->time_ns)
            journal_when_due(spool->run, spool->held[own++]);
        journal_when_due(spool->run, *event);
    }
    while (own < spool->held_count)
        journal_when_due(spool->run, spool->held[own++]);
}

void spool_collect(struct spool *spool)
{
    struct run *run = spool->run;
    uint64_t end_ns = now(run);
    char err[TRACE_ERROR_BYTES];
    struct rlimit limit;
    glob_t files;

    for (uint32_t i = 0; i < run->config->host_count; i++)
        rules_add_counts(&run->hosts[i], &spool->states[i]->counts);
    getrlimit(RLIMIT_NOFILE, &limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    list_files(spool, &files, "*.trace*");

    struct merge merge = {.stacks = journal_stacks(run)};

    for (size_t i = 0; i < files.gl_pathc; i++) {
        struct trace_reader *reader = trace_reader_open(files.gl_pathv[i], err);

        if (reader)
            merge_add(&merge, files.gl_pathv[i], reader);
        else
            log_msg("warning: one process's events are missing: %s", err);
    }
    journal_divert(run, NULL, NULL);
    run->timeline.now_ns = 0;
    interleave(spool, &merge);
    merge_close(&merge);
    run->timeline.now_ns = MAX(now(run), end_ns);
    globfree(&files);
}
