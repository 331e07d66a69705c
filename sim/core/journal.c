#include "sim/core/journal.h"

#include <inttypes.h>
#include <sys/utsname.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "sim/core/comparison.h"
#include "sim/core/environment.h"
#include "sim/core/feedback.h"
#include "traces/checks/checks.h"
#include "traces/export/export.h"
#include "traces/print.h"
#include "traces/symbols.h"
#include "traces/writer.h"

struct journal {
    struct run *run;
    uint64_t event_count, observation_count, action_count;
    struct stacks stacks;
    struct map pid_numbers;
    uintptr_t last_pid_number;

    struct checks *checks;
    XXH3_state_t *digest;
    struct trace_writer *writer;         /* or NULL */
    void *capture;                       /* of pcap_format, or NULL */
    struct comparison *comparison;       /* or NULL */
    struct feedback_collector *feedback; /* or NULL */

    void (*sink)(void *data, const struct event *event);
    void *sink_data;
    uint64_t break_number;
    void (*break_reached)(struct run *run);
};

static json_t *strings_json(char *const *strings, size_t max)
{
    json_t *array = json_array();

    for (size_t i = 0; i < max && strings[i]; i++)
        json_array_append_new(array, json_exact(strings[i]));
    return array;
}

static json_t *header_json(const struct run_config *config)
{
    json_t *commands = json_array(), *build_ids = json_array();
    char *own_build = comparison_build_id(config);
    struct utsname system = {0};

    uname(&system);
    for (uint32_t i = 0; i < config->command_count; i++) {
        char *id = file_build_id(config->commands[i].path);

        json_array_append_new(commands, strings_json(config->commands[i].argv, SIZE_MAX));
        json_array_append_new(build_ids, json_string(id) ?: json_null());
        free(id);
    }

    json_t *header =
        json_pack("{ss ss so so ss so so so}", "rdmasim", RDMASIM_VERSION, "rdmasim_build",
                  own_build, "kernel", json_escaped(system.release), "build_ids", build_ids,
                  "backend", backend_names[config->backend], "commands", commands, "plan",
                  strings_json(config->plan, config->plan_lines), "environment",
                  json_sprintf("%016" PRIx64, environment_hash()));

    if (run_has_steps(config))
        json_object_set_new(header, "steps", json_true());
    free(own_build);
    return header;
}

static void write_definition(struct stacks *stacks, struct event *definition)
{
    struct journal *journal = CONTAINER_OF(stacks, struct journal, stacks);

    definition->time_ns = now(journal->run);
    if (journal->writer)
        trace_write(journal->writer, definition);
}

struct journal *journal_new(struct run *run)
{
    const struct run_config *config = run->config;
    struct journal *journal = NEW(struct journal);

    journal->run = run;
    journal->stacks.announce = write_definition;
    journal->checks =
        checks_new((struct checks_config){.enabled = config->checks,
                                          .simulated = config->backend == BACKEND_SIM,
                                          .all_hosts = true,
                                          .stacks = &journal->stacks,
                                          .suppressions = config->suppressions,
                                          .suppression_count = config->suppression_count});
    if (!(journal->digest = XXH3_createState()))
        die("out of memory");
    XXH3_128bits_reset(journal->digest);
    if (config->pcap_fd >= 0 && config->backend == BACKEND_SIM)
        journal->capture = pcap_format.begin(fdopen(config->pcap_fd, "w"), &journal->stacks);
    if (config->recorded)
        journal->comparison = comparison_new(config, &journal->stacks);
    if (config->feedback_fd)
        journal->feedback = feedback_collector_new(&journal->stacks, config->host_count);
    if (config->trace_fd >= 0) {
        json_t *header = header_json(config);

        if (!header || !(journal->writer = trace_writer_open(config->trace_fd, header)))
            die("out of memory");
        json_decref(header);
    }
    return journal;
}

void journal_free(struct journal *journal)
{
    checks_free(journal->checks);
    comparison_free(journal->comparison);
    feedback_collector_free(journal->feedback);
    stacks_free(&journal->stacks);
    map_clear(&journal->pid_numbers);
    XXH3_freeState(journal->digest);
    free(journal);
}

void journal_mix(struct run *run, const void *bytes, size_t length)
{
    XXH3_128bits_update(run->journal->digest, bytes, length);
}

/* A stack counts by its frames, since its number also depends on the observations' stacks. */
static void mix_event(struct run *run, const struct event *event)
{
    const uint64_t head[] = {event->time_ns, (uint64_t)event->kind << 32 | event->host,
                             (uint64_t)event->process << 32 | event->thread,
                             (uint64_t)event->context << 32 | event->count,
                             stack_hash(&run->journal->stacks, event->stack)};

    journal_mix(run, head, sizeof(head));
    journal_mix(run, event->fields, event->count * sizeof(*event->fields));
    if (event->text)
        journal_mix(run, event->text, strlen(event->text) + 1);
}

void journal(struct run *run, struct event *event)
{
    struct journal *journal = run->journal;

    assert(event->kind > EVENT_NONE && event->kind < NUMBERED_KINDS);
    event->time_ns = now(run);
    if (journal->sink) {
        journal->sink(journal->sink_data, event);
        return;
    }

    uint64_t number = ++journal->event_count;

    if (!run->config->pcap_payload)
        event->payload = NULL;
    if (journal->writer)
        trace_write(journal->writer, event);
    checks_add_event(journal->checks, event, number);
    if (run->config->guide)
        run->config->guide->on_event(run->config->guide, event);
    if (journal->capture)
        pcap_format.add(journal->capture, event, number);
    if (is_observation(event)) {
        journal->observation_count++;
        return;
    }
    if (number - journal->observation_count == journal->break_number)
        journal->break_reached(run);
    journal->action_count += event->kind != EVENT_choice;
    mix_event(run, event);
    if (journal->feedback)
        feedback_add_event(journal->feedback, event);
    if (journal->comparison)
        comparison_step(journal->comparison, event, number);
}

void journal_at(const struct host *host, struct event *event)
{
    event->host = host->number;
    journal(host->run, event);
}

void journal_divert(struct run *run, void (*sink)(void *data, const struct event *event),
                    void *data)
{
    run->journal->sink = sink;
    run->journal->sink_data = data;
}

void journal_break_at(struct run *run, uint64_t number, void (*reached)(struct run *run))
{
    run->journal->break_number = number;
    run->journal->break_reached = reached;
}

uint64_t journal_actions(const struct run *run)
{
    return run->journal->action_count;
}

uint64_t journal_pid(struct run *run, pid_t pid)
{
    struct journal *journal = run->journal;
    uintptr_t number = (uintptr_t)map_get(&journal->pid_numbers, (uint64_t)pid);

    if (pid && !number) {
        number = ++journal->last_pid_number;
        map_put(&journal->pid_numbers, (uint64_t)pid, (void *)number);
    }
    return number;
}

void journal_forget_pid(struct run *run, pid_t pid)
{
    map_remove(&run->journal->pid_numbers, (uint64_t)pid);
}

struct stacks *journal_stacks(const struct run *run)
{
    return &run->journal->stacks;
}

struct checks *journal_checks(const struct run *run)
{
    return run->journal->checks;
}

void journal_digest(const struct run *run, char text[DIGEST_TEXT_BYTES])
{
    XXH128_hash_t hash = XXH3_128bits_digest(run->journal->digest);

    snprintf(text, DIGEST_TEXT_BYTES, "%016" PRIx64 "%016" PRIx64, hash.high64, hash.low64);
}

bool journal_close(struct run *run, const json_t *result)
{
    struct journal *journal = run->journal;
    int error = journal->writer ? trace_writer_close(journal->writer, result) : 0;

    journal->writer = NULL;
    if (journal->feedback)
        feedback_write(journal->feedback, run->config->feedback_fd, run->config->names_sites);
    if (error)
        log_msg("cannot write the trace %s: %s", run->config->trace_path, strerror(-error));
    if (journal->capture && !pcap_format.end(journal->capture, NULL)) {
        error = -errno;
        log_msg("cannot write the capture %s: %s", run->config->pcap_path, strerror(-error));
    }
    return (!journal->comparison ||
            comparison_finish(journal->comparison, result, journal->event_count)) &&
           !error;
}
