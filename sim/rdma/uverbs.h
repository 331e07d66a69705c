/*
 * The write() form of uverbs, as the rxe provider speaks it. Every ioctl gives ENOTTY, which makes
 * libibverbs fall back to this form.
 *
 * An open device is a memory file that the program maps. It holds a slot for each queue and a ring
 * for each CQ, so the preload posts and polls with no system call.
 */
#ifndef SIM_RDMA_UVERBS_H
#define SIM_RDMA_UVERBS_H

#include "sim/rdma/device.h"
#include "sim/rdma/rxe_abi.h"

/* In the order in which a closing context destroys them. */
enum object_kind {
    OBJECT_MW,
    OBJECT_QP,
    OBJECT_AH,
    OBJECT_SRQ,
    OBJECT_MR,
    OBJECT_DM,
    OBJECT_CQ,
    OBJECT_PD,
    OBJECT_KINDS
};

/* A verbs object as one open device knows it. Handle 0 is never used. */
struct object {
    struct context *context;
    enum object_kind kind;
    uint32_t handle;
    union {
        void *target;
        struct pd *pd;
        struct mr *mr; /* an MR or an MW */
        struct device_memory *dm;
        struct ah *ah;
        struct cq *cq;
        struct srq *srq;
        struct qp *qp;
    };
    uint64_t user_handle;
    uint32_t resource_id; /* unique on its host, for `rdma resource` */
    uint32_t async_events_read, completion_events_read; /* libibverbs waits for as many acks */

    /* The supervisor's own copies, since the program can write to the slot. All but the last are a
     * CQ's. */
    struct event_file *channel;
    uint64_t ring_offset, produced;
    uint32_t ring_size;
    uint32_t receives_posted;
};

/* An open device. */
struct context {
    struct file file;
    TAILQ_ENTRY(context) link;
    struct nic *nic;
    pid_t pid; /* of the process that opened it */
    uint32_t resource_id;
    char *memory; /* laid out as in shim/abi/queues.h */
    struct event_file *async;
    struct object **objects; /* by handle */
    uint32_t *spare_handles;
    size_t handle_count, spare_count;
    uint64_t rings_end;
    struct map spare_rings;
};

struct uverbs_command {
    struct thread *thread;
    struct context *context;
    const void *request; /* zeros follow it, so a short one reads as if it were whole */
    uint64_t response_address;
    size_t response_bytes, driver_bytes;
    bool extended;
};

typedef long uverbs_handler(struct uverbs_command *command);

/* uverbs.c */
long uverbs_respond(const struct uverbs_command *command, const void *core, size_t core_bytes,
                    const void *driver, size_t driver_bytes);
#define RESPOND(command, core) uverbs_respond(command, &(core), sizeof(core), NULL, 0)
#define RESPOND_WITH(command, core, driver) \
    uverbs_respond(command, &(core), sizeof(core), &(driver), sizeof(driver))

struct object *object_add(struct context *context, enum object_kind kind, void *target,
                          uint64_t user_handle);
struct object *object_find(const struct context *context, enum object_kind kind, uint32_t handle);
int object_destroy(struct object *object, uint32_t events_read[2] /* or NULL */);
struct context *context_of(struct file *file); /* NULL if it is another kind of file */

/* The negative errno for a handle that object_find() does not know. */
static inline int no_such_handle(const struct context *context, uint32_t handle)
{
    bool is_of_other_kind = handle < context->handle_count && context->objects[handle];

    return is_of_other_kind ? -EINVAL : -ENOENT;
}

/* -ETIMEDOUT is held back for as long as neighbour discovery would take. */
long after_neighbour_timeout(struct thread *thread, int error);

static inline union object_slot *slot_of(const struct object *object)
{
    return object_slot(object->context->memory, object->handle);
}

/* events.c: completion channels, and the file of asynchronous events. */
struct event_file *event_file_create(struct run *run, bool for_completions);
struct event_file *channel_at(const struct process *process, int fd);
struct file *file_of(struct event_file *events);
void events_forget(struct event_file *events, const struct object *object);
bool events_pending(const struct event_file *events);
/* These two count what waits in a file. They return false if it is empty, or of another kind. */
bool async_events_unread(const struct file *file, struct unread_events_fields *unread);
bool cm_events_unread(const struct file *file,
                      struct unread_events_fields *unread); /* ucma_events.c */
void events_notify(struct cq *cq);
void events_async(struct nic *nic, void *owner, enum ibv_event_type type, unsigned port);

/* rings.c */
int ring_resize(struct object *cq);
void ring_free(struct object *cq);
uint64_t ring_held(const struct object *cq);
uint64_t ring_receives(const struct object *cq); /* among those that it holds */
void rings_forget_qp(const struct object *qp);
bool ring_push(struct cq *cq, const struct cqe *cqe);
void qp_publish(struct qp *qp);
void srq_publish(struct srq *srq);

/* uverbs_query.c, uverbs_memory.c, uverbs_queues.c and uverbs_qp.c */
uverbs_handler uverbs_query_device, uverbs_query_port;
uverbs_handler uverbs_alloc_pd, uverbs_reg_mr, uverbs_rereg_mr, uverbs_alloc_mw, uverbs_create_ah;
uverbs_handler uverbs_create_comp_channel, uverbs_create_cq, uverbs_resize_cq, uverbs_req_notify_cq,
    uverbs_create_srq, uverbs_create_xsrq, uverbs_modify_srq, uverbs_query_srq;
uverbs_handler uverbs_create_qp, uverbs_query_qp, uverbs_modify_qp, uverbs_attach_mcast,
    uverbs_detach_mcast;

#endif
