/*
 * The devices' accesses to memory: the freedoms that real ones take with them, and a report of each
 * one. docs/memory-model.md gives the rules.
 *
 * Both go through `dma_hooks`. Without those, each request is executed whole when it arrives.
 */
#ifndef SIM_FABRIC_ACCESSES_H
#define SIM_FABRIC_ACCESSES_H

#include "sim/fabric/packet.h"
#include "sim/fabric/qp.h"

enum {
    LINE_BYTES = 64, /* a device reads or writes a cache line at once */
    /* Bit i of a mask of lines is for the lines i, i + 31 and so on. A prime suits any stride. */
    LINE_MASK_BITS = 31,
};

/* What a responder is free to do. All but FREEDOM_LINES are delays in ns. */
enum freedom {
    FREEDOM_READ,   /* to begin a READ late, while later requests pass it */
    FREEDOM_TEAR,   /* to fetch some lines of a READ after the others */
    FREEDOM_LINES,  /* the mask of those that it fetches first; 0: the first half */
    FREEDOM_ATOMIC, /* to store an atomic's result some time after it has read the word */
    FREEDOM_WRITE,  /* to pause in the middle of a WRITE */
};

/* A send WR, as its responder knows it. Its QP may be gone. */
struct wr_origin {
    const struct nic *nic;
    uint32_t qpn, opcode;
    uint64_t index, serial;
    uint64_t length; /* from this burst on */
};

enum dma_step {
    DMA_GATHER,     /* the requester reads the data of a SEND or WRITE */
    DMA_EXECUTE,    /* the responder takes a request, and places its data if it has any */
    DMA_FETCH,      /* the responder reads the data of a READ */
    DMA_SCATTER,    /* the requester places a response */
    DMA_LATE_STORE, /* the responder stores the rest of what DMA_EXECUTE has reported */
};

/* One step, on one run of bytes. A write is reported just before it happens. */
struct dma_access {
    enum dma_step step;
    const struct qp *qp; /* that takes the step */
    struct wr_origin wr;
    const struct wqe *receive; /* that the request consumes, or NULL */
    struct mr_range range;     /* `mr` is NULL if the step touches no memory */
    uint64_t offset, length;   /* the first counts within the message */
    const uint8_t *bytes;      /* that are written; NULL for a read or an atomic */
};

struct dma_hooks {
    /* For the QP's `index`th request of that kind: a value from 0, the default, to `max`. */
    uint64_t (*choose)(const struct qp *qp, enum freedom what, uint64_t index, struct wr_origin wr,
                       uint64_t max);
    uint64_t (*address)(struct mr_range range); /* as the CPU knows it; an iova may be anything */
    void (*access)(const struct dma_access *access); /* or NULL; it must not change the run */
};

static inline struct wr_origin origin_of(const struct packet *request)
{
    return (struct wr_origin){request->path.from->nic, request->source_qpn, request->opcode,
                              request->wr_index,       request->serial,     request->total};
}

/* accesses.c. `offset` counts within the message, and `range` is where the message starts. */
uint64_t choose_freedom(const struct qp *qp, enum freedom what, uint64_t index,
                        const struct packet *request, uint64_t max);
void report_access(const struct dma_access *access);
void report_gather(const struct qp *qp, const struct wqe *wqe, uint64_t offset, uint64_t length);
void report_request(const struct qp *qp, const struct packet *request, struct mr_range range,
                    const struct wqe *receive /* or NULL */, uint64_t offset);
void report_response(const struct qp *qp, const struct wqe *wqe, const struct packet *response,
                     uint64_t offset);

/*
 * late_write.c. The first two return true if they have taken the request over, which must have been
 * checked. Its response is then theirs to send.
 */
bool late_write_begin(struct qp *qp, const struct packet *request, struct mr_range range);
bool late_atomic_begin(struct qp *qp, const struct packet *request, struct mr_range range,
                       uint64_t original, uint64_t value);
void late_atomics_finish(struct nic *nic, struct mr_range range); /* before an atomic reads there */
bool late_write_holds(struct qp *qp,
                      const struct packet *request); /* it has kept a copy for later */
void late_write_drop(struct qp *qp);                 /* the QP stops */

#endif
