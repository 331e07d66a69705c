/*
 * Device models as data. A profile describes one kind of device, and a host's set-up starts as a
 * copy of one, which --set then changes.
 *
 * The rest of the fabric never asks which profile it runs: it reads the link type, the limits and
 * the quirks. A set-up does not change once the fabric has been created.
 */
#ifndef SIM_FABRIC_PROFILE_H
#define SIM_FABRIC_PROFILE_H

#include <infiniband/verbs.h>

#include "shim/abi/features.h"
#include "sim/fabric/network_setup.h"
#include "traces/base/parse.h"
#include "traces/event.h"

/* What a slot of the GID table holds: which address of the port, and for which RoCE version. */
enum gid_kind {
    GID_EMPTY,
    GID_LINK_V1,
    GID_LINK_V2,
    GID_IPV4_V1,
    GID_IPV4_V2,
    GID_IPV6_V1,
    GID_IPV6_V2,
};

enum { MAX_GIDS = 256, MAX_PKEYS = 16, MAX_PORTS_PER_HOST = 16, DEVICE_NAME_BYTES = 48 };

/* Where devices differ. With all false, a device follows the InfiniBand specification. */
struct quirks {
    bool rounds_queues;          /* sizes grow to a power of two, less one */
    bool frees_slots_early;      /* when the WR is done, and not when its CQE is polled */
    bool lkey_is_rkey;           /* an MR has one key */
    bool numbers_alike;          /* every host counts its keys and QPs from the same start */
    bool fills_all_wc_fields;    /* no junk in the fields that are undefined */
    bool keeps_old_completions;  /* those of a QP that was destroyed or reset */
    bool plain_sl;               /* a datagram's wc.sl does not tell the kind of RoCE packet */
    bool checks_atomics_at_post; /* the post refuses a misaligned or short atomic */
    bool forgets_bad_wr;         /* bad_wr is not set for a send before RTS */
    bool holds_late_receives;    /* receives that are posted in ERR are not flushed */
    bool holds_late_sends;       /* nor are sends */
    bool no_last_wqe_event;      /* no IBV_EVENT_QP_LAST_WQE_REACHED */
    bool retries_for_ever;       /* with retry_cnt 7 */
    bool lax_attributes;         /* takes values that do not fit their fields */
    bool lax_rd_atomic_depth;    /* only a max_dest_rd_atomic of 0 is enforced */
    bool few_async_events;       /* none for responder errors, first packets or a CQ's QPs */
    bool no_send_queue_error;    /* UC and UD go to ERR, not SQE */
    bool drops_long_datagrams;   /* too long for the MTU or the receive: no error */
    bool hides_invalidation;     /* it sets the kernel's flag, and not IBV_WC_WITH_INV */
    bool local_errors_flush;     /* a WR that cannot be sent ends as flushed */
    bool kernel_sets_hop_limit;  /* of a datagram too, whatever its AH says */
    bool generic_receive_errors; /* LOC_QP_OP_ERR and REM_OP_ERR for any bad receive */
    bool inlines_any_opcode;     /* IBV_SEND_INLINE is not ignored on a READ or an atomic */
    bool ignores_srq_pd;         /* an SRQ's receives are checked against the QP's PD */
    bool lax_invalidation;       /* any QP may invalidate a type 2 MW */
    bool mw_holds_qp;            /* a QP that has bound a type 2 MW cannot be destroyed */
    bool bound_mr_is_invalid;    /* deregistering an MR with a bound MW gives EINVAL */
    bool polls_after_overrun;    /* a CQ that has overrun still gives its CQEs */
    bool mlx5_provider;          /* libmlx5's queue sizes, errnos of posts and fields of a CQE */
    bool adaptive_retries;       /* see ack_timeout.c */
    bool rounds_rd_atomic_depth; /* up to a power of two; a max_rd_atomic of 0 acts as 1 */
    bool notifies_when_armed;    /* of CQEs that came after its last event, and are unpolled */
    bool no_sqd;                 /* RTS cannot go to SQD */
    bool fixed_srq_size;         /* ibv_modify_srq(3) cannot change it */
    bool few_access_flags;       /* ibv_reg_mr(3) lacks IBV_ACCESS_ZERO_BASED and _HUGETLB */
    bool no_loopback_route;      /* rdma_cm finds no route to 127.0.0.1 on RoCE, as in Linux */
    bool ignores_zero_based;     /* IBV_ACCESS_ZERO_BASED, in ibv_reg_mr(3) */
};

/* The maxima that ibv_query_device(3) reports. */
struct limits {
    uint64_t qps, qp_wrs, sges, inline_bytes, cqs, cqes, mrs, mr_bytes, pds, srqs, srq_wrs, ahs,
        mws, rd_atomics, message_bytes;
    uint64_t all_rd_atomics; /* over a device's QPs; 0: as many as they can have */
};

/* What a device says of itself, where that limits nothing. NULL or 0: a generic value. */
struct identity {
    const char *firmware, *board;
    uint64_t page_sizes;
    uint32_t pci_vendor; /* sysfs has this, where ibv_query_device(3) has the OUI */
    uint32_t multicast_groups, qps_per_group;
    uint8_t ack_delay;
};

enum { MAX_GRANTS = 32, HOST_NAME_BYTES = 65 };

/* Sizes that a real device gave, where they were more than was asked for. */
struct grants {
    struct ibv_qp_cap qps[MAX_GRANTS]; /* by the QP's ordinal; the last holds for all later QPs */
    struct cq_grant {
        uint32_t asked, given;
    } cqs[MAX_GRANTS];
    uint32_t qp_count, cq_count;
};

struct host_setup {
    const char *profile;
    enum link link;
    struct quirks quirks;
    struct limits limits;
    uint32_t features; /* enum feature */
    uint32_t vendor, part;
    struct identity identity;
    uint32_t gid_slots;           /* the reported length of the GID table */
    const uint8_t *vendor_errors; /* vendor_err by status, or NULL */
    char device[DEVICE_NAME_BYTES];
    uint64_t devices, ports, mtu;
    uint8_t gids[MAX_GIDS]; /* enum gid_kind */
    uint16_t pkeys[MAX_PKEYS];
    uint64_t memlock_bytes;
    uint64_t cpus, huge_pages; /* the second counts pages of 2 MiB */
    uint64_t burst_bytes;      /* how much of a burst a port can receive; it loses the rest */
    uint64_t megabits;         /* per second */
    uint64_t delay_ns;         /* of the wire, for packets from this host */
    uint64_t grh_junk;         /* the byte that fills the undefined half of a GRH over IPv4 */
    struct grants grants;
    struct network_setup network;
    char name[HOST_NAME_BYTES]; /* which other hosts resolve, besides hostN; or empty */
    bool needs_grh, lacks_copy_on_fork;
    bool privileged; /* its programs have CAP_NET_BIND_SERVICE and CAP_NET_RAW, for RDMA */
};

/* The device's max_res_rd_atom. */
static inline uint64_t responder_budget(const struct host_setup *setup)
{
    return setup->limits.all_rd_atomics ?: setup->limits.rd_atomics * setup->limits.qps;
}

uint64_t max_srq_sges(const struct host_setup *setup); /* its max_srq_sge */

bool setup_from_profile(struct host_setup *setup, const char *name, struct errbuf *err);

/* Applies one --set to a whole host (see settings.h). It overwrites `value`. */
bool setup_set(struct host_setup *setup, const char *key, char *value, struct errbuf *err);
bool setup_check(const struct host_setup *setup, struct errbuf *err);
void settings_list(void (*show)(const char *name, const char *help));

#endif
