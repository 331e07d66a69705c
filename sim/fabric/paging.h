/*
 * On-demand paging (ODP), as the device sees it; see IBV_ACCESS_ON_DEMAND in ibv_reg_mr(3).
 *
 * The device has a page of such an MR only after a page fault, and until the host takes it back. A
 * fault happens where a key is checked, and fails that check if the host has no page to give.
 *
 * How long a fault takes is a choice, which is made before that. As on a ConnectX, an outgoing WR
 * holds up its send queue meanwhile, and an incoming request gets RNR NAKs. Only RC requests and
 * outgoing WRs wait; any other fault takes no time.
 */
#ifndef SIM_FABRIC_PAGING_H
#define SIM_FABRIC_PAGING_H

#include "sim/fabric/memory.h"

/* The host's side. `memory` and `offset` are as for the `read` and `write` hooks. */
struct pager {
    bool (*has_pages)(void *memory, uint64_t offset, uint64_t length, bool writing);
    /* Returns how many bytes at the start of the range can be had. Unless all can, none is given.
     */
    uint64_t (*give_pages)(void *memory, uint64_t offset, uint64_t length, bool writing);
    uint64_t (*delay_ns)(const struct qp *qp, uint64_t index, bool incoming);
};

/* For an MR with a pager. Returns NULL, or why the device cannot have the pages. */
const char *page_in(struct mr_range range, uint64_t length, bool writing);

/* Whether the WQE, which has not started, must wait. If so, its fetch timer is set. */
bool paging_delays_wqe(struct qp *qp, const struct wqe *wqe);

/* Whether the request must get an RNR NAK. Its receive, if it needs one, has been taken. */
bool paging_delays_request(struct qp *qp, const struct packet *packet);

#endif
