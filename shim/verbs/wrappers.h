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
const char *rdma_library_of(const char *name); /* by its prefix; or NULL */
void *verbs_symbol(const char *name);          /* NULL if no loaded library has it */
void *real_function(const char *name);         /* ends the process instead */

#define SPREAD(...) __VA_ARGS__ /* takes the brackets off a macro's argument */
#define REAL(name) ((__typeof__(&(name)))real_function(#name))

/*
 * Begins the wrapper of a call that only some releases' headers declare. In C it has a name of its
 * own, so that it cannot clash with their declaration.
 */
#define NEWER_CALL(type, name, ...)                           \
    EXPORTED type wrapped_##name(__VA_ARGS__) __asm__(#name); \
    type wrapped_##name(__VA_ARGS__)
#define REAL_NEWER(name) ((__typeof__(&wrapped_##name))real_function(#name))

/* record.c: events. Each gets the device and the stack of the current call. errno is kept. */
void record(struct event *event);

/*
 * For what a waiting thread repeats. Repeats are left out until the thread records another event.
 */
void record_once(struct event *event);
void record_begun(uint64_t object); /* before a call that may never return */
void record_memlock(void);          /* the process's RLIMIT_MEMLOCK */

void report_unseen(uint32_t qpn, const char *what); /* see backend.unseen */

/* For a call that only a real device has. It has failed with `error`, unless that is 0. */
void report_unmodelled(const struct ibv_device *device, uint64_t error, const char *what);
#define IMPORTED_OBJECTS "importing the objects of another process"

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
    __typeof__(((struct verbs_context *)0)->reg_dm_mr) reg_dm_mr;
    __typeof__(((struct verbs_context *)0)->alloc_null_mr) alloc_null_mr;
    __typeof__(((struct verbs_context *)0)->alloc_parent_domain) alloc_parent_domain;
    __typeof__(((struct verbs_context *)0)->advise_mr) advise_mr;
    __typeof__(((struct verbs_context *)0)->alloc_dm) alloc_dm;
    __typeof__(((struct verbs_context *)0)->free_dm) free_dm;
    __typeof__(((struct verbs_context *)0)->alloc_td) alloc_td;
    __typeof__(((struct verbs_context *)0)->dealloc_td) dealloc_td;
    __typeof__(((struct verbs_context *)0)->query_rt_values) query_rt_values;
    __typeof__(((struct verbs_context *)0)->open_qp) open_qp;
    __typeof__(((struct verbs_context *)0)->create_wq) create_wq;
    __typeof__(((struct verbs_context *)0)->post_srq_ops) post_srq_ops;
};

const struct provider_ops *provider_of(const struct ibv_context *context); /* NULL: not wrapped */

/* post.c and poll.c: the provider's data path, for a backend that only adds to it. */
int provider_post_recv(struct recv_target target, struct ibv_recv_wr *list,
                       struct ibv_recv_wr **bad);
void record_completion(const struct ibv_cq *cq, const struct ibv_wc *wc, uint64_t serial);

/* extended_cq.c: what a completion of an extended CQ may hold beyond a struct ibv_wc. */
struct wc_extras {
    uint64_t completion_ts, completion_wallclock_ns;
    struct ibv_wc_tm_info tm_info;
    uint32_t flow_tag;
    uint16_t cvlan;
};

/*
 * Where backend.poll_cq must put those of the completion that it returns; NULL if the CQ has none.
 * The second takes one completion from the provider of a CQ that has, and returns as ibv_poll_cq().
 */
struct wc_extras *extended_cq_extras(const struct ibv_cq *cq);
int extended_cq_poll_provider(struct ibv_cq *cq, struct ibv_wc *wc, struct wc_extras *extras);

/* cq.c. It copies by members, since an older program's structure is shorter. */
struct ibv_cq_init_attr_ex cq_attr_copy(const struct ibv_cq_init_attr_ex *attr);

/* The rest is for this folder alone. First, the wrappers that go into operation tables. */
void wrap_memory_windows(struct ibv_context *context);
void wrap_special_mrs(struct verbs_context *context, struct provider_ops *provider);
void wrap_unseen_calls(struct verbs_context *context, struct provider_ops *provider);
void wrap_posting(struct ibv_context *context);
void wrap_polling(struct ibv_context *context);
void wrap_optional_calls(struct verbs_context *context, struct provider_ops *provider);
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

/* poll.c */
int poll_through_backend(struct ibv_cq *cq, int wanted, struct ibv_wc *wcs);
void count_empty_poll(const struct ibv_cq *cq);

/*
 * Puts a wrapper into an entry of the extended table, and keeps the provider's. Programs take a
 * missing entry to mean that the device lacks the call, and an older libibverbs has fewer entries.
 */
#define WRAP_ENTRY(extended, provider, entry, wrapper)                                  \
    (verbs_get_ctx_op(&(extended)->context, entry)                                      \
         ? (void)((provider)->entry = (extended)->entry, (extended)->entry = (wrapper)) \
         : (void)((provider)->entry = NULL))

/* What follows the real call that makes an object, whichever library's call that was. */
struct ibv_context *device_open_done(struct ibv_context *context, const char *name);
struct ibv_qp *qp_creation_done(struct ibv_qp *qp, const struct ibv_pd *pd,
                                const struct ibv_qp_init_attr *attr, struct ibv_qp_cap asked);
struct ibv_qp *extended_qp_creation_done(struct ibv_qp *qp, const struct ibv_qp_init_attr_ex *attr,
                                         struct ibv_qp_cap asked, bool has_vendor_calls);
struct ibv_mr *registration_done(struct ibv_mr *mr, const struct ibv_pd *pd,
                                 struct ibv_reg_mr_fields given);
void adopt_device(struct ibv_context *context); /* in case a call with no wrapper opened it */

/* cq.c. `create` makes the CQ, and gets `vendor` as it is. */
typedef struct ibv_cq_ex *cq_creator(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr,
                                     void *vendor);
struct ibv_cq_ex *create_extended_cq(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr,
                                     cq_creator *create, void *vendor);

/* batch.c and extended_cq.c: wrapping the calls of a new extended QP or CQ. */
void batch_attach(struct ibv_qp *qp, uint64_t operations, bool has_vendor_calls);
void batch_detach(const struct ibv_qp *destroyed);
int batch_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask); /* the real call */

/* `added` are the IBV_WC_EX_WITH_* fields that the preload asked for, beyond the program's. */
void extended_cq_attach(struct ibv_cq_ex *cq, uint64_t fields, uint64_t added);
void extended_cq_detach(const struct ibv_cq *destroyed);

#endif
