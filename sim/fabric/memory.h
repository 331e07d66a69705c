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
};

/* An MR, or an MW. */
struct mr {
    struct pd *pd;
    uint32_t lkey, rkey;
    uint64_t iova, length;
    unsigned access;
    unsigned mw_type; /* an enum ibv_mw_type; 0 for an MR */

    /* An MR's */
    void *memory;       /* for the `read` and `write` hooks */
    unsigned bound_mws; /* how many MWs are bound to it */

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
int mr_check_access(unsigned access);
int mr_create(struct pd *pd, uint64_t iova, uint64_t length, unsigned access,
              struct mr **mr); /* the caller then sets `memory` */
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

/* Both return NULL if the access is allowed, and otherwise the reason. */
const char *check_rkey(const struct qp *qp, uint32_t rkey, uint64_t addr, uint64_t length,
                       unsigned access, struct mr_range *range);
const char *check_lkey(const struct pd *pd, const struct ibv_sge *sge, unsigned access,
                       struct mr_range *range);

/* DMA, in order with the deferred writes; see deferred_dma.c. */
void mr_read(struct mr_range range, void *bytes, size_t length);
void mr_write(struct mr_range range, const void *bytes, size_t length);

#endif
