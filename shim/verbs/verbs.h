/*
 * The wrapper layer. It stands between a program and the real libibverbs and librdmacm, by
 * exported symbol and by operation table, and records each call when it returns.
 */
#ifndef SHIM_VERBS_VERBS_H
#define SHIM_VERBS_VERBS_H

#include <errno.h>
#include <infiniband/verbs.h>
#include <netinet/in.h>

#include "shim/device/real.h"
#include "shim/sim/guards/guards.h"
#include "traces/event.h"

/* record.c */
void *verbs_symbol(const char *name); /* in the real library, or NULL */
void *real_function(const char *name);
void record(struct event *event);      /* with the stack of the call. It keeps errno */
void record_here(struct event *event); /* with the stack as it is; under simulation only */

/* For what a waiting thread repeats: it is left out until the thread has recorded something else.
 */
void record_once(struct event *event);
void record_begun(uint64_t object); /* before a call that may never return */

#define REAL(name) ((__typeof__(&(name)))real_function(#name))
#define RECORD(...) record(EVENT(__VA_ARGS__))

/* A call that librdmacm makes on the program's behalf keeps the program's stack. */
static inline struct scope scope_enter(enum event_kind call, const void *site, const void *frame)
{
    struct scope outer = current;

    if (!current.call)
        current = (struct scope){.site = (uintptr_t)site, .frame = (uintptr_t)frame};
    current.call = call;
    if (choosing && !outer.call)
        call_point(SIDE_BEFORE);
    return outer;
}

static inline void scope_leave(const struct scope *outer)
{
    if (choosing && !outer->call)
        call_point(SIDE_AFTER);
    current = *outer;
    if (watched_buffers)
        buffers_protect();
}

#define ENTER(name)                                                    \
    __attribute__((cleanup(scope_leave), unused)) struct scope outer = \
        scope_enter(EVENT_##name, __builtin_return_address(0), __builtin_dwarf_cfa())

/* Says which open device the call is on. */
static inline void on(const struct ibv_context *context)
{
    current.context = (uint32_t)context->cmd_fd;
}

/* Before a call that destroys an object. */
static inline void on_dying(const struct ibv_context *context, const void *object,
                            enum object_type thing, uint64_t id)
{
    on(context);
    object_dying(object, thing, id);
}

/* The errno that a rule has for the call that this thread is in, or 0. */
int injected_error(struct match_context subject, uint32_t qpn);

/* The same for a call that posts nothing. It also sets errno, and records the call. */
int injected_call_error(void);

/* The three ways in which calls fail. */
#define FAIL_ERRNO(error) (error)
#define FAIL_MINUS_ONE(error) (-1)
#define FAIL_NO_OBJECT(error) NULL

#define ENTER_OR(name, convention)        \
    ENTER(name);                          \
    int injected = injected_call_error(); \
    if (injected)                         \
    return FAIL_##convention(injected)

/* The errno of a call, from a result that is the errno itself, or -1, or an object or NULL. */
static inline uint64_t error_of(int result)
{
    return (uint64_t)(result < 0 ? errno : result);
}

static inline uint64_t error_unless(const void *object)
{
    return object ? 0 : (uint64_t)errno;
}

enum { ADDRESS_TEXT_BYTES = INET6_ADDRSTRLEN + 8 };

const char *gid_text(const union ibv_gid *gid, char text[ADDRESS_TEXT_BYTES]);

/* context.c: what lay in an open device's tables before the wrappers did. */
struct qp_notes;

struct device {
    struct ibv_context *context;
    struct ibv_context_ops ops;
    __typeof__(((struct verbs_context *)0)->query_port) query_port;
    __typeof__(((struct verbs_context *)0)->create_cq_ex) create_cq_ex;
    __typeof__(((struct verbs_context *)0)->create_qp_ex) create_qp_ex;
    __typeof__(((struct verbs_context *)0)->create_srq_ex) create_srq_ex;
};

const struct device *device_of(const struct ibv_context *context);

/* real/inventory.c */
void record_inventory(struct ibv_context *context);
void record_memlock(void);

/* companions.c: the wrappers' own state for a verbs object. It starts zeroed. */
void *companion_create(const void *object, size_t bytes); /* NULL: out of memory */
void *companion_of(const void *object);                   /* or NULL */
void *companion_take(const void *object);                 /* for the caller to free; or NULL */

/* These let other threads run while they wait. */
void lock_take(bool *lock);
void lock_give(bool *lock);

/* The wrappers that go into operation tables. */
void wrap_memory(struct ibv_context *context);
void wrap_data_path(struct ibv_context *context);
int wrapped_req_notify_cq(struct ibv_cq *cq, int solicited_only);
struct ibv_cq_ex *wrapped_create_cq_ex(struct ibv_context *context,
                                       struct ibv_cq_init_attr_ex *attr);
struct ibv_qp *wrapped_create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr);
struct ibv_srq *wrapped_create_srq_ex(struct ibv_context *context,
                                      struct ibv_srq_init_attr_ex *attr);

/* qp.c and data.c */
const struct qp_notes *notes_of(const struct ibv_qp *qp);
int send_error(const struct ibv_qp *qp, const struct ibv_send_wr *wr); /* injected, or 0 */
void record_completion(const struct ibv_cq *cq, const struct ibv_wc *wc);
void count_empty_poll(const struct ibv_cq *cq);
int poll_wrapped(struct ibv_cq *cq, int wanted, struct ibv_wc *wcs);
void record_sends(const struct ibv_qp *qp, const struct ibv_send_wr *list,
                  const struct ibv_send_wr *bad, int error);

/* batch.c, batch_post.c and extended_cq.c. `own` holds the provider's calls. */
void batch_attach(struct ibv_qp *qp, uint64_t operations);
void batch_give(const struct ibv_qp_ex *own, struct ibv_qp_ex *qp, const struct ibv_send_wr *wr);
void batch_free(void *companion);
void extended_cq_attach(struct ibv_cq_ex *cq, uint64_t fields);

#endif
