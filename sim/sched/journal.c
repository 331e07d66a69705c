#include "sim/sched/journal.h"

#include <inttypes.h>
#include <unistd.h>
#include <xxhash.h>

#include "sim/sched/comparison.h"
#include "sim/sched/memory.h"
#include "sim/sched/result.h"
#include "traces/format.h"
#include "traces/writer.h"

static XXH3_state_t *digest;
static struct trace_writer *writer;
static struct modules modules;
static uint32_t module_count;
static uint64_t event_count, previous_ns;
static void (*diversion)(const struct event *);

static json_t *strings_json(char *const *strings, size_t count)
{
    json_t *array = json_array();

    for (size_t i = 0; i < count && strings[i]; i++)
        json_array_append_new(array, json_exact(strings[i]));
    return array;
}

void journal_open(void)
{
    if (!(digest = XXH3_createState()))
        die("out of memory");
    XXH3_128bits_reset(digest);
    if (run->trace_fd < 0)
        return;

    json_t *commands = json_array();

    for (uint32_t i = 0; i < run->host_count; i++)
        json_array_append_new(commands, strings_json(run->commands[i].argv, SIZE_MAX));

    json_t *header = json_pack("{ss ss so so so}", "rdmasim", RDMASIM_VERSION, "backend",
                               backend_names[run->backend], "commands", commands, "plan",
                               strings_json(run->plan, run->plan_lines), "environment",
                               json_sprintf("%016" PRIx64, environment_hash()));

    if (!header || !(writer = trace_writer_open(run->trace_fd, header)))
        die("out of memory");
    json_decref(header);
}

void journal_mix(const void *bytes, size_t length)
{
    XXH3_128bits_update(digest, bytes, length);
}

void journal_divert(void (*to)(const struct event *))
{
    diversion = to;
}

void journal(struct event *event)
{
    uint8_t bytes[EVENT_MAX_BYTES];

    event->time_ns = now();
    if (diversion) {
        diversion(event);
        return;
    }
    event_count++;
    journal_mix(bytes, event_encode(bytes, event, previous_ns));
    previous_ns = event->time_ns;
    if (writer)
        trace_write(writer, event);
    if (run->checks)
        checks_read(event, event_count, result_add_finding);
    if (run->recorded)
        comparison_step(event, event_count, &modules);
}

void journal_at(const struct host *host, struct event *event)
{
    event->host = host->number;
    journal(event);
}

uint64_t journal_pid(pid_t pid)
{
    static struct map numbers;
    uintptr_t number = (uintptr_t)map_get(&numbers, (uint64_t)pid);

    if (pid && !number)
        map_put(&numbers, (uint64_t)pid, (void *)(number = numbers.count + 1));
    return number;
}

uint32_t journal_module(const char *name)
{
    for (uint32_t i = 1; i <= module_count; i++)
        if (strcmp(modules.names[i], name) == 0)
            return i;
    if (module_count + 1 == MAX_MODULES)
        return 0;
    modules.names[++module_count] = text_of("%s", name);
    journal(EVENT(module, name, module_count));
    return module_count;
}

struct site_search {
    struct process *process;
    uint64_t address;
};

static bool learn_if_holding(const struct mapping *mapping, void *data)
{
    const struct site_search *search = data;
    struct mapping kept = *mapping;

    if (mapping->end <= search->address)
        return true;
    if (mapping->start <= search->address) {
        kept.module = mapping->path[0] == '/' ? journal_module(basename(mapping->path)) : 0;
        kept.path = NULL;
        APPEND(search->process->code, search->process->code_count, kept);
    }
    return false;
}

static const struct mapping *known_code(const struct process *process, uint64_t address)
{
    for (size_t i = 0; i < process->code_count; i++)
        if (address >= process->code[i].start && address < process->code[i].end)
            return &process->code[i];
    return NULL;
}

uint64_t journal_site(struct process *process, uint64_t address)
{
    if (address && !known_code(process, address))
        mappings_walk(process, learn_if_holding, &(struct site_search){process, address});

    const struct mapping *code = known_code(process, address);

    if (!code || !code->module)
        return 0;
    return (uint64_t)code->module << SITE_OFFSET_BITS | (address - code->start + code->offset);
}

const struct modules *journal_modules(void)
{
    return &modules;
}

void journal_digest(char text[DIGEST_TEXT_BYTES])
{
    XXH128_hash_t hash = XXH3_128bits_digest(digest);

    snprintf(text, DIGEST_TEXT_BYTES, "%016" PRIx64 "%016" PRIx64, hash.high64, hash.low64);
}

bool journal_close(const json_t *result)
{
    int error = writer ? trace_writer_close(writer, result) : 0;

    if (error)
        say("cannot write the trace %s: %s", run->trace_path, strerror(-error));
    return (!run->recorded || comparison_finish(result, event_count, &modules)) && !error;
}
