/* `rdmasim scrub`: writes compressed copies of traces, without names, addresses, paths or dates. */
#include "traces/scrub.h"

#include <pwd.h>
#include <unistd.h>

#include "sim/cli/cli.h"
#include "sim/cli/options.h"
#include "sim/explore/save.h"
#include "sim/replay/trace_files.h"
#include "traces/base/files.h"
#include "traces/base/quote.h"

/* Whoever scrubs a trace has most often made it. */
static void hide_own_names(struct scrubber *scrubber)
{
    const struct passwd *account = getpwuid(getuid());
    const char *const names[] = {account ? account->pw_name : NULL, getenv("USER"),
                                 getenv("LOGNAME"), getenv("SUDO_USER")};

    for (size_t i = 0; i < COUNT(names); i++)
        if (names[i])
            scrubber_hide_user(scrubber, names[i]);
}

static void learn(struct scrubber *scrubber, const char *path)
{
    struct trace_reader *reader = open_trace(path);
    enum trace_status status = scrubber_learn(scrubber, reader);

    if (status == TRACE_DAMAGED)
        die("%s: the trace is damaged", path);
    if (status == TRACE_TRUNCATED)
        log_msg("warning: %s is cut short", path);
    trace_reader_close(reader);
}

/* A file's name is scrubbed too, since it may contain the machine's name. */
static char **name_copies(struct scrubber *scrubber, char **paths, size_t count, const char *folder)
{
    char **copies = xzalloc(count * sizeof(*copies));

    for (size_t i = 0; i < count; i++) {
        const char *own = basename(paths[i]), *ending = strrchr(own, '.');
        /* It would be taken for the domain of a host. */
        int stem_bytes =
            ending && strcmp(ending, ".trace") == 0 ? (int)(ending - own) : (int)strlen(own);
        char *stem = xasprintf("%.*s", stem_bytes, own),
             *name = scrubber_text(scrubber, stem, SCRUB_VALUE);

        copies[i] = xasprintf("%s/%s%s", folder, name, own + stem_bytes);
        if (!access(copies[i], F_OK))
            die("cannot write %s: %s", copies[i], strerror(EEXIST));
        for (size_t j = 0; j < i; j++)
            if (strcmp(copies[i], copies[j]) == 0)
                die("%s and %s would both become %s; rename one", paths[j], paths[i], copies[i]);
        free(stem);
        free(name);
    }
    return copies;
}

static void write_copy(struct scrubber *scrubber, const char *from, const char *to)
{
    struct trace_reader *reader = open_trace(from);
    struct staged_file *file = staged_open(to, "--out", 0600);
    char *shown = shell_word(to, QUOTE_FOR_TERMINAL);

    errno = -scrubber_copy(scrubber, reader, staged_fd(file));
    staged_commit(file, !errno);
    puts(shown);
    free(shown);
    trace_reader_close(reader);
}

int scrub_main(char **words)
{
    struct options options = default_options(FOR_SCRUB);
    size_t count;
    char **paths = read_paths(&options, words, &count);

    if (!options.out_dir)
        die("give a folder for the copies: rdmasim scrub TRACE... --out DIR");
    require_regular_files(paths, count, "scrub");

    struct scrubber *scrubber = scrubber_new();

    for (size_t i = 0; i < options.hidden_name_count; i++)
        scrubber_hide_name(scrubber, options.hidden_names[i]);
    for (size_t i = 0; i < count; i++)
        learn(scrubber, paths[i]);
    hide_own_names(scrubber);

    char **copies = name_copies(scrubber, paths, count, options.out_dir);

    make_out_dir(options.out_dir);
    for (size_t i = 0; i < count; i++) {
        write_copy(scrubber, paths[i], copies[i]);
        free(copies[i]);
    }
    scrubber_free(scrubber);
    free(copies);
    free(paths);
    return EXIT_PASS;
}
