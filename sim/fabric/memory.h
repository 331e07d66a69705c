/* Protection domains, memory regions and windows: what a key allows, and DMA through it. */
#ifndef SIM_FABRIC_MEMORY_H
#define SIM_FABRIC_MEMORY_H

#include "sim/fabric/address.h"

struct pd {
    struct nic *nic;
    unsigned users;
};

/* A region, or a window onto one. */
struct region {
    struct pd *pd;
    uint32_t lkey, rkey;
    uint64_t iova, length;
    unsigned access;
    void *memory;         /* a region's */
    unsigned windows;     /* how many are bound to this region */
    unsigned window_type; /* 0 for a region */
    struct region *under; /* the region that a window is bound to */
    uint64_t under_offset;
    uint32_t qpn; /* that bound a window of type 2 */
};

struct ah {
    struct pd *pd;
    struct path path;
};

int pd_create(struct nic *nic, struct pd **pd);
int pd_destroy(struct pd *pd);

int ah_create(struct pd *pd, const struct ibv_ah_attr *attr, struct ah **ah);
void ah_destroy(struct ah *ah);

struct region *region_with_lkey(const struct nic *nic, uint32_t lkey); /* or NULL */
int region_check_access(unsigned access);
int region_create(struct pd *pd, uint64_t iova, uint64_t length, unsigned access,
                  struct region **region); /* the caller then sets `memory` */
int window_create(struct pd *pd, unsigned type, struct region **window);
int region_destroy(struct region *region); /* a window too */
bool window_bind(struct qp *qp, const struct wr_desc *work);
bool window_invalidate(struct qp *qp, uint32_t rkey);

/* A place in registered memory. */
struct span {
    struct region *region;
    uint64_t offset;
};

/* Both return NULL if the access is allowed, and otherwise the reason. */
const char *remote_span(const struct qp *qp, uint32_t rkey, uint64_t addr, uint64_t length,
                        unsigned access, struct span *span);
const char *local_span(const struct pd *pd, const struct ibv_sge *sge, unsigned access,
                       struct span *span);

void span_read(struct span span, void *bytes, size_t length);
void span_write(struct span span, const void *bytes, size_t length);

#endif
