/* What a device and its ports say about themselves. */
#include "sim/rdma/ports.h"
#include "sim/rdma/uverbs.h"

enum { PHYSICALLY_DISABLED = 3, PHYSICALLY_UP = 5 };  /* PortPhysicalState */
enum { MULTICAST_GROUPS = 8192, QPS_PER_GROUP = 56 }; /* as rxe reports */

enum ibv_node_type node_type_of(const struct nic *nic)
{
    return nic->setup->link == LINK_IWARP ? IBV_NODE_RNIC : IBV_NODE_CA;
}

uint8_t physical_state_of(const struct port *port)
{
    return port_has_link(port) ? PHYSICALLY_UP : PHYSICALLY_DISABLED;
}

uint32_t port_capabilities(const struct host_setup *setup)
{
    return IBV_PORT_CM_SUP | (setup->link == LINK_ROCE ? IBV_PORT_IP_BASED_GIDS : 0);
}

unsigned pkey_slots(const struct host_setup *setup)
{
    unsigned used = MAX_PKEYS;

    while (setup->link != LINK_IB && used > 1 && !setup->pkeys[used - 1])
        used--;
    return used;
}

/* A port can report only lanes times a lane's speed; this is the slowest such that is enough. */
struct link_rate link_rate_of(const struct host_setup *setup)
{
    static const struct link_rate rates[] = {
        {1, 2500, 1, 1, "SDR"},   {1, 5000, 1, 2, "DDR"},     {1, 10000, 1, 4, "QDR"},
        {4, 5000, 2, 2, "DDR"},   {1, 25000, 1, 32, "EDR"},   {4, 10000, 2, 4, "QDR"},
        {1, 50000, 1, 64, "HDR"}, {4, 14000, 2, 16, "FDR"},   {4, 25000, 2, 32, "EDR"},
        {4, 50000, 2, 64, "HDR"}, {4, 100000, 2, 128, "NDR"}, {8, 100000, 4, 128, "NDR"},
    };
    const struct link_rate *rate = rates;

    while (rate + 1 < rates + COUNT(rates) &&
           (uint64_t)rate->lanes * rate->lane_megabits < setup->megabits)
        rate++;
    return *rate;
}

/* "16.32.1010" as the kernel packs it, and as the provider prints it again. */
static uint64_t firmware_number(const char *text)
{
    uint64_t number = 0;

    for (int i = 0; text && i < 3; i++) {
        char *end;

        number = number << 16 | (uint16_t)strtoul(text, &end, 10);
        text = end + (*end == '.');
    }
    return number;
}

static struct ib_uverbs_query_device_resp describe_device(const struct nic *nic)
{
    const struct host_setup *setup = nic->setup;
    const struct limits *limits = &setup->limits;
    bool iwarp = setup->link == LINK_IWARP;
    const struct identity *identity = &setup->identity;
    uint32_t groups = iwarp ? 0 : identity->multicast_groups ?: MULTICAST_GROUPS;
    uint32_t members = iwarp ? 0 : identity->qps_per_group ?: QPS_PER_GROUP;
    uint32_t flags =
        IBV_DEVICE_PORT_ACTIVE_EVENT | IBV_DEVICE_SYS_IMAGE_GUID | IBV_DEVICE_MEM_MGT_EXTENSIONS;

    if (!setup->quirks.fixed_srq_size)
        flags |= IBV_DEVICE_SRQ_RESIZE;
    if (!iwarp)
        flags |= IBV_DEVICE_RC_RNR_NAK_GEN | IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_MEM_WINDOW_TYPE_2B;
    return (struct ib_uverbs_query_device_resp){
        .fw_ver = firmware_number(identity->firmware),
        .node_guid = nic->guid,
        .sys_image_guid = nic->guid,
        .max_mr_size = limits->mr_bytes,
        .page_size_cap = identity->page_sizes ?: 0xfffff000,
        .vendor_id = setup->vendor,
        .vendor_part_id = setup->part,
        .max_qp = (uint32_t)limits->qps,
        .max_qp_wr = (uint32_t)limits->qp_wrs,
        .device_cap_flags = flags,
        .max_sge = (uint32_t)limits->sges,
        .max_sge_rd = (uint32_t)limits->sges,
        .max_cq = (uint32_t)limits->cqs,
        .max_cqe = (uint32_t)limits->cqes,
        .max_mr = (uint32_t)limits->mrs,
        .max_pd = (uint32_t)limits->pds,
        .max_qp_rd_atom = (uint32_t)limits->rd_atomics,
        .max_res_rd_atom = (uint32_t)responder_budget(setup),
        .max_qp_init_rd_atom = (uint32_t)limits->rd_atomics,
        .atomic_cap = iwarp ? IBV_ATOMIC_NONE : IBV_ATOMIC_HCA,
        .max_mw = (uint32_t)limits->mws,
        .max_mcast_grp = groups,
        .max_mcast_qp_attach = members,
        .max_total_mcast_qp_attach = groups * members,
        .max_ah = (uint32_t)limits->ahs,
        .max_srq = (uint32_t)limits->srqs,
        .max_srq_wr = (uint32_t)limits->srq_wrs,
        .max_srq_sge = (uint32_t)max_srq_sges(setup),
        .max_pkeys = MAX_PKEYS,
        .local_ca_ack_delay = identity->ack_delay ?: 15,
        .phys_port_cnt = (uint8_t)setup->ports,
    };
}

/* A ConnectX-5 pages for every RC operation, for UD sends, and not at all for UC. */
static void describe_features(uint32_t features, struct ib_uverbs_ex_query_device_resp *response)
{
    struct ib_uverbs_odp_caps *odp = &response->odp_caps;

    if (features & FEATURE_ODP) {
        odp->general_caps =
            IBV_ODP_SUPPORT | (features & FEATURE_IMPLICIT_ODP ? IBV_ODP_SUPPORT_IMPLICIT : 0);
        odp->per_transport_caps.rc_odp_caps = IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_RECV |
                                              IBV_ODP_SUPPORT_WRITE | IBV_ODP_SUPPORT_READ |
                                              IBV_ODP_SUPPORT_ATOMIC | IBV_ODP_SUPPORT_SRQ_RECV;
        odp->per_transport_caps.ud_odp_caps = IBV_ODP_SUPPORT_SEND;
    }
    if (features & FEATURE_TIMESTAMPS) {
        response->timestamp_mask = INT64_MAX;
        response->hca_core_clock = DEVICE_CLOCK_KHZ;
    }
    if (features & FEATURE_DEVICE_MEMORY)
        response->max_dm_size = DEVICE_MEMORY_BYTES;
}

long uverbs_query_device(struct uverbs_command *command)
{
    struct ib_uverbs_ex_query_device_resp response = {.base =
                                                          describe_device(command->context->nic)};

    response.response_length = (uint32_t)MIN(sizeof(response), command->response_bytes);
    response.device_cap_flags_ex = response.base.device_cap_flags;
    describe_features(command->context->nic->setup->features, &response);
    return command->extended ? RESPOND(command, response) : RESPOND(command, response.base);
}

long uverbs_query_port(struct uverbs_command *command)
{
    const struct ib_uverbs_query_port *request = command->request;
    const struct port *port = nic_port(command->context->nic, request->port_num);

    if (!port)
        return -EINVAL;

    const struct host_setup *setup = port->setup;
    struct link_rate rate = link_rate_of(setup);
    struct ib_uverbs_query_port_resp response = {
        .port_cap_flags = port_capabilities(setup),
        .max_msg_sz = (uint32_t)setup->limits.message_bytes,
        .gid_tbl_len = setup->gid_slots,
        .pkey_tbl_len = (uint16_t)pkey_slots(setup),
        .lid = port->lid,
        .sm_lid = setup->link == LINK_IB,
        .state = (uint8_t)port_state(port),
        .max_mtu = IBV_MTU_4096,
        .active_mtu = (uint8_t)(__builtin_ctzll(setup->mtu) - 7),
        .max_vl_num = 1,
        .subnet_timeout = setup->link == LINK_IB ? 18 : 0,
        .active_width = rate.width_code,
        .active_speed = rate.speed_code,
        .phys_state = physical_state_of(port),
        .link_layer = setup->link == LINK_IB ? IBV_LINK_LAYER_INFINIBAND : IBV_LINK_LAYER_ETHERNET,
        .flags = setup->link == LINK_ROCE || setup->needs_grh ? IBV_QPF_GRH_REQUIRED : 0,
    };

    return RESPOND(command, response);
}
