#include "traces/checks/objects.h"

#include "traces/checks/verbs.h"

/* Destroyed objects of each type that are kept to explain a late use. It bounds the memory. */
enum { MAX_DESTROYED_KEPT = 4096 };

_Static_assert(OBJ_CM_CHANNEL + 1 == OBJ_CM_ID && OBJ_CM_ID + 1 == OBJ_CM_EVENT &&
                   OBJ_CM_EVENT + 1 == OBJ_TYPES,
               "the rdma_cm types follow all the verbs types");

/* A verbs handle counts within its open device. An rdma_cm one is unique in its process. */
static uint64_t key_of(uint32_t context, enum object_type type, uint64_t id)
{
    return hash64(hash64(type, type >= OBJ_CM_CHANNEL ? 0 : context), id);
}

void *model_find_in(const struct model_process *process, uint32_t context, enum object_type type,
                    uint64_t id)
{
    struct model_object *object = map_get(&process->objects, key_of(context, type, id));

    return object && object->type == type ? object : NULL;
}

void *model_find(struct checks *checks, enum object_type type, uint64_t id)
{
    return model_find_in(checks->process, checks->event->context, type, id);
}

void *model_sibling(const struct model_object *of, enum object_type type, uint64_t id)
{
    return model_find_in(of->process, of->context, type, id);
}

struct model_qp *model_host_qp(const struct model_host *host, uint64_t qpn)
{
    return map_get(&host->qps, qpn);
}

struct model_qp *model_find_qp(struct checks *checks, uint64_t qpn)
{
    return checks->event->context ? model_find(checks, OBJ_QP, qpn)
                                  : model_host_qp(checks->host, qpn);
}

/* Removes the entry, unless a newer object has taken the key. */
static void remove_if_current(struct map *map, uint64_t key, const void *object)
{
    if (map_get(map, key) == object)
        map_remove(map, key);
}

static void object_free(struct checks *checks, struct model_object *object)
{
    struct model_host *host = object->process->host;
    struct model_qp *qp = (struct model_qp *)object;

    remove_if_current(&object->process->objects, key_of(object->context, object->type, object->id),
                      object);
    if (object->type == OBJ_MR) {
        remove_if_current(&host->keys, ((struct model_mr *)object)->attr.lkey, object);
        remove_if_current(&host->keys, ((struct model_mr *)object)->attr.rkey, object);
    } else if (object->type == OBJ_SRQ) {
        queue_clear(&((struct model_srq *)object)->receives);
    } else if (object->type == OBJ_QP) {
        remove_if_current(&host->qps, object->id, object);
        queue_clear(&qp->sends);
        queue_clear(&qp->receives);
        free(qp->sent);
        free(qp->last_sent);
        free(qp->last_datagram_in);
    }
    model_release_process(checks, object->process);
    free(object);
}

void model_destroy(struct checks *checks, struct model_object *object)
{
    enum object_type type = object->type;

    if (object->destroyed.event)
        return;
    object->destroyed = checks->here;
    if (object->device) {
        assert(object->device->live[type]);
        object->device->live[type]--;
    }
    TAILQ_REMOVE(&checks->live[type], object, link);
    TAILQ_INSERT_TAIL(&checks->dead[type], object, link);
    if (++checks->dead_count[type] > MAX_DESTROYED_KEPT) {
        struct model_object *oldest = TAILQ_FIRST(&checks->dead[type]);

        TAILQ_REMOVE(&checks->dead[type], oldest, link);
        checks->dead_count[type]--;
        object_free(checks, oldest);
    }
}

void *model_create(struct checks *checks, enum object_type type, uint64_t id, size_t bytes)
{
    assert(type < OBJ_TYPES && bytes >= sizeof(struct model_object));

    struct model_object *earlier = model_find(checks, type, id), *object = xzalloc(bytes);

    if (earlier)
        model_destroy(checks, earlier);
    *object = (struct model_object){.type = type,
                                    .process = checks->process,
                                    .device = type < OBJ_CM_CHANNEL ? current_device(checks) : NULL,
                                    .context = checks->event->context,
                                    .id = id,
                                    .created = checks->here,
                                    .connections_before = connections_ended(checks->process)};
    checks->process->references++;
    if (object->device)
        object->device->live[type]++;
    TAILQ_INSERT_TAIL(&checks->live[type], object, link);
    map_put(&checks->process->objects, key_of(object->context, type, id), object);
    return object;
}

void model_free_objects(struct checks *checks)
{
    for (size_t i = 0; i < OBJ_TYPES; i++) {
        TAILQ_CONCAT(&checks->dead[i], &checks->live[i], link);
        TAILQ_DRAIN (object, &checks->dead[i], link)
            object_free(checks, object);
    }
}
