#include "sim/explore/operations.h"

#include <infiniband/verbs.h>
#include <inttypes.h>
#include <xxhash.h>

#include "sim/explore/story.h"
#include "traces/memory_uses.h"
#include "traces/names.h"
#include "traces/print.h"
#include "traces/symbols.h"

/* It bounds the memory, at about 200 MB for two runs. A race that comes later is not named. */
enum { MAX_OPERATIONS = 1 << 20 };

struct operation {
    uint64_t identity, time_ns;
    uint32_t kind; /* of its event: a call, a `device_step`, or a `choice` for the end of a delay */
    uint32_t host, thread, stack;
    uint32_t position;
    uint32_t detail;        /* a step's text, from 1; a delay's scheduling point; a CM event */
    uint32_t posted_on, qp; /* of a step's WR; the second counts its host's QPs from 1 */
    uint32_t opcode;
    uint64_t index, visit; /* the second is a delay's */
    bool receive;
};

struct operations {
    struct trace_reader *reader;
    struct operation *all;
    size_t count;
    struct map positions; /* by identity, from 1 */
    char **steps;         /* the distinct texts of `device_step` events */
    size_t step_count;
    struct operation
        failed; /* the first send WR that failed, as a step; its index is 0 if none did */
    uint64_t failed_status;  /* 0: it was only retried */
    uint32_t carried_out_by; /* the host that has executed it, or 0 */
};

/* What is needed only while the trace is read. The values are numbers. */
struct reading {
    struct map occurrences;
    struct map qp_counts, qp_ordinals; /* by host, and by QP */
    struct map post_counts;            /* by queue */
    struct map posts;                  /* a stack and an opcode, by queue and index */
    struct map indexes;                /* of sends, by queue and serial */
    struct map carried_out;            /* the host that did it, by queue and index */
    uint64_t failed_wr;                /* its key there */
};

static uintptr_t count_up(struct map *map, uint64_t key)
{
    uintptr_t count = (uintptr_t)map_get(map, key) + 1;

    map_put(map, key, (void *)count);
    return count;
}

static uint64_t queue_key(uint64_t host, uint64_t qpn, bool receive)
{
    return hash64(hash64(host, qpn), receive);
}

static void learn_queues(struct reading *reading, const struct event *event)
{
    bool receive = event->kind == EVENT_ibv_post_recv;

    if (event_error(event))
        return;
    if (event->kind == EVENT_ibv_create_qp) {
        map_put(&reading->qp_ordinals, hash64(event->host, AS(ibv_create_qp, event)->qpn),
                (void *)count_up(&reading->qp_counts, event->host));
    } else if (event->kind == EVENT_ibv_modify_qp) {
        const struct ibv_modify_qp_fields *given = AS(ibv_modify_qp, event);

        for (int i = 0; i < 2 && given->mask & IBV_QP_STATE && given->state == IBV_QPS_RESET; i++)
            map_remove(&reading->post_counts, queue_key(event->host, given->qpn, i));
    } else if (receive || event->kind == EVENT_ibv_post_send || event->kind == EVENT_ibv_bind_mw) {
        uint64_t queue = queue_key(event->host, AS(ibv_post_send, event)->qpn, receive);
        uint64_t opcode =
            event->kind == EVENT_ibv_post_send ? AS(ibv_post_send, event)->opcode : IBV_WR_BIND_MW;

        uintptr_t index = count_up(&reading->post_counts, queue);

        map_put(&reading->posts, hash64(queue, index), (void *)(opcode << 32 | event->stack));
        if (event->kind == EVENT_ibv_post_send)
            map_put(&reading->indexes, hash64(queue, AS(ibv_post_send, event)->serial),
                    (void *)index);
    }
}

_Static_assert(offsetof(struct ibv_post_send_fields, qpn) ==
                       offsetof(struct ibv_post_recv_fields, qpn) &&
                   offsetof(struct ibv_post_send_fields, qpn) ==
                       offsetof(struct ibv_bind_mw_fields, qpn),
               "learn_queues() reads all three through the first");

static uint32_t step_number(struct operations *operations, const char *text)
{
    for (size_t i = 0; i < operations->step_count; i++)
        if (strcmp(operations->steps[i], text) == 0)
            return (uint32_t)i + 1;
    APPEND(operations->steps, operations->step_count, xasprintf("%s", text));
    return (uint32_t)operations->step_count;
}

static void read_step(struct operations *operations, const struct reading *reading,
                      const struct event *event, struct operation *operation)
{
    const struct device_step_fields *step = AS(device_step, event);
    const char *text = event->text ?: "";
    uint64_t wr = hash64(queue_key(step->posted_on, step->qpn, step->receive), step->index);
    uintptr_t post = (uintptr_t)map_get(&reading->posts, wr);

    operation->detail = step_number(operations, text);
    operation->posted_on = (uint32_t)step->posted_on;
    operation->qp =
        (uint32_t)(uintptr_t)map_get(&reading->qp_ordinals, hash64(step->posted_on, step->qpn));
    operation->index = step->index;
    operation->receive = step->receive;
    operation->stack = (uint32_t)post;
    operation->opcode = (uint32_t)(post >> 32);
    operation->identity = XXH3_64bits_withSeed(text, strlen(text), wr);
}

/* A WR that is being retried stands in until one fails, since the program may give up first. */
static void learn_failure(struct operations *operations, struct reading *reading,
                          const struct event *event)
{
    struct device_step_fields wr = {.posted_on = event->host};
    uint64_t status = 0;

    if (event->kind == EVENT_work_failed && !AS(work_failed, event)->receive) {
        wr.qpn = AS(work_failed, event)->qpn;
        wr.index = AS(work_failed, event)->index;
        status = AS(work_failed, event)->status;
    } else if (event->kind == EVENT_ibv_poll_cq && (status = AS(ibv_poll_cq, event)->status)) {
        wr.qpn = AS(ibv_poll_cq, event)->qpn;
        wr.index =
            (uintptr_t)map_get(&reading->indexes, hash64(queue_key(event->host, wr.qpn, false),
                                                         AS(ibv_poll_cq, event)->serial));
    } else if (event->kind == EVENT_retry && !AS(retry, event)->rnr && !operations->failed.index) {
        wr.qpn = AS(retry, event)->qpn;
        wr.index = AS(retry, event)->index;
    }
    if (!wr.index || operations->failed_status)
        return;
    operations->failed_status = status;
    read_step(operations, reading, &(struct event){.as_device_step = wr}, &operations->failed);
    reading->failed_wr = hash64(queue_key(wr.posted_on, wr.qpn, false), wr.index);
}

/* It comes with the request's arrival, and so is no operation of its own. */
static bool learn_execution(struct reading *reading, const struct event *event)
{
    const struct device_step_fields *step = AS(device_step, event);

    if (event->kind != EVENT_device_step || strcmp(event->text ?: "", STEP_CARRIES_OUT) != 0)
        return false;
    map_put(&reading->carried_out,
            hash64(queue_key(step->posted_on, step->qpn, false), step->index),
            (void *)(uintptr_t)event->host);
    return true;
}

/* False if the event is no operation. */
static bool read_operation(struct operations *operations, const struct reading *reading,
                           const struct event *event, struct operation *operation)
{
    struct choice_name name;
    struct errbuf err;

    *operation = (struct operation){
        .identity =
            hash64(stack_hash(trace_stacks(operations->reader), event->stack), event->thread),
        .time_ns = event->time_ns,
        .kind = event->kind,
        .host = event->host,
        .thread = event->thread,
        .stack = event->stack,
        .position = (uint32_t)operations->count};
    if (event->kind == EVENT_device_step) {
        read_step(operations, reading, event, operation);
    } else if (event->kind == EVENT_choice) {
        if (!choice_name_read(event->text, &name, &err) ||
            choice_kinds[name.kind].owner != OF_THREAD)
            return false;
        operation->time_ns += AS(choice, event)->value;
        operation->detail = name.point;
        operation->visit = name.ordinal;
        operation->index = name.kind == CHOICE_AFTER;
    } else if (event->kind == EVENT_rdma_get_cm_event) {
        operation->detail = (uint32_t)AS(rdma_get_cm_event, event)->event;
    }
    return event->kind < CALL_KINDS || event->kind == EVENT_device_step ||
           event->kind == EVENT_choice || event->kind == EVENT_exit_called ||
           event->kind == EVENT_crash;
}

/* The end of a delay comes before the call that was delayed, as its event came earlier. */
static int by_time(const void *left, const void *right)
{
    const struct operation *a = left, *b = right;

    if (a->time_ns != b->time_ns)
        return a->time_ns > b->time_ns ? 1 : -1;
    return (a->position > b->position) - (a->position < b->position);
}

struct operations *operations_read(struct trace_reader *reader)
{
    struct operations *operations = NEW(struct operations);
    struct reading reading = {0};
    struct operation operation;
    const struct event *event;

    operations->reader = reader;
    while (operations->count < MAX_OPERATIONS && trace_read(reader, &event) == TRACE_EVENT) {
        learn_queues(&reading, event);
        learn_failure(operations, &reading, event);
        if (learn_execution(&reading, event) ||
            !read_operation(operations, &reading, event, &operation))
            continue;

        uint64_t sort = hash64(hash64(operation.identity, event->host), event->kind);

        operation.identity = hash64(sort, count_up(&reading.occurrences, sort));
        APPEND(operations->all, operations->count, operation);
    }
    if (operations->count)
        qsort(operations->all, operations->count, sizeof(operation), by_time);
    for (size_t i = 0; i < operations->count; i++)
        map_put(&operations->positions, operations->all[i].identity, (void *)(i + 1));
    operations->carried_out_by =
        (uint32_t)(uintptr_t)map_get(&reading.carried_out, reading.failed_wr);
    map_clear(&reading.indexes);
    map_clear(&reading.carried_out);
    map_clear(&reading.occurrences);
    map_clear(&reading.qp_counts);
    map_clear(&reading.qp_ordinals);
    map_clear(&reading.post_counts);
    map_clear(&reading.posts);
    return operations;
}

void operations_free(struct operations *operations)
{
    if (!operations)
        return;
    for (size_t i = 0; i < operations->step_count; i++)
        free(operations->steps[i]);
    free(operations->steps);
    free(operations->all);
    map_clear(&operations->positions);
    trace_reader_close(operations->reader);
    free(operations);
}

static char *step_text(const struct operation *step, const char *verb)
{
    char *text = NULL;

    if (!step->index)
        return xasprintf("The device receives a %s from host%u", verb, step->posted_on);
    if (step->receive)
        str_appendf(&text, "The device %s receive %" PRIu64 " of ", verb, step->index);
    else
        str_appendf(&text, "The device %s request %" PRIu64 " (%s) of ", verb, step->index,
                    name_of("wr", step->opcode));
    if (step->posted_on != step->host)
        str_appendf(&text, "host%u's ", step->posted_on);
    str_appendf(&text, "qp %u%s", step->qp, step->stack ? ", posted" : "");
    return text;
}

static char *thread_text(const struct operation *operation)
{
    char *text = xasprintf("Thread %u ", operation->thread);

    if (operation->kind == EVENT_choice)
        str_appendf(&text, "%s %s%s", operation->index ? "goes on after" : "gets to",
                    operation->detail >= POINTS ? "the instruction " : "",
                    point_name(operation->detail));
    else if (operation->kind == EVENT_rdma_get_cm_event)
        str_appendf(&text, "gets RDMA_CM_EVENT_%s", name_of("cm", operation->detail));
    else if (operation->kind < CALL_KINDS)
        str_appendf(&text, "calls %s", event_rows[operation->kind].name);
    else
        str_appendf(&text, "%s", operation->kind == EVENT_crash ? "crashes" : "exits");
    return text;
}

json_t *racing_operation_json(struct trace_reader *reader, char *what, uint32_t host,
                              bool of_device, uint32_t stack)
{
    json_t *lines = json_array();

    for (char *const *line = stack_lines(trace_stacks(reader), stack); *line; line++)
        json_array_append_new(lines, json_escaped(*line));

    json_t *json =
        json_pack("{so so ss so sb}", "what", json_escaped(what), "host", host_json(host), "kind",
                  of_device ? "device" : "thread", "stack", lines, "exact", true);

    free(what);
    return json;
}

static json_t *operation_json(const struct operations *operations,
                              const struct operation *operation)
{
    const char *step =
        operation->kind == EVENT_device_step ? operations->steps[operation->detail - 1] : NULL;

    return racing_operation_json(operations->reader,
                                 step ? step_text(operation, step) : thread_text(operation),
                                 operation->host, step, operation->stack);
}

char *operations_failed_wr(const struct operations *run)
{
    const struct operation *wr = &run->failed;

    if (!wr->index)
        return NULL;

    char *location = story_location(trace_stacks(run->reader), wr->stack);
    char *text = xasprintf("The first WR that %s was request %" PRIu64 " (%s) of host%u's qp %u%s",
                           run->failed_status ? "failed" : "got no response", wr->index,
                           name_of("wr", wr->opcode), wr->posted_on, wr->qp, location);

    if (run->failed_status)
        str_appendf(&text, ", with %s", name_of("status", run->failed_status));
    /* A SEND that does not fit its receive is refused only once it has been begun. */
    if (run->carried_out_by && run->failed_status != IBV_WC_REM_INV_REQ_ERR &&
        run->failed_status != IBV_WC_REM_OP_ERR)
        str_appendf(&text, ". But host%u had carried it out.", run->carried_out_by);
    else
        str_appendf(&text, ". The peer never carried it out.");
    free(location);
    return text;
}

static size_t position_in(const struct operations *operations, const struct operation *operation)
{
    return (uintptr_t)map_get(&operations->positions, operation->identity);
}

/* The time of the first operation that the other run lacks. */
static uint64_t diverges_at(const struct operations *run, const struct operations *other)
{
    for (size_t i = 0; i < run->count; i++)
        if (run->all[i].kind != EVENT_choice && !position_in(other, &run->all[i]))
            return run->all[i].time_ns;
    return NEVER;
}

uint64_t operations_differ_at(const struct operations *run, const struct operations *other)
{
    uint64_t end_ns = MIN(diverges_at(run, other), diverges_at(other, run));

    for (size_t i = 0; i < run->count && run->all[i].time_ns < end_ns; i++)
        if (run->all[i].kind != EVENT_choice && position_in(other, &run->all[i]) != i + 1)
            return run->all[i].time_ns;
    return end_ns;
}

static uint64_t distance_ns(const struct operation *a, const struct operation *b)
{
    return MAX(a->time_ns, b->time_ns) - MIN(a->time_ns, b->time_ns);
}

json_t *operations_around_delay(const struct operations *run, struct choice_name name)
{
    const struct operation *end = NULL, *nearest = NULL, *last = run->all + run->count;

    for (const struct operation *it = run->all; it < last; it++)
        if (it->kind == EVENT_choice && it->host == name.host && it->thread == name.who &&
            it->detail == name.point && (!end || it->visit == name.ordinal))
            end = it;
    for (const struct operation *it = run->all; end && it < last; it++)
        if (it->host == end->host && it->thread && it->thread != end->thread &&
            it->position > end->position &&
            (!nearest || distance_ns(it, end) < distance_ns(nearest, end)))
            nearest = it;
    return nearest ? json_pack("[oo]", operation_json(run, nearest), operation_json(run, end))
                   : NULL;
}

json_t *operations_swapped(const struct operations *run, const struct operations *other)
{
    uint64_t end_ns = MIN(diverges_at(run, other), diverges_at(other, run));
    struct map latest = {0}; /* by host: the operation that has come furthest in the other run */
    json_t *pair = NULL;

    for (const struct operation *second = run->all; !pair && second < run->all + run->count;
         second++) {
        const struct operation *first = map_get(&latest, second->host);
        size_t position = position_in(other, second);

        if (!position)
            continue;
        if (!first || position > position_in(other, first))
            map_put(&latest, second->host, (void *)second);
        else if (first->time_ns <= end_ns)
            pair = json_pack("[oo]", operation_json(run, first), operation_json(run, second));
    }
    map_clear(&latest);
    return pair;
}
