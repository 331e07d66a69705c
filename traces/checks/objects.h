/*
 * The table of verbs and rdma_cm objects, by process, open device, type and handle.
 *
 * An object is on exactly one of the lists `live` and `dead`. A destroyed one is kept for a while,
 * and look-ups still find it until its handle is reused, so that a late use can be explained. It
 * may be freed whenever another of its type is destroyed, so objects refer to each other by handle.
 */
#ifndef TRACES_CHECKS_OBJECTS_H
#define TRACES_CHECKS_OBJECTS_H

#include "traces/checks/processes.h"

/* The first member of every object. */
struct model_object {
    TAILQ_ENTRY(model_object) link;
    enum object_type type;
    struct model_process *process;
    struct model_device *device; /* or NULL */
    uint32_t context;
    uint64_t id; /* its handle, QP number, lkey, descriptor or address */
    uint64_t pd;
    struct event_location created, destroyed;
    uint64_t connections_before;    /* that had ended in its process when it was created */
    struct finding *failed_destroy; /* the object-busy of its latest destroy call, or NULL */
    bool abandoned;                 /* it went with its process or its device */
    uint64_t fetched, acked;        /* asynchronous or CM events */
    struct event_location last_fetched;
    const char *last_event;
};

/* A program may end a connection without destroying its QP, and without rdma_cm. */
static inline uint64_t connections_ended(const struct model_process *process)
{
    return MAX(process->qps_destroyed, process->disconnects);
}

/* Walks the live objects of one kind, as pointers to struct model_TYPE. */
#define EACH_OBJECT(checks, type, name, kind)                                          \
    for (struct model_##type *name = (void *)TAILQ_FIRST(&(checks)->live[kind]); name; \
         name = (void *)TAILQ_NEXT((struct model_object *)name, link))

/* In the current process and open device. It replaces any object that has the same id. */
void *model_create(struct checks *checks, enum object_type type, uint64_t id, size_t bytes);
void model_destroy(struct checks *checks, struct model_object *object);
void model_free_objects(struct checks *checks);

void *model_find_in(const struct model_process *process, uint32_t context, enum object_type type,
                    uint64_t id);
void *model_find(struct checks *checks, enum object_type type,
                 uint64_t id); /* in the current process and device */
void *model_sibling(const struct model_object *of, enum object_type type,
                    uint64_t id); /* in those of `of` */

struct model_qp *model_host_qp(const struct model_host *host, uint64_t qpn);
struct model_qp *
model_find_qp(struct checks *checks,
              uint64_t qpn); /* by the current event, be it a call or the device's */

#endif
