/*
 * Records a device's limits, ports and GIDs, and the libraries' versions, when it is opened or
 * changes.
 */
#include <link.h>
#include <string.h>
#include <unistd.h>

#include "shim/device/device.h"
#include "shim/verbs/wrappers.h"

enum {
    /* Each entry costs a query, and large tables are nearly empty. */
    MAX_RECORDED_GIDS = 256,
    MAX_RECORDED_PKEYS = 32,
    MAX_NUMBERED_DEVICES = 64, /* any more share one number */
};

/* Devices are numbered from 0, in the order in which the process first opens them. */
static uint64_t device_number(const struct ibv_context *context)
{
    static const struct ibv_device *seen[MAX_NUMBERED_DEVICES];

    for (size_t i = 0; i < MAX_NUMBERED_DEVICES; i++) {
        const struct ibv_device *there = NULL;

        if (__atomic_compare_exchange_n(&seen[i], &there, context->device, false, __ATOMIC_RELAXED,
                                        __ATOMIC_RELAXED) ||
            there == context->device)
            return i;
    }
    return MAX_NUMBERED_DEVICES;
}

/* Older releases of libibverbs lack the call that also gives a GID's type. */
static void record_gids(struct ibv_context *context, uint8_t port, int count)
{
    __typeof__(&_ibv_query_gid_ex) query = verbs_symbol("_ibv_query_gid_ex");
    char text[ADDRESS_TEXT_BYTES];

    for (int i = 0; i < MIN(count, MAX_RECORDED_GIDS); i++) {
        struct ibv_gid_entry entry = {0};
        int error = query ? query(context, port, (uint32_t)i, &entry, 0, sizeof(entry))
                          : REAL(ibv_query_gid)(context, port, i, &entry.gid);

        if (!error && (entry.gid.global.subnet_prefix || entry.gid.global.interface_id))
            RECORD(gid, gid_text(&entry.gid, text), .device = device_number(context), .port = port,
                   .index = (uint64_t)i, .version = entry.gid_type, .reaches = REACH_UNKNOWN);
    }
}

static void record_port(struct ibv_context *context, uint8_t port, const struct ibv_port_attr *attr)
{
    RECORD(port, NULL, .device = device_number(context), .port = port,
           .up = attr->state == IBV_PORT_ACTIVE, .mtu = 128U << attr->active_mtu, .lid = attr->lid,
           .max_msg_sz = attr->max_msg_sz, .needs_grh = attr->flags & IBV_QPF_GRH_REQUIRED);
    record_gids(context, port, attr->gid_tbl_len);
    for (int i = 0; i < MIN(attr->pkey_tbl_len, MAX_RECORDED_PKEYS); i++) {
        __be16 pkey = 0;

        if (!REAL(ibv_query_pkey)(context, port, i, &pkey) && pkey)
            RECORD(pkey, NULL, .device = device_number(context), .port = port, .index = (uint64_t)i,
                   .pkey = be16toh(pkey));
    }
}

static bool query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr)
{
    const struct provider_ops *provider = provider_of(context);

    *attr = (struct ibv_port_attr){0};
    return provider && provider->query_port &&
           !provider->query_port(context, port, attr, sizeof(*attr));
}

/* A library's version is in the name of the file that its usual name links to. */
static int record_library(struct dl_phdr_info *module, size_t size, void *unused)
{
    const char *name = basename(module->dlpi_name);
    char target[256] = "";

    if (starts_with(name, "libibverbs.") || starts_with(name, "librdmacm.") ||
        starts_with(name, "libmlx"))
        RECORD(library, readlink(module->dlpi_name, target, sizeof(target) - 1) > 0
                            ? basename(target)
                            : name);
    return 0;
}

/* Once for each process. */
static void record_clock_and_libraries(void)
{
    static pid_t recorded_by;
    struct timespec time;

    if (__atomic_exchange_n(&recorded_by, getpid(), __ATOMIC_RELAXED) == getpid())
        return;
    clock_gettime(CLOCK_REALTIME, &time);
    RECORD(clock, NULL, .realtime_ns = (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec);
    dl_iterate_phdr(record_library, NULL);
}

void record_inventory(struct ibv_context *context)
{
    struct ibv_device_attr device;
    struct ibv_port_attr port;
    int kept_errno = errno;

    if (!settings.trace_path || REAL(ibv_query_device)(context, &device))
        return;
    record_clock_and_libraries();
    query_port(context, 1, &port);

    enum link link = port.link_layer == IBV_LINK_LAYER_ETHERNET ? LINK_ROCE : LINK_IB;

    if (context->device->transport_type == IBV_TRANSPORT_IWARP)
        link = LINK_IWARP;
#define LIMIT(name) ((uint64_t)device.name)
    RECORD(device, context->device->name, .device = device_number(context), .link = link,
           .ports = device.phys_port_cnt, .max_qp = LIMIT(max_qp), .max_qp_wr = LIMIT(max_qp_wr),
           .max_sge = LIMIT(max_sge), .max_inline = UINT64_MAX, .max_cq = LIMIT(max_cq),
           .max_cqe = LIMIT(max_cqe), .max_mr = LIMIT(max_mr), .max_mr_size = device.max_mr_size,
           .max_pd = LIMIT(max_pd), .max_srq = LIMIT(max_srq), .max_srq_wr = LIMIT(max_srq_wr),
           .max_ah = LIMIT(max_ah), .max_mw = LIMIT(max_mw), .max_rd_atom = LIMIT(max_qp_rd_atom),
           .max_res_rd_atom = LIMIT(max_res_rd_atom),
           .vectors = (uint64_t)context->num_comp_vectors, .vendor = device.vendor_id,
           .part = device.vendor_part_id);
    device.fw_ver[sizeof(device.fw_ver) - 1] = '\0';
    RECORD(firmware, device.fw_ver, .device = device_number(context));
    for (unsigned number = 1; number <= device.phys_port_cnt; number++)
        if (query_port(context, (uint8_t)number, &port))
            record_port(context, (uint8_t)number, &port);
    record_memlock();
    errno = kept_errno;
}
