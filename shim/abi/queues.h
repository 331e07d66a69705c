/*
 * The simulated data path's shared memory. Each open device has one file, which backs its
 * descriptor. It holds a page that the rxe provider maps and never uses, a slot for each object
 * by handle, and the CQs' rings. Work requests travel the other way, in the outbox.
 *
 * A buggy program can overwrite any of this, so the supervisor keeps its own copy of what it needs.
 */
#ifndef SHIM_ABI_QUEUES_H
#define SHIM_ABI_QUEUES_H

#include <infiniband/verbs.h>

#include "traces/base/basics.h"

/*
 * No simulated device may offer more objects for each open device, or more data in one WR.
 */
enum { MAX_HANDLES = 1 << 21, MAX_SGES = 64, MAX_INLINE_BYTES = 1024 };

#define DOORBELL_NS UINT64_C(400) /* from a post until the device reads it */

/* In a wr_desc's flags: a READ or an atomic had IBV_SEND_INLINE, and the provider acted on it. */
#define WR_MISPLACED_INLINE (UINT32_C(1) << 31)

/* A posted WR, send or receive, with handles and keys in place of the program's pointers. */
struct wr_desc {
    uint64_t wr_id, remote_addr;
    union {
        struct { /* of an atomic */
            uint64_t compare_add, swap;
        };
        struct { /* of a bind, whose new key is `rkey` */
            uint32_t mw_rkey, mr_lkey, access;
        };
    };
    uint64_t length;     /* for a bind, the MW's */
    uint64_t hash;       /* of outgoing data as it was posted; 0: none was taken */
    uint64_t dma_writes; /* how often the device had written to the process at that time */
    uint64_t serial;     /* the WR's identity; see traces/event.h */
    uint32_t opcode, flags;
    uint32_t rkey;
    uint32_t immediate;            /* or the key to invalidate */
    uint32_t ah, remote_qpn, qkey; /* on a UD QP */
    uint32_t sge_count;
    struct ibv_sge sges[]; /* or, with IBV_SEND_INLINE, the data */
};

static inline uint64_t sge_list_length(const struct ibv_sge *sges, int count)
{
    uint64_t length = 0;

    for (int i = 0; i < count; i++)
        length += sges[i].length;
    return length;
}

static inline size_t wr_desc_bytes(const struct wr_desc *wr)
{
    return sizeof(*wr) +
           (wr->flags & IBV_SEND_INLINE ? wr->length : wr->sge_count * sizeof(struct ibv_sge));
}

/* A WR's hash covers only this much of its data, SGE by SGE, so that large posts stay quick. */
enum { HASHED_BYTES = 64 << 10 };

struct cq_entry {
    struct ibv_wc wc;
    /*
     * Polling this frees the first `freed` WRs of a queue of QP `handle`. Handle 0: it frees none.
     */
    uint32_t handle, freed;
    uint32_t srq;     /* the handle of an SRQ in which it holds a slot, or 0 */
    uint8_t receive;  /* which of the QP's queues */
    uint8_t sparse;   /* a poll leaves the undefined fields of the program's ibv_wc as they are */
    uint64_t serial;  /* of the WR that it completes */
    uint64_t time_ns; /* when the device wrote it */
};

/* A send or receive queue. The counts of WRs only grow, and wrap around. */
struct queue_slot {
    uint32_t size, max_sges;
    uint32_t posted, freed;
    uint32_t unpolled; /* of an SRQ: WRs that count as freed, and whose CQEs wait in some CQ */
};

/* The supervisor advances `produced`, and the preload `consumed`. */
struct cq_slot {
    uint64_t offset; /* of the ring in the file */
    uint64_t produced, consumed;
    uint32_t size;
    uint32_t broken; /* it has overrun, and polls fail */
};

union object_slot {
    struct {
        struct queue_slot send, receive; /* an SRQ has the second alone */
        uint32_t max_inline;
        uint8_t state, uses_srq;
        uint8_t checks_atomics; /* the post itself refuses a misaligned or short atomic */
        uint8_t names_early_wr; /* bad_wr is set when a send is refused for the QP's state */
        uint8_t inlines_any_opcode, mlx5_provider; /* the quirks of those names */
        uint8_t was_ready;                         /* it has reached RTS since its last reset */
    } qp;
    struct cq_slot cq;
    uint8_t bytes[64];
};

_Static_assert(sizeof(union object_slot) == 64, "a slot is one cache line");

#define SLOTS_OFFSET PAGE_BYTES
#define DEVICE_FILE_BYTES (UINT64_C(16) << 30) /* sparse: only what is used takes memory */

static inline union object_slot *object_slot(void *device_file, uint32_t handle)
{
    return (union object_slot *)((char *)device_file + SLOTS_OFFSET) + handle % MAX_HANDLES;
}

#endif
