#include "sim/cli/outputs.h"

#include <fcntl.h>
#include <unistd.h>

#include "traces/export/capture.h"
#include "traces/format.h"

enum output_kind { OUTPUT_TRACE, OUTPUT_JSON, OUTPUT_PCAP, OUTPUT_PLAN, OUTPUT_KINDS };

static bool trace_is_whole(const char *path)
{
    char err[TRACE_ERROR_BYTES];
    struct trace_reader *reader = trace_reader_open(path, err);
    const struct event *event;

    while (reader && trace_read(reader, &event) == TRACE_EVENT)
        continue;

    bool whole = reader && trace_result(reader);

    trace_reader_close(reader);
    return whole;
}

static bool json_is_whole(const char *path)
{
    json_t *json = json_load_file(path, 0, NULL);
    bool whole = json;

    json_decref(json);
    return whole;
}

/* A trace holds command lines and addresses, so only its owner may read it. */
static const struct {
    const char *option;
    mode_t mode;
    bool (*is_whole)(const char *path);
} kinds[OUTPUT_KINDS] = {{"--trace", 0600, trace_is_whole},
                         {"--json", 0666, json_is_whole},
                         {"--pcap", 0666, capture_is_whole},
                         {"--save-plan"}};

/* The real paths of the files that this command has created or emptied, for its exit. */
static char *own_files[OUTPUT_KINDS];

static void remove_unfinished(int status)
{
    struct stat file;

    for (size_t kind = 0; kind < OUTPUT_KINDS; kind++) {
        const char *path = own_files[kind];

        if (path && !stat(path, &file) &&
            (!file.st_size || (status > EXIT_PROGRAMS_FAILED && !kinds[kind].is_whole(path))))
            unlink(path);
    }
}

static bool is_file(const char *path)
{
    return path && strcmp(path, "-") != 0;
}

/* As when --json is taken for a flag, and so is followed by the first of several traces. */
static void refuse_trace(const char *path, const char *option)
{
    if (is_file(path) && file_starts_with(path, TRACE_MAGIC))
        die("%s: that would overwrite the trace %s", option, path);
}

static void protect_inputs(const struct run_config *config)
{
    protect_file("/dev/stdin", "the input");
    for (uint32_t i = 0; i < config->command_count; i++) {
        protect_file(config->commands[i].path, "the program");
        for (char **word = config->commands[i].argv + 1; *word; word++) {
            const char *equals = strchr(*word, '=');

            protect_file(*word, "the command's file");
            if (equals)
                protect_file(equals + 1, "the command's file");
        }
    }
}

void check_outputs(const struct run_config *config, const char *plan_path)
{
    const char *const paths[] = {config->trace_path, config->json_path, config->pcap_path,
                                 plan_path};

    if (config->trace_path && !is_file(config->trace_path))
        die("--trace: a trace cannot share standard output with the programs; give a file");
    protect_inputs(config);
    for (size_t kind = 0; kind < OUTPUT_KINDS; kind++) {
        if (!is_file(paths[kind]))
            continue;
        refuse_protected(paths[kind], kinds[kind].option);
        for (size_t other = 0; other < kind; other++)
            if (is_file(paths[other]) && same_output(paths[other], paths[kind]))
                die("%s and %s name the same file", kinds[other].option, kinds[kind].option);
        if (kind != OUTPUT_TRACE)
            refuse_trace(paths[kind], kinds[kind].option);
    }
}

static int open_output(const char *path, enum output_kind kind)
{
    if (!path)
        return -1;

    bool is_new = is_file(path) && access(path, F_OK);
    int fd = is_file(path) ? open(path, O_WRONLY | O_CREAT | O_CLOEXEC, kinds[kind].mode)
                           : fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);

    if (fd < 0)
        die("%s: cannot write %s: %s", kinds[kind].option, path, strerror(errno));
    if (is_new)
        own_files[kind] = realpath(path, NULL);
    return fd;
}

static void empty_output(int fd, const char *path, enum output_kind kind)
{
    struct stat file;

    if (fd >= 0 && !own_files[kind] && !fstat(fd, &file) && !is_standard_stream(&file) &&
        !ftruncate(fd, 0))
        own_files[kind] = realpath(path, NULL);
}

void open_outputs(struct run_config *config)
{
    check_outputs(config, NULL);
    at_own_exit(remove_unfinished);
    config->trace_fd = open_output(config->trace_path, OUTPUT_TRACE);
    config->json_fd = open_output(config->json_path, OUTPUT_JSON);
    config->pcap_fd = open_output(config->pcap_path, OUTPUT_PCAP);
    empty_output(config->trace_fd, config->trace_path, OUTPUT_TRACE);
    empty_output(config->json_fd, config->json_path, OUTPUT_JSON);
    empty_output(config->pcap_fd, config->pcap_path, OUTPUT_PCAP);
}

struct staged_file *stage_report(const char *path, const char *option, mode_t mode)
{
    refuse_trace(path, option);
    return staged_open(path, option, mode);
}
