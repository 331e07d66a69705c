/*
 * What the wrappers ask of a backend. shim/device and shim/sim each fill in this table, and
 * shim/start.c installs one of them before the program runs. It does not change afterwards.
 *
 * Any member may be NULL. A notification is then skipped, and an operation goes straight to the
 * provider. So a backend pays only for what it uses, and an empty table changes nothing.
 *
 * Members are called on the program's threads, inside the wrapper of the call that `current` names,
 * unless their comment says otherwise.
 */
#ifndef SHIM_VERBS_BACKEND_H
#define SHIM_VERBS_BACKEND_H

#include <infiniband/verbs.h>
#include <netinet/in.h>

#include "shim/base/preload.h"
#include "shim/verbs/serials.h"
#include "traces/event.h"
#include "traces/opcodes.h"

/* Where receives are posted. Exactly one of the two is set. */
struct recv_target {
    struct ibv_qp *qp;
    struct ibv_srq *srq;
};

struct backend_ops {
    /* Adds the thread's stack to the event, and stores it. It must keep errno. */
    void (*record)(struct event *event);

    /*
     * The device is a real one. Its provider's own calls then run wherever no rule needs otherwise,
     * and other threads run at the same time.
     */
    bool real_device;

    /* The program uses something that the wrappers cannot follow. `what` is a string constant. */
    void (*unseen)(uint32_t qpn, const char *what);

    /* It uses something that a real device may have, and gets that errno. `device` may be NULL. */
    void (*unmodelled)(const struct ibv_device *device, int error, const char *what);

    /* Around each call that the program itself makes. The last runs when `current` is clear. */
    void (*before_call)(void);
    void (*after_call)(void);
    void (*before_return)(void);

    /*
     * Fault rules. While may_fail() is true for a call, each use of it is put to injected_error(),
     * which returns an errno or 0. A post is put to it once for each WR; `qp` is NULL for an SRQ
     * and for other calls.
     */
    bool (*may_fail)(enum event_kind call);
    int (*injected_error)(const struct ibv_qp *qp, enum op op, uint64_t length);
    bool (*loses_notification)(void); /* true: this ibv_req_notify_cq() must do nothing */

    /* Devices. Without device_opened(), the operation tables of a device are not wrapped. */
    int (*filter_devices)(struct ibv_device **list, int count); /* returns how many are left */
    void (*devices_listed)(int count);
    void (*device_opened)(struct ibv_context *context);
    void (*describe_device)(struct ibv_context *context); /* it is new, or its ports have changed */
    void (*device_closing)(struct ibv_context *context);
    void (*libraries_loaded)(void); /* the call may have loaded a provider, or librdmacm is new */

    /*
     * The source address for an rdma_cm id: `given`, or `spare` filled in. `given` may be NULL if
     * there is a `peer`.
     */
    struct sockaddr *(*source_address)(struct sockaddr *given, const struct sockaddr *peer,
                                       struct sockaddr_in *spare);

    /*
     * Objects. The destruction of a dying object may still fail. A destroyed one is freed memory.
     */
    void (*qp_created)(struct ibv_qp *qp, const struct ibv_qp_init_attr *attr);
    void (*qp_moving)(const struct ibv_qp *qp, enum ibv_qp_state to); /* to RESET or ERR */
    void (*qp_modified)(const struct ibv_qp *qp);
    /* A QP or an SRQ. If it returns an errno, the queue is destroyed and its creation fails. */
    int (*queue_created)(void *queue, enum object_type type, struct ibv_pd *pd, size_t entries);
    void (*mr_registered)(const struct ibv_mr *mr, unsigned access, bool off_host);
    void (*mr_deregistered)(int device_fd, uint32_t lkey);
    void (*host_mr_registered)(const struct ibv_mr *mr, uint64_t iova); /* at its `addr` */
    void (*mr_reregistered)(const struct ibv_mr *mr, uint32_t old_lkey, bool moved);
    void (*object_dying)(const void *object, enum object_type type, uint64_t id);
    void (*object_destroyed)(const void *object, enum object_type type); /* a QP, an SRQ or a CQ */

    /* These take the place of libibverbs' calls of the same names. */
    __typeof__(&ibv_rereg_mr) rereg_mr;
    __typeof__(&ibv_reg_dmabuf_mr) reg_dmabuf_mr;
    __typeof__(&ibv_dealloc_pd) dealloc_pd;
    __typeof__(&ibv_set_ece) set_ece;
    __typeof__(&ibv_query_ece) query_ece;

    /* The buffers of posted WRs return to the program: those in a range, or those of one queue. */
    void (*release_range)(uintptr_t start, uint64_t length);
    void (*release_queue)(int device_fd, uint32_t handle);

    /*
     * Posting, by the conventions of the verbs. A backend that needs a WR's serial calls
     * serial_assign() for each WR of the list, in order.
     *
     * While may_fail() is true, post_send() and post_recv() get one WR at a time, as a copy that
     * they may change. A call whose `list` or `bad` is NULL always arrives as the program made it.
     */
    int (*post_send)(struct ibv_qp *qp, struct ibv_send_wr *list, struct ibv_send_wr **bad,
                     struct wr_serials *serials);
    int (*post_recv)(struct recv_target target, struct ibv_recv_wr *list, struct ibv_recv_wr **bad,
                     struct wr_serials *serials);
    int (*bind_mw)(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind,
                   struct wr_serials *serials);

    /*
     * The ibv_wr_* calls. The first posts all of the list or none, as ibv_wr_complete(3) does;
     * `provider` holds the provider's own calls. The second must come with it, and reports a QP
     * whose calls cannot be turned into a list, with the IBV_QP_EX_WITH_* bits that are unknown.
     * The calls of such a QP go straight to the provider.
     */
    int (*post_batch)(struct ibv_qp_ex *qp, const struct ibv_qp_ex *provider,
                      const struct ibv_send_wr *list, struct wr_serials *serials);
    void (*unsupported_send_ops)(const struct ibv_qp *qp, uint64_t unknown);

    /*
     * As ibv_poll_cq(3), and it passes each completion that it returns to record_completion().
     * With this member, extended CQs are polled through it too.
     */
    int (*poll_cq)(struct ibv_cq *cq, int wanted, struct ibv_wc *wcs);

    /*
     * A short cut for a busy-polling thread, called outside any wrapper. True: the CQ is empty,
     * and the poll has been accounted for. False: nothing was done, and poll_cq() follows.
     */
    bool (*skip_empty_poll)(const struct ibv_cq *cq);
    void (*polling_began)(void); /* a thread's first empty poll since its last completion */
};

extern struct backend_ops backend __attribute__((visibility("hidden")));

/* Calls a member that returns nothing, if the backend has it. */
#define NOTIFY_BACKEND(member, ...) (backend.member ? backend.member(__VA_ARGS__) : (void)0)

#endif
