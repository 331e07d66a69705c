#include "sim/explore/save.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "sim/explore/judge.h"
#include "sim/explore/plan_file.h"
#include "sim/explore/race.h"
#include "sim/explore/story.h"
#include "traces/base/files.h"
#include "traces/base/quote.h"
#include "traces/print.h"

/* sendfile() moves a little under 2 GiB at most. */
enum { COPY_CHUNK_BYTES = 1 << 30 };

void make_out_dir(const char *path)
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

/* Copies all of `from`, and closes `to`. False, with errno, if that fails. */
static bool copy_to_fd(int from, int to)
{
    off_t offset = 0;
    ssize_t sent;

    do
        sent = sendfile(to, from, &offset, COPY_CHUNK_BYTES);
    while (sent > 0);
    return !sent && !close(to);
}

static void copy_to_path(int from, const char *path, mode_t mode)
{
    struct staged_file *file = staged_open(path, "--out", mode);

    staged_commit(file, copy_to_fd(from, staged_fd(file)));
}

/* Takes over the stem. It gets a suffix if a file of it is an input, such as the plan of --plan. */
static char *unprotected_stem(char *stem)
{
    static const char *const endings[] = {"plan", "trace", "log"};

    for (size_t i = 0; i < COUNT(endings);) {
        char *path = xasprintf("%s.%s", stem, endings[i]), *phrase = protected_file(path);

        if (phrase)
            str_appendf(&stem, "-new");
        i = phrase ? 0 : i + 1;
        free(path);
        free(phrase);
    }
    return stem;
}

static void print_files(const char *stem)
{
    const char *start = *stem == '-' ? "./" : ""; /* or it would be taken for an option */
    char *paths[] = {xasprintf("%s%s.plan", start, stem), xasprintf("%s%s.trace", start, stem)};
    char *plan = shell_word(paths[0], QUOTE_FOR_TERMINAL);
    char *again = shell_command((char *[]){"rdmasim", "replay", paths[1], NULL});

    fprintf(stderr, "  plan: %s\n  again: %s\n", plan, again);
    free(paths[0]);
    free(paths[1]);
    free(plan);
    free(again);
}

/* Writes the three files, whose paths begin with `stem`, and adds the paths to the entry. */
static void write_files(const struct outcome *outcome, const struct run_config *config,
                        const json_t *story, const char *stem, json_t *entry)
{
    char *plan = xasprintf("%s.plan", stem), *trace = xasprintf("%s.trace", stem),
         *log = xasprintf("%s.log", stem);

    plan_file_write(&outcome->trial, config, story, plan);
    copy_to_path(outcome->trace_fd, trace, 0600); /* it holds command lines and addresses */
    copy_to_path(outcome->log_fd, log, 0666);
    json_object_update_new(entry, json_pack("{so so so}", "plan", json_escaped(plan), "trace",
                                            json_escaped(trace), "log", json_escaped(log)));
    free(plan);
    free(trace);
    free(log);
}

char *save_trace(const struct outcome *outcome, const char *out_dir, const char *kind)
{
    char *path =
        unprotected_stem(xasprintf("%s/%s-%" PRIu64, out_dir, kind, outcome->trial.number));

    make_out_dir(out_dir);
    str_appendf(&path, ".trace");
    copy_to_path(outcome->trace_fd, path, 0600);
    return path;
}

static json_t *entry_with_race(const json_t *entries, const json_t *race)
{
    for (size_t i = 0; i < json_array_size(entries); i++)
        if (races_equal(race, json_object_get(json_array_get(entries, i), "race")))
            return json_array_get(entries, i);
    return NULL;
}

static void add_symptom(json_t *entry, const char *kind, const struct failure_report *report)
{
    json_t *count = json_object_get(entry, "count");

    json_integer_set(count, json_integer_value(count) + (json_int_t)report->count);
    log_msg("the race of seed %lld also shows as %s, in %" PRIu64
            " more runs, first with seed %" PRIu64,
            json_integer_value(json_object_get(entry, "first_seed")), kind, report->count,
            report->first_seed);
}

json_t *save_failure(struct pool *pool, const struct run_config *config, const char *out_dir,
                     const struct failure_report *report)
{
    struct outcome outcome = pool_run(pool, report->trial, DETAIL_FULL);

    if (!outcome.result) {
        outcome_free(&outcome);
        return NULL;
    }

    const json_t *finding = main_finding(report->trial, outcome.result);
    const char *verdict = json_member_text(outcome.result, "verdict");
    const char *kind = finding ? json_member_text(finding, "kind") : verdict;
    const char *host = json_member_text(finding, "host");
    json_t *race = report->is_shrunk && outcome.cause ? find_race(pool, report->trial) : NULL;
    json_t *same = entry_with_race(report->earlier, race);

    if (same) {
        add_symptom(same, kind, report);
        json_decref(race);
        outcome_free(&outcome);
        return NULL;
    }

    char *stem = unprotected_stem(xasprintf("%s/%s-%" PRIu64, out_dir, kind, report->first_seed));
    json_t *entry = json_incref(outcome.result), *story = story_of(&outcome, config);

    story_add_failed_wr(story, pool, report->trial);
    make_out_dir(out_dir);
    write_files(&outcome, config, story, stem, entry);
    if (report->is_first && config->trace_fd >= 0 &&
        !copy_to_fd(outcome.trace_fd, config->trace_fd))
        die("cannot write %s: %s", config->trace_path, strerror(errno));
    json_object_update_new(entry,
                           json_pack("{sI sI sI so}", "first_seed", (json_int_t)report->first_seed,
                                     "count", (json_int_t)report->count, "departures",
                                     (json_int_t)report->trial->choice_count, "story", story));
    json_object_set_new(entry, "aimed", json_boolean(report->is_aimed));
    json_object_set_new(entry, "race", race ?: json_null());
    log_msg("%s: %s%s%s, in %" PRIu64 " of %" PRIu64 " runs, first %s %" PRIu64, verdict, kind,
            *host ? " on " : "", host, report->count, report->runs,
            report->is_aimed ? "in aimed run" : "with seed", report->first_seed);
    if (!outcome.cause)
        log_msg("warning: the failure did not repeat, so the run depends on something outside the "
                "simulation. It was: %s",
                report->id);
    story_print(entry, finding);
    print_files(stem);
    outcome_free(&outcome);
    free(stem);
    return entry;
}
