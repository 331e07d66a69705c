#include "sim/rdma/races.h"

#include "sim/core/journal.h"
#include "sim/os/memory.h"
#include "sim/os/os.h"

enum { COMPARED_BYTES = 4096 }; /* at a time, of what a device is about to overwrite */

void races_start(struct run *run)
{
    struct shared *shared = run->os->shared;

    happens_before_start(run);
    run->rdma->races = NEW(struct races);
    run->rdma->races->edges = edges_new(run);
    shared->race_budget = run->config->race_budget;
    shared->accesses_from_ns = run->config->accesses_from_ns;
    shared->accesses_until_ns = run->config->accesses_until_ns;
}

static uint64_t number_of(const struct process *process)
{
    return journal_pid(process->host->run, process->pid);
}

static struct history *history_of(const struct process *process)
{
    struct map *histories = &process->host->run->rdma->races->histories;
    struct history *history = map_get(histories, number_of(process));

    if (!history)
        map_put(histories, number_of(process), history = NEW(struct history));
    return history;
}

/* A new program may have been started because of what another host did, as under ssh. */
void races_timeslice(struct thread *thread)
{
    struct shared *shared = run_of(thread)->os->shared;
    bool is_new = thread->request.kind == REQUEST_HELLO;

    if (is_new)
        history_clear(history_of(thread->process));
    if (is_new || shared->read_outside)
        cpu_acquire_all(host_of(thread));
    shared->read_outside = false;
    run_of(thread)->rdma->races->in_timeslice = true;
}

void races_end_timeslice(struct run *run)
{
    struct races *races = run->rdma->races;

    for (size_t i = 0; i < races->waiting_count; i++)
        journal(run, &races->waiting[i]);
    races->waiting_count = 0;
    races->in_timeslice = false;
}

static uint64_t identity_of(const struct past_access *access)
{
    return hash64(access->actor.stack, access->use);
}

static void report(void *data, const struct past_access *first, const struct past_access *second,
                   uint64_t start, uint64_t end)
{
    const struct process *process = data;
    struct map *reported = &process->host->run->rdma->races->reported;
    uint64_t key = identity_of(first) + identity_of(second);
    struct event *event = EVENT(
        dma_race, NULL, .addr = start, .length = end - start, .use = second->use,
        .by_host = second->actor.host, .by_thread = second->actor.thread, .first_use = first->use,
        .first_host = first->actor.host, .first_thread = first->actor.thread,
        .first_stack = first->actor.stack, .first_ns = first->time_ns);

    if (map_get(reported, key))
        return;
    map_put(reported, key, reported);
    process->host->run->has_dma_race = true;
    event->process = (uint32_t)number_of(process);
    event->stack = second->actor.stack;
    journal_at(process->host, event);
}

static bool is_recorded(const struct run *run)
{
    return run->config->accesses_from_ns <= now(run) && now(run) < run->config->accesses_until_ns;
}

void races_on_cpu(struct thread *thread, struct event *event)
{
    const struct memory_access_fields *fields = AS(memory_access, event);
    const struct host *host = host_of(thread);
    struct past_access access = {.start = fields->addr,
                                 .end = fields->addr + fields->length,
                                 .time_ns = now(host->run),
                                 .use = fields->use == USE_STORE ? USE_STORE : USE_LOAD,
                                 .actor = {host->number, thread->ordinal, event->stack},
                                 .moment = cpu_moment(host)};

    if (access.end <= access.start)
        return;
    if (is_recorded(host->run))
        journal_by(thread, event);
    history_add(history_of(thread->process), access, cpu_clock(host), report, thread->process);
}

static enum memory_use use_of(const struct dma_access *access)
{
    enum op op = opcode_op(access->wr.opcode);

    if (access->step == DMA_GATHER || access->step == DMA_SCATTER)
        return access->step == DMA_GATHER ? USE_GATHER : USE_RESPONSE;
    if (op == OP_ATOMIC)
        return access->step == DMA_LATE_STORE ? USE_ATOMIC_STORE : USE_ATOMIC;
    return op == OP_READ ? USE_READ : (op == OP_WRITE ? USE_WRITE : USE_RECEIVE);
}

/* A write counts from the first byte that it changes to the last. Returns false if there is none.
 */
static bool narrow_to_changes(const struct process *process, struct past_access *access,
                              const uint8_t *bytes)
{
    uint64_t length = access->end - access->start, first = length, end = 0;
    uint8_t old[COMPARED_BYTES];

    for (uint64_t done = 0; done < length; done += sizeof(old)) {
        size_t from = 0, to = MIN(sizeof(old), length - done);

        dma_read(process, access->start + done, old, to);
        if (memcmp(old, bytes + done, to) == 0)
            continue;
        while (old[from] == bytes[done + from])
            from++;
        while (old[to - 1] == bytes[done + to - 1])
            to--;
        first = MIN(first, done + from);
        end = done + to;
    }
    access->end = access->start + end;
    access->start += first;
    return end;
}

static void record(const struct process *process, const struct past_access *access)
{
    struct races *races = process->host->run->rdma->races;
    struct event *event =
        EVENT(memory_access, NULL, .addr = access->start, .length = access->end - access->start,
              .use = access->use, .posted_on = access->actor.host);

    event->process = (uint32_t)number_of(process);
    event->stack = access->actor.stack;
    event->host = process->host->number;
    if (races->in_timeslice)
        APPEND(races->waiting, races->waiting_count, *event);
    else
        journal(process->host->run, event);
}

void races_on_device(const struct dma_access *dma)
{
    const struct run *run = run_of_nic(dma->qp->nic);
    struct ordered_step step = edges_before(dma);
    struct past_access access = {
        .time_ns = now(run), .use = use_of(dma), .actor = step.actor, .moment = step.moment};
    struct process *process =
        dma->range.mr ? pin_locate(dma->range.mr->memory, dma->range.offset, &access.start) : NULL;

    access.end = access.start + dma->length;
    if (process && is_recorded(run))
        record(process, &access);
    if (process && step.moment.tick && !is_one_word(access.start, access.end) &&
        (!dma->bytes || narrow_to_changes(process, &access, dma->bytes)))
        history_add(history_of(process), access, step.clock, report, process);
    edges_after(dma);
}
