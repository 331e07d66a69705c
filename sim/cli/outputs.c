#include "sim/cli/outputs.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

/* Traces and their exports hold command lines and addresses, so only their owner may read them. */
static mode_t mode_for(const char *option)
{
    return strcmp(option, "--trace") == 0 || strcmp(option, "-o") == 0 ? 0600 : 0666;
}

static int open_output(const char *path, const char *option)
{
    if (!path)
        return -1;

    int fd = strcmp(path, "-") == 0 ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)
                                    : open(path, O_WRONLY | O_CREAT | O_CLOEXEC, mode_for(option));

    if (fd < 0)
        die("%s: cannot write %s: %s", option, path, strerror(errno));
    return fd;
}

/* Only regular files count: two outputs may well share a terminal or /dev/null. */
static bool is_file_at(int fd, const struct stat *other)
{
    struct stat status;

    return !fstat(fd, &status) && S_ISREG(status.st_mode) && status.st_dev == other->st_dev &&
           status.st_ino == other->st_ino;
}

static bool same_file(int a, int b)
{
    struct stat status;

    return !fstat(b, &status) && is_file_at(a, &status);
}

void empty_file(int fd)
{
    if (fd >= 0 && !same_file(fd, STDOUT_FILENO) && !same_file(fd, STDERR_FILENO))
        (void)!ftruncate(fd, 0);
}

void open_outputs(struct run_config *config)
{
    if (config->trace_path && strcmp(config->trace_path, "-") == 0)
        die("--trace: a trace cannot share standard output with the programs; give a file");
    config->trace_fd = open_output(config->trace_path, "--trace");
    config->json_fd = open_output(config->json_path, "--json");
    config->pcap_fd = open_output(config->pcap_path, "--pcap");
    if (same_file(config->trace_fd, config->json_fd))
        die("--trace and --json name the same file");
    if (same_file(config->pcap_fd, config->trace_fd) || same_file(config->pcap_fd, config->json_fd))
        die("--pcap names the same file as --trace or --json");
    empty_file(config->trace_fd);
    empty_file(config->json_fd);
    empty_file(config->pcap_fd);
}

static void refuse_if_trace(int fd, const char *option, const char *trace_path)
{
    struct stat status;

    if (!stat(trace_path, &status) && is_file_at(fd, &status))
        die("%s: that would overwrite the trace %s", option, trace_path);
}

int open_output_for_traces(const struct merge *traces, const char *path, const char *option)
{
    int fd = open_output(path, option);

    for (size_t i = 0; i < traces->count; i++)
        refuse_if_trace(fd, option, traces->sources[i].path);
    return fd;
}

void refuse_overwriting(const struct options *options, char **trace_paths, size_t count)
{
    const struct {
        const char *path, *option;
    } outputs[] = {{options->config.trace_path, "--trace"},
                   {options->config.json_path, "--json"},
                   {options->config.pcap_path, "--pcap"},
                   {options->saved_plan_path, "--save-plan"}};

    for (size_t i = 0; i < COUNT(outputs); i++) {
        /* A file that does not exist is no trace, and must not be created yet. */
        if (!outputs[i].path || access(outputs[i].path, F_OK))
            continue;

        int fd = open_output(outputs[i].path, outputs[i].option);

        for (size_t j = 0; j < count; j++)
            refuse_if_trace(fd, outputs[i].option, trace_paths[j]);
        close(fd);
    }
}
