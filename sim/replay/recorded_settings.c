/* The profile and the settings that make simulated hosts resemble the recorded ones. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "sim/replay/recorded_hosts.h"
#include "traces/base/base.h"
#include "traces/names.h"

enum {
    /* The vendor_id that rxe reports. */
    SOFT_ROCE_VENDOR = 0xffffff,
    /* Enough for a full list of grants. */
    SETTING_VALUE_BYTES = 2048,
};

const char *recorded_hosts_profile(const struct recorded_hosts *hosts)
{
    for (size_t i = 0; i < hosts->count; i++) {
        const struct recorded_host *host = &hosts->rows[i];

        if (!host->device_name)
            continue;
        if (host->device.vendor == SOFT_ROCE_VENDOR || starts_with(host->device_name, "rxe"))
            return "rxe";
        return value_name("link", host->device.link) ?: "roce";
    }
    return NULL;
}

struct setting_list {
    struct host_setup defaults; /* the profile's */
    size_t host;                /* whose settings are being added */
    char **settings;
    size_t count;
};

/* A value that the simulator cannot take, such as a limit above its own, stays the profile's. */
static PRINTF_LIKE(3) void add_if_different(struct setting_list *list, const char *key,
                                            const char *format, ...)
{
    char value[SETTING_VALUE_BYTES], scratch[sizeof(value)];
    struct host_setup setup;
    struct errbuf err;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(value, sizeof(value), format, arguments);
    va_end(arguments);
    memcpy(scratch, value, sizeof(scratch));        /* setup_set() takes its value apart */
    memcpy(&setup, &list->defaults, sizeof(setup)); /* with the padding, so memcmp() is sound */
    if (setup_set(&setup, key, scratch, &err) &&
        memcmp(&setup, &list->defaults, sizeof(setup)) != 0) // NOLINT(bugprone-suspicious-memory-*)
        APPEND(list->settings, list->count, xasprintf("host%zu.%s=%s", list->host, key, value));
}

static void add_grants(struct setting_list *list, const struct grants *grants)
{
    uint32_t qp_count = grants->qp_count;
    char *qps = NULL, *cqs = NULL;

    while (qp_count > 1 && memcmp(&grants->qps[qp_count - 1], &grants->qps[qp_count - 2],
                                  sizeof(*grants->qps)) == 0)
        qp_count--;
    for (const struct ibv_qp_cap *cap = grants->qps; cap < grants->qps + qp_count; cap++)
        str_appendf(&qps, "%s%u:%u:%u:%u:%u", qps ? "," : "", cap->max_send_wr, cap->max_recv_wr,
                    cap->max_send_sge, cap->max_recv_sge, cap->max_inline_data);
    for (const struct cq_grant *cq = grants->cqs; cq < grants->cqs + grants->cq_count; cq++)
        str_appendf(&cqs, "%s%u:%u", cqs ? "," : "", cq->asked, cq->given);
    /* The profile of Soft-RoCE rounds sizes as that does. */
    if (qps && !list->defaults.quirks.rounds_queues)
        add_if_different(list, "granted_qps", "%s", qps);
    if (cqs && !list->defaults.quirks.rounds_queues)
        add_if_different(list, "granted_cqs", "%s", cqs);
    free(qps);
    free(cqs);
}

static void add_names(struct setting_list *list, const struct recorded_hosts *hosts)
{
    const char *address = recorded_host_address(hosts, list->host),
               *machine = hosts->rows[list->host - 1].machine;
    size_t length;

    if (address)
        add_if_different(list, "address", "%s", address);
    if (machine && !starts_with(machine, "localhost") &&
        recorded_host_named(hosts, machine, &length) == list->host)
        add_if_different(list, "name", "%s", machine);
}

static void add_host_settings(struct setting_list *list, const struct recorded_host *host)
{
    size_t gid_count = MAX_GIDS;
    char *gids = NULL;

    while (gid_count && !host->gids[gid_count - 1])
        gid_count--;
    for (size_t i = 0; i < gid_count; i++)
        str_appendf(&gids, "%s%s", i ? "," : "", host->gids[i] ?: "empty");
    add_if_different(list, "device", "%s", host->device_name);
    add_if_different(list, "mtu", "%" PRIu64, host->port.mtu);
    if (gids || host->device_is_complete)
        add_if_different(list, "gids", "%s", gids ?: "empty");
    add_if_different(list, "pkeys", "%s", host->pkeys ?: "0xffff");
    if (host->memlock != UINT64_MAX)
        add_if_different(list, "memlock", "%" PRIu64, host->memlock);
    if (host->device.link == LINK_IB && host->port.needs_grh)
        add_if_different(list, "grh_required", "on");
    add_if_different(list, "max_qp", "%" PRIu64, host->device.max_qp);
    add_if_different(list, "max_qp_wr", "%" PRIu64, host->device.max_qp_wr);
    add_if_different(list, "max_sge", "%" PRIu64, host->device.max_sge);
    add_if_different(list, "max_cqe", "%" PRIu64, host->device.max_cqe);
    add_if_different(list, "max_srq_wr", "%" PRIu64, host->device.max_srq_wr);
    add_if_different(list, "max_qp_rd_atom", "%" PRIu64, host->device.max_rd_atom);
    add_grants(list, &host->grants);
    free(gids);
}

char **recorded_hosts_settings(const struct recorded_hosts *hosts, const char *profile)
{
    struct setting_list list = {0};
    struct errbuf err;

    if (!setup_from_profile(&list.defaults, profile, &err))
        die("%s", err.text);
    for (list.host = 1; list.host <= hosts->count; list.host++) {
        add_names(&list, hosts);
        if (hosts->rows[list.host - 1].device_name)
            add_host_settings(&list, &hosts->rows[list.host - 1]);
    }
    APPEND(list.settings, list.count, NULL);
    return list.settings;
}
