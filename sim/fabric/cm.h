/*
 * The connection manager (CM): rdma_cm ids, and the messages that they exchange over the fabric.
 *
 * It plays Linux's rdma_cm and ib_cm together, with the messages of IBTA chapter 12 and Linux's
 * timers:
 *
 * - to connect: REQ, REP, RTU; or REJ from either side
 * - to disconnect: DREQ, DREP
 * - to find a UD service: SIDR_REQ, SIDR_REP
 *
 * Messages travel on the same wire as data, so they can be lost. A REQ, SIDR_REQ, REP or DREQ is
 * resent until its response comes, and a duplicate gives the program no second event. An id reports
 * RDMA_CM_EVENT_DISCONNECTED at most once.
 *
 * The CM does not modify QPs: librdmacm does, with the attributes from cm_qp_attr(). iWARP is the
 * exception. There the same messages stand in for TCP and MPA, and the CM moves the QP to RTS and
 * to ERR.
 */
#ifndef SIM_FABRIC_CM_H
#define SIM_FABRIC_CM_H

#include <rdma/rdma_cma.h>

#include "sim/fabric/address.h"

enum { CM_PRIVATE_BYTES = 256 }; /* as in the ucma ABI; a message has room for less */

struct endpoint {
    struct in6_addr address; /* an IPv4 address is kept as a mapped one */
    uint16_t port;
};

/* What rdma_connect(3) and rdma_accept(3) are given, and what the other end is told. */
struct cm_param {
    uint32_t qpn, qkey;
    uint8_t responder_resources, initiator_depth, flow_control, retry_count, rnr_retry_count, srq;
    uint8_t private_bytes;
    uint8_t private_data[CM_PRIVATE_BYTES];
    uint32_t ece_vendor, ece_options; /* of a REQ or a REP; see rdma_set_local_ece(3) */
};

struct cm_event {
    enum rdma_cm_event_type type;
    int status;
    struct cm_id *request;         /* the new id, for a connect request */
    struct membership *membership; /* for a multicast event */
    struct cm_param param;
    struct ibv_ah_attr ah_attr; /* for datagram ids */
};

enum cm_kind { CM_REQ, CM_MRA, CM_REJ, CM_REP, CM_RTU, CM_DREQ, CM_DREP, CM_SIDR_REQ, CM_SIDR_REP };

struct cm_message {
    enum cm_kind kind;
    uint32_t from_id, to_id; /* communication IDs; `to_id` is 0 until the peer is known */
    enum rdma_port_space space;
    struct endpoint source, destination;
    uint32_t psn, mtu; /* the PSN is the first that the sender of this message expects */
    uint32_t flow_label;
    uint8_t ack_timeout, tos;
    int status; /* a reject reason; in a request, an injected one that the peer must use */
    struct cm_param param;
};

/* In the order of a connection's life. The code compares states by this order. */
enum cm_state {
    CM_IDLE,
    CM_BOUND,
    CM_ADDRESS_QUERY,
    CM_ADDRESS_RESOLVED,
    CM_ROUTE_QUERY,
    CM_ROUTE_RESOLVED,
    CM_LISTENING,
    CM_REQ_SENT,
    CM_REQ_RECEIVED,
    CM_REP_SENT,
    CM_REP_RECEIVED,
    CM_ESTABLISHED,
    CM_DREQ_SENT,
    CM_DREQ_RECEIVED,
    CM_TIME_WAIT,
    CM_CLOSED,
};

_Static_assert(CM_ROUTE_RESOLVED < CM_LISTENING && CM_LISTENING < CM_REQ_SENT &&
                   CM_REP_RECEIVED == CM_REQ_SENT + 3 && CM_ESTABLISHED == CM_REP_RECEIVED + 1 &&
                   CM_DREQ_SENT == CM_ESTABLISHED + 1 && CM_DREQ_RECEIVED < CM_TIME_WAIT &&
                   CM_TIME_WAIT < CM_CLOSED,
               "states are compared by their order");

/* An id's membership of a multicast group. */
struct membership {
    TAILQ_ENTRY(membership) link;
    struct cm_id *id;
    void *owner;
    struct in6_addr group;
    struct timer timer;
};

struct cm_id {
    TAILQ_ENTRY(cm_id) link;
    struct node *node;
    void *owner;
    uint32_t number, peer_number; /* communication IDs, unique in the fabric, from 1 */
    enum rdma_port_space space;
    enum ibv_qp_type service;
    enum cm_state state;
    struct endpoint source, destination;
    bool holds_port;                  /* it has bound source.port */
    bool reuses_address, family_only; /* RDMA_OPTION_ID_REUSEADDR and _AFONLY */
    bool bound_to_interface;          /* the program chose its source address */
    uint8_t tos, ack_timeout;
    struct port *port; /* NULL until it is tied to a device */
    struct path path;
    uint32_t mtu;
    int pending_status; /* of the resolution under way */
    struct timer timer; /* for a resolution, a response or the time wait */
    struct cm_message last_sent;
    unsigned tries; /* how often that has been sent */
    bool passive;   /* a connect request created it */
    bool reported_disconnected;
    bool forced_silence; /* injected: its messages are never sent */
    bool forced_reject;  /* injected: the peer rejects its request */
    uint32_t qpn, peer_qpn, psn, peer_psn;
    uint8_t responder_resources, initiator_depth, retry_count, rnr_retry_count;
    const struct nic *peer_nic; /* known with `peer_qpn` */
    struct qp *qp;              /* iWARP only */
    TAILQ_HEAD(, membership) memberships;
};

/* cm_address.c */
struct cm_id *cm_create(struct node *node, enum rdma_port_space space, enum ibv_qp_type service);
void cm_destroy(struct cm_id *id);
int cm_bind(struct cm_id *id, struct endpoint source);
int cm_listen(struct cm_id *id);
int cm_resolve_address(struct cm_id *id, const struct endpoint *source /* or NULL */,
                       struct endpoint destination, uint32_t timeout_ms);
int cm_resolve_route(struct cm_id *id);
void cm_force_timeout(struct cm_id *id, uint32_t timeout_ms); /* of the resolution just begun */
int cm_join(struct cm_id *id, const struct in6_addr *group, struct membership **membership);
void cm_leave(struct membership *membership);
struct ibv_ah_attr cm_ah_attr(const struct path *path);

/* cm_connect.c */
int cm_connect(struct cm_id *id, const struct cm_param *param);
int cm_accept(struct cm_id *id, const struct cm_param *param); /* NULL: send the RTU for a REP */
int cm_reject(struct cm_id *id, const struct cm_param *param, int reason);
int cm_disconnect(struct cm_id *id);
bool cm_break_connections(struct node *node);   /* false if it had none */
int cm_established(struct cm_id *id);           /* as rdma_notify(3): data came before the RTU */
uint32_t cm_flow_label(const struct cm_id *id); /* of its path; 0 but on RoCE v2 */
/* What rdma_init_qp_attr(3) gives for the transition to attr->qp_state. */
int cm_qp_attr(const struct cm_id *id, struct ibv_qp_attr *attr, unsigned *mask);

/* Internal to the fabric. */
void cm_report(struct cm_id *id, enum rdma_cm_event_type type, int status);
void cm_arm_timer(struct cm_id *id, uint64_t span_ns, void (*fire)(struct timer *));
struct cm_id *cm_listener(const struct node *node, const struct cm_message *request);
void cm_remove_device(struct nic *nic);
void cm_send(struct cm_id *id, struct cm_message message, enum cm_state next);
void cm_send_on_path(const struct path *path, const struct cm_message *message);
void cm_enter_time_wait(struct cm_id *id);
void cm_disconnected(struct cm_id *id, int status);
void cm_abort(struct cm_id *id); /* rejects or disconnects, as its state requires */
void cm_iwarp_connect_qp(struct cm_id *id);
void cm_iwarp_qp_stopped(struct qp *qp);
void cm_receive(struct port *port, const struct packet *packet);
const char *cm_packet_name(const struct packet *packet);
size_t cm_max_private_bytes(const struct cm_id *id, enum cm_kind kind);

/* A REJ's reason and a SIDR_REP's status, which programs see as the status of an event. */
enum {
    CM_REJECT_TIMEOUT = 4,
    CM_REJECT_INVALID_SERVICE_ID = 8,
    CM_REJECT_STALE = 10,
    CM_REJECT_CONSUMER = 28
};
enum { SIDR_UNSUPPORTED = 1, SIDR_REJECT = 2 };

static inline bool cm_is_iwarp(const struct cm_id *id)
{
    return id->node->setup.link == LINK_IWARP;
}

#endif
