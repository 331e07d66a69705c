/* Keeping a failure: its plan, its trace, its output, and the words for the user. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "sim/explore/explore.h"
#include "traces/print.h"

static const char *text_in(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key)) ?: "";
}

void make_folder(const char *path)
{
    char *partial = xasprintf("%s/", path);

    for (char *slash = partial; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        if (mkdir(partial, 0777) && errno != EEXIST)
            die("--out: cannot make %s: %s", partial, strerror(errno));
    }
    if (access(partial, W_OK))
        die("--out: cannot write to %s: %s", path, strerror(errno));
    free(partial);
}

static void copy_into(int to, int from, const char *path)
{
    off_t done = 0;
    ssize_t sent = to < 0 ? -1 : 1;

    while (sent > 0)
        sent = sendfile(to, from, &done, 1 << 30);
    if (sent < 0 || close(to))
        die("cannot write %s: %s", path, strerror(errno));
}

static void copy_file(int from, const char *path, mode_t mode)
{
    copy_into(open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, mode), from, path);
}

void write_plan(const char *path, const struct run_config *config, const struct trial *trial,
                const json_t *story)
{
    FILE *out = fopen(path, "we");
    char **lines = trial_lines(trial);

    for (size_t i = 0; out && i < json_array_size(story); i++) {
        fputs("# ", out);
        print_escaped(out, json_string_value(json_array_get(story, i)));
        fputc('\n', out);
    }
    for (size_t i = 0; out && i < config->plan_lines; i++)
        fprintf(out, "%s\n", config->plan[i]);
    for (char **line = lines; *line; free(*line++))
        if (out)
            fprintf(out, "%s\n", *line);
    if (!out || ferror(out) | fclose(out))
        die("cannot write %s: %s", path, strerror(errno));
    free(lines);
}

static void print_lines(const char *text)
{
    char *copy = xasprintf("%s", text), *rest = copy;

    for (char *line; (line = strsep(&rest, "\n"));) {
        fputs("  ", stderr);
        print_escaped(stderr, line);
        fputc('\n', stderr);
    }
    free(copy);
}

static void tell(const json_t *entry, const json_t *finding)
{
    const json_t *story = json_object_get(entry, "story"),
                 *history = json_object_get(finding, "history");

    for (size_t i = 0; i < json_array_size(story); i++)
        print_lines(json_string_value(json_array_get(story, i)));
    if (finding)
        print_lines(text_in(finding, "message"));
    for (size_t i = 0; i < json_array_size(history); i++) {
        const json_t *mark = json_array_get(history, i), *stack = json_object_get(mark, "stack");
        const char *caller = json_string_value(json_array_get(stack, 1));
        char *line = xasprintf("%s at %s%s%s", text_in(mark, "what"),
                               json_string_value(json_array_get(stack, 0)) ?: "?",
                               caller ? ", from " : "", caller ?: "");

        print_lines(line);
        free(line);
    }
    fprintf(stderr, "  plan: %s\n  again: rdmasim replay %s\n", text_in(entry, "plan"),
            text_in(entry, "trace"));
}

json_t *save_failure(const struct search *search, const struct trial *trial, uint64_t seed,
                     uint64_t count, uint64_t runs)
{
    static bool saved_one;
    struct outcome outcome = pool_run(trial, true, true);

    if (!outcome.result)
        return NULL;

    const json_t *finding = finding_at_fault(trial, outcome.result);
    const char *verdict = text_in(outcome.result, "verdict"),
               *kind = finding ? text_in(finding, "kind") : verdict;
    char *plan = xasprintf("%s/%s-%" PRIu64 ".plan", search->folder, kind, seed);
    char *trace = xasprintf("%.*strace", (int)strlen(plan) - 4, plan),
         *log = xasprintf("%.*slog", (int)strlen(plan) - 4, plan);
    json_t *entry = json_incref(outcome.result), *story = story_of(&outcome);

    make_folder(search->folder);
    write_plan(plan, search->run, trial, story);
    copy_file(outcome.trace_fd, trace, 0600);
    copy_file(outcome.log_fd, log, 0666);
    if (!saved_one && pool_config()->trace_fd >= 0)
        copy_into(pool_config()->trace_fd, outcome.trace_fd, pool_config()->trace_path);
    saved_one = true;
    json_object_update_new(entry,
                           json_pack("{so so so sI sI sI so}", "plan", json_escaped(plan), "trace",
                                     json_escaped(trace), "log", json_escaped(log), "first_seed",
                                     (json_int_t)seed, "count", (json_int_t)count, "departures",
                                     (json_int_t)trial->departure_count, "story", story));
    log_msg("%s: %s%s%s, in %" PRIu64 " of %" PRIu64 " runs, first with seed %" PRIu64, verdict,
            kind, *text_in(finding, "host") ? " on " : "", text_in(finding, "host"), count, runs,
            seed);
    if (!outcome.cause)
        log_msg("warning: it did not come back, so the run depends on something outside the "
                "simulation");
    tell(entry, finding);
    outcome_free(&outcome);
    free(plan);
    free(trace);
    free(log);
    return entry;
}
