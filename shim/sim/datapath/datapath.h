/*
 * The simulated device's post and poll, which take the place of the rxe provider's.
 *
 * They make no system call. A WR goes into the outbox, and completions come from rings in the
 * device's shared file (shim/abi/queues.h). A queue slot is free again only when the program has
 * polled a completion for that WR or a later one, as on real NICs.
 */
#ifndef SHIM_SIM_DATAPATH_DATAPATH_H
#define SHIM_SIM_DATAPATH_DATAPATH_H

#include "shim/abi/queues.h"
#include "shim/verbs/backend.h"

/* Members of struct backend_ops, which describes them. */
void datapath_open(struct ibv_context *context);
void datapath_close(struct ibv_context *context);
int datapath_post_send(struct ibv_qp *qp, struct ibv_send_wr *list, struct ibv_send_wr **bad,
                       struct wr_serials *serials);
int datapath_post_recv(struct recv_target target, struct ibv_recv_wr *list,
                       struct ibv_recv_wr **bad, struct wr_serials *serials);
int datapath_bind_mw(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind,
                     struct wr_serials *serials);
int datapath_post_batch(struct ibv_qp_ex *extended, const struct ibv_qp_ex *provider,
                        const struct ibv_send_wr *list, struct wr_serials *serials);
int datapath_poll_cq(struct ibv_cq *cq, int wanted, struct ibv_wc *wcs);
bool datapath_skip_empty_poll(const struct ibv_cq *cq);

/*
 * The provider maps the file's first page for each queue, and never uses it. Within a verbs call
 * every such mmap() gets this one mapping, since vm.max_map_count would otherwise limit the number
 * of queues. NULL outside a verbs call.
 */
void *datapath_spare_page(void);

/* For this folder alone: where an open device's file is mapped. */
void *device_file(const struct ibv_context *context);

#endif
