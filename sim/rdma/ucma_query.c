/* What librdmacm asks about an id: its addresses, its path, and the attributes for its QP. */
#include <arpa/inet.h>
#include <infiniband/ib.h>

#include "sim/kernel/socket.h"
#include "sim/rdma/ucma.h"

/* Fields of a path record, as the IBTA specification encodes them. EXACTLY is a selector. */
enum { EXACTLY = 2 << 6, RATE_25_GBPS = 15, PACKET_LIFETIME = 16 };

static uint16_t write_endpoint(struct endpoint endpoint, void *out)
{
    struct sockaddr_storage address;
    socklen_t length = endpoint_write(
        endpoint, IN6_IS_ADDR_V4MAPPED(&endpoint.address) ? AF_INET : AF_INET6, &address);

    memcpy(out, &address, length);
    return (uint16_t)length;
}

static uint16_t write_gid(const struct in6_addr *gid, void *out)
{
    struct sockaddr_ib address = {.sib_family = AF_IB};

    memcpy(&address.sib_addr, gid, sizeof(*gid));
    memcpy(out, &address, sizeof(address));
    return sizeof(address);
}

static bool has_route(const struct cm_id *id)
{
    return id->state >= CM_ROUTE_RESOLVED && id->state != CM_LISTENING && id->mtu &&
           !cm_is_iwarp(id);
}

static bool has_peer(const struct cm_id *id)
{
    return id->state >= CM_ADDRESS_QUERY && id->state != CM_LISTENING;
}

static uint8_t mtu_code(const struct cm_id *id)
{
    return (uint8_t)(__builtin_ctz(id->mtu) - 7);
}

static long query_path(const struct ucma_command *command, const struct cm_id *id, uint64_t address)
{
    struct {
        uint32_t count, reserved;
        struct ibv_path_data data;
    } response = {.count = has_route(id)};

    if (response.count) {
        struct ibv_path_record *record = &response.data.path;

        response.data.flags = IB_PATH_GMP | IB_PATH_PRIMARY | IB_PATH_BIDIRECTIONAL;
        *record = (struct ibv_path_record){
            .dlid = htons(id->path.dlid),
            .slid = htons(id->port->lid),
            .flowlabel_hoplimit = htonl(cm_flow_label(id) << 8 | id->path.hop_limit),
            .tclass = id->path.traffic_class,
            .reversible_numpath = IBV_PATH_RECORD_REVERSIBLE | 1,
            .pkey = htons((id->port ?: id->node->main_port)->setup->pkeys[0]),
            .mtu = EXACTLY | mtu_code(id),
            .rate = EXACTLY | RATE_25_GBPS,
            .packetlifetime = EXACTLY | PACKET_LIFETIME};
        memcpy(&record->dgid, &id->path.dgid, sizeof(record->dgid));
        memcpy(&record->sgid, &id->path.sgid, sizeof(record->sgid));
    }
    return ucma_respond(command, address, &response, sizeof(response));
}

long ucma_query(const struct ucma_command *command)
{
    const struct rdma_ucm_query *request = command->request;
    const struct cm_id *id = command->handle->id;
    struct rdma_ucm_query_addr_resp response = {.ibdev_index = UINT32_MAX};

    if (request->option == RDMA_USER_CM_QUERY_PATH)
        return query_path(command, id, request->response);
    if (request->option > RDMA_USER_CM_QUERY_GID)
        return -ENOSYS;
    if (id->port) {
        response.node_guid = id->port->nic->guid;
        response.ibdev_index = id->port->nic->index;
        response.port_num = (uint8_t)id->port->number;
        response.pkey = htons((id->port ?: id->node->main_port)->setup->pkeys[0]);
    }
    if (request->option == RDMA_USER_CM_QUERY_GID) {
        response.src_size = write_gid(&id->path.sgid, &response.src_addr);
        response.dst_size = write_gid(&id->path.dgid, &response.dst_addr);
    } else {
        response.src_size = write_endpoint(id->source, &response.src_addr);
        response.dst_size = has_peer(id) ? write_endpoint(id->destination, &response.dst_addr) : 0;
    }
    return ucma_respond(command, request->response, &response, sizeof(response));
}

long ucma_init_qp_attr(const struct ucma_command *command)
{
    const struct rdma_ucm_init_qp_attr *request = command->request;
    struct ibv_qp_attr attr = {.qp_state = request->qp_state};
    unsigned mask;
    int error =
        request->qp_state > IBV_QPS_ERR ? -EINVAL : cm_qp_attr(command->handle->id, &attr, &mask);

    if (error)
        return error;

    struct ib_uverbs_qp_attr response = {.qp_attr_mask = mask,
                                         .qp_state = attr.qp_state,
                                         .path_mtu = attr.path_mtu,
                                         .qkey = attr.qkey,
                                         .rq_psn = attr.rq_psn,
                                         .sq_psn = attr.sq_psn,
                                         .dest_qp_num = attr.dest_qp_num,
                                         .qp_access_flags = attr.qp_access_flags,
                                         .ah_attr = kernel_ah_attr(&attr.ah_attr),
                                         .max_rd_atomic = attr.max_rd_atomic,
                                         .max_dest_rd_atomic = attr.max_dest_rd_atomic,
                                         .port_num = attr.port_num,
                                         .timeout = attr.timeout,
                                         .retry_cnt = attr.retry_cnt,
                                         .rnr_retry = attr.rnr_retry};

    return ucma_respond(command, request->response, &response, sizeof(response));
}
