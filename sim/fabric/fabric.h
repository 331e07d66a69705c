/*
 * The fabric: hosts, their devices and ports, and the wire between them. It is a plain
 * single-threaded library. Time, memory and everything that it reports go through `fabric_hooks`.
 * Functions that can fail return 0 or a negative errno, the one that Linux would give.
 */
#ifndef SIM_FABRIC_FABRIC_H
#define SIM_FABRIC_FABRIC_H

#include <netinet/in.h>

#include "shim/abi/queues.h"
#include "sim/core/timeline.h"
#include "sim/fabric/profile.h"
#include "traces/base/map.h"
#include "traces/event.h"
#include "traces/rules/rule.h"

struct cm_event;
struct cm_id;
struct cq;
struct nic;
struct packet;
struct qp;
struct srq;
struct wqe;

/* What a correct device may be late with. */
enum leeway { LEEWAY_FETCH, LEEWAY_SENT, LEEWAY_RECEIVED, LEEWAY_PLACE, LEEWAY_NOTIFY };

/* The completion of one WR. */
struct cqe {
    struct qp *qp;
    struct ibv_wc wc;
    bool receive;
    uint32_t freed;  /* how many WRs of that queue are done, with this one; polling frees them */
    uint64_t serial; /* the WR's identity, from its wr_desc */
};

struct fabric_hooks {
    /* `memory` is what a region was registered with; the offset counts from the region's start. */
    void (*read)(void *memory, uint64_t offset, void *bytes, size_t length);
    void (*write)(void *memory, uint64_t offset, const void *bytes, size_t length);
    bool (*post_cqe)(struct cq *cq, const struct cqe *cqe); /* false: the CQ is full */
    /* TRANSITIONAL: called only where `post_cqe` is NULL. */
    bool (*complete)(struct cq *cq, struct qp *qp, const struct ibv_wc *wc, bool receive,
                     uint32_t freed);
    void (*notify)(struct cq *cq);
    void (*qp_changed)(struct qp *qp); /* its state, or how much of its queues is done */
    void (*srq_changed)(struct srq *srq);
    /* `owner` is that of a CQ, QP or SRQ; with NULL the event is about the port or the device. */
    void (*async)(struct nic *nic, void *owner, enum ibv_event_type type, unsigned port);
    /* False, for a connect request: the listener's backlog is full. */
    bool (*cm_event)(struct cm_id *id, const struct cm_event *event);
    void (*wire)(const struct packet *packet, struct packet_verdict *verdict);
    void (*record)(const struct nic *nic, struct event *event);
    void (*fired)(const struct nic *nic, const struct rule *rule, uint32_t qpn, uint64_t wr_id,
                  uint64_t serial);
    void (*changed)(const struct qp *qp, const struct wqe *wqe); /* its data is not as posted */
    /* How late, with the QP's `index`th of these. `sort` tells unlike ones apart. */
    uint64_t (*leeway)(const struct qp *qp, enum leeway what, uint64_t index, uint32_t sort);
};

struct gid_entry {
    struct in6_addr gid; /* zero: an empty slot */
    bool v2, reachable;
};

TAILQ_HEAD(qp_list, qp);

struct port {
    struct nic *nic;
    unsigned number; /* on its device, from 1 */
    unsigned index;  /* on its host, from 0 */
    bool up;
    uint16_t lid;
    uint8_t mac[6];
    struct in6_addr ipv4, link_local, ipv6; /* the first as a mapped address */
    struct gid_entry gids[MAX_GIDS];
    struct qp_list senders; /* QPs that may have something to send, served in turn */
    struct timer transmit, flap;
    uint64_t busy_until_ns, last_arrival_ns, last_cm_arrival_ns;
    uint64_t inbound_ns; /* when the latest request that is on its way here arrives */
};

struct nic {
    struct node *node;
    const struct host_setup *setup;
    unsigned index;
    char name[DEVICE_NAME_BYTES + 16];
    uint64_t guid;
    bool removed;
    struct port *ports;
    struct map qps, keys;
    struct qp_list all_qps;
    uint32_t next_qpn, next_key;
    struct limits used;
};

/* A host, as the fabric sees it. It has an interface even where it has no device. */
struct node {
    struct fabric *fabric;
    uint32_t number;
    struct host_setup setup;
    struct nic *nics;
    struct port *ports;
    unsigned port_count;
    uint32_t qps_created;
    TAILQ_HEAD(, cm_id) cm_ids;
    uint16_t next_cm_port;
    TAILQ_HEAD(, late_bytes) late_bytes; /* see lag.c */
    struct qp *late_receiver;            /* the one whose receive completions are late, or NULL */
};

struct fabric {
    const struct fabric_hooks *hooks;
    void *owner; /* for the hooks */
    struct timeline *timeline;
    struct node *nodes;
    uint32_t node_count;
    bool varies;                  /* the `leeway` hook is asked */
    uint32_t longest_train;       /* in packets; 0: as long as the link's speed suggests */
    uint64_t shortest_timeout_ns; /* of any QP so far */
    uint64_t changes;             /* counts what could make a failing retry succeed */
    struct qp_list stalled;
    TAILQ_HEAD(, attachment) attachments;
    struct map cm_ids, cm_requests; /* by own number; passive ones by their peer's */
    uint32_t next_cm_id;
};

struct fabric *fabric_create(const struct fabric_hooks *hooks, struct timeline *timeline,
                             const struct host_setup *setups, uint32_t count);
void fabric_destroy(struct fabric *fabric); /* once its objects are gone, and no timer is left */

static inline struct fabric *fabric_of(const struct nic *nic)
{
    return nic->node->fabric;
}

void nic_record(const struct nic *nic, struct event *event);
struct port *nic_port(const struct nic *nic, unsigned number); /* NULL if it has no such port */
bool node_has_ipv6(const struct node *node);
void node_catch_up(struct node *node);      /* before other news reaches the host */
void fabric_changed(struct fabric *fabric); /* a retry that keeps failing might now succeed */
void port_set_up(struct port *port, bool up);
void port_shift_gids(struct port *port);
void nic_crash(struct nic *nic);
void nic_remove(struct nic *nic);

/* Counts one more of a limited kind of object; -ENOMEM at the device's limit. */
#define NIC_TAKE(nic, kind) \
    ((nic)->used.kind < (nic)->setup->limits.kind ? ((nic)->used.kind++, 0) : -ENOMEM)

#endif
