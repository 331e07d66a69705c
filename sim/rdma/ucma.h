/*
 * /dev/infiniband/rdma_cm: the commands of librdmacm, and its events. The protocol itself is in
 * sim/fabric/cm.h.
 *
 * Each open of the device is an event channel. An id, its multicast groups and their unread events
 * are always in the same channel.
 */
#ifndef SIM_RDMA_UCMA_H
#define SIM_RDMA_UCMA_H

#include "sim/rdma/device.h"

/* The kernel's header and librdmacm's both define these, alike. */
#define RDMA_PS_IPOIB KERNEL_PS_IPOIB
#define RDMA_PS_IB KERNEL_PS_IB
#define RDMA_PS_TCP KERNEL_PS_TCP
#define RDMA_PS_UDP KERNEL_PS_UDP
#define RDMA_OPTION_ID KERNEL_OPTION_ID
#define RDMA_OPTION_IB KERNEL_OPTION_IB
#define RDMA_OPTION_ID_TOS KERNEL_OPTION_ID_TOS
#define RDMA_OPTION_ID_REUSEADDR KERNEL_OPTION_ID_REUSEADDR
#define RDMA_OPTION_ID_AFONLY KERNEL_OPTION_ID_AFONLY
#define RDMA_OPTION_ID_ACK_TIMEOUT KERNEL_OPTION_ID_ACK_TIMEOUT
#define RDMA_OPTION_IB_PATH KERNEL_OPTION_IB_PATH
#define RDMA_MC_JOIN_FLAG_FULLMEMBER KERNEL_JOIN_FLAG_FULLMEMBER
#define RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER KERNEL_JOIN_FLAG_SENDONLY_FULLMEMBER
#define RDMA_MC_JOIN_FLAG_RESERVED KERNEL_JOIN_FLAG_RESERVED
#include <rdma/rdma_user_cm.h>
#undef RDMA_PS_IPOIB
#undef RDMA_PS_IB
#undef RDMA_PS_TCP
#undef RDMA_PS_UDP
#undef RDMA_OPTION_ID
#undef RDMA_OPTION_IB
#undef RDMA_OPTION_ID_TOS
#undef RDMA_OPTION_ID_REUSEADDR
#undef RDMA_OPTION_ID_AFONLY
#undef RDMA_OPTION_ID_ACK_TIMEOUT
#undef RDMA_OPTION_IB_PATH
#undef RDMA_MC_JOIN_FLAG_FULLMEMBER
#undef RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER
#undef RDMA_MC_JOIN_FLAG_RESERVED

struct ucma_channel {
    struct file file;
    struct host *host;
    pid_t pid; /* of the process that opened it */
    TAILQ_HEAD(, ucma_handle) handles;
    TAILQ_HEAD(, cm_pending) events;
};

/* An id, or one of its multicast groups, as the program knows it. */
struct ucma_handle {
    TAILQ_ENTRY(ucma_handle) link;
    struct ucma_channel *channel;
    uint32_t number;
    struct cm_id *id;
    struct membership *membership; /* NULL for the id itself */
    uint64_t uid;                  /* 0: the program has not yet accepted it */
    uint32_t events_read;          /* librdmacm waits for as many acks */
    unsigned backlog;
};

struct ucma_command {
    struct thread *thread;
    struct ucma_channel *channel;
    struct ucma_handle *handle;
    const void *request;
    size_t response_bytes;
};

typedef long ucma_command_handler(const struct ucma_command *command);

/* ucma_events.c */
struct ucma_handle *handle_create(struct ucma_channel *channel, struct cm_id *id,
                                  struct membership *membership, uint64_t uid);
struct ucma_handle *handle_find(const struct host *host, uint32_t number);
uint32_t handle_destroy(struct ucma_handle *handle); /* returns how many of its events were read */
void handle_migrate(struct ucma_handle *handle, struct ucma_channel *to);
unsigned channel_readiness(const struct file *file);
void channel_release(struct file *file);
long ucma_respond(const struct ucma_command *command, uint64_t address, const void *bytes,
                  size_t length);
struct ib_uverbs_ah_attr kernel_ah_attr(const struct ibv_ah_attr *attr);
ucma_command_handler ucma_get_event;

/* ucma_query.c */
ucma_command_handler ucma_query, ucma_init_qp_attr;

#endif
