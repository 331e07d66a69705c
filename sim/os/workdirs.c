#include "sim/os/workdirs.h"

#include <spawn.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sim/os/scratch.h"
#include "sim/os/supervisor.h"

#define PRIVATE_ROOT SCRATCH_FOLDER "/rdmasim-work"

static bool run_tool(char *const *argv)
{
    int status = -1;
    pid_t pid;

    return !posix_spawnp(&pid, argv[0], NULL, NULL, argv, environ) &&
           waitpid(pid, &status, 0) == pid && !status;
}

static void remove_root(int status, void *root)
{
    kill_descendants();
    run_tool((char *[]){"rm", "-rf", "--", root, NULL});
}

static char *make_root(const struct run *run)
{
    /* A mount of its own, so that it does not count among what programs leave in /dev/shm. */
    if (run->os->has_scratch) {
        if ((mkdir(PRIVATE_ROOT, 0700) && errno != EEXIST) ||
            mount("rdmasim", PRIVATE_ROOT, "tmpfs", MS_NOSUID | MS_NODEV, NULL))
            die("--workdir: cannot make " PRIVATE_ROOT ": %s", strerror(errno));
        return xasprintf(PRIVATE_ROOT);
    }

    char *root = xasprintf("%s/rdmasim-work.XXXXXX", getenv("TMPDIR") ?: "/tmp");

    if (!mkdtemp(root))
        die("--workdir: cannot make %s: %s", root, strerror(errno));
    on_exit(remove_root, root);
    return root;
}

/* Takes over the path, and returns it. */
static char *copy_template(const char *template, char *path)
{
    char *contents = xasprintf("%s/.", template);

    if (mkdir(path, 0777))
        die("--workdir: cannot make %s: %s", path, strerror(errno));
    /* With their times, which programs can see. A read-only template still gives a writable copy.
     */
    if (*template && !(run_tool((char *[]){"cp", "-RP", "--preserve=mode,timestamps", "--",
                                           contents, path, NULL}) &&
                       run_tool((char *[]){"chmod", "-R", "u+w", "--", path, NULL})))
        die("--workdir: cannot copy %s", template);
    free(contents);
    return path;
}

/* The last option that applies to the host wins. */
static const struct workdir_option *option_for(const struct run_config *config, uint32_t host)
{
    for (size_t i = config->workdir_count; i--;)
        if (!config->workdirs[i].host || config->workdirs[i].host == host)
            return &config->workdirs[i];
    return NULL;
}

void workdirs_create(struct run *run)
{
    if (!run->config->workdir_count)
        return;

    char *root = make_root(run), *shared = NULL;

    run->os->workdirs = xzalloc(run->config->host_count * sizeof(char *));
    EACH_HOST (host, run) {
        const struct workdir_option *option = option_for(run->config, host->number);
        char **path = &run->os->workdirs[host->number - 1];

        if (option && option->shared)
            *path = shared = shared ?: copy_template(option->template, xasprintf("%s/all", root));
        else if (option)
            *path = copy_template(option->template, xasprintf("%s/host%u", root, host->number));
    }
}

const char *workdir_of(const struct host *host)
{
    char *const *workdirs = host->run->os->workdirs;

    return workdirs ? workdirs[host->number - 1] : NULL;
}
