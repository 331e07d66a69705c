/*
 * The calls of a simulated device's optional features (shim/abi/features.h), which the rxe provider
 * lacks. Most go into the public slots of the device's operation table, beneath the wrappers. Those
 * that libibverbs has no public slot for are members of struct backend_ops. They act as the mlx5
 * provider does, and a device without the feature keeps the provider's refusal.
 */
#ifndef SHIM_SIM_FEATURES_FEATURES_H
#define SHIM_SIM_FEATURES_FEATURES_H

#include "shim/abi/features.h"
#include "shim/abi/queues.h"
#include "shim/verbs/backend.h"

/* Members of struct backend_ops, which describes them. */
void features_open(struct ibv_context *context); /* after datapath_open() */
int features_rereg_mr(struct ibv_mr *mr, int flags, struct ibv_pd *pd, void *addr, size_t length,
                      int access);
struct ibv_mr *features_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length,
                                      uint64_t iova, int fd, int access);
int features_dealloc_pd(struct ibv_pd *pd);
int features_set_ece(struct ibv_qp *qp, struct ibv_ece *ece);
int features_query_ece(struct ibv_qp *qp, struct ibv_ece *ece);
void features_qp_modified(const struct ibv_qp *qp);
int features_queue_created(void *queue, enum object_type type, struct ibv_pd *pd, size_t entries);
void features_object_destroyed(const void *object, enum object_type type);
void features_mr_registered(const struct ibv_mr *mr, unsigned access, bool off_host);
void features_mr_deregistered(int device_fd, uint32_t lkey);
void features_unmodelled(const struct ibv_device *device, int error, const char *what);

/* The SGEs of an MR that is off the host do not hold addresses of the process. */
bool lkey_is_off_host(int device_fd, uint32_t lkey);
extern bool has_paged_mrs; /* the process has registered memory for on-demand paging */

/* Gives an extended CQ the timestamps of the completion that is being polled. */
void timestamps_note(const struct ibv_cq *cq, const struct cq_entry *cqe);

/* The rest is for this folder alone. */
bool device_has(const struct ibv_context *context, enum feature feature);

/* Returns 0 or an errno, which it also sets. `response_bytes` is the room at request->response. */
int send_command(int device_fd, uint32_t number, const void *request, size_t bytes,
                 size_t response_bytes);
#define SEND_COMMAND(context, number, request, response_bytes) \
    send_command((context)->cmd_fd, number, &(request), sizeof(request), response_bytes)

int refuse_call(int error, const char *why); /* tells the checks, sets errno, and returns it */

void fill_memory_slots(struct verbs_context *context);
void fill_domain_slots(struct verbs_context *context);
void fill_cq_slots(struct verbs_context *context);
void fill_unmodelled_slots(struct verbs_context *context);
bool is_parent_domain(const struct ibv_pd *pd);
void domains_release_queue(const void *queue, enum object_type type);

/* An older libibverbs has fewer slots. */
#define FILL_SLOT(extended, slot, function) \
    ((void)(verbs_get_ctx_op(&(extended)->context, slot) && ((extended)->slot = (function))))

#endif
