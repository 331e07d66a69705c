/* Devices as data: the profiles, and a host's set-up, which starts as a copy of one. */
#ifndef SIM_FABRIC_PROFILE_H
#define SIM_FABRIC_PROFILE_H

#include <infiniband/verbs.h>

#include "traces/base/parse.h"
#include "traces/event.h"

enum gid_kind {
    GID_EMPTY,
    GID_LINK_V1,
    GID_LINK_V2,
    GID_IPV4_V1,
    GID_IPV4_V2,
    GID_IPV6_V1,
    GID_IPV6_V2,
};

enum { MAX_GIDS = 16, MAX_PKEYS = 16, MAX_PORTS_PER_HOST = 16, DEVICE_NAME_BYTES = 48 };

/* Where devices part from each other. All false or zero is what the InfiniBand rules say. */
struct quirks {
    bool rounds_queues;         /* sizes grow to a power of two, less one */
    bool frees_slots_early;     /* when the work is done, not when a completion is polled */
    bool one_key;               /* lkey equals rkey, and every host counts keys and QPs alike */
    bool tidy_completions;      /* undefined fields are filled in, not junk */
    bool keeps_old_completions; /* those of a QP that was destroyed or reset */
    bool plain_sl;              /* a datagram's wc.sl does not tell the kind of RoCE packet */
    bool checks_atomics_at_post;
    bool forgets_bad_wr;      /* for a send before RTS */
    bool holds_late_receives; /* posted in ERR, they are not flushed */
    bool holds_late_sends;    /* likewise */
    bool no_last_wqe_event;
    bool retries_for_ever;    /* with retry_cnt 7 */
    bool lax_attributes;      /* takes values that do not fit their fields */
    bool lax_read_depth;      /* the responder minds only a depth of 0 */
    bool few_async_events;    /* none for responder errors, first packets or a CQ's QPs */
    bool no_send_queue_error; /* UC and UD go to ERR, not SQE */
    bool drops_misfit_datagrams;
    bool hides_invalidation;   /* IBV_WC_WITH_INV is not set */
    bool local_errors_flush;   /* a request that fails locally ends as flushed */
    bool vague_receive_errors; /* LOC_QP_OP_ERR and REM_OP_ERR for any bad receive */
};

struct limits {
    uint64_t qps, qp_wrs, sges, inline_bytes, cqs, cqes, mrs, mr_bytes, pds, srqs, srq_wrs, ahs,
        mws, rd_atomics, message_bytes;
    uint64_t all_rd_atomics; /* over a device's QPs; 0: as many as they can have */
};

struct host_setup {
    const char *profile;
    enum link link;
    struct quirks quirks;
    struct limits limits;
    uint32_t vendor, part, gid_slots;
    const uint8_t *syndromes; /* vendor_err by status, or NULL */
    char device[DEVICE_NAME_BYTES];
    uint64_t devices, ports, mtu;
    uint8_t gids[MAX_GIDS];
    uint32_t unreachable_gids; /* a bit for each index */
    uint16_t pkeys[MAX_PKEYS];
    uint64_t memlock_bytes, burst_bytes, megabits, delay_ns;
    uint64_t grh_junk; /* the byte that fills the undefined half of a GRH over IPv4 */
    bool needs_grh, lacks_copy_on_fork;
};

static inline uint64_t responder_budget(const struct host_setup *setup)
{
    return setup->limits.all_rd_atomics ?: setup->limits.rd_atomics * setup->limits.qps;
}

bool setup_from_profile(struct host_setup *setup, const char *name, struct errbuf *err);

/* See settings.c. The value is taken apart in place. */
bool setup_set(struct host_setup *setup, const char *key, char *value, struct errbuf *err);
bool setup_check(const struct host_setup *setup, struct errbuf *err);
void settings_list(void (*show)(const char *name, const char *help));

#endif
