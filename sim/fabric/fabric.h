/*
 * The fabric: simulated hosts, their RDMA devices and ports, and the wire between them.
 *
 * It is a single-threaded library with no system calls and no global state. It may use traces/,
 * shim/abi and sim/core/timeline.h, and nothing else of sim/ or shim/. Time comes from the
 * timeline. The programs' memory, every free choice and everything that it reports go through
 * `fabric_hooks`, so the same calls and the same hook results always give the same run.
 *
 * It works on packets, with PSNs, ACKs, NAKs and timers, so that errors follow from the protocol.
 * The parts are named as in Linux's rxe driver:
 *
 * - requester.c turns send WQEs into request packets
 * - responder.c executes requests, and responses.c sends their responses
 * - completer.c handles responses and retries
 * - completion.c builds CQEs, and cq.c delivers them
 * - wire.c carries packets between ports
 *
 * Users include profile.h (device models), address.h, memory.h (PDs, MRs, MWs, AHs), qp.h (QPs,
 * CQs, SRQs), cm.h (the connection manager) and packet.h. transport.h is internal.
 *
 * A function that can fail returns 0 or the negative errno that Linux would give. An object's
 * `owner` belongs to the caller, and the fabric only hands it back.
 */
#ifndef SIM_FABRIC_FABRIC_H
#define SIM_FABRIC_FABRIC_H

#include <netinet/in.h>

#include "shim/abi/queues.h"
#include "sim/core/timeline.h"
#include "sim/fabric/link.h"
#include "sim/fabric/profile.h"
#include "traces/base/map.h"
#include "traces/event.h"
#include "traces/rules/rule.h"

struct cm_event;
struct cm_id;
struct cq;
struct dma_hooks;
struct nic;
struct packet;
struct qp;
struct srq;
struct wqe;

/* The steps that a correct device may delay. */
enum jitter {
    JITTER_FETCH,    /* reading a send WQE and its data */
    JITTER_SEND_CQE, /* writing a send's CQE */
    JITTER_RECV_CQE, /* writing a receive's CQE */
    JITTER_PLACE,    /* placing the data of an incoming RDMA WRITE */
    JITTER_NOTIFY,   /* raising a completion event */
};

_Static_assert(JITTER_FETCH < JITTER_RECV_CQE && JITTER_SEND_CQE < JITTER_RECV_CQE &&
                   JITTER_RECV_CQE < JITTER_PLACE && JITTER_PLACE < JITTER_NOTIFY,
               "the steps up to JITTER_RECV_CQE are those that belong to one local WR");

/* The completion of one WR. */
struct cqe {
    struct qp *qp;
    struct ibv_wc wc;
    bool receive;
    uint32_t freed;  /* how many WRs of that queue are done, with this one; polling frees them */
    uint64_t serial; /* the WR's identity, from its wr_desc */
};

struct fabric_hooks {
    /* DMA. `memory` is the MR's member of that name, and `offset` counts from the MR's start. */
    void (*read)(void *memory, uint64_t offset, void *bytes, size_t length);
    void (*write)(void *memory, uint64_t offset, const void *bytes, size_t length);

    bool (*post_cqe)(struct cq *cq, const struct cqe *cqe); /* false: the CQ is full */
    void (*notify)(struct cq *cq);                          /* a completion event */
    void (*qp_changed)(struct qp *qp);    /* its state, or its count of finished WRs */
    void (*srq_changed)(struct srq *srq); /* its size, its limit, or its count of consumed WRs */
    /* `owner` is that of a CQ, QP or SRQ; with NULL the event is about the port or the device. */
    void (*async)(struct nic *nic, void *owner, enum ibv_event_type type, unsigned port);
    /* Returns false, for a connect request, if the listener's backlog is full. */
    bool (*cm_event)(struct cm_id *id, const struct cm_event *event);

    /* Decides what happens to a burst that leaves a port. A zeroed verdict delivers it. */
    void (*wire)(const struct packet *packet, struct packet_verdict *verdict);
    /*
     * The delay in ns of the QP's `index`th step of this kind. `variant` tells unlike steps apart:
     * it is an opcode, a size class or a queue. Called only if the fabric `has_jitter`.
     */
    uint64_t (*jitter)(const struct qp *qp, enum jitter what, uint64_t index, uint32_t variant);

    void (*record)(const struct nic *nic, struct event *event);
    /* A fault that was injected into a WR has taken effect. `nic` is where it was posted. */
    void (*fired)(const struct nic *nic, const struct rule *rule, uint32_t qpn, uint64_t wr_id,
                  uint64_t serial);
    /* The data that the device read for a WQE differs from the data at the time of the post. */
    void (*buffer_changed)(const struct qp *qp, const struct wqe *wqe);
};

struct gid_entry {
    struct in6_addr gid; /* zero: an empty slot */
    bool v2;             /* RoCE v2 */
    bool reachable;      /* packets pass between this GID and other hosts */
};

TAILQ_HEAD(qp_list, qp);

struct port {
    struct nic *nic;
    const struct host_setup *setup; /* its device's, with the settings for this port */
    struct link_state link;
    unsigned number; /* on its device, from 1 */
    unsigned index;  /* on its host, from 0 */
    bool up;
    uint16_t lid;
    uint8_t mac[6];
    struct in6_addr ipv4, link_local, ipv6; /* the first as a mapped address */
    struct gid_entry gids[MAX_GIDS];
    struct qp_list senders; /* QPs that may have something to send, served round-robin */
    struct timer transmit;
    struct timer flap;      /* for the `wire` hook: armed during a short loss of the link */
    uint64_t busy_until_ns; /* when the last burst has left */
    /* When the last packet from here, and the last CM message, arrive. Later ones keep behind. */
    uint64_t last_arrival_ns, last_cm_arrival_ns;
    uint64_t inbound_ns; /* when the latest request that is on its way here arrives */
};

/* An RDMA device. */
struct nic {
    struct node *node;
    const struct host_setup *setup;
    unsigned index; /* on its host, from 0 */
    char name[DEVICE_NAME_BYTES + 16];
    uint64_t guid;
    bool removed;
    struct port *ports;
    struct map qps;         /* by QPN */
    struct map keys;        /* MRs and MWs, by the index part of a key */
    struct qp_list all_qps; /* in order of creation */
    uint32_t next_qpn, next_key;
    struct limits used;                  /* how many objects of each kind exist */
    LIST_HEAD(, late_write) late_writes; /* of its QPs */
};

/* A host. One with no device still has a network interface: the port of a `removed` NIC. */
struct node {
    struct fabric *fabric;
    uint32_t number; /* from 1 */
    struct host_setup setup;
    struct nic *nics;
    struct port *ports;
    unsigned port_count;
    struct port *main_port; /* the host's name resolves to its address */
    uint32_t qps_created;
    TAILQ_HEAD(, cm_id) cm_ids;
    uint16_t next_cm_port;
    TAILQ_HEAD(, deferred_write) deferred_writes; /* oldest first; see deferred_dma.c */
    struct qp *deferred_recv_qp; /* the one QP with deferred receive CQEs, or NULL */
};

struct fabric {
    const struct fabric_hooks *hooks;
    const struct dma_hooks *dma_hooks; /* NULL: accesses are neither varied nor reported */
    void *owner;                       /* for the hooks */
    struct timeline *timeline;
    struct node *nodes;
    uint32_t node_count;
    bool has_jitter;                      /* the `jitter` hook is called */
    bool records_steps;                   /* it gives `device_step` events */
    uint32_t max_burst_packets;           /* in packets; 0: derived from the link's speed */
    uint64_t shortest_timeout_ns;         /* the shortest local ACK timeout of any QP so far */
    uint64_t changes;                     /* counts what could make a failing retry succeed */
    struct qp_list parked_qps;            /* QPs whose retries wait for such a change */
    TAILQ_HEAD(, attachment) attachments; /* of QPs to multicast groups */
    struct map cm_ids;                    /* by number */
    struct map cm_requests;               /* the passive ids, by their peer's number */
    uint32_t next_cm_id;
    struct network_state network;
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

/* Performs the host's deferred DMA and receive CQEs, which nothing else may overtake. */
void node_flush_deferred(struct node *node);

/* Call it when a retry that keeps failing might now succeed. It resumes the parked retries. */
void fabric_changed(struct fabric *fabric);

/* Host faults. Each raises the asynchronous events that a real device would. */
void port_set_up(struct port *port, bool up);
void port_shift_gids(struct port *port); /* every GID moves up one index */
void nic_fatal_error(struct nic *nic);   /* every QP fails; the device stays usable */
void nic_remove(struct nic *nic);

/* Counts one more of a limited kind of object; -ENOMEM at the device's limit. */
#define NIC_TAKE(nic, kind) \
    ((nic)->used.kind < (nic)->setup->limits.kind ? ((nic)->used.kind++, 0) : -ENOMEM)

#endif
