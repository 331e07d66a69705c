/*
 * The wrappers. They stand between a program and the real libibverbs and librdmacm, both as
 * exported symbols and as entries in the operation tables of devices, QPs and CQs.
 *
 * A wrapper enters its call's scope, lets a rule fail the call, makes the real call, and records an
 * event when that returns. The program gets the result and the errno of the real call.
 *
 * This folder is portable. It may use shim/base, shim/abi/queues.h and traces/. It reaches a
 * backend only through backend.h, and does not know which one is installed.
 */
#ifndef SHIM_VERBS_WRAPPERS_H
#define SHIM_VERBS_WRAPPERS_H

#include <errno.h>

#include "shim/verbs/backend.h"

/* record.c: reaching the real libraries. */
void *verbs_symbol(const char *name);  /* NULL if no loaded library has it */
void *real_function(const char *name); /* ends the process instead */

#define REAL(name) ((__typeof__(&(name)))real_function(#name))

/* record.c: events. Each gets the device and the stack of the current call. errno is kept. */
void record(struct event *event);

/*
 * For what a waiting thread repeats. Repeats are left out until the thread records another event.
 */
void record_once(struct event *event);
void record_begun(uint64_t object); /* before a call that may never return */
void record_memlock(void);          /* the process's RLIMIT_MEMLOCK */

#define RECORD(...) record(EVENT(__VA_ARGS__))

/* A call that librdmacm makes on the program's behalf keeps the program's stack. */
static inline struct call_scope scope_enter(enum event_kind call, const void *site,
                                            const void *frame)
{
    struct call_scope outer = current;

    if (!outer.call)
        current = (struct call_scope){.site = (uintptr_t)site, .frame = (uintptr_t)frame};
    current.call = call;
    if (!outer.call)
        NOTIFY_BACKEND(before_call);
    return outer;
}

static inline void scope_leave(const struct call_scope *outer)
{
    if (!outer->call)
        NOTIFY_BACKEND(after_call);
    current = *outer;
    if (!outer->call)
        NOTIFY_BACKEND(before_return);
}

/*
 * Makes `name` the current call until the enclosing block ends. Use it only in the function that
 * the program calls: a seed tells call sites apart by the return address and stack depth taken
 * here.
 */
#define ENTER(name)                                                         \
    __attribute__((cleanup(scope_leave), unused)) struct call_scope outer = \
        scope_enter(EVENT_##name, __builtin_return_address(0), __builtin_dwarf_cfa())

/* Says which open device the current call is on. */
static inline void scope_set_device(const struct ibv_context *context)
{
    current.context = (uint32_t)context->cmd_fd;
}

/* Before a call that destroys an object of a device. */
static inline void begin_destroy(const struct ibv_context *context, const void *object,
                                 enum object_type type, uint64_t id)
{
    scope_set_device(context);
    NOTIFY_BACKEND(object_dying, object, type, id);
}

static inline bool call_may_fail(void)
{
    return backend.may_fail && backend.may_fail(current.call);
}

/*
 * The errno with which a rule fails the current call, or 0. If there is one, errno is set and the
 * failed call is recorded. Not for posts, which fail by the WR.
 */
int injected_call_error(void);

/* The three conventions by which calls fail. */
#define FAIL_ERRNO(error) (error)
#define FAIL_MINUS_ONE(error) (-1)
#define FAIL_NO_OBJECT(error) NULL

/* ENTER(), and a return by the call's convention if a rule fails it. */
#define ENTER_OR_FAIL(name, convention)   \
    ENTER(name);                          \
    int injected = injected_call_error(); \
    if (injected)                         \
    return FAIL_##convention(injected)

/* The errno of a call whose result is 0, the errno itself, or -1. */
static inline uint64_t error_of(int result)
{
    return (uint64_t)(result < 0 ? errno : result);
}

/* The errno of a call whose result is an object or NULL. */
static inline uint64_t error_unless(const void *object)
{
    return object ? 0 : (uint64_t)errno;
}

/* What identifies an MW: a bind may change the low byte of its rkey; see ibv_inc_rkey(3). */
static inline uint64_t mw_index(uint64_t rkey)
{
    return rkey >> 8;
}

enum { ADDRESS_TEXT_BYTES = INET6_ADDRSTRLEN + sizeof("[]:65535") - 1 };

const char *gid_text(const union ibv_gid *gid, char text[ADDRESS_TEXT_BYTES]);

/* context.c: the provider's own entries of an open device's tables, which the wrappers replaced. */
struct provider_ops {
    struct ibv_context *context;
    struct ibv_context_ops ops;
    __typeof__(((struct verbs_context *)0)->query_port) query_port;
    __typeof__(((struct verbs_context *)0)->create_cq_ex) create_cq_ex;
    __typeof__(((struct verbs_context *)0)->create_qp_ex) create_qp_ex;
    __typeof__(((struct verbs_context *)0)->create_srq_ex) create_srq_ex;
};

const struct provider_ops *provider_of(const struct ibv_context *context); /* NULL: not wrapped */

/* post.c and poll.c: the provider's data path, for a backend that only adds to it. */
int provider_post_recv(struct recv_target target, struct ibv_recv_wr *list,
                       struct ibv_recv_wr **bad);
int provider_poll_cq(struct ibv_cq *cq, int wanted, struct ibv_wc *wcs); /* as backend.poll_cq */
void record_completion(const struct ibv_cq *cq, const struct ibv_wc *wc, uint64_t serial);

/* The rest is for this folder alone. First, the wrappers that go into operation tables. */
void wrap_memory_windows(struct ibv_context *context);
void wrap_posting(struct ibv_context *context);
void wrap_polling(struct ibv_context *context);
int wrapped_req_notify_cq(struct ibv_cq *cq, int solicited_only);
struct ibv_cq_ex *wrapped_create_cq_ex(struct ibv_context *context,
                                       struct ibv_cq_init_attr_ex *attr);
struct ibv_qp *wrapped_create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr);
struct ibv_srq *wrapped_create_srq_ex(struct ibv_context *context,
                                      struct ibv_srq_init_attr_ex *attr);

/* post.c. After an error with no `bad` WR, none was accepted. */
int injected_send_error(const struct ibv_qp *qp, const struct ibv_send_wr *wr); /* or 0 */
void record_sends(const struct ibv_qp *qp, const struct ibv_send_wr *list,
                  const struct ibv_send_wr *bad, int error, const struct wr_serials *serials);

/* poll.c. The first needs backend.poll_cq. */
int poll_through_backend(struct ibv_cq *cq, int wanted, struct ibv_wc *wcs);
void count_empty_poll(const struct ibv_cq *cq);

/* batch.c and extended_cq.c: wrapping the calls of a new extended QP or CQ. */
void batch_attach(struct ibv_qp *qp, uint64_t operations);
void batch_detach(const struct ibv_qp *destroyed);
void extended_cq_attach(struct ibv_cq_ex *cq, uint64_t fields);
void extended_cq_detach(const struct ibv_cq *destroyed);

#endif
