#include "sim/core/journal.h"

#include <inttypes.h>
#include <sys/utsname.h>
#include <unistd.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "sim/core/comparison.h"
#include "sim/core/result.h"
#include "sim/os/debugger.h"
#include "sim/os/memory.h"
#include "traces/export/export.h"
#include "traces/symbols.h"
#include "traces/writer.h"

static XXH3_state_t *digest;
static struct trace_writer *writer;
static const struct exporter *capture;
static struct stacks stacks;
static struct map pid_numbers;
static uint64_t event_count, observation_count;
static void (*diversion)(const struct event *);

static json_t *strings_json(char *const *strings, size_t count)
{
    json_t *array = json_array();

    for (size_t i = 0; i < count && strings[i]; i++)
        json_array_append_new(array, json_exact(strings[i]));
    return array;
}

static void define(struct event *definition)
{
    definition->time_ns = now();
    if (writer)
        trace_write(writer, definition);
}

void journal_open(void)
{
    stacks.announce = define;
    checks_open((struct check_setup){run->checks, run->backend == BACKEND_SIM, true, &stacks});
    if (!(digest = XXH3_createState()))
        die("out of memory");
    XXH3_128bits_reset(digest);
    if (run->pcap_fd >= 0 && run->backend == BACKEND_SIM)
        (capture = &pcap_exporter)->begin(fdopen(run->pcap_fd, "w"), &stacks);
    if (run->trace_fd < 0)
        return;

    json_t *commands = json_array(), *build_ids = json_array();
    struct utsname system = {0};

    uname(&system);
    for (uint32_t i = 0; i < run->command_count; i++) {
        char *id = file_build_id(run->commands[i].path);

        json_array_append_new(commands, strings_json(run->commands[i].argv, SIZE_MAX));
        json_array_append_new(build_ids, json_string(id) ?: json_null());
        free(id);
    }

    json_t *header = json_pack("{ss so so ss so so so}", "rdmasim", RDMASIM_VERSION, "kernel",
                               json_escaped(system.release), "build_ids", build_ids, "backend",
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
    event->time_ns = now();
    if (diversion) {
        diversion(event);
        return;
    }
    event_count++;
    if (writer)
        trace_write(writer, event);
    checks_read(event, event_count);
    if (capture)
        capture->add(event, event_count);
    observation_count += is_observation(event);
    if (is_observation(event))
        return;
    debugger_note_event(event_count - observation_count);

    /* A stack counts by what it is, since the observations have their share of the numbers. */
    const uint64_t head[] = {event->time_ns, (uint64_t)event->kind << 32 | event->host,
                             (uint64_t)event->process << 32 | event->thread,
                             (uint64_t)event->context << 32 | event->count,
                             stack_hash(&stacks, event->stack)};

    journal_mix(head, sizeof(head));
    journal_mix(event->fields, event->count * sizeof(*event->fields));
    if (event->text)
        journal_mix(event->text, strlen(event->text) + 1);
    if (run->recorded)
        comparison_step(event, event_count, &stacks);
}

void journal_by(const struct thread *thread, struct event *event)
{
    event->process = (uint32_t)journal_pid(thread->process->pid);
    event->thread = thread->ordinal;
    journal_at(host_of(thread), event);
}

void journal_at(const struct host *host, struct event *event)
{
    event->host = host->number;
    journal(event);
}

uint64_t journal_pid(pid_t pid)
{
    static uintptr_t last;
    uintptr_t number = (uintptr_t)map_get(&pid_numbers, (uint64_t)pid);

    if (pid && !number)
        map_put(&pid_numbers, (uint64_t)pid, (void *)(number = ++last));
    return number;
}

void journal_forget_pid(pid_t pid)
{
    map_remove(&pid_numbers, (uint64_t)pid);
}

static uint32_t module_at(const char *path)
{
    char *build_id = file_build_id(path);
    uint32_t number = stacks_add_module(&stacks, path, build_id);

    free(build_id);
    return number;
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
        kept.module = mapping->path[0] == '/' ? module_at(mapping->path) : 0;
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

static uint64_t frame_at(struct process *process, uint64_t address)
{
    if (address && !known_code(process, address))
        mappings_walk(process, learn_if_holding, &(struct site_search){process, address});

    const struct mapping *code = known_code(process, address);

    if (!code || !code->module)
        return 0;
    return frame_in(code->module, address - code->start + code->offset);
}

uint32_t journal_stack(struct process *process, const uint64_t *addresses, uint32_t count)
{
    uint64_t frames[STACK_FRAMES];

    count = MIN(count, STACK_FRAMES);
    for (uint32_t i = 0; i < count; i++)
        frames[i] = frame_at(process, addresses[i]);
    return stacks_add(&stacks, frames, count);
}

uint32_t journal_stack_of(struct thread *thread)
{
    shared->frame_count = 0;
    return turn_errand(thread, REPLY_UNWIND)
               ? journal_stack(thread->process, shared->frames, shared->frame_count)
               : 0;
}

const char *journal_site(struct process *process, uint64_t return_address)
{
    return stack_site(&stacks, journal_stack(process, &return_address, 1));
}

struct stacks *journal_stacks(void)
{
    return &stacks;
}

struct place journal_place(uint32_t host, uint32_t stack)
{
    return (struct place){event_count, now(), host, stack};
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
        log_msg("cannot write the trace %s: %s", run->trace_path, strerror(-error));
    if (capture && !capture->end(NULL) && (error = -errno))
        log_msg("cannot write the capture %s: %s", run->pcap_path, strerror(errno));
    return (!run->recorded || comparison_finish(result, event_count, &stacks)) && !error;
}
