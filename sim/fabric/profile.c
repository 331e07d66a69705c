#include "sim/fabric/profile.h"

#include "traces/base/base.h"
#include "traces/connectx.h"

/* The vendor_err that ConnectX cards give with each status. */
static const uint8_t connectx_vendor_errors[IBV_WC_GENERAL_ERR + 1] = {
    [IBV_WC_LOC_LEN_ERR] = 0xd7,    [IBV_WC_LOC_QP_OP_ERR] = 0x68,
    [IBV_WC_LOC_PROT_ERR] = 0x52,   [IBV_WC_WR_FLUSH_ERR] = 0xf9,
    [IBV_WC_MW_BIND_ERR] = 0x78,    [IBV_WC_REM_INV_REQ_ERR] = 0x8a,
    [IBV_WC_REM_ACCESS_ERR] = 0x88, [IBV_WC_REM_OP_ERR] = 0x89,
    [IBV_WC_RETRY_EXC_ERR] = 0x81,  [IBV_WC_RNR_RETRY_EXC_ERR] = 0x87,
};

/* clang-format off */
#define ANY_HOST \
    .devices = 1, .ports = 1, .pkeys = {0xffff}, .memlock_bytes = UINT64_MAX, .megabits = 25000, \
    .burst_bytes = UINT64_MAX, .delay_ns = 2 * MICROSECOND, .cpus = 4, .huge_pages = 8192

/* The syndromes and the packet type in wc.sl are Mellanox's, but the part is no real card. */
#define STRICT \
    .vendor = MELLANOX_VENDOR, .part = STRICT_PART, .gid_slots = 16, .grh_junk = 0x5a, \
    .vendor_errors = connectx_vendor_errors, .features = CARD_FEATURES, \
    .limits = {.qps = 1 << 18, .qp_wrs = 1 << 15, .sges = 30, .inline_bytes = 828, .cqs = 1 << 20, \
               .cqes = (1 << 22) - 1, .mrs = 1 << 20, .mr_bytes = UINT64_MAX, .pds = 1 << 20, \
               .srqs = 1 << 20, .srq_wrs = (1 << 15) - 1, .ahs = 1 << 20, .mws = 1 << 20, \
               .rd_atomics = 16, .message_bytes = 1 << 30}

/* A ConnectX-5. */
#define CONNECTX \
    .device = "mlx5_0", .vendor = MELLANOX_VENDOR, .part = 4119, .grh_junk = 0x5a, \
    .vendor_errors = connectx_vendor_errors, .features = CARD_FEATURES, \
    .identity = {.firmware = "16.32.1010", .board = "MT_0000000010", .pci_vendor = 0x15b3, \
                 .page_sizes = ~(PAGE_BYTES - 1), .multicast_groups = 1 << 21, \
                 .qps_per_group = 240, .ack_delay = 16}, \
    .limits = {.qps = 1 << 18, .qp_wrs = CONNECTX_QP_WRS, .sges = CONNECTX_SGES, \
               .inline_bytes = CONNECTX_INLINE_BYTES, .cqs = 1 << 24, .cqes = (1 << 22) - 1, \
               .mrs = 1 << 24, .mr_bytes = UINT64_MAX, .pds = 1 << 24, .srqs = 1 << 23, \
               .srq_wrs = (1 << 15) - 1, .ahs = INT32_MAX, .mws = 1 << 24, .rd_atomics = 16, \
               .message_bytes = 1 << 30}

/* roce and ib follow the specification, rxe follows Linux's rxe, and iwarp has siw's limits. */
static const struct host_setup profiles[] = {
    {.profile = "roce", .link = LINK_ROCE, .device = "roce0", .mtu = 1024, ANY_HOST, STRICT,
     .gids = {GID_LINK_V1, GID_LINK_V2, GID_IPV4_V1, GID_IPV4_V2}},

    {.profile = "rxe", .link = LINK_ROCE, .device = "rxe0", .mtu = 1024, ANY_HOST,
     .vendor = 0xffffff, .gid_slots = 1024, .gids = {GID_LINK_V2, GID_IPV4_V2},
     .limits = {.qps = 1048560, .qp_wrs = 1 << 20, .sges = 32, .inline_bytes = 512, .cqs = 1 << 20,
                .cqes = 32767, .mrs = 524287, .mr_bytes = UINT64_MAX, .pds = 1 << 20,
                .srqs = 917503, .srq_wrs = 1 << 20, .ahs = 32767, .mws = 524287, .rd_atomics = 128,
                .message_bytes = 1U << 31},
     .quirks = {.rounds_queues = true, .frees_slots_early = true, .lkey_is_rkey = true,
                .fills_all_wc_fields = true, .plain_sl = true, .keeps_old_completions = true,
                .checks_atomics_at_post = true, .forgets_bad_wr = true,
                .holds_late_receives = true, .retries_for_ever = true, .lax_attributes = true,
                .lax_rd_atomic_depth = true, .few_async_events = true, .no_send_queue_error = true,
                .drops_long_datagrams = true, .hides_invalidation = true,
                .kernel_sets_hop_limit = true,
                .local_errors_flush = true, .generic_receive_errors = true,
                .numbers_alike = true, .inlines_any_opcode = true, .ignores_srq_pd = true,
                .lax_invalidation = true, .mw_holds_qp = true, .bound_mr_is_invalid = true,
                .polls_after_overrun = true, .few_access_flags = true, .no_loopback_route = true}},

    {.profile = "ib", .link = LINK_IB, .device = "ibp0", .mtu = 4096, ANY_HOST, STRICT,
     .gids = {GID_LINK_V1}},

    {.profile = "iwarp", .link = LINK_IWARP, .device = "iwarp0", .mtu = 1024, ANY_HOST,
     .vendor = 0x626d74, .part = 1, .gid_slots = 1, .gids = {GID_LINK_V1},
     .limits = {.qps = 102400, .qp_wrs = 1 << 15, .sges = 6, .inline_bytes = 80, .cqs = 102400,
                .cqes = 3276800, .mrs = 1024000, .mr_bytes = UINT64_MAX, .pds = 102400,
                .srqs = 102400, .srq_wrs = 327680, .rd_atomics = 128, .message_bytes = 1U << 31},
     .quirks = {.frees_slots_early = true, .lkey_is_rkey = true, .numbers_alike = true,
                .lax_rd_atomic_depth = true}},

    {.profile = "connectx", .link = LINK_ROCE, .mtu = 1024, ANY_HOST, CONNECTX, .gid_slots = 255,
     .gids = {GID_LINK_V1, GID_LINK_V2, GID_IPV4_V1, GID_IPV4_V2},
     .quirks = {.mlx5_provider = true, .rounds_queues = true, .lkey_is_rkey = true,
                .inlines_any_opcode = true, .polls_after_overrun = true, .adaptive_retries = true,
                .rounds_rd_atomic_depth = true, .notifies_when_armed = true, .no_sqd = true,
                .fixed_srq_size = true, .ignores_zero_based = true, .no_loopback_route = true}},
};
/* clang-format on */

uint64_t max_srq_sges(const struct host_setup *setup)
{
    return setup->quirks.mlx5_provider && setup->limits.sges >= CONNECTX_SGES ? CONNECTX_SRQ_SGES
                                                                              : setup->limits.sges;
}

bool setup_from_profile(struct host_setup *setup, const char *name, struct errbuf *err)
{
    size_t index;

    if (!parse_name(name, NAME_TABLE(profiles), "profile", &index, err))
        return false;
    *setup = profiles[index];
    return true;
}
