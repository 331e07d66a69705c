/*
 * The simulated device's post and poll, which replace the rxe provider's beneath the wrappers.
 * They make no system call: work goes into the outbox, and completions come from shared rings.
 */
#ifndef SHIM_SIM_DATAPATH_DATAPATH_H
#define SHIM_SIM_DATAPATH_DATAPATH_H

#include "shim/abi/queues.h"

/*
 * The provider maps the file's first page for each queue, and never uses it. Within a verbs call
 * they all get this one, or vm.max_map_count would limit their number. NULL outside such a call.
 */
void *datapath_spare_page(void);

/* Maps the device's file, and puts this data path into `ops`. Returns 0 or an errno. */
int datapath_open(struct ibv_context *context, struct ibv_context_ops *ops);
void datapath_close(int device_fd);

/* Nearly all polls are empty ones in a long row. True if this was one, and has been accounted for.
 */
bool datapath_poll_in_vain(const struct ibv_cq *cq);

/* As ibv_wr_complete(3): all of the requests are posted, or none. */
int datapath_post_batch(struct ibv_qp *qp, struct ibv_send_wr *list);

/* Within the folder. */
void *device_file(const struct ibv_context *context);
int datapath_post_send(struct ibv_qp *qp, struct ibv_send_wr *list, struct ibv_send_wr **bad);
int datapath_post_recv(struct ibv_qp *qp, struct ibv_recv_wr *list, struct ibv_recv_wr **bad);
int datapath_post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *list, struct ibv_recv_wr **bad);
int datapath_bind_mw(struct ibv_qp *qp, struct ibv_mw *window, struct ibv_mw_bind *bind);

#endif
