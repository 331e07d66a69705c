/*
 * Protection domains (PDs), memory regions (MRs), memory windows (MWs) and address handles (AHs):
 * what a key allows, and DMA through it.
 *
 * An MR and an MW share one struct and one space of keys. Keys are looked up again for each burst,
 * so an MR that is deregistered in the middle of a message fails that message. An MR cannot be
 * destroyed while an MW is bound to it, nor a PD while anything uses it.
 */
#ifndef SIM_FABRIC_MEMORY_H
#define SIM_FABRIC_MEMORY_H

#include "sim/fabric/address.h"

struct pd {
    struct nic *nic;
    unsigned users;
    unsigned paged_mrs; /* those of them that have a pager */
};

/* An MR, or an MW. */
struct mr {
    struct pd *pd;
    uint32_t lkey, rkey;
    uint64_t iova, length;
    unsigned access;
    unsigned mw_type; /* an enum ibv_mw_type; 0 for an MR */

    /* An MR's */
    void *memory;              /* for the `read` and `write` hooks */
    const struct pager *pager; /* for on-demand paging (paging.h), or NULL */
    unsigned bound_mws;        /* how many MWs are bound to it */

    /* An MW's */
    struct mr *bound_mr;   /* NULL while it is not bound */
    uint64_t bound_offset; /* from the start of that MR */
    uint32_t qpn;          /* that bound it; a type 2 MW serves only that QP */
};

struct ah {
    struct pd *pd;
    struct path path;
};

int pd_create(struct nic *nic, struct pd **pd);
int pd_destroy(struct pd *pd);

int ah_create(struct pd *pd, const struct ibv_ah_attr *attr, struct ah **ah);
void ah_destroy(struct ah *ah);

struct mr *mr_with_lkey(const struct nic *nic, uint32_t lkey); /* or NULL */
int mr_check_access(const struct nic *nic, unsigned access);
int mr_create(struct pd *pd, uint64_t iova, uint64_t length, unsigned access,
              struct mr **mr); /* the caller then sets its memory */
void mr_set_memory(struct mr *mr, void *memory, const struct pager *pager /* or NULL */);
/* For ibv_rereg_mr(3). No MW may be bound to the MR. */
void mr_change(struct mr *mr, struct pd *pd, uint64_t iova, uint64_t length, unsigned access,
               bool new_keys);
int mw_create(struct pd *pd, unsigned type, struct mr **mw);
int mr_destroy(struct mr *mr); /* an MW too */

/* These execute a WR, and return false if it is not allowed. */
bool mw_bind(struct qp *qp, const struct wr_desc *wr);
bool mw_invalidate(struct qp *qp, uint32_t rkey);

/* The start of a range that has been checked. It is always in an MR, and never in an MW. */
struct mr_range {
    struct mr *mr;
    uint64_t offset;
};

/* An implicit on-demand MR stands for the whole address space. */
static inline bool is_implicit_odp(uint64_t start, uint64_t length, unsigned access)
{
    return access & IBV_ACCESS_ON_DEMAND && !start && length == UINT64_MAX;
}

/*
 * These return NULL if the access is allowed, and otherwise the reason. A look-up changes nothing.
 * A check is the device's, before its DMA, and faults in the pages of an on-demand MR.
 */
const char *look_up_rkey(const struct qp *qp, uint32_t rkey, uint64_t addr, uint64_t length,
                         unsigned access, struct mr_range *range);
const char *look_up_lkey(const struct pd *pd, const struct ibv_sge *sge, unsigned access,
                         struct mr_range *range);
const char *check_rkey(const struct qp *qp, uint32_t rkey, uint64_t addr, uint64_t length,
                       unsigned access, struct mr_range *range);
const char *check_lkey(const struct pd *pd, const struct ibv_sge *sge, unsigned access,
                       struct mr_range *range);

/* DMA, in order with the deferred writes; see deferred_dma.c. */
void mr_read(struct mr_range range, void *bytes, size_t length);
void mr_write(struct mr_range range, const void *bytes, size_t length);

#endif
