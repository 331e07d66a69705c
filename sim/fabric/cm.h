/* The connection manager: rdma_cm ids, and the messages that they exchange over the fabric. */
#ifndef SIM_FABRIC_CM_H
#define SIM_FABRIC_CM_H

#include <rdma/rdma_cma.h>

#include "sim/fabric/address.h"

enum { CM_PRIVATE_BYTES = 256 };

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
    uint32_t from_id, to_id;
    enum rdma_port_space space;
    struct endpoint source, destination;
    uint32_t psn, mtu;
    uint8_t ack_timeout;
    int status; /* in a request: the reason to reject it with */
    struct cm_param param;
};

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
    uint32_t number, peer_number;
    enum rdma_port_space space;
    enum ibv_qp_type service;
    enum cm_state state;
    struct endpoint source, destination;
    bool holds_port, reuses_address, family_only;
    uint8_t tos, ack_timeout;
    struct port *port; /* NULL until it is tied to a device */
    struct path path;
    uint32_t mtu;
    int pending_status; /* of the resolution under way */
    struct timer timer;
    struct cm_message last; /* for sending again */
    unsigned tries;
    bool passive, told_disconnected;
    bool muted, unwelcome; /* by injected faults: its messages are lost; its request is rejected */
    uint32_t qpn, peer_qpn, psn, peer_psn;
    uint8_t responder_resources, initiator_depth, retry_count, rnr_retry_count;
    struct qp *qp; /* iWARP only */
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
void cm_let_time_out(struct cm_id *id, uint32_t timeout_ms); /* the resolution just begun */
int cm_join(struct cm_id *id, const struct in6_addr *group, struct membership **membership);
void cm_leave(struct membership *membership);
struct ibv_ah_attr cm_ah_attr(const struct path *path);

/* cm_connect.c */
int cm_connect(struct cm_id *id, const struct cm_param *param);
int cm_accept(struct cm_id *id, const struct cm_param *param); /* NULL confirms a reply */
int cm_reject(struct cm_id *id, const struct cm_param *param, int reason);
int cm_disconnect(struct cm_id *id);
bool cm_break_connections(struct node *node); /* false if it had none */
int cm_established(struct cm_id *id);         /* data came before the peer's last message did */
int cm_qp_attr(const struct cm_id *id, struct ibv_qp_attr *attr, unsigned *mask);

/* Within the fabric. */
void cm_report(struct cm_id *id, enum rdma_cm_event_type type, int status);
void cm_wait(struct cm_id *id, uint64_t span_ns, void (*fire)(struct timer *));
struct cm_id *cm_listener(const struct node *node, const struct cm_message *request);
void cm_remove_device(struct nic *nic);
void cm_send(struct cm_id *id, struct cm_message message, enum cm_state next);
void cm_send_along(const struct path *path, const struct cm_message *message);
void cm_enter_time_wait(struct cm_id *id);
void cm_disconnected(struct cm_id *id, int status);
void cm_hang_up(struct cm_id *id);
void cm_start_stream(struct cm_id *id);
void cm_qp_ended(struct qp *qp);
void cm_receive(struct port *port, const struct packet *packet);
const char *cm_packet_name(const struct packet *packet);
size_t cm_private_room(const struct cm_id *id, enum cm_kind kind);

enum { CM_REJECT_TIMEOUT = 4, CM_REJECT_NO_SERVICE = 8 };
enum { CM_REJECT_CONSUMER = 28, SIDR_UNSUPPORTED = 1, SIDR_REJECT = 2 };

static inline bool cm_is_iwarp(const struct cm_id *id)
{
    return id->node->setup.link == LINK_IWARP;
}

#endif
