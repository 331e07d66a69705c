/* Hosts, processes, threads and the tables of objects. */
#include "traces/checks/model.h"

enum { REMEMBERED_DEAD = 4096 };
enum { KEY_HOST = 1, KEY_PROCESS, KEY_THREAD };

struct model model;

void model_open(struct check_setup setup)
{
    model = (struct model){.setup = setup};
    TAILQ_INIT(&model.hosts);
    TAILQ_INIT(&model.devices);
    TAILQ_INIT(&model.processes);
    TAILQ_INIT(&model.threads);
    for (size_t i = 0; i < OBJ_TYPES; i++) {
        TAILQ_INIT(&model.live[i]);
        TAILQ_INIT(&model.dead[i]);
    }
}

static uint64_t numbered(uint64_t kind, uint64_t number)
{
    return kind << 32 | (uint32_t)number;
}

struct seen_host *host_numbered(uint64_t number)
{
    struct seen_host *host = map_get(&model.by_number, numbered(KEY_HOST, number));

    if (!host) {
        host = NEW(struct seen_host);
        host->number = (uint32_t)number;
        TAILQ_INSERT_TAIL(&model.hosts, host, link);
        map_put(&model.by_number, numbered(KEY_HOST, number), host);
    }
    return host;
}

static struct seen_process *process_numbered(uint32_t number)
{
    struct seen_process *process = map_get(&model.by_number, numbered(KEY_PROCESS, number));

    if (!process) {
        process = NEW(struct seen_process);
        *process =
            (struct seen_process){.number = number, .host = model.host, .memlock = UINT64_MAX};
        TAILQ_INSERT_TAIL(&model.processes, process, link);
        map_put(&model.by_number, numbered(KEY_PROCESS, number), process);
    }
    return process;
}

static uint64_t thread_key(const struct seen_host *host, uint64_t number)
{
    return numbered(KEY_THREAD + (uint64_t)(host->number % (1 << 24)), number);
}

struct seen_thread *thread_numbered(const struct seen_host *host, uint64_t number)
{
    return map_get(&model.by_number, thread_key(host, number));
}

/* Process 0 and thread 0 stand for the devices and the kernel. */
void model_enter(const struct event *event, uint64_t number)
{
    model.event = event;
    model.here = (struct place){number, event->time_ns, event->host, event->stack, event->thread};
    if (!model.host || model.host->number != event->host)
        model.host = host_numbered(event->host);
    if (!model.process || model.process->number != event->process)
        model.process = process_numbered(event->process);
    if (model.thread && model.thread->number == event->thread && model.thread->host == model.host)
        return;
    if (!(model.thread = thread_numbered(model.host, event->thread))) {
        model.thread = NEW(struct seen_thread);
        *model.thread = (struct seen_thread){
            .number = event->thread, .host = model.host, .process = model.process};
        TAILQ_INSERT_TAIL(&model.threads, model.thread, link);
        map_put(&model.by_number, thread_key(model.host, event->thread), model.thread);
    }
}

static uint64_t key_of(uint32_t context, enum object_type type, uint64_t id)
{
    return hash64(hash64(type, type >= OBJ_CM_CHANNEL ? 0 : context), id);
}

void *thing_in(const struct seen_process *process, uint32_t context, enum object_type type,
               uint64_t id)
{
    struct seen *thing = map_get(&process->things, key_of(context, type, id));

    return thing && thing->type == type ? thing : NULL;
}

void *thing_named(enum object_type type, uint64_t id)
{
    return thing_in(model.process, model.event->context, type, id);
}

void *sibling(const struct seen *of, enum object_type type, uint64_t id)
{
    return thing_in(of->process, of->context, type, id);
}

struct seen_qp *qp_on(const struct seen_host *host, uint64_t qpn)
{
    return map_get(&host->qps, qpn);
}

struct seen_qp *qp_named(uint64_t qpn)
{
    return model.event->context ? thing_named(OBJ_QP, qpn) : qp_on(model.host, qpn);
}

static void unlist(struct map *map, uint64_t key, const void *thing)
{
    if (map_get(map, key) == thing)
        map_remove(map, key);
}

static void forget_thread(struct seen_thread *thread)
{
    map_remove(&model.by_number, thread_key(thread->host, thread->number));
    TAILQ_REMOVE(&model.threads, thread, link);
    if (model.thread == thread)
        model.thread = NULL;
    free(thread->pieces);
    free(thread);
}

void on_thread_exit(void)
{
    forget_thread(model.thread);
}

static void forget_process(struct seen_process *process)
{
    TAILQ_FOREACH_SAFE (thread, &model.threads, link)
        if (thread->process == process)
            forget_thread(thread);
    unlist(&model.by_number, numbered(KEY_PROCESS, process->number), process);
    TAILQ_REMOVE(&model.processes, process, link);
    if (model.process == process)
        model.process = NULL;
    map_clear(&process->contexts);
    free(process);
}

void process_retire(void)
{
    model.process->retired = true;
    if (!model.process->references)
        forget_process(model.process);
}

static void forget(struct seen *thing)
{
    struct seen_host *host = thing->process->host;
    struct seen_qp *qp = (struct seen_qp *)thing;

    unlist(&thing->process->things, key_of(thing->context, thing->type, thing->id), thing);
    if (thing->type == OBJ_MR) {
        unlist(&host->keys, ((struct seen_mr *)thing)->is.lkey, thing);
        unlist(&host->keys, ((struct seen_mr *)thing)->is.rkey, thing);
    } else if (thing->type == OBJ_SRQ) {
        queue_clear(&((struct seen_srq *)thing)->receives);
    } else if (thing->type == OBJ_QP) {
        unlist(&host->qps, thing->id, thing);
        queue_clear(&qp->sends);
        queue_clear(&qp->receives);
        free(qp->sent);
        free(qp->last_sent);
        free(qp->last_datagram_in);
    }
    if (!--thing->process->references && thing->process->retired && thing->process != model.process)
        forget_process(thing->process);
    free(thing);
}

void thing_destroy(struct seen *thing)
{
    enum object_type type = thing->type;

    if (thing->destroyed.event)
        return;
    thing->destroyed = model.here;
    if (thing->device)
        thing->device->live[type]--;
    TAILQ_REMOVE(&model.live[type], thing, link);
    TAILQ_INSERT_TAIL(&model.dead[type], thing, link);
    if (++model.dead_count[type] > REMEMBERED_DEAD) {
        struct seen *oldest = TAILQ_FIRST(&model.dead[type]);

        TAILQ_REMOVE(&model.dead[type], oldest, link);
        model.dead_count[type]--;
        forget(oldest);
    }
}

void *thing_create(enum object_type type, uint64_t id, size_t bytes)
{
    struct seen *earlier = thing_named(type, id), *thing = xzalloc(bytes);

    if (earlier)
        thing_destroy(earlier);
    *thing = (struct seen){.type = type,
                           .process = model.process,
                           .device = type < OBJ_CM_CHANNEL ? device_here() : NULL,
                           .context = model.event->context,
                           .id = id,
                           .created = model.here};
    model.process->references++;
    if (thing->device)
        thing->device->live[type]++;
    TAILQ_INSERT_TAIL(&model.live[type], thing, link);
    map_put(&model.process->things, key_of(thing->context, type, id), thing);
    return thing;
}

void model_close(void)
{
    for (size_t i = 0; i < OBJ_TYPES; i++) {
        TAILQ_CONCAT(&model.dead[i], &model.live[i], link);
        TAILQ_DRAIN (thing, &model.dead[i], link)
            forget(thing);
    }
    TAILQ_DRAIN (device, &model.devices, link)
        device_free(device);
    TAILQ_FOREACH_SAFE (thread, &model.threads, link)
        forget_thread(thread);
    TAILQ_FOREACH_SAFE (process, &model.processes, link)
        forget_process(process);
    TAILQ_DRAIN (host, &model.hosts, link) {
        map_clear(&host->qps);
        map_clear(&host->keys);
        free(host);
    }
    map_clear(&model.by_number);
    free(model.stall_lines);
    free(model.waits);
}
